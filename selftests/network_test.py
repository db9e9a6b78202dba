#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Links on the networks that people have: firewalls, NAT, small MTUs and IPsec. And what a capture shows."""

import json
import os
import socket

import lab
from lab import PORT
from lib import ktap
from lib.ktap import equal
from lib.netlink import unpack_endpoint
from lib.traffic import MAX, count, dump, events, exchange, pair, recover

SECRET = b"a message that no wire may show "


def one_relay(version=4, address=None):
    """client, relay1 and server, with paths of one relay, not yet started. relay1 may advertise another address."""
    net = ktap.use(lab.star(1, version=version, start=False))
    net["client"].configure("client", path_length=1)
    if address:
        net["relay1"].configure("node", address=address, port=PORT)
    return net


def started(net):
    """Start the nodes in an order that shows the others what relay1 now advertises."""
    net["relay1"].start()
    net.start()
    client, server = pair(net)
    exchange(client, server, os.urandom(MAX))
    return client, server


def guard_link(net):
    [link] = dump(net["client"], "link-get")
    return link


def neighbours(capture):
    return {packet.destination if packet.outgoing else packet.source for packet in capture.udp()}


def send_in_the_clear(net, message):
    with net["client"].enter(), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as plain:
        plain.sendto(message, (net["server"].ipv4, 9))


@ktap.fixture
def recorded():
    """A network, and all that each node has sent and received since before it started."""
    with lab.line3(start=False) as net:
        captures = {node.name: ktap.use(node.capture()) for node in net}
        net.start()
        client, server = pair(net)
        for size in (0, 1, 992, 5000, MAX):
            exchange(client, server, (SECRET * 3000)[:size])
        yield net, {name: capture.packets() for name, capture in captures.items()}


def test_packets_have_one_size(recorded):
    _, packets = recorded
    udp = [packet for seen in packets.values() for packet in seen if packet.protocol == socket.IPPROTO_UDP]
    equal({(packet.length, len(packet.raw)) for packet in udp}, {(1400, 1428)})
    assert {packet.payload[0] for packet in udp} >= {1, 2, 4}, "handshakes are missing from the capture"


def test_no_plaintext(recorded):
    net, packets = recorded
    for name, seen in packets.items():
        assert len(seen) > 100 and not any(SECRET[:16] in packet.raw for packet in seen), name

    control = ktap.use(net["server"].capture())
    send_in_the_clear(net, SECRET)
    ktap.wait_for(lambda: control.contains(SECRET[:16]), "the control to leak")


def test_client_talks_only_to_its_guard(recorded):
    net, packets = recorded

    def met(name, seen):
        addresses = {address for packet in seen for address in (packet.source, packet.destination)}
        return {node.name for node in net if addresses & {node.ipv4, node.ipv6}} - {name}

    equal(met("client", packets["client"]), {"relay1"})
    equal({name for name, seen in packets.items() if "client" in met(name, seen)}, {"relay1"})

    control = ktap.use(net["client"].capture())
    send_in_the_clear(net, b"")
    ktap.wait_for(lambda: "server" in met("client", control.packets()), "the control to leak")


def test_stateful_firewall():
    net = ktap.use(lab.line3(start=False))
    for node in net:
        opening = "" if node.role == "client" else f"udp dport {PORT} accept"
        node.nft(f"""table inet firewall {{
            counter blocked {{}}
            chain input {{
                type filter hook input priority filter; policy drop
                ct state established,related accept
                {opening}
            }}
        }}""")
    client, server = started(net)
    guard = net["relay1"]
    assert count(guard, "rx_hook") > 100, "the firewall kept traffic off the fast path"

    def blocked():
        listing = json.loads(guard.run("nft", "-j", "list", "counters").stdout)
        return listing["nftables"][-1]["counter"]["packets"]

    guard.nft(f"insert rule inet firewall input udp dport {PORT} counter name blocked drop")
    taken = count(guard, "rx_hook") + count(guard, "rx_socket")
    for _ in range(50):
        client.send(b"blocked")
    ktap.wait_for(lambda: blocked() >= 50, "the firewall's drops")
    equal(count(guard, "rx_hook") + count(guard, "rx_socket"), taken)
    equal(events(server, timeout=0), 0)
    guard.nft("flush ruleset")
    recover(client, server)


def test_port_redirect():
    net = one_relay(address="10.2.0.2:443")
    net["relay1"].nft(f"""table ip nat {{ chain prerouting {{
        type nat hook prerouting priority dstnat; udp dport 443 redirect to :{PORT}
    }}; }}""")
    capture = ktap.use(net["client"].capture())
    started(net)
    equal({packet.destination_port if packet.outgoing else packet.source_port for packet in capture.udp()}, {443})


def test_client_behind_nat():
    net = one_relay()
    inside, guard = net["client"], net["relay1"]

    def translate(port):
        net.router.nft(f"""flush ruleset
        table ip nat {{
            chain postrouting {{
                type nat hook postrouting priority srcnat; iifname client meta l4proto udp masquerade to :{port}
            }}
            chain forward {{ type filter hook forward priority filter; oifname client ct state new drop; }}
        }}""")

    def works_from(port):
        recover(client, server)
        return (guard.gateway4, port) in [unpack_endpoint(link["endpoint"]) for link in dump(guard, "link-get")]

    translate(20000)
    client, server = started(net)
    peer = exchange(client, server)
    assert works_from(20000)

    # A masquerading router forgets its mappings when it loses its address.
    translate(20001)
    net.router.ip(*(f"address {verb} {guard.gateway4}/16 dev relay1" for verb in ("delete", "add")))
    ktap.wait_for(lambda: works_from(20001), "the link to follow the new mapping")

    translate(20002)
    inside.ip(
        f"address delete {inside.ipv4}/16 dev eth0",
        "address add 10.1.0.3/16 dev eth0",
        f"route replace default via {inside.gateway4}",
    )
    ktap.wait_for(lambda: works_from(20002), "the link to follow the client's new address")
    equal(recover(client, server), peer)


def answers_from(version, address, advertised, options):
    net = one_relay(version, advertised)
    net["relay1"].ip(f"address add {address} dev eth0 {options}")
    remote = net["client"].ipv4 if version == 4 else net["client"].ipv6
    assert f"src {address}" not in net["relay1"].ip(f"route get {remote}"), "routing alone would choose it"
    capture = ktap.use(net["client"].capture())
    started(net)
    equal(neighbours(capture), {address})


def test_multi_homed_relay_ipv4():
    answers_from(4, "10.2.0.3", "10.2.0.3", "")


def test_multi_homed_relay_ipv6():
    answers_from(6, "fd00:2::3", "[fd00:2::3]", "nodad preferred_lft 0")


def narrow(net, *nodes):
    net.router.ip(*(f"link set {node.name} mtu 1280" for node in nodes))
    for node in nodes:
        node.ip("link set eth0 mtu 1280")


def test_ipv6_at_mtu_1280_without_conntrack():
    net = ktap.use(lab.line3(version=6, start=False))
    narrow(net, *net)
    capture = ktap.use(net["relay1"].capture())
    started(net)
    equal({(packet.fragment, packet.length) for packet in capture.udp()}, {(True, 1400)})
    # Conntrack would have reassembled the packets in time for the hook.
    equal(count(net["relay1"], "rx_hook"), 0)


def path_mtu(version, icmp, when_started=False):
    """The client's own device is wide, so only the router's ICMP or probing can tell it."""
    net = one_relay(version)
    if not icmp:
        net.router.nft("""table inet black_hole { chain output {
            type filter hook output priority filter
            icmp type destination-unreachable drop
            icmpv6 type packet-too-big drop
        }; }""")
    if when_started:
        client, server = started(net)
        equal(guard_link(net)["fragmenting"], "none")
        narrow(net, net["relay1"])
        recover(client, server)
        exchange(client, server, os.urandom(MAX))
    else:
        narrow(net, net["relay1"])
        started(net)
    ktap.wait_for(lambda: guard_link(net)["fragmenting"] == ("route" if icmp else "probe"), "the link to say why")
    equal(guard_link(net)["mtu"], 1280)
    text = net["client"].cli("link").stdout
    assert "1280" in text and "fragment" in text, text


def test_path_mtu_ipv4():
    path_mtu(4, icmp=True)


def test_path_mtu_ipv6():
    path_mtu(6, icmp=True)


def test_path_mtu_ipv4_without_icmp():
    path_mtu(4, icmp=False)


def test_path_mtu_ipv6_without_icmp():
    path_mtu(6, icmp=False)


def test_path_mtu_shrinks_without_icmp():
    path_mtu(4, icmp=False, when_started=True)


def test_xfrm_policy():
    net = one_relay()
    near, guard = net["client"], net["relay1"]
    client, server = started(net)
    ends = f"src {near.ipv4} dst {guard.ipv4}"
    # The selector has the protocol and the port, so a route look-up without them would miss it.
    policy = f"xfrm policy update {ends} proto udp dport {PORT}"
    cipher = f"aead rfc4106(gcm(aes)) 0x{os.urandom(20).hex()} 128"
    state = f"xfrm state add {ends} proto esp spi 256 mode transport {cipher}"

    def sent(capture):
        return {packet.protocol for packet in capture.packets() if packet.source == near.ipv4}

    def refused_by(node, counter):
        before = count(node, counter)
        for _ in range(10):
            client.send(b"refused")
        ktap.wait_for(lambda: count(node, counter) >= before + 10, counter)
        equal(events(server, timeout=0), 0)

    # They do nothing without a policy. Making the first can take an emulated guest longer than a flow waits.
    guard.ip(state)
    near.ip(state)

    guard.ip(f"{policy} dir in tmpl proto esp mode transport")
    with near.capture() as control:
        refused_by(guard, "drop_xfrm")
        equal(sent(control), {socket.IPPROTO_UDP})

    near.ip(f"{policy} dir out action block")
    with near.capture() as capture:
        refused_by(near, "drop_no_route")
        equal(sent(capture), set())
        near.ip(f"{policy} dir out tmpl proto esp mode transport")
        recover(client, server)
        equal(sent(capture), {socket.IPPROTO_ESP})


ktap.main()
