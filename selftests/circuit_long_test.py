#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Thousands of circuits through one relay, and relays that die without a word."""

import errno
import os
import resource
import select
import socket
import time
from contextlib import suppress

from hornet import Reason

from lib import ktap
from lib.circuits import CHUNK, MIB, Line, all_closed, circuits, drain, echoes, is_reset, memory, stuff
from lib.ktap import equal
from lib.traffic import ask, count, fails

CIRCUITS = 2000
LIMIT_MIB = 32
ROUND = 4096


def tcp_memory(node):
    """What TCP itself says that the node's connections hold."""
    words = node.run("ss", "-Htmn").stdout.split()
    fields = [field for word in words if "skmem" in word for field in word[7:-1].split(",")]
    return sum(int(field[1:]) for field in fields if field[0] in "rw" and field[1].isdigit())


def half_never_read(line):
    resource.setrlimit(resource.RLIMIT_NOFILE, (3 * CIRCUITS, 3 * CIRCUITS))
    relay = line["relay2"]
    # Only this relay is short of memory, so that it is the one to evict.
    for node in line.net:
        ask(node, "node-set", circuit_memory=LIMIT_MIB if node is relay else 2047, neighbour_memory=100)
    ends = line.streams(CIRCUITS)
    equal([circuit["next"]["transport"] for circuit in circuits(relay)], [line.transport] * CIRCUITS)
    live, stalled = ends[::2], {client.fileno(): client for client, _ in ends[1::2]}
    for client, server in ends[1::2]:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 14)
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 14)

    poller = select.poll()
    for client in stalled.values():
        poller.register(client, select.POLLOUT)
    offered, rounds, quiet, most = 0, 0, 0, 0
    while quiet < 3:
        for _ in range(8):
            ready = poller.poll(100)
            for descriptor, events in ready:
                if events & select.POLLHUP:
                    poller.unregister(descriptor)
                    continue
                with suppress(ConnectionError):
                    offered += stalled[descriptor].send(CHUNK, socket.MSG_NOSIGNAL)
        quiet = 0 if ready else quiet + 1
        data = os.urandom(ROUND)
        for client, _ in live:
            client.sendall(data)
        for _, server in live:
            equal(take(server), data)
        rounds += 1
        most = max(most, tcp_memory(relay))

    peak, evicted = memory(relay, "circuit_peak"), count(relay, "circuits_evicted")
    ktap.note(f"{offered // MIB} MiB went unread; the relay held {peak / MIB:.1f} MiB of {LIMIT_MIB} at most "
              f"({most / MIB:.1f} in TCP's count) and evicted {evicted}; the others each moved {rounds} rounds")
    assert offered > 4 * LIMIT_MIB * MIB and evicted
    assert max(peak, most) < LIMIT_MIB * MIB
    for pair in ends:
        for sock in pair:
            sock.close()
    all_closed([relay])


def take(sock):
    data = b""
    while len(data) < ROUND and (piece := sock.recv(ROUND - len(data))):
        data += piece
    return data


def test_half_of_the_shared_circuits_never_read():
    half_never_read(Line(3))


def test_half_of_the_dedicated_circuits_never_read():
    half_never_read(Line(3, dedicated=True))


def silent_death(line):
    idle, stalled, writing = line.streams(3)
    stuff(stalled)
    cut = ("table inet cut { chain forward { type filter hook forward priority 0; "
           "iifname relay2 drop; oifname relay2 drop; }; }")

    # The control: a short outage costs nothing.
    line.net.router.nft(cut)
    writing[0].sendall(b"late")
    time.sleep(5)
    line.net.router.nft("delete table inet cut")
    equal(writing[1].recv(4), b"late")
    echoes(*idle)

    line.net.router.nft(cut)
    died = time.monotonic()
    writing[0].sendall(b"lost")
    for sock in (*idle, *stalled, *writing):
        ktap.wait_for(lambda sock=sock: is_reset(sock), "the reset")
    ktap.note(f"all were reset after {time.monotonic() - died:.0f} s")
    for sock in (*idle, *stalled, *writing):
        with fails(errno.ECONNRESET, Reason.RESET):
            drain(sock)
    all_closed(line.net)


def test_a_silent_relay_resets_shared_circuits():
    silent_death(Line(3))


def test_a_silent_relay_resets_dedicated_circuits():
    line = Line(3, dedicated=True)
    silent_death(line)
    equal(count(line["relay1"], "circuits_lost"), 3)


if __name__ == "__main__":
    ktap.main(timeout=900)
