#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Seeded random input for the parsers that exist only in the kernel, where libFuzzer cannot reach.

Each case has an oracle. The debug kernel adds its own.
"""

import errno
import os
import random
import socket
import struct
from contextlib import suppress

import hornet
from hornet._native import libc
from lab import bare, ends
from lab.bare import Bare
from lab.ends import ModelSource, unread
from lib import ktap
from lib.ktap import equal
from lib.netlink import NetlinkError, pack_attribute, pack_endpoint
from model.body import Reassembly, make_body, open_body
from model.layers import CELL_SIZE, DATA_SIZE, BodyType
from model.primitives import Refused, encipher

SEED = int(os.environ.get("HORNET_FUZZ_SEED", 1))
ROUNDS = int(os.environ.get("HORNET_FUZZ_ROUNDS", 400))


@ktap.fixture
def net():
    with bare.network("node") as lab:
        yield lab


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
                    ("type", (0, 1, 4, 5, 6, 255)), ("flags", (1, 128)), ("len", (0, 991, 993, 65535)),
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


def random_value(rng, attribute):
    sizes = {"u8": 1, "u16": 2, "u32": 4, "s32": 4, "u64": 8, "s64": 8, "flag": 0, "pad": 0}
    if attribute["name"] in ("endpoint", "local") and rng.random() < 0.7:
        return pack_endpoint(rng.choice(("127.0.0.1", "::1", "0.0.0.0")), rng.choice((0, 9)))
    size = sizes.get(attribute["type"], attribute.get("checks", {}).get("exact-len", rng.choice((0, 16, 32, 64, 112))))
    if rng.random() < 0.05:
        size = rng.choice((0, 1, 3, size + 1, 2000))
    return rng.choice((rng.randbytes(size), bytes(size), b"\xff" * size, (b"\1" + bytes(size))[:size]))


def test_netlink(net):
    """Each request is carried out or refused with an explanation."""
    rng, node = random.Random(SEED), ktap.use(Bare(net))
    spec, outcomes = node.nl.spec, set()
    requests = [item for item in spec.operations.values() if "request" in item.get("do", {})]
    for _ in range(ROUNDS * 3):
        operation = rng.choice(requests)
        known = spec.sets[operation["attribute-set"]]
        names = [name for name in operation["do"]["request"]["attributes"] if rng.random() < 0.9]
        names += rng.choices(list(known), k=rng.random() < 0.1)
        # These are the host's to choose: they would take its memory, or the node's address.
        names = [name for name in names if name not in ("cell-rate", "listen4", "listen6", "events")]
        request = b"".join(pack_attribute(known[name]["value"], random_value(rng, known[name])) for name in names)
        try:
            list(node.nl.exchange(node.nl.family, operation["value"], request))
            outcomes.add(0)
        except NetlinkError as error:
            assert error.extack, f"{operation['name']} gave {error} and no reason"
            outcomes.add(error.errno)
    assert {0, errno.EINVAL, errno.ERANGE} <= outcomes, outcomes
    for name in ("key-get", "link-get", "session-get", "counter-get"):
        node.nl.dump(name)


def test_socket_addresses_and_options(net):
    """Only a well-formed address is taken, and an option reads back as it was set."""
    rng, node, taken = random.Random(SEED), ktap.use(Bare(net)), 0
    for _ in range(ROUNDS):
        with node.host.socket() as sock:
            kind, port = rng.choice((0, 1, 1, 2, 3, 255)), rng.choice((0, 7))
            key = rng.choice((bytes(32), node.identity, rng.randbytes(32)))
            zero, size = rng.choice((b"\0\0\0",) * 5 + (b"\0\0\1",)), rng.choice((40, 40, 40, 128, 0, 2, 39))
            address = (struct.pack("H", sock.family) + struct.pack("!HB", port, kind) + zero + key).ljust(128, b"\1")
            formed = size >= 40 and not any(zero) and (kind == 1 or (kind == 0 and not any(key)))
            if rng.randrange(2):
                worked = not libc.bind(sock.fileno(), address, size)
                good = formed and (kind == 0 or key == node.identity)
            else:
                worked, good = not libc.connect(sock.fileno(), address, size), formed and port != 0
            equal(worked, good)
            taken += worked

            name, value = rng.randrange(7), random_value(rng, {"name": "", "type": rng.choice(("u32", "binary"))})
            with suppress(OSError):
                socket.socket.setsockopt(sock, hornet.SOL_HORNET, name, value)
                back = socket.socket.getsockopt(sock, hornet.SOL_HORNET, name, 256)
                if name in (hornet.HORNET_PATH, hornet.HORNET_PATH_LENGTH):
                    equal(back, value if name == hornet.HORNET_PATH else value[:4])
                else:
                    equal(any(back), any(value[:4]))
    assert taken


ktap.main()
