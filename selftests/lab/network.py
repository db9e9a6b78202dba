# SPDX-License-Identifier: GPL-2.0
"""Hosts around one plain IP router. Paths are chosen freely, so all must reach all.

Each host has a /16 and an IPv6 /32 to itself. The router's devices are named after the hosts.

       host 1                   router                   host 2
    eth0 10.1.0.2 ------ 10.1.0.1    10.2.0.1 ------ 10.2.0.2 eth0
       fd00:1::2        fd00:1::1    fd00:2::1       fd00:2::2
"""

import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Self

from lib import ktap

from .namespace import CommandError, Namespace, run
from .node import Node
from .sites import Site

# Without gso_max_segs, a batch would cross a veth as one large packet, which no wire would show.
VETH = "numtxqueues 1 numrxqueues 1 gso_max_segs 1"

_serial = itertools.count(1)


def _check_machine() -> None:
    if os.geteuid():
        ktap.skip("making namespaces needs root")
    for program in ("ip", "hornet", "hornetd"):
        if not shutil.which(program):
            ktap.skip(f"{program} is not installed")
    if not os.path.isdir("/sys/module/hornet") and run("modprobe", "hornet", check=False).returncode:
        ktap.skip("the hornet module is not installed")


class Lab:
    """Names the hosts; create() makes them. Namespaces get a prefix that no other lab has, unless one is given."""

    def __init__(self, *names: str, prefix: str | None = None) -> None:
        self.prefix = f"t{os.getpid()}-{next(_serial)}-" if prefix is None else prefix
        self.folder = f"/run/{self.prefix}hornet-lab"
        self.descriptors = f"{self.folder}/descriptors"
        self.router = Namespace(self.prefix + "router")
        self.nodes: dict[str, Node] = {}
        self.sites: dict[str, Site] = {}
        self._created = False
        for name in names:
            self._name(name)

    def __getitem__(self, name: str) -> Node:
        return self.nodes[name]

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    def __enter__(self) -> Self:
        if not self._created:
            self.create()
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def _name(self, name: str) -> Node:
        self.nodes[name] = Node(name, self.prefix + name, len(self.nodes) + 1, self.folder)
        return self.nodes[name]

    def _make_namespaces(self, spaces: list[Namespace]) -> None:
        run("ip", "-batch", "-", stdin="".join(f"netns add {space.netns}\n" for space in spaces))
        for space in spaces:
            space.sysctl("net.ipv6.conf.default.accept_dad", 0)
            space.sysctl("net.ipv6.conf.default.router_solicitations", 0)

    def _connect(self, nodes: list[Node]) -> None:
        commands = ["link set lo up"]
        for node in nodes:
            # The kernel puts off a veth's carrier for up to a second if both ends have the same index.
            device = f"name {node.name} index {100 + node.number}"
            commands += [
                f"link add {device} up {VETH} type veth peer name eth0 {VETH} netns {node.netns}",
                f"address add {node.gateway4}/16 dev {node.name}",
                f"address add {node.gateway6}/32 dev {node.name} nodad",
            ]
        self.router.ip(*commands)
        for node in nodes:
            node.ip(
                "link set lo up",
                "link set eth0 up",
                f"address add {node.ipv4}/16 dev eth0",
                f"address add {node.ipv6}/32 dev eth0 nodad",
                f"route add default via {node.gateway4}",
                f"route add ::/0 via {node.gateway6}",
            )

    def create(self) -> None:
        """Make the namespaces and the wires. No node runs yet."""
        _check_machine()
        spaces = [self.router, *self]
        for space in spaces:
            if space.exists():
                raise CommandError(f"there is already a namespace called {space.netns}")
        self._created = True
        try:
            os.makedirs(self.descriptors)
            # For hornetd, whose user may not exist yet.
            os.chmod(self.folder, 0o755)
            os.chmod(self.descriptors, 0o777)
            self._make_namespaces(spaces)
            self.router.sysctl("net.ipv4.ip_forward", 1)
            self.router.sysctl("net.ipv6.conf.all.forwarding", 1)
            self._connect(list(self))
        except BaseException:
            self.destroy()
            raise

    def add(self, name: str) -> Node:
        """Connect one more host to a lab that has been created."""
        node = self._name(name)
        self._make_namespaces([node])
        self._connect([node])
        return node

    def serve(self, node: Node, addresses: Iterable[str], ports: Iterable[int]) -> None:
        """Run the host's ordinary servers for as long as the lab lasts."""
        self.sites[node.name] = Site(node, self.folder, addresses, ports)

    def start(self) -> None:
        """Start hornetd wherever there is a configuration and no daemon. Clients come last."""
        nodes = [node for node in self if node.role and node.pid is None]
        with_ipsec = [node for node in nodes if node.ipsec]
        for node in with_ipsec:
            node.charon.launch()
        for node in with_ipsec:
            node.charon.start()
        for node in sorted(nodes, key=lambda node: node.role == "client"):
            node.start()
        for node in with_ipsec:
            node.wait_for_ipsec()

    def advance_clocks(self, seconds: int) -> None:
        for node in self:
            if node.role:
                node.advance_clock(seconds)

    def destroy(self) -> None:
        if not self._created:
            return
        self._created = False
        commands = "".join(f"netns delete {space.netns}\n" for space in (self.router, *self) if space.exists())
        with ExitStack() as steps:
            steps.callback(shutil.rmtree, self.folder, ignore_errors=True)
            steps.callback(run, "ip", "-force", "-batch", "-", stdin=commands)
            for node in self:
                steps.callback(node.erase)
                steps.callback(node.stop)
                steps.callback(node.directory.stop)
            for site in self.sites.values():
                steps.callback(site.stop)
