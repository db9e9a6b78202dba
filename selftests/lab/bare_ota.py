# SPDX-License-Identifier: GPL-2.0
"""A node with one-time addresses and neither hornetd nor charon. The test is at the far end of all its wires.

                                  +------+ uplink ----- the AS's border
    hosts, or a host's --- access | node | downlink --- more access routers, which have FAR_HID
    router, inside ESP            +------+ outside ---- the networks of ELSEWHERE and COVER

The test reads and writes whole IP packets, and does its own ESP. The node has no policy for what comes in, so whatever
is refused is refused by the module.
"""

import itertools
import os
import select
import socket
import struct
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from lib import ktap
from model.ota import ACCESS_PORT, DAY, OTA_PORT
from model.ota_router import System

from .bare import Bare, network
from .capture import ETH_P_IP, SO_RCVBUFFORCE, SOL_PACKET
from .network import VETH, Lab

LOCATOR, COVER, ELSEWHERE, NOWHERE = "192.0.2.1", "198.51.100.1", "203.0.113.1", "198.18.0.1"
FAR_HID, LOST_HID = "172.21.0.2", "172.22.0.2"
# On the access wire. The first three have good SAs, and all but the third are in HOSTS.
HID, OTHER_HID, STRANGER = "172.20.0.2", "172.20.0.3", "172.20.0.99"
ENCAPSULATED, WITHOUT_SA, WITHOUT_POLICY = "172.20.0.4", "172.20.0.5", "172.20.0.6"
HOSTS = "172.20.0.0/28"
ROUTER = HID

NETWORKS = {"access": "172.20.0", "uplink": "172.16.1", "downlink": "172.16.2", "outside": "172.16.3"}
MAC = "02:00:00:00:00:01"
NAT_PORT, DF, PACKET_QDISC_BYPASS = 4500, 0x4000, 20
ECHO = 8
IP = struct.Struct("!BBHHHBBH4s4s")

_numbers = itertools.count(0x100)


def checksummed(data: bytes, at: int) -> bytes:
    total = int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF
    return data[:at] + (-total % 0xFFFF).to_bytes(2) + data[at + 2 :]


def ip(source: str, destination: str, protocol: int, data: bytes, *, tos: int = 0, number: int = 0, flags: int = DF,
       ttl: int = 64, options: bytes = b"") -> bytes:
    size = IP.size + len(options)
    header = IP.pack(0x40 | size // 4, tos, size + len(data), number, flags, ttl, protocol, 0,
                     socket.inet_aton(source), socket.inet_aton(destination))
    return checksummed(header + options, 10) + data


def udp(port: int, data: bytes, source_port: int = 0, checksum: int = 0) -> bytes:
    return struct.pack("!4H", source_port or port, port, 8 + len(data), checksum) + data


def outer(source: str, destination: str, packet: Any, **fields: Any) -> bytes:
    """A packet between routers, with its outer headers."""
    return ip(source, destination, socket.IPPROTO_UDP, udp(OTA_PORT, bytes(packet)), **fields)


def icmp(source: str, destination: str, kind: int, code: int, data: bytes, rest: int = 0) -> bytes:
    return ip(source, destination, socket.IPPROTO_ICMP, checksummed(struct.pack("!2B2xI", kind, code, rest) + data, 2))


def prefix(network: str) -> bytes:
    address, length = network.split("/")
    return socket.inet_aton(address) + ((1 << 32) - (1 << 32 - int(length))).to_bytes(4)


def number_of(address: str) -> int:
    return int.from_bytes(socket.inet_aton(address))


def stray(locator: str = ELSEWHERE) -> bytes:
    """An address that the node has no key for."""
    return socket.inet_aton(locator) + os.urandom(32)


class Sa:
    """One direction of ESP in transport mode."""

    def __init__(self, source: str, destination: str) -> None:
        self.spi, key, self._salt = next(_numbers), os.urandom(16), os.urandom(4)
        self._cipher, self._seq = AESGCM(key), itertools.count(1)
        self.name = f"src {source} dst {destination} proto esp spi {self.spi}"
        self.command = (f"xfrm state add {self.name} mode transport "
                        f"aead rfc4106(gcm(aes)) 0x{(key + self._salt).hex()} 128")

    def seal(self, datagram: bytes) -> bytes:
        head, pad = struct.pack("!2I", self.spi, next(self._seq)), -(len(datagram) + 2) % 4
        plain = datagram + bytes([*range(1, pad + 1), pad, socket.IPPROTO_UDP])
        return head + head + self._cipher.encrypt(self._salt + head, plain, head)

    def open(self, data: bytes) -> bytes:
        plain = self._cipher.decrypt(self._salt + data[8:16], data[16:], data[:8])
        ktap.equal(plain[-1], socket.IPPROTO_UDP)
        return plain[: -2 - plain[-2]]


class Wire:
    """near is the node's address on it, and far that of its next hop."""

    def __init__(self, lab: Lab, name: str) -> None:
        self.name, self.near, self.far = name, f"{NETWORKS[name]}.1", f"{NETWORKS[name]}.2"
        lab["peers"].ip(f"link add name {name} index {next(_numbers)} up {VETH} type veth "
                        f"peer name {name} address {MAC} {VETH} netns {lab['node'].netns}")
        lab["node"].sysctl(f"net.ipv4.conf.{name}.rp_filter", 0)
        lab["node"].ip(f"link set {name} arp off up", f"address add {self.near}/24 dev {name}")
        with lab["peers"].enter():
            self.sock = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self.sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        # The kernel gives this end its queue some time after the carrier.
        self.sock.setsockopt(SOL_PACKET, PACKET_QDISC_BYPASS, 1)
        self.sock.bind((name, ETH_P_IP))
        self._to = name, ETH_P_IP, 0, 0, bytes.fromhex(MAC.replace(":", ""))

    def send(self, packet: bytes) -> None:
        self.sock.sendto(packet, self._to)


class Emitted(NamedTuple):
    """An IP packet from the node."""

    wire: str
    raw: bytes

    @property
    def destination(self) -> str:
        return socket.inet_ntoa(self.raw[16:20])


class Wires:
    """The lab, which outlasts the nodes that run in it. sas has those to the node and from it, by far address."""

    def __init__(self, lab: Lab, cleanup: ExitStack) -> None:
        self.lab, node = lab, lab["node"]
        node.sysctl("net.ipv4.conf.all.rp_filter", 0)
        node.sysctl("net.ipv4.ip_forward", 1)
        self.access, self.uplink, self.downlink, self.outside = self.all = [Wire(lab, name) for name in NETWORKS]
        for wire in self.all:
            cleanup.enter_context(wire.sock)
        near = self.access.near
        self.sas = {far: (Sa(far, near), Sa(near, far)) for far in (HID, OTHER_HID, STRANGER, ENCAPSULATED)}
        node.ip(
            "link set eth0 down", f"route add {LOCATOR} via {self.uplink.far}",
            f"route add {FAR_HID} via {self.downlink.far}",
            *(f"route add {far.rpartition('.')[0]}.0/24 via {self.outside.far}" for far in (ELSEWHERE, COVER)),
            *(f"{sa.command} reqid {number_of(far)}"
              + f" encap espinudp {NAT_PORT} {NAT_PORT} 0.0.0.0" * (far == ENCAPSULATED)
              for far, pair in self.sas.items() for sa in pair),
            *(f"xfrm policy add src {near} dst {far} proto udp dport {ACCESS_PORT} dir out tmpl proto esp "
              f"reqid {number_of(far)}" for far in (*self.sas, WITHOUT_SA)),
        )


@contextmanager
def wired() -> Iterator[Wires]:
    with network("node") as lab, ExitStack() as cleanup:
        yield Wires(lab, cleanup)


def wires() -> Iterator[Wires]:
    """A fixture."""
    with wired() as result:
        yield result


class BareOta(Bare):
    """Its clock starts at noon, far from a change of key."""

    def __init__(self, wires: Wires, **settings: Any) -> None:
        super().__init__(wires.lab, **{"cell_rate": 100, **settings})
        self.wires = wires
        self._emitted: deque[Emitted] = deque()
        self.nl.do("clock-set", step=DAY // 2 - self.now() % DAY)
        self.today = self.now() // DAY
        self.sync()

    def set_ota(self, *roles: str, **settings: Any) -> None:
        """Locators and the router are dotted text."""
        self.nl.do("ota-set", roles=roles, **{name: number_of(value) if isinstance(value, str) else value
                                              for name, value in settings.items()})

    def set_day(self, system: System, day: int) -> None:
        self.nl.do("key-set", type="as", id=day, secret=system.keys.setdefault(day, os.urandom(32)))

    def set_cover_key(self, locator: str, key: bytes) -> None:
        self.nl.do("key-set", type="cover", id=number_of(locator), secret=key)

    def change(self, command: str, undo: str) -> None:
        """Run "ip" now, and again when the case ends."""
        self.host.ip(command)
        ktap.defer(self.host.ip, undo)

    def _read(self, timeout: float) -> bool:
        ready = select.select([wire.sock for wire in self.wires.all], [], [], timeout)[0]
        self._emitted += [Emitted(wire.name, wire.sock.recv(2048)) for wire in self.wires.all if wire.sock in ready]
        return bool(ready)

    def poll(self, timeout: float = 0) -> Emitted | None:
        return self._emitted.popleft() if self._emitted or self._read(timeout) else None

    def receive(self) -> Emitted:
        emitted = self.poll(ktap.PATIENCE)
        assert emitted, "the node sent nothing"
        return emitted

    def sync(self) -> list[Emitted]:
        """Return, with all that is unread, once the node has answered a ping that follows what was sent before."""
        wire, mark, deadline = self.wires.access, os.urandom(16), time.monotonic() + ktap.PATIENCE
        wire.send(icmp(wire.far, wire.near, ECHO, 0, mark))
        while not any(item.raw.endswith(mark) for item in self._emitted):
            assert self._read(max(0, deadline - time.monotonic())), "the node answers no ping"
        while self._read(0):
            pass
        emitted = [item for item in self._emitted if not item.raw.endswith(mark)]
        self._emitted.clear()
        return emitted

    def tell(self, message: bytes, sender: str = HID, claimed: str = "") -> None:
        """Send a message through an SA, perhaps under another IP source."""
        sealed = self.wires.sas[sender][0].seal(udp(ACCESS_PORT, message))
        self.wires.access.send(ip(claimed or sender, self.wires.access.near, socket.IPPROTO_ESP, sealed))

    def message_in(self, emitted: Emitted) -> bytes:
        ktap.equal((emitted.wire, emitted.raw[9]), ("access", socket.IPPROTO_ESP))
        datagram = self.wires.sas[emitted.destination][1].open(emitted.raw[IP.size :])
        ktap.equal(datagram, udp(ACCESS_PORT, datagram[8:]))
        return datagram[8:]

    @contextmanager
    def counting(self, reason: str, count: int = 1) -> Iterator[None]:
        """What the block does must be counted under this reason alone."""
        before = self.nl.counters()
        yield
        ktap.wait_for(lambda: sum(self.drops(before).values()) >= count, f"{count} drops for {reason}")
        ktap.equal(self.drops(before), {reason: count})

    @contextmanager
    def refusing(self, reason: str, count: int = 1) -> Iterator[None]:
        """Likewise, and the node must send nothing."""
        before = self.nl.counters()
        yield
        ktap.equal(self.sync(), [])
        ktap.wait_for(lambda: sum(self.drops(before).values()) >= count, f"{count} drops for {reason}")
        ktap.equal((self.drops(before), self.sync()), ({reason: count}, []))
