# SPDX-License-Identifier: GPL-2.0
"""The large-scale experiment of the PCTCP paper, at a fifth of its size. docs/performance.md explains the numbers.

    web1 .. web95    bulk1 .. bulk5    relay1 .. relay10    server1 .. server10
          |                |                   |                     |
          +----------------+----- router ------+---------------------+

    host ---> rate, fq_codel ---> router ---> delay, loss, rate, FIFO ---> host

The delays and the paths are the same every time.
"""

import itertools
import random
from contextlib import ExitStack
from typing import NamedTuple

from .network import Lab
from .node import Node

HOSTS = {"relay": 10, "server": 10, "web": 95, "bulk": 5}
MBIT = {"relay": 5, "server": 100, "web": 10, "bulk": 10}
DELAY_MS = (20, 80)
LOSS_PERCENT = 0.5
ROUTER_QUEUE_MS = 100
# Two full frames, or what the rate gives in a millisecond, whichever is more.
MIN_BURST = 2 * 1514
# An idle circuit keeps its window, and the host's own queue marks instead of dropping.
TCP_SETTINGS = {"net.ipv4.tcp_slow_start_after_idle": 0, "net.ipv4.tcp_ecn": 1}
SEED = 1


class Route(NamedTuple):
    relays: tuple[str, ...]
    server: str


def named(*kinds: str) -> list[str]:
    return [f"{kind}{number + 1}" for kind in kinds for number in range(HOSTS[kind])]


def kind_of(name: str) -> str:
    return name.rstrip("0123456789")


def routes() -> dict[str, Route]:
    """Each client's circuit. No two share their last hop, since a Tor exit gives each stream a connection too."""
    chance = random.Random(SEED)
    relays, clients = named("relay"), named("web", "bulk")
    last_hops = chance.sample(list(itertools.product(relays, named("server"))), len(clients))
    return {
        client: Route((*chance.sample([relay for relay in relays if relay != last], 2), last), server)
        for client, (last, server) in zip(clients, last_hops, strict=True)
    }


def delay_ms(name: str) -> int:
    """On the way from the router to this host."""
    return random.Random(f"{SEED} {name}").randint(*DELAY_MS)


def round_trip(client: str, route: Route) -> float:
    """In seconds, from end to end, with no queue and no loss."""
    return sum(map(delay_ms, (client, *route.relays, route.server, *route.relays))) / 1000


def _shape(lab: Lab, node: Node) -> None:
    mbit = MBIT[kind_of(node.name)]
    rate = f"tbf rate {mbit}mbit burst {max(MIN_BURST, mbit * 125)} latency {ROUTER_QUEUE_MS}ms"
    delay = delay_ms(node.name)
    node.run("tc", "-batch", "-", stdin=f"qdisc add dev eth0 root handle 1: {rate}\n"
                                        "qdisc add dev eth0 parent 1:1 fq_codel\n")
    # netem's limit counts the packets in flight too, so the queue is a qdisc of its own.
    lab.router.run("tc", "-batch", "-", stdin=(
        f"qdisc add dev {node.name} root handle 1: netem delay {delay}ms loss {LOSS_PERCENT}% limit 100000\n"
        f"qdisc add dev {node.name} parent 1:1 {rate}\n"))
    for name, value in TCP_SETTINGS.items():
        node.sysctl(name, value)


def pctcp(*, dedicated: bool = True, prefix: str | None = None) -> Lab:
    """With `dedicated`, the relays have IPsec and so give each circuit a connection. Nothing else differs."""
    lab = Lab(*named(*HOSTS), prefix=prefix)
    with ExitStack() as on_failure:
        on_failure.enter_context(lab)
        for node in lab:
            _shape(lab, node)
        for name in named("relay"):
            lab[name].init("relay", ipsec="yes" if dedicated else "no")
        for name in named("server"):
            lab[name].init("server")
        for name, route in routes().items():
            lab[name].init("client")
            lab[name].configure("client", guards=route.relays[0])
        for node in lab:
            # More than any link here carries, and it spares the memory of 120 replay filters of the default size.
            node.configure("node", cell_rate=1000)
        lab.start()
        on_failure.pop_all()
    return lab
