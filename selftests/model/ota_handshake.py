# SPDX-License-Identifier: GPL-2.0
"""Certificates for one-time addresses, and the handshake that begins a flow."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from scapy.fields import LongField, ShortField, XByteField
from scapy.packet import Packet

from .descriptor import CERTIFICATE_LABEL
from .layers import _bytes, _enum, _layout
from .noise import Handshake
from .ota import ADDRESS_SIZE, BUNDLE, SKEW, addresses_in, locator_of
from .primitives import Refused, require, split
from .signing import Key, verified

LABEL = b"hornet-v1 ota certificate"
CERTIFICATE_SIZE, FIRST_ADDRESSES = 276, 18
FLAG_PAD, FLAG_CERTIFICATE, FLAG_KNOWN = 0x01, 0x02, 0x02

Status = IntEnum("Status", {"ACCEPTED": 0, "REFUSED": 1, "BUSY": 2, "UNCERTIFIED": 4, "CLOCK": 5})
# Each is a key, and a locator that it may speak for.
Anchors = Collection[tuple[bytes, str]]


class Call(Packet):
    """What Noise 1 carries."""

    fields_desc = _layout(
        XByteField("flags", 0), _bytes("pad", 1), ShortField("port", 0), _bytes("token", 16), LongField("clock", 0),
        _bytes("certificate", CERTIFICATE_SIZE), _bytes("addresses", FIRST_ADDRESSES * ADDRESS_SIZE),
        _bytes("pad2", 24),
    )


class Reply(Packet):
    """What Noise 2 carries."""

    fields_desc = _layout(
        _enum("status", Status.ACCEPTED), XByteField("flags", 0), _bytes("pad", 2),
        _bytes("addresses", BUNDLE * ADDRESS_SIZE),
    )


class Certified(NamedTuple):
    address: bytes
    key: bytes


def certify(anchor: Key, signing: Key, until: int, subject: Certified, expires: int) -> bytes:
    """until is when the signing key's own certificate expires."""
    first = anchor.signed(CERTIFICATE_LABEL, anchor.public + signing.public + until.to_bytes(8))
    return signing.signed(LABEL, first + subject.address + subject.key + expires.to_bytes(8))


def believe(certificate: bytes, anchors: Anchors, now: int) -> Certified:
    require(len(certificate) == CERTIFICATE_SIZE, "bad size")
    anchor, signing, until, _, address, key, expires, _ = split(certificate, 32, 32, 8, 64, ADDRESS_SIZE, 32, 8)
    require((anchor, locator_of(address)) in anchors, "untrusted")
    verified(anchor, CERTIFICATE_LABEL, certificate[:136])
    verified(signing, LABEL, certificate)
    require(now < min(int.from_bytes(until), int.from_bytes(expires)), "expired")
    return Certified(address, key)


def prologue(identity: bytes, address: bytes) -> bytes:
    return b"hornet-v1 ota" + identity + address


def _pinned(data: bytes, locator: str) -> list[bytes]:
    addresses = addresses_in(data)
    require(all(locator_of(address) == locator for address in addresses), "an address of a third party")
    return addresses


class Caller:
    """The source's side. noise.keys() has its keys once it has read the reply."""

    def __init__(self, identity: bytes, listener: Certified, ephemeral: bytes) -> None:
        self.listener = listener
        self.noise = Handshake("NK", prologue(identity, listener.address), ephemeral, remote=listener.key)

    def call(self, port: int, token: bytes, now: int, addresses: Sequence[bytes], certificate: bytes = b"",
             padded: bool = False) -> bytes:
        return self.noise.write(bytes(Call(
            flags=FLAG_PAD * padded | FLAG_CERTIFICATE * bool(certificate), port=port, token=token, clock=now,
            certificate=certificate or bytes(CERTIFICATE_SIZE), addresses=b"".join(addresses),
        )))

    def read(self, payload: bytes) -> tuple[Reply, list[bytes]]:
        reply = Reply(self.noise.read(payload))
        return reply, [] if reply.status else _pinned(reply.addresses, locator_of(self.listener.address))


class Callee:
    """The listener's side of one handshake. Its reply goes to addresses[0]."""

    def __init__(self, identity: bytes, address: bytes, secret: bytes, ephemeral: bytes, payload: bytes) -> None:
        self.noise = Handshake("NK", prologue(identity, address), ephemeral, static=secret)
        self.call = Call(self.noise.read(payload))
        self.addresses = _pinned(self.call.addresses, locator_of(self.call.addresses))

    def is_certified(self, anchors: Anchors, now: int) -> bool:
        with suppress(Refused):
            require(self.call.flags & FLAG_CERTIFICATE, "there is none")
            return believe(self.call.certificate, anchors, now) == (self.addresses[0], self.noise.remote["e"])
        return False

    def is_timely(self, now: int) -> bool:
        return bool(abs(self.call.clock - now) <= SKEW)

    def accept(self, addresses: Sequence[bytes], known: bool = False, padded: bool = False) -> bytes:
        flags = FLAG_PAD * padded | self.call.flags & FLAG_PAD | FLAG_KNOWN * known
        return self.noise.write(bytes(Reply(flags=flags, addresses=b"".join(addresses))))

    def refuse(self, status: int) -> bytes:
        return self.noise.write(bytes(Reply(status=status)))
