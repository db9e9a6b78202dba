#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The units that "make install" installs, under a real systemd. Each case goes on from the one before.

Two hosts run systemd. One is an authority and so a server, and the other the network's only relay.
"""

import lab
from lab import authority, systemd
from lib import ktap
from lib.ktap import equal
from lib.traffic import Stream, ask, pair

UNITS = ("hornet-node.service", "hornetd.service", "hornet-dir.service", "hornet-renew.timer")


@ktap.fixture
def net():
    with lab.Lab("host", "relay", "client") as network:
        yield network


@ktap.fixture
def host(net):
    with systemd.booted(net["host"]) as container:
        yield container


@ktap.fixture
def relay(net):
    with systemd.booted(net["relay"]) as container:
        yield container


def states(host):
    return set(host.run("systemctl", "is-active", *UNITS, check=False).stdout.split())


def runs(net):
    return bool(ask(net["host"], "node-get").get("running"))


def test_needs_the_hosts_own_systemd(net):
    for result, advice in (
        (net["client"].cli("up", check=False), f"hornetd -n {net['client'].netns} --daemon"),
        (lab.namespace.run("hornet", "down", check=False), "systemd does not run here"),
    ):
        assert result.returncode == 1 and advice in result.stderr, result


def test_nothing_starts_by_itself(net, host):
    equal((states(host), runs(net)), ({"inactive"}, False))
    result = host.run("hornet", "up", stdin="no token\n", check=False)
    equal((result.returncode, states(host), host.show("hornetd", "UnitFileState")), (1, {"inactive"}, "disabled"))


def test_up_returns_once_all_is_ready(host):
    assert '"hornet up"' in host.run("hornet", "network", "create", "period", authority.PERIOD).stdout
    host.run("hornet", "up")
    equal(states(host), {"active"})
    codes = {warning["code"] for warning in host.json("status")["warnings"]}
    assert not codes & {"gateway", "streams", "onion_keys", "descriptor_unpublished"}, host.json("status")
    for program in ("hornetd", "hornet-dir"):
        ktap.wait_for(lambda name=program: "is ready" in host.journal("-p", "6..6", "-t", name), "a line in the log")


def test_only_the_parent_keeps_privilege(host):
    def privilege(unit):
        found = set()
        for pid in host.run("cat", f"/sys/fs/cgroup{host.show(unit, 'ControlGroup')}/cgroup.procs").stdout.split():
            status = dict(line.split(":", 1) for line in host.run("cat", f"/proc/{pid}/status").stdout.splitlines())
            found.add((status["Uid"].split()[0] == "0", int(status["CapPrm"], 16)))
        return found

    dac_override, kill, net_admin = 1 << 1, 1 << 5, 1 << 12
    equal(privilege("hornetd"), {(True, dac_override | kill | net_admin), (False, 0)})
    equal(privilege("hornet-dir"), {(False, 0)})


def test_one_command_makes_a_relay(net, host, relay):
    relay.run("hornet", "up", "nickname", "alpha", stdin=host.run("hornet", "network", "invite", "relay").stdout)
    equal((relay.state("hornetd"), relay.state("hornet-dir")), ("active", "inactive"))
    client = net["client"]
    client.cli("network", "join", stdin=host.run("hornet", "network", "invite", "client").stdout)
    client.configure("client", path_length=1)
    client.start()
    authority.wait_for_relays(client, ["alpha"])


def test_traffic_outlives_a_restart_and_a_crash(net, host, relay):
    net["host"].identity = name = host.json("status")["identity"]
    ktap.wait_for(lambda: not net["client"].cli("ping", name, "count", 1, check=False).returncode, "an echo", pause=1)
    with Stream(*pair(net, server="host")) as stream:
        first = relay.json("status")["pid"]
        relay.run("systemctl", "restart", "hornetd")
        second = relay.json("status")["pid"]
        assert second != first
        stream.progress()
        relay.run("kill", "-KILL", second)
        ktap.wait_for(lambda: relay.show("hornetd", "NRestarts") == "1", "a restart", pause=1)
        ktap.wait_for(lambda: relay.state("hornetd") == "active", "hornetd")
        stream.progress()


def test_reload_reports_a_refusal(net, host):
    file = host.disk / "etc/hornet/hornet.conf"
    good, pid = file.read_text() + "[node]\nsetup-rate = 321\n", host.json("status")["pid"]
    file.write_text(good + "lanes = many\n")
    assert host.run("systemctl", "reload", "hornetd", check=False).returncode
    equal(ask(net["host"], "node-get")["setup_rate"], 500)
    file.write_text(good)
    host.run("systemctl", "reload", "hornetd")
    equal((ask(net["host"], "node-get")["setup_rate"], host.json("status")["pid"]), (321, pid))


def test_exit_and_devices_work_inside_the_unit(net, relay):
    net["relay"].sysctl("net.ipv4.ip_forward", 1)
    file = relay.disk / "etc/hornet/hornet.conf"
    file.write_text(file.read_text() + "[exit]\nenable = yes\n")
    relay.run("systemctl", "reload", "hornetd")
    ktap.wait_for(lambda: "hornet-exit" in net["relay"].ip("link show"), "the exit's device")
    assert "hornet0" in relay.run("hornet", "exec", "ip", "link").stdout


def test_signing_key_is_renewed(host):
    file = host.disk / "var/lib/hornet/daemon/signing-key.json"
    old, owner = file.read_bytes(), file.stat().st_uid
    host.run("systemctl", "start", "hornet-renew.service")
    assert file.read_bytes() != old
    equal(file.stat().st_uid, owner)


def test_starts_at_boot(net, host):
    identity = host.json("status")["identity"]
    host.cut_power()
    assert not runs(net)
    host.boot()
    ktap.wait_for(lambda: states(host) == {"active"}, "the units")
    equal(host.json("status")["identity"], identity)


def test_either_stop_ends_everything(net, host):
    for command in (["systemctl", "stop", "hornetd"], ["hornet", "stop"]):
        host.run("hornet", "up")
        host.run(*command)
        ktap.wait_for(lambda: states(host) == {"inactive"}, f"the units to end after {command}")
        assert not runs(net)


def test_up_refuses_beside_another_daemon(host):
    host.run("hornetd", "--daemon")
    result = host.run("hornet", "up", check=False)
    assert result.returncode == 1 and "systemd did not start" in result.stderr, result
    host.run("hornet", "stop")


def test_start_fails_with_bad_settings(host):
    file = host.disk / "etc/hornet/hornet.conf"
    good = file.read_text()
    ktap.defer(file.write_text, good)
    file.write_text(good + "[node]\nlanes = many\n")
    result = host.run("hornet", "up", check=False)
    assert result.returncode == 1 and "hornetd does not start" in result.stderr, result


def test_up_says_how_to_go_on_after_a_purge(host):
    file = host.disk / "etc/hornet/hornet.conf"
    ktap.defer(file.write_text, file.read_text())
    file.unlink()
    result = host.run("hornet", "up", check=False)
    assert result.returncode == 1 and "hornet init ROLE" in result.stderr, result


def test_down(net, host):
    host.run("hornet", "up")
    host.run("hornet", "down")
    ktap.wait_for(lambda: states(host) == {"inactive"}, "the units to stop")
    equal((runs(net), host.show("hornetd", "UnitFileState")), (False, "disabled"))


ktap.main()
