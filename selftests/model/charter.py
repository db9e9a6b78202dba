# SPDX-License-Identifier: GPL-2.0
"""Charters, and the documents by which nodes join and keys are revoked."""

import base64
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple, Self

from .primitives import require, sha256
from .signing import Key, Reader, valid, verified

FORMAT, CLOSED, AUTHORITY = 1, 0x01, 0x80
SEATS_MAX, REVOKED_MAX = 9, 1024
HEAD = struct.Struct(">BBBBHHI32s")
CHARTER_LABEL, SEAT_LABEL = b"hornet-v1 charter", b"hornet-v1 seat"
INVITATION_LABEL = b"hornet-v1 invitation"


class Seat(NamedTuple):
    key: bytes
    identity: bytes
    port: int
    ipv4: str
    ipv6: str = "::"

    def __bytes__(self) -> bytes:
        addresses = IPv4Address(self.ipv4).packed + IPv6Address(self.ipv6).packed
        return self.key + self.identity + self.port.to_bytes(2) + addresses

    @classmethod
    def read(cls, reader: Reader) -> Self:
        return cls(reader.take(32), reader.take(32), reader.number(2), str(IPv4Address(reader.take(4))),
                   str(IPv6Address(reader.take(16))))


def sign_charter(network: Key, serial: int, seats: Sequence[Seat], period: int, *, closed: bool = False,
                 offers: Sequence[tuple[bytes, int]] = (), revoked: Iterable[bytes] = ()) -> bytes:
    """It checks nothing, so that tests can make bad ones."""
    keys = sorted(revoked)
    data = HEAD.pack(FORMAT, CLOSED * closed, len(seats), len(offers), period, len(keys), serial, network.public)
    data += b"".join([*map(bytes, seats), *(key + expires.to_bytes(8) for key, expires in offers), *keys])
    return data + network.sign(CHARTER_LABEL, sha256(data))


def claim(seat: Seat, invitation: Key) -> bytes:
    """To be put after a charter."""
    return invitation.signed(SEAT_LABEL, bytes(seat) + invitation.public)


class Charter:
    def __init__(self, data: bytes) -> None:
        self.data = data
        reader = Reader(data)
        version, flags, seats, offers, period, revoked, serial, network = HEAD.unpack(reader.take(HEAD.size))
        require(version == FORMAT and not flags & ~CLOSED, "unknown format")
        require(seats and seats + offers <= SEATS_MAX and revoked <= REVOKED_MAX and 8 <= period <= 3600, "bad head")
        self.network: bytes = network
        self.serial: int = serial
        self.period: int = period
        self.closed = bool(flags)
        self.seats = [Seat.read(reader) for _ in range(seats)]
        self.offers = {reader.take(32): reader.number(8) for _ in range(offers)}
        self.revoked = [reader.take(32) for _ in range(revoked)]
        require(self.revoked == sorted(set(self.revoked)), "revoked keys out of order")
        require(valid(network, CHARTER_LABEL, sha256(data[: reader.at]), reader.take(64)), "wrong signature")
        while reader.left:
            signed = reader.take(182)
            require(self.offers.pop(signed[86:118], None) is not None, "no such offer")
            self.seats.append(Seat.read(Reader(verified(signed[86:118], SEAT_LABEL, signed))))

        keys = [key for seat in self.seats for key in {seat.key, seat.identity}]
        require(len(set(keys)) == len(keys) and not set(keys) & set(self.revoked), "a key is seated twice, or revoked")
        require(all(seat.port and (seat.ipv4, seat.ipv6) != ("0.0.0.0", "::") for seat in self.seats), "no address")

    @property
    def majority(self) -> int:
        return len(self.seats) // 2 + 1

    def follows(self, known: Self) -> bool:
        """Whether it is that charter, or a newer one."""
        return self.network == known.network and (self.serial > known.serial or self.data.startswith(known.data))


def invitation(network: Key, key: Key, roles: int, expires: int) -> bytes:
    return network.signed(INVITATION_LABEL, key.public + bytes([roles]) + expires.to_bytes(8))


def admission(invited: bytes, key: Key, identity: bytes, link_key: bytes) -> bytes:
    return key.signed(b"hornet-v1 admission", invited + identity + link_key)


def revocation(identity: Key, key: bytes) -> bytes:
    return identity.signed(b"hornet-v1 revocation", identity.public + key)


def mark(identity: bytes, key: bytes) -> bytes:
    return sha256(identity + key)


@dataclass
class Token:
    network: bytes
    serial: int
    seats: list[Seat]
    roles: int = 0
    closed: bool = False
    invited: bytes = b""
    key: Key | None = None

    def __str__(self) -> str:
        data = bytes([FORMAT, CLOSED * self.closed, self.roles, len(self.seats)]) + self.serial.to_bytes(4)
        data += self.network + b"".join(map(bytes, self.seats)) + self.invited + (self.key.seed if self.key else b"")
        return "hornet:" + base64.urlsafe_b64encode(data + sha256(data)[:4]).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> Self:
        text = "".join(text.split())
        require(re.fullmatch(r"hornet:[\w-]+", text), "no token")
        data = base64.urlsafe_b64decode(text.removeprefix("hornet:") + "==")
        require(sha256(data[:-4])[:4] == data[-4:], "wrong checksum")
        reader = Reader(data[:-4])
        version, flags, roles, seats = reader.take(4)
        require(version == FORMAT and not flags & ~CLOSED, "unknown format")
        serial, network = reader.number(4), reader.take(32)
        token = cls(network, serial, [Seat.read(reader) for _ in range(seats)], roles, bool(flags))
        if token.closed or roles & AUTHORITY:
            token.invited, token.key = reader.take(105), Key(reader.take(32))
            require(verified(network, INVITATION_LABEL, token.invited)[:32] == token.key.public, "another seed")
        require(not reader.left, "too long")
        return token
