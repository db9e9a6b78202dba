# SPDX-License-Identifier: GPL-2.0
"""One end of a flow: its sessions, its numbering and its messages."""

import queue
import threading
from collections.abc import Callable

from .body import WINDOW, Reassembly, Session, content, cut, make_body
from .layers import DATA_SIZE, Body, BodyType
from .primitives import require
from .window import Window


class Flow:
    """transmit takes a neighbour's node id and a cell. bodies keeps all that arrived, for tests to look at."""

    def __init__(self, token: bytes, port: int, source: bool, transmit: Callable[[bytes, bytes], None]) -> None:
        self.token, self.port, self.source, self._transmit = token, port, source, transmit
        self.sessions: list[Session] = []
        self.bodies: list[tuple[Session, Body]] = []
        self.messages: queue.Queue[bytes] = queue.Queue()
        self.acknowledged = threading.Event()
        self._seq, self._seq_lock = 0, threading.Lock()
        self.reset()

    def reset(self) -> None:
        self.sessions.clear()
        self._window, self._reassembly = Window(WINDOW), Reassembly()

    @property
    def session(self) -> Session:
        """The newest that can be sent in."""
        return next(session for session in reversed(self.sessions) if session.ahdr)

    def take_seq(self, count: int = 1) -> int:
        with self._seq_lock:
            self._seq += count
            return self._seq - count

    def send_body(self, *bodies: Body, session: Session | None = None) -> None:
        session = session or self.session
        # All are made first, so that a slow machine does not outlast the receiver's wait for fragments.
        for cell in [session.cell(body) for body in bodies]:
            self._transmit(session.first_hop, cell)

    def cut(self, message: bytes) -> list[Body]:
        size = self.sessions[-1].data_size if self.sessions else DATA_SIZE
        return cut(self.take_seq(max(1, -(-len(message) // size))), message, size)

    def send(self, message: bytes) -> None:
        self.send_body(*self.cut(message))

    def send_path(self) -> None:
        self.acknowledged.clear()
        self.send_body(make_body(self.take_seq(), BodyType.PATH, self.session.backward_ahdr))

    def receive(self, session: Session, cell: bytes) -> None:
        body = session.open(cell)
        require(body.type not in ((BodyType.PATH,) if self.source else (BodyType.ACK, BodyType.CLOSE)), "wrong end")
        self._window.accept(body.seq)
        self.bodies.append((session, body))
        if body.type == BodyType.PATH:
            session.ahdr = content(body) or session.ahdr
            self.send_body(make_body(self.take_seq(), BodyType.ACK, session.damaged.to_bytes(4)), session=session)
        elif body.type == BodyType.ACK:
            self.acknowledged.set()
        elif body.type == BodyType.DATA and (message := self._reassembly.add(body)) is not None:
            if self.source or self.port:
                self.messages.put(message)
            elif len(message) <= DATA_SIZE:
                self.send(message)
