# SPDX-License-Identifier: GPL-2.0
"""Streams that must outlive every key which set them up."""

import socket

from lab import Lab

from lib import ktap
from lib.nodes import move_clocks
from lib.oracle import Way, carry, fill, read_all
from lib.traffic import dump

# Link keys and SVs are due for renewal after 600 s, and link keys end after 1200.
STEP = 605


def _keys(net: Lab) -> set[tuple[str, str, int]]:
    """The current SVs, and the keys that the links of the path send with."""
    found = set()
    for node in net:
        found |= {(node.name, "sv", key["id"]) for key in dump(node, "key-get") if key.get("current")}
        for link in dump(node, "link-get"):
            found |= {(node.name, "link", key["local_index"]) for key in link.get("key", ()) if key.get("current")}
    return found


def outlive(net: Lab, steps: int) -> None:
    """One stream is busy, one idle, one half closed and one never read, for `steps` of ten minutes.

    The lab must allow only one path, so that every link has these streams on it.
    """
    way = Way(net, "relays")
    busy, idle, half, stalled = way.pair(), way.pair(), way.pair(), way.pair(small=True)
    half[0].shutdown(socket.SHUT_WR)
    unread = fill(stalled[0])

    for step in range(steps):
        old = _keys(net)
        ktap.equal(sum(kind == "link" for _, kind, _ in old), 2 * (len(net.nodes) - 1))
        assert ("relay1", "sv") in {key[:2] for key in old}

        def renewed(old: set[tuple[str, str, int]] = old, step: int = step) -> bool:
            # Links must also be kept for streams that say nothing.
            if step % 3 == 0:
                carry(busy[0], busy[1], 3000)
                carry(busy[1], busy[0], 3000)
            new = _keys(net)
            return len(new) == len(old) and not new & old

        move_clocks(net, advance=STEP)
        ktap.wait_for(renewed, f"new keys in step {step}")

    for client, server in (busy, idle):
        carry(client, server)
        carry(server, client)
    carry(half[1], half[0])
    stalled[0].close()
    assert read_all(half[1]) == b"" and read_all(stalled[1]) == unread
