# SPDX-License-Identifier: GPL-2.0
"""The part of docs/vectors.json that is about one-time addresses."""

import socket
from typing import Any

from . import ota
from .body import content
from .layers import BodyType
from .ota import BUNDLE, DAY, LIFETIME, NO_ADDRESS, Addresses, Certify, Code, Contents, Parcel
from .ota_flow import End
from .ota_handshake import FIRST_ADDRESSES, Callee, Caller, Certified, Status, believe, certify
from .primitives import Random, dh
from .signing import Key

Vector = dict[str, Any]
NOW = 1_800_000_017
TODAY = NOW // DAY
LOCATOR, COVER, OTHER = "192.0.2.1", "198.51.100.1", "203.0.113.1"


def _opaque(random: Random, locator: str, count: int = 1) -> list[bytes]:
    return [socket.inet_aton(locator) + random(32) for _ in range(count)]


def ota_addresses(random: Random) -> Vector:
    chain, days = random(32), []
    key = ota.day_key(chain, TODAY)
    for day in range(TODAY, TODAY + 3):
        days.append({"day": day, "chain": chain, "key": ota.day_key(chain, day)})
        chain = ota.next_chain(chain, day)
    cover_key = random(32)
    contents = Contents("10.1.2.3", 0x01020304, NOW + LIFETIME, 7, 0x0102030405060708)
    bare = ota.bare_address(LOCATOR, key, contents)
    return {
        "days": days, "key": key, "cover_key": cover_key, "locator": socket.inet_aton(LOCATOR),
        "cover": socket.inet_aton(COVER), **contents._asdict(), "hid": socket.inet_aton(contents.hid),
        "plain": ota.plain_address(LOCATOR, key, contents), "bare": bare, "veiled": ota.veil(COVER, cover_key, bare),
    }


def ota_packets(random: Random) -> Vector:
    [destination], [source], tag = _opaque(random, OTHER), _opaque(random, LOCATOR), random(8)
    parcel = Parcel(destination, source, random(40))
    too_big = Parcel(source, destination, ota.error(Code.TOO_BIG, 1000))
    return {
        **parcel._asdict(), "packet": bytes(parcel), "mtu": 1000, "error": bytes(too_big), "fid": 9,
        "from_host": [item.message(9) for item in (parcel._replace(source=NO_ADDRESS), Addresses(tag, 2),
                                                   Certify(dh(random(32))))],
        "from_router": [item.message(9) for item in (parcel, too_big,
                                                     Addresses(tag, 2, tuple(_opaque(random, LOCATOR, 2))))],
    }


def ota_handshake(random: Random) -> Vector:
    anchor, signing, identity = Key(random(32)), Key(random(32)), Key(random(32)).public
    secret, ephemerals, token = random(32), (random(32), random(32)), random(16)
    ours, theirs = _opaque(random, LOCATOR, FIRST_ADDRESSES), _opaque(random, LOCATOR, BUNDLE)
    listener, until = Certified(_opaque(random, LOCATOR)[0], dh(secret)), NOW + 30 * DAY
    certificate = certify(anchor, signing, until, listener, NOW + DAY)
    shown = certify(anchor, signing, until, Certified(ours[0], dh(ephemerals[0])), NOW + LIFETIME)
    anchors = [(anchor.public, LOCATOR)]
    caller = Caller(identity, believe(certificate, anchors, NOW), ephemerals[0])
    first = caller.call(7, token, NOW, ours, shown, padded=True)
    callee, refuser = (Callee(identity, listener.address, secret, ephemerals[1], first) for _ in range(2))
    second = callee.accept(theirs)
    assert callee.is_certified(anchors, NOW) and callee.is_timely(NOW) and caller.read(second)[1] == theirs
    return {
        "now": NOW, "anchor_seed": anchor.seed, "signing_seed": signing.seed, "certified_until": until,
        "address": listener.address, "noise_secret": secret, "noise_key": listener.key, "expires": NOW + DAY,
        "certificate": certificate, "identity": identity, "source_ephemeral": ephemerals[0],
        "listener_ephemeral": ephemerals[1], "port": 7, "token": token, "source_certificate": shown,
        "source_addresses": b"".join(ours), "listener_addresses": b"".join(theirs), "noise_1": first,
        "noise_2": second, "refusal": refuser.refuse(Status.REFUSED), "source_key": caller.noise.keys()[0],
        "listener_key": caller.noise.keys()[1],
    }


def ota_bodies(random: Random) -> Vector:
    end = End(False, random(16), b"", _opaque(random, OTHER, 20))
    bodies = [
        end.body(BodyType.PADDING), *end.cut(b"Hello, once"), *end.cut(random(1000)),
        end.supply(_opaque(random, LOCATOR, 2), want=40, ask=True), end.body(BodyType.CLOSE, (6).to_bytes(8)),
        *end.cut(b"Hello, padded"),
    ]
    found = []
    for body in bodies:
        end.padded = body is bodies[-1]
        parcel = end.seal(body)
        found.append({"seq": body.seq, "type": body.type, "flags": body.flags, "fragment_index": body.frag_index,
                      "fragment_count": body.frag_count, "data": content(body), "destination": parcel.destination,
                      "payload": parcel.payload})
    return {"key": end.tx_key, "bodies": found}
