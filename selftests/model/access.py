# SPDX-License-Identifier: GPL-2.0
"""The two proofs that come with requests to an authority."""

import hashlib
import os

from .primitives import dh, kdf, require, sha256
from .signing import Key, x25519_form

PORT = 4680
MEMBER, WORK, WORK_BITS = "Hornet-Member", "Hornet-Work", "Hornet-Work-Bits"
BITS_GET, BITS_POST, BITS_NAME = 8, 16, 20


def request_digest(authority: bytes, path: str, body: bytes) -> bytes:
    return sha256(b"hornet-v1 request" + authority + path.encode() + b"\0" + body)


def _derive(shared: bytes, public: bytes, digest: bytes) -> tuple[bytes, bytes]:
    keys = kdf(b"hornet-v1 member", shared, public + digest, 64)
    return public + keys[:32], keys[32:]


def prove(secret: bytes, authority: bytes, digest: bytes) -> tuple[bytes, bytes]:
    """The proof, and the answer key."""
    return _derive(dh(secret, x25519_form(authority)), dh(secret), digest)


def prover(proof: bytes, authority: Key, digest: bytes) -> bytes:
    """The key that a proof shows."""
    require(_derive(dh(authority.scalar, proof[:32]), proof[:32], digest)[0] == proof, "wrong mac")
    return proof[:32]


def work_in(stamp: bytes, digest: bytes) -> int:
    return 256 - int.from_bytes(sha256(digest + stamp)).bit_length()


def work(digest: bytes, time: int, bits: int) -> bytes:
    """A stamp. `time` is to be a multiple of 60."""
    start, limit, counter = time.to_bytes(8) + os.urandom(16), ((1 << 256 - bits) - 1).to_bytes(32), 0
    prefix, hasher = digest + start, hashlib.sha256
    while hasher(prefix + counter.to_bytes(8)).digest() > limit:
        counter += 1
    return start + counter.to_bytes(8)
