# SPDX-License-Identifier: MIT
"""TLS over blocking streams. asyncio needs none of this.

context = hornet.tls.adapt(ssl.create_default_context())
stream = context.wrap_socket(hornet.create_connection((name, 443)), server_hostname=name)
"""

import socket as stdlib
import ssl
from typing import Any

from .sockets import socket

__all__ = ["SSLSocket", "adapt"]


class _Wrapped(socket):
    """Takes the arguments with which the ssl module adopts a descriptor."""

    __slots__ = ()

    def __init__(self, family: int, type: int, proto: int, fileno: int) -> None:
        super().__init__(type, proto, fileno)


class SSLSocket(ssl.SSLSocket, _Wrapped):  # type: ignore[misc]
    """An ssl.SSLSocket that understands HORNET addresses. SSLContext.wrap_socket() makes them."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        # The context may serve other sockets too.
        if keywords.get("family") in (stdlib.AF_INET, stdlib.AF_INET6, stdlib.AF_UNIX):
            return ssl.SSLSocket.__new__(ssl.SSLSocket, *arguments, **keywords)
        return super().__new__(cls, *arguments, **keywords)


def adapt(context: ssl.SSLContext) -> ssl.SSLContext:
    """Let `context` wrap HORNET sockets as well as IP and Unix ones, and return it."""
    if not issubclass(context.sslsocket_class, SSLSocket):
        context.sslsocket_class = SSLSocket
    return context
