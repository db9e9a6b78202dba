#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Locked mode. This pins the module until reboot, so nothing that unloads it can run afterwards."""

import errno
import os
import socket
import struct
from pathlib import Path

import hornet

from lab import PORT, Lab, bare, module, star
from lab.bare import Bare
from lab.namespace import CommandError, run
from lab.topologies import lone
from lib import ktap
from lib.circuits import echoes
from lib.ktap import equal, raises, wait_for
from lib.metrics import call, page
from lib.netlink import HEADER, NETLINK_GENERIC, Netlink, NetlinkError, pack_attribute, pack_endpoint, spec
from lib.networks import refused
from lib.nodes import HOUR, warnings
from lib.traffic import ask, count, dump, exchange, pair

REQUESTS = [(name, mode) for name, item in spec().operations.items() for mode in ("do", "dump") if mode in item]
FOR_NOBODY = {"session-get", "circuit-get", "circuit-del", "ota-flow-get", "peer-set", "peer-del", "peer-get",
              "node-lock", "socket-get"}
COUNTS = {"links", "flows", "sessions", "circuits", "circuit_bytes", "circuit_peak"}
EVENTS = ["handshakes", "requests", "notices"]
LOCKED = "the node is locked"
RTM_NEWLINK, NLM_F_REQUEST_ACK_CREATE, IFLA_LINKINFO, IFLA_INFO_KIND, IFLA_INFO_DATA = 16, 0x405, 18, 1, 2


def unlocked():
    """A bare node in a namespace of its own, since a lock outlasts the node."""
    node = Bare(ktap.use(bare.network("node")), cell_rate=1000)
    ktap.defer(node.abandon)
    return node


def lock(node, **settings):
    """node.nl becomes the owner."""
    node.nl.do("node-lock")
    node.neighbours.clear()
    node.nl.do("node-set", **{"port": PORT, "relay": 1, "server": 1, "node_id": node.node_id,
                              "identity": node.identity, "cell_rate": 1000, **settings})
    return node


def refusal(nl, name, mode="do", **values):
    try:
        getattr(nl, mode)(name, **values)
    except NetlinkError as error:
        return error
    return None


def is_locked_out(nl, name, mode="do", **values):
    error = refusal(nl, name, mode, **values)
    return bool(error) and error.errno == errno.EACCES and LOCKED in error.extack


def required(nl, name):
    """Attributes that take a request past the checks of its form, which come before the lock's."""
    operation = spec().operations[name]
    known, values = spec().sets[operation["attribute-set"]], {}
    for item in operation["do"].get("request", {}).get("attributes", []):
        kind, size = known[item]["type"], known[item].get("checks", {}).get("exact-len")
        if kind == "binary":
            values[item] = bytes(size or {"addresses": 36}.get(item, 32))
        elif kind != "flag":
            values[item] = 1
    # Leave out what the policy finds out of range, which is all optional.
    errors = {item: refusal(nl, name, **{item: value}) for item, value in values.items()}
    assert all(errors.values()), f"{name} was obeyed"
    return {item: value for item, value in values.items() if errors[item].errno != errno.ERANGE}


def check_all_refused(nl):
    for name, mode in REQUESTS:
        if name != "node-get":
            assert is_locked_out(nl, name, mode, **(required(nl, name) if mode == "do" else {})), (name, mode)
    state = nl.do("node-get")
    assert state.get("locked") and not state.keys() & COUNTS, state


def start_failure(node):
    try:
        node.start()
    except CommandError as error:
        return str(error)
    raise AssertionError("hornetd started")


def names_of_events(nl):
    return {event[0] for event in iter(lambda: nl.event(0), None)}


def test_lock_pins_the_module():
    node = unlocked()
    assert "locked" not in node.nl.do("node-get")
    lock(node).nl.do("node-del")
    node.abandon()
    wait_for(lambda: module.references() <= 1, "other references to the module to go")
    equal(module.references(), 1)
    assert run("rmmod", "hornet", check=False).returncode and module.loaded()


def test_only_the_owner_is_obeyed():
    node = unlocked()
    earlier = node.netlink()
    earlier.do("node-set", lanes=2)
    assert earlier.do("node-get").keys() >= COUNTS
    lock(node)
    check_all_refused(earlier)
    check_all_refused(node.netlink())
    node.nl.do("node-set", lanes=3)
    equal(earlier.do("node-get")["lanes"], 3)


def test_lock_is_for_one_namespace():
    locked, other = lock(unlocked()), unlocked()
    assert "locked" not in other.nl.do("node-get")
    other.new_sv()
    equal(other.netlink().dump("session-get"), [])
    assert locked.nl.do("node-get")["locked"]


def test_lock_outlasts_the_node():
    node = lock(unlocked())
    node.nl.do("node-del")
    assert "running" not in node.nl.do("node-get")
    check_all_refused(node.netlink())
    node.nl.do("node-set", port=PORT, cell_rate=1000)
    assert is_locked_out(node.nl, "key-set", type="sv", secret=node.sv)


def test_nobody_succeeds_the_owner():
    node = lock(unlocked())
    events, port_id = node.netlink(), node.nl.sock.getsockname()[0]
    node.nl.do("subscribe", events=EVENTS, listener=events.sock.fileno())
    assert events.do("node-get")["daemon"]
    node.nl.close()
    with node.host.enter():
        sock = ktap.use(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC))
    sock.bind((port_id, 0))
    check_all_refused(Netlink(sock))
    state = events.do("node-get")
    assert state["running"] and "daemon" not in state


def test_namespace_goes_with_its_owner():
    for running in True, False:
        net = ktap.use(Lab("node"))
        with net["node"].enter():
            owner = ktap.use(Netlink())
        owner.do("node-lock")
        if running:
            owner.do("node-set", cell_rate=1000)
        run("ip", "netns", "delete", net["node"].netns)

        def wire_is_gone(net=net):
            return net.router.run("ip", "link", "show", "node", check=False).returncode

        assert not wire_is_gone()
        owner.close()
        wait_for(wire_is_gone, "the namespace to go")


def test_nothing_from_before_survives():
    node = unlocked()
    a, b = node.neighbour(), node.neighbour()
    a.passes(b, node.route(b).cell())
    node.nl.do("peer-set", node_id=a.node_id, endpoint=pack_endpoint(node.peers.ipv4, 9))
    node.nl.do("service-set", identity=os.urandom(32))
    node.nl.do("ota-set", roles=["core"], locator=0xC0000201)
    node.nl.do("key-set", type="cover", id=0xC0000202, secret=os.urandom(32))
    node.host.ip("link add hornet0 type hornet")
    [device] = node.nl.dump("device-get")
    node.nl.do("device-serve", id=device["id"], identity=node.identity, host=2)
    equal(node.nl.do("device-get", id=device["id"])["served"], node.identity)
    events = node.netlink(*EVENTS)
    assert node.nl.do("node-get")["time_offset"]

    lock(node)
    names_of_events(events)
    equal([key["type"] for key in node.nl.dump("key-get")], ["sv"])
    equal((node.nl.dump("link-get"), node.nl.dump("service-get")), ([], []))
    equal(node.nl.do("device-get", id=device["id"])["served"], b"")
    equal(node.nl.do("node-get")["time_offset"], 0)
    a, b = node.neighbour(), node.neighbour()
    a.send(node.route(b).cell())
    equal((a.sync(), b.sync(), node.nl.counters()["cells_relayed"]), ([], [], 0))
    node.nl.do("node-set", lanes=2)
    equal(names_of_events(events), set())


def test_svs_are_the_kernels_own():
    node = unlocked()
    node.new_sv()
    lock(node)
    [first] = node.keys("sv")
    assert is_locked_out(node.nl, "key-set", type="sv", secret=node.sv)
    equal([key["id"] for key in node.keys("sv")], [first["id"]])
    node.nl.do("key-set", type="sv")
    equal(len(node.keys("sv")), 2)
    node.new_onion_key()
    [onion] = node.keys("onion")
    assert onion["public"] == node.hop.onion_key and "secret" not in onion


def test_clock_cannot_be_skewed():
    node = unlocked()
    moves = [{"step": 60}, {"step": -60}, {"advance": 60}, {"correction": HOUR + 1}, {"correction": -HOUR - 1}]
    for move in moves:
        node.nl.do("clock-set", **move)
    lock(node, relay=0, server=0)
    for move in moves:
        assert is_locked_out(node.nl, "clock-set", **move), move
    for correction in HOUR, -HOUR, 0:
        node.nl.do("clock-set", correction=correction)
        equal(node.nl.do("node-get")["time_offset"], correction)
    for relay in 0, 1:
        node.nl.do("node-set", relay=relay, server=1 - relay)
        assert is_locked_out(node.nl, "clock-set", correction=1)


def test_owner_is_shown_no_traffic():
    def look(node):
        events = node.netlink()
        node.nl.do("subscribe", events=EVENTS, listener=events.sock.fileno())
        a = node.neighbour()
        # A link that cells wait for.
        node.nl.do("setup-send", first_hop=bytes(range(16)), cell=node.setup(a.node_id))
        with node.host.enter():
            ktap.use(hornet.socket()).bind(("", 7))
        node.nl.do("session-accept", id=1, token=bytes(16), identity=node.identity, port=7, protocol=0,
                   socket_type=socket.SOCK_DGRAM, expiry=node.expiry(), first_hop=a.node_id, tx_key=bytes(16),
                   rx_key=bytes(16))
        node.host.ip("link add hornet0 type hornet")
        node.nl.do("node-set", lanes=2)
        protocols = node.host.run("cat", "/proc/net/protocols").stdout.splitlines()
        heard = list(iter(lambda: events.event(0), None))
        return {
            "link": set(node.nl.do("link-get", node_id=a.node_id)),
            "links": [set(link) for link in node.nl.dump("link-get")],
            "counts": COUNTS & {*node.nl.do("node-get"), *dict(heard)["node-ntf"]},
            "device": node.nl.dump("device-get")[0].keys() & {"exits", "mapped", "clients"},
            "counters": set(node.nl.counters()),
            "notices": dict(heard).keys() & {"link-ntf", "session-ntf"},
            "sockets": sum(int(line.split()[2]) for line in protocols if line.startswith("HORNET")),
        }

    node = lock(unlocked())
    control, seen = look(unlocked()), look(node)
    equal(seen, {
        "link": {"node_id", "state", "key"}, "links": [{"node_id"}], "counts": set(), "device": set(),
        "counters": {"cells_relayed", "bodies_relayed", "setups_relayed", "setups_delivered", "drop_expiry",
                     "drop_expired", "drop_onion_key"},
        "notices": set(), "sockets": 0,
    })
    assert all(control[name] != seen[name] for name in seen), control
    equal((len(control["links"]), control["notices"]), (2, {"link-ntf", "session-ntf"}))


def test_some_requests_are_for_nobody():
    node = unlocked()
    node.nl.do("node-set", circuit_port=PORT + 1)
    lock(node)
    stranger = node.netlink()
    for name, mode in REQUESTS:
        if name in FOR_NOBODY:
            assert is_locked_out(node.nl, name, mode, **(required(stranger, name) if mode == "do" else {})), name
    assert is_locked_out(node.nl, "node-set", circuit_port=PORT + 1)


def test_no_resolver_can_be_added():
    def make_device(**settings):
        data = spec().encode("device", {"pool": 10 << 24, "pool_length": 8, **settings})
        info = pack_attribute(IFLA_INFO_KIND, b"hornet") + pack_attribute(IFLA_INFO_DATA, data)
        request = bytes(16) + pack_attribute(IFLA_LINKINFO, info)
        with node.host.enter(), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as sock:
            sock.send(HEADER.pack(HEADER.size + len(request), RTM_NEWLINK, NLM_F_REQUEST_ACK_CREATE, 1, 0) + request)
            return -struct.unpack_from("i", sock.recv(4096), HEADER.size)[0]

    node = unlocked()
    equal(make_device(resolver=True), 0)
    lock(node)
    equal((make_device(resolver=True), make_device()), (errno.EACCES, 0))
    equal(["resolver" in device for device in node.nl.dump("device-get")], [True, False])


def test_listener_must_be_a_netlink_socket_of_the_namespace():
    node = lock(unlocked())
    with node.host.enter():
        others = [socket.socket(socket.AF_NETLINK, socket.SOCK_RAW), socket.socket()]
    others.append(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC))
    cases = [(ktap.use(other).fileno(), errno.EINVAL) for other in others]
    cases += [(ktap.use(Path(os.devnull).open()).fileno(), errno.ENOTSOCK), (0xFFFFFFFF, errno.EBADF)]
    for listener, code in cases:
        with raises(code):
            node.nl.do("subscribe", events=EVENTS, listener=listener)


def test_hornetd_carries_traffic_and_shows_none():
    """Only relay3 is unlocked."""
    net = ktap.use(star(3, start=False))
    client, control, server = net["client"], net["relay3"], net["server"]
    locked = [node for node in net if node is not control]
    for node in locked:
        node.configure("node", locked="yes")
    net.start()

    near, far = pair(net)
    exchange(near, far, os.urandom(20000))
    with server.enter():
        listener = ktap.use(hornet.create_server(("", 80)))
    with client.enter():
        stream = ktap.use(hornet.socket(type=socket.SOCK_STREAM))
    for sock in listener, stream:
        sock.settimeout(ktap.PATIENCE)
    stream.connect((server.identity, 80))
    accepted = ktap.use(listener.accept()[0])
    accepted.settimeout(ktap.PATIENCE)
    echoes(stream, accepted)

    assert count(control, "cells_relayed") and dump(control, "circuit-get") and control.json("link")
    equal(control.json("status")["locked"], False)
    assert page(control)
    for node in locked:
        with raises(errno.ECONNREFUSED):
            call(node)
        with raises(errno.EACCES):
            dump(node, "circuit-get")
        status = node.json("status")
        assert status["locked"] and not status.keys() & COUNTS and not status["warnings"], status
    assert "locked       until reboot" in client.cli("status").stdout
    for words in "stop", "link", "session", "circuit", "monitor", "stats", "key", "guard", "device", "clock step 1":
        refused(client.cli(*words.split(), check=False), LOCKED)
    refused(client.cli("socket", check=False), LOCKED)
    refused(client.cli("top", "count", 1, check=False), LOCKED)
    findings = client.json("doctor")["findings"]
    hidden = {finding["check"] for finding in findings if LOCKED in finding["text"]}
    equal(hidden, {"reload", "reachability", "clock", "mtu"})
    assert "relay1" not in str(findings), findings
    for command in "self", "survey":
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
            caller.connect(f"/run/hornet/netns/{client.netns}/control")
            caller.send(b'{"version": 1, "command": "%s"}' % command.encode())
            assert LOCKED in caller.recv(4096).decode()
    exchange(near, far)


def test_hornetd_locks_once_and_for_good():
    node = lone("relay")
    node.configure("node", locked="yes")
    refused(node.cli("reload", check=False), "locked", "restart")
    node.stop()

    # A mistake in the settings must not cost a reboot.
    node.configure("node", listen="192.0.2.1")
    assert "not this host's" in start_failure(node)
    node.configure("node", listen=None)
    for section, setting, value in ("log", "peers", "yes"), ("node", "ipsec", "yes"), ("metrics", "listen", 4683):
        node.configure(section, **{setting: value})
        assert f"{setting}: a locked node" in start_failure(node)
        node.configure(section, **{setting: None})
    assert "locked" not in ask(node, "node-get")

    node.start()
    node.configure("node", lanes=2)
    node.cli("reload")
    equal((ask(node, "node-get")["lanes"], "onion_keys" in warnings(node)), (2, False))
    node.configure("node", locked="no")
    refused(node.cli("reload", check=False), "locked", "reboot")
    node.stop()
    for locked in "no", "yes":
        node.configure("node", locked=locked)
        assert LOCKED in start_failure(node)


ktap.main()
