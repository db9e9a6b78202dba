# SPDX-License-Identifier: GPL-2.0
"""Link handshakes and sealed packets."""

import copy
import itertools
import os
import struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .layers import PACKET_SIZE, Cookie, Initiation, LinkPacket, PacketType, Response, ResponsePayload
from .noise import Handshake
from .primitives import Random, Refused, dh, mac, require, sha256
from .window import Window

LANES, WINDOW, MAX_BITS = 8, 960, 20
FRAME_LANES = range(LANES, 256)
MAC_AT = 144
# Not the Sealed layer, since scapy would be most of the cost of a flood.
SEALED_START = struct.Struct(">BBHIQ")


def _nonce(packet: bytes) -> bytes:
    return packet[1:2] + bytes(3) + packet[8:16]


class LinkKeys:
    """What one handshake gives one end."""

    def __init__(self, tx_key: bytes, rx_key: bytes, local_index: int, remote_index: int) -> None:
        self.tx_key, self.rx_key, self.local_index, self.remote_index = tx_key, rx_key, local_index, remote_index
        self._tx, self._rx = AESGCM(tx_key), AESGCM(rx_key)
        self._counters = [itertools.count() for _ in range(LANES)]
        self._windows = [Window(WINDOW) for _ in range(LANES)]
        self.unused_lanes, self.accepted_lanes = list(FRAME_LANES), set[int]()

    def seal(self, cell: bytes, lane: int = 0, counter: int | None = None, kind: int = PacketType.SEALED) -> bytes:
        counter = next(self._counters[lane]) if counter is None else counter
        start = SEALED_START.pack(kind, lane, 0, self.remote_index, counter)
        return start + self._tx.encrypt(_nonce(start), cell, start)

    def decrypt(self, packet: bytes) -> bytes:
        try:
            return self._rx.decrypt(_nonce(packet), packet[16:], packet[:16])
        except InvalidTag as error:
            raise Refused("wrong tag in a sealed packet") from error

    def open(self, packet: bytes) -> bytes:
        require(len(packet) == PACKET_SIZE, "wrong length")
        kind, lane, zero, receiver, counter = SEALED_START.unpack_from(packet)
        require((kind, zero, receiver) == (PacketType.SEALED, 0, self.local_index), "bad packet header")
        require(lane < LANES and counter < 1 << 32, "bad lane or counter")
        cell = self.decrypt(packet)
        self._windows[lane].accept(counter)
        return cell


def initiation_mac(responder: bytes, packet: bytes) -> bytes:
    return mac(sha256(b"hornet-v1 link mac" + responder), packet[:MAC_AT])


def solves(cookie: bytes, ephemeral: bytes, solution: int, bits: int) -> bool:
    return int.from_bytes(sha256(cookie + ephemeral + solution.to_bytes(8))) >> 256 - bits == 0


def _prologue(sender: int) -> bytes:
    return b"hornet-v1 link" + sender.to_bytes(4)


class Initiator:
    """One attempt at a handshake. Send packet; after a cookie packet, go on with retry()."""

    def __init__(self, secret: bytes, responder: bytes, cookie: bytes = bytes(16), bits: int = 0, flags: int = 0,
                 random: Random = os.urandom) -> None:
        self._secret, self.responder, self._random = secret, responder, random
        self.index = int.from_bytes(random(4))
        self.noise = Handshake("IK", _prologue(self.index), random(32), secret, responder)
        message = self.noise.write(bytes(16))
        solution = next(number for number in itertools.count() if solves(cookie, message[:32], number, bits))
        layer = LinkPacket() / Initiation(flags=flags, sender=self.index, noise=message, cookie=cookie,
                                          solution=solution)
        self._mac = layer[Initiation].mac = initiation_mac(responder, bytes(layer))
        self.packet = bytes(layer)

    def retry(self, packet: bytes) -> "Initiator":
        cookie = Cookie(packet[1:])
        require(cookie.receiver == self.index and cookie.echo == self._mac and not cookie.zero, "stray cookie")
        require(cookie.bits <= MAX_BITS, "puzzle too hard")
        return Initiator(self._secret, self.responder, cookie.cookie, cookie.bits, cookie.flags, self._random)

    def finish(self, packet: bytes) -> tuple[LinkKeys, int]:
        """The keys, and the responder's time."""
        response = Response(packet[1:])
        require(response.receiver == self.index and not response.zero, "stray response")
        noise = copy.deepcopy(self.noise)  # A forged response must not spoil the attempt.
        payload = ResponsePayload(noise.read(response.noise))
        return LinkKeys(*noise.keys(), self.index, payload.responder), payload.clock


class Responder:
    """Answers initiations. With bits set it acts as if under load, and asks for a cookie and that puzzle."""

    def __init__(self, secret: bytes, random: Random = os.urandom) -> None:
        self._secret, self._public, self._random = secret, dh(secret), random
        self._cookie_key = random(32)
        self._answered: set[bytes] = set()
        self.bits: int | None = None

    def challenge(self, packet: bytes, sender: tuple[str, int]) -> bytes | None:
        """The cookie packet that an initiation has yet to earn its way past, if any."""
        initiation = Initiation(packet[1:])
        require(not initiation.zero and initiation.mac == initiation_mac(self._public, packet), "wrong mac")
        cookie = mac(self._cookie_key, repr(sender).encode())
        if self.bits is None or (
            initiation.cookie == cookie and solves(cookie, initiation.noise[:32], initiation.solution, self.bits)
        ):
            return None
        return bytes(LinkPacket() / Cookie(flags=initiation.flags, receiver=initiation.sender, echo=initiation.mac,
                                           cookie=cookie, bits=self.bits))

    def respond(self, packet: bytes, now: int) -> tuple[bytes, LinkKeys, bytes]:
        """The response, the keys, and the initiator's link key."""
        initiation = Initiation(packet[1:])
        index = int.from_bytes(self._random(4))
        noise = Handshake("IK", _prologue(initiation.sender), self._random(32), self._secret)
        noise.read(initiation.noise)
        require(noise.remote["e"] not in self._answered, "repeated initiation")
        self._answered.add(noise.remote["e"])
        message = noise.write(bytes(ResponsePayload(responder=index, clock=now)))
        response = LinkPacket() / Response(flags=initiation.flags, receiver=initiation.sender, noise=message)
        return bytes(response), LinkKeys(*noise.keys(), index, initiation.sender), noise.remote["s"]
