#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Send one message to an echo server, and print the answer."""

import sys

import hornet


def ask(name: str, port: int, message: bytes) -> bytes:
    with hornet.socket() as sock:
        # As with UDP, a message may be lost. A failed setup is reported sooner than this.
        sock.settimeout(40)
        sock.connect((name, port))
        sock.send(message)
        return sock.recv(hornet.HORNET_MAX_MESSAGE)


if __name__ == "__main__":
    if len(sys.argv) != 4 or not sys.argv[2].isdecimal():
        sys.exit("usage: echo_client.py NAME.anon PORT MESSAGE")
    try:
        print(ask(sys.argv[1], int(sys.argv[2]), sys.argv[3].encode()).decode(errors="replace"))
    except OSError as error:
        sys.exit(f"echo_client.py: {error}")
