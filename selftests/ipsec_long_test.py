#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""IPsec over IPv6, NAT, firewalls and small MTUs, and how its SAs start and end."""

import signal

import lab
from lab.ipsec import CIRCUIT_PORT
from lib import ktap
from lib.calls import DEDICATED, PATH, Traffic, joined, transports
from lib.esp import Observer, both_ways, bring_up_link, established, knock, network, peer, published, spis
from lib.ktap import equal, wait_for
from lib.nodes import warnings
from lib.traffic import ask, dump


def test_ipv6():
    net, one, two = network(version=6)
    with Observer(one, two.ipv6) as observer:
        both_ways(net)
        equal(set(observer.seen()), {"esp", "ike", "link"})


def behind_nat(version, *names):
    net = ktap.use(lab.Lab("client", *PATH, "server"))
    family, outer = "ip" if version == 4 else "ip6", {}
    net.router.nft("table inet nat { chain in { type nat hook prerouting priority -100; }; "
                   "chain out { type nat hook postrouting priority 100; }; }")
    for node in net:
        inner = outer[node.name] = node.ipv4 if version == 4 else node.ipv6
        if node.name in names:
            public = outer[node.name] = f"192.0.2.{node.number}" if version == 4 else f"2001:db8::{node.number}"
            net.router.nft(f"add rule inet nat in {family} daddr {public} dnat to {inner}\n"
                           f"add rule inet nat out {family} saddr {inner} snat to {public}")
        role = node.name.rstrip("12")
        node.init(role, *[outer[node.name]] * (role != "client"), ipsec="yes" if role == "relay" else "no")
    net.start()
    one, two = net["relay1"], net["relay2"]

    with Observer(one, outer["relay2"]) as observer:
        both_ways(net)
        equal((set(observer.seen()), peer(one, two)["nat"]), ({"esp in udp", "ike", "link"}, True))
        # Each end in turn must start afresh, and rekey.
        with Traffic(*joined(net, *PATH)) as traffic:
            for node, other in ((two, one), (one, two)):
                node.charon.stop()
                node.charon.start()
                established(one, two)
                traffic.progress()
                old = spis(other, node)
                other.charon.swanctl("--rekey", "--child", "hornet-out")
                wait_for(lambda n=node, o=other, old=old: spis(o, n) - old, "a new SA")
                traffic.progress()


def test_nat_at_one_end():
    behind_nat(4, "relay2")


def test_nat_at_both_ends():
    behind_nat(4, *PATH)


def test_nat_for_ipv6():
    behind_nat(6, *PATH)


def test_ipv4_comes_first_and_listen_picks_the_source():
    """relay1 advertises its second address. The server uses IPsec too."""
    net = ktap.use(lab.Lab("client", *PATH, "server"))
    one, two, second = net["relay1"], net["relay2"], "10.2.0.3"
    one.ip(f"address add {second}/16 dev eth0")
    net["client"].init("client")
    one.init("relay", one.ipv6, second, ipsec="yes", **{"circuit-port": 5000})
    one.configure("node", listen=second)
    two.init("relay", two.ipv6, two.ipv4, ipsec="yes")
    net["server"].init("server", ipsec="yes")
    net.start()
    with Observer(two, second):
        joined(net, *PATH)
        joined(net, *PATH[::-1])
    equal(transports(two), [("dedicated", "dedicated"), DEDICATED])
    equal(peer(two, one)["endpoint"], f"{second}:5000")


def test_documented_firewall():
    net, one, two = network()
    for node in (one, two):
        node.nft(f"""table inet filter {{ chain input {{
            type filter hook input priority 0; policy drop
            ct state established,related accept
            udp dport {{ 500, 4500, {lab.PORT} }} accept
            tcp dport {{ {lab.PORT}, {CIRCUIT_PORT} }} accept
            meta l4proto esp accept
        }}; }}""")
    both_ways(net)


def test_small_path_mtu():
    net, one, two = network()
    net.router.ip("link set relay2 mtu 1280")
    two.ip("link set eth0 mtu 1280")
    both_ways(net)


def test_sas_follow_the_link():
    net, one, two = network()
    bring_up_link(net)
    established(one, two)
    equal((len(spis(one, two)), dump(one, "circuit-get")), (2, []))
    for node, other in ((one, two), (two, one)):
        ask(node, "link-del", node_id=published(other).node_id)
    wait_for(lambda: one.ipsec_states() == {"relay2": "idle"}, "the SAs to end", 120)
    equal(one.ip("xfrm state"), "")
    both_ways(net)


def test_both_ends_start_at_once():
    net, one, two = network()
    for name in PATH:
        net.router.run("tc", "qdisc", "add", "dev", name, "root", "netem", "delay", "200ms")
    knock(one, two.ipv4, CIRCUIT_PORT).close()
    knock(two, one.ipv4, CIRCUIT_PORT).close()
    wait_for(lambda: all(node.charon.swanctl("--list-sas").count("ESTABLISHED") == 2 for node in (one, two)), "two SAs")
    for name in PATH:
        net.router.run("tc", "qdisc", "del", "dev", name, "root")
    with Observer(one, two.ipv4):
        both_ways(net)


def test_charon_starts_late_or_hangs():
    net, one, two = network(start=False)
    for node in net:
        node.start()
    bring_up_link(net)
    wait_for(lambda: "start strongSwan" in warnings(one).get("ipsec", ""), "a warning")
    for node in (one, two):
        node.charon.start()
    established(one, two)
    both_ways(net)

    ktap.defer(one.charon.signal, signal.SIGCONT)
    one.charon.signal(signal.SIGSTOP)
    wait_for(lambda: "does not answer" in warnings(one).get("ipsec", ""), "a warning")
    both_ways(net)
    one.charon.signal(signal.SIGCONT)
    wait_for(lambda: not warnings(one), "the warning to end")


ktap.main()
