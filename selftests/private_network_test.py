#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A closed network that gives its relays only to attested members."""

import hornet

from lab import authority
from lab.tpm import Tpm, measure
from lib import attested, ktap
from lib.attested import hearings, plug, trust, trust_good_image, wait_for_marks, wait_for_refusal, wait_for_warning
from lib.authorities import AnonymousCaller, Answer, Caller, MockAuthority, authority_key, consensus_of, link_secret
from lib.ktap import equal, wait_for
from lib.traffic import pair
from model.names import node_id
from model.primitives import dh

RELAYS = authority.numbered("relay", 3)
GUARDED = "/", "/v1/status", "/v1/consensus", "/v1/node/" + "00" * 16, "/v1/record/" + "00" * 32

ktap.fixture(attested.shop)


@ktap.fixture
def net(shop):
    with authority.founded("authority1", *RELAYS, "server", "client1", closed=True) as network:
        trust_good_image(network["authority1"], shop.maker)
        for name in RELAYS:
            shop.equip(network[name])
        for name, image in (("server", "server image"), ("client1", "client image")):
            shop.equip(network[name], image)
            trust(network["authority1"], "add", "image", measure(image).image)
        wait_for_marks(network["client1"], RELAYS)
        yield network


def joined(net, name):
    node = net.add(name)
    authority.join(node, authority.invite(net["authority1"], "client"))
    return node


def test_a_client_shows_no_tpm_unasked(net):
    equal(hearings(net["client1"]), [])
    Caller(net["client1"], net["authority1"], link_secret(net["client1"]))("/v1/consensus").expect()


def test_nor_on_a_forged_demand(net):
    client, founder = net["client1"], net["authority1"]
    founder.directory.stop_for_case()
    mock = ktap.use(MockAuthority(founder, key=authority_key(founder)))
    mock.reply = lambda path, caller: Answer(428, b"prove what you run\n")

    def has_doubted_twice():
        client.cli("directory", "update", "direct", check=False)
        return mock.asked.count("/v1/trust") >= 2

    wait_for(has_doubted_twice, "the client to ask for the signed list", pause=1)
    equal(hearings(client), [])


def test_a_client_that_missed_the_demand_finds_its_way_back(net):
    client, founder = net["client1"], net["authority1"]
    AnonymousCaller(client, founder)("/v1/consensus").expect()
    client.stop()
    equal(trust(founder, "require", "clients")["require"], ["relays", "clients"])
    authority.wait_for_members([net[name] for name in RELAYS], len(net.nodes) - 1)
    client.start()
    wait_for(lambda: hearings(client), "the demand", timeout=3 * ktap.PATIENCE, pause=1)
    authority.wait_for_members(net, len(net.nodes))
    wait_for(lambda: authority.answers(client, net["server"]), "pings", pause=1)
    pair(net, client="client1")


def test_an_attested_clients_programs_get_no_relay(net):
    ask = AnonymousCaller(net["client1"], net["authority1"])
    for path in GUARDED[:-1]:
        ask(path).refused(428, "prove what they run")


def test_others_get_no_relay(net, shop):
    trust(net["authority1"], "require", "clients")
    node = joined(net, "client2")
    ask = Caller(node, net["authority1"], link_secret(node))
    for path in GUARDED:
        ask(path).refused(428, "prove what they run")
    ask("/v1/trust").expect()
    wait_for_warning(node, "no TPM is named")

    tpm = ktap.use(Tpm(shop.maker))
    tpm.boot("changed image")
    plug(node, tpm)
    wait_for_refusal(node, "unknown_measurement")
    equal(consensus_of(node), None)
    assert node.identity not in authority.members(net["authority1"])

    # The same member, once it runs a good image.
    tpm.boot("good image")
    node.restart()
    wait_for(lambda: consensus_of(node), "the consensus")
    assert hornet.parse_identity(net["relay1"].identity) in ask("/v1/consensus").expect()


def test_a_revoked_client_loses_its_links_and_the_list(net):
    client = net["client1"]
    pair(net, client="client1")

    def links():
        return [link for name in RELAYS for link in net[name].json("link")
                if link.get("endpoint", "").startswith(client.ipv4 + ":") and link["state"] == "up"]

    assert links()
    trust(net["authority1"], "revoke", measure("client image").image)
    Caller(client, net["authority1"], link_secret(client))("/v1/consensus").refused(428, "prove")
    wait_for(lambda: not links(), "the relays to let go of it", pause=1)


def test_relays_are_told_of_no_unattested_server(net):
    ask = Caller(net["relay1"], net["authority1"], link_secret(net["relay1"]))
    path = f"/v1/node/{node_id(dh(link_secret(net['server']))).hex()}"
    ask(path).expect()
    trust(net["authority1"], "revoke", measure("server image").image)
    ask(path).refused(404, "no reachable node")


ktap.main(timeout=900)
