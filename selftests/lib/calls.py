# SPDX-License-Identifier: GPL-2.0
"""Single streams in any lab, each on a path of its own, and what carries them. All are closed when the case ends."""

import os
import socket

import hornet
from lab import Lab, Node

from lib import ktap
from lib.circuits import circuits
from lib.traffic import Repeated

PATH = "relay1", "relay2"
# The transports of a circuit at relay1: from the client, and to relay2.
DEDICATED, SHARED = ("shared", "dedicated"), ("shared", "shared")


def stream_socket(node: Node) -> hornet.socket:
    with node.enter():
        sock = ktap.use(hornet.socket(socket.SOCK_STREAM))
    sock.settimeout(ktap.PATIENCE)
    return sock


def listening(node: Node, backlog: int = 128) -> hornet.socket:
    sock = stream_socket(node)
    sock.bind((node.identity, 0))
    sock.listen(backlog)
    return sock


def caller(net: Lab, *path: str) -> hornet.socket:
    """A socket of the client's that will go through these relays, if any are named."""
    sock = stream_socket(net["client"])
    sock.set_path(net[name].identity for name in path)
    return sock


def carry(sender: socket.socket, receiver: socket.socket, size: int = 4096) -> None:
    data, got = os.urandom(size), b""
    sender.sendall(data)
    while len(got) < size and (part := receiver.recv(size - len(got))):
        got += part
    ktap.equal(got, data)


def joined(net: Lab, *path: str, near: hornet.socket | None = None) -> tuple[hornet.socket, hornet.socket]:
    """Both ends of a stream to the server that has carried data each way."""
    near = near or caller(net, *path)
    with listening(net["server"]) as listener:
        near.connect(listener.getsockname())
        far = ktap.use(listener.accept()[0])
    far.settimeout(ktap.PATIENCE)
    carry(near, far)
    carry(far, near)
    return near, far


def transports(node: Node) -> list[tuple[str, str]]:
    """What carries each open circuit of the node, toward the source and away from it."""
    found = [entry for entry in circuits(node) if "previous" in entry and "next" in entry]
    return sorted((entry["previous"]["transport"], entry["next"]["transport"]) for entry in found)


def drained(net: Lab) -> None:
    ktap.wait_for(lambda: not any(circuits(node) for node in net if node.role), "old circuits to close")


class Traffic(Repeated):
    """Data goes each way without pause. It may stall, but a wrong byte or a reset fails the case."""

    def __init__(self, near: socket.socket, far: socket.socket) -> None:
        def step() -> None:
            carry(near, far)
            carry(far, near)

        super().__init__(step, 0.005, "the stream broke")
