#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The Go package's own tests, on a node's own identity and through three relays."""

import json
import os
import re

import hornet
import lab
from hornet.constants import REASON_ERRNO
from lab import module
from lab.namespace import run
from lab.topologies import lone
from lib import ktap
from lib.ktap import equal

PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hornet_go.test")
FREE_FAMILY = 19


def command(*words):
    if not os.path.exists(PROGRAM):
        ktap.skip("the Go tests are built when the selftests are installed, if there is a go command")
    return [PROGRAM, "-test.v", "-test.timeout=280s", *words]


def judge(status, output, *skipped):
    """Go succeeds if it skips everything, so the skips must be the expected ones."""
    results = re.findall(r"^ *--- (PASS|FAIL|SKIP): (\S+)", output, re.MULTILINE)
    if status or {name for result, name in results if result != "PASS"} != set(skipped):
        ktap.note(output)
        raise AssertionError(f"the Go tests gave status {status}")
    return {name for result, name in results if result == "PASS"}


def go(*words, skipped=()):
    result = run(*command(*words), check=False)
    return judge(result.returncode, result.stdout + result.stderr, *skipped)


def between(client, server):
    reasons = [{"Errno": REASON_ERRNO.get(reason, 0), "Text": hornet.reason_text(reason)} for reason in hornet.Reason]
    return [
        f"-client=/run/netns/{client.netns}",
        f"-server=/run/netns/{server.netns}",
        f"-identity={server.identity}",
        f"-family={hornet.family()}",
        f"-reasons={json.dumps(reasons)}",
    ]


def check_suite(passed):
    assert {"TestConn/BasicIO", "TestConn/ConcurrentMethods", "TestHTTP/HTTP/2.0"} <= passed, passed
    ktap.note(f"{len(passed)} Go tests passed")


def test_own_identity():
    node = lone("client")
    check_suite(go(*between(node, node), skipped=("TestDialEnds", "TestPaths", "TestRegistered", "TestStoppedNode")))


def test_three_relays():
    net = ktap.use(lab.line3())
    relays = ",".join(node.identity for node in net if node.role == "relay")
    words = [*between(net["client"], net["server"]), f"-relays={relays}", f"-client-daemon={net['client'].pid}"]
    check_suite(go(*words, skipped=["TestRegistered", "TestStoppedNode"]))


def test_stopped_node():
    node = lone("client")
    words = command("-test.run=TestStoppedNode", "-stops-node", *between(node, node))
    process = ktap.use(node.spawn(*words))
    output = "".join(process.stdout.readline() for _ in range(2))
    assert output.endswith("ready\n"), output
    node.stop()
    node.cli("stop")
    output += process.stdout.read()
    equal(judge(process.wait(), output), {"TestStoppedNode"})


def test_family_parameter():
    command()
    ktap.use(module.restored())
    module.unload()
    equal(go("-test.run=TestFamily", "-family=-1"), {"TestFamily"})
    assert not module.loaded()
    module.load(f"family={FREE_FAMILY}")
    node = lone("client")
    equal(hornet.family(), FREE_FAMILY)
    equal(go("-test.run=TestFamily|TestAddresses", *between(node, node)), {"TestFamily", "TestAddresses"})


ktap.main()
