# SPDX-License-Identifier: GPL-2.0
"""The bodies of a flow with one-time addresses, and one end of such a flow."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .body import WINDOW, Damaged, Reassembly, checked, content, cut, make_body
from .layers import BODY_SIZE, DATA_SIZE, Body, BodyType
from .ota import ADDRESS_SIZE, BUNDLE, LEAST_PAYLOAD, NO_ADDRESS, Parcel, addresses_in, locator_of
from .primitives import decipher, encipher, require
from .window import Window

ADDRESSES, FLAG_ASK = 14, 0x01
RESERVE, MOST_OWED = 8, 768
LENGTHS: dict[int, list[int]] = {
    BodyType.CLOSE: [8], ADDRESSES: [8 + count * ADDRESS_SIZE for count in range(1, BUNDLE + 1)],
}


class Supply(NamedTuple):
    wanted: int
    given: int
    addresses: Sequence[bytes]

    def __bytes__(self) -> bytes:
        return (self.wanted % 2**32).to_bytes(4) + (self.given % 2**32).to_bytes(4) + b"".join(self.addresses)


def supply_in(body: Body) -> Supply:
    data = content(body)
    return Supply(int.from_bytes(data[:4]), int.from_bytes(data[4:8]), addresses_in(data[8:]))


def ahead(first: int, second: int) -> int:
    """By how much the first number leads, modulo 2^32."""
    return (first - second + 2**31) % 2**32 - 2**31


def seal_body(key: bytes, destination: bytes, body: Body, padded: bool = False) -> bytes:
    return encipher(key, bytes(body)[: BODY_SIZE if padded else LEAST_PAYLOAD + body.len], destination)


def open_body(key: bytes, destination: bytes, payload: bytes, source: bool) -> Body:
    body = Body(decipher(key, payload, destination).ljust(BODY_SIZE, b"\0"))
    if any(body.zero):
        raise Damaged
    kinds = BodyType.PADDING, BodyType.DATA, ADDRESSES, *[BodyType.CLOSE] * source
    require(body.type in kinds and body.flags in (0, FLAG_ASK * (body.type == ADDRESSES)), "bad head")
    require(body.seq < 2**63 and LEAST_PAYLOAD + body.len <= len(payload), "bad head")
    return checked(body, DATA_SIZE, LENGTHS)


class End:
    """It keeps no time and sends nothing itself. pool has the peer's addresses, and messages what has arrived."""

    def __init__(self, source: bool, tx_key: bytes, rx_key: bytes, addresses: Iterable[bytes] = (),
                 padded: bool = False) -> None:
        self.source, self.tx_key, self.rx_key, self.padded = source, tx_key, rx_key, padded
        self.pool = deque(addresses)
        self.locator = locator_of(self.pool[0]) if self.pool else ""
        self.messages: deque[bytes] = deque()
        self.seq = self.given = self.peer_given = self.peer_wanted = 0
        self.asked = False
        self.window, self._reassembly = Window(WINDOW), Reassembly()

    @property
    def owed(self) -> int:
        return max(0, ahead(self.peer_wanted, self.given))

    def body(self, kind: int, data: bytes = b"", flags: int = 0) -> Body:
        self.seq += 1
        return make_body(self.seq - 1, kind, data, flags=flags)

    def cut(self, message: bytes) -> list[Body]:
        bodies = cut(self.seq, message)
        self.seq += len(bodies)
        return bodies

    def supply(self, addresses: Sequence[bytes], want: int = 0, ask: bool = False) -> Body:
        """Give these, and ask for `want` more than the peer has given."""
        self.given += len(addresses) + max(0, self.owed - MOST_OWED)
        self.asked = False
        return self.body(ADDRESSES, bytes(Supply(self.peer_given + want, self.given, addresses)), FLAG_ASK * ask)

    def seal(self, body: Body, destination: bytes = b"") -> Parcel:
        """To the next address of the pool, unless one is given."""
        if not destination:
            require(len(self.pool) > RESERVE * (body.type == BodyType.DATA), "too few addresses")
            destination = self.pool.popleft()
        return Parcel(destination, NO_ADDRESS, seal_body(self.tx_key, destination, body, self.padded))

    def receive(self, parcel: Parcel) -> Body:
        body = open_body(self.rx_key, parcel.destination, parcel.payload, self.source)
        self.window.accept(body.seq)
        if body.type == ADDRESSES:
            supply = supply_in(body)
            self.locator = self.locator or locator_of(supply.addresses[0])
            require(all(locator_of(item) == self.locator for item in supply.addresses), "an address of a third party")
            self.pool += supply.addresses
            self.peer_given += max(0, ahead(supply.given, self.peer_given))
            self.peer_wanted += max(0, ahead(supply.wanted, self.peer_wanted))
            self.asked |= bool(body.flags)
        elif body.type == BodyType.DATA and (message := self._reassembly.add(body)) is not None:
            self.messages.append(message)
        return body
