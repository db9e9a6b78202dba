#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The hornet command, and what hornetd does besides carrying traffic. The lab is line3."""

import json
import os
import pwd
import socket
import subprocess
from pathlib import Path
from signal import SIGKILL

from lib import ktap
from lib.ktap import equal, wait_for
from lib.networks import refused
from lib.nodes import DAY, process_status, warnings
from lib.traffic import NOBODY, unprivileged

import lab

STRANGER = "aaaqeayeaudaocajbifqydiob4ibceqtcqkrmfyydenbwha5dypv7zyb.anon"
OBJECTS = "init identity status key descriptor guard link session stats monitor clock reload stop ping cat"
OBJECTS += " circuit forward perf network directory service name revoke top doctor"


@ktap.fixture
def net():
    with lab.line3() as network:
        yield network


def refuses(node, words, *phrases, status=1, stdin=""):
    refused(node.cli(*words.split(), check=False, stdin=stdin), *phrases, status=status)


def as_nobody(node, *command):
    """Without -n, so the namespace's name must be found."""
    with node.enter():
        return subprocess.run(
            command, user=NOBODY, group=NOBODY, extra_groups=[], cwd="/", capture_output=True, text=True, check=False
        )


def onion_keys(node):
    return [key for key in node.json("key") if key["type"] == "onion"]


def lone(role):
    """A configured node in a lab of its own."""
    node = ktap.use(lab.Lab("node"))["node"]
    node.init(role)
    return node


def test_help(net):
    client = net["client"]
    for name in OBJECTS.split():
        assert f"\n  {name} " in client.cli("help").stdout
        assert client.cli(name, "help").stdout.startswith("Usage: hornet")
    assert "import" in client.cli("descriptor", "import", "help").stdout
    refuses(client, "lynx", "unknown object", status=2)
    refuses(client, "link fly", "hornet link help", status=2)
    refuses(client, "clock step soon", "whole number", status=2)


def test_status(net):
    status = net["relay1"].json("status")
    equal((status["roles"], status["port"], status["warnings"]), (["relay"], lab.PORT, []))
    equal((status["identity"], status["pid"]), (net["relay1"].identity, net["relay1"].pid))
    equal(net["client"].json("status")["relays"], 3)
    assert net["client"].identity in as_nobody(net["client"], "hornet", "status").stdout


def test_ping_link_session_guard_and_stats(net):
    client, guard = net["client"], net["relay1"].identity
    result = client.json("ping", net["server"].identity, "count", 3, "interval", 0.01, "size", 992)
    equal((result["sent"], result["received"]), (3, 3))
    assert "1 received" in client.cli("ping", "-c", 1, "server", "path", "relay3,relay2").stdout

    links = {link["nickname"]: link for link in client.json("link")}
    equal(sorted(links), ["relay1", "relay3"])
    equal((links["relay1"]["state"], links["relay1"]["fragmenting"]), ("up", "none"))
    assert f"relay1 {net['relay1'].ipv4}:{lab.PORT} up" in client.cli("-s", "link").stdout
    equal([(entry["identity"], entry["state"]) for entry in client.json("guard")], [(guard, "current")])
    assert "relay1 current fixed" in client.cli("guard").stdout
    assert net["relay1"].counters()["cells_relayed"] >= 6
    assert "drop_mac" not in client.cli("stats").stdout
    assert "drop_mac" in client.cli("-s", "stats").stdout

    ktap.use(client.spawn("hornet", "ping", "server"))
    session = wait_for(lambda: client.json("session"), "a session")[0]
    equal((session["forward_path"][0], session["backward_path"][-1]), (guard, guard))
    assert "forward relay1 relay" in client.cli("session").stdout


def test_cat(net):
    listener = ktap.use(net["server"].spawn("hornet", "cat", "-l", 7))
    listener.stdin.write("pong\n")
    listener.stdin.flush()
    words = ("cat", "-u", f"{net['server'].identity}:7", "count", 1)
    equal(wait_for(lambda: net["client"].cli(*words, stdin="ping\n", check=False).stdout, "an answer"), "pong\n")
    equal(listener.stdout.readline(), "ping\n")
    # The end of the input does not cut off what waits for a session.
    net["client"].cli("cat", "server", 7, "-w", 0, stdin="last\n")
    equal(listener.stdout.readline(), "last\n")


def test_failures_say_what_to_do(net):
    client, name = net["client"], net["server"].identity
    refuses(client, "cat server 9", "Connection refused", "check the port", stdin="x")
    refuses(client, f"ping -c 1 {STRANGER}", "descriptor import")
    refuses(client, "ping -c 1 server path-length 4", "add relays")
    refuses(client, "ping -c 1 server path relay1,server", "name different relays")
    refuses(client, f"ping {'b' if name[0] == 'a' else 'a'}{name[1:]}", "checksum")
    assert "role server" in client.cli("cat", "-l", 7, "-w", 0).stderr
    for words in (["link"], ["guard"], ["reload"], ["stop"], ["key", "renew"], ["monitor"]):
        refused(as_nobody(client, "hornet", *words), "needs root")
    refused(as_nobody(client, "hornetd"), "root")
    refused(as_nobody(net["server"], "hornet", "cat", "-l", "7"), "[server]")
    refused(client.run("hornetd", check=False), "already running")


def test_logs_name_no_peers(net):
    client = net["client"]
    for node in net:
        assert not any(other.ipv4 in node.log() or other.identity in node.log() for other in net), node.log()
    client.configure("log", peers="yes")
    client.cli("reload")
    refuses(client, "cat server 9", stdin="x")
    assert net["server"].identity in client.log()


def test_daemon_has_no_privilege(net):
    relay, user = net["relay1"], pwd.getpwnam("hornet")
    status = {name: value.split() for name, value in process_status(relay.pid).items()}
    for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        equal(int(status[name][0], 16), 0)
    equal((status["Seccomp"], status["NoNewPrivs"], status["Groups"]), (["2"], ["1"], []))
    equal(status["Uid"], [str(user.pw_uid)] * 4)
    # The files of a process that is not dumpable are root's.
    equal(os.stat(f"/proc/{relay.pid}/mem").st_uid, 0)
    secret = os.stat(f"{relay.state_folder}/identity-secret.json")
    equal((secret.st_uid, secret.st_mode & 0o777), (0, 0o600))


def test_control_socket_limits_each_user(net):
    relay = net["relay2"]
    callers = [ktap.use(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)) for _ in range(33)]
    with unprivileged():
        for caller in callers:
            caller.connect(f"/run/hornet/netns/{relay.netns}/control")
    callers[-1].settimeout(3)
    equal(callers[-1].recv(100), b"")
    callers[0].send(b'{"version": 2, "command": "status"}')
    assert "version" in json.loads(callers[0].recv(1000))["error"]
    assert relay.json("status")["daemon"]


def test_from_nothing_to_stop():
    node = ktap.use(lab.Lab("node"))["node"]
    refuses(node, "identity", "init")
    refuses(node, "status", "no node", "hornetd")
    refused(node.run("hornetd", "-d", check=False), "hornet.conf is missing", "init")
    refuses(node, "init relay port 70000", "65535", status=2)

    identity = node.json("init", "relay", "server")["identity"]
    equal(node.json("descriptor", "show")["endpoints"], [f"{node.ipv4}:4676", f"[{node.ipv6}]:4676"])
    refuses(node, "init client", "exists")
    os.remove(node.config_file)
    equal(node.json("init", "server")["identity"], identity)
    equal(node.json("identity"), {"identity": identity})

    node.start()
    node.stop()
    refuses(node, "status", "hornetd is not running")
    node.start()
    monitor = ktap.use(node.spawn("hornet", "-j", "monitor"))
    equal(json.loads(monitor.stdout.readline()), {"event": "ready"})
    node.cli("clock", "step", -5)
    equal(node.json("clock")["time_offset"], -5)
    assert "offset -5s" in node.cli("clock").stdout
    equal(json.loads(monitor.stdout.readline())["event"], "node")
    node.cli("stop")
    wait_for(lambda: node.pid is None, "hornetd to exit")
    equal(json.loads(monitor.stdout.readlines()[-1]), {"event": "node", "running": False})


def test_failed_reload_keeps_the_settings():
    node = lone("client")
    node.start()
    assert "descriptor import" in warnings(node)["few_relays"]
    node.configure("client", path_length=2)
    node.configure("server", users="root nobody")
    node.reload()
    wait_for(lambda: node.json("status")["path_length"] == 2, "the reload")
    node.configure("client", path_length=1, colour="red")
    line = Path(node.config_file).read_text().splitlines().index("colour = red") + 1
    refuses(node, "reload", f'hornet.conf:{line}: unknown setting "colour"')
    equal(node.json("status")["path_length"], 2)


def test_descriptors_and_stored_guards(net):
    node = lone("client")
    node.start()
    texts = [net[name].cli("descriptor", "export").stdout for name in ("relay1", "relay2", "relay3", "server")]
    equal(net["client"].json("descriptor", "export", "relay1")["descriptor"], texts[0])
    assert node.cli("descriptor", "import", stdin="Hello,\r\n".join(texts)).stdout.count("Imported") == 4
    assert "up to date" in node.cli("descriptor", "import", stdin=texts[0]).stdout
    equal((node.json("status")["relays"], warnings(node)), (3, {}))
    assert "onion key" in node.cli("descriptor", "show", "relay2").stdout

    forged = texts[0][:100] + ("A" if texts[0][100] != "A" else "B") + texts[0][101:]
    refuses(node, "descriptor import", "signature", stdin=forged)
    Path(node.descriptors, "forged.desc").write_text(forged)
    assert "forged.desc" in node.cli("descriptor").stderr
    assert "descriptors_skipped" in warnings(node)

    equal(node.json("guard"), [])
    ktap.use(node.spawn("hornet", "ping", "server"))
    guards = [guard["identity"] for guard in wait_for(lambda: node.json("guard"), "guards")]
    node.stop(SIGKILL)
    node.start()
    equal([guard["identity"] for guard in node.json("guard")], guards)
    node.cli("descriptor", "delete", guards[0])
    equal((len(node.json("descriptor")), node.json("guard")[0]["state"]), (3, "unlisted"))

    node.advance_clock(22 * DAY)
    wait_for(lambda: "descriptors_expiring" in warnings(node), "a warning")
    node.advance_clock(7 * DAY)
    wait_for(lambda: "clock" in warnings(node), "a warning")
    refuses(node, "ping -c 1 server", "clock")


def test_keys_roll_and_renew():
    node = lone("relay")
    node.start()
    (old,) = onion_keys(node)
    assert f"onion {old['id']} " in node.cli("key").stdout
    stored = Path(node.state_folder, "daemon/keys.json")
    secret = json.loads(stored.read_text())["onion"][0]["secret"]
    published = node.json("descriptor", "show", "node")["published"]
    node.advance_clock(8 * DAY)
    wait_for(lambda: node.json("descriptor", "show", "node")["published"] > published, "a new descriptor")
    assert [key["id"] != old["id"] for key in onion_keys(node)] == [True]
    assert secret not in stored.read_text()

    node.advance_clock(340 * DAY)
    wait_for(lambda: "key renew" in warnings(node).get("certificate_expiring", ""), "a warning")
    offline = f"{node.state_folder}/offline"
    os.rename(f"{node.state_folder}/identity-secret.json", offline)
    refuses(node, "key renew", "secret FILE")
    expires = node.json("key", "renew", "secret", offline)["expires"]
    equal((node.json("descriptor", "show")["certificate_expires"], warnings(node)), (expires, {}))


def test_ceiling_becomes_the_floor():
    node = lone("relay")
    node.start()
    node.restart()
    (before,) = onion_keys(node)
    equal(warnings(node), {})
    node.cli("stop")
    node.start()
    (after,) = onion_keys(node)
    assert after["id"] == before["id"] and after["floor"] >= before["ceiling"]
    assert "setups are refused for another" in warnings(node)["onion_key_floor"]
    node.step_clock(-600)
    wait_for(lambda: [key for key in onion_keys(node) if key["id"] != before["id"]], "a new key")
    equal(warnings(node), {})


ktap.main(timeout=120)
