# SPDX-License-Identifier: GPL-2.0
"""Sockets and traffic between the nodes of a lab. Everything made here is closed when the case ends."""

import os
import select
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import hornet
from lab import Lab, Node

from lib import ktap
from lib.netlink import Netlink

MAX = hornet.HORNET_MAX_MESSAGE
NOBODY = 65534


def opened(node: Node) -> hornet.socket:
    return ktap.use(node.socket())


def serving(node: Node, port: int = 0) -> hornet.socket:
    """A socket that serves `port`, or any free one."""
    sock = opened(node)
    sock.bind((node.identity, port))
    return sock


def connected(node: Node, address: hornet.Address) -> hornet.socket:
    sock = opened(node)
    sock.connect(address)
    return sock


def exchange(client: socket.socket, server: socket.socket, message: bytes = b"hello") -> hornet.Address:
    """Send a message there and back, and return the client's address as the server sees it."""
    ktap.equal(client.send(message), len(message))
    received, peer = server.recvfrom(MAX)
    ktap.equal(received, message)
    server.sendto(message[::-1], peer)
    ktap.equal(client.recv(MAX), message[::-1])
    return peer[0], peer[1]


def pair(net: Lab, client: str = "client", server: str = "server") -> tuple[hornet.socket, hornet.socket]:
    """A client and a server whose flow works in both directions."""
    far = serving(net[server])
    near = connected(net[client], far.getsockname())
    exchange(near, far)
    return near, far


def ask(node: Node, command: str, **values: Any) -> dict[str, Any]:
    """One netlink request, which is far cheaper than running the CLI."""
    with node.enter(), Netlink() as netlink:
        return netlink.do(command, **values)


def dump(node: Node, command: str) -> list[dict[str, Any]]:
    with node.enter(), Netlink() as netlink:
        return netlink.dump(command)


def count(node: Node, counter: str) -> int:
    with node.enter(), Netlink() as netlink:
        return netlink.counters()[counter]


def sessions(node: Node, server: socket.socket) -> list[dict[str, Any]]:
    """The node's sessions to the port that `server` serves."""
    return [entry for entry in dump(node, "session-get") if entry["port"] == server.getsockname()[1]]


def relays(net: Lab, path: bytes) -> list[str]:
    """The names of the relays in a session's path."""
    names = {node.identity: node.name for node in net if node.role == "relay"}
    size = hornet.HORNET_ADDR_LEN
    return [names[hornet.format_identity(path[at : at + size])] for at in range(0, len(path), size)]


def events(sock: socket.socket, wanted: int = select.POLLIN, timeout: float = ktap.PATIENCE) -> int:
    """What poll() reports, once it reports anything."""
    poller = select.poll()
    poller.register(sock, wanted)
    return sum(found for _, found in poller.poll(timeout * 1000))


def recover(client: socket.socket, server: socket.socket) -> hornet.Address:
    """Like exchange(), but send messages until one gets there and back."""
    peers = []

    def attempt() -> bool:
        # Only the newest counts, so that none is left on its way to confuse the caller.
        marker = os.urandom(8)
        client.send(marker)
        while ready := select.select([client, server], [], [], 1)[0]:
            if server in ready:
                message, peer = server.recvfrom(MAX)
                peers.append(peer)
                server.sendto(message, peer)
            elif client.recv(MAX) == marker:
                return True
        return False

    ktap.wait_for(attempt, "traffic to flow")
    return peers[-1][0], peers[-1][1]


@contextmanager
def fails(code: int, reason: hornet.Reason) -> Iterator[None]:
    """The block must raise this errno, for this reason."""
    with ktap.raises(code):
        try:
            yield
        except OSError as error:
            ktap.equal((error.errno, hornet.reason_of(error)), (code, reason))
            raise


@contextmanager
def paused(node: Node) -> Iterator[None]:
    """hornetd stays subscribed and does nothing, so that flows wait for their sessions."""
    node.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        node.signal(signal.SIGCONT)


@contextmanager
def unprivileged() -> Iterator[None]:
    """As nobody, but only by the effective id."""
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


@contextmanager
def user(node: Node, uid: int, groups: Sequence[int] = ()) -> Iterator[None]:
    """Inside the node, without privilege."""
    before = os.getgroups()
    with node.enter():
        os.setgroups(groups)
        os.setresgid(uid, uid, 0)
        os.setresuid(uid, uid, 0)
        try:
            yield
        finally:
            os.setresuid(0, 0, 0)
            os.setresgid(0, 0, 0)
            os.setgroups(before)


class Repeated:
    """Takes a step again and again while the block runs. A step that fails, fails the case."""

    def __init__(self, step: Callable[[], None], pause: float, failure: str) -> None:
        self.count = 0
        self._failure = failure
        self._done = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(step, pause))

    def _run(self, step: Callable[[], None], pause: float) -> None:
        try:
            while not self._done.wait(pause):
                step()
                self.count += 1
        except (OSError, AssertionError) as error:
            self._error = error

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._check()

    def _check(self) -> None:
        if self._error:
            raise AssertionError(f"{self._failure} in round {self.count}") from self._error

    def progress(self, rounds: int = 5) -> None:
        """Wait until some more have gone through."""
        goal = self.count + rounds
        ktap.wait_for(lambda: self.count >= goal or self._error is not None, "the traffic to move")
        self._check()


class Stream(Repeated):
    """Numbered messages, there and back without pause. Losing one fails the case."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.peers: set[hornet.Address] = set()

        def step() -> None:
            self.peers.add(exchange(client, server, b"%d" % self.count))

        super().__init__(step, 0.002, "a message was lost")
