#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""hornet0 on a node without hornetd: what it puts on the wire, what it takes from there, and its life."""

import errno
import fcntl
import ipaddress
import os
import random
import socket
import struct
from contextlib import contextmanager, suppress

from lab import bare, module
from lab.namespace import Namespace, run
from lib import ktap
from lib.ktap import equal
from lib.packets import (
    EXIT_PORT,
    IPV4,
    PIECE,
    PRIVATE,
    Client,
    Server,
    add_device,
    destination,
    piece,
    policy,
    rule,
)
from model.primitives import kdf
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_RR, fragment
from scapy.layers.inet6 import ICMPv6EchoRequest, ICMPv6PacketTooBig, IPv6, IPv6ExtHdrFragment, IPv6ExtHdrRouting

SELF4, SELF6 = "198.18.0.2", "fd68:6f72:6e75::c612:2"
BLANK4, BLANK6 = "0.0.0.0", "::"
OUT4, OUT6 = "203.0.113.5", "2001:db8::5"
ETH_P_ALL = 3
SIOCGSTAMP = 0x8906
HOLD = 0.004

ktap.fixture(bare.net)


def v4(dst=BLANK4, src=BLANK4, **fields):
    return IP(src=src, dst=dst, **fields)


def v6(dst=BLANK6, src=BLANK6, **fields):
    return IPv6(src=src, dst=dst, **fields)


def udp(port, data=b"data", source=5555):
    return UDP(sport=source, dport=port) / data


def parsed(raw):
    """Its checksums must be right."""
    kind = IP if raw[0] >> 4 == 4 else IPv6
    again = kind(raw)
    for layer in again.iterpayloads():
        for name in {"chksum", "cksum"} & {field.name for field in layer.fields_desc}:
            if "error" not in type(layer).__name__:
                delattr(layer, name)
    equal(bytes(again), raw)
    return kind(raw)


def inet(host, family=socket.AF_INET, kind=socket.SOCK_DGRAM, protocol=0):
    with host.enter():
        sock = ktap.use(socket.socket(family, kind, protocol))
    sock.settimeout(ktap.PATIENCE)
    return sock


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def start(net):
    node, neighbour, _ = bare.start(net)
    node.host.sysctl("net.ipv4.icmp_ratemask", 0)
    node.host.sysctl("net.ipv6.icmp.ratelimit", 0)
    device = add_device(node)
    ktap.defer(node.host.run, "ip", "link", "del", "hornet0", check=False)
    node.host.ip(f"route add {OUT4}/32 dev hornet0", f"route add {OUT6}/128 dev hornet0")
    return node, neighbour, device


def served(net):
    node, neighbour, device = start(net)
    node.nl.do("device-serve", id=device, identity=node.identity, host=2)
    sock = inet(node.host, socket.AF_INET6)
    sock.bind(("::", 53))
    return node, Client(node, neighbour), sock


def calling(net):
    """A socket of each family is connected to a service, which has the first packet."""
    node, neighbour, device = start(net)
    events, identity = node.netlink("requests"), os.urandom(32)
    answer = node.nl.do("device-map", id=device, identity=identity)
    addresses = str(ipaddress.ip_address(answer["address4"])), str(ipaddress.ip_address(answer["address6"]))
    socks = [inet(node.host, family_of(address)) for address in addresses]
    for sock, address in zip(socks, addresses, strict=True):
        sock.connect((address, 53))
    socks[0].send(b"first")
    server = Server(node, neighbour, events)
    equal([server.request[name] for name in ("identity", "port", "socket_type")], [identity, 1, socket.SOCK_RAW])
    equal(parsed(server.receive())[UDP].dport, 53)
    return node, server, socks


@contextmanager
def dropping(node, reason, count):
    before = node.nl.counters()
    yield
    ktap.wait_for(lambda: node.drops(before).get(reason, 0) >= count, f"{count} drops for {reason}")
    equal(node.drops(before).get(reason), count)


def test_a_server_sees_an_address_for_each_flow(net):
    node, client, sock = served(net)
    other, seen = Client(node, client.source.entry), set()
    for peer in (client, other):
        for head in (v4(), v6()):
            peer.send(head / udp(53))
            data, address = sock.recvfrom(100)
            seen.add(address[0])
            sock.sendto(data.upper(), address)
            answer = parsed(peer.receive())
            equal((answer.src, answer.dst, answer[UDP].dport), (head.dst, head.src, 5555))
            equal(bytes(answer[UDP].payload), b"DATA")
    equal(len(seen), 4)
    assert all(address.startswith(("::ffff:198.18.", "fd68:6f72:6e75::c612:")) for address in seen), seen


def test_ping_tcp_and_errors(net):
    _, client, _ = served(net)
    client.send(v4() / ICMP(id=7) / b"echo")
    equal(parsed(client.receive())[ICMP].type, 0)
    client.send(v6() / ICMPv6EchoRequest(data=b"echo"))
    equal(parsed(client.receive()).payload.data, b"echo")
    for head in (v4(), v6()):
        client.send(head / TCP(sport=5555, dport=9, flags="S"))
        equal(parsed(client.receive())[TCP].flags, "RA")
        client.send(head / udp(9))
        error = client.receive()
        quoted = parsed(error).payload.payload
        equal((quoted.src, quoted.dst), (head.src, head.dst))
        assert socket.inet_aton(SELF4) not in error
        # The quoted checksum would give the sum of both addresses.
        equal(quoted.payload.chksum, 0)


def test_rule_12_a_client_shows_nothing_of_its_host(net):
    _, server, socks = calling(net)
    socks[0].setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 0xB9)
    socks[1].setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, 0xB9)
    for sock, head in zip(socks, (v4(), v6()), strict=True):
        sock.send(b"question")
        packet = parsed(server.receive())
        equal((packet.src, packet.dst), (head.src, head.dst))
        equal((packet.tos, packet.id) if head.version == 4 else (packet.tc, packet.fl), (1, 0))
        server.send(head / udp(packet[UDP].sport, b"answer", 53))
        equal(sock.recv(100), b"answer")


def test_echo_ids_are_masked(net):
    node, _, device = start(net)
    events, seen = node.netlink("requests"), set()
    raw = inet(node.host, kind=socket.SOCK_RAW, protocol=socket.IPPROTO_ICMP)
    for _ in range(3):
        address = ipaddress.ip_address(node.nl.do("device-map", id=device, identity=os.urandom(32))["address4"])
        raw.sendto(bytes(ICMP(id=7)), (str(address), 0))
        server = Server(node, node.neighbour(), events)
        seen.add(masked := parsed(server.receive())[ICMP].id)
        server.send(v4() / ICMP(type=0, id=masked), v4() / ICMP(type=3, code=1) / v4() / ICMP(id=masked))
        equal((parsed(raw.recv(100))[ICMP].id, parsed(raw.recv(100))[ICMP].payload.payload.id), (7, 7))
    assert len(seen) > 1


def test_an_identity_gives_its_ipv6_address(net):
    node, _, device = start(net)
    identity = os.urandom(32)
    first = node.nl.do("device-map", id=device, identity=identity)
    equal(first["address6"], bytes.fromhex("fd686f726e74") + kdf(b"hornet-v1 address", identity, b"", 10))
    equal(first["address4"] >> 16, 0xC612)
    others = {node.nl.do("device-map", id=device, identity=os.urandom(32))["address4"] for _ in range(1100)}
    equal((len(others), node.nl.do("device-get", id=device)["mapped"]), (1100, 1024))
    node.host.cli("device", "set", "hornet0", "pool", "172.30.4.0/22", "paths", "pool")
    again = node.nl.do("device-map", id=device, identity=identity)
    equal((again["address4"] >> 10, again["address6"]), (0xAC1E0400 >> 10, first["address6"]))
    equal([(item["pool"], item["paths"], item["mapped"]) for item in node.host.json("device")],
          [("172.30.4.0/22", "pool", 1)])


def last_arrival(sock):
    """When the packet that was last read had come. The first call turns the stamps on, and fails."""
    seconds, microseconds = struct.unpack("2l", fcntl.ioctl(sock, SIOCGSTAMP, bytes(16)))
    return seconds + microseconds / 1e6


def test_packets_are_packed(net):
    node, neighbour, device = start(net)
    with suppress(FileNotFoundError):
        last_arrival(neighbour.sock)
    events = node.netlink("requests")
    address = ipaddress.ip_address(node.nl.do("device-map", id=device, identity=os.urandom(32))["address4"])
    sock, messages = inet(node.host), [os.urandom(size) for size in [1472, 20, 1000, 300] * 10]
    for message in messages:
        sock.sendto(message, (str(address), 9))
    server = Server(node, neighbour, events)
    received = [(server.receive()[28:], last_arrival(neighbour.sock)) for _ in messages]
    equal([message for message, _ in received], messages)
    # On a slow machine the burst outlasts the hold, and one cell that is not full may leave in each.
    holds = (received[-2][1] - server.opened) // HOLD
    # Whole in a cell, or in two, they would take 60.
    least = sum(len(message) + 28 + PIECE.size for message in messages) // (992 - PIECE.size) + 1
    assert server.cells <= least + 1 + holds, (server.cells, least, holds)


def test_pieces_come_in_any_order(net):
    _, client, sock = served(net)
    first, second = (bytes(v4() / udp(53, os.urandom(1400))) for _ in range(2))
    client.send_message(piece(2, second, 600))
    client.send_message(piece(1, first, 0, 900))
    client.send_message(piece(1, first, 900) + piece(2, second, 0, 100))
    client.send_message(piece(2, second, 100, 600))
    equal([sock.recv(2000), sock.recv(2000)], [first[28:], second[28:]])


def test_fragments_keep_their_checksum(net):
    _, server, socks = calling(net)
    for sock, head in zip(socks, (v4(), v6()), strict=True):
        message = os.urandom(2000)
        sock.send(message)
        skip = 20 if head.version == 4 else 48
        whole = head / udp(53, message, sock.getsockname()[1])
        equal(server.receive()[skip:] + server.receive()[skip:], bytes(whole[UDP]))


def test_drop_ip_pieces(net):
    node, client, sock = served(net)
    packet = bytes(v4() / udp(53, bytes(500)))
    with dropping(node, "ip_pieces", 2):
        for number in range(10):
            client.send_message(piece(number, packet, 0, 100))
    client.send(v4() / udp(53, b"after"))
    equal(sock.recv(1000), b"after")


def test_drop_ip_malformed(net):
    node, client, sock = served(net)
    good = bytes(v4() / udp(53))
    packets = [
        b"\x45", good[:-1], b"\x55" + good[1:], v4(chksum=1) / udp(53), v4(options=[IPOption_RR()]) / udp(53),
        v4(proto=47) / bytes(20), v4(proto=6) / bytes(19), v4() / udp(0), v4() / ICMP(type=13), v4() / ICMP(type=0),
        v4() / ICMP(type=3) / good, v4(proto=6, frag=1) / bytes(24), v6(plen=1) / udp(53), v6(nh=44) / bytes(7),
        v6() / IPv6ExtHdrRouting() / udp(53), v6(nh=1) / bytes(ICMP()), v6(nh=58) / (b"\x87" + bytes(23)),
    ]
    messages = [PIECE.pack(0, 1, 0), PIECE.pack(0, 1501, 0) + good, PIECE.pack(0, 8, 8) + good, piece(0, good) * 30]
    with dropping(node, "ip_malformed", len(packets) + len(messages)):
        client.send(*packets)
        for message in messages:
            client.send_message(message)
    client.send(v4() / udp(53, b"after"))
    equal(sock.recv(1000), b"after")


def mutants(samples, count):
    """Packets that are cut or changed, with their lengths and the IPv4 checksum mended."""
    chance = random.Random(1)
    for _ in range(count):
        packet = bytearray(bytes(chance.choice(samples)))
        six, header = packet[0] >> 4 == 6, 40 if packet[0] >> 4 == 6 else 20
        for _ in range(chance.randrange(3)):
            packet[chance.choice([6, 7, 9, *range(header, len(packet))])] = chance.choice([0, 1, 3, 6, 17, 44, 58, 255])
        del packet[chance.randrange(header, 2 * len(packet)) :]
        if six:
            packet[4:6] = (len(packet) - header).to_bytes(2)
        else:
            packet[2:4], packet[10:12] = len(packet).to_bytes(2), bytes(2)
            packet[10:12] = (-int.from_bytes(packet[:header]) % 0xFFFF).to_bytes(2)
        yield packet


def test_changed_packets_do_no_harm(net):
    node, server, socks = calling(net)
    before, port = node.nl.counters(), socks[0].getsockname()[1]
    server.send(*mutants([
        v4() / udp(1), v6() / TCP(flags="A"), v6() / IPv6ExtHdrFragment(m=1) / udp(1), v4() / ICMP(type=0),
        v4() / ICMP(type=3) / v4() / ICMP(), v6() / ICMPv6PacketTooBig() / v6() / ICMPv6EchoRequest(),
    ], 300))
    server.send(v4() / udp(port, b"after", 53))
    equal(socks[0].recv(100), b"after")
    assert 30 < node.drops(before)["ip_malformed"] < 270


def test_drop_ip_forged(net):
    node, client, sock = served(net)
    with dropping(node, "ip_forged", 5):
        client.send(*(head / udp(53) for head in (v4(src="198.18.1.1"), v4(node.host.ipv4), v4("127.0.0.1"),
                                                  v6(src=OUT6), v6(node.host.ipv6))))
    client.send(v4() / udp(53, b"after"))
    data, address = sock.recvfrom(1000)
    equal(data, b"after")
    # Nor may the host show an address of its own.
    with dropping(node, "ip_forged", 2):
        for to in (address[0].removeprefix("::ffff:"), OUT4):
            real = inet(node.host)
            real.bind((node.host.ipv4, 0))
            real.sendto(b"x", (to, 9))


def test_drop_ip_unasked(net):
    node, server, socks = calling(net)
    idle = inet(node.host)
    idle.bind(("", 123))
    with dropping(node, "ip_unasked", 5):
        server.send(v4() / TCP(dport=22, flags="S"), v6() / TCP(dport=22, flags="S"), v4() / udp(123), v4() / ICMP(),
                    v6() / ICMPv6EchoRequest())
    port = socks[0].getsockname()[1]
    with dropping(node, "ip_forged", 3):
        server.send(v4(src=OUT4) / udp(port), v4(node.host.ipv4) / udp(port),
                    v4() / ICMP(type=3, code=3) / v4(OUT4, node.host.ipv4) / udp(53))
    server.send(v4() / ICMP(type=3, code=3) / v4() / udp(53, source=port))
    with ktap.raises(errno.ECONNREFUSED):
        socks[0].recv(100)


def test_drop_ip_unreachable(net):
    node, _, device = start(net)
    events = node.netlink("requests")
    answer = node.nl.do("device-map", id=device, identity=os.urandom(32))
    nobody = str(ipaddress.ip_address(answer["address4"] ^ 1))
    before = node.nl.counters()
    for address in (nobody, "fd68:6f72:6e74::1", "198.18.0.1"):
        with ktap.raises(errno.EHOSTUNREACH):
            inet(node.host, family_of(address), socket.SOCK_STREAM).connect((address, 53))
    sock = inet(node.host, socket.AF_INET6, socket.SOCK_STREAM)
    sock.setblocking(False)
    sock.connect_ex((str(ipaddress.ip_address(answer["address6"])), 80))
    node.nl.do("flow-fail", flow=node.event(events, "flow-request-ntf")["flow"], reason=9)
    equal(ktap.wait_for(lambda: sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), "an error"), errno.EHOSTUNREACH)
    assert node.drops(before)["ip_unreachable"] >= 4


def test_drop_ip_queue(net):
    node, _, device = start(net)
    node.netlink("requests")
    address = ipaddress.ip_address(node.nl.do("device-map", id=device, identity=os.urandom(32))["address4"])
    socks = [inet(node.host) for _ in range(6)]
    with dropping(node, "ip_queue", 44):
        for sock in socks * 50:
            sock.sendto(b"x", (str(address), 9))


def exit_node(net, *rules, **settings):
    """What the exit lets through shows on the capture."""
    node, neighbour, device = start(net)
    with ktap.raises(errno.ECONNREFUSED):
        Client(node, neighbour, EXIT_PORT)
    node.nl.do("device-set", id=device, policy=policy(*rules, **settings))
    capture = inet(node.host, socket.AF_PACKET, socket.SOCK_DGRAM)
    capture.bind(("hornet0", ETH_P_ALL))
    return node, Client(node, neighbour, EXIT_PORT), capture


def passes(client, capture, *packets):
    for packet in packets:
        client.send(packet)
        raw, address = capture.recvfrom(2000)
        while address[2] == socket.PACKET_OUTGOING:
            raw, address = capture.recvfrom(2000)
        seen = type(packet)(raw)
        equal((seen.dst, len(raw)), (packet.dst, len(packet)))
        assert seen.src.startswith(("198.18.", "fd68:6f72:6e75::c612:")), seen.src


def test_drop_ip_policy(net):
    node, client, capture = exit_node(
        net, rule(False, 6, ports=(25, 25)), rule(False, network="198.51.100.0/25"),
        rule(False, 17, "2001:db8:1::/48", (1000, 2000)), rule(True))
    mail = TCP(dport=25, flags="S")
    refused = [
        v4(OUT4) / mail, v6(OUT6) / mail, v4("198.51.100.127") / ICMP(), v6("2001:db8:1::1") / udp(2000),
        fragment(v4(OUT4) / mail / bytes(64), 24)[0], v6(OUT6) / IPv6ExtHdrFragment(m=1) / mail / bytes(4),
        fragment(v4("10.0.0.1") / udp(53, bytes(64)), 24)[1],
        *(v4(address) / udp(53) for address in (
            BLANK4, "0.1.2.3", "10.9.9.9", "100.64.0.1", "127.0.0.1", "169.254.0.9", "172.31.0.1", "192.168.0.1",
            "198.19.0.1", "224.0.0.1", "240.0.0.2", "255.255.255.255")),
        *(v6(address) / udp(53) for address in (
            BLANK6, "::1", f"::ffff:{OUT4}", "::ffff:127.0.0.1", "::10.9.9.9", "64:ff9b::a09:909", "2001::1",
            "2002:a09:909::1", "fc00::1", "fe80::1", "fec0::1", "ff02::1")),
    ]
    with dropping(node, "ip_policy", len(refused)):
        client.send(*refused)
    # A first fragment must show the whole header, and no later one can change it.
    with dropping(node, "ip_malformed", 2):
        client.send(*fragment(v4(OUT4) / mail, 8)[:2])
    with dropping(node, "ip_forged", 3):
        client.send(v4(OUT4, "198.18.0.9") / udp(53), v4(OUT4, "192.0.2.1") / udp(53), v6(OUT6, OUT6) / udp(53))
    passes(client, capture, v4(OUT4) / udp(25), v6(OUT6) / TCP(dport=26), v4("198.51.100.128") / ICMP(),
           v6("2001:db8:1::1") / udp(2001), *fragment(v4(OUT4) / TCP(dport=80) / bytes(40), 24))


def test_rule_12_an_exit_never_reaches_its_own_host(net):
    node, client, capture = exit_node(net, rule(True), flags=IPV4 | PRIVATE | 2)
    refused = [v4(node.host.ipv4), v6(node.host.ipv6), v4(SELF4), v4("198.18.3.3"), v6(SELF6), v4("127.0.0.1")]
    with dropping(node, "ip_policy", len(refused)):
        client.send(*(head / udp(53) for head in refused))
    passes(client, capture, v4("10.9.9.9") / udp(53), v6("fc00::1") / udp(53))
    node.nl.do("device-set", id=node.nl.dump("device-get")[0]["id"], policy=b"")
    equal(node.nl.dump("device-get")[0]["clients"], 0)


def test_exits_are_asked_for_and_kept(net):
    node, neighbour, device = start(net)
    events, identity = node.netlink("requests"), os.urandom(32)
    sock = inet(node.host)
    sock.sendto(b"first", (OUT4, 53))
    wanted = node.event(events, "exit-request-ntf")
    equal(wanted, {"id": device, "destination": destination(OUT4, 17, 53)})
    node.nl.do("exit-set", **wanted, identity=identity, policy=policy(rule(True, 17)))
    server = Server(node, neighbour, events)
    equal((server.request["identity"], server.request["port"]), (identity, EXIT_PORT))
    packet = parsed(server.receive())
    equal((packet.src, packet.dst), (BLANK4, OUT4))

    port = sock.getsockname()[1]
    with dropping(node, "ip_forged", 5):
        server.send(v4(src="198.18.0.1") / udp(port), v6(src="fd68:6f72:6e74::1") / udp(port))
        server.send(v6(src=OUT6) / ICMPv6PacketTooBig(mtu=1300) / v6("fd68:6f72:6e74::1") / ICMPv6EchoRequest())
        # The resets for these would leave by the real interface.
        server.send(v4(src="192.0.2.1") / TCP(flags="A"), v6(src="2001:db8:9::1") / TCP(flags="A"))
    node.nl.do("exit-set", **wanted, identity=identity, policy=policy(rule(True, 17)))
    server.send(v4(src=OUT4) / udp(port, b"answer", 53))
    equal(sock.recvfrom(100), (b"answer", (OUT4, 53)))

    six = inet(node.host, socket.AF_INET6)
    six.connect((OUT6, 53))
    six.send(bytes(900))
    server.send(v6(src="2001:db8::1") / ICMPv6PacketTooBig(mtu=1300) / server.receive()[:100])
    ktap.wait_for(lambda: "mtu 1300" in node.host.ip(f"route get {OUT6}"), "the path's MTU to fall")

    stream = inet(node.host, socket.AF_INET6, socket.SOCK_STREAM)
    stream.setblocking(False)
    stream.connect_ex((OUT6, 80))
    while (wanted := node.event(events, "exit-request-ntf"))["destination"] != destination(OUT6, 6, 80):
        pass
    node.nl.do("exit-set", **wanted)
    equal(ktap.wait_for(lambda: stream.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), "an error"), errno.EACCES)
    equal(node.nl.do("device-get", id=device)["exits"], identity)


def test_fragments_take_one_exit(net):
    node, neighbour, device = start(net)
    events, sock, message = node.netlink("requests"), inet(node.host), os.urandom(3000)
    node.nl.do("exit-set", id=device, destination=bytes(20), identity=os.urandom(32),
               policy=policy(rule(False, 17, ports=(53, 53)), rule(True)))
    sock.sendto(message, (OUT4, 53))
    wanted = node.event(events, "exit-request-ntf")
    node.nl.do("exit-set", **wanted, identity=(identity := os.urandom(32)), policy=policy(rule(True)))
    server = Server(node, neighbour, events)
    equal(server.request["identity"], identity)
    equal(b"".join(server.receive()[20:] for _ in range(3))[8:], message)


def test_bad_requests(net):
    node, _, device = start(net)
    for code, command, values in (
        (errno.ENODEV, "device-get", {"id": device + 1}),
        (errno.EINVAL, "device-set", {"pool": 0xC6120100}),
        (errno.EINVAL, "device-set", {"pool": 0x7F000000}),
        (errno.ERANGE, "device-set", {"pool_length": 23}),
        (errno.ERANGE, "device-set", {"paths": 3}),
        (errno.EINVAL, "device-set", {"paths": 1, "policy": policy(rule(True))[:-1]}),
        (errno.EINVAL, "device-set", {"policy": policy(rule(True, network="::/129"))}),
        (errno.EINVAL, "device-serve", {"identity": bytes(32), "host": 1}),
        (errno.ENOENT, "device-serve", {"identity": bytes(32), "host": 0}),
        (errno.EINVAL, "exit-set", {"destination": bytes(20), "identity": bytes(32)}),
    ):
        with ktap.raises(code):
            node.nl.do(command, **{"id": device, **values})
    equal([node.nl.do("device-get", id=device)[name] for name in ("pool", "pool_length", "paths")], [0xC6120000, 16, 0])
    for number in range(64):
        node.nl.do("device-serve", id=device, identity=number.to_bytes(32), host=2)
    with ktap.raises(errno.ENOBUFS):
        node.nl.do("device-serve", id=device, identity=node.identity, host=2)
    result = run("setpriv", "--reuid=1000", "unshare", "-Urn", "ip", "link", "add", "x", "type", "hornet", check=False)
    assert "CAP_NET_ADMIN on the host" in result.stderr, result.stderr


def new_namespace(name):
    run("ip", "netns", "add", name)
    ktap.defer(run, "ip", "netns", "del", name, check=False)
    return Namespace(name)


def test_it_moves_and_its_links_stay(net):
    node, client, _ = served(net)
    box = new_namespace(f"{node.host.netns}-box")
    node.host.ip(f"link set hornet0 netns {box.netns}")
    box.run("hornet", "device", "up", "hornet0", "default")
    with inet(box) as sock:
        sock.bind(("", 53))
        client.send(v4() / udp(53))
        sock.sendto(*sock.recvfrom(100))
        equal(parsed(client.receive())[UDP].sport, 53)
    equal([(item["name"], item["elsewhere"]) for item in node.host.json("device")], [("hornet0", True)])
    assert "no node" in box.run("hornet", "device", "set", "hornet0", "paths", "pool", check=False).stderr.lower()
    run("ip", "netns", "del", box.netns)
    ktap.wait_for(lambda: not node.nl.dump("device-get"), "the device to go with its namespace")
    equal(node.nl.do("node-get")["flows"], 0)


def test_it_outlasts_its_node(net):
    node, client, _ = served(net)
    node.nl.do("node-del")
    node.abandon()
    # The kernel passes a change of carrier on to the device's state, and to its queue, up to a second later.
    ktap.wait_for(lambda: "NO-CARRIER" in node.host.ip("link show hornet0"), "the carrier to go")
    node, neighbour, _ = bare.start(net, identity=node.identity)
    node.identity = client.source.node.identity
    ktap.wait_for(lambda: "NO-CARRIER" not in node.host.ip("link show hornet0"), "the carrier to return")
    client = Client(node, neighbour)
    client.send(v4() / ICMP())
    equal(parsed(client.receive())[ICMP].type, 0)


def busy_device(lab, box):
    """In another namespace, with a flow each way, an incomplete packet and one that waits."""
    node = ktap.use(bare.Bare(lab, cell_rate=2000))
    node.netlink("requests")
    device = add_device(node)
    node.nl.do("device-serve", id=device, identity=node.identity, host=2)
    address = str(ipaddress.ip_address(node.nl.do("device-map", id=device, identity=os.urandom(32))["address4"]))
    node.host.ip(f"link set hornet0 netns {box.netns}")
    box.run("hornet", "device", "up", "hornet0", "default")
    Client(node, node.neighbour()).send_message(piece(0, bytes(1000), 0, 10))
    sock = inet(box)
    sock.sendto(b"x", (address, 9))
    ktap.wait_for(lambda: node.nl.do("node-get")["flows"] == 2, "both flows")
    node.abandon()
    return lambda: sock.sendto(b"x", (address, 9))


def test_its_home_is_deleted():
    box = new_namespace("device-box")
    with bare.Lab("node", "peers", prefix="home") as lab:
        send = busy_device(lab, box)
    ktap.wait_for(lambda: send() and "NO-CARRIER" in box.ip("link show hornet0"), "the carrier to go")
    send()
    box.ip("link del hornet0")


def test_unloading():
    box = new_namespace("device-box")
    with module.restored(), bare.Lab("node", "peers", prefix="home") as lab:
        send = busy_device(lab, box)
        module.unload()
        with suppress(OSError):
            send()
        assert "hornet0" not in box.ip("link show")


ktap.main()
