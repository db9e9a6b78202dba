# SPDX-License-Identifier: GPL-2.0
"""In a guest: time the first byte of new flows over links with a delay, and print the medians as JSON."""

import itertools
import json
import socket
import statistics
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import hornet
from lab import Lab, authority, line3
from lab.node import PORT, Node
from lib import ktap

from . import onion, tor

# Of each link. A visit takes much more computing, and Tor's most, so longer links keep that share small.
CONNECT_DELAY_MS, HIDDEN_DELAY_MS = 25, 50
# From a client through three relays to a server, and back.
CROSSINGS = 8
FLOWS = 21
# A visit counts after the first turns, and only if no link came up during it.
VISITS, WARM_TURNS, TURNS_MAX = 11, 2, 24
RELAYS = 6
ECHO_PORT = 7
# A link handshake, in UDP.
HANDSHAKE_LEN = 8 + 160


def say(text: str) -> None:
    print(f"bench: {time.monotonic():.0f} s: {text}", file=sys.stderr, flush=True)


def delay_links(lab: Lab, delay_ms: int) -> None:
    lab.router.run("tc", "-batch", "-", stdin="".join(
        f"qdisc add dev {node.name} root netem delay {delay_ms}ms limit 100000\n" for node in lab))


def hasten_tcp(lab: Lab) -> None:
    """Tor's cells would otherwise wait for delayed acknowledgements, and its descriptors for a window."""
    for node in lab:
        node.sysctl("net.ipv4.tcp_slow_start_after_idle", 0)
        node.ip(f"route change default via {node.gateway4} quickack 1 initcwnd 40 initrwnd 40")


def echo_datagrams(node: Node, host: str) -> None:
    def serve() -> None:
        with sock, suppress(OSError):
            while True:
                sock.sendto(*sock.recvfrom(1))

    sock = node.socket(timeout=None)
    sock.bind((host, ECHO_PORT))
    threading.Thread(target=serve, daemon=True).start()


def echo_streams(listener: socket.socket) -> None:
    def answer(sock: socket.socket) -> None:
        with sock, suppress(OSError):
            sock.sendall(sock.recv(1))
            sock.recv(1)

    def serve() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()


def exchanges(client: Node, kind: int, host: str, count: int) -> list[float]:
    """The seconds that each echo takes on a new socket. The first includes connect()."""
    times = []
    with client.enter(), hornet.socket(kind) as sock:
        sock.settimeout(ktap.PATIENCE)
        for number in range(count):
            began = time.monotonic()
            if not number:
                sock.connect((host, ECHO_PORT))
            sock.send(b"?")
            if sock.recv(1) != b"?":
                raise ConnectionError("the echo is wrong")
            times.append(time.monotonic() - began)
    return times


def first_byte(client: Node, kind: int, host: str) -> float:
    return exchanges(client, kind, host, 1)[0]


class Links:
    """Counts, in the router, the links that each network opens."""

    def __init__(self, lab: Lab) -> None:
        self.router = lab.router
        syn = "tcp flags & (syn | ack) == syn"
        self.router.nft(f"""table inet links {{
            chain forward {{
                type filter hook forward priority 0
                tcp dport {onion.OR_PORT} {syn} counter comment "tor"
                tcp dport {PORT} {syn} counter comment "hornet"
                udp dport {PORT} udp length {HANDSHAKE_LEN} counter comment "hornet"
            }}
        }}""")

    def opened(self, network: str) -> int:
        items = json.loads(self.router.run("nft", "-j", "list", "table", "inet", "links").stdout)["nftables"]
        rules = [item["rule"] for item in items if item.get("rule", {}).get("comment") == network]
        return sum(rule["expr"][-1]["counter"]["packets"] for rule in rules)


def median_ms(seconds: Iterable[float]) -> float:
    return 1000 * statistics.median(seconds)


def measure_connect() -> dict[str, float]:
    with line3() as lab:
        client, server = lab["client"], lab["server"]
        delay_links(lab, CONNECT_DELAY_MS)
        echo_datagrams(server, server.identity)
        flow = partial(exchanges, client, socket.SOCK_DGRAM, server.identity, 2)
        for _ in range(FLOWS // 2):
            flow()
        first, later = zip(*(flow() for _ in range(FLOWS)), strict=True)
    return {"connect_ms": median_ms(first), "connect_path_ms": median_ms(later),
            "connect_slack": median_ms(later) / (CROSSINGS * CONNECT_DELAY_MS) - 1}


def open_every_link(lab: Lab) -> None:
    """HORNET's. Tor's come up while its service publishes, on a few dozen circuits."""
    relays = [node.identity for node in lab if node.role == "relay"]
    ends = [node.identity for node in lab if node.role == "authority"]
    for pair, end in zip(itertools.permutations(relays, 2), itertools.cycle(ends)):
        with lab["client"].enter():
            hornet.create_connection((end, authority.AUTHORITY_PORT), path=pair).close()


def publish(node: Node, label: str) -> str:
    identity = node.cli("service", "add", label).stdout.strip()

    def listener() -> hornet.socket | None:
        with node.enter(), suppress(OSError):
            return hornet.create_server((identity, ECHO_PORT))
        return None

    echo_streams(ktap.wait_for(listener, f"the service {label}"))
    echo_datagrams(node, identity)
    return identity


@contextmanager
def pinging(lab: Lab) -> Iterator[list[float]]:
    """Round trips through three relays, one after another. Whatever stalls the guest lengthens them."""
    times: list[float] = []
    over = threading.Event()

    def ping() -> float:
        began = time.monotonic()
        sock.send(b"?")
        sock.recv(1)
        return time.monotonic() - began

    def go_on() -> None:
        while not over.is_set():
            times.append(ping())

    with lab["client"].socket() as sock, ThreadPoolExecutor(1) as pool:
        sock.setsockopt(hornet.SOL_HORNET, hornet.HORNET_PING, 1)
        sock.set_path(lab[name].identity for name in authority.numbered("relay", 3))
        sock.connect((lab["authority1"].identity, 0))
        ping()
        pings = pool.submit(go_on)
        try:
            yield times
        finally:
            over.set()
        pings.result()


def take_turns(lab: Lab, name: str) -> dict[str, float]:
    """HORNET's turns also give Tor the time to replace the circuits that it builds in advance."""
    client, service, links = lab["client"], lab["service"], Links(lab)
    times: dict[str, list[float]] = {"tor": [], "stream": [], "datagram": []}
    for turn in range(TURNS_MAX):
        onion.forget(client, name)
        # New ones each time, so the client has no record of them.
        kinds = (("tor", "tor", partial(onion.first_byte, client, name)),
                 ("stream", "hornet", partial(first_byte, client, socket.SOCK_STREAM, publish(service, "stream"))),
                 ("datagram", "hornet", partial(first_byte, client, socket.SOCK_DGRAM, publish(service, "datagram"))))
        for kind, network, timed in kinds:
            before = links.opened(network)
            seconds = timed()
            counts = turn >= WARM_TURNS and links.opened(network) == before
            say(f"{kind}: {1000 * seconds:.0f} ms{'' if counts else ', which does not count'}")
            times[kind] += [seconds] * counts
        for label in ("stream", "datagram"):
            service.cli("service", "delete", label)
        if min(map(len, times.values())) >= VISITS:
            break
    else:
        sys.exit("bench: too many visits had to open links")
    return {**{f"hidden_{kind}_ms": median_ms(seconds) for kind, seconds in times.items()},
            "hidden_tor_best_ms": 1000 * min(times["tor"])}


def measure_hidden() -> dict[str, float]:
    hosts = [*authority.numbered("authority", 3), *authority.numbered("relay", RELAYS), "service", "client"]
    with authority.founded(*hosts) as lab:
        client, service = lab["client"], lab["service"]
        hasten_tcp(lab)
        open_every_link(lab)
        with service.enter():
            echo_streams(socket.create_server((tor.HOST, tor.SERVER_PORT)))
        with onion.network(lab) as name:
            ktap.wait_for(partial(onion.answers, client, name), "the onion service", onion.BOOTSTRAP_SECONDS, pause=1)
            say("both networks are up")
            delay_links(lab, HIDDEN_DELAY_MS)
            with pinging(lab) as pings:
                figures = take_turns(lab, name)
    return figures | {"hidden_slack": 1000 * statistics.mean(pings) / (CROSSINGS * HIDDEN_DELAY_MS) - 1}


if __name__ == "__main__":
    print(json.dumps({"connect": measure_connect, "hidden": measure_hidden}[sys.argv[1]]()))
