# SPDX-License-Identifier: GPL-2.0
"""A node's circuits, over shared connections. It has no timers and no limits."""

import collections
import queue
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from .ahdr import opening_step
from .body import content
from .circuit import BACKWARD, FORWARD, Layer, StreamEnd
from .descriptor import CIRCUITS, RELAY
from .frame import Writer
from .layers import DATA_SIZE, Body, BodyType, Role
from .primitives import Refused, check_expiry, require
from .shared import WINDOW, Channel, Connection
from .transport import Link, Transport

Tamper = Callable[[int, bytes], Sequence[bytes]]


def untouched(_: int, body: bytes) -> Sequence[bytes]:
    return [body]


def _top_up(channel: Channel) -> None:
    if channel.granted <= WINDOW // 2:
        channel.grant(WINDOW - channel.granted)


class Stream:
    """A circuit that ends here. bodies keeps all that arrived, for tests to look at."""

    def __init__(self, channel: Channel, end: StreamEnd, lock: threading.RLock) -> None:
        self.channel, self.end, self._lock = channel, end, lock
        self.bodies: list[Body] = []
        self._pieces: queue.Queue[bytes | None] = queue.Queue()

    def send_body(self, kind: int, data: bytes = b"") -> None:
        with self._lock:
            self.channel.send(self.end.seal(self.end.body(kind, data)))

    def send(self, data: bytes) -> None:
        for at in range(0, len(data), DATA_SIZE):
            self.send_body(BodyType.STREAM, data[at : at + DATA_SIZE])

    def close(self) -> None:
        with self._lock:
            self.channel.close()

    def read(self, timeout: float) -> bytes:
        """The next piece, or nothing at the end."""
        if (piece := self._pieces.get(timeout=timeout)) is None:
            raise ConnectionResetError
        return piece

    def pump(self) -> None:
        """With no timer to wait on, it answers data at once."""
        owes_pong = False
        while self.channel.inbox:
            self.bodies.append(body := self.end.open(self.channel.inbox.popleft()))
            if body.type in (BodyType.STREAM, BodyType.END):
                self._pieces.put(content(body))
            owes_pong |= body.type in (BodyType.STREAM, BodyType.PING)
        if owes_pong and self.channel.open:
            self.send_body(BodyType.PONG, self.end.received.to_bytes(8))
        _top_up(self.channel)

    @property
    def over(self) -> bool:
        return not self.channel.open

    def finish(self) -> None:
        self.channel.abort()
        if not self.end.ended:
            self._pieces.put(None)


class Relayed:
    """A circuit that passes through. tamper gets each body that leaves with its direction, and says what is sent."""

    def __init__(self, previous: Channel, following: Channel, key: bytes, tamper: Tamper) -> None:
        self.sides, self.layer, self.tamper = (previous, following), Layer(key), tamper

    def pump(self) -> None:
        for direction, (side, other) in (FORWARD, self.sides), (BACKWARD, self.sides[::-1]):
            while side.inbox and not side.aborted:
                other.send(*self.tamper(direction, self.layer.apply(direction, side.inbox.popleft())))
            if side.aborted:
                other.abort()
            elif side.closed:
                other.close()
            elif not other.outbox:
                _top_up(side)

    @property
    def over(self) -> bool:
        return not any(side.open for side in self.sides)

    def finish(self) -> None:
        for side in self.sides:
            side.abort()


class Switch:
    """The node's lock protects it. The node calls serve() with those of sockets() that are readable."""

    def __init__(self, transport: Transport, sv: bytes, roles: int, now: Callable[[], int], lock: threading.RLock,
                 tcp: Callable[[], socket.socket], drops: collections.Counter[str]) -> None:
        self._transport, self._sv, self._roles, self._now = transport, sv, roles, now
        self._lock, self._tcp, self._drops = lock, tcp, drops
        self.connections: dict[socket.socket, Connection] = {}
        self.circuits: list[Stream | Relayed] = []
        self.accepted: queue.Queue[Stream] = queue.Queue()
        self.tamper: Tamper = untouched
        self._expected: dict[int, tuple[bytes, bytes]] = {}
        self._gammas: set[bytes] = set()
        self._listeners = [tcp()] if roles & CIRCUITS else []
        for listener in self._listeners:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(transport.sock.getsockname())
            listener.listen()

    def sockets(self) -> list[socket.socket]:
        return [*self._listeners, *self.connections]

    def close(self) -> None:
        for sock in self.sockets():
            sock.close()

    def expect(self, number: int, tx_key: bytes, rx_key: bytes) -> None:
        self._expected[number] = tx_key, rx_key

    def open(self, neighbour: bytes, opening: bytes, end: StreamEnd, *first_bodies: bytes) -> Stream:
        with self._lock:
            stream = Stream(self._connection(self._transport.link(neighbour)).open(opening), end, self._lock)
            stream.channel.send(*first_bodies)
            self.circuits.append(stream)
        return stream

    def serve(self, readable: Sequence[socket.socket]) -> None:
        for sock in readable:
            if sock in self._listeners:
                self._add(sock.accept()[0], None)
            elif sock in self.connections:
                self._read(sock)
        for connection in self.connections.values():
            link = connection.link
            if isinstance(link, Link) and link.keys and link.keys is not connection.writer.keys:
                connection.rekey(Writer(link.keys))
        for circuit in list(self.circuits):
            try:
                circuit.pump()
                if not circuit.over:
                    continue
            except Refused as refusal:
                self._count(refusal)
            circuit.finish()
            self.circuits.remove(circuit)

    def _count(self, refusal: Refused) -> None:
        self._drops[str(refusal) or type(refusal).__name__] += 1

    def _add(self, sock: socket.socket, link: Link | None) -> Connection:
        def write(data: bytes) -> None:
            with suppress(ConnectionError):  # The next read finds it.
                sock.sendall(data)

        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connections[sock] = Connection(write, self._transport.keys, link)
        return self.connections[sock]

    def _connection(self, link: Link) -> Connection:
        for connection in self.connections.values():
            if connection.link is link:
                return connection
        if not (link.keys and link.endpoint):
            raise Refused("no link for the circuit")
        writer, sock = Writer(link.keys), self._tcp()
        if sock.connect_ex(link.endpoint):
            sock.close()
            raise Refused("the neighbour takes no connection")
        connection = self._add(sock, link)
        connection.call(writer)
        return connection

    def _read(self, sock: socket.socket) -> None:
        connection = self.connections[sock]
        try:
            if data := sock.recv(1 << 16):
                for _ in connection.receive(data):
                    if connection.opened:
                        self._opened(connection.opened.popleft())
                return
        except Refused as refusal:
            self._count(refusal)
        except ConnectionError:
            pass
        self.connections.pop(sock).lost()
        sock.close()

    def _opened(self, channel: Channel) -> None:
        try:
            segment, gamma, key, opening = opening_step([self._sv], channel.opening)
            check_expiry(segment.expiry, self._now())
            require(gamma not in self._gammas, "replay")
            self._gammas.add(gamma)
            if segment.role == Role.RELAY:
                require(self._roles & RELAY, "not this node's role")
                following = self._connection(self._transport.numbered(segment.id)).open(opening)
                self.circuits.append(Relayed(channel, following, key, self.tamper))
            else:
                require(segment.role == Role.DELIVER, "not this node's role")
                require(segment.id in self._expected, "no such session")
                stream = Stream(channel, StreamEnd(False, *self._expected.pop(segment.id), [key]), self._lock)
                stream.send_body(BodyType.ACCEPT)
                self.circuits.append(stream)
                self.accepted.put(stream)
        except Refused as refusal:
            self._count(refusal)
            channel.abort()
