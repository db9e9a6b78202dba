# SPDX-License-Identifier: GPL-2.0
"""Streams along a fixed path, for tests of what relays do with circuits."""

import select
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import hornet

from lab import Lab, Node, star

from . import ktap
from .traffic import ask, dump

MIB = 1 << 20
CHUNK = bytes(1 << 16)

Ends = tuple[hornet.socket, hornet.socket]


class Line:
    """client, relay1 to relayN and server, with every stream in that order. It lasts until the case ends."""

    def __init__(self, relays: int = 2, *, dedicated: bool = False) -> None:
        self.net: Lab = ktap.use(star(relays, ipsec=dedicated))
        self.transport = "dedicated" if dedicated else "shared"
        self.path = [self.net[f"relay{number + 1}"].identity for number in range(relays)]
        with self.net["server"].enter():
            self.listener = ktap.use(hornet.create_server(("", 0), backlog=4096))
        self.listener.settimeout(ktap.PATIENCE)
        self.address = (self.net["server"].identity, self.listener.getsockname()[1])

    def __getitem__(self, name: str) -> Node:
        return self.net[name]

    def call(self) -> hornet.socket:
        """A socket that has started to connect."""
        with self.net["client"].enter():
            sock = ktap.use(hornet.socket(type=socket.SOCK_STREAM))
        sock.set_path(self.path)
        sock.setblocking(False)
        sock.connect_ex(self.address)
        sock.settimeout(ktap.PATIENCE)
        return sock

    def streams(self, count: int) -> list[Ends]:
        """The client's end of each, and the server's."""
        result: list[Ends] = []
        while len(result) < count:
            clients = [self.call() for _ in range(min(count - len(result), 100))]
            for number, client in enumerate(clients):
                client.sendall(bytes([number]))
            for _ in clients:
                server = ktap.use(self.listener.accept()[0])
                server.settimeout(ktap.PATIENCE)
                result.append((clients[server.recv(1)[0]], server))
        return result

    def stream(self) -> Ends:
        return self.streams(1)[0]


def circuits(node: Node) -> list[dict[str, Any]]:
    return dump(node, "circuit-get")


def memory(node: Node, what: str = "circuit_bytes") -> int:
    return int(ask(node, "node-get")[what])


def all_closed(nodes: Iterable[Node]) -> None:
    for node in nodes:
        ktap.wait_for(lambda node=node: not ask(node, "node-get")["circuits"], f"{node.name}'s circuits to close")  # type: ignore[misc]
        ktap.equal(memory(node), 0)


def stuff(writers: Sequence[socket.socket], quiet: float = 1.5) -> list[int]:
    """Write until none of them has taken anything for a while, or all have failed. Returns what each took."""
    places = {writer.fileno(): place for place, writer in enumerate(writers)}
    totals = [0] * len(writers)
    poller = select.poll()
    for writer in writers:
        poller.register(writer, select.POLLOUT)
    while ready := poller.poll(quiet * 1000):
        for descriptor, events in ready:
            if events & (select.POLLERR | select.POLLHUP):
                poller.unregister(descriptor)
                continue
            with suppress(ConnectionError):
                totals[places[descriptor]] += writers[places[descriptor]].send(CHUNK, socket.MSG_NOSIGNAL)
    return totals


def drain(reader: socket.socket, size: int | None = None) -> int:
    """Read this much, or to the end. Returns how much came."""
    total = 0
    while total != size and (piece := reader.recv(MIB if size is None else min(MIB, size - total))):
        total += len(piece)
    return total


def echoes(client: socket.socket, server: socket.socket) -> None:
    for sender, receiver in ((client, server), (server, client)):
        sender.sendall(b"alive")
        ktap.equal(receiver.recv(5), b"alive")


def is_reset(sock: socket.socket) -> bool:
    """Without reading from it."""
    poller = select.poll()
    poller.register(sock, select.POLLHUP)
    return bool(poller.poll(0))
