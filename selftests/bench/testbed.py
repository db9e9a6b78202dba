# SPDX-License-Identifier: GPL-2.0
"""The benchmark's network: relays without hornetd, whose secrets the generator knows.

    generator ------------------------------------------ sink
    generator ---- relay1 ------------------------------ sink        (as a relay, or as an IP router)
                      `------- relay2 ---- relay3 ------ sink

The generator and the sink share a namespace that has no addresses. Wire n has 10.0.n.1 at its upstream end and
10.0.n.2 at the other. Nothing is taken down, since the guest is there for one run.
"""

import itertools
import os
import socket
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from lab import PORT, Namespace
from lab.namespace import run
from lib.netlink import Netlink, pack_endpoint
from model.primitives import dh, expiry_at

from .generator import Hop, Round, run_round

STATION = "02:00:00:00:00:01"
MAX_SPHINX_RATE = 20_000
GENERATION_SECONDS = 60
ONION_KEY_ID = 1

_numbers = itertools.count(1)


def namespace(name: str) -> Namespace:
    run("ip", "netns", "add", name)
    space = Namespace(name)
    space.sysctl("net.ipv6.conf.default.disable_ipv6", 1)
    return space


class Wire(NamedTuple):
    """The index of the device at each end, and the address there."""

    upstream_index: int
    downstream_index: int
    upstream: str
    downstream: str
    downstream_name: str


class Relay:
    def __init__(self, name: str, cell_rate: int, locked: bool = False, known_sv: bool = True) -> None:
        self.space = namespace(name)
        self.node_id, self.sv, self.onion_secret = os.urandom(16), os.urandom(32), os.urandom(32)
        with self.space.enter():
            self.nl = Netlink()
        if locked:
            self.nl.do("node-lock")
        self.nl.do("node-set", port=PORT, relay=1, node_id=self.node_id, cell_rate=cell_rate,
                   setup_rate=MAX_SPHINX_RATE, core_rate=MAX_SPHINX_RATE)
        if known_sv:
            # A new generation writes to every row, so no round pays for the host's first fault on a page.
            self.nl.do("clock-set", advance=GENERATION_SECONDS)
            self.nl.do("key-set", type="sv", secret=self.sv)
        self.nl.do("key-set", type="onion", id=ONION_KEY_ID, secret=self.onion_secret, lifetime=86400, floor=0,
                   ceiling=self.now())

    def now(self) -> int:
        return int(self.nl.do("node-get")["time"])

    def link(self, node_id: bytes, address: str, tx_key: bytes, rx_key: bytes, index: int) -> int:
        """Both ends of a link know its key by the same index. Returns this end's number for the link."""
        return int(self.nl.do("link-set", node_id=node_id, local_index=index, remote_index=index, tx_key=tx_key,
                              rx_key=rx_key, endpoint=pack_endpoint(address, PORT))["id"])

    def hop(self, next_link: int) -> Hop:
        return Hop(tuple(self.sv), next_link)

    def drops(self) -> dict[str, int]:
        return {name: count for name, count in self.nl.counters().items() if name.startswith("drop_") and count}


class Testbed:
    """Without `offload`, relays get no GRO, and their trains are cut up in software."""

    def __init__(self, relay_count: int, cell_rate: int, prefix: str = "", offload: bool = True,
                 **options: bool) -> None:
        self.ends = namespace(f"{prefix}ends")
        self.relays = [Relay(f"{prefix}relay{number + 1}", cell_rate, **options) for number in range(relay_count)]
        self.source_id, self.sink_id = os.urandom(16), os.urandom(16)
        self.routes: dict[str, dict[str, Any]] = {}
        self.expiry = 0
        self.offload = offload

        spaces = [relay.space for relay in self.relays]
        spaces[0].sysctl("net.ipv4.ip_forward", 1)
        self.direct = self._wire(self.ends, self.ends)
        self.feed = self._wire(self.ends, spaces[0])
        self.between = [self._wire(*pair) for pair in itertools.pairwise(spaces)]
        self.first_out = self._wire(spaces[0], self.ends)
        self.last_out = self._wire(spaces[-1], self.ends)

    def _wire(self, upstream: Namespace, downstream: Namespace) -> Wire:
        number = next(_numbers)
        wire = Wire(100 + number, 200 + number, f"10.0.{number}.1", f"10.0.{number}.2", f"in{number}")
        upstream.ip(f"link add out{number} index {wire.upstream_index} address {STATION} type veth "
                    f"peer name {wire.downstream_name} index {wire.downstream_index} address {STATION} "
                    f"netns {downstream.netns}")
        for space, device, own, other in ((upstream, f"out{number}", wire.upstream, wire.downstream),
                                          (downstream, wire.downstream_name, wire.downstream, wire.upstream)):
            space.ip(f"link set {device} up")
            if space is not self.ends:
                space.ip(f"address add {own}/24 dev {device}", f"neighbour add {other} lladdr {STATION} dev {device}")
        if not self.offload:
            upstream.ip(f"link set out{number} gso_max_size 1500")
        elif downstream is not self.ends:
            # A veth does GRO only if its peer has no TSO.
            upstream.run("ethtool", "-K", f"out{number}", "tso", "off")
            downstream.run("ethtool", "-K", wire.downstream_name, "gro", "on")
        return wire

    def _route(self, first: Wire, last: Wire, destination: str, **fields: Any) -> dict[str, Any]:
        return {"feed": first.upstream_index, "sink": last.downstream_index,
                "source": socket.inet_aton(first.upstream), "destination": socket.inet_aton(destination), **fields}

    def _join(self, upstream: Relay, downstream: Relay, wire: Wire) -> Hop:
        forward, backward, index = os.urandom(16), os.urandom(16), next(_numbers)
        downstream.link(upstream.node_id, wire.upstream, backward, forward, index)
        return upstream.hop(upstream.link(downstream.node_id, wire.downstream, forward, backward, index))

    def renew(self) -> None:
        """Rekey the links, since the generator and the sink answer no probes, and keep the sessions' expiry ahead."""
        first, last = self.relays[0], self.relays[-1]
        now, receiver = first.now(), next(_numbers)
        feed_key, sink_key, chain_key = (os.urandom(16) for _ in range(3))
        self.expiry = expiry_at(now)
        first.nl.do("key-set", type="onion", id=ONION_KEY_ID, ceiling=self.expiry)
        first.link(self.source_id, self.feed.upstream, os.urandom(16), feed_key, receiver)

        def to_sink(relay: Relay, wire: Wire, key: bytes) -> Hop:
            return relay.hop(relay.link(self.sink_id, wire.downstream, key, os.urandom(16), next(_numbers)))

        unrelayed = {"feed_key": feed_key, "sink_key": feed_key}
        relayed = {"feed_key": feed_key, "receiver": receiver}
        self.routes["direct"] = self._route(self.direct, self.direct, self.direct.downstream, **unrelayed)
        self.routes["router"] = self._route(self.feed, self.first_out, self.first_out.downstream, **unrelayed)
        self.routes["relay"] = self._route(
            self.feed, self.first_out, self.feed.downstream, **relayed, sink_key=sink_key, relay_count=1,
            relays=(to_sink(first, self.first_out, sink_key),), onion_key_id=ONION_KEY_ID,
            onion_public=dh(first.onion_secret), sink_id=self.sink_id)
        if self.between:
            pairs = zip(itertools.pairwise(self.relays), self.between, strict=True)
            hops = (*(self._join(*pair, wire) for pair, wire in pairs), to_sink(last, self.last_out, chain_key))
            self.routes["chain"] = self._route(self.feed, self.last_out, self.feed.downstream, **relayed,
                                               sink_key=chain_key, relay_count=len(hops), relays=hops)

    def run(self, route: str, **fields: Any) -> Round:
        with ExitStack() as stack:
            # GRO finds the relay's socket even for packets in transit, and IP would forward whole trains.
            if route == "router" and self.offload:
                gro = partial(self.relays[0].space.run, "ethtool", "-K", self.feed.downstream_name, "gro")
                gro("off")
                stack.callback(gro, "on")
            stack.enter_context(self.ends.enter())
            return run_round(**self.routes[route], expiry=self.expiry, **fields)
