#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A clock step, a suspend or a wrong clock ends in recovery, or in a message that names the clock."""

import errno
import os

from hornet import Reason

import lab
from lib import ktap
from lib.ktap import equal
from lib.nodes import DAY, HOUR, logs, move_clocks, now, settle, warnings
from lib.traffic import ask, connected, exchange, fails, opened, pair, recover, serving, sessions


@ktap.fixture
def net():
    """Every path is client, relay1, relay2, server."""
    with lab.star(2, start=False) as network:
        network["client"].configure("client", path_length=2)
        network.start()
        yield network


def step(node, seconds):
    ask(node, "clock-set", step=seconds)
    settle(node)


def complains(node):
    return any("clock" in text for text in warnings(node).values())


def in_step(net):
    return abs(now(net["client"]) - now(net["relay1"])) <= 5


def test_small_steps_do_no_harm(net):
    client, server = pair(net)
    for node in net:
        for seconds in (30, -60, 30):
            step(node, seconds)
            exchange(client, server)
            pair(net)


def test_client_follows_its_guard(net):
    node = net["client"]
    client, server = pair(net)
    peer = exchange(client, server)
    for change in ({"step": 1500}, {"step": -3000}, {"advance": 1500}):
        since = len(node.log())
        ask(node, "clock-set", **change)
        equal(recover(client, server), peer)
        assert in_step(net)
        logs(node, "following the guard's clock", since)
        assert all(session["expiry"] - now(net["relay1"]) <= 185 for session in sessions(node, server))


def test_client_far_off_names_the_clock(net):
    node, server = net["client"], serving(net["server"])
    for seconds in (2 * HOUR, -2 * HOUR, 400 * DAY, -400 * DAY):
        step(node, seconds)
        try:
            with fails(errno.ENETUNREACH, Reason.CLOCK):
                connected(node, server.getsockname()).recv(1)
            assert complains(node), (seconds, warnings(node))
        finally:
            step(node, -seconds)
        pair(net)
        equal(warnings(node), {})


def check_wrong_clock(net, name):
    """Nobody corrects a relay or a server, so it must say what is wrong, and work again once that is put right."""
    node, server = net[name], serving(net["server"])
    for seconds in (600, -600, 10 * DAY, -2 * HOUR):
        pair(net)
        since, callers = len(node.log()), [opened(net["client"]) for _ in range(4)]
        # The client goes by the descriptors that it has, as one on another machine would.
        os.chmod(net.descriptors, 0o555)
        step(node, seconds)
        try:
            for sock in callers:
                sock.connect(server.getsockname())
            ktap.wait_for(lambda: complains(node), f"{name} to complain of a clock that is {seconds} s ahead", 30)
            logs(node, "clock", since)
        finally:
            for sock in callers:
                sock.close()
            os.chmod(net.descriptors, 0o777)
            step(node, -seconds)
        # A key that left the kernel meanwhile has lost its replay state, as in a reboot.
        if floor := warnings(node).get("onion_key_floor"):
            assert "clock" in floor and seconds == -2 * HOUR, (seconds, floor)
            move_clocks(net, advance=240)
        settle(net["client"])
        pair(net)
        ktap.wait_for(lambda: not warnings(node), "the warning to end")


def test_relay_names_its_wrong_clock(net):
    check_wrong_clock(net, "relay2")


def test_server_names_its_wrong_clock(net):
    check_wrong_clock(net, "server")


def test_guard_with_a_wrong_clock(net):
    node, guard = net["client"], net["relay1"]
    pair(net)
    since = len(node.log())
    step(guard, 600)
    try:
        with connected(node, serving(net["server"]).getsockname()):
            logs(node, "following the guard's clock", since)
            ktap.wait_for(lambda: complains(node), "the client to warn of the difference", 30)
    finally:
        step(guard, -600)
    pair(net)
    assert in_step(net)
    equal(warnings(node), {})


def test_suspend(net):
    """Time passes for all. The first outlasts sessions, the second link keys and SVs, the third onion keys."""
    client, server = pair(net)
    for seconds in (200, HOUR, 8 * DAY):
        move_clocks(net, advance=seconds)
        recover(client, server)


def test_all_clocks_step(net):
    client, server = pair(net)
    for seconds in (HOUR, -HOUR, -200):
        move_clocks(net, step=seconds)
        recover(client, server)
        pair(net)


ktap.main()
