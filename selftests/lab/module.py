# SPDX-License-Identifier: GPL-2.0
"""Loading and unloading the module."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lib import ktap

from .namespace import run

SYSFS = Path("/sys/module/hornet")


def loaded() -> bool:
    return SYSFS.exists()


def references() -> int:
    return int((SYSFS / "refcnt").read_text())


def load(*parameters: str) -> None:
    run("modprobe", "--first-time", "hornet", *parameters)


def unload() -> None:
    """A closed socket lets go of the module after a grace period."""
    ktap.wait_for(lambda: not references(), "the last reference to the module to go")
    run("rmmod", "hornet")


@contextmanager
def restored() -> Iterator[None]:
    """Whatever the block does, the module is loaded afterwards with the parameters that it had."""
    if os.geteuid():
        ktap.skip("loading modules needs root")
    if not loaded() and run("modprobe", "hornet", check=False).returncode:
        ktap.skip("the hornet module is not installed")
    if not (SYSFS / "refcnt").exists():
        ktap.skip("this kernel cannot unload the module")
    values = {path.name: path.read_text().strip() for path in (SYSFS / "parameters").iterdir()}
    try:
        yield
    finally:
        if loaded():
            unload()
        load(*(f"{name}={value}" for name, value in values.items() if value != "(null)"))
