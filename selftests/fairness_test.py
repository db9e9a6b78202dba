#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What one user or one neighbour does must not use up what the others need."""

import os
import select
import signal
import socket
import time
from pathlib import Path

import hornet
from lab import bare, ends
from lab.bare import Bare, route
from lab.ends import ModelSource
from lib import ktap
from lib.ktap import equal

STRANGER = hornet.format_identity(bytes(range(32)))

ktap.fixture(bare.net)


def spawn(function):
    """Run it in a child, which lasts until the case ends."""
    if not (pid := os.fork()):
        try:
            function()
        finally:
            os._exit(0)
    ktap.defer(os.waitpid, pid, 0)
    ktap.defer(os.kill, pid, signal.SIGKILL)
    return pid


def test_fast_sender_holds_no_lock(net):
    node = ktap.use(Bare(net))
    guard, requests, sock = node.neighbour(), node.netlink("requests"), ktap.use(node.host.socket(None))
    sock.connect((STRANGER, 7))
    flow = node.event(requests, "flow-request-ntf")["flow"]

    def flood():
        os.sched_setaffinity(0, range(os.cpu_count()))
        deadline = time.monotonic() + ktap.PATIENCE
        while time.monotonic() < deadline:
            os.write(sock.fileno(), bytes(hornet.HORNET_MAX_MESSAGE))

    pid = spawn(flood)
    ktap.wait_for(lambda: node.nl.counters()["messages_sent"], "messages to queue")
    node.nl.do("session-new", id=1, flow=flow, expiry=node.expiry(), first_hop=guard.node_id, tx_key=bytes(16),
               rx_key=bytes(16), forward_ahdr=bytes(336), backward_ahdr=bytes(336), forward_layers=bytes(112),
               backward_layers=bytes(112))
    ktap.wait_for(lambda: node.nl.counters()["messages_sent"] > 20, "the flood to flow")
    node.host.socket().close()
    assert not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT), "the node waited for the flood to end"


def test_closed_local_flows_evict_no_client(net):
    node = ktap.use(Bare(net))
    server, source = ktap.use(ends.serve(node)), ModelSource(node, node.neighbour())
    source.add_session()
    source.confirm()
    sock, own = ktap.use(node.host.socket()), hornet.format_identity(node.identity)
    other = ktap.use(node.host.socket())
    other.bind(("", 8))
    # Each connect ends the flow before it.
    for _ in range(4200):
        sock.connect((own, ends.PORT))
        sock.connect((own, 8))
    assert node.nl.do("node-get")["flows"] < 300
    source.flow.send(b"still here")
    equal(server.recv(100), b"still here")


def test_user_namespace_counts_toward_its_maker(net):
    if not os.path.exists("/proc/self/ns/user"):
        ktap.skip("this kernel has no user namespaces")
    node = ktap.use(Bare(net))
    requests = node.netlink("requests")
    parent, child = map(ktap.use, socket.socketpair())

    def as_subordinate():
        os.setuid(1000)
        os.unshare(os.CLONE_NEWUSER)
        child.send(b"map me")
        child.recv(10)
        os.setuid(1)
        with hornet.socket() as sock:
            sock.connect((STRANGER, 7))
            signal.pause()

    with node.host.enter():
        pid = spawn(as_subordinate)
    assert select.select([parent], [], [], ktap.PATIENCE)[0], "the child made no user namespace"
    Path(f"/proc/{pid}/uid_map").write_text("0 1000 1\n1 100000 10\n")
    parent.send(b"go")
    equal(node.event(requests, "flow-request-ntf")["uid"], 1000)


def test_full_queues_stop_no_dialing(net):
    node = ktap.use(Bare(net))
    peer, requests = node.neighbour(), node.netlink("requests")
    requests.sock.setsockopt(socket.SOL_SOCKET, bare.SO_RCVBUFFORCE, 16 << 20)

    def keyless():
        """A link that was up, so that it outlasts its keys."""
        neighbour = node.neighbour()
        node.neighbours.remove(neighbour)
        peer.passes(neighbour, node.setup(neighbour.node_id))
        node.nl.do("link-del", node_id=neighbour.node_id)
        return neighbour

    *hoarders, wanted = (keyless() for _ in range(34))
    paths = [route(node.mint(hoarder.id)) for hoarder in hoarders]
    packets = [peer.keys.seal(path.cell()) for path in paths for _ in range(128)]
    packets.append(peer.keys.seal(node.route(wanted).cell()))
    peer.send_burst(packets)
    ktap.wait_for(lambda: node.nl.counters()["drop_link_queue"], "the queues to fill")
    ktap.wait_for(lambda: node.event(requests, "link-request-ntf")["node_id"] == wanted.node_id, "the request")


def test_routing_policy_is_not_dodged(net):
    """A node must not answer from another address when the one spoken to may not be used."""
    node = ktap.use(Bare(net))
    peer, second = node.neighbour(), node.host.ipv4.rpartition(".")[0] + ".77"
    node.host.ip(f"address add {second}/16 dev eth0")
    ktap.defer(node.host.ip, f"address del {second}/16 dev eth0")
    node.endpoint, path = (second, node.endpoint[1]), node.route(peer)
    peer.passes(peer, path.cell())

    node.host.ip(f"rule add from {second} prohibit")
    ktap.defer(node.host.ip, f"rule del from {second} prohibit")
    before = node.nl.counters()
    peer.send(path.cell())
    ktap.wait_for(lambda: node.drops(before).get("no_route"), "the cell to be refused")


ktap.main()
