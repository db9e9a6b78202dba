# SPDX-License-Identifier: GPL-2.0
"""The proof that a relay keeps nothing per session."""

import os
import struct
import time

from lib import ktap
from lib.netlink import pack_endpoint
from model.layers import DATA_CHDR, Role
from model.primitives import encipher, seal

from .bare import Bare, Neighbour
from .network import Lab

# Less than the smallest record that could name a session's key and hold anything about it.
BYTES_PER_SESSION = 24
BURST = 100


def kernel_memory() -> int:
    """The least of several readings, since freed memory goes back late."""

    def reading() -> int:
        time.sleep(0.1)
        with open("/proc/meminfo") as file:
            values = {line.split()[0]: int(line.split()[1]) for line in file}
        return 1024 * (values["SUnreclaim:"] + values["VmallocUsed:"] + values["Percpu:"])

    return min(reading() for _ in range(5))


def _relay(node: Bare, a: Neighbour, b: Neighbour, count: int, new_sessions: bool) -> None:
    start, body = b"", os.urandom(1008)
    for _ in range(count // BURST):
        tail = struct.pack(">IIBB6x", b.id, node.expiry(), 0, Role.RELAY)
        for _ in range(BURST):
            if new_sessions or not start:
                s = os.urandom(16)
                start = DATA_CHDR + encipher(node.sv, s + tail)
                beta, gamma = seal(s, start, bytes(288))
                start += gamma + beta
            a.send(start + os.urandom(16) + body)
        a.sync()
        b.sync()


def check_relay_memory(lab: Lab, sessions: int) -> None:
    if os.path.exists("/sys/module/kasan") or os.path.exists("/sys/kernel/debug/kmemleak"):
        ktap.skip("a debug kernel holds on to freed memory")
    node = ktap.use(Bare(lab))
    a, b = node.neighbour(), node.neighbour()
    _relay(node, a, b, 5 * BURST, False)
    counters, one = node.nl.counters(), kernel_memory()
    _relay(node, a, b, sessions, True)
    many = kernel_memory()
    relayed = node.nl.counters()["cells_relayed"] - counters["cells_relayed"]
    assert relayed >= sessions - sessions // 10_000, node.drops(counters)

    # The control: links do take memory, and a tenth as many show.
    for number in range(min(sessions // 10, 5000)):
        node.nl.do("link-set", node_id=os.urandom(16), local_index=1 << 31 | number, remote_index=1, tx_key=bytes(16),
                   rx_key=bytes(16), endpoint=pack_endpoint(*b.sock.getsockname()))
    control = kernel_memory()
    ktap.note(f"{sessions} sessions changed the kernel's memory by {many - one} bytes, the control by {control - many}")
    assert many - one < BYTES_PER_SESSION * sessions < control - many
