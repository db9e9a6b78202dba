# SPDX-License-Identifier: GPL-2.0
"""strongSwan in a lab: one charon to a namespace, with the distribution's settings."""

import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGTERM

from lib import ktap

from .namespace import CommandError, Namespace, run

CHARON = "/usr/lib/ipsec/charon"
CIRCUIT_PORT = 4677

SETTINGS = """include /etc/strongswan.conf
charon {
    filelog {
        lab {
            path = /run/charon.log
            time_format = %T
            time_add_ms = yes
            flush_line = yes
        }
    }
}
"""


class Charon:
    """It has the folder of the namespace's hornetd for its /run, which puts its socket where hornetd looks."""

    def __init__(self, space: Namespace) -> None:
        self.space = space
        self.folder = Path("/run/hornet/netns", space.netns)
        self.socket = self.folder / "charon.vici"
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def launch(self) -> None:
        """Start it, unless it runs, and do not wait."""
        if self.running:
            return
        if not os.path.exists(CHARON):
            ktap.skip("strongSwan is not installed")
        # The native kernel has no fast AES-GCM of its own.
        if "User Mode Linux" in Path("/proc/cpuinfo").read_text():
            run("modprobe", "hornet_test", check=False)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "charon.conf").write_text(SETTINGS)
        (self.folder / "charon.pid").unlink(missing_ok=True)
        with self.space.enter(), open(self.folder / "charon.out", "w") as output:
            self.process = subprocess.Popen(
                ["unshare", "--mount", "sh", "-c", f'mount -n --bind "$0" /run && exec {CHARON}', self.folder],
                env={**os.environ, "STRONGSWAN_CONF": "/run/charon.conf"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def _answers(self) -> bool:
        if not self.running:
            raise CommandError(f"charon did not start:\n{(self.folder / 'charon.out').read_text()}{self.log()}")
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def start(self) -> None:
        self.launch()
        ktap.wait_for(self._answers, f"charon in {self.space.netns}")

    def signal(self, number: int) -> None:
        if self.process:
            self.process.send_signal(number)

    def stop(self, number: int = SIGTERM) -> None:
        """After SIGTERM its SAs and policies are gone. After SIGKILL they stay in the kernel."""
        if self.process:
            self.signal(number)
            self.signal(SIGCONT)
            self.process.wait(ktap.PATIENCE)

    def swanctl(self, *words: object) -> str:
        return run("swanctl", *words, "--uri", f"unix://{self.socket}").stdout

    def log(self) -> str:
        with suppress(FileNotFoundError):
            return (self.folder / "charon.log").read_text(errors="replace")
        return ""

    def erase(self) -> None:
        self.stop(SIGKILL)
        for path in self.folder.glob("charon.*"):
            path.unlink()
