#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Metrics for Prometheus: what they show, what they hide, their server and the alert rules."""

import errno
import json
import os
import re
import shutil
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from lab import PORT, Lab, star
from lab.namespace import run
from lab.topologies import lone
from lib import ktap
from lib.ktap import equal, raises, wait_for
from lib.metrics import ADDRESS, TAKEN, call, next_snapshot, page, request, scrape
from lib.networks import refused
from lib.nodes import DAY, warnings
from lib.traffic import count, exchange, pair

STEP, CALLERS = 1024, 16
RELAYED = "hornet_cells_relayed_total"


def promtool(*words, stdin=""):
    if not shutil.which("promtool"):
        ktap.skip("promtool is not installed")
    run("promtool", *words, stdin=stdin)


def rules():
    return Path(shutil.which("hornetd")).parent.parent / "share/hornet/prometheus/alerts.yml"


def changes(before, after):
    return {name for name in after if after[name] != before[name]} - {TAKEN}


def test_a_users_few_cells_do_not_show():
    """The same cells pass both relays. relay2 is the control."""
    net = ktap.use(star(2, start=False))
    coarse, control = net["relay1"], net["relay2"]
    net["client"].configure("client", path_length=2)
    control.configure("metrics", exact="yes")
    net.start()
    before = {node: scrape(node) for node in net}

    near, far = pair(net)
    for _ in range(10):
        exchange(near, far)
    assert count(coarse, "cells_relayed") >= 22
    wait_for(lambda: scrape(control)[RELAYED] == count(control, "cells_relayed"), "the control to show them")
    assert {RELAYED, "hornet_links", "hornet_setups_relayed_total"} <= changes(before[control], scrape(control))
    for node in coarse, net["client"], net["server"]:
        equal(changes(before[node], next_snapshot(node)), set())

    for other in net:
        text = page(control)
        assert not any(name in text for name in (other.identity[:16], other.ipv4, other.ipv6, "relay1", "relay2"))
    equal(set(re.findall(r'(\w+)="', page(control))), {"version", "roles", "backend", "code", "reason"})


def test_load_shows_rounded_and_only_at_the_next_snapshot():
    net = ktap.use(Lab("relay", "other"))
    relay = net["relay"]
    relay.init("relay")
    relay.start()
    before = page(relay)
    with net["other"].enter():
        sock = ktap.use(socket.socket(type=socket.SOCK_DGRAM))
    while count(relay, "drop_length") < 3 * STEP:
        for _ in range(100):
            sock.sendto(b"short", (relay.ipv4, PORT))
    relay.cli("reload")
    relay.advance_clock(150)
    relay.cli("status")
    equal(page(relay), before)

    name = 'hornet_drops_total{reason="length"}'
    shown = next_snapshot(relay)[name]
    assert shown % STEP == 0 and 0 <= count(relay, "drop_length") - shown < 2 * STEP, shown
    relay.restart()
    equal(scrape(relay)[name], 0)


def test_page_has_every_counter_and_warning():
    node = lone("relay")
    values = scrape(node)
    for name in node.counters():
        reason = name.removeprefix("drop_")
        assert (f"hornet_{name}_total" if name == reason else f'hornet_drops_total{{reason="{reason}"}}') in values
    equal(values["hornet_cell_rate_limit"], 25000)
    expiring = 'hornet_warning{code="certificate_expiring"}'
    equal(values[expiring], 0)

    node.advance_clock(340 * DAY)
    values = next_snapshot(node)
    equal(values[expiring], 1)
    equal({name for name in values if name.startswith("hornet_warning") and values[name]},
          {f'hornet_warning{{code="{code}"}}' for code in warnings(node)})
    promtool("check", "metrics", stdin=page(node))


def test_listens_on_loopback_unless_told_otherwise():
    net = ktap.use(Lab("relay", "other"))
    node, other = net["relay"], net["other"]
    node.init("relay")
    node.start()
    page(node)
    with raises(errno.ECONNREFUSED):
        call(other, (node.ipv4, ADDRESS[1]))

    for value, caller, address in ((9100, node, ("127.0.0.1", 9100)), ("[::1]:9101", node, ("::1", 9101)),
                                   (node.ipv4, other, (node.ipv4, ADDRESS[1])), ("no", None, None)):
        node.configure("metrics", listen=value)
        refused(node.cli("reload", check=False), "[metrics]", "restart")
        node.restart()
        assert not caller or TAKEN in page(caller, address)
        with raises(errno.ECONNREFUSED):
            call(node)
        equal(warnings(node), {})

    for value in "localhost", 65536, "127.0.0.1:0", "":
        node.configure("metrics", listen=value)
        refused(node.cli("reload", check=False), "hornet.conf:", "listen", "ADDRESS")
    node.configure("metrics", listen="0.0.0.0", exact="yes")
    refused(node.cli("reload", check=False), "exact", "loopback")


def test_taken_port_is_only_a_warning():
    node = ktap.use(Lab("relay"))["relay"]
    node.init("relay")
    with node.enter(), socket.create_server(ADDRESS):
        node.start()
        assert "127.0.0.1:4683" in warnings(node)["metrics"] and "metrics are not served" in node.log()
        node.cli("reload")
    node.restart()
    assert not warnings(node) and page(node)

    node.configure("node", port=ADDRESS[1])
    node.restart()
    assert "metrics" in warnings(node) and node.json("status")["streams"]


def test_bad_requests_are_refused():
    node = lone("client")
    for status, text in (
        (200, "GET /metrics?x=1 HTTP/1.0\r\n\r\n"),
        (200, "GET /metrics HTTP/1.1\r\nHost: localhost:4683\r\n\r\n"),
        (403, "GET /metrics HTTP/1.1\r\nHost: www.example.org:4683\r\n\r\n"),
        (404, "GET / HTTP/1.0\r\n\r\n"),
        (501, "DELETE /metrics HTTP/1.0\r\n\r\n"),
        (413, "GET /metrics HTTP/1.0\r\nContent-Length: 100000\r\n\r\n"),
        (400, "nonsense\r\n\r\n"),
        (400, f"GET /metrics HTTP/1.0\r\nLong: {'x' * 8200}\r\n\r\n"),
    ):
        equal((text[:40], request(node, text)[0]), (text[:40], status))
    page(node)


def test_idle_callers_give_way():
    node = lone("client")
    files = len(os.listdir(f"/proc/{node.pid}/fd"))
    callers = []
    for _ in range(4):
        for _ in range(CALLERS - 1):
            callers.append(ktap.use(call(node)))
            callers[-1].sendall(b"GET /met")
        page(node)
        assert len(os.listdir(f"/proc/{node.pid}/fd")) <= files + CALLERS
    with suppress(ConnectionResetError):
        equal(callers[0].recv(1), b"")
    callers[-1].sendall(b"rics HTTP/1.0\r\n\r\n")
    equal(callers[-1].recv(12), b"HTTP/1.0 200")


def test_alert_rules():
    promtool("check", "rules", "--lint-fatal", rules())
    cases = Path(__file__).parent / "lib/alerts_cases.yml"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(rules(), folder)
        promtool("test", "rules", shutil.copy(cases, folder))
    text = rules().read_text()
    equal(set(re.findall(r'alertname="(\w+)"', cases.read_text())), set(re.findall(r"alert: (\w+)", text)))

    # A rule that names what no node has would stay silent for ever.
    names = list(scrape(lone("relay")))
    assert set(re.findall(r"hornet_\w+", text)) <= {name.partition("{")[0] for name in names}
    for label, words in re.findall(r'(code|reason)[=!]~(".*?")', text):
        for word in json.loads(words).split("|"):
            assert any(f'{label}="{word}"' in name for name in names), word


ktap.main()
