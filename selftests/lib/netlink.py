# SPDX-License-Identifier: GPL-2.0
"""A generic netlink client that knows the family only through hornet.yaml.

    with Netlink() as nl:
        nl.do("node-set", port=4676, relay=1)
        nl.dump("link-get")

Operations are named as in the spec, and attributes with "_" for "-". A socket stays in the network namespace that
it was opened in.
"""

import functools
import os
import select
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import yaml

Attributes = dict[str, Any]

NETLINK_GENERIC = 16
SOL_NETLINK, NETLINK_CAP_ACK, NETLINK_EXT_ACK = 270, 10, 11
NLM_F_REQUEST, NLM_F_ACK, NLM_F_DUMP = 0x1, 0x4, 0x300
NLMSG_ERROR, NLMSG_DONE, NLMSGERR_ATTR_MSG, NLMSGERR_ATTR_MISS_TYPE = 2, 3, 1, 5
NLA_TYPE_MASK = 0x3FFF
GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_ID, CTRL_ATTR_FAMILY_NAME = 16, 3, 1, 2
IFLA_IFNAME, IFLA_LINKINFO, IFLA_INFO_KIND, RTM_NEWLINK = 3, 18, 1, 16
NEWLINK_FLAGS = 0x605  # NLM_F_REQUEST, ACK, EXCL and CREATE
HEADER = struct.Struct("=IHHII")
WIDTHS = {"u8": 1, "u16": 2, "u32": 4, "u64": 8, "s32": 4, "s64": 8}


class NetlinkError(OSError):
    """A refusal. extack is the kernel's explanation, or empty. missing is an attribute that it lacked, or 0."""

    def __init__(self, number: int, extack: str, missing: int = 0) -> None:
        super().__init__(number, extack or os.strerror(number))
        self.extack, self.missing = extack, missing


class Message(NamedTuple):
    type: int
    flags: int
    seq: int
    payload: bytes


def pack_attribute(number: int, value: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(value), number) + value + bytes(-len(value) % 4)


def unpack_attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        length, number = struct.unpack_from("=HH", data, at)
        yield number & NLA_TYPE_MASK, data[at + 4 : at + length]
        at += max(4, length + -length % 4)


def pack_endpoint(address: str, port: int) -> bytes:
    """A struct sockaddr_in or sockaddr_in6."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    start, packed = family.to_bytes(2, sys.byteorder) + port.to_bytes(2), socket.inet_pton(family, address)
    return start + packed + bytes(8) if family == socket.AF_INET else start + bytes(4) + packed + bytes(4)


def unpack_endpoint(data: bytes) -> tuple[str, int]:
    family = int.from_bytes(data[:2], sys.byteorder)
    return socket.inet_ntop(family, data[4:8] if family == socket.AF_INET else data[8:24]), int.from_bytes(data[2:4])


def add_link(kind: str, sock: socket.socket | None = None) -> None:
    """As "ip link add KIND0 type KIND", but in this thread and with its capabilities."""
    name = kind.encode()
    link = bytes(16) + pack_attribute(IFLA_IFNAME, name + b"0\0") + pack_attribute(
        IFLA_LINKINFO, pack_attribute(IFLA_INFO_KIND, name + b"\0"))
    with nullcontext(sock) if sock else socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as route:
        route.send(HEADER.pack(HEADER.size + len(link), RTM_NEWLINK, NEWLINK_FLAGS, 0, 0) + link)
        if code := -int.from_bytes(route.recv(4096)[HEADER.size :][:4], sys.byteorder, signed=True):
            raise OSError(code, "RTM_NEWLINK failed")


class Spec:
    """The YAML file, with every attribute and operation given its number as "value"."""

    def __init__(self, path: Path) -> None:
        document = yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.name: str = document["name"]
        self.definitions = {item["name"]: item for item in document["definitions"]}
        self.sets = {item["name"]: self._numbered(item["attributes"]) for item in document["attribute-sets"]}
        self.operations = self._numbered(document["operations"]["list"])
        for operation in self.operations.values():
            if "notify" in operation:
                operation["attribute-set"] = self.operations[operation["notify"]]["attribute-set"]
        self._names = {name: {item["value"]: item for item in items.values()} for name, items in self.sets.items()}

    @staticmethod
    def _numbered(items: list[Attributes]) -> dict[str, Attributes]:
        value = 0
        for item in items:
            value = item.setdefault("value", value + 1)
        return {item["name"]: item for item in items}

    @staticmethod
    def _order(attribute: Attributes) -> Literal["little", "big"]:
        return "big" if attribute.get("byte-order") == "big-endian" else sys.byteorder

    def _entries(self, attribute: Attributes) -> tuple[list[str], bool]:
        definition = self.definitions[attribute["enum"]]
        names = [entry if isinstance(entry, str) else entry["name"] for entry in definition["entries"]]
        return names, definition["type"] == "flags"

    def _encode_value(self, attribute: Attributes, value: Any) -> bytes:
        kind = attribute["type"]
        if isinstance(value, bytes):
            return value
        if kind == "flag":
            return b""
        if kind == "string":
            return str(value).encode() + b"\0"
        if kind == "binary":
            return b"".join(int(item).to_bytes(WIDTHS[attribute["sub-type"]], sys.byteorder) for item in value)
        if not isinstance(value, int):
            names, flags = self._entries(attribute)
            value = sum(1 << names.index(name) for name in value) if flags else names.index(value)
        return int(value).to_bytes(WIDTHS[kind], self._order(attribute), signed=kind[0] == "s")

    def _decode_value(self, attribute: Attributes, data: bytes) -> Any:
        kind = attribute["type"]
        size = 0 if kind == "flag" else WIDTHS.get(kind, attribute.get("checks", {}).get("exact-len", len(data)))
        if len(data) != size:
            raise ValueError(f"{attribute['name']} has {len(data)} bytes, and the spec says {size}")
        if kind == "flag":
            return True
        if kind == "string":
            return data.rstrip(b"\0").decode()
        if kind == "nest":
            return self.decode(attribute["nested-attributes"], data)
        if kind == "binary":
            return data
        value = int.from_bytes(data, self._order(attribute), signed=kind[0] == "s")
        if "enum" not in attribute:
            return value
        names, flags = self._entries(attribute)
        return {name for bit, name in enumerate(names) if value >> bit & 1} if flags else names[value]

    def encode(self, set_name: str, values: Attributes) -> bytes:
        """Bytes go as they are whatever the type, so that tests can send wrong lengths. None is left out."""
        data = b""
        for name, value in values.items():
            attribute = self.sets[set_name][name.replace("_", "-")]
            if value is not None and not (value is False and attribute["type"] == "flag"):
                data += pack_attribute(attribute["value"], self._encode_value(attribute, value))
        return data

    def decode(self, set_name: str, data: bytes) -> Attributes:
        values: Attributes = {}
        for number, raw in unpack_attributes(data):
            attribute = self._names[set_name][number]
            name = attribute["name"].replace("-", "_")
            if attribute.get("multi-attr"):
                values.setdefault(name, []).append(self._decode_value(attribute, raw))
            elif attribute["type"] != "pad":
                values[name] = self._decode_value(attribute, raw)
        return values


@functools.cache
def spec() -> Spec:
    return Spec(Path(__file__).with_name("hornet.yaml"))


class Netlink:
    """One socket. Use it for requests, or subscribe and then use it only for events."""

    def __init__(self, sock: socket.socket | None = None) -> None:
        self.spec = spec()
        self.sock = sock or socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC)
        self.sock.setsockopt(SOL_NETLINK, NETLINK_CAP_ACK, 1)
        self.sock.setsockopt(SOL_NETLINK, NETLINK_EXT_ACK, 1)
        self._seq = 0
        self._unread: list[Message] = []
        self._events: list[Message] = []
        self.family = int.from_bytes(dict(self.describe(CTRL_CMD_GETFAMILY)[0])[CTRL_ATTR_FAMILY_ID], sys.byteorder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.sock.close()

    def receive(self) -> Message:
        if not self._unread:
            data, at = self.sock.recv(1 << 16), 0
            while at < len(data):
                length, kind, flags, seq, _ = HEADER.unpack_from(data, at)
                self._unread.append(Message(kind, flags, seq, data[at + HEADER.size : at + length]))
                at += length + -length % 4
        return self._unread.pop(0)

    def exchange(self, family: int, command: int, attributes: bytes, dump: bool = False) -> Iterator[bytes]:
        """Send one request, and yield the attributes of each reply as it is read."""
        self._seq += 1
        payload = bytes([command, 1, 0, 0]) + attributes
        flags = NLM_F_REQUEST | (NLM_F_DUMP if dump else NLM_F_ACK)
        self.sock.send(HEADER.pack(HEADER.size + len(payload), family, flags, self._seq, 0) + payload)
        while True:
            message = self.receive()
            if message.seq != self._seq:
                self._events.append(message)
            elif message.type not in (NLMSG_ERROR, NLMSG_DONE):
                yield message.payload[4:]
            elif error := -int.from_bytes(message.payload[:4], sys.byteorder, signed=True):
                extack = dict(unpack_attributes(message.payload[4 + HEADER.size * (message.type == NLMSG_ERROR) :]))
                raise NetlinkError(error, extack.get(NLMSGERR_ATTR_MSG, b"").rstrip(b"\0").decode(),
                                   int.from_bytes(extack.get(NLMSGERR_ATTR_MISS_TYPE, b""), sys.byteorder))
            else:
                return

    def describe(self, command: int, dump: bool = False) -> list[list[tuple[int, bytes]]]:
        """Ask generic netlink's controller about the family."""
        name = pack_attribute(CTRL_ATTR_FAMILY_NAME, self.spec.name.encode() + b"\0")
        return [list(unpack_attributes(reply)) for reply in self.exchange(GENL_ID_CTRL, command, name, dump)]

    def replies(self, name: str, values: Attributes, dump: bool = False) -> Iterator[Attributes]:
        operation = self.spec.operations[name]
        request = self.spec.encode(operation["attribute-set"], values)
        for reply in self.exchange(self.family, operation["value"], request, dump):
            yield self.spec.decode(operation["attribute-set"], reply)

    def do(self, name: str, /, **values: Any) -> Attributes:
        replies = list(self.replies(name, values))
        return replies[0] if replies else {}

    def dump(self, name: str, /, **values: Any) -> list[Attributes]:
        return list(self.replies(name, values, dump=True))

    def counters(self) -> dict[str, int]:
        return {counter["name"]: counter["value"] for counter in self.dump("counter-get")}

    def event(self, timeout: float) -> tuple[str, Attributes] | None:
        """The next event and its name, or None in timeout seconds. Raises ENOBUFS if some were lost."""
        if not (self._events or self._unread or select.select([self.sock], [], [], timeout)[0]):
            return None
        payload = (self._events.pop(0) if self._events else self.receive()).payload
        operation = next(item for item in self.spec.operations.values() if item["value"] == payload[0])
        return operation["name"], self.spec.decode(operation["attribute-set"], payload[4:])
