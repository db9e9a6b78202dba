# SPDX-License-Identifier: GPL-2.0
"""On the host: a verifier's CPU time for one node, with real evidence from swtpm. The argument is the driver."""

import json
import statistics
import sys

from cryptography.hazmat.primitives.asymmetric import ed25519
from lab.tpm import Maker, Tpm
from lib.evidence import Prover, Verifier
from model.attestation import IMAGE, MAKER, trust_list

ROUNDS = 201
MAKERS = 20
KEY = b"K" * 32
NETWORK = ed25519.Ed25519PrivateKey.generate()
CLAIMS = 5 * KEY + NETWORK.public_key().public_bytes_raw() + bytes(16)


def main() -> None:
    items = []
    for number in range(MAKERS - 1):
        with Maker(f"Other {number}") as other:
            items.append((MAKER, other.root_der))
    with Maker() as maker, Tpm(maker) as tpm, Verifier(sys.argv[1]) as verifier:
        items += [(MAKER, maker.root_der), (IMAGE, bytes.fromhex(tpm.boot("relay").image))]
        verifier.trust(trust_list(NETWORK, items))
        rounds = []
        with Prover(sys.argv[1], tpm.tcti) as prover:
            prover.start().good()
            for _ in range(ROUNDS):
                challenge = verifier.challenge(prover.offer)
                check = verifier.check(prover.answer(challenge.good(), CLAIMS).good(), KEY)
                check.good()
                rounds.append((challenge.cpu_ns + check.cpu_ns, challenge.cpu_ns, check.cpu_ns))
    keys = "attest_verify_ms", "attest_challenge_ms", "attest_check_ms"
    print(json.dumps({key: statistics.median(ns[i] for ns in rounds) / 1e6 for i, key in enumerate(keys)}))


if __name__ == "__main__":
    main()
