# SPDX-License-Identifier: GPL-2.0
"""Moving a running node's clock, and reading what it says and stores."""

import json
import os
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lab import Lab, Node

from lib import ktap
from lib.traffic import ask, dump, relays, sessions

HOUR, DAY = 3600, 86400


def now(node: Node) -> int:
    return int(ask(node, "node-get")["time"])


def settle(node: Node) -> None:
    """Return once hornetd has caught up with the clock, its configuration and the descriptors."""
    node.cli("reload")


def move_clocks(nodes: Iterable[Node], **change: int) -> None:
    """Step or advance. A client acts on the new time at once, so it comes last, when the others are ready for it."""
    running = [node for node in nodes if node.role]
    public = [node for node in running if node.role != "client"]
    for node in public:
        ask(node, "clock-set", **change)
    for node in public:
        if node.pid:
            ktap.wait_for(lambda node=node: _has_fresh_key(node), f"{node.name}'s onion key")  # type: ignore[misc]
    for node in running:
        if node.role == "client":
            ask(node, "clock-set", **change)


def _has_fresh_key(node: Node) -> bool:
    return any(key["ceiling"] >= now(node) + 300 for key in onion_keys(node).values())


def onion_keys(node: Node) -> dict[int, dict[str, Any]]:
    """The kernel's, by id."""
    return {key["id"]: key for key in dump(node, "key-get") if key["type"] == "onion"}


def warnings(node: Node) -> dict[str, str]:
    """Those of "hornet status", by code."""
    return {entry["code"]: entry["text"] for entry in node.json("status")["warnings"]}


def logs(node: Node, text: str, since: int = 0) -> None:
    """Wait for `text` to be in the log, after its first `since` characters."""
    try:
        ktap.wait_for(lambda: text in node.log()[since:], f"{node.name} to log {text!r}")
    except AssertionError:
        ktap.note(node.log())
        raise


def process_status(pid: int | str) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def has_in_memory(pid: int, secret: bytes) -> bool:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, rights = line.split()[:2]
            start, end = (int(edge, 16) for edge in span.split("-"))
            if rights.startswith("rw") and secret in os.pread(memory.fileno(), end - start, start):
                return True
    return False


def state_file(node: Node, name: str) -> Path:
    return Path(node.state_folder, "daemon", name)


def stored(node: Node, name: str) -> Any:
    return json.loads(state_file(node, name).read_text())


def descriptor_file(node: Node) -> Path:
    """Where the lab's other nodes find this one's descriptor."""
    [path] = Path(node.descriptors).glob(f"*{node.identity[:8]}*.desc")
    return path


def all_paths(net: Lab, server: socket.socket) -> list[tuple[list[str], list[str]]]:
    """The relays there and back, for each of the client's sessions to `server`, in order of expiry."""
    found = sorted(sessions(net["client"], server), key=lambda session: session["expiry"])
    return [(relays(net, session["forward_path"]), relays(net, session["backward_path"])) for session in found]
