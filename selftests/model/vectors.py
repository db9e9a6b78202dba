# SPDX-License-Identifier: GPL-2.0
"""Print docs/vectors.json."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from .ahdr import body_key, circuit_key, data_step, make_ahdr, make_opening, opening_step
from .body import Session, content, cut, make_body
from .circuit import BACKWARD, FORWARD, Layer, StreamEnd, stream_key
from .core import Block, CoreStep, make_cell, make_forward, open_outgoing, refusal, reply_cell
from .descriptor import CIRCUITS, RELAY, SERVER, Descriptor, Ipsec, OnionKey, armour, signing_public
from .frame import Content, Writer
from .layers import (
    CORE_BACK_SIZE,
    CORE_OUT_SIZE,
    DATAGRAM,
    FLAG_ABORT,
    FLAG_AFRESH,
    FLAG_ANSWER,
    FLAG_CIRCUIT,
    STREAM,
    Answer,
    Body,
    BodyType,
    CoreOutgoing,
    Introduction,
    Kind,
    Note,
    Request,
    Role,
    Welcome,
    chdr,
    probe,
)
from .layers import CellType as Cell
from .link import Initiator, LinkKeys, Responder
from .names import identity_text, node_id
from .ota_vectors import ota_addresses, ota_bodies, ota_handshake, ota_packets
from .primitives import dh, encipher, expiry_at, kdf
from .rendezvous import HiddenKeys, HiddenSession, JoinedEnd, Reception, Tunnel, Visit, cross, read_greeting, unnest
from .segment import add_fs, make_fs
from .setup import Destination, DestinationSetup, SourceSetup, make_reply, prologue
from .sphinx import Header, Hop, SetupStep

Vector = dict[str, Any]
NOW = 1_800_000_017
EXPIRY = expiry_at(NOW)


class Tape:
    """Repeatable bytes in place of random ones. It remembers what it gave."""

    def __init__(self, name: str) -> None:
        self._name = name.encode()
        self.drawn: list[bytes] = []

    def __call__(self, size: int) -> bytes:
        self.drawn.append(kdf(b"hornet-v1 vectors", self._name, len(self.drawn).to_bytes(4), size))
        return self.drawn[-1]


def identity(random: Tape) -> Vector:
    key = signing_public(seed := random(32))
    return {"seed": seed, "key": key, "text": identity_text(key)}


def sealed(random: Tape) -> list[Vector]:
    vectors = []
    for lane, counter, cell in (0, 0, probe()), (7, 0xFEDCBA98, chdr(Cell.PADDING) + random(1360)):
        keys = LinkKeys(random(16), random(16), 0, int.from_bytes(random(4)))
        vectors.append({"key": keys.tx_key, "lane": lane, "receiver": keys.remote_index, "counter": counter,
                        "cell": cell, "packet": keys.seal(cell, lane, counter)})
    return vectors


def fs(random: Tape, role: Role = Role.RELAY, flags: int = 0, sv: bytes = b"") -> Vector:
    sv, s, number = sv or random(32), random(16), int.from_bytes(random(4))
    return {"sv": sv, "s": s, "id": number, "expiry": EXPIRY, "role": role,
            "fs": make_fs(sv, s, number, EXPIRY, role, flags)}


def fs_payload(random: Tape) -> Vector:
    hops, payload = [], (padding := random(336))
    for _ in range(7):
        key, segment = random(16), random(32)
        payload = add_fs(key, segment, payload)
        hops.append({"fs_key": key, "fs": segment, "payload": payload})
    return {"padding": padding, "hops": hops}


def data(random: Tape) -> Vector:
    hops = [fs(random, role) for role in (Role.RELAY, Role.RELAY, Role.RELAY, Role.DELIVER)]
    ahdr = make_ahdr([hop["s"] for hop in hops], [hop["fs"] for hop in hops], random)
    unused, key, message = random.drawn[-1], random(16), b"Hello through three relays"
    session = Session(b"", EXPIRY, key, b"", ahdr, tx_layers=[body_key(hop["s"]) for hop in hops])
    cell = sent = session.cell(cut(5, message)[0])
    for hop in hops:
        cell = data_step([hop["sv"]], cell).cell
        hop |= {"body_key": body_key(hop["s"]), "cell": cell}
    return {"now": NOW, "unused": unused, "ahdr": ahdr, "key": key, "seq": 5, "message": message, "cell": sent,
            "hops": hops}


def bodies(random: Tape) -> list[Vector]:
    key = random(16)
    return [
        {"key": key, "seq": body.seq, "type": body.type, "fragment_index": body.frag_index,
         "fragment_count": body.frag_count, "data": content(body), "body": encipher(key, bytes(body))}
        for body in (
            make_body(0, BodyType.PATH, random(336)), make_body(1, BodyType.PADDING), *cut(2, b""),
            *cut(1 << 40, random(1000)), make_body(0, BodyType.ACK, (3).to_bytes(4)),
            make_body(9, BodyType.CLOSE, (77).to_bytes(8)),
        )
    ]


def _nodes(random: Tape, count: int) -> tuple[list[Vector], list[Hop]]:
    nodes: list[Vector] = []
    for _ in range(count):
        secret = random(32)
        nodes.append({"node_id": random(16), "onion_key_id": int.from_bytes(random(4)), "onion_secret": secret,
                      "onion_key": dh(secret), "sv": random(32), "id": int.from_bytes(random(4))})
    return nodes, [Hop(node["node_id"], node["onion_key_id"], node["onion_key"]) for node in nodes]


def _travel(nodes: list[Vector], header: Header, scalar: bytes, cell: bytes) -> Vector:
    path = {"scalar": scalar, "innermost": header.innermost, "cell": cell, "hops": nodes}
    for node in nodes:
        step = SetupStep(node["onion_secret"], cell)
        cell = step.cell(node["sv"], node["id"])
        node |= {**step.keys._asdict(), "slot": bytes(step.slot), "cell": cell}
    return path


def setup(random: Tape, socket_type: int = DATAGRAM) -> Vector:
    (out, out_hops), (back, back_hops) = _nodes(random, 4), _nodes(random, 2)
    source, sv, noise_secret, name = random(16), random(32), random(32), signing_public(random(32))
    request = Request(socket_type=socket_type, port=7, token=random(16))
    start = SourceSetup(out_hops[:-1], Destination(out_hops[-1], name, dh(noise_secret)), back_hops, source, EXPIRY,
                        request, random)
    forward = _travel(out, start.forward, start.scalars[0], start.cell)
    end = DestinationSetup(out[-1]["cell"], name, noise_secret, EXPIRY, out[-1]["tag"], random)
    backward = _travel(back, start.backward, start.scalars[1], end.reply(Answer())[0])
    if socket_type == STREAM:
        opening, stream = start.finish_circuit(back[-1]["cell"], sv)
        s, fs_key, forward["unused"] = random.drawn[-3:]
        forward |= {"ahdr": opening[8:], "circuit_keys": b"".join(layer.key for layer in stream.layers)}
    else:
        _, session = start.finish(back[-1]["cell"], sv, 1)
        assert session
        s, fs_key, forward["unused"], backward["unused"] = random.drawn[-4:]
        forward |= {"ahdr": session.ahdr, "body_keys": b"".join(session.tx_layers)}
        backward |= {"ahdr": session.backward_ahdr, "body_keys": b"".join(session.rx_layers)}
    forward_key, backward_key = start.noise.keys()
    return {
        "now": NOW, "expiry": EXPIRY, "padding": start.padding, "reply_key": start.reply_key,
        "expected": start.expected, "forward": forward, "backward": backward,
        "source": {"node_id": source, "sv": sv, "id": 1, "s": s, "fs_key": fs_key,
                   "fs": make_fs(sv, s, 1, EXPIRY, Role.DELIVER)},
        "noise": {"identity": name, "destination_secret": noise_secret, "port": 7, "token": request.token,
                  "prologue": prologue(name, EXPIRY, out[-1]["tag"]),
                  "source_ephemeral": start.noise.secrets["e"], "destination_ephemeral": end.noise.secrets["e"],
                  "noise1": start.outgoing.noise, "noise2": end.noise2, "forward_key": forward_key,
                  "backward_key": backward_key},
    }


def link(random: Tape) -> Vector:
    initiator_secret, responder_secret, sender = random(32), random(32), ("192.0.2.1", 4676)
    responder = Responder(responder_secret, random)
    responder.bits = 8
    first = Initiator(initiator_secret, dh(responder_secret), random=random)
    cookie = responder.challenge(first.packet, sender)
    assert cookie
    second = first.retry(cookie)
    response, keys, _ = responder.respond(second.packet, NOW)
    attempts = [{"index": item.index, "ephemeral": item.noise.secrets["e"], "packet": item.packet}
                for item in (first, second)]
    return {
        "initiator_secret": initiator_secret, "initiator_node_id": node_id(dh(initiator_secret)),
        "responder_secret": responder_secret, "first": attempts[0], "cookie": cookie, "second": attempts[1],
        "responder_index": keys.local_index, "responder_ephemeral": random.drawn[-1], "time": NOW,
        "response": response, "initiator_key": keys.rx_key, "responder_key": keys.tx_key,
    }


def descriptor(random: Tape, ipsec: Ipsec | None = None) -> Vector:
    seeds, day = (random(32), random(32)), 86400
    record = Descriptor(
        signing_public(seeds[0]), NOW + 90 * day, NOW, NOW + 2 * day, RELAY | SERVER, dh(random(32)), dh(random(32)),
        [("192.0.2.1", 4676), ("2001:db8::1", 443)],
        [OnionKey(number + 1, NOW + number * day, NOW + (number + 1) * day, dh(random(32))) for number in range(2)],
        "example", "example-family",
    )
    if ipsec:
        record.roles, record.ipsec = record.roles | CIRCUITS, ipsec
    signed, extended = record.sign(*seeds), record.sign(*seeds, ((0x7FFF, b"to be skipped"),))
    fields = dataclasses.asdict(record) | {"onion_keys": [key._asdict() for key in record.onion_keys]}
    del fields["ipsec"]
    return {"identity_seed": seeds[0], "signing_seed": seeds[1], **fields, "node_id": record.node_id,
            "descriptor": signed, "text": armour(signed), "with_unknown_field": extended}


def circuit_setup(random: Tape) -> Vector:
    return setup(random, STREAM)


def circuit(random: Tape) -> Vector:
    hops = [fs(random, role, FLAG_CIRCUIT) for role in (Role.RELAY, Role.RELAY, Role.DELIVER)]
    opening = sent = make_opening([hop["s"] for hop in hops], [hop["fs"] for hop in hops], random)
    unused, keys = random.drawn[-1], (random(16), random(16))
    for hop in hops:
        opening = opening_step([hop["sv"]], opening).opening
        hop |= {"circuit_key": circuit_key(hop["s"]), "opening": opening}

    source = StreamEnd(True, *keys, [hop["circuit_key"] for hop in hops])
    destination = StreamEnd(False, *keys[::-1], [hops[-1]["circuit_key"]])
    layers, bodies = [Layer(hop["circuit_key"]) for hop in hops], []
    for direction, kind, carried in (
        (BACKWARD, BodyType.ACCEPT, b""), (FORWARD, BodyType.STREAM, random(992)), (FORWARD, BodyType.PING, b""),
        (BACKWARD, BodyType.BUSY, b""), (BACKWARD, BodyType.PONG, (2).to_bytes(8)), (FORWARD, BodyType.PADDING, b""),
        (BACKWARD, BodyType.STREAM, b"Hello through two relays"), (FORWARD, BodyType.END, b""),
    ):
        end = source if direction == FORWARD else destination
        body = end.body(kind, carried)
        stages = [source.seal(body) if direction == FORWARD else encipher(destination.tx_key, bytes(body))]
        for layer in layers if direction == FORWARD else layers[::-1]:
            stages.append(layer.apply(direction, stages[-1]))
        bodies.append({"direction": direction, "seq": body.seq, "type": kind, "data": carried, "body": stages[0],
                       "hops": [{"body": stage} for stage in stages[1:]]})
    late = Layer(random(16))
    late.counts[BACKWARD] = count = 0x0102030405060708
    return {"now": NOW, "unused": unused, "opening": sent, "hops": hops, "forward_key": keys[0],
            "backward_key": keys[1], "forward_stream_key": stream_key(keys[0]),
            "backward_stream_key": stream_key(keys[1]), "bodies": bodies,
            "late": {"circuit_key": late.key, "direction": BACKWARD, "count": count, "before": (before := random(1024)),
                     "after": late.apply(BACKWARD, before)}}


def frames(random: Tape) -> list[Vector]:
    old, new, answering = (LinkKeys(random(16), bytes(16), 0, int.from_bytes(random(4))) for _ in range(3))
    vectors: list[Vector] = []

    def add(writer: Writer, carried: Content) -> bytes:
        vectors.append({"key": writer.keys.tx_key, "lane": writer.lane, "receiver": writer.keys.remote_index,
                        "counter": writer.counter, **carried._asdict(), "frame": (frame := writer.seal(carried))})
        return frame

    caller = Writer(old, 8)
    add(Writer(answering, 9), Content(Kind.HELLO, FLAG_ANSWER, payload=add(caller, Content(Kind.HELLO))[-16:]))
    add(caller, Content(Kind.OPEN, circuit=1, payload=chdr(Cell.OPENING) + random(336)))
    add(caller, Content(Kind.DATA, circuit=1, payload=random(1024)))
    add(caller, Content(Kind.REKEY, value=new.remote_index, payload=bytes([255])))
    caller = Writer(new, 255)
    add(caller, Content(Kind.CREDIT, circuit=0x80000001, value=300))
    add(caller, Content(Kind.CLOSE, FLAG_ABORT, circuit=1))
    return vectors


def ipsec_descriptor(random: Tape) -> Vector:
    ipsec = Ipsec(4677, signing_public(random(32)))
    return descriptor(random, ipsec) | {"circuit_port": ipsec.circuit_port, "ipsec_key": ipsec.public}


def tunnel_setup(random: Tape) -> Vector:
    (out, out_hops), (back, back_hops) = _nodes(random, 3), _nodes(random, 2)
    back, back_hops, source, sv = [dict(out[-1]), *back], [out_hops[-1], *back_hops], random(16), random(32)
    start = SourceSetup(out_hops[:-1], Destination(out_hops[-1]), back_hops, source, EXPIRY, Request(), random)
    forward, noise2 = _travel(out, start.forward, start.scalars[0], start.cell), random(288)
    backward = _travel(back, start.backward, start.scalars[1], make_reply(out[-1]["cell"], noise2))
    tunnel = start.finish_tunnel(back[-1]["cell"], sv, 1)
    s, fs_key, forward["unused"], backward["unused"] = random.drawn[-4:]
    return {
        "now": NOW, "expiry": EXPIRY, "padding": start.padding, "reply_key": start.reply_key,
        "expected": start.expected,
        "forward": forward | {"ahdr": tunnel.ahdr, "body_keys": b"".join(tunnel.tx_layers)},
        "backward": backward | {"ahdr": tunnel.inner_ahdr, "body_keys": b"".join(tunnel.rx_layers)},
        "source": {"node_id": source, "sv": sv, "id": 1, "s": s, "fs_key": fs_key,
                   "fs": make_fs(sv, s, 1, EXPIRY, Role.DELIVER)},
        "noise": {"noise1": start.outgoing.noise, "noise2": noise2},
    }


def introduction(random: Tape) -> Vector:
    name, secret = signing_public(random(32)), random(32)
    note = Note(point=signing_public(random(32)), ahdr=random(336), noise_key=dh(secret), expiry=EXPIRY, bits=10)
    fields: Vector = {"port": 80, "token": random(16), "expiry": EXPIRY, "cookie": random(16), "ahdr": random(336)}
    visit = Visit(name, note, Introduction(**fields), random)
    reception = Reception(name, note, secret, visit.inner, random)
    answer, theirs = reception.answer(Welcome())
    keys = visit.finish(answer[:-16])[1]
    assert keys == theirs.mirrored()
    return {
        "identity": name, "service_secret": secret, "note": bytes(note), **fields,
        "client_ephemeral": visit.noise.secrets["e"], "service_ephemeral": reception.noise.secrets["e"],
        "inner": visit.inner, "answer": answer, "forward_key": keys.tx_key, "forward_handle": keys.tx_handle,
        "backward_key": keys.rx_key, "backward_handle": keys.rx_handle,
    }


def nested(random: Tape) -> Vector:
    out = [fs(random), fs(random, Role.RENDEZVOUS)]
    back = [fs(random, sv=out[-1]["sv"]), fs(random), fs(random, Role.DELIVER)]
    ahdr, far = (make_ahdr([hop["s"] for hop in hops], [hop["fs"] for hop in hops], random) for hops in (out, back))
    for hop in (*out, *back):
        hop["body_key"] = body_key(hop["s"])
    tunnel = Tunnel(b"", EXPIRY, ahdr, b"", [hop["body_key"] for hop in out], [])
    keys, message = HiddenKeys(random(16), random(16), b"", b""), b"Hello through a point"
    cell = sent = HiddenSession(tunnel, far, keys, EXPIRY).cell(cut(5, message)[0])
    for hop in out:
        cell = hop["cell"] = data_step([hop["sv"]], cell).cell
    cell = inner = unnest(cell, random)
    for hop in back:
        cell = hop["cell"] = data_step([hop["sv"]], cell).cell
    return {"now": NOW, "ahdr": ahdr, "inner_ahdr": far, "key": keys.tx_key, "handle": keys.tx_handle, "seq": 5,
            "message": message, "cell": sent, "out": out, "padding": random.drawn[-1], "inner_cell": inner,
            "back": back}


def joined(random: Tape) -> Vector:
    keys, cookie, circuit_keys = (random(16), random(16)), random(16), (random(16), random(16))
    ends = JoinedEnd(True, *keys, circuit_keys[:1]), JoinedEnd(False, *keys[::-1], circuit_keys[1:])
    layers, greetings, bodies = list(map(Layer, circuit_keys)), [end.greeting(cookie) for end in ends], []
    assert list(map(read_greeting, layers, greetings)) == [cookie, cookie]
    for sender, kind, carried in (
        (1, BodyType.ACCEPT, b""), (0, BodyType.STREAM, b"Hello through a point"), (1, BodyType.END, b""),
    ):
        sent = ends[sender].seal(body := ends[sender].body(kind, carried))
        crossed = cross(layers[sender], layers[1 - sender], sent)
        assert content(ends[1 - sender].open(crossed)) == carried
        bodies.append({"sender": sender, "seq": body.seq, "type": kind, "data": carried, "sent": sent,
                       "crossed": crossed})
    return {"cookie": cookie, "bodies": bodies,
            "ends": [{"key": key, "circuit_key": layer.key, "greeting": greeting}
                     for key, layer, greeting in zip(keys, layers, greetings, strict=True)]}


def _core_travel(nodes: list[Vector], header: Header, scalar: bytes, cell: bytes) -> Vector:
    hops, sent = [], cell
    for node in nodes:
        step = CoreStep(node["onion_secret"], cell)
        cell = step.cell()
        hops.append({name: value for name, value in node.items() if name not in ("sv", "id")}
                    | {**step.keys._asdict(), "slot": bytes(step.slot), "cell": cell})
    return {"scalar": scalar, "innermost": header.innermost, "cell": sent, "hops": hops}


def _head(body: Body) -> Vector:
    return {"seq": body.seq, "type": body.type, "flags": body.flags, "fragment_index": body.frag_index,
            "fragment_count": body.frag_count, "data": content(body)}


def core(random: Tape) -> Vector:
    (out, out_hops), (back, back_hops) = _nodes(random, 4), _nodes(random, 2)
    source, token, scalars, first = random(16), random(16), (random(32), random(32)), 0x12345678 << 32
    header = make_forward(out_hops, EXPIRY, scalars[0], random)
    block = Block(back_hops, source, EXPIRY, scalars[1], random)
    outgoing = CoreOutgoing(block=bytes(block.public), token=token, port=7)
    more = bytes(Block(back_hops, source, EXPIRY, random(32), random).public)
    going = [*cut(0, b"Hello by a path of its own"), *cut(1, random(CORE_OUT_SIZE + 1), CORE_OUT_SIZE),
             make_body(3, BodyType.PADDING), make_body(4, BodyType.PATH, flags=FLAG_AFRESH),
             make_body(5, BodyType.BLOCKS, more)]
    coming = [*cut(first, b"Hello by another"), *cut(first + 1, random(CORE_BACK_SIZE + 1), CORE_BACK_SIZE),
              make_body(first + 3, BodyType.ACK, flags=200), make_body(first + 4, BodyType.CLOSE, (6).to_bytes(8))]
    forward = _core_travel(out, header, scalars[0], make_cell(header, outgoing, going[0]))
    _, arrived, [held] = open_outgoing(forward["hops"][-1]["cell"])
    backward = _core_travel(back, block.header, scalars[1], reply_cell(held, coming[0]))
    assert (arrived, block.open(backward["hops"][-1]["cell"])) == (Body(bytes(going[0])), Body(bytes(coming[0])))
    return {
        "now": NOW, "expiry": EXPIRY, "token": token, "port": 7, "source": {"node_id": source},
        "reply_key": held.reply_key, "reply_block": bytes(held), "expected": block.header.end,
        "forward": forward, "backward": backward,
        "out": [_head(body) | {"cell": make_cell(header, outgoing, body)} for body in going],
        "back": [_head(body) | {"cell": reply_cell(held, body)} for body in coming], "refusal": refusal(held),
    }


def generate() -> str:
    makers: list[Callable[[Tape], object]] = [
        identity, sealed, fs, fs_payload, data, bodies, setup, link, descriptor, circuit_setup, circuit, frames,
        ipsec_descriptor, tunnel_setup, nested, introduction, joined, core, ota_addresses, ota_packets, ota_handshake,
        ota_bodies,
    ]
    vectors = {"version": 1} | {make.__name__: make(Tape(make.__name__)) for make in makers}
    return json.dumps(vectors, indent=1, default=bytes.hex) + "\n"


if __name__ == "__main__":
    print(generate(), end="")
