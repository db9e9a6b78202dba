#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Moving nodes with "hornet backup" and "hornet restore". Archives are read and made here as docs/backup.md says."""

import hashlib
import json
import os
import pwd
import shutil
import sqlite3
import struct
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import hornet

from lab import Lab, authority
from lab.namespace import run
from lab.topologies import lone, small
from lab.tpm import Tpm
from lib import ktap
from lib.ktap import equal, wait_for
from lib.networks import refused, service_state
from lib.nodes import onion_keys, state_file, stored, warnings
from lib.traffic import connected, opened, pair, recover, serving

CONFIG, STATE, DAEMON, AUTHORITY, DESCRIPTORS = range(5)
NAME_RECORD = 3


def unpack(archive):
    equal(archive[:9], b"HORNETBK\1")
    equal(hashlib.sha256(archive[:-32]).digest(), archive[-32:])
    files, rest = {}, archive[18:-32]
    while rest:
        place, name_length, length = struct.unpack_from(">BBI", rest)
        start = 6 + name_length
        files[place, rest[6:start].decode()] = rest[start : start + length]
        rest = rest[start + length :]
    return files


def pack(files, version=1, flags=0, tail=b""):
    body = b"HORNETBK" + struct.pack(">BBQ", version, flags, 1)
    for (place, name), data in sorted(files.items()) if isinstance(files, dict) else files:
        body += struct.pack(">BBI", place, len(name), len(data)) + name.encode() + data
    return body + tail + hashlib.sha256(body + tail).digest()


def scratch():
    return Path(ktap.use(tempfile.TemporaryDirectory()))


def saved(node, *words):
    path = scratch() / "node.backup"
    node.cli("backup", path, *words)
    return path


def disk(node):
    paths = [*Path(node.state_folder).rglob("*"), Path(node.config_file)]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def two_hosts():
    """A relay that has not been started, and an empty host."""
    old, new = ktap.use(Lab("old", "new"))
    old.init("relay")
    return old, new


def retire(node):
    node.directory.stop()
    node.cli("stop")
    node.erase()


def notes(result):
    return [note["code"] for note in result["notes"]]


def test_a_relay_and_a_server_move_to_new_addresses():
    net = small(2)
    pair(net)
    moved = {}

    def old_links():
        gone = tuple(f"{net[name].ipv4}:" for name in ("relay1", "server"))
        return [link for name in ("client", "relay2") for link in net[name].json("link")
                if link["state"] == "up" and link["endpoint"].startswith(gone)]

    assert old_links()
    for name in "relay1", "server":
        old, new = net[name], net.add(f"new-{name}")
        old.configure("node", listen=old.ipv4)
        identity, before, path = old.identity, stored(old, "keys.json"), saved(old)
        retire(old)
        result = new.json("restore", path, "address", new.ipv4, "descriptors", net.descriptors)
        equal((result["identity"], notes(result)), (identity, ["setting"]))
        new.start()
        after = stored(new, "keys.json")
        equal([after[key] for key in ("link", "noise", "client")], [before[key] for key in ("link", "noise", "client")])
        assert onion_keys(new)
        assert not {key["secret"] for key in before["onion"]} & {key["secret"] for key in after["onion"]}
        # A relay that only restarted would refuse setups for minutes.
        assert "onion_key_floor" not in warnings(new)
        moved[name] = new
    # Probes can take longer to show that than a setup waits.
    wait_for(lambda: not old_links(), "the neighbours to leave the old addresses")
    far = serving(moved["server"])
    recover(connected(net["client"], far.getsockname()), far)
    assert moved["relay1"].counters()["cells_relayed"]


def test_a_closed_network_moves_with_its_authority_service_and_name():
    net = ktap.use(authority.founded("authority1", *authority.numbered("relay", 4), "service", closed=True))
    founder, host = net["authority1"], net["service"]
    address = host.cli("service", "add", "shop").stdout.strip()
    wait_for(lambda: service_state(host, "shop")["published"], "the service to be published")
    host.cli("name", "register", "shop", "service", "shop")
    guards = [guard["identity"] for guard in host.json("guard")]
    assert guards

    # Taken while hornet-dir runs, so the name is only in the database's log.
    path = saved(founder)
    files, copy = unpack(path.read_bytes()), scratch()
    for name in "directory.sqlite", "directory.sqlite-wal":
        (copy / name).write_bytes(files[AUTHORITY, name])
    with closing(sqlite3.connect(copy / "directory.sqlite")) as database:
        equal(database.execute("PRAGMA integrity_check").fetchall(), [("ok",)])
        equal(database.execute("SELECT count(*) FROM records WHERE kind = ?", [NAME_RECORD]).fetchone(), (1,))
    equal({name for place, name in files if place != DESCRIPTORS and place != CONFIG},
          {file.name for file in disk(founder) if file.suffix not in (".desc", ".new", ".conf")} - {"ceilings.json"})
    stray = net.add("stray")
    assert "seat" in notes(stray.json("restore", path, "address", stray.ipv4))
    retire(founder)
    result = founder.json("restore", path)
    equal((result["authority"], notes(result)), (True, ["only_authority"]))
    equal(Path(founder.state_folder, "authority").stat().st_mode & 0o777, 0o700)
    authority.start(founder)

    new, path = net.add("new"), saved(host)
    retire(host)
    new.cli("restore", path)
    new.start()
    equal([guard["identity"] for guard in new.json("guard")], guards)
    equal([name["name"] for name in new.json("name")], ["shop.anon"])
    client = net.add("client1")
    authority.join(client, authority.invite(founder, "client"))
    wait_for(lambda: address in client.cli("name", "resolve", "shop.anon", check=False).stdout, "the name",
             timeout=3 * ktap.PATIENCE, pause=1)
    # As the note says. The consensus has the new keys by now, since the name was found.
    wait_for(lambda: not new.cli("directory", "update", "direct", check=False).returncode, "a new consensus", pause=1)
    wait_for(lambda: service_state(new, "shop")["published"], "the service to be published again")
    far = opened(new)
    far.bind((address, 7))
    with client.enter():
        target = hornet.getaddrinfo("shop.anon", 7)[0][4]
    recover(connected(client, target), far)


def test_no_onion_key_or_ceiling_is_saved():
    node = lone("relay")
    keys = stored(node, "keys.json")
    shutil.copy(state_file(node, "keys.json"), state_file(node, "keys.json.bak"))
    archive = saved(node).read_bytes()
    assert keys["link"].encode() in archive and keys["onion"]
    assert not [key for key in keys["onion"] if key["secret"].encode() in archive]
    assert state_file(node, "ceilings.json").exists() and b"ceilings" not in archive


def test_the_file_is_private_and_replaces_only_a_backup():
    old, _ = two_hosts()
    folder = scratch()
    os.chown(folder, 65534, 65534)
    for _ in range(2):
        old.cli("backup", folder / "a")
    equal([(path.name, path.stat().st_mode & 0o777, path.stat().st_uid) for path in folder.iterdir()],
          [("a", 0o600, 0)])
    (folder / "notes").write_text("precious")
    (folder / "link").symlink_to(folder / "a")
    for name in "notes", "link", ".":
        refused(old.cli("backup", folder / name, check=False), "is not a backup")
    equal((folder / "notes").read_text(), "precious")

    small_disk = scratch()
    run("mount", "-t", "tmpfs", "-o", "size=64k", "none", small_disk)
    ktap.defer(run, "umount", small_disk)
    old.cli("backup", small_disk / "a")
    first = (small_disk / "a").read_bytes()
    Path(old.descriptors, "large.desc").write_bytes(bytes(100000))
    refused(old.cli("backup", small_disk / "a", check=False), "No space left")
    equal({path.name: path.read_bytes() for path in small_disk.iterdir()}, {"a": first})


def test_a_damaged_node_is_not_saved():
    old, _ = two_hosts()
    path = scratch() / "a"
    state_file(old, "web.hidden").symlink_to(Path(old.state_folder, "identity-secret.json"))
    refused(old.cli("backup", path, check=False), "web.hidden: not a regular file")
    state_file(old, "web.hidden").unlink()
    state_file(old, "signing-key.json").write_text("{")
    refused(old.cli("backup", path, check=False), "signing-key.json is damaged")
    assert not path.exists()


def test_through_a_pipe_to_another_user():
    old, new = two_hosts()
    old.configure("server", users="1234")
    archive = subprocess.check_output(["hornet", "-n", old.netns, "backup", "-"])
    result = json.loads(subprocess.check_output(["hornet", "-n", new.netns, "-j", "restore", "-", "user", "nobody"],
                                                input=archive))
    equal(notes(result), ["setting", "address", "ids"])
    for path in disk(old):
        twin = Path(str(path).replace(old.netns, new.netns))
        owner = pwd.getpwnam("nobody").pw_uid if path.stat().st_uid else 0
        equal((twin, twin.stat().st_uid, twin.stat().st_mode), (twin, owner, path.stat().st_mode))
    new.start()
    equal(new.identity, old.identity)


def test_an_existing_node_is_never_lost():
    old, new = two_hosts()
    path = saved(old)
    new.init("server")
    new.start()
    refused(new.cli("restore", path, "replace", check=False), "a node is running")
    new.cli("stop")
    before = disk(new)
    refused(new.cli("restore", path, check=False), 'add "replace"')
    equal(disk(new), before)
    aside = Path(new.json("restore", path, "replace")["replaced"])
    equal(aside.stat().st_mode & 0o777, 0o700)
    equal(sorted(file.read_bytes() for file in aside.rglob("*") if file.is_file()), sorted(before.values()))
    equal(new.identity, old.identity)
    # Keys without a configuration are a node too.
    os.unlink(new.config_file)
    refused(new.cli("restore", path, check=False), 'add "replace"')


def test_a_sealed_node_must_be_asked_to_unseal():
    old, new = two_hosts()
    link = stored(old, "keys.json")["link"]
    old.configure("node", tpm=ktap.use(Tpm(None)).start().tcti)
    old.cli("key", "seal")
    before = disk(old)
    refused(old.cli("backup", scratch() / "a", check=False), 'add "unseal"')
    assert "sealed" in notes(new.json("restore", saved(old, "unseal")))
    equal(disk(old), before)
    equal(stored(new, "keys.json")["link"], link)
    new.start()


def test_bad_archives_change_nothing():
    old, new = two_hosts()
    path = saved(old)
    good = path.read_bytes()
    files = unpack(good)
    listed = sorted(files.items())
    config = files[CONFIG, "hornet.conf"]
    new.init("client")
    before = disk(new)
    cases = [
        (b"", "not a backup"),
        (config, "not a backup"),
        (good[:20], "cut short"),
        (good[:-1], "cut short"),
        (good + b"\n", "damaged"),
        (good[:99] + bytes([good[99] ^ 1]) + good[100:], "damaged"),
        (pack(files, version=2), "later version"),
        (pack(files, flags=2), "malformed"),
        (pack(files, tail=struct.pack(">BBI", DESCRIPTORS, 6, 2**32 - 1) + b"z.desc"), "malformed"),
        (pack(listed + listed[-1:]), "malformed"),
        (pack(files | {(5, "a.desc"): b""}), "malformed"),
        (pack(files | {(DESCRIPTORS, "a.desc\0b"): b""}), "malformed"),
        (pack(listed[1:]), "hornet.conf is missing"),
        (pack(files | {(DAEMON, "keys.json"): state_file(old, "keys.json").read_bytes()}), "holds onion keys"),
        (pack(files | {(DAEMON, "signing-key.json"): state_file(new, "signing-key.json").read_bytes()}), "another"),
        (pack(files | {(DAEMON, "guards.json"): b"{"}), "guards.json is damaged"),
        (pack(files | {(CONFIG, "hornet.conf"): config + b"[server]\nusers = absent\n"}), 'no user "absent"'),
    ]
    for place, name in ((DESCRIPTORS, "../a.desc"), (DESCRIPTORS, f"{path.parent}/a.desc"), (STATE, "daemon"),
                        (DAEMON, ".a.hidden"), (DAEMON, "ceilings.json"), (STATE, "seal.json")):
        cases.append((pack(files | {(place, name): b'{"version": 1}'}), "none that this version"))
    for archive, words in cases:
        path.write_bytes(archive)
        refused(new.cli("restore", path, "replace", check=False), words)
        equal(disk(new), before)
    path.write_bytes(pack(files))
    for words in ("address", "nowhere"), ("user", "a\nb"), ("address",), ("roles", "relay"):
        refused(new.cli("restore", path, "replace", *words, check=False), status=2)
    refused(new.cli("restore", path, "replace", "user", "no:name", check=False), "cannot create the user")
    equal(disk(new), before)
    new.cli("restore", path, "replace")


def test_an_archive_chooses_no_path():
    old, new = two_hosts()
    path, target = saved(old), scratch()
    files = unpack(path.read_bytes())
    files[CONFIG, "hornet.conf"] = (
        f"[ Node ]\r\nroles = client\r  DESCRIPTORS : {target}\r\ntpm = device:{target}/tpm\n# kept").encode()
    path.write_bytes(pack(files))
    equal(notes(new.json("restore", path)), ["setting", "setting"])
    equal(list(target.iterdir()), [])
    equal([file.name for file in Path(new.state_folder, "descriptors").iterdir()], [f"{old.identity}.desc"])
    equal(Path(new.config_file).read_text(),
          f"[ Node ]\nroles = client\n#  DESCRIPTORS : {target}\n#tpm = device:{target}/tpm\n# kept\n")


def test_an_archive_runs_no_daemon_as_root():
    old, new = two_hosts()
    path = saved(old)
    files = unpack(path.read_bytes())
    files[CONFIG, "hornet.conf"] = b'[node]\nroles = client\nUser = "root"\n[authority]\nuser = root\n'
    path.write_bytes(pack(files))
    equal(notes(new.json("restore", path)), ["setting"])
    equal(Path(new.config_file).read_text(), '[node]\nroles = client\n#User = "root"\n[authority]\n#user = root\n')
    equal(Path(new.state_folder, "daemon").owner(), "hornet")


ktap.main()
