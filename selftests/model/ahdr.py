# SPDX-License-Identifier: GPL-2.0
"""The anonymous header, and a hop's step for a data cell."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from .layers import DATA_CHDR, Data, Segment
from .primitives import Random, encipher, last_plaintext, require, seal, stream, unseal
from .segment import open_fs

BETA_SIZE, MAX_HOPS = 288, 7


def body_key(s: bytes) -> bytes:
    return stream(s)[336:352]


def make_ahdr(keys: Sequence[bytes], fses: Sequence[bytes], random: Random = os.urandom) -> bytes:
    if not 1 <= len(keys) <= MAX_HOPS:
        raise ValueError(f"a path of {len(keys)} hops")
    ahdr = last_plaintext(keys, b"", BETA_SIZE, random)
    for s, fs in reversed(list(zip(keys, fses, strict=True))):
        beta, gamma = seal(s, DATA_CHDR + fs, ahdr[:BETA_SIZE])
        ahdr = fs + gamma + beta
    return ahdr


class DataStep(NamedTuple):
    segment: Segment
    replay_tag: bytes
    cell: bytes


def data_step(svs: Sequence[bytes], cell: bytes) -> DataStep:
    """All of the step that needs no clock and no memory."""
    require(cell[:8] == DATA_CHDR, "bad CHDR")
    data = Data(cell[8:])
    segment = open_fs(svs, data.fs)
    ahdr = unseal(segment.s, DATA_CHDR + data.fs, data.beta, data.gamma) + stream(segment.s)[BETA_SIZE:336]
    return DataStep(segment, data.gamma + data.body[:16], DATA_CHDR + ahdr + encipher(body_key(segment.s), data.body))
