# SPDX-License-Identifier: GPL-2.0
"""In a guest: circuits along chosen paths, and proof of what carries them."""

import itertools
import re
import socket
import struct
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import hornet
from lab import PORT, Lab, Node

# A circuit that makes no progress for this long fails the run.
STALL_SECONDS = 120
FAST_ESP = "seqiv(rfc4106(gcm-aes-hornet))"

_ports = itertools.count(1)


class Ends(NamedTuple):
    client: socket.socket
    server: socket.socket


def open_circuit(lab: Lab, client: str, relays: Sequence[str], server: str) -> Ends:
    """Both sockets block, so that one call can move a whole file. Calls that move one time out."""
    address = (lab[server].identity, next(_ports))
    with lab[server].enter():
        listener = hornet.socket(socket.SOCK_STREAM)
    with lab[client].enter():
        sock = hornet.socket(socket.SOCK_STREAM)
    with listener:
        listener.bind(address)
        listener.listen()
        sock.set_path(lab[relay].identity for relay in relays)
        sock.connect(address)
        ends = Ends(sock, listener.accept()[0])
    patience = struct.pack("ll", STALL_SECONDS, 0)
    for end in ends:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, patience)
    ends.server.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, patience)
    return ends


def fill(sock: socket.socket, buffer: memoryview) -> None:
    while buffer:
        if not (count := sock.recv_into(buffer, 0, socket.MSG_WAITALL)):
            raise OSError("the stream ended")
        buffer = buffer[count:]


def _dedicated_connections(node: Node) -> int:
    lines = node.run("ss", "-Htn", "state", "established").stdout.splitlines()
    return sum(not re.search(rf":{PORT}\b", line) for line in lines)


def check_transport(lab: Lab, paths: Sequence[Sequence[str]], dedicated: bool) -> None:
    """Ask TCP, not the module, whether each of these open circuits has its own connections between relays."""
    found = sum(_dedicated_connections(node) for node in lab if node.role == "relay")
    expected = sum(2 * (len(path) - 1) for path in paths) if dedicated else 0
    if found != expected:
        sys.exit(f"bench: the relays hold {found} ends of dedicated connections, and should hold {expected}")
    if dedicated and FAST_ESP not in Path("/proc/crypto").read_text():
        sys.exit("bench: ESP does not use the cipher of hornet_test.ko")


def esp_bytes(node: Node) -> int:
    """What the node's current SAs have carried, in and out."""
    states = node.run("ip", "-s", "xfrm", "state").stdout
    return sum(map(int, re.findall(r"lifetime current:\s+(\d+)\(bytes\)", states)))
