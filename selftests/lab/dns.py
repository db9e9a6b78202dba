"""As much of DNS as the lab's server and its tests need."""

import ipaddress
import struct
from typing import NamedTuple

A, CNAME, PTR, MX, TXT, AAAA, OPT = 1, 5, 12, 15, 16, 28, 41
NOERROR, FORMERR, SERVFAIL, NXDOMAIN = range(4)
RESPONSE, TRUNCATED, RECURSION_DESIRED, RECURSION_AVAILABLE = 0x8000, 0x200, 0x100, 0x80
IN = 1
UDP_LIMIT = 512


class Record(NamedTuple):
    name: str
    kind: int
    data: bytes
    ttl: int = 300


class Message(NamedTuple):
    """It has one question."""

    id: int
    flags: int
    name: str
    kind: int
    answers: tuple[Record, ...] = ()
    # The authority and additional sections.
    others: tuple[Record, ...] = ()

    @property
    def code(self) -> int:
        return self.flags & 0xF

    @property
    def addresses(self) -> list[str]:
        return [str(ipaddress.ip_address(record.data)) for record in self.answers if record.kind in (A, AAAA)]

    def pack(self) -> bytes:
        packed = struct.pack("!6H", self.id, self.flags, 1, len(self.answers), 0, len(self.others))
        packed += pack_name(self.name) + struct.pack("!2H", self.kind, IN)
        for record in self.answers + self.others:
            packed += b"\xc0\x0c" if record.name == self.name else pack_name(record.name)
            # In an OPT record, the class is the size of the largest answer.
            packed += struct.pack("!HHIH", record.kind, 4096 if record.kind == OPT else IN, record.ttl,
                                  len(record.data)) + record.data
        return packed


def pack_name(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".") if label) + b"\0"


def address_record(name: str, address: str) -> Record:
    return Record(name, AAAA if ":" in address else A, ipaddress.ip_address(address).packed)


def _name_at(raw: bytes, at: int) -> tuple[str, int]:
    labels = []
    while 0 < raw[at] < 0xC0:
        labels.append(raw[at + 1 : at + 1 + raw[at]].decode())
        at += 1 + raw[at]
    if not raw[at]:
        return ".".join(labels), at + 1
    rest, _ = _name_at(raw, int.from_bytes(raw[at : at + 2], "big") & 0x3FFF)
    return ".".join([*labels, rest]), at + 2


def parse(raw: bytes) -> Message:
    number, flags, questions, answers, *others = struct.unpack_from("!6H", raw)
    if not questions:
        return Message(number, flags, "", 0)
    name, at = _name_at(raw, 12)
    [kind] = struct.unpack_from("!H", raw, at)
    at += 4
    records = []
    for _ in range(answers + sum(others)):
        owner, at = _name_at(raw, at)
        record_kind, _, ttl, length = struct.unpack_from("!HHIH", raw, at)
        at += 10 + length
        records.append(Record(owner, record_kind, raw[at - length : at], ttl))
    if at != len(raw):
        raise ValueError(f"a DNS message of {at} bytes came in {len(raw)}")
    return Message(number, flags, name, kind, tuple(records[:answers]), tuple(records[answers:]))


def framed(raw: bytes) -> bytes:
    """As TCP carries it."""
    return len(raw).to_bytes(2, "big") + raw
