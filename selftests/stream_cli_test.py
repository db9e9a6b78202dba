#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The commands cat --stream, circuit, status and perf. The lab is line3."""

import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import lab
from lab import services
from lib import ktap
from lib.ktap import equal, wait_for
from lib.traffic import NOBODY, ask

SOCKET_FLAGS = os.O_RDWR | os.O_NONBLOCK | os.O_CLOEXEC
CUT_SHORT = "Connection reset by peer: the circuit closed before the stream had ended"
PERF_MAGIC, PERF_PROGRESS, PERF_RESULT, PERF_DATA = b"HPF\1", 3, 4, 5
ports = itertools.count(1000)


@ktap.fixture
def net():
    with lab.line3() as network:
        yield network


@ktap.fixture
def perf(net):
    with services.command(net["server"], "perf", "-l") as server:
        equal(server.ready, {"event": "ready", "port": 5201})
        yield server


def start(node, *words, stdin=subprocess.PIPE, stdout=subprocess.PIPE):
    words = ["hornet", "-n", node.netns, *map(str, words)]
    process = ktap.use(subprocess.Popen(words, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, bufsize=0))
    ktap.defer(process.kill)
    return process


def listening(node, *words, **files):
    """A "cat --stream -l", once it waits for its caller, and its port."""
    port = next(ports)
    process = start(node, "cat", "--stream", "-l", port, *words, **files)

    def listens():
        """It says nothing, but makes its socket non-blocking straight after listen()."""
        with suppress(FileNotFoundError):
            infos = [path.read_text() for path in Path(f"/proc/{process.pid}/fdinfo").iterdir()]
            return any(int(info.split("flags:")[1].split()[0], 8) == SOCKET_FLAGS for info in infos)

    wait_for(listens, "cat to listen")
    return process, port


def pair(net, *words):
    far, port = listening(net["server"])
    near = start(net["client"], "cat", "--stream", "server", port, *words)
    for sender, receiver in ((near, far), (far, near)):
        sender.stdin.write(b"hello\n")
        equal(receiver.stdout.readline(), b"hello\n")
    return near, far


def ends(process, status, *phrases):
    errors = process.stderr.read().decode()
    assert process.wait() == status and all(phrase in errors for phrase in phrases), (process.returncode, errors)
    assert status or not errors, errors


def refuses(node, words, *phrases, status=1):
    ends(start(node, *words.split()), status, *phrases)


def holding(data):
    file = ktap.use(tempfile.TemporaryFile())
    file.write(data)
    file.seek(0)
    return file


def no_circuits(net):
    wait_for(lambda: not any(ask(node, "node-get")["circuits"] for node in net), "the circuits to close")


def test_cat_copies_both_ways_at_once(net):
    up, down, saved = os.urandom(2_000_000), os.urandom(1_500_000), holding(b"")
    far, port = listening(net["server"], stdin=holding(down), stdout=saved)
    near = start(net["client"], "cat", "--stream", f"{net['server'].identity}:{port}", stdin=holding(up))
    assert near.stdout.read() == down
    ends(near, 0)
    ends(far, 0)
    saved.seek(0)
    assert saved.read() == up


def test_cat_half_closes(net):
    for order in (1, -1):
        first, second = pair(net)[::order]
        first.stdin.close()
        equal(second.stdout.read(), b"")
        second.stdin.write(b"still here")
        second.stdin.close()
        equal(first.stdout.read(), b"still here")
        ends(first, 0)
        ends(second, 0)


def test_cat_shuts_down_only_a_socket_that_is_its_input_too(net):
    for both in (False, True):
        ours, theirs = map(ktap.use, socket.socketpair())
        ours.settimeout(ktap.PATIENCE)
        far, port = listening(net["server"], stdin=holding(b""))
        near = start(net["client"], "cat", "--stream", "server", port, stdout=theirs,
                     stdin=theirs if both else holding(b""))
        if both:
            equal(ours.recv(1), b"")
            ours.shutdown(socket.SHUT_WR)
        ends(near, 0)
        ends(far, 0)
        if not both:
            theirs.sendall(b"a later line")
            equal(ours.recv(100), b"a later line")


def test_cat_fails_if_its_peer_is_killed(net):
    for order in (1, -1):
        victim, survivor = pair(net)[::order]
        victim.kill()
        ends(survivor, 1, CUT_SHORT)


def test_cat_fails_if_its_input_can_no_longer_arrive(net):
    no_circuits(net)
    near, far = pair(net)
    far.stdin.close()
    equal(near.stdout.read(), b"")
    [circuit] = net["relay1"].json("circuit")
    net["relay1"].cli("circuit", "close", circuit["id"])
    ends(near, 1, "Broken pipe")
    ends(far, 1, CUT_SHORT)

    far, port = listening(net["server"], stdin=holding(b"enough"))
    near = start(net["client"], "cat", "--stream", "server", port, stdin=ktap.use(open("/dev/zero", "rb")))
    equal(near.stdout.read(), b"enough")
    far.kill()
    ends(near, 1, "Broken pipe")


def test_cat_fails_if_its_output_does(net):
    far, port = listening(net["server"], stdout=ktap.use(open("/dev/full", "wb")))
    near = start(net["client"], "cat", "--stream", "server", port, stdin=holding(b"lost"))
    ends(far, 1, "cannot write the output")
    ends(near, 1, CUT_SHORT)


def test_cat_times_out(net):
    refuses(net["server"], "cat --stream -l 7 -w 0.1", "nobody has called")
    # The limit applies to connecting too, so a slow machine needs a longer one.
    for seconds in (0.3, 2, 10):
        far, port = listening(net["server"])
        near = start(net["client"], "cat", "--stream", "server", port, "timeout", seconds)
        if b"while connecting" not in (errors := near.stderr.read()):
            break
    equal((near.wait(), errors), (1, b"hornet: timed out before the stream had ended\n"))
    ends(far, 1, CUT_SHORT)


def test_cat_explains_failures(net):
    client = net["client"]
    refuses(client, "cat --stream server 9", "Connection refused: nothing serves", "check the port")
    refuses(client, "cat --stream server 9 path-length 4", "add relays")
    refuses(client, "cat --stream -u server 9", "for datagrams", status=2)
    refuses(client, "cat --stream server 9 count 1", "for datagrams", status=2)
    refuses(net["server"], f"cat --stream -l {listening(net['server'])[1]}", "already in use")


def test_a_server_without_streams_is_explained():
    net = ktap.use(lab.star(1, start=False))
    net["server"].configure("node", streams="no")
    net.start()
    refuses(net["server"], "cat --stream -l 7 timeout 0", "only this node can connect here", "nobody has called")
    refuses(net["client"], "cat --stream server 7 path-length 1", "the destination takes no streams", "streams = yes")
    equal(net["server"].json("status")["streams"], False)


def test_circuit_lists_and_closes(net):
    no_circuits(net)
    near, far = pair(net, "path", "relay1,relay3,relay2")
    [source], [relay], [destination] = (net[name].json("circuit") for name in ("client", "relay3", "server"))
    equal([circuit["role"] for circuit in (source, relay, destination)], ["source", "relay", "destination"])
    equal((source["identity"], source["port"], source["uid"]), (net["server"].identity, destination["port"], 0))
    equal(source["path"], [net[name].identity for name in ("relay1", "relay3", "relay2")])
    equal((source["previous"]["transport"], destination["next"]["transport"]), ("socket", "socket"))
    legs = [(relay[side]["transport"], relay[side]["nickname"]) for side in ("previous", "next")]
    equal(legs, [("shared", "relay1"), ("shared", "relay2")])
    assert relay["previous"]["rx_bodies"] and not {"identity", "port", "uid", "path"} & relay.keys(), relay
    text = net["client"].cli("-s", "circuit").stdout
    for phrase in (f"source to server port {source['port']}", "shared relay1 bodies in", "relay1 relay3 relay2"):
        assert phrase in text, text

    net["relay3"].cli("circuit", "close", relay["id"])
    ends(near, 1, CUT_SHORT)
    ends(far, 1, CUT_SHORT)
    no_circuits(net)
    equal(net["relay3"].json("circuit"), [])
    refuses(net["relay3"], f"circuit close {relay['id']}", "there is no circuit")
    refuses(net["relay3"], "circuit close", "whole number", status=2)


def test_status_counts_circuits(net):
    relay = net["relay1"]
    no_circuits(net)
    equal(relay.json("status")["circuits"], 0)
    pair(net)
    status, node = relay.json("status"), ask(relay, "node-get")
    equal((status["streams"], status["circuits"]), (True, 1))
    assert status["circuit_bytes"] <= status["circuit_peak"] > 0, status
    for key in ("max_circuits", "neighbour_circuits", "dedicated_circuits", "circuit_memory", "neighbour_memory"):
        equal(status[key], node[key])
    assert "\ncircuits     1, queueing " in relay.cli("status").stdout
    assert f"max queued   {node['circuit_memory']} MiB" in relay.cli("-s", "status").stdout


def test_other_users_see_no_circuits(net):
    def as_nobody(*words):
        with net["relay1"].enter():
            return subprocess.run(["hornet", *words], user=NOBODY, cwd="/", capture_output=True, text=True, check=False)

    for words in (["circuit"], ["circuit", "close", "1"]):
        assert "needs root" in as_nobody(*words).stderr
    assert not {"circuits", "circuit_bytes"} & json.loads(as_nobody("-j", "status").stdout).keys()


def check_sums(result, streams):
    total = result["received"]
    equal(len(result["streams"]), streams)
    for parts in (result["streams"], result["intervals"]):
        equal(sum(part["bytes"] for part in parts), total["bytes"])
    assert abs(total["bits_per_second"] - 8 * total["bytes"] / total["end"]) < 2, total
    equal([part["start"] for part in result["intervals"]], [0, *(part["end"] for part in result["intervals"][:-1])])


def test_perf_by_bytes(net, perf):
    for words, event in (([], "received"), (["reverse"], "sent")):
        result = net["client"].json("perf", "server", "bytes", "1M", "parallel", 3, *words)
        equal((result["received"]["bytes"], result["reverse"]), (1 << 20, bool(words)))
        check_sums(result, 3)
        served = [perf.event() for _ in range(3)]
        equal(sorted((each["event"], each["bytes"]) for each in served), [(event, 349525)] * 2 + [(event, 349526)])


def test_perf_by_time(net, perf):
    for words in ([], ["-R"]):
        result = json.loads(net["client"].cli("perf", "-c", "server", "-t", 0.5, "-i", 0.1, "--json", *words).stdout)
        check_sums(result, 1)
        assert result["received"]["end"] >= 0.5 and len(result["intervals"]) > 1, result
        equal(result["received"]["bytes"], perf.event()["bytes"])


def test_perf_in_text(net, perf):
    lines = net["client"].cli("perf", "server:5201", "-n", "512k", "-P", 2, "-i", 0).stdout.splitlines()
    assert len(lines) == 4 and "sending to server on 2 streams" in lines[0], lines
    expected = ("0.25", "stream 1"), ("0.25", "stream 2"), ("0.50", "received")
    for line, (size, label) in zip(lines[1:], expected, strict=True):
        assert f" {size} MiB" in line and line.endswith(f"Mbit/s  {label}"), line


def test_perf_interrupted(net, perf):
    client = start(net["client"], "perf", "server", "time", 600, "interval", 0.1)
    assert b"Connected" in client.stdout.readline() and b"Mbit/s" in client.stdout.readline()
    client.send_signal(signal.SIGINT)
    assert client.stdout.read().endswith(b"received, until interrupted\n")
    ends(client, 1)
    perf.says("a test was cut short")


def test_perf_gives_no_result_if_the_server_dies(net):
    for words in ([], ["reverse"]):
        port = next(ports)
        server = ktap.use(services.command(net["server"], "perf", "-l", port))
        client = start(net["client"], "perf", "server", port, "time", 600, "interval", 0.1, *words)
        assert b"Connected" in client.stdout.readline() and b"Mbit/s" in client.stdout.readline()
        server.process.kill()
        assert b"received" not in client.stdout.read()
        ends(client, 1, CUT_SHORT)


def test_perf_checks_its_peer(net, perf):
    def message(kind, count=0):
        return struct.pack("!4sIQQ", PERF_MAGIC, kind, 0, count)

    for answer, words, phrase in (
        (b"SSH-2.0\r\n", [], "not served by"),
        (message(PERF_PROGRESS, 1 << 40), [], "not served by"),
        (message(PERF_RESULT), [], "0 bytes of 100 arrived"),
        (message(PERF_DATA) + bytes(60), ["reverse"], "60 bytes of 100 arrived"),
        (None, ["timeout", 0.1, "interval", 0.1], "timed out"),
        (None, ["timeout", 0.1, "interval", 3600, "reverse"], "timed out"),
    ):
        _, port = listening(net["server"], **({"stdin": holding(answer)} if answer else {}))
        ends(start(net["client"], "perf", "server", port, "bytes", 100, *words), 1, phrase)

    ends(start(net["client"], "cat", "--stream", "server", 5201, stdin=holding(b"GET / HTTP/1.0\r\n\r\n")), 1)
    perf.says("a caller is not")
    equal(net["client"].json("perf", "server", "bytes", 1, "parallel", 2)["received"]["bytes"], 1)


def test_perf_bad_arguments(net):
    for words, phrase in (
        ("", "name a node"),
        ("server time 1 bytes 1", "not both"),
        ("server time 0", "at least"),
        ("server bytes 1X", "bytes must be"),
        ("server bytes 9999999999T", "bytes must be"),
        ("server parallel 129", "from 1 to 128"),
        ("server interval 0.01", "at least 0.1"),
        ("-l reverse", "only a port"),
    ):
        refuses(net["client"], f"perf {words}", phrase, status=2)
    refuses(net["client"], "perf server 9", "nothing serves that port")


ktap.main(timeout=120)
