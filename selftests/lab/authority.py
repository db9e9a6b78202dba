# SPDX-License-Identifier: GPL-2.0
"""Networks with directory authorities, set up with the commands that an operator would use."""

import json
import urllib.request
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from typing import Any

from lib import ktap

from .network import Lab
from .node import Node

AUTHORITY_PORT = 4680
# The shortest that a charter may have.
PERIOD = 8


def role_of(node: Node) -> str:
    """A host's name tells it. One that hosts services is a client."""
    role = node.name.rstrip("0123456789")
    return "client" if role == "service" else role


def status(authority: Node) -> Any:
    with authority.enter(), urllib.request.urlopen(f"http://127.0.0.1:{AUTHORITY_PORT}/v1/status") as answer:
        return json.load(answer)


def start(node: Node, locked: bool = False) -> None:
    if locked:
        node.configure("node", locked="yes")
    node.start()
    if role_of(node) == "authority":
        node.directory.start()


def invite(founder: Node, *roles: str) -> str:
    return founder.cli("network", "invite", *roles).stdout


def join(node: Node, token: str, locked: bool = False) -> None:
    """Paste the token, and start the daemons."""
    node.cli("network", "join", "nickname", node.name, stdin=token)
    node.role = role_of(node)
    start(node, locked)


def listed(node: Node) -> set[str]:
    """The nicknames of the relays in a node's consensus."""
    return {relay["nickname"] for relay in node.json("directory", "relays") if "bandwidth" in relay}


def members(node: Node) -> set[str]:
    """The identities of a closed network's members, as a node knows them."""
    return {member["identity"] for member in node.json("network", "members")}


def wait_for_consensus(node: Node, condition: Callable[[Node], bool], what: str) -> None:
    """Have the node fetch one after another, until the condition holds."""

    def holds() -> bool:
        if not condition(node):
            node.cli("directory", "update", check=False)
        return condition(node)

    ktap.wait_for(holds, f"{node.name} to list {what}", timeout=3 * ktap.PATIENCE, pause=1)


def wait_for_relays(node: Node, names: Collection[str]) -> None:
    """Until its consensus lists just those."""
    wait_for_consensus(node, lambda node: listed(node) == set(names), " ".join(names))


def answers(client: Node, server: Node) -> bool:
    return not client.cli("ping", server.identity, "-c", 1, check=False).returncode


def wait_until_answered(client: Node, servers: Collection[Node]) -> None:
    """Their descriptors may come in a later consensus, which a client left alone fetches up to 90 s later."""
    wait_for_consensus(client, lambda node: all(answers(node, server) for server in servers),
                       " ".join(server.name for server in servers))


def wait_for_members(nodes: Iterable[Node], count: int) -> None:
    for node in nodes:
        wait_for_consensus(node, lambda node: len(node.json("network", "members")) == count, f"{count} members")


def founded(*names: str, closed: bool = False, locked: bool = False, prefix: str | None = None) -> Lab:
    """The first host creates a network and invites the rest. Then all know every relay, and clients every authority."""
    lab = Lab(*names, prefix=prefix)
    with ExitStack() as on_failure:
        on_failure.enter_context(lab)
        founder, *others = lab
        founder.cli("network", "create", *["closed"] * closed, "period", PERIOD, "nickname", founder.name)
        founder.role = "authority"
        start(founder, locked)
        clients = [node for node in others if role_of(node) == "client"]
        relays = [node.name for node in others if role_of(node) == "relay"]
        for node in others:
            if node not in clients:
                join(node, invite(founder, role_of(node)), locked)
        # A client that came sooner would draw its guards from the first few.
        wait_for_relays(founder, relays)
        for node in clients:
            join(node, invite(founder, "client"), locked)
        if closed:
            wait_for_members(lab, len(names))
        for node in others:
            wait_for_relays(node, relays)
        # Authorities that join before the first consensus get the founder's descriptor only once it has heard of them.
        authorities = [node for node in lab if role_of(node) == "authority"]
        for node in clients if len(authorities) > 1 else ():
            wait_until_answered(node, authorities)
        on_failure.pop_all()
    return lab


def numbered(name: str, count: int) -> list[str]:
    return [f"{name}{number + 1}" for number in range(count)]


def network(*, prefix: str | None = None) -> Lab:
    """authority1 to authority3, relay1 to relay12, client1, client2 and service.

    That hosts web.anon, whose port 80 leads to its own TCP port 8080.
    """
    lab = founded(*numbered("authority", 3), *numbered("relay", 12), "client1", "client2", "service", prefix=prefix)
    with ExitStack() as on_failure:
        on_failure.enter_context(lab)
        lab["service"].cli("service", "add", "web", "--port", 80, "--to", "127.0.0.1:8080")
        lab["service"].cli("name", "register", "web", "service", "web")
        on_failure.pop_all()
    return lab
