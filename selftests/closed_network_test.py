#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A network whose relays and authorities answer only its members."""

import errno

import hornet
from hornet import Reason

from lab import PORT, authority
from lib import ktap
from lib.ktap import equal, wait_for
from lib.networks import add_service, hidden_pair, refused
from lib.nodes import DAY
from lib.traffic import MAX, connected, dump, fails, pair, serving

RELAYS = authority.numbered("relay", 3)


@ktap.fixture
def net():
    with authority.founded("authority1", *RELAYS, "server", "client1", "client2", closed=True) as network:
        client, server = network["client1"], network["server"]
        wait_for(lambda: authority.answers(client, server),
                 "the server", pause=1)
        yield network


def get(node, url):
    return node.run("curl", "-qs", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", url).stdout


def test_members_reach_servers_and_services(net):
    pair(net, client="client1")
    hidden_pair(net["client1"], net["client2"], add_service(net["client2"], "inside"))
    equal(authority.members(net["client1"]), {node.identity for node in net})


def test_the_authority_answers_no_stranger(net):
    stranger, host = net.add("stranger1"), net["authority1"]
    for path in ("/", "/v1/status", "/v1/charter", "/v1/consensus", "/v1/node/" + "00" * 16):
        equal((path, get(stranger, f"http://{host.ipv4}:4680{path}")), (path, "403"))
    equal(get(host, "http://127.0.0.1:4680/"), "200")


def test_the_consensus_is_not_readable_on_the_way(net):
    node = net.add("client3")
    with node.capture() as capture:
        authority.join(node, authority.invite(net["authority1"], "client"))
        authority.wait_for_relays(node, RELAYS)
        assert capture.contains(b"GET /v1/consensus") and capture.contains(b"200 OK")
        assert not any(capture.contains(hornet.parse_identity(net[name].identity)) for name in RELAYS)


def test_relays_answer_no_stranger(net):
    """Not even one who has been given every descriptor."""
    stranger = net.add("stranger2")
    stranger.init("client")
    for name in (*RELAYS, "server"):
        stranger.cli("descriptor", "import", stdin=net[name].cli("descriptor", "export").stdout)
    stranger.configure("client", guards="relay1")
    stranger.start()
    with stranger.capture() as capture:
        client = connected(stranger, serving(net["server"]).getsockname())
        with fails(errno.ENETUNREACH, Reason.NO_GUARD):
            client.send(b"let me in")
            client.recv(MAX)
        packets = [packet for packet in capture.udp() if PORT in (packet.source_port, packet.destination_port)]
    assert packets and all(packet.outgoing for packet in packets)


def test_an_invitation_admits_one_node(net):
    token = authority.invite(net["authority1"], "client")
    first, second = net.add("client4"), net.add("client5")
    first.cli("network", "join", stdin=token)
    refused(second.cli("network", "join", stdin=token, check=False), "already been used")
    first.cli("network", "leave")
    first.cli("network", "join", stdin=token)

    withdrawn = authority.invite(net["authority1"], "client").strip()
    net["authority1"].cli("revoke", withdrawn)
    refused(second.cli("network", "join", withdrawn, check=False), "revoked")
    refused(net["client1"].cli("network", "invite", "client", check=False), "needs the network's key")


def test_an_invitation_runs_out(net):
    # The command dates it by the clock of the node that it runs on.
    host = net["client1"]
    host.step_clock(-2 * DAY)
    try:
        token = host.cli("network", "invite", "client", "days", 1, "secret",
                         f"{net['authority1'].state_folder}/network-secret.json").stdout
    finally:
        host.step_clock(2 * DAY)
    refused(net.add("client6").cli("network", "join", stdin=token, check=False), "has run out")


def test_a_client_cannot_make_itself_a_relay(net):
    node = net.add("relay4")
    node.cli("init", "relay")
    node.cli("network", "join", stdin=authority.invite(net["authority1"], "client"))
    node.start()
    wait_for(lambda: any("invited only as client" in warning["text"] for warning in node.json("status")["warnings"]),
             "the refusal")


def test_a_revoked_member_is_shut_out(net):
    node = net["client2"]
    pair(net, client="client2")
    address = bytes(map(int, node.ipv4.split(".")))

    def links():
        return [link for name in RELAYS for link in dump(net[name], "link-get")
                if link["state"] == "up" and address in link["endpoint"]]

    assert links()
    net["authority1"].cli("revoke", node.identity)
    # Each relay hears of it in its own time, and one that has not may become the next guard.
    wait_for(lambda: all(node.identity not in authority.members(net[name]) for name in RELAYS),
             "every relay to hear of it")
    wait_for(lambda: not links(), "its links to end")
    refused(node.cli("directory", "update", "direct", check=False), "answers only its members")
    assert not authority.answers(node, net["server"])
    pair(net, client="client1")


ktap.main()
