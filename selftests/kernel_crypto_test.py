#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Every crypto back end inside the kernel, through hornet_test.ko."""

import errno
import os
import subprocess
from functools import partial
from pathlib import Path

from lib import ktap

MODULE = "hornet_test"
SYSFS = Path("/sys/module", MODULE)
DRIVERS = ("gcm-aes-hornet", "hctr2-aes-hornet")
CHECKS = {
    "gcm": ("gcm_agrees_with_the_kernel", "the kernel has no generic gcm(aes)"),
    "hctr2": ("hctr2_agrees_with_the_kernel", "the kernel has no generic hctr2(aes)"),
    "fallback": ("falls_back_in_an_interrupt", "the FPU is never busy in this kernel"),
}


def unload():
    """A lab with IPsec may have loaded it, and its SAs take a moment to go."""
    if SYSFS.exists():
        wait_for_release()
        subprocess.run(["rmmod", MODULE], check=True)


def wait_for_release():
    ktap.wait_for(lambda: (SYSFS / "refcnt").read_text() == "0\n", "the module to be released")


def load(*parameters, lacking=None):
    """Load the module until the case ends."""
    if subprocess.run(["modinfo", MODULE], capture_output=True, check=False).returncode:
        ktap.skip(f"no {MODULE}.ko; build it with HORNET_TEST_MODULE=m")
    unload()
    command = ["modprobe", "--first-time", MODULE, *parameters]
    result = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | {"LC_ALL": "C"})
    if os.strerror(errno.ENODEV) in result.stderr:
        ktap.skip("this CPU lacks the instructions")
    if lacking and os.strerror(errno.ENOPKG) in result.stderr:
        ktap.skip(lacking)
    assert result.returncode == 0, result.stderr
    ktap.defer(unload)


def kernel_self_tests(backend):
    # /proc/crypto says "passed" of untested drivers too.
    switch = Path("/sys/module/cryptomgr/parameters/notests")
    if not switch.exists() or switch.read_text().strip() == "Y":
        ktap.skip("the kernel's crypto self-tests are off")
    load(f"backend={backend}")
    # The tests may outlast the loading, and hold the module meanwhile.
    ktap.wait_for(lambda: "unknown" not in self_test_results().values(), "the self-tests to pass")
    wait_for_release()
    ktap.equal(self_test_results(), dict.fromkeys(DRIVERS, "passed"))


def self_test_results():
    entries = [
        {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in entry.splitlines())}
        for entry in Path("/proc/crypto").read_text().strip().split("\n\n")
    ]
    return {entry["driver"]: entry["selftest"] for entry in entries if entry["driver"] in DRIVERS}


def test_hkdf():
    load("run=derivation")


def case(function, *arguments, **keywords):
    """The runner takes a case's parameters for fixtures, so bind them out of its sight."""
    bound = partial(function, *arguments, **keywords)
    return lambda: bound()


for backend in ("portable", "aesni", "vaes256", "vaes512"):
    globals()[f"test_{backend}_passes_the_kernel_self_tests"] = case(kernel_self_tests, backend)
    for check, (title, reason) in CHECKS.items():
        if (backend, check) != ("portable", "fallback"):
            globals()[f"test_{backend}_{title}"] = case(load, f"backend={backend}", f"run={check}", lacking=reason)

if __name__ == "__main__":
    ktap.main()
