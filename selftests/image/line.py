# SPDX-License-Identifier: GPL-2.0
"""The serial line between the test and the guest that holds the rest of the network.

One channel has commands and their results, and two are Ethernet cables. The guest gives a receipt for each message:
User-Mode Linux never reads a line again once 4 KiB have waited there.
"""

import struct
import threading
from collections.abc import Iterator
from typing import IO

COMMANDS, UPLINK, LAN, RECEIPTS = range(4)
WINDOW, MESSAGE_MAX = 2, 1900
HEAD = struct.Struct(">BI")

# The router's ends of the cables.
GATEWAY4, GATEWAY6, LAN_HOST = "10.100.0.1", "fd00:100::1", "192.168.7.1"
WEB_PORT = 8080


class Line:
    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer
        self._lock = threading.Lock()

    def send(self, channel: int, data: bytes) -> None:
        with self._lock:
            self._writer.write(HEAD.pack(channel, len(data)) + data)
            self._writer.flush()

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        while len(head := self._reader.read(HEAD.size)) == HEAD.size:
            channel, length = HEAD.unpack(head)
            yield channel, self._reader.read(length)
