# SPDX-License-Identifier: GPL-2.0
"""Gb of payload per CPU-second of a Tor middle relay, or of all four nodes of a path, at its best.

    server --> exit --> middle --> guard --> client --> readers        (and a third authority)

The network lives in a namespace of its own, which has only loopback. Tor batches more, and so costs less per
byte, when it is behind. Rounds therefore alternate between leaving the middle relay to the scheduler and
starving it of CPU, which makes it the bottleneck. For a whole path there is a third kind of round, in which
its nodes share one CPU. Between turns, every node is stopped.
"""

import ctypes
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

HOST = "127.0.0.1"
SOCKS_PORT, SERVER_PORT = 9050, 8080
AUTHORITIES = ("guard", "exit", "voter")
OR_PORTS = {name: 5000 + i for i, name in enumerate((*AUTHORITIES, "middle"))}
DIR_PORTS = {name: 7000 + i for i, name in enumerate(AUTHORITIES)}

PATH = ("client", "guard", "middle", "exit")

CIRCUITS = 32
CHUNK = 1 << 18
ROUND_SECONDS, SETTLE_SECONDS = 2.0, 0.5
# A starved relay runs for the first of these and is then stopped for the second.
RUN_SECONDS, STOP_SECONDS = 0.02, 0.1
BOOTSTRAP_SECONDS, TURN_SECONDS = 180, 60


class TorError(Exception):
    """Tor could not be measured."""


def options(name: str, work: Path) -> list[str]:
    lines = [
        f"DataDirectory {work / name}",
        "TestingTorNetwork 1",
        "PathsNeededToBuildCircuits 0.25",
        # The default scheduler paces itself for real networks, and no rate limit should bind.
        "Schedulers Vanilla",
        "BandwidthRate 2000 MB",
        "BandwidthBurst 2000 MB",
        "Log notice stdout",
    ]
    if name == "client":
        return [*lines, f"SocksPort {HOST}:{SOCKS_PORT}", "EntryNodes guard", "ExitNodes exit", "ExcludeNodes voter"]
    lines += [
        f"Nickname {name}",
        f"Address {HOST}",
        f"ORPort {HOST}:{OR_PORTS[name]}",
        "SocksPort 0",
        "AssumeReachable 1",
        "ServerDNSDetectHijacking 0",
        f"ServerDNSResolvConfFile {work / 'resolv.conf'}",
    ]
    if name not in AUTHORITIES:
        return [*lines, "ExitRelay 0"]
    return [
        *lines,
        f"DirPort {HOST}:{DIR_PORTS[name]}",
        "AuthoritativeDirectory 1",
        "V3AuthoritativeDirectory 1",
        "AuthDirFastGuarantee 1",
        "TestingDirAuthVoteGuard *",
        f"TestingDirAuthVoteExit {','.join(AUTHORITIES)}",
        *(f"{prefix}VotingInterval 10" for prefix in ("V3Auth", "TestingV3AuthInitial")),
        *(f"{prefix}{step}Delay 2" for prefix in ("V3Auth", "TestingV3AuthInitial") for step in ("Vote", "Dist")),
        "ExitRelay 1",
        "ExitPolicyRejectPrivate 0",
        "ExitPolicy accept *:*",
    ]


def tor_command(name: str, work: Path, lines: list[str]) -> list[str]:
    torrc = work / f"{name}.torrc"
    torrc.write_text("\n".join(lines) + "\n")
    return ["tor", "--defaults-torrc", str(work / "defaults"), "-f", str(torrc)]


def create_authority(name: str, work: Path, host: str, or_port: int, dir_port: int) -> str:
    """Make an authority's keys, and return the line by which the others trust it."""
    keys = work / name / "keys"
    keys.parent.mkdir(mode=0o700)
    keys.mkdir(mode=0o700)
    address = f"{host}:{dir_port}"
    certify = ["tor-gencert", "--create-identity-key", "--passphrase-fd", "0", "-a", address]
    certify += ["-i", "authority_identity_key", "-s", "authority_signing_key", "-c", "authority_certificate"]
    subprocess.run(certify, cwd=keys, input=b"\n", capture_output=True, check=True)
    relay = [f"DataDirectory {keys.parent}", f"ORPort {HOST}:{or_port}", "DisableNetwork 1"]
    subprocess.run([*tor_command(name, work, relay), "--list-fingerprint"], capture_output=True, check=True)

    identity = re.findall(r"^fingerprint (\w+)", (keys / "authority_certificate").read_text(), re.MULTILINE)[0]
    fingerprint = (keys.parent / "fingerprint").read_text().split()[-1]
    return f"DirAuthority {name} orport={or_port} v3ident={identity} {address} {fingerprint}"


@contextmanager
def network(work: Path) -> Iterator[dict[str, int]]:
    """Run the nodes, and yield their process ids once the client is ready."""
    (work / "defaults").touch()
    (work / "resolv.conf").write_text(f"nameserver {HOST}\n")
    trusted = [create_authority(name, work, HOST, OR_PORTS[name], DIR_PORTS[name]) for name in AUTHORITIES]
    nodes: dict[str, subprocess.Popen[bytes]] = {}
    with ExitStack() as stack:
        for name in (*OR_PORTS, "client"):
            log = stack.enter_context((work / f"{name}.log").open("w"))
            command = tor_command(name, work, options(name, work) + trusted)
            nodes[name] = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(nodes[name].kill)

        deadline = time.monotonic() + BOOTSTRAP_SECONDS
        while "Bootstrapped 100%" not in (work / "client.log").read_text():
            failed = [name for name, node in nodes.items() if node.poll() is not None]
            if failed or time.monotonic() > deadline:
                name = failed[0] if failed else "client"
                raise TorError(f"the {name} did not start:\n{(work / f'{name}.log').read_text()[-1500:]}")
            time.sleep(0.2)
        yield {name: node.pid for name, node in nodes.items()}


class Load:
    """Endless downloads, each on a circuit of its own. Only its reader writes a circuit's count."""

    def __init__(self) -> None:
        self.counts: list[int] = []

    def grow(self, total: int) -> None:
        circuits = range(len(self.counts), total)
        self.counts += [0] * len(circuits)
        with socket.create_server((HOST, SERVER_PORT), backlog=CIRCUITS) as listener:
            listener.settimeout(BOOTSTRAP_SECONDS)
            streams = [self.request(circuit) for circuit in circuits]
            senders = [listener.accept()[0] for _ in streams]
        for circuit, stream, sender in zip(circuits, streams, senders, strict=True):
            reply = stream.recv(8, socket.MSG_WAITALL)
            if reply[:2] != b"\x00\x5a":
                raise TorError("the client refused a stream")
            threading.Thread(target=self.send, args=(sender,), daemon=True).start()
            threading.Thread(target=self.read, args=(circuit, stream), daemon=True).start()

    @staticmethod
    def request(circuit: int) -> socket.socket:
        """A SOCKS 4 request. Tor keeps streams with different user names apart."""
        stream = socket.create_connection((HOST, SOCKS_PORT))
        stream.sendall(b"\x04\x01" + SERVER_PORT.to_bytes(2, "big") + socket.inet_aton(HOST) + b"%d\0" % circuit)
        return stream

    @staticmethod
    def send(sender: socket.socket) -> None:
        chunk = bytes(CHUNK)
        with sender, suppress(OSError):
            while True:
                sender.sendall(chunk)

    def read(self, circuit: int, stream: socket.socket) -> None:
        chunk = bytearray(CHUNK)
        with stream, suppress(OSError):
            while count := stream.recv_into(chunk):
                self.counts[circuit] += count


def cpu_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def bytes_written(pid: int) -> int:
    fields = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(fields["wchar"])


def let_run(pid: int, seconds: float, starved: bool) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if starved:
            os.kill(pid, signal.SIGSTOP)
            time.sleep(STOP_SECONDS)
            os.kill(pid, signal.SIGCONT)
        time.sleep(RUN_SECONDS)


def one_round(nodes: dict[str, int], timed: Sequence[str], load: Load, mode: str) -> float:
    def cpu() -> float:
        return sum(cpu_seconds(nodes[name]) for name in timed)

    cpus = os.sched_getaffinity(0)
    for name in PATH:
        os.sched_setaffinity(nodes[name], {max(cpus)} if mode == "crowded" else cpus)
    let_run(nodes["middle"], SETTLE_SECONDS, mode == "starved")
    received, spent = sum(load.counts), cpu()
    let_run(nodes["middle"], ROUND_SECONDS, mode == "starved")
    return (sum(load.counts) - received) * 8 / 1e9 / (cpu() - spent)


def one_turn(nodes: dict[str, int], load: Load, what: str) -> dict[str, float]:
    if what == "middle":
        rates = {mode: one_round(nodes, ("middle",), load, mode) for mode in ("idle", "starved")}
    else:
        rates = {mode: one_round(nodes, PATH, load, mode) for mode in ("idle", "starved", "crowded")}
    if sum(load.counts) > min(bytes_written(nodes[name]) for name in ("guard", "middle")):
        raise TorError("some traffic went around a relay")
    if not all(load.counts):
        raise TorError("some circuits carried nothing")
    return rates


def serve(what: str) -> None:
    """Each line of input asks for a turn with that many circuits, and never for fewer than the last."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise TorError("refusing to start Tor in a namespace that has a network")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as work, network(Path(work)) as nodes:
        load = Load()
        rates: dict[str, float] = {}
        while True:
            for pid in nodes.values():
                os.kill(pid, signal.SIGSTOP)
            os.write(sys.stdout.fileno(), json.dumps(rates).encode())
            if not (line := sys.stdin.readline()):
                return
            for pid in nodes.values():
                os.kill(pid, signal.SIGCONT)
            load.grow(int(line))
            rates = one_turn(nodes, load, what)


@contextmanager
def baseline(what: str) -> Iterator[Callable[[int], dict[str, float]]]:
    """Yield what times the "middle" relay or the whole "path" with some circuits, once in each kind of round."""
    if not (shutil.which("tor") and shutil.which("tor-gencert")):
        raise TorError("it is not installed; run this under selftests/vm/root --need tor")

    def answer(seconds: int) -> dict[str, float]:
        if not select.select([near], [], [], seconds)[0]:
            server.kill()
            raise TorError(f"no answer within {seconds} s")
        if not (line := near.recv(4096)):
            raise TorError("its network has failed")
        return dict(json.loads(line))

    def turn(circuits: int) -> dict[str, float]:
        near.send(b"%d\n" % circuits)
        return answer(TURN_SECONDS)

    # With a process namespace too, no node outlives a measurement that is cut short.
    isolated = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", sys.executable, __file__, what]
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with far:
        server = subprocess.Popen(isolated, stdin=far.fileno(), stdout=far.fileno())
    with server, near:
        answer(BOOTSTRAP_SECONDS + TURN_SECONDS)
        yield turn


if __name__ == "__main__":
    try:
        serve(sys.argv[1])
    except TorError as failure:
        sys.exit(f"bench: Tor: {failure}")
