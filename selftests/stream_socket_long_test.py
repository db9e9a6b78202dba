#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Streams that last for hours on the nodes' clocks, and other slow cases of the stream socket."""

import errno
import os
import select
import signal
import socket
import time

import lab
from hornet import Reason
from lab.namespace import run
from lab.topologies import small
from lib import ktap
from lib.ageing import outlive
from lib.nodes import move_clocks
from lib.oracle import ERR, HUP, KEEPALIVE, Call, Way, carry, fill, keep_alive, mask
from lib.traffic import ask, events, fails


def test_six_hours():
    outlive(small(2), steps=36)


def test_an_hour_on_dedicated_connections():
    net = ktap.use(lab.star(2, start=False, ipsec=True))
    net["client"].configure("client", path_length=2)
    net.start()
    outlive(net, steps=6)
    assert net["relay1"].ipsec_states()


def test_socket_calls_on_dedicated_connections():
    for topic in ("connect", "data", "close"):
        program = os.path.join(os.path.dirname(os.path.abspath(__file__)), f"stream_{topic}_test.py")
        result = run("env", "HORNET_TEST_IPSEC=1", program, check=False)
        if result.returncode == ktap.KSFT_SKIP:
            ktap.skip("strongSwan is not installed")
        assert result.returncode == 0, result.stdout + result.stderr


def check_keepalive(net, rates):
    """Writers keep the path full, so that pings wait behind data, while readers take these bytes a second."""
    way, until = Way(net, "relays"), time.monotonic() + 3 * sum(KEEPALIVE.values())

    def failure(rate, writer, reader):
        keep_alive(writer, reader)
        try:
            while time.monotonic() < until:
                if events(writer, select.POLLOUT, 0):
                    writer.send(bytes(1 << 20), socket.MSG_DONTWAIT)
                assert reader.recv(rate // 10)
                time.sleep(0.1)
        except OSError as error:
            return rate, error.errno
        return (mask(writer) | mask(reader)) & (ERR | HUP) and (rate, "hung up")

    calls = [Call(failure, rate, *way.pair()[::direction]) for rate in rates for direction in (1, -1)]
    ktap.equal([call.result() for call in calls if call.result()], [])


def test_keepalive_with_slow_readers():
    check_keepalive(ktap.use(lab.line3()), [100, 1000, *range(4000, 16000, 2000), 30000, 100000, 400000])


def test_keepalive_on_a_slow_link():
    """With one relay both streams share a connection. Of two, the busy one could starve the other at this queue."""
    net = small(1)
    net.router.run("tc", "qdisc", "add", "dev", "server", "root", "netem", "rate", "100kbit", "limit", 10)
    check_keepalive(net, [1 << 20])


def test_stream_outlives_the_daemons():
    net = small()
    client, server = Way(net, "relays").pair()
    for node in net:
        node.stop(signal.SIGKILL)
    carry(client, server, 20000)
    net.start()
    carry(server, client, 20000)


def test_closed_socket_gives_up_without_progress():
    net = small()
    node, (client, server) = net["client"], Way(net, "relays").pair(small=True)
    data = fill(client)
    client.close()
    began = ask(node, "node-get")["uptime"]

    def given_up():
        move_clocks(net, advance=50)
        return events(server, select.POLLHUP, 0.3)

    ktap.wait_for(given_up, "the reset")
    assert ask(node, "node-get")["uptime"] - began >= 300
    received = server.recv(len(data), socket.MSG_WAITALL)
    assert data.startswith(received) and len(received) < len(data)
    with fails(errno.ECONNRESET, Reason.RESET):
        server.recv(1)


ktap.main(timeout=1200)
