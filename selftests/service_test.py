#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Hidden services and names, as their users see them."""

import errno
import os
import socket
import subprocess
import threading
from pathlib import Path

import hornet
from hornet import Reason

from lab import authority, services
from lib import ktap
from lib.ktap import equal, wait_for
from lib.networks import (
    add_service,
    guards_of,
    hidden_pair,
    kill_node,
    names_of,
    peers_of,
    refused,
    revive_node,
    service_state,
)
from lib.nodes import has_in_memory, logs, move_clocks, now, process_status, stored, warnings
from lib.traffic import (
    MAX,
    connected,
    count,
    dump,
    exchange,
    fails,
    opened,
    paused,
    recover,
    relays,
    sessions,
    user,
)

RELAYS = authority.numbered("relay", 7)
# Seconds before a session's expiry.
RENEWAL_DUE = 45


@ktap.fixture
def net():
    with authority.founded("authority1", *RELAYS, "service", "client1", "client2") as network:
        yield network


def listen(node, address, port):
    with node.enter():
        listener = ktap.use(hornet.create_server((address, port)))
    listener.settimeout(ktap.PATIENCE)
    return listener


def dial(node, address, port):
    with node.enter():
        return ktap.use(hornet.create_connection((address, port), timeout=ktap.PATIENCE))


def accept(listener):
    sock = ktap.use(listener.accept()[0])
    sock.settimeout(ktap.PATIENCE)
    return sock


def test_one_command_publishes_a_web_server(net):
    with services.nginx(net["service"], 8080) as folder:
        (folder / "file").write_bytes(os.urandom(2_000_000))
        address = add_service(net["service"], "web", "--port", 80, "--to", "127.0.0.1:8080")
        with services.command(net["client1"], "forward", 0, f"{address}:80") as entry:
            net["client1"].run("curl", "-qfsS", "--noproxy", "*", "-o", folder / "copy",
                               f"http://127.0.0.1:{entry.port}/file")
        equal(services.checksum(folder / "copy"), services.checksum(folder / "file"))
        equal((folder / "access.log").read_text().split(), ["127.0.0.1"])
    assert address != net["service"].identity
    with fails(errno.ECONNREFUSED, Reason.REFUSED):
        dial(net["client1"], address, 8080)


def test_a_server_that_is_down_is_reported(net):
    address = add_service(net["service"], "down", "--port", 81)
    with ktap.raises(errno.ECONNRESET):
        dial(net["client1"], address, 81).recv(1)
    wait_for(lambda: "127.0.0.1:81: Connection refused" in warnings(net["service"]).get("services", ""), "a warning")
    net["service"].cli("service", "delete", "down", "--port", 81)
    wait_for(lambda: "services" not in warnings(net["service"]), "the warning to go")
    with fails(errno.ECONNREFUSED, Reason.REFUSED):
        dial(net["client1"], address, 81)


def test_datagrams_of_every_size(net):
    client, server = hidden_pair(net["client1"], net["service"], add_service(net["service"], "sizes"))
    for size in (0, 1, 623, 624, 625, 992, 1248, 20_000, MAX):
        exchange(client, server, os.urandom(size))


def test_streams_end_in_order_or_are_reset(net):
    address = add_service(net["service"], "streams")
    listener = listen(net["service"], address, 5)
    data = os.urandom(1_000_000)
    near, far = dial(net["client1"], address, 5), accept(listener)
    writer = threading.Thread(target=lambda: (near.sendall(data), near.shutdown(socket.SHUT_WR)))
    writer.start()
    equal(far.makefile("rb").read() == data, True)
    writer.join()
    far.sendall(b"thanks")
    far.close()
    equal(near.makefile("rb").read(), b"thanks")

    near, far = dial(net["client1"], address, 5), accept(listener)
    [circuit] = [entry for entry in net["service"].json("circuit") if entry.get("port") == 5 and not entry["closing"]]
    equal(circuit["role"], "destination")
    net["service"].cli("circuit", "close", circuit["id"])
    with ktap.raises(errno.ECONNRESET):
        near.recv(1)


def test_each_service_has_its_own_identity_and_ports(net):
    first, second = (add_service(net["service"], label) for label in ("first", "second"))
    pairs = [hidden_pair(net["client1"], net["service"], address) for address in (first, second)]
    for number, (client, server) in enumerate(pairs):
        exchange(client, server, b"%d" % number)
    own = opened(net["service"])
    own.bind(("", 8))
    client = connected(net["client1"], (first, 8))
    with fails(errno.ECONNREFUSED, Reason.REFUSED):
        client.send(b"for the node itself")
        client.recv(MAX)
    # Its own host reaches it as anyone does.
    exchange(connected(net["service"], (second, 7)), pairs[1][1])


def test_both_ends_talk_only_to_their_guards(net):
    host, visitor = net["service"], net["client2"]
    captures = {node: ktap.use(node.capture()) for node in (host, visitor)}
    address = add_service(host, "quiet")
    host.cli("name", "register", "quiet", "service", "quiet")
    ktap.defer(host.cli, "name", "release", "quiet")
    hidden_pair(visitor, host, address)
    listen(host, address, 5)
    dial(visitor, visitor.cli("name", "resolve", "quiet").stdout.strip(), 5)
    for node, capture in captures.items():
        node.cli("directory", "update")
        peers = peers_of(net, node, capture)
        assert peers and peers <= set(guards_of(net, node)), peers
        node.cli("directory", "update", "direct")
        assert "authority1" in peers_of(net, node, capture)


def test_the_authority_stores_nothing_readable(net):
    address = add_service(net["service"], "secret")
    net["service"].cli("name", "register", "unguessable", "service", "secret")
    ktap.defer(net["service"].cli, "name", "release", "unguessable")
    state = b"".join(path.read_bytes() for path in Path(net["authority1"].state_folder, "authority").iterdir())
    assert hornet.parse_identity(net["relay1"].identity) in state
    for secret in (hornet.parse_identity(address), address.encode(), b"unguessable"):
        assert secret not in state


def test_rule_10_a_service_pins_its_second_relays(net):
    host = net["service"]
    address = add_service(host, "pinned")
    listener = listen(host, address, 5)
    for _ in range(30):
        dial(net["client1"], address, 5)
        accept(listener)
    paths = [relays(net, circuit["path"]) for circuit in dump(host, "circuit-get") if circuit.get("port") == 5]
    pinned = names_of(net, (hornet.format_identity(bytes.fromhex(relay["identity"]))
                            for relay in stored(host, "second-relays.json")["guards"]))
    # An introduction that a slow client repeats leaves one more circuit, which must obey too.
    assert len(paths) >= 30, paths
    equal(len(pinned), 4)
    assert {path[0] for path in paths} <= set(guards_of(net, host))
    assert {path[1] for path in paths} <= set(pinned)


def test_a_private_service_is_open_only_to_its_clients(net):
    host, friend, stranger = net["service"], net["client1"], net["client2"]
    address = add_service(host, "private", "--private")
    other = add_service(host, "other")
    key = friend.cli("service", "key", address).stdout.strip()
    assert key not in (friend.cli("service", "key", other).stdout.strip(),
                       stranger.cli("service", "key", address).stdout.strip())
    refused(friend.cli("ping", address, "-c", 1, check=False), "open only to other clients", "hornet service key")

    host.cli("service", "allow", "private", key)
    client, server = hidden_pair(friend, host, address)
    refused(stranger.cli("ping", address, "-c", 1, check=False), "open only to other clients")

    # The flow that it has must not go on, nor be told of new points.
    host.cli("service", "deny", "private", key)
    equal(sessions(host, server), [])
    with fails(errno.ECONNREFUSED, Reason.NOT_ALLOWED):
        client.send(b"still here")
        client.recv(MAX)
    refused(host.cli("service", "deny", "private", key, check=False), "lists no client")
    refused(host.cli("service", "allow", "private", "beef", check=False), "64 digits", status=2)


def test_a_service_survives_the_loss_of_a_point(net):
    host, visitor = net["service"], net["client1"]
    address = add_service(host, "robust")

    def points():
        return names_of(net, (point["identity"] for point in service_state(host, "robust")["points"]))

    def carried():
        return {name: count(net[name], "cells_unnested") for name in points()}

    wait_for(lambda: len(points()) == 3, "three points")
    client, server = hidden_pair(visitor, host, address)
    before = carried()
    for _ in range(50):
        exchange(client, server)
    point = max(before, key=lambda name: count(net[name], "cells_unnested") - before[name])
    kill_node(net[point])
    try:
        recover(client, server)
        wait_for(lambda: len(points()) == 3 and point not in points(), "another point")
        hidden_pair(net["client2"], host, address, port=8)
    finally:
        revive_node(net[point])
        for node in net:
            authority.wait_for_relays(node, RELAYS)


def new_tunnels(host, label):
    """Wait until all three have over 100 s left, and return the latest expiry."""
    def latest():
        expiries = [point["expires"] for point in service_state(host, label)["points"]]
        return len(expiries) == 3 and min(expiries) > now(host) + 100 and max(expiries)

    return wait_for(latest, "the service's next tunnels")


def wait_for_a_note(visitor, client, server):
    def acknowledgements():
        """Cells of the flow that were no message, give or take a constant."""
        return sum(session["rx_cells"] for session in sessions(visitor, server)) - count(visitor, "messages_received")

    before = acknowledgements()
    wait_for(lambda: exchange(client, server) and acknowledgements() > before, "an acknowledgement", pause=0.5)


def test_flows_outlast_their_tunnels_without_the_directory(net):
    host, visitor = net["service"], net["client1"]
    client, server = hidden_pair(visitor, host, add_service(host, "lasting"))
    peer = exchange(client, server)
    first = {session["id"] for session in sessions(visitor, server)}
    net["authority1"].directory.stop_for_case()
    for _ in range(4):
        move_clocks(net, advance=60)
        new_tunnels(host, "lasting")
        equal(recover(client, server), peer)
        wait_for_a_note(visitor, client, server)
    assert not first & {session["id"] for session in sessions(visitor, server)}


def test_a_renewal_takes_notes_that_come_after_it_began(net):
    """It begins with none that it can use. The one that comes is too old to renew with, but better than no session."""
    host, visitor = net["service"], net["client1"]
    client, server = hidden_pair(visitor, host, add_service(host, "late"))
    peer = exchange(client, server)
    [session] = sessions(visitor, server)
    net["authority1"].directory.stop_for_case()
    with paused(host):
        move_clocks(net, advance=session["expiry"] - RENEWAL_DUE - now(host))
        wait_for_a_note(visitor, client, server)
    expiry = new_tunnels(host, "late")
    with paused(visitor):
        wait_for_a_note(visitor, client, server)
        move_clocks(net, advance=expiry - RENEWAL_DUE - now(host))
    equal(recover(client, server), peer)


def test_a_flood_of_introductions_must_pay(net):
    host, mob = net["service"], net["client2"]
    address = add_service(host, "flooded")
    hidden_pair(mob, host, address)

    def flood():
        """Held back and let go at once, so that a slow machine makes a flood too."""
        goal = count(host, "rx_introductions") + 450
        sockets = []

        def have_come():
            # A flow gives up after 30 s, which is too soon for all of them under emulation.
            for sock in sockets:
                if sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    sock.send(b"again")
            return count(host, "rx_introductions") >= goal

        with paused(host):
            for uid in range(2000, 2016):
                with user(mob, uid):
                    sockets += [hornet.socket() for _ in range(32)]
            for sock in sockets:
                sock.connect((address, 7))
            try:
                wait_for(have_come, "the introductions", timeout=3 * ktap.PATIENCE, pause=0.5)
            finally:
                for sock in sockets:
                    sock.close()
        return wait_for(lambda: service_state(host, "flooded")["work_bits"], "a price")

    assert flood() >= 10
    logs(host, '"flooded" is flooded')
    dropped = count(host, "drop_introduction_work")
    # This client still has the record from before, so its first try is not paid for.
    hidden_pair(mob, host, address, port=8)
    assert count(host, "drop_introduction_work") > dropped
    hidden_pair(net["client1"], host, address, port=9)


def test_a_service_outlasts_a_restart_of_hornetd(net):
    host = net["service"]
    with services.nginx(host, 8080) as folder:
        (folder / "index.html").write_text("still here")
        address = add_service(host, "restarted", "--port", 80, "--to", 8080)
        client, server = hidden_pair(net["client1"], host, address)
        host.stop()
        exchange(client, server)
        host.start()
        equal(service_state(host, "restarted")["identity"], address)
        stream = dial(net["client1"], address, 80)
        stream.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert stream.makefile("rb").read().endswith(b"still here")


def test_the_forwarder_has_no_privilege_and_no_key(net):
    host = net["service"]
    add_service(host, "guarded", "--port", 80)
    secret = bytes.fromhex(stored(host, "guarded.hidden")["secret"])
    assert has_in_memory(host.pid, secret)
    # The forwarder, and the keeper of its private namespace.
    children = subprocess.check_output(["pgrep", "-P", str(host.pid)], text=True).split()
    equal(len(children), 2)
    for child in children:
        status = process_status(child)
        equal((status["Seccomp"], int(status["CapEff"], 16)), ("2", 0))
        assert "0" not in status["Uid"].split()
        assert not has_in_memory(child, secret)


def test_a_deleted_service_is_gone(net):
    host = net["service"]
    address = add_service(host, "brief")
    _, server = hidden_pair(net["client1"], host, address)
    host.cli("service", "delete", "brief")
    equal((sessions(host, server), dump(host, "service-get")), ([], []))
    with ktap.raises(errno.EADDRNOTAVAIL):
        opened(host).bind((address, 8))
    refused(host.cli("service", "delete", "brief", check=False), "no service")


def test_bad_words_and_damaged_files(net):
    host = net["service"]
    for words, phrase in (("add", "label"), ("add ../x", "label"), ("add x --port 0", "port"),
                          ("add x --port 80 --to example.org:80", "not an IPv4 address"), ("add x --to 80", "--to")):
        refused(host.cli("service", *words.split(), check=False), phrase, status=2)
    equal(host.json("service"), [])

    address = add_service(host, "sound")
    damaged = Path(host.state_folder, "daemon", "damaged.hidden")
    damaged.write_text('{"version": 1, "secret": "00"}')
    ktap.defer(damaged.unlink)
    host.cli("reload")
    assert "damaged.hidden" in warnings(host)["services"]
    hidden_pair(net["client1"], host, address)


def test_an_address_that_nobody_publishes(net):
    client = connected(net["client1"], (net["client2"].identity, 7))
    with fails(errno.EHOSTUNREACH, Reason.NO_DESCRIPTOR):
        client.send(b"anyone?")
        client.recv(MAX)


def test_names_go_to_whoever_comes_first(net):
    host, visitor, rival = net["service"], net["client1"], net["client2"]
    address = add_service(host, "shop")
    refused(visitor.cli("name", "resolve", "shop", check=False), "nobody has the name")
    host.cli("name", "register", "Shop.anon", "service", "shop")
    equal(host.json("name"), [{"name": "shop.anon", "identity": address, "service": "shop"}])
    for spelling in ("shop", "shop.anon", "SHOP.Anon."):
        equal(visitor.cli("name", "resolve", spelling).stdout.strip(), address)
    visitor.cli("ping", "shop.anon", "-c", 1)
    refused(rival.cli("name", "register", "shop", check=False), "the name is taken")
    equal(rival.json("name"), [])
    refused(host.cli("service", "delete", "shop", check=False), "release that first")

    host.cli("name", "release", "shop")
    rival.cli("name", "register", "shop")
    equal(rival.cli("name", "resolve", "shop").stdout.strip(), rival.identity)
    rival.cli("name", "release", "shop")


def test_names_that_cannot_be(net):
    visitor = net["client1"]
    for name in ("-shop", "sh op", "shop.example", "x" * 41, "ünïcode"):
        refused(visitor.cli("name", "register", name, check=False), "1 to 40 letters", status=2)
    identity = visitor.identity
    mistyped = ("b" if identity[0] == "a" else "a") + identity[1:]
    refused(visitor.cli("name", "resolve", mistyped, check=False), "fails its checksum")
    refused(visitor.cli("ping", identity[1:], check=False), "is not an identity")


ktap.main()
