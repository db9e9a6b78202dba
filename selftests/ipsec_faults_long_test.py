#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Circuits between relays stay inside ESP, whatever befalls charon. relay1 and relay2 use IPsec; relay3 does not."""

import re
import signal

import lab
from lab.ipsec import CIRCUIT_PORT
from lib import ktap
from lib.calls import DEDICATED, PATH, SHARED, Traffic, carry, drained, joined, transports
from lib.esp import Observer, established, forge, knock, offer, published, settle_all, spis, statistic
from lib.ktap import equal, wait_for
from lib.nodes import settle, warnings
from lib.traffic import count, dump


@ktap.fixture
def net():
    with lab.line3(ipsec=PATH) as network:
        yield network


def relays(net):
    """The two, with SAs and no circuits."""
    for sock in joined(net, *PATH):
        sock.close()
    drained(net)
    established(net["relay1"], net["relay2"])
    return net["relay1"], net["relay2"]


def test_relay_without_ipsec_shares(net):
    one, two = relays(net)
    with Observer(two, one.ipv4):
        clear = Observer(two, net["relay3"].ipv4)
        joined(net, "relay1", "relay2", "relay3")
        joined(net, "relay3", "relay2", "relay1")
    equal(transports(two), [("dedicated", "shared"), ("shared", "dedicated")])
    equal(set(clear.seen()), {"tcp", "link"})


def test_rekey_loses_nothing(net):
    one, two = relays(net)

    def losses():
        return [statistic(node, "Xfrm", "") + count(node, "drop_clear") for node in (one, two)]

    with Observer(one, two.ipv4), Traffic(*joined(net, *PATH)) as traffic:
        before = losses()
        for node, other in ((one, two), (two, one)):
            old = spis(node, other)
            node.charon.swanctl("--rekey", "--child", "hornet-out")
            node.charon.swanctl("--rekey", "--child", "hornet-in")
            wait_for(lambda n=node, o=other, old=old: len(spis(n, o) - old) >= len(old), "new SAs")
            traffic.progress()
        [name] = set(re.findall(r"^(hornet-\w+):", one.charon.swanctl("--list-sas"), re.MULTILINE))
        one.charon.swanctl("--rekey", "--ike", name)
        wait_for(lambda: re.search(r"IKE_SA \S+ rekeyed", two.charon.log()), "a new IKE SA")
        traffic.progress()
        equal(losses(), before)


def expire(node):
    """Give each SA a lifetime that is over, so that the kernel ends it as it would an old one."""
    states = re.split(r"^(?=src)", node.ip("xfrm state"), flags=re.MULTILINE)[1:]
    assert states
    # With only a hard limit, the kernel waits for the soft one and runs the SA's timer without end.
    limits = "limit", "time-soft", 1, "limit", "time-hard", 1
    for state in states:
        words = re.findall(r"^src \S+ dst \S+|proto esp spi .*|aead .*|dir \w+", state)
        # One that a rekey has replaced may have gone by now.
        node.run("ip", "xfrm", "state", "update", *" ".join(words).split(), *limits, check=False)
    # A request for a new SA is listed too, but has no cipher.
    wait_for(lambda: "aead" not in node.ip("xfrm state"), "the SAs to expire")


def test_expired_sa(net):
    one, two = relays(net)
    with Observer(one, two.ipv4), Traffic(*joined(net, *PATH)) as traffic:
        before = statistic(one, "Xfrm", "OutNoStates")
        ktap.defer(one.charon.signal, signal.SIGCONT)
        one.charon.signal(signal.SIGSTOP)
        expire(one)
        knock(one, two.ipv4, CIRCUIT_PORT).close()
        wait_for(lambda: statistic(one, "Xfrm", "OutNoStates") > before, "a packet to find no SA")
        one.charon.signal(signal.SIGCONT)
        traffic.progress()
        equal(transports(one), [DEDICATED])


def test_charon_killed(net):
    """Its SAs stay in the kernel, and its successor knows nothing of them."""
    one, two = relays(net)
    ktap.defer(two.charon.start)
    with Observer(one, two.ipv4), Traffic(*joined(net, *PATH)) as traffic:
        two.charon.stop(signal.SIGKILL)
        traffic.progress()
        joined(net, *PATH)
        two.charon.start()
        established(one, two)
        traffic.progress()
        joined(net, *PATH)
        joined(net, *PATH[::-1])
        equal(transports(one), [("dedicated", "shared"), *[DEDICATED] * 3])


def test_restart_of_hornetd_disturbs_nothing(net):
    one, two = relays(net)
    near, far = joined(net, *PATH)
    before, since = spis(one, two), len(one.charon.log())
    one.stop(signal.SIGKILL)
    one.start()
    wait_for(lambda: "private key" in one.charon.log()[since:], "the new parent")
    one.wait_for_ipsec()
    carry(near, far)
    equal((spis(one, two), transports(one)), (before, [DEDICATED]))
    assert "vici connection" not in one.charon.log()[since:]


def test_circuits_past_the_limit_share(net):
    """This is also the control for the cases above: circuits outside ESP do show. They go on showing from here on."""
    one, two = relays(net)
    ktap.defer(settle, one)
    ktap.defer(one.configure, "node", dedicated_circuits=None)
    one.configure("node", dedicated_circuits=2)
    settle(one)
    observer = Observer(one, two.ipv4)
    for past_the_limit in (False, False, True, True):
        joined(net, *PATH)
        equal("tcp" in observer.seen(), past_the_limit)
    equal(transports(one), [DEDICATED] * 2 + [SHARED] * 2)


def test_false_claims(net):
    one, two = relays(net)
    real, far_away = published(two), [("192.0.2.9", lab.PORT)]
    cases = (
        ({"endpoints": [(two.ipv4, 9)], "ipsec": offer(5000)}, "conflict", "conflict"),
        ({"endpoints": far_away, "ipsec": offer(5000), "link_key": real.link_key}, "conflict", "conflict"),
        ({"endpoints": [(one.ipv4, 9)], "ipsec": offer(5000)}, "conflict", "own_conflict"),
        ({"endpoints": [(net["relay3"].ipv4, 9)], "ipsec": offer(lab.PORT)}, "conflict", None),
        ({"endpoints": far_away, "ipsec": offer(443)}, "unfit", None),
        ({"endpoints": [("127.0.0.1", 9)], "ipsec": offer(5432)}, "unfit", None),
        ({"endpoints": [("2001:db8::9", 9)], "ipsec": offer(5000)}, "no_common_family", None),
    )
    for changes, forger, victim in cases:
        path = forge(real, net.descriptors, "forger", **changes)
        ktap.defer(path.unlink, missing_ok=True)
        settle_all(one, two)
        equal({entry["nickname"]: entry.get("reason") for entry in one.json("ipsec")},
              {"forger": forger, "relay2": victim})
        equal((len(dump(one, "peer-get")), "ipsec_conflict" in warnings(one)), (not victim, forger == "conflict"))
        # Both ends have come to the same answer.
        near, far = joined(net, *PATH)
        equal(transports(one), [SHARED if victim else DEDICATED])
        near.close()
        far.close()
        drained(net)


ktap.main()
