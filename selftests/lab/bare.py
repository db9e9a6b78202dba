# SPDX-License-Identifier: GPL-2.0
"""A node without hornetd, whose secrets the test installs and whose neighbours are the model.

    peers: a UDP socket for each neighbour ------ router ------ host: the bare node
"""

import itertools
import os
import select
import socket
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, Self

from lib import ktap
from lib.netlink import Attributes, Netlink, pack_endpoint
from model.ahdr import body_key, data_step, make_ahdr
from model.layers import BODY_SIZE, DATA_CHDR, CellType, Role, Slot, probe
from model.link import LinkKeys
from model.primitives import Refused, dh, expiry_at
from model.segment import make_fs
from model.sphinx import Hop, make_header

from .capture import SO_RCVBUFFORCE
from .network import Lab
from .node import PORT, Node

UDP_SEGMENT = 103
PROBES = CellType.PROBE, CellType.PROBE_ACK

_numbers = itertools.count(1)


def flip(data: bytes, at: int, bits: int = 1) -> bytes:
    changed = bytearray(data)
    changed[at] ^= bits
    return bytes(changed)


def udp_socket(host: Node, port: int = 0) -> socket.socket:
    with host.enter():
        sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
    sock.bind((host.ipv4, port))
    return sock


def tcp_socket(host: Node) -> socket.socket:
    with host.enter():
        sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.settimeout(ktap.PATIENCE)
    return sock


@contextmanager
def network(*hosts: str) -> Iterator[Lab]:
    """A lab with "peers" in it. The caller stays on one CPU meanwhile, so that its packets stay in order."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        with Lab(*hosts, "peers") as lab:
            yield lab
    finally:
        os.sched_setaffinity(0, cpus)


class Neighbour:
    """The model's end of a link. It answers probes only while the test reads from it."""

    def __init__(self, node: "Bare", sock: socket.socket, node_id: bytes) -> None:
        self.node, self.sock, self.node_id = node, sock, node_id
        self.all_keys: dict[int, LinkKeys] = {}
        self.cells: list[bytes] = []
        self.keys = self.rekey()

    def rekey(self, node_initiates: bool = True, **settings: Any) -> LinkKeys:
        """Give the node new keys, as a handshake would. This end sends with self.keys, which the caller changes."""
        keys = LinkKeys(os.urandom(16), os.urandom(16), next(_numbers), next(_numbers))
        self.all_keys[keys.local_index] = keys
        self.id: int = self.node.nl.do(
            "link-set", node_id=self.node_id, local_index=keys.remote_index, remote_index=keys.local_index,
            tx_key=keys.rx_key, rx_key=keys.tx_key,
            endpoint=pack_endpoint(*self.sock.getsockname()) if node_initiates else None, **settings,
        )["id"]
        return keys

    def send_packet(self, packet: bytes) -> None:
        self.sock.sendto(packet, self.node.endpoint)

    def send_burst(self, packets: Sequence[bytes]) -> None:
        """Many packets to a system call."""
        size = [(socket.SOL_UDP, UDP_SEGMENT, len(packets[0]).to_bytes(2, sys.byteorder))]
        for at in range(0, len(packets), 40):
            self.sock.sendmsg(packets[at : at + 40], size, 0, self.node.endpoint)

    def send(self, cell: bytes, lane: int = 0, counter: int | None = None) -> None:
        self.send_packet(self.keys.seal(cell, lane, counter))

    def read(self, timeout: float = ktap.PATIENCE) -> bytes:
        """Take one packet, and keep its cell unless that is a probe or an ack."""
        assert select.select([self.sock], [], [], timeout)[0], "the node sent nothing"
        packet = self.sock.recv(2048)
        self.last_keys = self.all_keys[int.from_bytes(packet[4:8])]
        cell = self.last_keys.open(packet)
        if cell == probe():
            self.send(probe(CellType.PROBE_ACK))
        elif cell[1] not in PROBES:
            self.cells.append(cell)
        return cell

    def receive(self) -> bytes:
        deadline = time.monotonic() + ktap.PATIENCE
        while not self.cells:
            assert time.monotonic() < deadline, "the node sent only probes"
            self.read()
        return self.cells.pop(0)

    def sync(self, sealed_probe: bytes | None = None) -> list[bytes]:
        """Return, with the cells that have come, once the node has had everything that was sent on lane 0.

        Setups may lag. So may another lane, on another CPU, unless the probe that is given is of that lane.
        """
        self.send_packet(sealed_probe or self.keys.seal(probe()))
        while self.read()[1] != CellType.PROBE_ACK:
            pass
        cells, self.cells = self.cells, []
        return cells

    def meanwhile(self, cells: Iterable[bytes]) -> list[bytes]:
        """Collect cells that are slow to make, and speak now and then: the node ends a link after a silent minute."""
        made, spoke = [], time.monotonic()
        for cell in cells:
            made.append(cell)
            if time.monotonic() > spoke + 5:
                self.send(probe())
                spoke = time.monotonic()
        return made

    def passes(self, to: "Neighbour", *cells: bytes) -> None:
        """The node must relay each of these cells."""
        for cell in cells:
            self.send(cell)
            to.receive()

    def refused(self, reasons: str | Sequence[str], *cells: bytes) -> None:
        """The node must drop each of these cells."""
        with self.node.dropping(reasons, len(cells)):
            for cell in cells:
                self.send(cell)

    def is_probe(self, packet: bytes) -> bool:
        with suppress(KeyError, Refused):
            return self.all_keys[int.from_bytes(packet[4:8])].decrypt(packet)[1] in PROBES
        return False


class Route(NamedTuple):
    """An AHDR and its body keys."""

    ahdr: bytes
    layers: list[bytes]

    def cell(self, body: bytes | None = None) -> bytes:
        return DATA_CHDR + self.ahdr + (body or os.urandom(BODY_SIZE))


def route(*hops: tuple[bytes, bytes]) -> Route:
    """From what Bare.mint() gives for each hop."""
    keys = [s for s, _ in hops]
    return Route(make_ahdr(keys, [fs for _, fs in hops]), [body_key(s) for s in keys])


class Bare:
    """A relay and server. Its clock starts just after a line of the expiry grid, so a test has a minute to the next."""

    def __init__(self, lab: Lab, name: str = "node", **settings: Any) -> None:
        self.host, self.peers = lab[name], lab["peers"]
        self.endpoint = self.host.ipv4, PORT
        self.node_id, self.identity = os.urandom(16), os.urandom(32)
        self.neighbours: list[Neighbour] = []
        self._cleanup = ExitStack()
        self.nl = self.netlink()
        self.nl.do("node-set", **{"port": PORT, "relay": 1, "server": 1, "node_id": self.node_id,
                                  "identity": self.identity, **settings})
        self._abandoned = False
        self.nl.do("clock-set", step=61 - self.now() % 60)
        self.new_sv()
        self.new_onion_key()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            if not self._abandoned:
                self.nl.do("node-del")

    def abandon(self) -> None:
        """Leave the node running, for its namespace or the module to end."""
        self._abandoned = True
        self.neighbours.clear()
        self._cleanup.close()

    def netlink(self, *events: str) -> Netlink:
        with self.host.enter():
            nl = self._cleanup.enter_context(Netlink())
        if events:
            nl.do("subscribe", events=events)
        return nl

    def now(self) -> int:
        return int(self.nl.do("node-get")["time"])

    def circuit_count(self) -> int:
        return int(self.nl.do("node-get")["circuits"])

    def expiry(self) -> int:
        return expiry_at(self.now())

    def advance(self, seconds: int) -> None:
        """As a suspend would. Links do not outlast a long one, so they get new keys."""
        self.nl.do("clock-set", advance=seconds)
        for neighbour in self.neighbours:
            neighbour.keys = neighbour.rekey()
            neighbour.sync()

    def keys(self, kind: str) -> list[Attributes]:
        return [key for key in self.nl.dump("key-get") if key["type"] == kind]

    def raise_ceiling(self) -> None:
        self.nl.do("key-set", type="onion", id=self.hop.key_id, ceiling=self.now() + 360)

    def new_sv(self) -> None:
        self.sv = os.urandom(32)
        self.nl.do("key-set", type="sv", secret=self.sv)

    def new_onion_key(self, floor: int = 0, ceiling: int = 0, secret: bytes = b"", key_id: int = 0) -> None:
        self.onion_secret = secret or os.urandom(32)
        self.hop = Hop(self.node_id, key_id or next(_numbers), dh(self.onion_secret))
        self.nl.do("key-set", type="onion", id=self.hop.key_id, secret=self.onion_secret, lifetime=86400, floor=floor,
                   ceiling=ceiling or self.now() + 360)

    def neighbour(self, node_id: bytes = b"") -> Neighbour:
        neighbour = Neighbour(self, self._cleanup.enter_context(udp_socket(self.peers)), node_id or os.urandom(16))
        neighbour.sync()
        self.neighbours.append(neighbour)
        return neighbour

    def join(self, other: "Bare") -> int:
        """Link two bare nodes. Returns this one's number for the other."""
        keys, indices = (os.urandom(16), os.urandom(16)), (next(_numbers), next(_numbers))
        other.nl.do("link-set", node_id=self.node_id, local_index=indices[1], remote_index=indices[0],
                    tx_key=keys[1], rx_key=keys[0])
        return int(self.nl.do("link-set", node_id=other.node_id, local_index=indices[0], remote_index=indices[1],
                              tx_key=keys[0], rx_key=keys[1], endpoint=pack_endpoint(*other.endpoint))["id"])

    def mint(self, number: int, role: int = Role.RELAY, expiry: int | None = None,
             flags: int = 0) -> tuple[bytes, bytes]:
        """A key and an FS, as a setup would give."""
        s = os.urandom(16)
        return s, make_fs(self.sv, s, number, expiry or self.expiry(), role, flags)

    def route(self, to: Neighbour, **fields: Any) -> Route:
        return route(self.mint(to.id, **fields))

    def step(self, cell: bytes) -> bytes:
        """What the model says that this node makes of a data cell."""
        return data_step([self.sv], cell).cell

    def setup(self, next_node: bytes, **fields: Any) -> bytes:
        """A setup cell with one slot, for this node, and random payloads."""
        slot = Slot(**{"next_node": next_node, "expiry": self.expiry(), "next_key_id": 1,
                       "next_gamma": os.urandom(16), **fields})
        return make_header([self.hop], [slot], os.urandom(32)).start + os.urandom(976)

    def event(self, events: Netlink, name: str) -> Attributes:
        while event := events.event(ktap.PATIENCE):
            if event[0] == name:
                return event[1]
        raise AssertionError(f"no {name} came")

    def drops(self, since: dict[str, int]) -> dict[str, int]:
        """The drop counters that have risen, without "drop_"."""
        now = self.nl.counters()
        return {name[5:]: now[name] - since[name] for name in now if name[:5] == "drop_" and now[name] != since[name]}

    @contextmanager
    def dropping(self, reasons: str | Sequence[str], count: int = 1, exactly: bool = True) -> Iterator[None]:
        """What the block sends must be counted under these reasons alone, and the node must send only probes."""
        names = {reasons} if isinstance(reasons, str) else set(reasons)
        for neighbour in self.neighbours:
            ktap.equal(neighbour.sync(), [])
        before = self.nl.counters()
        with self.host.capture() as capture:
            yield

            def settled() -> bool:
                for neighbour in self.neighbours:
                    assert not neighbour.sync(), f"the node sent a cell, and should have dropped it for {names}"
                drops = self.drops(before)
                assert drops.keys() <= names, f"dropped for {drops}, expected {names}"
                return sum(drops.values()) >= count

            ktap.wait_for(settled, f"{count} drops for {names}")
            settled()
            if exactly:
                ktap.equal(sum(self.drops(before).values()), count)
            for packet in capture.packets():
                if packet.outgoing and packet.source == self.host.ipv4 and not packet.fragment:
                    assert any(item.is_probe(packet.payload) for item in self.neighbours), f"it answered: {packet}"


def net() -> Iterator[Lab]:
    """A fixture: the lab for one bare node."""
    with network("node") as lab:
        yield lab


def start(lab: Lab, **settings: Any) -> tuple[Bare, Neighbour, Neighbour]:
    """A node with small replay filters and two neighbours, until the case ends."""
    node = ktap.use(Bare(lab, **{"cell_rate": 2000, **settings}))
    return node, node.neighbour(), node.neighbour()
