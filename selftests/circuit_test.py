#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What relays do with circuits, on both transports: back-pressure, limits, eviction and closing."""

import errno
import socket
from contextlib import suppress

from hornet import Reason

from lab.ipsec import CIRCUIT_PORT
from lib import ktap
from lib.circuits import MIB, Line, all_closed, circuits, drain, echoes, is_reset, memory, stuff
from lib.ktap import equal, raises
from lib.traffic import ask, count, events, fails

# A full window or buffer on each side, with what it costs to keep.
CIRCUIT_BOUND = 10 * MIB


def back_pressure(line):
    (client, server), other = line.streams(2)
    equal({circuit["next"]["transport"] for circuit in circuits(line["relay1"])}, {line.transport})
    up, down = stuff([client, server])
    for name in ("relay1", "relay2"):
        assert 0 < memory(line[name]) <= memory(line[name], "circuit_peak") < CIRCUIT_BOUND
        stalled, idle = sorted((circuit["wait"] for circuit in circuits(line[name])), reverse=True)
        assert stalled >= 1000 > idle
    echoes(*other)

    # What waits in the relays outlives the socket that sent it.
    equal(drain(client, down), down)
    client.close()
    equal(drain(server), up)
    for sock in other:
        sock.close()
    all_closed(line.net)


def test_back_pressure_when_shared():
    back_pressure(Line())


def test_back_pressure_when_dedicated():
    back_pressure(Line(dedicated=True))


def stall_until_eviction(line, meanwhile=lambda: None):
    """Add streams that are never read until relay1 evicts a circuit. Returns them."""
    stalled = []
    while not count(line["relay1"], "circuits_evicted"):
        assert len(stalled) < 100, "the relay holds more than its limit"
        meanwhile()
        stalled += line.streams(2)
        # All of them, since on a slow machine a pause does not show that the buffers are full.
        stuff([client for client, _ in stalled], 0.2)
    return stalled


def oldest_goes_first(line, **limits):
    relay = line["relay1"]
    (first, first_far), trickling, idle = line.streams(3)
    stuff([first])
    stuff([trickling[0]])
    ask(relay, "node-set", **limits)
    # It moves, but what is left in its queue is older than what comes later.
    victims = stall_until_eviction(line, lambda: drain(first_far, 1000))

    ktap.wait_for(lambda: is_reset(first), "the oldest to be reset")
    with fails(errno.ECONNRESET, Reason.RESET):
        drain(first_far)
    assert not any(is_reset(client) for client, _ in victims[-2:])
    echoes(*idle)


def test_node_memory_limit():
    line = Line()
    oldest_goes_first(line, circuit_memory=4, neighbour_memory=100)
    assert memory(line["relay1"], "circuit_peak") < 4 * MIB


def test_neighbour_memory_limit():
    line = Line(dedicated=True)
    # TCP would let the two youngest circuits outgrow the share by themselves, and then one of them has to go.
    for buffer in "tcp_rmem", "tcp_wmem":
        line["relay1"].sysctl(f"net.ipv4.{buffer}", "4096 131072 262144")
    oldest_goes_first(line, circuit_memory=100, neighbour_memory=4)
    assert memory(line["relay1"], "circuit_peak") < 6 * MIB


def lose(node, match):
    node.nft(f"table ip lose {{ chain in {{ type filter hook input priority 0; {match} counter drop; }}; }}")


def test_a_lost_segment_does_not_get_a_circuit_evicted():
    line = Line(dedicated=True)
    relay = line["relay1"]
    client, server = line.stream()
    (connection,) = relay.run("ss", "-Htn", f"dport = {CIRCUIT_PORT}").stdout.splitlines()
    lose(line["relay2"], f"tcp sport {connection.split()[3].split(':')[1]}")
    client.sendall(b"late")
    ktap.wait_for(lambda: circuits(relay)[0]["wait"] >= 200, "the body to wait")

    ask(relay, "node-set", circuit_memory=100, neighbour_memory=1)
    stall_until_eviction(line)
    line["relay2"].nft("delete table ip lose")
    equal(server.recv(4), b"late")
    echoes(client, server)


def test_many_small_queues_are_evicted():
    line = Line(dedicated=True)
    relay = line["relay1"]
    ends = line.streams(200)
    ask(relay, "node-set", circuit_memory=50, neighbour_memory=1)
    lose(line["relay2"], f"tcp dport {CIRCUIT_PORT}")
    for client, _ in ends:
        client.sendall(bytes(4096))
    ktap.wait_for(lambda: count(relay, "circuits_evicted") and memory(relay) <= MIB // 2, "the share to hold")


def test_circuit_limits():
    line = Line()
    relay = line["relay2"]

    def refused_until_one_closes(ends):
        before = count(relay, "drop_circuit_limit")
        late = line.call()
        ktap.wait_for(lambda: count(relay, "drop_circuit_limit") > before, "a refusal")
        equal(len(circuits(relay)), len(ends))
        ends.pop()[0].close()
        server = ktap.use(line.listener.accept()[0])
        echoes(late, server)
        ends.append((late, server))

    ask(relay, "node-set", neighbour_circuits=3)
    ends = line.streams(3)
    refused_until_one_closes(ends)
    # A neighbour that has many gets no part of the last quarter.
    ask(relay, "node-set", neighbour_circuits=100, max_circuits=24)
    ends += line.streams(15)
    refused_until_one_closes(ends)

    ask(line["client"], "node-set", max_circuits=len(ends))
    late = line.call()
    events(late)
    with fails(errno.ENOBUFS, Reason.LIMIT):
        late.check_error()


def test_a_lost_tail_is_sent_again():
    line = Line(dedicated=True)
    client, server = line.stream()
    # Everything that relay1 has left to send to relay2, its FIN included.
    lose(line["relay2"], f"tcp dport {CIRCUIT_PORT}")
    client.sendall(b"the tail")
    client.close()
    ktap.wait_for(lambda: [c for c in circuits(line["relay1"]) if c.get("closing")], "the close to reach relay1")
    ktap.wait_for(lambda: int(line["relay2"].nft("list table ip lose").split("packets")[1].split()[0]) >= 3, "losses")
    line["relay2"].nft("delete table ip lose")
    equal((server.recv(100), server.recv(100)), (b"the tail", b""))
    all_closed(line.net)


def test_a_close_that_is_stuck_is_given_up():
    line = Line()
    (client, server), (kept, kept_far) = line.streams(2)
    size = 0
    while any(taken := stuff([client, kept])):
        size += taken[1]
    # poll() calls a buffer full from its half on.
    client.setblocking(False)
    with suppress(BlockingIOError):
        client.send(bytes(MIB))
    client.close()
    ktap.wait_for(lambda: memory(line["client"]) > 80_000, "the closed socket's data to be charged")
    ask(line["client"], "clock-set", advance=290)
    equal(len(circuits(line["client"])), 2)
    ask(line["client"], "clock-set", advance=11)
    with raises(errno.ECONNRESET):
        ktap.wait_for(lambda: is_reset(server), "the reset")
        drain(server)
    # A socket that is still open may wait for as long as it likes.
    kept.shutdown(socket.SHUT_WR)
    equal(drain(kept_far), size)


def stopped_relay(line):
    idle, stalled = line.streams(2)
    stuff(stalled)
    line["relay2"].stop()
    ask(line["relay2"], "node-del")
    for sock in (*idle, *stalled):
        ktap.wait_for(lambda sock=sock: is_reset(sock), "the reset")
        for _ in range(2):
            with fails(errno.ECONNRESET, Reason.RESET):
                drain(sock)
    all_closed(line[name] for name in ("client", "relay1", "server"))


def test_a_stopped_relay_resets_shared_circuits():
    stopped_relay(Line())


def test_a_stopped_relay_resets_dedicated_circuits():
    stopped_relay(Line(dedicated=True))


def test_ports_change_or_stay_whole():
    line = Line()
    relay, ends = line["relay1"], line.stream()
    with relay.enter():
        taken = ktap.use(socket.create_server(("", 5000)))
    before = ask(relay, "node-get")
    for change in ({"port": 5000}, {"circuit_port": 5000}):
        with raises(errno.EADDRINUSE):
            ask(relay, "node-set", max_circuits=99, **change)
        after = ask(relay, "node-get")
        equal(*({key: node[key] for key in ("port", "circuit_port", "max_circuits")} for node in (after, before)))

    def listens(port):
        with relay.enter(), socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    assert listens(before["port"]) and listens(taken.getsockname()[1])
    ask(relay, "node-set", streams=0)
    assert not listens(before["port"])
    echoes(*ends)


if __name__ == "__main__":
    ktap.main()
