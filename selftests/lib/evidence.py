# SPDX-License-Identifier: GPL-2.0
"""The C prover and verifier, each in a sandboxed process of evidence_driver.c."""

import subprocess
from pathlib import Path
from typing import NamedTuple, Self

NOW = 1_800_000_000


class Result(NamedTuple):
    outcome: str  # "none", a refusal's name, or an errno's
    cpu_ns: int
    data: bytes
    text: str

    def good(self) -> bytes:
        assert self.outcome == "none", self.text
        return self.data


class Driver:
    def __init__(self, *command: str | Path) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()
        assert not self.process.returncode, f"the driver ended with status {self.process.returncode}"

    def ask(self, word: str, *arguments: bytes) -> Result:
        assert self.process.stdin and self.process.stdout
        print(word, *(argument.hex() for argument in arguments), sep=",", file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, "the driver has ended"
        outcome, cpu_ns, data, text = line.rstrip("\n").split(",", 3)
        return Result(outcome, int(cpu_ns), bytes.fromhex(data), text)


class Verifier(Driver):
    def trust(self, signed_list: bytes) -> None:
        self.ask("trust", signed_list).good()

    def challenge(self, offer: bytes, now: int = NOW) -> Result:
        return self.ask("challenge", offer, now.to_bytes(8, "big"))

    def check(self, evidence: bytes, holder: bytes, now: int = NOW) -> Result:
        """Its data are the findings: the TPM's id, both measurements and the claims."""
        return self.ask("check", evidence, now.to_bytes(8, "big"), holder)


class Prover(Driver):
    """Its command ends with a TCTI."""

    def start(self) -> Result:
        result = self.ask("start")
        self.id, self.offer = result.data[:32], result.data[32:]
        return result

    def answer(self, challenge: bytes, claims: bytes) -> Result:
        return self.ask("answer", challenge, claims)
