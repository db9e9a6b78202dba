# SPDX-License-Identifier: GPL-2.0
"""What an observer sees between two relays, and the IPsec state of each."""

import dataclasses
import os
import socket
from collections import Counter
from pathlib import Path
from typing import Any, Self

from lab import PORT, Lab, Node, Packet, star
from lab.visitor import descriptors
from model import descriptor

from lib import ktap
from lib.calls import DEDICATED, PATH, drained, joined, transports
from lib.nodes import settle
from lib.traffic import exchange, opened, serving

IKE_PORT, NAT_PORT = 500, 4500
ESP = {"esp", "esp in udp"}
# Where an error has it: after the IP header and ICMP's.
QUOTED_PROTOCOL: dict[int, int] = {socket.IPPROTO_ICMP: 20 + 8 + 9, socket.IPPROTO_ICMPV6: 40 + 8 + 6}


def _kind(packet: Packet) -> str:
    ports = {packet.source_port, packet.destination_port}
    if packet.protocol == socket.IPPROTO_UDP and ports == {NAT_PORT}:
        return "ike" if packet.payload[:4] in (bytes(4), b"\xff") else "esp in udp"
    if packet.protocol == socket.IPPROTO_UDP and ports in ({IKE_PORT}, {PORT}):
        return "ike" if IKE_PORT in ports else "link"
    if packet.protocol in QUOTED_PROTOCOL:
        # An error quotes the packet that caused it, which could be one that came inside ESP.
        return "tcp" if packet.raw[QUOTED_PROTOCOL[packet.protocol]] == socket.IPPROTO_TCP else "icmp"
    names = {socket.IPPROTO_ESP: "esp", socket.IPPROTO_TCP: "tcp"}
    return names.get(packet.protocol, f"protocol {packet.protocol}")


class Observer:
    """Watches all that `node` exchanges with `address`. The block fails if any is clear TCP, or unaccounted for.

    It fails as well if it saw no ESP, unless `esp` is false. As a control, `node` then opens an ordinary TCP
    connection to that address, which must show.
    """

    def __init__(self, node: Node, address: str, *, esp: bool = True) -> None:
        self.node, self.address, self._esp = node, address, esp
        self._capture = ktap.use(node.capture())

    def seen(self) -> Counter[str]:
        return Counter(_kind(p) for p in self._capture.packets() if self.address in (p.source, p.destination))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            return
        # ICMP tells of an IKE port that is closed.
        kinds = set(self.seen()) - {"ike", "link", "icmp"}
        ktap.equal(kinds - ESP, set())
        ktap.equal(bool(kinds), self._esp)
        knock(self.node, self.address, 9)
        ktap.wait_for(lambda: self.seen()["tcp"], "the control to show")


def knock(node: Node, address: str, port: int) -> socket.socket:
    """Start an ordinary TCP connection."""
    with node.enter():
        sock = ktap.use(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET))
    sock.setblocking(False)
    sock.connect_ex((address, port))
    return sock


def peer(node: Node, other: Node) -> dict[str, Any]:
    """What "hornet ipsec" says of `other`."""
    [entry] = [entry for entry in node.json("ipsec") if entry["identity"] == other.identity]
    return dict(entry)


def spis(node: Node, other: Node) -> set[str]:
    """Those of the working SAs that `node` sends with."""
    return {sa["spi_out"] for sa in peer(node, other)["sas"] if sa["state"] == "installed"}


def network(**options: Any) -> tuple[Lab, Node, Node]:
    """Two relays with IPsec, until the case ends."""
    net = ktap.use(star(2, **{"ipsec": True, **options}))
    return net, net["relay1"], net["relay2"]


def both_ways(net: Lab) -> None:
    """A circuit in each direction between the two gets a connection of its own."""
    drained(net)
    ends = [*joined(net, *PATH), *joined(net, *PATH[::-1])]
    ktap.equal(transports(net["relay1"]), [DEDICATED[::-1], DEDICATED])
    for sock in ends:
        sock.close()


def bring_up_link(net: Lab) -> None:
    """With a datagram, so that relay1 and relay2 start IKE and have no circuit."""
    with serving(net["server"]) as server, opened(net["client"]) as client:
        client.set_path(net[name].identity for name in PATH)
        client.connect(server.getsockname())
        exchange(client, server)


def established(*nodes: Node) -> None:
    """Wait until two nodes have SAs for the circuits of each."""

    def ready(node: Node, other: Node) -> bool:
        return {sa["direction"] for sa in peer(node, other)["sas"] if sa["state"] == "installed"} == {"in", "out"}

    ktap.wait_for(lambda: ready(*nodes) and ready(*nodes[::-1]), "SAs")


def statistic(node: Node, table: str, name: str) -> int:
    """A counter of /proc/net/snmp, or with the table "Xfrm" the sum of those that start with `name`."""
    with node.enter():
        lines = Path("/proc/thread-self/net", "xfrm_stat" if table == "Xfrm" else "snmp").read_text().splitlines()
    if table == "Xfrm":
        return sum(int(line.split()[1]) for line in lines if line.startswith(table + name))
    names, values = (line.split() for line in lines if line.startswith(table + ":"))
    return int(values[names.index(name)])


def forge(like: descriptor.Descriptor, folder: str, nickname: str, **changes: Any) -> Path:
    """Publish the descriptor of a new identity, with keys of its own unless `changes` say otherwise."""
    seed = os.urandom(32)
    fields = {"identity": descriptor.signing_public(seed), "link_key": os.urandom(32), "nickname": nickname, **changes}
    path = Path(folder, f"{nickname}.desc")
    path.write_text(descriptor.armour(dataclasses.replace(like, **fields).sign(seed, os.urandom(32))))
    return path


def offer(port: int) -> descriptor.Ipsec:
    return descriptor.Ipsec(port, descriptor.signing_public(os.urandom(32)))


def published(node: Node) -> descriptor.Descriptor:
    return descriptors(node)[node.name]


def settle_all(*nodes: Node) -> None:
    """Twice, since each may publish what the others must then read."""
    for node in nodes * 2:
        settle(node)
    for node in nodes:
        if node.ipsec:
            node.wait_for_ipsec()
