#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The echo examples, in C and Python and against each other."""

import os

import lab
from lib import ktap

EXAMPLES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "examples")


@ktap.fixture
def net():
    if not os.path.isdir(EXAMPLES):
        ktap.skip("the examples are built when the selftests are installed")
    with lab.line3() as network:
        yield network


def ask(net, client, port):
    return net["client"].run(f"{EXAMPLES}/{client}", net["server"].identity, port, "is anyone there?", check=False)


def serve_both_clients(net, server, port):
    process = ktap.use(net["server"].spawn(f"{EXAMPLES}/{server}", port))
    ktap.equal(process.stdout.readline(), f"Serving port {port}\n")
    for client in ("echo_client", "echo_client.py"):
        result = ask(net, client, port)
        ktap.equal((result.returncode, result.stdout, result.stderr), (0, "is anyone there?\n", ""))


def test_c_server(net):
    serve_both_clients(net, "echo_server", 7)


def test_python_server(net):
    serve_both_clients(net, "echo_server.py", 8)


def test_clients_explain_a_refusal(net):
    for client in ("echo_client", "echo_client.py"):
        result = ask(net, client, 9)
        ktap.equal(result.returncode, 1)
        assert "Connection refused: nothing serves that port" in result.stderr, result.stderr


def test_c_streams(net):
    refused = ask(net, "stream_client", 10)
    assert refused.returncode == 1 and "nothing serves that port" in refused.stderr, refused
    process = ktap.use(net["server"].spawn(f"{EXAMPLES}/stream_server", 10))
    ktap.equal(process.stdout.readline(), "Serving port 10\n")
    for _ in range(2):
        result = ask(net, "stream_client", 10)
        ktap.equal((result.returncode, result.stdout, result.stderr), (0, "is anyone there?\n", ""))


ktap.main()
