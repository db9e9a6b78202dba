# SPDX-License-Identifier: GPL-2.0
"""The far end of a device's flows on a bare node: IP packets in pieces, and exit policies."""

import ipaddress
import itertools
import os
import socket
import struct
import time
from typing import Any

from lab.bare import Bare, Neighbour, route
from lab.ends import ModelSource
from model.body import content, make_body, open_body
from model.layers import AHDR_SIZE, DATA_CHDR, BodyType, Role
from model.primitives import encipher

from .netlink import Netlink

HOST_PORT, EXIT_PORT = 1, 2
IPV4, IPV6, PRIVATE = 1, 2, 4
PIECE = struct.Struct("!3H")

_numbers = itertools.count(5000)


def piece(number: int, packet: bytes, start: int = 0, end: int | None = None) -> bytes:
    return PIECE.pack(number, len(packet), start) + packet[start:end]


def mapped(address: str) -> bytes:
    return ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}").packed


def rule(allow: bool, protocol: int = 0, network: str = "::/0", ports: tuple[int, int] = (0, 65535)) -> bytes:
    address, length = network.split("/")
    return struct.pack("!3Bx2H", allow, protocol, int(length) + 96 * (":" not in address), *ports) + mapped(address)


def policy(*rules: bytes, flags: int = IPV4 | IPV6) -> bytes:
    return struct.pack("!2B2xI", flags, len(rules), 0) + b"".join(rules)


class Peer:
    """Sends each packet in a message of its own. cells counts the messages that have come."""

    def __init__(self) -> None:
        self.cells = 0
        self._number = itertools.count()
        self._whole: list[bytes] = []
        self._partial: dict[int, bytes] = {}

    def send_message(self, message: bytes) -> None:
        raise NotImplementedError

    def receive_message(self) -> bytes:
        raise NotImplementedError

    def send(self, *packets: Any) -> None:
        for packet in packets:
            self.send_message(piece(next(self._number), bytes(packet)))

    def receive(self) -> bytes:
        while not self._whole:
            message = self.receive_message()
            self.cells += 1
            while message:
                number, total, offset = PIECE.unpack_from(message)
                end = PIECE.size + total - offset
                assert offset == len(self._partial.setdefault(number, b"")), "a piece is out of place"
                self._partial[number] += message[PIECE.size : end]
                message = message[end:]
                if len(self._partial[number]) == total:
                    self._whole.append(self._partial.pop(number))
        return self._whole.pop(0)


class Client(Peer):
    """A flow that comes in to a device."""

    def __init__(self, node: Bare, neighbour: Neighbour, port: int = HOST_PORT) -> None:
        super().__init__()
        self.source = ModelSource(node, neighbour, port=port, socket_type=socket.SOCK_RAW)
        self.source.add_session()
        self.source.confirm()

    def send_message(self, message: bytes) -> None:
        self.source.flow.send(message)

    def receive_message(self) -> bytes:
        return content(self.source.receive()[1])


class Server(Peer):
    """Meets a device's request for a session, as hornetd and a destination one relay away would."""

    def __init__(self, node: Bare, neighbour: Neighbour, events: Netlink) -> None:
        super().__init__()
        # A request is repeated until it is met.
        met = {session["flow"] for session in node.nl.dump("session-get")}
        while (request := node.event(events, "flow-request-ntf"))["flow"] in met:
            pass
        self.request = request
        self._neighbour, self._seq = neighbour, itertools.count()
        self._rx_key, self._tx_key, self._back_layer, *self._layers = (os.urandom(16) for _ in range(5))
        number = next(_numbers)
        self._back = route(node.mint(number, Role.DELIVER))
        self.opened = time.time()
        node.nl.do("session-new", id=number, flow=self.request["flow"], expiry=node.expiry(),
                   first_hop=neighbour.node_id, tx_key=self._rx_key, rx_key=self._tx_key,
                   forward_ahdr=os.urandom(AHDR_SIZE), backward_ahdr=self._back.ahdr,
                   forward_layers=b"".join(self._layers), backward_layers=self._back_layer + self._back.layers[0])

    def _send(self, kind: int, data: bytes, count: int) -> None:
        body = encipher(self._tx_key, bytes(make_body(next(self._seq), kind, data, 0, count)))
        self._neighbour.send(DATA_CHDR + self._back.ahdr + encipher(self._back_layer, body))

    def send_message(self, message: bytes) -> None:
        self._send(BodyType.DATA, message, 1)

    def receive_message(self) -> bytes:
        while True:
            sealed = self._neighbour.receive()[len(DATA_CHDR) + AHDR_SIZE :]
            for key in self._layers:
                sealed = encipher(key, sealed)
            body = open_body(self._rx_key, sealed)
            if body.type == BodyType.DATA:
                return content(body)
            self._send(BodyType.ACK, bytes(4), 0)


def add_device(node: Bare, name: str = "hornet0", *routes: str) -> int:
    """Returns its id."""
    node.host.ip(f"link add {name} type hornet")
    node.host.cli("device", "up", name, *routes)
    return int(next(device["id"] for device in node.nl.dump("device-get") if device["name"] == name))


def destination(address: str, protocol: int, port: int) -> bytes:
    return struct.pack("!2BH", 6 if ":" in address else 4, protocol, port) + mapped(address)
