#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The slow proofs of an authority: many crashes, a flood of anonymous requests, and liars that take their time."""

import itertools
import math
import time
from contextlib import ExitStack, suppress

from lab import Lab, authority
from lib import authorities, ktap
from lib.authorities import (
    Answer,
    Caller,
    MockAuthority,
    add_outsider,
    authority_key,
    charter_of,
    compose,
    dripping,
    network_key,
    read_answer,
)
from lib.crashes import kill_during
from lib.ktap import equal
from lib.nodes import DAY, HOUR, now, state_file
from model import access, descriptor, records
from model.charter import Charter, Token, sign_charter
from model.listing import CONSENSUS, Entry, Kind, Listing, charter_entry
from model.names import parse_identity
from model.records import Record
from model.signing import Key

RELAYS = authority.numbered("relay", 3)

ktap.fixture(authorities.direct)
ktap.fixture(authorities.anonymous)


@ktap.fixture
def net():
    with authority.founded("authority", *RELAYS, "client") as network:
        add_outsider(network)
        yield network


def test_kill_9_loses_no_record_or_name(direct, anonymous):
    node, network, stored = direct.target, direct.charter().network, []

    def service():
        owner = Key()
        signed = Record(records.SERVICE, owner.public, owner.public, 1, now(node) + 900, bytes(2000)).sign(owner)
        return "/v1/record", signed

    def name():
        return "/v1/name", records.name_record(Key().public.hex()[:40], network, Key(), Key(), 1, now(node) + DAY)

    def upload():
        if waiting:
            anonymous(*waiting[-1]).expect()
            stored.append(waiting.pop())

    for kill in range(30):
        # The work is done beforehand, so that the kill finds the authority busy.
        uploads = [service() for _ in range(8)] + [name()] * (kill % 3 == 0)
        waiting = [(*item, anonymous.stamp(*item)) for item in uploads]
        stored.clear()
        kill_during(node, 1, upload, uploaders=1)
        assert stored
        for path, signed, _ in stored:
            equal(direct(f"{path}/{Record.parse(signed).index.hex()}").expect(), signed)


def test_kill_9_never_takes_back_a_consensus_or_doubles_a_vote(direct):
    node, votes, latest = direct.target, {}, direct.await_consensus(lambda _: True, "a consensus")
    caller, serials = Caller(direct.host, node, authority_key(node).scalar), itertools.count(100)
    network, seats, acknowledged = network_key(node), charter_of(node).seats, 0

    def look_and_change():
        nonlocal latest, acknowledged
        consensus, vote = caller.consensus(), caller.vote(now(node) // authority.PERIOD * authority.PERIOD)
        assert consensus.time > latest.time or consensus == latest
        assert not vote or votes.setdefault(vote.time, vote) == vote
        assert caller.charter().serial >= acknowledged
        latest, serial = consensus, next(serials)
        caller("/v1/charter", sign_charter(network, serial, seats, authority.PERIOD)).expect()
        acknowledged = serial

    def enough():
        kill_during(node, 1, look_and_change, uploaders=1)
        # A process that is always being killed would seldom reach its first tick.
        ktap.wait_for(lambda: look_and_change() or next(serials) % 7 == 0, "some more uploads", pause=0.05)
        return len(votes) >= 6

    ktap.wait_for(enough, "six rounds", timeout=20 * ktap.PATIENCE)


def test_work_hardens_under_a_flood_and_eases_after_it(anonymous):
    path, quick = "/v1/charter", 0

    def bits():
        return int(anonymous(path, stamp=b"").headers[access.WORK_BITS])

    def flood():
        """The seconds that the authority took."""
        requests = [compose(path, None, {access.WORK: anonymous.stamp(path).hex()}) for _ in range(250)]
        with ExitStack() as stack:
            socks = [stack.enter_context(anonymous.connect()) for _ in requests]
            began = time.monotonic()
            with suppress(OSError):
                for sock, request in zip(socks, requests, strict=True):
                    sock.sendall(request)
                for sock in socks:
                    read_answer(sock)
                return time.monotonic() - began
        return math.inf

    equal(bits(), access.BITS_GET)
    for _ in range(8):
        quick += flood() < 0.8
        end = time.monotonic() + 2
        while time.monotonic() < end:
            if bits() > access.BITS_GET:
                ktap.wait_for(lambda: bits() == access.BITS_GET, "less work to be asked")
                return
    assert quick < 4, "the work never hardened"
    ktap.skip("this machine is too slow to make a flood")


def test_a_learned_weight_gives_way_to_a_measured_one(net, direct):
    node, relay = direct.target, net.add("relay9")
    relay.cli("network", "join", "nickname", relay.name, stdin=authority.invite(node, "relay"))
    # It never uploads its descriptor, so the authority hears of it only from the others.
    relay.nft("table inet quiet { chain o { type filter hook output priority 0; tcp dport 4680 drop; }; }")
    relay.start()
    signed = descriptor.unarmour(state_file(relay, "descriptor").read_text())

    old, mocks = direct.charter(), [ktap.use(MockAuthority(direct.host, port)) for port in (4680, 4681)]
    seats = [*old.seats, *(mock.seat for mock in mocks)]
    charter = Charter(sign_charter(network_key(node), old.serial + 1, seats, old.period))
    entries = charter_entry(charter) | {(Kind.NODE, parse_identity(relay.identity)): Entry(signed, 2**30)}
    consensus = Listing(CONSENSUS, old.network, now(node) + HOUR, entries).signed(*(mock.key for mock in mocks))
    for mock in mocks:
        mock.reply = lambda *_: Answer(200, consensus.pack())
    direct("/v1/charter", charter.data).expect()

    def measured():
        weights = [item["bandwidth"] for item in authority.status(node)["relays"] if item["nickname"] == relay.name]
        return weights and weights[0] != 2**30 and weights[0]

    assert ktap.wait_for(measured, "a measurement", timeout=3 * ktap.PATIENCE) < 2**28


def test_a_node_gives_up_on_an_answer_that_drips():
    lab, key = ktap.use(Lab("mock", "client")), Key()
    mock = ktap.use(MockAuthority(lab["mock"]))
    charter = sign_charter(key, 1, [mock.seat], HOUR)
    mock.reply = lambda path, _: Answer(200, charter) if path == "/v1/charter" else dripping()
    authority.join(lab["client"], str(Token(key.public, 1, [mock.seat])))
    ktap.wait_for(lambda: "too slowly" in lab["client"].cli("directory").stdout, "it to give up",
                  timeout=2 * ktap.PATIENCE, pause=1)


ktap.main(timeout=1800)
