# SPDX-License-Identifier: MIT
"""A socket.socket that understands HORNET addresses."""

from __future__ import annotations

import ctypes
import errno
import os
import select
import socket as stdlib
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from ._message import Ancillary, Message, pack_control, unpack_control
from ._native import check, libc, libhornet
from .address import SOCKADDR, Address, family, format_identity, pack_address, parse_identity, unpack_address
from .constants import (
    HORNET_ADDR_LEN,
    HORNET_MAX_RELAYS,
    HORNET_OTA_CERTIFIED,
    HORNET_OTA_ERRORS,
    HORNET_OTA_PAD,
    HORNET_OTA_PER_FLOW,
    HORNET_PATH,
    HORNET_PATH_LENGTH,
    HORNET_PATHS,
    HORNET_PROTO_ONION,
    HORNET_PROTO_OTA,
    HORNET_REASON,
    HORNET_REUSEPORT,
    REASON_ERRNO,
    SOL_HORNET,
    Reason,
)

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_T = TypeVar("_T")


def reason_text(reason: int) -> str:
    """A value of HORNET_REASON in words."""
    text: bytes = libhornet.hornet_reason_text(reason)
    return text.decode()


def reason_of(error: BaseException) -> Reason:
    """Why a socket's method raised `error`, or Reason.NONE if its errno says it all."""
    return Reason(getattr(error, "reason", Reason.NONE))


def _option(level: int, name: int) -> tuple[int, int]:
    # Some kernels refuse SO_REUSEPORT outside IP before the module sees it.
    if (level, name) == (stdlib.SOL_SOCKET, stdlib.SO_REUSEPORT):
        return SOL_HORNET, HORNET_REUSEPORT
    return level, name


class socket(stdlib.socket):
    """An AF_HORNET socket.

    The standard class does everything that involves no address. When a flow or a stream fails, the OSError has the
    reason in its text, and reason_of() gives it as a number.
    """

    __slots__ = ()

    def __init__(
        self, type: int = stdlib.SOCK_DGRAM, proto: int = HORNET_PROTO_ONION, fileno: int | None = None
    ) -> None:
        if fileno is None:
            super().__init__(family(), type, proto)
        else:
            super().__init__(fileno=fileno)

    def dup(self) -> socket:
        copy = socket(fileno=os.dup(self.fileno()))
        copy.settimeout(self.gettimeout())
        return copy

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # The option keeps the last failure's reason, which may have nothing to do with this error.
            unexplained = error.errno in REASON_ERRNO.values() and "reason" not in vars(error)
            if unexplained and REASON_ERRNO.get(reason := self.reason()) == error.errno:
                error.strerror = f"{error.strerror}: {reason_text(reason)}"
                vars(error)["reason"] = Reason(reason)
            raise

    def _wait(self, event: int, deadline: float | None) -> None:
        poller = select.poll()
        poller.register(self, event)
        left = None if deadline is None else (deadline - time.monotonic()) * 1000
        if (left is not None and left <= 0) or not poller.poll(left):
            raise TimeoutError("timed out")

    def _retry(self, attempt: Callable[[], _T], event: int) -> _T:
        """With a timeout, the standard class has made the descriptor non-blocking and leaves the waiting to us."""
        timeout = self.gettimeout()
        deadline = time.monotonic() + (timeout or 0)
        with self._explained():
            while True:
                try:
                    return attempt()
                except InterruptedError:
                    continue
                except BlockingIOError:
                    if not timeout:
                        raise
                self._wait(event, deadline)

    def _transfer(self, call: Callable[..., int], message: Message, flags: int, event: int) -> int:
        return self._retry(lambda: check(call(self.fileno(), message.header, flags)), event)

    def _name(self, call: Callable[..., int]) -> Address:
        raw = ctypes.create_string_buffer(SOCKADDR.size)
        check(call(self.fileno(), raw, ctypes.c_uint32(SOCKADDR.size)))
        return unpack_address(raw.raw)

    def getsockname(self) -> Address:
        return self._name(libc.getsockname)

    def getpeername(self) -> Address:
        return self._name(libc.getpeername)

    def bind(self, address: Any, /) -> None:
        with self._explained():
            check(libc.bind(self.fileno(), pack_address(address, self.family), SOCKADDR.size))

    def listen(self, *backlog: int) -> None:
        with self._explained():
            super().listen(*backlog)

    def accept(self) -> tuple[socket, Address]:
        raw = ctypes.create_string_buffer(SOCKADDR.size)

        def attempt() -> int:
            return check(libc.accept4(self.fileno(), raw, ctypes.c_uint32(SOCKADDR.size), stdlib.SOCK_CLOEXEC))

        return socket(fileno=self._retry(attempt, select.POLLIN)), unpack_address(raw.raw)

    def _connect(self, address: Any) -> int:
        """Return an errno, or 0."""
        timeout = self.gettimeout()
        failed = libc.connect(self.fileno(), pack_address(address, self.family), SOCKADDR.size)
        code = ctypes.get_errno() if failed else 0
        # A signal ends the call, and the connection goes on being made.
        if (code == errno.EINPROGRESS and timeout) or (code == errno.EINTR and timeout != 0):
            self._wait(select.POLLOUT, None if timeout is None else time.monotonic() + timeout)
            return super().getsockopt(stdlib.SOL_SOCKET, stdlib.SO_ERROR)
        return code

    def _raise(self, code: int) -> None:
        if code:
            with self._explained():
                raise OSError(code, os.strerror(code))

    def connect(self, address: Any, /) -> None:
        """A stream waits until the destination has accepted it. A datagram socket only starts its setup."""
        self._raise(self._connect(address))

    def connect_ex(self, address: Any, /) -> int:
        try:
            return self._connect(address)
        except TimeoutError:
            return errno.EAGAIN

    def check_error(self) -> None:
        """Raise what SO_ERROR holds, if anything: the outcome of a non-blocking connect, for one."""
        self._raise(super().getsockopt(stdlib.SOL_SOCKET, stdlib.SO_ERROR))

    def disconnect(self) -> None:
        """Connect to AF_UNSPEC."""
        check(libc.connect(self.fileno(), pack_address(("", 0), stdlib.AF_UNSPEC), SOCKADDR.size))

    def send(self, data: ReadableBuffer, flags: int = 0, /) -> int:
        with self._explained():
            return super().send(data, flags)

    def sendall(self, data: ReadableBuffer, flags: int = 0, /) -> None:
        with self._explained():
            super().sendall(data, flags)

    def sendfile(self, file: Any, offset: int = 0, count: int | None = None) -> int:
        with self._explained():
            return super().sendfile(file, offset, count)

    def sendto(self, data: ReadableBuffer, flags_or_address: Any, address: Any = None, /) -> int:
        if address is None:
            return self.sendmsg([data], (), 0, flags_or_address)
        return self.sendmsg([data], (), flags_or_address, address)

    def sendmsg(
        self, buffers: Iterable[ReadableBuffer], ancdata: Iterable[Any] = (), flags: int = 0, address: Any = None, /
    ) -> int:
        if address is None and self.type == stdlib.SOCK_STREAM:
            # No copy: asyncio offers its whole backlog at each call.
            with self._explained():
                return super().sendmsg(buffers, ancdata, flags)
        name = bytearray(b"" if address is None else pack_address(address, self.family))
        message = Message(name, [memoryview(bytearray().join(buffers))], pack_control(ancdata))
        return self._transfer(libc.sendmsg, message, flags, select.POLLOUT)

    def recv(self, bufsize: int, flags: int = 0, /) -> bytes:
        with self._explained():
            return super().recv(bufsize, flags)

    def recv_into(self, buffer: WriteableBuffer, nbytes: int = 0, flags: int = 0) -> int:
        with self._explained():
            return super().recv_into(buffer, nbytes, flags)

    def recvfrom(self, bufsize: int, flags: int = 0, /) -> tuple[bytes, Any]:
        data, _, _, address = self.recvmsg(bufsize, 0, flags)
        return data, address

    def recvfrom_into(self, buffer: WriteableBuffer, nbytes: int = 0, flags: int = 0) -> tuple[int, Any]:
        view = memoryview(buffer).cast("B")
        if not 0 <= nbytes <= len(view):
            raise ValueError("nbytes is negative, or greater than the length of the buffer")
        size, _, _, address = self.recvmsg_into([view[: nbytes or None]], 0, flags)
        return size, address

    def recvmsg(self, bufsize: int, ancbufsize: int = 0, flags: int = 0, /) -> tuple[bytes, list[Ancillary], int, Any]:
        buffer = memoryview(bytearray(bufsize))
        size, ancdata, flags, address = self.recvmsg_into([buffer], ancbufsize, flags)
        return buffer[:size].tobytes(), ancdata, flags, address

    def recvmsg_into(
        self, buffers: Iterable[WriteableBuffer], ancbufsize: int = 0, flags: int = 0, /
    ) -> tuple[int, list[Ancillary], int, Any]:
        name, control = bytearray(SOCKADDR.size), bytearray(ancbufsize)
        message = Message(name, map(memoryview, buffers), control)
        size = self._transfer(libc.recvmsg, message, flags, select.POLLIN)
        header = message.header
        # A stream names no sender. Nor does the end of input, after shutdown().
        address = unpack_address(bytes(name)) if header.namelen else None
        return size, unpack_control(bytes(control[: header.controllen])), header.flags, address

    def setsockopt(self, level: int, name: int, /, *value: Any) -> None:
        super().setsockopt(*_option(level, name), *value)

    def getsockopt(self, level: int, name: int, /, *size: int) -> Any:
        return super().getsockopt(*_option(level, name), *size)

    def reason(self) -> int:
        """Why the last failure happened: a Reason, unless the kernel is newer than this package."""
        return super().getsockopt(SOL_HORNET, HORNET_REASON)

    def set_path_length(self, relays: int) -> None:
        """Use this many relays each way, or with 0 the node's default."""
        super().setsockopt(SOL_HORNET, HORNET_PATH_LENGTH, relays)

    def get_path_length(self) -> int:
        return super().getsockopt(SOL_HORNET, HORNET_PATH_LENGTH)

    def set_paths(self, mode: int) -> None:
        """For datagrams: HORNET_PATHS_SINGLE, HORNET_PATHS_POOL or HORNET_PATHS_PACKET."""
        super().setsockopt(SOL_HORNET, HORNET_PATHS, mode)

    def get_paths(self) -> int:
        return super().getsockopt(SOL_HORNET, HORNET_PATHS)

    def set_path(self, relays: Iterable[str]) -> None:
        """Use these relays, by their .anon names, and the same in reverse for the way back. [] undoes it."""
        super().setsockopt(SOL_HORNET, HORNET_PATH, b"".join(map(parse_identity, relays)))

    def get_path(self) -> list[str]:
        keys = super().getsockopt(SOL_HORNET, HORNET_PATH, HORNET_MAX_RELAYS * HORNET_ADDR_LEN)
        return [format_identity(keys[at : at + HORNET_ADDR_LEN]) for at in range(0, len(keys), HORNET_ADDR_LEN)]


def ota_socket(*, per_flow: bool = False, pad: bool = False, certified: bool = False, errors: bool = False) -> socket:
    """A datagram socket with one-time addresses. Each keyword is the option HORNET_OTA_* of its name."""
    sock = socket(proto=HORNET_PROTO_OTA)
    options = {HORNET_OTA_PER_FLOW: per_flow, HORNET_OTA_PAD: pad, HORNET_OTA_CERTIFIED: certified,
               HORNET_OTA_ERRORS: errors}
    try:
        for name, value in options.items():
            sock.setsockopt(SOL_HORNET, name, value)
    except BaseException:
        sock.close()
        raise
    return sock
