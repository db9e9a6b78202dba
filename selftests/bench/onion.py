# SPDX-License-Identifier: GPL-2.0
"""In a guest: a Tor network with an onion service, on the hosts of a lab."""

import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from lab import Lab
from lab.authority import role_of
from lab.node import Node
from lib import ktap

from . import tor

OR_PORT, DIR_PORT, CONTROL_PORT = 9001, 9030, 9051
BOOTSTRAP_SECONDS = 240


def options(node: Node, work: Path) -> list[str]:
    lines = [
        f"DataDirectory {work / node.name}",
        "TestingTorNetwork 1",
        # The default scheduler holds cells for a moment, and a learnt timeout abandons the slower circuits.
        "Schedulers Vanilla",
        "LearnCircuitBuildTimeout 0",
        "Log notice stdout",
        f"SocksPort {tor.SOCKS_PORT if node.name == 'client' else 0}",
    ]
    if node.name == "client":
        return [*lines, f"ControlPort {CONTROL_PORT}"]
    if node.name == "service":
        return [*lines, f"HiddenServiceDir {work / 'onion'}", f"HiddenServicePort 80 {tor.HOST}:{tor.SERVER_PORT}"]
    lines += [
        f"Nickname {node.name}",
        f"Address {node.ipv4}",
        f"ORPort {node.ipv4}:{OR_PORT}",
        "AssumeReachable 1",
        "ServerDNSDetectHijacking 0",
        f"ServerDNSResolvConfFile {work / 'resolv.conf'}",
        "ExitRelay 1",
        "ExitPolicy accept *:*",
    ]
    if role_of(node) == "relay":
        return lines
    return [
        *lines,
        f"DirPort {node.ipv4}:{DIR_PORT}",
        "AuthoritativeDirectory 1",
        "V3AuthoritativeDirectory 1",
        "AuthDirFastGuarantee 1",
        "TestingDirAuthVoteGuard *",
        "TestingDirAuthVoteHSDir *",
        "TestingV3AuthInitialVotingInterval 10",
        "V3AuthVotingInterval 30",
        *(f"{prefix}{step}Delay 2" for prefix in ("V3Auth", "TestingV3AuthInitial") for step in ("Vote", "Dist")),
    ]


@contextmanager
def network(lab: Lab) -> Iterator[str]:
    """Yields the service's name, once the client and its host are ready. It leads to tor.SERVER_PORT."""
    with ExitStack() as stack:
        work = Path(stack.enter_context(TemporaryDirectory()))
        (work / "defaults").touch()
        (work / "resolv.conf").write_text(f"nameserver {tor.HOST}\n")
        trusted = [tor.create_authority(node.name, work, node.ipv4, OR_PORT, DIR_PORT)
                   for node in lab if role_of(node) == "authority"]
        relays = [node for node in lab if role_of(node) != "client"]

        def launch(node: Node) -> None:
            log = stack.enter_context((work / f"{node.name}.log").open("w"))
            command = tor.tor_command(node.name, work, options(node, work) + trusted)
            with node.enter():
                stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).kill)

        def holds(name: str, pattern: str, count: int = 1) -> bool:
            path = work / name
            return path.exists() and len(re.findall(pattern, path.read_text())) >= count

        for node in relays:
            launch(node)
        ktap.wait_for(lambda: holds("authority1/cached-microdesc-consensus", " HSDir ", len(relays)),
                      "Tor to list every relay", BOOTSTRAP_SECONDS)
        for name in ("service", "client"):
            launch(lab[name])
        ktap.wait_for(lambda: all(holds(f"{name}.log", "Bootstrapped 100%") for name in ("service", "client")),
                      "Tor's clients to start", BOOTSTRAP_SECONDS)
        yield (work / "onion/hostname").read_text().strip()


def forget(client: Node, name: str) -> None:
    """Have the client drop the service's descriptor, and its circuit there. It keeps links and unused circuits."""
    with client.enter(), socket.create_connection((tor.HOST, CONTROL_PORT)) as sock, sock.makefile("rb") as replies:
        def succeeds(command: str) -> bool:
            sock.sendall(f"{command}\r\n".encode())
            return next(line for line in replies if re.match(rb"\d{3} ", line)).startswith(b"250")

        cached = f"GETINFO hs/client/desc/id/{name.removesuffix('.onion')}"
        if not succeeds("AUTHENTICATE"):
            raise tor.TorError("the client's control port refuses")
        # Tor may have dropped it by itself, and then its absence would not show that the signal has acted.
        ktap.wait_for(lambda: succeeds(cached) or (answers(client, name) and succeeds(cached)),
                      "Tor to have the descriptor", BOOTSTRAP_SECONDS, pause=1)
        if not succeeds("SIGNAL NEWNYM"):
            raise tor.TorError("the client refuses NEWNYM")
        # Tor puts that signal off until 10 s after the last.
        ktap.wait_for(lambda: not succeeds(cached), "Tor to forget the descriptor")


def first_byte(client: Node, name: str) -> float:
    """In seconds. The request follows the SOCKS 4a one at once, so Tor sends it with its BEGIN."""
    with client.enter(), socket.create_connection((tor.HOST, tor.SOCKS_PORT), ktap.PATIENCE) as sock:
        began = time.monotonic()
        sock.sendall(b"\x04\x01\x00\x50\x00\x00\x00\x01\0" + name.encode() + b"\0?")
        reply = sock.makefile("rb").read(9)
        if reply[:2] != b"\x00\x5a" or reply[8:] != b"?":
            raise ConnectionError(f"Tor did not reach {name}")
        return time.monotonic() - began


def answers(client: Node, name: str) -> bool:
    with suppress(OSError):
        return bool(first_byte(client, name))
    return False
