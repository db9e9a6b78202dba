#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""hornet top, with a terminal and without."""

import fcntl
import json
import os
import re
import select
import signal
import socket
import struct
import subprocess
import termios

from lab import PORT
from lab.topologies import lone
from lib import ktap
from lib.circuits import Line, echoes
from lib.ktap import equal, wait_for
from lib.networks import refused
from lib.nodes import process_status
from lib.traffic import Repeated, count

ENTER, LEAVE, HOME = "\033[?1049h", "\033[?1049l", "\033[H"


def spoil(sender, node, packets):
    goal = count(node, "drop_length") + packets
    with sender.enter(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        for _ in range(packets):
            sock.sendto(b"short", (node.ipv4, PORT))
    wait_for(lambda: count(node, "drop_length") == goal, "the drops")


def test_rates_add_up_to_what_happened():
    line = Line(2)
    relay = line["relay2"]
    _, busy = line.streams(2)
    spoil(line["client"], relay, 7)
    top = ktap.use(relay.spawn("hornet", "-j", "top", "interval", 0.2))
    equal(json.loads(top.stdout.readline())["drops"]["length"], {"rate": 0, "total": 7})
    spoil(line["client"], relay, 50)
    rounds = []
    with Repeated(lambda: echoes(*busy), 0.01, "the stream broke"):
        # The idle stream's server owes a pong, for up to a second.
        while sum(entry["seconds"] for entry in rounds) < 3 or rounds[-1]["drops"]["length"]["total"] < 57 or not all(
                rounds[-1]["circuits"][0][side]["rx_rate"] for side in ("previous", "next")):
            rounds.append(json.loads(top.stdout.readline()))
    equal(round(sum(entry["drops"]["length"]["rate"] * entry["seconds"] for entry in rounds)), 50)
    first, second = rounds[-1]["circuits"]
    equal((first["previous"]["nickname"], first["next"]["nickname"]), ("relay1", "server"))
    equal((second["next"]["rx_rate"], second["next"]["transport"]), (0, "shared"))
    links = {link["nickname"]: (link["state"], link["body_rate"]) for link in rounds[-1]["links"]}
    for name in "relay1", "server":
        equal(links[name], ("up", first["previous"]["rx_rate"] + first["next"]["rx_rate"]))

    line.streams(23)
    text = relay.cli("top", "count", 2, "interval", 0.1).stdout
    assert "\033" not in text and max(map(len, text.splitlines())) <= 80, text
    equal(len(re.findall(r" length +0 +57\n", text)), 2)
    equal((len(re.findall(r"relay1 +server", text)), text.count("and 6 more")), (2 * 19, 2))
    equal(len(re.findall(r"relay1 +server", relay.cli("-s", "top", "-c", 1, "-i", 0.1).stdout)), 25)


class Terminal:
    def __init__(self, node):
        self.outer, self.inner = os.openpty()
        ktap.defer(os.close, self.outer)
        ktap.defer(os.close, self.inner)
        self.modes, self.unread = termios.tcgetattr(self.inner), ""
        self.resize(24, 80)
        self.process = ktap.use(subprocess.Popen(
            ["hornet", "-n", node.netns, "top", "interval", "0.1"], env={**os.environ, "TERM": "xterm"},
            stdin=self.inner, stdout=self.inner, stderr=self.inner))
        ktap.defer(self.process.kill)
        self.until(ENTER)

    def resize(self, rows, columns):
        fcntl.ioctl(self.outer, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def until(self, mark):
        while mark not in self.unread:
            assert select.select([self.outer], [], [], ktap.PATIENCE)[0], f"no {mark!r} in {self.unread!r}"
            self.unread += os.read(self.outer, 65536).decode()
        text, _, self.unread = self.unread.partition(mark)
        return text

    def frame(self):
        return re.sub(r"\033\[\d*[a-zA-Z]", "", self.until(HOME)).split("\r\n")

    def is_restored(self):
        return termios.tcgetattr(self.inner) == self.modes

    def check_end(self, status):
        self.until(LEAVE)
        equal((self.process.wait(ktap.PATIENCE), self.is_restored()), (status, True))


def test_terminal_is_filled_and_given_back():
    node = lone("relay")
    terminal = Terminal(node)
    spoil(node, node, 3)
    wait_for(lambda: re.search(r"length +\S+ +3$", "\n".join(terminal.frame()), re.M), "the drops to show", pause=0)
    assert not terminal.is_restored()
    terminal.resize(5, 30)
    wait_for(lambda: (len(frame := terminal.frame()), max(map(len, frame))) == (5, 30), "a smaller frame", pause=0)

    terminal.process.send_signal(signal.SIGTSTP)
    terminal.until(LEAVE)
    wait_for(lambda: process_status(terminal.process.pid)["State"].startswith("T"), "it to stop")
    assert terminal.is_restored()
    terminal.process.send_signal(signal.SIGCONT)
    terminal.until(ENTER)

    os.write(terminal.outer, b"q")
    terminal.check_end(0)

    terminal = Terminal(node)
    terminal.process.terminate()
    terminal.check_end(0)
    terminal = Terminal(node)
    node.cli("stop")
    terminal.check_end(1)
    terminal.until("no node is running")


def test_refusals():
    node = lone("client")
    for words in "count 0", "count", "interval 0", "interval soon", "fast":
        refused(node.cli("top", *words.split(), check=False), "hornet top help", status=2)
    refused(node.run("setpriv", "--reuid", 65534, "hornet", "top", "count", 1, check=False), "root")


ktap.main()
