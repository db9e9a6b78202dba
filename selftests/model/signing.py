# SPDX-License-Identifier: GPL-2.0
"""The directory protocol's Sign and Box."""

import os
from dataclasses import dataclass, field
from functools import cached_property

from nacl.exceptions import CryptoError
from nacl.secret import SecretBox
from nacl.signing import SigningKey, VerifyKey

from .primitives import Refused, require


@dataclass(frozen=True)
class Key:
    seed: bytes = field(default_factory=lambda: os.urandom(32))

    @cached_property
    def public(self) -> bytes:
        return bytes(SigningKey(self.seed).verify_key)

    @cached_property
    def scalar(self) -> bytes:
        """The secret of its X25519 form."""
        return bytes(SigningKey(self.seed).to_curve25519_private_key())

    def sign(self, label: bytes, data: bytes) -> bytes:
        return SigningKey(self.seed).sign(label + data).signature

    def signed(self, label: bytes, data: bytes) -> bytes:
        return data + self.sign(label, data)


def x25519_form(public: bytes) -> bytes:
    return bytes(VerifyKey(public).to_curve25519_public_key())


def valid(public: bytes, label: bytes, data: bytes, signature: bytes) -> bool:
    try:
        VerifyKey(public).verify(label + data, signature)
    except CryptoError:
        return False
    return True


def verified(public: bytes, label: bytes, signed: bytes) -> bytes:
    """What comes before the signature."""
    require(valid(public, label, signed[:-64], signed[-64:]), "wrong signature")
    return signed[:-64]


def box(key: bytes, message: bytes) -> bytes:
    return bytes(SecretBox(key).encrypt(message))


def unbox(key: bytes, sealed: bytes) -> bytes:
    try:
        return SecretBox(key).decrypt(sealed)
    except CryptoError as error:
        raise Refused("the box does not open") from error


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    @property
    def left(self) -> int:
        return len(self.data) - self.at

    def take(self, size: int) -> bytes:
        require(size <= self.left, "cut short")
        self.at += size
        return self.data[self.at - size : self.at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))
