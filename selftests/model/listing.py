# SPDX-License-Identifier: GPL-2.0
"""Votes, the consensus, and differences."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple, Self

from . import descriptor
from .charter import SEATS_MAX, Charter
from .primitives import require, sha256
from .signing import Key, Reader, valid

FORMAT, VOTE, CONSENSUS = 1, 1, 2
LIFETIME, TOLERANCE = 6 * 3600, 65 * 60
REWEIGHED, REMOVED = 0xFFFE, 0xFFFF
LABEL = b"hornet-v1 listing"
HEAD = struct.Struct(">BBH32sQQ32s")

Kind = IntEnum("Kind", "CHARTER NODE MEMBER REVOKED ATTESTED TRUST")


class Entry(NamedTuple):
    value: bytes
    weight: int = 0


Place = tuple[int, bytes]
Entries = dict[Place, Entry]


def pack_entry(place: Place, entry: Entry, length: int | None = None) -> bytes:
    size = len(entry.value) if length is None else length
    return bytes([place[0]]) + place[1] + entry.weight.to_bytes(4) + size.to_bytes(2) + entry.value


def charter_entry(charter: Charter) -> Entries:
    return {(Kind.CHARTER, charter.network): Entry(charter.data)}


def changes(old: Entries, new: Entries) -> bytes:
    parts = []
    for place in sorted(old | new):
        if place not in new:
            parts.append(pack_entry(place, Entry(b"", old[place].weight), REMOVED))
        elif place not in old or old[place].value != new[place].value:
            parts.append(pack_entry(place, new[place]))
        elif old[place].weight != new[place].weight:
            parts.append(pack_entry(place, Entry(b"", new[place].weight), REWEIGHED))
    return b"".join(parts)


def _apply(old: Entries, reader: Reader) -> Entries:
    entries, last = dict(old), None
    while reader.left:
        place, weight, length = (reader.number(1), reader.take(32)), reader.number(4), reader.number(2)
        require(last is None or last < place, "out of order")
        require(length < REWEIGHED or place in old, "no such entry")
        last = place
        if length == REMOVED:
            del entries[place]
        else:
            entries[place] = Entry(old[place].value if length == REWEIGHED else reader.take(length), weight)
    return entries


@dataclass(frozen=True)
class Listing:
    kind: int
    network: bytes
    time: int
    entries: Entries
    endorsements: list[bytes] = field(default_factory=list)
    lifetime: int = LIFETIME

    @property
    def digest(self) -> bytes:
        return sha256(changes({}, self.entries))

    @property
    def head(self) -> bytes:
        return HEAD.pack(FORMAT, self.kind, 0, self.network, self.time, self.time + self.lifetime, self.digest)

    @property
    def signers(self) -> set[bytes]:
        head = self.head
        return {item[:32] for item in self.endorsements if valid(item[:32], LABEL, head, item[32:])}

    @property
    def charter(self) -> Charter:
        require(self.entries and min(self.entries) == (Kind.CHARTER, self.network), "no charter")
        charter = Charter(self.entries[Kind.CHARTER, self.network].value)
        require(charter.network == self.network, "another network's charter")
        return charter

    @property
    def weights(self) -> dict[str, int]:
        """Of the nodes that may be chosen as relays, by nickname."""
        return {descriptor.parse(entry.value).nickname: entry.weight
                for (kind, _), entry in self.entries.items() if kind == Kind.NODE and entry.weight}

    def signed(self, *keys: Key) -> Self:
        """With these endorsements and no others."""
        return replace(self, endorsements=[key.public + key.sign(LABEL, self.head) for key in keys])

    def pack(self, base: Self | None = None) -> bytes:
        entries = changes(base.entries if base else {}, self.entries)
        return self.head + bytes([len(self.endorsements)]) + b"".join(self.endorsements) + entries

    @classmethod
    def parse(cls, data: bytes, base: Self | None = None) -> Self:
        reader = Reader(data)
        version, kind, zero, network, time, expires, digest = HEAD.unpack(reader.take(HEAD.size))
        endorsements = [reader.take(96) for _ in range(reader.number(1))]
        require(version == FORMAT and not zero and len(endorsements) <= SEATS_MAX, "bad head")
        listing = cls(kind, network, time, _apply(base.entries if base else {}, reader), endorsements, expires - time)
        require(listing.digest == digest, "wrong digest")
        return listing

    def check(self, known: Charter, now: int, held: int = 0) -> None:
        """A node's rules. `held` is the time of the consensus that it has."""
        charter = self.charter
        require(self.kind == CONSENSUS and self.lifetime == LIFETIME, "no consensus")
        require(charter.follows(known), "older charter")
        seated = {seat.key for seat in charter.seats if not {seat.key, seat.identity} & set(known.revoked)}
        require(len(self.signers & seated) >= charter.majority, "too few endorsements")
        require(held <= self.time <= now + TOLERANCE and now < self.time + LIFETIME, "wrong time")


def receipt(vote: Listing) -> bytes:
    return vote.endorsements[0] + vote.digest


def tally(charter: Charter, time: int, votes: Iterable[Listing]) -> Listing:
    weights: dict[tuple[Place, bytes], list[int]] = defaultdict(list)
    for vote in votes:
        for place, entry in vote.entries.items():
            weights[place, entry.value].append(entry.weight)
    entries = {place: Entry(value, sorted(given)[-charter.majority])
               for (place, value), given in weights.items() if len(given) >= charter.majority}
    return Listing(CONSENSUS, charter.network, time, entries)
