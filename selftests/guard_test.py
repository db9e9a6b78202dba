#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Rule 10: guards and paths, for a client that draws its own guards. The last cases let months pass."""

import errno
import json
import signal
from contextlib import contextmanager
from pathlib import Path

import hornet
from hornet import Reason

import lab
from lab.bare import flip
from lab.visitor import visitor
from lib import ktap
from lib.ktap import equal
from lib.nodes import DAY, all_paths, descriptor_file, move_clocks, now, settle, state_file, stored
from lib.traffic import exchange, fails, opened, pair, recover, serving, sessions
from model.descriptor import RELAY
from model.layers import CellType

RELAYS = [f"relay{number + 1}" for number in range(hornet.HORNET_MAX_RELAYS)]


@ktap.fixture
def net():
    with lab.star(len(RELAYS), start=False) as network:
        network["client"].configure("client", guards=None)
        for name in RELAYS:
            network[name].configure("node", roles="relay server")
        network.start()
        with network["server"].socket() as server, network["client"].socket() as client:
            server.bind(("", 1))
            client.connect((network["server"].identity, 1))
            exchange(client, server)
        yield network


def guards(net, state=None):
    names = {node.identity: node.name for node in net if node.role}
    return [names[guard["identity"]] for guard in net["client"].json("guard") if state in (None, guard["state"])]


def sample(net, count, destination="server", length=3):
    """The paths of some new sessions, each of which has carried a message both ways."""
    server = serving(net[destination])
    clients = [opened(net["client"]) for _ in range(count)]
    for client in clients:
        client.set_path_length(length)
        client.connect(server.getsockname())
        exchange(client, server)
    paths = all_paths(net, server)
    for sock in (*clients, server):
        sock.close()
    assert len(paths) >= count
    for there, back in paths:
        equal([len(there), len(set(there)), len(back), len(set(back))], [length] * 4)
    return paths


def ends(paths):
    """The relays that were next to the client."""
    return {name for there, back in paths for name in (there[0], back[-1])}


def both_ways(paths):
    return [set(path) for pair_of_paths in paths for path in pair_of_paths]


def cut_off(net, *names):
    """The router loses what is sent to these hosts, and no longer what is sent to others."""
    rules = "".join(f"oifname {name} drop; " for name in names)
    chain = f"chain forward {{ type filter hook forward priority 0; {rules}}}"
    net.router.nft(f"flush ruleset; table inet cut {{ {chain}; }}")


@contextmanager
def related(net, names, settings):
    for name in names:
        net[name].configure("node", **settings(net[name]))
        settle(net[name])
    settle(net["client"])
    try:
        yield
    finally:
        for name in names:
            net[name].configure("node", family=None, address=net[name].ipv4)
            settle(net[name])
        settle(net["client"])


def test_rule_10_guard_is_first_there_and_last_back(net):
    drawn = guards(net)
    equal(len(drawn), 3)
    equal(ends(sample(net, 12)), {drawn[0]})
    equal(ends(sample(net, 2, length=1)), {drawn[0]})


def test_rule_10_guard_is_kept_across_restarts(net):
    drawn = guards(net)
    for end in (net["client"].stop, lambda: net["client"].stop(signal.SIGKILL), lambda: net["client"].cli("stop")):
        end()
        net["client"].start()
        equal(ends(sample(net, 2)), {drawn[0]})
        equal(guards(net), drawn)


def test_rule_10_way_back_is_chosen_separately(net):
    # Each of 20 ways back is as likely, so chance alone fails this once in 10^13 runs.
    assert any(back != there[::-1] for there, back in sample(net, 10))


def test_rule_10_no_two_relays_of_a_family(net):
    guard = guards(net)[0]
    *others, outsider = [name for name in RELAYS if name != guard]
    with related(net, others, lambda _: {"family": "acme"}):
        for path in both_ways(sample(net, 8)):
            assert outsider in path, path
        # With no choice, a path of related relays is better than a short one.
        sample(net, 1, length=len(RELAYS))


def test_rule_10_no_two_relays_of_a_network(net):
    guard = guards(net)[0]
    near4, near6, *others = [name for name in RELAYS if name != guard]

    def addresses(node):
        second4 = [f"10.200.{node.number}.2"] * (node.name != near6)
        second6 = [f"[fd00:200:{node.number}::2]"] * (node.name != near4)
        return {"address": [node.ipv4, *second4, *second6]}

    with related(net, [guard, near4, near6], addresses):
        for path in both_ways(sample(net, 10)):
            assert path <= {guard, *others}, path


def test_rule_10_destination_counts_for_nothing(net):
    guard, spare, _ = guards(net)
    equal(ends(sample(net, 4, guard)), {guard})
    with related(net, [guard, spare], lambda _: {"family": "acme"}):
        equal(ends(sample(net, 2, spare)), {guard})

    # A path of all the relays has the destination on it, and so have two in five of the ordinary ones.
    equal(ends(sample(net, 1, spare, len(RELAYS))), {guard})
    ktap.wait_for(lambda: any(spare in there for there, _ in sample(net, 2, spare)), "a path through the destination")


def test_destination_may_be_its_own_last_relay(net):
    for path in (["relay1"], ["relay2", "relay1"]):
        server, client = serving(net["relay1"]), opened(net["client"])
        client.set_path(net[name].identity for name in path)
        client.connect(server.getsockname())
        exchange(client, server)


def test_rule_10_next_guard_only_while_the_first_is_unreachable(net):
    first, second, _ = drawn = guards(net)
    client, server = pair(net)
    peer = exchange(client, server)
    ktap.defer(cut_off, net)
    cut_off(net, first)
    equal(recover(client, server), peer)
    equal((guards(net, "unreachable"), guards(net, "current")), ([first], [second]))
    assert second in ends(all_paths(net, server)) <= {first, second}

    cut_off(net)
    ktap.wait_for(lambda: guards(net, "current") == [first], "the first guard to be used again")
    equal(ends(sample(net, 2)), {first})
    equal(guards(net), drawn)


def test_rule_10_outage_never_grows_the_set(net):
    drawn, before = guards(net), stored(net["client"], "guards.json")
    net["client"].cli("stop")
    net["client"].start()
    ktap.defer(cut_off, net)
    cut_off(net, *drawn)
    capture = ktap.use(net["client"].capture())
    client = opened(net["client"])
    with fails(errno.ENETUNREACH, Reason.NO_GUARD):
        client.sendto(b"x", serving(net["server"]).getsockname())
        client.recv(1)
    equal({packet.destination for packet in capture.udp() if packet.outgoing}, {net[name].ipv4 for name in drawn})
    equal(stored(net["client"], "guards.json"), before)

    cut_off(net)
    assert ends(sample(net, 1)) <= set(drawn)
    equal(guards(net), drawn)


def test_rule_10_damage_never_changes_the_guard(net):
    """The guard is the model, and it does the damage."""
    node, host = net["client"], net.add("vandal")
    model = visitor(host, RELAY)
    listing = Path(net.descriptors, "vandal.desc")
    listing.write_text(model.descriptor_text())
    listing.chmod(0o644)
    file = state_file(node, "guards.json")
    original = file.read_text()

    def restart_with(text):
        node.stop()
        file.write_text(text)
        node.start()

    changed = json.loads(original)
    changed["guards"][0]["identity"] = model.descriptor.identity.hex()
    ktap.defer(restart_with, original)
    ktap.defer(listing.unlink)
    restart_with(json.dumps(changed))
    for other in net:
        if other.role:
            settle(other)

    def newest():
        return max(sessions(node, server), key=lambda session: session["expiry"])

    def middle(session):
        path = session["forward_path"][32:] + session["backward_path"][:-32]
        return {path[at : at + 32] for at in range(0, len(path), 32)}

    client, server = pair(net)
    damaged = newest()
    model.tamper_out = lambda cell: flip(cell, 1000) if cell[1] == CellType.DATA else cell
    for _ in range(20):
        client.send(b"x")
    ktap.wait_for(lambda: any(session["damaged"] for session in sessions(net["server"], server)), "damage")
    model.tamper_out = bytes
    ktap.wait_for(lambda: newest()["damaged"] and recover(client, server), "the client to hear of the damage")

    steps, seconds = len(model.steps), max(damaged["expiry"] - now(node) - 44, 0)
    model.offset += seconds
    move_clocks(net, advance=seconds)
    ktap.wait_for(lambda: newest()["expiry"] > damaged["expiry"], "a renewal")
    renewed = newest()
    equal((renewed["forward_path"][:32], renewed["backward_path"][-32:]), (model.descriptor.identity,) * 2)
    # The rest of the path does change. A setup that had to be repeated may have left no other relays to use.
    assert not middle(renewed) & middle(damaged) or len(model.steps) > steps + 2
    equal(json.loads(file.read_text()), changed)


def pass_days(net, days):
    nodes = [node for node in net if node.role and node.pid]
    move_clocks(nodes, advance=days * DAY)
    for node in reversed(nodes):
        settle(node)


def test_rule_10_unlisted_guard_is_retired_after_a_month(net):
    first, second, third = guards(net)
    net[first].cli("stop")
    descriptor_file(net[first]).unlink()
    settle(net["client"])
    equal(guards(net, "unlisted"), [first])
    equal(ends(sample(net, 1)), {second})
    pass_days(net, 29)
    equal(guards(net), [first, second, third])
    pass_days(net, 2)
    *kept, recruit = guards(net)
    assert kept == [second, third] and recruit != first, (kept, recruit)
    equal(ends(sample(net, 1)), {second})


def test_rule_10_guard_is_retired_when_months_old(net):
    before = net["client"].json("guard")
    assert all(90 * DAY <= guard["retires"] - guard["added"] <= 120 * DAY for guard in before), before
    pass_days(net, (min(guard["retires"] for guard in before) - now(net["client"])) // DAY - 1)
    equal(net["client"].json("guard"), before)
    pass_days(net, 65)
    after = net["client"].json("guard")
    assert len(after) == 3 and all(guard["added"] > now(net["client"]) - DAY for guard in after), after
    equal(ends(sample(net, 1)), {after[0]["nickname"]})


ktap.main()
