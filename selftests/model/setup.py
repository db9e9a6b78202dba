# SPDX-License-Identifier: GPL-2.0
"""The two ends of a setup: the reply block, the end-to-end handshake, and the session or stream that results."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from .ahdr import body_key, circuit_key, make_ahdr, make_opening
from .body import Session
from .circuit import StreamEnd
from .layers import FLAG_CIRCUIT, STREAM, Answer, Outgoing, Request, Returning, Role, Setup, Status
from .noise import Handshake
from .primitives import Random, decipher, encipher, kdf, require, split, undo_layers
from .rendezvous import Tunnel
from .segment import add_fs, make_fs, retrieve_fses
from .sphinx import Hop, make_header, make_slots


class Destination(NamedTuple):
    """One without a Noise key is a rendezvous point."""

    hop: Hop
    identity: bytes = b""
    noise_key: bytes = b""


def prologue(identity: bytes, expiry: int, tag: bytes) -> bytes:
    return b"hornet-v1 session" + identity + expiry.to_bytes(4) + tag


def reply_secrets(reply_key: bytes) -> list[bytes]:
    """The cipher key and the backward FS payload's padding."""
    return split(kdf(b"hornet-v1 reply", reply_key, b"", 352), 16)


class SourceSetup:
    """Send cell to first_hop, and give the cell that starts as expected to one of the finish methods."""

    def __init__(self, forward: Sequence[Hop], destination: Destination, backward: Sequence[Hop], source: bytes,
                 expiry: int, request: Request, random: Random = os.urandom) -> None:
        hops = [*forward, destination.hop]
        self.first_hop, self.expiry, self._random = hops[0].node_id, expiry, random
        self.scalars = random(32), random(32)
        flags = FLAG_CIRCUIT if request.socket_type == STREAM else 0
        self.to_point = not destination.noise_key
        slots = make_slots(hops, expiry, None, random, flags, Role.RENDEZVOUS if self.to_point else Role.DELIVER)
        self.forward = make_header(hops, slots, self.scalars[0], random)
        self.backward = make_header(backward, make_slots(backward, expiry, source, random), self.scalars[1], random)
        self.expected = self.backward.end
        self.reply_key, self.padding = random(16), random(336)
        if not self.to_point:
            self.noise = Handshake("NK", prologue(destination.identity, expiry, self.forward.keys[-1].tag), random(32),
                                   remote=destination.noise_key)
        self.outgoing = Outgoing(first_hop=backward[0].node_id, chdr=self.backward.start[:8],
                                 header=self.backward.start[8:], reply_key=self.reply_key,
                                 noise=random(200) if self.to_point else self.noise.write(bytes(request)))

    @property
    def cell(self) -> bytes:
        payload = undo_layers([keys.payload_key for keys in self.forward.keys], bytes(self.outgoing))
        return self.forward.start + self.padding + payload

    def _read(self, cell: bytes, sv: bytes, number: int) -> tuple[Answer, list[bytes], list[bytes], bytes]:
        """The answer, the FSes of both paths, and the key in the source's own."""
        require(cell.startswith(self.expected), "not the reply")
        reply, (cipher_key, padding) = Setup(cell[8:]), reply_secrets(self.reply_key)
        payload = undo_layers([keys.payload_key for keys in self.backward.keys], reply.sphinx_payload)
        returning = Returning(decipher(cipher_key, payload))
        require(not any(returning.zero), "damaged reply")

        s, fs_key = self._random(16), self._random(16)
        collected = add_fs(fs_key, make_fs(sv, s, number, self.expiry, Role.DELIVER), reply.fs_payload)
        backward_fses = retrieve_fses([*(keys.fs_key for keys in self.backward.keys), fs_key], padding, collected)
        forward_fses = retrieve_fses([keys.fs_key for keys in self.forward.keys], self.padding, returning.fs_payload)
        answer = Answer() if self.to_point else Answer(self.noise.read(returning.noise))
        return answer, forward_fses, backward_fses, s

    def _routes(self, forward_fses: list[bytes], backward_fses: list[bytes],
                s: bytes) -> tuple[bytes, bytes, list[bytes], list[bytes]]:
        """Both AHDRs, and both paths' body keys."""
        forward, backward = [keys.s for keys in self.forward.keys], [*(keys.s for keys in self.backward.keys), s]
        return (make_ahdr(forward, forward_fses, self._random), make_ahdr(backward, backward_fses, self._random),
                list(map(body_key, forward)), list(map(body_key, backward)))

    def finish(self, cell: bytes, sv: bytes, number: int) -> tuple[Answer, Session | None]:
        """The destination's answer and, if it accepted, the session, whose own FS names number."""
        answer, forward_fses, backward_fses, s = self._read(cell, sv, number)
        if answer.status != Status.ACCEPTED:
            return answer, None
        tx_key, rx_key = self.noise.keys()
        routes = self._routes(forward_fses, backward_fses, s)
        return answer, Session(self.first_hop, self.expiry, tx_key, rx_key, *routes)

    def finish_tunnel(self, cell: bytes, sv: bytes, number: int) -> Tunnel:
        return Tunnel(self.first_hop, self.expiry, *self._routes(*self._read(cell, sv, number)[1:]))

    def finish_opening(self, cell: bytes, sv: bytes) -> tuple[bytes, list[bytes]]:
        """The opening, and the circuit keys."""
        answer, fses, _, _ = self._read(cell, sv, 1)
        if answer.status != Status.ACCEPTED:
            raise ConnectionRefusedError(Status(answer.status).name)
        keys = [keys.s for keys in self.forward.keys]
        return make_opening(keys, fses, self._random), list(map(circuit_key, keys))

    def finish_circuit(self, cell: bytes, sv: bytes) -> tuple[bytes, StreamEnd]:
        """The opening, and the source's end of the stream."""
        opening, keys = self.finish_opening(cell, sv)
        return opening, StreamEnd(True, *self.noise.keys(), keys)


def make_reply(cell: bytes, noise2: bytes) -> bytes:
    """For a cell on which a destination or a point has done a hop's step."""
    setup = Setup(cell[8:])
    outgoing = Outgoing(setup.sphinx_payload)
    cipher_key, padding = reply_secrets(outgoing.reply_key)
    returning = Returning(fs_payload=setup.fs_payload, noise=noise2)
    return bytes(outgoing.chdr + outgoing.header) + padding + encipher(cipher_key, bytes(returning))


class DestinationSetup:
    """For a cell on which the destination has done a hop's step."""

    def __init__(self, cell: bytes, identity: bytes, noise_secret: bytes, expiry: int, tag: bytes,
                 random: Random = os.urandom) -> None:
        self._cell, self._expiry = cell, expiry
        self.outgoing = Outgoing(Setup(cell[8:]).sphinx_payload)
        require(not any(self.outgoing.zero), "damaged setup")
        self.noise = Handshake("NK", prologue(identity, expiry, tag), random(32), noise_secret)
        self.request = Request(self.noise.read(self.outgoing.noise))

    def reply(self, answer: Answer) -> tuple[bytes, Session]:
        """The cell for the session's first hop, and the session."""
        self.noise2 = self.noise.write(bytes(answer))
        return make_reply(self._cell, self.noise2), Session(self.outgoing.first_hop, self._expiry, *self.noise.keys())
