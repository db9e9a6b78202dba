# SPDX-License-Identifier: GPL-2.0
"""A Debian VM without a network card, and the way to its agent."""

import json
import os
import socket
import subprocess
from pathlib import Path
from typing import Any, Self

from lib import ktap

COMMAND_LINE = "root=/dev/vda rw console=ttyS0 panic=-1 oops=panic mitigations=off no_timer_check cryptomgr.notests"


class Machine:
    def __init__(self, folder: Path) -> None:
        self.console = folder / "console.log"
        near, far = socket.socketpair()
        kvm = "HORNET_KVM" in os.environ
        command = ["qemu-system-x86_64", "-m", "2048", "-smp", "2", "-nodefaults", "-display", "none", "-nic", "none"]
        command += ["-accel", "kvm", "-cpu", "host"] if kvm else ["-accel", "tcg", "-cpu", "max,la57=off"]
        command += ["-kernel", f"{folder}/kernel", "-initrd", f"{folder}/initrd", "-append", COMMAND_LINE]
        command += ["-drive", f"if=virtio,format=raw,snapshot=on,file={folder}/disk"]
        command += ["-serial", f"file:{self.console}"]
        command += ["-chardev", f"socket,id=agent,fd={far.fileno()}", "-serial", "chardev:agent"]
        with near, far:
            self._qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[far.fileno()])
            self._agent = near.makefile("rwb")

    def __enter__(self) -> Self:
        self._await_boot()
        return self

    def __exit__(self, *_: object) -> None:
        self._qemu.kill()
        self._qemu.wait()

    def _read(self) -> Any:
        line = self._agent.readline()
        assert line, f"the VM has gone; see {self.console}"
        return json.loads(line[line.index(b"{") :])

    def _await_boot(self) -> None:
        while self._read():
            pass

    def _send(self, script: str, stdin: str = "", folder: str = "/") -> None:
        self._agent.write(json.dumps({"script": script, "input": stdin, "folder": folder}).encode() + b"\n")
        self._agent.flush()

    def succeeds(self, script: str) -> bool:
        self._send(script)
        return not self._read()["status"]

    def run(self, script: str, stdin: str = "", folder: str = "/") -> str:
        """Any command of the script that fails ends it, and fails the case."""
        self._send(script, stdin, folder)
        answer = self._read()
        assert not answer["status"], f"{script}\nstatus {answer['status']}\n{answer['output']}"
        return str(answer["output"])

    def wait_for(self, script: str, timeout: float = 10 * ktap.PATIENCE) -> None:
        ktap.wait_for(lambda: self.succeeds(script), script, timeout, pause=2)

    def reboot(self) -> None:
        self._send("systemctl reboot")
        self._await_boot()
