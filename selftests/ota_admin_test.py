#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The operator's side of one-time addresses: commands, settings, the key schedule, certificates and enrolment."""

import errno
import json
import os
import re
import socket
import tempfile
import textwrap
from contextlib import contextmanager
from pathlib import Path
from signal import SIGKILL, SIGTERM

import lab
from lab.bare_ota import number_of
from lab.namespace import run
from lab.ota import ACCESS_PORT, enrolled, has_sa, new_node, ota
from lab.topologies import lone
from lib import ktap
from lib.esp import forge, offer, published
from lib.ktap import equal, wait_for
from lib.netlink import Netlink
from lib.nodes import DAY, HOUR, has_in_memory, now, settle, state_file, stored, warnings
from lib.traffic import ask, count, dump
from model.ota import Addresses, Certify, day_key, next_chain, open_address, parse_message
from model.ota_handshake import believe

LOCATOR, COVER = "192.0.2.1", "192.0.2.2"
ACCESS = ("access", "issuer", 7, "hosts", "10.0.0.0/8")
KEY = "aaaqeayeaudaocajbifqydiob4ibceqtcqkrmfyydenbwha5dypv7zyb.anon"
AS_FILE, SIGNER_FILE = "ota-as.json", "ota-signing-key.json"


@ktap.fixture
def net():
    """One AS, whose hosts ask for no certificate of their own accord."""
    with ota(ases=1, start=False) as network:
        for host in network.hosts:
            host.cli("ota", "host", "listen", "no")
        network.start()
        network.wait_for_sas()
        yield network


def refused(node, text, *words, stdin="", status=1):
    result = node.cli("ota", *words, stdin=stdin, check=False)
    assert result.returncode == status and text in result.stderr, result


def kernel_keys(node, kind):
    return sorted(key["id"] for key in dump(node, "key-get") if key["type"] == kind)


def ota_warnings(node):
    return {code: text for code, text in warnings(node).items() if code.startswith("ota")}


def founder(*roles):
    """A running router that has made an AS. Its clock says noon, so that the day stays the same."""
    node = lone("client")
    ask(node, "clock-set", step=DAY // 2 - now(node) % DAY)
    node.cli("ota", "as", "create", "locator", LOCATOR)
    node.cli("ota", "router", *roles)
    return node


def files_of(node):
    return {path.name: path for path in Path(node.state_folder).rglob("ota-*")}


def test_tokens_carry_an_as():
    first, access, core = ktap.use(lab.Lab("first", "access", "core"))
    trust = first.json("ota", "as", "create", "locator", LOCATOR)["trust"]
    plain, full = (first.cli("ota", "as", "export", *words).stdout for words in ((), ("access",)))
    refused(first, "already has the AS", "as", "create", "locator", LOCATOR)

    # No mistake leaves half a node behind.
    refused(access, "export access", "router", *ACCESS, stdin=plain)
    refused(access, "cut short or damaged", "router", *ACCESS, stdin=full[:-9])
    refused(access, "that is no token", "router", *ACCESS)
    refused(access, "a token is secret", "router", *ACCESS, "token", full.strip()[:200], status=2)
    refused(access, 'needs "issuer"', "router", "access", "hosts", "10.0.0.0/8", stdin=full, status=2)
    refused(access, "say what this router is", "router", stdin=full, status=2)
    assert not os.path.exists(access.config_file)

    mailed = "Here it is:\r\n<" + "\r\n".join(textwrap.wrap(full, 60, break_on_hyphens=False)) + ">\r\n"
    result = access.cli("ota", "router", *ACCESS, stdin=mailed)
    assert trust in result.stdout and "--daemon" in result.stdout, result
    file = ktap.use(tempfile.NamedTemporaryFile("w"))
    print(full, file=file, flush=True)
    result = core.cli("ota", "router", "core", "border", "outside", "eth7", "token", file.name)
    assert 'no interface "eth7"' in result.stderr, result
    equal([stored(node, AS_FILE) for node in (access, core)], [stored(first, AS_FILE)] * 2)

    # Only an access router's hornetd can read the signing key, and none the anchor's secret.
    def secrets(node):
        assert all(path.stat().st_mode & 0o777 == 0o600 for path in files_of(node).values())
        return {name: path.stat().st_uid == 0 for name, path in files_of(node).items()}

    equal(secrets(first), {AS_FILE: False, SIGNER_FILE: True, "ota-anchor-secret.json": True})
    equal((secrets(access), secrets(core)), ({AS_FILE: False, SIGNER_FILE: False}, {AS_FILE: False}))
    refused(core, "lacks the signing key", "as", "export", "access")

    offline = ktap.use(tempfile.NamedTemporaryFile("w"))
    print(files_of(first)["ota-anchor-secret.json"].read_text(), file=offline, flush=True)
    files_of(first)["ota-anchor-secret.json"].unlink()
    refused(first, "secret FILE", "as", "renew")
    first.cli("ota", "as", "renew", "secret", offline.name)
    first.cli("ota", "as", "rekey")
    before = [stored(access, name) for name in (AS_FILE, SIGNER_FILE)]
    access.cli("ota", "as", "import", stdin=first.cli("ota", "as", "export", "access").stdout)
    equal(access.json("ota", "as")["trust"], trust)
    assert stored(access, AS_FILE)["chain"] != before[0]["chain"] and stored(access, SIGNER_FILE) != before[1]

    trust = first.json("ota", "as", "create", "locator", COVER, "replace")["trust"]
    refused(first, "another anchor", "as", "renew", "secret", offline.name)
    other = first.cli("ota", "as", "export").stdout
    refused(core, '"replace"', "as", "import", stdin=other)
    core.cli("ota", "as", "import", "replace", stdin=other)
    equal(core.json("ota", "as")["trust"], trust)
    assert f"locator = {COVER}\n" in Path(core.config_file).read_text()

    refused(core, "ota off", "as", "delete")
    first.cli("ota", "as", "delete")
    equal(files_of(first), {})


def test_settings_reach_the_kernel():
    node = founder("core", "border", "outside", "eth0", "tunnel")
    wanted = {"roles": {"core", "border"}, "locator": number_of(LOCATOR), "outside": b"eth0".ljust(16, b"\0")}
    settings = ask(node, "ota-get")
    equal(({name: settings[name] for name in wanted}, "tunnel" in settings), (wanted, True))
    node.sysctl("net.ipv4.ip_forward", 0)
    equal([warning["code"] for warning in node.json("ota")["warnings"]], ["ota_forwarding"])
    node.sysctl("net.ipv4.ip_forward", 1)
    shown, today = node.json("ota"), now(node) // DAY
    equal((shown["roles"], shown["outside"], shown["warnings"]), (["core", "border"], ["eth0"], []))
    equal({key["day"]: key["current"] for key in shown["keys"]}, {today - 1: False, today: True, today + 1: False})
    assert f"\nas {today} current from " in node.cli("key").stdout
    equal(node.json("ota", "flow"), [])

    assert "restart hornetd" in node.cli("ota", "router", *ACCESS).stdout
    equal(ask(node, "ota-get")["roles"], {"core", "border"})
    node.restart()
    settings = ask(node, "ota-get")
    equal((settings["roles"], settings["issuer"], settings["hosts"].hex()), ({"access"}, 7, "0a000000ff000000"))
    wait_for(lambda: "start strongSwan" in ota_warnings(node).get("ota_ipsec", ""), "a warning")

    node.cli("ota", "off")
    equal((ask(node, "ota-get").get("roles", set()), kernel_keys(node, "as")), (set(), []))
    with node.enter():
        taken = ktap.use(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    taken.bind(("", ACCESS_PORT))
    node.cli("ota", "router", "core")
    assert "the kernel refused the settings" in ota_warnings(node)["ota"]
    taken.close()
    wait_for(lambda: len(kernel_keys(node, "as")) == 3 and not ota_warnings(node), "hornetd to try again")


def test_settings_errors():
    node = lone("client")
    path = Path(node.config_file)
    router, host = f"roles = core\nlocator = {LOCATOR}\n", f"roles = host\nrouter = {LOCATOR}\nrouter-key = {KEY}\n"
    access = f"roles = access\nlocator = {LOCATOR}\n"
    for text, line, cause in (
        ("roles = edge", 1, '"edge" is not host, access, core, border or cover'),
        ("roles = core host", 1, "can have no other role"),
        ("roles = cover", 1, 'the role "cover" needs "locator"'),
        ("roles = core\nlocator = 2001:db8::1", 2, "is not an IPv4 address"),
        ("roles = core\nlocator = 224.0.0.1", 2, "cannot reach"),
        (access + "hosts = 10.0.0.0/8", 1, 'the role "access" needs "issuer"'),
        (access + "issuer = 0", 3, "from 1 to 65535"),
        (access + "hosts = 10.1.2.3/16", 3, "is it 10.1.0.0/16?"),
        (access + "hosts = " + " ".join(f"10.{n}.0.0/16" for n in range(17)), 3, "the limit is 16"),
        (router + "outside = eth0", 3, '"outside" needs one of these in the "roles" of [ota]: border'),
        (router + "roles = border\noutside = eth*", 4, "not the name of an interface"),
        (router + f"cover = {LOCATOR}", 3, "its own locator"),
        (f"roles = host\nrouter = {LOCATOR}", 1, 'needs "router-key"'),
        (host + f"trust = {KEY}", 4, "is not ANCHOR@LOCATOR"),
        (host + f"trust = b{KEY[1:]}@{LOCATOR}", 4, "checksum"),
        (host + "trust = " + " ".join(f"{KEY}@10.0.0.{n + 1}" for n in range(65)), 4, "the limit is 64"),
    ):
        path.write_text(f"[node]\nroles = client\n[ota]\n{text}\n")
        result = node.cli("reload", check=False)
        assert f"{path}:{line + 3}: " in result.stderr and cause in result.stderr, result


def test_commands_keep_the_rest_of_the_file():
    node = ktap.use(lab.Lab("host"))["host"]
    refused(node, "enrol invite", "host", status=2)
    refused(node, "with the role: host", "trust", "add", f"{KEY}@{LOCATOR}")
    shown = node.json("ota", "host", "router", node.gateway4, "router-key", KEY, *new_node(node))
    equal(shown["hid"], node.ipv4)
    path = Path(node.config_file)
    path.write_bytes(
        f"\ufeff[ OTA ] ; ours\r\n  Roles: host\r\n# The ISP's\r\nrouter = {node.gateway4}\r\n\r\n"
        f"[node]\r\nroles = client # why not\r\n[ota]\r\nrouter-key = '{KEY}'".encode()
    )
    path.chmod(0o640)
    node.cli("ota", "trust", "add", f"{KEY}@{LOCATOR}", f"{KEY}@{COVER}", f"{KEY}@{LOCATOR}")
    node.cli("ota", "trust", "delete", f"{KEY}@{LOCATOR}")
    refused(node, "is not trusted", "trust", "delete", f"{KEY}@{LOCATOR}")
    equal(node.json("ota", "trust"), [f"{KEY}@{COVER}"])
    equal(node.json("ota", "host", "listen", "yes"), shown)
    equal(path.stat().st_mode & 0o777, 0o640)
    equal(path.read_text(), f"\ufeff[ OTA ] ; ours\nroles = host\nrouter = {node.gateway4}\nrouter-key = {KEY}\n"
          f"listen = yes\ntrust = {KEY}@{COVER}\n# The ISP's\n\n[node]\nroles = client # why not\n[ota]\n")
    refused(node, "ota off", "router", "core")


def test_schedule():
    node = founder("core")
    today, start = now(node) // DAY, stored(node, AS_FILE)
    chains = {today - 1: bytes.fromhex(start["chain"])}
    for day in range(today - 1, today + 2):
        chains[day + 1] = next_chain(chains[day], day)

    def move(**change):
        ask(node, "clock-set", **change)
        settle(node)

    def state():
        file = stored(node, AS_FILE)
        equal(file["chain"], chains[file["day"]].hex())
        return file["day"] - today, [day - today for day in kernel_keys(node, "as")]

    def on_disk(secret):
        return any(secret.hex() in path.read_text() for path in Path(node.state_folder).rglob("*.json*"))

    equal((state(), ota_warnings(node), on_disk(chains[today - 1])), ((-1, [-1, 0, 1]), {}, True))
    ask(node, "clock-set", advance=DAY)
    wait_for(lambda: state() == (0, [0, 1, 2]), "the next day's keys")
    settle(node)
    assert not on_disk(chains[today - 1])
    for secret in (chains[today - 1], chains[today - 1].hex().encode(), day_key(chains[today - 1], today - 1)):
        assert not has_in_memory(node.pid, secret)
    assert has_in_memory(node.pid, bytes.fromhex(stored(node, "keys.json")["noise"]))

    # A wrong clock costs one day for each hour that it stands, whether or not hornetd restarts.
    move(step=100 * DAY)
    equal(state(), (0, [100, 101, 102]))
    assert "101 days old by the clock" in ota_warnings(node)["ota_keys"]
    move(advance=HOUR)
    equal(state(), (1, [100, 101, 102]))
    node.restart()
    move(advance=HOUR // 2)
    equal(state(), (1, [100, 101, 102]))
    move(step=-100 * DAY)
    equal((state(), ota_warnings(node)), ((1, [1, 2]), {}))

    move(step=-10 * DAY)
    equal(state(), (1, []))
    assert "and the clock says" in ota_warnings(node)["ota_keys"]
    ask(node, "clock-set", step=10 * DAY)
    wait_for(lambda: state() == (1, [1, 2]) and not ota_warnings(node), "the keys to come back")

    # It never passes yesterday.
    move(advance=DAY)
    move(advance=2 * HOUR)
    equal(state(), (1, [1, 2, 3]))

    state_file(node, AS_FILE).write_text("{")
    settle(node)
    assert "damaged" in ota_warnings(node)["ota_keys"]
    equal(len(kernel_keys(node, "as")), 3)


def test_cover():
    router = founder("core")
    cover = lone("client")
    cover.cli("ota", "cover", "create", "locator", COVER)
    token = cover.cli("ota", "cover", "add", LOCATOR).stdout
    stranger = cover.cli("ota", "cover", "add", "192.0.2.3").stdout
    equal(cover.cli("ota", "cover", "add", LOCATOR).stdout, token)
    equal(cover.json("ota", "cover"), [{"locator": LOCATOR}, {"locator": "192.0.2.3"}])
    equal(kernel_keys(cover, "cover"), [number_of(LOCATOR), number_of("192.0.2.3")])
    cover.cli("ota", "cover", "delete", "192.0.2.3")
    equal([key["locator"] for key in cover.json("key") if key["type"] == "cover"], [LOCATOR])

    refused(router, "is for the AS at 192.0.2.3", "cover", "use", stdin=stranger)
    refused(router, "that is an AS's token", "cover", "use", stdin=router.cli("ota", "as", "export").stdout)
    refused(router, "that is a cover's token", "as", "import", stdin=token)
    assert f"@{COVER}\n" in router.cli("ota", "cover", "use", stdin=token).stdout
    equal((ask(router, "ota-get")["cover"], kernel_keys(router, "cover")), (number_of(COVER), [number_of(COVER)]))

    # A router that comes later gets the cover with the AS.
    later = ktap.use(lab.Lab("later"))["later"]
    later.cli("ota", "router", "core", stdin=router.cli("ota", "as", "export").stdout)
    equal(stored(later, "ota-covers.json")["keys"], {COVER: stored(cover, "ota-covers.json")["keys"][LOCATOR]})
    assert f"cover = {COVER}\n" in Path(later.config_file).read_text()

    state_file(router, "ota-covers.json").unlink()
    settle(router)
    assert "no key for the cover" in ota_warnings(router)["ota_keys"]
    router.cli("ota", "cover", "leave")
    equal((ask(router, "ota-get").get("cover", 0), kernel_keys(router, "cover"), ota_warnings(router)), (0, [], {}))

    full = {f"198.51.100.{n + 1}": "00" * 32 for n in range(64)}
    state_file(cover, "ota-covers.json").write_text(json.dumps({"version": 1, "keys": full}))
    refused(cover, "the limit is 64", "cover", "add", LOCATOR)
    settle(cover)
    equal(kernel_keys(cover, "cover"), [number_of(address) for address in full])


@contextmanager
def in_place_of_daemon(host):
    """A socket that gets the router's messages. The SAs stay without hornetd."""
    host.stop()
    try:
        with host.enter():
            netlink = Netlink()
        with netlink:
            wait_for(lambda: attempt(netlink, errno.EBUSY, "subscribe", events=["requests"]), "hornetd to detach")
            yield netlink
    finally:
        host.start()


def attempt(netlink, excuse, command, **values):
    try:
        netlink.do(command, **values)
    except OSError as error:
        equal(error.errno, excuse)
        return False
    return True


def answer(netlink, timeout=ktap.PATIENCE):
    while event := netlink.event(timeout):
        if event[0] == "ota-message-ntf":
            return parse_message(event[1]["message"], from_host=False)
    return None


def reaches_router(host):
    """Wait until a request for addresses is answered."""
    with in_place_of_daemon(host) as netlink:
        request = Addresses(bytes(8), 1, ()).message(1)
        wait_for(lambda: attempt(netlink, errno.EHOSTUNREACH, "ota-send", message=request) and answer(netlink, 0.2),
                 "the router's answer")


def test_certificates(net):
    host, access = net["host1a"], net["access1"]
    file = stored(access, AS_FILE)
    anchors = [(bytes.fromhex(file["anchor"]), net.ases[0].locator)]
    keys, chain = [], bytes.fromhex(file["chain"])
    for day in range(file["day"], file["day"] + 4):
        keys, chain = [*keys, day_key(chain, day)], next_chain(chain, day)
    netlink = ktap.use(in_place_of_daemon(host))

    def granted(fid):
        """Answers come in order, so this also shows that no earlier request got one."""
        key, before = os.urandom(32), now(access)
        netlink.do("ota-send", message=Certify(key).message(fid))
        got, certificate = answer(netlink)
        subject = believe(certificate.data, anchors, before)
        contents = open_address(keys, subject.address)
        equal((got, subject.key, contents[:2], contents.issuer), (fid, key, (host.ipv4, fid), 1))
        equal(int.from_bytes(certificate.data[-72:-64]), contents.expiry)
        assert before <= contents.expiry - (180 if fid else DAY) <= now(access)

    def ask_in_vain():
        before = count(access, "ota_issued")
        netlink.do("ota-send", message=Certify(os.urandom(32)).message(5))
        wait_for(lambda: count(access, "ota_issued") > before, "the request to arrive")
        return ota_warnings(access).get("ota_signer", "")

    granted(0)
    granted(77)

    token = access.cli("ota", "as", "export", "access").stdout
    for spoil, cause in (
        (Path.unlink, "signing key is missing"),
        (lambda path: path.write_text(state_file(access, "signing-key.json").read_text()), "belongs to another AS"),
    ):
        spoil(state_file(access, SIGNER_FILE))
        settle(access)
        assert cause in ask_in_vain()
        access.cli("ota", "as", "import", stdin=token)
        granted(6)

    ask(access, "clock-set", step=350 * DAY)
    settle(access)
    assert "runs out in 15 days" in ota_warnings(access)["ota_signer"]
    ask(access, "clock-set", step=20 * DAY)
    settle(access)
    assert "ran out 5 days ago by the clock" in ask_in_vain()
    ask(access, "clock-set", step=-370 * DAY)
    settle(access)
    granted(7)
    equal(ota_warnings(access), {})


def test_enrolment(net):
    host, other, access = net["host1a"], net["host1b"], net["access1"]
    key, spare = host.json("ota")["key"], net["core1"].identity
    refused(access, "in no prefix", "enrol", "add", "10.9.0.2", spare)
    refused(access, "no route", "enrol", "invite", "10.101.9.2")
    refused(access, "with another key", "enrol", "add", host.ipv4, spare)
    refused(access, "with that key", "enrol", "add", "10.101.1.3", key)
    refused(access, "not a host's key", "enrol", "add", "10.101.1.3", host.json("-s", "ota")["router_key"])
    refused(access, "not enrolled", "enrol", "delete", "10.101.1.3")
    refused(host, "with the role: access", "enrol")

    assert host.ipv4 in access.ip("xfrm state")
    access.cli("ota", "enrol", "delete", host.ipv4)
    wait_for(lambda: host.ipv4 not in access.ip("xfrm state", "xfrm policy"), "the SA to go")
    wait_for(lambda: not has_sa(host), "the host to notice")
    assert "ota_sa" in [warning["code"] for warning in host.json("ota")["warnings"]]
    equal(enrolled(access), {other.ipv4: "established"})

    access.cli("ota", "enrol", "add", host.ipv4, key)
    net.wait_for_sas()
    reaches_router(host)


def test_a_key_serves_one_hid(net):
    host, access = net["host1b"], net["access1"]
    key, victim = host.json("ota")["key"], "10.101.2.3"

    def take_address(address):
        net.power_off(host)
        host.ip("address flush dev eth0", f"address add {address}/24 dev eth0")
        host.ip(f"route add default via {host.gateway4}")
        net.power_on(host)

    def rebind(old, new):
        access.cli("ota", "enrol", "delete", old)
        access.cli("ota", "enrol", "add", new, key)

    access.cli("ota", "enrol", "add", victim, net["core1"].identity)
    wait_for(lambda: enrolled(access)[victim] != "unloaded", "the victim's connection")
    since = len(access.charon.log())
    take_address(victim)
    wait_for(lambda: "no matching peer config found" in access.charon.log()[since:], "the refusal")
    assert enrolled(access)[victim] != "established" and not has_sa(host)

    # The control: the same host is let in once the operator says so.
    access.cli("ota", "enrol", "delete", victim)
    rebind(host.ipv4, victim)
    reaches_router(host)

    take_address(host.ipv4)
    rebind(victim, host.ipv4)
    net.wait_for_sas()


def test_a_moved_sa_is_refused():
    """charon would give it a new address, and keep its reqid."""
    network = ktap.use(ota(ases=1, hosts=1, start=False))
    host, access = network["host1a"], network["access1"]
    host.cli("ota", "host", "listen", "no")
    host.start()
    access.start()
    ends = f"src {host.ipv4} dst {host.gateway4}"
    state = f"xfrm state add {ends} proto esp spi 256 mode transport aead rfc4106(gcm(aes)) 0x{'17' * 20} 128"
    policy = f"xfrm policy add {ends} proto udp dport {ACCESS_PORT} dir out tmpl proto esp mode transport"
    host.ip(*(f"{command} reqid {number_of(host.gateway4)}" for command in (state, policy)))
    # The second is as charon numbers the SAs of other connections.
    for owner, counter in ("10.101.1.3", "drop_ota_clear"), ("0.0.0.1", "drop_ota_clear"), (host.ipv4, "ota_issued"):
        access.ip("xfrm state flush", f"{state} reqid {number_of(owner)}")
        equal(count(access, "ota_issued"), 0)
        before = count(access, counter)
        ask(host, "ota-send", message=Addresses(bytes(8), 1, ()).message(1))
        wait_for(lambda counter=counter, before=before: count(access, counter) > before, counter)


def test_router_reboots(net):
    """The hosts take their SAs for good, so the router must call them."""
    access = net["access1"]
    net.power_off(access)
    assert all(has_sa(host) for host in net.hosts)
    net.power_on(access)
    net.wait_for_sas()
    for host in net.hosts:
        reaches_router(host)


def test_nothing_goes_in_clear(net):
    host, access = net["host1a"], net["access1"]
    request = Addresses(b"\0\0\0\0mark", 1, ()).message(1)
    capture = ktap.use(host.capture())
    ktap.defer(net.wait_for_sas)
    ktap.defer(host.charon.start)
    with host.enter():
        netlink = ktap.use(Netlink())
    netlink.do("ota-send", message=request)
    wait_for(lambda: any(packet.protocol == socket.IPPROTO_ESP for packet in capture.packets()), "ESP")

    # Killed, it leaves its policies behind. Terminated, it does not.
    host.charon.stop(SIGKILL)
    host.ip("xfrm state flush")
    assert not attempt(netlink, errno.EHOSTUNREACH, "ota-send", message=request)
    host.ip("xfrm policy flush")
    host.charon.start()
    wait_for(lambda: has_sa(host), "a new SA")
    host.charon.stop(SIGTERM)
    assert "proto esp" not in host.ip("xfrm policy")
    assert not attempt(netlink, errno.EHOSTUNREACH, "ota-send", message=request)
    wait_for(lambda: "start strongSwan" in ota_warnings(host).get("ota_ipsec", ""), "a warning")
    equal(host.json("ota")["sa"], "unknown")
    assert not capture.contains(b"mark")
    equal([packet for packet in capture.udp() if packet.destination_port == ACCESS_PORT], [])

    # The control, which the router drops.
    before = count(access, "drop_ota_clear")
    with host.enter():
        ktap.use(socket.socket(socket.AF_INET, socket.SOCK_DGRAM)).sendto(request, (host.gateway4, ACCESS_PORT))
    wait_for(lambda: capture.contains(b"mark") and count(access, "drop_ota_clear") > before, "the control to show")


def test_beside_other_ipsec():
    network = ktap.use(lab.Lab("relay"))
    node = network["relay"]
    node.init("relay", ipsec="yes")
    forge(published(node), node.descriptors, "far", endpoints=[("10.8.0.2", lab.PORT)], ipsec=offer(5000))
    node.cli("ota", "as", "create", "locator", LOCATOR)
    node.cli("ota", "router", *ACCESS)
    node.cli("ota", "enrol", "add", "10.9.0.2", node.identity)
    network.start()

    def has(*kinds):
        def listed():
            names = re.findall(r"^(\S+?)(?:-[0-9a-f]{16})?: IKE", node.charon.swanctl("--list-conns"), re.MULTILINE)
            return sorted(names), node.ip("xfrm policy").count("proto udp")

        wait_for(lambda: listed() == (sorted(kinds), 2 * kinds.count("hornet-ota")), f"just {kinds}")

    has("hornet", "hornet-ota")
    folder = Path(ktap.use(tempfile.TemporaryDirectory()))
    office = "connections {; office {; local {; auth = psk; }; remote {; auth = psk; }; }; }; "
    (folder / "swanctl.conf").write_text(office.replace("; ", "\n"))
    run("env", f"SWANCTL_DIR={folder}", "swanctl", "--load-conns", "--uri", f"unix://{node.charon.socket}")
    has("hornet", "hornet-ota", "office")

    # A change that hornetd missed is made when it starts.
    node.stop()
    node.cli("ota", "off")
    node.start()
    has("hornet", "office")
    node.cli("ota", "router", *ACCESS)
    node.configure("node", ipsec="no")
    settle(node)
    has("hornet-ota", "office")
    node.cli("stop")
    has("office")


ktap.main()
