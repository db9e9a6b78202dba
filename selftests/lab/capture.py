# SPDX-License-Identifier: GPL-2.0
"""The IP packets that cross a device."""

import socket
import struct
from typing import NamedTuple, Self

ETH_P_ALL, ETH_P_IP, ETH_P_IPV6 = 0x0003, 0x0800, 0x86DD
SOL_PACKET, PACKET_STATISTICS = 263, 6
SO_RCVBUFFORCE = 33


class Packet(NamedTuple):
    outgoing: bool
    source: str
    destination: str
    protocol: int
    fragment: bool
    raw: bytes  # from the IP header on
    # These are set if the packet has a UDP header. The length is that of the whole payload, even in a fragment.
    source_port: int = 0
    destination_port: int = 0
    length: int | None = None
    payload: bytes = b""


def _parse(raw: bytes, ethertype: int, outgoing: bool) -> Packet:
    if ethertype == ETH_P_IP:
        family, source, destination = socket.AF_INET, raw[12:16], raw[16:20]
        protocol, rest = raw[9], raw[4 * (raw[0] & 0xF) :]
        flags = int.from_bytes(raw[6:8], "big")
        fragment, offset = bool(flags & 0x3FFF), flags & 0x1FFF
    else:
        family, source, destination = socket.AF_INET6, raw[8:24], raw[24:40]
        protocol, rest = raw[6], raw[40:]
        fragment, offset = protocol == socket.IPPROTO_FRAGMENT, 0
        if fragment:
            protocol, offset, rest = rest[0], int.from_bytes(rest[2:4], "big") >> 3, rest[8:]
    addresses = socket.inet_ntop(family, source), socket.inet_ntop(family, destination)
    packet = Packet(outgoing, *addresses, protocol, fragment, raw)
    if protocol != socket.IPPROTO_UDP or offset:
        return packet
    source_port, destination_port, length = struct.unpack_from("!3H", rest)
    return packet._replace(
        source_port=source_port, destination_port=destination_port, length=length - 8, payload=rest[8:]
    )


class Capture:
    """Records both directions of a device in the current namespace, from now until it is closed."""

    def __init__(self, device: str) -> None:
        self._packets: list[Packet] = []
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self._socket.bind((device, ETH_P_ALL))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def collect(self) -> None:
        """Make room for more."""
        while True:
            try:
                raw, (_, ethertype, kind, *_) = self._socket.recvfrom(1 << 16)
            except BlockingIOError:
                break
            if ethertype in (ETH_P_IP, ETH_P_IPV6):
                self._packets.append(_parse(raw, ethertype, kind == socket.PACKET_OUTGOING))
        # A capture with gaps could not show that something is absent.
        _, lost = struct.unpack("2I", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        if lost:
            raise RuntimeError(f"the capture lost {lost} packets")

    def packets(self) -> list[Packet]:
        """Everything so far."""
        self.collect()
        return list(self._packets)

    def udp(self) -> list[Packet]:
        """Those with a UDP header."""
        return [packet for packet in self.packets() if packet.length is not None]

    def contains(self, text: bytes) -> bool:
        return any(text in packet.raw for packet in self.packets())
