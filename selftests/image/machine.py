# SPDX-License-Identifier: GPL-2.0
"""Images, and a machine with firmware and a TPM that boots one."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from lab.namespace import run
from lab.tpm import Maker, Tpm
from lib import ktap

from .line import LAN, UPLINK
from .network import PATIENCE, Network

FOLDER = Path("build/image-test")
FIRMWARE = Path("/usr/share/OVMF")
MACS = {UPLINK: "52:54:00:00:00:01", LAN: "52:54:00:00:00:02"}


def copy(source: Path, target: Path) -> None:
    run("cp", "-aT", "--sparse=always", source, target)


class Image:
    """The files that begin with `stem`. It is approved as soon as it is made."""

    def __init__(self, stem: Path, key: Path) -> None:
        self.key = key
        self.root, self.efi, self.disk, self.json, self.approval = (
            stem.with_suffix(suffix) for suffix in (".root", ".efi", ".img", ".json", ".approval")
        )
        self.record: dict[str, Any] = json.loads(self.json.read_text())
        self.approval.write_text(run("hornet", "release", "approve", self.json, "secret", key).stdout)

    @classmethod
    def build(cls, role: str, key: Path, generation: int = 1) -> Self:
        folder = FOLDER / f"{key.name}-{generation}"
        run("image/build", role, generation, folder, stdin=key.with_suffix(".pub").read_text())
        return cls(folder / role, key)

    def variant(self, name: str, change: Callable[[Path], object]) -> Self:
        """Another image, from a changed copy of this one's files."""
        stem = self.root.with_name(name)
        copy(self.root, stem.with_suffix(".root"))
        change(stem.with_suffix(".root"))
        run("image/assemble", stem.with_suffix(".root"), stem)
        return type(self)(stem, self.key)


class Machine:
    def __init__(self, name: str, network: Network, maker: Maker | None) -> None:
        self.name, self.network = name, network
        self.disk = FOLDER / f"{name}.img"
        self.tpm = Tpm(maker)
        # The disk's controller, and the cards on the cables.
        self.controller, self.cards = "virtio-blk-pci", {UPLINK: "virtio-net-pci"}
        self._qemu: subprocess.Popen[bytes] | None = None
        self._boots = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cut_power()
        self.tpm.close()
        self.disk.unlink(missing_ok=True)

    def install(self, image: Image, configuration: str) -> Self:
        file = self.disk.with_suffix(".conf")
        file.write_text(configuration)
        copy(image.disk, self.disk)
        run("image/disk", "configure", self.disk, "config", file, "approval", image.approval)
        return self

    def become(self, other: Self) -> Self:
        """Take the disk and the TPM of a machine that is off."""
        copy(other.disk, self.disk)
        shutil.rmtree(self.tpm.state)
        copy(other.tpm.state, self.tpm.state)
        return self

    def upgrade(self, image: Image) -> None:
        run("image/disk", "upgrade", self.disk, "image", image.efi, "approval", image.approval)

    def partition(self, name: str) -> slice:
        table = json.loads(run("sfdisk", "--json", self.disk).stdout)["partitiontable"]
        (found,) = (entry for entry in table["partitions"] if entry["name"] == name)
        return slice(found["start"] * table["sectorsize"], (found["start"] + found["size"]) * table["sectorsize"])

    def read(self, name: str) -> bytes:
        place = self.partition(name)
        with open(self.disk, "rb") as file:
            return os.pread(file.fileno(), place.stop - place.start, place.start)

    def write(self, name: str, data: bytes, at: int = 0) -> None:
        with open(self.disk, "r+b") as file:
            os.pwrite(file.fileno(), data, self.partition(name).start + at)

    def put(self, file: Path, name: str = "EFI/BOOT/BOOTX64.EFI") -> None:
        """Into the ESP, with none of the checks of an upgrade."""
        run("mcopy", "-o", "-i", f"{self.disk}@@{self.partition('hornet-boot').start}", file, f"::{name}")

    def boot(self, *more: str) -> Self:
        self.cut_power()
        self.tpm.start(qemu=True)
        self._boots += 1
        self._console = FOLDER / f"{self.name}-{self._boots}.log"
        variables = self.disk.with_suffix(".vars")
        if self._boots == 1:
            shutil.copy(FIRMWARE / "OVMF_VARS_4M.fd", variables)
        kvm = os.access("/dev/kvm", os.W_OK) and re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
        command = ["qemu-system-x86_64", "-machine", "q35", "-m", "768", "-nodefaults", "-display", "none"]
        command += ["-accel", "kvm", "-cpu", "host"] if kvm else ["-accel", "tcg", "-cpu", "max,la57=off"]
        command += ["-no-reboot", "-serial", f"file:{self._console}", "-monitor", "stdio", *self.tpm.qemu_arguments]
        command += ["-drive", f"if=pflash,format=raw,readonly=on,file={FIRMWARE}/OVMF_CODE_4M.fd"]
        command += ["-drive", f"if=pflash,format=raw,file={variables}"]
        command += ["-drive", f"if=none,id=disk,format=raw,file={self.disk}"]
        command += ["-device", f"{self.controller},drive=disk,serial=1,bootindex=0", *more]
        cables = {channel: self.network.plug(channel) for channel in self.cards}
        for channel, cable in cables.items():
            command += ["-netdev", f"dgram,id=net{channel},local.type=fd,local.str={cable.fileno()}"]
            command += ["-device", f"{self.cards[channel]},netdev=net{channel},mac={MACS[channel]},romfile="]
        self._console.touch()
        self._qemu = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0,
            pass_fds=[cable.fileno() for cable in cables.values()],
        )
        for cable in cables.values():
            cable.close()
        return self

    @property
    def console(self) -> str:
        return self._console.read_text(errors="replace")

    @property
    def is_on(self) -> bool:
        return self._qemu is not None and self._qemu.poll() is None

    def says(self, pattern: str) -> str:
        """Wait for a line, and return its group if the pattern has one."""
        line = re.compile(f"(?:{pattern}).*\n")
        stopped = re.compile("hornet-init: stopped.*\n")
        ktap.wait_for(
            lambda: line.search(text := self.console) or stopped.search(text) or not self.is_on,
            f"{pattern!r} in {self._console}", PATIENCE,
        )
        found = line.search(self.console)
        assert found, f"no {pattern!r} in:\n{self.console}"
        return found[line.groups]

    def start(self) -> str:
        """Boot until the daemons run, and return the node's identity."""
        self.boot().says("hornet-init: ready")
        return self.says(r"this node is (\S+)")

    def await_end(self) -> None:
        assert self._qemu and self._qemu.wait(PATIENCE) == 0

    def power_off(self) -> None:
        """With the button."""
        assert self._qemu and self._qemu.stdin
        self._qemu.stdin.write(b"system_powerdown\n")
        self.await_end()
        assert "hornet-init: powering off" in self.console, self.console
        self.cut_power()

    def cut_power(self) -> None:
        if self._qemu:
            self._qemu.kill()
        self.tpm.stop()
        if self._qemu:
            self._qemu.communicate()
            self._qemu = None
