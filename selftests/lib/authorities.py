# SPDX-License-Identifier: GPL-2.0
"""The model's side of the directory protocol: callers, nodes that exist only as keys, and mock authorities."""

import http.client
import http.server
import itertools
import json
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import hornet
from lab import Lab, Node, authority
from lab.node import PORT
from model import access
from model.charter import Charter, Seat
from model.descriptor import RELAY, Descriptor, OnionKey
from model.link import Responder
from model.listing import VOTE, Entries, Entry, Kind, Listing, charter_entry
from model.names import node_id
from model.primitives import Refused, dh
from model.signing import Key, unbox, x25519_form

from lib import ktap
from lib.nodes import DAY, now, state_file, stored

# Of a host's /16, the /24s from here on are all its own, and those from SPARE_BLOCKS on are left to the cases.
OWN_BLOCKS, SPARE_BLOCKS = 128, 240


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def expect(self, status: int = 200, words: str = "") -> bytes:
        assert self.status == status and words in self.text, f"{self.status} {self.text!r:.200}: not {status} {words}"
        return self.body

    def refused(self, status: int, words: str) -> None:
        self.expect(status, words)
        assert self.text.endswith("\n") and self.text[:-1].isprintable(), self.text


def read_answer(sock: socket.socket) -> Answer:
    with http.client.HTTPResponse(sock) as response:
        response.begin()
        return Answer(response.status, response.read(), dict(response.getheaders()))


def compose(path: str, body: bytes | None = None, headers: Mapping[str, object] | None = None) -> bytes:
    lines = [f"{'GET' if body is None else 'POST'} {path} HTTP/1.1", "Host: authority"]
    lines += [f"{name}: {value}" for name, value in {"Content-Length": len(body or b""), **(headers or {})}.items()]
    return "\r\n".join([*lines, "", ""]).encode() + (body or b"")


def _key_in(path: Path) -> Key:
    return Key(bytes.fromhex(json.loads(path.read_text())["secret"]))


def authority_key(node: Node) -> Key:
    return _key_in(Path(node.state_folder, "authority", "authority-key.json"))


def network_key(founder: Node) -> Key:
    return _key_in(Path(founder.state_folder, "network-secret.json"))


def link_secret(node: Node) -> bytes:
    return bytes.fromhex(stored(node, "keys.json")["link"])


def charter_of(node: Node) -> Charter:
    """What its hornetd has."""
    return Charter(state_file(node, "charter").read_bytes())


def consensus_of(node: Node) -> Listing | None:
    """What its hornetd has."""
    path = state_file(node, "consensus")
    return Listing.parse(path.read_bytes()) if path.exists() else None


def address_in(host: Node, block: int, number: int = 2) -> str:
    return f"10.{host.number}.{block}.{number}"


def add_outsider(net: Lab) -> Node:
    """A host without a node, which has addresses in many blocks."""
    host = net.add("outsider")
    host.ip(f"route add local {address_in(host, OWN_BLOCKS, 0)}/17 dev lo")
    return host


@contextmanager
def lone_authority(*words: str) -> Iterator[Lab]:
    """The hosts authority and outsider. `words` are for "hornet network create"."""
    with Lab("authority") as net:
        node = net["authority"]
        add_outsider(net)
        node.cli("network", "create", *words, "period", authority.PERIOD, "nickname", node.name)
        node.role = "authority"
        authority.start(node)
        yield net


class Caller:
    """Asks one real authority. From an outsider, each request comes from another block, to stay within the rate."""

    def __init__(self, host: Node, target: Node, secret: bytes | None = None) -> None:
        self.host, self.target, self.secret = host, target, secret
        self.key = authority_key(target).public
        self.closed = charter_of(target).closed
        blocks = range(OWN_BLOCKS, SPARE_BLOCKS)
        self._sources = itertools.cycle([address_in(host, n) for n in blocks] if host.name == "outsider" else [""])

    def connect(self, source: str | None = None) -> socket.socket:
        with self.host.enter():
            return socket.create_connection((self.target.ipv4, access.PORT), ktap.PATIENCE,
                                            (source or next(self._sources), 0))

    def send(self, request: bytes, source: str | None = None) -> Answer:
        with self.connect(source) as sock:
            with suppress(ConnectionError):  # A refusal may come before all is sent.
                sock.sendall(request)
            return read_answer(sock)

    def __call__(self, path: str, body: bytes | None = None, secret: bytes | None = None) -> Answer:
        secret = secret or self.secret
        if not secret:
            return self.send(compose(path, body))
        proof, key = access.prove(secret, self.key, access.request_digest(self.key, path, body or b""))
        answer = self.send(compose(path, body, {access.MEMBER: proof.hex()}))
        return replace(answer, body=unbox(key, answer.body)) if self.closed and answer.status < 400 else answer

    def charter(self) -> Charter:
        return Charter(self("/v1/charter").expect())

    def consensus(self) -> Listing | None:
        answer = self("/v1/consensus")
        return None if answer.status == 503 else Listing.parse(answer.expect())

    def await_consensus(self, condition: Callable[[Listing], object], what: str) -> Listing:
        def found() -> Listing | None:
            consensus = self.consensus()
            return consensus if consensus and condition(consensus) else None

        return ktap.wait_for(found, what, timeout=3 * ktap.PATIENCE, pause=0.25)

    def vote(self, when: int, key: bytes | None = None) -> Listing | None:
        answer = self(f"/v1/vote/{when:016x}{(key or self.key).hex()}")
        return None if answer.status == 503 else Listing.parse(answer.expect())


class AnonymousCaller:
    def __init__(self, client: Node, target: Node) -> None:
        self.client, self.target, self.key = client, target, authority_key(target).public

    def stamp(self, path: str, body: bytes | None = None, bits: int | None = None, offset: int = 0) -> bytes:
        usual = access.BITS_GET if body is None else access.BITS_NAME if path == "/v1/name" else access.BITS_POST
        digest = access.request_digest(self.key, path, body or b"")
        return access.work(digest, now(self.target) // 60 * 60 + offset, usual if bits is None else bits)

    def connect(self) -> socket.socket:
        def attempt() -> socket.socket | None:
            with suppress(OSError), self.client.enter():
                return hornet.create_connection((self.target.identity, access.PORT), ktap.PATIENCE)
            return None

        return ktap.wait_for(attempt, "a stream to the authority", timeout=3 * ktap.PATIENCE, pause=0.25)

    def __call__(self, path: str, body: bytes | None = None, stamp: bytes | None = None) -> Answer:
        """With an empty stamp it sends none."""
        stamp = self.stamp(path, body) if stamp is None else stamp
        with self.connect() as sock:
            sock.sendall(compose(path, body, {access.WORK: stamp.hex()} if stamp else {}))
            return read_answer(sock)


def direct(net: Lab) -> Iterator[Caller]:
    """A fixture, for a network that has an outsider."""
    yield Caller(net["outsider"], net["authority"])


def anonymous(net: Lab) -> Iterator[AnonymousCaller]:
    """A fixture."""
    yield AnonymousCaller(net["client"], net["authority"])


@dataclass
class Phantom:
    """A node that is only its keys."""

    address: str
    port: int = PORT
    roles: int = RELAY
    nickname: str = "phantom"
    identity: Key = field(default_factory=Key)
    signer: Key = field(default_factory=Key)
    secret: bytes = field(default_factory=lambda: os.urandom(32))

    @property
    def link_key(self) -> bytes:
        return dh(self.secret)

    @property
    def node_path(self) -> str:
        return f"/v1/node/{node_id(self.link_key).hex()}"

    def descriptor(self, published: int, extra: tuple[tuple[int, bytes], ...] = (), **changes: Any) -> bytes:
        end = published + 7 * DAY
        plain = Descriptor(self.identity.public, end, published, end, self.roles, self.link_key, self.link_key,
                           [(self.address, self.port)], [OnionKey(1, published, end, self.link_key)], self.nickname)
        return replace(plain, **changes).sign(self.identity.seed, self.signer.seed, extra)

    def entry(self, published: int, weight: int) -> Entries:
        return {(Kind.NODE, self.identity.public): Entry(self.descriptor(published), weight)}

    def upload(self, caller: Caller, descriptor: bytes) -> Answer:
        return caller("/v1/descriptor", descriptor, self.secret)

    def verdict(self, caller: Caller, descriptor: bytes) -> Answer:
        """Upload it until the authority has made up its mind."""

        def decided() -> Answer | None:
            answer = self.upload(caller, descriptor)
            return None if answer.status == 202 else answer

        return ktap.wait_for(decided, "the authority's verdict", timeout=3 * ktap.PATIENCE, pause=0.25)


@contextmanager
def answering(host: Node, phantoms: Iterable[Phantom]) -> Iterator[None]:
    """These answer link handshakes on `host`, and do nothing else."""
    over = threading.Event()

    def serve(selector: selectors.BaseSelector) -> None:
        while not over.is_set():
            for ready, _ in selector.select(0.1):
                sock, responder = ready.data
                packet, sender = sock.recvfrom(2048)
                with suppress(Refused):
                    responder.challenge(packet, sender)
                    sock.sendto(responder.respond(packet, int(time.time()))[0], sender)

    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for phantom in phantoms:
            with host.enter():
                sock = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            sock.bind((phantom.address, phantom.port))
            selector.register(sock, selectors.EVENT_READ, (sock, Responder(phantom.secret)))
        thread = threading.Thread(target=serve, args=(selector,), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(over.set)
        yield


# An answer, or the raw bytes to send, in pieces.
Reply = Answer | Iterable[bytes]


def head_of(answer: Answer) -> bytes:
    headers = {"Content-Length": len(answer.body), **answer.headers}
    lines = [f"HTTP/1.1 {answer.status} Mock", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def dripping() -> Iterator[bytes]:
    """An answer that is never quiet for long, and takes an hour."""
    yield head_of(Answer(200, bytes(500)))
    for _ in range(500):
        yield b"\0"
        time.sleep(7)


class MockAuthority:
    """An HTTP server. `reply` is given the path, and the key that the caller has proved, if any."""

    def __init__(self, host: Node, port: int = access.PORT, key: Key | None = None) -> None:
        self.host, self.key = host, key or Key()
        self.seat = Seat(self.key.public, Key().public, port, host.ipv4)
        self.reply: Callable[[str, bytes | None], Reply] = lambda path, caller: Answer(503, b"not yet\n")
        self.asked: list[str] = []

    def __enter__(self) -> Self:
        mock = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body, proof = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.headers[access.MEMBER]
                digest = access.request_digest(mock.key.public, self.path, body)
                mock.asked.append(self.path)
                reply = mock.reply(self.path, access.prover(bytes.fromhex(proof), mock.key, digest) if proof else None)
                for piece in [head_of(reply) + reply.body] if isinstance(reply, Answer) else reply:
                    self.wfile.write(piece)

            do_POST = do_GET

            def handle(self) -> None:
                with suppress(ConnectionError):
                    super().handle()

        class Server(http.server.ThreadingHTTPServer):
            request_queue_size = 64

            def server_bind(self) -> None:
                """HTTPServer's would look up the host's name."""
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                self.socket.bind(self.server_address)

        with self.host.enter():
            self._server = Server((self.host.ipv4, self.seat.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def is_called_by(self, caller: bytes | None, node: Node) -> bool:
        return caller == x25519_form(authority_key(node).public)

    def vote(self, charter: Charter, when: int, entries: Entries) -> Listing:
        return Listing(VOTE, charter.network, when, entries | charter_entry(charter)).signed(self.key)


def round_of(path: str) -> tuple[str, int]:
    """Which of "vote", "votes" and "signature" is asked for, and the round's time. For other paths, the time is 0."""
    _, _, name, *rest = path.split("/")
    return name, int(rest[0][:16], 16) if name in ("vote", "votes", "signature") else 0
