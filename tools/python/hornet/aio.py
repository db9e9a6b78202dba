# SPDX-License-Identifier: MIT
"""Streams for asyncio. Other keywords, such as ssl, go to the asyncio function of the same name.

reader, writer = await hornet.aio.open_connection(name, 7)
"""

import asyncio
import socket as stdlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

from .address import Address
from .sockets import socket
from .streams import new_stream

__all__ = ["create_connection", "create_server", "open_connection", "sock_connect", "start_server"]

_Protocol = TypeVar("_Protocol", bound=asyncio.BaseProtocol)


async def sock_connect(sock: socket, address: Address) -> None:
    """As loop.sock_connect(), which loses the reason for a failure, and in some versions shows the name to DNS."""
    if sock.gettimeout() != 0:
        raise ValueError("the socket must be non-blocking")
    try:
        sock.connect(address)
    except BlockingIOError:
        pass
    else:
        return
    loop, writable, descriptor = asyncio.get_running_loop(), asyncio.Event(), sock.fileno()
    loop.add_writer(descriptor, writable.set)
    try:
        await writable.wait()
    finally:
        loop.remove_writer(descriptor)
    sock.check_error()


def _prepare(sock: socket) -> None:
    sock.setblocking(False)
    # asyncio does this only for the families that it knows. Accepted sockets inherit it.
    sock.setsockopt(stdlib.IPPROTO_TCP, stdlib.TCP_NODELAY, 1)


@asynccontextmanager
async def _connected(
    address: Address, path_length: int, path: Iterable[str], options: dict[str, Any]
) -> AsyncIterator[dict[str, Any]]:
    """Yields the keywords for asyncio."""
    if options.get("ssl") and options.get("server_hostname") is None:
        options = {**options, "server_hostname": address[0]}
    with new_stream(path_length, path) as sock:
        _prepare(sock)
        await sock_connect(sock, address)
        yield {**options, "sock": sock}


@contextmanager
def _bound(address: Address, reuse_port: bool) -> Iterator[socket]:
    with new_stream() as sock:
        _prepare(sock)
        if reuse_port:
            sock.setsockopt(stdlib.SOL_SOCKET, stdlib.SO_REUSEPORT, 1)
        sock.bind(address)
        yield sock


async def create_connection(
    protocol_factory: Callable[[], _Protocol],
    host: str,
    port: int,
    *,
    path_length: int = 0,
    path: Iterable[str] = (),
    **options: Any,
) -> tuple[asyncio.Transport, _Protocol]:
    """As loop.create_connection()."""
    async with _connected((host, port), path_length, path, options) as keywords:
        return await asyncio.get_running_loop().create_connection(protocol_factory, **keywords)


async def open_connection(
    host: str, port: int, *, path_length: int = 0, path: Iterable[str] = (), **options: Any
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """As asyncio.open_connection()."""
    async with _connected((host, port), path_length, path, options) as keywords:
        return await asyncio.open_connection(**keywords)


async def create_server(
    protocol_factory: Callable[[], asyncio.BaseProtocol],
    host: str | None = None,
    port: int = 0,
    *,
    reuse_port: bool = False,
    **options: Any,
) -> asyncio.Server:
    """As loop.create_server()."""
    with _bound((host or "", port), reuse_port) as sock:
        return await asyncio.get_running_loop().create_server(protocol_factory, sock=sock, **options)


async def start_server(
    client_connected_cb: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None] | None],
    host: str | None = None,
    port: int = 0,
    *,
    reuse_port: bool = False,
    **options: Any,
) -> asyncio.Server:
    """As asyncio.start_server()."""
    with _bound((host or "", port), reuse_port) as sock:
        return await asyncio.start_server(client_connected_cb, sock=sock, **options)
