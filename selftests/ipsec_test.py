#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Circuits between relays stay inside ESP, even once charon has gone."""

import re
import select
import signal
import socket
from pathlib import Path

import lab
from lab.ipsec import CIRCUIT_PORT
from lib import ktap
from lib.calls import DEDICATED, PATH, caller, carry, drained, joined, listening, transports
from lib.esp import Observer, bring_up_link, established, knock, peer
from lib.ktap import equal, wait_for
from lib.nodes import process_status, warnings
from lib.traffic import count, events


@ktap.fixture
def net():
    with lab.star(2, ipsec=True) as network:
        yield network


def test_only_esp_and_ike(net):
    one, two = net["relay1"], net["relay2"]
    equal((one.ipsec_states(), one.ip("xfrm state")), ({"relay2": "idle"}, ""))
    with Observer(one, two.ipv4) as observer:
        bring_up_link(net)
        established(one, two)
        for _ in range(3):
            joined(net, *PATH)
        equal(set(observer.seen()), {"esp", "ike", "link"})
    equal(transports(one), [DEDICATED] * 3)
    equal(len(two.run("ss", "-Htn", "state", "established", f"sport = {CIRCUIT_PORT}").stdout.splitlines()), 3)

    states = one.ip("xfrm state")
    equal((set(re.findall(r"mode (\w+)", states)), set(re.findall(r"aead (\S+)", states))),
          ({"transport"}, {"rfc4106(gcm(aes))"}))
    entry = peer(one, two)
    equal((entry["endpoint"], entry["state"], entry["nat"]), (f"{two.ipv4}:{CIRCUIT_PORT}", "established", False))
    assert sum(sa["tx_bytes"] for sa in entry["sas"] if sa["direction"] == "out") > 3 * 4096, entry
    equal(one.cli("ipsec").stdout, f"relay2 {two.ipv4}:{CIRCUIT_PORT} established\n")
    equal((warnings(one), net["server"].json("ipsec")), ({}, []))


def test_clear_tcp_is_refused(net):
    two = net["relay2"]
    for address in (two.ipv4, two.ipv6):
        before = count(two, "drop_clear")
        sock = knock(net["client"], address, CIRCUIT_PORT)
        wait_for(lambda before=before: count(two, "drop_clear") > before, "the drop")
        equal(events(knock(net["client"], address, lab.PORT), select.POLLOUT), select.POLLOUT)
        equal(events(sock, select.POLLOUT, 0), 0)
        sock.close()


def test_taken_circuit_port_leaves_the_old_one(net):
    two = net["relay2"]
    near, far = joined(net, *PATH)
    with two.enter():
        ktap.use(socket.create_server(("", 5000)))
    two.configure("node", circuit_port=5000)
    two.cli("reload")
    assert "keeps its old circuit port: TCP port 5000 is taken" in warnings(two)["streams"]
    equal(two.json("descriptor", "show")["streams"], True)
    carry(near, far, 10000)
    joined(net, *PATH)
    equal(set(transports(net["relay1"])), {DEDICATED})

    two.configure("node", circuit_port=None)
    two.cli("reload")
    equal(warnings(two), {})


def test_charon_terminated(net):
    """It takes its policies with it, so only the module stands between a circuit and the wire."""
    one, two = net["relay1"], net["relay2"]
    drained(net)
    near, far = joined(net, *PATH)
    ktap.defer(one.charon.start)
    with Observer(one, two.ipv4):
        one.charon.stop(signal.SIGTERM)
        assert "proto esp" not in one.ip("xfrm policy", "xfrm state")
        before = count(one, "drop_clear")
        near.sendall(b"held")
        wait_for(lambda: count(one, "drop_clear") > before, "the module to drop it")

        late, listener = caller(net, *PATH), listening(net["server"])
        late.setblocking(False)
        late.connect_ex(listener.getsockname())
        wait_for(lambda: len(transports(one)) == 2, "another circuit")
        equal(transports(one), [DEDICATED] * 2)
        wait_for(lambda: "start strongSwan" in warnings(one).get("ipsec", ""), "a warning")
        result = one.cli("ipsec", check=False)
        assert result.returncode == 1 and " unknown" in result.stdout and "charon" in result.stderr, result
        equal((events(far, timeout=0), events(late, select.POLLOUT, 0)), (0, 0))

        one.charon.start()
        equal(far.recv(4), b"held")
        equal(events(late, select.POLLOUT), select.POLLOUT)
        wait_for(lambda: not warnings(one), "the warning to end")


def test_parent_is_confined(net):
    one = net["relay1"]
    child = process_status(one.pid)
    parent = process_status(child["PPid"])
    equal((int(child["CapPrm"], 16), child["Seccomp"]), (0, "2"))
    # CAP_DAC_OVERRIDE and CAP_KILL
    equal((parent["Name"], int(parent["CapPrm"], 16), parent["Seccomp"]), ("hornetd", 0x22, "2"))
    held = {str(path.readlink()).partition(":")[0] for path in Path(f"/proc/{parent['Pid']}/fd").iterdir()}
    equal(held, {"/dev/null", "socket"})
    # Netlink sockets are listed by inode.
    with one.enter():
        netlink = {line.split()[-1] for line in Path("/proc/thread-self/net/netlink").read_text().splitlines()}
    assert not any(str(path.readlink())[8:-1] in netlink for path in Path(f"/proc/{parent['Pid']}/fd").iterdir())


ktap.main()
