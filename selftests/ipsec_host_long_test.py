#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""IPsec beside a host's own, with wrong keys, as settings change, and among thousands of relays."""

import base64
import errno
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import lab
from lab.ipsec import CIRCUIT_PORT
from lab.namespace import run
from lib import ktap
from lib.calls import PATH, SHARED, Traffic, caller, drained, joined, listening, transports
from lib.esp import (
    Observer,
    both_ways,
    forge,
    knock,
    network,
    offer,
    published,
    settle_all,
    spis,
)
from lib.ktap import equal, wait_for
from lib.netlink import pack_endpoint
from lib.nodes import DAY, descriptor_file, logs, settle, state_file, stored, warnings
from lib.traffic import ask, dump
from model.descriptor import signing_public


def connections(node):
    return set(re.findall(r"^(\S+): IKE", node.charon.swanctl("--list-conns"), re.MULTILINE))


def pem(kind, prefix, key):
    return f"-----BEGIN {kind}-----\n{base64.b64encode(bytes.fromhex(prefix) + key).decode()}\n-----END {kind}-----\n"


def load_files(node, text, **seeds):
    """As an administrator would, with "swanctl --load-all". A seed gives a key pair, and a public key only that."""
    folder = Path(ktap.use(tempfile.TemporaryDirectory()))
    (folder / "private").mkdir()
    (folder / "pubkey").mkdir()
    for name, key in seeds.items():
        if name.startswith("own"):
            (folder / "private" / name).write_text(pem("PRIVATE KEY", "302e020100300506032b657004220420", key))
            key = signing_public(key)
        (folder / "pubkey" / name).write_text(pem("PUBLIC KEY", "302a300506032b6570032100", key))
    (folder / "swanctl.conf").write_text(text.replace("; ", "\n"))
    run("env", f"SWANCTL_DIR={folder}", "swanctl", "--load-all", "--uri", f"unix://{node.charon.socket}")


def vici(node, command, message=b""):
    with socket.socket(socket.AF_UNIX) as sock:
        sock.connect(str(node.charon.socket))
        packet = bytes([0, len(command)]) + command.encode() + message
        sock.sendall(len(packet).to_bytes(4) + packet)
        return sock.recv(int.from_bytes(sock.recv(4, socket.MSG_WAITALL)), socket.MSG_WAITALL)


def test_foreign_connections_survive():
    """The two hosts have a connection of their own for ICMP, from a file; and one more that came over vici."""
    net, one, two = network(start=False)
    seeds = {one: os.urandom(32), two: os.urandom(32)}

    def load_foreign(node, other):
        load_files(node, f"""connections {{ hornet-office {{ remote_addrs = {other.ipv4}
            local {{ id = {node.name}; pubkeys = own; }}; remote {{ id = {other.name}; pubkeys = other; }}
            children {{ ping {{ mode = transport; local_ts = dynamic[icmp]; remote_ts = dynamic[icmp]; }}; }}
        }}; }}; secrets {{ ike-office {{ id = office; secret = word; }}; }}""",
                   own=seeds[node], other=signing_public(seeds[other]))

    def foreign():
        sas = one.charon.swanctl("--list-sas", "--ike", "hornet-office")
        return (connections(one) & {"hornet-office", "direct"}, re.findall(r"(?:in |out) ([0-9a-f]{8})", sas),
                vici(one, "get-shared"), one.charon.swanctl("--list-certs", "--subject", "relay1"))

    for node, other in ((one, two), (two, one)):
        node.charon.start()
        load_foreign(node, other)
    assert b"yes" in vici(one, "load-conn", b"\1\6direct\1\6remote\3\4auth\0\3psk\2\2")
    one.charon.swanctl("--initiate", "--child", "ping")
    before, keys = foreign(), vici(one, "get-keys")
    assert len(before[0]) == len(before[1]) == 2 and "has private key" in before[3], before

    net.start()
    both_ways(net)
    one.restart()
    two.configure("node", circuit_port=5000)
    settle_all(two, one)
    both_ways(net)
    equal((foreign(), len(connections(one))), (before, 3))

    # The other way round, swanctl does unload what is not in its file.
    since = len(two.charon.log())
    load_foreign(two, one)
    wait_for(lambda: re.search(r"added vici connection: hornet-[0-9a-f]{16}", two.charon.log()[since:]), "a repair")
    two.charon.swanctl("--terminate", "--child", "hornet-out")
    both_ways(net)

    one.cli("stop")
    wait_for(lambda: len(connections(one)) == 2 and "tcp" not in one.ip("xfrm policy"), "the node's to go")
    equal((foreign(), vici(one, "get-keys")), (before, keys))
    one.run("ping", "-c", 1, two.ipv4)


def test_peer_gains_no_entry_to_a_foreign_connection():
    """relay1's host lets in whoever has a key that it trusts, and relay2's host tries its HORNET key there."""
    net, one, two = network(start=False)
    office, seed = os.urandom(32), bytes.fromhex(stored(two, "ike-key.json")["secret"])

    def open_office(limit):
        load_files(one, f"""connections {{ office {{ local {{ id = office; pubkeys = own; }}
            remote {{ auth = pubkey; {limit}; }}; }}; }}""", own=office)

    def gets_in():
        load_files(two, f"""connections {{ visit {{ remote_addrs = {one.ipv4}; childless = force
            local {{ id = "@#{signing_public(seed).hex()}"; pubkeys = own; }}
            remote {{ id = office; pubkeys = other; }}
        }}; }}""", own=seed, other=signing_public(office))
        result = run("swanctl", "--initiate", "--ike", "visit", "--uri", f"unix://{two.charon.socket}", check=False)
        if not result.returncode:
            two.charon.swanctl("--terminate", "--ike", "visit")
        return not result.returncode

    one.charon.start()
    two.charon.start()
    open_office("round = 0")
    one.start()
    wait_for(lambda: '"office" would let in' in warnings(one).get("ipsec", ""), "a warning")
    equal((one.ipsec_states(), gets_in()), ({"relay2": "unloaded"}, False))

    open_office("id = *.example.org")
    one.wait_for_ipsec()
    equal(gets_in(), False)
    # The control, and what remains: charon keeps a key until it restarts.
    open_office("round = 0")
    equal(gets_in(), True)
    wait_for(lambda: "ipsec" in warnings(one), "a warning")


def test_wrong_key_is_refused():
    """relay2's host is set up by hand, from the protocol's description, first with another key under the same name."""
    net, one, two = network()
    two.stop()
    ours, theirs = published(two).ipsec.public, published(one).ipsec.public

    def gets_sa(seed):
        two.charon.stop()
        two.charon.start()
        load_files(two, f"""connections {{ hand {{ remote_addrs = {one.ipv4}; proposals = aes128gcm16-prfsha256-x25519
            local {{ id = "@#{ours.hex()}"; pubkeys = own; }}; remote {{ id = "@#{theirs.hex()}"; pubkeys = other; }}
            children {{ hand {{ mode = transport; esp_proposals = aes128gcm16-x25519
                local_ts = dynamic[tcp]; remote_ts = dynamic[tcp]; }}; }}
        }}; }}""", own=seed, other=theirs)
        run("swanctl", "--initiate", "--child", "hand", "--uri", f"unix://{two.charon.socket}", check=False)
        return bool(spis(one, two))

    equal(gets_sa(os.urandom(32)), False)
    assert "signature validation failed" in one.charon.log()
    equal(gets_sa(bytes.fromhex(stored(two, "ike-key.json")["secret"])), True)
    # It asked for all of TCP.
    selectors = re.findall(r"^src \S+ dst \S+ proto tcp(.*)", one.ip("xfrm policy"), re.MULTILINE)
    assert selectors and all(str(CIRCUIT_PORT) in ports for ports in selectors), selectors


def test_new_key_works_once_its_descriptor_arrives():
    net, one, two = network(start=False)
    folder = ktap.use(tempfile.TemporaryDirectory())
    shutil.copytree(net.descriptors, folder, dirs_exist_ok=True)
    one.configure("node", descriptors=folder)
    state_file(two, "ike-key.json").unlink()
    net.start()
    with Observer(one, two.ipv4, esp=False) as observer:
        sock = caller(net, *PATH)
        with ktap.raises(errno.EHOSTUNREACH):
            sock.connect(listening(net["server"]).getsockname())
        equal(set(observer.seen()), {"ike", "link"})
    shutil.copy(descriptor_file(two), folder)
    settle_all(one)
    both_ways(net)


def test_descriptors_are_followed():
    net, one, two = network()
    both_ways(net)
    two.configure("node", circuit_port=5000)
    settle(two)
    endpoint = pack_endpoint(two.ipv4, 5000)
    wait_for(lambda: [entry["endpoint"] for entry in dump(one, "peer-get")] == [endpoint], "the new port")
    both_ways(net)
    equal(re.findall(rf"dst {two.ipv4}/32 proto tcp dport (\d+)", one.ip("xfrm policy")), ["5000"])

    def is_gone():
        return not (dump(one, "peer-get") or connections(one) or "proto esp" in one.ip("xfrm policy", "xfrm state"))

    text = descriptor_file(two).read_text()
    descriptor_file(two).unlink()
    wait_for(is_gone, "the peer to go with its descriptor")
    one.cli("descriptor", "import", stdin=text)
    wait_for(lambda: connections(one), "the peer to return")
    one.step_clock(29 * DAY)
    wait_for(is_gone, "the peer to go when its descriptor runs out")


def test_turning_it_on_and_off():
    net, one, two = network(ipsec=["relay2"])
    assert not state_file(one, "ike-key.json").exists()
    one.configure("node", ipsec="yes")
    assert "needs a restart" in one.cli("reload", check=False).stderr

    for turn_off in (settle, lab.Node.restart):
        one.charon.start()
        one.configure("node", ipsec="yes")
        one.restart()
        settle_all(one, two)
        one.wait_for_ipsec()
        both_ways(net)
        one.configure("node", ipsec="no")
        turn_off(one)
        settle_all(one, two)
        wait_for(lambda: not connections(one) and b"\5" not in vici(one, "get-keys"), "charon to be left bare")
        equal((dump(one, "peer-get"), ask(one, "node-get")["circuit_port"], published(one).ipsec), ([], 0, None))
        drained(net)
        near, far = joined(net, *PATH)
        equal(transports(one), [SHARED])
        near.close()
        far.close()
    equal((stored(one, "ike-key.json")["version"], state_file(one, "ike-key.json").stat().st_mode & 0o777), (1, 0o600))

    # With neither charon nor the module in the way, the circuit port is like any other.
    observer = Observer(one, two.ipv4)
    knock(one, two.ipv4, CIRCUIT_PORT)
    wait_for(lambda: observer.seen()["tcp"], "clear TCP")


def test_parent_stands_for_the_daemon():
    net, one, two = network(start=False)
    one.charon.start()
    moved = one.charon.socket.rename(one.charon.folder / "charon.moved")
    one.configure("node", charon_socket=moved)
    command = ["hornetd", "-n", one.netns, "--log", one.log_file, "--pid-file", one.pid_file]

    def started():
        since, parent = len(one.log()), ktap.use(subprocess.Popen(command))
        ktap.defer(parent.kill)
        logs(one, "is ready", since)
        assert one.pid != parent.pid
        return parent

    parent = started()
    one.wait_for_ipsec()
    parent.send_signal(signal.SIGHUP)
    logs(one, "reloaded")
    parent.terminate()
    equal((parent.wait(ktap.PATIENCE), one.pid), (0, None))

    started().kill()
    logs(one, "the parent process has gone")
    wait_for(lambda: one.pid is None, "the child to exit")

    state_file(one, "ike-key.json").write_text("{")
    result = run(*command, check=False)
    assert result.returncode == 1 and "ike-key.json: damaged" in result.stderr, result


def test_thousands_of_relays():
    net, one, two = network(start=False)
    real, total = published(two), 3000
    folder = ktap.use(tempfile.TemporaryDirectory())
    shutil.copytree(net.descriptors, folder, dirs_exist_ok=True)
    one.configure("node", descriptors=folder)
    net.start()
    with Traffic(*joined(net, *PATH)) as traffic:
        began = time.monotonic()
        others = [
            forge(real, folder, f"far{n}", endpoints=[(f"198.18.{n >> 8}.{n & 255}", lab.PORT)], ipsec=offer(5000))
            for n in range(total)
        ]

        def loaded():
            return vici(one, "get-conns").count(b"hornet-")

        wait_for(lambda: loaded() == total + 1, "all connections", 600)
        ktap.note(f"{total} relays were signed, read and loaded in {time.monotonic() - began:.0f} s")
        equal(sorted(one.ipsec_states().values()), ["established"] + ["idle"] * total)
        equal((len(dump(one, "peer-get")), one.charon.swanctl("--list-sas").count("IKEv2")), (total + 1, 1))
        traffic.progress()

        # The neighbour that has a link does not wait for the others.
        one.charon.stop()
        one.charon.start()
        traffic.progress()
        equal(re.findall(r"added vici connection: (\S+)", one.charon.log().rpartition("Starting IKE")[2])[0],
              one.charon.swanctl("--list-sas").partition(":")[0])

        for path in others:
            path.unlink()
        wait_for(lambda: loaded() == 1 and len(dump(one, "peer-get")) == 1, "the others to go", 600)
        traffic.progress()


ktap.main(timeout=1200)
