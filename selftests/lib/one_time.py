# SPDX-License-Identifier: GPL-2.0
"""Flows with one-time addresses in the lab "ota", and what the plain router sees of them."""

import json
import select
import socket
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import hornet
from lab import Node
from lab.capture import SO_RCVBUFFORCE, Capture, Packet
from lab.ota import OTA_PORT, OtaLab

from lib import ktap
from lib.traffic import MAX, recover

# After the head and the identity's certificate.
CERTIFICATE_IN_RECORD = 84 + 136

Pair = tuple[hornet.socket, hornet.socket]


def opened(host: Node, **options: bool) -> hornet.socket:
    with host.enter():
        sock = ktap.use(hornet.ota_socket(**options))
    sock.settimeout(ktap.PATIENCE)
    sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
    return sock


def published_certificate(host: Node) -> bytes:
    """From its record in the folder, once that is there."""
    path = Path(host.descriptors, f"{host.identity}.ota")
    ktap.wait_for(path.exists, f"{host.name}'s record")
    return bytes.fromhex(json.loads(path.read_text())["record"])[CERTIFICATE_IN_RECORD:][:276]


def published_address(host: Node) -> bytes:
    return published_certificate(host)[136:][:36]


def serving(host: Node, **options: bool) -> hornet.socket:
    published_address(host)
    sock = opened(host, **options)
    sock.bind((host.identity, 0))
    return sock


def pair(source: Node, listener: Node, **options: bool) -> Pair:
    """Both have these options, and their flow works in both directions."""
    near, far = opened(source, **options), serving(listener, **options)
    near.connect(far.getsockname())
    recover(near, far)
    return near, far


def waiting(sock: socket.socket, quiet: float = 0) -> list[bytes]:
    """The messages that come until it has been quiet for so many seconds."""
    messages = []
    while select.select([sock], [], [], quiet)[0]:
        messages.append(sock.recv(MAX))
    return messages


def watch(net: OtaLab, name: str = "border2") -> Capture:
    return ktap.use(net.router.capture(name))


def packets(capture: Capture) -> list[Packet]:
    return [packet for packet in capture.udp() if packet.destination_port == OTA_PORT]


def repeats(seen: Iterable[Packet]) -> dict[bytes, int]:
    """The addresses that appear more than once, as a source or as a destination."""
    uses = Counter(address for packet in seen for address in (packet.payload[4:40], packet.payload[40:76]))
    return {address: number for address, number in uses.items() if number > 1}


def ten_flows(net: OtaLab, rounds: int, **options: bool) -> list[Packet]:
    """Each sends so many messages and has them echoed. Every host is a source and a listener."""
    capture = watch(net)
    first, second = (system.hosts for system in net.ases)
    ends = [(first[n % 2], second[n // 2 % 2])[:: 1 if n < 6 else -1] for n in range(10)]
    flows = [pair(source, listener, **options) for source, listener in ends]
    for start in range(0, rounds, 25):
        messages = [b"%d" % number for number in range(start, min(start + 25, rounds))]
        for near, far in flows:
            for message in messages:
                near.send(message)
            for _ in messages:
                far.sendto(*far.recvfrom(MAX))
            ktap.equal(sorted(near.recv(MAX) for _ in messages), sorted(messages))
        capture.collect()
    return packets(capture)


def check_unlinkable(net: OtaLab, seen: Sequence[Packet]) -> None:
    """Of padded flows."""
    published = {published_address(host) for host in net.hosts}
    ktap.equal(repeats(seen).keys() - published, set())

    # All else that is not enciphered: the IP and UDP headers, the size, the version and the two locators.
    clear = {(packet.raw[:36], packet.raw[68:72], len(packet.raw)) for packet in seen}
    ktap.equal(len(clear), 2)
    ktap.equal({(packet.source, packet.destination) for packet in seen},
               {(a.locator, b.locator) for a in net.ases for b in net.ases if a != b})

    # Nor does a counter or a key's name hide in what should look random.
    fresh = [packet.payload for packet in seen if packet.payload[4:40] not in published]
    for start in *range(8, 40, 8), *range(44, 116, 8):
        ktap.equal((start, len({payload[start : start + 8] for payload in fresh})), (start, len(fresh)))
