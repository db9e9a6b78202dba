# SPDX-License-Identifier: GPL-2.0
"""systemd as the first process of a container, on a lab's host. There the node is the host's own."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lib import ktap

from .namespace import run
from .node import Node

PROGRAM = Path("/usr/lib/systemd/systemd")

# Only the journal, and whatever is enabled during the test.
UNITS = {
    "sysinit.target": "[Unit]\nDefaultDependencies=no\nWants=systemd-journald.service systemd-journald-dev-log.socket",
    "basic.target": "[Unit]\nRequires=sysinit.target\nAfter=sysinit.target systemd-journald.service",
    "multi-user.target": "[Unit]\nRequires=basic.target\nAfter=basic.target",
    "network-online.target": "[Unit]\nDescription=Network",
}
KEPT = ("/etc/hornet", "/var/lib/hornet", "/etc/systemd/system")
OWN_CGROUP = """
    mount -t cgroup2 none /sys/fs/cgroup
    mkdir /sys/fs/cgroup/lab-$$
    echo $$ >/sys/fs/cgroup/lab-$$/cgroup.procs
    umount /sys/fs/cgroup
    exec "$@"
"""
BOOT = """
    mount -t cgroup2 none /sys/fs/cgroup
    for folder in {kept}; do mkdir -p $folder; mount --bind {disk}$folder $folder; done
    mount -t tmpfs -o mode=755 none /run
    mount --make-rshared /
    exec env -i container=lab SYSTEMD_UNIT_PATH={path} SYSTEMD_GENERATOR_PATH=/nonexistent \
        {program} --unit=multi-user.target --log-target=journal
"""


class Container:
    """Its disk is a folder, which keeps the settings, the keys and what is enabled."""

    def __init__(self, node: Node, disk: Path) -> None:
        self.node, self.disk = node, disk
        self._keeper: subprocess.Popen[bytes] | None = None
        self._first = ""
        for folder in KEPT:
            (disk / folder[1:]).mkdir(parents=True)
        (disk / "units").mkdir()
        for name, text in UNITS.items():
            (disk / "units" / name).write_text(text + "\n")
        for unit in Path("/usr/lib/systemd/system").glob("systemd-journald*"):
            if unit.is_file():
                shutil.copy(unit, disk / "units")

    def boot(self) -> None:
        path = f"/etc/systemd/system:/run/systemd/system:/usr/local/lib/systemd/system:{self.disk}/units"
        script = BOOT.format(kept=" ".join(KEPT), disk=self.disk, path=path, program=PROGRAM)
        command = ["unshare", "--mount", "sh", "-ec", OWN_CGROUP, "-"]
        command += ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--cgroup", "sh", "-ec", script]
        with self.node.enter():
            keeper = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        self._keeper = keeper
        # By name, since the keeper has other children first.
        find = ("pgrep", "--exact", "--parent", keeper.pid, PROGRAM.name)
        self._first = ktap.wait_for(lambda: run(*find, check=False).stdout.strip(), "systemd's process")
        ktap.wait_for(lambda: self.state("multi-user.target") == "active", "systemd", pause=0.25)

    def cut_power(self) -> None:
        if self._keeper:
            run("pkill", "-KILL", "--parent", self._keeper.pid, check=False)
            self._keeper.wait()
        self._keeper = None
        self.node.cli("stop", check=False)

    def run(self, *command: object, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        return run("nsenter", "--all", "--target", self._first, *command, stdin=stdin, check=check)

    def json(self, *words: object) -> Any:
        return json.loads(self.run("hornet", "-j", *words).stdout)

    def show(self, unit: str, name: str) -> str:
        return self.run("systemctl", "show", "--value", "--property", name, unit, check=False).stdout.strip()

    def state(self, unit: str) -> str:
        return self.show(unit, "ActiveState")

    def journal(self, *filters: str) -> str:
        return self.run("journalctl", "--no-pager", "--output=cat", *filters, check=False).stdout


@contextmanager
def booted(node: Node) -> Iterator[Container]:
    if not PROGRAM.exists():
        ktap.skip("systemd is not installed")
    container = Container(node, Path(f"/var/tmp/{node.netns}"))
    try:
        container.boot()
        yield container
        ktap.note(container.journal("--priority=warning", "--unit=hornet*"))
    finally:
        container.cut_power()
        shutil.rmtree(container.disk)
