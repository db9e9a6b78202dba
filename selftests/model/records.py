# SPDX-License-Identifier: GPL-2.0
"""The records of hidden services, of names and of listeners."""

import hashlib
import struct
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from nacl.bindings import crypto_scalarmult_ed25519_noclamp

from .descriptor import CERTIFICATE_LABEL
from .hctr2 import xor
from .primitives import dh, kdf, require, split
from .signing import Key, Reader, box, unbox, valid, verified

DESCRIPTOR, SERVICE, NAME, LISTENER = 1, 2, 3, 4
MAX_SIZE, SERVICE_LIFETIME, NAME_LIFETIME = 4096, 600, 90 * 86400
LABEL, CLAIM_LABEL = b"hornet-v1 record", b"hornet-v1 name claim"
HEAD = struct.Struct(">B3s32s32sQQ")
NOTE = struct.Struct(">32s336s32sIB3x")
ORDER = 2**252 + 27742317777372353535851937790883648493


@dataclass(frozen=True)
class Record:
    kind: int
    index: bytes
    owner: bytes
    revision: int
    expires: int
    payload: bytes = b""

    @property
    def head(self) -> bytes:
        return HEAD.pack(self.kind, b"", self.index, self.owner, self.revision, self.expires)

    def sign(self, owner: Key) -> bytes:
        return owner.signed(LABEL, self.head + self.payload)

    @classmethod
    def parse(cls, data: bytes) -> Self:
        kind, zero, index, owner, revision, expires = HEAD.unpack(Reader(data).take(HEAD.size))
        require(zero == bytes(3) and HEAD.size + 64 <= len(data) <= MAX_SIZE, "no record")
        return cls(kind, index, owner, revision, expires, verified(owner, LABEL, data)[HEAD.size :])


class Note(NamedTuple):
    point: bytes
    ahdr: bytes
    noise_key: bytes
    expiry: int
    bits: int


def blinded_key(identity: bytes, time: int) -> bytes:
    wide = hashlib.sha512(b"hornet-v1 blind" + identity + (time // 86400).to_bytes(8)).digest()
    return crypto_scalarmult_ed25519_noclamp((int.from_bytes(wide, "little") % ORDER).to_bytes(32, "little"), identity)


def _open_service(record: Record, identity: bytes) -> tuple[bytes, Reader]:
    require(record.kind == SERVICE and record.index == record.owner, "no service's record")
    reader = Reader(unbox(kdf(b"hornet-v1 service", identity, record.index, 32), record.payload))
    return reader.take(40 + 3 * NOTE.size), reader


def passes(record: Record, identity: bytes) -> list[bytes]:
    reader = _open_service(record, identity)[1]
    return [reader.take(32) for _ in range(reader.left // 32)][1:]


def notes(record: Record, identity: bytes, client_secret: bytes | None = None) -> list[Note]:
    sealed, reader = _open_service(record, identity)
    access = bytes(16)
    if reader.left and client_secret:
        ephemeral = reader.take(32)
        mask = kdf(b"hornet-v1 pass", dh(client_secret, ephemeral), ephemeral, 32)
        found = [xor(item, mask)[16:] for item in passes(record, identity) if item[:16] == mask[:16]]
        require(found, "no pass")
        access = found[0]
    plain = unbox(kdf(b"hornet-v1 notes", access, record.index, 32), sealed)
    return [Note(*fields) for fields in NOTE.iter_unpack(plain) if any(fields[0])]


def name_index(name: str, network: bytes) -> bytes:
    return kdf(b"hornet-v1 name index", name.encode(), network, 32)


def _name_key(name: str, network: bytes) -> bytes:
    return kdf(b"hornet-v1 name key", name.encode(), network, 32)


def name_record(name: str, network: bytes, owner: Key, identity: Key | None, revision: int, expires: int) -> bytes:
    """Without an identity, it releases the name."""
    record = Record(NAME, name_index(name, network), owner.public, revision, expires)
    if identity:
        signer = Key()
        certificate = identity.signed(CERTIFICATE_LABEL, identity.public + signer.public + expires.to_bytes(8))
        claim = certificate + signer.sign(CLAIM_LABEL, record.head)
        record = replace(record, payload=box(_name_key(name, network), claim))
    return record.sign(owner)


def name_holder(record: Record, name: str, network: bytes, now: int) -> bytes:
    require(record.kind == NAME and record.index == name_index(name, network) and now < record.expires, "another's")
    certificate, signature = split(unbox(_name_key(name, network), record.payload), 136)
    identity, signer, until = split(verified(certificate[:32], CERTIFICATE_LABEL, certificate), 32, 32, 8)
    require(now < int.from_bytes(until) and valid(signer, CLAIM_LABEL, record.head, signature), "wrong claim")
    return identity


def listener_record(identity: Key, signer: Key, until: int, certificate: bytes, revision: int, expires: int) -> bytes:
    """The signing key is good `until` then. With an empty certificate, it withdraws the address."""
    signing = identity.signed(CERTIFICATE_LABEL, identity.public + signer.public + until.to_bytes(8))
    return Record(LISTENER, identity.public, signer.public, revision, expires, signing + certificate).sign(signer)


def listener_certificate(record: Record, identity: bytes, now: int) -> bytes:
    """That of its address, which is yet to be checked, or nothing if it is withdrawn."""
    require(record.kind == LISTENER and len(record.payload) in (136, 136 + 276), "no listener's record")
    signing, certificate = record.payload[:136], record.payload[136:]
    named, signer, until = split(verified(identity, CERTIFICATE_LABEL, signing), 32, 32, 8)
    require(named == identity == record.index and signer == record.owner, "another's")
    require(now < min(record.expires, int.from_bytes(until)), "expired")
    ends = [int.from_bytes(certificate[at : at + 8]) for at in (64, 204)]
    require(not certificate or record.expires <= min(ends), "it outlasts its certificate")
    return certificate
