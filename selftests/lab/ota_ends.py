# SPDX-License-Identifier: GPL-2.0
"""A bare host with one-time addresses. The test is its hornetd, its access router and its peers.

Nothing runs in the background: the router and the peers act only during Host.until().
"""

import os
import socket
import time
from collections.abc import Callable
from typing import Any, TypeVar

import hornet

from lib import ktap
from lib.netlink import Attributes
from model.layers import Body, BodyType
from model.ota import BUNDLE, Addresses, Parcel, parse_message
from model.ota_flow import End

from .bare_ota import ELSEWHERE, LOCATOR, ROUTER, BareOta, Wires, stray
from .ends import PORT

T = TypeVar("T")


class Peer(End):
    """The far end of a flow. While it is generous it supplies what it owes. It keeps all that has come."""

    def __init__(self, host: "Host", source: bool, token: bytes, locator: str = ELSEWHERE) -> None:
        super().__init__(source, os.urandom(16), os.urandom(16))
        self.host, self.token, self.own_locator = host, token, locator
        self.fid, self.generous, self.lasting = 0, True, False
        self.parcels: list[Parcel] = []
        self.bodies: list[Body] = []
        host.ends.append(self)

    def addresses(self, count: int) -> list[bytes]:
        addresses = [stray(self.own_locator) for _ in range(count)]
        self.host.owners |= dict.fromkeys(addresses, self)
        return addresses

    def keys(self, count: int = BUNDLE) -> Attributes:
        """What a handshake with it would give the host."""
        return {"tx_key": self.rx_key, "rx_key": self.tx_key, "addresses": b"".join(self.addresses(count))}

    def successor(self, locator: str = ELSEWHERE) -> "Peer":
        """The same end after another handshake."""
        peer = Peer(self.host, self.source, self.token, locator)
        peer.fid, peer.seq, peer.given, peer.peer_wanted = self.fid, self.seq, self.given, self.given
        self.generous = False
        return peer

    def offer(self, port: int = PORT, count: int = BUNDLE, **flags: Any) -> Attributes:
        reply = self.host.nl.do("ota-accept", token=self.token, identity=self.host.identity, port=port,
                                **self.keys(count), **flags)
        self.fid = reply["flow"]
        return reply

    def answer(self, count: int = BUNDLE, **flags: Any) -> None:
        self.host.nl.do("ota-connect", flow=self.fid, **self.keys(count), **flags)

    def parcel(self, body: Body) -> Parcel:
        """To a new address, which needs no supply since the test is the router too."""
        return self.seal(body, stray(LOCATOR))._replace(source=stray(self.own_locator))

    def deliver(self, *parcels: Parcel) -> None:
        for parcel in parcels:
            self.host.tell(parcel.message(self.fid))

    def send_body(self, *bodies: Body) -> None:
        # All are made first, so that a slow machine does not outlast the receiver's wait for fragments.
        self.deliver(*map(self.parcel, bodies))

    def send(self, message: bytes) -> None:
        self.send_body(*self.cut(message))

    def give(self, count: int = 0, **more: Any) -> None:
        self.send_body(self.supply(self.addresses(count or min(max(self.owed, 3), BUNDLE)), **more))

    def take(self, parcel: Parcel) -> None:
        self.parcels.append(parcel)
        self.bodies.append(self.receive(parcel))

    def read(self, count: int = 1) -> list[bytes]:
        """Sorted, since two CPUs may send for one flow."""
        self.host.until(lambda: len(self.messages) >= count, f"{count} messages")
        return sorted(self.messages.popleft() for _ in range(count))

    def data(self) -> list[Parcel]:
        return [parcel for parcel, body in zip(self.parcels, self.bodies, strict=True) if body.type == BodyType.DATA]

    def state(self) -> Attributes:
        return next((flow for flow in self.host.nl.dump("ota-flow-get") if flow["flow"] == self.fid), {})


class Host(BareOta):
    """Its router answers while `answering`, and otherwise adds to `unanswered`. No address may be used twice."""

    def __init__(self, wires: Wires, **settings: Any) -> None:
        super().__init__(wires, **settings)
        self.set_ota("host", router=ROUTER)
        self.events = self.netlink("requests")
        self.ends: list[Peer] = []
        self.owners: dict[bytes, Peer] = {}
        self.issued: dict[bytes, int] = {}
        self.answering = True
        self.unanswered: list[tuple[int, Addresses]] = []

    def socket(self, *options: int) -> hornet.socket:
        """With these options on, until the case ends."""
        with self.host.enter():
            sock = ktap.use(hornet.socket(socket.SOCK_DGRAM, hornet.HORNET_PROTO_OTA))
        sock.settimeout(ktap.PATIENCE)
        for option in options:
            sock.setsockopt(hornet.SOL_HORNET, option, 1)
        return sock

    def serve(self, *options: int, port: int = PORT) -> hornet.socket:
        sock = self.socket(*options)
        sock.bind(("", port))
        return sock

    def caller(self, sock: hornet.socket, **flags: Any) -> tuple[Peer, hornet.Address]:
        """A source that `sock` has heard from, and its handle."""
        peer = Peer(self, True, os.urandom(16))
        peer.offer(sock.getsockname()[1], **flags)
        peer.send(b"hello")
        message, handle = sock.recvfrom(100)
        ktap.equal(message, b"hello")
        return peer, handle

    def request(self, **expected: Any) -> Attributes:
        """The next request for a handshake that has these values."""
        deadline = time.monotonic() + ktap.PATIENCE
        while not expected.items() <= (request := self.event(self.events, "flow-request-ntf")).items():
            assert time.monotonic() < deadline, f"no request has {expected}"
        return request

    def callee(self, sock: hornet.socket) -> Peer:
        """Connect `sock` to a listener, which has yet to answer."""
        sock.connect((hornet.format_identity(identity := os.urandom(32)), PORT))
        request = self.request(identity=identity)
        peer = Peer(self, False, request["token"])
        peer.fid = request["flow"]
        return peer

    def issue(self, fid: int, request: Addresses) -> None:
        addresses = tuple(stray(LOCATOR) for _ in range(request.number))
        self.issued |= dict.fromkeys(addresses, fid)
        self.tell(request._replace(addresses=addresses).message(fid))

    def _route(self, message: bytes) -> None:
        fid, content = parse_message(message, from_host=True)
        if isinstance(content, Parcel):
            peer = self.owners.get(content.destination)
            assert peer, "an address was used twice, or was never given"
            if not peer.lasting:
                del self.owners[content.destination]
            ktap.equal(fid, peer.fid)
            peer.take(content)
        elif not isinstance(content, Addresses):
            raise AssertionError("the module asked for a certificate")
        elif self.answering:
            self.issue(fid, content)
        else:
            self.unanswered.append((fid, content))

    def until(self, condition: Callable[[], T | None], what: str) -> T:
        """Peers give one bundle at a time, so that the host is never far ahead and waits 5 s for the next."""
        deadline = time.monotonic() + ktap.PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, f"waited in vain for {what}"
            owing = [peer for peer in self.ends if peer.generous and (peer.owed or peer.asked)]
            if emitted := self.poll(0 if owing else 0.02):
                self._route(self.message_in(emitted))
            else:
                for peer in owing:
                    peer.give()
        return result

    def catch_up(self) -> None:
        """Take all that the host has sent so far."""
        for emitted in self.sync():
            self._route(self.message_in(emitted))
