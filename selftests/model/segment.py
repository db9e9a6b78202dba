# SPDX-License-Identifier: GPL-2.0
"""Forwarding segments, and the payload that collects them during a setup."""

from collections.abc import Sequence

from .layers import Role, Segment
from .primitives import Refused, decipher, encipher, require, seal, unseal

KEPT = 288


def make_fs(sv: bytes, s: bytes, number: int, expiry: int, role: int, flags: int = 0) -> bytes:
    return encipher(sv, bytes(Segment(s=s, id=number, expiry=expiry, flags=flags, role=role)))


def open_fs(svs: Sequence[bytes], fs: bytes, flags: int = 0) -> Segment:
    """flags are those that an FS must have where this one was found."""
    for sv in svs:
        segment = Segment(decipher(sv, fs))
        if not any(segment.zero):
            require(segment.flags == flags and segment.role in list(Role), "bad action")
            return segment
    raise Refused("no SV opens the FS")


def add_fs(key: bytes, fs: bytes, payload: bytes) -> bytes:
    ciphertext, tag = seal(key, b"", fs + payload[:KEPT])
    return tag + ciphertext


def retrieve_fses(keys: Sequence[bytes], padding: bytes, payload: bytes) -> list[bytes]:
    # No FS reaches the last 48 bytes within seven hops, so a rehearsal with blank ones drops the same bytes.
    dropped, rehearsal = [], padding
    for key in keys:
        dropped.append(rehearsal[KEPT:])
        rehearsal = add_fs(key, bytes(32), rehearsal)
    fses: list[bytes] = []
    for key in reversed(keys):
        opened = unseal(key, b"", payload[16:], payload[:16])
        fses.insert(0, opened[:32])
        payload = opened[32:] + dropped.pop()
    require(payload == padding, "not the initial padding")
    return fses
