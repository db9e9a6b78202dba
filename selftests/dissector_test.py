#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""hornetd's log of link keys, and the Wireshark dissector that reads it."""

import json
import os
import shutil
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

import hornet
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from lab import PORT, CommandError, Lab, services, star
from lib import ktap
from lib.ktap import equal
from lib.networks import refused
from lib.nodes import warnings
from lib.traffic import NOBODY, pair

LINKTYPE_RAW = 101
KEY = bytes(range(16))


def scratch():
    return Path(ktap.use(tempfile.TemporaryDirectory()))


def dissect(packets, log, *fields, snap=1 << 16):
    """For each IP packet that has HORNET in it, the values of these fields. A Lua error fails the case."""
    services.require("tshark")
    home = scratch()
    (home / "capture").write_bytes(struct.pack("<IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 16, LINKTYPE_RAW) + b"".join(
        struct.pack("<4I", number, 0, len(raw[:snap]), len(raw)) + raw[:snap] for number, raw in enumerate(packets)))
    script = Path(shutil.which("hornet")).parents[1] / "share/hornet/wireshark/hornet.lua"
    command = ["tshark", "-n", "-r", "capture", "-X", f"lua_script:{script}", "-Y", "hornet or _ws.lua.error",
               "-T", "json", "-e_ws.lua.error", "-eframe.number", *(f"-ehornet.{field}" for field in fields)]
    if log:
        (home / "keys").write_bytes(log.read_bytes())
        command += ["-o", "hornet.keylog_file:keys"]
    # For root it loads no script.
    os.chown(home, NOBODY, NOBODY)
    output = subprocess.run(command, cwd=home, env={"HOME": home, "PATH": os.environ["PATH"]}, user=NOBODY,
                            group=NOBODY, extra_groups=[], capture_output=True, text=True, check=False)
    equal((output.returncode, output.stderr), (0, ""))
    rows = [row["_source"]["layers"] for row in json.loads(output.stdout)]
    assert not [row for row in rows if "_ws.lua.error" in row], rows
    return [{name.removeprefix("hornet."): values for name, values in row.items()} for row in rows]


def values(rows, field):
    return [value for row in rows for value in row.get(field, [])]


def ip(protocol, payload):
    return struct.pack("!BBHIBBH8B", 0x45, 0, 20 + len(payload), 0, 64, protocol, 0, 10, 0, 0, 1, 10, 0, 0, 2) + payload


def udp(payload, port=PORT):
    return ip(socket.IPPROTO_UDP, struct.pack("!4H", 50000, port, 8 + len(payload), 0) + payload)


def tcp(sequence, payload):
    return ip(socket.IPPROTO_TCP, struct.pack("!HHIIBB3H", 50000, PORT, sequence, 1, 0x50, 0x10, 65535, 0, 0) + payload)


def sealed(counter, content, kind=4, lane=1, receiver=7):
    header = struct.pack("!BBxxIQ", kind, lane, receiver, counter)
    return header + AESGCM(KEY).encrypt(struct.pack("!B3xQ", lane, counter), content, header)


def data_cell(body):
    return bytes([1, 3]) + bytes(6 + 336) + body


def test_a_relays_capture_is_opened():
    net, log = ktap.use(star(1, start=False)), scratch() / "keys"
    client, relay, server = net
    client.configure("client", path_length=1)
    relay.configure("log", link_keys=log)
    capture = ktap.use(relay.capture())
    net.start()
    pair(net)
    with server.enter():
        listener = ktap.use(hornet.create_server(("", 80)))
    with client.enter():
        ktap.use(hornet.create_connection((server.identity, 80), timeout=ktap.PATIENCE)).sendall(b"hello")
    equal(ktap.use(listener.accept()[0]).recv(5), b"hello")
    packets = [packet.raw for packet in capture.packets()]

    rows = dissect(packets, log, "type", "cell.type", "frame.kind", "sender", "receiver", "malformed", "no_key",
                   "bad_tag")
    equal(set(values(rows, "type")), {"1", "2", "4", "5"})
    equal([values(rows, field) for field in ("malformed", "no_key", "bad_tag")], [[], [], []])
    assert set(values(rows, "sender")) <= set(values(rows, "receiver"))
    # The relay answered one handshake and began the other, and both links open in both directions.
    cells = [kind for kind in values(rows, "cell.type") if kind != "6"]
    equal(len(cells), values(rows, "type").count("4"))
    equal(len(values(rows, "frame.kind")), values(rows, "type").count("5"))
    assert set(values(rows, "cell.type")) >= {"2", "3", "4", "5", "6"}
    assert set(values(rows, "frame.kind")) >= {"1", "3", "4"}

    blind = dissect(packets, None, "type", "cell.type", "frame.kind")
    equal((values(blind, "type"), values(blind, "cell.type") + values(blind, "frame.kind")), (values(rows, "type"), []))


def test_batches_split_frames_and_bad_packets():
    log, bodies = scratch() / "keys", [os.urandom(1024) for _ in range(3)]
    log.write_text(f"junk\nHORNET_LINK_1 00000007 00\nHORNET_LINK_1 00000007 {'ab' * 16}\n"
                   f"HORNET_LINK_1 00000007 {KEY.hex()}\n")
    cells = [sealed(number, data_cell(body)) for number, body in enumerate(bodies)]
    stream = b"".join(sealed(number, struct.pack("!BxxxII4x", 4, 9, 0) + body, kind=5, lane=8)
                      for number, body in enumerate(bodies))
    cookie = (bytes([3]) + bytes(39) + bytes([12])).ljust(1400, b"\0")
    rows = dissect([
        udp(b"".join(cells)),
        udp(cells[0], port=40001),
        udp(cookie),
        udp(cells[0] + cells[1][:100]),
        udp(cells[0][:500] + bytes([cells[0][500] ^ 1]) + cells[0][501:]),
        udp(cells[0][:2] + b"\1" + cells[0][3:]),
        udp(sealed(0, data_cell(bodies[0]), receiver=8)),
        udp(bytes([9]) * 1400),
        udp(sealed(0, bytes([1, 99]) + bytes(1366))),
        tcp(1, stream[:3]), tcp(4, stream[3:1500]), tcp(1501, stream[1500:]),
    ], log, "cell.body", "frame.body", "bits", "malformed", "bad_tag", "no_key")
    digits = [body.hex() for body in bodies]
    equal([row.get("cell.body") for row in rows[:9]], [digits, digits[:1], None, digits[:1], *[None] * 5])
    equal(rows[2]["bits"], ["12"])
    equal([sorted(row.keys() & {"malformed", "bad_tag", "no_key"}) for row in rows[:9]],
          [[], [], [], ["malformed"], ["bad_tag"], ["bad_tag", "malformed"], ["no_key"], ["malformed"], ["malformed"]])
    equal(values(rows, "frame.body"), digits)

    [row] = dissect([udp(b"".join(cells))], log, "cell.body", "cut", snap=2000)
    equal((row["cell.body"], len(row["cut"])), (digits[:1], 1))


def test_the_log_is_private_bounded_and_announced():
    net, log = ktap.use(star(1, start=False)), scratch() / "keys"
    client, relay, _ = net
    client.configure("client", path_length=1)
    net.start()
    assert "link_keys" not in warnings(relay)
    relay.configure("log", link_keys=log)
    refused(relay.cli("reload", check=False), "needs a restart")
    assert not log.exists()
    relay.restart()
    equal((log.stat().st_uid, log.stat().st_mode & 0o777), (0, 0o600))
    assert str(log) in warnings(relay)["link_keys"]

    os.truncate(log, 16 << 20)
    pair(net)
    equal(log.stat().st_size, 16 << 20)
    assert "is full" in warnings(relay)["link_keys"]

    relay.configure("log", link_keys=None)
    relay.cli("reload")
    assert "link_keys" not in warnings(relay)
    assert log not in [Path(os.path.realpath(link)) for link in Path(f"/proc/{relay.pid}/fd").iterdir()]


def test_an_unfit_log_is_refused():
    node, folder = ktap.use(Lab("relay"))["relay"], scratch()
    node.init("relay")
    for name, mode in ("readable", 0o640), ("others", 0o600), ("target", 0o600):
        (folder / name).touch(mode)
    os.chown(folder / "others", NOBODY, 0)
    (folder / "link").symlink_to("target")
    os.mkfifo(folder / "fifo", 0o600)
    for name, locked, words in (("readable", "no", "only root"), ("others", "no", "only root"),
                                ("link", "no", "symbolic"), ("fifo", "no", "link-keys"), ("new", "yes", "locked node")):
        node.configure("log", link_keys=folder / name)
        node.configure("node", locked=locked)
        try:
            node.start()
        except CommandError as error:
            assert words in str(error), error
        else:
            raise AssertionError(f"hornetd took {name}")
    assert not (folder / "new").exists()


ktap.main()
