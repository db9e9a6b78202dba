#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The model as source, relay and destination among kernel nodes that run hornetd."""

import functools
import itertools
import os
import queue
import select
import signal
import time
import urllib.request
from unittest import mock

import hornet

from lab import authority, mixed
from lab.bare import flip, tcp_socket, udp_socket
from lib import ktap
from lib.ktap import PATIENCE, equal, wait_for
from lib.netlink import Netlink
from lib.networks import add_service
from model import descriptor, listing, records
from model.ahdr import data_step
from model.body import MAX_MESSAGE, content
from model.layers import FLAG_KNOWN, BodyType, CellType, Cookie, Note, PacketType, Request, Status, probe
from model.link import Initiator, initiation_mac
from model.names import identity_text, parse_identity
from model.node import Node as Model
from model.noise import Handshake
from model.rendezvous import Visit
from model.setup import prologue

SIZES = 0, 1, 992, 993, 5000
FS_PAYLOAD_AT = 392
ports = itertools.count(1000)

ktap.fixture(mixed.net)
ktap.fixture(mixed.source)


def netlink(net, name):
    with net.lab[name].enter():
        return ktap.use(Netlink())


def serve(net):
    sock = ktap.use(net.lab["server"].socket())
    sock.bind(("", port := next(ports)))
    return sock, port


def to_server(net, source, forward=("relay1",), backward=("relay1",)):
    sock, port = serve(net)
    return sock, source.connect(net.path(*forward), net.descriptors["server"], net.path(*backward), port, PATIENCE)


def echo(sock, flow, message):
    flow.send(message)
    got, peer = sock.recvfrom(1 << 16)
    sock.sendto(got, peer)
    equal((got, flow.messages.get(timeout=PATIENCE)), (message, message))


def from_client(net, *relays):
    """A real client's socket, and its flow at the model, after one message."""
    net.far.ports.add(port := next(ports))
    sock = ktap.use(net.client("far", port, *relays))
    sock.send(b"hello")
    while (flow := net.far.accepted.get(timeout=PATIENCE)).port != port:
        pass
    equal(flow.messages.get(timeout=PATIENCE), b"hello")
    return sock, flow


def tamper(model, hook, kind, change):
    """Until the case ends, pass the cells of one kind through change()."""
    setattr(model, hook, lambda cell: change(cell) if cell[1] == kind else cell)
    ktap.defer(setattr, model, hook, bytes)


def test_names_agree(net):
    for name in ("relay1", "server"):
        equal(identity_text(net.descriptors[name].identity), net.lab[name].identity)
        equal(netlink(net, name).do("node-get")["node_id"], net.descriptors[name].node_id)


def test_model_as_source(net, source):
    sock, flow = to_server(net, source, ("relay1", "relay2"), ("relay2", "relay1"))
    for size in (*SIZES, MAX_MESSAGE):
        echo(sock, flow, os.urandom(size))
    equal(source.drops, {})


def test_every_path_length(net, source):
    relays = ["relay1", "relay2"] * 3
    for length in range(1, 7):
        echo(*to_server(net, source, relays[:length], relays[: 7 - length][::-1]), b"hello")


def test_setup_refusals(net, source):
    _, port = serve(net)
    for status, fields in (
        (Status.REFUSED, {"port": 9}), (Status.UNSUPPORTED, {"port": port, "protocol": 9}),
        (Status.UNSUPPORTED, {"port": port, "socket_type": 9}),
    ):
        flow, path = source.new_flow(0), net.path("relay1")
        setup = source.prepare(flow, path, net.descriptors["server"], path, Request(token=flow.token, **fields))
        equal(source.complete(flow, setup, PATIENCE).status, status)


def test_renewal_keeps_the_flow(net, source):
    sock, flow = to_server(net, source)
    flow.send(b"one")
    path = net.path("relay2")
    answer = source.complete(flow, source.prepare(flow, path, net.descriptors["server"], path), PATIENCE)
    equal((answer.status, answer.flags), (Status.ACCEPTED, FLAG_KNOWN))
    flow.send_path()
    assert flow.acknowledged.wait(PATIENCE)
    flow.send(b"two")
    (_, first), (_, second) = sock.recvfrom(10), sock.recvfrom(10)
    equal(first, second)
    echo(sock, flow, b"three")
    assert flow.bodies[-1][0] is flow.sessions[1]


def test_link_rekey_loses_nothing(net, source):
    sock, flow = to_server(net, source)
    link, used = source.transport.links[net.descriptors["relay1"].node_id], set()
    while len(used) < 3:
        with source.lock:
            used.add(link.keys)
            if not link.attempt:
                source.transport.dial(link)
        echo(sock, flow, os.urandom(3000))


def test_model_as_relay(net):
    # The first real node to dial the model also has to bring a cookie and solve a puzzle.
    net.guard.transport.responder.bits = 8
    server, port = serve(net)
    sock = ktap.use(net.client("server", port, "relay1", "relay2"))
    for size in SIZES:
        sock.send(message := os.urandom(size))
        server.sendto(*server.recvfrom(1 << 16))
        equal(sock.recv(1 << 16), message)
    equal(net.guard.drops, {})


def test_model_as_destination(net):
    sock, flow = from_client(net, "relay1", "relay2")
    for size in SIZES:
        sock.send(message := os.urandom(size))
        flow.send(flow.messages.get(timeout=PATIENCE))
        equal(sock.recv(1 << 16), message)
    equal((flow.bodies[0][1].type, flow.bodies[0][1].seq), (BodyType.PATH, 0))
    equal(net.far.drops, {})


def test_no_dialing_without_a_descriptor(net, source):
    stranger, relay, path = net.model("guard", descriptor.SERVER), netlink(net, "relay1"), net.path("relay1")
    stranger.learn(*path)
    before = relay.counters()["drop_no_link"]
    setup = source.prepare(source.new_flow(0), path, stranger.descriptor, path)
    source.send(setup.first_hop, setup.cell)
    wait_for(lambda: relay.counters()["drop_no_link"] > before, "the setup to be dropped")
    equal((stranger.transport.links, stranger.drops), ({}, {}))

    # The control: with a descriptor, it is dialed.
    net.publish(stranger)
    net.lab["relay1"].reload()

    def dialed():
        again = source.prepare(source.new_flow(0), path, stranger.descriptor, path)
        source.send(again.first_hop, again.cell)
        return stranger.setups

    wait_for(dialed, "the relay to dial")


def test_rule_2_unused_space_is_random(net):
    from_client(net)
    data = next(cell for cell in reversed(net.far.received) if cell[1] == CellType.DATA)
    step = net.far.steps[-1]
    for space in (step.setup.beta, step.plain[48:], step.slot.next_node, step.slot.next_gamma, step.setup.fs_payload,
                  data[8:344], data_step([net.far.sv], data).cell[8:344]):
        assert bytes(8) not in space, space.hex()


def is_reply(net, cell):
    """Whether a setup that leaves the guard is on its way to the client, whose slot has a random onion key id."""
    return int.from_bytes(cell[4:8]) != net.far.descriptor.onion_keys[0].id


def test_rule_3_first_relay_learns_nothing(net):
    """At any later position the hop before would have a tag over this block."""
    first = iter([True])
    tamper(net.guard, "tamper_in", CellType.SETUP, lambda cell: flip(cell, FS_PAYLOAD_AT) if next(first, 0) else cell)
    _, flow = from_client(net)
    assert flow.bodies[0][0] is not flow.sessions[0], "the altered setup succeeded"


def test_rule_3_last_relay_learns_nothing(net):
    """At any earlier position the next hop would drop this block."""
    tamper(net.guard, "tamper_out", CellType.SETUP,
           lambda cell: flip(cell, FS_PAYLOAD_AT + 335) if is_reply(net, cell) else cell)
    try:
        from_client(net)
    except queue.Empty:
        raise AssertionError("the altered setups failed") from None


def test_rule_4_one_ahdr_for_a_session(net):
    start = len(net.far.received)
    sock, flow = from_client(net)

    def paths():
        sock.send(b"more")
        found = [content(body) for _, body in flow.bodies if body.type == BodyType.PATH]
        return found if len(found) > len(flow.sessions) else None

    assert len(set(wait_for(paths, "a second path body"))) <= len(flow.sessions)
    ahdrs = {cell[8:344] for cell in net.far.received[start:] if cell[1] == CellType.DATA}
    equal(len(ahdrs), len({ahdr[:32] for ahdr in ahdrs}))


def test_rule_5_unrelated_ephemerals(net):
    start = len(net.guard.steps)
    try:
        from_client(net)
        from_client(net)
    finally:
        # The guard is the first hop both ways, so it sees each scalar's public key. It drops one seen twice.
        alphas = [cell[8:40] for cell in net.guard.received if cell[1] == CellType.SETUP]
        alphas += [setup.noise.remote["e"] for setup in net.far.setups]
        equal(len(set(alphas)), len(alphas))
    assert len(net.guard.steps) >= start + 4


def test_rule_6_reply_block_holds_one_key(net):
    from_client(net)
    held = b"".join(bytes(setup.outgoing) for setup in net.far.setups)
    for step in net.guard.steps:
        assert not any(key in held for key in step.keys), "the destination has a key of the guard's"
    # The control: what the guard was sent does show there.
    assert any(step.setup.alpha in held for step in net.guard.steps)


def test_rule_7_session_noise_1_once(net, source):
    _, port = serve(net)
    server, path, ephemeral = net.descriptors["server"], net.path("relay1"), os.urandom(32)
    flows = [source.new_flow(port) for _ in range(3)]
    first, again, other = setups = [source.prepare(flow, path, server, path) for flow in flows]
    for flow, setup in zip(flows[:2], setups, strict=False):
        setup.noise = Handshake("NK", prologue(server.identity, setup.expiry, setup.forward.keys[-1].tag), ephemeral,
                                remote=server.noise_key)
        setup.outgoing.noise = setup.noise.write(bytes(Request(port=port, token=flow.token)))
    equal(source.complete(flows[0], first, PATIENCE).status, Status.ACCEPTED)
    source.send(again.first_hop, again.cell)
    equal(source.complete(flows[2], other, PATIENCE).status, Status.ACCEPTED)
    assert not any(cell.startswith(again.expected) for cell in source.received), "it was answered twice"
    equal(sum(session["port"] == port for session in netlink(net, "server").dump("session-get")), 2)


class Dialer:
    """Link handshakes with a real relay, packet by packet."""

    def __init__(self, net, name):
        self.key, self.secret = net.descriptors[name].link_key, os.urandom(32)
        self.sock = ktap.use(udp_socket(net.lab["far"]))
        self.sock.connect(net.descriptors[name].endpoints[0])
        self.others = []

    def waiting(self, timeout=0):
        while select.select([self.sock], [], [], timeout)[0]:
            timeout = 0
            yield self.sock.recv(2048)

    def connect(self, meanwhile=lambda: None):
        """The attempt that got through, and its keys. What else came is kept in others."""
        attempt, attempts = Initiator(self.secret, self.key), {}
        challenge = None
        while True:
            meanwhile()
            attempts[attempt.index] = attempt
            self.sock.send(attempt.packet)
            for packet in self.waiting(1):
                answered = attempts.get(int.from_bytes(packet[4:8])) if packet[0] != PacketType.SEALED else None
                if not answered:
                    self.others.append(packet)
                elif packet[0] == PacketType.RESPONSE:
                    return answered, answered.finish(packet)[0]
                else:
                    challenge = answered, packet
            attempt = challenge[0].retry(challenge[1]) if challenge else Initiator(self.secret, self.key)

    def confirm(self, keys):
        self.sock.send(keys.seal(probe()))
        ack = probe(CellType.PROBE_ACK)
        wait_for(lambda: ack in (keys.open(item) for item in self.waiting() if item[0] == PacketType.SEALED), "an ack")

    def junk(self, cookie=bytes(16)):
        """An initiation that costs its sender no public-key work."""
        start = bytes([PacketType.INITIATION, 0, 0, 0]) + os.urandom(116) + cookie + bytes(8)
        return (start + initiation_mac(self.key, start)).ljust(1400, b"\0")


def test_rule_7_link_noise_1_once(net):
    dialer = Dialer(net, "relay2")
    attempt, _ = dialer.connect()
    dialer.sock.send(attempt.packet)
    dialer.connect()
    assert not any(packet[4:8] == attempt.packet[4:8] for packet in dialer.others), "it was answered twice"


def test_rule_7_link_responder_waits(net):
    dialer = Dialer(net, "relay2")
    dialer.connect()
    _, keys = dialer.connect()
    assert not any(packet[0] == PacketType.SEALED for packet in (*dialer.others, *dialer.waiting(0.5)))
    dialer.confirm(keys)


def test_a_request_that_crosses_its_answer_makes_no_second_session(net):
    client, nl = net.lab["client"], netlink(net, "client")
    replies = nl.counters()["setups_delivered"]
    stops = [lambda: client.signal(signal.SIGSTOP)]

    def stop_once(cell):
        if stops:
            stops.pop()()
        return cell

    ktap.defer(client.signal, signal.SIGCONT)
    tamper(net.guard, "tamper_in", CellType.SETUP, stop_once)
    server, port = serve(net)
    ktap.use(net.client("server", port, "relay1")).send(b"hello")
    wait_for(lambda: nl.counters()["setups_delivered"] > replies, "the reply")
    # The tick that this brings repeats the request.
    nl.do("clock-set", advance=1)
    client.signal(signal.SIGCONT)
    equal(server.recv(100), b"hello")

    later, later_port = serve(net)
    ktap.use(net.client("server", later_port, "relay1")).send(b"after any second setup")
    later.recv(100)
    equal(sum(item["port"] == port for item in nl.dump("session-get")), 1)


def test_rule_11_damage_is_counted_at_both_ends(net):
    server, port = serve(net)
    sock = ktap.use(net.client("server", port, "relay1"))
    sock.send(b"hello")
    _, peer = server.recvfrom(100)

    def sessions(name):
        return [item for item in netlinks[name].dump("session-get") if item["port"] == port]

    netlinks = {name: netlink(net, name) for name in ("client", "server")}
    wait_for(lambda: sessions("client")[0].get("confirmed"), "the ack")
    ids = {name: [item["id"] for item in sessions(name)] for name in netlinks}
    before = {name: nl.counters()["drop_damaged"] for name, nl in netlinks.items()}
    tamper(net.guard, "tamper_out", CellType.DATA, lambda cell: flip(cell, 1000))
    sock.send(b"marked")
    server.sendto(b"marked", peer)
    wait_for(lambda: all(nl.counters()["drop_damaged"] > before[name] for name, nl in netlinks.items()), "the damage")
    net.guard.tamper_out = bytes

    sock.send(b"intact")
    server.sendto(b"intact", peer)
    equal((sock.recv(100), server.recv(100)), (b"intact", b"intact"))
    for name in netlinks:
        equal([item["id"] for item in sessions(name)], ids[name])
        assert any(item["damaged"] for item in sessions(name))


# Last, since the relay stays wary for a while.
def test_rule_9_cookies_then_puzzles(net):
    flooder, client = Dialer(net, "relay2"), Dialer(net, "relay2")

    def flood(packets):
        """Returns what the relay asks of a newcomer afterwards, if anything."""
        for packet in (*packets, last := flooder.junk()):
            flooder.sock.send(packet)
        while answers := list(flooder.waiting(1)):
            for answer in answers:
                if answer[4:8] == last[4:8]:
                    return Cookie(answer[1:])
        return None

    def burst(cookie=bytes(16)):
        return flood([flooder.junk(cookie) for _ in range(600)])

    first = wait_for(burst, "a cookie", PATIENCE / 2)
    equal(first.bits, 0)

    # An initiation is let in once, or one solution would pay for a whole flood.
    packet = flooder.junk(first.cookie)
    for _ in range(3):
        assert not getattr(flood([packet] * 600), "bits", 0), "copies of one initiation counted as load"
        time.sleep(0.5)

    wait_for(lambda: getattr(burst(first.cookie), "bits", 0), "a puzzle", PATIENCE / 2)
    attempt, keys = client.connect(lambda: burst(first.cookie))
    assert any(attempt.packet[120:136]), "it got in without a cookie"
    client.confirm(keys)


@ktap.fixture
def lab():
    with authority.founded("authority1", *authority.numbered("relay", 4), "service") as network:
        yield network


def way_to(lab, address):
    """The relays, the point, the identity and the note, as the model reads them from the authority."""
    def fetch(path):
        url = f"http://127.0.0.1:{authority.AUTHORITY_PORT}/v1/{path}"
        with lab["authority1"].enter(), urllib.request.urlopen(url) as answer:
            return answer.read()

    identity = parse_identity(address)
    entries = listing.Listing.parse(fetch("consensus")).entries
    nodes = [descriptor.parse(entry.value) for (kind, _), entry in entries.items() if kind == listing.Kind.NODE]
    record = records.Record.parse(fetch(f"record/{records.blinded_key(identity, int(time.time())).hex()}"))
    note = Note(**records.notes(record, identity)[0]._asdict())
    relays = sorted((node for node in nodes if node.nickname.startswith("relay")),
                    key=lambda relay: relay.identity == note.point)
    return relays[:2], relays[-1], identity, note


def visitor(lab):
    return ktap.use(Model(udp_socket(lab["authority1"]), 0, tcp=lambda: tcp_socket(lab["authority1"])))


def test_rule_7_an_introduction_counts_once_and_for_one_service(lab):
    first, second = (way_to(lab, add_service(lab["service"], label)) for label in ("first", "second"))
    model, ephemeral = visitor(lab), os.urandom(32)
    with mock.patch("model.node.Visit", functools.partial(Visit, random=lambda _: ephemeral)):
        model.visit(*first, 0, PATIENCE)
        try:
            model.visit(*second, 0, PATIENCE / 2)
        except queue.Empty:
            raise AssertionError("its silence tells that the two share a node") from None
        # The point's filter knows it already.
        with ktap.raises(queue.Empty):
            model.visit(*first, 0, 3)


def test_model_visits_a_hidden_service(lab):
    address = add_service(lab["service"], "interop")
    model, way = visitor(lab), (*way_to(lab, address), 7, PATIENCE)

    with lab["service"].enter():
        sock, listener = ktap.use(lab["service"].socket()), ktap.use(hornet.create_server((address, 7)))
    sock.bind((address, 7))
    flow = model.visit(*way)
    for size in (0, 624, 625, 5000):
        echo(sock, flow, os.urandom(size))
    [ack] = (content(body) for _, body in flow.bodies if body.type == BodyType.ACK)
    assert Note(ack[4:]).point in {parse_identity(node.identity) for node in lab if node.role == "relay"}

    stream = model.visit_stream(*way)
    listener.settimeout(PATIENCE)
    far = ktap.use(listener.accept()[0])
    far.settimeout(PATIENCE)
    far.sendall(b"question")
    equal(stream.read(PATIENCE), b"question")
    stream.send(b"answer")
    equal(far.recv(16), b"answer")


ktap.main()
