#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""One-time addresses from end to end, through real routers and IPsec."""

import errno
import os
import socket
from signal import SIGCONT, SIGKILL, SIGSTOP

from hornet import Reason

from lab import ota
from lab.bare import flip
from lab.bare_ota import stray
from lab.ota import OTA_PORT
from lib import ktap, one_time
from lib.ktap import equal, wait_for
from lib.nodes import move_clocks, now
from lib.one_time import opened, packets, pair, published_address, repeats, serving, waiting, watch
from lib.traffic import MAX, count, dump, exchange, fails, recover
from model.names import identity_text, parse_identity
from model.ota import Parcel, parse_packet
from model.ota_flow import End
from model.ota_handshake import FIRST_ADDRESSES, Caller, Certified, Status, believe, certify
from model.primitives import dh
from model.signing import Key

DAY = 86400


@ktap.fixture
def net():
    with ota.ota() as network:
        yield network


def across(net, **options):
    return pair(net["host1a"], net["host2a"], **options)


def call(host, far, **options):
    sock = opened(host, **options)
    sock.connect(far.getsockname())
    sock.send(b"hello")
    return sock


def inject(net, payload, locator):
    """From the plain router, as if from the source's locator."""
    with net.router.enter(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
        sock.bind((socket.inet_ntoa(payload[40:44]), OTA_PORT))
        sock.sendto(payload, (locator, OTA_PORT))


def counted(node, counter, action):
    before = count(node, counter)
    action()
    wait_for(lambda: count(node, counter) > before, f"{counter} at {node.name}")


def sent_with(capture, near, far, size):
    """The packet that carries a message of this size."""
    exchange(near, far, bytes(size))
    return next(packet for packet in packets(capture) if len(packet.payload) == 76 + 32 + size)


def test_messages_of_every_size_between_ases_and_within_one(net):
    for listener in "host2a", "host1b", "host1a":
        near, far = pair(net["host1a"], net[listener])
        for size in 0, 1, 991, 992, 993, 20_000, MAX:
            exchange(near, far, os.urandom(size))


def test_no_header_tells_ten_flows_apart(net):
    for number, host in enumerate(net.hosts):
        host.sysctl("net.ipv4.ip_default_ttl", 70 + number)
    one_time.check_unlinkable(net, one_time.ten_flows(net, 100, pad=True))


def test_per_flow_addresses_repeat(net):
    """This is also the control of the case before."""
    seen = one_time.ten_flows(net, 100, pad=True, per_flow=True)
    assert sum(uses >= 90 for uses in repeats(seen).values()) >= 20
    with ktap.raises(AssertionError):
        one_time.check_unlinkable(net, seen)


def test_the_routers_see_no_payload_and_the_access_network_no_address(net):
    near, far = across(net)
    inside, access = (ktap.use(net[name].capture()) for name in ("core1", "host1a"))
    exchange(near, far, secret := os.urandom(600))
    assert any(packet.length == 76 + 32 + 600 for packet in packets(inside))
    assert not inside.contains(secret[:16]) and not inside.contains(socket.inet_aton(net["host1a"].ipv4))
    # The kernel shows an incoming packet once more after ESP, so only the others count.
    sent = [packet for packet in access.packets() if packet.outgoing and ":" not in packet.source]
    assert sent and all(packet.protocol == socket.IPPROTO_ESP or packet.source_port in (500, 4500) for packet in sent)


def test_rule_7_a_replayed_packet_is_not_delivered_again(net):
    near, far = across(net)
    packet = sent_with(watch(net), near, far, 333)
    counted(net["host2a"], "drop_window", lambda: inject(net, packet.payload, packet.destination))
    exchange(near, far)


def test_rule_7_a_replayed_hello_gets_no_answer(net):
    capture, listener = watch(net), published_address(net["host2a"])
    near, far = across(net)
    hello = next(packet for packet in packets(capture) if packet.payload[4:40] == listener)
    counted(net["access2"], "ota_delivered", lambda: inject(net, hello.payload, hello.destination))
    # hornetd takes them in order, so it has seen the replay by the time that it answers this one.
    across(net)
    exchange(near, far)
    equal(repeats(packets(capture)).keys(), {listener, hello.payload[40:76]})


def test_a_request_that_crosses_its_answer_makes_no_second_hello(net):
    source, listener = net["host1a"], net["host2a"]
    far = serving(listener)
    for host in source, listener:
        ktap.defer(host.signal, SIGCONT)
    listener.signal(SIGSTOP)
    capture, address = watch(net), published_address(listener)

    def hellos():
        return sum(packet.payload[4:40] == address for packet in packets(capture))

    call(source, far)
    wait_for(hellos, "the hello")
    source.signal(SIGSTOP)
    counted(net["access1"], "ota_delivered", lambda: listener.signal(SIGCONT))
    # The tick that this brings repeats the request.
    source.advance_clock(1)
    before = hellos()
    source.signal(SIGCONT)
    equal(far.recv(MAX), b"hello")
    pair(source, net["host2b"])
    equal(hellos(), before)


def test_changed_and_foreign_addresses_are_dropped_and_counted(net):
    near, far = across(net)
    packet, border = sent_with(watch(net), near, far, 333), net["border2"]
    payload, locator = packet.payload, packet.destination
    for at in 8, 23, 39:
        counted(border, "drop_ota_address", lambda at=at: inject(net, flip(payload, at), locator))
    counted(net["border1"], "drop_ota_foreign", lambda: inject(net, payload, packet.source))
    # The other AS's address, under this one's locator
    counted(border, "drop_ota_address", lambda: inject(net, payload[:8] + payload[44:76] + payload[40:], locator))
    counted(net["host2a"], "drop_damaged", lambda: inject(net, flip(payload, 200), locator))
    exchange(near, far)


def test_a_one_way_burst_arrives_whole(net):
    near, far = across(net)
    peer, capture = exchange(near, far), watch(net)
    messages = [b"%05d" % number for number in range(10_000)]
    for sender, receiver, address in (near, far, far.getsockname()), (far, near, peer):
        for message in messages:
            sender.sendto(message, address)
        equal(sorted(receiver.recv(MAX) for _ in messages), messages)
        capture.collect()
    equal(repeats(packets(capture)).keys() - {published_address(net["host2a"])}, set())


def test_flows_survive_a_fifth_being_lost(net):
    for name in "border1", "border2":
        net.router.run("tc", "qdisc", "add", "dev", name, "root", "netem", "loss", "20%", "limit", 100_000)
        ktap.defer(net.router.run, "tc", "qdisc", "del", "dev", name, "root")
    near, far = across(net)
    peer = recover(near, far)
    for number in range(3000):
        near.send(b"%d" % number)
    received = []

    def is_over():
        near.send(b"end")
        received.extend(waiting(far, 0.1))
        return b"end" in received

    wait_for(is_over, "the last message")
    numbers = [message for message in received if message.isdigit()]
    equal(len(numbers), len(set(numbers)))
    assert 2000 < len(numbers) < 2700, len(numbers)
    equal(recover(near, far), peer)


def test_a_flow_recovers_from_an_empty_pool(net):
    near, far = across(net)
    peer = exchange(near, far)

    def is_spent():
        [flow] = [flow for flow in dump(net["host1a"], "ota-flow-get") if "source" in flow]
        return not flow["pool"] and "up" not in flow

    net.router.nft("table inet cut { chain forward { type filter hook forward priority 0; policy drop; }; }")
    try:
        for _ in range(60):
            near.send(b"lost")
        wait_for(is_spent, "the flow to fall silent, with no address left")
    finally:
        net.router.nft("delete table inet cut")
    equal(recover(near, far), peer)


def test_flows_need_no_daemon_and_outlast_a_listeners_restart(net):
    near, far = across(net)
    listener, address = net["host2a"], far.getsockname()
    for host in net["host1a"], listener:
        host.stop(SIGKILL)
    for _ in range(200):
        exchange(near, far)
    for host in net["host1a"], listener:
        host.start()
    net.reboot(listener)
    net.wait_for_sas()
    far = opened(listener)
    far.bind(address)
    recover(near, far)


def test_refusals_say_why(net):
    source, listener = net["host1a"], net["host2a"]
    far = serving(listener)
    with listener.socket() as onion:
        onion.bind(("", 9))
        near = opened(source)
        near.sendto(b"hello", (listener.identity, 9))
        with fails(errno.ECONNREFUSED, Reason.REFUSED):
            near.recv(MAX)
    near.sendto(b"hello", (net["core1"].identity, 9))
    with fails(errno.EHOSTUNREACH, Reason.NO_DESCRIPTOR):
        near.recv(MAX)
    with fails(errno.ENETUNREACH, Reason.NO_OTA):
        call(net["core1"], far).recv(MAX)

    source.step_clock(400)
    ktap.defer(source.step_clock, -400)
    with fails(errno.ENETUNREACH, Reason.CLOCK):
        call(source, far).recv(MAX)


def trust_only(net, host, *trusted):
    everyone = [system.trust() for system in net.ases]
    host.configure("ota", trust=list(trusted))
    host.cli("reload")
    ktap.defer(host.cli, "reload")
    ktap.defer(host.configure, "ota", trust=everyone)


def test_a_listener_must_be_vouched_for_by_its_own_as(net):
    source, far = net["host1a"], serving(net["host2a"])
    first, second = (system.trust().partition("@") for system in net.ases)
    for trust in "".join(first), f"{second[0]}@{first[2]}", f"{first[0]}@{second[2]}":
        trust_only(net, source, trust)
        with fails(errno.EHOSTUNREACH, Reason.UNTRUSTED):
            call(source, far).recv(MAX)


def test_a_listener_can_demand_a_certificate(net):
    source, listener = net["host1a"], net["host2a"]
    _, far = across(net, certified=True)
    with fails(errno.ECONNREFUSED, Reason.UNCERTIFIED):
        call(source, far).recv(MAX)
    trust_only(net, listener, net.ases[1].trust())
    with fails(errno.ECONNREFUSED, Reason.UNCERTIFIED):
        call(source, far, certified=True).recv(MAX)
    recover(call(net["host2b"], far, certified=True), far)


def test_the_model_calls_a_listener(net):
    """The model is a whole AS, at the plain router's address."""
    listener, system, anchor = net["host2a"], net.ases[1], Key()
    locator, time = system.border.gateway4, now(listener)
    trust_only(net, listener, f"{identity_text(anchor.public)}@{locator}")
    far = serving(listener, certified=True)
    trusted = parse_identity(system.trust().partition("@")[0]), system.locator
    published = believe(one_time.published_certificate(listener), [trusted], time)
    with net.router.enter():
        wire = ktap.use(socket.socket(type=socket.SOCK_DGRAM))
    wire.bind((locator, OTA_PORT))
    wire.settimeout(ktap.PATIENCE)

    def send(parcel):
        wire.sendto(bytes(parcel._replace(source=stray(locator))), (system.locator, OTA_PORT))

    def handshake(last=locator, **wrong):
        addresses, secret = [*(stray(locator) for _ in range(FIRST_ADDRESSES - 1)), stray(last)], os.urandom(32)
        subject = Certified(addresses[0], dh(secret))._replace(**wrong)
        caller = Caller(parse_identity(listener.identity), published, secret)
        certificate = certify(anchor, Key(), time + DAY, subject, time + DAY)
        hello = caller.call(far.getsockname()[1], os.urandom(16), now(listener), addresses, certificate)
        send(Parcel(published.address, b"", hello))
        answer = parse_packet(wire.recv(2048))
        equal(answer.destination, addresses[0])
        reply, pool = caller.read(answer.payload)
        return reply.status, End(True, *caller.noise.keys(), pool)

    equal(handshake(key=dh(os.urandom(32)))[0], Status.UNCERTIFIED)
    equal(handshake(address=stray(locator))[0], Status.UNCERTIFIED)
    equal(handshake(last=net.ases[0].locator)[0], Status.REFUSED)
    status, end = handshake()
    equal(status, Status.ACCEPTED)
    send(end.seal(*end.cut(b"question")))
    message, peer = far.recvfrom(MAX)
    far.sendto(b"answer", peer)
    while not end.messages:
        end.receive(parse_packet(wire.recv(2048)))
    equal((message, end.messages.pop()), (b"question", b"answer"))


def is_told(sock, size, code, reason):
    sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    with fails(code, reason):
        sock.send(bytes(size))
        sock.recv(MAX)


def test_errors_find_their_way_back(net):
    near, far = across(net)
    loud, _ = across(net, errors=True)
    for node, device in (net.router, "border2"), (net["core2"], "access2"), (net["core1"], "eth0"):
        node.ip(f"link set {device} mtu 1000")
        try:
            is_told(loud, 992, errno.EMSGSIZE, Reason.TOO_BIG)
            # Without the option a flow goes on as if nothing had come, since anyone can forge an error.
            counted(net["host1a"], "ota_errors", lambda: near.send(bytes(992)))
            exchange(near, far)
        finally:
            node.ip(f"link set {device} mtu 1500")
            for router in net["access1"], net["border1"]:
                router.ip("route flush cache")

    net["core2"].ip(f"route add unreachable {net['host2a'].ipv4}")
    ktap.defer(net["core2"].ip, f"route del unreachable {net['host2a'].ipv4}")
    is_told(loud, 5, errno.EHOSTUNREACH, Reason.UNREACHABLE)
    with fails(errno.EHOSTUNREACH, Reason.UNREACHABLE):
        call(net["host1b"], far).recv(MAX)


def test_flows_outlast_the_change_of_keys_and_addresses_expire(net):
    """Last in this lab, since it moves the clocks."""
    def days(router):
        return {key["id"]: "current" in key for key in dump(router, "key-get") if key["type"] == "as"}

    border, listener = net["border2"], net["host2a"]
    old, today = published_address(listener), (now(border) + 3700) // DAY
    move_clocks(net, advance=(today + 1) * DAY - 50 - now(border))
    wait_for(lambda: published_address(listener) != old, "the listener to renew its address")
    near, far = across(net)
    peer, capture = exchange(near, far), watch(net)
    packet = sent_with(capture, near, far, 333)

    # The routers of an AS do not change at the same moment.
    for node in net:
        node.advance_clock(60)
        for _ in range(100):
            equal(exchange(near, far), peer)
    assert days(border)[today + 1] and not days(border)[today]
    wait_for(lambda: days(border).keys() == {today, today + 1, today + 2}, "the next key, and the oldest to go")
    assert not capture.contains(published_address(listener)), "the flow had to recover"

    move_clocks(net, advance=180)
    counted(border, "drop_ota_expired", lambda: inject(net, packet.payload, packet.destination))
    recover(near, far)


def test_a_cover_hides_an_as():
    net = ktap.use(ota.ota(cover=True, hosts=1))
    hidden, cover, capture = net.ases[0], net["cover"].ipv4, watch(net)
    for source, listener in net.hosts, net.hosts[::-1]:
        near, far = pair(source, listener, errors=True)
        exchange(near, far, os.urandom(5000))
    assert packets(capture) and not capture.contains(socket.inet_aton(hidden.locator))
    equal({address for packet in packets(capture) for address in (packet.source, packet.destination)},
          {cover, net.ases[1].locator})

    # The cover is all that the failing router can see of the source.
    near, _ = pair(*net.hosts, errors=True)
    net["core2"].ip("link set access2 mtu 1000")
    is_told(near, 992, errno.EMSGSIZE, Reason.TOO_BIG)


def test_an_as_needs_only_its_edges():
    net = ktap.use(ota.ota(tunnel=True, hosts=1))
    capture = watch(net)
    exchange(*pair(*net.hosts), os.urandom(5000))
    assert packets(capture) and not any(capture.contains(socket.inet_aton(host.ipv4)) for host in net.hosts)


ktap.main()
