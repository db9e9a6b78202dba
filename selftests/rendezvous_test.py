#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The kernel as a rendezvous point, a hidden service and its client, with the model as all the rest."""

import errno
import os
import socket
import struct
import time

import hornet

from lab import bare, ends, far_end, module, sides
from lab.bare import Bare, flip, route
from lab.capture import SO_RCVBUFFORCE
from lab.ends import ModelSource, unread
from lab.namespace import run
from lab.sides import Side, counting, opening_of, random_bodies
from lab.tunnels import NOT_HIDDEN, PORT, Client, Half, Point, Service, add_service, joined
from lib import ktap
from lib.ktap import equal, raises, wait_for
from lib.traffic import user
from model.ahdr import make_ahdr
from model.body import make_body
from model.circuit import Layer, StreamEnd
from model.layers import (
    DATA_CHDR,
    FLAG_CIRCUIT,
    INNER_DATA_SIZE,
    INNER_SIZE,
    NOTE_SIZE,
    OPENING_CHDR,
    BodyType,
    Greeting,
    Nested,
    Request,
    Role,
    probe,
)
from model.names import identity_text
from model.primitives import undo_layers
from model.rendezvous import NO_HANDLE, NOISE1_SIZE, cross, gamma_of, point_step, solve, work_done
from model.setup import Destination, SourceSetup

OWNER, STRANGER = 4001, 4002
SIZES = 0, 1, INNER_DATA_SIZE, INNER_DATA_SIZE + 1, 5000
INTRODUCTIONS_PER_SECOND, QUEUE_BODIES = 2000, 32

ktap.fixture(bare.net)


def nest(node, far, inner=b"", **fields):
    """A cell for the node as a point, through a tunnel of its own."""
    tunnel = route(node.mint(0, Role.RENDEZVOUS))
    body = Nested(ahdr=far.ahdr, inner=inner or os.urandom(INNER_SIZE), **fields)
    return tunnel.cell(undo_layers(tunnel.layers, bytes(body)))


def test_point_unnests_and_keeps_nothing(net):
    node, a, b = bare.start(net)
    far, before = node.route(b), node.nl.counters()
    inners = [os.urandom(INNER_SIZE) for _ in range(20)]
    cells = [nest(node, far, inner) for inner in inners]
    # Among ordinary ones, so that batches hold both kinds.
    a.send_burst([a.keys.seal(cell) for nested in cells for cell in (nested, node.route(a).cell())])
    for cell, inner in zip(cells, inners, strict=True):
        got = b.receive()
        equal(got[:344], point_step([node.sv], cell).cell[:344])
        equal(undo_layers(far.layers, got[344:])[:INNER_SIZE], inner)
    equal((len(a.sync()), node.nl.counters()["cells_unnested"] - before["cells_unnested"]), (20, 20))
    state = node.nl.do("node-get")
    equal([state[name] for name in ("flows", "sessions", "circuits", "links")], [0, 0, 0, 2])


def test_rule_2_point_pads_with_random_bytes(net):
    node, a, b = bare.start(net)
    far, paddings = node.route(b), set()
    for _ in range(4):
        a.send(nest(node, far, os.urandom(16).ljust(INNER_SIZE, b"\0")))
        paddings.add(undo_layers(far.layers, b.receive()[344:])[INNER_SIZE:])
    equal(len(paddings), 4)
    assert all(len(set(padding)) > 128 for padding in paddings)


def test_rule_1_point_checks_the_zeros(net):
    node, a, b = bare.start(net)
    far = node.route(b)
    a.refused("damaged", *(nest(node, far, zero=flip(bytes(16), at)) for at in (0, 15)), flip(nest(node, far), 1367))
    a.passes(b, nest(node, far))


def test_rule_9_one_reentry_only(net):
    node, a, b = bare.start(net)
    before = node.nl.counters()["cells_unnested"]
    a.refused("action", nest(node, route(node.mint(0, Role.RENDEZVOUS))))
    equal(node.nl.counters()["cells_unnested"], before + 1)
    a.passes(b, nest(node, node.route(b)))


def test_inner_cell_takes_the_whole_step(net):
    node, a, b = bare.start(net)
    far, inner = node.route(b), os.urandom(INNER_SIZE)
    a.passes(b, cell := nest(node, far, inner))
    a.refused("replay", cell, nest(node, far, inner), nest(node, far, flip(inner, 16)))
    a.refused("mac", nest(node, far._replace(ahdr=flip(far.ahdr, 100))))
    a.refused("expired", nest(node, node.route(b, expiry=node.expiry() - 180)))
    a.refused("action", nest(node, node.route(b, flags=FLAG_CIRCUIT)))


def test_only_a_relay_is_a_point(net):
    node, a, b = bare.start(net, relay=0)
    events = node.netlink("requests")

    def setup():
        return SourceSetup([], Destination(node.hop), [node.hop], a.node_id, node.expiry(), Request()).cell

    a.refused("role", nest(node, node.route(b)), setup())
    equal(node.nl.counters()["cells_unnested"], 0)
    node.nl.do("node-set", relay=1, server=0)
    a.send(setup())
    assert node.event(events, "setup-ntf")["point"]


def test_circuits_are_joined_by_their_cookie(net):
    node, a, b = sides.start(net)
    cookie = os.urandom(16)
    cookies = cookie, flip(cookie, 0), flip(cookie, 15)
    firsts = [Half(a, item) for item in cookies]
    seconds = [Half(side, item) for side, item in zip((a, b, b), reversed(cookies), strict=True)][::-1]
    for first, second in zip(firsts, seconds, strict=True):
        first.reaches(second, 40)
        second.reaches(first, 40)
    equal(node.nl.counters()["circuits_joined"], 3)
    equal([item["next"]["transport"] for item in node.nl.dump("circuit-get")], ["joint"] * 6)


def test_first_circuit_may_send_and_close_early(net):
    node, a, b = sides.start(net)
    first = Half(a, cookie := os.urandom(16))
    first.leg.send(*(bodies := random_bodies(5)))
    first.leg.close()
    wait_for(lambda: any(item.get("closing") for item in node.nl.dump("circuit-get")), "the close")
    second = Half(b, cookie)
    equal((second.leg.rest(), second.leg.aborted), ([cross(first.layer, second.layer, body) for body in bodies], False))
    wait_for(lambda: not node.circuit_count(), "the circuits to go")


def stall(node, first, second):
    """Send more than the second has credit for. Returns what it should get, and a measure of the queue."""
    expected = first.send(second, 200)

    def queued():
        """Between the two, once the credit is spent. The cookie is among what the first has brought."""
        found = node.nl.dump("circuit-get")
        brought, taken = (max(item.get(leg, {}).get("rx_bodies", 0) for item in found) for leg in ("previous", "next"))
        return taken >= 128 and brought - 1 - taken

    wait_for(lambda: queued() >= QUEUE_BODIES, "the queue to fill")
    return expected, queued


def test_joined_circuits_push_back_and_close_in_order(net):
    node, a, b = sides.start(net)
    first, second = joined(a, b)
    expected, queued = stall(node, first, second)
    second.reaches(first, 3)
    # The node has read all that came before this opening, and the first circuit has run since.
    a.refused("fs", OPENING_CHDR + bytes(336))
    second.reaches(first)
    equal(queued(), QUEUE_BODIES)
    assert all(item["next"]["bytes"] <= 3 * QUEUE_BODIES << 10 for item in node.nl.dump("circuit-get"))

    first.leg.close()
    second.leg.channel.grant(200)
    equal((second.leg.rest() == expected, second.leg.aborted), (True, False))
    wait_for(lambda: not any(map(node.nl.do("node-get").get, ("circuits", "circuit_bytes"))), "the circuits to go")


def test_abort_resets_the_joined_circuit(net):
    node, a, b = sides.start(net)
    for index in range(2):
        pair = joined(a, b)
        pair[index].leg.abort()
        equal((pair[1 - index].leg.rest(), pair[1 - index].leg.aborted), ([], True))
    wait_for(lambda: not node.circuit_count(), "the circuits to go")

    first, second = joined(a, b)
    stall(node, first, second)
    b.wire.hang_up()
    equal((first.leg.rest(), first.leg.aborted), ([], True))
    wait_for(lambda: not any(map(node.nl.do("node-get").get, ("circuits", "circuit_bytes"))), "the circuits to go")


def test_drop_unjoined(net):
    """A third circuit meets nobody, nor does one that comes after its fellow has gone, or that gives no cookie."""
    node, a, b = sides.start(net)
    first, second = joined(a, b, taken := os.urandom(16))
    Half(a, given_up := os.urandom(16)).leg.abort()
    a.refused("fs", OPENING_CHDR + bytes(336))
    wait_for(lambda: node.circuit_count() == 2, "the abort")
    with counting(node, unjoined=3):
        lone = Half(b, taken), Half(b, given_up), Half(a)
        lone[0].leg.send(*random_bodies(1))
        first.reaches(second)
        second.reaches(first)
        wait_for(lambda: node.circuit_count() == 5, "the openings")
        node.advance(31)
        equal([(half.leg.rest(), half.leg.aborted) for half in lone], [([], True)] * 3)
    first.reaches(second)
    equal(node.nl.counters()["circuits_joined"], 1)


def test_damaged_greeting_is_refused(net):
    node, a, b = sides.start(net)
    with counting(node, damaged=1):
        half = Half(a)
        half.leg.send(half.end.wrap(bytes(Greeting(zero=flip(bytes(16), 15), cookie=(cookie := os.urandom(16))))))
        equal((half.leg.rest(), half.leg.aborted), ([], True))
    joined(a, b, cookie)


def start(net, **settings):
    """A node that is neither relay nor server, and the point that it has tunnels to."""
    node = ktap.use(Bare(net, **{"cell_rate": 2000, "relay": 0, "server": 0, **settings}))
    return node, Point(node.neighbour())


def serve(node, identity, port=PORT):
    sock = ktap.use(node.host.socket())
    sock.bind((identity_text(identity) if identity else "", port))
    return sock


def talk(peer, sock, message=b"hello"):
    """From the model to the socket and back. Returns the model's address there."""
    peer.send(message)
    got, address = sock.recvfrom(1 << 16)
    sock.sendto(message[::-1], address)
    equal((got, peer.message()), (message, message[::-1]))
    return address


def introduced(point, events, way, message=b"", handle=NO_HANDLE):
    message = message or os.urandom(INNER_SIZE - 16)
    point.neighbour.send(point.cell(way, message, handle))
    event = point.node.event(events, "introduction-ntf")
    equal((event["tunnel"], event["inner"]), (way.id, message + handle))
    return event["id"]


def test_tunnels_pass_introductions_and_echoes_on(net):
    node, point = start(net)
    way, plain = point.way(echo=(echo := os.urandom(16))), point.way()
    point.neighbour.refused("no_daemon", point.cell(way))
    events = node.netlink("requests")
    ids = [introduced(point, events, *item) for item in ([way], [plain], [way, b"", echo])]
    equal((len(set(ids)), node.nl.counters()["rx_introductions"]), (3, 3))
    point.neighbour.refused("no_session", point.cell(plain, handle=echo), point.cell(way, handle=flip(echo, 15)),
                            point.cell(way, handle=flip(NO_HANDLE, 15)), flip(point.cell(way), 1367))
    node.nl.do("tunnel-del", id=way.id)
    point.neighbour.refused("no_session", point.cell(way))
    equal(events.event(0), None)


def has_tunnel(node, way):
    try:
        node.nl.do("tunnel-set", id=way.id)
    except OSError as error:
        equal(error.errno, errno.ENOENT)
        return False
    return True


def test_tunnels_expire_whatever_the_clock_does(net):
    node, point = start(net)
    short, long = point.way(expiry=node.expiry() - 60), point.way(expiry=node.expiry() + 120)
    node.advance(120)
    wait_for(lambda: not has_tunnel(node, short), "the expiry")
    assert has_tunnel(node, long)
    node.nl.do("clock-set", step=-3600)
    node.advance(181)
    wait_for(lambda: not has_tunnel(node, long), "the longest life to end")


def test_drop_introduction_work(net):
    node, point = start(net)
    way, other = point.way(work_bits=9, echo=(echo := os.urandom(16))), point.way(work_bits=9)
    events = node.netlink("requests")

    def worth(bits, paid=way):
        """A message with just that work for one tunnel, and none for the other."""
        while True:
            message = solve(gamma_of(paid.tunnel.inner_ahdr), os.urandom(NOISE1_SIZE), range(bits, bits + 1))
            if not work_done(gamma_of((other if paid is way else way).tunnel.inner_ahdr), message):
                return message

    point.neighbour.refused("introduction_work", point.cell(way, worth(8)), point.cell(way, worth(9, other)))
    introduced(point, events, way, worth(9))
    introduced(point, events, way, worth(0), echo)
    node.nl.do("tunnel-set", id=way.id, work_bits=10)
    point.neighbour.refused("introduction_work", point.cell(way, worth(9)))
    introduced(point, events, way, worth(10))
    node.nl.do("tunnel-set", id=way.id, work_bits=0)
    introduced(point, events, way, worth(0))


def test_drop_introduction_rate(net):
    """A flood of one tunnel costs neither another's introductions nor its own echoes."""
    node, point = start(net, cell_rate=50_000)
    flooded, quiet = point.way(echo=(echo := os.urandom(16))), point.way()
    events, neighbour = node.netlink("requests"), point.neighbour
    events.sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)

    def copies(way, count, handle=NO_HANDLE):
        """A new gamma is enough for the replay filter."""
        body = point.cell(way, handle=handle)[344:]
        return neighbour.meanwhile(DATA_CHDR + make_ahdr([way.s], [way.fs]) + body for _ in range(count))

    cells = copies(flooded, 6000)
    cells[-2000::100], cells[-1950::100] = copies(flooded, 20, echo), copies(quiet, 20)
    # On a lane of their own, or an answer to the node's probe would leave the rest behind its window.
    bursts = [[neighbour.keys.seal(cell, 1) for cell in (*cells[at : at + 500], probe())]
              for at in range(0, len(cells), 500)]
    before, began = node.nl.counters(), time.monotonic()
    for *packets, sealed_probe in bursts:
        neighbour.send_burst(packets)
        neighbour.sync(sealed_probe)
    seconds = time.monotonic() - began

    passed = node.nl.counters()["rx_introductions"]
    assert passed <= INTRODUCTIONS_PER_SECOND * (1.5 + seconds)
    if passed == len(cells):
        ktap.skip("this machine cannot send faster than the limit")
    equal(node.drops(before), {"introduction_rate": len(cells) - passed})
    found = [node.event(events, "introduction-ntf") for _ in range(passed)]
    equal([sum(item["tunnel"] == quiet.id for item in found), sum(item["inner"][-16:] == echo for item in found)],
          [20, 20])


def test_service_tells_its_clients_apart(net):
    node, point = start(net)
    identity, way = add_service(node), point.way()
    sock, clients = serve(node, identity), [Client(point, way, identity) for _ in range(2)]
    equal([client.connect().get("known") for client in clients], [None, None])
    addresses = [{talk(client, sock, os.urandom(size)) for size in SIZES} for client in clients]
    equal((list(map(len, addresses)), len(addresses[0] | addresses[1])), ([1, 1], 2))
    equal({(item["identity"], item["tunnel"]) for item in node.nl.dump("session-get")}, {(identity, way.id)})

    clients[0].way = point.way()
    assert clients[0].connect()["known"]
    equal({talk(clients[0], sock)}, addresses[0])


def test_service_sends_only_after_it_has_received(net):
    node, point = start(net)
    identity = add_service(node)
    sock, client = serve(node, identity), Client(point, point.way(), identity)
    node.nl.do("session-accept", **client.request())
    client.flow.send(b"early")
    sock.sendto(b"held", sock.recvfrom(16)[1])
    equal(point.neighbour.sync(), [])
    client.flow.send_path()
    # The ack and the message that waited leave from different contexts.
    for _ in range(2):
        client.flow.receive(client.flow.session, point.receive())
    equal(client.message(), b"held")


def test_handle_works_only_through_its_tunnel(net):
    node, point = start(net)
    identity, way, other = add_service(node), point.way(), point.way()
    sock, client = serve(node, identity), Client(point, way, identity)
    client.connect()
    message, handle = client.inner(b"hello")
    point.neighbour.refused("no_session", point.cell(other, message, handle),
                            point.cell(way, message, client.keys.rx_handle), point.cell(way, message, flip(handle, 0)))
    equal(client.confirm(), bytes(4))
    point.neighbour.refused("damaged", point.cell(way, flip(message, 655), handle))
    equal(client.confirm(), (1).to_bytes(4))
    point.neighbour.send(point.cell(way, message, handle))
    equal(sock.recv(16), b"hello")
    # As a point could, with other padding.
    point.neighbour.refused("window", point.cell(way, message, handle))


def test_hidden_bodies_are_shorter(net):
    node, point = start(net)
    identity = add_service(node)
    sock, client = serve(node, identity), Client(point, point.way(), identity)
    client.connect()
    for fields in ((BodyType.DATA, bytes(INNER_DATA_SIZE + 1), 0, 1), (BodyType.DATA, bytes(623), 0, 2),
                   (BodyType.DATA, bytes(624), 0, 106), (BodyType.PATH, bytes(336)), (BodyType.ACK, bytes(412))):
        with node.dropping("body"):
            client.flow.send_body(make_body(client.flow.take_seq(), *fields))
    talk(client, sock, os.urandom(hornet.HORNET_MAX_MESSAGE))


def test_acks_carry_each_note_in_turn(net):
    node, point = start(net)
    notes = [os.urandom(NOTE_SIZE) for _ in range(4)]
    identity = add_service(node, notes=b"".join(notes[:3]))
    add_service(node, notes=notes[3])
    client = Client(point, point.way(), identity, 0)
    client.connect()
    equal([client.confirm()[4:] for _ in range(4)], [*notes[1:3], *notes[:2]])
    node.nl.do("service-set", identity=identity, notes=notes[3])
    equal(client.confirm()[4:], notes[3])
    node.nl.do("service-set", identity=identity)
    equal(client.confirm(), bytes(4))


def call(node, point):
    """A socket whose flow has a session to the model's service, with its tunnel and the daemon's events."""
    events, sock, service = node.netlink("requests"), ktap.use(node.host.socket()), Service(point)
    sock.connect((identity_text(os.urandom(32)), PORT))
    request, way = node.event(events, "flow-request-ntf"), point.way()
    assert "notes" not in request
    introduced(point, events, way)
    node.nl.do("session-new", **service.request(request["flow"], way))
    service.expect(BodyType.PATH)
    return sock, service, way, events


def test_client_talks_through_its_tunnel(net):
    node, point = start(net)
    sock, service, way, _ = call(node, point)
    for size in SIZES:
        talk(service, sock, os.urandom(size))

    message, handle = service.inner(b"hello")
    with counting(node, damaged=3):
        for cell in (point.cell(way, flip(message, 0), handle), point.cell(way, message, flip(handle, 0)),
                     point.cell(way)):
            point.neighbour.send(cell)
    equal(([item["damaged"] for item in node.nl.dump("session-get")], unread(sock)), ([3], []))
    assert has_tunnel(node, way)
    sock.close()
    assert not has_tunnel(node, way)


def test_notes_reach_the_next_request(net):
    node, point = start(net)
    _, service, _, events = call(node, point)
    notes = [os.urandom(NOTE_SIZE) for _ in range(6)]
    with counting(node, body=1):
        for note in (*notes, bytes(NOTE_SIZE - 1)):
            service.flow.send_body(make_body(service.flow.take_seq(), BodyType.ACK, bytes(4) + note))
    while events.event(0):
        pass
    node.advance(140)
    got = node.event(events, "flow-request-ntf")["notes"]
    equal({got[at : at + NOTE_SIZE] for at in range(0, len(got), NOTE_SIZE)}, set(notes[2:]))


def join_stream(client, side, number, at_once=lambda: None):
    """Have the node open the circuit of a stream that it has accepted."""
    layers, ahdr = [os.urandom(16), os.urandom(16)], os.urandom(336)
    client.node.nl.do("session-join", id=number, first_hop=side.neighbour.node_id, forward_ahdr=ahdr,
                      forward_layers=b"".join(layers), forward_path=os.urandom(32))
    at_once()
    leg, end = side.take(), StreamEnd(True, client.keys.tx_key, client.keys.rx_key, layers[1:])
    equal(leg.opening, OPENING_CHDR + ahdr)
    end.owns_layers = False
    return far_end.FarEnd(leg, end, Layer(layers[0]))


def listen(node, identity):
    sock = far_end.stream_socket(node)
    sock.bind((identity_text(identity), PORT))
    sock.listen()
    return sock


def converse(sock, far):
    far.send(BodyType.STREAM, b"question")
    equal(sock.recv(16), b"question")
    sock.sendall(b"answer")
    while (body := far.receive())[0] == BodyType.PONG:
        pass
    equal(body, (BodyType.STREAM, b"answer"))


def test_service_opens_a_streams_circuit(net):
    node, point = start(net, streams=1)
    side, identity = Side(node), add_service(node)
    listener, client = listen(node, identity), Client(point, point.way(), identity)
    node.nl.do("session-accept", **(request := client.request(socket_type=socket.SOCK_STREAM)))
    # No circuit that comes to the node can take its place.
    side.refused("no_session", opening_of(node.mint(request["id"], Role.DELIVER, flags=FLAG_CIRCUIT)))

    far = join_stream(client, side, request["id"])
    equal((far.cookie(), far.receive()), (request["cookie"], (BodyType.ACCEPT, b"")))
    sock = ktap.use(listener.accept()[0])
    equal(sock.getsockname(), (identity_text(identity), PORT))
    converse(sock, far)
    [circuit] = node.nl.dump("circuit-get")
    assert circuit["port"] == PORT and "identity" not in circuit
    with raises(errno.ENOENT):
        join_stream(client, side, request["id"])

    node.nl.do("session-accept", **(request := client.request(socket_type=socket.SOCK_STREAM)))
    node.nl.do("service-del", identity=identity)
    with raises(errno.ECONNREFUSED):
        join_stream(client, side, request["id"])
    converse(sock, far)


def test_a_reset_does_not_overtake_the_accept(net):
    """The client would take that for a bad path, and call again or wait in vain at the point."""
    node, point = start(net, streams=1)
    side, identity = Side(node), add_service(node)
    listener, client = listen(node, identity), Client(point, point.way(), identity)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    # With this priority the server has closed before the circuit's work first runs.
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    ktap.defer(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
    for _ in range(10):
        node.nl.do("session-accept", **(request := client.request(socket_type=socket.SOCK_STREAM)))
        far = join_stream(client, side, request["id"], lambda: listener.accept()[0].close())
        equal((far.cookie(), far.receive(), far.leg.rest()), (request["cookie"], (BodyType.ACCEPT, b""), []))


def test_client_starts_a_stream_with_its_cookie(net):
    _, a, _ = sides.start(net)
    sock, far = far_end.Dialer(a).start(cookie=(cookie := os.urandom(16)))
    equal(far.cookie(), cookie)
    far.send(BodyType.ACCEPT)
    converse(sock, far)


def test_each_identity_has_its_own_ports(net):
    node, point = start(net, streams=1)
    identities, way = [add_service(node), add_service(node)], point.way()
    clients = [Client(point, way, identity) for identity in identities]

    def refused(client, **changes):
        for kind in socket.SOCK_DGRAM, socket.SOCK_STREAM:
            with raises(errno.ECONNREFUSED):
                node.nl.do("session-accept", **client.request(socket_type=kind, **changes))

    own, _ = serve(node, b""), far_end.listen(node)
    refused(clients[0])
    refused(clients[0], identity=node.identity)
    socks, _ = [serve(node, identities[0])], listen(node, identities[0])
    refused(clients[1])
    refused(clients[0], **NOT_HIDDEN)
    with raises(errno.EADDRINUSE):
        serve(node, identities[0])
    socks.append(serve(node, identities[1]))

    for client, sock, other in zip(clients, socks, reversed(socks), strict=True):
        client.connect()
        address = talk(client, sock)
        for stranger in own, other:
            with raises(errno.EHOSTUNREACH):
                stranger.sendto(b"not mine", address)
    equal([unread(sock) for sock in (own, *socks)], [[], [], []])


def test_rule_12_one_token_gives_each_identity_a_flow(net):
    """Or a client would be told that its flow is known, and so that two identities share a node."""
    node, point = start(net)
    own, source = ktap.use(ends.serve(node)), ModelSource(node, node.neighbour())
    source.add_session()
    source.flow.send(b"hello")
    addresses, way = {own.recvfrom(16)[1]}, point.way()
    for identity in add_service(node), add_service(node):
        sock, client = serve(node, identity), Client(point, way, identity, token=source.flow.token)
        assert not node.nl.do("session-accept", **client.request()).get("known")
        client.confirm()
        addresses.add(talk(client, sock))
    equal((len(addresses), node.nl.do("node-get")["flows"]), (3, 3))


def test_pings_evict_no_flow_of_another_identity(net):
    node, point = start(net)
    way, quiet, busy = point.way(), add_service(node), add_service(node)
    client = Client(point, way, quiet, 0)
    client.connect()
    request = Client(point, way, busy, 0).request()
    plain = request | NOT_HIDDEN | {"identity": node.identity}
    for number in range(300):
        node.nl.do("session-accept", **request | {"id": number, "token": os.urandom(16), "handles": os.urandom(32)})
        node.nl.do("session-accept", **plain | {"id": 300 + number, "token": os.urandom(16)})
    identities = [item["identity"] for item in node.nl.dump("session-get")]
    equal(list(map(identities.count, (quiet, busy, node.identity))), [1, 16, 256])
    client.flow.send(b"ping")
    equal(client.message(), b"ping")


def test_who_may_bind(net):
    node, _ = start(net)
    owned, unowned = add_service(node, uid=OWNER), add_service(node)

    def outcomes(uid):
        results = []
        for identity in owned, unowned, os.urandom(32), node.identity:
            with user(node.host, uid), hornet.socket() as sock:
                try:
                    results.append(sock.bind((identity_text(identity), PORT)))
                except OSError as error:
                    results.append(error.errno)
        return results

    # To a user who may not serve it, a hidden identity is as any that the node lacks.
    absent = errno.EADDRNOTAVAIL
    equal(outcomes(0), [None, None, absent, None])
    equal(outcomes(OWNER), [None, absent, absent, errno.EACCES])
    equal(outcomes(STRANGER), [absent, absent, absent, errno.EACCES])
    node.nl.do("service-set", identity=owned, uid=STRANGER)
    equal((outcomes(OWNER)[0], outcomes(STRANGER)[0]), (absent, None))
    equal(node.nl.dump("service-get"), [{"identity": owned, "uid": STRANGER}, {"identity": unowned}])


def test_service_del_ends_its_flows(net):
    node, point = start(net)
    way, gone, kept = point.way(), add_service(node), add_service(node)
    socks, clients = [serve(node, gone), serve(node, kept)], [Client(point, way, gone), Client(point, way, kept)]
    for client in clients:
        client.connect()
    node.nl.do("session-accept", **Client(point, way, gone, 0).request())
    address = talk(clients[0], socks[0])

    node.nl.do("service-del", identity=gone)
    clients[0].expect(BodyType.CLOSE)
    equal([item["identity"] for item in node.nl.dump("session-get")], [kept])
    point.neighbour.refused("no_session", point.cell(way, *clients[0].inner(b"late")))
    with raises(errno.EHOSTUNREACH):
        socks[0].sendto(b"late", address)
    with raises(errno.ECONNREFUSED):
        clients[0].connect()
    talk(clients[1], socks[1])

    # Its socket has stayed bound.
    node.nl.do("service-set", identity=gone)
    client = Client(point, way, gone)
    client.connect()
    talk(client, socks[0])


def busy_node():
    """In a lab of its own, with all that needs no socket alive. Returns the lab, the node and its circuits."""
    lab = ktap.use(bare.network("node"))
    node = ktap.use(Bare(lab, cell_rate=2000, streams=1))
    point, a, b = Point(node.neighbour()), Side(node), Side(node)
    identity = add_service(node, notes=bytes(NOTE_SIZE))
    client = Client(point, point.way(), identity, 0)
    client.connect()
    with listen(node, identity):
        node.nl.do("session-accept", **client.request(socket_type=socket.SOCK_STREAM, port=PORT))
    first, second = joined(a, b)
    stall(node, first, second)
    halves = first, second, Half(a, os.urandom(16)), Half(b)
    halves[2].leg.send(*random_bodies(3))
    wait_for(lambda: node.circuit_count() == 4, "the openings")
    equal(node.nl.do("node-get")["sessions"], 1)
    node.abandon()
    return lab, node, halves


def test_deleting_the_namespace():
    lab, node, _ = busy_node()
    run("ip", "netns", "delete", node.host.netns)

    def gone():
        with lab.router.enter():
            return node.host.name not in {device for _, device in socket.if_nameindex()}

    wait_for(gone, "the node's device to go")


def test_unloading():
    ktap.use(module.restored())
    _, node, halves = busy_node()
    module.unload()
    for half in halves:
        half.leg.rest()
        assert half.leg.aborted
    with node.host.enter(), open("/proc/thread-self/net/tcp") as table:
        equal(table.read().splitlines()[1:], [])


ktap.main()
