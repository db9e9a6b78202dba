# SPDX-License-Identifier: GPL-2.0
"""Gives the nodes of a network TPMs, which have booted pretend images."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lab import Node, authority
from lab.tpm import Maker, Tpm, measure

from lib import ktap
from lib.nodes import warnings

GOOD = "good image"


class Vendor:
    """A maker of TPMs, and those that it has made."""

    def __init__(self, stack: ExitStack, name: str) -> None:
        self._stack = stack
        self.maker = stack.enter_context(Maker(name))
        self.tpms: dict[str, Tpm] = {}

    def equip(self, node: Node, image: str = GOOD) -> None:
        tpm = self.tpms[node.name] = self._stack.enter_context(Tpm(self.maker))
        tpm.boot(image)
        plug(node, tpm)


@contextmanager
def vendor(name: str = "Lab") -> Iterator[Vendor]:
    with ExitStack() as stack:
        yield Vendor(stack, name)


def shop() -> Iterator[Vendor]:
    """A fixture."""
    with vendor() as made:
        yield made


def plug(node: Node, tpm: Tpm | None) -> None:
    node.configure("node", tpm=tpm.tcti if tpm else None)
    node.restart()


def trust(founder: Node, *words: object) -> Any:
    return founder.json("attest", "trust", *words)


def trust_good_image(founder: Node, maker: Maker) -> None:
    trust(founder, "add", "maker", maker.root)
    trust(founder, "add", "image", measure(GOOD).image, "name", "good")


def marked(node: Node) -> set[str]:
    return {relay["nickname"] for relay in node.json("directory", "relays") if relay["attested"]}


def wait_for_marks(node: Node, names: Collection[str]) -> None:
    authority.wait_for_consensus(node, lambda node: marked(node) == set(names), f"as attested {sorted(names)}")


def relay_status(host: Node, relay: Node) -> dict[str, Any]:
    """What an authority says of it."""
    [entry] = [entry for entry in authority.status(host)["relays"] if entry["nickname"] == relay.name]
    return dict(entry)


def hearings(node: Node) -> list[dict[str, Any]]:
    """What the node says of each authority that it proves itself to, once its TPM is ready."""
    ktap.wait_for(lambda: "still making" not in node.cli("attest", check=False).stderr, f"{node.name}'s TPM")
    return list(node.json("attest")["authorities"])


def wait_for_warning(node: Node, words: str, code: str = "unattested") -> None:
    ktap.wait_for(lambda: words in warnings(node).get(code, ""), f"{node.name} to warn of {words}", pause=0.2)


def wait_for_refusal(node: Node, name: str) -> None:
    wait_for_warning(node, f" {name}: ")
