#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Traffic goes on without loss while hornetd dies, reloads and changes keys."""

import signal
from pathlib import Path

import lab
from lib import ktap
from lib.ktap import equal
from lib.nodes import logs, move_clocks, now, settle, warnings
from lib.traffic import Stream, ask, dump, pair, sessions


@ktap.fixture
def net():
    with lab.line3() as network:
        yield network


def reload_with(node, content, expected):
    """Send SIGHUP with this in the configuration file. The old file is back when the case ends."""
    path, since = Path(node.config_file), len(node.log())
    ktap.defer(settle, node)
    ktap.defer(path.write_bytes, path.read_bytes())
    path.write_bytes(content)
    node.reload()
    logs(node, expected, since)
    return node.log()[since:]


def renew(net, server, stream, seconds):
    """Let time pass in steps that are short enough for the flow to keep a session."""

    def has_time_left():
        limit = now(net["client"]) + 40
        return all(
            any(session.get("confirmed") and session["expiry"] > limit for session in sessions(net[name], server))
            for name in ("client", "server")
        )

    for _ in range(seconds // 20):
        move_clocks(net, advance=20)
        ktap.wait_for(has_time_left, "a session with time left")
        stream.progress(2)


def test_traffic_needs_no_daemon(net):
    client, server = pair(net)
    with Stream(client, server) as stream:
        for node in net:
            node.stop(signal.SIGKILL)
            stream.progress()
        for node in net:
            node.start()
            stream.progress()
        # The kernel kept its replay state, so this restart costs no setups.
        equal([warnings(node) for node in net], [{}] * 5)
        renew(net, server, stream, 140)
    equal(len(stream.peers), 1)


def test_reload_applies_settings_under_traffic(net):
    with Stream(*pair(net)) as stream:
        for node in net:
            text = Path(node.config_file).read_text() + "[node]\nsetup-rate = 321\nlanes = 2\n"
            reload_with(node, text.encode(), "reloaded")
            settings = ask(node, "node-get")
            equal((settings["setup_rate"], settings["lanes"]), (321, 2))
            stream.progress()


def test_reload_waits_longer_than_a_question(net):
    node = net["server"]
    node.signal(signal.SIGSTOP)
    ktap.defer(node.signal, signal.SIGCONT)
    with node.spawn("hornet", "reload") as reload:
        for _ in range(2):
            result = node.cli("guard", check=False)
            assert result.returncode and "does not answer" in result.stderr, result
        equal(reload.poll(), None)
        node.signal(signal.SIGCONT)
        equal(reload.wait(ktap.PATIENCE), 0)


def test_low_port_needs_a_sysctl(net):
    node, sysctl = net["client"], "net.ipv4.ip_unprivileged_port_start"
    text = Path(node.config_file).read_bytes() + b"[node]\nport = 443\n"
    reload_with(node, text, sysctl)
    ktap.defer(node.sysctl, sysctl, 1024)
    node.sysctl(sysctl, 443)
    reload_with(node, text, "reloaded")
    equal(node.json("status")["port"], 443)


def test_bad_file_keeps_the_old_settings(net):
    node = net["relay1"]
    good, pid = Path(node.config_file).read_text() + "[node]\nsetup-rate = 321\n", node.pid
    line = good.count("\n") + 1
    with Stream(*pair(net)) as stream:
        for bad, cause in (("lanes = many", '"many" is not a whole number'), ("lane = 2", 'unknown setting "lane"')):
            said = reload_with(node, f"{good}{bad}\n".encode(), "keeping the old settings")
            assert f"{node.config_file}:{line}: " in said and cause in said, said
            equal((ask(node, "node-get")["setup_rate"], node.pid), (500, pid))
            stream.progress()
            Path(node.config_file).write_text(good.replace("321", "500"))
    pair(net)


def test_refused_setting_keeps_the_old_settings(net):
    """The file is in order, but the host has no such address."""
    node = net["relay1"]
    text = Path(node.config_file).read_text() + "[node]\nsetup-rate = 321\nlisten = 10.200.0.2\n"
    said = reload_with(node, text.encode(), "keeping the old settings")
    assert node.config_file in said and "not this host's" in said, said
    equal(ask(node, "node-get")["setup_rate"], 500)
    pair(net)


def test_file_as_editors_save_it(net):
    node = net["relay1"]
    text = Path(node.config_file).read_text() + "[node] \n\tsetup-rate=321 # caf\u00e9"
    reload_with(node, text.replace("\n", "\r\n").encode("utf-8-sig"), "reloaded")
    equal(ask(node, "node-get")["setup_rate"], 321)


def test_links_and_svs_change_keys_without_loss(net):
    def keys_in_use():
        links = dump(net["client"], "link-get") + dump(net["relay1"], "link-get")
        found = {key["local_index"] for link in links for key in link.get("key", []) if key.get("current")}
        return found | {(node.name, key["id"]) for node in net for key in dump(node, "key-get") if key.get("current")}

    client, server = pair(net)
    before = keys_in_use()
    assert len(before) >= 8, before
    with Stream(client, server) as stream:
        renew(net, server, stream, 700)
        ktap.wait_for(lambda: not before & keys_in_use(), "all keys to change")
        stream.progress()
    equal(len(stream.peers), 1)


ktap.main()
