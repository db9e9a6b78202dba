# SPDX-License-Identifier: GPL-2.0
"""A host in a lab, and the HORNET node that it may run."""

from __future__ import annotations

import json
import shutil
import subprocess
from functools import cached_property
from signal import SIGHUP
from typing import TYPE_CHECKING, Any

from lib import ktap

from .daemon import Daemon
from .ipsec import Charon
from .namespace import Namespace, run

if TYPE_CHECKING:
    import hornet

PORT = 4676


class Node(Namespace, Daemon):
    """Host `number` is 10.NUMBER.0.2 and fd00:NUMBER::2 on eth0, and its gateway ends in 1."""

    def __init__(self, name: str, netns: str, number: int, folder: str) -> None:
        Namespace.__init__(self, netns)
        Daemon.__init__(self, "hornetd", netns, f"{folder}/{name}")
        self.directory = Daemon("hornet-dir", netns, f"{folder}/{name}-dir")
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

    def reload(self) -> None:
        """Ask for a reload. It has not happened yet when this returns."""
        self.signal(SIGHUP)

    def erase(self) -> None:
        """Remove the configuration and the state."""
        self.charon.erase()
        for folder in (f"/etc/netns/{self.netns}", self.state_folder):
            shutil.rmtree(folder, ignore_errors=True)
