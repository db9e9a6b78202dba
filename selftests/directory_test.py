#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""An open network, from the side of its operators and users. The later cases change it for good."""

import errno
import json
import os
import subprocess
import textwrap
from pathlib import Path

from hornet import Reason

from lab import authority
from lib import ktap
from lib.ktap import equal, wait_for
from lib.networks import guards_of, peers_of, refused
from lib.nodes import process_status, warnings
from lib.traffic import MAX, NOBODY, connected, exchange, fails, pair, serving

RELAYS = authority.numbered("relay", 6)


@ktap.fixture
def net():
    with authority.founded("authority1", *RELAYS, "server", "client") as network:
        wait_until_known(network["client"], network["server"])
        yield network


def wait_until_known(client, server):
    wait_for(lambda: authority.answers(client, server), server.name, pause=1)


def authorities_of(node):
    return {seat["identity"] for seat in node.json("network")["authorities"]}


def test_a_server_is_reached_though_no_consensus_lists_it(net):
    assert net["server"].identity not in {node["identity"] for node in net["client"].json("descriptor")}
    for node in net:
        equal(len(list(Path(node.state_folder, "descriptors").iterdir())), int(node.role != "client"))
    pair(net)


def test_a_client_shows_itself_only_to_get_started(net):
    fresh = net.add("client2")
    with fresh.capture() as capture:
        authority.join(fresh, authority.invite(net["authority1"], "client"))
        authority.wait_for_relays(fresh, RELAYS)
        assert "authority1" in peers_of(net, fresh, capture)
    # Until the last packets of those connections have passed.
    wait_for(lambda: not fresh.run("ss", "-Htn", "dport", "=", ":4680").stdout, "TCP to end")
    with fresh.capture() as capture:
        before = fresh.json("directory")
        pair(net, client="client2")
        authority.wait_for_consensus(fresh, lambda node: node.json("directory")["consensus"]["time"] >
                                     before["consensus"]["time"], "a later time")
        peers = peers_of(net, fresh, capture)
    assert peers and peers <= set(guards_of(net, fresh)), peers
    updates = fresh.json("directory")["updates"]
    assert updates["anonymous"] and updates["differences"] > before["updates"]["differences"]
    equal(updates["whole"], before["updates"]["whole"])


def test_relays_are_listed_with_their_shares(net):
    listed = net["client"].json("directory", "relays")
    equal(sorted(relay["nickname"] for relay in listed), RELAYS)
    total = sum(relay["bandwidth"] for relay in listed)
    for relay in listed:
        assert abs(relay["share"] - relay["bandwidth"] / total) < 1e-9
    equal(net["client"].json("directory")["consensus"]["state"], "valid")
    for node in net:
        wait_for(lambda node=node: not warnings(node), f"{node.name}'s warnings to go")


def test_any_user_can_look_but_not_change(net):
    def as_nobody(*words):
        with net["client"].enter():
            return subprocess.run(["hornet", *words], user=NOBODY, group=NOBODY, extra_groups=[], cwd="/",
                                  capture_output=True, text=True, check=False)

    for words in ("network", "directory", "directory relays", "network invite relay"):
        result = as_nobody(*words.split())
        equal((result.returncode, result.stderr), (0, ""))
    for words in ("directory update", "service", "name register x", "revoke self", "network leave"):
        refused(as_nobody(*words.split()), "root")
    refused(net["client"].cli("network", "invite", "authority", check=False), "needs the network's key")


def test_the_authority_is_confined(net):
    node = net["authority1"]
    status = process_status(node.directory.pid)
    equal((status["Seccomp"], int(status["CapEff"], 16)), ("2", 0))
    assert int(status["Uid"].split()[0]) not in (0, os.stat(f"{node.state_folder}/daemon/keys.json").st_uid)
    refused(node.run("hornet-dir", check=False), "already running")
    refused(net["relay1"].run("hornet-dir", check=False), "no authority")


def test_tokens_as_people_paste_them(net):
    token = authority.invite(net["authority1"], "client").strip()
    node = net.add("client3")
    wrapped = textwrap.wrap(token, 60)
    for words, text in (([token], ""), ([], f"  {token}  \n"), ([], token), ([], "\n".join(wrapped) + "\n"),
                        ([], "\r\n".join(wrapped) + "\r\n"), ([], f"\ufeff{token}\n"), ([], f'"{token}"\n'),
                        ([], f"\n$ hornet network invite client\n{token}\n"), ([], f"<{token}>.\n")):
        node.cli("network", "join", *words, stdin=text)
        refused(node.cli("network", "join", token, check=False), "already in a network")
        node.cli("network", "leave")
    changed = token[:40] + ("A" if token[40] != "A" else "B") + token[41:]
    faults = {token[:-9]: "copy it again", changed: "copy it again", "": "no token", "hi": "no token"}
    for text, phrase in faults.items():
        refused(node.cli("network", "join", stdin=text, check=False), phrase)
    refused(node.cli("directory", check=False), "in no network")


def test_joining_without_an_authority_can_be_tried_again(net):
    token = authority.invite(net["authority1"], "client")
    node = net.add("client4")
    node.ip("link set eth0 down")
    refused(node.cli("network", "join", stdin=token, check=False), "no authority gave the charter", "10.1.0.2:4680")
    node.ip("link set eth0 up", f"route add default via {node.gateway4}")
    wait_for(lambda: not node.cli("network", "join", stdin=token, check=False).returncode, "the network to answer")


def test_the_folder_of_descriptors_still_works(net):
    """A server that is in no network, and known to the nodes of one by its file."""
    outsider = net.add("outsider")
    outsider.init("server")
    everyone = "".join(net[name].cli("descriptor", "export").stdout for name in RELAYS)
    outsider.cli("descriptor", "import", stdin=everyone)
    outsider.start()
    for name in (*RELAYS, "client"):
        net[name].cli("descriptor", "import", stdin=outsider.cli("descriptor", "export").stdout)
    pair(net, server="outsider")
    # One that is only in the consensus can be exported too.
    equal(net["client"].cli("descriptor", "export", "relay1").stdout, net["relay1"].cli("descriptor", "export").stdout)


def test_a_relay_that_cannot_be_reached_is_told(net):
    node = net.add("relay7")
    node.nft("table inet wall { chain i { type filter hook input priority 0; udp dport 4676 drop; }; }")
    authority.join(node, authority.invite(net["authority1"], "relay"))
    wait_for(lambda: f"no answer at {node.ipv4}:4676" in warnings(node).get("unregistered", ""), "the warning")
    node.nft("delete table inet wall")
    authority.wait_for_relays(node, [*RELAYS, "relay7"])
    wait_for(lambda: "unregistered" not in warnings(node), "the warning to go")
    node.cli("stop")
    node.role = None
    authority.wait_for_relays(net["client"], RELAYS)


def test_a_stolen_signing_key_is_withdrawn(net):
    node = next(net[name] for name in RELAYS if name not in guards_of(net, net["client"]))
    stolen = node.cli("descriptor", "export").stdout
    node.cli("revoke", "signing-key")
    authority.wait_for_relays(net["client"], set(RELAYS) - {node.name})
    net["client"].cli("descriptor", "import", stdin=stolen)
    assert node.identity not in {known["identity"] for known in net["client"].json("descriptor")}
    assert "revoked" in net["client"].cli("descriptor").stderr
    net["client"].cli("descriptor", "delete", node.identity)
    wait_for(lambda: "key renew" in warnings(node).get("revoked", ""), "the warning")
    node.cli("key", "renew")
    authority.wait_for_relays(net["client"], RELAYS)


def test_a_server_withdraws_its_own_identity(net):
    server = net.add("server2")
    authority.join(server, authority.invite(net["authority1"], "server"))
    wait_until_known(net["client"], server)
    server.cli("revoke", "self")
    authority.wait_for_consensus(net["client"], lambda node: "revoked" in node.cli(
        "ping", server.identity, "-c", 1, check=False).stderr, "the revocation")
    client = connected(net["client"], serving(server).getsockname())
    with fails(errno.EHOSTUNREACH, Reason.REVOKED):
        client.send(b"hello")
        client.recv(MAX)


def test_rule_10_a_revoked_guard_is_retired(net):
    first, *rest = guards_of(net, net["client"])
    net["authority1"].cli("revoke", first)
    RELAYS.remove(first)
    authority.wait_for_relays(net["client"], RELAYS)
    guards = guards_of(net, net["client"])
    equal((guards[:2], len(guards)), (rest, 3))
    pair(net)


def test_authorities_are_replaced_without_touching_the_clients(net):
    founder, client = net["authority1"], net["client"]
    refused(founder.cli("revoke", founder.identity, check=False), "the only authority")
    heirs = [net.add(name) for name in ("authority2", "authority3")]
    tokens = [authority.invite(founder, "authority") for _ in heirs]
    for heir, token in zip(heirs, tokens, strict=True):
        authority.join(heir, token)
    refused(net.add("authority4").cli("network", "join", stdin=tokens[0], check=False), "already taken")
    for name in ("client", "server", *RELAYS):
        authority.wait_for_consensus(net[name], lambda node: len(authorities_of(node)) == 3, "three authorities")
    equal(authority.listed(client), set(RELAYS))
    authority.wait_until_answered(client, heirs)

    # The network's key has been kept elsewhere.
    key = Path(founder.state_folder, "network-secret.json")
    heirs[0].cli("revoke", founder.identity, "secret", key)
    founder.cli("stop")
    founder.role = None
    authority.wait_for_consensus(client, lambda node: authorities_of(node) == {heir.identity for heir in heirs},
                                 "only the heirs")
    assert client.json("directory")["updates"]["anonymous"]
    client.restart()
    wait_until_known(client, net["server"])
    exchange(*pair(net))

    heirs[1].cli("network", "set", "period", 9, "secret", key)
    authority.wait_for_consensus(client, lambda node: node.json("network")["period"] == 9, "the new period")
    equal(json.loads(heirs[0].run("curl", "-qs", "--noproxy", "*", "127.0.0.1:4680/v1/status").stdout)["period"], 9)


ktap.main()
