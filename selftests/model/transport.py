# SPDX-License-Identifier: GPL-2.0
"""A node's links, over a UDP socket."""

import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .descriptor import Descriptor
from .layers import PACKET_SIZE, CellType, PacketType, probe
from .link import Initiator, LinkKeys, Responder
from .names import node_id
from .primitives import require

Endpoint = tuple[str, int]
RETRY, PROBE_EVERY = 1, 10


@dataclass
class Link:
    id: int
    node_id: bytes
    endpoint: Endpoint | None = None
    keys: LinkKeys | None = None
    attempt: Initiator | None = None
    due: float = 0
    waiting: list[bytes] = field(default_factory=list)


class Transport:
    """Not thread-safe: its owner serialises the calls. on_cell gets the data, setup and Core cells."""

    def __init__(self, sock: socket.socket, secret: bytes, now: Callable[[], int],
                 on_cell: Callable[[Link, bytes], None]) -> None:
        self.sock, self._secret, self._now, self._on_cell = sock, secret, now, on_cell
        self.responder = Responder(secret)
        self.directory: dict[bytes, Descriptor] = {}
        self.links: dict[bytes, Link] = {}
        self._keys: dict[int, tuple[Link, LinkKeys]] = {}
        self._unconfirmed: set[int] = set()

    def link(self, neighbour: bytes) -> Link:
        if neighbour not in self.links:
            require(neighbour in self.directory, "no descriptor for the next node")
            self.links[neighbour] = Link(len(self.links) + 1, neighbour)
        return self.links[neighbour]

    def numbered(self, number: int) -> Link:
        require(0 < number <= len(self.links), "no such neighbour")
        return list(self.links.values())[number - 1]

    def keys(self, index: int) -> tuple[Link, LinkKeys]:
        require(index in self._keys, "unknown receiver")
        return self._keys[index]

    def send(self, link: Link, cell: bytes) -> None:
        if link.keys and link.endpoint:
            self.sock.sendto(link.keys.seal(cell), link.endpoint)
            return
        link.waiting.append(cell)
        if not link.attempt and link.node_id in self.directory:
            self.dial(link)

    def dial(self, link: Link, attempt: Initiator | None = None) -> None:
        """Start a handshake, for first keys or for new ones."""
        descriptor = self.directory[link.node_id]
        link.attempt = attempt or Initiator(self._secret, descriptor.link_key)
        link.due = time.monotonic() + RETRY
        six = self.sock.family == socket.AF_INET6
        self.sock.sendto(link.attempt.packet, next(item for item in descriptor.endpoints if (":" in item[0]) == six))

    def tick(self) -> None:
        for link in self.links.values():
            if link.due > time.monotonic():
                continue
            if link.attempt:
                self.dial(link)
            elif link.keys:
                self._probe(link)

    def _probe(self, link: Link) -> None:
        link.due = time.monotonic() + PROBE_EVERY
        self.send(link, probe())

    def _use(self, link: Link, keys: LinkKeys, endpoint: Endpoint) -> None:
        link.keys, link.endpoint, link.attempt = keys, endpoint, None
        self._probe(link)
        while link.waiting:
            self.send(link, link.waiting.pop(0))

    def receive(self, packet: bytes, sender: Endpoint) -> None:
        require(len(packet) == PACKET_SIZE, "wrong length")
        if packet[0] == PacketType.SEALED:
            self._sealed(packet, sender)
        elif packet[0] == PacketType.INITIATION:
            self._initiation(packet, sender)
        else:
            require(packet[0] in (PacketType.RESPONSE, PacketType.COOKIE), "unknown packet type")
            for link in self.links.values():
                if link.attempt and link.attempt.index == int.from_bytes(packet[4:8]):
                    self._answered(link, link.attempt, packet, sender)

    def _initiation(self, packet: bytes, sender: Endpoint) -> None:
        answer = self.responder.challenge(packet, sender)
        if not answer:
            answer, keys, link_key = self.responder.respond(packet, self._now())
            neighbour = node_id(link_key)
            self._keys[keys.local_index] = self.links.setdefault(neighbour, Link(len(self.links) + 1, neighbour)), keys
            self._unconfirmed.add(keys.local_index)
        self.sock.sendto(answer, sender)

    def _answered(self, link: Link, attempt: Initiator, packet: bytes, sender: Endpoint) -> None:
        if packet[0] == PacketType.COOKIE:
            self.dial(link, attempt.retry(packet))
            return
        keys, _ = attempt.finish(packet)
        self._keys[keys.local_index] = link, keys
        self._use(link, keys, sender)

    def _sealed(self, packet: bytes, sender: Endpoint) -> None:
        index = int.from_bytes(packet[4:8])
        link, keys = self.keys(index)
        cell = keys.open(packet)
        link.endpoint = sender
        if index in self._unconfirmed:
            self._unconfirmed.remove(index)
            self._use(link, keys, sender)
        require(cell[1] != CellType.OPENING, "an opening over UDP")
        if cell[1] in (CellType.DATA, CellType.SETUP, CellType.CORE):
            self._on_cell(link, cell)
        elif cell[1] == CellType.PROBE:
            require(cell == probe(flags=cell[8] & 1), "bad probe")
            self.send(link, probe(CellType.PROBE_ACK, cell[8]))
