#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""hornetd's part in a stream: who takes circuits, the choice of a path, and the settings."""

import errno
import select
import socket

from hornet import Reason

import lab
from lab.topologies import lone
from lib import ktap
from lib.calls import caller, joined, listening
from lib.ktap import equal
from lib.nodes import settle, warnings
from lib.traffic import ask, dump, events, fails, pair, paused, relays, sessions


@ktap.fixture
def net():
    with lab.line3(start=False) as network:
        network["client"].configure("client", path_length=2)
        network.start()
        yield network


def change(net, name, section, **settings):
    """Until the case ends."""

    def apply(values):
        net[name].configure(section, **values)
        settle(net[name])
        settle(net["client"])

    ktap.defer(apply, {key: "relay1" if key == "guards" else None for key in settings})
    apply(settings)


def path_of_new_stream(net):
    port = joined(net)[0].getpeername()[1]
    [path] = [entry["path"] for entry in dump(net["client"], "circuit-get") if entry.get("port") == port]
    return relays(net, path)


def refused(net, code, reason, *path):
    with fails(code, reason):
        caller(net, *path).connect(listening(net["server"]).getsockname())


def test_destination_without_streams(net):
    change(net, "server", "node", streams="no")
    equal(net["client"].json("descriptor", "show", "server")["streams"], False)
    refused(net, errno.ECONNREFUSED, Reason.NO_STREAMS)
    pair(net)


def test_relays_without_streams_are_left_out(net):
    change(net, "relay2", "node", streams="no")
    equal([path_of_new_stream(net) for _ in range(10)], [["relay1", "relay3"]] * 10)
    refused(net, errno.ENETUNREACH, Reason.BAD_PATH, "relay1", "relay2")
    change(net, "relay3", "node", streams="no")
    refused(net, errno.ENETUNREACH, Reason.NO_RELAYS)
    pair(net)


def test_only_a_guard_is_the_first_relay(net):
    change(net, "relay1", "node", streams="no")
    refused(net, errno.ENETUNREACH, Reason.NO_RELAYS)
    change(net, "client", "client", guards="relay1 relay3")
    equal([path_of_new_stream(net) for _ in range(4)], [["relay3", "relay2"]] * 4)
    [session] = sessions(net["client"], pair(net)[1])
    equal(relays(net, session["forward_path"])[0], "relay1")


def test_failed_circuit_leads_to_another_path():
    """relay2 passes setups, but its TCP port is closed."""
    net = ktap.use(lab.line3(start=False))
    net["client"].configure("client", path_length=2)
    net.start()
    net["relay2"].nft(
        f"table inet t {{ chain in {{ type filter hook input priority 0; "
        f"tcp dport {lab.PORT} counter reject with tcp reset; }}; }}"
    )

    def was_tried():
        equal(path_of_new_stream(net), ["relay1", "relay3"])
        return "packets 0 " not in net["relay2"].nft("list ruleset")

    ktap.wait_for(was_tried, "a path through relay2")


def test_unanswered_connects_do_not_hold_up_others():
    """More of them than hornetd lets a user try at a time."""
    net = ktap.use(lab.star(2, start=False))
    net["client"].configure("client", path_length=1)
    net["relay2"].configure("node", roles="relay server")
    net.start()
    joined(net)
    address, stuck = listening(net["server"]).getsockname(), [caller(net) for _ in range(40)]
    with paused(net["server"]):
        for sock in stuck:
            sock.setblocking(False)
            equal(sock.connect_ex(address), errno.EINPROGRESS)
        caller(net).connect(listening(net["relay2"]).getsockname())
        equal([sock for sock in stuck if events(sock, select.POLLOUT, 0)], [])


def test_taken_tcp_port_costs_only_streams():
    node = ktap.use(lab.Lab("relay"))["relay"]
    node.init("relay")
    with node.enter():
        first, second = (ktap.use(socket.create_server(("", port))) for port in (lab.PORT, 5000))
    node.start()
    assert f"TCP port {lab.PORT} is taken" in warnings(node)["streams"]
    equal(node.json("descriptor", "show")["streams"], False)
    first.close()
    settle(node)
    equal((node.json("descriptor", "show")["streams"], warnings(node)), (True, {}))

    node.configure("node", port=5000)
    settle(node)
    equal((node.json("status")["port"], node.json("descriptor", "show")["streams"]), (5000, False))
    second.close()
    ktap.wait_for(lambda: node.json("descriptor", "show")["streams"], "hornetd to try again")


def test_limits_reach_the_kernel_and_go_back():
    node = lone("client")
    limits = {
        "max_circuits": 99, "neighbour_circuits": 9, "dedicated_circuits": 0, "circuit_memory": 5, "neighbour_memory": 7
    }
    bare = ktap.use(lab.Lab("bare"))["bare"]
    ask(bare, "node-set")
    defaults = {name: ask(bare, "node-get")[name] for name in limits}
    for values, expected in ((limits, limits), (dict.fromkeys(limits), defaults)):
        node.configure("node", **values)
        settle(node)
        equal({name: ask(node, "node-get")[name] for name in limits}, expected)
    equal(ask(node, "node-get")["streams"], 0)


ktap.main()
