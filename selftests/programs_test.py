#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The gateway as its users see it: "hornet exec", DNS, SOCKS5, a service's ports, and exits."""

import errno
import ipaddress
import os
import pty
import signal
import socket
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import hornet

from lab import authority, dns, internet, services, zone
from lab.internet import EXITS
from lab.sites import Site
from lab.zone import WEB, WEB4, WEB6
from lib import ktap, programs
from lib.ktap import equal, wait_for
from lib.networks import add_service, refused
from lib.nodes import warnings
from lib.programs import (
    CURL,
    RESOLVER4,
    RESOLVER6,
    USER,
    Inside,
    address_of,
    ask,
    dial,
    execute,
    get,
    host_at,
    receive,
    resolve,
    run,
    socks,
    socks_code,
    socks_greeted,
    socks_reply,
    socks_request,
    start,
)

NOBODY = hornet.format_identity(bytes(range(32)))
# What connect() makes of "administratively prohibited".
PROHIBITED = {WEB4: errno.EHOSTUNREACH, WEB6: errno.EACCES}


@ktap.fixture
def net():
    with internet.small_internet() as network:
        yield network


@ktap.fixture
def client(net):
    yield net["client"]


@ktap.fixture
def town():
    """A network with a directory, and no exit."""
    with authority.founded("authority1", *authority.numbered("relay", 5), "service", "client") as network:
        network.serve(network["service"], ["127.0.0.1", network["service"].ipv4], [8080, 8081])
        yield network


def within(address, block):
    return ipaddress.ip_address(address) in ipaddress.ip_network(block)


def apply(net, *nodes):
    """Have the nodes read their settings, and the client their descriptors."""
    for node in dict.fromkeys((*nodes, net["client"])):
        node.cli("reload")


def change(net, name, section, **settings):
    """Until the case ends."""
    file = Path(net[name].config_file)
    ktap.defer(apply, net, net[name])
    ktap.defer(file.write_text, file.read_text())
    net[name].configure(section, **settings)
    apply(net, net[name])


def set_sysctl(node, name, value):
    ktap.defer(node.sysctl, name, node.run("sysctl", "-n", name).stdout)
    node.sysctl(name, value)


def listens(host, address, port):
    try:
        dial(host, address, port).close()
    except ConnectionRefusedError:
        return False
    return True


def exit_for(net, inside, address, port=80):
    return host_at(net, get(dial(inside, address, port)))


def is_prohibited(net, inside, address, port):
    with ktap.raises(PROHIBITED[address]):
        dial(inside, address, port)
    equal(socks_code(net["client"], address, port), programs.NOT_ALLOWED)


def test_exec_reaches_a_server_and_the_outside(net, client):
    for version, pool in ("-4", "198.18.0.0/16"), ("-6", "fd68:6f72:6e75::/96"):
        assert within(execute(client, *CURL, version, f"http://{net['server'].identity}/"), pool)
        assert host_at(net, execute(client, *CURL, version, f"http://{WEB}/", root=version == "-6")) in EXITS


def test_exec_keeps_the_user_and_gives_no_privilege(client):
    script = "id -u; id -g; stat -c %u /etc/passwd; grep -E '^Cap(Prm|Eff|Amb)' /proc/self/status | cut -f 2"
    none = ["0" * 16] * 3
    equal(execute(client, "sh", "-c", script).split(), [str(USER.pw_uid), str(USER.pw_gid), "65534", *none])
    equal(execute(client, "sh", "-c", script, root=True).split(), ["0", "0", "0", *none])
    for command in ("ip", "link", "set", "hornet0", "down"), ("umount", "/run"):
        assert run(client, "hornet", "exec", *command, root=True).returncode not in (0, 125, 126, 127)


def test_exec_passes_on_arguments_folder_environment_and_streams(client):
    script = 'pwd; printf "[%s]" "$WORD" "$@"; cat; echo error >&2; ls /proc/$$/fd'
    result = run(client, "env", "WORD=a b", "hornet", "exec", "--", "sh", "-c", script, "-", "--paths", "", "help",
                 stdin="input\n", cwd="/usr")
    equal((result.stdout, result.stderr), ("/usr\n[a b][--paths][][help]input\n0\n1\n2\n", "error\n"))


def test_exec_exit_status(client):
    for root in False, True:
        equal(run(client, "hornet", "exec", "sh", "-c", "exit 7", root=root).returncode, 7)
        refused(run(client, "hornet", "exec", "/etc/passwd", root=root), "/etc/passwd", status=126)
        refused(run(client, "hornet", "exec", "no-such-program", root=root), "no-such-program", status=127)
    for words in (), ("--paths", "many", "true"), ("--paths",), ("--unknown", "true"):
        result = run(client, "hornet", "exec", *words)
        assert result.returncode in (2, 125) and result.stderr, result


def test_exec_becomes_the_command(client):
    process = start(client, "hornet", "exec", "sh", "-c", "trap 'echo caught' USR1; echo $$; read _; exec cat")
    equal(int(process.stdout.readline()), process.pid)
    process.send_signal(signal.SIGUSR1)
    equal(process.stdout.readline(), "caught\n")
    process.terminate()
    equal(process.wait(), -signal.SIGTERM)
    masks = "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"
    equal(execute(client, *masks), programs.output(client, *masks))


def test_exec_keeps_the_terminal(client):
    master, slave = (ktap.use(open(end, "r+b", buffering=0)) for end in pty.openpty())
    process = start(client, "setsid", "--ctty", "hornet", "exec", "sh", "-c", "tty >/dev/tty; exec cat", stdin=slave)
    equal(master.readline().decode().strip(), os.ttyname(slave.fileno()))
    master.write(b"typed\n")
    equal(process.stdout.readline(), "typed\n")
    master.write(b"\x03")
    equal(process.wait(), -signal.SIGINT)


def test_exec_hides_the_host(client):
    before = Path("/etc/resolv.conf").read_text()
    for root in False, True:
        script = "ls -A /run /var/run/; echo @; cat /etc/resolv.conf; echo @; grep ^hosts /etc/nsswitch.conf; echo @;"
        script += "ip -br link show up; echo @; cat /proc/sys/net/ipv4/tcp_timestamps"
        files, resolver, hosts, links, timestamps = execute(client, "sh", "-c", script, root=root).split("@\n")
        equal(files.split(), ["/run:", "/var/run/:"])
        settings = [line.split() for line in resolver.splitlines() if not line.startswith(("#", "options"))]
        assert settings and all(line in (["nameserver", RESOLVER4], ["nameserver", RESOLVER6], ["search", "."])
                                for line in settings), resolver
        equal(hosts.split(), ["hosts:", "files", "dns"])
        equal([line.split()[0] for line in links.splitlines()], ["lo", "hornet0"])
        equal(timestamps, "0\n")
    assert os.listdir("/run")
    equal(Path("/etc/resolv.conf").read_text(), before)


def test_exec_where_resolv_conf_is_a_link_into_run(net, client):
    """As systemd-resolved and NetworkManager have it."""
    layer = ktap.use(tempfile.TemporaryDirectory(dir="/run"))
    script = f"""
        cd {layer}; chmod 755 .; mkdir upper work; echo nameserver 127.0.0.53 >stub
        mount -t overlay -o lowerdir=/etc,upperdir=upper,workdir=work none /etc
        ln -sf ..{layer}/stub /etc/resolv.conf; cd /
        exec setpriv --reuid={USER.pw_uid} --regid={USER.pw_gid} --clear-groups hornet exec "$@"
        """
    seen = programs.output(client, "unshare", "--mount", "sh", "-ec", script, "-", *CURL, f"http://{WEB}/", root=True)
    assert host_at(net, seen) in EXITS


def test_two_runs_share_no_session_or_address(net, client):
    name = net["server"].identity
    old = {session["id"] for session in client.json("session")}
    seen, flows = [], []
    for inside in Inside(client), Inside(client):
        address = address_of(inside, name)
        [caller] = {get(dial(inside, address, 80)) for _ in range(2)}
        seen.append(caller)
        flows.append({session["flow"] for session in client.json("session") if session["id"] not in old
                      and (session.get("identity"), session["uid"]) == (name, USER.pw_uid)})
    assert seen[0] != seen[1], seen
    equal([len(found) for found in flows], [1, 2])


def test_a_device_goes_with_its_run(client):
    def devices():
        return {device["id"] for device in client.json("device")}

    before = devices()
    inside = Inside(client)
    [own] = devices() - before
    inside.process.kill()
    wait_for(lambda: own not in devices(), "the device to go")


def test_exec_takes_the_configured_pool(net, client):
    change(net, "client", "client", pool="100.70.0.0/22")
    found = execute(client, "getent", "ahostsv4", net["server"].identity).split()[0]
    assert within(found, "100.70.0.0/22"), found


def test_exec_says_that_user_namespaces_are_off(client):
    set_sysctl(client, "user.max_user_namespaces", 0)
    result = run(client, "hornet", "exec", "echo", "ran")
    refused(result, "user namespaces", status=125)
    equal(result.stdout, "")


def test_exec_needs_a_gateway(net):
    result = run(net["relay2"], "hornet", "exec", "echo", "ran")
    refused(result, "gateway", status=125)
    equal(result.stdout, "")
    assert not listens(net["relay2"], *programs.SOCKS)


def test_without_hornetd_connections_last_and_nothing_starts(net, client):
    inside = Inside(client)
    sock = dial(inside, WEB4, 80)
    client.stop()
    try:
        result = run(client, "hornet", "exec", "echo", "ran")
        refused(result, "hornetd", status=125)
        equal(result.stdout, "")
        assert host_at(net, get(sock)) in EXITS
    finally:
        client.start()
    wait_for(lambda: listens(inside, RESOLVER4, 53), "the resolver")
    equal(address_of(inside, WEB), WEB4)


def test_dns_answers_anon_names_itself(net, client):
    name, inside = net["server"].identity, Inside(client)
    four, six = address_of(inside, name), address_of(inside, name, dns.AAAA)
    assert within(four, "198.18.0.0/16") and within(six, "fd68:6f72:6e74::/48"), (four, six)
    for spelling in name, name.upper(), f"www.{name}", f"a.b.{name}":
        for options in {}, {"tcp": True}, {"server": RESOLVER6}, {"server": RESOLVER6, "tcp": True}:
            answer = resolve(inside, spelling, **options)
            equal((answer.addresses, answer.answers[0].ttl), ([four], 60))
    equal(address_of(Inside(client), name, dns.AAAA), six)
    assert address_of(inside, NOBODY) != four and address_of(inside, NOBODY, dns.AAAA) != six

    answer = resolve(inside, name, dns.MX)
    equal((answer.code, answer.answers), (dns.NOERROR, ()))
    mistyped = ("b" if name[0] == "a" else "a") + name[1:]
    reverse = [ipaddress.ip_address(address).reverse_pointer for address in (four, six)]
    absent = {mistyped: dns.A, "anon": dns.A, "-.anon": dns.AAAA, **dict.fromkeys(reverse, dns.PTR)}
    for asked, kind in absent.items():
        equal((asked, resolve(inside, asked, kind).code), (asked, dns.NXDOMAIN))

    control = ipaddress.ip_address(WEB4).reverse_pointer
    resolve(inside, control, dns.PTR)
    equal([asked for asked in (name, f"www.{name}", *absent, control) if net.sites["outside"].questions(asked)],
          [control])


def test_dns_asks_the_exit_about_other_names(net, client):
    inside, name = Inside(client), f"{os.urandom(4).hex()}.{WEB}"
    for tcp in False, True:
        for kind in dns.A, dns.AAAA, dns.TXT, dns.MX:
            expected = [record.data for record in zone.records(name) if record.kind == kind]
            equal([record.data for record in resolve(inside, name, kind, tcp=tcp).answers], expected)
        equal(resolve(inside, f"alias.{WEB}", tcp=tcp).addresses, [WEB4])
        equal(resolve(inside, "absent.example.org", tcp=tcp).code, dns.NXDOMAIN)
    # This option has the client's subnet.
    subnet = dns.Record("", dns.OPT, bytes.fromhex("0008 0007 0001 18 00 0a0100"), 0)
    equal(resolve(inside, name, others=[subnet]).addresses, [WEB4])
    [(caller, extras)] = set(net.sites["outside"].questions(name))
    equal((host_at(net, caller), extras), (exit_for(net, inside, WEB4), 0))


def test_dns_big_answers_need_tcp(client):
    inside = Inside(client)
    for name, kind in ("big.example.org", dns.TXT), ("many.example.org", dns.A):
        assert resolve(inside, name, kind).flags & dns.TRUNCATED
        whole = resolve(inside, name, kind, tcp=True)
        equal([record.data for record in whole.answers], [record.data for record in zone.records(name)])
    found = execute(client, "getent", "ahostsv4", "many.example.org")
    equal({line.split()[0] for line in found.splitlines()}, set(zone.MANY))


def test_dns_takes_several_questions_on_one_connection(net, client):
    sock = dial(Inside(client), RESOLVER4, 53)
    names = WEB, net["server"].identity, "four.example.org"
    stream = b"".join(dns.framed(programs.question(name)._replace(id=i).pack()) for i, name in enumerate(names))
    sock.sendall(stream[:-5])
    answers = [programs.read_answer(sock) for _ in names[1:]]
    sock.sendall(stream[-5:])
    answers.append(programs.read_answer(sock))
    equal(sorted((answer.id, answer.name, len(answer.addresses)) for answer in answers),
          [(i, name, 1) for i, name in enumerate(names)])


def test_dns_outlives_bad_questions(client):
    inside, good = Inside(client), programs.question(WEB).pack()
    header = good[:12]
    sock = dial(inside, RESOLVER4, 53, socket.SOCK_DGRAM)
    for bad in (b"", header[:5], header, good[:-1], header + b"\xc0\x0c\0\1\0\1", header + b"\x3fshort",
                header + (b"\x3f" + b"a" * 63) * 5 + b"\0\0\1\0\1", good[:2] + b"\x81" + good[3:]):
        sock.send(bad)
        with dial(inside, RESOLVER4, 53) as stream, suppress(ConnectionResetError):
            stream.sendall(dns.framed(bad))
            stream.shutdown(socket.SHUT_WR)
            answer = receive(stream)
            assert not answer or dns.parse(answer[2:]).code != dns.NOERROR, (bad, answer)
    equal(address_of(inside, WEB), WEB4)


def test_dns_withholds_refused_addresses(net, client):
    inside = Inside(client)
    for address in "127.0.0.1", net["outside"].ipv4, "::1", f"::ffff:{WEB4}":
        equal(resolve(inside, zone.name_for(address), dns.AAAA if ":" in address else dns.A).addresses, [])
        assert net.sites["outside"].questions(zone.name_for(address))
    equal(address_of(inside, zone.name_for(WEB4)), WEB4)


def test_udp_and_ping(net, client):
    inside, name = Inside(client), net["server"].identity
    for address in WEB4, WEB6, address_of(inside, name), address_of(inside, name, dns.AAAA):
        for size in 1, 1400, 5000:
            data = os.urandom(size)
            equal(ask(dial(inside, address, 80, socket.SOCK_DGRAM), data), data)
    services.require("ping")
    for words in ("-4", WEB), ("-6", name):
        execute(client, "ping", "-n", "-c", 1, "-w", int(ktap.PATIENCE), *words)


def test_an_unknown_peer_is_unreachable(client):
    inside = Inside(client)
    for address in address_of(inside, NOBODY), address_of(inside, NOBODY, dns.AAAA), "fd68:6f72:6e74::1":
        with ktap.raises(errno.EHOSTUNREACH):
            dial(inside, address, 80)


def test_socks_reaches_an_identity(net, client):
    name = net["server"].identity
    ktap.use(services.command(net["server"], "forward", "-l", 80, 80))
    for spelling in name, name.upper(), f"www.{name}", f"{name}.":
        equal(get(socks(client, spelling)), b"127.0.0.1")
    assert get(socks(client, name), "/bytes/1000000") == zone.content(1000000)
    equal(socks_code(client, name, 81), programs.REFUSED)
    for absent in NOBODY, "a" * 60 + ".anon":
        equal(socks_code(client, absent, 80), programs.NO_HOST)
        equal(net.sites["outside"].questions(absent), [])


def test_socks_reaches_the_outside(net, client):
    secret = f"{os.urandom(4).hex()}.{WEB}"
    for host in secret, "four.example.org", "six.example.org", f"alias.{WEB}", WEB4, WEB6:
        assert host_at(net, get(socks(client, host))) in EXITS
    askers = {host_at(net, caller) for caller, _ in net.sites["outside"].questions(secret)}
    assert len(askers) == 1 and askers < set(EXITS), askers
    for address in WEB4, WEB6:
        equal(socks_code(client, address, 80, as_name=True), programs.SUCCEEDED)
    assert get(socks(client, WEB), "/bytes/1000000") == zone.content(1000000)
    seen = programs.output(client, *CURL, "--proxy", "socks5h://me:word@127.0.0.1:4681", f"http://{WEB}/")
    assert host_at(net, seen) in EXITS


def test_socks_takes_everything_at_once_or_byte_by_byte(net, client):
    stream = b"\5\1\2" + b"\1\1a\1b" + socks_request(WEB, 80) + b"GET / HTTP/1.0\r\n\r\n"
    for pieces in [stream], [bytes([byte]) for byte in stream]:
        sock = dial(client, *programs.SOCKS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            sock.sendall(piece)
        sock.shutdown(socket.SHUT_WR)
        equal((receive(sock, 4), socks_reply(sock)), (b"\5\2\1\0", programs.SUCCEEDED))
        assert host_at(net, receive(sock).partition(b"\r\n\r\n")[2]) in EXITS


def test_socks_isolates_by_user_name_and_password(net, client):
    def exit_of(*login):
        return host_at(net, get(socks(client, WEB4, login=login)))

    [kept] = {exit_of("alice", "word") for _ in range(12)}
    assert any(exit_of(f"user{number}", "word") != kept for number in range(40))
    assert any(exit_of("alice", f"word{number}") != kept for number in range(40))
    equal(exit_of("alice", "word"), kept)

    old = {circuit["id"] for circuit in client.json("circuit")}
    for _ in range(2):
        socks(client, WEB4, login=("alice", "word"))
    equal(len({circuit["id"] for circuit in client.json("circuit")} - old), 2)


def test_socks_says_why_it_fails(net, client):
    for host, port, code in (
        (WEB4, 81, programs.REFUSED),
        ("absent.example.org", 80, programs.NO_HOST),
        (WEB, 25, programs.NOT_ALLOWED),
        ("127.0.0.1", 80, programs.NOT_ALLOWED),
        (net["outside"].ipv4, 80, programs.NOT_ALLOWED),
        (zone.name_for(net["outside"].ipv4), 80, programs.NOT_ALLOWED),
    ):
        equal((host, port, socks_code(client, host, port)), (host, port, code))
    for command in programs.BIND, programs.UDP_ASSOCIATE, 0:
        equal(socks_code(client, WEB4, 80, command=command), programs.BAD_COMMAND)


def test_socks_outlives_bad_input(net, client):
    def answer_to(sock, data, end=False):
        sock.sendall(data)
        if end:
            sock.shutdown(socket.SHUT_WR)
        with sock, suppress(ConnectionResetError):
            return receive(sock)
        return b""

    visits = net.sites["outside"].visits()
    for greeting in b"\5\0", b"\5\1\1":
        equal(answer_to(dial(client, *programs.SOCKS), greeting), b"\5\xff")
    for greeting in b"\4\1\0\x50" + socket.inet_aton(WEB4) + b"\0", b"GET / HTTP/1.0\r\n\r\n":
        assert answer_to(dial(client, *programs.SOCKS), greeting) in (b"", b"\5\xff")
    equal(answer_to(socks_greeted(client), b"\5\1\0\2" + bytes(6))[:2], bytes([5, programs.BAD_ADDRESS]))
    good = socks_request(WEB, 80)
    for request in (b"\4" + good[1:], socks_request("", 80), socks_request(f"{WEB}\0.anon", 80),
                    socks_request("a" * 255, 80), socks_request(WEB4, 0)):
        assert answer_to(socks_greeted(client), request)[:2] != b"\5\0", request
    for length in range(len(good)):
        assert answer_to(socks_greeted(client), good[:length], end=True)[:2] != b"\5\0"
    equal([visit for visit in net.sites["outside"].visits()[len(visits):] if visit[3] != 53], [])
    assert host_at(net, get(socks(client, WEB))) in EXITS


def test_socks_listens_where_it_is_told_and_only_on_loopback(net, client):
    assert not listens(net["outside"], client.ipv4, programs.SOCKS[1])
    ktap.defer(wait_for, lambda: listens(client, *programs.SOCKS), "the usual port")
    change(net, "client", "client", socks="[::1]:1080")
    wait_for(lambda: listens(client, "::1", 1080), "the new port")
    socks_greeted(client, proxy=("::1", 1080))
    assert not listens(client, *programs.SOCKS)
    for address in f"{client.ipv4}:1080", "0.0.0.0:1080":
        client.configure("client", socks=address)
        refused(client.cli("reload", check=False), "hornet.conf:", "loopback")
    client.configure("client", socks="no")
    client.cli("reload")
    wait_for(lambda: not listens(client, "::1", 1080), "the port to close")


def has_exit_parts(node):
    """Its device, and its table."""
    return [not node.run(*command, check=False).returncode
            for command in (("ip", "link", "show", "hornet-exit"), ("nft", "list", "table", "inet", "hornet"))]


def test_an_exit_is_off_unless_enabled(net, client):
    equal(has_exit_parts(net["server"]), [False, False])
    equal(has_exit_parts(net["exit1"]), [True, True])
    for name in EXITS:
        change(net, name, "exit", enable=None)
        wait_for(lambda name=name: not any(has_exit_parts(net[name])), "the device and the table to go")
    equal(client.json("exit"), [])
    inside = Inside(client)
    for address in WEB4, WEB6:
        with ktap.raises(PROHIBITED[address]):
            dial(inside, address, 80)
    assert socks_code(client, WEB, 80) in (programs.NOT_ALLOWED, programs.NO_NETWORK)
    equal(resolve(inside, WEB).code, dns.SERVFAIL)


def test_an_exit_owns_its_table_and_leaves_nothing_behind(net, client):
    node = net["exit1"]
    assert node.run("nft", "delete", "table", "inet", "hornet", check=False).returncode
    for number in signal.SIGTERM, signal.SIGKILL:
        equal(has_exit_parts(node), [True, True])
        node.stop(number)
        try:
            wait_for(lambda: not any(has_exit_parts(node)), "the device and the table to go")
        finally:
            node.start()
    change(net, "exit2", "exit", enable="no")
    equal(exit_for(net, Inside(client), WEB4), "exit1")


def test_bad_exit_settings_are_refused(net, client):
    node = net["exit1"]
    listed = client.json("exit")
    change(net, "exit1", "exit")
    good = Path(node.config_file).read_text()
    rules = ("sctp", "port 0", "port 65536", "port 90-80", "port", "203.0.113.0/33", "2001:db8::/129", "example.org",
             "port 80 tcp", "any tcp", "icmp port 7", ["tcp port 1"] * 17)
    for settings in *({"allow": rule} for rule in rules), {"bandwidth": "fast"}, {"private": "perhaps"}:
        node.configure("exit", **settings)
        result = node.cli("reload", check=False)
        assert result.returncode == 1 and "hornet.conf:" in result.stderr, (settings, result)
        Path(node.config_file).write_text(good)
    apply(net)
    equal(client.json("exit"), listed)
    equal(has_exit_parts(node), [True, True])


def test_a_client_cannot_be_an_exit(net, client):
    change(net, "client", "exit")
    client.configure("exit", enable="yes")
    refused(client.cli("reload", check=False), "hornet.conf", "relay")


def test_an_exit_offers_the_versions_that_are_forwarded(net, client):
    node = net["exit1"]
    change(net, "exit2", "exit", enable="no")
    ktap.defer(apply, net, node)
    set_sysctl(node, "net.ipv6.conf.all.forwarding", 0)
    apply(net, node)
    inside = Inside(client)
    equal(exit_for(net, inside, WEB4), "exit1")
    is_prohibited(net, inside, WEB6, 80)
    assert not any("forward" in text for text in warnings(node).values())

    set_sysctl(node, "net.ipv4.ip_forward", 0)
    apply(net, node)
    assert any("forward" in text for text in warnings(node).values()), warnings(node)
    is_prohibited(net, Inside(client), WEB4, 80)


def test_the_first_rule_that_matches_decides(net, client):
    change(net, "exit2", "exit", enable="no")
    change(net, "exit1", "exit")
    with open(net["exit1"].config_file, "a") as file:
        file.write(f"[exit]\ndeny = tcp {WEB6} port 443\nallow = tcp port 400-470\nallow = udp 203.0.113.0/24\n"
                   "deny = any\n")
    apply(net, net["exit1"])
    listing = run(client, "hornet", "exit").stdout
    places = [listing.index(words) for words in ("exit1", f"tcp {WEB6}", "tcp port 400-470", "udp 203.0.113.0/24")]
    assert places == sorted(places) and "exit2" not in listing, listing

    inside = Inside(client)
    for address, port in (WEB4, 443), (WEB6, 465):
        equal(exit_for(net, inside, address, port), "exit1")
        equal(host_at(net, get(socks(client, address, port))), "exit1")
    equal(ask(dial(inside, WEB4, 80, socket.SOCK_DGRAM), b"x"), b"x")
    for address, port in (WEB6, 443), (WEB4, 80), (WEB4, 587):
        is_prohibited(net, inside, address, port)


def test_mail_and_private_addresses_are_refused_by_default(net, client):
    inside, private = Inside(client), net["outside"].ipv4
    for port in internet.MAIL_PORTS:
        is_prohibited(net, inside, WEB4, port)
    with ktap.raises(errno.EHOSTUNREACH):
        dial(inside, private, 80)
    change(net, "exit2", "exit", private="yes")
    equal(exit_for(net, Inside(client), private), "exit2")
    equal(host_at(net, get(socks(client, private))), "exit2")


def test_a_client_chooses_an_exit_that_allows_its_traffic(net, client):
    change(net, "exit1", "exit", deny="tcp port 80")
    change(net, "exit2", "exit", deny="tcp port 443")
    inside = Inside(client)
    for _ in range(3):
        for port, name in (80, "exit2"), (443, "exit1"):
            equal(exit_for(net, inside, WEB4, port), name)
            for host in WEB, WEB6:
                equal(host_at(net, get(socks(client, host, port, ("same", "same")))), name)


def test_a_device_keeps_its_exit(net, client):
    def exit_of_a_run():
        inside = Inside(client)
        [name] = {exit_for(net, inside, address, port) for address in (WEB4, WEB6) for port in (80, 443)}
        return name

    first = exit_of_a_run()
    assert any(exit_of_a_run() != first for _ in range(40))


def test_the_exit_is_never_the_guard(net, client):
    change(net, "client", "client", guards="exit1")
    change(net, "exit2", "exit", deny="tcp port 443")
    inside = Inside(client)
    equal(exit_for(net, inside, WEB4), "exit2")
    is_prohibited(net, inside, WEB4, 443)
    change(net, "client", "client", guards="relay1")
    equal(exit_for(net, Inside(client), WEB4, 443), "exit1")


def test_the_bandwidth_limit_is_in_force(net, client):
    """A busy machine can only make it slower still. A second's worth and 256 KiB may come at once."""
    rate, seconds = 300, 2
    size = rate * 1000 * (seconds + 1) + (256 << 10)
    for name in EXITS:
        change(net, name, "exit", bandwidth=rate)
    for sock in dial(Inside(client), WEB4, 80), socks(client, WEB4):
        began = time.monotonic()
        assert get(sock, f"/bytes/{size}") == zone.content(size)
        assert time.monotonic() - began >= seconds


def test_a_service_answers_on_its_ports_and_no_other(town):
    client, host = town["client"], town["service"]
    name = add_service(host, "web", "--port", 80, "--to", "127.0.0.1:8080")
    everywhere = Site(host, town.folder, ["0.0.0.0"], [9000])
    ktap.defer(everywhere.stop)
    first, second = Inside(client), Inside(client)
    callers = [get(dial(inside, address_of(inside, name), 80)).decode() for inside in (first, first, second)]
    assert callers[0] == callers[1] != callers[2], callers
    assert all(within(caller, "127.128.0.0/9") for caller in callers), callers
    assert get(dial(first, address_of(first, name, dns.AAAA), 80), "/bytes/500000") == zone.content(500000)
    equal(get(socks(client, name)), b"127.0.0.1")

    for kind in dns.A, dns.AAAA:
        with ktap.raises(errno.ECONNREFUSED):
            ask(dial(first, address_of(first, name, kind), 53, socket.SOCK_DGRAM), programs.question(WEB).pack())
    for port in 8080, 8081, 9000, 53, programs.SOCKS[1]:
        for address in address_of(first, name), address_of(first, name, dns.AAAA):
            dial(first, address, port, socket.SOCK_DGRAM).send(programs.question(WEB).pack())
            assert not listens(first, address, port), (address, port)
        equal(socks_code(client, name, port), programs.REFUSED)
    equal({(kind, port) for kind, _, _, port in town.sites["service"].visits() + everywhere.visits()}, {("tcp", 8080)})

    host.cli("service", "add", "web", "--port", 81, "--to", "127.0.0.1:9000")
    wait_for(lambda: listens(first, address_of(first, name), 81), "the new port")
    wait_for(everywhere.visits, "the visit")
    host.cli("service", "delete", "web", "--port", 80)
    wait_for(lambda: not listens(first, address_of(first, name), 80), "the old port to close")


def test_two_services_keep_their_ports_apart(town):
    host, inside = town["service"], Inside(town["client"])
    one = add_service(host, "one", "--port", 80, "--to", "127.0.0.1:8080", "--port", 81, "--to", "127.0.0.1:8080")
    two = add_service(host, "two", "--port", 80, "--to", "127.0.0.1:8081")
    for name, port in (one, 8080), (two, 8081):
        get(dial(inside, address_of(inside, name), 80))
        equal(town.sites["service"].visits()[-1][3], port)
    assert not listens(inside, address_of(inside, two), 81)


def test_registered_names(town):
    client, host = town["client"], town["service"]
    identity = add_service(host, "shop", "--port", 80, "--to", "127.0.0.1:8080")
    host.cli("name", "register", "shop", "service", "shop")
    inside = Inside(client)
    for name in "shop.anon", "WWW.Shop.anon":
        for kind in dns.A, dns.AAAA:
            equal(address_of(inside, name, kind), address_of(inside, identity, kind))
        equal(get(socks(client, name)), b"127.0.0.1")
    equal(resolve(inside, "absent.anon").code, dns.NXDOMAIN)
    equal(socks_code(client, "absent.anon", 80), programs.NO_HOST)
    assert within(execute(client, *CURL, "-4", "http://shop.anon/"), "127.128.0.0/9")
    execute(client, "ping", "-n", "-c", 1, "-w", int(ktap.PATIENCE), "shop.anon")


ktap.main()
