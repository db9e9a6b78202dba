"""Using a node's gateway: "hornet exec", its resolver, and SOCKS5."""

import ipaddress
import os
import pwd
import select
import socket
import subprocess
from collections.abc import Sequence
from typing import Any

from lab import Lab, Namespace, Node, dns

from lib import ktap

# One without privilege that every system has, since ssh wants to know its name.
USER = pwd.getpwnam("daemon")
RESOLVER4, RESOLVER6 = "198.18.0.1", "fd68:6f72:6e75::198.18.0.1"
CURL = "curl", "-qfsS", "--max-time", int(5 * ktap.PATIENCE)

SOCKS = "127.0.0.1", 4681
CONNECT, BIND, UDP_ASSOCIATE = 1, 2, 3
SUCCEEDED, FAILED, NOT_ALLOWED, NO_NETWORK, NO_HOST, REFUSED, _, BAD_COMMAND, BAD_ADDRESS = range(9)


def start(node: Node, *command: object, root: bool = False, **options: Any) -> subprocess.Popen[str]:
    """A command of a user on that host, with pipes. It is killed when the case ends."""
    words = [str(word) for word in command]
    if not root:
        words = ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups", *words]
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    options = {**pipes, "cwd": "/", "env": environment, **options}
    with node.enter():
        process = ktap.use(subprocess.Popen([*node.launcher, *words], text=True, **options))
    ktap.defer(process.kill)
    return process


def run(node: Node, *command: object, stdin: str = "", **options: Any) -> subprocess.CompletedProcess[str]:
    process = start(node, *command, **options)
    output, errors = process.communicate(stdin)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def output(node: Node, *command: object, **options: Any) -> str:
    """That of a command that must succeed."""
    result = run(node, *command, **options)
    assert not result.returncode, f"{command}: status {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout


def execute(node: Node, *command: object, **options: Any) -> str:
    return output(node, "hornet", "exec", *command, **options)


class Inside(Namespace):
    """The network of a "hornet exec" that lasts until the case ends, for the test's own sockets."""

    def __init__(self, node: Node, *options: str) -> None:
        super().__init__(node.netns)
        self.process = start(node, "hornet", "exec", *options, "sh", "-c", "echo ready; exec cat")
        assert self.process.stdout and self.process.stderr
        assert self.process.stdout.readline(), self.process.stderr.read()
        self.path = f"/proc/{self.process.pid}/ns/net"


def dial(host: Namespace, address: str, port: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
    with host.enter():
        sock = ktap.use(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind))
    sock.settimeout(ktap.PATIENCE)
    sock.connect((address, port))
    return sock


def receive(sock: socket.socket, size: int = -1) -> bytes:
    """That many bytes, or as many as come before the end."""
    data = bytearray()
    while len(data) != size and (piece := sock.recv(1 << 16 if size < 0 else size - len(data))):
        data += piece
    return bytes(data)


def get(sock: socket.socket, path: str = "/") -> bytes:
    with sock:
        sock.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        head, _, body = receive(sock).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.0 200"), head
    return body


def ask(sock: socket.socket, datagram: bytes) -> bytes:
    """Send it until something comes back."""
    ktap.wait_for(lambda: sock.send(datagram) and select.select([sock], [], [], 5)[0], "an answer")
    return sock.recv(1 << 16)


def host_at(net: Lab, address: str | bytes) -> str:
    """The name of the host that a web server has seen."""
    text = address if isinstance(address, str) else address.decode()
    return next((node.name for node in net if text in (node.ipv4, node.ipv6)), text)


def question(name: str, kind: int = dns.A, others: Sequence[dns.Record] = ()) -> dns.Message:
    return dns.Message(int.from_bytes(os.urandom(2), "big"), dns.RECURSION_DESIRED, name, kind, (), tuple(others))


def resolve(
    host: Namespace, name: str, kind: int = dns.A, *, tcp: bool = False, server: str = RESOLVER4,
    others: Sequence[dns.Record] = (),
) -> dns.Message:
    query = question(name, kind, others)
    with dial(host, server, 53, socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM) as sock:
        if tcp:
            sock.sendall(dns.framed(query.pack()))
        answer = read_answer(sock) if tcp else dns.parse(ask(sock, query.pack()))
    ktap.equal((answer.id, answer.flags & dns.RESPONSE, answer.name, answer.kind), (query.id, dns.RESPONSE, name, kind))
    return answer


def read_answer(sock: socket.socket) -> dns.Message:
    return dns.parse(receive(sock, int.from_bytes(receive(sock, 2), "big")))


def address_of(host: Namespace, name: str, kind: int = dns.A) -> str:
    [address] = resolve(host, name, kind).addresses
    return address


def socks_request(host: str, port: int, *, command: int = CONNECT, as_name: bool = False) -> bytes:
    try:
        packed = b"" if as_name else ipaddress.ip_address(host).packed
    except ValueError:
        packed = b""
    address = {4: b"\1", 16: b"\4"}[len(packed)] + packed if packed else bytes([3, len(host)]) + host.encode()
    return bytes([5, command, 0]) + address + port.to_bytes(2, "big")


def socks_greeted(node: Node, login: tuple[str, str] | None = None, proxy: tuple[str, int] = SOCKS) -> socket.socket:
    """A connection to the proxy, which now waits for a request."""
    sock = dial(node, *proxy)
    method = b"\2" if login else b"\0"
    sock.sendall(b"\5\1" + method)
    ktap.equal(receive(sock, 2), b"\5" + method)
    if login:
        sock.sendall(b"\1" + b"".join(bytes([len(word)]) + word.encode() for word in login))
        ktap.equal(receive(sock, 2), b"\1\0")
    return sock


def socks_reply(sock: socket.socket) -> int:
    """Its code. No reply may show an address."""
    head = receive(sock, 4)
    assert head[:1] == b"\5" and head[3:] in (b"\1", b"\4"), head
    rest = receive(sock, 6 if head[3] == 1 else 18)
    assert len(rest) in (6, 18) and not any(rest), rest
    return head[1]


def socks_code(node: Node, host: str, port: int, **options: Any) -> int:
    with socks_greeted(node) as sock:
        sock.sendall(socks_request(host, port, **options))
        return socks_reply(sock)


def socks(node: Node, host: str, port: int = 80, login: tuple[str, str] | None = None) -> socket.socket:
    sock = socks_greeted(node, login)
    sock.sendall(socks_request(host, port))
    ktap.equal((host, port, socks_reply(sock)), (host, port, SUCCEEDED))
    return sock
