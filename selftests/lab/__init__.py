# SPDX-License-Identifier: GPL-2.0
"""Networks of namespaces, with HORNET nodes in them."""

from .capture import Capture, Packet
from .namespace import CommandError, Namespace
from .network import Lab
from .node import PORT, Node
from .topologies import TOPOLOGIES, line3, star

__all__ = ["PORT", "TOPOLOGIES", "Capture", "CommandError", "Lab", "Namespace", "Node", "Packet", "line3", "star"]
