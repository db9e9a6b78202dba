# SPDX-License-Identifier: GPL-2.0
"""A network of real nodes and models. The real client's guard is a model, which therefore sees its every cell.

    client    relay1    relay2    server    guard (model)    far (model)
       +---------+---------+-- router --+--------+--------------+
"""

import socket
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import hornet
from lib import ktap
from model import descriptor
from model.names import identity_text
from model.node import Node as Model

from .bare import tcp_socket, udp_socket
from .network import Lab
from .node import PORT
from .visitor import descriptors

ROLES = {"client": "client", "relay1": "relay", "relay2": "relay", "server": "server"}


class Mixed:
    """descriptors has those of the real nodes and of the models, by nickname. extra_roles are the models'."""

    def __init__(self, extra_roles: int = 0) -> None:
        self._cleanup = ExitStack()
        with self._cleanup:
            self.lab = self._cleanup.enter_context(Lab(*ROLES, "guard", "far"))
            for name, role in ROLES.items():
                self.lab[name].init(role)
            self.lab["client"].configure("client", guards="guard")
            self.guard = self.model("guard", descriptor.RELAY | extra_roles, PORT)
            self.far = self.model("far", descriptor.SERVER | extra_roles, PORT)
            self.publish(self.guard)
            self.publish(self.far)
            self.lab.start()
            self.descriptors = descriptors(self.lab["client"])
            self.guard.learn(*self.descriptors.values())
            self.far.learn(*self.descriptors.values())
            self._cleanup = self._cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def model(self, host: str = "far", roles: int = 0, port: int = 0) -> Model:
        node = self.lab[host]
        return self._cleanup.enter_context(Model(udp_socket(node, port), roles, host, lambda: tcp_socket(node)))

    def publish(self, model: Model) -> None:
        path = Path(self.lab.descriptors, model.descriptor.node_id.hex())
        path.write_text(model.descriptor_text())
        path.chmod(0o644)
        path.rename(path.with_suffix(".desc"))

    def path(self, *names: str) -> list[descriptor.Descriptor]:
        return [self.descriptors[name] for name in names]

    def client(self, destination: str, port: int, *relays: str, kind: int = socket.SOCK_DGRAM) -> hornet.socket:
        """A real socket, connected by way of the guard and then these relays."""
        with self.lab["client"].enter():
            sock = hornet.socket(kind)
        sock.settimeout(ktap.PATIENCE)
        sock.set_path(identity_text(item.identity) for item in self.path("guard", *relays))
        sock.connect((identity_text(self.descriptors[destination].identity), port))
        return sock


def net() -> Iterator[Mixed]:
    """A fixture."""
    with Mixed() as network:
        yield network


def source(net: Mixed) -> Iterator[Model]:
    """A fixture: one more model, which has no role."""
    yield net.model()
