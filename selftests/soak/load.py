# SPDX-License-Identifier: GPL-2.0
"""Traffic whose every byte is checked at both ends.

A message is a name, its length, and bytes that follow from those. The server sends it back. Messages may be lost and
streams reset, but nothing may arrive changed, twice or at another socket, and no cut stream may seem to have ended.
"""

import hashlib
import random
import select
import socket
import struct
import threading
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

HEAD = struct.Struct("!16sI")
# How long a thread may wait before it looks whether the load has ended.
GLANCE = 1.0
# A stream that makes no progress for this long is given up.
STALL = 20.0

# Each gives a socket that is connected.
Dial = Callable[[], socket.socket]


def message(name: bytes, size: int) -> bytes:
    head = HEAD.pack(name, size)
    return head + hashlib.shake_128(head).digest(size)


def check(data: bytes, whole: bool) -> None:
    """It must be a message or, unless `whole`, the start of one."""
    if len(data) < HEAD.size:
        assert not whole, f"only {len(data)} bytes came"
        return
    name, size = HEAD.unpack_from(data)
    assert size < 1 << 24, f"a wrong byte, in the length {size}"
    expected = message(name, size)
    assert expected.startswith(data), f"a wrong byte, in {len(data)} of {len(expected)}"
    assert not whole or data == expected, f"only {len(data)} bytes of {len(expected)} came"


def reset_on_close(sock: socket.socket, reset: bool) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))


def read_message(sock: socket.socket) -> bytes:
    """All that comes before the end of the stream."""
    data = bytearray()
    try:
        while piece := sock.recv(1 << 16):
            data += piece
    except OSError:
        check(bytes(data), False)
        raise
    check(bytes(data), True)
    return bytes(data)


class Load:
    """Threads that run until the block ends. rounds counts, for each kind, the messages that came back whole."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.rounds: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()
        self.errors: dict[str, Counter[str]] = {}
        self.faults: list[str] = []
        self._done = threading.Event()
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        for thread in self._threads:
            thread.join()
        self.check()

    def check(self) -> None:
        assert not self.faults, self.faults[0]

    def _spawn(self, name: str, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception:  # noqa: BLE001
                self.faults.append(f"{name}: {traceback.format_exc()}")

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def serve(self, sock: socket.socket) -> None:
        """It takes the socket, which is bound."""
        if sock.type == socket.SOCK_STREAM:
            sock.listen(64)
        sock.settimeout(GLANCE)
        work = self._accept if sock.type == socket.SOCK_STREAM else self._echo
        self._threads.append(self._spawn(f"the server at {sock.getsockname()}", partial(work, sock)))

    def _echo(self, sock: socket.socket) -> None:
        with sock:
            while not self._done.is_set():
                with suppress(OSError):
                    data, peer = sock.recvfrom(1 << 16)
                    check(data, True)
                    sock.sendto(data, peer)

    def _accept(self, listener: socket.socket) -> None:
        threads: list[threading.Thread] = []
        with listener:
            while not self._done.is_set():
                with suppress(TimeoutError, ConnectionError):
                    threads.append(self._spawn("a stream's server", partial(self._mirror, listener.accept()[0])))
                threads = [thread for thread in threads if thread.is_alive()]
        for thread in threads:
            thread.join()

    @staticmethod
    def _mirror(sock: socket.socket) -> None:
        with sock, suppress(OSError):
            sock.settimeout(STALL)
            reset_on_close(sock, True)
            sock.sendall(read_message(sock))
            reset_on_close(sock, False)

    def add(self, kind: str, dial: Dial, largest: int) -> None:
        """A client that uses one socket after another, for messages of up to `largest` bytes."""
        rng = random.Random(f"{self.seed} {kind}")
        self.errors[kind] = Counter()

        def work() -> None:
            while not self._done.wait(0.2):
                try:
                    with dial() as sock:
                        talk = self._stream if sock.type == socket.SOCK_STREAM else self._datagrams
                        talk(kind, sock, random.Random(rng.random()), largest)
                except OSError as error:
                    self.errors[kind][error.strerror or str(error)] += 1
                    self._done.wait(GLANCE)

        self._threads.append(self._spawn(kind, work))

    @staticmethod
    def _draw(rng: random.Random, largest: int) -> bytes:
        return message(rng.randbytes(16), rng.randrange(rng.choice((1, 1200, largest, largest))))

    def _count(self, kind: str, data: Any) -> None:
        self.rounds[kind] += 1
        self.bytes[kind] += len(data)

    def _datagrams(self, kind: str, sock: socket.socket, rng: random.Random, largest: int) -> None:
        """Some sockets last through many upsets, and each closes with messages on their way."""
        awaited: set[bytes] = set()
        sock.settimeout(GLANCE)
        for _ in range(rng.choice((5, 50, 500))):
            if self._done.wait(0.1):
                return
            while select.select([sock], [], [], 0)[0]:
                data = sock.recv(1 << 16)
                check(data, True)
                assert data[:16] in awaited, "a message came twice, or to another socket"
                awaited.remove(data[:16])
                self._count(kind, data)
            awaited.add((data := self._draw(rng, largest))[:16])
            sock.send(data)
            select.select([sock], [], [], GLANCE)

    def _stream(self, kind: str, sock: socket.socket, rng: random.Random, largest: int) -> None:
        data = self._draw(rng, largest)
        sock.settimeout(STALL)
        reset_on_close(sock, True)
        if rng.random() < 0.1:
            sock.sendall(data[: rng.randrange(len(data))])
            return
        # A pause, so that upsets meet streams that are open.
        sock.sendall(data[: (cut := rng.randrange(len(data)))])
        self._done.wait(rng.choice((0, 0, 2)))
        sock.sendall(data[cut:])
        sock.shutdown(socket.SHUT_WR)
        assert read_message(sock) == data, "another stream's message came"
        self._count(kind, data)
