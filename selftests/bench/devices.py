# SPDX-License-Identifier: GPL-2.0
"""In a guest: ordinary TCP connections through hornet0."""

import itertools
import os
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from lab import Lab, Namespace, Node
from lab.namespace import run

from .circuits import STALL_SECONDS, Ends
from .generator import cpu_ns
from .tor import cpu_seconds

DEVICE, OWN_ADDRESS = "hornet0", "198.18.0.2"
FILE = os.urandom(1 << 20)

_numbers = itertools.count(1)


def enable(*nodes: Node) -> None:
    """Before they start."""
    for node in nodes:
        node.configure("node", gateway="yes")


def serve(node: Node) -> None:
    node.ip(f"link add {DEVICE} type hornet")
    node.cli("device", "up", DEVICE)
    node.cli("device", "serve", DEVICE, "self")


@contextmanager
def connection(client: Node, server: Node, paths: str) -> Iterator[Ends]:
    """From a new device in a namespace of its own, as "hornet exec" would make, and so on a new flow."""
    number = next(_numbers)
    name = f"box{number}"
    box = Namespace(name)
    with ExitStack() as stack:
        run("ip", "netns", "add", name)
        stack.callback(run, "ip", "netns", "delete", name)
        client.ip(f"link add {name} type hornet")
        client.cli("device", "set", name, "paths", paths)
        address = client.cli("device", "map", name, server.identity).stdout.split()[0]
        client.ip(f"link set {name} netns {name}")
        stack.callback(box.ip, f"link delete {name}")
        box.run("hornet", "device", "up", name)
        with server.enter():
            listener = stack.enter_context(socket.create_server((OWN_ADDRESS, 8000 + number)))
        with box.enter():
            sock = stack.enter_context(socket.create_connection((address, 8000 + number), STALL_SECONDS))
        sock.settimeout(None)
        ends = Ends(sock, stack.enter_context(listener.accept()[0]))
        for end in ends:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", STALL_SECONDS, 0))
            # What is unsent at the end must not load the next connection's paths.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        yield ends


def cpu_clock(lab: Lab) -> Callable[[], float]:
    """The CPU seconds of all nodes. The kernel's clock leaves out user space, so the daemons' are added."""
    daemons = [node.pid for node in lab if node.pid]
    return lambda: cpu_ns() / 1e9 + sum(map(cpu_seconds, daemons))


def goodput(sender: socket.socket, receiver: socket.socket, warm: float, seconds: float,
            clock: Callable[[], float] = time.monotonic) -> float:
    """Mb for each second on `clock`, in the `seconds` after the first `warm`. Every byte is compared."""
    def send() -> None:
        with suppress(OSError):
            while True:
                sender.sendall(FILE)

    def receive(total: int, duration: float) -> int:
        ends = time.monotonic() + duration
        while time.monotonic() < ends:
            at = total % len(FILE)
            data = receiver.recv(len(FILE) - at)
            if not data or data != FILE[at : at + len(data)]:
                sys.exit("bench: a transfer ended early, or arrived changed")
            total += len(data)
        return total

    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    skipped, began = receive(0, warm), clock()
    rate = (receive(skipped, seconds) - skipped) * 8 / 1e6 / (clock() - began)
    sender.shutdown(socket.SHUT_RDWR)
    thread.join()
    return rate
