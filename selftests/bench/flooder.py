# SPDX-License-Identifier: GPL-2.0
"""In a guest: a lab's host that floods one of its relays."""

import itertools
import multiprocessing
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lab import Node
from lab.bare import UDP_SEGMENT, flip
from model.descriptor import Descriptor
from model.layers import CELL_SIZE, DATA_CHDR, PACKET_SIZE, PacketType, Slot, probe
from model.link import MAC_AT, Initiator, initiation_mac
from model.names import node_id
from model.primitives import dh, expiry_at
from model.sphinx import make_header

TICK_SECONDS = 0.004
# What fits in one UDP datagram, and so in one system call.
BURST = 46
INITIATIONS = 4096


class Flooder:
    """It has a link to the relay, as anyone may."""

    def __init__(self, host: Node, relay: Descriptor) -> None:
        self.relay, secret = relay, os.urandom(32)
        self.node_id = node_id(dh(secret))
        with host.enter():
            self.sock = socket.socket(type=socket.SOCK_DGRAM)
        self.sock.settimeout(10)
        self.sock.connect(relay.endpoints[0])
        attempt = Initiator(secret, relay.link_key)
        self.sock.send(attempt.packet)
        self.keys = attempt.finish(self.sock.recv(PACKET_SIZE))[0]
        self.sock.send(self.keys.seal(probe()))
        self.sock.settimeout(None)
        self.sock.setsockopt(socket.SOL_UDP, UDP_SEGMENT, PACKET_SIZE)
        self.initiations = [self._initiation() for _ in range(INITIATIONS)]
        # Each flood is a child, so the counters of its packets are lost with it.
        self.floods = itertools.count(1)

    def _initiation(self) -> bytes:
        """Its mac is right, so hornetd must answer it."""
        start = bytes([PacketType.INITIATION, 0, 0, 0]) + os.urandom(MAC_AT - 4)
        return (start + initiation_mac(self.relay.link_key, start)).ljust(PACKET_SIZE, b"\0")

    def _setups(self, count: int) -> list[bytes]:
        """All are new and valid, and lead back here."""
        now = int(time.time())
        slot = Slot(next_node=self.node_id, expiry=expiry_at(now), next_key_id=1, next_gamma=os.urandom(16))
        hop = self.relay.hop(now)
        return [make_header([hop], [slot], os.urandom(32)).start.ljust(CELL_SIZE, b"\0") for _ in range(count)]

    def _send(self, rates: dict[str, int], seconds: float, setups: list[bytes], counters: Iterator[int]) -> None:
        def seal(cell: bytes) -> bytes:
            return self.keys.seal(cell, counter=next(counters))

        meaningless = DATA_CHDR + os.urandom(CELL_SIZE - len(DATA_CHDR))
        packets = {
            "forged": itertools.repeat(flip(seal(meaningless), PACKET_SIZE - 1)),
            "meaningless": map(seal, itertools.repeat(meaningless)),
            "handshakes": itertools.cycle(self.initiations),
            "setups": map(seal, setups),
        }
        sent, began = dict.fromkeys(rates, 0), time.monotonic()
        while (elapsed := time.monotonic() - began) < seconds:
            for kind, rate in rates.items():
                while count := min(BURST, int(rate * elapsed) - sent[kind]):
                    self.sock.send(b"".join(itertools.islice(packets[kind], count)))
                    sent[kind] += count
            time.sleep(max(0, began + elapsed + TICK_SECONDS - time.monotonic()))

    @contextmanager
    def flooding(self, rates: dict[str, int], seconds: float) -> Iterator[None]:
        """So many packets a second of each kind, while the block lasts, which is at most `seconds`."""
        setups = self._setups(int(rates["setups"] * seconds))
        arguments = rates, seconds, setups, itertools.count(next(self.floods) << 24)
        child = multiprocessing.get_context("fork").Process(target=self._send, args=arguments, daemon=True)
        child.start()
        yield
        if not child.is_alive():
            sys.exit("bench: the flood ended before its round did; run it on a quiet machine")
        child.kill()
        child.join()
