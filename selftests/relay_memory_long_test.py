#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A relay's memory, at the full count of sessions. relay_step_test.py has a smaller one."""

from lab import bare
from lab.memory import check_relay_memory
from lib import ktap


def test_memory_with_100000_sessions():
    check_relay_memory(ktap.use(bare.network("node")), 100_000)


ktap.main(timeout=1800)
