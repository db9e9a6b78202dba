# SPDX-License-Identifier: GPL-2.0
"""The anonymous header, and a hop's step for a data cell or an opening."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from .layers import DATA_CHDR, FLAG_CIRCUIT, OPENING_CHDR, OPENING_SIZE, Data, Opening, Segment
from .primitives import Random, encipher, last_plaintext, require, seal, stream, unseal
from .segment import open_fs

BETA_SIZE, MAX_HOPS = 288, 7


def body_key(s: bytes) -> bytes:
    return stream(s)[336:352]


def circuit_key(s: bytes) -> bytes:
    return stream(s)[352:368]


def make_ahdr(keys: Sequence[bytes], fses: Sequence[bytes], random: Random = os.urandom,
              chdr: bytes = DATA_CHDR) -> bytes:
    if not 1 <= len(keys) <= MAX_HOPS:
        raise ValueError(f"a path of {len(keys)} hops")
    ahdr = last_plaintext(keys, b"", BETA_SIZE, random)
    for s, fs in reversed(list(zip(keys, fses, strict=True))):
        beta, gamma = seal(s, chdr + fs, ahdr[:BETA_SIZE])
        ahdr = fs + gamma + beta
    return ahdr


def make_opening(keys: Sequence[bytes], fses: Sequence[bytes], random: Random = os.urandom) -> bytes:
    return OPENING_CHDR + make_ahdr(keys, fses, random, OPENING_CHDR)


def _next_ahdr(s: bytes, chdr: bytes, ahdr: Data | Opening) -> bytes:
    return unseal(s, chdr + ahdr.fs, ahdr.beta, ahdr.gamma) + stream(s)[BETA_SIZE:336]


class DataStep(NamedTuple):
    segment: Segment
    replay_tag: bytes
    cell: bytes


def data_step(svs: Sequence[bytes], cell: bytes) -> DataStep:
    """All of the step that needs no clock and no memory."""
    require(cell[:8] == DATA_CHDR, "bad CHDR")
    data = Data(cell[8:])
    segment = open_fs(svs, data.fs)
    ahdr = _next_ahdr(segment.s, DATA_CHDR, data)
    return DataStep(segment, data.gamma + data.body[:16], DATA_CHDR + ahdr + encipher(body_key(segment.s), data.body))


class OpeningStep(NamedTuple):
    segment: Segment
    gamma: bytes
    key: bytes
    opening: bytes


def opening_step(svs: Sequence[bytes], opening: bytes) -> OpeningStep:
    """All of the step that needs no clock and no memory."""
    require(len(opening) == OPENING_SIZE and opening[:8] == OPENING_CHDR, "bad CHDR")
    ahdr = Opening(opening[8:])
    segment = open_fs(svs, ahdr.fs, FLAG_CIRCUIT)
    return OpeningStep(segment, ahdr.gamma, circuit_key(segment.s),
                       OPENING_CHDR + _next_ahdr(segment.s, OPENING_CHDR, ahdr))
