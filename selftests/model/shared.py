# SPDX-License-Identifier: GPL-2.0
"""One end of a shared connection. It keeps the protocol's rules, and holds the other end to them."""

import collections
from collections.abc import Callable, Iterator

from .frame import Content, Reader, Writer
from .layers import FLAG_ABORT, FLAG_ANSWER, FRAME_SIZE, OPENING_SIZE, Kind
from .link import LinkKeys
from .primitives import require

WINDOW, MAX_CREDIT = 128, 2048
CALLER_NUMBERS, ANSWERER_NUMBERS = range(1, 1 << 31), range((1 << 31) + 1, 1 << 32)


class Channel:
    """One circuit on a connection. credit is what this end may still send, and granted what the other may."""

    def __init__(self, connection: "Connection", number: int, opening: bytes) -> None:
        self.connection, self.number, self.opening = connection, number, opening
        self.credit = self.granted = WINDOW
        self.inbox: collections.deque[bytes] = collections.deque()
        self.outbox: collections.deque[bytes] = collections.deque()
        self.closed = self.aborted = self._closing = False

    @property
    def open(self) -> bool:
        return self.number in self.connection.channels

    def send(self, *bodies: bytes) -> None:
        """What the window has no room for waits."""
        self.outbox.extend(bodies)
        while self.open and self.outbox and self.credit:
            self.credit -= 1
            self.connection.send(Content(Kind.DATA, circuit=self.number, payload=self.outbox.popleft()))
        if self._closing and not self.outbox:
            self._close(0)

    def grant(self, bodies: int) -> None:
        if self.open:
            self.granted += bodies
            self.connection.send(Content(Kind.CREDIT, circuit=self.number, value=bodies))

    def close(self) -> None:
        """In order, once all that waits has gone."""
        self._closing = True
        self.send()

    def abort(self) -> None:
        self._close(FLAG_ABORT)

    def _close(self, flags: int) -> None:
        if self.connection.channels.pop(self.number, None):
            self.connection.send(Content(Kind.CLOSE, flags, self.number))

    def ended(self, aborted: bool) -> None:
        """By the other end, or with the connection."""
        del self.connection.channels[self.number]
        self.closed, self.aborted = True, aborted


class Connection:
    """write takes bytes for the other end. find gives the link that has a receiver index, and those keys.

    A caller gives its link. An answerer learns it from the hello, and answers under the keys that the hello used.
    """

    def __init__(self, write: Callable[[bytes], None], find: Callable[[int], tuple[object, LinkKeys]],
                 link: object = None) -> None:
        self.write, self._find, self.link, self.caller = write, find, link, link is not None
        self.channels: dict[int, Channel] = {}
        self.opened: collections.deque[Channel] = collections.deque()
        self.reader: Reader | None = None
        self.writer: Writer
        ours, self._theirs = (CALLER_NUMBERS, ANSWERER_NUMBERS) if self.caller else (ANSWERER_NUMBERS, CALLER_NUMBERS)
        self._numbers = iter(ours)
        self._unread = self._hello_tag = b""

    def call(self, writer: Writer) -> None:
        self.writer = writer
        hello = writer.seal(Content(Kind.HELLO))
        self._hello_tag = hello[-16:]
        self.write(hello)

    def send(self, content: Content | bytes) -> None:
        self.write(self.writer.seal(content))

    def rekey(self, writer: Writer) -> None:
        self.send(Content(Kind.REKEY, value=writer.keys.remote_index, payload=bytes([writer.lane])))
        self.writer = writer

    def open(self, opening: bytes, number: int | None = None) -> Channel:
        number = next(self._numbers) if number is None else number
        self.channels[number] = channel = Channel(self, number, opening)
        self.send(Content(Kind.OPEN, circuit=number, payload=opening))
        return channel

    def lost(self) -> None:
        for channel in list(self.channels.values()):
            channel.ended(True)

    def receive(self, data: bytes) -> Iterator[Content]:
        """Act on each whole frame, and then give it. A refusal ends the connection."""
        self._unread += data
        while len(self._unread) >= FRAME_SIZE:
            frame, self._unread = self._unread[:FRAME_SIZE], self._unread[FRAME_SIZE:]
            yield self._act(self.reader.open(frame)) if self.reader else self._hello(frame)

    def _follow(self, receiver: int, lane: int) -> Reader:
        link, keys = self._find(receiver)
        require(self.link in (None, link), "a key of another link")
        self.link, self.reader = link, Reader(keys, lane)
        return self.reader

    def _hello(self, frame: bytes) -> Content:
        reader = self._follow(int.from_bytes(frame[4:8]), frame[1])
        hello = reader.open(frame)
        require(hello.kind == Kind.HELLO and bool(hello.flags & FLAG_ANSWER) == self.caller, "no hello")
        if self.caller:
            require(hello.payload[:16] == self._hello_tag, "the answer to another hello")
        else:
            self.writer = Writer(reader.keys)
            self.send(Content(Kind.HELLO, FLAG_ANSWER, payload=frame[-16:]))
        return hello

    def _act(self, content: Content) -> Content:
        require(content.kind != Kind.HELLO, "a second hello")
        if content.kind == Kind.REKEY:
            self._follow(content.value, content.payload[0])
        elif content.kind == Kind.OPEN:
            require(content.circuit in self._theirs, "bad circuit number")
            self._theirs = range(content.circuit + 1, self._theirs.stop)
            self.opened.append(Channel(self, content.circuit, content.payload[:OPENING_SIZE]))
            self.channels[content.circuit] = self.opened[-1]
        elif channel := self.channels.get(content.circuit):
            if content.kind == Kind.DATA:
                require(channel.granted, "beyond the window")
                channel.granted -= 1
                channel.inbox.append(content.payload)
            elif content.kind == Kind.CREDIT:
                channel.credit += content.value
                require(channel.credit <= MAX_CREDIT, "too much credit")
                channel.send()
            elif content.kind == Kind.CLOSE:
                channel.ended(bool(content.flags & FLAG_ABORT))
        return content
