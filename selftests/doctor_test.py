#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""hornet doctor: each check on a node that is well, and on one that is not."""

import json
import os
import re
import shutil
import socket
import tempfile
from pathlib import Path

from lab import PORT, Lab, authority, module, star
from lab.namespace import run
from lab.topologies import lone
from lib import ktap
from lib.ktap import equal, wait_for
from lib.networks import refused
from lib.nodes import DAY, warnings

CHECKS = ["module", "daemon", "reload", "firewall", "reachability", "clock", "mtu", "ipsec"]


def findings_of(result):
    report = json.loads(result.stdout)
    results = [finding["result"] for finding in report["findings"]]
    equal([report[key] for key in ("faults", "warnings", "skipped")],
          [results.count(word) for word in ("fault", "warning", "skipped")])
    equal(result.returncode, 1 if report["faults"] else 3 if report["warnings"] else 0)
    assert all(finding.get("advice") for finding in report["findings"] if finding["result"] in ("fault", "warning"))
    return report["findings"]


def examine(node, *checks):
    return findings_of(node.cli("-j", "doctor", *checks, check=False))


def having(findings, result, *phrases):
    return [finding for finding in findings if finding["result"] == result and
            all(phrase in f"{finding['text']} {finding.get('advice')}" for phrase in phrases)]


def expect(findings, result, *phrases):
    """There is such a finding, and none that is worse."""
    order = ["ok", "skipped", "warning", "fault"]
    worse = order[max(order.index(result), 1) + 1:]
    assert having(findings, result, *phrases) and not any(having(findings, word) for word in worse), findings
    return having(findings, result, *phrases)[0]


def drop(space, hook, rule):
    space.nft(f"table inet fault {{ chain rules {{ type filter hook {hook} priority 0; {rule} drop; }}; }}")


def mend(space):
    space.nft("flush ruleset")


def with_mount(node, mount, *checks):
    script = f"mount {mount} && exec hornet -n {node.netns} -j doctor {' '.join(checks)}"
    return findings_of(run("unshare", "--mount", "sh", "-c", script, check=False))


def test_module():
    with module.restored(), Lab("relay") as net:
        node = net["relay"]
        hidden = f"-t tmpfs none /lib/modules/{os.uname().release}"
        expect(examine(node, "module"), "ok", "is loaded")
        expect(with_mount(node, hidden, "module"), "warning", "not installed", "linux-headers")
        module.unload()
        findings = examine(node)
        expect(findings, "fault", "not loaded", "modprobe hornet")
        expect(findings, "fault", "is missing", "init")
        equal(list(dict.fromkeys(finding["check"] for finding in findings)), CHECKS)
        expect(with_mount(node, hidden, "module"), "fault", "neither loaded nor installed")


def test_daemon():
    node = lone("relay")
    expect(examine(node), "ok", f"process {node.pid}")
    node.advance_clock(340 * DAY)
    assert "key renew" in expect(examine(node, "daemon"), "warning", "certificate")["advice"]
    node.stop()
    expect(examine(node), "fault", "hornetd is not running", "--daemon")
    refused(node.cli("doctor", "teeth", check=False), "teeth", status=2)
    refused(node.run("setpriv", "--reuid", 65534, "hornet", "doctor", check=False), "root")


def test_changed_settings():
    node = lone("relay")
    file = Path(node.config_file)
    file.write_text("# A comment is no change.\n" + file.read_text())
    expect(examine(node, "reload"), "ok", "settings")
    node.configure("node", lanes=2)
    expect(examine(node, "reload"), "warning", "has changed", 'reload"')
    node.cli("reload")
    expect(examine(node, "reload"), "ok", "settings")
    node.configure("node", lanes=99)
    expect(examine(node, "reload"), "fault", "hornet.conf:", "lanes")
    node.configure("node", lanes=2, user="root")
    refused(node.cli("reload", check=False), "restart")
    expect(examine(node, "reload"), "warning", "has changed")


def test_changed_daemon_and_module():
    node = ktap.use(Lab("relay"))["relay"]
    folder = Path(ktap.use(tempfile.TemporaryDirectory()))
    original = Path(shutil.which("hornetd")).read_bytes()

    def install(contents):
        (folder / "new").write_bytes(contents)
        (folder / "new").chmod(0o755)
        (folder / "new").replace(folder / "hornetd")

    install(original)
    node.init("relay")
    node.launcher = ["env", f"PATH={folder}"]
    node.start()
    install(original)
    expect(examine(node, "reload"), "ok", "the hornetd that runs")
    install(original + b"\0")
    expect(examine(node, "reload"), "warning", f"{folder}/hornetd has changed", "restart hornetd")
    node.restart()
    expect(examine(node, "reload"), "ok", "the module that is loaded")

    path = Path(run("modinfo", "-n", "hornet").stdout.strip())
    if path.suffix != ".ko":
        ktap.skip("the module is compressed")
    (folder / "other.ko").write_bytes(re.sub(rb"srcversion=\w{4}", b"srcversion=ZZZZ", path.read_bytes()))
    expect(with_mount(node, f"--bind {folder}/other.ko {path}", "reload"), "warning", "another build", "reboot")


def guarded(rules, policy="drop", more="", family="inet", hook="input"):
    chain = f"chain guard {{ type filter hook {hook} priority 0; policy {policy}; {rules}; }}"
    return f"table {family} host {{\n{more}\n{chain}\n}}"


USUAL = "ct state established,related accept; ct state invalid drop; iif lo accept; tcp dport 22 accept"
OPEN = [
    guarded(f"{USUAL}; udp dport 4676 counter accept"),
    guarded("meta l4proto { tcp, udp } th dport 4000-5000 accept"),
    guarded("udp dport @open limit rate 1000/second accept",
            more="set open { type inet_service; elements = { 53, 4676 }; }"),
    guarded('iifname "eth*" jump zone; reject', "accept", "chain zone { udp dport vmap { 53: drop, 4676: accept }; }"),
    guarded("jump zone; accept", more="chain zone { ip protocol udp return; drop; }"),
    guarded("ip saddr 192.0.2.0/24 drop; tcp dport 4676 drop; iifname wlan0 drop", "accept"),
    guarded("iifname @odd drop", "accept", 'set odd { type ifname; elements = { "@odd" }; }'),
    guarded("udp dport @none drop", "accept", "set none { type inet_service; }"),
    guarded("udp dport vmap @ports", more="map ports { type inet_service: verdict; elements = { 4676: accept }; }"),
    guarded(USUAL, family="ip6"),
    guarded(USUAL, hook="forward"),
    guarded(USUAL, more="flags dormant"),
]
CLOSED = [
    guarded(USUAL),
    guarded(f"{USUAL}; tcp dport 4676 accept; udp dport 4677 accept"),
    guarded("udp dport != 53 drop; udp dport 4676 accept", "accept", family="ip"),
    guarded("ip saddr 192.0.2.1 udp dport 4676 accept; meta nfproto ipv6 accept"),
    guarded("ct state vmap { established: accept, new: goto zone }; accept", more="chain zone { counter; }"),
    guarded("udp dport 4676 drop", "accept", hook="prerouting"),
    guarded("udp dport 4676 accept") + "\n" + guarded("meta l4proto udp reject", "accept", family="ip"),
]


def test_firewall_verdict_is_the_kernels():
    net = ktap.use(Lab("relay", "other"))
    node = net["relay"]
    node.init("relay")
    node.configure("node", streams="no")
    with node.enter():
        server = ktap.use(socket.socket(type=socket.SOCK_DGRAM))
    server.bind(("", PORT))
    server.settimeout(ktap.PATIENCE)

    def send(message):
        with net["other"].enter(), socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.sendto(message, (node.ipv4, PORT))

    def arrives():
        """It opens the firewall for a second packet, which ends the wait."""
        node.nft("table ip seen { chain rules { type filter hook prerouting priority -500; counter; }; }")
        send(b"first")
        wait_for(lambda: "packets 0" not in node.nft("list table ip seen"), "the packet")
        mend(node)
        send(b"last")
        return list(iter(lambda: server.recv(10), b"last")) == [b"first"]

    for rules in ["", *OPEN]:
        node.nft(rules)
        findings = examine(node, "firewall")
        assert having(findings, "ok", "udp 4676") and len(findings) == 1 and arrives(), (rules, findings)
    for rules in CLOSED:
        node.nft(rules)
        findings = examine(node, "firewall")
        assert having(findings, "fault", "host guard", "udp 4676") and not arrives(), (rules, findings)

    node.nft(guarded("meta mark 7 accept"))
    expect(examine(node, "firewall"), "skipped", "cannot be judged")
    mend(node)

    # The advice works, for every port.
    node.configure("node", streams="yes", ipsec="yes", address=[node.ipv4, f"[{node.ipv6}]"])
    node.nft(guarded(f"{USUAL}; ip protocol udp accept"))
    faults = having(examine(node, "firewall"), "fault")
    equal((len(faults), len(having(faults, "fault", "IPv6"))), (6, 3))
    for fault in faults:
        run(*re.search('"(.*)"', fault["advice"])[1].split())
    expect(examine(node, "firewall"), "ok", "udp 4676, tcp 4676, udp 500, udp 4500, esp, tcp 4677")


def test_reachability_and_whom_it_contacts():
    net = ktap.use(star(3))
    client, relay = net["client"], net["relay1"]
    for node, contacts in (client, ["relay1"]), (net["server"], ["relay1", "relay2", "relay3"]):
        with node.capture() as capture:
            findings = examine(node)
            seen = {packet.destination for packet in capture.packets() if packet.source == node.ipv4}
        expect(findings, "ok", f"{len(contacts)} of {len(contacts)} relays answer")
        equal(seen, {net[name].ipv4 for name in contacts})
    text = relay.cli("doctor").stdout
    assert all(re.search(f"^{check} +ok ", text, re.M) for check in CHECKS) and "faults: 0" in text, text

    drop(net.router, "forward", f"ip daddr {net['relay3'].ipv4}")
    with net["relay3"].spawn("hornet", "-j", "doctor", "reachability") as cut_off:
        expect(examine(relay, "reachability"), "warning", "1 of 2 relays answer; not relay3")
        expect(json.load(cut_off.stdout)["findings"], "fault", "no relay answers", "firewall")
    mend(net.router)
    relay.configure("node", address="10.200.0.2")
    expect(examine(relay, "reachability"), "warning", "10.200.0.2", "not on this host")

    client.configure("client", guards=None)
    client.restart()
    expect(examine(client, "reachability"), "skipped", "no guard yet")


def test_authority_says_whether_it_is_reached():
    net = ktap.use(authority.founded("authority1"))
    founder, relay = net["authority1"], net.add("relay1")
    expect(examine(founder, "reload"), "ok", "the hornet-dir that runs")
    expect(examine(founder, "firewall"), "ok", "tcp 4680")
    drop(net.router, "forward", f"ip daddr {relay.ipv4} udp dport {PORT}")
    authority.join(relay, authority.invite(founder, "relay"))
    wait_for(lambda: "no answer" in warnings(relay).get("unregistered", ""), "the refusal", pause=0.5)
    expect(examine(relay, "reachability"), "fault", f"no answer at {relay.ipv4}", "NAT")
    mend(net.router)
    wait_for(lambda: having(examine(relay, "reachability"), "ok", "1 of 1 authorities"), "its check", pause=1)


def test_clock():
    net = ktap.use(star(3))
    client, relay = net["client"], net["relay2"]
    expect(examine(relay, "clock"), "ok", "agrees")
    relay.step_clock(30)
    expect(examine(relay, "clock"), "warning", "ahead of", "timedatectl")
    relay.step_clock(-1230)
    expect(examine(relay, "clock"), "fault", "20 minutes behind")
    expect(examine(net["relay1"], "clock"), "ok", "agrees")
    client.step_clock(1200)
    # Before it follows its guard, and after.
    for _ in range(2):
        expect(examine(client, "clock"), "warning", "20 minutes ahead of")


def test_mtu():
    net = ktap.use(star(2))
    expect(examine(net["client"], "mtu"), "ok", "1 of 1 links")
    net.router.ip("link set relay2 mtu 1280")
    net["relay2"].ip("link set eth0 mtu 1280")
    assert "ICMP" not in expect(examine(net["relay2"], "mtu"), "warning", "fragments", "1280", "1428")["advice"]
    drop(net.router, "output", "icmp type destination-unreachable")
    expect(examine(net["server"], "mtu"), "warning", "1 of 2 links", "let ICMP through")


def test_ipsec():
    net = ktap.use(star(3, ipsec=True, start=False))
    relay = net["relay1"]
    drop(net.router, "forward", f"ip daddr {net['relay3'].ipv4} udp dport {{ 500, 4500 }}")
    net.start()
    expect(examine(net["client"], "ipsec"), "ok", "off")
    with net["relay3"].spawn("hornet", "-j", "doctor", "ipsec") as cut_off:
        expect(examine(relay, "ipsec"), "warning", "no SA comes up with relay3,")
        expect(json.load(cut_off.stdout)["findings"], "fault", "no SA", "UDP 500")
    net["relay3"].cli("descriptor", "delete", "relay3")
    net["relay3"].stop()
    relay.cli("reload")
    expect(examine(relay, "ipsec"), "ok", "there are SAs")
    relay.charon.stop()
    expect(examine(relay, "ipsec"), "fault", "charon")


ktap.main()
