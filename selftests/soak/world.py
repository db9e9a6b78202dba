# SPDX-License-Identifier: GPL-2.0
"""The soak's network, and what is done to it.

    authority1   relay1 ... relay5   server   service   client   visitor (comes and goes)
        +-----------+-------+----------+-- router --+------+--------+
                                     hornet0             hornet0, in a box that comes and goes
"""

import random
import signal
import socket
import threading
from collections.abc import Callable

import hornet
from lab import Lab, Namespace, Node, authority
from lab.internet import DEVICE4
from lab.namespace import run
from lib import ktap
from lib.nodes import DAY, move_clocks
from lib.traffic import ask

from .load import STALL, Dial, Load

RELAYS = authority.numbered("relay", 5)
HOSTS = "authority1", *RELAYS, "server", "service", "client"
PORT = 7
STREAM, DGRAM = socket.SOCK_STREAM, socket.SOCK_DGRAM


def connected(sock: socket.socket, address: tuple[str, int]) -> socket.socket:
    try:
        sock.settimeout(STALL)
        sock.connect(address)
    except OSError:
        sock.close()
        raise
    return sock


class World:
    """Each upset returns words for what it did. All choices come from `rng`, and none from how the traffic fares."""

    def __init__(self, net: Lab, rng: random.Random) -> None:
        self.net, self.rng = net, rng
        self.server, self.service, self.client = net["server"], net["service"], net["client"]
        self.hidden = self.service.cli("service", "add", "soak").stdout.strip()
        self.server.ip("link add hornet0 type hornet")
        self.server.cli("device", "up", "hornet0")
        self.server.cli("device", "serve", "hornet0", "self")
        self.addresses = {node: node.ipv4 for node in (self.client, self.service)}
        self.stepped: dict[Node, int] = {}
        self.serial = 0
        # Held to enter a namespace that may go, and to remove one.
        self.lock = threading.Lock()
        self.box, self.mapped = self._make_box()
        self.visitor = self._make_visitor()
        self.upsets: list[Callable[[], str]] = [
            self.restart_daemon, self.reboot_relay, self.rotate_keys, self.pass_a_week, self.step_clock,
            self.change_address, self.cut_relay, self.replace_box, self.replace_visitor,
        ]

    def close(self) -> None:
        run("ip", "netns", "delete", self.box.netns)

    def close_devices(self) -> None:
        for host in self.box, self.server:
            host.ip("link delete hornet0")

    def _dial(self, host: Callable[[], Node], name: str, kind: int, paths: int = 0) -> Dial:
        def dial() -> socket.socket:
            with self.lock, host().enter():
                sock = hornet.socket(kind)
            if paths:
                sock.set_paths(paths)
            return connected(sock, (name, PORT))

        return dial

    def _dial_ip(self, kind: int) -> Dial:
        def dial() -> socket.socket:
            with self.lock, self.box.enter():
                sock, address = socket.socket(type=kind), self.mapped
            return connected(sock, (address, PORT))

        return dial

    def start(self, load: Load) -> None:
        for kind in DGRAM, STREAM:
            for node, name in (self.server, ""), (self.service, self.hidden):
                with node.enter():
                    sock = hornet.socket(kind)
                sock.bind((name, PORT))
                load.serve(sock)
            with self.server.enter():
                plain = socket.socket(type=kind)
            plain.bind((DEVICE4, PORT))
            load.serve(plain)

        server, client, visitor = self.server.identity, lambda: self.client, lambda: self.visitor
        load.add("datagrams", self._dial(client, server, DGRAM), 60_000)
        load.add("pool", self._dial(client, server, DGRAM, hornet.HORNET_PATHS_POOL), 20_000)
        load.add("core", self._dial(client, server, DGRAM, hornet.HORNET_PATHS_PACKET), 1500)
        load.add("streams", self._dial(client, server, STREAM), 500_000)
        load.add("hidden datagrams", self._dial(client, self.hidden, DGRAM), 20_000)
        load.add("hidden streams", self._dial(client, self.hidden, STREAM), 200_000)
        load.add("hornet0 UDP", self._dial_ip(DGRAM), 4000)
        load.add("hornet0 TCP", self._dial_ip(STREAM), 100_000)
        load.add("visitor's datagrams", self._dial(visitor, server, DGRAM), 4000)
        load.add("visitor's streams", self._dial(visitor, server, STREAM), 100_000)

    def _make_box(self) -> tuple[Namespace, str]:
        self.serial += 1
        box = Namespace(f"{self.net.prefix}box{self.serial}")
        run("ip", "netns", "add", box.netns)
        self.client.ip("link add hornet0 type hornet")
        address = self.client.cli("device", "map", "hornet0", self.server.identity).stdout.split()[0]
        self.client.ip(f"link set hornet0 netns {box.netns}")
        run("hornet", "-n", box.netns, "device", "up", "hornet0")
        return box, address

    def _boot(self, node: Node) -> None:
        """A node's clock starts from the guest's, so it must catch up with the others before hornetd reads it."""
        ask(node, "node-set", cell_rate=100)
        ask(node, "clock-set", advance=ask(self.server, "node-get")["uptime_offset"])

    def _make_visitor(self) -> Node:
        self.serial += 1
        node = self.net.add(f"client{self.serial}")
        self._boot(node)
        authority.join(node, authority.invite(self.net["authority1"], "client"))
        return node

    def restart_daemon(self) -> str:
        node = self.net[self.rng.choice(HOSTS)]
        number = self.rng.choice((signal.SIGTERM, signal.SIGKILL))
        node.stop(number)
        self._await_end(node)
        node.start()
        return f"{node.name}'s hornetd gets {number.name}, and starts again"

    @staticmethod
    def _await_end(node: Node) -> None:
        """The parent of one that was killed lets go of the node a moment later."""
        ktap.wait_for(lambda: run("pgrep", "-f", f"^hornetd -n {node.netns} ", check=False).returncode,
                      f"{node.name}'s processes to end")

    def reboot_relay(self) -> str:
        """It then refuses setups for four minutes, which pass at once."""
        node = self.net[self.rng.choice(RELAYS)]
        node.cli("stop")
        self.stepped.pop(node, None)
        self._await_end(node)
        self._boot(node)
        node.start()
        self.advance(240)
        return f"{node.name}'s node stops, and starts again"

    def advance(self, seconds: int) -> None:
        move_clocks(self.net, advance=seconds)

    def rotate_keys(self) -> str:
        node = self.net[self.rng.choice(RELAYS)]
        node.cli("key", "renew")
        self.advance(600)
        return f"every SV and link key is replaced, and {node.name}'s signing key"

    def pass_a_week(self) -> str:
        self.advance(7 * DAY + 600)
        return "a week passes, which replaces every onion key and descriptor"

    def step_clock(self) -> str:
        """By no more than a network is meant to bear."""
        node, offset = self.net[self.rng.choice(HOSTS[1:])], self.rng.randint(-25, 25)
        change = offset - self.stepped.get(node, 0)
        ask(node, "clock-set", step=change)
        self.stepped[node] = offset
        return f"{node.name}'s clock steps by {change} s"

    def change_address(self) -> str:
        node = self.rng.choice(list(self.addresses))
        self.serial += 1
        old, new = self.addresses[node], f"10.{node.number}.{1 + self.serial // 200}.{2 + self.serial % 200}"
        node.ip(f"address delete {old}/16 dev eth0", f"address add {new}/16 dev eth0",
                f"route replace default via {node.gateway4}")
        self.addresses[node] = new
        return f"{node.name} moves to {new}"

    def cut_relay(self) -> str:
        node = self.net[self.rng.choice(RELAYS)]
        node.ip(f"address delete {node.ipv4}/16 dev eth0")
        threading.Event().wait(seconds := self.rng.choice((1, 8)))
        node.ip(f"address add {node.ipv4}/16 dev eth0", f"route replace default via {node.gateway4}")
        return f"{node.name} loses its address for {seconds} s"

    def replace_box(self) -> str:
        made = self._make_box()
        with self.lock:
            old, (self.box, self.mapped) = self.box, made
        # The namespace itself lasts for as long as a socket is open in it.
        if at_once := self.rng.random() < 0.5:
            old.ip("link delete hornet0")
        run("ip", "netns", "delete", old.netns)
        return "a new namespace gets a hornet0, and the old one goes" + " after its device" * at_once

    def replace_visitor(self) -> str:
        made = self._make_visitor()
        with self.lock:
            old, self.visitor = self.visitor, made
        old.stop(signal.SIGKILL)
        self.net.router.ip(f"link delete {old.name}")
        run("ip", "netns", "delete", old.netns)
        old.erase()
        old.role = None
        return f"{made.name} joins, and {old.name}'s namespace goes with its node running"

    def check_daemons(self) -> None:
        for node in self.net:
            assert node.pid or not node.role, f"{node.name}'s hornetd has ended:\n{node.log()[-2000:]}"
        assert self.net["authority1"].directory.pid, self.net["authority1"].directory.log()[-2000:]
