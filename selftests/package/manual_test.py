# SPDX-License-Identifier: GPL-2.0
"""An administrator follows docs/install.md word for word. Each case goes on from the one before.

The VM becomes the only relay of a network, whose authority and client are namespaces in it.
"""

import os
import re
from pathlib import Path

from lib import ktap
from lib.ktap import equal

from .machine import Machine

# The commands under each heading.
MANUAL = {
    section.partition("\n")[0]: re.findall(r"^```sh\n(.*?)^```", section, re.S | re.M)
    for section in Path("docs/install.md").read_text().split("\n## ")[1:]
}
# The VM has no such firmware, and systemd_test.py tries what "make install" installs.
UNTRIED = ("Secure Boot", "From git")

SERVER = "$(hornet -n authority identity)"
KEYS = "sha256sum /var/lib/hornet/identity-secret.json /var/lib/hornet/daemon/signing-key.json"
NEIGHBOURS = "hornetd -n authority --daemon; hornet-dir -n authority --daemon"


@ktap.fixture
def vm():
    with Machine(Path(os.environ["HORNET_MACHINE"])) as machine:
        yield machine


def follow(vm, heading, **how):
    """Run the next commands under that heading."""
    output = vm.run(MANUAL[heading].pop(0), **how)
    ktap.note(output)
    return output


def is_loaded(vm):
    return vm.succeeds("test -d /sys/module/hornet")


def daemon(vm):
    return vm.run("systemctl show --value --property MainPID hornetd")


def open_stream(vm):
    vm.wait_for(f"hornet -n client ping {SERVER} count 1")
    vm.run(f"""
        : >/run/said
        hornet -n authority cat --stream -l 7 >/run/heard < <(sleep infinity) &
        tail -f /run/said | hornet -n client cat --stream {SERVER} 7 &
    """)
    say(vm, "hello")
    vm.run("hornet stats | grep -E '^cells_relayed +[1-9]'; hornet stats | grep -E '^bodies_relayed +[1-9]'")


def say(vm, word):
    vm.run(f"echo {word} >>/run/said")
    vm.wait_for(f"grep -qx {word} /run/heard", timeout=2 * ktap.PATIENCE)


def test_install(vm):
    follow(vm, "Install", folder="/root/old")
    vm.run("id hornet; id hornet-dir; modinfo -F signer hornet | grep DKMS; test -s /var/lib/dkms/mok.pub")
    vm.run("systemd-analyze verify --man=no hornetd.service hornet-renew.service")
    assert not is_loaded(vm) and not vm.succeeds("systemctl is-enabled hornetd")


def test_start(vm):
    vm.run(f"neighbours; modprobe hornet; hornet -n authority network create period 15; {NEIGHBOURS}")
    token = vm.run("hornet -n authority network invite relay")
    assert "roles        relay" in follow(vm, "Start", stdin=token)


def test_firewall(vm):
    call = "ip netns exec client timeout 10 bash -c ': </dev/tcp/192.0.2.1/4676'"
    assert not vm.succeeds(call)
    follow(vm, "Firewall")
    vm.run(call)


def test_traffic(vm):
    vm.wait_for("hornet -n authority directory update; hornet -n authority -j directory relays | grep bandwidth")
    vm.run("""
        hornet -n authority network invite client | hornet -n client network join
        sed -i 's/^#path-length.*/path-length = 1/' /etc/netns/client/hornet/hornet.conf
        hornetd -n client --daemon
    """)
    open_stream(vm)


def test_look_after_it(vm):
    old = daemon(vm)
    assert "is ready" in follow(vm, "Look after it")
    assert daemon(vm) != old
    say(vm, "restarted")


def test_doctor_and_metrics(vm):
    ktap.note(vm.run("hornet doctor module reload firewall"))
    page = vm.run(r"exec 3<>/dev/tcp/127.0.0.1/4683; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3")
    assert 'roles="relay"' in page, page


def test_upgrade_under_traffic(vm):
    old, keys = daemon(vm), vm.run(KEYS)
    follow(vm, "Upgrade", folder="/root/new")
    assert daemon(vm) not in (old, "0\n")
    say(vm, "upgraded")
    equal(vm.run(KEYS), keys)
    assert re.fullmatch(r"hornet/(?!0\.0\.1,).*: installed\n", vm.run("dkms status 2>/dev/null"))


def test_load_the_new_module(vm):
    assert not vm.succeeds("modprobe -r hornet"), "open sockets should pin it"
    vm.run("pkill -x hornet; hornet -n client stop; hornet -n authority stop")
    vm.wait_for("grep -qx 0 /sys/module/hornet/refcnt")
    follow(vm, "Upgrade")
    equal(vm.run("dmesg | grep -c 'hornet: version'"), "2\n")


def test_libraries(vm):
    vm.run("""
        apt install -y /root/new/lib*.deb /root/new/python3-*.deb
        cc -o /run/echo /usr/share/doc/libhornet-dev/examples/echo_client.c -lhornet
        python3 -c 'import hornet; hornet.socket()'
    """)


def test_reboot(vm):
    vm.reboot()
    vm.wait_for("systemctl is-active hornetd")
    vm.run(f"hornet status; neighbours; {NEIGHBOURS}; hornetd -n client --daemon")
    open_stream(vm)


def test_remove(vm):
    keys = vm.run(KEYS)
    vm.run("pkill -x hornet; hornet -n client stop; hornet -n authority stop")
    follow(vm, "Remove")
    equal(vm.run(KEYS), keys)
    equal(vm.run("dkms status; find /etc/systemd /etc -maxdepth 3 -name 'hornet*' ! -path '/etc/[dn]*'"), "")
    assert not vm.succeeds("pgrep hornet") and not vm.succeeds("ss -Hlun | grep :4676")
    vm.run("rmmod hornet")
    assert not vm.succeeds("modprobe hornet")


def test_nothing_was_left_out(vm):
    equal([heading for heading, commands in MANUAL.items() if commands], list(UNTRIED))
    assert not re.search("BUG:|WARNING: CPU|Oops|Kernel panic", vm.console.read_text(errors="replace"))


ktap.main(timeout=3600)
