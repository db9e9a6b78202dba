#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Every kind of traffic at once, in rounds: a few upsets, and then each kind must get through again.

The seed fixes the upsets, their order and the messages. Keys, paths and timing differ from run to run.
"""

import os
import random
import time

from lab import authority
from lib import ktap
from lib.ktap import note, wait_for
from lib.traffic import ask
from soak import load
from soak.world import HOSTS, RELAYS, World

SECONDS = 60 * int(os.environ.get("HORNET_SOAK_MINUTES", 30))
SEED = int(os.environ.get("HORNET_SOAK_SEED", 1))
# About twice what a stalled stream, a failed setup and a session's life add up to.
RECOVERY = 480


def test_the_checks_can_fail():
    good = load.message(bytes(16), 3000)
    load.check(good, True)
    load.check(good[:2000], False)
    for at in 0, 16, 19, 20, 1999:
        with ktap.raises(AssertionError):
            load.check(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 : 2000], False)
    for bad in b"", good[:-1], good + b"\0":
        with ktap.raises(AssertionError):
            load.check(bad, True)


def recover(world, traffic):
    """Two, since one may have been on its way."""
    goals, began = {kind: traffic.rounds[kind] + 2 for kind in traffic.errors}, time.monotonic()
    while stuck := [kind for kind, goal in goals.items() if traffic.rounds[kind] < goal]:
        traffic.check()
        world.check_daemons()
        if time.monotonic() > began + RECOVERY:
            for node in world.net:
                if node.role:
                    note(f"{node.name}:\n{node.cli('status', check=False).stdout}{node.log()[-1000:]}")
            raise AssertionError(f"no progress in {RECOVERY} s: {stuck}")
        last = stuck
        time.sleep(0.5)
    note(f"    all kinds got through in {time.monotonic() - began:.0f} s; last: {', '.join(last)}")


def summarise(traffic):
    for kind, errors in traffic.errors.items():
        note(f"{kind}: {traffic.rounds[kind]} messages, {traffic.bytes[kind]} bytes, errors {dict(errors)}")


def test_soak():
    note(f"to repeat this: make soak MINUTES={SECONDS // 60} SEED={SEED}")
    rng = random.Random(SEED)
    world = World(ktap.use(authority.founded(*HOSTS)), rng)
    ktap.defer(world.close)
    due, done = [], set()
    with load.Load(SEED) as traffic:
        ktap.defer(summarise, traffic)
        world.start(traffic)
        recover(world, traffic)
        began = time.monotonic()
        # However short the run is, each upset has its turn.
        while time.monotonic() < began + SECONDS or len(done) < len(world.upsets):
            for _ in range(rng.randint(1, 3)):
                due = due or rng.sample(world.upsets, len(world.upsets))
                done.add(upset := due.pop())
                note(f"{time.monotonic() - began:4.0f} s: {upset()}")
            recover(world, traffic)

    # kmemleak cannot find what a table still holds. The directory's own streams come and go, so each need only touch 0.
    world.close_devices()
    world.advance(600)
    for name in "client", "server", "service", *RELAYS:
        for count in "flows", "sessions", "circuits", "circuit_bytes":
            wait_for(lambda name=name, count=count: not ask(world.net[name], "node-get")[count],
                     f"{name}'s {count} to go", timeout=RECOVERY, pause=0.2)


ktap.main(timeout=SECONDS + 3000)
