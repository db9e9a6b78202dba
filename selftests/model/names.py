# SPDX-License-Identifier: GPL-2.0
"""Node ids, and identities as text."""

import base64
import re

from .primitives import require, sha256

VERSION = b"\1"


def node_id(link_key: bytes) -> bytes:
    return sha256(link_key)[:16]


def identity_text(identity: bytes) -> str:
    checksum = sha256(b"hornet-v1 identity" + identity + VERSION)[:2]
    return base64.b32encode(identity + checksum + VERSION).decode().lower() + ".anon"


def parse_identity(text: str) -> bytes:
    text = text.lower().removesuffix(".")
    require(re.fullmatch(r"[a-z2-7]{56}\.anon", text), "not an identity")
    identity = base64.b32decode(text[:56].upper())[:32]
    require(identity_text(identity) == text, "wrong checksum or version")
    return identity
