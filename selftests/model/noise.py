# SPDX-License-Identifier: GPL-2.0
"""Noise_IK_25519_ChaChaPoly_SHA256 and Noise_NK_25519_ChaChaPoly_SHA256."""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from .primitives import Refused, dh, kdf, sha256, split

PATTERNS = {"IK": ("e es s ss", "e ee se"), "NK": ("e es", "e ee")}


class Handshake:
    """One end. The initiator is the one that knows the remote static key in advance."""

    def __init__(self, pattern: str, prologue: bytes, ephemeral: bytes, static: bytes = b"", remote: bytes = b""):
        self.initiator = bool(remote)
        self.secrets = {"e": ephemeral, "s": static}
        self.remote = {"s": remote}
        self._messages = [message.split() for message in PATTERNS[pattern]]
        self.hash = self._chain = f"Noise_{pattern}_25519_ChaChaPoly_SHA256".encode()
        self._key = b""
        self._mix_hash(prologue)
        self._mix_hash(remote or dh(static))

    def _mix_hash(self, data: bytes) -> None:
        self.hash = sha256(self.hash + data)

    def _mix_key(self, token: str) -> None:
        ours, theirs = (token[0], token[1]) if self.initiator else (token[1], token[0])
        self._chain, self._key = split(kdf(self._chain, dh(self.secrets[ours], self.remote[theirs]), b"", 64), 32)

    # In these patterns every key protects one field, so the nonce is always zero.
    def _encrypt(self, plaintext: bytes) -> bytes:
        ciphertext = ChaCha20Poly1305(self._key).encrypt(bytes(12), plaintext, self.hash)
        self._mix_hash(ciphertext)
        return ciphertext

    def _decrypt(self, ciphertext: bytes) -> bytes:
        try:
            plaintext = ChaCha20Poly1305(self._key).decrypt(bytes(12), ciphertext, self.hash)
        except InvalidTag as error:
            raise Refused("wrong tag in a Noise message") from error
        self._mix_hash(ciphertext)
        return plaintext

    def write(self, payload: bytes) -> bytes:
        message = b""
        for token in self._messages.pop(0):
            if token == "e":
                message = dh(self.secrets["e"])
                self._mix_hash(message)
            elif token == "s":
                message += self._encrypt(dh(self.secrets["s"]))
            else:
                self._mix_key(token)
        return message + self._encrypt(payload)

    def read(self, message: bytes) -> bytes:
        for token in self._messages.pop(0):
            if token == "e":
                self.remote["e"], message = message[:32], message[32:]
                self._mix_hash(self.remote["e"])
            elif token == "s":
                self.remote["s"], message = self._decrypt(message[:48]), message[48:]
            else:
                self._mix_key(token)
        return self._decrypt(message)

    def split(self) -> list[bytes]:
        """The initiator's sending key, then the responder's."""
        return split(kdf(self._chain, b"", b"", 64), 32)

    def keys(self) -> tuple[bytes, bytes]:
        """This end's 16-byte keys for sending and receiving."""
        first, second = (key[:16] for key in self.split())
        return (first, second) if self.initiator else (second, first)
