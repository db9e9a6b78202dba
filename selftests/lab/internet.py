"""Labs with exits, and an outside that they lead to.

Exits refuse the lab's own addresses, which are private, so the host "outside" has the blocks of zone.py as well. It
serves HTTP on ports 80 and 443, mail's ports likewise, and DNS for example.org.
"""

from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from lib import ktap

from . import authority, zone
from .network import Lab
from .node import Node

EXITS = "exit1", "exit2"
MAIL_PORTS = 25, 465, 587
# The addresses that every device gives itself.
DEVICE4, DEVICE6 = "198.18.0.2", "fd68:6f72:6e75::198.18.0.2"


def use_resolver(node: Node, address: str) -> None:
    """Give the host a resolv.conf of its own, which "ip netns exec" puts in place."""
    path = Path(f"/etc/netns/{node.netns}/resolv.conf")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"nameserver {address}\n")
    path.chmod(0o644)
    node.launcher = ["ip", "netns", "exec", node.netns]


def route_to(lab: Lab, node: Node, *prefixes: str) -> None:
    """The host answers at every address of these."""
    node.sysctl("net.ipv6.ip_nonlocal_bind", 1)
    node.ip(*(f"route add local {prefix} dev lo" for prefix in prefixes))
    lab.router.ip(*(f"route add {prefix} via {node.ipv6 if ':' in prefix else node.ipv4}" for prefix in prefixes))


def add_outside(lab: Lab) -> None:
    outside = lab.add("outside")
    route_to(lab, outside, *zone.BLOCKS)
    addresses = zone.WEB4, zone.WEB6, zone.RESOLVER, outside.ipv4, outside.ipv6
    lab.serve(outside, addresses, (53, 80, 443, *MAIL_PORTS))


def make_exit(node: Node) -> None:
    """It is one from its next start or reload."""
    node.configure("exit", enable="yes")
    node.sysctl("net.ipv4.ip_forward", 1)
    node.sysctl("net.ipv6.conf.all.forwarding", 1)


def exits_of(node: Node) -> set[str]:
    """The nicknames of the exits that it knows."""
    return {entry["nickname"] for entry in node.json("exit")}


def wait_for_exits(node: Node, names: Collection[str]) -> None:
    authority.wait_for_consensus(node, lambda node: exits_of(node) == set(names), f"the exits {list(names)}")


def _finds_web(node: Node) -> bool:
    return not node.cli("name", "resolve", "web", check=False).returncode


def internet(*, prefix: str | None = None) -> Lab:
    """The lab "network", with exit1, exit2 and outside. The exits join last, so that they are nobody's guards."""
    lab = authority.network(prefix=prefix)
    with ExitStack() as on_failure:
        on_failure.enter_context(lab)
        add_outside(lab)
        lab.serve(lab["service"], ["127.0.0.1"], [8080])
        # A client draws its guards when it first needs a path.
        for node in lab:
            if node.role == "client":
                ktap.wait_for(partial(_finds_web, node), f"{node.name} to find web.anon")
        for name in EXITS:
            node = lab.add(name)
            use_resolver(node, zone.RESOLVER)
            node.cli("network", "join", "nickname", name, stdin=authority.invite(lab["authority1"], "relay"))
            node.role = "relay"
            node.start()
            make_exit(node)
            node.cli("reload")
        for node in lab:
            if node.role:
                wait_for_exits(node, EXITS)
        on_failure.pop_all()
    return lab


def small_internet() -> Lab:
    """client, relay1 (its guard) to relay3, exit1, exit2, server and outside, with a folder for a directory.

    The server's identity is served by a device, behind which port 80 has a web server.
    """
    lab = Lab("client", *authority.numbered("relay", 3), *EXITS, "server")
    with ExitStack() as on_failure:
        on_failure.enter_context(lab)
        for node in lab:
            node.init("relay" if node.name in EXITS else authority.role_of(node))
        for name in EXITS:
            use_resolver(lab[name], zone.RESOLVER)
            make_exit(lab[name])
        client, server = lab["client"], lab["server"]
        client.configure("client", guards="relay1")
        for node in client, server, *(lab[name] for name in EXITS):
            node.configure("node", gateway="yes")
        add_outside(lab)
        lab.start()
        server.ip("link add hornet0 type hornet")
        server.cli("device", "up", "hornet0")
        server.cli("device", "serve", "hornet0", "self")
        lab.serve(server, [DEVICE4, DEVICE6, "127.0.0.1"], [80])
        ktap.wait_for(lambda: exits_of(client) == set(EXITS), "the exits' descriptors")
        on_failure.pop_all()
    return lab
