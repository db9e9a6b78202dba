# SPDX-License-Identifier: GPL-2.0
"""The model on a host of a lab of real nodes. Its traffic needs no AF_HORNET socket."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lib import ktap
from model import descriptor
from model.layers import BODY_SIZE
from model.node import Node as Model

from .bare import udp_socket
from .node import PORT, Node


def visitor(host: Node, roles: int = 0) -> Model:
    """A model that knows all the lab's nodes. It is closed when the case ends."""
    model = ktap.use(Model(udp_socket(host, PORT if roles else 0), roles, host.name))
    model.learn(*descriptors(host).values())
    return model


def descriptors(node: Node) -> dict[str, descriptor.Descriptor]:
    """Those in the lab's folder, by nickname."""
    found = (descriptor.parse(descriptor.unarmour(path.read_text())) for path in Path(node.descriptors).glob("*.desc"))
    return {item.nickname: item for item in found}


def relink(model: Model, node: descriptor.Descriptor) -> None:
    """Get new keys for the link to `node`."""
    with model.lock:
        link = model.transport.link(node.node_id)
        model.transport.dial(link)
    ktap.wait_for(lambda: not link.attempt, "the handshake")


@contextmanager
def flooding(model: Model, path: list[descriptor.Descriptor]) -> Iterator[None]:
    """Keep data cells going along `path`, and setups and handshakes coming to its first relay."""
    *there, destination = path
    flow = model.connect(there, destination, there[::-1], 0, ktap.PATIENCE)
    start = flow.session.cell(flow.cut(b"")[0])[:-BODY_SIZE]
    setup = model.prepare(model.new_flow(0), there, destination, there[::-1])
    done = threading.Event()

    def flood() -> None:
        while not done.wait(0.002):
            with model.lock, suppress(OSError):
                for _ in range(32):
                    model.send(setup.first_hop, start + os.urandom(BODY_SIZE))
                model.send(setup.first_hop, setup.cell)
                link = model.transport.link(setup.first_hop)
                if not link.attempt:
                    model.transport.dial(link)

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
