#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The generic netlink family: privilege, secrets, refusals, dumps, events, and its spec."""

import errno
import os
import socket
import sys

from lab import bare, ends, far_end, tunnels
from lab.bare import Bare
from lab.ipsec import CIRCUIT_PORT
from lab.sides import Side, through
from lib import ktap, packets
from lib.ktap import equal, raises, wait_for
from lib.netlink import (
    CTRL_CMD_GETFAMILY,
    HEADER,
    NLM_F_REQUEST,
    WIDTHS,
    Netlink,
    NetlinkError,
    pack_attribute,
    pack_endpoint,
    spec,
    unpack_attributes,
)
from lib.traffic import NOBODY, unprivileged
from model.circuit import FORWARD
from model.layers import DATA_CHDR, NOTE_SIZE, CellType, chdr
from model.names import identity_text
from model.ota import DAY

CTRL_CMD_GETPOLICY = 10
CTRL_ATTR_OPS, CTRL_ATTR_MCAST_GROUPS, CTRL_ATTR_POLICY, CTRL_ATTR_OP_POLICY = 6, 7, 8, 9
GENL_CMD_CAP = {"do": 2, "dump": 4}
# enum netlink_attribute_type
POLICY_TYPES = {"flag": 1, "u8": 2, "u16": 3, "u32": 4, "u64": 5, "s32": 8, "s64": 9, "binary": 10}

REQUESTS = [(name, mode) for name, item in spec().operations.items() for mode in ("do", "dump") if mode in item]

ktap.fixture(bare.net)


def start(net, **settings):
    return ktap.use(Bare(net, **{"cell_rate": 1000, **settings}))


def listed(name, mode, part):
    return spec().operations[name][mode].get(part, {}).get("attributes", [])


def refused(nl, name, mode="do", **values):
    try:
        getattr(nl, mode)(name, **values)
    except NetlinkError as error:
        assert error.extack, f"{name} {values} gave {errno.errorcode[error.errno]} without saying why"
        return error
    raise AssertionError(f"{name} {values} was accepted")


def link(node, number, **changes):
    return {"node_id": number.to_bytes(16), "local_index": 1 << 31 | number, "remote_index": 1, "tx_key": bytes(16),
            "rx_key": bytes(16), "endpoint": pack_endpoint(node.peers.ipv4, 9), **changes}


def peer(number, **changes):
    return {"node_id": number.to_bytes(16), "endpoint": pack_endpoint(f"fd99::{number:x}", 9), **changes}


def add_circuits(node):
    """A peer, and circuits that pass, end and start at the node. Returns their keys."""
    node.nl.do("node-set", streams=1, circuit_port=CIRCUIT_PORT)
    node.nl.do("peer-set", **peer(1))
    side = Side(node)
    with node.netlink("requests") as events:
        far_ends = far_end.incoming(side, far_end.listen(node))[1], far_end.Dialer(side, events).connect()[1]
    keys = [key for far in far_ends for key in (far.end.tx_key, far.end.rx_key, far.end.layers[0].key)]
    return [*keys, through(side, side).layer.key]


def add_hidden_session(node):
    """With its service and its tunnel. Returns its client, and the keys."""
    point = tunnels.Point(node.neighbour())
    client = tunnels.Client(point, point.way(), tunnels.add_service(node, uid=NOBODY), 0)
    client.connect()
    return client, [*client.keys, *client.way.tunnel.tx_layers, *client.way.tunnel.rx_layers]


def add_ota(node):
    """A router's settings and keys, and a flow with one-time addresses. Returns the secrets."""
    as_key, cover_key, tx_key, rx_key = secrets = [os.urandom(size) for size in (32, 32, 16, 16)]
    node.nl.do("ota-set", roles=["core"], locator=0xC0000201, cover=0xC0000202, issuer=1, tunnel=True)
    node.nl.do("key-set", type="as", id=node.now() // DAY, secret=as_key)
    node.nl.do("key-set", type="cover", id=0xC0000202, secret=cover_key)
    node.nl.do("ota-accept", token=bytes(16), identity=node.identity, port=0, tx_key=tx_key, rx_key=rx_key,
               addresses=bytes(36))
    return secrets


def add_device(node, neighbour):
    """Until the case ends. Returns what each command that gets one object needs."""
    node.host.ip("link add hornet9 type hornet")
    ktap.defer(node.host.ip, "link delete hornet9")
    [device] = node.nl.dump("device-get")
    return {("link-get", "do"): {"node_id": neighbour.node_id}, ("device-get", "do"): {"id": device["id"]}}


def in_child(function):
    pid = os.fork()
    if not pid:
        try:
            function()
        except BaseException as error:  # noqa: BLE001
            ktap.note(repr(error))
            os._exit(1)
        os._exit(0)
    equal(os.waitpid(pid, 0)[1], 0)


def check_closed(nl):
    for name, mode in REQUESTS:
        if name not in ("node-get", "socket-get"):
            equal((name, refused(nl, name, mode).errno), (name, errno.EPERM))
    assert not nl.do("node-get").keys() & {"node_id", "links", "flows", "sessions", "circuits", "circuit_bytes",
                                           "circuit_peak"}


def test_opener_needs_privilege(net):
    node = start(net)
    with net["node"].enter(), unprivileged():
        nl = ktap.use(Netlink())
        check_closed(nl)
        equal(nl.do("node-get")["identity"], node.identity)
    # Nor does it help to hand the socket to root.
    check_closed(nl)


def test_user_namespace_gives_no_privilege(net):
    if not os.path.exists("/proc/self/ns/user"):
        ktap.skip("this kernel has no user namespaces")
    start(net)

    def child():
        os.unshare(os.CLONE_NEWUSER)
        check_closed(Netlink())
        os.unshare(os.CLONE_NEWNET)
        check_closed(Netlink())

    with net["node"].enter():
        in_child(child)


def test_inherited_socket_works_without_privilege(net):
    node = start(net)

    def child():
        os.setuid(NOBODY)
        node.new_sv()
        node.nl.do("link-set", **link(node, 1))
        equal(len(node.nl.dump("link-get")), 1)
        node.nl.do("subscribe", events=["requests"])

    in_child(child)


def test_secrets_are_never_read(net):
    node = start(net)
    events = node.netlink("notices", "handshakes")
    circuit_keys, a = add_circuits(node), node.neighbour()
    events.do("subscribe", events=["notices", "requests", "handshakes"])
    ktap.use(ends.serve(node))
    session = ends.ModelSource(node, a).add_session()
    _, hidden_keys = add_hidden_session(node)
    ota_keys = add_ota(node)
    node.nl.do("node-set", lanes=2)

    # Raw bytes, so that an attribute which the spec does not list is searched as well.
    seen, requests = b"", add_device(node, a)
    for name, mode in REQUESTS:
        if name.endswith("-get"):
            request = spec().encode(spec().operations[name]["attribute-set"], requests.get((name, mode), {}))
            command = spec().operations[name]["value"]
            seen += b"".join(node.nl.exchange(node.nl.family, command, request, mode == "dump"))
    events.sock.setblocking(False)
    with raises(BlockingIOError):
        while True:
            seen += events.receive().payload
    for secret in (node.sv, node.onion_secret[1:31], a.keys.tx_key, a.keys.rx_key, session.tx_key, session.rx_key,
                   *circuit_keys, *hidden_keys, *ota_keys):
        assert secret[:8] not in seen
    assert node.hop.onion_key in seen and a.node_id in seen


def test_refusals_without_a_node(net):
    with net["node"].enter():
        nl = ktap.use(Netlink())
    assert "running" not in nl.do("node-get")
    for name, mode in REQUESTS:
        if name not in ("node-get", "node-lock", "socket-get") and not listed(name, mode, "request"):
            equal((name, refused(nl, name, mode).errno), (name, errno.ENETDOWN))
    for name, values in (
        ("clock-set", {"step": 1}), ("subscribe", {"events": ["notices"]}), ("key-set", {"type": "sv"}),
        ("link-del", {"node_id": bytes(16)}), ("flow-fail", {"flow": 1, "reason": 3}),
        ("peer-set", peer(1)), ("peer-del", {"node_id": bytes(16)}), ("circuit-del", {"id": 1}),
        ("tunnel-set", {"id": 1}), ("tunnel-del", {"id": 1}), ("service-set", {"identity": bytes(32)}),
        ("service-del", {"identity": bytes(32)}), ("cell-send", {"first_hop": bytes(16), "cell": bytes(1368)}),
        ("session-join", {"id": 1, "first_hop": bytes(16), "forward_ahdr": bytes(336), "forward_layers": bytes(32)}),
    ):
        equal((name, refused(nl, name, **values).errno), (name, errno.ENETDOWN))


def test_every_missing_attribute_is_explained(net):
    node = start(net)
    for name, mode in REQUESTS:
        if listed(name, mode, "request") and name not in ("node-set", "clock-set", "ota-set"):
            equal((name, refused(node.nl, name, mode).errno), (name, errno.EINVAL))


def test_refusals_are_explained(net):
    node = start(net, max_links=16, streams=1, circuit_port=CIRCUIT_PORT)
    node.nl.do("peer-set", **peer(1))
    taken = ktap.use(bare.tcp_socket(net["node"]))
    taken.bind(("", 998))
    taken.listen()
    node.netlink("requests")
    node.nl.do("link-set", **link(node, 1))
    ktap.use(bare.udp_socket(net["node"], 999))
    onion = {"type": "onion", "id": 1 << 30, "secret": os.urandom(32), "lifetime": 60, "floor": 0,
             "ceiling": node.now()}
    accept = {"id": 1, "token": bytes(16), "identity": node.identity, "port": 9, "protocol": 0, "socket_type": 2,
              "expiry": node.expiry(), "first_hop": (1).to_bytes(16), "tx_key": bytes(16), "rx_key": bytes(16)}
    bad_value = errno.EINVAL, errno.ERANGE, errno.EAFNOSUPPORT
    before = node.nl.do("node-get")
    for expected, name, values in (
        (bad_value, "node-set", {"cell_rate": 99}),
        (bad_value, "node-set", {"cell_rate": 2_000_001}),
        (bad_value, "node-set", {"setup_rate": 9}),
        (bad_value, "node-set", {"core_rate": 9}),
        (bad_value, "node-set", {"core_rate": 20001}),
        (bad_value, "node-set", {"bandwidth": 9}),
        (bad_value, "node-set", {"bandwidth": 100_000_001}),
        (bad_value, "node-set", {"max_links": 15}),
        (bad_value, "node-set", {"lanes": 9}),
        (bad_value, "node-set", {"relay": 2}),
        (bad_value, "node-set", {"serve_uids": range(65)}),
        (bad_value, "node-set", {"serve_gids": bytes(5)}),
        ([errno.EADDRINUSE], "node-set", {"port": 999, "lanes": 2, "relay": 0}),
        (bad_value, "node-set", {"streams": 2}),
        (bad_value, "node-set", {"max_circuits": 15}),
        (bad_value, "node-set", {"max_circuits": 1_000_001}),
        (bad_value, "node-set", {"neighbour_circuits": 0}),
        (bad_value, "node-set", {"neighbour_circuits": 1_000_001}),
        (bad_value, "node-set", {"dedicated_circuits": 1_000_001}),
        (bad_value, "node-set", {"circuit_memory": 3}),
        (bad_value, "node-set", {"circuit_memory": 2048}),
        (bad_value, "node-set", {"neighbour_memory": 0}),
        (bad_value, "node-set", {"neighbour_memory": 101}),
        ([errno.EADDRINUSE], "node-set", {"port": 998, "max_circuits": 16}),
        ([errno.EADDRINUSE], "node-set", {"circuit_port": 998, "streams": 0}),
        ([errno.EADDRINUSE, errno.EINVAL], "node-set", {"circuit_port": node.endpoint[1]}),
        (bad_value, "subscribe", {"events": 8}),
        ([errno.EBUSY], "subscribe", {"events": ["requests"]}),
        (bad_value, "key-set", {"type": 2}),
        (bad_value, "key-set", onion | {"id": 0}),
        (bad_value, "key-set", onion | {"secret": bytes(32)}),
        (bad_value, "key-set", onion | {"ceiling": node.now() + 420}),
        ([errno.EEXIST], "key-set", onion | {"id": node.hop.key_id}),
        ([errno.ENOENT], "key-set", {"type": "onion", "id": 1 << 30, "ceiling": node.now()}),
        ([errno.ENOENT], "key-del", {"type": "onion", "id": 1 << 30}),
        ([errno.EEXIST], "link-set", link(node, 1, node_id=os.urandom(16))),
        (bad_value, "link-set", link(node, 2, endpoint=bytes(16))),
        (bad_value, "link-set", link(node, 2, endpoint=pack_endpoint("::1", 9)[:20])),
        ([errno.ENOENT], "link-get", {"node_id": os.urandom(16)}),
        ([errno.ENOENT], "link-del", {"node_id": os.urandom(16)}),
        ([errno.ENOENT], "flow-fail", {"flow": 99, "reason": 3}),
        ([errno.ECONNREFUSED], "session-accept", accept),
        ([errno.EPROTONOSUPPORT], "session-accept", accept | {"protocol": 9}),
        ([errno.EPROTONOSUPPORT], "session-accept", accept | {"protocol": 1, "socket_type": socket.SOCK_STREAM}),
        ([errno.ECONNREFUSED], "session-accept", accept | {"socket_type": socket.SOCK_STREAM}),
        ([errno.EPROTONOSUPPORT], "session-accept", accept | {"socket_type": socket.SOCK_SEQPACKET}),
        (bad_value, "peer-set", peer(2, endpoint=bytes(16))),
        (bad_value, "peer-set", peer(2, endpoint=pack_endpoint("fd99::2", 9)[:20])),
        (bad_value, "peer-set", peer(2, endpoint=pack_endpoint("fd99::2", 0))),
        ([errno.EEXIST], "peer-set", peer(2, endpoint=pack_endpoint("fd99::1", 10))),
        ([errno.ENOENT], "peer-del", {"node_id": os.urandom(16)}),
        ([errno.ENOENT], "circuit-del", {"id": 99}),
    ):
        got = refused(node.nl, name, **values).errno
        assert got in expected, f"{name} {values} gave {errno.errorcode[got]}"
    after = node.nl.do("node-get")
    assert {name for name in before if before[name] != after[name]} <= {"time", "uptime"}, "a refusal changed the node"
    equal(node.nl.dump("peer-get"), [peer(1)])
    through(side := Side(node), side).carries()
    node.nl.do("link-del", node_id=side.neighbour.node_id)

    for number in range(7):
        node.nl.do("key-set", **onion | {"id": onion["id"] + number + 1})
    refused(node.nl, "key-set", **onion)
    for number in range(14):
        node.nl.do("link-set", **link(node, number + 2))
    refused(node.nl, "link-set", **link(node, 99))


def test_refusals_for_hidden_services_are_explained(net):
    node = start(net, streams=1)
    client, _ = add_hidden_session(node)
    events, flows = node.netlink("requests"), {}
    for sock in ktap.use(net["node"].socket()), far_end.stream_socket(node):
        sock.setblocking(False)
        sock.connect_ex((identity_text(os.urandom(32)), 7))
    while len(flows) < 2:
        request = node.event(events, "flow-request-ntf")
        flows[request["socket_type"]] = request["flow"]
    taken, accept = client.keys.rx_handle + client.keys.tx_handle, client.request()
    new = tunnels.Service(client.point).request(flows[socket.SOCK_DGRAM], client.point.way())
    tunnel = {"id": 1, "expiry": node.expiry(), "backward_layers": bytes(32)}
    join = {"id": 2, "first_hop": bytes(16), "forward_ahdr": bytes(336), "forward_layers": bytes(32)}
    far_end.listen(node)
    node.nl.do("session-accept", id=3, token=bytes(16), identity=node.identity, port=far_end.PORT, protocol=0,
               socket_type=socket.SOCK_STREAM, expiry=node.expiry(), first_hop=bytes(16), tx_key=bytes(16),
               rx_key=bytes(16))
    for expected, name, values in (
        (errno.ENOENT, "tunnel-set", {"id": 1, "work_bits": 1}),
        (errno.ENOENT, "tunnel-del", {"id": 1}),
        (errno.EEXIST, "tunnel-set", tunnel | {"id": client.way.id}),
        (errno.ERANGE, "tunnel-set", tunnel | {"work_bits": 23}),
        (errno.ERANGE, "tunnel-set", tunnel | {"expiry": node.expiry() + 300}),
        (errno.ERANGE, "tunnel-set", tunnel | {"backward_layers": bytes(128)}),
        (errno.EINVAL, "tunnel-set", tunnel | {"backward_layers": bytes(33)}),
        (errno.EINVAL, "tunnel-set", tunnel | {"expiry": None}),
        (errno.EINVAL, "tunnel-set", {"id": client.way.id, "echo": bytes(16)}),
        (errno.EINVAL, "service-set", {"identity": node.identity}),
        (errno.EINVAL, "service-set", {"identity": bytes(32), "notes": bytes(NOTE_SIZE + 1)}),
        (errno.ERANGE, "service-set", {"identity": bytes(32), "notes": bytes(5 * NOTE_SIZE)}),
        (errno.ENOENT, "service-del", {"identity": bytes(32)}),
        (errno.EINVAL, "cell-send", {"first_hop": bytes(16), "cell": chdr(CellType.SETUP, 1) + bytes(1360)}),
        (errno.EINVAL, "setup-send", {"first_hop": bytes(16), "cell": DATA_CHDR + bytes(1360)}),
        (errno.ENOENT, "session-join", join),
        (errno.ENOENT, "session-join", join | {"id": 3}),
        (errno.EINVAL, "session-join", join | {"forward_layers": bytes(33)}),
        (errno.EEXIST, "session-accept", accept | {"handles": taken}),
        (errno.ECONNREFUSED, "session-accept", accept | {"identity": bytes(32)}),
        *((errno.EINVAL, "session-accept", accept | {name: None}) for name in tunnels.NOT_HIDDEN),
        (errno.EINVAL, "session-new", new | {"cookie": bytes(16)}),
        (errno.EINVAL, "session-new", new | {"flow": flows[socket.SOCK_STREAM]}),
    ):
        equal((name, values.keys(), refused(node.nl, name, **values).errno), (name, values.keys(), expected))
    equal((len(node.nl.dump("service-get")), len(node.nl.dump("session-get"))), (1, 1))
    node.nl.do("session-accept", **accept)
    client.confirm()
    node.nl.do("tunnel-set", **tunnel, work_bits=22)
    node.nl.do("session-new", **new)

    other = node.neighbour()
    node.nl.do("cell-send", first_hop=other.node_id, cell=(cell := DATA_CHDR + os.urandom(1360)))
    equal(other.receive(), cell)


def test_limit_on_services(net):
    node = start(net)
    identities = [tunnels.add_service(node) for _ in range(256)]
    equal(refused(node.nl, "service-set", identity=bytes(32)).errno, errno.ENOBUFS)
    node.nl.do("service-set", identity=identities[0], notes=bytes(4 * NOTE_SIZE))
    equal([item["identity"] for item in node.nl.dump("service-get")], identities)
    node.nl.do("service-del", identity=identities[9])
    node.nl.do("service-set", identity=bytes(32))


def test_a_flood_at_one_identity_of_a_device_leaves_anothers_flows(net):
    node = start(net)
    point, hidden, device = tunnels.Point(node.neighbour()), tunnels.add_service(node), packets.add_device(node)
    ktap.defer(node.host.ip, "link delete hornet0")
    for host, identity in enumerate((node.identity, hidden), 2):
        node.nl.do("device-serve", id=device, identity=identity, host=host)
    way, expiry = point.way(), node.expiry()

    def visit():
        client = tunnels.Client(point, way, hidden, packets.HOST_PORT)
        node.nl.do("session-accept", **client.request(socket_type=socket.SOCK_RAW))

    visit()
    for number in range(4100):
        node.nl.do("session-accept", id=1 << 30 | number, token=os.urandom(16), identity=node.identity,
                   port=packets.HOST_PORT, protocol=0, socket_type=socket.SOCK_RAW, expiry=expiry,
                   first_hop=point.neighbour.node_id, tx_key=bytes(16), rx_key=bytes(16))
    visit()
    identities = [session["identity"] for session in node.nl.dump("session-get")]
    equal((identities.count(hidden), len(identities)), (2, 4096))


def test_limit_on_tunnels(net):
    node, limit = start(net), 65536
    tunnel = {"expiry": node.expiry() + 120, "backward_layers": bytes(32)}
    payload = bytes([spec().operations["tunnel-set"]["value"], 1, 0, 0]) + spec().encode("session", tunnel | {"id": 0})
    request = HEADER.pack(HEADER.size + len(payload), node.nl.family, NLM_F_REQUEST, 0, 0) + payload[:-4]
    # Many to a system call, and unanswered.
    for first in range(1, limit, 255):
        node.nl.sock.send(b"".join(request + id_.to_bytes(4, sys.byteorder) for id_ in range(first, first + 255)))
    node.nl.do("tunnel-set", id=limit, **tunnel)
    equal(refused(node.nl, "tunnel-set", id=limit + 1, **tunnel).errno, errno.ENOBUFS)
    node.nl.do("tunnel-del", id=1)
    node.nl.do("tunnel-set", id=limit + 1, **tunnel)


def test_wrong_lengths_are_refused(net):
    node, tried = start(net), 0
    for name, mode in REQUESTS:
        attributes = spec().sets[spec().operations[name]["attribute-set"]]
        for attribute in map(attributes.get, listed(name, mode, "request")):
            size = WIDTHS.get(attribute["type"], attribute.get("checks", {}).get("exact-len"))
            for wrong in (size - 1, size + 1) if size else (4,) if attribute["type"] == "flag" else ():
                # The policy must refuse it, before anyone notices the attributes that are missing.
                error = refused(node.nl, name, mode, **{attribute["name"]: bytes(wrong)})
                assert error.errno == errno.ERANGE or "length" in error.extack, f"{name} {attribute}: {error}"
                tried += 1
    assert tried > 100
    with raises(errno.EINVAL):
        list(node.nl.exchange(node.nl.family, spec().operations["node-set"]["value"], pack_attribute(999, bytes(4))))


def test_large_dumps_finish(net):
    node, count = start(net), 2000
    # The links' probes go nowhere.
    net["node"].ip("route add blackhole 192.0.2.0/24")
    ktap.defer(net["node"].ip, "route del blackhole 192.0.2.0/24")
    for number in range(count):
        node.nl.do("link-set", **link(node, number, endpoint=pack_endpoint("192.0.2.1", 9)))
    equal(sorted(int.from_bytes(item["node_id"]) for item in node.nl.dump("link-get")), list(range(count)))

    # Links that come and go meanwhile neither hide nor repeat the others.
    other, seen = node.netlink(), []
    for item in node.nl.replies("link-get", {}, dump=True):
        seen.append(int.from_bytes(item["node_id"]))
        if len(seen) % 50 == 0 and len(seen) <= count:
            other.do("link-del", node_id=item["node_id"])
            other.do("link-set", **link(node, count + len(seen), endpoint=None))
    equal(sorted(number for number in seen if number < count), list(range(count)))


def test_large_session_dumps_finish(net):
    node, count = start(net), 300
    a = node.neighbour()
    ktap.use(ends.serve(node))
    for _ in range(count):
        ends.ModelSource(node, a).add_session()
    sessions = node.nl.dump("session-get")
    equal((len(sessions), len({item["id"] for item in sessions})), (count, count))


def test_large_peer_dumps_finish(net):
    node, count = start(net, circuit_port=CIRCUIT_PORT), 1000
    for number in range(1, count + 1):
        node.nl.do("peer-set", **peer(number))
    other, seen = node.netlink(), []
    for item in node.nl.replies("peer-get", {}, dump=True):
        seen.append(item)
        if len(seen) % 50 == 0 and len(seen) <= count:
            other.do("peer-del", node_id=item["node_id"])
            other.do("peer-set", **peer(count + len(seen)))
    equal(sorted(seen, key=lambda item: item["node_id"])[:count], [peer(number + 1) for number in range(count)])
    equal(len(node.nl.dump("peer-get")), count)


def test_large_circuit_dumps_finish(net):
    node, count = start(net, streams=1, setup_rate=20_000), 400
    side = Side(node)
    circuits = [through(side, side) for _ in range(count)]
    other, seen = node.netlink(), []
    for item in node.nl.replies("circuit-get", {}, dump=True):
        seen.append(item["id"])
        other.do("circuit-del", id=item["id"])
    equal((len(seen), len(set(seen))), (count, count))
    for circuit in circuits:
        equal((circuit.previous.rest(), circuit.next.rest()), ([], []))


def test_circuits_are_described(net):
    node = start(net, streams=1)
    a, b = Side(node), Side(node)
    circuit = through(a, b)
    circuit.carries(2)
    circuit.send(FORWARD, 1)
    circuit.next.receive()
    node.advance(5)
    [item] = node.nl.dump("circuit-get")
    equal([(leg["transport"], leg["node_id"], leg["rx_bodies"]) for leg in (item["previous"], item["next"])],
          [("shared", a.neighbour.node_id, 3), ("shared", b.neighbour.node_id, 2)])
    assert item["age"] >= 5 and not item.keys() & {"closing", "identity", "port", "uid", "path"}


def test_lost_events_are_recovered_from(net):
    node = start(net)
    events, a, wanted = node.netlink("notices", "requests"), node.neighbour(), os.urandom(16)
    events.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    for _ in range(50):
        node.nl.do("clock-set", step=0)
    sock = ktap.use(net["node"].socket())
    sock.connect((identity_text(os.urandom(32)), 7))
    a.send(node.setup(wanted))
    wait_for(lambda: len(node.nl.dump("link-get")) == 2, "the link to be wanted")

    # The listener is told of the loss, and the requests come again.
    events.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
    with raises(errno.ENOBUFS):
        while events.event(0):
            pass
    equal(node.event(events, "link-request-ntf")["node_id"], wanted)
    equal(node.event(events, "flow-request-ntf")["port"], 7)


def test_replies_and_events_never_mix(net):
    node = start(net)
    notices, handshakes = node.netlink("notices"), node.netlink("handshakes")
    for number in range(20):
        node.nl.do("link-set", **link(node, number))
        node.nl.do("clock-set", step=1)
        node.nl.dump("link-get")
    equal((node.nl.event(0), handshakes.event(0)), (None, None))

    events = {item["value"] for item in spec().operations.values() if "notify" in item or "event" in item}
    notices.sock.setblocking(False)
    messages = []
    with raises(BlockingIOError):
        while True:
            messages.append(notices.receive())
    assert len(messages) >= 20
    assert all(item.seq == 0 and item.type == node.nl.family and item.payload[0] in events for item in messages)


def test_subscription_ends_with_its_socket(net):
    node = start(net)
    first = node.netlink("notices", "requests")
    address = first.sock.getsockname()
    assert node.nl.do("node-get").get("daemon")
    first.close()
    with net["node"].enter(), unprivileged():
        sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, first.sock.proto)
        sock.bind(address)
        heir = ktap.use(Netlink(sock))
    node.nl.do("clock-set", step=1)
    equal(heir.event(0), None)
    assert not node.nl.do("node-get").get("daemon")


def number(data):
    return int.from_bytes(data, sys.byteorder)


def nested(data):
    return dict(unpack_attributes(data))


def test_spec_lists_the_kernels_operations(net):
    family = dict(start(net).nl.describe(CTRL_CMD_GETFAMILY)[0])
    assert CTRL_ATTR_MCAST_GROUPS not in family
    operations = [nested(item) for item in nested(family[CTRL_ATTR_OPS]).values()]
    found = {(number(op[1]), mode) for op in operations for mode, bit in GENL_CMD_CAP.items() if number(op[2]) & bit}
    equal(found, {(spec().operations[name]["value"], mode) for name, mode in REQUESTS})


def test_spec_lists_the_kernels_policies(net):
    policies, chosen = {}, {}
    for reply in map(dict, start(net).nl.describe(CTRL_CMD_GETPOLICY, dump=True)):
        for index, attributes in nested(reply.get(CTRL_ATTR_POLICY, b"")).items():
            for value, rule in nested(attributes).items():
                policies.setdefault(index, {})[value] = number(nested(rule)[1])
        for command, indices in nested(reply.get(CTRL_ATTR_OP_POLICY, b"")).items():
            chosen[command] = nested(indices).get(1)
    for name, mode in REQUESTS:
        operation = spec().operations[name]
        attributes = [spec().sets[operation["attribute-set"]][item] for item in listed(name, mode, "request")]
        for item in attributes:
            found = policies[number(chosen[operation["value"]])].get(item["value"])
            equal((name, item["name"], found), (name, item["name"], POLICY_TYPES[item["type"]]))


def test_attributes_that_the_spec_leaves_out_are_refused(net):
    node = start(net)
    for name in ("node-set", "clock-set"):
        for attribute in spec().sets["node"].values():
            if attribute["name"] not in ("pad", *listed(name, "do", "request")):
                size = WIDTHS.get(attribute["type"], attribute.get("checks", {}).get("exact-len", 0))
                refused(node.nl, name, **{attribute["name"]: bytes(size)})


def test_spec_lists_the_kernels_replies(net):
    node = start(net)
    events = node.netlink("notices", "handshakes")
    add_circuits(node)
    events.do("subscribe", events=["notices", "requests", "handshakes"])
    a = node.neighbour()
    ktap.use(ends.serve(node))
    ends.ModelSource(node, a).add_session()
    node.nl.do("clock-set", step=1)
    a.send_packet(b"\1".ljust(1400, b"\0"))
    a.sync()
    client, _ = add_hidden_session(node)
    client.point.neighbour.send(client.point.cell(client.way))
    client.point.neighbour.sync()
    add_ota(node)
    requests = add_device(node, a)

    def check(name, allowed, values):
        extra = {item.replace("_", "-") for item in values} - set(allowed)
        assert values and not extra, f"{name} has {extra}"

    for name, mode in REQUESTS:
        if name.endswith("-get"):
            replies = list(node.nl.replies(name, requests.get((name, mode), {}), mode == "dump"))
            assert replies, name
            for reply in replies:
                check(name, listed(name, mode, "reply"), reply)
    names = set()
    while event := events.event(0):
        names.add(event[0])
        operation = spec().operations[event[0]]
        origin = operation.get("notify")
        mode = "do" if origin and "do" in spec().operations[origin] else "dump"
        check(event[0], listed(origin, mode, "reply") if origin else operation["event"]["attributes"], event[1])
    assert names >= {"node-ntf", "link-ntf", "session-ntf", "handshake-ntf", "introduction-ntf"}


ktap.main()
