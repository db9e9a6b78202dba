# SPDX-License-Identifier: GPL-2.0
"""The wires to a software TPM: what crosses them, and a loss of power at a chosen command."""

import socket
import threading
from typing import Self

from lab.tpm import Tpm
from lib import ktap


def _receive(sock: socket.socket) -> bytes:
    """A command or a response, or nothing if the other side has gone."""
    header = sock.recv(10, socket.MSG_WAITALL)
    left = int.from_bytes(header[2:6], "big") - len(header)
    return header + (sock.recv(left, socket.MSG_WAITALL) if left > 0 else b"")


class Bus:
    """It serves `tcti`. Commands and responses are both moments, from 0: the power goes instead of moment `cut`."""

    def __init__(self, tpm: Tpm, cut: int | None = None) -> None:
        self._tpm, self._cut = tpm, cut
        self.moments: list[bytes] = []
        self._path = tpm.folder / "bus"
        self.tcti = f"swtpm:path={self._path}"
        self._path.with_suffix(".ctrl").symlink_to(tpm.folder / "tpm.ctrl")
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self._path))
        self._listener.listen()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _passes(self, message: bytes) -> bool:
        if len(self.moments) == self._cut:
            self._tpm.stop()
            return False
        self.moments.append(message)
        return True

    def exchange(self, command: bytes) -> bytes:
        """The response, or nothing once the power is gone."""
        if not self._passes(command):
            return b""
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(ktap.PATIENCE)
            sock.connect(str(self._tpm.folder / "tpm"))
            sock.sendall(command)
            response = _receive(sock)
        return response if self._passes(response) else b""

    def _serve(self) -> None:
        while True:
            try:
                sock, _ = self._listener.accept()
            except OSError:
                return
            with sock:
                while (command := _receive(sock)) and (response := self.exchange(command)):
                    sock.sendall(response)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self._path.unlink()
        self._path.with_suffix(".ctrl").unlink()
