# SPDX-License-Identifier: GPL-2.0
"""hornetd or hornet-dir in a namespace."""

import os
import select
import subprocess
from contextlib import suppress
from signal import SIGCONT, SIGKILL, SIGTERM

from lib import ktap

from .namespace import CommandError


class Daemon:
    def __init__(self, program: str, netns: str, stem: str) -> None:
        self.program = program
        self.netns = netns
        self.log_file = f"{stem}.log"
        self.pid_file = f"{stem}.pid"
        # A command that it is started through.
        self.launcher: list[str] = []

    def log(self) -> str:
        try:
            with open(self.log_file) as file:
                return file.read()
        except FileNotFoundError:
            return ""

    @property
    def pid(self) -> int | None:
        """If it runs."""
        try:
            with open(self.pid_file) as file:
                pid = int(file.read())
            with open(f"/proc/{pid}/stat") as file:
                _, command, state, *_ = file.read().split()
        except (FileNotFoundError, ProcessLookupError, ValueError):
            return None
        return pid if command == f"({self.program})" and state != "Z" else None

    def start(self) -> None:
        """Start it, and return when it is ready."""
        command = [self.program, "-n", self.netns, "--daemon", "--log", self.log_file, "--pid-file", self.pid_file]
        # A file, since a pipe would stay open for as long as any process of the daemon kept it.
        with open(self.log_file + ".start", "w+") as output:
            if subprocess.call(self.launcher + command, stdin=subprocess.DEVNULL, stdout=output, stderr=output):
                output.seek(0)
                raise CommandError(f"{self.program} did not start in {self.netns}:\n{output.read()}{self.log()}")

    def signal(self, number: int) -> None:
        pid = self.pid
        if pid is None:
            raise CommandError(f"{self.program} is not running in {self.netns}:\n{self.log()}")
        os.kill(pid, number)

    def stop(self, number: int = SIGTERM) -> None:
        """End it, if it runs. The node in the kernel goes on."""
        pid = self.pid
        if pid is None:
            return
        with open(os.pidfd_open(pid), "rb") as process:
            os.kill(pid, number)
            with suppress(ProcessLookupError):
                os.kill(pid, SIGCONT)
            poller = select.poll()
            poller.register(process, select.POLLIN)
            if not poller.poll(ktap.PATIENCE * 1000):
                os.kill(pid, SIGKILL)
                raise CommandError(f"{self.program} ignored signal {number} in {self.netns}")

    def stop_for_case(self) -> None:
        """End it, and start it again when the case ends."""
        self.stop()
        ktap.defer(self.start)

    def restart(self) -> None:
        self.stop()
        self.start()
