#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Fail each allocation of an operation in turn. It must fail cleanly, and work the next time.

What cannot be seen from here is left to the kernel's own checkers: "make test-debug" ends with a kmemleak scan.
"""

import ctypes
import errno
import itertools
import os
import select
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import hornet

import lab
from lab import bare, bare_ota, ends, far_end, module, ota_ends, sides, tunnels
from lab.namespace import run
from lib import cores, ktap, packets
from lib.ktap import equal
from lib.netlink import Netlink, NetlinkError, add_link, pack_endpoint
from lib.traffic import NOBODY, exchange, user
from model import ota
from model.ahdr import circuit_key
from model.body import content
from model.layers import FLAG_CIRCUIT, OPENING_CHDR, PacketType, Role

DEBUGFS = Path("/sys/kernel/debug")
EXPEDITED = Path("/sys/kernel/rcu_expedited")
FAIL_NTH = "/proc/thread-self/fail-nth"
# The kernel says ENFILE when it has no memory for a socket's inode.
NO_MEMORY = errno.ENOMEM, errno.ENOBUFS, errno.ENFILE
HANDSHAKE_SIZE = 160
LINE = "source", "relay", "far"
SETTINGS = {"port": lab.PORT, "cell_rate": 100, "identity": bytes(range(32))}


def inject(pages=True):
    if not (os.path.exists(FAIL_NTH) and (DEBUGFS / "failslab").exists() and (DEBUGFS / "fail_page_alloc").exists()):
        ktap.skip("this kernel has no fault injection")
    knobs = {"failslab/ignore-gfp-wait": "N", "failslab/verbose": "0", "fail_page_alloc/verbose": "0"}
    if pages:
        knobs |= {"fail_page_alloc/ignore-gfp-wait": "N", "fail_page_alloc/min-order": "0"}
    files = {DEBUGFS / name: value for name, value in knobs.items()}
    # Each round waits for several grace periods.
    if EXPEDITED.exists():
        files[EXPEDITED] = "1"
    for path, value in files.items():
        ktap.defer(path.write_text, path.read_text())
        path.write_text(value)


def failing(number, operation, uid=0):
    """Run `operation` with that allocation failing. Returns its error, and how many more it would have had to make."""
    knob, error = os.open(FAIL_NTH, os.O_RDWR), None
    os.seteuid(uid)
    os.write(knob, b"%d" % number)
    try:
        operation()
    except OSError as caught:
        error = caught
    left = int(os.pread(knob, 16, 0))
    os.write(knob, b"0")
    os.close(knob)
    os.seteuid(0)
    return error, left


def each_failure(operation, check, errnos=NO_MEMORY, uid=0):
    """check() gets the error or None, and puts things back as they were."""
    errors = 0
    for number in itertools.count(1):
        error, left = failing(number, operation, uid)
        assert not error or error.errno in errnos, f"allocation {number}: {error!r}"
        check(error)
        errors += bool(error)
        if left:
            break
    ktap.note(f"{number - 1} allocations failed, and gave {errors} errors")
    assert errors and not error


def node_and_netlink():
    inject()
    node = ktap.use(lab.Lab("host"))["host"]
    with node.enter():
        return node, ktap.use(Netlink())


def test_load():
    # The loader's own pages are many, and hornet takes none as it loads.
    inject(pages=False)
    ktap.use(module.restored())
    path = run("modinfo", "-n", "hornet").stdout.strip()
    if not path.endswith(".ko"):
        ktap.skip("the module is compressed")
    image, libc = Path(path).read_bytes(), ctypes.CDLL(None, use_errno=True)

    def load(parameters=b""):
        if libc.init_module(image, ctypes.c_ulong(len(image)), parameters):
            raise OSError(ctypes.get_errno(), "init_module failed")

    module.unload()
    plenty = 1 << 30
    # An unknown back end ends the load as soon as the module's code runs. Most of what comes before is the loader's.
    first = max(plenty - failing(plenty, lambda: load(b"backend=abacus"))[1] - 16, 1)
    error, left = failing(plenty, load)
    equal(error, None)

    refusals = 0
    for number in range(first, plenty - left + 1):
        if module.loaded():
            module.unload()
        error, _ = failing(number, load)
        equal((module.loaded(), "HORNET" in Path("/proc/net/protocols").read_text()), (not error, not error))
        if error:
            with ktap.raises(errno.EAFNOSUPPORT):
                hornet.family()
            refusals += 1
    ktap.note(f"{plenty - left + 1 - first} allocations failed, and gave {refusals} errors")
    assert refusals


def test_node_start():
    node, nl = node_and_netlink()

    def check(error):
        running = "running" in nl.do("node-get")
        # Any other error says that the request or its answer was lost.
        assert not (running and isinstance(error, NetlinkError)) and (running or error), error
        if not running:
            with node.enter():
                equal(len(Path("/proc/thread-self/net/udp").read_text().splitlines()), 1)
            nl.do("node-set", **SETTINGS)
        nl.do("node-del")

    each_failure(lambda: nl.do("node-set", **SETTINGS), check)


def test_node_change():
    _, nl = node_and_netlink()
    nl.do("node-set", **SETTINGS)

    def check(error):
        settings = nl.do("node-get")
        old, new, found = (lab.PORT, 100), (lab.PORT + 1, 101), (settings["port"], settings["cell_rate"])
        assert found in ([old] if isinstance(error, NetlinkError) else [old, new] if error else [new]), (error, found)
        nl.do("node-set", **SETTINGS)

    each_failure(lambda: nl.do("node-set", port=lab.PORT + 1, cell_rate=101), check)


def test_link_set():
    node, nl = node_and_netlink()
    link = {"node_id": os.urandom(16), "local_index": 1, "remote_index": 2, "tx_key": bytes(16), "rx_key": bytes(16),
            "endpoint": pack_endpoint(node.gateway4, lab.PORT)}
    nl.do("node-set", **SETTINGS)

    def check(error):
        keys = [key for found in nl.dump("link-get") for key in found.get("key", [])]
        assert error or keys
        if not keys:
            nl.do("link-set", **link)
        equal([(found["state"], len(found["key"])) for found in nl.dump("link-get")], [("up", 1)])
        nl.do("node-del")
        nl.do("node-set", **SETTINGS)

    each_failure(lambda: nl.do("link-set", **link), check)


def test_link_answered():
    """A responder's part: the answer goes out, and the keys wait for the neighbour's first packet."""
    node, point = point_of_a_node()
    peer, answer = point.neighbour, bytes([PacketType.RESPONSE]).ljust(HANDSHAKE_SIZE, b"\0")
    listener = ktap.use(bare.udp_socket(node.peers))
    listener.settimeout(ktap.PATIENCE)

    def respond():
        keys = peer.rekey(node_initiates=False)
        node.nl.do("handshake-send", endpoint=pack_endpoint(*listener.getsockname()), handshake=answer)
        peer.keys = keys

    def check(error):
        if error:
            respond()
        equal(listener.recv(2000)[: len(answer)], answer)
        peer.sync()
        assert peer.last_keys is peer.keys
        node.nl.do("link-del", node_id=peer.node_id)

    each_failure(respond, check, (*NO_MEMORY, errno.ENETUNREACH))


def check_connect(destination):
    node, nl = node_and_netlink()
    nl.do("node-set", **SETTINGS)
    with node.enter():
        daemon = ktap.use(Netlink())
    sockets = []

    def prepare():
        # An event for which there was no memory leaves ENOBUFS, which a daemon would have read.
        assert daemon.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) in (0, errno.ENOBUFS)
        daemon.do("subscribe", events=["requests"])
        sockets[:] = node.socket(), node.socket()
        sockets[0].bind(("", 7))

    def talk():
        sockets[1].connect((destination, 7))
        sockets[1].send(bytes(3000))

    def check(_):
        server, client = sockets
        client.disconnect()
        with suppress(TimeoutError):
            server.settimeout(0.01)
            server.recv(1)
        server.settimeout(ktap.PATIENCE)
        client.connect(("", 7))
        exchange(client, server)
        client.close()
        server.close()
        if not destination:
            ktap.wait_for(lambda: not nl.do("node-get")["flows"], "the flows to end")
        nl.do("node-del")
        nl.do("node-set", **SETTINGS)
        prepare()

    prepare()
    ktap.defer(lambda: [sock.close() for sock in sockets])
    each_failure(talk, check)


def test_connect_within_the_node():
    check_connect("")


def test_connect_to_another_node():
    check_connect(hornet.format_identity(bytes(32)))


def test_session_of_a_source():
    """One that had no memory for its prepared layers, either way, must work all the same."""
    node, point = point_of_a_node()
    sock, events, servers = ktap.use(node.host.socket()), node.netlink("requests"), []

    def prepare():
        sock.disconnect()
        # An event for which there was no memory leaves ENOBUFS, which a daemon would have read.
        assert events.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) in (0, errno.ENOBUFS)
        # The flow that has ended may have asked more than once.
        while events.event(0):
            pass
        sock.connect((hornet.format_identity(os.urandom(32)), ends.PORT))
        point.neighbour.sync()

    def meet():
        servers[:] = [packets.Server(node, point.neighbour, events)]

    def check(error):
        if error:
            prepare()
            meet()
        sock.send(b"out")
        equal(servers[0].receive_message(), b"out")
        servers[0].send_message(b"back")
        equal(sock.recv(100), b"back")
        prepare()

    prepare()
    each_failure(meet, check)


def test_session_of_a_destination():
    node, point = point_of_a_node()
    sock, sources = ktap.use(ends.serve(node)), []

    def accept():
        sources[:] = [ends.ModelSource(node, point.neighbour)]
        sources[0].add_session()

    def check(error):
        if error:
            accept()
        sources[0].confirm()
        sources[0].flow.send(b"in")
        message, peer = sock.recvfrom(100)
        sock.sendto(message, peer)
        equal(content(sources[0].receive()[1]), b"in")

    each_failure(accept, check)


def test_stream_within_the_node():
    """From socket() to accept(), as a user."""
    node, nl = node_and_netlink()
    nl.do("node-set", **SETTINGS, streams=1, serve_uids=[NOBODY])
    family, sockets = hornet.family(), []

    def talk():
        for _ in range(2):
            sockets.append(hornet.socket(fileno=socket.socket(family, socket.SOCK_STREAM).detach()))
        listener, client = sockets
        listener.bind(("", 7))
        listener.listen()
        client.connect(("", 7))
        sockets.append(listener.accept()[0])
        client.sendall(b"hello")
        equal(sockets[2].recv(5, socket.MSG_WAITALL), b"hello")

    def close():
        while sockets:
            sockets.pop().close()
        ktap.wait_for(lambda: not nl.do("node-get")["circuits"], "the circuit to go")

    def check(_):
        close()
        with user(node, NOBODY):
            talk()
        close()

    with node.enter():
        each_failure(talk, check, uid=NOBODY)


class Line:
    """Three bare nodes, with the test as their hornetd. A source's kernel calls a relay's, and that a destination's."""

    def __init__(self, net, stack):
        self.nodes = [stack.enter_context(bare.Bare(net, name, cell_rate=100, streams=1)) for name in LINE]
        self.source, self.relay, self.far = self.nodes
        self.source.join(self.relay)
        self.onward, self.stack = self.relay.join(self.far), stack
        self.listener = self.socket(self.far)
        self.listener.bind(("", 7))
        self.listener.listen()
        ktap.wait_for(lambda: all(link["state"] == "up" for node in self.nodes for link in node.nl.dump("link-get")),
                      "the links")

    def socket(self, node):
        with node.host.enter():
            sock = self.stack.enter_context(hornet.socket(socket.SOCK_STREAM))
        sock.setblocking(False)
        return sock

    def prepare(self):
        """Returns a function that opens the circuit, and its socket."""
        number, keys, sock = random_id(), (os.urandom(16), os.urandom(16)), self.socket(self.source)
        with self.source.netlink("requests") as events:
            sock.connect_ex((hornet.format_identity(self.far.identity), 7))
            flow = self.source.event(events, "flow-request-ntf")["flow"]
        hops = self.relay.mint(self.onward, flags=FLAG_CIRCUIT), self.far.mint(number, Role.DELIVER, flags=FLAG_CIRCUIT)
        self.far.nl.do("session-accept", id=number, token=os.urandom(16), identity=self.far.identity, port=7,
                       protocol=0, socket_type=socket.SOCK_STREAM, expiry=self.far.expiry(),
                       first_hop=self.relay.node_id, tx_key=keys[1], rx_key=keys[0])
        request = {"id": number, "flow": flow, "expiry": self.source.expiry(), "first_hop": self.relay.node_id,
                   "tx_key": keys[0], "rx_key": keys[1], "backward_ahdr": bytes(336), "backward_layers": bytes(32),
                   "forward_ahdr": sides.opening_of(*hops).removeprefix(OPENING_CHDR),
                   "forward_layers": b"".join(circuit_key(hop[0]) for hop in hops)}
        return lambda: self.source.nl.do("session-new", **request), sock

    def carries(self, sock, give_up):
        """Whether a message gets through before give_up() says so. What does arrive must be right."""
        message, taken = os.urandom(8), []

        def ready(reading, writing):
            while not any(select.select(reading, writing, [], 0.05)):
                if give_up():
                    raise TimeoutError

        with suppress(ConnectionError, TimeoutError), sock:
            ready([], [sock])
            sock.check_error()
            sock.send(message)
            ready([self.listener], [])
            taken.append(self.stack.enter_context(self.listener.accept()[0]))
            ready(taken, [])
            equal(taken[0].recv(100), message)
            return True
        return False


def workers():
    found = []
    for path in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            found += [path.with_name("fail-nth")] * path.read_text().startswith("kworker/")
    return found


def arm(knobs, number):
    for knob in knobs:
        with suppress(FileNotFoundError, ProcessLookupError):
            knob.write_text(str(number))


def has_failed(knobs):
    for knob in knobs:
        with suppress(FileNotFoundError, ProcessLookupError):
            if not int(knob.read_text()):
                return True
    return False


def test_stream_between_nodes():
    """Circuits and their connections are made by the kernel's workers, so each of those fails its nth allocation."""
    inject(pages=False)
    net, lost = ktap.use(bare.network(*LINE)), 0
    for number in itertools.count(1):
        with ExitStack() as stack:
            line, knobs = Line(net, stack), workers()
            launch, sock = line.prepare()
            stack.callback(arm, knobs, 0)
            arm(knobs, number)
            launch()
            worked = line.carries(sock, lambda knobs=knobs: has_failed(knobs))
            failed = has_failed(knobs)
            arm(knobs, 0)
            lost += not worked

            def works_again(line=line):
                line.listener.shutdown(socket.SHUT_RDWR)
                line.listener.listen()
                launch, sock = line.prepare()
                launch()
                end = time.monotonic() + 5
                return line.carries(sock, lambda: time.monotonic() > end)

            ktap.wait_for(works_again, f"a stream, after allocation {number} failed")
        if not failed:
            break
    ktap.note(f"{number - 1} allocations failed, and cost {lost} streams")
    assert lost and worked


def test_message_from_another_node():
    """In softirq no task counts, so this fails the allocation at every 64th byte of those that may not sleep."""
    node, point = point_of_a_node()
    sock, source = ktap.use(ends.serve(node)), ends.ModelSource(node, point.neighbour)
    source.add_session()
    source.confirm()

    def set_knobs(**values):
        for name, value in values.items():
            (DEBUGFS / "failslab" / name.replace("_", "-")).write_text(str(value))

    ktap.defer(set_knobs, probability=0, space=0, times=1)
    set_knobs(ignore_gfp_wait="Y")
    before, lost = node.nl.counters(), 0
    for space in itertools.count(1, 64):
        message = os.urandom(1000)
        set_knobs(space=space, times=1, probability=100)
        source.flow.send(message)
        set_knobs(probability=0)
        point.neighbour.sync()
        came = ends.unread(sock)
        assert came in ([], [message])
        lost += not came
        if int((DEBUGFS / "failslab/times").read_text()):
            break
    ktap.note(f"{space // 64} rounds lost {lost} messages: {node.drops(before)}")
    assert came and {"no_memory", "reassembly"} <= node.drops(before).keys()


def point_of_a_node():
    inject()
    node = ktap.use(bare.Bare(ktap.use(bare.network("node")), cell_rate=2000, streams=1))
    return node, tunnels.Point(node.neighbour())


def random_id():
    """Far from any other, so that a table must grow for it."""
    return int.from_bytes(os.urandom(4))


def test_hidden_service():
    node, point = point_of_a_node()
    identity, way = tunnels.add_service(node), point.way()
    listener = far_end.stream_socket(node)
    listener.bind((hornet.format_identity(identity), tunnels.PORT))
    listener.listen()
    steps = []

    def prepare():
        node.nl.do("service-del", identity=identity)
        client = tunnels.Client(point, way, identity, 0)
        stream = client.request(id=random_id(), socket_type=socket.SOCK_STREAM, port=tunnels.PORT)
        steps[:] = [
            ("service-set", {"identity": identity}),
            ("tunnel-set", {"id": random_id(), "expiry": node.expiry(), "backward_layers": bytes(32)}),
            ("session-accept", client.request(id=random_id())),
            ("session-accept", stream),
            ("session-join", {name: stream[name] for name in ("id", "first_hop", "forward_ahdr", "forward_layers")}),
        ]

    def serve():
        for name, values in steps:
            node.nl.do(name, **values)

    def check(_):
        nonlocal way
        # The rounds may outlast a tunnel.
        way = point.way()
        node.nl.do("service-set", identity=identity)
        prepare()
        equal([node.nl.do("node-get")[name] for name in ("flows", "sessions")], [0, 0])
        serve()
        equal(len(node.nl.dump("session-get")), 1)
        prepare()
        listener.shutdown(socket.SHUT_RDWR)
        listener.listen()

    prepare()
    each_failure(serve, check)


def test_hidden_client():
    node, point = point_of_a_node()
    sock, events, request = ktap.use(node.host.socket()), node.netlink("requests"), {}

    def prepare():
        sock.connect((hornet.format_identity(identity := os.urandom(32)), tunnels.PORT))
        while (event := node.event(events, "flow-request-ntf"))["identity"] != identity:
            pass
        request.update(tunnels.Service(point).request(event["flow"], point.way(), id=random_id()))

    def check(error):
        if not node.nl.dump("session-get"):
            assert error
            node.nl.do("session-new", **request)
        equal([item["id"] for item in node.nl.dump("session-get")], [request["id"]])
        prepare()

    prepare()
    each_failure(lambda: node.nl.do("session-new", **request), check)


def test_core_source():
    node, point = point_of_a_node()
    far, steps = cores.Destination(node, point.neighbour), []

    def prepare():
        far.sock.connect((hornet.format_identity(identity := os.urandom(32)), tunnels.PORT))
        while (event := node.event(far.events, "flow-request-ntf"))["identity"] != identity:
            pass
        far.request = event
        steps[:] = ("header-add", far.header()), ("block-add", far.block())

    def send():
        for name, values in steps:
            node.nl.do(name, **values)
        far.sock.send(b"first")

    def check(_):
        # An event for which there was no memory leaves ENOBUFS, which a daemon would have read.
        assert far.events.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) in (0, errno.ENOBUFS)
        far.supply()
        far.sock.send(b"second")
        while far.receive().data != b"second":
            pass
        point.neighbour.sync()
        prepare()

    prepare()
    each_failure(send, check)


def test_ota_router():
    inject()
    node = ktap.use(bare_ota.BareOta(ktap.use(bare_ota.wired())))
    locator, hid = map(bare_ota.number_of, (bare_ota.LOCATOR, bare_ota.HID))
    settings = {"roles": ["access"], "locator": locator, "hosts": bare_ota.prefix(bare_ota.HOSTS)}
    steps = [
        ("ota-set", {"roles": ["host"], "router": hid}),
        ("ota-set", settings),
        ("key-set", {"type": "as", "id": node.today, "secret": bytes(32)}),
        ("key-set", {"type": "cover", "id": 1, "secret": bytes(32)}),
    ]

    def start():
        for name, values in steps:
            node.nl.do(name, **values)

    def check(error):
        assert error or len(node.keys("as") + node.keys("cover")) == 2
        start()
        node.tell(ota.Addresses(bytes(8), 1).message(1))
        ota.open_address([bytes(32)], node.message_in(node.receive())[-ota.ADDRESS_SIZE :])
        node.set_ota()

    each_failure(start, check)


def test_ota_flows():
    inject()
    node = ktap.use(ota_ends.Host(ktap.use(bare_ota.wired())))
    server, client, peers = node.serve(), node.socket(), []

    def prepare():
        # An event for which there was no memory leaves ENOBUFS, which a daemon would have read.
        assert node.events.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) in (0, errno.ENOBUFS)
        peers[:] = ota_ends.Peer(node, True, os.urandom(16)), node.callee(client)

    def talk():
        peers[0].offer()
        peers[1].answer()
        client.send(b"first")

    def check(_):
        caller, callee = peers
        caller.offer()
        caller.send(b"in")
        equal(server.recv(100), b"in")
        if "locator" not in callee.state():
            callee.answer()
        client.send(b"second")
        node.until(lambda: b"second" in callee.messages, "the second message")
        callee.generous = False
        prepare()

    prepare()
    each_failure(talk, check)


def test_device():
    node, point = point_of_a_node()
    with node.host.enter():
        route = ktap.use(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE))

    def remove_link():
        node.host.run("ip", "link", "delete", "hornet0")
        equal((node.nl.dump("device-get"), node.nl.do("node-get")["flows"]), ([], 0))

    def check_link(error):
        if not node.nl.dump("device-get"):
            assert error
            add_link("hornet", route)
        remove_link()

    # The kernel says EINVAL when it has no memory for the name of a link in sysfs.
    each_failure(lambda: add_link("hornet", route), check_link, (*NO_MEMORY, errno.EINVAL))
    steps = []

    def prepare():
        device = packets.add_device(node)
        steps[:] = [
            ("device-map", {"id": device, "identity": os.urandom(32)}),
            ("device-set", {"id": device, "policy": packets.policy(packets.rule(True))}),
            ("device-serve", {"id": device, "identity": node.identity, "host": 2}),
            ("session-accept", {"id": random_id(), "token": os.urandom(16), "identity": node.identity,
                                "port": packets.HOST_PORT, "protocol": 1, "socket_type": socket.SOCK_RAW,
                                "expiry": node.expiry(), "first_hop": point.neighbour.node_id,
                                "tx_key": bytes(16), "rx_key": bytes(16)}),
        ]

    def use():
        for name, values in steps:
            node.nl.do(name, **values)

    def check(_):
        steps[-1][1]["id"] = random_id()
        use()
        equal([(device["mapped"], device["clients"]) for device in node.nl.dump("device-get")], [(1, 1)])
        remove_link()
        prepare()

    prepare()
    each_failure(use, check)


ktap.main(timeout=900)
