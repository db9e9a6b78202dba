# SPDX-License-Identifier: GPL-2.0
"""The protocol's primitives and its rules for time."""

import functools
import hashlib
import hmac
from collections.abc import Callable, Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .hctr2 import Hctr2, xor

Random = Callable[[int], bytes]
BASE_POINT = b"\x09" + bytes(31)
ZERO_NONCE = bytes(12)
GRID, MAX_AHEAD = 60, 300

_hctr2 = functools.lru_cache(maxsize=256)(Hctr2)


class Refused(Exception):
    """Bytes that the protocol says to drop."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refused(reason)


def split(data: bytes, *sizes: int) -> list[bytes]:
    """Pieces of the given sizes, and then the rest if there is any."""
    pieces = []
    for size in sizes:
        pieces.append(data[:size])
        data = data[size:]
    return [*pieces, data] if data else pieces


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def dh(secret: bytes, point: bytes = BASE_POINT) -> bytes:
    try:
        return X25519PrivateKey.from_private_bytes(secret).exchange(X25519PublicKey.from_public_bytes(point))
    except ValueError as error:
        raise Refused("X25519 gave zero") from error


def kdf(label: bytes, secret: bytes, info: bytes, size: int) -> bytes:
    key, block, output = hmac.digest(label, secret, "sha256"), b"", b""
    while len(output) < size:
        block = hmac.digest(key, block + info + bytes([len(output) // 32 + 1]), "sha256")
        output += block
    return output[:size]


def mac(key: bytes, message: bytes) -> bytes:
    return hmac.digest(key, message, "sha256")[:16]


def encipher(key: bytes, data: bytes, tweak: bytes = b"") -> bytes:
    return _hctr2(key).encrypt(data, tweak)


def decipher(key: bytes, data: bytes, tweak: bytes = b"") -> bytes:
    return _hctr2(key).decrypt(data, tweak)


def undo_layers(keys: Sequence[bytes], data: bytes) -> bytes:
    """The inverse of what hops with these keys do, in the order that they are travelled."""
    for key in reversed(keys):
        data = decipher(key, data)
    return data


def seal(key: bytes, associated: bytes, message: bytes) -> tuple[bytes, bytes]:
    sealed = AESGCM(key).encrypt(ZERO_NONCE, message, associated)
    return sealed[:-16], sealed[-16:]


def unseal(key: bytes, associated: bytes, ciphertext: bytes, tag: bytes) -> bytes:
    try:
        return AESGCM(key).decrypt(ZERO_NONCE, ciphertext + tag, associated)
    except InvalidTag as error:
        raise Refused("wrong tag") from error


def stream(key: bytes) -> bytes:
    """As much of the key stream as any step uses."""
    return seal(key, b"", bytes(384))[0]


def last_plaintext(keys: Sequence[bytes], start: bytes, size: int, random: Random) -> bytes:
    """What the last of the hops finds in a beta of this size: start, random bytes, then the others' filler."""
    filler = b""
    for key in keys[:-1]:
        filler = xor(filler + bytes(48), stream(key)[size - len(filler) : size + 48])
    return start + random(size - len(start) - len(filler)) + xor(filler, stream(keys[-1])[size - len(filler) : size])


def expiry_at(now: int) -> int:
    return now - now % GRID + 180


def check_expiry(expiry: int, now: int) -> None:
    require(expiry % GRID == 0 and now < expiry <= now + MAX_AHEAD, "bad expiry")
