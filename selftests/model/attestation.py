# SPDX-License-Identifier: GPL-2.0
"""The trust list and the messages of docs/attestation-protocol.md, and a TPM's part in them done in software."""

import hashlib
import hmac
import struct
from collections.abc import Sequence
from typing import NamedTuple, Self

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from .primitives import Refused

MAKER, IMAGE, FIRMWARE, REVOKED = range(1, 5)
PREAMBLE = bytes([1, 1])
REGISTERS = 0, 2, 4, 11, 12, 13
GENERATED, QUOTE, SHA256, ECDSA = 0xFF544347, 0x8018, 0x0B, 0x18
AK_ATTRIBUTES = 0x00050472


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def field(data: bytes) -> bytes:
    return len(data).to_bytes(2, "big") + data


class Reader:
    def __init__(self, data: bytes, start: bytes = b"") -> None:
        self.left = data
        if self.take(len(start)) != start:
            raise Refused("another format")

    def take(self, size: int) -> bytes:
        if size > len(self.left):
            raise Refused("cut short")
        taken, self.left = self.left[:size], self.left[size:]
        return taken

    def field(self) -> bytes:
        return self.take(int.from_bytes(self.take(2), "big"))

    def end(self) -> None:
        if self.left:
            raise Refused("too long")


def trust_list(network: ed25519.Ed25519PrivateKey, items: Sequence[tuple[int, bytes]]) -> bytes:
    body = struct.pack(">BBxxI", 1, 0, 1) + network.public_key().public_bytes_raw()
    body += b"".join(bytes([kind]) + field(value) for kind, value in items)
    return body + network.sign(b"hornet-v1 trust" + sha256(body))


class Offer(NamedTuple):
    key: bytes
    certificates: Sequence[bytes]

    @classmethod
    def parse(cls, data: bytes) -> Self:
        reader = Reader(data, PREAMBLE)
        key, certificates = reader.field(), [reader.field()]
        while reader.left:
            certificates.append(reader.field())
        return cls(key, certificates)

    def pack(self) -> bytes:
        return PREAMBLE + b"".join(map(field, (self.key, *self.certificates)))


class Challenge(NamedTuple):
    head: bytes
    credential: bytes
    seed: bytes

    @classmethod
    def parse(cls, data: bytes) -> Self:
        reader = Reader(data, PREAMBLE)
        challenge = cls(reader.take(56), reader.field(), reader.field())
        reader.end()
        return challenge

    def pack(self) -> bytes:
        return PREAMBLE + self.head + field(self.credential) + field(self.seed)

    def open(self, ek: rsa.RSAPrivateKey, key: bytes) -> bytes:
        """The secret, as TPM2_ActivateCredential finds it."""
        seed = ek.decrypt(self.seed, padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), b"IDENTITY\0"))

        def kdfa(label: bytes, context: bytes, size: int) -> bytes:
            message = struct.pack(">I", 1) + label + b"\0" + context + struct.pack(">I", 8 * size)
            return hmac.digest(seed, message, "sha256")[:size]

        name, reader = struct.pack(">H", SHA256) + sha256(key), Reader(self.credential)
        if reader.field() != hmac.digest(kdfa(b"INTEGRITY", b"", 32), reader.left + name, "sha256"):
            raise Refused("for another key")
        cipher = Cipher(algorithms.AES(kdfa(b"STORAGE", name, 16)), modes.CFB(bytes(16)))
        return Reader(cipher.decryptor().update(reader.left)).field()


class Evidence(NamedTuple):
    offer: bytes
    head: bytes
    secret: bytes
    claims: bytes
    registers: bytes
    quote: bytes = b""
    signature: bytes = b""

    @classmethod
    def parse(cls, data: bytes) -> Self:
        reader = Reader(data, PREAMBLE)
        offer, head, secret, claims, registers = reader.field(), *map(reader.take, (56, 32, 208, 192))
        evidence = cls(offer, head, secret, claims, registers, reader.field(), reader.field())
        reader.end()
        return evidence

    def pack(self) -> bytes:
        fixed = self.head + self.secret + self.claims + self.registers
        return PREAMBLE + field(self.offer) + fixed + field(self.quote) + field(self.signature)

    def extra_data(self) -> bytes:
        return sha256(b"hornet-v1 quote" + self.head + self.secret + self.claims)

    def measurements(self) -> tuple[bytes, bytes]:
        """Of the firmware and the image."""
        return sha256(self.registers[:64]), sha256(self.registers[64:])

    def signed(self, ak: ec.EllipticCurvePrivateKey, magic: int = GENERATED, kind: int = QUOTE) -> Self:
        """With a quote, as TPM2_Quote makes it. The signer's name, the clock and the counters are left empty."""
        quote = struct.pack(">IH", magic, kind) + field(b"") + field(self.extra_data()) + bytes(25)
        quote += selection(REGISTERS) + field(sha256(self.registers))
        pair = utils.decode_dss_signature(ak.sign(quote, ec.ECDSA(hashes.SHA256())))
        signature = struct.pack(">HH", ECDSA, SHA256) + b"".join(field(half.to_bytes(32, "big")) for half in pair)
        return self._replace(quote=quote, signature=signature)


def selection(registers: Sequence[int]) -> bytes:
    return struct.pack(">IHB", 1, SHA256, 3) + sum(1 << register for register in registers).to_bytes(3, "little")


def public_area(x: bytes = b"", y: bytes = b"", attributes: int = AK_ATTRIBUTES) -> bytes:
    """An attestation key's TPMT_PUBLIC or, with no point, its template."""
    ecc, null, p256 = 0x23, 0x10, 3
    return struct.pack(">HHIH5H", ecc, SHA256, attributes, 0, null, ECDSA, SHA256, p256, null) + field(x) + field(y)


def point_of(area: bytes) -> tuple[bytes, bytes]:
    reader = Reader(area, public_area()[:-4])
    return reader.field(), reader.field()
