# SPDX-License-Identifier: MIT
"""Streams for asyncio. Other keywords, such as ssl, go to the asyncio function of the same name.

reader, writer = await hornet.aio.open_connection(name, 7)
"""

import asyncio
import errno
import socket as stdlib
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from . import address as addresses
from .address import Address
from .sockets import socket
from .streams import closed_on_failure, new_stream

__all__ = ["create_connection", "create_server", "getaddrinfo", "open_connection", "sock_connect", "start_server"]

_Protocol = TypeVar("_Protocol", bound=asyncio.BaseProtocol)


async def getaddrinfo(
    host: str | None, port: int | str | None, type: int = 0, proto: int = 0
) -> list[tuple[int, int, int, str, Address]]:
    """As hornet.getaddrinfo(), while the loop goes on."""
    if not host or not addresses.may_wait(host):
        return addresses.getaddrinfo(host, port, type, proto)
    answer: Future[list[tuple[int, int, int, str, Address]]] = Future()

    def ask() -> None:
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(addresses.getaddrinfo(host, port, type, proto))
            except Exception as error:  # noqa: BLE001
                answer.set_exception(error)

    # Unlike the executor's threads, a new one is in the caller's network namespace, and holds up no exit.
    threading.Thread(target=ask, daemon=True).start()
    return await asyncio.wrap_future(answer)


async def _resolved(address: Address) -> Address:
    match address:
        case (str(host), int(port)) if addresses.may_wait(host):
            return (await getaddrinfo(host, port))[0][-1]
    return address


async def sock_connect(sock: socket, address: Address) -> None:
    """As loop.sock_connect(), which loses the reason for a failure, and in some versions shows the name to DNS."""
    if sock.gettimeout() != 0:
        raise ValueError("the socket must be non-blocking")
    address = await _resolved(address)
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


class _Listener(socket):
    """Closes its server once the node has stopped. asyncio would log the error and try again for ever."""

    server: asyncio.Server | None = None

    def accept(self) -> tuple[socket, Address]:
        try:
            return super().accept()
        except OSError as error:
            if error.errno == errno.ENETDOWN and self.server:
                asyncio.get_running_loop().call_soon(self.server.close)
            raise


async def _serve(
    start: Callable[..., Awaitable[asyncio.Server]], handler: object, address: Address, reuse_port: bool, **options: Any
) -> asyncio.Server:
    address = await _resolved(address)
    sock = _Listener(stdlib.SOCK_STREAM)
    with closed_on_failure(sock):
        _prepare(sock)
        if reuse_port:
            sock.setsockopt(stdlib.SOL_SOCKET, stdlib.SO_REUSEPORT, 1)
        sock.bind(address)
        sock.server = await start(handler, sock=sock, **options)
    return sock.server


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
    start = asyncio.get_running_loop().create_server
    return await _serve(start, protocol_factory, (host or "", port), reuse_port, **options)


async def start_server(
    client_connected_cb: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None] | None],
    host: str | None = None,
    port: int = 0,
    *,
    reuse_port: bool = False,
    **options: Any,
) -> asyncio.Server:
    """As asyncio.start_server()."""
    return await _serve(asyncio.start_server, client_connected_cb, (host or "", port), reuse_port, **options)
