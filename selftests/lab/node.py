# SPDX-License-Identifier: GPL-2.0
"""A host in a lab, and the HORNET node that it may run."""

from __future__ import annotations

import json
import os
import select
import shutil
import subprocess
from contextlib import suppress
from functools import cached_property
from signal import SIGCONT, SIGHUP, SIGKILL, SIGTERM
from typing import TYPE_CHECKING, Any

from lib import ktap

from .ipsec import Charon
from .namespace import CommandError, Namespace, run

if TYPE_CHECKING:
    import hornet

PORT = 4676


class Node(Namespace):
    """Host `number` is 10.NUMBER.0.2 and fd00:NUMBER::2 on eth0, and its gateway ends in 1."""

    def __init__(self, name: str, netns: str, number: int, folder: str) -> None:
        super().__init__(netns)
        self.name = name
        self.number = number
        self.ipv4, self.gateway4 = f"10.{number}.0.2", f"10.{number}.0.1"
        self.ipv6, self.gateway6 = f"fd00:{number}::2", f"fd00:{number}::1"
        self.role: str | None = None
        self.ipsec = False
        self.charon = Charon(self)
        self.descriptors = f"{folder}/descriptors"
        self.config_file = f"/etc/netns/{netns}/hornet/hornet.conf"
        self.state_folder = f"/var/lib/hornet/netns/{netns}"
        self.log_file = f"{folder}/{name}.log"
        self.pid_file = f"{folder}/{name}.pid"

    def __repr__(self) -> str:
        return f"<Node {self.name}>"

    def cli(self, *words: object, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        return run("hornet", "-n", self.netns, *words, stdin=stdin, check=check)

    def json(self, *words: object) -> Any:
        return json.loads(self.cli("-j", *words).stdout)

    def counters(self) -> dict[str, int]:
        return dict(self.json("stats"))

    def ipsec_states(self) -> dict[str, str]:
        """What "hornet ipsec" says of each neighbour, by nickname."""
        return {peer.get("nickname", peer["identity"]): peer["state"] for peer in self.json("ipsec")}

    def wait_for_ipsec(self) -> None:
        """Return once charon has a connection for each peer."""
        ktap.wait_for(lambda: "unloaded" not in self.ipsec_states().values(), f"{self.name}'s IPsec connections")

    @cached_property
    def identity(self) -> str:
        return self.cli("identity").stdout.strip()

    def step_clock(self, seconds: int) -> None:
        """As setting the time would."""
        self.cli("clock", "step", seconds)

    def advance_clock(self, seconds: int) -> None:
        """As a suspend would."""
        self.cli("clock", "advance", seconds)

    def socket(self, timeout: float | None = ktap.PATIENCE) -> hornet.socket:
        """An AF_HORNET datagram socket."""
        import hornet

        with self.enter():
            sock = hornet.socket()
        sock.settimeout(timeout)
        return sock

    def init(self, role: str, *addresses: str, **settings: object) -> None:
        """Make keys, a configuration and a descriptor. `settings` are more words for "hornet init".

        With ipsec="yes", Lab.start() gives the node a charon.
        """
        words: list[object] = []
        for address in addresses or (() if role == "client" else (self.ipv4,)):
            words += ["address", address]
        for pair in {"nickname": self.name, "descriptors": self.descriptors, **settings}.items():
            words += pair
        self.cli("init", role, *words)
        self.role = role
        self.ipsec = settings.get("ipsec") == "yes"

    def configure(self, section: str, **settings: object) -> None:
        """Change the configuration file, with "_" in a name for "-". A list gives a line each, and None removes."""
        values = {name.replace("_", "-"): value for name, value in settings.items()}
        added = [
            f"{name} = {item}"
            for name, value in values.items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        with open(self.config_file) as file:
            old = file.read().splitlines()
        header = f"[{section}]"
        lines, inside = [], False
        for line in old if header in old else [*old, header]:
            if line.startswith("["):
                inside = line == header
            if not inside or line.partition("=")[0].strip() not in values:
                lines.append(line)
        start = lines.index(header) + 1
        lines[start:start] = added
        with open(self.config_file, "w") as file:
            file.write("\n".join(lines) + "\n")

    def log(self) -> str:
        try:
            with open(self.log_file) as file:
                return file.read()
        except FileNotFoundError:
            return ""

    @property
    def pid(self) -> int | None:
        """Of hornetd, if it runs."""
        try:
            with open(self.pid_file) as file:
                pid = int(file.read())
            with open(f"/proc/{pid}/stat") as file:
                _, command, state, *_ = file.read().split()
        except (FileNotFoundError, ProcessLookupError, ValueError):
            return None
        return pid if command == "(hornetd)" and state != "Z" else None

    def start(self) -> None:
        """Start hornetd, and return when it is ready."""
        command = ["hornetd", "-n", self.netns, "--daemon", "--log", self.log_file, "--pid-file", self.pid_file]
        # A file, since a pipe would stay open for as long as any process of the daemon kept it.
        with open(self.log_file + ".start", "w+") as output:
            if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output):
                output.seek(0)
                raise CommandError(f"hornetd did not start in {self.netns}:\n{output.read()}{self.log()}")

    def signal(self, number: int) -> None:
        pid = self.pid
        if pid is None:
            raise CommandError(f"hornetd is not running in {self.netns}:\n{self.log()}")
        os.kill(pid, number)

    def reload(self) -> None:
        """Ask for a reload. It has not happened yet when this returns."""
        self.signal(SIGHUP)

    def stop(self, number: int = SIGTERM) -> None:
        """End hornetd, if it runs. The node in the kernel goes on."""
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
                raise CommandError(f"hornetd ignored signal {number} in {self.netns}")

    def restart(self) -> None:
        self.stop()
        self.start()

    def erase(self) -> None:
        """Remove the configuration and the state."""
        self.charon.erase()
        for folder in (f"/etc/netns/{self.netns}", self.state_folder):
            shutil.rmtree(folder, ignore_errors=True)
