# SPDX-License-Identifier: GPL-2.0
"""A named network namespace. The caller enters it with setns(), which saves a process for each command."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from .capture import Capture

CLONE_NEWNET = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)


class CommandError(Exception):
    """A command failed. The text has its output."""


def run(*command: object, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    result = subprocess.run(words, input=stdin, capture_output=True, text=True, check=False)
    if check and result.returncode:
        raise CommandError(f"{' '.join(words)}: status {result.returncode}\n{stdin}\n{result.stdout}{result.stderr}")
    return result


def _setns(descriptor: int) -> None:
    if _libc.setns(descriptor, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


class Namespace:
    def __init__(self, netns: str) -> None:
        self.netns = netns
        self.path = f"/run/netns/{netns}"

    @contextmanager
    def enter(self) -> Iterator[None]:
        """Move this thread in for a while. The sockets and processes that it makes there stay there."""
        with open("/proc/thread-self/ns/net", "rb") as home, open(self.path, "rb") as target:
            _setns(target.fileno())
            try:
                yield
            finally:
                _setns(home.fileno())

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def run(self, *command: object, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        with self.enter():
            return run(*command, stdin=stdin, check=check)

    @contextmanager
    def spawn(self, *command: object) -> Iterator[subprocess.Popen[str]]:
        """A process with pipes for its input and output, which is killed at the end if it still runs."""
        words = [str(word) for word in command]
        with self.enter():
            process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        with process:
            try:
                yield process
            finally:
                process.kill()

    def ip(self, *commands: str) -> str:
        return self.run("ip", "-batch", "-", stdin="\n".join(commands) + "\n").stdout

    def nft(self, rules: str) -> str:
        return self.run("nft", "-f", "-", stdin=rules + "\n").stdout

    def sysctl(self, name: str, value: object) -> None:
        with self.enter(), open("/proc/sys/" + name.replace(".", "/"), "w") as file:
            file.write(str(value))

    def capture(self, device: str = "eth0") -> Capture:
        with self.enter():
            return Capture(device)
