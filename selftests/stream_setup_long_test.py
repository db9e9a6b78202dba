#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""One program opens more streams at once than hornetd sets up at a time."""

import errno
import resource
import selectors
import socket
import time

import lab
from lib import ktap
from lib.calls import carry, listening, stream_socket
from lib.ktap import equal
from lib.traffic import count

STREAMS = 2000
PENDING_MAX = 1024  # the kernel's limit for one user


def open_many(net):
    resource.setrlimit(resource.RLIMIT_NOFILE, (3 * STREAMS, 3 * STREAMS))
    listener = listening(net["server"], STREAMS)
    address, selector = listener.getsockname(), ktap.use(selectors.DefaultSelector())
    selector.register(listener, selectors.EVENT_READ)
    waiting = [stream_socket(net["client"]) for _ in range(STREAMS)]
    near, far, began = [], [], time.monotonic()
    while len(near) < STREAMS or len(far) < STREAMS:
        while waiting and len(selector.get_map()) <= PENDING_MAX:
            sock = waiting.pop()
            sock.setblocking(False)
            equal(sock.connect_ex(address), errno.EINPROGRESS)
            selector.register(sock, selectors.EVENT_WRITE)
        ready = selector.select(ktap.PATIENCE)
        assert ready, (len(near), len(far))
        for key, _ in ready:
            if key.fileobj is listener:
                far.append(ktap.use(listener.accept()[0]))
                continue
            selector.unregister(key.fileobj)
            equal((key.fileobj.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), key.fileobj.reason()), (0, 0))
            near.append(key.fileobj)
    setups = count(net["server"], "setups_delivered")
    ktap.note(f"{STREAMS} streams opened in {time.monotonic() - began:.1f} s, with {setups} setups")
    assert setups < 1.1 * STREAMS, "setups were sent again while they were only queued"

    for number, sock in enumerate(near):
        sock.settimeout(ktap.PATIENCE)
        sock.sendall(number.to_bytes(2))
    for sock in far:
        sock.settimeout(ktap.PATIENCE)
        carry(sock, near[int.from_bytes(sock.recv(2))], 100)


def test_shared():
    open_many(ktap.use(lab.line3()))


def test_dedicated():
    open_many(ktap.use(lab.line3(ipsec=True)))


ktap.main()
