#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Rule 8 in hornetd: what it stores and erases, so that no restart reopens a replay window."""

import base64
import os
import signal
from pathlib import Path

from lab import module
from lab.topologies import lone, small
from lab.visitor import descriptors, relink, visitor
from lib import ktap
from lib.ktap import equal
from lib.nodes import DAY, logs, move_clocks, now, onion_keys, settle, state_file, stored, warnings
from lib.traffic import ask, count, pair


def on_disk(node, secret):
    forms = (secret, secret.hex().encode(), secret.hex().upper().encode(), base64.b64encode(secret)[:40])
    folders = (node.state_folder, Path(node.config_file).parent, Path(node.log_file).parent)
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return any(form in path.read_bytes() for path in files for form in forms)


def check_reboot(reboot):
    net = small()
    relay, model = net["relay1"], visitor(net.add("model"))
    known = descriptors(relay)
    path, flow = [known["relay1"]], model.new_flow(0)
    setup = model.prepare(flow, path, known["server"], path)
    model.complete(flow, setup, ktap.PATIENCE)

    def dropped_as(counter, cell):
        relink(model, known["relay1"])
        before = relay.counters()
        model.send(setup.first_hop, cell)
        fates = ("setups_relayed", "cells_relayed", "drop_setup_replay", "drop_floor", "drop_expired", "drop_fs")
        equal(ktap.wait_for(lambda: [name for name in fates if count(relay, name) > before[name]], "a fate"), [counter])

    dropped_as("drop_setup_replay", setup.cell)
    [(key_id, key)] = onion_keys(relay).items()
    reboot(net)
    net.start()
    floor = onion_keys(relay)[key_id]["floor"]
    dropped_as("drop_floor", setup.cell)
    assert key["ceiling"] <= floor <= now(relay) + 360
    dropped_as("drop_floor", model.prepare(flow, path, known["server"], path).cell)
    dropped_as("drop_fs", flow.session.cell(flow.cut(b"x")[0]))
    assert "restart" in warnings(relay)["onion_key_floor"]
    logs(relay, "setups are refused")

    move_clocks(net, advance=240)
    equal(warnings(relay), {})
    pair(net)
    dropped_as("drop_expired", setup.cell)
    ask(relay, "clock-set", step=setup.expiry - 60 - now(relay))
    dropped_as("drop_floor", setup.cell)


def test_rule_8_node_restart_reopens_nothing():
    def reboot(net):
        net["relay1"].cli("stop")
        ktap.wait_for(lambda: not net["relay1"].pid, "hornetd to exit")

    check_reboot(reboot)


def test_rule_8_module_reload_reopens_nothing():
    def reboot(net):
        for node in net:
            node.stop(signal.SIGKILL)
        module.unload()
        module.load()

    ktap.use(module.restored())
    check_reboot(reboot)


def test_rule_8_ceiling_is_on_disk_first():
    node = lone("relay")

    def ceilings():
        """The kernel's is read first, so a daemon that works in the right order cannot be caught out."""
        [(key_id, key)] = onion_keys(node).items()
        return key["ceiling"], stored(node, "ceilings.json")["ceilings"][str(key_id)]

    kernel, disk = ceilings()
    assert now(node) < kernel <= disk <= now(node) + 360

    folder = state_file(node, "")
    mode = folder.stat().st_mode
    folder.chmod(0o500)
    ask(node, "clock-set", advance=100)
    settle(node)
    kernel, disk = ceilings()
    assert kernel <= disk < now(node) + 300, (kernel, disk)
    assert "ceilings.json" in warnings(node)["onion_keys"]

    folder.chmod(mode)
    ktap.wait_for(lambda: ceilings()[0] > now(node) + 300, "the ceiling to rise")
    kernel, disk = ceilings()
    assert kernel <= disk <= now(node) + 360
    equal(warnings(node), {})


def test_rule_8_key_with_a_distant_floor_is_replaced():
    """The clock was ahead before the reboot, and is right after it."""
    net = small()
    relay = net["relay1"]
    [old] = onion_keys(relay)
    move_clocks([relay], step=1000)
    relay.cli("stop")
    relay.start()
    [(new, key)] = onion_keys(relay).items()
    assert new != old and not key["floor"]
    assert old not in [entry["id"] for entry in stored(relay, "keys.json")["onion"]]
    logs(relay, "clock went back")
    settle(net["client"])
    pair(net)


def test_rule_8_keys_without_ceilings_are_replaced():
    node = lone("relay")
    old = {entry["id"] for entry in stored(node, "keys.json")["onion"]}
    node.cli("stop")
    state_file(node, "ceilings.json").unlink()
    node.start()
    assert onion_keys(node) and not old & set(onion_keys(node))


def test_rule_8_old_secrets_are_erased():
    node, sv = lone("relay"), os.urandom(32)
    ask(node, "key-set", type="sv", secret=sv)
    node.restart()
    first, second, *_ = stored(node, "keys.json")["onion"]
    secret = bytes.fromhex(first["secret"])

    ask(node, "clock-set", step=first["until"] - now(node))
    settle(node)
    equal(set(onion_keys(node)), {first["id"], second["id"]})
    assert on_disk(node, secret) and not on_disk(node, sv)

    # A step, so that the kernel's own lifetime for the key does not do the daemon's work.
    ask(node, "clock-set", step=301)
    settle(node)
    equal(set(onion_keys(node)), {second["id"]})
    assert not on_disk(node, secret)


def test_warnings_come_before_anything_runs_out():
    net = small()
    client, relay = net["client"], net["relay1"]
    net["server"].stop()
    equal((warnings(client), warnings(relay)), ({}, {}))

    def pass_days(days):
        move_clocks([client, relay], advance=days * DAY)
        settle(relay)
        settle(client)

    # The relay's descriptor is renewed, and the server's is not. No onion key ends before its descriptor.
    pass_days(22)
    assert "1 run out within" in warnings(client)["descriptors_expiring"]
    logs(client, "run out within")
    for item in descriptors(client).values():
        assert max(key.until for key in item.onion_keys) >= item.expires

    os.chmod(net.descriptors, 0o555)
    pass_days(8)
    assert "descriptor_unpublished" in warnings(relay)
    os.chmod(net.descriptors, 0o777)

    pass_days(310)
    assert "key renew" in warnings(relay)["certificate_expiring"]
    logs(relay, "certificate runs out in")
    relay.cli("key", "renew")
    assert not {"certificate_expiring", "descriptor_unpublished"} & set(warnings(relay))
    assert descriptors(client)["relay1"].certified_until > now(relay) + 360 * DAY


ktap.main()
