# SPDX-License-Identifier: GPL-2.0
"""The interface of hornet_bench.ko, which makes, times and checks one round of cells."""

import ctypes
import enum
import fcntl
from ctypes import c_uint8, c_uint32, c_uint64
from typing import Any

MAX_RELAYS = 3


class Kind(enum.IntEnum):
    DATA = 0
    SETUP = 1
    X25519 = 2
    LAYER = 3
    CLOCK = 4
    CORE = 5
    OTA_PLAIN = 6
    OTA_TO_HOST = 7
    OTA_FROM_HOST = 8
    OTA_ISSUE = 9
    OTA_OPEN = 10
    SESSIONS = 11
    MESSAGES = 12
    LANES = 13


class Hop(ctypes.Structure):
    _fields_ = (("sv", c_uint8 * 32), ("next_link", c_uint32))


class Round(ctypes.Structure):
    """struct bench_round."""

    _fields_ = (
        ("cpu_ns", c_uint64),
        ("valid", c_uint32),
        ("kind", c_uint32),
        ("count", c_uint32),
        ("burst", c_uint32),
        ("expiry", c_uint32),
        ("first_session", c_uint32),
        ("sessions", c_uint32),
        ("feed", c_uint32),
        ("sink", c_uint32),
        ("source", c_uint8 * 4),
        ("destination", c_uint8 * 4),
        ("receiver", c_uint32),
        ("feed_key", c_uint8 * 16),
        ("sink_key", c_uint8 * 16),
        ("relay_count", c_uint32),
        ("relays", Hop * MAX_RELAYS),
        ("onion_key_id", c_uint32),
        ("onion_public", c_uint8 * 32),
        ("sink_id", c_uint8 * 16),
        ("sink_netns", ctypes.c_int),
        ("first_host", c_uint8 * 4),
        ("locator", c_uint8 * 4),
        ("leaves_in_esp", c_uint32),
        ("as_key", c_uint8 * 32),
        ("socket", ctypes.c_int),
        ("message_cells", c_uint32),
        ("body_key", c_uint8 * 16),
        ("last_lane", c_uint32),
        ("by_cpu", c_uint32 * 2),
    )


def run_round(**fields: Any) -> Round:
    """The devices are those of the caller's namespace."""
    request = Round(**{name: tuple(value) if isinstance(value, bytes) else value for name, value in fields.items()})
    with open("/proc/hornet_bench", "rb", buffering=0) as control:
        fcntl.ioctl(control, ctypes.sizeof(request), request)
    return request


def cpu_ns() -> int:
    """The host's CPU clock for this whole kernel."""
    return int(run_round(kind=Kind.CLOCK, burst=1).cpu_ns)
