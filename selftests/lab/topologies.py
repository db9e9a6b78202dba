# SPDX-License-Identifier: GPL-2.0
"""Ready networks. Each is a context manager that tears itself down, or lasts until the case ends."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial

from lib import ktap

from .authority import network
from .internet import internet
from .network import Lab
from .node import Node
from .ota import ota
from .pctcp import pctcp


def star(
    relays: int, *, version: int = 4, start: bool = True, prefix: str | None = None,
    ipsec: bool | Collection[str] = False,
) -> Lab:
    """A client, relay1 to relayN and a server, which advertise addresses of one IP version.

    The client's guard is relay1. With start=False the nodes are configured, and Lab.start() starts them.
    With ipsec=True the relays use IPsec; or name the nodes that do, which may include the server.
    """
    lab = Lab("client", *(f"relay{number + 1}" for number in range(relays)), "server", prefix=prefix)
    with ExitStack() as on_failure:
        on_failure.enter_context(lab)
        for node in lab:
            addresses = [] if node.name == "client" else [node.ipv4 if version == 4 else f"[{node.ipv6}]"]
            role = node.name.rstrip("0123456789")
            uses_ipsec = (ipsec and role == "relay") if isinstance(ipsec, bool) else node.name in ipsec
            node.init(role, *addresses, **({"ipsec": "yes"} if uses_ipsec else {}))
        lab["client"].configure("client", guards="relay1")
        if start:
            lab.start()
        on_failure.pop_all()
    return lab


def line3(
    *, version: int = 4, start: bool = True, prefix: str | None = None, ipsec: bool | Collection[str] = False
) -> Lab:
    """The smallest network with paths of the default length. relay2 and relay3 come in either order.

    client      relay1      relay2      relay3      server
    10.1.0.2    10.2.0.2    10.3.0.2    10.4.0.2    10.5.0.2
       |           |           |           |           |
       +-----------+-------- router -------+-----------+
    """
    return star(3, version=version, start=start, prefix=prefix, ipsec=ipsec)


def small(relays: int = 1) -> Lab:
    """A star whose paths take in all its relays, until the case ends."""
    lab = ktap.use(star(relays, start=False))
    lab["client"].configure("client", path_length=relays)
    lab.start()
    return lab


def lone(role: str) -> Node:
    """A running node that knows nobody, until the case ends."""
    node = ktap.use(Lab(role))[role]
    node.init(role)
    node.start()
    return node


# What "up" offers.
TOPOLOGIES: dict[str, Callable[..., Lab]] = {
    "line3": line3,
    "line3-ipsec": partial(line3, ipsec=True),
    "network": network,
    "internet": internet,
    "ota": ota,
    "ota-cover": partial(ota, cover=True),
    "ota-directory": partial(ota, directory=True),
    "pctcp": pctcp,
    "pctcp-shared": partial(pctcp, dedicated=False),
}
