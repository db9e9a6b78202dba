# SPDX-License-Identifier: MIT
"""The numbers in <linux/hornet.h>."""

import enum
import errno

AF_HORNET = 18
SOL_HORNET = 4676

HORNET_PROTO_ONION = 0

HORNET_ADDR_ANY = 0
HORNET_ADDR_IDENTITY = 1
HORNET_ADDR_PEER = 2

HORNET_ADDR_LEN = 32
HORNET_MAX_MESSAGE = 65507
HORNET_MAX_RELAYS = 6

HORNET_PATH_LENGTH = 1
HORNET_PATH = 2
HORNET_REASON = 3
HORNET_PING = 4
HORNET_REUSEPORT = 5


class Reason(enum.IntEnum):
    """The values of HORNET_REASON."""

    NONE = 0
    NO_NODE = 1
    NO_DAEMON = 2
    NO_RELAYS = 3
    NO_GUARD = 4
    BAD_PATH = 5
    CLOCK = 6
    NO_DESCRIPTOR = 7
    EXPIRED = 8
    NO_ANSWER = 9
    PEER_GONE = 10
    REFUSED = 11
    BUSY = 12
    LIMIT = 13
    RESET = 14
    DAMAGED = 15
    KEEPALIVE = 16
    NO_STREAMS = 17
    NO_DIRECTORY = 18
    REVOKED = 19
    NOT_ALLOWED = 20


REASON_ERRNO: dict[int, int] = {
    Reason.NO_NODE: errno.ENETDOWN,
    Reason.NO_DAEMON: errno.ENETDOWN,
    Reason.NO_RELAYS: errno.ENETUNREACH,
    Reason.NO_GUARD: errno.ENETUNREACH,
    Reason.BAD_PATH: errno.ENETUNREACH,
    Reason.CLOCK: errno.ENETUNREACH,
    Reason.NO_DESCRIPTOR: errno.EHOSTUNREACH,
    Reason.EXPIRED: errno.EHOSTUNREACH,
    Reason.NO_ANSWER: errno.EHOSTUNREACH,
    Reason.PEER_GONE: errno.EHOSTUNREACH,
    Reason.REFUSED: errno.ECONNREFUSED,
    Reason.BUSY: errno.ECONNREFUSED,
    Reason.LIMIT: errno.ENOBUFS,
    Reason.RESET: errno.ECONNRESET,
    Reason.DAMAGED: errno.ECONNRESET,
    Reason.KEEPALIVE: errno.ETIMEDOUT,
    Reason.NO_STREAMS: errno.ECONNREFUSED,
    Reason.NO_DIRECTORY: errno.EHOSTUNREACH,
    Reason.REVOKED: errno.EHOSTUNREACH,
    Reason.NOT_ALLOWED: errno.ECONNREFUSED,
}
