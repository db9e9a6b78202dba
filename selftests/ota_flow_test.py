#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""HORNET_PROTO_OTA sockets on a bare host, with the model as its router and its peers."""

import errno
import os
import random
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import hornet
from hornet import HORNET_OTA_CERTIFIED, HORNET_OTA_ERRORS, HORNET_OTA_PAD, HORNET_OTA_PER_FLOW, SOL_HORNET, Reason

from lab import bare_ota, module
from lab.bare import flip
from lab.bare_ota import COVER, ELSEWHERE, LOCATOR, OTHER_HID, ROUTER, WITHOUT_POLICY, WITHOUT_SA, ip, stray, udp
from lab.ends import PORT, unread
from lab.namespace import run
from lab.ota_ends import Host, Peer
from lib import ktap
from lib.ktap import equal, raises
from lib.traffic import exchange, fails
from model import ota
from model.body import WINDOW, content, make_body
from model.layers import BodyType
from model.ota import ACCESS_PORT, BUNDLE, NO_ADDRESS, USE, Addresses, Certify, Code, Parcel
from model.ota_flow import ADDRESSES, FLAG_ASK, MOST_OWED, RESERVE, Supply
from model.primitives import encipher

OPTIONS = HORNET_OTA_PER_FLOW, HORNET_OTA_PAD, HORNET_OTA_CERTIFIED, HORNET_OTA_ERRORS
MAX_OFFERS, OFFER_SECONDS = 4, 30

ktap.fixture(bare_ota.wires)


def as_listener(wires, *options, **flags):
    """The host, its socket, its peer, and the peer's name."""
    node = ktap.use(Host(wires))
    sock = node.serve(*options)
    return node, sock, *node.caller(sock, **flags)


def as_source(wires, *options, **flags):
    node = ktap.use(Host(wires))
    sock = node.socket(*options)
    peer = node.callee(sock)
    peer.answer(**flags)
    return node, sock, peer, sock.getpeername()


def numbered(count):
    return [b"%05d" % number for number in range(count)]


def both_ways(sock, peer, name, message=b"there and back"):
    sock.sendto(message, name)
    equal(peer.read(), [message])
    peer.send(message)
    equal(sock.recvfrom(1 << 16), (message, name))


def noise():
    return Parcel(stray(LOCATOR), stray(), os.urandom(1024))


def error(code, mtu=0):
    return Parcel(stray(LOCATOR), stray(), ota.error(code, mtu))


def test_source(wires):
    node = ktap.use(Host(wires))
    sock, identity = node.socket(), os.urandom(32)
    sock.sendto(b"early", name := (hornet.format_identity(identity), PORT))
    request = node.request(identity=identity, port=PORT, protocol=hornet.HORNET_PROTO_OTA, cause="new")
    assert not request.keys() & {"padded", "certified"}
    peer = Peer(node, False, request["token"])
    peer.fid = request["flow"]
    assert "up" not in peer.state()
    equal(node.sync(), [])
    peer.answer()
    equal(peer.read(), [b"early"])
    both_ways(sock, peer, name)
    equal({parcel.source for parcel in peer.parcels}, {NO_ADDRESS})
    assert peer.state().items() >= {"source": True, "port": PORT, "locator": bare_ota.number_of(ELSEWHERE)}.items()


def test_sizes(wires):
    for start in (as_source, as_listener):
        node, sock, peer, name = start(wires)
        for size in (0, 1, 992, 993, 5000):
            both_ways(sock, peer, name, os.urandom(size))
        equal(sorted(len(parcel.payload) - 32 for parcel in peer.data()), [0, 1, 1, 40, *[992] * 7])
        node.nl.do("node-del")
        node.abandon()


def test_largest_message(wires):
    _, sock, peer, name = as_source(wires)
    sock.send(message := os.urandom(hornet.HORNET_MAX_MESSAGE))
    equal(peer.read(), [message])
    with raises(errno.EMSGSIZE):
        sock.send(message + b"!")
    peer.send_body(*reversed(peer.cut(message)))
    equal(sock.recvfrom(1 << 16), (message, name))


def test_flows_are_told_apart_by_fid(wires):
    node, sock, first, first_name = as_listener(wires)
    other = node.serve(port=PORT + 1)
    ends = [(sock, first, first_name), (sock, *node.caller(sock)), (other, *node.caller(other))]
    equal((len({peer.fid for _, peer, _ in ends} - {0}), len({name for *_, name in ends})), (3, 3))
    packet = first.parcel(*first.cut(b"first's"))
    with node.refusing("damaged"):
        ends[1][1].deliver(packet)
    with node.refusing("no_session"):
        node.tell(packet.message(0xFFFFFFFF))
    first.deliver(packet)
    equal(sock.recvfrom(100), (b"first's", first_name))
    for end in ends:
        both_ways(*end)


def test_replays(wires):
    node, sock, peer, _ = as_listener(wires)
    early, late, stale = (peer.cut(message)[0] for message in (b"early", b"late", b"stale"))
    packets = [peer.parcel(late), peer.parcel(early)]
    for packet, message in zip(packets, (b"late", b"early"), strict=True):
        peer.deliver(packet)
        equal(sock.recv(100), message)
    with node.refusing("window", 3):
        peer.deliver(*packets, peer.parcel(early))
    peer.seq += 2 * WINDOW
    peer.send(b"far ahead")
    equal(sock.recv(100), b"far ahead")
    with node.refusing("window"):
        peer.send_body(stale)
    peer.send_body(make_body(peer.seq - WINDOW, BodyType.DATA, b"just in time", 0, 1))
    equal(sock.recv(100), b"just in time")


def test_damage(wires):
    node, sock, peer, _ = as_listener(wires)
    good = peer.parcel(*peer.cut(b"intact"))
    bad = [*(good._replace(payload=flip(good.payload, at)) for at in range(len(good.payload))),
           *(good._replace(payload=payload) for payload in (good.payload[:-1], good.payload + b"\0")),
           *(good._replace(destination=flip(good.destination, at)) for at in (0, 4, 35)), noise()]
    with node.refusing("damaged", len(bad)):
        peer.deliver(*bad)
    equal(unread(sock), [])
    peer.deliver(good)
    equal(sock.recv(100), b"intact")


def test_bodies_that_make_no_sense(wires):
    node, sock, peer, _ = as_listener(wires)
    seq, supply = peer.seq, bytes(Supply(0, 1, [stray()]))
    bad = [
        *(make_body(seq, kind, bytes(8)) for kind in (0, BodyType.PATH, BodyType.ACK, BodyType.CLOSE, 13, 15)),
        *(make_body(seq, ADDRESSES, data) for data in (b"", supply[:8], supply[:-1], supply + b"\0")),
        make_body(seq, ADDRESSES, supply, flags=2), make_body(seq, ADDRESSES, supply, 0, 1),
        make_body(seq, BodyType.DATA, b"x", 0, 1, FLAG_ASK), make_body(seq, BodyType.DATA, b"x", 0, 2),
        make_body(seq, BodyType.DATA, b"x"), make_body(2**63, BodyType.DATA, b"x", 0, 1),
    ]
    with node.refusing("body", len(bad) + 1):
        peer.send_body(*bad)
        # Its head claims more than there is.
        short, to = bytes(make_body(seq, BodyType.DATA, bytes(100), 0, 1))[:131], stray(LOCATOR)
        peer.deliver(Parcel(to, stray(), encipher(peer.tx_key, short, to)))
    peer.send_body(peer.body(BodyType.PADDING, b"nothing"), *peer.cut(b"something"))
    equal(sock.recv(100), b"something")


def test_only_its_router_is_heard(wires):
    node, sock, peer, _ = as_listener(wires)
    message = peer.parcel(*peer.cut(b"genuine")).message(peer.fid)
    with node.refusing("ota_clear", 2):
        wires.access.send(ip(ROUTER, wires.access.near, socket.IPPROTO_UDP, udp(ACCESS_PORT, message)))
        node.tell(message, OTHER_HID, claimed=ROUTER)
    with node.refusing("ota_foreign"):
        node.tell(message, OTHER_HID)
    with node.refusing("ota_malformed", 4):
        for bad in (message[:111], flip(message, 0), Addresses(bytes(8), 2, (stray(),)).message(peer.fid),
                    noise()._replace(payload=bytes(1023)).message(0)):
            node.tell(bad)
    node.tell(message)
    equal(sock.recv(100), b"genuine")


def test_nothing_is_sent_in_clear(wires):
    node, sock, peer, name = as_listener(wires)
    for router in (WITHOUT_POLICY, WITHOUT_SA, bare_ota.ENCAPSULATED):
        node.set_ota("host", router=router)
        before = node.nl.counters()
        sock.sendto(b"secret", name)
        ktap.wait_for(lambda since=before: node.drops(since) or node.poll(), "the message to go or be dropped")
        equal((node.drops(before).keys(), node.sync()), ({"ota_clear"}, []))
        with raises(errno.EHOSTUNREACH):
            node.nl.do("ota-send", message=Certify(bytes(32)).message(0))
    node.set_ota("host", router=ROUTER)
    peer.give(BUNDLE)
    both_ways(sock, peer, name)


def test_messages_for_the_daemon(wires):
    node = ktap.use(Host(wires))
    waiting = node.callee(node.socket())
    for message in (noise().message(0), noise().message(waiting.fid), Certify(os.urandom(276)).message(0),
                    Addresses(bytes(4) + b"mine", 1, (stray(LOCATOR),)).message(waiting.fid)):
        node.tell(message)
        equal(node.event(node.events, "ota-message-ntf"), {"message": message})
    for item in (noise(), Addresses(bytes(8), 18), Certify(bytes(32))):
        node.nl.do("ota-send", message=item.message(5))
        equal(node.message_in(node.receive()), item.message(5))
    for item in (error(Code.UNREACHABLE), Addresses(bytes(8), 28), Certify(bytes(276))):
        with raises(errno.EINVAL):
            node.nl.do("ota-send", message=item.message(5))


def test_pool_refills_ahead_of_need(wires):
    node, sock, peer, name = as_listener(wires)
    peer.generous = False
    for message in numbered(5):
        sock.sendto(message, name)
    node.until(lambda: peer.owed and peer.asked, "a request, though over half of the pool is left")
    assert peer.pool, "the request brought no address to answer to"
    peer.generous = True
    equal(peer.read(5), numbered(5))
    node.until(lambda: peer.state()["pool"] > 22, "the pool to fill")


def test_host_supplies_what_is_wanted(wires):
    node, _, peer, _ = as_listener(wires)
    peer.give(1, want=100)
    node.until(lambda: len(peer.pool) >= 100, "100 addresses")
    equal((peer.peer_given, {node.issued[address] for address in peer.pool}), (len(set(peer.pool)), {peer.fid}))
    given = peer.peer_given
    peer.give(1, ask=True)
    node.until(lambda: peer.peer_given > given, "an answer, though nothing is owed")

    # A greedy peer gets no more than the limit, and the numbers wrap.
    for _ in range(3):
        peer.pool.clear()
        peer.give(BUNDLE)
        peer.give(BUNDLE, want=2**31 - 1000)
        goal = peer.peer_given + 2**31 - 1000
        node.until(lambda goal=goal: peer.peer_given >= goal and len(peer.pool) >= MOST_OWED, "all that is owed")
        node.catch_up()
        assert len(peer.pool) < MOST_OWED + BUNDLE and not node.sync()


def test_reserve(wires):
    node = ktap.use(Host(wires))
    peer = node.callee(sock := node.socket())
    node.answering = peer.generous = False
    for message in numbered(30):
        sock.send(message)
    peer.answer()
    # It keeps one more for the request that the router has yet to answer.
    node.until(lambda: len(peer.messages) >= BUNDLE - RESERVE - 1, "all that the pool allows")
    node.catch_up()
    assert peer.state()["pool"] in (RESERVE, RESERVE + 1)
    node.issue(*node.unanswered[0])
    node.until(lambda: peer.asked, "a request")
    assert len(peer.messages) <= BUNDLE - RESERVE
    node.answering = peer.generous = True
    equal(peer.read(30), numbered(30))


def test_drop_ota_pool(wires):
    node, _, peer, _ = as_listener(wires, count=1)
    peer.give(1, want=20 * BUNDLE)
    node.until(lambda: len(peer.bodies) == 2, "a supply to each of the two addresses")
    node.catch_up()
    # A tick may take a fetch for lost, and repeat it.
    assert len(node.issued) <= 10 * BUNDLE
    before = node.nl.counters()["drop_ota_pool"]
    node.issue(peer.fid, Addresses((1 << 32).to_bytes(8), 3))
    ktap.wait_for(lambda: node.nl.counters()["drop_ota_pool"] > before, "the supply to be dropped")


def test_lost_supplies(wires):
    node, sock, peer, _ = as_source(wires)
    node.answering = peer.generous = False
    for message in numbered(100):
        sock.send(message)
    node.until(lambda: len(node.unanswered) >= 2, "the router to be asked again")
    node.answering = True
    for _ in range(2):
        node.until(lambda: peer.asked, "the peer to be asked")
        peer.supply(peer.addresses(BUNDLE))
    peer.generous = True
    equal(peer.read(100), numbered(100))


def test_old_addresses_are_not_used(wires):
    node, sock, peer, _ = as_source(wires)
    equal(peer.state()["pool"], BUNDLE)
    node.advance(USE)
    ktap.wait_for(lambda: not peer.state()["pool"], "the pool to empty")
    node.catch_up()
    node.owners.clear()
    sock.send(b"later")
    peer.give(BUNDLE)
    equal(peer.read(), [b"later"])


def until_full(sock, name, size, meanwhile=lambda: None):
    """Returns what was sent before EAGAIN."""
    sent = []

    def full():
        assert len(sent) < 2000, "there is no limit"
        meanwhile()
        try:
            sock.sendto(message := (b"%05d" % len(sent)).ljust(size), name)
        except BlockingIOError:
            return True
        sent.append(message)
        return False

    sock.setblocking(False)
    ktap.wait_for(full, "EAGAIN", pause=0)
    return sent


def test_source_gets_eagain(wires):
    _, sock, peer, name = as_source(wires)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 20_000)
    sent = until_full(sock, name, 5)
    equal(peer.read(len(sent)), sent)
    sock.settimeout(ktap.PATIENCE)
    both_ways(sock, peer, name)


def test_listener_gets_eagain_for_one_peer(wires):
    node, sock, peer, name = as_listener(wires)
    other, other_name = node.caller(sock)
    # A peer that gave nothing for 5 s would count as gone.
    sent = until_full(sock, name, 20_000, lambda: peer.give(1))
    sock.sendto(b"unhindered", other_name)
    equal(other.read(), [b"unhindered"])
    equal(peer.read(len(sent)), sent)


def check_burst(node, sock, peer, name):
    """Several times what any queue holds."""
    messages, longest = numbered(1500), 0
    sock.setblocking(True)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 20_000)
    with ThreadPoolExecutor() as pool:
        sender = pool.submit(lambda: [sock.sendto(message, name) for message in messages])
        try:
            for count in range(100, len(messages) + 1, 100):
                started = time.monotonic()
                node.until(lambda count=count: len(peer.messages) >= count, f"{count} messages")
                longest = max(longest, time.monotonic() - started)
        except BaseException:
            node.nl.do("node-del")
            node.abandon()
            if peer.source and longest > 1:
                ktap.skip("on this machine the model is so slow that a listener takes it for stalled")
            raise
    equal((sender.result(), sorted(peer.messages)), ([5] * len(messages), messages))


def test_source_blocks_in_a_burst(wires):
    check_burst(*as_source(wires))


def test_listener_blocks_in_a_burst(wires):
    check_burst(*as_listener(wires))


def test_peer_without_addresses_does_not_block_a_listener(wires):
    """It uses up the pool by asking, and so is never asked itself."""
    node, sock, peer, name = as_listener(wires, count=1)
    peer.give(1, want=2 * BUNDLE)
    node.until(lambda: not peer.state()["pool"] and len(peer.bodies) == 2, "the pool to empty")
    # More than may wait for a peer that is still there. A send that stays blocked times out.
    sock.setblocking(True)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("2l", int(ktap.PATIENCE), 0))
    equal([sock.sendto(bytes(20_000), name) for _ in range(20)], [20_000] * 20)


def test_peer_that_trickles_addresses_does_not_block_a_listener(wires):
    node, sock, peer, name = as_listener(wires, count=1)
    node.answering = False
    sock.setblocking(False)

    def sends():
        try:
            return sock.sendto(bytes(20_000), name)
        except BlockingIOError:
            return 0

    for _ in range(20):
        sends()
    ktap.wait_for(lambda: peer.give(1) or sends(), "the listener to stop waiting", pause=1)


def test_offer_waits_for_a_body(wires):
    """Or a replayed handshake would take a flow over."""
    node, sock, peer, name = as_listener(wires)
    successor = peer.successor(COVER)
    peer.generous = True
    equal(successor.offer(), {"flow": peer.fid, "known": True})
    both_ways(sock, peer, name)
    equal((successor.parcels, peer.state()["locator"]), ([], bare_ota.number_of(ELSEWHERE)))

    successor.seq, peer.generous = peer.seq + 1, False
    successor.send(b"anew")
    equal(sock.recvfrom(100), (b"anew", name))
    both_ways(sock, successor, name)
    with node.counting("damaged"):
        peer.send(b"old")


def test_offers_are_few_and_brief(wires):
    node = ktap.use(Host(wires))
    sock, token = node.serve(), os.urandom(16)
    peers = [Peer(node, True, token) for _ in range(MAX_OFFERS + 1)]
    equal([peer.offer() for peer in peers], [{"flow": peers[0].fid}] * len(peers))
    with node.refusing("damaged"):
        peers[0].send(b"forgotten")
    peers[2].send(b"third")
    equal(sock.recv(100), b"third")
    with node.refusing("damaged"):
        peers[1].send(b"overtaken")
    node.advance(OFFER_SECONDS)
    with node.refusing("damaged"):
        peers[3].send(b"expired")


def test_locator_is_pinned(wires):
    node, sock, peer, name = as_listener(wires, count=RESERVE)
    for addresses in ([stray(COVER)], [*peer.addresses(20), stray(COVER)]):
        with node.refusing("ota_foreign"):
            peer.send_body(peer.supply(addresses))
    equal(peer.state()["pool"], RESERVE)
    for addresses in (stray() + stray(COVER), stray() + b"\0", b"", stray() * (BUNDLE + 1)):
        with raises(errno.EINVAL if 0 < len(addresses) < 100 else errno.ERANGE):
            node.nl.do("ota-accept", token=peer.token, identity=node.identity, port=PORT,
                       **peer.keys() | {"addresses": addresses})
    both_ways(sock, peer, name)


def test_recovery(wires):
    node, sock, peer, name = as_source(wires)
    both_ways(sock, peer, name)
    peer.generous = False
    for message in numbered(100):
        sock.send(message)
    node.until(lambda: "up" not in peer.state(), "the flow to fall silent")
    node.request(flow=peer.fid, token=peer.token, cause="silent")
    node.catch_up()
    assert len(peer.messages) < 100
    node.tell(answer := noise().message(peer.fid))
    equal(node.event(node.events, "ota-message-ntf")["message"], answer)

    second = peer.successor()
    second.answer(known=True)
    equal(sorted([*peer.messages, *second.read(100 - len(peer.messages))]), numbered(100))
    assert min(body.seq for body in second.bodies) > max(body.seq for body in peer.bodies)
    with node.counting("window"):
        second.send_body(make_body(peer.seq - 1, BodyType.PADDING))

    # A listener that has lost the flow counts from 0.
    third = second.successor()
    third.seq = third.given = third.peer_wanted = 0
    third.answer()
    both_ways(sock, third, name)


def test_close(wires):
    node, sock, peer, _ = as_listener(wires)
    sock.close()
    node.until(lambda: peer.bodies, "a close")
    equal([(body.type, content(body)) for body in peer.bodies], [(BodyType.CLOSE, peer.seq.to_bytes(8))])

    peer = node.callee(sock := node.socket())
    peer.answer()
    sock.send(b"unheard")
    peer.read()
    peer.send_body(peer.body(BodyType.CLOSE, bytes(8)))
    with fails(errno.ECONNREFUSED, Reason.REFUSED):
        sock.recv(1)
    with raises(errno.ENOENT):
        peer.answer()


def test_per_flow(wires):
    node, sock, peer, _ = as_source(wires, HORNET_OTA_PER_FLOW)
    peer.lasting, used = True, []

    def has_source():
        """It keeps one back from a supply of its own."""
        peer.give(3, ask=True)
        sock.send(b"probe")
        peer.read()
        return peer.data()[-1].source not in (NO_ADDRESS, *used)

    for _ in range(2):
        ktap.wait_for(has_source, "a lasting source address")
        for message in numbered(100):
            sock.send(message)
        equal(peer.read(100), numbered(100))
        [(destination, source)] = {parcel[:2] for parcel in peer.data()[-100:]}
        assert node.issued[source] == peer.fid and source not in peer.pool and "per_flow" in peer.state()
        used += destination, source
        node.advance(USE)
    equal(len(set(used)), 4)


def test_padding(wires):
    node = ktap.use(Host(wires))
    plain, padding, dialer = node.serve(), node.serve(HORNET_OTA_PAD, port=PORT + 1), node.socket()
    assert "padded" in Peer(node, True, os.urandom(16)).offer(PORT + 1)
    callee = node.callee(dialer)
    callee.answer(padded=True)
    for sock, peer, name in ((plain, *node.caller(plain, padded=True)), (padding, *node.caller(padding)),
                             (dialer, callee, dialer.getpeername())):
        peer.padded = True
        peer.give(ask=True)
        for size in (0, 1, 1000):
            both_ways(sock, peer, name, bytes(size))
        node.until(lambda peer=peer: peer.pool, "a supply")
        equal(({len(parcel.payload) for parcel in peer.parcels}, peer.state()["padded"]), ({1024}, True))
    node.socket(HORNET_OTA_PAD).connect((hornet.format_identity(identity := os.urandom(32)), PORT))
    assert "padded" in node.request(identity=identity)


def test_certified(wires):
    node = ktap.use(Host(wires))
    sock = node.serve(HORNET_OTA_CERTIFIED)
    with raises(errno.EACCES):
        Peer(node, True, os.urandom(16)).offer()
    equal(node.nl.dump("ota-flow-get"), [])
    peer, name = node.caller(sock, certified=True)
    assert "certified" in peer.state()
    # Nor may it recover without one.
    with raises(errno.EACCES):
        Peer(node, True, peer.token).offer()
    both_ways(sock, peer, name)
    node.socket(HORNET_OTA_CERTIFIED).connect((hornet.format_identity(identity := os.urandom(32)), PORT))
    assert "certified" in node.request(identity=identity)


def test_errors_are_reported_on_request(wires):
    node, sock, peer, name = as_source(wires)
    peer.deliver(error(Code.TOO_BIG, 1000))
    ktap.wait_for(lambda: "error" in peer.state(), "the error")
    equal((peer.state()["error"], peer.state()["mtu"]), (Reason.TOO_BIG, 1000))
    both_ways(sock, peer, name)
    peer.give()
    ktap.wait_for(lambda: "error" not in peer.state(), "a supply to clear it")

    sock.setsockopt(SOL_HORNET, HORNET_OTA_ERRORS, 1)
    for code, number, reason in ((Code.UNREACHABLE, errno.EHOSTUNREACH, Reason.UNREACHABLE),
                                 (Code.TOO_BIG, errno.EMSGSIZE, Reason.TOO_BIG)):
        peer.deliver(error(code))
        with fails(number, reason):
            sock.recv(1)
        both_ways(sock, peer, name)
    equal(node.nl.counters()["ota_errors"], 3)


def test_errors_end_a_flow_that_never_worked(wires):
    node = ktap.use(Host(wires))
    peer = node.callee(sock := node.socket())
    peer.deliver(*[error(Code.TOO_BIG, 576)] * 3)
    with fails(errno.EMSGSIZE, Reason.TOO_BIG):
        sock.recv(1)


def test_ports_are_apart_from_onion_sockets(wires):
    node = ktap.use(Host(wires))
    onion = ktap.use(node.host.socket())
    onion.bind(("", PORT))
    with raises(errno.ECONNREFUSED):
        Peer(node, True, os.urandom(16)).offer()
    sock = node.serve()
    with raises(errno.EADDRINUSE):
        node.serve()
    peer, name = node.caller(sock)
    with fails(errno.EHOSTUNREACH, Reason.PEER_GONE):
        onion.sendto(b"not its peer", name)
    for client, server in ((node.socket(), sock), (ktap.use(node.host.socket()), onion)):
        client.connect(("", PORT))
        exchange(client, server)
    with raises(errno.ECONNREFUSED):
        node.nl.do("ota-accept", token=os.urandom(16), identity=os.urandom(32), port=PORT, **peer.keys())

    onion = ktap.use(node.host.socket())
    peer = node.callee(onion)
    with raises(errno.ENOENT):
        peer.answer()
    with node.refusing("no_session"):
        peer.send(b"not for a flow through relays")


def test_ping(wires):
    node = ktap.use(Host(wires))
    peer = Peer(node, True, os.urandom(16))
    peer.offer(port=0)
    peer.send(b"echo")
    equal(peer.read(), [b"echo"])


def test_options(wires):
    node = ktap.use(Host(wires))
    sock, onion = node.socket(), ktap.use(node.host.socket())
    equal(sock.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL), hornet.HORNET_PROTO_OTA)
    for option in OPTIONS:
        equal(sock.getsockopt(SOL_HORNET, option), 0)
        for value in (2, 0):
            sock.setsockopt(SOL_HORNET, option, value)
            equal([sock.getsockopt(SOL_HORNET, item) for item in OPTIONS],
                  [bool(value) and item == option for item in OPTIONS])
        with raises(errno.EINVAL):
            sock.setsockopt(SOL_HORNET, option, b"\1")
    on_paths = hornet.HORNET_PATH, hornet.HORNET_PATH_LENGTH, hornet.HORNET_PATHS
    for target, options in ((onion, OPTIONS), (sock, on_paths)):
        for option in options:
            with raises(errno.ENOPROTOOPT):
                target.setsockopt(SOL_HORNET, option, 1)
            with raises(errno.ENOPROTOOPT):
                target.getsockopt(SOL_HORNET, option)
    node.callee(sock)
    for option in OPTIONS[:3]:
        with raises(errno.EISCONN):
            sock.setsockopt(SOL_HORNET, option, 1)
    with node.host.enter(), raises(errno.EPROTONOSUPPORT):
        hornet.socket(socket.SOCK_STREAM, hornet.HORNET_PROTO_OTA)


def test_limit_on_a_pool(wires):
    node, _, peer, _ = as_listener(wires)
    for _ in range(60):
        peer.give(BUNDLE)
    ktap.wait_for(lambda: node.nl.counters()["ota_received"] == 61, "the supplies")
    assert BUNDLE < peer.state()["pool"] < MOST_OWED


def test_random_bodies(wires):
    node, sock, peer, name = as_listener(wires)
    dice, before = random.Random(1), node.nl.counters()
    for _ in range(300):
        kind = dice.choice([BodyType.PADDING, BodyType.DATA, ADDRESSES, ADDRESSES, dice.randrange(256)])
        numbers = dice.getrandbits(32), dice.getrandbits(32)
        data = bytes(Supply(*numbers, peer.addresses(dice.randrange(4)))) + bytes(dice.random() < 0.1)
        fields = (dice.choice([0, 0, 0, 0, 1, dice.randrange(256)]) for _ in range(3))
        peer.send_body(make_body(dice.randrange(1, 100), kind, data, *fields))

    def counts():
        return node.nl.counters()["ota_received"] - before["ota_received"], node.drops(before)

    ktap.wait_for(lambda: (found := counts())[0] + sum(found[1].values()) >= 300, "each to be taken or dropped")
    taken, drops = counts()
    assert taken > 30 and drops.keys() - {"reassembly"} == {"body", "window"}, (taken, drops)
    node.sync()
    unread(sock)
    both_ways(sock, *node.caller(sock))


@contextmanager
def flooding(node, peer):
    """Data, and requests for addresses, from a thread."""
    bodies = [body for _ in range(100) for body in (*peer.cut(b"flood"), peer.supply(peer.addresses(3), ask=True))]
    messages, done = [peer.parcel(body).message(peer.fid) for body in bodies], threading.Event()
    messages.append(Addresses(b"\0\0\0\1" + bytes(4), 1, (stray(LOCATOR),)).message(peer.fid))

    def flood():
        os.sched_setaffinity(0, {os.cpu_count() - 1})
        # The wire goes with the node's namespace.
        with suppress(OSError):
            while not done.is_set():
                for message in messages:
                    node.tell(message)

    with ThreadPoolExecutor() as pool:
        future = pool.submit(flood)
        try:
            ktap.wait_for(lambda: node.nl.counters()["ota_received"] > 10, "the flood")
            yield
        finally:
            done.set()
    future.result()


def test_stopping_the_node(wires):
    node, sock, peer, name = as_listener(wires)
    dialer = node.socket()
    node.callee(dialer).answer()
    until_full(dialer, dialer.getpeername(), 20_000)
    dialer.setblocking(True)
    with ThreadPoolExecutor() as pool, flooding(node, peer):
        blocked = pool.submit(dialer.send, bytes(20_000))
        node.nl.do("node-del")
        node.abandon()
        assert isinstance(blocked.exception(ktap.PATIENCE), OSError)
    with fails(errno.ENETDOWN, Reason.NO_NODE):
        sock.sendto(b"too late", name)


def test_turning_it_off_and_on(wires):
    node, sock, peer, name = as_listener(wires)
    with flooding(node, peer):
        for _ in range(3):
            node.set_ota("core", locator=LOCATOR)
            sock.sendto(b"as a router", name)
            node.set_ota()
            sock.sendto(b"as nothing", name)
            with raises(errno.ENETUNREACH):
                node.nl.do("ota-send", message=Certify(bytes(32)).message(0))
            node.set_ota("host", router=ROUTER)
    sock.close()
    ktap.wait_for(lambda: not node.nl.dump("ota-flow-get"), "the flow to end")
    node.sync()
    sock = node.serve()
    both_ways(sock, *node.caller(sock))


def test_deleting_the_namespace():
    wires = ktap.use(bare_ota.wired())
    node, sock, peer, _ = as_listener(wires)

    def devices():
        with node.peers.enter():
            return {name for _, name in socket.if_nameindex()}

    with flooding(node, peer):
        sock.close()
        node.abandon()
        run("ip", "netns", "delete", node.host.netns)
        ktap.wait_for(lambda: "access" not in devices(), "the namespace to go")


def test_unloading(wires):
    ktap.use(module.restored())
    node, sock, peer, _ = as_listener(wires)
    # Flows to the echo port have no socket, and so outlast the last reference.
    echo = Peer(node, True, os.urandom(16))
    echo.offer(port=0)
    with flooding(node, echo):
        sock.close()
        node.abandon()
        module.unload()
    module.load()
    node, sock, peer, name = as_listener(wires)
    both_ways(sock, peer, name)


ktap.main()
