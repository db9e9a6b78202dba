# SPDX-License-Identifier: GPL-2.0
"""What the tests of directories and hidden services share."""

import ipaddress
import subprocess
from collections.abc import Iterable
from typing import Any

import hornet
from lab import Capture, Lab, Node

from lib import ktap
from lib.traffic import exchange, opened


def refused(result: subprocess.CompletedProcess[str], *phrases: str, status: int = 1) -> None:
    ktap.equal((result.returncode, result.stderr), (status, result.stderr))
    for phrase in phrases:
        assert phrase in result.stderr, result.stderr


def names_of(net: Lab, identities: Iterable[str]) -> list[str]:
    names = {node.identity: node.name for node in net if node.role}
    return [names[identity] for identity in identities]


def guards_of(net: Lab, node: Node) -> list[str]:
    return names_of(net, (guard["identity"] for guard in node.json("guard")))


def peers_of(net: Lab, node: Node, capture: Capture) -> set[str]:
    """The other hosts that a node has exchanged IP packets with. Its own router is no peer."""
    own = node.ipv4, node.ipv6
    names = {address: host.name for host in net for address in (host.ipv4, host.ipv6)}
    seen = {packet.destination if packet.source in own else packet.source
            for packet in capture.packets() if packet.source in own or packet.destination in own}
    return {names.get(address, address) for address in seen - {node.gateway4, node.gateway6}
            if not ipaddress.ip_address(address).is_multicast and not ipaddress.ip_address(address).is_link_local}


def add_service(node: Node, label: str, *words: object) -> str:
    """A hidden service until the case ends. Returns its address, once it is published."""
    address = node.cli("service", "add", label, *words).stdout.strip()
    ktap.defer(node.cli, "service", "delete", label, check=False)
    ktap.wait_for(lambda: service_state(node, label)["published"], f"{label} to be published")
    return address


def service_state(node: Node, label: str) -> dict[str, Any]:
    [state] = [service for service in node.json("service") if service["label"] == label]
    return dict(state)


def hidden_pair(client: Node, host: Node, address: str, port: int = 7) -> tuple[hornet.socket, hornet.socket]:
    """A client and a hidden service's socket, whose flow works in both directions."""
    far, near = opened(host), opened(client)
    far.bind((address, port))
    near.connect((address, port))
    exchange(near, far)
    return near, far


def kill_node(node: Node) -> None:
    """As if its power had failed, but it can come back with revive_node()."""
    node.nft("table inet dead { chain i { type filter hook input priority -10; policy drop; }; "
             "chain o { type filter hook output priority -10; policy drop; }; }")


def revive_node(node: Node) -> None:
    node.nft("delete table inet dead")
