#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Nodes that seal their secret files to a TPM, with "hornet key seal"."""

import json
import re
import shutil
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

from lab import Lab, authority
from lab.namespace import CommandError, run
from lab.topologies import lone
from lab.tpm import CREATE_PRIMARY, EK_CERTIFICATE, FLUSH, OWNER, PLATFORM, Tpm, sized
from lab.tpm_bus import Bus
from lib import ktap
from lib.ktap import equal
from lib.nodes import has_in_memory, process_status, state_file
from lib.traffic import connected, recover, serving

CLEAR, LOAD, UNSEAL, NV_READ_PUBLIC, START_SESSION, NULL = 0x126, 0x157, 0x15E, 0x169, 0x176, 0x40000007
STORAGE_KEY = bytes.fromhex("0023 000b 00030472 0000 0006 0080 0043 0010 0003 0010 0000 0000")
ENVELOPE = b'{"version": 2, "sealed": "'


@ktap.fixture
def net():
    with authority.founded("authority1", *authority.numbered("relay", 3), "client1") as network:
        yield network


def give_tpm(node):
    tpm = ktap.use(Tpm(None)).start()
    node.configure("node", tpm=tpm.tcti)
    return tpm


def idle():
    """A relay that has not been started."""
    node = ktap.use(Lab("relay"))["relay"]
    node.init("relay")
    return node, give_tpm(node)


def disk(node):
    return {path: path.read_bytes() for path in sorted(Path(node.state_folder).rglob("*")) if path.is_file()}


def secret_files(node):
    private = {path: data for path, data in disk(node).items() if path.stat().st_mode & 0o777 == 0o600}
    return {path: data for path, data in private.items() if data.startswith(b"{")}


def sealed(node):
    """For each secret file, whether it is in an envelope."""
    return [data.startswith(ENVELOPE) for path, data in secret_files(node).items() if path.suffix != ".new"]


def secrets(node):
    """The keys in a node's secret files, which are in clear."""
    found = re.findall(rb'"\w*(?:secret|link|noise)\w*": "([0-9a-f]{64})"', b"".join(secret_files(node).values()))
    return {bytes.fromhex(digits.decode()) for digits in found}


def exposed(node, keys):
    everything = b"".join(disk(node).values())
    forms = {key: (key, key.hex().encode(), key.hex().encode().hex().encode()) for key in keys}
    return {key for key in keys if any(form in everything for form in forms[key])}


def refuses(node, words, *command):
    done = node.cli(*command, check=False)
    assert done.returncode and words in done.stderr, done


def does_not_start(daemon, words):
    try:
        daemon.start()
    except CommandError as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"{daemon.program} started")


def unseal_by_hand(node, tpm, bus):
    """The node's key, asked for without encryption."""
    blob = bytes.fromhex(json.loads(Path(node.state_folder, "seal.json").read_text())["key"])[4:]
    middle = 2 + int.from_bytes(blob[:2], "big")
    parent = tpm.command(CREATE_PRIMARY, [OWNER], sized(bytes(4)) + sized(STORAGE_KEY) + bytes(6))[:4]
    item = tpm.command(LOAD, [int.from_bytes(parent, "big")], blob[middle:] + blob[:middle])[:4]
    start = struct.pack(">II", NULL, NULL) + sized(bytes(32)) + bytes.fromhex("0000 01 0010 000b")
    session = tpm.command(START_SESSION, (), start)[:4]
    body = item + struct.pack(">I", 9) + session + bytes(5)
    response = bus.exchange(struct.pack(">HII", 0x8002, 10 + len(body), UNSEAL) + body)
    equal(response[6:10], bytes(4))
    for handle in item, parent:
        tpm.command(FLUSH, (), handle)
    return response[16:48]


def halt(node):
    node.directory.stop()
    node.stop()


def test_a_sealed_network_carries_traffic(net):
    founder, client = net["authority1"], net["client1"]
    address = client.cli("service", "add", "web").stdout.strip()
    for node, least in (founder, 6), (net["relay1"], 5), (client, 5):
        halt(node)
        tpm, keys = give_tpm(node), secrets(node)
        assert len(keys) >= least, secret_files(node)
        equal(exposed(node, keys), keys)
        count = node.json("key", "seal")["files"]
        equal(sealed(node), [True] * count)
        tpm.power_cycle()
        authority.start(node)
        node.cli("key", "renew")
        equal(exposed(node, keys), set())
        equal(tpm.loaded(), [])

    server = serving(founder)
    recover(connected(client, server.getsockname()), server)
    assert address in client.cli("service").stdout
    assert founder.cli("network", "invite", "relay").stdout
    client.cli("service", "add", "later")
    assert state_file(client, "later.hidden").read_bytes().startswith(ENVELOPE)

    founder.stop()
    refuses(founder, "hornet-dir is running", "key", "unseal")
    for node in founder, net["relay1"], client:
        halt(node)
        assert all(sealed(node))
        node.cli("key", "unseal")
        assert not any(sealed(node))
        node.configure("node", tpm="swtpm:path=/nonexistent")
        authority.start(node)
    recover(connected(client, server.getsockname()), server)


def test_only_hornetd_has_the_key(net):
    node = net["relay2"]
    node.stop()
    tpm = ktap.use(Tpm(None)).start()
    with Bus(tpm) as bus:
        node.configure("node", tpm=bus.tcti)
        node.cli("key", "seal")
        node.start()
        seen = b"".join(bus.moments)
        key = unseal_by_hand(node, tpm, bus)
        assert key not in seen and key in b"".join(bus.moments)

    family = [int(path.name) for path in Path("/proc").glob("[0-9]*") if node.netns.encode() in arguments(path)]
    assert len(family) > 1, family
    holders = [pid for pid in family if has_in_memory(pid, key)]
    equal(len(holders), 1)
    assert process_status(holders[0])["Uid"].split()[0] != "0"


def arguments(process):
    try:
        return (process / "cmdline").read_bytes().split(b"\0")
    except OSError:
        return []


def test_what_the_daemon_writes_is_sealed():
    node, _ = idle()
    node.cli("key", "seal")
    before = state_file(node, "ceilings.json").read_bytes()
    node.start()
    ktap.wait_for(lambda: state_file(node, "ceilings.json").read_bytes() != before, "a new ceiling")
    assert all(sealed(node))


def test_refused_while_hornetd_runs():
    node = lone("client")
    give_tpm(node)
    refuses(node, "hornetd is running", "key", "seal")
    assert not any(sealed(node)) and not Path(node.state_folder, "seal.json").exists()


def test_an_unsealed_node_leaves_its_tpm_alone():
    node, tpm = idle()
    with Bus(tpm) as bus:
        node.configure("node", tpm=bus.tcti)
        node.cli("key", "renew")
        equal(bus.moments, [])
        # Naming a TPM also turns attestation on, which looks for a certificate and finds none.
        node.start()
        ktap.wait_for(lambda: len(bus.moments) >= 2, "the look for a certificate")
        node.stop()
        equal([command[6:] for command in bus.moments[::2]], [struct.pack(">II", NV_READ_PUBLIC, EK_CERTIFICATE)])
        bus.moments.clear()
        node.cli("key", "seal")
        assert bus.moments
        bus.moments.clear()
        node.cli("identity")
        equal(bus.moments, [])


def test_the_default_is_the_kernels_device():
    run("modprobe", "tpm_vtpm_proxy", check=False)
    if not Path("/dev/vtpmx").exists() or Path("/dev/tpmrm0").exists():
        ktap.skip("it needs CONFIG_TCG_VTPM_PROXY, and a machine with no TPM of its own")
    state = ktap.use(tempfile.TemporaryDirectory())
    command = "swtpm", "chardev", "--vtpm-proxy", "--tpm2", "--tpmstate", f"dir={state}", "--seccomp", "action=none"
    swtpm = ktap.use(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    ktap.defer(swtpm.kill)
    ktap.wait_for(Path("/dev/tpmrm0").exists, "the kernel to find the TPM")

    node = ktap.use(Lab("relay"))["relay"]
    node.init("relay")
    node.cli("key", "seal", "pcrs", 7)
    node.start()
    assert all(sealed(node))


def test_wrong_tpm():
    node, tpm = idle()
    clear = disk(node)
    node.configure("node", tpm="swtpm:path=/nonexistent")
    refuses(node, "no TPM 2.0 answers", "key", "seal")
    equal(disk(node), clear)
    node.configure("node", tpm=tpm.tcti)
    node.cli("key", "seal")
    before = disk(node)

    def nothing_opens():
        words = "sealed to another TPM, or this one has been cleared"
        does_not_start(node, words)
        for command in "seal", "unseal", "renew":
            refuses(node, words, "key", command)
        equal(disk(node), before)

    give_tpm(node)
    nothing_opens()
    node.configure("node", tpm=tpm.tcti)
    node.cli("key", "unseal", state_file(node, "keys.json"))
    tpm.command(CLEAR, [PLATFORM])
    nothing_opens()


def test_registers():
    node, tpm = idle()
    clear = disk(node)
    for bad in "24", "4,", "x":
        refuses(node, "pcrs", "key", "seal", "pcrs", bad)
    node.cli("key", "seal")
    tpm.boot("one")
    node.cli("key", "unseal")

    node.cli("key", "seal", "pcrs", "0,4")
    refuses(node, "sealed with other registers", "key", "seal")
    tpm.boot("another")
    does_not_start(node, "registers have changed")
    tpm.boot("one")
    tpm.extend(7)
    node.cli("key", "unseal")
    equal(disk(node), clear)


def test_conversion_stops_at_each_file():
    """A folder in the place of a file's draft stops the command there."""
    node, _ = idle()
    files = list(secret_files(node))
    for path in files:
        for command in "seal", "unseal":
            obstacle = path.with_name(f".{path.name}.new")
            obstacle.mkdir()
            refuses(node, path.name, "key", command)
            obstacle.rmdir()
            equal(path.read_bytes().startswith(ENVELOPE), command == "unseal")
            node.start()
            node.stop()
            node.cli("key", command)
            equal(sealed(node), [command == "seal"] * len(files))


def test_crash_in_the_middle_of_a_write():
    """A limit on the size of files kills the command there."""
    node, _ = idle()
    clear, keys = disk(node), secrets(node)
    smallest, *_, largest = sorted(map(len, secret_files(node).values()))

    def crash(command, limit):
        done = run("prlimit", f"--fsize={limit}", "--core=0", "hornet", "-n", node.netns, "key", command, check=False)
        equal(done.returncode, -signal.SIGXFSZ)
        assert any(path.suffix == ".new" for path in disk(node))

    for limit in smallest, 2 * largest:
        crash("seal", limit)
        node.cli("key", "unseal")
        equal(disk(node), clear)

    node.cli("key", "seal")
    crash("unseal", largest - 1)
    equal(set(sealed(node)), {True, False})
    assert exposed(node, keys)
    node.cli("key", "seal")
    equal(exposed(node, keys), set())
    node.cli("key", "unseal")
    equal(disk(node), clear)


def test_secrets_that_are_kept_elsewhere():
    node, tpm = idle()
    folder = Path(ktap.use(tempfile.TemporaryDirectory()))
    usual = Path(node.state_folder, "identity-secret.json")
    clear = shutil.copy(usual, folder / "clear")
    node.cli("key", "seal")
    moved = shutil.move(usual, folder / "moved")
    equal(node.cli("key", "unseal", moved).stdout, clear.read_text())
    node.cli("key", "renew", "secret", clear)
    node.cli("release", "create", folder / "release")
    assert (folder / "release").read_text().startswith("-----BEGIN")

    # What was moved away in its envelope outlives the key's use on the node.
    old_keys = state_file(node, "keys.json").read_bytes()
    for command in "unseal", "seal":
        node.cli("key", command)
        node.cli("key", "renew", "secret", moved)
    state_file(node, "keys.json").write_bytes(old_keys)
    does_not_start(node, "not under this node's present key")
    node.cli("key", "seal")
    node.start()
    equal(tpm.loaded(), [])


def test_damage_is_noticed():
    node, _ = idle()
    node.cli("key", "seal")
    path = state_file(node, "keys.json")
    good = path.read_bytes()
    equal(json.loads(good)["version"], 2)
    for bad in good[:-9] + (b"1" if good[-9:-8] == b"0" else b"0") + good[-8:], good[:-40]:
        path.write_bytes(bad)
        does_not_start(node, "keys.json: damaged")
        refuses(node, "keys.json: damaged", "key", "unseal")
        equal(path.read_bytes(), bad)


def test_links_are_not_followed():
    node, _ = idle()
    link = state_file(node, "link.json")
    link.symlink_to("../identity-secret.json")
    for command in "seal", "unseal":
        node.cli("key", command)
        assert link.is_symlink()


ktap.main()
