# SPDX-License-Identifier: GPL-2.0
"""Images under OVMF and swtpm, one at a time, in the network of guest.py."""

import filecmp
import json
import os
import re
import shutil
import struct
import time
from contextlib import closing
from pathlib import Path

from lab import zone
from lab.namespace import run
from lab.tpm import Maker
from lib import ktap
from nacl.bindings import crypto_aead_xchacha20poly1305_ietf_encrypt as encrypt

from .line import GATEWAY4, GATEWAY6, LAN, LAN_HOST, UPLINK, WEB_PORT
from .machine import FOLDER, MACS, Image, Machine, copy
from .network import AUTHORITY, PATIENCE, Network

ADDRESS4, ADDRESS6, LAN_ADDRESS = "10.100.0.2", "fd00:100::2", "192.168.7.2"
INTERFACE = f"[interface]\naddress = {ADDRESS4}/16 {ADDRESS6}/32\ngateway = {GATEWAY4} {GATEWAY6}\n"
TWO_CARDS = f"mac = {MACS[UPLINK]}\n[lan]\nmac = {MACS[LAN]}\naddress = {LAN_ADDRESS}/24\n"
EXIT = f"dns = {GATEWAY4}\n[exit]\nenable = yes\nprivate = yes\nbandwidth = 5000\n[node]\nnickname = image\n"
SIZE = 100_000
CURL = "curl", "-sSf", "--max-time", 30, "-o", FOLDER / "fetched", "-w", "%{size_download}"


def wait_for(condition, what):
    return ktap.wait_for(condition, what, PATIENCE, pause=1)


def make_key(name):
    run("hornet", "release", "create", FOLDER / name)
    return FOLDER / name


def configuration(net, role, more=""):
    return f"{INTERFACE}{more}[network]\ntoken = {net.invite(role)}\n"


@ktap.fixture
def key():
    yield make_key("release")


@ktap.fixture
def good(key):
    yield Image.build("relay", key)


@ktap.fixture
def maker():
    with Maker() as made:
        yield made


@ktap.fixture
def net(maker):
    network = Network(FOLDER / "guest.log")
    try:
        network.trust("add", "maker", shutil.copy(maker.root, FOLDER))
        yield network
    finally:
        network.close()


@ktap.fixture
def relay(net, maker, good):
    """A machine that has booted the good image once, and is off. Cases work on copies of it."""
    net.trust("add", "image", good.json)
    with Machine("relay", net, maker).install(good, configuration(net, "relay", EXIT)) as machine:
        machine.identity = machine.start()
        machine.says("made a vault")
        machine.power_off()
        yield machine


def clone(name, machine):
    return ktap.use(Machine(name, machine.network, None)).become(machine)


def fresh(name, net, maker, image, text):
    return ktap.use(Machine(name, net, maker)).install(image, text)


def await_attested(net, identity):
    wait_for(lambda: net.verdict(identity).get("attested"), "the authority to attest the relay")
    wait_for(lambda: net.listing(identity, "client1").get("attested"), "the mark in the client's consensus")


def await_refusal(net, identity, reason):
    wait_for(lambda: reason in net.verdict(identity).get("refusal", ""), f"the refusal {reason}")
    assert not net.verdict(identity)["attested"]
    wait_for(lambda: not net.listing(identity), "the relay to be left out of the consensus")


def require_attested_relays(net):
    """Until the case ends."""
    ordinary = [net.cli(f"relay{number}", "identity") for number in (1, 2, 3)]
    net.trust("require", "relays")
    ktap.defer(wait_for, lambda: all(net.listing(each, "client1") for each in ordinary), "the ordinary relays")
    ktap.defer(net.trust, "require", "none")


def fetch(net, host, *command):
    """The command ends in the URL of SIZE bytes."""
    wait_for(lambda: net.run(host, *command, check=False) == str(SIZE), f"{command[-1]} at {host}")
    fetched = net.run(host, "cmp", FOLDER / "fetched", FOLDER / "expected")
    ktap.equal(fetched, "")


@ktap.fixture
def content():
    yield (FOLDER / "expected").write_bytes(zone.content(SIZE))


def stays_sealed(machine, cause, *more):
    """It says why, starts nothing, and leaves the state as it is."""
    before = machine.read("hornet-state")
    machine.boot(*more).says(f"error: cannot unseal the state: {cause}")
    measurement = machine.says(r"stopped; the measurement is (\w+)")
    assert "this node is" not in machine.console
    machine.power_off()
    assert machine.read("hornet-state") == before
    return measurement


def flip(path, old):
    """Change one byte of a text in the file."""
    data = bytearray(path.read_bytes())
    data[data.index(old)] ^= 1
    path.write_bytes(data)


CHANGES = {
    "module": lambda root: flip(next(root.glob("lib/modules/*/hornet.ko")), b"GCC: ("),
    "daemon": lambda root: flip(root / "usr/bin/hornetd", b"exiting; the node keeps running"),
    "cmdline": lambda root: flip(root / "boot/cmdline", b"0 nohibernate"),
}


def test_two_builds_give_the_same_bytes(good, key):
    """The second is from nothing, in another folder, with other times on the sources and another umask."""
    other = FOLDER / "another-checkout"
    other.mkdir()
    ktap.defer(shutil.rmtree, other)
    run("cp", "-r", "Kbuild", "Makefile", "image", "ipsec", "kernel", "selftests", "systemd", "tools", "uapi", other)
    make = f"umask 077 && TZ=Asia/Tokyo make -C {other} image ROLE=relay RELEASE_KEY={key.resolve()}.pub"
    printed = run("sh", "-c", make).stdout
    assert good.record["measurement"] in printed
    for suffix in ".efi", ".img", ".json", ".packages":
        assert filecmp.cmp(good.efi.with_suffix(suffix), other / f"build/image/relay{suffix}", shallow=False), suffix


def test_image_has_no_other_program(good):
    programs = {path.name for path in good.root.glob("usr/*bin/*")}
    ktap.equal(programs, {"hornet", "hornetd", "modprobe"})


def test_build_predicts_the_registers(relay, good):
    for number, value in good.record["registers"].items():
        ktap.equal(relay.says(rf"register {number} is (\w+)"), value)
    ktap.equal(relay.says(r"the measurement is (\w+)"), good.record["measurement"])


def test_good_relay_is_admitted_and_carries_traffic(net, relay, content):
    """This is its second boot."""
    machine = clone("good", relay)
    ktap.equal(machine.start(), relay.identity)
    machine.says("opened the vault")
    machine.says("replacing the onion keys")
    await_attested(net, relay.identity)
    ping = "ping", net.cli("server1", "identity"), "count", 3, "path", f"relay1,{relay.identity},relay2"
    wait_for(lambda: net.cli("client1", *ping, check=False), "an echo through the image")
    # It is the only exit, by circuits and by packets.
    url = f"http://{LAN_HOST}:{WEB_PORT}/bytes/{SIZE}"
    fetch(net, "client1", *CURL, "--socks5", "127.0.0.1:4681", url)
    fetch(net, "client1", "hornet", "-n", "client1", "exec", *CURL, url)
    machine.power_off()
    for host in "client1", "relay1", "relay2":
        assert net.cli(host, "identity") not in machine.console
    assert not re.search(r"\b10\.[2-9]\.0\.2\b", machine.console), machine.console


def test_one_changed_byte_cannot_unseal(relay, good):
    machine = clone("changed", relay)
    for name, change in CHANGES.items():
        image = good.variant(name, change)
        machine.put(image.efi)
        measurement = stays_sealed(machine, "the approval is for another image")
        ktap.equal(measurement, image.record["measurement"])
        assert measurement != good.record["measurement"]


def provide(machine, text, approval):
    """Write the configuration's partition as an operator could, without the checks of image/disk."""
    value = b"".join(struct.pack(">I", len(part)) + part for part in (text.encode(), approval.encode()))
    head, nonce = b"HORNETSL" + struct.pack(">IIQ", 1, len(value), 1000), os.urandom(24)
    sealed = encrypt(value, head, nonce, bytes(32))
    machine.write("hornet-config", (head + nonce + sealed[-16:]).ljust(4096, b"\0") + sealed[:-16])


def test_rewritten_approval_is_refused_by_the_tpm(relay, good):
    machine, image = clone("rewritten", relay), good.variant("rewritten", CHANGES["daemon"])
    machine.put(image.efi)
    approval = json.loads(good.approval.read_text()) | {"measurement": image.record["measurement"]}
    provide(machine, INTERFACE, json.dumps(approval))
    stays_sealed(machine, "this image is not approved: the release key did not sign")


def test_what_the_stub_takes_from_outside_is_measured(relay, good):
    machine = clone("outside", relay)
    extra = "-smbios", "type=11,value=io.systemd.stub.kernel-cmdline-extra=loglevel=1"
    stays_sealed(machine, "the approval is for another image", *extra)
    changed = {n for n, value in good.record["registers"].items() if machine.says(rf"register {n} is (\w+)") != value}
    ktap.equal(changed, {"12"})


def test_changed_images_with_their_own_key_are_refused(net, maker, relay, good):
    """Each starts, on a TPM of its own."""
    require_attested_relays(net)
    own = Image.build("relay", make_key("own"))
    for name, change in CHANGES.items():
        machine = fresh(f"own-{name}", net, maker, own.variant(name, change), configuration(net, "relay"))
        await_refusal(net, machine.start(), "unknown_measurement")
        machine.says("unknown_measurement")
        machine.power_off()


@ktap.fixture
def later(net, key):
    image = Image.build("relay", key, 2)
    net.trust("add", "image", image.json)
    yield image


def test_upgrade_keeps_the_identity_and_can_be_revoked(net, relay, good, later):
    machine = clone("upgrade", relay)
    before = machine.read("hornet-config")
    machine.upgrade(later)
    require_attested_relays(net)
    wait_for(lambda: not net.listing(relay.identity), "the relay to be missed")
    ktap.equal(machine.start(), relay.identity)
    machine.says("shut earlier generations out")
    await_attested(net, relay.identity)
    net.trust("revoke", later.json)
    await_refusal(net, relay.identity, "revoked_measurement")
    machine.says("revoked_measurement")
    machine.power_off()

    result = run("image/disk", "upgrade", machine.disk, "image", good.efi, "approval", good.approval, check=False)
    assert result.returncode and "earlier generation" in result.stderr, result.stderr
    machine.put(good.efi)
    machine.write("hornet-config", before)
    stays_sealed(machine, "an image of a later generation, 2, has been here")


def vaults(machine):
    """Whether each NV index of the vault has been written, from swtpm's own file."""
    state = (machine.tpm.state / "tpm2-00.permall").read_bytes()
    return {number[0]: bool(flags[0] & 0x20) for number, flags in re.findall(rb"\x01\xa0N(.)\0\x0b(.)", state, re.S)}


def cut_power_at(machine, stage):
    """False if the moment was missed."""
    machine.boot().says("the measurement is|locked down")
    deadline = time.monotonic() + PATIENCE
    while (now := vaults(machine)) != stage and 0 in now and time.monotonic() < deadline:
        time.sleep(0.0005)
    machine.cut_power()
    return vaults(machine) == stage


def test_power_loss_during_the_reseal_loses_no_identity(relay, later):
    """First with the new index empty, and then, at the next boot, with the key in both."""
    machine, before = clone("reseal", relay), clone("before", relay)
    before.upgrade(later)
    ktap.equal(vaults(before), {0: True})
    for stage in {0: True, 1: False}, {0: True, 1: True}:
        assert any(cut_power_at(machine.become(before), stage) for _ in range(4)), f"always too late for {stage}"
        before.become(machine)
    ktap.equal(machine.start(), relay.identity)
    machine.cut_power()
    ktap.equal(vaults(machine), {1: True})


def add_probe(root):
    shutil.copy("/usr/bin/busybox", root / "usr/bin")
    shutil.copy(Path(__file__).with_name("probe"), root / "usr/bin/hornetd")


@ktap.fixture
def probed(relay, good):
    """The relay, after an approved image that gives its secrets away."""
    with Machine("probe", relay.network, None).become(relay) as machine:
        machine.upgrade(good.variant("probe", add_probe))
        machine.boot("-device", "intel-iommu").says("probe: done")
        machine.await_end()
        yield machine


def test_disk_holds_no_secret_in_clear(relay, probed):
    secrets = re.findall(r'"\w*secret": "(\w{64})"', probed.console)
    # The identity's, the signing key, the link, Noise and client keys, and an onion key at least.
    assert len(secrets) >= 6, probed.console

    def found(path):
        data = path.read_bytes()
        return [secret for secret in secrets if secret.encode() in data or bytes.fromhex(secret) in data]

    ktap.equal(found(probed.disk), secrets)
    for path in relay.disk, relay.disk.with_suffix(".vars"), FOLDER / "relay-1.log":
        ktap.equal(found(path), [])


def test_root_cannot_undo_the_lockdown(probed):
    ktap.equal(re.findall(r"probe: can (.*)", probed.console), ["see keys", "write the state", "find the IOMMU"])
    ktap.equal(len(re.findall("probe: cannot", probed.console)), 11)


def test_machine_reboots_when_a_daemon_dies(probed):
    assert re.search(r"error: a daemon has ended\n(.*\n)*hornet-init: rebooting", probed.console), probed.console


def test_weakening_configuration_is_refused(relay, good):
    """By image/disk, and by the image itself. image_test has the other settings."""
    machine, text = clone("weak", relay), INTERFACE + "[node]\nlocked = no\n"
    (FOLDER / "weak.conf").write_text(text)
    result = run("image/disk", "configure", machine.disk, "config", FOLDER / "weak.conf", check=False)
    assert result.returncode and 'weak.conf:5: the relay image does not allow "locked"' in result.stderr, result.stderr
    assert machine.read("hornet-config") == relay.read("hornet-config")
    provide(machine, text, good.approval.read_text())
    machine.boot().says('error: configuration:5: the relay image does not allow "locked"')
    machine.power_off()
    assert "vault" not in machine.console


def test_damaged_state_is_kept_until_it_is_discarded_by_name(net, relay, good):
    machine = clone("damaged", relay)
    for slot in 0, len(machine.read("hornet-state")) // 2:
        machine.write("hornet-state", os.urandom(16), slot + 4096)
    provide(machine, INTERFACE + "[state]\ndiscard = 0123456789ab\n", good.approval.read_text())
    stays_sealed(machine, "it is damaged")
    discard = "[state]\ndiscard = {}\n".format(machine.says(r"discard = (\w+)"))
    provide(machine, configuration(net, "relay", discard), good.approval.read_text())
    assert machine.boot().says(r"this node is (\S+)") != relay.identity


def test_signing_key_is_renewed_before_it_ends(relay):
    """It has no network, which would not believe its clock."""
    machine = clone("renewal", relay)
    assert "renewed" not in relay.console
    later = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time.time() + 320 * 24 * 3600))
    machine.cards = {LAN: "virtio-net-pci"}
    machine.boot("-rtc", f"base={later}").says("renewed the signing key")
    machine.says("hornet-init: ready")
    ktap.equal(machine.says(r"this node is (\S+)"), relay.identity)


def test_disk_tool_refuses_what_could_not_boot(good, later, key):
    disk, wrong = FOLDER / "tool.img", FOLDER / "wrong.efi"
    copy(good.disk, disk)
    ktap.defer(disk.unlink)
    copy(good.efi, wrong)
    copy(later.json, wrong.with_suffix(".json"))
    conf = FOLDER / "tool.conf"
    conf.write_text(INTERFACE)
    client = Image.build("client", key)
    for cause, *words in (
        ("give both files", "configure", disk, "config", conf),
        ("cannot read", "configure", disk, "config", FOLDER / "missing"),
        ("is not the disk of a HORNET image", "configure", good.efi, "config", conf),
        ("is not one from", "configure", disk, "config", conf, "approval", good.json),
        ("the approval is for the image", "configure", disk, "config", conf, "approval", later.approval),
        ("does not have the measurements", "upgrade", disk, "image", wrong, "approval", later.approval),
        ("another role", "upgrade", disk, "image", client.efi, "approval", client.approval),
    ):
        result = run("image/disk", *words, check=False)
        assert result.returncode == 1 and cause in result.stderr, (cause, result.stderr)
    assert filecmp.cmp(disk, good.disk, shallow=False)


def test_client_offers_socks_to_its_lan(net, maker, key, content):
    image = Image.build("client", key)
    text = configuration(net, "client", f"{TWO_CARDS}[client]\nsocks-lan = {LAN_ADDRESS}:1080\n")
    machine = fresh("client", net, maker, image, text)
    machine.controller, machine.cards = "nvme", {UPLINK: "virtio-net-pci", LAN: "e1000"}
    machine.start()
    fetch(net, "router", *CURL, "--socks5-hostname", f"{LAN_ADDRESS}:1080", f"http://web.anon/bytes/{SIZE}")
    machine.power_off()
    assert ".anon" not in re.sub("this node is .*", "", machine.console), machine.console


def test_client_gets_into_a_private_network_once_it_is_listed(maker, key, content):
    net = ktap.use(closing(Network(FOLDER / "private-guest.log", "closed")))
    net.trust("add", "maker", shutil.copy(maker.root, FOLDER))
    image = Image.build("client", key)
    text = configuration(net, "client", f"{TWO_CARDS}[client]\nsocks-lan = {LAN_ADDRESS}:1080\n")
    machine = fresh("private", net, maker, image, text)
    machine.cards = {UPLINK: "virtio-net-pci", LAN: "virtio-net-pci"}
    machine.start()
    machine.says("not attested: .* unknown_measurement")
    command = *CURL, "--socks5-hostname", f"{LAN_ADDRESS}:1080", f"http://web.anon/bytes/{SIZE}"
    assert not net.run("router", *command, check=False)
    net.trust("add", "image", image.json)
    fetch(net, "router", *command)
    machine.power_off()


def test_service_forwards_to_its_lan(net, maker, key, content):
    image = Image.build("service", key)
    more = f"{TWO_CARDS}[service]\nport = 80 to {LAN_HOST}:{WEB_PORT}\nname = shop\n"
    machine = fresh("service", net, maker, image, configuration(net, "client", more))
    machine.controller, machine.cards = "ide-hd", {UPLINK: "e1000e", LAN: "virtio-net-pci"}
    machine.start()
    service = machine.says(r"its service is (\S+)")
    machine.says("its service is also shop.anon")
    fetch(net, "client1", *CURL, "--socks5-hostname", "127.0.0.1:4681", f"http://{service}/bytes/{SIZE}")
    fetch(net, "client1", "hornet", "-n", "client1", "exec", *CURL, f"http://shop.anon/bytes/{SIZE}")
    machine.power_off()


def test_authority_takes_a_seat_and_survives_a_power_cut(net, maker, key):
    """It comes last: with two authorities, no consensus is made without it."""
    image = Image.build("authority", key)
    net.trust("add", "image", image.json)
    machine = fresh("authority", net, maker, image, configuration(net, "authority"))
    identity = machine.start()

    def consensus():
        net.cli("client1", "directory", "update", check=False)
        return json.loads(net.cli("client1", "-j", "directory"))["consensus"]

    def await_both_signatures():
        since = time.time()
        wait_for(lambda: consensus()["time"] > since, "a consensus that both have signed")

    machine.says("as one of 2 authorities")
    await_both_signatures()
    wait_for(lambda: net.cli("client1", "attest", "verify", identity, check=False), "the client to verify it")
    saved = machine.read("hornet-state")
    wait_for(lambda: machine.read("hornet-state") != saved, "the database to be saved")
    machine.cut_power()
    ktap.equal(machine.start(), identity)
    await_both_signatures()
    assert "database" not in machine.console, machine.console
    ktap.equal(len(json.loads(net.cli(AUTHORITY, "-j", "network"))["authorities"]), 2)


ktap.main(timeout=1800)
