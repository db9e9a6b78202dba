# SPDX-License-Identifier: GPL-2.0
"""Reading a node's metrics as Prometheus would."""

import http.client
import socket

from lab import Node

from lib import ktap

ADDRESS = ("127.0.0.1", 4683)
TAKEN = "hornet_snapshot_timestamp_seconds"
INTERVAL = 300


def call(node: Node, address: tuple[str, int] = ADDRESS) -> socket.socket:
    with node.enter():
        return socket.create_connection(address, ktap.PATIENCE)


def request(node: Node, text: str, address: tuple[str, int] = ADDRESS) -> tuple[int, str]:
    with call(node, address) as sock, http.client.HTTPResponse(sock) as response:
        sock.sendall(text.encode())
        response.begin()
        return response.status, response.read().decode()


def page(node: Node, address: tuple[str, int] = ADDRESS) -> str:
    host = f"[{address[0]}]" if ":" in address[0] else address[0]
    status, text = request(node, f"GET /metrics HTTP/1.1\r\nHost: {host}:{address[1]}\r\n\r\n", address)
    ktap.equal(status, 200)
    return text


def scrape(node: Node) -> dict[str, int]:
    lines = (line.rpartition(" ") for line in page(node).splitlines() if not line.startswith("#"))
    return {name: int(value) for name, _, value in lines}


def next_snapshot(node: Node) -> dict[str, int]:
    """Let the interval pass."""
    before = scrape(node)[TAKEN]
    node.advance_clock(INTERVAL)
    ktap.wait_for(lambda: scrape(node)[TAKEN] >= before + INTERVAL, f"{node.name}'s next snapshot")
    return scrape(node)
