# SPDX-License-Identifier: GPL-2.0
"""A circuit's layers, and the bodies of the stream that it carries."""

from collections.abc import Sequence

from .body import Damaged, make_body
from .layers import DATA_SIZE, Body, BodyType
from .primitives import decipher, encipher, kdf, require

FORWARD, BACKWARD = 0, 1
LENGTHS = {
    BodyType.PADDING: range(DATA_SIZE + 1), BodyType.ACCEPT: [0], BodyType.STREAM: range(1, DATA_SIZE + 1),
    BodyType.END: [0], BodyType.PING: [0], BodyType.PONG: [8], BodyType.BUSY: [0],
}


class Layer:
    """One hop's key, and the bodies that have gone each way."""

    def __init__(self, key: bytes) -> None:
        self.key, self.counts = key, [0, 0]

    def _tweak(self, direction: int) -> bytes:
        self.counts[direction] += 1
        return bytes([direction]) + (self.counts[direction] - 1).to_bytes(8)

    def apply(self, direction: int, body: bytes) -> bytes:
        return encipher(self.key, body, self._tweak(direction))

    def undo(self, direction: int, body: bytes) -> bytes:
        return decipher(self.key, body, self._tweak(direction))


def stream_key(end_to_end: bytes) -> bytes:
    return kdf(b"hornet-v1 circuit", end_to_end, b"", 16)


class StreamEnd:
    """Takes the handshake's keys, and the circuit keys: at the source all of them, at the destination its own."""

    def __init__(self, source: bool, tx_key: bytes, rx_key: bytes, circuit_keys: Sequence[bytes]) -> None:
        self.source, self.tx_key, self.rx_key = source, stream_key(tx_key), stream_key(rx_key)
        self.owns_layers = source
        self.layers = [Layer(key) for key in circuit_keys]
        self.sent = self.received = 0
        self.ended = False

    def body(self, kind: int, data: bytes = b"") -> Body:
        self.sent += 1
        return make_body(self.sent - 1, kind, data)

    def seal(self, body: Body) -> bytes:
        return self.wrap(encipher(self.tx_key, bytes(body)))

    def wrap(self, sealed: bytes) -> bytes:
        for layer in reversed(self.layers):
            sealed = layer.undo(FORWARD, sealed) if self.owns_layers else layer.apply(BACKWARD, sealed)
        return sealed

    def open(self, sealed: bytes) -> Body:
        """A refusal resets the stream."""
        for layer in self.layers:
            sealed = layer.undo(BACKWARD, sealed) if self.owns_layers else layer.apply(FORWARD, sealed)
        body = Body(decipher(self.rx_key, sealed))
        if any(body.zero):
            raise Damaged
        require(body.seq == self.received, "out of sequence")
        require(not (body.flags or body.frag_index or body.frag_count), "bad head")
        require(body.len in LENGTHS.get(body.type, ()), "bad type or length")
        require((body.type == BodyType.ACCEPT) == (self.source and not body.seq), "accept out of place")
        require(not self.ended or body.type not in (BodyType.STREAM, BodyType.END), "after the end")
        self.received += 1
        self.ended |= body.type == BodyType.END
        return body
