# SPDX-License-Identifier: GPL-2.0
"""In a guest: time routers with one-time addresses against plain IP forwarding. It prints the medians as JSON.

    generator ---- router ---- sink

Each router has a namespace, no hornetd, and a route for each of its hosts, all through one gateway. The sink is the
other end of that wire, in a namespace that has no addresses. Nothing is taken down: the guest is there for one run.
"""

import json
import os
import random
import socket
import statistics
import struct
import sys
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Any, NamedTuple

from lab import Namespace
from lab.namespace import run
from lib.netlink import Netlink

from .generator import Kind, Round, run_round
from .rounds import BURST, CELLS, WARM_ROUNDS
from .testbed import STATION, namespace

ROUNDS = 61
FEW, MANY = 1000, 2_000_000
HOSTS = IPv4Network("100.64.0.0/10")
LOCATOR, OTHER_LOCATOR = IPv4Address("198.51.100.1"), IPv4Address("203.0.113.1")
UPSTREAM, INSIDE, OUTSIDE, GATEWAY = map(IPv4Address, ("10.0.1.1", "10.0.1.2", "10.0.2.1", "10.0.2.2"))
FEED, SINK = 101, 102
LIFETIME, DAY = 180, 86400
KEY = os.urandom(32)
NULL_ESP = "proto esp spi {spi} mode transport enc ecb(cipher_null) '' auth-trunc digest_null '' 0"

# struct nlmsghdr, struct rtmsg, RTA_DST and RTA_GATEWAY
ROUTE = struct.Struct("=IHHII8BIHH4sHH4s")
RTM_NEWROUTE, REQUEST_AND_CREATE, MAIN_TABLE, STATIC, UNICAST, RTA_DST, RTA_GATEWAY = 24, 0x401, 254, 4, 1, 1, 5
ROUTES_AT_ONCE = 4000


def add_routes(space: Namespace, count: int) -> None:
    """ip takes minutes for millions, since it waits for an answer to each."""
    head = ROUTE.size, RTM_NEWROUTE, REQUEST_AND_CREATE, 0, 0, socket.AF_INET, 32, 0, 0, MAIN_TABLE, STATIC, 0, UNICAST
    hosts, gateway = range(int(HOSTS[0]), int(HOSTS[count])), GATEWAY.packed
    with space.enter(), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as sock:
        for at in range(0, count, ROUTES_AT_ONCE):
            sock.send(b"".join(ROUTE.pack(*head, 0, 8, RTA_DST, host.to_bytes(4), 8, RTA_GATEWAY, gateway)
                               for host in hosts[at : at + ROUTES_AT_ONCE]))
    space.ip(f"route get {HOSTS[count - 1]}")


class Router:
    def __init__(self, name: str, hosts: int) -> None:
        self.space, self.hosts, self.role = namespace(name), hosts, ""
        ends = namespace(f"{name}-ends")
        self.space.sysctl("net.ipv4.ip_forward", 1)
        for device, index, peer, address in ("in", FEED, FEED + 10, INSIDE), ("out", SINK + 10, SINK, OUTSIDE):
            self.space.ip(f"link add {device} index {index} address {STATION} type veth "
                          f"peer name {device} index {peer} address {STATION} netns {ends.netns}",
                          f"link set {device} up", f"address add {address}/24 dev {device}")
            ends.ip(f"link set {device} up")
        self.space.ip(f"neighbour add {GATEWAY} lladdr {STATION} dev out", f"route add {LOCATOR} via {GATEWAY}")
        add_routes(self.space, hosts)
        with ends.enter():
            self.ends = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        with self.space.enter():
            self.nl = Netlink()
        self.nl.do("node-set", port=0)

    def protect(self, source: IPv4Address) -> None:
        """A policy and an SA in each direction for each host, as on an access router."""
        commands = []
        for host in (HOSTS[number] for number in range(self.hosts)):
            esp = NULL_ESP.format(spi=int(host))
            for ends, way in (f"src {source} dst {host}", "out"), (f"src {host} dst {INSIDE}", "in"):
                commands += [f"xfrm state add {ends} {esp} reqid {int(host)}",
                             f"xfrm policy add {ends} dir {way} tmpl proto esp reqid {int(host)}"]
        self.space.ip(*commands)

    def now(self) -> int:
        return int(self.nl.do("node-get")["time"])

    def become(self, role: str) -> None:
        """Without a role it has no hook, so the module adds nothing to plain forwarding."""
        hosts = {"hosts": HOSTS.network_address.packed + HOSTS.netmask.packed} if role == "access" else {}
        if role != self.role:
            self.nl.do("ota-set", **({"roles": [role], "locator": int(LOCATOR), **hosts} if role else {"roles": []}))
        self.role = role
        # Midnight may come during a round.
        today = self.now() // DAY
        for day in (today, today + 1) if role else ():
            self.nl.do("key-set", type="as", id=day, secret=KEY)

    def counters(self) -> dict[str, int]:
        with self.space.enter():
            names, values = Path("/proc/thread-self/net/snmp").read_text().splitlines()[:2]
        return self.nl.counters() | dict(zip(names.split()[1:], map(int, values.split()[1:]), strict=True))


class Case(NamedTuple):
    router: str
    kind: Kind
    role: str = ""
    # Each must count every packet.
    counters: tuple[str, ...] = ()
    # The case that has the generator's and the sink's share. Without one, no router is passed.
    overhead: str = ""
    leaves_in_esp: bool = False


BY_IP, BY_HID = ("ForwDatagrams",), ("ForwDatagrams", "ota_forwarded")
CASES = {
    "direct": Case("few", Kind.OTA_PLAIN),
    "ip": Case("few", Kind.OTA_PLAIN, "", BY_IP, "direct"),
    "core": Case("few", Kind.OTA_TO_HOST, "core", BY_HID, "direct"),
    "ip_2m": Case("many", Kind.OTA_PLAIN, "", BY_IP, "direct"),
    "core_2m": Case("many", Kind.OTA_TO_HOST, "core", BY_HID, "direct"),
    "direct_sa": Case("access", Kind.OTA_FROM_HOST),
    "access": Case("access", Kind.OTA_FROM_HOST, "access", ("ota_issued", "ota_forwarded"), "direct_sa"),
    "ip_esp": Case("esp", Kind.OTA_PLAIN, "", BY_IP, "direct", leaves_in_esp=True),
    "deliver_esp": Case("access", Kind.OTA_TO_HOST, "access", ("ota_delivered",), "direct", leaves_in_esp=True),
    "issue": Case("few", Kind.OTA_ISSUE),
    "open": Case("few", Kind.OTA_OPEN),
}


def fields_of(case: Case, router: Router) -> dict[str, Any]:
    from_host = case.kind == Kind.OTA_FROM_HOST
    return {
        "kind": case.kind, "count": CELLS, "burst": BURST, "expiry": router.now() + LIFETIME,
        "first_session": random.getrandbits(31), "sessions": router.hosts, "first_host": HOSTS[0].packed,
        "feed": FEED if case.overhead else 0, "sink": SINK, "sink_netns": router.ends, "as_key": KEY,
        "source": UPSTREAM.packed, "destination": (INSIDE if from_host else LOCATOR).packed,
        "locator": (OTHER_LOCATOR if from_host else LOCATOR).packed, "leaves_in_esp": case.leaves_in_esp,
    }


def run_case(name: str, routers: dict[str, Router]) -> Round:
    case = CASES[name]
    router = routers[case.router]
    if case.overhead:
        router.become(case.role)
    before = router.counters()
    with router.space.enter():
        result = run_round(**fields_of(case, router))
    counted = {key: count - before[key] for key, count in router.counters().items() if count != before[key]}
    if result.valid != CELLS or any(counted.get(key) != CELLS for key in case.counters):
        sys.exit(f"bench: {result.valid} of {CELLS} packets arrived valid in case '{name}'; the router has {counted}")
    return result


def one_round(routers: dict[str, Router]) -> dict[str, float]:
    """The ratios are taken within a round, whose cases meet about the same conditions."""
    spent = {name: run_case(name, routers).cpu_ns / CELLS for name in random.sample(list(CASES), len(CASES))}
    cost = {name: spent[name] - spent.get(case.overhead, 0) for name, case in CASES.items()}
    cost["deliver"] = cost["deliver_esp"] - (cost["ip_esp"] - cost["ip"])
    return {
        "ota_core_vs_ip": cost["ip"] / cost["core"],
        "ota_access_vs_ip": cost["ip"] / cost["access"],
        "ota_2m_vs_1k": cost["core"] / cost["core_2m"],
        **{f"ota_{name}_ns": value for name, value in cost.items()},
    }


def main() -> None:
    run("modprobe", "hornet_bench")
    routers = {name: Router(name, MANY if name == "many" else FEW) for name in ("few", "many", "access", "esp")}
    routers["access"].protect(OUTSIDE)
    routers["esp"].protect(UPSTREAM)
    rounds = [one_round(routers) for _ in range(WARM_ROUNDS + ROUNDS)][WARM_ROUNDS:]
    figures = {key: statistics.median(sample[key] for sample in rounds) for key in rounds[0]}
    low, middle, high = statistics.quantiles(sample["ota_core_vs_ip"] for sample in rounds)
    # One round's difference of differences can be near zero, so this ratio is of medians.
    figures["ota_deliver_vs_ip"] = figures["ota_ip_ns"] / figures["ota_deliver_ns"]
    print(json.dumps({**figures, "ota_spread": (high - low) / middle}))


if __name__ == "__main__":
    main()
