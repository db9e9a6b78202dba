# SPDX-License-Identifier: MIT
"""AF_HORNET sockets, whose addresses Python's own socket class refuses.

with hornet.socket() as sock:
    sock.connect((name, 7))
    sock.send(b"hello")
    print(sock.recv(hornet.HORNET_MAX_MESSAGE))

with hornet.create_connection((name, 7)) as stream:
    stream.sendall(b"hello")

hornet.ota_socket() makes a datagram socket with one-time addresses.
hornet.aio has streams for asyncio, hornet.tls has TLS, and hornet.http has HTTP.
"""

from .address import Address, family, format_identity, getaddrinfo, pack_address, parse_identity, unpack_address
from .constants import (
    AF_HORNET,
    HORNET_ADDR_ANY,
    HORNET_ADDR_IDENTITY,
    HORNET_ADDR_LEN,
    HORNET_ADDR_PEER,
    HORNET_MAX_MESSAGE,
    HORNET_MAX_RELAYS,
    HORNET_OTA_CERTIFIED,
    HORNET_OTA_ERRORS,
    HORNET_OTA_PAD,
    HORNET_OTA_PER_FLOW,
    HORNET_PATH,
    HORNET_PATH_LENGTH,
    HORNET_PATHS,
    HORNET_PATHS_PACKET,
    HORNET_PATHS_POOL,
    HORNET_PATHS_SINGLE,
    HORNET_PING,
    HORNET_PROTO_CORE,
    HORNET_PROTO_ONION,
    HORNET_PROTO_OTA,
    HORNET_REASON,
    HORNET_REUSEPORT,
    SOL_HORNET,
    Reason,
)
from .sockets import ota_socket, reason_of, reason_text, socket
from .streams import create_connection, create_server

__all__ = [
    "AF_HORNET",
    "HORNET_ADDR_ANY",
    "HORNET_ADDR_IDENTITY",
    "HORNET_ADDR_LEN",
    "HORNET_ADDR_PEER",
    "HORNET_MAX_MESSAGE",
    "HORNET_MAX_RELAYS",
    "HORNET_OTA_CERTIFIED",
    "HORNET_OTA_ERRORS",
    "HORNET_OTA_PAD",
    "HORNET_OTA_PER_FLOW",
    "HORNET_PATH",
    "HORNET_PATHS",
    "HORNET_PATHS_PACKET",
    "HORNET_PATHS_POOL",
    "HORNET_PATHS_SINGLE",
    "HORNET_PATH_LENGTH",
    "HORNET_PING",
    "HORNET_PROTO_CORE",
    "HORNET_PROTO_ONION",
    "HORNET_PROTO_OTA",
    "HORNET_REASON",
    "HORNET_REUSEPORT",
    "SOL_HORNET",
    "Address",
    "Reason",
    "create_connection",
    "create_server",
    "family",
    "format_identity",
    "getaddrinfo",
    "ota_socket",
    "pack_address",
    "parse_identity",
    "reason_of",
    "reason_text",
    "socket",
    "unpack_address",
]
