# SPDX-License-Identifier: GPL-2.0
"""Today's tools with an earlier module, which $HORNET_PREVIOUS names."""

import os
import re
import socket

import hornet
from lab import authority, module
from lab.namespace import run
from lib import ktap
from lib.ktap import equal
from lib.traffic import Stream, pair

# Without arguments these change the node, or never end.
ACTIVE = {"up", "down", "stop", "monitor", "top", "exec"}


@ktap.fixture
def net():
    with module.restored():
        module.unload()
        run("insmod", os.environ["HORNET_PREVIOUS"])
        with authority.founded("authority", "relay1", "relay2", "relay3", "server", "client") as network:
            name, client = network["server"].identity, network["client"]
            ktap.wait_for(lambda: not client.cli("ping", name, "count", 1, check=False).returncode, "an echo", pause=1)
            yield network


def test_datagrams_outlive_reloads_and_restarts(net):
    with Stream(*pair(net)) as stream:
        for node in net:
            node.cli("reload")
            node.stop()
            node.start()
            stream.progress()


def test_streams(net):
    with net["server"].enter():
        listener = ktap.use(hornet.socket(type=socket.SOCK_STREAM))
    listener.bind((net["server"].identity, 7))
    listener.listen()
    with net["client"].enter():
        near = ktap.use(hornet.create_connection(listener.getsockname()))
    near.sendall(b"hello")
    equal(ktap.use(listener.accept()[0]).recv(100), b"hello")


def test_default_settings_need_no_newer_module(net):
    for node in net:
        assert "too old" not in node.cli("status").stdout + node.log(), node.log()


def test_every_command_works_or_says_why(net):
    objects = set(re.findall(r"^  (\w+) ", run("hornet", "help").stdout, re.M)) - ACTIVE
    assert {"status", "stats", "link", "circuit"} <= objects
    for name in sorted(objects):
        result = net["relay1"].cli(name, check=False)
        if name == "doctor":
            assert result.returncode == 3 and "another build" in " ".join(result.stdout.split()), result
        else:
            assert result.returncode in (0, 1, 2), result
        assert not re.search("not supported|attribute|Invalid argument|netlink", result.stdout + result.stderr), result
        if "too old" in result.stderr:
            ktap.note(f"hornet {name}: {result.stderr}")


ktap.main(timeout=600)
