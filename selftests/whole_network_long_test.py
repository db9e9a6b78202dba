#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The lab "network": three authorities, twelve relays, two clients and a hidden service."""

import os
import random
import time

from lab import authority, services
from lib import ktap
from lib.ktap import equal, wait_for
from lib.networks import guards_of, hidden_pair, kill_node, peers_of, revive_node, service_state
from lib.nodes import DAY, HOUR, move_clocks, warnings
from lib.traffic import exchange, recover

RELAYS = authority.numbered("relay", 12)
HIDDEN = "client1", "client2", "service"


@ktap.fixture
def net():
    with authority.network() as network:
        yield network


def address_of(net):
    return service_state(net["service"], "web")["identity"]


def fetch(client, name):
    with services.command(client, "forward", 0, f"{name}:80") as entry:
        return client.run("curl", "-qfsS", "--noproxy", "*", f"http://127.0.0.1:{entry.port}/", check=False).stdout


def serves(net):
    """A new page, which both clients can fetch by name."""
    with services.nginx(net["service"], 8080) as folder:
        text = os.urandom(8).hex()
        (folder / "index.html").write_text(text)
        for name in ("client1", "client2"):
            wait_for(lambda name=name: not net[name].cli("name", "resolve", "web", check=False).returncode and
                     fetch(net[name], "web.anon") == text, f"{name}'s page", timeout=300)


def consensus_time(node):
    return node.json("directory")["consensus"]["time"]


def sees_a_new_consensus(node):
    before = consensus_time(node)
    authority.wait_for_consensus(node, lambda node: consensus_time(node) > before + authority.PERIOD, "a later time")


def test_clients_and_the_service_talk_only_to_their_guards(net):
    for name in HIDDEN:
        wait_for(lambda name=name: not net[name].run("ss", "-Htn", "dport", "=", ":4680").stdout, "TCP to end")
    # The router sees every packet of the lab.
    captures = {name: ktap.use(net.router.capture(name)) for name in HIDDEN}
    serves(net)
    hidden_pair(net["client1"], net["service"], address_of(net))
    net["client2"].cli("ping", net["authority2"].identity, "-c", 2)
    for name in HIDDEN:
        sees_a_new_consensus(net[name])
    for name, capture in captures.items():
        peers = peers_of(net, net[name], capture)
        assert peers and peers <= set(guards_of(net, net[name])), (name, peers)
    net["client1"].cli("directory", "update", "direct")
    assert any(name.startswith("authority") for name in peers_of(net, net["client1"], captures["client1"]))


def test_all_goes_on_with_one_authority_dead(net):
    kill_node(net["authority1"])
    try:
        sees_a_new_consensus(net["client1"])
        signers = [seat["signed"] for seat in net["client1"].json("directory")["consensus"]["authorities"]]
        equal(signers, [False, True, True])
        for name in HIDDEN:
            net[name].restart()
        net["service"].cli("name", "register", "second", "service", "web")
        equal(net["client1"].cli("name", "resolve", "second").stdout.strip(), address_of(net))
        serves(net)
    finally:
        revive_node(net["authority1"])
    wait_for(lambda: all(seat["signed"] for seat in authority.status(net["authority1"])["round"]["authorities"]),
             "all three to sign again")


def test_flows_recover_with_half_the_relays_killed(net):
    client, server = hidden_pair(net["client1"], net["service"], address_of(net))
    # Rule 10 lets no outage draw a new guard, so each keeps its last one.
    spared = {guards_of(net, net[name])[-1] for name in HIDDEN}
    victims = random.sample(sorted(set(RELAYS) - spared), len(RELAYS) // 2)
    began = time.monotonic()
    for name in victims:
        kill_node(net[name])

    def recovered():
        try:
            return recover(client, server)
        except OSError as error:
            ktap.note(f"after {time.monotonic() - began:.0f} s: {error}")

    try:
        wait_for(recovered, "the flow", timeout=300)
        ktap.note(f"the flow recovered in {time.monotonic() - began:.0f} s")
        serves(net)
        for name in HIDDEN:
            authority.wait_for_relays(net[name], set(RELAYS) - set(victims))
        exchange(*hidden_pair(net["client2"], net["service"], address_of(net), port=8))
    finally:
        for name in victims:
            revive_node(net[name])
    for name in HIDDEN:
        authority.wait_for_relays(net[name], RELAYS)


def test_months_pass(net):
    """Descriptors, onion keys and blinded keys all change. A name lasts only while it is renewed."""
    rival = net["client2"]
    rival.cli("name", "register", "lapsed")
    names = os.path.join(rival.state_folder, "daemon", "names.json")
    os.unlink(names)
    rival.cli("reload")
    for _ in range(5):
        move_clocks(net, advance=19 * DAY + 5 * HOUR)
        for name in HIDDEN:
            authority.wait_for_consensus(net[name], lambda node: node.json("directory")["consensus"]["state"] == "valid"
                                         and authority.listed(node) == set(RELAYS), "the relays again")
        # The first renewal after the jump may have found no consensus.
        move_clocks(net, advance=2 * HOUR)
        serves(net)
        wait_for(lambda: "names" not in warnings(net["service"]), "the renewal", timeout=300)
    assert "nobody has the name" in net["client1"].cli("name", "resolve", "lapsed", check=False).stderr
    net["client1"].cli("name", "register", "lapsed")


ktap.main(timeout=1500)
