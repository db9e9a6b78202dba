#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Return each message to its sender, without learning who that is."""

import errno
import sys

import hornet


def serve(port: int) -> None:
    with hornet.socket() as sock:
        sock.bind(("", port))
        print(f"Serving port {port}", flush=True)
        while True:
            try:
                message, peer = sock.recvfrom(hornet.HORNET_MAX_MESSAGE)
                sock.sendto(message, peer)
            except OSError as error:
                # A peer that has gone is no reason to stop serving the others.
                if error.errno not in (errno.EHOSTUNREACH, errno.ENOBUFS):
                    raise


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdecimal():
        sys.exit("usage: echo_server.py PORT")
    try:
        serve(int(sys.argv[1]))
    except OSError as error:
        sys.exit(f"echo_server.py: {error}")
