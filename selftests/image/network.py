# SPDX-License-Identifier: GPL-2.0
"""The test's side of the guest that guest.py describes. Its only wires are socket pairs."""

import json
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab import CommandError
from lab.authority import AUTHORITY_PORT
from lib import ktap

from .line import COMMANDS, MESSAGE_MAX, RECEIPTS, WINDOW, Line

# Two emulated CPUs and a whole network share the machine.
PATIENCE = 5 * ktap.PATIENCE
AUTHORITY = "authority1"


class Network:
    def __init__(self, log: Path, *words: str) -> None:
        near, far = socket.socketpair()
        self._log = log
        self._line = Line(near.makefile("rb"), near.makefile("wb"))
        self._cables: dict[int, socket.socket] = {}
        self._results: dict[int, list[Any]] = {}
        self._number = 0
        self._window = threading.Semaphore(WINDOW)
        command = ["selftests/vm/run", "--kernel", "native", "--serial", str(far.fileno()), "--"]
        command += ["env", "PYTHONPATH=selftests", "python3", "-m", "image.guest", *words]
        with far, open(log, "w") as output:
            self._guest = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, pass_fds=[far.fileno()]
            )
        threading.Thread(target=self._receive, daemon=True).start()
        self._result(0)

    def close(self) -> None:
        self._send(COMMANDS, b"")
        assert self._guest.wait(PATIENCE) == 0, self._log.read_text()

    def _send(self, channel: int, data: bytes) -> None:
        assert len(data) <= MESSAGE_MAX and self._window.acquire(timeout=PATIENCE)
        self._line.send(channel, data)

    def _receive(self) -> None:
        for channel, data in self._line:
            if channel == RECEIPTS:
                self._window.release()
            elif channel == COMMANDS:
                number, *result = json.loads(data)
                self._results[number] = result
            elif channel in self._cables:
                # As on a wire, what nobody takes is lost.
                with suppress(OSError):
                    self._cables[channel].send(data, socket.MSG_DONTWAIT)

    def _transmit(self, channel: int, cable: socket.socket) -> None:
        with cable, suppress(OSError):
            while frame := cable.recv(1 << 16):
                self._send(channel, frame)

    def plug(self, channel: int) -> socket.socket:
        """The other end of a cable, for QEMU. Whatever had it before is cut off."""
        if channel in self._cables:
            with suppress(OSError):
                self._cables[channel].shutdown(socket.SHUT_RDWR)
        self._cables[channel], far = socket.socketpair(type=socket.SOCK_DGRAM)
        threading.Thread(target=self._transmit, args=(channel, self._cables[channel]), daemon=True).start()
        return far

    def _result(self, number: int) -> list[Any]:
        ktap.wait_for(lambda: number in self._results or self._guest.poll() is not None, "the guest", PATIENCE)
        assert number in self._results, self._log.read_text()
        return self._results.pop(number)

    def run(self, host: str, *command: object, check: bool = True) -> str:
        """Without `check`, a command that fails gives no output."""
        self._number += 1
        self._send(COMMANDS, json.dumps([self._number, host, *map(str, command)]).encode())
        status, output, errors = self._result(self._number)
        if status and check:
            raise CommandError(f"{host}: {command}: status {status}\n{output}{errors}")
        return "" if status else str(output)

    def cli(self, host: str, *words: object, check: bool = True) -> str:
        return self.run(host, "hornet", "-n", host, *words, check=check).strip()

    def invite(self, role: str) -> str:
        return self.cli(AUTHORITY, "network", "invite", role)

    def trust(self, *words: object) -> None:
        self.cli(AUTHORITY, "attest", "trust", *words)

    def status(self, address: str = "127.0.0.1") -> Any:
        return json.loads(self.run(AUTHORITY, "curl", "-sS", f"http://{address}:{AUTHORITY_PORT}/v1/status"))

    def verdict(self, identity: str) -> Any:
        """What the authority says of a relay."""
        return next((relay for relay in self.status()["relays"] if relay["identity"] == identity), {})

    def listing(self, identity: str, host: str = AUTHORITY) -> Any:
        """What the latest consensus says of it."""
        self.cli(host, "directory", "update", check=False)
        relays = json.loads(self.cli(host, "-j", "directory", "relays"))
        return next((relay for relay in relays if relay["identity"] == identity and "bandwidth" in relay), {})
