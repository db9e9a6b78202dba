"""Ordinary servers that remember who has called."""

import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from lib import ktap

from .namespace import Namespace


class Site:
    """The program "serve" on a host, until stop()."""

    def __init__(self, host: Namespace, folder: str, addresses: Iterable[str], ports: Iterable[int]) -> None:
        command = [str(Path(__file__).with_name("serve")), ",".join(addresses), ",".join(map(str, ports))]
        with host.enter(), tempfile.NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._log = Path(log.name)
        ktap.wait_for(lambda: self._log.read_text() == "ready\n" or self._process.poll() is not None, "the servers")
        assert self._process.poll() is None, self._log.read_text()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _lines(self, *kinds: str) -> list[list[str]]:
        return [words for words in map(str.split, self._log.read_text().splitlines()) if words[0] in kinds]

    def visits(self) -> list[tuple[str, str, str, int]]:
        """Protocol, caller, address and port of each connection and datagram so far."""
        return [(kind, caller, address, int(port)) for kind, caller, address, port in self._lines("tcp", "udp")]

    def questions(self, name: str) -> list[tuple[str, int]]:
        """Who has asked about a name, and with how many records beside the question."""
        return [(caller, int(extra)) for _, caller, asked, extra in self._lines("dns") if asked == name.lower()]
