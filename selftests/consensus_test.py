#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Voting with an authority that is dead or lies, and what a client believes."""

import errno
import itertools
import os
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

from lab import Lab, authority
from lib import ktap
from lib.authorities import (
    Answer,
    Caller,
    MockAuthority,
    Phantom,
    authority_key,
    charter_of,
    consensus_of,
    dripping,
    head_of,
    lone_authority,
    network_key,
    round_of,
)
from lib.ktap import equal
from lib.nodes import HOUR, now, state_file
from lib.traffic import connected, pair
from model.charter import Charter, Token, claim, sign_charter
from model.listing import (
    CONSENSUS,
    LIFETIME,
    REMOVED,
    REWEIGHED,
    VOTE,
    Entry,
    Kind,
    Listing,
    charter_entry,
    pack_entry,
    receipt,
    tally,
)
from model.signing import Key

PERIOD = authority.PERIOD
RELAYS = authority.numbered("relay", 4)
HUGE = 2**32 - 1
numbers = itertools.count(1)


class Stage:
    """A network whose three authorities are all mocks. Its period is an hour, so a client asks only when told to."""

    def __init__(self, net, mocks):
        self.net, self.mocks, self.key = net, mocks, Key()
        self.keys, self.seats = [mock.key for mock in mocks], [mock.seat for mock in mocks]
        self.invited, self.stolen = Key(), Key()
        self.charter = self.chartered(5, offers=[(self.invited.public, 2**40)], revoked=[self.stolen.public])
        self.relays = [Phantom(net["mocks"].ipv4, nickname=f"relay{number}") for number in range(2)]

    def chartered(self, serial, seats=None, **more):
        return Charter(sign_charter(self.key, serial, seats or self.seats, HOUR, **more))

    def consensus(self, time, entries=None, charter=None, keys=None, **changes):
        listing = Listing(CONSENSUS, self.key.public, time, charter_entry(charter or self.charter) | (entries or {}))
        return replace(listing, **changes).signed(*(self.keys[:2] if keys is None else keys))

    def serve(self, reply, mocks=None):
        reply = Answer(200, reply.pack()) if isinstance(reply, Listing) else reply
        for mock in mocks or self.mocks:
            mock.reply = lambda path, _: Answer(200, self.charter.data) if path == "/v1/charter" else reply

    def client(self, age=1000):
        """A new one. Unless `age` is None, it has a consensus, which is returned too."""
        node = self.net.add(f"client{next(numbers)}")
        ktap.defer(node.stop)
        self.serve(Answer(503, b"not yet\n"))
        authority.join(node, str(Token(self.key.public, self.charter.serial, self.seats)))
        if age is None:
            return node, None
        held = self.consensus(now(node) - age, self.relays[0].entry(now(node), 100))
        self.serve(held)
        node.cli("directory", "update", check=False)
        equal(consensus_of(node), held)
        return node, held

    def refuses(self, node, reply, words):
        """Every authority gives `reply`."""
        before = consensus_of(node), charter_of(node).data
        self.serve(reply)
        counts = [len(mock.asked) for mock in self.mocks]
        result = node.cli("directory", "update", check=False)
        assert result.returncode == 1 and words in result.stderr, (words, result.stdout, result.stderr)
        assert all(len(mock.asked) > count for mock, count in zip(self.mocks, counts, strict=True))
        equal((consensus_of(node), charter_of(node).data), before)

    def takes(self, node, consensus, reply=None):
        self.serve(reply or consensus)
        node.cli("directory", "update")
        equal(consensus_of(node), consensus)

    def goes_on(self, node, reply):
        """Two authorities give `reply`. The order is random, so it is repeated until one of them has come first."""
        honest, *liars = self.mocks
        for _ in range(40):
            good = self.consensus(max(consensus_of(node).time + 1, now(node) - 500), consensus_of(node).entries)
            self.serve(reply, liars)
            self.serve(good, [honest])
            before = sum(len(mock.asked) for mock in liars)
            node.cli("directory", "update")
            equal(consensus_of(node), good)
            if sum(len(mock.asked) for mock in liars) > before:
                return
        raise AssertionError("the client always asks the same authority first")


@ktap.fixture
def stage():
    with Lab("mocks") as net, ExitStack() as stack:
        yield Stage(net, [stack.enter_context(MockAuthority(net["mocks"], port)) for port in (4680, 4681, 4682)])


def bandwidths(node):
    return {relay["nickname"]: relay["bandwidth"] for relay in node.json("directory", "relays")}


def test_a_client_takes_the_models_consensus_and_differences(stage):
    node, held = stage.client()
    equal(bandwidths(node), {"relay0": 100})
    first, second = stage.relays
    start, unknown = now(node), {(200, bytes(32)): Entry(b"of a later version", 7)}
    for entries, expected in [
        (held.entries | second.entry(start, 5), {"relay0": 100, "relay1": 5}),
        (held.entries | second.entry(start, HUGE) | unknown, {"relay0": 100, "relay1": HUGE}),
        (replace(first, nickname="renamed").entry(start + 1, 100), {"renamed": 100}),
    ]:
        new = stage.consensus(held.time + 1, entries)
        stage.takes(node, new, Answer(226, new.pack(held)))
        assert any(f"/v1/consensus/{held.digest.hex()}" in mock.asked for mock in stage.mocks)
        equal(bandwidths(node), expected)
        held = new


def test_a_client_refuses_an_under_signed_consensus(stage):
    node, held = stage.client()
    time, (one, two, _) = held.time + 1, stage.keys
    good = stage.consensus(time)
    for keys, count in ([], 0), ([one], 1), ([one, one], 1), ([one, Key(), stage.key, stage.invited], 1):
        stage.refuses(node, stage.consensus(time, keys=keys), f"signed by {count} of 3 authorities, and needs 2")
    borrowed = replace(good, endorsements=[good.endorsements[0], held.endorsements[1]])
    stage.refuses(node, borrowed, "signed by 1 of 3")
    longer = good.pack() + pack_entry((9, bytes(32)), Entry(b""))
    stage.refuses(node, Answer(200, longer), "not the one that was signed")
    stage.refuses(node, stage.consensus(time, kind=VOTE), "not a consensus of this network")

    seats = [stage.seats[0], stage.seats[1]._replace(key=stage.stolen.public)]
    stage.refuses(node, stage.consensus(time, None, stage.chartered(6, seats), [one, stage.stolen]), "by 1 of 2")
    stage.takes(node, good)
    stage.goes_on(node, stage.consensus(now(node), keys=[two]))


def test_a_client_refuses_a_charter_that_is_older_or_forged(stage):
    node, held = stage.client()
    time, founder, seat = now(node) - 900, stage.keys[:1], stage.seats[0]
    alone = stage.consensus(now(node), None, stage.chartered(1, [seat]), founder)
    stage.refuses(node, alone, "older charter")
    stage.refuses(node, stage.consensus(time, None, stage.chartered(5, [seat]), founder), "older charter")
    other = Charter(sign_charter(founder[0], 9, [seat], HOUR))
    stage.refuses(node, stage.consensus(time, None, other, founder, network=other.network), "not a consensus of this")
    for value, words in [
        (other.data, "another network's charter"),
        (stage.chartered(9, [seat]).data[:-64] + other.data[-64:], "charter's signature is wrong"),
        (stage.charter.data + claim(seat._replace(key=Key().public, identity=Key().public), founder[0]), "invitation"),
    ]:
        stage.refuses(node, stage.consensus(time, {(Kind.CHARTER, stage.key.public): Entry(value)}), words)
    bare = replace(held, time=time, entries=stage.relays[0].entry(time, 1))
    stage.refuses(node, bare.signed(*stage.keys), "no charter")
    stage.goes_on(node, alone)

    time, newer = consensus_of(node).time + 1, stage.chartered(6)
    stage.takes(node, stage.consensus(time, None, newer))
    equal(charter_of(node).data, newer.data)
    stage.refuses(node, stage.consensus(time + 1), "older charter")


def test_a_client_refuses_a_rollback_even_after_a_restart(stage):
    node, held = stage.client()
    older = stage.consensus(held.time - 1)
    stage.refuses(node, older, "is older than this node's")
    node.restart()
    stage.refuses(node, older, "is older than this node's")
    stage.goes_on(node, older)


def test_a_client_refuses_a_consensus_of_another_time(stage):
    node, _ = stage.client(age=None)
    expired, early = stage.consensus(now(node) - LIFETIME), stage.consensus(now(node) + 2 * HOUR)
    for wrong in expired, early:
        stage.refuses(node, wrong, "this node's clock says")
    stage.takes(node, stage.consensus(now(node) - 1000))
    stage.goes_on(node, early)
    stage.takes(node, stage.consensus(now(node) + HOUR))


def test_a_client_is_not_held_at_a_stale_consensus(stage):
    for _ in range(40):
        node, _ = stage.client(age=4 * HOUR)
        fresh, (honest, *liars) = stage.consensus(now(node)), stage.mocks
        before = sum(len(mock.asked) for mock in liars)
        stage.serve(fresh, [honest])
        node.cli("directory", "update")
        equal(consensus_of(node), fresh)
        if sum(len(mock.asked) for mock in liars) > before:
            return
    raise AssertionError("the client always asks the same authority first")


def test_a_client_refuses_bad_differences_and_answers(stage):
    node, held = stage.client()
    start, absent = now(node), (Kind.NODE, b"\xff" * 32)
    new = stage.consensus(start - 900, held.entries | stage.relays[1].entry(start, 5))
    good, head = new.pack(held), new.pack(new)
    change, [old] = good[len(head) :], stage.relays[0].entry(start, 0)
    bad = [
        (Answer(226, head), "not the one that was signed"),
        (Answer(226, good[:-1] + bytes([good[-1] ^ 1])), "not the one that was signed"),
        (Answer(226, head + pack_entry(old, Entry(b"", HUGE), REWEIGHED)), "not the one that was signed"),
        (Answer(226, good[:-1]), "damaged"),
        (Answer(226, good + change), "damaged"),
        (Answer(226, good + pack_entry((Kind.CHARTER, stage.key.public), Entry(stage.charter.data))), "damaged"),
        (Answer(226, good + pack_entry(absent, Entry(b""), REMOVED)), "damaged"),
        (Answer(226, good + pack_entry(absent, Entry(b""), REWEIGHED)), "damaged"),
        (Answer(226, good[:84] + b"\x0a" + new.endorsements[0] * 10 + change), "damaged"),
        (Answer(226, b"\2" + good[1:]), "later version"),
        (Answer(200, good), "not the one that was signed"),
        (Answer(200), "damaged"),
        (Answer(200, good, {"Content-Length": str(33 << 20)}), "too long"),
        (Answer(200, good, {"Content-Length": "-1"}), "not HTTP"),
        ([head_of(Answer(226, good)), good[:-1]], "cut short"),
        ([b"x" * 4096], "not HTTP"),
        (Answer(500, b"\x1b[2Jred\x9b\xff\n"), "?[2Jred??"),
    ]
    for reply, words in bad:
        stage.refuses(node, reply, words)
    stage.takes(node, new, Answer(226, good))
    stage.goes_on(node, Answer(226, good + change))
    stage.goes_on(node, [])


@ktap.fixture
def net():
    """Three real authorities. relay4 is a server too."""
    with authority.founded(*authority.numbered("authority", 3), *RELAYS[:3], "client") as network:
        authority.join(network.add("relay4"), authority.invite(network["authority1"], "relay", "server"))
        yield network


@ktap.fixture
def callers(net):
    """They ask authority1 and authority2, with authority3's key."""
    third = net["authority3"]
    yield [Caller(third, net[name], authority_key(third).scalar) for name in ("authority1", "authority2")]


def last_round(callers):
    """The round that both have just finished, if they counted each other, agreed, and have not begun the next."""
    outcomes = [authority.status(caller.target)["round"] for caller in callers]
    time = outcomes[0]["time"]
    published, votes = [caller.consensus() for caller in callers], [caller.vote(time) for caller in callers]
    if not all(votes) or not all(outcome["agreed"] and outcome["time"] == time for outcome in outcomes):
        return None
    if not all(consensus.time == time for consensus in published):
        return None
    if not all(seat["voted"] for outcome in outcomes for seat in outcome["authorities"][:2]):
        return None
    third = [outcome["authorities"][-1] for outcome in outcomes]
    return SimpleNamespace(time=time, published=published, votes=votes, third=third)


def test_the_model_counts_as_the_authorities_do(net, callers):
    first, third = callers[0], authority_key(net["authority3"]).public

    def complete():
        found = last_round(callers)
        if not found or len(found.published[0].signers) < 3 or len(found.published[0].entries) < 1 + 3 + len(RELAYS):
            return None
        vote = first.vote(found.time, third)
        rest = [first(f"/v1/{name}/{found.time:016x}") for name in ("votes", "signature")]
        whole = vote and all(answer.status == 200 for answer in rest) and len(rest[0].body) == 3 * 128
        return whole and (found.published[0], [*found.votes, vote], *(answer.body for answer in rest))

    consensus, votes, receipts, signature = ktap.wait_for(complete, "a full round", 3 * ktap.PATIENCE, 0.25)
    charter = first.charter()
    consensus.check(charter, now(first.target))
    equal([(vote.kind, vote.signers) for vote in votes], [(VOTE, {seat.key}) for seat in charter.seats])
    equal(consensus.head, tally(charter, consensus.time, votes).head)
    equal(receipts, b"".join(map(receipt, votes)))
    equal([signature], consensus.signed(authority_key(first.target)).endorsements)
    equal(set(consensus.weights), set(RELAYS))


def test_the_model_applies_real_differences(net, callers):
    first = callers[0]
    base, founder = first.await_consensus(lambda _: True, "a consensus"), first.target
    founder.cli("network", "set", "period", PERIOD)
    first.await_consensus(lambda new: new.charter.serial > base.charter.serial, "the new charter")
    data = first(f"/v1/consensus/{base.digest.hex()}").expect(226)
    new = Listing.parse(data, base)
    new.check(base.charter, now(founder), base.time)
    equal(data, new.pack(base))
    assert len(data) < len(new.pack()) / 2
    Listing.parse(first(f"/v1/consensus/{os.urandom(32).hex()}").expect(200)).check(new.charter, now(founder), new.time)


def survives(net, callers, lie, counted, trouble, others=None):
    """The mock in authority3's seat never signs the consensus, so the other two must both sign the same.

    `lie` is given an honest vote, signed by the mock, and the number of the authority that asks. A busy machine may
    spoil a round, so this waits for one that goes as it should; but no consensus may be wrong.
    """
    third, charter, told = net["authority3"], callers[0].charter(), {}
    third.directory.stop()
    since = now(third)

    def reply(path, caller):
        name, time = round_of(path)
        if name != "vote":
            return others(name, time) if others else Answer(200, bytes(96 * (name == "signature")))
        honest = callers[0].vote(time)
        if not honest:
            return Answer(503, b"not yet\n")
        given = lie(mock.vote(charter, time, honest.entries), mock.is_called_by(caller, callers[1].target))
        if isinstance(given, Listing):
            told[time] = given = given.signed(mock.key)
            return Answer(200, given.pack())
        return given

    if lie:
        mock = MockAuthority(third, key=authority_key(third))
        mock.reply = reply
        ktap.use(mock)

    def as_expected():
        found = last_round(callers)
        if not found or found.time <= since:
            return None
        for consensus, seat in zip(found.published, found.third, strict=True):
            consensus.check(charter, now(third))
            votes = [*found.votes, *([told[found.time]] if seat["voted"] else [])]
            assert consensus.head == tally(charter, found.time, votes).head or seat["voted"] != counted
            for place, entry in consensus.entries.items():
                honest = [vote.entries[place] for vote in found.votes if place in vote.entries]
                assert entry.value in [value for value, _ in honest] and entry.weight <= max(w for _, w in honest)
            assert all(place in consensus.entries for place, entry in found.votes[0].entries.items()
                       if found.votes[1].entries.get(place, Entry(b"")).value == entry.value)
        return set(found.published[0].weights) == set(RELAYS) and all(
            seat["voted"] == counted and words in seat.get("trouble", "")
            for seat, words in zip(found.third, trouble, strict=True)
        )

    ktap.wait_for(as_expected, "the honest authorities to agree", 3 * ktap.PATIENCE, 0.25)


def weighted(vote, weight):
    """Honest weights differ, so it changes the consensus whether this vote counts."""
    return replace(vote, entries={place: entry._replace(weight=weight * (place[0] == Kind.NODE))
                                  for place, entry in vote.entries.items()})


def test_one_authority_is_dead(net, callers):
    survives(net, callers, None, False, ["refused"] * 2)
    since = now(net["client"]) - PERIOD
    authority.wait_for_consensus(net["client"], lambda node: consensus_of(node).time >= since, "a new consensus")


def test_a_liar_gives_each_another_vote(net, callers):
    survives(net, callers, lambda vote, asker: weighted(vote, HUGE * asker), False, ["two different votes"] * 2)


def test_a_liar_gives_only_one_its_vote(net, callers):
    def lie(vote, asker):
        return Answer(404, b"not for you\n") if asker else weighted(vote, HUGE)

    survives(net, callers, lie, True, ["signed another consensus", "not for you"])


def test_a_liar_inflates_weights_and_invents_relays(net, callers):
    invented = Phantom(net["authority3"].ipv4, nickname="invented").entry(now(net["client"]), HUGE)

    def lie(vote, _):
        return replace(vote, entries=weighted(vote, HUGE).entries | invented)

    survives(net, callers, lie, True, ["signed another consensus"] * 2)


def test_a_liar_omits_relays_and_forges_receipts(net, callers):
    def others(name, time):
        forged = b"".join(caller.key + os.urandom(96) for caller in callers)
        own = Listing(VOTE, callers[0].charter().network, time, {}).signed(authority_key(net["authority3"]))
        return Answer(200, forged + receipt(own) + b"odd bytes" if name == "votes" else b"")

    def lie(vote, _):
        return replace(vote, entries=charter_entry(vote.charter))

    survives(net, callers, lie, True, ["signed another consensus"] * 2, others)


def test_a_liar_sends_garbage(net, callers):
    def lie(vote, asker):
        return replace(vote, time=vote.time - PERIOD) if asker else Answer(200, b"\1\1\0\0" + b"\xff" * 100_000)

    survives(net, callers, lie, False, ["damaged", "not its signed vote"], lambda *_: [os.urandom(4096)])


def test_a_liar_answers_slowly(net, callers):
    """An authority that asked too early reports that refusal as the trouble, so any will do."""
    survives(net, callers, lambda *_: dripping(), False, ["", ""], lambda *_: dripping())


def test_a_client_starts_from_its_cache(net):
    client = net["client"]
    authority.wait_for_relays(client, RELAYS)
    for name in authority.numbered("authority", 3):
        net[name].directory.stop()

    def reboot(with_cache):
        client.stop()
        client.cli("stop")
        if not with_cache:
            state_file(client, "consensus").unlink()
        client.start()

    reboot(with_cache=True)
    pair(net, server="relay4")
    equal(client.cli("directory", "update", "direct", check=False).returncode, 1)
    pair(net, server="relay4")
    reboot(with_cache=False)
    with ktap.raises(errno.EHOSTUNREACH):
        sock = connected(client, (net["relay4"].identity, 1))
        sock.send(b"x")
        sock.recv(1)


@ktap.fixture
def council():
    """One real authority, and four mocks that can be given seats."""
    with lone_authority() as net, ExitStack() as stack:
        node = net["authority"]
        mocks = [stack.enter_context(MockAuthority(net["outsider"], 4680 + number)) for number in range(4)]
        caller = Caller(net["outsider"], node, authority_key(node).scalar)

        def seat(serial, members):
            seats = [*charter_of(node).seats[:1], *(mock.seat for mock in members)]
            charter = Charter(sign_charter(network_key(node), serial, seats, PERIOD))
            caller("/v1/charter", charter.data).expect()
            return charter

        yield SimpleNamespace(node=node, mocks=mocks, caller=caller, seat=seat)


def test_two_liars_of_five_cannot_raise_a_weight(council):
    """Their relay has shown itself to only one of the honest three."""
    charter, relay = council.seat(10, council.mocks), Phantom(council.mocks[0].host.ipv4)
    start, weights = now(council.node), [HUGE, HUGE, 100, None]

    def act(mock, weight):
        def reply(path, _):
            name, time = round_of(path)
            if name == "vote":
                return Answer(200, mock.vote(charter, time, relay.entry(start, weight) if weight else {}).pack())
            if name != "signature":
                return Answer(200)
            # Whichever the authority has counted, so that it can be seen.
            theirs = council.caller(path).body
            counts = (Listing(CONSENSUS, charter.network, time, charter_entry(charter) | relay.entry(start, weight))
                      for weight in (100, HUGE))
            same = [count for count in counts if replace(count, endorsements=[theirs]).signers]
            return Answer(200, same[0].signed(mock.key).endorsements[0] if same else b"")

        mock.reply = reply

    for mock, weight in zip(council.mocks, weights, strict=True):
        act(mock, weight)
    equal(council.caller.await_consensus(lambda new: new.weights, "the relay").weights, {"phantom": 100})


def test_an_authority_catches_up_but_not_with_an_old_charter(council):
    """Under the first charter of any network, the founder alone is a majority."""
    node, (liar, honest, *_) = council.node, council.mocks
    charter = council.seat(20, [liar, honest])
    relay = Phantom(liar.host.ipv4)

    def offer(charter, entries, *keys):
        listing = Listing(CONSENSUS, charter.network, now(node) + next(numbers), charter_entry(charter) | entries)
        for mock in liar, honest:
            mock.reply = lambda path, _: Answer(200, listing.signed(*keys).pack() * (path == "/v1/consensus"))
        return listing.signed(*keys)

    def restart_and_ask():
        node.directory.stop()
        before = liar.asked.count("/v1/consensus")
        node.directory.start()
        return before

    good = offer(charter, {}, liar.key, honest.key)
    restart_and_ask()
    council.caller.await_consensus(lambda new: new == good, "the others' consensus")

    first = Charter(sign_charter(network_key(node), 1, [liar.seat], PERIOD))
    offer(first, relay.entry(now(node), HUGE), liar.key)
    before = restart_and_ask()
    # It asks again after a round that fails, unless it still awaits an answer.
    ktap.wait_for(lambda: liar.asked.count("/v1/consensus") >= before + 2, "it to have read the answer")
    equal(council.caller.consensus(), good)
    council.caller(relay.node_path).expect(404)


ktap.main(timeout=600)
