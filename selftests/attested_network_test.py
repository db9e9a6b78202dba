#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A network in which some relays and authorities prove what they run. The cases build on each other."""

import errno
import json
import socket
from pathlib import Path

import hornet
from hornet import Reason

from lab import authority, internet
from lab.tpm import measure
from lib import attested, ktap
from lib.attested import (
    GOOD,
    marked,
    plug,
    relay_status,
    trust,
    trust_good_image,
    vendor,
    wait_for_marks,
    wait_for_refusal,
    wait_for_warning,
)
from lib.authorities import Caller, compose, consensus_of, link_secret
from lib.ktap import equal, wait_for
from lib.networks import add_service, guards_of, hidden_pair, names_of, peers_of, refused, service_state
from lib.nodes import all_paths, warnings
from lib.traffic import MAX, events, exchange, fails, opened, pair, relays, serving, sessions
from model.listing import Kind

AUTHORITIES, RELAYS = authority.numbered("authority", 3), authority.numbered("relay", 5)
ATTESTED = RELAYS[:3]
LIFETIME, CHALLENGE_LIFETIME = 2 * 3600, 120
# What an address block may ask at once, of ordinary things.
BURST = 200
FIRST_WEIGHT = 100
EXIT_PORT = 4682

ktap.fixture(attested.shop)


@ktap.fixture
def net(shop):
    """relay3 runs another good image, and relay4 a changed one. relay5 and authority3 have no TPM."""
    with authority.founded(*AUTHORITIES, *RELAYS, "server", "client") as network:
        trust_good_image(network["authority1"], shop.maker)
        trust(network["authority1"], "add", "image", measure("older image").image, "name", "older")
        for name in ("authority1", "authority2", "relay1", "relay2"):
            shop.equip(network[name])
        shop.equip(network["relay3"], "older image")
        shop.equip(network["relay4"], "changed image")
        wait_for_marks(network["client"], ATTESTED)
        yield network


def control(node, command, data=None):
    """Bytes from a node's hornetd, as root."""
    request = {"version": 1, "command": command} | ({"argument": {"bytes": data.hex()}} if data else {})
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as sock:
        sock.connect(f"/run/hornet/netns/{node.netns}/control")
        sock.send(json.dumps(request).encode())
        return bytes.fromhex(json.loads(sock.recv(65536))["result"]["bytes"])


def caller(net, name):
    return Caller(net[name], net["authority1"], link_secret(net[name]))


def evidence_of(net, prover, asker):
    return control(net[prover], "prove", caller(net, asker)("/v1/challenge", control(net[prover], "offer")).expect())


def configured(client, **settings):
    client.configure("client", **settings)
    client.cli("reload")
    ktap.defer(client.cli, "reload")
    ktap.defer(client.configure, "client", **dict.fromkeys(settings))


def relays_used(net, flows):
    used = set()
    for _ in range(flows):
        _, server = pair(net)
        used |= {name for paths in all_paths(net, server) for path in paths for name in path}
    return used


def client_stream(client, exit_relay):
    with client.enter():
        return hornet.create_connection((exit_relay.identity, EXIT_PORT), ktap.PATIENCE)


def weight_of(node, name):
    return next(relay["bandwidth"] for relay in node.json("directory", "relays") if relay["nickname"] == name)


def test_a_relay_weighs_no_more_than_it_has_carried(net):
    """They were measured before they had TPMs, and have carried next to nothing since."""
    client, relay = net["client"], net["relay1"]
    capped = weight_of(client, "relay1")
    assert capped <= max(FIRST_WEIGHT, 4 * relay.json("attest")["carried"])
    if min(relay_status(net[name], relay)["bandwidth"] for name in AUTHORITIES) <= capped:
        ktap.skip("this machine relays too slowly for the cap to matter")

    server, sock = serving(net["server"]), opened(client)
    sock.set_path([relay.identity])
    sock.connect(server.getsockname())

    def has_grown(node):
        for _ in range(20):
            exchange(sock, server, bytes(10000))
        return weight_of(node, "relay1") > capped

    authority.wait_for_consensus(client, has_grown, "more weight")
    reported = max(relay_status(net[name], relay)["carried"] for name in AUTHORITIES)
    assert capped / 4 < reported <= relay.json("attest")["carried"]


def test_the_consensus_marks_them(net, shop):
    equal(authority.listed(net["client"]), set(RELAYS))
    marks = [entry.value[32:].hex() for (kind, _), entry in consensus_of(net["client"]).entries.items()
             if kind == Kind.ATTESTED]
    equal(sorted(marks), sorted([measure(GOOD).image] * 4 + [measure("older image").image]))

    shown = net["relay1"].json("attest")
    equal((shown["tpm"], shown["firmware"], shown["measurement"]), (shop.tpms["relay1"].id, *measure(GOOD)))
    equal([hearing["attested"] for hearing in shown["authorities"]], [True] * 3)
    equal(net["relay1"].cli("attest").stdout.count("attested until"), 3)
    assert "unattested" not in warnings(net["relay1"]) | warnings(net["relay5"])
    refused(net["relay5"].cli("attest", check=False), "no TPM is named")
    assert b"Carried kB/s" in caller(net, "relay5")("/").expect()


def test_a_changed_image_is_refused_by_name(net):
    wait_for_refusal(net["relay4"], "unknown_measurement")
    assert relay_status(net["authority2"], net["relay4"])["refusal"].startswith("unknown_measurement: ")
    assert "unknown_measurement" in net["relay4"].cli("attest").stdout
    result = net["relay4"].cli("attest", "verify", "self", check=False)
    assert result.returncode == 1 and measure("changed image").image in result.stdout, result
    assert "runs good" in net["relay1"].cli("attest", "verify", "self").stdout


def test_a_replayed_quote_is_refused_by_name(net):
    evidence = evidence_of(net, "relay1", "relay1")
    caller(net, "relay1")("/v1/evidence", evidence).expect(200, "attested")
    caller(net, "relay1")("/v1/evidence", evidence).refused(403, "replayed: ")
    assert relay_status(net["authority1"], net["relay1"])["attested"]


def test_another_nodes_quote_is_refused_by_name(net):
    caller(net, "relay5")("/v1/evidence", evidence_of(net, "relay2", "relay5")).refused(403, "other_node: ")
    assert not relay_status(net["authority1"], net["relay5"])["attested"]


def test_strangers_and_junk_are_refused(net):
    caller(net, "client")("/v1/challenge", control(net["relay1"], "offer")).refused(404, "descriptor")
    caller(net, "relay2")("/v1/evidence", b"\1\1junk").refused(403, "malformed: ")
    wait_for(lambda: caller(net, "relay2")("/v1/proof", b"\1\1junk").status == 422, "a refusal", pause=0.2)


def test_an_unknown_endorsement_key_is_refused_by_name(net):
    ktap.defer(plug, net["relay5"], None)
    ktap.use(vendor("Other")).equip(net["relay5"])
    wait_for_refusal(net["relay5"], "unknown_endorsement")


def test_one_tpm_vouches_for_one_relay(net, shop):
    ktap.defer(plug, net["relay5"], None)
    plug(net["relay5"], shop.tpms["relay2"])
    wait_for_refusal(net["relay5"], "tpm_in_use")
    equal([relay_status(net["authority1"], net[name])["attested"] for name in ("relay2", "relay5")], [True, False])


def test_a_missing_tpm_only_warns(net):
    relay = net["relay5"]
    ktap.defer(plug, relay, None)
    relay.configure("node", tpm="device:/dev/no-such-tpm")
    refused(relay.cli("reload", check=False), "needs a restart")
    relay.restart()
    wait_for_warning(relay, "no-such-tpm")


def test_a_client_checks_authorities_without_showing_itself(net):
    client = net["client"]
    with client.capture() as capture:
        result = client.cli("-j", "attest", "verify", check=False)
        assert peers_of(net, client, capture) <= set(RELAYS)
    found = {entry["identity"]: entry.get("image", entry.get("refusal")) for entry in json.loads(result.stdout)}
    equal([found[net[name].identity] for name in AUTHORITIES], ["good", "good", "no_evidence"])
    equal(result.returncode, 1)
    with client.capture() as capture:
        assert "is attested" in client.cli("attest", "verify", "authority2", "direct").stdout
        assert "authority2" in peers_of(net, client, capture)
    refused(client.cli("attest", "verify", "relay1", check=False), "is no authority")


def test_a_caller_may_hang_up_before_its_proof(net):
    asker = caller(net, "relay5")
    for _ in range(3):
        with asker.connect() as sock:
            sock.sendall(compose("/v1/proof", b"junk"))
    net["relay4"].cli("attest", "verify", "authority1")


def test_proofs_use_up_an_address_blocks_turns(net):
    ask = caller(net, "relay5")
    assert any(ask("/v1/proof", b"junk").status == 429 for _ in range(BURST // 2))
    caller(net, "relay2")("/v1/trust").expect()
    wait_for(lambda: ask("/v1/trust").status == 200, "another turn", pause=1)


def attempt(net, *names, length=0):
    """Send a message along these relays, or else so many."""
    sock, server = opened(net["client"]), serving(net["server"])
    if names:
        sock.set_path([net[name].identity for name in names])
    sock.set_path_length(length)
    sock.connect(server.getsockname())
    sock.send(b"hello")
    wait_for(lambda: events(sock, timeout=0) or events(server, timeout=0), "the message or an error")
    equal((sock if events(sock, timeout=0) else server).recv(MAX), b"hello")


def test_clients_ignore_prefer_or_require(net):
    client = net["client"]
    assert relays_used(net, 3) - set(ATTESTED)
    configured(client, attested="require")
    equal(relays_used(net, 5), set(ATTESTED))
    equal(set(guards_of(net, client)), set(ATTESTED))
    with fails(errno.ENETUNREACH, Reason.BAD_PATH):
        attempt(net, "relay5")
    with fails(errno.ENETUNREACH, Reason.NO_RELAYS):
        attempt(net, length=4)

    configured(client, attested="prefer")
    equal(relays_used(net, 5), set(ATTESTED))
    configured(client, path_length=4)
    assert relays_used(net, 1) > set(ATTESTED)


def test_require_covers_points(net):
    host, client = net["server"], net["client"]
    address = add_service(host, "hidden")

    def points():
        return set(names_of(net, (point["identity"] for point in service_state(host, "hidden")["points"])))

    # Three of the five relays are drawn, and the attested ones may be those.
    while wait_for(lambda: len(points()) == 3 and points(), "all points") == set(ATTESTED):
        host.cli("service", "delete", "hidden")
        address = add_service(host, "hidden")
    configured(client, attested="require")
    for port in range(7, 17):
        _, far = hidden_pair(client, host, address, port)
        assert {relays(net, session["point_identity"])[0] for session in sessions(client, far)} <= set(ATTESTED)
    configured(host, attested="require")
    wait_for(lambda: points() <= set(ATTESTED), "attested points", pause=0.5)


def test_require_ends_the_use_of_an_exit(net):
    client, relay = net["client"], net["relay5"]
    relay.stop()
    internet.make_exit(relay)
    relay.start()
    internet.wait_for_exits(client, ["relay5"])
    ktap.use(client_stream(client, relay))
    configured(client, attested="require")
    with fails(errno.ENETUNREACH, Reason.BAD_PATH):
        client_stream(client, relay)


def test_short_and_looping_paths_can_be_forbidden(net):
    client = net["client"]
    attempt(net, "relay1", "relay2")
    configured(client, shortest_path=3)
    with fails(errno.ENETUNREACH, Reason.BAD_PATH):
        attempt(net, "relay1", "relay2")
    with fails(errno.ENETUNREACH, Reason.BAD_PATH):
        attempt(net, length=2)
    with ktap.raises(errno.EINVAL):
        attempt(net, "relay1", "relay2", "relay1")
    attempt(net, *ATTESTED)
    client.configure("client", path_length=2)
    ktap.defer(client.configure, "client", path_length=None)
    refused(client.cli("reload", check=False), "shortest-path")


def test_only_the_networks_key_changes_the_trust_list(net):
    founder, ask = net["authority1"], caller(net, "relay5")
    old = ask("/v1/trust").expect()
    changed = trust(founder, "add", "firmware", measure(GOOD).firmware, "name", "lab")
    equal([(item["kind"], item["name"]) for item in changed["items"]],
          [("maker", "/CN=Lab TPM root"), ("image", "good"), ("image", "older"), ("firmware", "lab")])
    ask("/v1/trust", old).refused(409, "already here")
    ask("/v1/trust", old[:7] + b"\x63" + old[8:]).refused(403, "signature")
    refused(net["relay1"].cli("attest", "trust", "require", "relays", check=False), "network's key")
    for words, phrase in (
        (("require", "clients"), "closed network"),
        (("add", "maker", founder.config_file), "no PEM certificate"),
        (("add", "image", founder.config_file), "neither 64"),
        (("remove", "00" * 32), "no such item"),
        (("revoke", measure(GOOD).firmware), "only firmware"),
    ):
        refused(founder.cli("attest", "trust", *words, check=False), phrase)
    equal(trust(founder), changed)


def test_an_authority_keeps_it_all_and_catches_up(net):
    host = net["authority3"]
    host.directory.stop()
    serial = trust(net["authority1"], "remove", measure(GOOD).firmware)["serial"]
    host.directory.start()
    assert relay_status(host, net["relay1"])["attested"]
    ask = Caller(net["relay5"], host)
    wait_for(lambda: int.from_bytes(ask("/v1/trust").expect()[4:8]) == serial, "the new list", pause=0.5)


def test_a_revoked_measurement_is_refused_by_name(net):
    founder, file = net["authority1"], Path(net.folder, "older.json")
    file.write_text(json.dumps({"version": 1, "measurement": measure("older image").image}))
    trust(founder, "revoke", file)
    assert relay_status(founder, net["relay3"])["refusal"].startswith("revoked_measurement: ")
    wait_for_marks(net["relay3"], ["relay1", "relay2"])
    wait_for_refusal(net["relay3"], "revoked_measurement")
    refused(founder.cli("attest", "trust", "add", "image", file, check=False), "is revoked")


def test_unattested_relays_and_authorities_can_be_shut_out(net):
    founder = net["authority1"]
    trust(founder, "require", "relays", "authorities")
    authority.wait_for_relays(founder, ["relay1", "relay2"])
    wait_for_warning(net["relay5"], "only attested relays", "unregistered")

    def votes():
        return {seat["identity"]: seat["voted"] for seat in authority.status(founder)["round"]["authorities"]}

    counted = {net[name].identity: name != "authority3" for name in AUTHORITIES}
    wait_for(lambda: votes() == counted, "two votes", pause=0.5)
    trust(founder, "require", "none")
    authority.wait_for_relays(founder, RELAYS)


def test_a_tpm_that_hangs_is_asked_again(net, shop):
    def troubles():
        return {hearing.get("trouble") for hearing in net["relay1"].json("attest")["authorities"]}

    def gives_up():
        net.advance_clocks(CHALLENGE_LIFETIME)
        return "the TPM does not answer" in troubles()

    with shop.tpms["relay1"].hanging():
        net.advance_clocks(LIFETIME // 2)
        wait_for(gives_up, "the relay to give up", pause=1)
    wait_for(lambda: troubles() == {None}, "new attestations", timeout=3 * ktap.PATIENCE, pause=1)
    wait_for_marks(net["authority1"], ["relay1", "relay2"])


def test_attestation_expires_and_is_repeated(net, shop):
    founder = net["authority1"]
    equal(marked(founder), {"relay1", "relay2"})
    shop.tpms["relay2"].stop()
    net.advance_clocks(LIFETIME + 60)
    wait_for_marks(founder, ["relay1"])
    wait_for_warning(net["relay2"], "TPM")


ktap.main(timeout=900)
