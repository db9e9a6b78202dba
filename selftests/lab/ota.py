# SPDX-License-Identifier: GPL-2.0
"""Two ASes with one-time addresses, set up with the commands of docs/ota.md.

    host1a 10.101.1.2 --+                                           locator 10.1.0.2
                        +-- access1 ------- core1 ------- border1 eth0 ---+
    host1b 10.101.2.2 --+        10.111.1.0/24  10.111.2.0/24             |
                                                                        router --- cover, authority1, relays
    host2a 10.102.1.2 --+                                                 |
                        +-- access2 ------- core2 ------- border2 eth0 ---+
    host2b 10.102.2.2 --+        10.112.1.0/24  10.112.2.0/24       locator 10.2.0.2

Each eth0 leads outward, and a device that leads inward is named after the node there. Its address ends in 1.
The plain router has routes to the hosts only if there is a directory.
"""

from contextlib import ExitStack
from signal import SIGKILL
from string import ascii_lowercase
from typing import NamedTuple

from lib import ktap

from . import authority
from .network import VETH, Lab
from .node import Node

OTA_PORT, ACCESS_PORT = 4678, 4679


class AS(NamedTuple):
    number: int
    hosts: list[Node]
    access: Node
    core: Node
    border: Node

    @property
    def locator(self) -> str:
        return self.border.ipv4

    @property
    def prefix(self) -> str:
        """Of its hosts."""
        return f"10.{100 + self.number}.0.0/16"

    @property
    def routers(self) -> list[Node]:
        """Those that run HORNET."""
        return [node for node in (self.access, self.core, self.border) if node.role]

    def trust(self) -> str:
        """ANCHOR@LOCATOR"""
        return str(self.border.json("ota", "as")["trust"])


def new_node(node: Node) -> list[str]:
    """The words that a command needs if it is the first on this node."""
    words = [] if node.role else ["nickname", node.name, "descriptors", node.descriptors]
    node.role = node.role or "client"
    return words


def has_sa(host: Node) -> bool:
    return bool(host.json("ota")["sa"] == "established")


def enrolled(access: Node) -> dict[str, str]:
    """The state of each host's SA, by HID."""
    return {host["hid"]: host["state"] for host in access.json("ota", "enrol")}


class OtaLab(Lab):
    def __init__(self, *others: str, ases: int = 2, hosts: int = 2, prefix: str | None = None) -> None:
        numbers = range(1, ases + 1)
        super().__init__(*(f"border{number}" for number in numbers), *others, prefix=prefix)
        # For each node inside an AS, the next one outward.
        self._uplinks: dict[Node, Node] = {}
        self.ases = [self._name_as(number, hosts) for number in numbers]

    @property
    def hosts(self) -> list[Node]:
        return [host for system in self.ases for host in system.hosts]

    def _name_inside(self, name: str, uplink: Node, subnet: str) -> Node:
        node = self._name(name)
        node.ipv4, node.gateway4 = f"{subnet}.2", f"{subnet}.1"
        self._uplinks[node] = uplink
        return node

    def _name_as(self, number: int, count: int) -> AS:
        border = self[f"border{number}"]
        core = self._name_inside(f"core{number}", border, f"10.{110 + number}.2")
        access = self._name_inside(f"access{number}", core, f"10.{110 + number}.1")
        hosts = [
            self._name_inside(f"host{number}{ascii_lowercase[index]}", access, f"10.{100 + number}.{index + 1}")
            for index in range(count)
        ]
        return AS(number, hosts, access, core, border)

    def _connect(self, nodes: list[Node]) -> None:
        super()._connect([node for node in nodes if node not in self._uplinks])
        commands: dict[Node, list[str]] = {}
        for node in nodes:
            if uplink := self._uplinks.get(node):
                device = f"name {node.name} index {100 + node.number}"
                commands.setdefault(uplink, []).extend([
                    f"link add {device} up {VETH} type veth peer name eth0 {VETH} netns {node.netns}",
                    f"address add {node.gateway4}/24 dev {node.name}",
                ])
                commands[node] = [
                    "link set lo up",
                    "link set eth0 up",
                    f"address add {node.ipv4}/24 dev eth0",
                    f"route add default via {node.gateway4}",
                ]
        for system in self.ases if commands else []:
            commands[system.core].append(f"route add {system.prefix} via {system.access.ipv4}")
            commands[system.border] += [
                f"route add {system.prefix} via {system.core.ipv4}",
                f"route add {system.access.ipv4} via {system.core.ipv4}",
            ]
            commands[system.access].append(f"route add unreachable {system.prefix}")
            for router in (system.access, system.core, system.border):
                router.sysctl("net.ipv4.ip_forward", 1)
        # From the outside in, since each makes the wires of the next.
        for node, batch in commands.items():
            node.ip(*batch)

    def set_up_routers(self, system: AS, *, tunnel: bool = False) -> None:
        """With `tunnel` the core router knows only IP."""
        border, options = system.border, ["tunnel"] * tunnel
        border.cli("ota", "as", "create", "locator", system.locator, *new_node(border))
        border.cli("ota", "router", "border", "outside", "eth0", *options)
        if not tunnel:
            token = border.cli("ota", "as", "export").stdout
            system.core.cli("ota", "router", "core", *new_node(system.core), stdin=token)
        token = border.cli("ota", "as", "export", "access").stdout
        words = ["access", "issuer", "1", "hosts", system.prefix, *options, *new_node(system.access)]
        system.access.cli("ota", "router", *words, stdin=token)
        system.access.ipsec = True

    def set_up_cover(self, system: AS) -> None:
        cover = self["cover"]
        cover.cli("ota", "cover", "create", "locator", cover.ipv4, *new_node(cover))
        token = cover.cli("ota", "cover", "add", system.locator).stdout
        for router in system.routers:
            router.cli("ota", "cover", "use", stdin=token)

    def set_up_host(self, system: AS, host: Node, *words: str) -> None:
        """Each pastes the command that the other has printed."""
        _, *command = system.access.cli("ota", "enrol", "invite", host.ipv4).stdout.split()
        answer = host.cli(*command, *words, *new_node(host)).stdout
        [command] = [line.split()[1:] for line in answer.splitlines() if line.strip().startswith("hornet ota")]
        system.access.cli(*command)
        host.ipsec = True

    def set_up_directory(self) -> list[str]:
        """The hosts join as clients, and do not start. Returns the names of the relays."""
        founder = self["authority1"]
        relays = [node for node in self if authority.role_of(node) == "relay"]
        self.router.ip(*(f"route add {system.prefix} via {system.locator}" for system in self.ases))
        founder.cli("network", "create", "period", authority.PERIOD, "nickname", founder.name)
        founder.role = "authority"
        authority.start(founder)
        for relay in relays:
            authority.join(relay, authority.invite(founder, "relay"))
        authority.wait_for_relays(founder, [relay.name for relay in relays])
        token = authority.invite(founder, "client")
        for host in self.hosts:
            host.cli("network", "join", "nickname", host.name, stdin=token)
            host.role = "client"
        return [relay.name for relay in relays]

    def wait_for_sas(self, *systems: AS) -> None:
        """Until both ends have an SA for every host of these ASes, or of all."""
        for system in systems or self.ases:
            access, wanted = system.access, {host.ipv4: "established" for host in system.hosts}
            ktap.wait_for(lambda: wanted.items() <= enrolled(access).items(), f"{access.name}'s SAs")  # noqa: B023
            for host in system.hosts:
                ktap.wait_for(lambda: has_sa(host), f"{host.name}'s SA")  # noqa: B023

    @staticmethod
    def power_off(node: Node) -> None:
        """It loses all but its files and its IP setup, and tells nobody."""
        node.stop(SIGKILL)
        node.charon.stop(SIGKILL)
        node.cli("stop")
        if node.ipsec:
            node.ip("xfrm state flush", "xfrm policy flush")

    @staticmethod
    def power_on(node: Node) -> None:
        """Its clock is the machine's again. The SAs are yet to come when this returns."""
        if node.ipsec:
            node.charon.start()
        node.start()

    def reboot(self, node: Node) -> None:
        self.power_off(node)
        self.power_on(node)


def ota(
    *, ases: int = 2, hosts: int = 2, cover: bool = False, directory: bool = False, tunnel: bool = False,
    start: bool = True, prefix: str | None = None,
) -> OtaLab:
    """Every host listens, trusts every AS, and has its SA.

    With `cover` the first AS hides behind the node "cover". With `directory` the hosts are clients of authority1 and
    three relays; otherwise they share the lab's folder of descriptors. With `tunnel` the core routers know only IP.
    With start=False, Lab.start() and wait_for_sas() are left to the caller.
    """
    others = ["cover"] * cover + ["authority1", *authority.numbered("relay", 3)] * directory
    lab = OtaLab(*others, ases=ases, hosts=hosts, prefix=prefix)
    with ExitStack() as on_failure:
        on_failure.enter_context(lab)
        relays = lab.set_up_directory() if directory else []
        for system in lab.ases:
            lab.set_up_routers(system, tunnel=tunnel)
        if cover:
            lab.set_up_cover(lab.ases[0])
        trust = [word for system in lab.ases for word in ("trust", system.trust())]
        for system in lab.ases:
            for host in system.hosts:
                lab.set_up_host(system, host, "listen", "yes", *trust)
        if start:
            lab.start()
            lab.wait_for_sas()
            for node in lab if relays else []:
                if node in lab.hosts or node.name in relays:
                    authority.wait_for_relays(node, relays)
        on_failure.pop_all()
    return lab
