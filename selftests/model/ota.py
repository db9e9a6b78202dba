# SPDX-License-Identifier: GPL-2.0
"""One-time addresses, from docs/ota-protocol.md: keys, addresses, and the packets and messages that carry them.

OtaPacket(udp_payload) and Access(udp_payload) dissect what they are given. Locators and HIDs are dotted text.
"""

import socket
import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from scapy.fields import ByteField, IntField, ShortField, X3BytesField
from scapy.layers.inet import UDP
from scapy.packet import Packet, bind_layers

from .layers import _bytes, _enum, _layout
from .primitives import Refused, decipher, encipher, kdf, require

OTA_PORT, ACCESS_PORT = 4678, 4679
DAY, LIFETIME, USE, SKEW = 86400, 180, 120, 300
ADDRESS_SIZE, ERROR_SIZE, LEAST_PAYLOAD, MOST_PAYLOAD, BUNDLE = 36, 8, 32, 1024, 27
NO_ADDRESS = bytes(ADDRESS_SIZE)
CONTENTS = struct.Struct(">4sIIHQ")

Code = IntEnum("Code", "UNREACHABLE TOO_BIG")
Type = IntEnum("Type", "PACKET ADDRESSES CERTIFICATE")


class OtaPacket(Packet):
    fields_desc = _layout(
        ByteField("version", 1), X3BytesField("zero", 0), _bytes("destination", ADDRESS_SIZE),
        _bytes("source", ADDRESS_SIZE),
    )


class OtaError(Packet):
    fields_desc = _layout(
        _enum("code", Code.UNREACHABLE), ByteField("zero", 0), ShortField("mtu", 0), IntField("zero2", 0),
    )


class Access(Packet):
    fields_desc = _layout(
        ByteField("version", 1), _enum("type", Type.PACKET), ShortField("zero", 0), IntField("fid", 0),
    )


class AccessPacket(Packet):
    fields_desc = _layout(_bytes("destination", ADDRESS_SIZE), _bytes("source", ADDRESS_SIZE))


class AccessAddresses(Packet):
    fields_desc = _layout(_bytes("tag", 8), ByteField("count", 1), X3BytesField("zero", 0))


bind_layers(UDP, OtaPacket, sport=OTA_PORT, dport=OTA_PORT)
bind_layers(UDP, Access, sport=ACCESS_PORT, dport=ACCESS_PORT)
bind_layers(Access, AccessPacket, type=Type.PACKET)
bind_layers(Access, AccessAddresses, type=Type.ADDRESSES)


def day_key(chain: bytes, day: int) -> bytes:
    return kdf(b"hornet-v1 ota key", chain, day.to_bytes(4), 32)


def next_chain(chain: bytes, day: int) -> bytes:
    return kdf(b"hornet-v1 ota chain", chain, day.to_bytes(4), 32)


class Contents(NamedTuple):
    hid: str
    fid: int
    expiry: int
    issuer: int = 0
    counter: int = 0

    def __bytes__(self) -> bytes:
        return CONTENTS.pack(socket.inet_aton(self.hid), *self[1:])


def locator_of(address: bytes) -> str:
    return socket.inet_ntoa(address[:4])


def plain_address(locator: str, key: bytes, contents: Contents) -> bytes:
    return socket.inet_aton(locator) + encipher(key, bytes(contents) + bytes(10))


def bare_address(locator: str, key: bytes, contents: Contents) -> bytes:
    return socket.inet_aton(locator) + encipher(key, bytes(contents) + bytes(6)) + bytes(4)


def is_bare(address: bytes) -> bool:
    return not any(address[-4:])


def veil(cover: str, key: bytes, bare: bytes) -> bytes:
    return socket.inet_aton(cover) + encipher(key, bare[4:])


def unveil(locator: str, key: bytes, veiled: bytes) -> bytes:
    bare = socket.inet_aton(locator) + decipher(key, veiled[4:])
    require(is_bare(bare), "address")
    return bare


def open_address(keys: Iterable[bytes], address: bytes) -> Contents:
    """A plain or a bare one. Its locator and expiry are the caller's to check."""
    for key in keys:
        plain = decipher(key, address[4:-4] if is_bare(address) else address[4:])
        if not any(plain[CONTENTS.size :]):
            hid, *numbers = CONTENTS.unpack_from(plain)
            return Contents(socket.inet_ntoa(hid), *numbers)
    raise Refused("address")


def addresses_in(data: bytes) -> list[bytes]:
    require(len(data) % ADDRESS_SIZE == 0, "malformed")
    return [data[at : at + ADDRESS_SIZE] for at in range(0, len(data), ADDRESS_SIZE)]


def error(code: int, mtu: int = 0) -> bytes:
    return bytes(OtaError(code=code, mtu=mtu))


def _head(kind: int, fid: int) -> bytes:
    return bytes([1, kind, 0, 0]) + fid.to_bytes(4)


class Parcel(NamedTuple):
    """What a packet carries from host to host. As bytes it is a packet between routers."""

    destination: bytes
    source: bytes
    payload: bytes

    def __bytes__(self) -> bytes:
        return b"\1\0\0\0" + b"".join(self)

    def message(self, fid: int) -> bytes:
        return _head(Type.PACKET, fid) + b"".join(self)

    @property
    def is_error(self) -> bool:
        return len(self.payload) == ERROR_SIZE


def _parcel(data: bytes) -> Parcel:
    parcel = Parcel(data[:ADDRESS_SIZE], data[ADDRESS_SIZE : 2 * ADDRESS_SIZE], data[2 * ADDRESS_SIZE :])
    require(parcel.is_error or LEAST_PAYLOAD <= len(parcel.payload) <= MOST_PAYLOAD, "malformed")
    return parcel


def parse_packet(data: bytes) -> Parcel:
    require(data[:4] == b"\1\0\0\0", "malformed")
    return _parcel(data[4:])


class Addresses(NamedTuple):
    """A request or, with addresses, its answer."""

    tag: bytes
    number: int
    addresses: tuple[bytes, ...] = ()

    def message(self, fid: int) -> bytes:
        return _head(Type.ADDRESSES, fid) + self.tag + bytes([self.number, 0, 0, 0]) + b"".join(self.addresses)


class Certify(NamedTuple):
    """A host's key, or the router's certificate for it."""

    data: bytes

    def message(self, fid: int) -> bytes:
        return _head(Type.CERTIFICATE, fid) + self.data


def parse_message(data: bytes, from_host: bool) -> tuple[int, Parcel | Addresses | Certify]:
    """Its FID, and the rest."""
    require(len(data) >= 8 and data[0] == 1 and not any(data[2:4]), "malformed")
    kind, fid, rest = data[1], int.from_bytes(data[4:8]), data[8:]
    if kind == Type.PACKET:
        parcel = _parcel(rest)
        require(not (from_host and parcel.is_error), "malformed")
        return fid, parcel
    if kind == Type.ADDRESSES:
        require(len(rest) >= 12 and 1 <= rest[8] <= BUNDLE and not any(rest[9:12]), "malformed")
        addresses = tuple(addresses_in(rest[12:]))
        require(len(addresses) == (0 if from_host else rest[8]), "malformed")
        return fid, Addresses(rest[:8], rest[8], addresses)
    require(kind == Type.CERTIFICATE and len(rest) == (32 if from_host else 276), "malformed")
    return fid, Certify(rest)
