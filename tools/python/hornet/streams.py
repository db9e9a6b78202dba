# SPDX-License-Identifier: MIT
"""Stream sockets that are ready for use, as the standard module's functions of the same names make them."""

import socket as stdlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import EllipsisType

from .address import Address
from .sockets import socket


@contextmanager
def closed_on_failure(sock: socket) -> Iterator[None]:
    try:
        yield
    except BaseException:
        sock.close()
        raise


@contextmanager
def new_stream(path_length: int = 0, path: Iterable[str] = ()) -> Iterator[socket]:
    """A stream socket, which is closed only if the block fails."""
    sock = socket(stdlib.SOCK_STREAM)
    with closed_on_failure(sock):
        sock.set_path_length(path_length)
        sock.set_path(path)
        yield sock


def create_connection(
    address: Address, timeout: float | None | EllipsisType = ..., *, path_length: int = 0, path: Iterable[str] = ()
) -> socket:
    """Connect to `address`. The socket keeps `timeout`, which by default is socket.getdefaulttimeout()."""
    with new_stream(path_length, path) as sock:
        if not isinstance(timeout, EllipsisType):
            sock.settimeout(timeout)
        sock.connect(address)
        return sock


def create_server(address: Address, *, backlog: int | None = None, reuse_port: bool = False) -> socket:
    """Listen at `address`, such as ("", 80). Port 0 picks a free one."""
    with new_stream() as sock:
        if reuse_port:
            sock.setsockopt(stdlib.SOL_SOCKET, stdlib.SO_REUSEPORT, 1)
        sock.bind(address)
        if backlog is None:
            sock.listen()
        else:
            sock.listen(backlog)
        return sock
