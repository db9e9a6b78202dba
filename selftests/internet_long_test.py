#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The lab "internet": unmodified programs work, nothing leaks, and an exit refuses what its policy refuses."""

import hashlib
import ipaddress
import json
import os
import re
import signal
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import lab
from lab import dns, internet, services, zone
from lab.internet import EXITS, MAIL_PORTS
from lab.sites import Site
from lab.zone import RESOLVER, WEB, WEB4, WEB6
from lib import ktap, programs
from lib.ktap import equal, wait_for
from lib.networks import guards_of, kill_node, revive_node
from lib.programs import CURL, USER, Inside, ask, dial, execute, get, host_at, output, resolve, socks, socks_code
from lib.traffic import count

PATIENCE = int(ktap.PATIENCE)


@ktap.fixture
def net():
    with internet.internet() as network:
        internet.use_resolver(network["client1"], RESOLVER)
        yield network


@ktap.fixture
def client(net):
    yield net["client1"]


def publish(net, port):
    """web.anon leads to this port of its host as well, until the case ends."""
    net["service"].cli("service", "add", "web", "--port", port, "--to", f"127.0.0.1:{port}")
    ktap.defer(net["service"].cli, "service", "delete", "web", "--port", port)


def folder_for_user():
    folder = Path(ktap.use(tempfile.TemporaryDirectory()))
    os.chown(folder, USER.pw_uid, USER.pw_gid)
    return folder


def is_virtual_caller(address):
    return ipaddress.ip_address(address) in ipaddress.ip_network("127.128.0.0/9")


def download(client, host, size, version):
    copy = folder_for_user() / "copy"
    report = execute(client, *CURL, version, "-o", copy, "-w", "%{size_download} bytes in %{time_total} s",
                     f"http://{host}/bytes/{size}")
    ktap.note(f"{host} {version}: {report}")
    assert copy.read_bytes() == zone.content(size)


def test_curl(net, client):
    assert is_virtual_caller(execute(client, *CURL, "-4", "http://web.anon/"))
    for version in "-4", "-6":
        assert host_at(net, execute(client, *CURL, version, f"http://{WEB}/")) in EXITS
        for host in "web.anon", WEB:
            download(client, host, 10_000_000, version)


def test_ssh(net, client):
    # ssh refuses to include a file that neither root nor its user owns, and systemd installs one here.
    included = ktap.use(tempfile.NamedTemporaryFile("w", dir="/etc/ssh/ssh_config.d", suffix=".conf", buffering=1))
    os.chmod(included.name, 0o644)
    included.write("User root\n")
    publish(net, 22)
    text = os.urandom(500_000).hex()
    for host, node, address in ("web.anon", net["service"], "127.0.0.1"), ("four.example.org", net["outside"], WEB4):
        with services.sshd(node, address=address, caller=USER.pw_uid) as ssh:
            # The rest of the command would pass over that file.
            options = ssh[ssh.index("-i") :]
            result = programs.run(client, "hornet", "exec", "ssh", *options, host,
                                  "ip netns identify; echo ${SSH_CLIENT%% *}; cat; exit 7", stdin=text)
        assert result.returncode == 7, result.stderr
        netns, caller, echo = result.stdout.split()
        equal((netns, echo), (node.netns, text))
        assert is_virtual_caller(caller) if host == "web.anon" else host_at(net, caller) in EXITS, caller


def test_ping(client):
    services.require("ping")
    for host in "web.anon", WEB:
        for version in "-4", "-6":
            for size in 56, 4000:
                report = execute(client, "ping", version, "-c", 3, "-i", 0.2, "-s", size, "-w", PATIENCE, host)
                assert len(re.findall(rf"^{size + 8} bytes from", report, re.MULTILINE)) >= 3, report


def test_dig(net, client):
    services.require("dig")

    def dig(*words):
        return execute(client, "dig", "+short", f"+timeout={PATIENCE // 2}", *words).splitlines()

    for transport in "+notcp", "+tcp":
        [four], [six] = dig(transport, "web.anon"), dig(transport, "web.anon", "AAAA")
        assert four.startswith("198.18.") and six.startswith("fd68:6f72:6e74:"), (four, six)
        equal(dig(transport, WEB, "A", WEB, "AAAA", WEB, "MX"), [WEB4, WEB6, "10 mail.example.org."])
        equal(dig(transport, f"@{RESOLVER}", WEB, "TXT"), ['"hello"'])
    equal(dig("many.example.org"), zone.MANY)
    assert "status: NXDOMAIN" in execute(client, "dig", f"+timeout={PATIENCE // 2}", "absent.anon")

    hidden = Site(net["service"], net.folder, ["127.0.0.1"], [53])
    ktap.defer(hidden.stop)
    publish(net, 53)
    equal(dig("-4", "+tcp", "@web.anon", WEB), [WEB4])
    [(caller, _)] = hidden.questions(WEB)
    assert is_virtual_caller(caller), caller


def test_iperf3(net, client):
    services.require("iperf3")
    publish(net, 5201)
    ways = [("web.anon", net["service"], "127.0.0.1", words) for words in ((), ("-R",), ("-6", "-P", 4))]
    ways += [(WEB, net["outside"], WEB4, ("-4", *words)) for words in ((), ("-R",), ("-u",), ("-u", "-R"))]
    ways += [(WEB, net["outside"], WEB6, ("-6", "--bidir"))]
    for host, node, address, words in ways:
        with node.spawn("iperf3", "--server", "--one-off", "--bind", address):
            wait_for(lambda node=node: node.run("ss", "-Htln", "sport", "=", ":5201").stdout, "iperf3 to listen")
            report = json.loads(execute(client, "iperf3", "--json", "--time", 3, "--client", host, *words))
        assert "error" not in report, report["error"]
        received = report["end"]["sum_received"]
        ktap.note(f"{host} {' '.join(map(str, words))}: {received['bits_per_second'] / 1e6:.1f} Mb/s")
        assert received["bytes"] > 0


def test_chromium_through_socks(net, client):
    services.require("chromium")

    def page(host):
        with tempfile.TemporaryDirectory() as profile:
            # Its sandbox does not start as root.
            text = output(client, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run",
                          "--disable-background-networking", "--disable-dev-shm-usage", f"--user-data-dir={profile}",
                          "--proxy-server=socks5://127.0.0.1:4681", "--dump-dom", f"http://{host}/", root=True)
        return re.sub("<[^>]*>", "", text).strip()

    visits = len(net.sites["service"].visits())
    equal(page("web.anon"), "127.0.0.1")
    assert len(net.sites["service"].visits()) > visits
    name = f"{os.urandom(8).hex()}.{WEB}"
    assert host_at(net, page(name)) in EXITS
    askers = {host_at(net, caller) for caller, _ in net.sites["outside"].questions(name)}
    assert askers and askers <= set(EXITS), askers
    equal(net.sites["outside"].questions("web.anon"), [])


class Watch:
    """All that the router sees of a client, and errands that would each give a secret away."""

    def __init__(self, net, node):
        services.require("curl", "dig", "ping")
        wait_for(lambda: not node.run("ss", "-Htn", "dport", "=", ":4680").stdout, "TCP to the authorities to end")
        self.net, self.node = net, node
        self.secret = os.urandom(8).hex()
        self.guard = net[guards_of(net, node)[0]]
        self.capture = ktap.use(net.router.capture(node.name))

    def errands(self, seconds):
        curl, dig = f"curl -qfs -m {seconds}", f"dig +tries=1 +timeout={seconds}"
        ping = f"ping -n -c 1 -w {seconds} -p {self.secret.encode().hex()}"
        return {
            "name": f"{curl} http://{self.secret}.{WEB}/",
            "ipv4": f"{curl} http://{WEB4}/{self.secret}",
            "ipv6": f"{curl} http://[{WEB6}]/{self.secret}",
            "getent": f"timeout {seconds} getent hosts getent.{self.secret}.{WEB}",
            "dig": f"{dig} +short dig.{self.secret}.{WEB} | grep -x {WEB4}",
            "dig_there": f"{dig} @{RESOLVER} {self.secret}.{WEB}",
            "ping4": f"{ping} {WEB4}",
            "ping6": f"{ping} {WEB6}",
            "anon": f"{curl} http://{self.secret}.web.anon/",
        }

    def run_in(self, shell, seconds=PATIENCE):
        """The errands that succeed."""
        for name, command in self.errands(seconds).items():
            shell.stdin.write(f"({command}) >/dev/null 2>&1 && echo {name} &\n")
        shell.stdin.write("wait; echo end\n")
        shell.stdin.flush()
        return {line.strip() for line in iter(lambda: shell.stdout.readline() or "end\n", "end\n")}

    def by_proxy(self, host, seconds=PATIENCE):
        return not programs.run(self.node, "curl", "-qfs", "-m", seconds, "--proxy", "socks5h://127.0.0.1:4681",
                                f"http://{self.secret}.{host}/").returncode

    def strays(self):
        """The packets that are neither on the link to the guard, nor IPv6's talk among neighbours."""

        def is_on_the_link(packet):
            ports = packet.raw[20:24] if packet.raw[0] == 0x45 else packet.raw[40:44]
            ends = {(packet.source, ports[:2]), (packet.destination, ports[2:])}
            port = lab.PORT.to_bytes(2, "big")
            return packet.protocol in (socket.IPPROTO_UDP, socket.IPPROTO_TCP) and ends & {
                (self.guard.ipv4, port), (self.guard.ipv6, port)}

        def is_among_neighbours(packet):
            discovery = packet.protocol == socket.IPPROTO_ICMPV6 and 133 <= packet.raw[40] <= 136
            return discovery or (packet.protocol == socket.IPPROTO_HOPOPTS and packet.destination == "ff02::16")

        return [packet for packet in self.capture.packets()
                if not is_on_the_link(packet) and not is_among_neighbours(packet)]

    def saw_nothing(self):
        equal({(packet.source, packet.destination, packet.protocol) for packet in self.strays()}, set())
        assert any(packet.destination in (self.guard.ipv4, self.guard.ipv6) for packet in self.capture.packets())
        assert not self.capture.contains(self.secret.encode())

    def sees(self, *command, **options):
        """A control: this command leaks."""
        before = len(self.strays())
        programs.run(self.node, *command, **options)
        assert any(self.secret.encode() in packet.raw for packet in self.strays()[before:]), command

    def sees_each_errand_without_hornet(self):
        for command in self.errands(PATIENCE).values():
            self.sees("sh", "-c", command, root=True)


def hidden_shell(client, *options):
    shell = programs.start(client, "hornet", "exec", *options, "sh")
    shell.stdin.write("echo ready\n")
    shell.stdin.flush()
    assert shell.stdout.readline(), shell.stderr.read()
    return shell


def test_the_client_talks_only_to_its_guard(net, client):
    watch = Watch(net, client)
    equal(watch.run_in(hidden_shell(client)), set(watch.errands(0)))
    assert watch.by_proxy(WEB) and watch.by_proxy("web.anon")
    watch.saw_nothing()
    watch.sees_each_errand_without_hornet()


def test_each_choice_of_paths_works_and_keeps_the_guard(net, client):
    def fetch(shell, host, size):
        shell.stdin.write(f"{' '.join(map(str, CURL))} -4 http://{host}/bytes/{size} | sha256sum\n")
        shell.stdin.flush()
        equal(shell.stdout.readline().split()[0], hashlib.sha256(zone.content(size)).hexdigest())

    def routes_used(old):
        """Those that brought more than acknowledgements."""
        return {(*session["forward_path"], *session["backward_path"]) for session in client.json("session")
                if session["id"] not in old and session["uid"] == USER.pw_uid and session["rx_cells"] > 30}

    for paths in "single", "pool", "packet":
        for host in "web.anon", WEB:
            watch, old = Watch(net, client), {session["id"] for session in client.json("session")}
            before, shell = count(client, "core_replies"), hidden_shell(client, "--paths", paths)
            size = 300_000 if paths == "packet" else 3_000_000
            for _ in range(3):
                fetch(shell, host, size)
            # A hidden service is reached by a pool in place of Core.
            is_core = (paths, host) == ("packet", WEB)
            equal(count(client, "core_replies") - before > size // 1000, is_core)
            if paths == "single":
                # A renewal makes two of one.
                assert len(routes_used(old)) in (1, 2), host
            elif not is_core:
                # A pool is set up one session at a time, while the first already carries data.
                wait_for(lambda shell=shell, host=host, size=size, old=old:
                         fetch(shell, host, size) or len(routes_used(old)) > 2, f"a pool to {host}")
            watch.saw_nothing()
            shell.kill()


def test_nothing_leaks_with_hornetd_killed(net, client):
    watch, used, unused = Watch(net, client), hidden_shell(client), hidden_shell(client)
    equal(watch.run_in(used), set(watch.errands(0)))
    client.stop(signal.SIGKILL)
    ktap.defer(client.start)
    equal(watch.run_in(unused, 5), set())
    equal(programs.run(client, "hornet", "exec", "sh", "-c", watch.errands(5)["ipv4"]).returncode, 125)
    assert not watch.by_proxy(WEB)
    # These need no new name or session.
    equal(watch.run_in(used, 15), {"ipv4", "ipv6", "dig_there", "ping4", "ping6"})
    wait_for(lambda: not client.json("session"), "the sessions to expire", timeout=180 + PATIENCE, pause=2)
    equal(watch.run_in(used, 5), set())
    watch.saw_nothing()
    watch.sees_each_errand_without_hornet()


def test_nothing_leaks_with_a_local_resolver(net, client):
    """dnsmasq listens on loopback. nscd has a Unix socket, which a network namespace alone does not hide."""
    services.require("dnsmasq", "nscd")
    internet.use_resolver(client, "127.0.0.1")
    ktap.defer(internet.use_resolver, client, RESOLVER)
    ktap.use(services.server(client, 53, "dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=",
                             "--no-resolv", f"--server={RESOLVER}", "--user=root", "--cache-size=0"))
    settings, door = folder_for_user() / "nscd.conf", Path("/run/nscd/socket")
    settings.write_text("enable-cache hosts yes\npersistent hosts no\n")
    door.parent.mkdir(exist_ok=True)
    ktap.defer(door.unlink, missing_ok=True)
    programs.start(client, "nscd", "--foreground", "--config-file", settings, root=True)
    wait_for(door.exists, "nscd to listen")

    watch, shell = Watch(net, client), hidden_shell(client)
    equal(watch.run_in(shell), set(watch.errands(0)))
    assert watch.by_proxy(WEB)
    ask_dnsmasq = "dig", "+tries=1", "+timeout=5", "@127.0.0.1", f"{watch.secret}.{WEB}"
    equal(programs.run(client, "hornet", "exec", *ask_dnsmasq).returncode, 9)
    watch.saw_nothing()
    watch.sees(*ask_dnsmasq)
    watch.sees("unshare", "--user", "--net", "getent", "hosts", f"nscd.{watch.secret}.{WEB}")


def test_nothing_leaks_with_no_exit(net, client):
    watch, used = Watch(net, client), hidden_shell(client)
    equal(watch.run_in(used), set(watch.errands(0)))
    ktap.defer(internet.wait_for_exits, client, EXITS)
    for name in EXITS:
        kill_node(net[name])
        ktap.defer(revive_node, net[name])
    # They are dead but listed, and then no longer listed. The service's path may have led through one.
    assert watch.run_in(used, 10) <= {"anon"} and not watch.by_proxy(WEB, 10)
    internet.wait_for_exits(client, [])
    wait_for(lambda: watch.by_proxy("web.anon"), "the service, which needs no exit", timeout=5 * PATIENCE)
    for shell in used, hidden_shell(client):
        assert watch.run_in(shell, 10) <= {"anon"}
    assert not watch.by_proxy(WEB)
    watch.saw_nothing()
    watch.sees_each_errand_without_hornet()


def set_policy(net, *lines):
    """Of both exits. A client has yet to hear of it."""
    for name in EXITS:
        net[name].configure("exit", allow=None, deny=None, private=None)
        with open(net[name].config_file, "a") as file:
            file.write("".join(f"{line}\n" for line in ("[exit]", *lines)))
        net[name].cli("reload")


PRIVATE = "10.200.7.7", "100.64.7.7", "172.16.7.7", "192.0.0.77", "192.168.7.7", "198.19.7.7", "fd77::7"
# Link-local, Teredo, 6to4, and NAT64's.
NEVER = "169.254.7.7", "2001:0:7::7", "2002:cb00:7150::7", "64:ff9b::cb00:7150"
DENIED = "203.0.113.99", "2001:db8::99"
OPEN = "private = yes", "allow = any"
STRICT = "deny = 203.0.113.96/30", "deny = 2001:db8::98/127", "deny = tcp port 443", "deny = udp port 400-500"


class Forbidden:
    """Servers at all that STRICT refuses, which each exit's own host can reach."""

    def __init__(self, net):
        self.net = net
        internet.route_to(net, net["outside"], *PRIVATE, *NEVER)
        self.sites = [net.sites["outside"], Site(net["outside"], net.folder, (*PRIVATE, *NEVER, *DENIED), [80])]
        self.own, self.unadvertised = {}, {}
        for name in EXITS:
            node = net[name]
            # Public ones, which no client could tell from any other.
            four, six = f"198.51.100.{node.number}", f"3fff::{node.number}"
            node.ip(f"address add {four}/32 dev lo", f"address add {six}/128 dev lo nodad")
            self.unadvertised[name] = four, six
            self.own[name] = node.ipv4, node.ipv6, "127.0.0.1", "127.7.7.7", "::1"
            self.sites.append(Site(node, net.folder, (four, six, *self.own[name]), [80]))
        self.by_rule = [(address, 80) for address in (*PRIVATE, *DENIED)]
        self.by_rule += [(address, port) for address in (WEB4, WEB6) for port in (443, *MAIL_PORTS)]

    def always(self, name):
        return [(address, 80) for address in (*NEVER, *self.own[name])]

    def visits(self):
        allowed = {(WEB4, 80), (WEB6, 80), (RESOLVER, 53)}
        return [[visit for visit in site.visits() if visit[2:] not in allowed] for site in self.sites]


@ktap.fixture
def forbidden(net):
    servers = Forbidden(net)
    for name in EXITS:
        for address, port in servers.by_rule + servers.always(name) + [(own, 80) for own in servers.unadvertised[name]]:
            get(dial(net[name], address, port))
    yield servers
    for site in servers.sites[1:]:
        site.stop()


def hear_of_policy(net, client, *lines):
    """Set it, and wait until the client has it."""
    set_policy(net, *lines)

    def policies(node):
        return {entry["nickname"]: entry["rules"] for entry in node.json("exit")}

    def is_current(node):
        return all(policies(node).get(name) == policies(net[name]).get(name) for name in EXITS)

    lab.authority.wait_for_consensus(client, is_current, "the new policy")


def test_an_exit_refuses_the_packets_of_a_client_that_knows_no_better(net, client, forbidden):
    """A device keeps the policy that its exit had when it was chosen."""
    hear_of_policy(net, client, *OPEN)
    ktap.defer(hear_of_policy, net, client)
    inside = Inside(client)
    name = host_at(net, get(dial(inside, WEB4, 80)))
    for address, port in forbidden.by_rule:
        equal(host_at(net, get(dial(inside, address, port))), name)
        equal(ask(dial(inside, address, port, socket.SOCK_DGRAM), b"x"), b"x")

    def is_dropped(address, port, kind):
        before = count(net[name], "drop_ip_policy")
        with inside.enter(), socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind) as sock:
            sock.setblocking(False)
            with suppress(BlockingIOError):
                sock.connect((address, port))
                sock.send(b"x")
            wait_for(lambda: count(net[name], "drop_ip_policy") > before, f"{name} to refuse {address} port {port}")

    visits = forbidden.visits()
    for address in forbidden.unadvertised[name]:
        for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
            is_dropped(address, 80, kind)
    set_policy(net, *STRICT)
    for address, port in forbidden.by_rule:
        is_dropped(address, port, socket.SOCK_STREAM)
        if port in (80, 443):
            is_dropped(address, port, socket.SOCK_DGRAM)
    equal(host_at(net, get(dial(inside, WEB6, 80))), name)
    equal(forbidden.visits(), visits)


def test_programs_are_told_what_no_exit_allows(net, client, forbidden):
    hear_of_policy(net, client, *STRICT)
    ktap.defer(hear_of_policy, net, client)
    visits, inside = forbidden.visits(), Inside(client)
    for address, port in forbidden.by_rule + [(address, 80) for address in NEVER]:
        host = f"[{address}]" if ":" in address else address
        with inside.enter():
            # 7 is a failure to connect, and 28 a timeout.
            result = lab.namespace.run("curl", "-qsS", "--noproxy", "*", "-m", PATIENCE, f"http://{host}:{port}/",
                                       check=False)
        equal((address, port, result.returncode), (address, port, 7))
        equal((address, port, socks_code(client, address, port)), (address, port, programs.NOT_ALLOWED))
    equal(forbidden.visits(), visits)
    assert host_at(net, get(dial(inside, WEB4, 80))) in EXITS


def test_an_exit_refuses_socks_names_that_lead_to_what_it_refuses(net, client, forbidden):
    hear_of_policy(net, client, *OPEN)
    ktap.defer(hear_of_policy, net, client)
    for address, port in forbidden.by_rule:
        assert host_at(net, get(socks(client, zone.name_for(address), port))) in EXITS

    # One user name keeps to one exit, whose own addresses are the ones to try.
    login = "user", "word"
    name = host_at(net, get(socks(client, WEB, login=login)))
    visits = forbidden.visits()

    def is_refused(host, port, codes):
        with programs.socks_greeted(client, login) as sock:
            sock.sendall(programs.socks_request(host, port, as_name=True))
            code = programs.socks_reply(sock)
        assert code in codes, (host, port, code)

    def all_are_refused(destinations, code=programs.NOT_ALLOWED):
        for address, port in destinations:
            spellings = [address] if ":" in address else [address, f"::ffff:{address}"]
            for spelling in spellings:
                names = [zone.name_for(spelling), f"alias.{zone.name_for(spelling)}"]
                # Given as it is, an exit's advertised address is left to the other exit, which may reach it.
                for host in names + [spelling] * (address not in (net[name].ipv4, net[name].ipv6)):
                    is_refused(host, port, (programs.NOT_ALLOWED, code))

    all_are_refused([*forbidden.always(name), ("0.0.0.0", 80), ("::", 80)])
    all_are_refused([(address, 80) for address in forbidden.unadvertised[name]], programs.REFUSED)
    for host in "localhost", "2130706433", "0x7f.1", "127.1":
        is_refused(host, 80, (programs.NOT_ALLOWED, programs.NO_HOST))
    set_policy(net, *STRICT)
    all_are_refused(forbidden.by_rule)
    for mixed in ("127.0.0.1", DENIED[0], WEB4), (WEB6, PRIVATE[0], "::1"):
        assert host_at(net, get(socks(client, zone.name_for(*mixed)))) in EXITS
    equal(forbidden.visits(), visits)


def test_an_exit_withholds_dns_answers_that_name_what_it_refuses(net, client, forbidden):
    def answers(inside, address):
        kind, name = dns.AAAA if ":" in address else dns.A, zone.name_for(address)
        mixed = zone.name_for(WEB6 if ":" in address else WEB4, address)
        found = [resolve(inside, asked, kind, tcp=tcp).addresses
                 for asked in (name, f"alias.{name}", mixed) for tcp in (False, True)]
        assert net.sites["outside"].questions(name), name
        return [str(ipaddress.ip_address(address)) in addresses for addresses in found]

    hear_of_policy(net, client, *OPEN)
    ktap.defer(hear_of_policy, net, client)
    inside = Inside(client)
    name = host_at(net, get(dial(inside, WEB4, 80)))
    for address in PRIVATE:
        assert all(answers(inside, address)), address
    for address in *NEVER, *forbidden.own[name], "0.0.0.0", "224.0.0.1", "fe80::1", f"::ffff:{WEB4}":
        assert not any(answers(inside, address)), address
    set_policy(net)
    for address in PRIVATE:
        assert not any(answers(inside, address)), address


ktap.main(timeout=1500)
