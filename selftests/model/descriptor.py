# SPDX-License-Identifier: GPL-2.0
"""Signed descriptors."""

import base64
import binascii
import ipaddress
import re
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from .names import node_id
from .primitives import Refused, require, split
from .setup import Destination
from .sphinx import Hop

BEGIN, END = "-----BEGIN HORNET DESCRIPTOR-----", "-----END HORNET DESCRIPTOR-----"
CERTIFICATE_LABEL, DESCRIPTOR_LABEL = b"hornet-v1 certificate", b"hornet-v1 descriptor"
FORMAT, MAX_SIZE = b"\1", 4096
RELAY, SERVER, CIRCUITS = 0x01, 0x02, 0x04
ONION_KEY = struct.Struct(">IQQ32s")

Field = IntEnum("Field", "VALIDITY VERSIONS ROLES LINK_KEY NOISE_KEY ENDPOINT ONION_KEY NICKNAME FAMILY IPSEC")

# What a value must match, and the least and most of them.
RULES = {
    Field.VALIDITY: (rb".{16}", 1, 1),
    Field.VERSIONS: (rb".+", 1, 1),
    Field.ROLES: (rb".{4}", 1, 1),
    Field.LINK_KEY: (rb".{32}", 1, 1),
    Field.NOISE_KEY: (rb".{32}", 1, 1),
    Field.ENDPOINT: (rb".{6}|.{18}", 1, 4),
    Field.ONION_KEY: (rb".{52}", 1, 8),
    Field.NICKNAME: (rb"[\w-]{1,32}", 0, 1),
    Field.FAMILY: (rb"[\w-]{1,32}", 0, 1),
    Field.IPSEC: (rb"(?!\x00\x00).{34}", 0, 1),
}


def signing_public(seed: bytes) -> bytes:
    return Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw()


def _signed(seed: bytes, label: bytes, data: bytes) -> bytes:
    return data + Ed25519PrivateKey.from_private_bytes(seed).sign(label + data)


def _verify(key: bytes, label: bytes, signed: bytes) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signed[-64:], label + signed[:-64])
    except InvalidSignature as error:
        raise Refused("wrong signature") from error


class OnionKey(NamedTuple):
    id: int
    start: int
    until: int
    public: bytes


class Ipsec(NamedTuple):
    circuit_port: int
    public: bytes


@dataclass
class Descriptor:
    identity: bytes
    certified_until: int
    published: int
    expires: int
    roles: int
    link_key: bytes
    noise_key: bytes
    endpoints: list[tuple[str, int]]
    onion_keys: list[OnionKey]
    nickname: str = ""
    family: str = ""
    versions: bytes = b"\1"
    ipsec: Ipsec | None = None

    @property
    def node_id(self) -> bytes:
        return node_id(self.link_key)

    def hop(self, now: int) -> Hop:
        require(self.published <= now < min(self.expires, self.certified_until), "descriptor not valid now")
        keys = [key for key in self.onion_keys if key.start <= now < key.until]
        require(keys, "no onion key for now")
        key = max(keys, key=lambda key: key.start)
        return Hop(self.node_id, key.id, key.public)

    def destination(self, now: int) -> Destination:
        return Destination(self.hop(now), self.identity, self.noise_key)

    def fields(self) -> list[tuple[int, bytes]]:
        names = (Field.NICKNAME, self.nickname), (Field.FAMILY, self.family)
        return [
            (Field.VALIDITY, self.published.to_bytes(8) + self.expires.to_bytes(8)),
            (Field.VERSIONS, self.versions),
            (Field.ROLES, self.roles.to_bytes(4)),
            (Field.LINK_KEY, self.link_key),
            (Field.NOISE_KEY, self.noise_key),
            *((Field.ENDPOINT, port.to_bytes(2) + ipaddress.ip_address(host).packed) for host, port in self.endpoints),
            *((Field.ONION_KEY, ONION_KEY.pack(*key)) for key in self.onion_keys),
            *((kind, name.encode()) for kind, name in names if name),
            *([(Field.IPSEC, self.ipsec.circuit_port.to_bytes(2) + self.ipsec.public)] if self.ipsec else []),
        ]

    def sign(self, identity_seed: bytes, signing_seed: bytes, extra: tuple[tuple[int, bytes], ...] = ()) -> bytes:
        certified = self.identity + signing_public(signing_seed) + self.certified_until.to_bytes(8)
        data = FORMAT + _signed(identity_seed, CERTIFICATE_LABEL, certified)
        for kind, value in (*self.fields(), *extra):
            data += kind.to_bytes(2) + len(value).to_bytes(2) + value
        return _signed(signing_seed, DESCRIPTOR_LABEL, data)


def parse(data: bytes) -> Descriptor:
    require(1 + 136 + 64 <= len(data) <= MAX_SIZE and data[:1] == FORMAT, "bad size or format")
    certificate, rest = data[1:137], data[137:-64]
    identity, signing_key, certified_until, _ = split(certificate, 32, 32, 8)
    _verify(identity, CERTIFICATE_LABEL, certificate)
    _verify(signing_key, DESCRIPTOR_LABEL, data)

    values: dict[int, list[bytes]] = {kind: [] for kind in Field}
    while rest:
        end = 4 + int.from_bytes(rest[2:4])
        require(end <= len(rest), "field cut short")
        values.setdefault(int.from_bytes(rest[:2]), []).append(rest[4:end])
        rest = rest[end:]
    for kind, (pattern, least, most) in RULES.items():
        require(least <= len(values[kind]) <= most, f"wrong number of {kind.name}")
        require(all(re.fullmatch(pattern, value, re.DOTALL) for value in values[kind]), f"bad {kind.name}")

    only = {kind: b"".join(values[kind]) for kind in Field}
    return Descriptor(
        identity, int.from_bytes(certified_until), int.from_bytes(only[Field.VALIDITY][:8]),
        int.from_bytes(only[Field.VALIDITY][8:]), int.from_bytes(only[Field.ROLES]), only[Field.LINK_KEY],
        only[Field.NOISE_KEY],
        [(str(ipaddress.ip_address(value[2:])), int.from_bytes(value[:2])) for value in values[Field.ENDPOINT]],
        [OnionKey(*ONION_KEY.unpack(value)) for value in values[Field.ONION_KEY]],
        only[Field.NICKNAME].decode(), only[Field.FAMILY].decode(), only[Field.VERSIONS],
        next((Ipsec(int.from_bytes(value[:2]), value[2:]) for value in values[Field.IPSEC]), None),
    )


def armour(data: bytes) -> str:
    return "\n".join([BEGIN, *re.findall(".{1,64}", base64.b64encode(data).decode()), END, ""])


def unarmour(text: str) -> bytes:
    encoded, end, _ = text.partition(BEGIN)[2].partition(END)
    require(end, "no descriptor")
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except binascii.Error as error:
        raise Refused("bad base64") from error
