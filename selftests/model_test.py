#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The model by itself: its primitives against public vectors, and docs/vectors.json against the model."""

import json
import os
from pathlib import Path

from lib import ktap
from lib.ktap import equal, raises
from model import descriptor, names, ota, vectors
from model.hctr2 import Hctr2, Polyval
from model.layers import Chdr, Core, Data, Frame, FrameContent, LinkPacket, Opening, Sealed
from model.link import LinkKeys
from model.noise import Handshake
from model.ota_flow import RESERVE, End
from model.ota_handshake import believe
from model.ota_router import Cover, Router, System
from model.primitives import Refused

HERE = Path(__file__).resolve().parent


def public(name):
    folder = os.getenv("HORNET_VECTORS")
    if not folder or not (path := Path(folder, name)).exists():
        ktap.skip(f"set HORNET_VECTORS to a folder that has {name}")
    return json.loads(path.read_text())


def cases(name):
    found = public(name)
    assert found
    for case in found:
        yield {key[:-4]: bytes.fromhex(value) for key, value in (case | case["input"]).items() if key.endswith("_hex")}


def published(name):
    return json.loads((HERE / "model/vectors.json").read_text())[name]


def test_polyval():
    for case in cases("Polyval.json"):
        equal(Polyval(case["key"])(case["message"]), case["hash"])


def test_xctr():
    for case in cases("XCTR_AES128.json"):
        equal(Hctr2(case["key"]).xctr(case["nonce"], case["plaintext"]), case["ciphertext"])


def test_hctr2():
    for case in (*cases("HCTR2_AES128.json"), *cases("HCTR2_AES256.json")):
        cipher = Hctr2(case["key"])
        equal(cipher.encrypt(case["plaintext"], case["tweak"]), case["ciphertext"])
        equal(cipher.decrypt(case["ciphertext"], case["tweak"]), case["plaintext"])


def test_noise():
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

    found = public("noise.json")["vectors"]
    equal(len(found), 2)
    for case in found:
        pattern = case.pop("protocol_name").split("_")[1]
        messages = [[bytes.fromhex(item[key]) for key in ("payload", "ciphertext")] for item in case.pop("messages")]
        case = {key: bytes.fromhex(value) for key, value in case.items()}
        ends = [
            Handshake(pattern, case["init_prologue"], case["init_ephemeral"], case.get("init_static", b""),
                      case["init_remote_static"]),
            Handshake(pattern, case["resp_prologue"], case["resp_ephemeral"], case["resp_static"]),
        ]
        for turn, (payload, ciphertext) in enumerate(messages[:2]):
            equal(ends[turn].write(payload), ciphertext)
            equal(ends[1 - turn].read(ciphertext), payload)
        for end in ends:
            equal(end.hash, case["handshake_hash"])
            for key, (payload, ciphertext) in zip(end.split(), messages[2:4], strict=True):
                equal(ChaCha20Poly1305(key).encrypt(bytes(12), payload, b""), ciphertext)


def test_published_vectors_are_current():
    assert (HERE / "model/vectors.json").read_text() == vectors.generate(), "see Test vectors in docs/protocol.md"


def test_layers_dissect():
    vector = published("sealed")[1]
    equal(LinkPacket(bytes.fromhex(vector["packet"]))[Sealed].counter, vector["counter"])
    vector = published("data")
    equal(Chdr(bytes.fromhex(vector["cell"]))[Data].fs.hex(), vector["hops"][0]["fs"])
    vector = published("core")
    equal(Chdr(bytes.fromhex(vector["refusal"]))[Core].alpha.hex(), vector["reply_block"][48:112])
    vector = published("circuit")
    equal(Chdr(bytes.fromhex(vector["opening"]))[Opening].fs.hex(), vector["hops"][0]["fs"])
    for vector in published("frames"):
        frame, key = bytes.fromhex(vector["frame"]), bytes.fromhex(vector["key"])
        equal(LinkPacket(frame)[Frame].counter, vector["counter"])
        content = FrameContent(LinkKeys(key, key, 0, 0).decrypt(frame))
        equal((content.kind, content.circuit, content.value), (vector["kind"], vector["circuit"], vector["value"]))


def test_identity_text():
    vector = published("identity")
    equal(names.parse_identity(vector["text"].upper() + ".").hex(), vector["key"])
    with raises(Refused):
        names.parse_identity("aaaa" + vector["text"][4:])


def test_descriptor():
    vector = published("descriptor")
    data = descriptor.unarmour(vector["text"])
    equal(descriptor.parse(data).node_id.hex(), vector["node_id"])
    for at in (0, 40, 150, len(data) - 1):
        with raises(Refused):
            descriptor.parse(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


def test_ipsec_field():
    vector = published("ipsec_descriptor")
    record = descriptor.parse(bytes.fromhex(vector["descriptor"]))
    equal(record.ipsec, (vector["circuit_port"], key := bytes.fromhex(vector["ipsec_key"])))
    assert record.roles & descriptor.CIRCUITS
    record.ipsec, seeds = None, [bytes.fromhex(vector[name]) for name in ("identity_seed", "signing_seed")]
    for values in ([b"\0\0" + key], [b"\0\1" + key[1:]], [b"\0\1" + key] * 2):
        with raises(Refused):
            descriptor.parse(record.sign(*seeds, tuple((descriptor.Field.IPSEC, value) for value in values)))


def test_ota_layers_dissect():
    vector = published("ota_packets")
    equal(ota.OtaPacket(bytes.fromhex(vector["packet"])).source.hex(), vector["source"])
    equal(ota.OtaError(bytes(ota.OtaPacket(bytes.fromhex(vector["error"])).payload)).mtu, vector["mtu"])
    packet, request, _ = (ota.Access(bytes.fromhex(message)) for message in vector["from_host"])
    equal((packet.fid, packet[ota.AccessPacket].destination.hex()), (vector["fid"], vector["destination"]))
    equal(request[ota.AccessAddresses].count, 2)


def test_ota_certificate():
    vector = published("ota_handshake")
    data, now = bytes.fromhex(vector["certificate"]), vector["now"]
    anchors = [(data[:32], ota.locator_of(bytes.fromhex(vector["address"])))]
    equal(believe(data, anchors, now).key.hex(), vector["noise_key"])
    changed = [(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], anchors, now) for at in (40, 100, 150, 275)]
    for arguments in (*changed, (data, anchors, vector["expires"]), (data, [(data[:32], "192.0.2.2")], now)):
        with raises(Refused):
            believe(*arguments)


def test_ota_flow_through_a_cover():
    now, keys, hid = vectors.NOW, (os.urandom(16), os.urandom(16)), "10.0.0.2"
    hidden = System("192.0.2.1", {now // ota.DAY: os.urandom(32)}, "198.51.100.1")
    cover, router = Cover(hidden.cover, {hidden.locator: hidden.cover_key}), Router(hidden, ["access"], "10.0.0.0/8")
    sender = End(True, *keys, [hidden.issue(hid, 5, now) for _ in range(RESERVE + 2)])
    receiver = End(False, *keys[::-1])
    for body in sender.cut(message := os.urandom(1500)):
        parcel = sender.seal(body)._replace(source=bytes([203, 0, 113, 1]) + os.urandom(32))
        delivery = router.packet(cover.packet(parcel, "203.0.113.1").parcel, now, outside=hidden.cover)
        equal(delivery[:2], (hid, 5))
        receiver.receive(delivery.content)
    equal(list(receiver.messages), [message])
    with raises(Refused):
        receiver.receive(delivery.content)
    with raises(Refused):
        sender.seal(*sender.cut(b"from the reserve"))


ktap.main()
