# SPDX-License-Identifier: GPL-2.0
"""Running one test body over loopback TCP, a node's own identity and three relays, so that TCP says what is right.

Sockets here block in the kernel, with no timeout of Python's in between. They are closed when the case ends.
"""

import ctypes
import fcntl
import os
import select
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import hornet
from hornet._native import check, libc
from lab import Lab, line3

from lib import ktap
from lib.traffic import dump, events

IN, OUT, ERR, HUP, RDHUP = select.POLLIN, select.POLLOUT, select.POLLERR, select.POLLHUP, select.POLLRDHUP
EVERYTHING = IN | OUT | RDHUP | select.POLLPRI

# Small buffers are soon full.
BUFFER = 32768

# Together they give up after 4 s, long before a relay would.
KEEPALIVE = {socket.TCP_KEEPIDLE: 1, socket.TCP_KEEPINTVL: 1, socket.TCP_KEEPCNT: 3}

# For how long nothing must move before a path counts as full. Python's start shows how slow the machine is.
_QUIET = max(0.05, time.process_time() / 5)


class Way:
    """How a client reaches a server: "tcp", "own" or "relays"."""

    def __init__(self, net: Lab, name: str) -> None:
        self.net, self.tcp = net, name == "tcp"
        self.near, self.far = net["client" if name == "relays" else "server"], net["server"]
        self.host = "127.0.0.1" if self.tcp else self.far.identity

    def socket(self, far: bool = False) -> socket.socket:
        with (self.far if far else self.near).enter():
            return ktap.use(socket.socket() if self.tcp else hornet.socket(socket.SOCK_STREAM))

    def bound(self) -> Any:
        sock = self.socket(far=True)
        sock.bind((self.host, 0))
        return sock

    def listener(self, backlog: int = 16) -> Any:
        sock = self.bound()
        sock.listen(backlog)
        return sock

    def connected(self, listener: Any) -> Any:
        sock = self.socket()
        sock.connect(listener.getsockname())
        return sock

    def connecting(self, listener: Any) -> Any:
        """A non-blocking socket whose connect() has been called."""
        sock = self.socket()
        sock.setblocking(False)
        sock.connect_ex(listener.getsockname())
        return sock

    def pair(self, small: bool = False) -> tuple[Any, Any]:
        with self.listener() as listener:
            client = self.socket()
            for sock in (listener, client) if small else ():
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER)
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER)
            client.connect(listener.getsockname())
            return client, accepted(listener)

    def await_close(self, client: Any) -> None:
        """Until the client's node knows that the server has closed. A write that crosses the close is not told."""
        port = client.getpeername()[1]

        def closed() -> bool:
            return all(circuit.get("port") != port for circuit in dump(self.near, "circuit-get"))

        ktap.wait_for(lambda: self.tcp or closed(), "the circuit to close")

    def full_listener(self) -> Any:
        """One whose next client must wait for an accept(). As for TCP, the queue holds one more than the backlog."""
        listener = self.listener(1)
        for _ in range(2):
            self.connected(listener)
        return listener


def network() -> Lab:
    """Not started yet. With $HORNET_TEST_IPSEC, every hop but the client's has dedicated connections."""
    return line3(start=False, ipsec=("relay1", "relay2", "relay3", "server") if os.getenv("HORNET_TEST_IPSEC") else ())


def net() -> Iterator[Lab]:
    """A fixture: that network, started."""
    with network() as lab:
        lab.start()
        yield lab


def over(*names: str) -> Callable[[Callable[[Way], None]], None]:
    """Make a case of the body for each of these ways. The program must have a fixture called net."""

    def register(body: Callable[[Way], None]) -> None:
        def case(name: str) -> Callable[[Lab], None]:
            return lambda net: body(Way(net, name))

        for name in names:
            vars(sys.modules["__main__"])[f"test_{body.__name__}_{name}"] = case(name)

    return register


like_tcp = over("tcp", "own", "relays")
hornet_only = over("own", "relays")


class Call:
    """A call in a thread of its own."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._future: Future[Any] = Future()
        self.thread = threading.Thread(target=self._run, args=(function, arguments), daemon=True)
        self.thread.start()

    def _run(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        try:
            self._future.set_result(function(*arguments))
        except Exception as error:  # noqa: BLE001
            self._future.set_exception(error)

    def done(self) -> bool:
        return self._future.done()

    def result(self) -> Any:
        self.thread.join(ktap.PATIENCE)
        assert self.done(), "the call did not return"
        return self._future.result()

    def asleep(self) -> "Call":
        """Wait until the thread sleeps. The call must not have returned."""
        stat, naps = Path(f"/proc/self/task/{self.thread.native_id}/stat"), 0
        # One nap may be for Python's lock.
        while naps < 3:
            time.sleep(0.002)
            try:
                naps = naps + 1 if stat.read_text().rpartition(")")[2].split()[0] == "S" else 0
            except (FileNotFoundError, ProcessLookupError):
                naps = 0
            assert not self.done(), f"it did not block, and gave {self._future.exception() or self.result()!r:.100}"
        return self


def blocked(function: Callable[..., Any], *arguments: Any) -> Call:
    return Call(function, *arguments).asleep()


def system_call(name: str, sock: socket.socket, *arguments: Any) -> int:
    """Straight from libc, so that Python neither checks the buffers nor hides EINTR."""
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in arguments)
    return check(libc[name](sock.fileno(), *words))


def accepted(listener: socket.socket) -> Any:
    return ktap.use(listener.accept()[0])


def option(sock: socket.socket, name: int, level: int = socket.SOL_SOCKET) -> int:
    return sock.getsockopt(level, name)


def ioctl(sock: socket.socket, request: int) -> int:
    return int(struct.unpack("i", fcntl.ioctl(sock, request, bytes(4)))[0])


def set_timeout(sock: socket.socket, name: int, seconds: float) -> None:
    sock.setsockopt(socket.SOL_SOCKET, name, struct.pack("ll", *divmod(int(seconds * 1e6), 1000000)))


def set_linger(sock: socket.socket, seconds: int) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, seconds))


def abort(sock: socket.socket) -> None:
    set_linger(sock, 0)
    sock.close()


def keep_alive(*sockets: socket.socket) -> None:
    for sock in sockets:
        for name, value in KEEPALIVE.items():
            sock.setsockopt(socket.IPPROTO_TCP, name, value)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)


def mask(sock: socket.socket, after: int | None = None) -> int:
    """All that poll() reports: now, or once it has reported `after`."""
    if after is not None:
        assert events(sock, after), "poll() reported nothing"
    return events(sock, EVERYTHING, 0)


def arrived(sock: socket.socket, size: int) -> None:
    """Wait until this much can be read."""
    ktap.equal(len(sock.recv(size, socket.MSG_PEEK | socket.MSG_WAITALL)), size)


def carry(source: socket.socket, sink: socket.socket, size: int = 5) -> None:
    data = os.urandom(size)
    source.sendall(data)
    ktap.equal(sink.recv(size, socket.MSG_WAITALL), data)


def read_all(sock: socket.socket) -> bytes:
    return b"".join(iter(lambda: sock.recv(1 << 18), b""))


def fill(sock: socket.socket) -> bytes:
    """Write until everything on the way to a peer that does not read is full, and return what was written."""
    written, quiet = bytearray(), False
    while len(written) < 64 << 20:
        data = os.urandom(BUFFER)
        try:
            written += data[: sock.send(data, socket.MSG_DONTWAIT)]
            quiet = False
        except BlockingIOError:
            # Poll wants more room than a write does, so the last word is a write's.
            if quiet and len(written) > 3 * BUFFER // 2:
                return bytes(written)
            quiet = not events(sock, OUT, _QUIET)
    raise AssertionError("nothing holds the writer back")
