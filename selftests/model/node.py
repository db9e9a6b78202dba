# SPDX-License-Identifier: GPL-2.0
"""A whole node, which is a source, relay, destination and hidden service's client to real ones. It is no point."""

import collections
import itertools
import os
import queue
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from .ahdr import data_step
from .body import Session
from .circuit import StreamEnd
from .core import Block, CoreDestination, CoreSource, CoreStep, open_outgoing, refusal
from .descriptor import CIRCUITS, RELAY, SERVER, Descriptor, OnionKey, armour, signing_public
from .flow import Flow
from .layers import DATAGRAM, FLAG_KNOWN, STREAM, Answer, CellType, Introduction, Note, Request, Role, Status
from .primitives import Refused, check_expiry, dh, expiry_at, require
from .rendezvous import NO_HANDLE, HiddenKeys, HiddenSession, JoinedEnd, Tunnel, Visit
from .setup import Destination, DestinationSetup, SourceSetup
from .sphinx import HeaderStep, Hop, SetupStep
from .switch import Stream, Switch
from .transport import Link, Transport

DAY = 86400


class Node:
    """Serves a bound UDP socket from a thread until it is closed. The lock protects all of its state.

    With the role CIRCUITS it listens for shared connections too. It has no dedicated ones. tcp makes its TCP sockets.

    For tests: received, steps, core_steps and setups keep what arrived, and drops counts refusals by reason. tamper_in
    may change each cell that arrives, and tamper_out each that is relayed.
    """

    def __init__(self, sock: socket.socket, roles: int = RELAY | SERVER, nickname: str = "model",
                 tcp: Callable[[], socket.socket] = socket.socket) -> None:
        self.offset = 0
        self.sv, self.onion_secret, self.noise_secret, self.link_secret = (os.urandom(32) for _ in range(4))
        self._seeds = os.urandom(32), os.urandom(32)
        start, end = self.now() - 3600, self.now() + 7 * DAY
        self.descriptor = Descriptor(
            signing_public(self._seeds[0]), end, start, end, roles, dh(self.link_secret), dh(self.noise_secret),
            [sock.getsockname()[:2]], [OnionKey(1, start, end, dh(self.onion_secret))], nickname,
        )
        self.transport = Transport(sock, self.link_secret, self.now, self._on_cell)
        self.ports = {0}
        self.accepted: queue.Queue[Flow] = queue.Queue()
        self.core_accepted: queue.Queue[CoreDestination] = queue.Queue()
        self.received: list[bytes] = []
        self.steps: list[SetupStep] = []
        self.core_steps: list[CoreStep] = []
        self.setups: list[DestinationSetup] = []
        self.drops: collections.Counter[str] = collections.Counter()
        self.tamper_in: Callable[[bytes], bytes] = bytes
        self.tamper_out: Callable[[bytes], bytes] = bytes
        self.lock = threading.RLock()
        self.switch = Switch(self.transport, self.sv, roles, self.now, self.lock, tcp, self.drops)
        self._seen: set[bytes] = set()
        self._numbers = itertools.count(1)
        self._sessions: dict[int, tuple[Flow, Session]] = {}
        self._tunnels: dict[int, queue.Queue[bytes]] = {}
        self._flows: dict[bytes, Flow] = {}
        self._replies: dict[bytes, queue.Queue[bytes]] = {}
        self._core_flows: dict[bytes, CoreDestination] = {}
        self._awaited: dict[bytes, tuple[CoreSource, Block]] = {}
        self._closed = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        self.switch.close()
        self.transport.sock.close()

    def now(self) -> int:
        return int(time.time()) + self.offset

    def descriptor_text(self) -> str:
        return armour(self.descriptor.sign(*self._seeds))

    def learn(self, *descriptors: Descriptor) -> None:
        with self.lock:
            self.transport.directory.update((descriptor.node_id, descriptor) for descriptor in descriptors)

    def send(self, neighbour: bytes, cell: bytes) -> None:
        with self.lock:
            self.transport.send(self.transport.link(neighbour), cell)

    def new_flow(self, port: int) -> Flow:
        return Flow(os.urandom(16), port, True, self.send)

    def prepare(self, flow: Flow, forward: Sequence[Descriptor], destination: Descriptor,
                backward: Sequence[Descriptor], request: Request | None = None) -> SourceSetup:
        now = self.now()
        self.learn(*forward[:1])
        return SourceSetup([relay.hop(now) for relay in forward], destination.destination(now),
                           [relay.hop(now) for relay in backward], self.descriptor.node_id, expiry_at(now),
                           request or Request(port=flow.port, token=flow.token))

    def _round_trip(self, setup: SourceSetup, timeout: float) -> bytes:
        replies = self._replies[setup.expected] = queue.Queue()
        self.send(setup.first_hop, setup.cell)
        return replies.get(timeout=timeout)

    def complete(self, flow: Flow, setup: SourceSetup, timeout: float) -> Answer:
        """Make the round trip, and add the session to the flow if it is accepted. Raises queue.Empty on silence."""
        cell = self._round_trip(setup, timeout)
        with self.lock:
            number = next(self._numbers)
            answer, session = setup.finish(cell, self.sv, number)
            if session:
                if not answer.flags & FLAG_KNOWN:
                    flow.reset()
                flow.sessions.append(session)
                self._sessions[number] = flow, session
        return answer

    def connect(self, forward: Sequence[Descriptor], destination: Descriptor, backward: Sequence[Descriptor],
                port: int, timeout: float = 30) -> Flow:
        """A flow with one session, whose way back has been acknowledged."""
        flow = self.new_flow(port)
        answer = self.complete(flow, self.prepare(flow, forward, destination, backward), timeout)
        if answer.status != Status.ACCEPTED:
            raise ConnectionRefusedError(Status(answer.status).name)
        flow.send_path()
        if not flow.acknowledged.wait(timeout):
            raise TimeoutError("the path body was not acknowledged")
        return flow

    def core_flow(self, paths: Iterator[Sequence[Descriptor]], destination: Descriptor, port: int) -> CoreSource:
        """Each header and each reply block takes the next of the paths, all of which start at this end."""
        def hops() -> list[Hop]:
            self.learn(*(relays := next(paths))[:1])
            return [relay.hop(self.now()) for relay in relays]

        return CoreSource(hops, destination.hop(self.now()), self.descriptor.node_id, port, self.now, self.send,
                          self._awaited, self.lock)

    def set_up_circuit(self, relays: Sequence[Descriptor], destination: Descriptor, port: int,
                       timeout: float = 30) -> tuple[bytes, StreamEnd]:
        """The opening and the source's end, for a circuit that is not open yet."""
        require(all(hop.roles & CIRCUITS for hop in (*relays, destination)), "a hop takes no circuits")
        flow = self.new_flow(port)
        request = Request(socket_type=STREAM, port=port, token=flow.token)
        setup = self.prepare(flow, relays, destination, relays[::-1], request)
        return setup.finish_circuit(self._round_trip(setup, timeout), self.sv)

    def open_stream(self, relays: Sequence[Descriptor], destination: Descriptor, port: int,
                    timeout: float = 30) -> Stream:
        return self.switch.open(relays[0].node_id, *self.set_up_circuit(relays, destination, port, timeout))

    def _to_point(self, relays: Sequence[Descriptor], point: Descriptor, socket_type: int) -> SourceSetup:
        now = self.now()
        self.learn(relays[0])
        back = [point] * (socket_type == DATAGRAM) + list(reversed(relays))
        return SourceSetup([relay.hop(now) for relay in relays], Destination(point.hop(now)),
                           [relay.hop(now) for relay in back], self.descriptor.node_id, expiry_at(now),
                           Request(socket_type=socket_type))

    def _introduce(self, relays: Sequence[Descriptor], point: Descriptor, service: bytes, note: Note,
                   introduction: Introduction, timeout: float) -> tuple[int, Tunnel, HiddenKeys]:
        """Make a tunnel, complete the introduction with it, and send that. Returns the tunnel's number too."""
        setup, number = self._to_point(relays, point, DATAGRAM), next(self._numbers)
        tunnel = setup.finish_tunnel(self._round_trip(setup, timeout), self.sv, number)
        introduction.ahdr, introduction.expiry = tunnel.inner_ahdr, min(tunnel.expiry, note.expiry)
        visit, answers = Visit(service, note, introduction), self._tunnels.setdefault(number, queue.Queue())
        self.send(tunnel.first_hop, tunnel.cell(note.ahdr, visit.inner))
        message, handle = tunnel.open(answers.get(timeout=timeout))
        require(handle == NO_HANDLE, "no answer to an introduction")
        welcome, keys = visit.finish(message)
        if welcome.status != Status.ACCEPTED:
            raise ConnectionRefusedError(Status(welcome.status).name)
        return number, tunnel, keys

    def visit(self, relays: Sequence[Descriptor], point: Descriptor, service: bytes, note: Note, port: int,
              timeout: float = 30) -> Flow:
        """As connect(), to a hidden service."""
        flow = self.new_flow(port)
        introduction = Introduction(port=port, token=flow.token, cookie=os.urandom(16))
        number, tunnel, keys = self._introduce(relays, point, service, note, introduction, timeout)
        with self.lock:
            flow.sessions.append(HiddenSession(tunnel, note.ahdr, keys, introduction.expiry))
            self._sessions[number] = flow, flow.session
        flow.send_path()
        if not flow.acknowledged.wait(timeout):
            raise TimeoutError("the path body was not acknowledged")
        return flow

    def visit_stream(self, relays: Sequence[Descriptor], point: Descriptor, service: bytes, note: Note, port: int,
                     timeout: float = 30) -> Stream:
        """As open_stream(), to a hidden service."""
        setup = self._to_point(relays, point, STREAM)
        opening, layers = setup.finish_opening(self._round_trip(setup, timeout), self.sv)
        introduction = Introduction(socket_type=STREAM, port=port, token=os.urandom(16), cookie=os.urandom(16))
        keys = self._introduce(relays, point, service, note, introduction, timeout)[2]
        end = JoinedEnd(True, keys.tx_key, keys.rx_key, layers)
        return self.switch.open(relays[0].node_id, opening, end, end.greeting(introduction.cookie))

    def _serve(self) -> None:
        sock = self.transport.sock
        while not self._closed:
            with self.lock:
                watched = [sock, *self.switch.sockets()]
            readable = select.select(watched, [], [], 0.1)[0]
            with self.lock:
                self.switch.serve(readable)
                try:
                    if sock in readable:
                        packet, sender = sock.recvfrom(2048)
                        self.transport.receive(packet, sender[:2])
                    self.transport.tick()
                except Refused as error:
                    self.drops[str(error) or type(error).__name__] += 1

    def _once(self, tag: bytes) -> None:
        require(tag not in self._seen, "replay")
        self._seen.add(tag)

    def _on_cell(self, _: Link, cell: bytes) -> None:
        self.received.append(cell)
        cell = self.tamper_in(cell)
        if cell[1] == CellType.DATA:
            self._on_data(cell)
        elif replies := self._replies.pop(cell[:392], None):
            replies.put(cell)
        elif awaited := self._awaited.pop(cell[:392], None):
            awaited[0].receive(awaited[1], cell)
        else:
            require(int.from_bytes(cell[4:8]) == self.descriptor.onion_keys[0].id, "no such onion key")
            (self._on_core if cell[1] == CellType.CORE else self._on_setup)(cell)

    def _on_data(self, cell: bytes) -> None:
        segment, tag, cell = data_step([self.sv], cell)
        check_expiry(segment.expiry, self.now())
        self._once(tag)
        if segment.role == Role.RELAY:
            self.transport.send(self.transport.numbered(segment.id), self.tamper_out(cell))
            return
        require(segment.role == Role.DELIVER, "not this node's role")
        if answers := self._tunnels.pop(segment.id, None):
            answers.put(cell)
        else:
            require(segment.id in self._sessions, "no such session")
            flow, session = self._sessions[segment.id]
            flow.receive(session, cell)

    def _admit(self, step: HeaderStep) -> None:
        check_expiry(step.slot.expiry, self.now())
        needed = {Role.RELAY: RELAY, Role.DELIVER: SERVER}.get(step.slot.role, 0)
        require(self.descriptor.roles & needed, "not this node's role")
        self._once(step.keys.tag)

    def _on_core(self, cell: bytes) -> None:
        self._admit(step := CoreStep(self.onion_secret, cell))
        self.core_steps.append(step)
        if step.slot.role == Role.RELAY:
            self.send(step.slot.next_node, self.tamper_out(step.cell()))
            return
        outgoing, body, blocks = open_outgoing(step.cell())
        if outgoing.port not in self.ports or outgoing.socket_type != DATAGRAM:
            self.send(blocks[0].first_hop, refusal(blocks[0]))
            return
        if outgoing.token not in self._core_flows:
            self._core_flows[outgoing.token] = CoreDestination(outgoing.port, self.now, self.send, self.lock)
            self.core_accepted.put(self._core_flows[outgoing.token])
        self._core_flows[outgoing.token].receive(body, blocks, step.slot.expiry)

    def _on_setup(self, cell: bytes) -> None:
        self._admit(step := SetupStep(self.onion_secret, cell))
        self.steps.append(step)
        if step.slot.role == Role.RELAY:
            link = self.transport.link(step.slot.next_node)
            self.transport.send(link, self.tamper_out(step.cell(self.sv, link.id)))
        else:
            self._answer(step)

    def _answer(self, step: SetupStep) -> None:
        number = next(self._numbers)
        setup = DestinationSetup(step.cell(self.sv, number), self.descriptor.identity, self.noise_secret,
                                 step.slot.expiry, step.keys.tag)
        self._once(setup.noise.remote["e"])
        self.setups.append(setup)
        request = setup.request
        flow = self._flows.get(request.token)
        status = Status.ACCEPTED if request.port in self.ports else Status.REFUSED
        types = (DATAGRAM, STREAM) if self.descriptor.roles & CIRCUITS else (DATAGRAM,)
        if request.protocol or request.socket_type not in types:
            status = Status.UNSUPPORTED
        cell, session = setup.reply(Answer(status=status, flags=FLAG_KNOWN if flow else 0))
        if status == Status.ACCEPTED and request.socket_type == STREAM:
            self.switch.expect(number, session.tx_key, session.rx_key)
        elif status == Status.ACCEPTED:
            if not flow:
                flow = self._flows[request.token] = Flow(request.token, request.port, False, self.send)
                self.accepted.put(flow)
            flow.sessions.append(session)
            self._sessions[number] = flow, session
        self.send(session.first_hop, cell)
