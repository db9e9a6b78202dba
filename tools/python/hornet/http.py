# SPDX-License-Identifier: MIT
"""http.client and http.server over streams. Their own classes would show names to DNS."""

import errno
import http.client
import http.server
import socket as stdlib
import socketserver
import ssl
from collections.abc import Callable, Iterable
from typing import Any

from .address import Address
from .sockets import socket
from .streams import create_connection
from .tls import adapt

__all__ = ["HTTPConnection", "HTTPSConnection", "HTTPServer", "ThreadingHTTPServer"]


class HTTPConnection(http.client.HTTPConnection):
    """`host` is "NAME.anon" or "NAME.anon:PORT"."""

    def __init__(
        self, host: str, port: int | None = None, *, path_length: int = 0, path: Iterable[str] = (), **options: Any
    ) -> None:
        super().__init__(host, port, **options)
        self._path_length, self._path = path_length, list(path)
        # The standard connect() dials through this, and then sees to tunnels and TLS.
        self._create_connection = self._dial

    def _dial(self, address: Address, timeout: object, source_address: object) -> socket:
        if source_address:
            raise ValueError("a HORNET client has no source address")
        # Anything else is the standard module's mark for "the default".
        limit = timeout if timeout is None or isinstance(timeout, int | float) else stdlib.getdefaulttimeout()
        return create_connection(address, limit, path_length=self._path_length, path=self._path)


class HTTPSConnection(HTTPConnection, http.client.HTTPSConnection):
    def __init__(
        self, host: str, port: int | None = None, *, context: ssl.SSLContext | None = None, **options: Any
    ) -> None:
        super().__init__(host, port, context=adapt(context or ssl.create_default_context()), **options)


class HTTPServer(http.server.HTTPServer):
    """With a `context`, it speaks HTTPS. Once the node has stopped, serving raises ENETDOWN."""

    _down: OSError | None = None

    def __init__(
        self,
        server_address: Address,
        RequestHandlerClass: Callable[..., socketserver.BaseRequestHandler],
        bind_and_activate: bool = True,
        *,
        context: ssl.SSLContext | None = None,
    ) -> None:
        # TCPServer's own would open an IP socket.
        socketserver.BaseServer.__init__(self, server_address, RequestHandlerClass)
        self.socket = socket(stdlib.SOCK_STREAM)
        self.address_family = self.socket.family
        self._context = context and adapt(context)
        if bind_and_activate:
            try:
                self.server_bind()
                self.server_activate()
            except BaseException:
                self.server_close()
                raise

    def server_bind(self) -> None:
        if getattr(self, "allow_reuse_port", False):
            self.socket.setsockopt(stdlib.SOL_SOCKET, stdlib.SO_REUSEPORT, 1)
        self.socket.bind(self.server_address)
        self.server_name, self.server_port = self.server_address = self.socket.getsockname()

    def get_request(self) -> tuple[stdlib.socket, Any]:
        try:
            sock, peer = self.socket.accept()
        except OSError as error:
            # The standard loop ignores every error here, and this one lasts.
            if error.errno == errno.ENETDOWN:
                self._down = error
            raise
        if self._context:
            # The handler's first read shakes hands, so that a silent client holds up no other thread.
            sock = self._context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return sock, peer

    def service_actions(self) -> None:
        super().service_actions()
        if self._down:
            raise self._down

    def handle_request(self) -> None:
        super().handle_request()
        if self._down:
            raise self._down


class ThreadingHTTPServer(socketserver.ThreadingMixIn, HTTPServer):
    daemon_threads = True
