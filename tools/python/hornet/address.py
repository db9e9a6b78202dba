# SPDX-License-Identifier: MIT
"""Addresses: ("NAME.anon", port), ("", port) for this node, and ("peer-HEX", 0) for an anonymous peer.

NAME is an identity, or a registered name, which hornetd looks up while the caller waits.
"""

import ctypes
import errno
import os
import socket
import struct

from ._native import libhornet
from .constants import (
    AF_HORNET,
    HORNET_ADDR_ANY,
    HORNET_ADDR_IDENTITY,
    HORNET_ADDR_LEN,
    HORNET_ADDR_PEER,
    HORNET_PROTO_ONION,
)

Address = tuple[str, int]

# struct sockaddr_hornet. The port is bytes, since it alone is big-endian.
SOCKADDR = struct.Struct(f"=H2sB3x{HORNET_ADDR_LEN}s")

_IDENTITY_STRLEN = 62
_PEER = "peer-"
_FAULTS = {
    -errno.EBADMSG: "has a wrong checksum; is it mistyped?",
    -errno.EPROTO: "needs a later version of libhornet",
}
_LOOKUP_FAULTS = {
    -errno.ENOENT: (socket.EAI_NONAME, "is not registered"),
    -errno.EAGAIN: (socket.EAI_AGAIN, "cannot be looked up now: too few authorities answer, or hornetd is busy"),
    -errno.ENETDOWN: (socket.EAI_AGAIN, "cannot be looked up: hornetd is not running"),
}


def family() -> int:
    """The family number in force."""
    number: int = libhornet.hornet_family()
    if number == -errno.EAFNOSUPPORT:
        raise OSError(-number, f"{os.strerror(-number)}: the hornet module is not loaded")
    if number < 0:
        raise OSError(-number, os.strerror(-number))
    return number


def parse_identity(name: str) -> bytes:
    """The public key in "NAME.anon". Raises ValueError if there is none."""
    key = ctypes.create_string_buffer(HORNET_ADDR_LEN)
    error = -errno.EINVAL if "\0" in name else libhornet.hornet_identity_parse(name.encode(errors="replace"), key)
    if error:
        raise ValueError(f"{name!r} {_FAULTS.get(error, 'is not a .anon name')}")
    return key.raw


def format_identity(key: bytes) -> str:
    """The "NAME.anon" of a public key."""
    if len(key) != HORNET_ADDR_LEN:
        raise ValueError(f"an identity has {HORNET_ADDR_LEN} bytes, not {len(key)}")
    name = ctypes.create_string_buffer(_IDENTITY_STRLEN)
    libhornet.hornet_identity_format(bytes(key), name)
    return name.value.decode()


def _look_up(name: str) -> bytes:
    key = ctypes.create_string_buffer(HORNET_ADDR_LEN)
    error = -errno.EINVAL if "\0" in name else libhornet.hornet_resolve(name.encode(errors="replace"), key)
    if error in _LOOKUP_FAULTS:
        code, why = _LOOKUP_FAULTS[error]
        raise socket.gaierror(code, f"{name!r} {why}")
    if error == -errno.EINVAL or error in _FAULTS:
        return parse_identity(name)
    if error:
        raise OSError(-error, os.strerror(-error))
    return key.raw


def may_wait(host: str) -> bool:
    """Whether an address with this host may have to be looked up."""
    return "." in host and len(host) < _IDENTITY_STRLEN - 1


def _parse_host(host: str) -> tuple[int, bytes]:
    if host in ("", "*"):
        return HORNET_ADDR_ANY, bytes(HORNET_ADDR_LEN)
    # A registered name may start as a handle does.
    if "." in host or not host.startswith(_PEER):
        return HORNET_ADDR_IDENTITY, _look_up(host)
    digits = host.removeprefix(_PEER)
    if len(digits) != 2 * HORNET_ADDR_LEN or digits.strip("0123456789abcdefABCDEF"):
        raise ValueError(f"{host!r} is not a peer's handle")
    return HORNET_ADDR_PEER, bytes.fromhex(digits)


def pack_address(address: Address, number: int = AF_HORNET) -> bytes:
    """A struct sockaddr_hornet for the family `number`. Raises what socket.socket does for a bad IP address."""
    match address:
        case (str(host), int(port)):
            if not 0 <= port <= 0xFFFF:
                raise OverflowError("port must be 0-65535")
        case _:
            raise TypeError(f"a HORNET address is a (host, port) pair, not {address!r}")
    try:
        kind, key = _parse_host(host)
    except ValueError as error:
        raise socket.gaierror(socket.EAI_NONAME, str(error)) from None
    return SOCKADDR.pack(number, port.to_bytes(2, "big"), kind, key)


def unpack_address(raw: bytes) -> Address:
    """The address in a struct sockaddr_hornet."""
    _, port_bytes, kind, key = SOCKADDR.unpack(raw)
    port = int.from_bytes(port_bytes, "big")
    if kind == HORNET_ADDR_ANY:
        return "", port
    if kind == HORNET_ADDR_IDENTITY:
        return format_identity(key), port
    if kind == HORNET_ADDR_PEER:
        return _PEER + key.hex(), port
    raise ValueError(f"unknown kind of address: {kind}")


def getaddrinfo(
    host: str | None, port: int | str | None, type: int = 0, proto: int = 0
) -> list[tuple[int, int, int, str, Address]]:
    """As socket.getaddrinfo(), for .anon names. It never asks DNS, and gives the identity for a registered name.

    There is one result. It is for datagrams unless `type` or `proto` asks for a stream.
    """
    if host is None and port is None:
        raise socket.gaierror(socket.EAI_NONAME, "a host or a port is needed")
    if type == socket.SOCK_STREAM or (not type and proto == socket.IPPROTO_TCP):
        kind, alias, services = socket.SOCK_STREAM, socket.IPPROTO_TCP, "tcp"
    else:
        kind, alias, services = socket.SOCK_DGRAM, socket.IPPROTO_UDP, "udp"
    if type not in (0, kind) or proto not in (HORNET_PROTO_ONION, alias):
        raise socket.gaierror(socket.EAI_SOCKTYPE, "the socket type is not supported")
    if isinstance(port, str):
        try:
            port = int(port) if port.isdecimal() else socket.getservbyname(port, services)
        except OSError:
            raise socket.gaierror(socket.EAI_SERVICE, f"there is no service called {port!r}") from None
    address = unpack_address(pack_address((host or "", port or 0)))
    try:
        number = family()
    except OSError:
        number = AF_HORNET
    return [(number, kind, HORNET_PROTO_ONION, "", address)]
