# SPDX-License-Identifier: GPL-2.0
"""Ordinary TCP servers on a host's loopback, and "hornet forward" to reach them."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lib import ktap

from .namespace import run
from .network import Lab
from .node import Node


def require(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            ktap.skip(f"{program} is not installed")


class Command:
    """A "hornet -j" that goes on running. Its errors go to a file, which cannot fill up as a pipe would."""

    def __init__(self, process: subprocess.Popen[str], log: Path) -> None:
        self.process, self._log = process, log
        self.ready = self.event()

    def event(self) -> dict[str, Any]:
        assert self.process.stdout
        line = self.process.stdout.readline()
        assert line, f"the command ended: {self.errors()}"
        return dict(json.loads(line))

    def errors(self) -> str:
        return self._log.read_text()

    def says(self, phrase: str) -> None:
        ktap.wait_for(lambda: phrase in self.errors(), f'the message "{phrase}"')

    @property
    def port(self) -> int:
        """Where a forwarder listens."""
        return int(self.ready["listen"].rpartition(":")[2])


@contextmanager
def command(node: Node, *words: object) -> Iterator[Command]:
    """Yields once the command has said that it is ready."""
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(
        ["hornet", "-n", node.netns, "-j", *map(str, words)], stdout=subprocess.PIPE, stderr=log, text=True
    ) as process:
        try:
            yield Command(process, Path(log.name))
        finally:
            process.kill()


@contextmanager
def tunnel(net: Lab, port: int) -> Iterator[int]:
    """A port on the client's loopback that leads to `port` on the server's."""
    with (
        command(net["server"], "forward", "-l", port, port),
        command(net["client"], "forward", 0, f"{net['server'].identity}:{port}") as entry,
    ):
        yield entry.port


@contextmanager
def server(node: Node, port: int, *words: object, address: str = "127.0.0.1") -> Iterator[None]:
    """A program that listens on this TCP port."""

    def answers() -> bool:
        assert process.poll() is None, f"{words[0]} did not start"
        with node.enter(), socket.socket() as sock:
            return not sock.connect_ex((address, port))

    with node.spawn(*words) as process:
        ktap.wait_for(answers, f"{words[0]} to listen")
        yield


@contextmanager
def nginx(node: Node, port: int = 80) -> Iterator[Path]:
    """Yields the folder that it serves. Its "access.log" has each caller's address."""
    require("nginx", "curl")
    with tempfile.TemporaryDirectory() as folder:
        spools = "".join(f"{name}_temp_path spool;" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        Path(folder, "nginx.conf").write_text(f"""
            daemon off; master_process off; user root; pid nginx.pid; events {{}}
            http {{
                {spools}
                log_format caller $remote_addr; access_log access.log caller;
                server {{ listen 127.0.0.1:{port}; root {folder}; }}
            }}""")
        with server(node, port, "nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"):
            yield Path(folder)


@contextmanager
def sshd(node: Node, port: int = 22, address: str = "127.0.0.1", caller: int = 0) -> Iterator[list[str]]:
    """Yields the start of an ssh command for the user `caller`, which logs in as root and trusts this server alone."""
    require("sshd", "ssh", "ssh-keygen")
    os.makedirs("/run/sshd", exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for key in ("host", "user"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{folder}/{key}")
        Path(folder, "known").write_text("server " + Path(folder, "host.pub").read_text())
        Path(folder, "config").write_text(f"""
            ListenAddress {address}:{port}
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/user.pub
            PidFile none
            StrictModes no
            LogLevel QUIET
            """)
        for path in folder, f"{folder}/user":
            os.chown(path, caller, -1)
        options = ("BatchMode=yes", "HostKeyAlias=server", "StrictHostKeyChecking=yes",
                   f"UserKnownHostsFile={folder}/known")
        with server(node, port, shutil.which("sshd"), "-D", "-e", "-f", f"{folder}/config", address=address):
            yield ["ssh", "-F", "none", "-l", "root", "-i", f"{folder}/user", *(f"-o{option}" for option in options)]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def impair(net: Lab, netem: str) -> None:
    """Apply netem to what the router sends to each host, and so once to each hop in each direction."""
    rules = "".join(f"qdisc replace dev {node.name} root netem {netem} limit 100000\n" for node in net)
    net.router.run("tc", "-batch", "-", stdin=rules)


def lost(net: Lab, node: Node) -> int:
    """Packets that netem has dropped on their way to the node."""
    return int(json.loads(net.router.run("tc", "-j", "-s", "qdisc", "show", "dev", node.name).stdout)[0]["drops"])


def check_download(net: Lab, size: int) -> None:
    """curl fetches a file of random bytes from nginx, through a forwarder at each end."""
    with nginx(net["server"]) as folder, tunnel(net, 80) as port:
        (folder / "file").write_bytes(os.urandom(size))
        result = net["client"].run("curl", "-qfsS", "--noproxy", "*", "-o", folder / "copy", "-w",
                                   "%{size_download} bytes in %{time_total} s", f"http://127.0.0.1:{port}/file")
        ktap.note(result.stdout)
        ktap.equal(checksum(folder / "copy"), checksum(folder / "file"))


def check_login(net: Lab, size: int) -> None:
    """ssh logs in through the forwarders, and then with "hornet cat" as its proxy. Its input must come back whole."""
    text = os.urandom(size // 2).hex()
    with sshd(net["server"]) as ssh, tunnel(net, 22) as port:
        for way in (f"-p{port}", f"-oProxyCommand=hornet cat --stream {net['server'].identity}:22"):
            result = net["client"].run(*ssh, way, "127.0.0.1", "ip netns identify; cat; exit 7", stdin=text,
                                       check=False)
            assert result.returncode == 7, result.stderr
            ktap.equal(result.stdout.split(), [net["server"].netns, text])
