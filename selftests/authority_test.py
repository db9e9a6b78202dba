#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What one authority takes, refuses and keeps, as the model sees it."""

import itertools
import os
import select
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from signal import SIGKILL
from threading import Lock

from lab import authority
from lab.bare import flip
from lib import authorities, ktap
from lib.authorities import (
    SPARE_BLOCKS,
    Caller,
    Phantom,
    add_outsider,
    address_in,
    answering,
    authority_key,
    charter_of,
    compose,
    link_secret,
    lone_authority,
    network_key,
    read_answer,
)
from lib.crashes import kill_during
from lib.ktap import equal
from lib.nodes import DAY, HOUR, move_clocks, now, state_file
from model import access, descriptor, records
from model.charter import AUTHORITY, Seat, Token, admission, claim, invitation, mark, revocation, sign_charter
from model.descriptor import RELAY, SERVER
from model.listing import Kind
from model.names import parse_identity
from model.primitives import Refused, dh
from model.records import Record
from model.signing import Key

PERIOD = authority.PERIOD
RELAYS = authority.numbered("relay", 4)
ports = itertools.count(5000)
blocks = itertools.count(SPARE_BLOCKS)

ktap.fixture(authorities.direct)
ktap.fixture(authorities.anonymous)


@ktap.fixture
def lone():
    """Asks the only authority of an open network."""
    with lone_authority("relay") as net:
        yield Caller(net["outsider"], net["authority"])


@ktap.fixture
def closed():
    with lone_authority("closed") as net:
        yield Caller(net["outsider"], net["authority"])


@ktap.fixture
def net():
    with authority.founded("authority", *RELAYS, "service", "client") as network:
        add_outsider(network)
        yield network


def phantom(caller, block=0, **fields):
    return Phantom(address_in(caller.host, block), next(ports), **fields)


def reached(caller, node):
    """Upload a descriptor, and return it once the authority gives it out."""
    signed = node.descriptor(now(caller.target))

    def is_served():
        assert node.upload(caller, signed).status in (200, 202, 422)
        return caller(node.node_path).status == 200

    ktap.wait_for(is_served, "the node to be reached", pause=0.25)
    return signed


def amended(caller, **changes):
    """The next charter."""
    old = caller.charter()
    fields = {"serial": old.serial + 1, "seats": old.seats, "period": PERIOD, "closed": old.closed, **changes}
    return sign_charter(network_key(caller.target), **fields)


def admit(caller, node, roles=RELAY | SERVER, expires=None, network=None):
    key = Key()
    invited = invitation(network or network_key(caller.target), key, roles, expires or now(caller.target) + DAY)
    return admission(invited, key, node.identity.public, node.link_key), key


def is_over(sock):
    return bool(select.select([sock], [], [], 0)[0])


def test_the_model_reads_charters_and_tokens(lone, closed):
    charter = lone.charter()
    node = lone.target
    equal((charter.network, charter.period, charter.closed), (network_key(node).public, PERIOD, False))
    equal([seat[:4] for seat in charter.seats], [(lone.key, parse_identity(node.identity), access.PORT, node.ipv4)])
    text = authority.invite(node, "relay").strip()
    equal(Token.parse(text), Token(charter.network, charter.serial, charter.seats, RELAY))
    equal(str(Token.parse(text)), text)

    token, member = Token.parse(authority.invite(closed.target, "server")), phantom(closed)
    equal((token.closed, token.roles), (True, SERVER))
    signed = admission(token.invited, token.key, member.identity.public, member.link_key)
    closed("/v1/member", signed, member.secret).expect(200, "admitted")


def test_requests_that_make_no_sense(lone):
    for path in "/v2/charter", "/v1/charters", "/v1/node/00", "/v1/name/" + "zz" * 32, "/v1/consensus/", "/../x":
        lone(path).refused(404, "no such path")
    lone("/v1/descriptor").refused(405, "another method")
    lone("/v1/consensus", b"x").refused(405, "another method")
    lone.send(compose("/v1/charter", None, {"Content-Length": 1}) + b"x").refused(413, "0 bytes")
    lone.send(b"\x16\x03\x01 hello\r\n\r\n").expect(400)
    lone.send(compose("/v1/charter", None, {"Padding": "x" * 9000})).expect(400)
    lone("/v1/charter").expect()


def test_oversized_uploads(lone):
    limits = {"descriptor": 1536, "member": 233, "revocation": 128, "record": 4096, "name": 4096}
    for name, limit in limits.items():
        lone(f"/v1/{name}", bytes(limit + 1)).refused(413, f"the limit is {limit} bytes")
    lone("/v1/charter", bytes(36864)).refused(400, "charter")
    lone("/v1/charter", bytes(36865)).expect(413)
    # These bodies never come, so the answer cannot have waited for them.
    lone.send(compose("/v1/charter", b"", {"Content-Length": 1 << 40})).expect(413)
    lone.send(b"POST /v1/charter HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n100000\r\n").expect(413)


def test_bad_descriptors(lone):
    node, start = phantom(lone), now(lone.target)
    good = node.descriptor(start)
    for signed, status, words in [
        (b"", 400, "cut short"),
        (good[:-1], 400, "cut short"),
        (b"\2" + good[1:], 400, "format 2"),
        (node.descriptor(start, endpoints=[]), 400, "no endpoint"),
        (node.descriptor(start, nickname="<b>x</b>"), 400, "bad nickname"),
        (node.descriptor(start, family='"><img src=x>'), 400, "bad family"),
        (node.descriptor(start, extra=((999, bytes(1400)),)), 413, "1536 bytes"),
        (flip(good, -1), 403, "descriptor's signature"),
        (flip(good, 100), 403, "certificate's signature"),
        (node.descriptor(start, identity=Key().public), 403, "certificate's signature"),
        (node.descriptor(start - 8 * DAY), 410, "ran out"),
        (node.descriptor(start, certified_until=start - 1), 410, "ran out"),
        (node.descriptor(start + 2 * DAY), 422, "check the clock"),
        (node.descriptor(start, expires=start + 29 * DAY), 422, "too long a life"),
        (node.descriptor(start, roles=0), 422, "no role"),
        (node.descriptor(start, versions=b"\2"), 422, "another version"),
        *((node.descriptor(start, endpoints=[(node.address, 1), place]), 422, "cannot reach")
          for place in [("127.0.0.1", 1), ("::1", 1), ("::ffff:127.0.0.1", 1), ("0.0.0.0", 1), (node.address, 0)]),
    ]:
        node.upload(lone, signed).refused(status, words)
    node.upload(lone, good).expect(202)


def test_a_descriptor_comes_from_the_holder_of_its_link_key(lone):
    node, thief, path = phantom(lone), phantom(lone), "/v1/descriptor"
    signed = node.descriptor(now(lone.target))
    lone(path, signed).refused(403, "proof of the sender's link key")
    thief.upload(lone, signed).refused(403, "not the sender's")
    thief.upload(lone, thief.descriptor(now(lone.target), link_key=node.link_key)).refused(403, "not the sender's")

    def proof(secret, key=lone.key, path=path, body=signed):
        return access.prove(secret, lone.key, access.request_digest(key, path, body))[0]

    for wrong in [node.link_key + proof(thief.secret)[32:], proof(node.secret, key=Key().public), bytes(64),
                  proof(node.secret, path="/v1/member"), proof(node.secret, body=b""), proof(node.secret)[:-1]]:
        lone.send(compose(path, signed, {access.MEMBER: wrong.hex()})).refused(403, "proof of the sender's link key")
    lone.send(compose(path, signed, {access.MEMBER: proof(node.secret).hex()})).expect(202)


def test_an_older_descriptor_does_not_come_back(lone):
    node = phantom(lone, roles=SERVER)
    ktap.use(answering(lone.host, [node]))
    old = reached(lone, node)
    published = descriptor.parse(old).published
    new = node.descriptor(published + 1)
    node.upload(lone, new).expect(200)
    node.upload(lone, old).refused(409, "already here")
    node.upload(lone, node.descriptor(published + 1, nickname="twin")).refused(409, "already here")
    equal(lone(node.node_path).expect(), new)
    equal(lone(f"/v1/record/{records.blinded_key(node.identity.public, published).hex()}").expect(), b"\1" + new)


def test_relays_that_fail_are_told_why_and_never_listed(lone):
    silent, impostor, half, idle = (phantom(lone, next(blocks), nickname=name) for name in "abcd")
    ktap.use(answering(lone.host, [replace(impostor, secret=os.urandom(32)), half, idle]))
    start = now(lone.target)
    uploads = [
        (silent, silent.descriptor(start), f"no answer at {silent.address}:{silent.port}; open that UDP port"),
        (impostor, impostor.descriptor(start), f"no answer at {impostor.address}"),
        (half, half.descriptor(start, endpoints=[(half.address, half.port), (half.address, 9)]), f"{half.address}:9;"),
    ]
    for node, signed, _ in uploads:
        node.upload(lone, signed).expect(202)
    uploads.append((idle, reached(lone, idle), "carries no traffic"))
    for node, signed, words in uploads:
        node.verdict(lone, signed).refused(422, words)
        assert node is idle or lone(node.node_path).status == 404
    since = now(lone.target)
    consensus = lone.await_consensus(lambda consensus: consensus.time > since, "the next consensus")
    equal([key for kind, key in consensus.entries if kind == Kind.NODE], [parse_identity(lone.target.identity)])


def test_an_authority_does_not_wait_to_measure_itself(lone):
    own = descriptor.unarmour(state_file(lone.target, "descriptor").read_text())
    ktap.wait_for(lambda: lone("/v1/descriptor", own, link_secret(lone.target)).status == 200, "its own to pass")


def limit_blocks(caller, limit):
    def change(value):
        caller.target.configure("authority", relays_per_block=value)
        caller.target.directory.restart()

    change(limit)
    ktap.defer(change, None)


def test_relays_per_block(lone):
    limit_blocks(lone, 2)
    block = next(blocks)
    first, second, third, squatter = (phantom(lone, block) for _ in range(4))
    server, elsewhere = phantom(lone, block, roles=SERVER), phantom(lone, next(blocks))
    third.address = address_in(lone.host, block, 200)
    ktap.use(answering(lone.host, [first, second, server, elsewhere]))
    squatter.upload(lone, squatter.descriptor(now(lone.target))).expect(202)
    early = third.descriptor(now(lone.target))
    third.upload(lone, early).expect(202)

    for node in first, second, server, elsewhere:
        reached(lone, node)
    late = phantom(lone, block)
    late.upload(lone, late.descriptor(now(lone.target))).refused(409, "has its limit of 2 relays")
    ktap.use(answering(lone.host, [third]))
    ktap.wait_for(lambda: "limit of 2 relays" in third.upload(lone, early).text, "the refusal", pause=0.25)
    lone(third.node_path).expect(404)

    lone("/v1/revocation", revocation(first.identity, first.identity.public)).expect()
    reached(lone, third)


def test_servers_per_block(lone):
    """Or one host could fill the table, and keep out every new relay."""
    limit_blocks(lone, 1)
    block = next(blocks)
    *servers, extra = (phantom(lone, block, roles=SERVER) for _ in range(17))
    relay = phantom(lone, block)
    ktap.use(answering(lone.host, [*servers, relay]))
    start = now(lone.target)
    for node in servers:
        node.upload(lone, node.descriptor(start)).expect(202)
    for node in servers:
        ktap.wait_for(lambda node=node: node.upload(lone, node.descriptor(start)).status == 200, "a check", pause=0.25)
    extra.upload(lone, extra.descriptor(start)).refused(409, "has its limit of 16 servers")
    reached(lone, relay)


def test_an_authority_has_room_in_a_full_block(lone):
    limit_blocks(lone, 1)
    block = next(blocks)
    squatter, colleague = phantom(lone, block), phantom(lone, block)
    ktap.use(answering(lone.host, [squatter, colleague]))
    reached(lone, squatter)
    colleague.upload(lone, colleague.descriptor(now(lone.target))).expect(409)
    seats = lone.charter().seats
    seat = Seat(Key().public, colleague.identity.public, access.PORT, colleague.address)
    lone("/v1/charter", amended(lone, seats=[*seats, seat])).expect()
    ktap.defer(lambda: lone("/v1/charter", amended(lone, seats=seats)).expect())
    reached(lone, colleague)


def test_revocations(lone):
    node, bystander = phantom(lone, roles=SERVER), phantom(lone, roles=SERVER)
    ktap.use(answering(lone.host, [node, bystander]))
    signed, path = revocation(node.identity, node.signer.public), "/v1/revocation"
    lone(path, signed).refused(404, "no such node")
    old = reached(lone, node)
    reached(lone, bystander)
    lone(path, signed[:-1]).refused(400, "128 bytes")
    lone(path, flip(signed, -1)).refused(403, "signature")
    lone(path, node.identity.public + revocation(node.signer, node.identity.public)[32:]).refused(403, "signature")
    lone(path, revocation(node.identity, bystander.signer.public)).expect()
    lone(node.node_path).expect()

    lone(path, signed).expect()
    lone(node.node_path).expect(404)
    node.upload(lone, old).refused(403, "revoked")
    node.signer = Key()
    reached(lone, node)
    for _ in range(6):
        lone(path, revocation(node.identity, Key().public)).expect()
    lone(path, revocation(node.identity, Key().public)).refused(507, "8 for one node")
    lone(path, revocation(node.identity, node.identity.public)).expect()
    node.upload(lone, replace(node, signer=Key()).descriptor(now(lone.target))).refused(403, "revoked")
    lone(bystander.node_path).expect()

    lone("/v1/charter", amended(lone, revoked=[bystander.link_key])).expect()
    lone(bystander.node_path).expect(404)


def test_bad_charters(lone):
    path, old, invited, late = "/v1/charter", lone.charter(), Key(), Key()
    [own] = old.seats
    other = Seat(Key().public, Key().public, access.PORT, lone.host.ipv4)
    offers = [(invited.public, now(lone.target) + DAY), (late.public, now(lone.target) - 1)]
    good = amended(lone, offers=offers)
    for signed, status, words in [
        (b"", 400, "cut short"),
        (good[:-1], 400, "cut short"),
        (good + b"x", 400, "damaged"),
        (b"\2" + good[1:], 400, "later version"),
        (amended(lone, seats=[]), 400, "damaged"),
        (amended(lone, offers=[(Key().public, 0) for _ in range(9)]), 400, "damaged"),
        (amended(lone, revoked=[other.key, other.key]), 400, "damaged"),
        (amended(lone, period=7), 400, "period"),
        (amended(lone, seats=[own, other._replace(key=own.key)]), 400, "two seats"),
        (amended(lone, seats=[own, other._replace(ipv4="0.0.0.0")]), 400, "no address"),
        (amended(lone, revoked=[own.identity]), 400, "revokes"),
        (flip(good, -1), 403, "signature"),
        (flip(good, 11), 403, "signature"),
        (sign_charter(Key(), old.serial + 1, old.seats, PERIOD), 403, "another network"),
        (good + claim(other, Key()), 403, "invitation"),
        (good + flip(claim(other, invited), 0), 403, "invitation"),
        (good + claim(other, invited) + claim(Seat(Key().public, Key().public, 1, other.ipv4), invited), 403, "taken"),
    ]:
        lone(path, signed).refused(status, words)
    equal(lone.charter().data, old.data)

    lone(path, good).expect()
    ktap.defer(lambda: lone(path, amended(lone, seats=[own])).expect())
    lone(path, old.data).refused(409, "later charter")
    lone(path, good + claim(other, late)).refused(410, "run out")
    lone(path, good + claim(other, invited)).expect()
    lone(path, good + claim(other._replace(port=1), invited)).refused(409, "later charter")
    equal(lone.charter().seats, [own, other])


def test_only_authorities_see_a_round(lone):
    time_text = f"{now(lone.target) // PERIOD * PERIOD:016x}"
    for path in f"/v1/vote/{time_text}{lone.key.hex()}", f"/v1/votes/{time_text}", f"/v1/signature/{time_text}":
        for secret in None, link_secret(lone.target):
            lone(path, secret=secret).refused(403, "only for the charter's authorities")
        assert lone(path, secret=authority_key(lone.target).scalar).status in (200, 503)


def test_the_rate_of_a_block(lone):
    upload, block = compose("/v1/revocation", b"x"), next(blocks)
    began = time.monotonic()
    for served in itertools.count():
        answer = lone.send(upload, address_in(lone.host, block, 2 + served % 8))
        if answer.status == 429:
            break
        answer.expect(400)
        assert served <= 21 + 2 * (time.monotonic() - began), "over 20 uploads at once, and 2 a second"
    answer.refused(429, "too many requests from this address block")
    assert served >= 15, served

    # Two blocks share a bucket once in 4096 times.
    others = [address_in(lone.host, next(blocks)) for _ in range(2)]
    assert any(all(lone.send(upload, source).status == 400 for _ in range(15)) for source in others)
    ktap.wait_for(lambda: lone.send(upload, address_in(lone.host, block)).status == 400, "the block to be served")


def test_the_connections_of_a_block(lone):
    source = address_in(lone.host, next(blocks))

    def is_turned_away():
        """Not if this machine is so slow that the first have met their deadline."""
        held = [ktap.use(lone.connect(source)) for _ in range(32)]
        answer = lone.send(compose("/v1/charter"), source)
        lone("/v1/charter").expect()
        full = not any(map(is_over, held))
        for sock in held:
            sock.close()
        return full and answer.status == 429

    ktap.wait_for(is_turned_away, "the 33rd connection to be refused", pause=2)
    ktap.wait_for(lambda: lone.send(compose("/v1/charter"), source).status == 200, "the block to be served")


def test_idle_callers_give_way_and_then_run_out_of_time(lone):
    held = [ktap.use(lone.connect()) for _ in range(280)]
    held[-1].sendall(compose("/v1/charter")[:-2])
    lone("/v1/charter").expect()
    assert sum(not is_over(sock) for sock in held) <= 256
    held[-1].sendall(b"\r\n")
    read_answer(held.pop()).expect()

    talker = ktap.use(lone.connect())
    talker.sendall(b"GET /v1/charter HTTP/1.1\r\nSlow: ")

    def all_are_over():
        with suppress(ConnectionError):
            talker.send(b"x")
        return all(map(is_over, [talker, *held]))

    ktap.wait_for(all_are_over, "the deadline", pause=0.25)


def test_bad_admissions(closed, lone):
    node, rival, path = phantom(closed), phantom(closed), "/v1/member"
    signed, key = admit(closed, node, roles=SERVER)
    for body, secret, status, words in [
        (signed, None, 403, "proof of the sender's link key"),
        (signed, rival.secret, 403, "not for the sender"),
        (signed[:-1], node.secret, 400, "233 bytes"),
        (flip(signed, -1), node.secret, 403, "no invitation"),
        (admission(flip(signed[:105], 32), key, node.identity.public, node.link_key), node.secret, 403, "no invit"),
        (admit(closed, node, network=Key())[0], node.secret, 403, "no invitation"),
        (admit(closed, node, expires=now(closed.target) - 1)[0], node.secret, 410, "run out"),
    ]:
        closed(path, body, secret).refused(status, words)
    lone(path, admit(lone, node)[0], node.secret).refused(422, "open")
    start = now(closed.target)
    node.upload(closed, node.descriptor(start, roles=SERVER)).refused(403, "closed to that node")
    for page in "/", "/v1/status", "/v1/charter", "/v1/consensus", node.node_path, "/v1/name/" + "00" * 32:
        for secret in None, node.secret:
            closed(page, secret=secret).refused(403, "answers only its members")

    for _ in range(2):
        closed(path, signed, node.secret).expect()
    closed("/v1/charter", secret=node.secret).expect()
    again = admission(signed[:105], key, rival.identity.public, rival.link_key)
    closed(path, again, rival.secret).refused(409, "already been used")
    node.upload(closed, node.descriptor(start)).refused(403, "invited only as server")
    node.upload(closed, replace(node, identity=Key()).descriptor(start, roles=SERVER)).refused(403, "closed")
    closed(path, admit(closed, node, roles=RELAY | AUTHORITY)[0], node.secret).expect()
    node.upload(closed, node.descriptor(start)).expect(202)
    closed(path, again, rival.secret).refused(409, "already been used")

    closed("/v1/revocation", revocation(node.identity, node.identity.public), node.secret).expect()
    closed("/v1/charter", secret=node.secret).refused(403, "answers only its members")
    closed(path, admit(closed, node)[0], node.secret).refused(403, "revoked")


def test_kill_9_loses_nothing_acknowledged(closed):
    node = closed.target
    caller, start = Caller(closed.host, node, authority_key(node).scalar), now(node)
    network, seats, serials = network_key(node), charter_of(node).seats, itertools.count(100)
    entries, descriptors, charters, one_at_a_time = {}, [], [], Lock()

    def upload():
        member, lost = phantom(caller), Key().public
        signed = admit(caller, member)[0]
        caller("/v1/member", signed, member.secret).expect()
        entries[Kind.MEMBER, member.link_key] = signed
        member.upload(caller, member.descriptor(start)).expect(202)
        descriptors.append(member)
        signed = revocation(member.identity, lost)
        caller("/v1/revocation", signed).expect()
        entries[Kind.REVOKED, mark(member.identity.public, lost)] = signed
        with one_at_a_time:
            # The next would hide the loss of one.
            assert caller.charter().serial >= max(charters, default=0)
            serial = next(serials)
            caller("/v1/charter", sign_charter(network, serial, seats, PERIOD, closed=True)).expect()
            charters.append(serial)

    kill_during(node, 20, upload)
    ktap.note(f"{len(entries) + len(descriptors) + len(charters)} uploads were acknowledged")
    for member in descriptors:
        member.upload(caller, member.descriptor(start - 1)).expect(409)
    since = now(node)
    consensus = caller.await_consensus(lambda consensus: consensus.time > since, "the next consensus")
    assert consensus.charter.serial >= max(charters)
    assert entries.items() <= {place: entry.value for place, entry in consensus.entries.items()}.items()


def test_kill_9_brings_no_second_vote(closed):
    """The clock is set back to the start of the round, as if the restart had taken no time."""
    node = closed.target
    caller = Caller(closed.host, node, authority_key(node).scalar)
    first = ktap.wait_for(lambda: caller.vote(now(node) // PERIOD * PERIOD), "a vote")
    member = phantom(caller)
    caller("/v1/member", admit(caller, member)[0], member.secret).expect()
    node.directory.stop(SIGKILL)
    node.step_clock(first.time - 1 - now(node))
    node.directory.start()

    def next_vote():
        assert caller.vote(first.time) in (None, first), "a second vote"
        latest = now(node) // PERIOD * PERIOD
        return latest > first.time and caller.vote(latest)

    assert (Kind.MEMBER, member.link_key) in ktap.wait_for(next_vote, "the next round", pause=0.25).entries


def test_anonymous_requests_pay_in_fresh_work(anonymous):
    path = "/v1/charter"

    def is_refused(stamp, bits=access.BITS_GET, path=path, body=None):
        answer = anonymous(path, body, stamp)
        answer.refused(429, "proof of work")
        equal(answer.headers[access.WORK_BITS], str(bits))

    def short_of(bits, path=path, body=None, made_for=None, made_with=None):
        digest = access.request_digest(anonymous.key, path, body or b"")
        stamps = (anonymous.stamp(made_for or path, body, made_with or bits - 1) for _ in itertools.count())
        return next(stamp for stamp in stamps if access.work_in(stamp, digest) < bits)

    is_refused(b"")
    is_refused(b"short")
    is_refused(short_of(8))
    is_refused(short_of(8, made_for="/v1/consensus", made_with=8))
    for offset in -420, 600, 1:
        is_refused(anonymous.stamp(path, offset=offset))
    is_refused(short_of(16, "/v1/record", b"x"), 16, "/v1/record", b"x")
    is_refused(short_of(20, "/v1/name", b"x", made_with=16), 20, "/v1/name", b"x")

    for offset in 0, -120, 300:
        stamp = anonymous.stamp(path, offset=offset)
        equal(anonymous(path, stamp=stamp).expect(), charter_of(anonymous.target).data)
        is_refused(stamp)


def test_bad_records(anonymous, direct):
    owner, start, path = Key(), now(direct.target), "/v1/record"
    record = Record(records.SERVICE, owner.public, owner.public, 5, start + records.SERVICE_LIFETIME, b"payload")
    good, place = record.sign(owner), f"{path}/{owner.public.hex()}"
    for name in "record", "name":
        direct(f"/v1/{name}", good).refused(403, "through HORNET")
    thief = Key()
    for signed, status, words in [
        (good[:147], 400, "no record"),
        (flip(good, 1), 400, "no record"),
        (replace(record, kind=records.DESCRIPTOR).sign(owner), 400, "no record"),
        (replace(record, kind=records.NAME).sign(owner), 400, "another kind"),
        (replace(record, payload=bytes(3949)).sign(owner), 413, "4096 bytes"),
        (flip(good, 84), 403, "signature"),
        (record.sign(thief), 403, "signature"),
        (replace(record, owner=thief.public).sign(thief), 403, "signature"),
        (replace(record, expires=start).sign(owner), 410, "ran out"),
        (replace(record, expires=start + HOUR).sign(owner), 422, "10 minutes at most"),
        (replace(record, expires=2**64 - 1).sign(owner), 422, "10 minutes at most"),
    ]:
        anonymous(path, signed).refused(status, words)
    direct(place).refused(404, "nothing is published")

    anonymous(path, good).expect()
    anonymous(path, replace(record, revision=4).sign(owner)).refused(409, "later revision")
    equal(direct(place).expect(), good)
    largest = replace(record, revision=6, payload=bytes(3948)).sign(owner)
    anonymous(path, largest).expect()
    equal(anonymous(place).expect(), largest)


def test_listeners_records(anonymous, direct):
    identity, signer, start, path = Key(), Key(), now(direct.target), "/v1/listener"
    place = f"{path}/{identity.public.hex()}"
    # An authority trusts no AS, and reads only when the certificate's two parts end.
    end = (start + 2 * DAY).to_bytes(8)
    address = os.urandom(64) + end + os.urandom(132) + end + os.urandom(64)

    def record(revision=5, lifetime=DAY, certificate=address, signer=signer, days=30):
        return records.listener_record(identity, signer, start + days * DAY, certificate, revision, start + lifetime)

    good, thief = record(), Key()
    parsed = Record.parse(good)
    direct(path, good).refused(403, "through HORNET")
    anonymous("/v1/record", good).refused(400, "another kind")
    for signed, status, words in [
        (record(certificate=address[:-1]), 400, "no listener's record"),
        (record(certificate=address + b"x"), 413, "560 bytes"),
        (record(certificate=bytes(276)), 400, "outlasts"),
        (replace(parsed, owner=thief.public).sign(thief), 403, "not certified"),
        (replace(parsed, index=thief.public).sign(signer), 403, "not certified"),
        (record(days=0), 410, "signing key"),
        (record(lifetime=0), 410, "ran out"),
        (record(lifetime=2 * DAY), 422, "at most"),
    ]:
        anonymous(path, signed).refused(status, words)
    direct(place).refused(404, "no address")

    anonymous(path, good).expect()
    anonymous(path, record(4)).refused(409, "later record")
    equal(records.listener_certificate(Record.parse(anonymous(place).expect()), identity.public, start), address)
    anonymous(path, record(6, certificate=b"")).expect()
    anonymous(path, good).refused(409, "later record")
    equal(records.listener_certificate(Record.parse(direct(place).expect()), identity.public, start), b"")

    later = Key()
    renewed = record(1, signer=later, days=31)
    anonymous(path, renewed).expect()
    anonymous(path, record(2**40)).refused(409, "later record")
    equal(direct(place).expect(), renewed)

    direct("/v1/charter", amended(direct, revoked=[later.public])).expect()
    anonymous(path, renewed).refused(403, "revoked")
    anonymous(path, good).expect()
    direct("/v1/charter", amended(direct, revoked=[identity.public])).expect()
    anonymous(path, record(7)).refused(403, "revoked")


def test_the_model_opens_a_real_record(net, direct):
    service, client_secret = net["service"], os.urandom(32)
    text = service.cli("service", "add", "web").stdout.strip()
    identity = parse_identity(text)
    ktap.defer(service.cli, "service", "delete", "web")

    def published(private):
        answer = direct(f"/v1/record/{records.blinded_key(identity, now(service)).hex()}")
        return answer.status == 200 and bool(records.passes(Record.parse(answer.body), identity)) == private and answer

    data = ktap.wait_for(lambda: published(False), "the record", pause=0.25).body
    record = Record.parse(data)
    notes = records.notes(record, identity)
    assert notes and {note.point for note in notes} <= {parse_identity(net[name].identity) for name in RELAYS}
    equal(record.expires, max(note.expiry for note in notes))
    assert record.index not in (records.blinded_key(identity, now(service) + days * DAY) for days in (-2, 2))

    # Nothing of it is readable, in the record or anywhere in the authority's folder, which does hold the record.
    folder = Path(direct.target.state_folder, "authority")
    held = b"".join(path.read_bytes() for path in folder.iterdir())
    assert record.index in held
    for secret in identity, text[:56].encode(), *(part for note in notes for part in (note.ahdr[:32], note.noise_key)):
        assert secret not in data and secret not in held
    assert bytes(8) not in record.payload and not any(note.point in data for note in notes)
    with ktap.raises(Refused):
        records.notes(record, record.index)

    service.cli("service", "allow", "web", dh(client_secret).hex())
    data = ktap.wait_for(lambda: published(True), "the private record", pause=0.25).body
    record = Record.parse(data)
    passes = records.passes(record, identity)
    assert records.notes(record, identity, client_secret) and dh(client_secret) not in data
    equal((len(passes), passes), (16, sorted(passes)))
    for secret in None, os.urandom(32):
        with ktap.raises(Refused):
            records.notes(record, identity, secret)


def test_the_model_and_a_real_client_read_each_others_names(net, anonymous, direct):
    client, network, identity = net["client"], direct.charter().network, Key()
    net["relay1"].cli("name", "register", "real")
    data = direct(f"/v1/name/{records.name_index('real', network).hex()}").expect()
    holder = records.name_holder(Record.parse(data), "real", network, now(client))
    equal(holder, parse_identity(net["relay1"].identity))
    assert holder not in data

    anonymous("/v1/name", records.name_record("model", network, Key(), identity, 1, now(client) + DAY)).expect()
    equal(parse_identity(client.cli("name", "resolve", "model").stdout.split()[-1]), identity.public)


def test_bandwidth_is_measured(net, direct):
    """An echo crosses the relay twice, each time with 992 bytes of data in a frame of 1442."""
    kilobytes, slow = 200, net.add("relay9")
    slow.run("tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", f"{kilobytes}kbps", "burst", 3000,
             "latency", "100ms")
    authority.join(slow, authority.invite(direct.target, "relay"))
    ktap.defer(slow.cli, "stop")
    weights = direct.await_consensus(lambda consensus: "relay9" in consensus.weights, "the slow relay").weights
    ktap.note(weights)
    most = kilobytes * 992 / (2 * 1442)
    assert most / 5 < weights.pop("relay9") < 1.5 * most < max(weights.values()), weights
    direct("/v1/charter", amended(direct, revoked=[parse_identity(slow.identity)])).expect()
    authority.wait_for_relays(net["client"], RELAYS)


def test_names_are_first_come_first_served(net, anonymous, direct):
    """It moves the clocks, so it comes last."""
    network, start, path = direct.charter().network, now(direct.target), "/v1/name"
    first, second, identity = Key(), Key(), Key()
    place = f"{path}/{records.name_index('shop', network).hex()}"

    def record(owner, revision, lifetime=2 * HOUR, identity=identity):
        return records.name_record("shop", network, owner, identity, revision, start + lifetime)

    anonymous(path, record(first, 1, 0)).refused(410, "ran out")
    anonymous(path, record(first, 1, 91 * DAY)).refused(422, "90 days at most")
    original = record(first, 1)
    anonymous(path, original).expect()
    anonymous(path, record(second, 9)).refused(409, "the name is taken")
    anonymous(path, record(second, 9, identity=None)).refused(409, "the name is taken")
    anonymous(path, flip(record(first, 9, identity=None), -1)).refused(403, "signature")
    equal(direct(place).expect(), original)

    anonymous(path, record(first, 2, identity=None)).expect()
    anonymous(path, original).refused(409, "later revision")
    direct(place).refused(404, "nobody has that name")

    anonymous(path, record(second, 1)).expect()
    renewed = record(second, 2, 4 * HOUR)
    anonymous(path, renewed).expect()
    listener = f"/v1/listener/{identity.public.hex()}"
    anonymous("/v1/listener", records.listener_record(identity, Key(), start + DAY, b"", 1, start + 4 * HOUR)).expect()
    running = [node for node in net if node.pid]
    move_clocks(running, advance=3 * HOUR)
    direct.await_consensus(lambda consensus: consensus.time > start + 3 * HOUR, "the new time")
    equal(direct(place).expect(), renewed)
    direct(listener).expect()
    move_clocks(running, advance=2 * HOUR)
    ktap.wait_for(lambda: direct(place).status == 404, "the name to run out")
    direct(listener).expect(404)
    anonymous(path, record(first, 3, DAY)).expect()


ktap.main(timeout=900)
