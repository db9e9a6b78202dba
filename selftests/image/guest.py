# SPDX-License-Identifier: GPL-2.0
"""In the guest: a network of ordinary nodes, whose router has two cables to an image.

    authority1, relay1 to relay3, client1, server1 --- router --- uplink, lan === the image

server1 also hosts web.anon. The router has a web server and DNS on both cables. With the argument "closed",
the network is private, and its ordinary nodes have TPMs that booted a pretend image.
"""

import fcntl
import json
import os
import struct
import sys
import threading
import tty
from contextlib import ExitStack, suppress

from lab import Lab, Namespace
from lab.authority import founded, numbered
from lab.sites import Site
from lib import attested

from .line import COMMANDS, GATEWAY4, GATEWAY6, LAN, LAN_HOST, RECEIPTS, UPLINK, WEB_PORT, Line

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000


def add_cable(router: Namespace, name: str, *addresses: str) -> int:
    with router.enter():
        tap = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    router.ip(f"link set {name} up", *(f"address add {address} dev {name}" for address in addresses))
    return tap


def carry(tap: int, line: Line, channel: int) -> None:
    while True:
        line.send(channel, os.read(tap, 1 << 16))


def obey(lab: Lab, line: Line, request: bytes) -> None:
    number, host, *command = json.loads(request)
    result = (lab.router if host == "router" else lab[host]).run(*command, check=False)
    line.send(COMMANDS, json.dumps([number, result.returncode, result.stdout, result.stderr]).encode())


def make_private(lab: Lab) -> None:
    founder, *others = lab
    shop = attested.Vendor(ExitStack(), "Guest")
    attested.trust_good_image(founder, shop.maker)
    for node in others:
        shop.equip(node)
    attested.wait_for_marks(founder, numbered("relay", 3))
    attested.trust(founder, "require", "clients")


def main() -> None:
    port = os.open("/dev/ttyS0", os.O_RDWR | os.O_NOCTTY)
    tty.setraw(port)
    line = Line(open(port, "rb"), open(os.dup(port), "wb"))
    lab = founded("authority1", *numbered("relay", 3), "client1", "server1", prefix="", closed="closed" in sys.argv)
    taps = {
        UPLINK: add_cable(lab.router, "uplink", f"{GATEWAY4}/16", f"{GATEWAY6}/32 nodad"),
        LAN: add_cable(lab.router, "lan", f"{LAN_HOST}/24"),
    }
    Site(lab.router, lab.folder, [GATEWAY4, LAN_HOST], [53, WEB_PORT])
    lab["server1"].cli("service", "add", "web", "--port", 80, "--to", f"{GATEWAY4}:{WEB_PORT}")
    lab["server1"].cli("name", "register", "web", "service", "web")
    if "closed" in sys.argv:
        make_private(lab)
    for channel, tap in taps.items():
        threading.Thread(target=carry, args=(tap, line, channel), daemon=True).start()
    line.send(COMMANDS, json.dumps([0, 0, "", ""]).encode())
    for channel, data in line:
        line.send(RECEIPTS, b"")
        if channel != COMMANDS:
            with suppress(OSError):
                os.write(taps[channel], data)
        elif data:
            threading.Thread(target=obey, args=(lab, line, data), daemon=True).start()
        else:
            break


if __name__ == "__main__":
    main()
