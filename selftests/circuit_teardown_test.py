#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Unloading the module and deleting namespaces, with circuits in every state."""

import errno
import socket
import threading
from contextlib import contextmanager, suppress

from lab import PORT, module
from lab.namespace import run
from lib import ktap
from lib.circuits import CHUNK, MIB, Line, circuits, drain, is_reset, stuff
from lib.ktap import raises
from lib.traffic import count


@contextmanager
def moving(client, server):
    def pump(step):
        with suppress(OSError):
            while step():
                pass

    steps = (lambda: client.send(CHUNK, socket.MSG_NOSIGNAL), lambda: server.recv(MIB))
    threads = [threading.Thread(target=pump, args=(step,), daemon=True) for step in steps]
    for thread in threads:
        thread.start()
    yield
    for thread in threads:
        thread.join(ktap.PATIENCE)
        assert not thread.is_alive()


def delete(line, name):
    node = line[name]
    node.stop()
    node.charon.stop()
    run("ip", "netns", "delete", node.netns)

    def gone():
        with line.net.router.enter():
            return name not in {device for _, device in socket.if_nameindex()}

    ktap.wait_for(gone, f"{name}'s device to go")


def test_deleting_relays():
    line = Line(3, dedicated=True)
    idle, stalled, closing, busy = line.streams(4)
    stuff([*stalled, closing[0]])
    closing[0].close()
    # One that never says who it is.
    with line["client"].enter():
        ktap.use(socket.create_connection((line["relay2"].ipv4, PORT)))
    before = count(line["relay2"], "bodies_relayed")

    def flows():
        assert not is_reset(busy[0]), {node.name: count(node, "circuits_lost") for node in line.net}
        return count(line["relay2"], "bodies_relayed") > before + 200

    # relay3 keeps its SAs, so that relay2 goes with all that it sends unanswered.
    with moving(*busy):
        ktap.wait_for(flows, "traffic")
        for name in ("relay2", "relay1", "relay3"):
            delete(line, name)
    for sock in (*idle, *stalled, closing[1]):
        ktap.wait_for(lambda sock=sock: is_reset(sock), "the reset")
        with raises(errno.ECONNRESET):
            drain(sock)


def test_deleting_an_end_whose_socket_is_closed():
    line = Line()
    client, server = line.stream()
    stuff([client])
    client.close()
    delete(line, "client")
    with raises(errno.ECONNRESET):
        ktap.wait_for(lambda: is_reset(server), "the reset")
        drain(server)


def test_unloading():
    ktap.use(module.restored())
    line = Line(3, dedicated=True)
    ends = line.streams(3)
    waiting = line.call()
    # Slow steps come before the cut, since a neighbour that is silent for long loses its circuits.
    for node in line.net:
        node.stop()
    while any(stuff([client for client, _ in ends])):
        pass
    # The closes go nowhere, so every node keeps its circuits after the last socket has gone.
    line.net.router.nft("table inet cut { chain forward { type filter hook forward priority 0; drop; }; }")
    for sock in (waiting, line.listener, *(sock for pair in ends for sock in pair)):
        sock.close()
    counts = [len(circuits(line[name])) for name in ("client", "relay1", "relay2", "relay3")]
    assert min(counts) >= 3, counts
    module.unload()

    for node in line.net:
        with node.enter(), open("/proc/thread-self/net/tcp") as table:
            ktap.equal(table.read().splitlines()[1:], [])


if __name__ == "__main__":
    ktap.main()
