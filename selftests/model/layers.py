# SPDX-License-Identifier: GPL-2.0
"""Every fixed layout as a scapy layer. LinkPacket(udp_payload) and Chdr(cell) dissect what they are given."""

import functools
from enum import IntEnum
from typing import Any

from scapy.fields import ByteEnumField, ByteField, IntField, LongField, ShortField, XByteField, XStrFixedLenField
from scapy.packet import Packet, bind_layers

PORT = 4676
PACKET_SIZE, CELL_SIZE, AHDR_SIZE, BODY_SIZE, DATA_SIZE = 1400, 1368, 336, 1024, 992
OPENING_SIZE, FRAME_SIZE, CONTENT_SIZE = 344, 1072, 1040
INNER_SIZE, MESSAGE_SIZE, INNER_DATA_SIZE, NOTE_SIZE = 672, 656, 624, 408
CORE_OUT_SIZE, CORE_BACK_SIZE, BLOCK_SIZE = 500, 944, 424
FLAG_SMALL = FLAG_KNOWN = FLAG_CIRCUIT = FLAG_ANSWER = FLAG_ABORT = FLAG_AFRESH = 0x01
STREAM, DATAGRAM = 1, 2

PacketType = IntEnum("PacketType", "INITIATION RESPONSE COOKIE SEALED FRAME")
CellType = IntEnum("CellType", "PADDING SETUP DATA PROBE PROBE_ACK OPENING CORE")
Role = IntEnum("Role", "RELAY DELIVER RENDEZVOUS")
BodyType = IntEnum("BodyType", "PADDING DATA PATH ACK CLOSE ACCEPT STREAM END PING PONG BUSY REPORT BLOCKS")
Kind = IntEnum("Kind", "HELLO REKEY OPEN DATA CREDIT CLOSE")
Status = IntEnum("Status", "ACCEPTED REFUSED BUSY UNSUPPORTED", start=0)


def _bytes(name: str, size: int) -> XStrFixedLenField:
    return XStrFixedLenField(name, bytes(size), size)


def _enum(name: str, default: IntEnum) -> ByteEnumField:
    return ByteEnumField(name, default.value, {item.value: item.name.lower() for item in type(default)})


def _layout(*fields: Any) -> list[Any]:
    return list(fields)


class LinkPacket(Packet):
    fields_desc = _layout(_enum("type", PacketType.SEALED))


class Initiation(Packet):
    fields_desc = _layout(
        XByteField("flags", 0), ShortField("zero", 0), IntField("sender", 0), _bytes("noise", 112),
        _bytes("cookie", 16), LongField("solution", 0), _bytes("mac", 16), _bytes("pad", 1240),
    )


class Response(Packet):
    fields_desc = _layout(
        XByteField("flags", 0), ShortField("zero", 0), IntField("receiver", 0), _bytes("noise", 64),
        _bytes("pad", 1328),
    )


class ResponsePayload(Packet):
    fields_desc = _layout(IntField("responder", 0), _bytes("pad", 4), LongField("clock", 0))


class Cookie(Packet):
    fields_desc = _layout(
        XByteField("flags", 0), ShortField("zero", 0), IntField("receiver", 0), _bytes("echo", 16),
        _bytes("cookie", 16), ByteField("bits", 0), _bytes("pad", 1359),
    )


class Sealed(Packet):
    fields_desc = _layout(
        ByteField("lane", 0), ShortField("zero", 0), IntField("receiver", 0), LongField("counter", 0),
        _bytes("cell", CELL_SIZE), _bytes("tag", 16),
    )


class Frame(Packet):
    fields_desc = _layout(
        ByteField("lane", 8), ShortField("zero", 0), IntField("receiver", 0), LongField("counter", 0),
        _bytes("content", CONTENT_SIZE), _bytes("tag", 16),
    )


class FrameContent(Packet):
    """A frame, opened. Its payload is called data, since scapy has taken the other name."""

    fields_desc = _layout(
        _enum("kind", Kind.DATA), XByteField("flags", 0), ShortField("zero", 0), IntField("circuit", 0),
        IntField("value", 0), IntField("zero2", 0), _bytes("data", BODY_SIZE),
    )


class Chdr(Packet):
    fields_desc = _layout(
        ByteField("version", 1), _enum("type", CellType.PADDING), ShortField("zero", 0), IntField("key_id", 0)
    )


class Data(Packet):
    fields_desc = _layout(_bytes("fs", 32), _bytes("gamma", 16), _bytes("beta", 288), _bytes("body", BODY_SIZE))


class Opening(Packet):
    fields_desc = _layout(_bytes("fs", 32), _bytes("gamma", 16), _bytes("beta", 288))


class Setup(Packet):
    fields_desc = _layout(
        _bytes("alpha", 32), _bytes("gamma", 16), _bytes("beta", 336), _bytes("fs_payload", 336),
        _bytes("sphinx_payload", 640),
    )


class Core(Packet):
    fields_desc = _layout(_bytes("alpha", 32), _bytes("gamma", 16), _bytes("beta", 336), _bytes("core_payload", 976))


class Probe(Packet):
    fields_desc = _layout(XByteField("flags", 0), _bytes("zeros", 1359))


class Segment(Packet):
    """An FS, opened."""

    fields_desc = _layout(
        _bytes("s", 16), IntField("id", 0), IntField("expiry", 0), XByteField("flags", 0), _enum("role", Role.RELAY),
        _bytes("zero", 6),
    )


class Slot(Packet):
    fields_desc = _layout(
        _bytes("next_node", 16), IntField("expiry", 0), IntField("next_key_id", 0), XByteField("flags", 0),
        _enum("role", Role.RELAY), _bytes("zero", 6), _bytes("next_gamma", 16),
    )


class Outgoing(Packet):
    """The Sphinx payload as the destination reads it."""

    fields_desc = _layout(
        _bytes("zero", 16), _bytes("first_hop", 16), _bytes("chdr", 8), _bytes("header", 384),
        _bytes("reply_key", 16), _bytes("noise", 200),
    )


class Returning(Packet):
    """The Sphinx payload as the source reads it."""

    fields_desc = _layout(_bytes("zero", 16), _bytes("fs_payload", 336), _bytes("noise", 288))


class ReplyBlock(Packet):
    fields_desc = _layout(_bytes("first_hop", 16), _bytes("chdr", 8), _bytes("header", 384), _bytes("reply_key", 16))


class CoreOutgoing(Packet):
    """A Core cell's payload as the destination reads it. Its body is a head and data."""

    fields_desc = _layout(
        _bytes("zero", 16), _bytes("block", BLOCK_SIZE), _bytes("token", 16), ShortField("port", 0),
        ByteField("socket_type", DATAGRAM), ByteField("zero2", 0), _bytes("body", 16 + CORE_OUT_SIZE),
    )


class Request(Packet):
    """The payload of a session's Noise 1."""

    fields_desc = _layout(
        ByteField("protocol", 0), ByteField("socket_type", DATAGRAM), ShortField("port", 0), _bytes("token", 16),
        _bytes("pad", 132),
    )


class Answer(Packet):
    """The payload of a session's Noise 2."""

    fields_desc = _layout(_enum("status", Status.ACCEPTED), XByteField("flags", 0), _bytes("pad", 238))


class Body(Packet):
    """A body, opened."""

    fields_desc = _layout(
        _bytes("zero", 16), LongField("seq", 0), _enum("type", BodyType.DATA), XByteField("flags", 0),
        ShortField("len", 0), ShortField("frag_index", 0), ShortField("frag_count", 0), _bytes("data", DATA_SIZE),
    )


class Nested(Packet):
    """A body, as a point finds it."""

    fields_desc = _layout(_bytes("zero", 16), _bytes("ahdr", AHDR_SIZE), _bytes("inner", INNER_SIZE))


class Note(Packet):
    fields_desc = _layout(
        _bytes("point", 32), _bytes("ahdr", AHDR_SIZE), _bytes("noise_key", 32), IntField("expiry", 0),
        ByteField("bits", 0), _bytes("pad", 3),
    )


class Introduction(Packet):
    """The payload of a Noise 1 to a hidden service."""

    fields_desc = _layout(
        ByteField("protocol", 0), ByteField("socket_type", DATAGRAM), ShortField("port", 0), _bytes("token", 16),
        IntField("expiry", 0), _bytes("cookie", 16), _bytes("ahdr", AHDR_SIZE), _bytes("pad", 224),
    )


class Welcome(Packet):
    """The payload of its Noise 2."""

    fields_desc = _layout(_enum("status", Status.ACCEPTED), XByteField("flags", 0), _bytes("pad", 606))


class Greeting(Packet):
    """The first body of a circuit, as a point finds it."""

    fields_desc = _layout(_bytes("zero", 16), _bytes("cookie", 16), _bytes("pad", 992))


bind_layers(LinkPacket, Initiation, type=PacketType.INITIATION)
bind_layers(LinkPacket, Response, type=PacketType.RESPONSE)
bind_layers(LinkPacket, Cookie, type=PacketType.COOKIE)
bind_layers(LinkPacket, Sealed, type=PacketType.SEALED)
bind_layers(LinkPacket, Frame, type=PacketType.FRAME)
bind_layers(Chdr, Opening, type=CellType.OPENING)
bind_layers(Chdr, Setup, type=CellType.SETUP)
bind_layers(Chdr, Core, type=CellType.CORE)
bind_layers(Chdr, Data, type=CellType.DATA)
bind_layers(Chdr, Probe, type=CellType.PROBE_ACK)
bind_layers(Chdr, Probe, type=CellType.PROBE)


def chdr(kind: CellType, key_id: int = 0) -> bytes:
    return bytes(Chdr(type=kind, key_id=key_id))


DATA_CHDR, OPENING_CHDR = chdr(CellType.DATA), chdr(CellType.OPENING)
PADDING_CELL = chdr(CellType.PADDING).ljust(CELL_SIZE, b"\0")


@functools.cache
def probe(kind: CellType = CellType.PROBE, flags: int = 0) -> bytes:
    return chdr(kind) + bytes(Probe(flags=flags))
