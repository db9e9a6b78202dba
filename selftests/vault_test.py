#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""An image's vault in a software TPM, and the release key that approves images. It needs no module."""

import hashlib
import json
import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives import serialization

from lab.tpm import FLUSH, GET_CAPABILITY, NV_DEFINE, NV_WRITE, OWNER, PLATFORM, SHA256, Tpm, TpmError, sized
from lab.tpm_bus import Bus
from lib import ktap
from lib.ktap import equal, raises

HERE = Path(__file__).resolve().parent
FIRST, SECOND = 0x01A04E00, 0x01A04E01
VAULT, OWNER_WRITE, AUTH_WRITE = 0x02080008, 0x2, 0x4
NV_UNDEFINE, CHANGE_AUTH, NV_CHANGE_AUTH, NV_READ, LOAD_EXTERNAL = 0x122, 0x129, 0x13B, 0x14E, 0x167
NV_READ_PUBLIC, POLICY_AUTHORIZE, START_SESSION, VERIFY, POLICY_PCR = 0x169, 0x16A, 0x176, 0x177, 0x17F
NULL = 0x40000007
KNOWN = bytes(range(32))


def program(name):
    for folder in HERE, HERE.parent / "build/rig/selftests":
        if (folder / name).exists():
            return folder / name
    ktap.skip(f"{name} is built when the selftests are installed")


def release(*words, fails=""):
    command = program("hornet_tool"), "release", *map(str, words)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert bool(done.returncode) == bool(fails) and fails in done.stderr, done
    return done.stdout


class Publisher:
    def __init__(self, folder):
        self.secret, self.public = Path(folder, "key"), Path(folder, "key.pub")
        release("create", self.secret)
        self.key = serialization.load_pem_public_key(self.public.read_bytes())
        der = self.key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        self.id = hashlib.sha256(der).hexdigest()


class Image:
    def __init__(self, publisher, generation, *options, name=""):
        self.publisher, self.generation, self.name = publisher, generation, f"{name} {generation}".encode()
        self.events = {number: hashlib.sha256(bytes([number]) + self.name).digest() for number in (4, 11, 12, 13)}
        registers = {number: hashlib.sha256(bytes(32) + event).digest() for number, event in self.events.items()}
        self.measurement = hashlib.sha256(b"".join(registers.values())).hexdigest()
        self.file = publisher.secret.with_name(f"{name}{generation}.json")
        self.file.write_text(json.dumps({
            "version": 1, "name": name, "role": "relay", "generation": generation, "measurement": self.measurement,
            "release_key": publisher.id, "registers": {number: value.hex() for number, value in registers.items()},
        }))
        self.approval = json.loads(release("approve", self.file, "secret", publisher.secret, *options))

    def open(self, tcti, create=True, approval=None):
        """The outcome, and the key or the error."""
        command = program("vault_driver"), tcti, "create" if create else "open", self.publisher.public
        text = approval if isinstance(approval, str) else json.dumps(approval or self.approval)
        done = subprocess.run([*command, str(self.generation)], input=text, capture_output=True, text=True, check=False)
        return tuple(done.stdout.strip().split(" ", 1))

    def boot(self, tpm, firmware="firmware", **options):
        tpm.boot(self.name, firmware)
        result = self.open(tpm.tcti, **options)
        equal(tpm.loaded(), [])
        return result

    def refused(self, tpm, code, words, **options):
        tpm.boot(self.name)
        before = {index: public_area(tpm, index) for index in indices(tpm)}
        outcome, text = self.boot(tpm, **options)
        assert outcome == code and words in text, (outcome, text)
        equal({index: public_area(tpm, index) for index in indices(tpm)}, before)


@ktap.fixture
def publisher():
    with tempfile.TemporaryDirectory() as folder:
        yield Publisher(folder)


@ktap.fixture
def stranger():
    with tempfile.TemporaryDirectory() as folder:
        yield Publisher(folder)


@ktap.fixture
def images(publisher):
    yield {generation: Image(publisher, generation) for generation in (1, 2, 3)}


def blank():
    return ktap.use(Tpm(None))


def with_vault(image):
    tpm = blank()
    outcome, key = image.boot(tpm)
    equal(outcome, "created")
    return tpm, key


def indices(tpm):
    found = tpm.command(GET_CAPABILITY, (), struct.pack(">III", 1, FIRST, 2))
    return [index for (index,) in struct.iter_unpack(">I", found[9:]) if index <= SECOND]


def public_area(tpm, index):
    return tpm.command(NV_READ_PUBLIC, (), struct.pack(">I", index))[2:48]


def policy_of(image):
    return public_area(with_vault(image)[0], FIRST)[12:44]


def define(tpm, index, attributes, policy, size=32, password=b""):
    public = struct.pack(">IHI", index, SHA256, attributes) + sized(policy) + struct.pack(">H", size)
    tpm.command(NV_DEFINE, [OWNER], sized(password) + sized(public))


def erase(tpm):
    return subprocess.check_output([program("vault_driver"), tpm.tcti, "erase"], text=True).split()[0]


def by_hand(tpm, bus, image, generation, index, code=NV_READ):
    """Use an approval as docs/sealing.md describes, with no checks and no encryption. Only the TPM can refuse."""
    point = image.publisher.key.public_numbers()
    public = bytes.fromhex("0023 000b 00040040 0000 0010 0010 0003 0010")
    public += sized(point.x.to_bytes(32, "big")) + sized(point.y.to_bytes(32, "big"))
    loaded = tpm.command(LOAD_EXTERNAL, (), sized(b"") + sized(public) + struct.pack(">I", OWNER))
    key, name = loaded[:4], loaded[4:]

    def selection(*numbers):
        return struct.pack(">IHB", 1, SHA256, 3) + sum(1 << number for number in numbers).to_bytes(3, "little")

    step = struct.pack(">I", POLICY_PCR) + selection(*image.events) + bytes.fromhex(image.measurement)
    approved, reference = hashlib.sha256(bytes(32) + step).digest(), b"hornet vault" + struct.pack(">I", generation)
    pair = bytes.fromhex(image.approval["signatures"][image.generation - generation]["signature"])
    signature = bytes.fromhex("0018 000b") + sized(pair[:32]) + sized(pair[32:])
    ticket = tpm.command(VERIFY, (), key + sized(hashlib.sha256(approved + reference).digest()) + signature)
    tpm.command(FLUSH, (), key)

    start = struct.pack(">II", NULL, NULL) + sized(os.urandom(32)) + bytes.fromhex("0000 01 0010 000b")
    session = tpm.command(START_SESSION, (), start)[:4]
    try:
        tpm.command(POLICY_PCR, (), session + sized(b"") + selection(*image.events))
        tpm.command(POLICY_AUTHORIZE, (), session + sized(approved) + sized(reference) + name + ticket)
        tpm.command(POLICY_PCR, (), session + sized(b"") + selection(0, 2))
        body = struct.pack(">I", index) * (2 if code == NV_READ else 1)
        body += struct.pack(">I", 9) + session + bytes.fromhex("0000 01 0000")
        body += struct.pack(">HH", 32, 0) if code == NV_READ else sized(b"password")
        response = bus.exchange(struct.pack(">HII", 0x8002, 10 + len(body), code) + body)
    finally:
        tpm.command(FLUSH, (), session)
    if status := int.from_bytes(response[6:10], "big"):
        raise TpmError(status)
    return response[16:48].hex()


def read_by_hand(tpm, image, generation, index, **options):
    with Bus(tpm) as bus:
        return by_hand(tpm, bus, image, generation, index, **options)


def test_release_key_is_never_overwritten(publisher):
    before = publisher.secret.read_bytes()
    equal(publisher.secret.stat().st_mode & 0o777, 0o600)
    release("create", publisher.secret, fails="never overwritten")
    release("create", publisher.public, fails="never overwritten")
    equal(publisher.secret.read_bytes(), before)
    equal(serialization.load_pem_private_key(before, None).public_key(), publisher.key)


def test_approve_refuses(publisher, stranger, images):
    file = images[2].file
    release("approve", file, "secret", stranger.secret, fails="not this image's release key")
    release("approve", file, "secret", publisher.public, fails="not the secret of a release key")
    release("approve", file, "secret", publisher.secret, "since", 3, fails="since")
    release("approve", file, "secret", publisher.secret, "nonsense", fails="nonsense")
    release("approve", file, fails="secret FILE")
    for change in {"measurement": images[1].measurement}, {"generation": 0}, {"registers": {}}:
        bad = file.with_name("bad.json")
        bad.write_text(json.dumps(json.loads(file.read_text()) | change))
        release("approve", bad, "secret", publisher.secret, fails="not the measurements of an image")


def test_first_boot_and_reboot(images):
    images[1].refused(blank(), "ENOENT", "has no vault", create=False)
    tpm, key = with_vault(images[1])
    equal(images[1].boot(tpm), ("opened", key))
    equal(images[1].boot(tpm, create=False), ("opened", key))
    equal(indices(tpm), [FIRST])
    equal(erase(tpm), "erased")
    equal(indices(tpm), [])
    outcome, other = images[1].boot(tpm)
    assert outcome == "created" and other != key


def test_upgrade_within_a_generation(publisher, images):
    tpm, key = with_vault(images[1])
    equal(Image(publisher, 1, name="patched").boot(tpm), ("opened", key))
    equal(images[1].boot(tpm), ("opened", key))


def test_later_generation_revokes(images):
    tpm, key = with_vault(images[1])
    equal(read_by_hand(tpm, images[1], 1, FIRST), key)
    for generation, index in (2, SECOND), (3, FIRST):
        equal(images[generation].boot(tpm), ("resealed", key))
        equal(indices(tpm), [index])
        equal(images[generation].boot(tpm), ("opened", key))
        old = images[generation - 1]
        old.refused(tpm, "EACCES", f"a later generation, {generation}, has been here")
        with raises(TpmError):
            read_by_hand(tpm, old, old.generation, index)


def test_reach_of_an_approval(publisher, images):
    tpm, key = with_vault(images[1])
    Image(publisher, 17).refused(tpm, "EACCES", "of generation 1, and this image is approved only for those since 2")
    Image(publisher, 3, "since", 2, name="wary").refused(tpm, "EACCES", "only for those since 2")
    equal(Image(publisher, 16).boot(tpm), ("resealed", key))


def test_changed_image(images):
    tpm, _ = with_vault(images[1])
    for register in images[1].events:
        tpm.boot(images[1].name)
        tpm.extend(register)
        outcome, text = images[1].open(tpm.tcti)
        assert outcome == "EACCES" and "the approval is for another image" in text, text
        with raises(TpmError):
            read_by_hand(tpm, images[1], 1, FIRST)


def test_changed_firmware(images):
    tpm, key = with_vault(images[1])
    for image in images[1], images[2]:
        image.refused(tpm, "EACCES", "the firmware has changed", firmware="other")
        with raises(TpmError):
            read_by_hand(tpm, image, 1, FIRST)
    equal(images[1].boot(tpm), ("opened", key))


def test_forged_approval(publisher, stranger, images):
    changed, theirs = Image(publisher, 1, name="changed"), Image(stranger, 1)
    later = images[1].approval | {"generation": 2, "measurement": images[2].measurement}
    later["signatures"] = [later["signatures"][0] | {"generation": 2}]
    for tpm in blank(), with_vault(images[1])[0]:
        for image, approval, words in (
            (changed, images[1].approval | {"measurement": changed.measurement}, "did not sign"),
            (images[1], theirs.approval | {"release_key": publisher.id}, "did not sign"),
            (images[2], later, "did not sign"),
            (images[1], theirs.approval, "by another release key"),
            (changed, images[1].approval, "for another image"),
            (images[1], "", "has no approval"),
            (images[1], json.dumps(images[1].approval)[:-9], "damaged"),
            (images[1], json.dumps(images[1].approval) + " " * 16384, "damaged"),
            (images[1], images[1].approval | {"version": 2}, "later format"),
        ):
            image.refused(tpm, "EACCES", words, approval=approval)
    theirs.refused(tpm, "EACCES", "another release key made it")


def test_owner_cannot_read_or_write(images):
    tpm, key = with_vault(images[1])
    for authority in OWNER, PLATFORM, FIRST:
        with raises(TpmError):
            tpm.command(NV_READ, [authority, FIRST], struct.pack(">HH", 32, 0))
        with raises(TpmError):
            tpm.command(NV_WRITE, [authority, FIRST], sized(KNOWN) + bytes(2))
    with raises(TpmError):
        read_by_hand(tpm, images[1], 1, FIRST, code=NV_CHANGE_AUTH)
    equal(images[1].boot(tpm), ("opened", key))


def test_planted_index(images):
    """It has the right policy, but its owner could write it too."""
    policy = policy_of(images[1])
    for index, attribute, writer in (FIRST, OWNER_WRITE, OWNER), (SECOND, AUTH_WRITE, SECOND):
        tpm = blank().start()
        define(tpm, index, VAULT | attribute, policy)
        tpm.command(NV_WRITE, [writer, index], sized(KNOWN) + bytes(2))
        for image in images[1], images[2]:
            image.refused(tpm, "EACCES", "not a vault")
        equal(read_by_hand(tpm, images[2], 1, index), KNOWN.hex())


def test_planted_beside_a_vault(images):
    tpm, key = with_vault(images[1])
    define(tpm, SECOND, VAULT | OWNER_WRITE, policy_of(images[2]))
    tpm.command(NV_WRITE, [OWNER, SECOND], sized(KNOWN) + bytes(2))
    images[2].refused(tpm, "EACCES", "not a vault")
    equal(images[1].boot(tpm), ("opened", key))
    tpm.command(NV_UNDEFINE, [OWNER, SECOND])
    equal(images[2].boot(tpm), ("resealed", key))


def test_predefined_index_is_replaced(images):
    tpm = blank().start()
    define(tpm, FIRST, VAULT, policy_of(images[1]), password=b"known")
    define(tpm, SECOND, VAULT, KNOWN)
    outcome, key = images[1].boot(tpm)
    equal((outcome, indices(tpm)), ("created", [FIRST]))
    define(tpm, SECOND, VAULT, KNOWN)
    equal(images[2].boot(tpm), ("resealed", key))
    equal(public_area(tpm, SECOND)[12:44], policy_of(images[2]))


def test_owner_password(images):
    (tpm, key), empty = with_vault(images[1]), blank().start()
    for each in tpm, empty:
        each.command(CHANGE_AUTH, [OWNER], sized(b"password"))
    images[1].refused(empty, "EPERM", "owner hierarchy has a password")
    images[2].refused(tpm, "EPERM", "owner hierarchy has a password")
    equal(images[1].boot(tpm), ("opened", key))


def test_full_memory(images):
    tpm, key = with_vault(images[1])
    index = SECOND
    for size in 2048, 128, 1:
        with raises(TpmError):
            while True:
                index += 1
                define(tpm, index, VAULT, KNOWN, size)
    images[2].refused(tpm, "ENOSPC", "NV memory is full")
    equal(images[1].boot(tpm), ("opened", key))


def test_key_is_not_on_the_bus(images):
    tpm, seen = blank(), []
    for image, expected in (images[1], "created"), (images[1], "opened"), (images[2], "resealed"):
        tpm.boot(image.name)
        with Bus(tpm) as bus:
            outcome, key = image.open(bus.tcti)
        equal(outcome, expected)
        seen += bus.moments
    assert bytes.fromhex(key) not in b"".join(seen)
    # With no salt, the bus would show all that the session's key is made from.
    salt_keys = [moment[10:14] for moment in seen if moment[6:10] == struct.pack(">I", START_SESSION)]
    assert len(salt_keys) == 3 and struct.pack(">I", NULL) not in salt_keys
    with Bus(tpm) as bus:
        by_hand(tpm, bus, images[2], 2, SECOND)
    assert bytes.fromhex(key) in b"".join(bus.moments)


def test_other_register_moves_meanwhile(images):
    """As IMA's does, between the policy and the read."""
    tpm, key = with_vault(images[1])
    reads = []

    class Busy(Bus):
        def exchange(self, command):
            if command[6:10] == struct.pack(">I", NV_READ):
                reads.append(command)
                if len(reads) == 1:
                    tpm.extend(10)
            return super().exchange(command)

    with Busy(tpm) as bus:
        equal(images[1].open(bus.tcti), ("opened", key))
    equal(len(reads), 2)


def power_losses(tpm, image):
    """From the TPM's present state, yield after a loss of power before and after each command of a boot."""
    tpm.stop()
    saved = shutil.copytree(tpm.state, tpm.folder / "saved")

    def attempt(cut):
        tpm.stop()
        shutil.copytree(saved, tpm.state, dirs_exist_ok=True)
        tpm.boot(image.name)
        with Bus(tpm, cut) as bus:
            return image.open(bus.tcti)[0], len(bus.moments)

    outcome, moments = attempt(None)
    assert outcome in ("created", "resealed") and moments > 40, (outcome, moments)
    for cut in range(moments):
        outcome, passed = attempt(cut)
        equal(passed, cut)
        yield outcome
    shutil.rmtree(saved)
    ktap.note(f"{moments} losses of power")


def test_power_loss_in_creation(images):
    tpm, outcomes = blank().start(), set()
    for _ in power_losses(tpm, images[1]):
        outcome, key = images[1].boot(tpm)
        outcomes.add(outcome)
        equal(indices(tpm), [FIRST])
        equal(read_by_hand(tpm, images[1], 1, FIRST), key)
    equal(outcomes, {"created", "opened"})


def test_power_loss_in_a_reseal(images):
    """Each state that is left is also booted by the image before, and by the one after."""
    (tpm, key), states = with_vault(images[1]), {}
    for interrupted in power_losses(tpm, images[2]):
        tpm.boot(images[2].name)
        state = tuple(public_area(tpm, index) for index in indices(tpm))
        assert interrupted != "resealed" or indices(tpm) == [SECOND]
        if state not in states:
            states[state] = shutil.copytree(tpm.state, tpm.folder / f"state{len(states)}")
        equal(images[2].open(tpm.tcti, create=False)[1], key)
        equal(indices(tpm), [SECOND])

    results = []
    for saved in states.values():
        for order in (1, 2), (3,):
            tpm.stop()
            shutil.copytree(saved, tpm.state, dirs_exist_ok=True)
            *before, last = (images[generation].boot(tpm) for generation in order)
            results += [text if outcome == "opened" else outcome for outcome, text in before]
            equal((last[1], len(indices(tpm))), (key, 1))
            images[order[-1] - 1].refused(tpm, "EACCES", "a later generation")
    # The old index alone, with an unwritten one, with a written one, and the new one alone.
    equal(results, [key, key, "EACCES", "EACCES"])


ktap.main()
