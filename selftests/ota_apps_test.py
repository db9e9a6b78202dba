#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""ping, cat and perf with one-time addresses, and how a caller finds a listener. The lab is ota."""

import errno
import itertools
import json
import os
import signal
import struct
from pathlib import Path

import hornet
from hornet import Reason
from lab import authority, services
from lab.ota import ota
from lab.topologies import lone
from lib import ktap
from lib.authorities import Caller
from lib.ktap import PATIENCE, equal, wait_for
from lib.nodes import DAY, now, warnings
from lib.traffic import dump, fails
from model import records
from model.names import parse_identity
from model.records import Record
from model.signing import Key

PERF = struct.Struct("!4sHHQQ")
PERF_MAGIC, PERF_SEND, PERF_RECEIVE, PERF_PROGRESS = b"HPF\1", 1, 2, 3
OPTIONS = {
    "per_flow": hornet.HORNET_OTA_PER_FLOW,
    "pad": hornet.HORNET_OTA_PAD,
    "certified": hornet.HORNET_OTA_CERTIFIED,
    "errors": hornet.HORNET_OTA_ERRORS,
}
ports = itertools.count(1000)


@ktap.fixture
def net():
    """Its hosts share a folder of descriptors."""
    with ota(hosts=1) as network:
        wait_for(lambda: filed(network["host2a"]), "the listener's record")
        yield network


@ktap.fixture
def joined():
    """Its hosts have folders of their own, and an authority."""
    with ota(hosts=1, directory=True) as network:
        wait_for(lambda: uploaded(network, network["host2a"]), "the listener's record", 3 * PATIENCE, pause=0.5)
        yield network


@ktap.fixture
def perf(net):
    with services.command(net["host2a"], "perf", "-l", "--ota") as server:
        equal(server.ready, {"event": "ready", "port": 5201})
        yield server


def file_of(host, identity=None):
    return Path(host.descriptors, f"{identity or host.identity}.ota")


def filed(host):
    try:
        return Record.parse(bytes.fromhex(json.loads(file_of(host).read_text())["record"]))
    except FileNotFoundError:
        return None


def uploaded(net, host):
    answer = Caller(net["relay1"], net["authority1"])(f"/v1/listener/{parse_identity(host.identity).hex()}")
    return Record.parse(answer.body) if answer.status == 200 else None


def certificate_in(record, host):
    return records.listener_certificate(record, parse_identity(host.identity), now(host))


def opened(host, **options):
    with host.enter():
        sock = ktap.use(hornet.ota_socket(**options))
    sock.settimeout(PATIENCE)
    return sock


def serving(host, **options):
    sock, port = opened(host, **options), next(ports)
    sock.bind(("", port))
    return sock, port


def refuses(node, words, *phrases, status=1):
    result = node.cli(*words.split(), stdin="x", check=False)
    assert result.returncode == status and all(phrase in result.stderr for phrase in phrases), (words, result)


def pings(host, name, *words):
    return not host.cli("ping", "--ota", name, "count", 1, "timeout", PATIENCE, *words, check=False).returncode


def test_words_that_do_not_go_together():
    node = lone("client")
    for words, phrase in {
        "ping --ota NAME path-length 2": "no relays",
        "ping ota NAME paths pool": "no relays",
        f"perf --ota NAME path {node.identity}": "no relays",
        "cat --ota --stream NAME 7": "--stream",
        "ping NAME per-flow": "need --ota",
        "cat --pad -l 7": "need --ota",
        "perf -l certified": "need --ota",
        "perf NAME size 100": "need --ota",
        "perf --ota NAME size 23": "from 24 to 992",
        "perf --ota NAME window 4097": "from 1 to 4096",
        "perf --ota -l window 8": "the client chooses",
    }.items():
        refuses(node, words, phrase, status=2)
    refuses(node, f"ping --ota -c 1 {hornet.format_identity(Key().public)}", "not set up", "hornet ota help")
    assert "listen = yes" in node.cli("cat", "--ota", "-l", 7, "-w", 0).stderr


def test_pythons_options():
    node = lone("client")
    for name in OPTIONS:
        sock = opened(node, **{name: True})
        equal([each for each, number in OPTIONS.items() if sock.getsockopt(hornet.SOL_HORNET, number)], [name])
    with ktap.raises(errno.ENOPROTOOPT):
        sock.set_path_length(2)
    with fails(errno.ENETUNREACH, Reason.NO_OTA):
        sock.sendto(b"x", (hornet.format_identity(Key().public), 7))
        sock.recv(1)


def test_ping(net):
    before = net["access2"].counters()["ota_delivered"]
    words = "ping", "--ota", net["host2a"].identity, "-c", 3, "-i", 0, "-s", 992, "-W", PATIENCE
    result = net["host1a"].json(*words)
    equal((result["sent"], result["received"]), (3, 3))
    assert net["access2"].counters()["ota_delivered"] >= before + 3


def test_cat(net):
    client, port = net["host1a"], next(ports)
    listener = ktap.use(net["host2a"].spawn("hornet", "cat", "ota", "-l", port))
    listener.stdin.write("pong\n")
    listener.stdin.flush()
    words = "cat", "--ota", f"{net['host2a'].identity}:{port}", "count", 1
    equal(wait_for(lambda: client.cli(*words, stdin="ping\n", check=False).stdout, "an answer"), "pong\n")
    equal(listener.stdout.readline(), "ping\n")


def test_each_word_sets_its_option(net):
    for word, flag in ("per-flow", "per_flow"), ("--pad", "padded"), ("certified", "certified"):
        server, port = serving(net["host2a"])
        with net["host1a"].spawn("hornet", "cat", "--ota", word, net["host2a"].identity, port) as client:
            client.stdin.write("hello")
            client.stdin.flush()
            equal(server.recv(100), b"hello")
            flags = {name for host in net.hosts for flow in dump(host, "ota-flow-get") if flow["port"] == port
                     for name in ("per_flow", "padded", "certified") if flow.get(name)}
            equal(flags, {flag})


def test_failures_say_what_to_do(net):
    client, server = net["host1a"], net["host2a"]
    onion, port = ktap.use(server.socket()), next(ports)
    onion.bind(("", port))
    refuses(client, f"cat --ota -c 1 {server.identity} {port}", "Connection refused", "uses --ota too")
    _, port = serving(server, certified=True)
    refuses(client, f"cat --ota -c 1 {server.identity} {port}", "wants a certificate", 'add "certified"')


def test_perf_by_bytes(net, perf):
    for words, event in ([], "received"), (["reverse"], "sent"):
        result = net["host1a"].json("perf", "--ota", net["host2a"].identity, "bytes", 299_901, "size", 500,
                                    "parallel", 2, *words)
        equal((result["datagrams"] + result["lost"], result["reverse"]), (600, bool(words)))
        total = result["received"]["bytes"]
        equal([total] * 3, [500 * result["datagrams"], *(sum(part["bytes"] for part in result[name])
                                                         for name in ("flows", "intervals"))])
        served = [perf.event() for _ in result["flows"]]
        equal([each["event"] for each in served], [event] * 2)
        assert total <= sum(each["bytes"] for each in served) <= (300_000 if words else total), served


def test_perf_counts_what_is_lost(net, perf):
    # No other packet has this length: the outer headers, the packet's, the body's and 500 bytes.
    net.router.nft("""table ip loss { chain forward {
        type filter hook forward priority 0; ip length 636 numgen inc mod 5 0 drop; }; }""")
    ktap.defer(net.router.nft, "delete table ip loss")
    for words in [], ["reverse"]:
        result = net["host1a"].json("perf", "ota", net["host2a"].identity, "bytes", 50_000, "size", 500, *words)
        assert result["datagrams"] + result["lost"] == 100 and 0 < result["datagrams"] <= 80, result
        perf.event()


def test_perf_by_time_and_until_interrupted(net, perf):
    words = "perf", "--ota", net["host2a"].identity, "interval", 0.1
    lines = net["host1a"].cli(*words, "time", 0.3, "per-flow").stdout.splitlines()
    assert "on 1 flow" in lines[0] and "datagrams arrived" in lines[-2] and lines[-1].endswith("received"), lines
    assert float(lines[-1].split()[2]) >= 0.3, lines
    perf.event()

    client = ktap.use(net["host1a"].spawn("hornet", *words, "time", 600))
    assert "Connected" in client.stdout.readline() and "Mbit/s" in client.stdout.readline()
    client.send_signal(signal.SIGINT)
    assert client.stdout.read().endswith("received, until interrupted\n")
    equal(client.wait(), 1)


def test_perf_checks_its_peer(net, perf):
    caller = opened(net["host1a"])
    caller.connect((net["host2a"].identity, 5201))
    for kind, size, mark, count in (PERF_RECEIVE, 992, 65, 65), (PERF_RECEIVE, 993, 1, 1), (PERF_RECEIVE, 24, 0, 1):
        caller.send(PERF.pack(PERF_MAGIC, kind, size, mark, count))
    caller.send(b"hello")
    caller.send(PERF.pack(PERF_MAGIC, PERF_SEND, 24, 7, 0))
    equal(caller.recv(2048), PERF.pack(PERF_MAGIC, PERF_PROGRESS, 24, 7, 0))
    wait_for(lambda: perf.errors().count("not this version") == 4, "four complaints")

    for answer in b"hello", PERF.pack(PERF_MAGIC, PERF_PROGRESS, 24, 0, 1 << 40):
        server, port = serving(net["host2a"])
        command = f"hornet perf --ota {net['host2a'].identity} {port} 2>&1"
        client = ktap.use(net["host1a"].spawn("sh", "-c", command))
        server.sendto(answer, server.recvfrom(2048)[1])
        assert "not served by" in client.stdout.read()
        equal(client.wait(), 1)
    _, port = serving(net["host2a"])
    refuses(net["host1a"], f"perf --ota {net['host2a'].identity} {port} timeout 0.1", "timed out")


def test_a_record_hides_its_host(net):
    host = net["host2a"]
    certificate = certificate_in(filed(host), host)
    equal(".".join(map(str, certificate[136:140])), net.ases[1].locator)
    assert bytes(map(int, host.ipv4.split("."))) not in filed(host).payload
    assert not list(Path(host.descriptors).glob(f"{host.identity}*.desc"))
    host.cli("reload")
    assert not warnings(host).keys() & {"descriptors_skipped", "listener_unpublished"}


def test_files_that_are_of_no_use(net):
    client, start, identity = net["host1a"], now(net["host1a"]), Key()
    name, end = hornet.format_identity(identity.public), (start + DAY).to_bytes(8)
    unknown = os.urandom(64) + end + os.urandom(132) + end + os.urandom(64)

    def text(expires=start + DAY, until=start + DAY, version=1):
        record = records.listener_record(identity, Key(), until, unknown, 1, expires)
        return json.dumps({"version": version, "record": record.hex()})

    refuses(client, f"ping --ota -c 1 {name}", "no descriptor", ".ota file")
    for contents, phrase in [
        (text(), "no trusted AS"),
        (text(expires=start), "lasts a day"),
        (text(until=start), "lasts a day"),
        (text(version=2), "no descriptor"),
        (text()[:-20], "no descriptor"),
        (file_of(net["host2a"]).read_text(), "no descriptor"),
    ]:
        file_of(client, name).write_text(contents)
        refuses(client, f"ping --ota -c 1 {name}", phrase)


def test_a_listener_keeps_its_file(net):
    client, host = net["host1a"], net["host2a"]
    old = filed(host)
    file_of(host).unlink()
    wait_for(lambda: filed(host), "the file to come back")

    host.cli("key", "renew")
    wait_for(lambda: filed(host).owner != old.owner, "a record under the new signing key")
    assert pings(client, host.identity)

    host.stop()
    host.configure("ota", listen="no")
    host.start()
    wait_for(lambda: not filed(host), "the file to go")
    refuses(client, f"ping --ota -c 1 {host.identity}", "listen = yes")

    file_of(host).mkdir()
    host.configure("ota", listen="yes")
    host.cli("reload")
    wait_for(lambda: "not published" in warnings(host).get("listener_unpublished", ""), "a warning", pause=0.25)
    file_of(host).rmdir()
    wait_for(lambda: "listener_unpublished" not in warnings(host), "the warning to go", pause=0.25)
    wait_for(lambda: pings(client, host.identity), "an answer", 3 * PATIENCE, pause=0.5)


def eventually_refuses(client, name, phrase):
    """A lookup may find no authority on a slow machine, and a caller may hold an older record."""
    words = "ping", "--ota", "-c", 1, name
    wait_for(lambda: phrase in client.cli(*words, check=False).stderr, f'"{phrase}"', 3 * PATIENCE, pause=0.5)


def test_by_name_through_an_authority(joined):
    client, host = joined["host1a"], joined["host2a"]
    words = "name", "register", "shop"
    wait_for(lambda: not host.cli(*words, check=False).returncode, "the name", 3 * PATIENCE, pause=0.5)
    wait_for(lambda: pings(client, "shop.anon"), "an answer", 3 * PATIENCE, pause=0.5)
    assert not list(Path(client.state_folder).rglob(f"{host.identity}.ota"))
    assert list(Path(client.state_folder).rglob(f"{client.identity}.ota"))
    eventually_refuses(client, hornet.format_identity(Key().public), "no descriptor")


def test_an_authority_follows_its_listener(joined):
    client, host = joined["host2a"], joined["host1a"]

    def await_record(condition, what):
        def found():
            record = uploaded(joined, host)
            return record if record and condition(record) else None

        return wait_for(found, what, 3 * PATIENCE, pause=0.5)

    old = await_record(lambda record: certificate_in(record, host), "the first record")
    host.cli("key", "renew")
    await_record(lambda record: record.owner != old.owner, "a record under the new signing key")

    host.configure("ota", listen="no")
    host.cli("reload")
    await_record(lambda record: not certificate_in(record, host), "the withdrawal")
    eventually_refuses(client, host.identity, "no descriptor")

    host.configure("ota", listen="yes")
    host.cli("reload")
    wait_for(lambda: pings(client, host.identity), "an answer", 3 * PATIENCE, pause=0.5)

    joined["authority1"].cli("revoke", host.identity)
    authority.wait_for_consensus(host, lambda host: "revoked" in warnings(host), "its own revocation")
    authority.wait_for_consensus(
        client, lambda client: "revoked" in client.cli("ping", "--ota", "-c", 1, host.identity, check=False).stderr,
        "the revocation")


ktap.main(timeout=900)
