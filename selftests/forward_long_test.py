#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Unchanged programs work through "hornet forward" and three relays, with loss and delay on every hop."""

from concurrent.futures import ThreadPoolExecutor, wait

import lab
from lab import services
from lib import ktap
from lib.traffic import dump

NETEM = "delay 10ms loss 0.5%"


def over(transport, check, size):
    """Run a check. Its circuits must use this transport between relays, and every host must have lost packets."""
    net = ktap.use(lab.line3(ipsec=transport == "dedicated"))
    services.impair(net, NETEM)
    seen = set()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(check, net, size)
        while not wait([running], 0.2).done:
            circuits = dump(net["relay1"], "circuit-get")
            seen |= {circuit["next"]["transport"] for circuit in circuits if "next" in circuit}
        running.result()
    ktap.equal(seen, {transport})
    losses = {node.name: services.lost(net, node) for node in net}
    ktap.note(f"packets lost: {losses}")
    assert all(losses.values())


def test_curl_fetches_100_mb_over_shared_connections():
    over("shared", services.check_download, 100_000_000)


def test_curl_fetches_100_mb_over_ipsec():
    over("dedicated", services.check_download, 100_000_000)


def test_ssh_logs_in_over_shared_connections():
    over("shared", services.check_login, 3_000_000)


def test_ssh_logs_in_over_ipsec():
    over("dedicated", services.check_login, 3_000_000)


ktap.main(timeout=1800)
