# SPDX-License-Identifier: MIT
"""A struct msghdr, together with the memory that it points to."""

import ctypes
import socket
import struct
from collections.abc import Iterable

from ._native import iovec, msghdr

Ancillary = tuple[int, int, bytes]

_CMSGHDR = struct.Struct("@Nii")


def pack_control(items: Iterable[Ancillary]) -> bytearray:
    control = bytearray()
    for level, kind, data in items:
        value = memoryview(data).tobytes()
        header = _CMSGHDR.pack(socket.CMSG_LEN(len(value)), level, kind).ljust(socket.CMSG_LEN(0), b"\0")
        control += (header + value).ljust(socket.CMSG_SPACE(len(value)), b"\0")
    return control


def unpack_control(control: bytes) -> list[Ancillary]:
    items = []
    while len(control) >= socket.CMSG_LEN(0):
        length, level, kind = _CMSGHDR.unpack_from(control)
        data = control[socket.CMSG_LEN(0) : length]
        items.append((level, kind, data))
        control = control[socket.CMSG_SPACE(len(data)) :]
    return items


class Message:
    """All the buffers must be writable, since ctypes takes the address of no others."""

    def __init__(self, name: bytearray, buffers: Iterable[memoryview], control: bytearray) -> None:
        self._pinned: list[ctypes.Array[ctypes.c_char]] = []
        parts = [iovec(*self._pin(buffer)) for buffer in buffers]
        vector = (iovec * len(parts))(*parts)
        self.header = msghdr(*self._pin(memoryview(name)), vector, len(parts), *self._pin(memoryview(control)))

    def _pin(self, buffer: memoryview) -> tuple[int | None, int]:
        if not buffer.nbytes:
            return None, 0
        self._pinned.append((ctypes.c_char * buffer.nbytes).from_buffer(buffer))
        return ctypes.addressof(self._pinned[-1]), buffer.nbytes
