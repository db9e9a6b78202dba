#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Seeded random input for the parsers that exist only in the kernel, where libFuzzer cannot reach.

Each case has an oracle. The debug kernel adds its own.
"""

import copy
import ctypes
import errno
import itertools
import os
import random
import socket
import struct
from collections import Counter
from contextlib import suppress
from pathlib import Path

import hornet
from hornet._native import libc
from lab import bare, bare_ota, ends, far_end, sides
from lab.bare import Bare
from lab.ends import ModelSource, unread
from lab.internet import DEVICE4
from lab.ipsec import CIRCUIT_PORT
from lab.sides import through
from lib import cores, ktap, packets
from lib.ktap import equal
from lib.netlink import NetlinkError, pack_attribute
from lib.sequence import HOSTS_OWN, Sequence, random_value
from model.body import Reassembly, content, make_body, open_body
from model.circuit import FORWARD, Layer
from model.frame import Content, Writer
from model.layers import CELL_SIZE, DATA_SIZE, FRAME_SIZE, BodyType, CellType, Kind, chdr
from model.link import LinkKeys
from model.names import identity_text
from model.ota import OTA_PORT
from model.primitives import Refused, encipher, require
from model.shared import Connection

SEED = int(os.environ.get("HORNET_FUZZ_SEED", 1))
ROUNDS = int(os.environ.get("HORNET_FUZZ_ROUNDS", 400))
LAST_NUMBER = (1 << 31) - 1
# The errors of a connect that found nothing wrong with its address.
TAKEN = {socket.SOCK_DGRAM: (), socket.SOCK_STREAM: (errno.EINPROGRESS, errno.ECONNREFUSED)}
STREAM_OPTIONS = [
    *((socket.SOL_SOCKET, getattr(socket, "SO_" + name)) for name in ("SNDBUF", "RCVBUF", "RCVLOWAT", "KEEPALIVE")),
    *((socket.IPPROTO_TCP, getattr(socket, "TCP_" + name)) for name in ("NODELAY", "CORK", "KEEPIDLE", "KEEPCNT")),
]
STREAM_ERRORS = errno.EAGAIN, errno.EPIPE, errno.ECONNRESET, errno.ENOTCONN, errno.EINVAL, errno.EBADF

ktap.fixture(bare.net)


def mutated(rng, data, span):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        data[rng.randrange(span)] ^= rng.choice((1, 2, 0x80, 0xFF))
    return bytes(data)


def test_packets_and_cells(net):
    """Whatever comes is counted once, and nothing goes on."""
    rng, node = random.Random(SEED), ktap.use(Bare(net))
    peer = node.neighbour()
    path, before, sent = node.route(peer), node.nl.counters(), 0
    while sent < ROUNDS:
        cell = path.cell()
        packet = peer.keys.seal(cell)
        kind = rng.randrange(4)
        if kind == 0:
            peer.send_packet((packet * 3)[: rng.choice((0, 1, 15, 160, 1399, 1401, 4000))])
        elif kind == 1 and (bad := mutated(rng, packet, 16)) != packet:
            peer.send_packet(bad)
        elif kind == 2 and (bad := mutated(rng, cell, rng.choice((8, 344)))) != cell:
            peer.send(bad)
        elif kind == 3:
            peer.send(bytes([1, rng.randrange(8), 0, 0, 0, 0, 0, rng.randrange(2)]) + rng.randbytes(CELL_SIZE - 8))
        else:
            continue
        sent += 1
        if sent % 50 == 0:
            equal(peer.sync(), [])

    def counted():
        return sum(node.drops(before).values()) + node.nl.counters()["rx_padding"] - before["rx_padding"]

    ktap.wait_for(lambda: counted() >= sent, "every packet to be counted")
    equal(counted(), sent)
    peer.passes(peer, path.cell())


def test_trains(net):
    """However UDP_SEGMENT cuts a send, each of its datagrams is counted as it would be alone."""
    rng, node = random.Random(SEED), ktap.use(Bare(net))
    peer, senders = node.neighbour(), []
    # Loopback hands the hook a whole train, and the lab's wires its datagrams one by one.
    for host, address in (node.host, "127.0.0.1"), (node.host, "::1"), (node.peers, node.host.ipv4):
        with host.enter():
            senders.append(ktap.use(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET,
                                                  socket.SOCK_DGRAM)))
        senders[-1].connect((address, node.endpoint[1]))
    padding, before, expected = chdr(CellType.PADDING).ljust(CELL_SIZE, b"\0"), node.nl.counters(), Counter()

    def counted():
        return +Counter(node.drops(before), padding=node.nl.counters()["rx_padding"] - before["rx_padding"])

    for _ in range(ROUNDS // 4):
        sock, size = rng.choice(senders), rng.choice((1400, 1400, 1400, 1, 7, 16, 200, 700, 1399, 1401, 1408, 1450))
        size *= rng.choice((1, 1, 1, 2)) if sock is not senders[-1] else 1
        train = [peer.keys.seal(padding) for _ in range(rng.choice((1, 1, 2, 3, 15, 16, 17, 33, 46)))]
        forged = {at for at in range(len(train)) if rng.random() < 0.1}
        data = b"".join(bare.flip(packet, 1399) if at in forged else packet for at, packet in enumerate(train))
        data = data[: min(len(data) - rng.choice((0, 0, 1, 700, 1399)), 64 * size)]
        sock.sendmsg([data], [(socket.SOL_UDP, bare.UDP_SEGMENT, struct.pack("H", size))])
        for at in range(0, len(data), size):
            if len(data[at : at + size]) != 1400:
                expected["length"] += 1
            elif at % 1400:
                expected["other"] += 1
            else:
                expected["link_auth" if at // 1400 in forged else "padding"] += 1
        ktap.wait_for(lambda: counted().total() >= expected.total(), "every datagram to be counted")
    got = counted()
    equal(got.total(), expected.total())
    for name in "length", "link_auth", "padding":
        equal((name, got[name]), (name, expected[name] or "some"))


def ip_packets(rng, ends, protocol, data, number):
    """What carries a datagram or segment: with options or extension headers, in fragments, or with damage."""
    data += rng.choice((b"",) * 9 + (b"\0\0",))
    cut = rng.randrange(8, len(data), 8) if rng.random() < 0.15 else 0
    pieces = [(0, 1, data[:cut]), (cut, 0, data[cut:])] if cut else [(0, 0, data)]
    extras, result = rng.choice((0, 0, 0, 1, 2)), []
    for offset, more, piece in pieces:
        if ":" not in ends[0]:
            packet = bare_ota.ip(*ends, protocol, piece, number=number, flags=more << 13 | offset // 8,
                                 options=b"\1" * 4 * extras)
            span, size = 10, 20 + 4 * extras
        else:
            kind = protocol
            if cut:
                kind, piece = socket.IPPROTO_FRAGMENT, struct.pack("!BxHI", kind, offset | more, number) + piece
            for _ in range(extras):
                kind, piece = socket.IPPROTO_DSTOPTS, bytes([kind, 0, 1, 4, 0, 0, 0, 0]) + piece
            packet = struct.pack("!IHBB", 6 << 28, len(piece), kind, 64) + b"".join(map(address_bytes, ends)) + piece
            span, size = 8, 0
        if rng.random() < 0.2:
            packet = mutated(rng, packet, span)
            if size:
                packet = bare_ota.checksummed(packet[:10] + bytes(2) + packet[12:size], 10) + packet[size:]
        result.append(packet[: rng.randrange(1, len(packet))] if rng.random() < 0.05 else packet)
    return result


def address_bytes(address):
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)


def transport(rng, ends, protocol, port):
    """A datagram of about a packet's size, or a SYN. Its header may be damaged, but for the ports."""
    if protocol == socket.IPPROTO_TCP:
        data, at = struct.pack("!2H2I2B3H", rng.randrange(1024, 65536), port, 1, 0, 0x50, 2, 1000, 0, 0), 16
    else:
        data, at = bare_ota.udp(port, rng.randbytes(rng.choice((1400,) * 5 + (8, 116, 1399, 1401))), 9), 6
    pseudo = b"".join(map(address_bytes, ends)) + struct.pack("!2H", protocol, len(data))
    if rng.random() < 0.8:
        data = bare_ota.checksummed(pseudo + data, len(pseudo) + at)[len(pseudo) :]
    return data[:4] + mutated(rng, data[4:], at - 2) if rng.random() < 0.2 else data


def test_headers_at_the_hooks():
    """The node's port takes just what a UDP socket would, and no clear segment gets past the guard to TCP."""
    rng, wires = random.Random(SEED), ktap.use(bare_ota.wired())
    node, wire = ktap.use(bare_ota.BareOta(wires, streams=1, circuit_port=CIRCUIT_PORT)), wires.outside
    node.set_ota("access", "core", "border", locator=bare_ota.number_of(wire.near),
                 hosts=bare_ota.prefix(bare_ota.HOSTS), outside=wire.name.encode().ljust(16, b"\0"))
    node.host.ip(f"address add fd99::1/64 dev {wire.name} nodad")
    with node.host.enter():
        twin = ktap.use(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
    twin.setsockopt(socket.SOL_SOCKET, bare.SO_RCVBUFFORCE, 64 << 20)
    twin.bind(("::", twin_port := node.endpoint[1] + 100))
    numbers, before, taken = iter(range(0, 1 << 30, 4)), node.nl.counters(), 0

    def send(seed, ends, protocol, port):
        dice = random.Random(seed)
        if protocol == socket.IPPROTO_ICMP:
            quoted = bare_ota.outer(*reversed(ends), dice.randbytes(dice.randrange(120)))
            data = bare_ota.icmp(*ends, dice.choice((3, 11)), dice.randrange(5), mutated(dice, quoted, 28))[20:]
        else:
            data = transport(dice, ends, protocol, port)
        for packet in ip_packets(dice, ends, protocol, data, next(numbers) % 65536):
            wire.sock.sendto(packet, (wire.name, 0x86DD if ":" in ends[0] else 0x800, 0, 0,
                                      bytes.fromhex(bare_ota.MAC.replace(":", ""))))

    def tcp_answers():
        node.sync()
        with node.host.enter():
            names, values = (line.split() for line in Path("/proc/thread-self/net/snmp").read_text().splitlines()
                             if line.startswith("Tcp:"))
        return int(values[names.index("OutSegs")])

    four, six = (wire.far, wire.near), ("fd99::2", "fd99::1")
    for _ in range(ROUNDS):
        seed, ends = rng.random(), rng.choice((four, six))
        for port in node.endpoint[1], twin_port:
            send(seed, ends, socket.IPPROTO_UDP, port)
        send(seed, ends, socket.IPPROTO_TCP, CIRCUIT_PORT)
        send(seed, four, rng.choice((socket.IPPROTO_UDP, socket.IPPROTO_ICMP)), OTA_PORT)
        node.sync()
        taken += len(unread(twin))
        now = node.nl.counters()
        equal(sum(now[name] - before[name] for name in ("rx_hook", "rx_socket")), taken)
    assert ROUNDS // 4 < taken < ROUNDS * 3 // 4 and now["rx_hook"] and now["rx_socket"], (taken, now)
    assert {"checksum", "clear", "ota_malformed"} <= node.drops(before).keys()
    equal(tcp_answers(), 0)
    # The control: another port answers.
    for seed in range(20):
        send(seed, four, socket.IPPROTO_TCP, twin_port)
    assert tcp_answers()


def test_bodies(net):
    """The socket gets the messages that the model finds in the same bodies."""
    rng, node = random.Random(SEED), ktap.use(Bare(net))
    sock, source = ktap.use(ends.serve(node)), ModelSource(node, node.neighbour())
    session, total = source.add_session(), 0
    source.confirm()
    for _ in range(ROUNDS // 4):
        # Eight partial messages fit, so the four of a round never lose their place.
        count, reassembly, expected = rng.randrange(1, 5), Reassembly(), []
        first = source.flow.take_seq(100) + 80
        for index in rng.sample(range(count), count):
            size = DATA_SIZE if index + 1 < count else rng.choice((0, 1, DATA_SIZE))
            body = make_body(first + index, BodyType.DATA, rng.randbytes(size), index, count)
            if rng.random() < 0.3:
                field, values = rng.choice((
                    ("type", (0, 1, 4, 5, 6, 7, 11, 12, 255)), ("flags", (1, 128)), ("len", (0, 991, 993, 65535)),
                    ("frag_index", (4, 66, 67, 65535)), ("frag_count", (0, 68, 65535)),
                ))
                setattr(body, field, rng.choice(values))
            source.flow.send_body(body)
            with suppress(Refused):
                seen = open_body(session.tx_key, encipher(session.tx_key, bytes(body)))
                if seen.type == BodyType.DATA and (message := reassembly.add(seen)) is not None:
                    expected.append(message)
        source.entry.sync()
        equal(unread(sock), expected)
        total += len(expected)
    assert ROUNDS // 20 < total < ROUNDS // 4, "the input was all good or all bad"


def test_core_replies(net):
    """In any order, with gaps, repeats and bad heads, the socket gets each whole message once, and in order."""
    rng, node, total = random.Random(SEED), ktap.use(Bare(net)), 0
    far = cores.Destination(node, node.neighbour())
    for epoch in range(1, ROUNDS // 20 + 1):
        far.seq, bodies, expected = epoch << 32, [], []
        for _ in range(4):
            pieces = [rng.randbytes(cores.BACK_SIZE) for _ in range(rng.randrange(3))] + [rng.randbytes(9)]
            cut = [cores.Body(far.next_seq(), BodyType.DATA, piece, 0, (index, len(pieces)))
                   for index, piece in enumerate(pieces)]
            if rng.random() < 0.3:
                cut[0] = cut[0]._replace(**rng.choice(({"type": 0}, {"type": BodyType.PATH}, {"fragment": (3, 3)},
                                                       {"fragment": (0, 71)}, {"seq": 1 << 63})))
            else:
                expected.append(b"".join(pieces))
            bodies += cut + rng.sample(cut, rng.randrange(2))
        rng.shuffle(bodies)
        far.blocks.clear()
        for _ in bodies:
            far.supply()
            far.sock.send(b"")
            far.receive()
        far.link.send_burst([far.link.keys.seal(far.reply(body)) for body in bodies])
        equal([far.sock.recv(1 << 16) for _ in expected], expected)
        total += len(expected)
    equal(unread(far.sock), [])
    assert 0 < total < ROUNDS // 5, "the input was all good or all bad"


def udp_packet(payload):
    """From and to the blank address."""
    header = struct.pack("!BxH4xBB10x", 0x45, 28 + len(payload), 64, socket.IPPROTO_UDP)
    checksum = ~(sum(struct.unpack("!10H", header)) % 0xFFFF) & 0xFFFF
    return header[:10] + checksum.to_bytes(2) + header[12:] + struct.pack("!3H2x", 9, 9, 8 + len(payload)) + payload


def test_device_pieces(net):
    """Among damaged pieces and headers, each whole packet comes out of the device once."""
    rng, node = random.Random(SEED), ktap.use(Bare(net))
    device = packets.add_device(node)
    ktap.defer(node.host.ip, "link delete hornet0")
    node.nl.do("device-serve", id=device, identity=node.identity, host=2)
    client, neighbour = packets.Client(node, node.neighbour()), node.neighbours[0]
    with node.host.enter():
        sock = ktap.use(socket.socket(type=socket.SOCK_DGRAM))
    sock.bind((DEVICE4, 9))
    sock.settimeout(ktap.PATIENCE)
    before = node.nl.counters()
    for number in range(0, ROUNDS, 2):
        good, bad = (udp_packet(mark + rng.randbytes(rng.choice((0, 100, 1400)))) for mark in (b"good", b"bad"))
        cut = rng.randrange(max(1, len(good) - 900), min(len(good), 900))
        messages = [packets.piece(number, good, 0, cut), packets.piece(number, good, cut),
                    mutated(rng, packets.piece(number + 0x4000, bad, 0, 900), 34)[: rng.choice((3, 6, 7, 906, 906))]]
        for message in rng.sample(messages, 3):
            client.send_message(message)
        neighbour.sync()
        while not (got := sock.recv(2000)).startswith(b"good"):
            pass
        equal(got, good[28:])
    assert node.drops(before)["ip_malformed"] > ROUNDS // 10


def random_frame(rng, wire, keys):
    """Mostly what is in order, so that a connection lasts for a few."""
    kind = rng.choice((*[Kind.DATA] * 8, *[Kind.CREDIT] * 4, *Kind, 0, 7, 255))
    number = rng.choice((1, 1, 1, 2, 2, 3, 9, 0, 1 << 31, 1 << 31 | 1))
    value, payload = rng.choice((0, 1, 1, 1, 900, 1920, 1921, (1 << 32) - 1)), rng.randbytes(1024)
    if kind == Kind.REKEY and rng.random() < 0.7:
        value, payload = keys.remote_index, bytes([rng.choice((0, 7, 8, 9, 9, 10, 255))]) + payload[1:]
    plain = bytes(Content(kind, rng.randrange(2), number, value, payload))
    frame = wire.writer.seal(mutated(rng, plain, 16) if rng.random() < 0.05 else plain)
    if kind == Kind.REKEY:
        wire.writer = Writer(keys, payload[0])
    return mutated(rng, frame, rng.choice((16, FRAME_SIZE))) if rng.random() < 0.02 else frame


def test_frames(net):
    """The connection ends where the model's would, and otherwise its circuits carry what the model finds."""
    rng, (node, a, b), ended = random.Random(SEED), sides.start(net), 0
    for _ in range(rounds := ROUNDS // 8):
        keys = a.neighbour.keys = a.neighbour.rekey()
        twin = LinkKeys(keys.rx_key, keys.tx_key, keys.remote_index, keys.local_index)

        def find(index, twin=twin):
            require(index == twin.local_index, "unknown receiver")
            return a, twin

        wire, mirror, before = a.call(), Connection(lambda _: None, find), node.nl.counters()
        circuits = [through(a, b), through(a, b)]
        list(mirror.receive(bytes(wire.sent)))
        data = b"".join(random_frame(rng, wire, keys) for _ in range(rng.randrange(1, 12)))
        # The close that answers this shows that the node has read all the rest.
        data += wire.writer.seal(Content(Kind.OPEN, 0, LAST_NUMBER))
        wire.write(data)
        try:
            for frame in mirror.receive(data):
                if frame.kind == Kind.OPEN:
                    mirror.opened[-1].abort()
        except Refused:
            wire.await_end()
            ended += 1
        else:
            wire.until(lambda wire=wire: any(frame.circuit == LAST_NUMBER for frame in wire.frames), "the last close")
            for circuit, channel in zip(circuits, mirror.opened, strict=False):
                for body in () if channel.aborted else channel.inbox:
                    equal(circuit.next.receive(), circuit.layer.apply(FORWARD, body))
        equal(node.drops(before).get("frame", 0), wire.over)
        wire.hang_up()
        for circuit in circuits:
            circuit.next.rest()
    assert rounds // 10 < ended < rounds * 9 // 10, "the input was all good or all bad"
    ktap.wait_for(lambda: not node.nl.do("node-get")["circuits"], "the circuits to go")


def test_openings(net):
    """Each changed opening is counted once and closed, and nothing goes on."""
    rng, (node, a, b) = random.Random(SEED), sides.start(net)
    opening, before = sides.opening_to(b), node.nl.counters()
    changed = {mutated(rng, opening, rng.choice((8, 56, 344))) for _ in range(ROUNDS)} - {opening}
    # The node stops reading from a neighbour that leaves 256 refusals unread.
    for batch in itertools.batched(sorted(changed), 200, strict=False):
        for leg in [a.open(item) for item in batch]:
            equal(leg.rest(), [])
    equal(sum(node.drops(before).values()), len(changed))
    through(a, b, opening).carries()


def random_stream_body(rng, end):
    kind = rng.choice((*[BodyType.STREAM] * 4, BodyType.PADDING, BodyType.PING, BodyType.PONG, BodyType.BUSY))
    size = {BodyType.STREAM: rng.choice((1, 500, DATA_SIZE)), BodyType.PONG: 8}.get(kind, 0)
    body = end.body(kind, rng.randbytes(size))
    if rng.random() < 0.15:
        field, values = rng.choice((
            ("type", (*range(13), 255)), ("flags", (1, 128)), ("len", (0, 8, 992, 993, 65535)),
            ("seq", (0, 1, 1 << 63)), ("frag_index", (1, 65535)), ("frag_count", (1, 65535)), ("zero", (b"\1" * 16,)),
        ))
        setattr(body, field, rng.choice(values))
    return body


def test_stream_bodies(net):
    """The socket reads what the model finds in the same bodies, and then an end or a reset as the model does."""
    rng, (node, a, _), resets = random.Random(SEED), sides.start(net), 0
    listener = far_end.listen(node)
    for _ in range(rounds := ROUNDS // 8):
        sock, far = far_end.incoming(a, listener)
        mirror, expected = copy.copy(far.end), b""
        mirror.source, mirror.owns_layers, mirror.rx_key, mirror.received = False, False, far.end.tx_key, 0
        mirror.layers = [Layer(far.end.layers[0].key)]
        bodies = [far.seal(random_stream_body(rng, far.end)) for _ in range(rng.randrange(8))]
        bodies.append(far.make(BodyType.END))
        with suppress(Refused):
            while not mirror.ended:
                far.leg.send(bodies[0])
                body = mirror.open(bodies.pop(0))
                expected += content(body) if body.type == BodyType.STREAM else b""
        got, reset = b"", False
        try:
            while piece := sock.recv(1 << 16):
                got += piece
        except ConnectionResetError:
            reset = True
        equal((got, reset), (expected, not mirror.ended))
        resets += reset
        sock.close()
    assert rounds // 10 < resets < rounds * 9 // 10, "the input was all good or all bad"


def test_netlink(net):
    """Each request is carried out or refused with an explanation."""
    rng, node = random.Random(SEED), ktap.use(Bare(net, streams=1, circuit_port=CIRCUIT_PORT))
    spec, outcomes = node.nl.spec, set()
    requests = [item for item in spec.operations.values() if "request" in item.get("do", {})]
    for _ in range(ROUNDS * 3):
        operation = rng.choice(requests)
        known = spec.sets[operation["attribute-set"]]
        names = [name for name in operation["do"]["request"]["attributes"] if rng.random() < 0.9]
        names += rng.choices(list(known), k=rng.random() < 0.1)
        names = [name for name in names if name not in (*HOSTS_OWN, "events")]
        request = b"".join(pack_attribute(known[name]["value"], random_value(rng, known[name])) for name in names)
        try:
            list(node.nl.exchange(node.nl.family, operation["value"], request))
            outcomes.add(0)
        except NetlinkError as error:
            assert error.extack, f"{operation['name']} gave {error} and no reason"
            outcomes.add(error.errno)
    assert {0, errno.EINVAL, errno.ERANGE} <= outcomes, outcomes
    for name, operation in spec.operations.items():
        if "dump" in operation:
            node.nl.dump(name)


def test_call_sequences(net):
    """Every command of the spec but the lock, which would pin the module. Most must succeed, and in a long run all."""
    rng = random.Random(SEED)
    sequence = Sequence(ktap.use(Bare(net, cell_rate=1000, streams=1)), rng)
    requests = [(name, mode) for name, item in sequence.spec.operations.items() for mode in ("do", "dump")
                if mode in item and name not in ("node-lock", "node-del")]
    for turn in range(ROUNDS // 16):
        for request in rng.sample(requests, len(requests)):
            sequence.step(*request)
        if turn % 8 == 7:
            sequence.step("node-del", "do")
    never = {name for name, _ in requests} - sequence.done.keys()
    ktap.note(f"{sequence.done.total()} succeeded; commands that never did: {sorted(never)}")
    assert len(never) <= (len(requests) // 8 if ROUNDS < 4000 else 0) and sequence.done["a message"]


def check_addresses_and_options(node, make_socket):
    """Only a well-formed address is taken, and an option reads back as it was set."""
    rng, taken = random.Random(SEED), 0
    for _ in range(ROUNDS):
        with make_socket() as sock:
            kind, port = rng.choice((0, 1, 1, 2, 3, 255)), rng.choice((0, 7))
            key = rng.choice((bytes(32), node.identity, rng.randbytes(32)))
            zero, size = rng.choice((b"\0\0\0",) * 5 + (b"\0\0\1",)), rng.choice((40, 40, 40, 128, 0, 2, 39))
            address = (struct.pack("H", sock.family) + struct.pack("!HB", port, kind) + zero + key).ljust(128, b"\1")
            formed = size >= 40 and not any(zero) and (kind == 1 or (kind == 0 and not any(key)))
            if rng.randrange(2):
                worked = not libc.bind(sock.fileno(), address, size)
                good = formed and (kind == 0 or key == node.identity)
            else:
                worked = not libc.connect(sock.fileno(), address, size) or ctypes.get_errno() in TAKEN[sock.type]
                good = formed and port != 0
            equal(worked, good)
            taken += worked

            name, value = rng.randrange(7), random_value(rng, {"name": "", "type": rng.choice(("u32", "binary"))})
            with suppress(OSError):
                socket.socket.setsockopt(sock, hornet.SOL_HORNET, name, value)
                back = socket.socket.getsockopt(sock, hornet.SOL_HORNET, name, 256)
                if name in (hornet.HORNET_PATH, hornet.HORNET_PATH_LENGTH, hornet.HORNET_PATHS):
                    equal(back, value if name == hornet.HORNET_PATH else value[:4])
                else:
                    equal(any(back), any(value[:4]))
    assert taken


def test_socket_addresses_and_options(net):
    node = ktap.use(Bare(net))
    check_addresses_and_options(node, node.host.socket)


def test_stream_addresses_and_options(net):
    node = ktap.use(Bare(net, streams=1))
    node.netlink("requests")
    check_addresses_and_options(node, lambda: far_end.stream_socket(node))


class Talker:
    """One end of a stream within the node, and what it has written and read."""

    def __init__(self, sock):
        self.sock, self.written, self.read, self.finished = sock, b"", b"", False
        sock.setblocking(False)

    def act(self, rng, other):
        choice, size = rng.randrange(20), rng.choice((0, 1, 991, 993, 70_000))
        if choice < 7:
            data = rng.randbytes(size)
            self.written += data[: self.sock.send(data, rng.choice((0, socket.MSG_MORE)) | socket.MSG_NOSIGNAL)]
        elif choice < 14:
            flags = rng.choice((0, 0, socket.MSG_PEEK, socket.MSG_WAITALL))
            data = self.sock.recv(size or 1, flags)
            assert other.written.startswith(self.read + data), "it read what was not written"
            assert data or (other.finished and self.read == other.written), "a false end"
            self.read += b"" if flags == socket.MSG_PEEK else data
        elif choice < 18:
            level, name = rng.choice(STREAM_OPTIONS)
            self.sock.setsockopt(level, name, rng.choice((0, 1, 1, 4096, -1, (1 << 31) - 1)))
        elif choice == 18 and rng.random() < 0.5:
            self.sock.shutdown(socket.SHUT_WR)
            self.finished = True
        elif rng.random() < 0.3:
            self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", abort := rng.randrange(2), 0))
            self.sock.close()
            self.finished |= not abort


def test_stream_calls(net):
    """In any order: what is read was written, an end is a true one, and nothing is left over."""
    rng, node, moved = random.Random(SEED), ktap.use(Bare(net, streams=1)), 0
    listener = far_end.listen(node)
    for _ in range(ROUNDS // 20):
        (sock := far_end.stream_socket(node)).connect((identity_text(node.identity), far_end.PORT))
        pair = [Talker(sock), Talker(ktap.use(listener.accept()[0]))]
        for _ in range(100):
            rng.shuffle(pair)
            try:
                pair[0].act(rng, pair[1])
            except OSError as error:
                assert error.errno in STREAM_ERRORS, error
        for talker in pair:
            talker.sock.close()
            moved += len(talker.read)
    assert moved
    ktap.wait_for(lambda: not any(map(node.nl.do("node-get").get, ("circuits", "circuit_bytes"))), "the circuits to go")


ktap.main()
