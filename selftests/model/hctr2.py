# SPDX-License-Identifier: GPL-2.0
"""HCTR2 (Crowley, Huckleberry and Biggers, IACR ePrint 2021/1441), with its parts XCTR and POLYVAL.

POLYVAL works on "spread" integers, which give each coefficient a byte. An ordinary product of two of them sums at
most 128 ones in a byte, so nothing carries and each byte's lowest bit is the carry-less product's coefficient.
"""

import functools
import operator

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

BLOCK = 16
LOWEST_BITS = int.from_bytes(b"\1" * 256)
LOW_HALF = int.from_bytes(b"\1" * 64)
MODULUS = sum(1 << 8 * power for power in (128, 127, 126, 121, 0))
TO_BYTES = bytes.maketrans(b"01", b"\0\1")
TO_DIGITS = bytes.maketrans(b"\0\1", b"01")


def xor(a: bytes, b: bytes) -> bytes:
    if len(a) != len(b):
        raise ValueError(f"xor of {len(a)} and {len(b)} bytes")
    return (int.from_bytes(a) ^ int.from_bytes(b)).to_bytes(len(a))


def _spread(data: bytes) -> list[int]:
    """The blocks of data, last first."""
    bits = f"{int.from_bytes(data, 'little'):0{8 * len(data)}b}".encode().translate(TO_BYTES)
    return [int.from_bytes(bits[at : at + 128]) for at in range(0, 8 * len(data), 128)]


def _reduce(product: int) -> int:
    """Divide by x^128, 64 powers at a time: the modulus is 1 modulo x^64."""
    for _ in range(2):
        product = (product ^ (product & LOW_HALF) * MODULUS) >> 8 * 64
    return product & LOWEST_BITS


class Polyval:
    def __init__(self, key: bytes) -> None:
        self._powers = _spread(key)

    def __call__(self, message: bytes) -> bytes:
        blocks, powers = _spread(message), self._powers
        if len(powers) < len(blocks):
            # Grow a copy, since threads share cached ciphers.
            powers = powers.copy()
            while len(powers) < len(blocks):
                powers.append(_reduce(powers[-1] * powers[0]))
            self._powers = powers
        total = _reduce(functools.reduce(operator.xor, map(operator.mul, blocks, powers), 0))
        return int(total.to_bytes(128).translate(TO_DIGITS), 2).to_bytes(BLOCK, "little")


@functools.cache
def _counters(blocks: int) -> bytes:
    return b"".join((index + 1).to_bytes(BLOCK, "little") for index in range(blocks))


class Hctr2:
    def __init__(self, key: bytes) -> None:
        self._aes = Cipher(algorithms.AES(key), modes.ECB())
        derived = self._aes.encryptor().update(bytes(BLOCK) + _counters(1))
        self._polyval, self._mask = Polyval(derived[:BLOCK]), derived[BLOCK:]

    def xctr(self, nonce: bytes, data: bytes) -> bytes:
        blocks = -(-len(data) // BLOCK)
        return xor(data, self._aes.encryptor().update(xor(nonce * blocks, _counters(blocks)))[: len(data)])

    def _hash(self, tweak: bytes, data: bytes) -> bytes:
        ragged = len(data) % BLOCK != 0
        start = (16 * len(tweak) + 2 + ragged).to_bytes(BLOCK, "little") + tweak + bytes(-len(tweak) % BLOCK)
        if ragged:
            data += b"\1" + bytes(-(len(data) + 1) % BLOCK)
        return self._polyval(start + data)

    def _apply(self, data: bytes, tweak: bytes, inverse: bool) -> bytes:
        before = xor(data[:BLOCK], self._hash(tweak, data[BLOCK:]))
        after = (self._aes.decryptor() if inverse else self._aes.encryptor()).update(before)
        rest = self.xctr(xor(xor(before, after), self._mask), data[BLOCK:])
        return xor(after, self._hash(tweak, rest)) + rest

    def encrypt(self, data: bytes, tweak: bytes = b"") -> bytes:
        return self._apply(data, tweak, False)

    def decrypt(self, data: bytes, tweak: bytes = b"") -> bytes:
        return self._apply(data, tweak, True)
