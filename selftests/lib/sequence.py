# SPDX-License-Identifier: GPL-2.0
"""Random netlink commands, socket calls and cells for a bare node."""

import fcntl
import select
import socket
import termios
from collections import Counter
from contextlib import suppress
from random import Random
from typing import Any

import hornet
from lab import bare, tunnels
from lab.bare import Bare
from lab.bare_ota import Sa, number_of
from model.layers import CELL_SIZE, DATA_CHDR, CellType, Role, chdr
from model.names import identity_text
from model.ota import ACCESS_PORT, Certify
from model.primitives import expiry_at

from lib import cores, ktap, packets
from lib.netlink import NetlinkError, pack_endpoint

# These are the host's to choose: they would take its memory, or the node's address.
HOSTS_OWN = "cell-rate", "listen4", "listen6"
SOCKET_KINDS = [(socket.SOCK_STREAM, 0), *((socket.SOCK_DGRAM, protocol) for protocol in (0, 0, 1, 2))]
# The commands that answer a flow's request, and the protocol of a socket that makes one.
ANSWERS = {"session-new": hornet.HORNET_PROTO_ONION, "header-add": hornet.HORNET_PROTO_CORE,
           "block-add": hornet.HORNET_PROTO_CORE, "ota-connect": hornet.HORNET_PROTO_OTA}
JOIN = "id", "first_hop", "forward_ahdr", "forward_layers"
PREFIX = chdr(CellType.CORE, 1).ljust(cores.PREFIX_SIZE, b"\1")
MAX_SOCKETS = 100
SMALL = list(range(1, 12))


def random_value(rng: Random, attribute: dict[str, Any]) -> bytes:
    sizes = {"u8": 1, "u16": 2, "u32": 4, "s32": 4, "u64": 8, "s64": 8, "flag": 0, "pad": 0}
    if attribute["name"] in ("endpoint", "local") and rng.random() < 0.7:
        return pack_endpoint(rng.choice(("127.0.0.1", "::1", "0.0.0.0")), rng.choice((0, 9)))
    size = sizes.get(attribute["type"], attribute.get("checks", {}).get("exact-len", rng.choice((0, 16, 32, 64, 112))))
    if rng.random() < 0.05:
        size = rng.choice((0, 1, 3, size + 1, 2000))
    return rng.choice((rng.randbytes(size), bytes(size), b"\xff" * size, (b"\1" + bytes(size))[:size]))


class Sequence:
    """Commands and socket calls in any order. Their values are mostly those of objects that exist."""

    def __init__(self, node: Bare, rng: Random) -> None:
        self.node, self.rng, self.spec = node, rng, node.nl.spec
        self.peer, self.hidden = node.neighbour(), rng.randbytes(32)
        self.sent, self.flows, self.arranged = {b""}, [1], 1
        self.sockets: list[Any] = []
        self.done: Counter[str] = Counter()
        self.events, self.now = node.netlink("requests"), node.now()
        self.device = packets.add_device(node)
        ktap.defer(node.host.ip, "link delete hornet0")
        ktap.defer(lambda: [sock.close() for sock in self.sockets])
        # Messages about one-time addresses go only through ESP.
        near, far, reqid = node.host.ipv4, node.peers.ipv4, f"reqid {number_of(node.peers.ipv4)}"
        node.host.ip(f"{Sa(near, far).command} {reqid}",
                     f"xfrm policy add dst {far} proto udp dport {ACCESS_PORT} dir out tmpl proto esp {reqid}")
        ktap.defer(node.host.ip, "xfrm state flush", "xfrm policy flush")

    def open(self, kind: int, protocol: int = 0) -> Any:
        with self.node.host.enter():
            self.sockets.append(hornet.socket(kind, protocol))
        self.sockets[-1].setblocking(False)
        return self.sockets[-1]

    def arrange(self, name: str) -> None:
        """Make what a command needs, where chance would hardly ever do so."""
        node, address = self.node, (identity_text(self.hidden), tunnels.PORT)
        if name in ("ota-send", "ota-connect"):
            node.nl.do("ota-set", roles=["host"], router=number_of(node.peers.ipv4))
        if name in ANSWERS:
            self.open(socket.SOCK_DGRAM, ANSWERS[name]).connect((identity_text(self.rng.randbytes(32)), 7))
        elif name in ("session-get", "socket-get"):
            # A message within the node, for the calls that follow to find.
            (server := self.open(socket.SOCK_DGRAM)).bind((identity_text(node.identity), 0))
            self.sent.add(data := self.rng.randbytes(993))
            self.open(socket.SOCK_DGRAM).sendto(data, server.getsockname())
        elif name == "tunnel-del":
            self.arranged = tunnels.Point(self.peer).way().id
        elif name == "key-del":
            node.new_onion_key()
            self.arranged = node.hop.key_id
        elif name in ("session-join", "circuit-del"):
            node.nl.do("service-set", identity=self.hidden)
            # An earlier socket may have the address.
            with suppress(OSError):
                (listener := self.open(socket.SOCK_STREAM)).bind(address)
                listener.listen()
            point = tunnels.Point(self.peer)
            stream = tunnels.Client(point, point.way(), self.hidden).request(socket_type=socket.SOCK_STREAM)
            node.nl.do("session-accept", **stream)
            self.arranged = stream["id"]
            if name == "circuit-del":
                node.nl.do("session-join", **{key: stream[key] for key in JOIN})

    def ids(self, operation: dict[str, Any]) -> list[int]:
        if operation["name"] in ("key-del", "session-join", "tunnel-del"):
            return [self.arranged] * 3 * len(SMALL) + SMALL
        if operation["attribute-set"] == "circuit":
            return [circuit["id"] for circuit in self.node.nl.dump("circuit-get")]
        return {"key": [self.now // 86400, 1, 2], "device": [self.device]}.get(operation["attribute-set"], SMALL)

    def likely(self, operation: dict[str, Any], name: str) -> list[Any] | None:
        """Values that the command may well take, or None. Every address is one of the lab's."""
        rng, node, now = self.rng, self.node, self.now
        here, there = number_of(node.host.ipv4), number_of(node.peers.ipv4)
        if name == "id":
            return self.ids(operation)
        values: dict[str, list[Any]] = {
            "flow": self.flows[-3:] + self.flows[-1:] * 3,
            "identity": [node.identity] * 3 + [self.hidden], "port": [7, 0, 0, 1], "protocol": [0, 0, 0, 1],
            "cell": [DATA_CHDR.ljust(CELL_SIZE, b"\1"), chdr(CellType.SETUP, 1).ljust(CELL_SIZE, b"\1")],
            "prefix": [PREFIX], "reply-block": [self.peer.node_id + PREFIX + bytes(16)],
            "expected": [cores.random_prefix()], "message": [Certify(bytes(32)).message(0)],
            "node-id": [self.peer.node_id, bytes(16)], "first-hop": [self.peer.node_id], "token": [bytes(16)],
            "socket-type": [socket.SOCK_DGRAM] * 3 + [socket.SOCK_STREAM, socket.SOCK_RAW],
            "expiry": [expiry_at(now)],
            "endpoint": [pack_endpoint(*self.peer.sock.getsockname())], "local": [pack_endpoint(*node.endpoint)],
            "reason": [1, 5, 9], "lifetime": [60, 600], "floor": [0], "ceiling": [now + 300], "type": [0, 1, 2, 3],
            "step": [-30, 30], "advance": [1, 61], "correction": [0, 5], "events": [4], "tunnel": [1, 2],
            "forward-layers": [rng.randbytes(32)], "backward-layers": [rng.randbytes(32)], "host": [0, 2],
            "payload-keys": [rng.randbytes(32)], "secret": [rng.randbytes(32)], "addresses": [there.to_bytes(4) * 36],
            "locator": [here], "cover": [there], "router": [there], "hid": [there], "roles": [1, 2, 4, 8],
            "policy": [packets.policy(packets.rule(False))], "destination": [packets.destination("10.2.0.2", 6, 80)],
        }
        return values.get(name)

    def command(self, name: str, mode: str) -> None:
        rng, operation = self.rng, self.spec.operations[name]
        known = self.spec.sets[operation["attribute-set"]]
        wanted = ((operation[mode] or {}).get("request") or {}).get("attributes", [])
        # Few of a command's optional attributes go together, so the kernel is left to name those that it must have.
        share = rng.choice((0, 0, 0.15, 0.9))
        chosen = {item for item in wanted if item not in HOSTS_OWN and rng.random() < share}
        self.now = self.node.now()
        for _ in range(len(wanted) + 1):
            request = b""
            for item in sorted(chosen):
                values = self.likely(operation, item) if known[item]["type"] != "flag" else None
                request += self.spec.encode(operation["attribute-set"], {
                    item: rng.choice(values) if values else random_value(rng, known[item])})
            try:
                list(self.node.nl.exchange(self.node.nl.family, operation["value"], request, mode == "dump"))
            except NetlinkError as error:
                assert error.extack, f"{name} gave {error} and no reason"
                if missing := {item for item in wanted if known[item]["value"] == error.missing} - chosen:
                    chosen |= missing
                    continue
            else:
                self.done[name] += 1
            break
        if name == "node-del":
            self.node.nl.do("node-set", port=self.node.endpoint[1], cell_rate=1000, streams=1, relay=1, server=1,
                            node_id=self.node.node_id, identity=self.node.identity)
            self.peer.rekey()
            self.events.close()
            self.events = self.node.netlink("requests")

    def call(self) -> None:
        rng, choice = self.rng, self.rng.randrange(15)
        if choice == 0 or len(self.sockets) < 3:
            self.open(*rng.choice(SOCKET_KINDS))
            return
        # Mostly one of the newest, or no socket would get several calls.
        sock = rng.choice(self.sockets[-6:] if rng.random() < 0.7 else self.sockets)
        names = self.node.identity, self.hidden, bytes(32)
        address, data = (identity_text(rng.choice(names)), 7), rng.randbytes(rng.choice((0, 1, 993, 20_000)))
        if choice == 1:
            self.sockets.remove(sock)
            sock.close()
        elif choice == 2:
            sock.bind(address)
        elif choice in (3, 4):
            sock.connect(address)
        elif choice == 5:
            rng.choice((sock.disconnect, sock.listen, sock.listen, lambda: sock.shutdown(rng.randrange(3))))()
        elif choice == 6:
            self.sockets.append(sock.accept()[0])
            self.sockets[-1].setblocking(False)
        elif choice == 7:
            sock.setsockopt(hornet.SOL_HORNET, rng.randrange(12), rng.randrange(4))
        elif choice == 8:
            rng.choice((sock.getsockname, sock.getpeername, lambda: select.select([sock], [sock], [sock], 0),
                        lambda: fcntl.ioctl(sock, rng.choice((termios.FIONREAD, termios.TIOCOUTQ)), bytes(4)),
                        lambda: sock.getsockopt(hornet.SOL_HORNET, rng.randrange(12), rng.choice((1, 4, 256)))))()
        elif choice < 12:
            self.sent.add(data)
            sock.sendmsg([data], (), socket.MSG_NOSIGNAL, rng.choice((None, address)))
        else:
            data, peer = sock.recvfrom(1 << 16, rng.choice((0, 0, socket.MSG_PEEK)))
            if peer:
                assert data in self.sent, "it read what was not sent"
                self.done["a message"] += 1
                sock.sendto(data, peer)

    def train(self) -> None:
        """Cells for whichever sessions and links there are, on any lane, so that commands find some under way."""
        rng, node = self.rng, self.node
        role = rng.choice((Role.RELAY, Role.DELIVER, Role.RENDEZVOUS))
        path = bare.route(node.mint(rng.randrange(1, 12), role, expiry_at(self.now)))
        count = rng.choice((1, 3, 17))
        self.peer.send_burst([self.peer.keys.seal(path.cell(), rng.randrange(8)) for _ in range(count)])

    def step(self, name: str, mode: str) -> None:
        while len(self.sockets) > MAX_SOCKETS:
            self.sockets.pop(self.rng.randrange(MAX_SOCKETS)).close()
        if self.rng.random() < 0.7:
            with suppress(OSError):
                self.arrange(name)
        for _ in range(4):
            with suppress(OSError):
                self.call()
        with suppress(OSError):
            while event := self.events.event(0):
                self.flows += [event[1]["flow"]] if event[0] == "flow-request-ntf" else []
        self.command(name, mode)
        if self.rng.random() < 0.3:
            self.train()
