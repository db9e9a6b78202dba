#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Remote attestation between the C prover and verifier, each in its sandbox, with swtpm. It needs no module."""

import os
import struct
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from lab import tpm as chip
from lab.namespace import run
from lab.tpm import Maker, Tpm, measure
from lib import ktap
from lib.evidence import NOW, Prover, Verifier
from lib.ktap import equal
from model import attestation as model
from model.attestation import FIRMWARE, IMAGE, MAKER, REVOKED, Challenge, Evidence, Offer, field

HERE = Path(__file__).resolve().parent
DRIVERS = HERE / "evidence_driver", HERE.parent / "build/rig/selftests/evidence_driver"
NETWORK = ed25519.Ed25519PrivateKey.generate()
LIFETIME = 120
GOOD_FIRMWARE, GOOD_IMAGE = map(bytes.fromhex, measure("relay"))
LINK, OTHER_LINK, AUTHORITY = b"L" * 32, b"O" * 32, b"A" * 32
QUOTE = 0x158


def claims(link=LINK, authority=bytes(32), network=None):
    network = network or NETWORK.public_key().public_bytes_raw()
    return b"I" * 32 + b"S" * 32 + link + b"N" * 32 + authority + network + struct.pack(">I12x", 1234)


def driver():
    found = [path for path in DRIVERS if path.exists()]
    return found[0] if found else ktap.skip("the driver is built when the selftests are installed")


@ktap.fixture
def maker():
    with Maker() as made:
        yield made


@ktap.fixture
def tpm(maker):
    with Tpm(maker) as made:
        made.boot("relay")
        yield made


@ktap.fixture
def prover(tpm):
    with Prover(driver(), tpm.tcti) as made:
        made.start().good()
        yield made


@ktap.fixture
def software_ek():
    yield rsa.generate_private_key(65537, 2048)


def trusting(maker, *more):
    return model.trust_list(NETWORK, [(MAKER, maker.root_der), (IMAGE, GOOD_IMAGE + b"relay"), *more])


def verifier_for(maker, *more):
    verifier = ktap.use(Verifier(driver()))
    verifier.trust(trusting(maker, *more))
    return verifier


def booted(maker, image="relay", **options):
    tpm = ktap.use(Tpm(maker, **options))
    tpm.boot(image)
    return tpm


def prover_on(tpm, start=True):
    prover = ktap.use(Prover(driver(), tpm.tcti))
    if start:
        prover.start().good()
    return prover


def prove(verifier, prover, said=None, now=NOW):
    return prover.answer(verifier.challenge(prover.offer, now).good(), said or claims()).good()


def attest(verifier, prover):
    return verifier.check(prove(verifier, prover), LINK)


def refused(result, name, *words):
    equal(result.outcome, name)
    assert name.isupper() or result.text.startswith(f"{name}: "), result.text
    assert all(word in result.text for word in words), result.text


def quoted_by(tpm, evidence, registers=model.REGISTERS):
    """What someone with the run of a TPM can have its attestation key say."""
    template = field(bytes(4)) + field(model.public_area()) + bytes(6)
    key = tpm.command(chip.CREATE_PRIMARY, [chip.ENDORSEMENT], template)[:4]
    asked = field(evidence.extra_data()) + b"\0\x10" + model.selection(registers)
    reader = model.Reader(tpm.command(QUOTE, [int.from_bytes(key, "big")], asked)[4:-5])
    tpm.command(chip.FLUSH, parameters=key)
    return evidence._replace(quote=reader.field(), signature=reader.left).pack()


def with_certificates(prover, *certificates):
    return Offer.parse(prover.offer)._replace(certificates=certificates).pack()


def test_a_good_node_is_believed(maker, tpm, prover):
    equal(prover.id.hex(), tpm.id)
    equal(Offer.parse(prover.offer).certificates, [tpm.certificate, maker.intermediate_der])
    equal(attest(verifier_for(maker), prover).good(), prover.id + GOOD_FIRMWARE + GOOD_IMAGE + claims())
    equal(tpm.loaded(), [])


def test_tpm2_tools_believe_the_quote(maker, tpm, prover):
    evidence = Evidence.parse(prove(verifier_for(maker), prover))
    equal((evidence.offer, evidence.claims), (prover.offer, claims()))
    equal(evidence.measurements(), (GOOD_FIRMWARE, GOOD_IMAGE))
    assert evidence.quote.endswith(model.selection(model.REGISTERS) + field(model.sha256(evidence.registers)))
    point = b"\4" + b"".join(model.point_of(Offer.parse(prover.offer).key))
    key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)
    pem = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    command = ["tpm2_checkquote", "--hash-algorithm=sha256"]
    for name, data in ("public", pem), ("message", evidence.quote), ("signature", evidence.signature):
        (tpm.folder / name).write_bytes(data)
        command.append(f"--{name}={tpm.folder / name}")
    run(*command, "--qualification", evidence.extra_data().hex())
    assert run(*command, "--qualification", bytes(32).hex(), check=False).returncode


def test_the_model_can_answer_but_only_with_a_quote(maker, prover, software_ek):
    verifier, ak = verifier_for(maker), ec.generate_private_key(ec.SECP256R1())
    point = ak.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    key = model.public_area(point[1:33], point[33:])
    offer = Offer(key, [maker.certify(software_ek.public_key()), maker.intermediate_der]).pack()
    challenge = Challenge.parse(verifier.challenge(offer).good())
    registers = Evidence.parse(prove(verifier, prover)).registers
    evidence = Evidence(offer, challenge.head, challenge.open(software_ek, key), claims(), registers)
    refused(verifier.check(evidence.signed(ak, magic=model.GENERATED ^ 1).pack(), LINK), "bad_quote", "not a TPM's")
    refused(verifier.check(evidence.signed(ak, kind=0x8017).pack(), LINK), "bad_quote", "not a TPM's")
    verifier.check(evidence.signed(ak).pack(), LINK).good()


def test_rule_15_evidence_is_good_once(maker, prover):
    verifier = verifier_for(maker)
    challenge = verifier.challenge(prover.offer).good()
    first, second = (prover.answer(challenge, claims()).good() for _ in range(2))
    verifier.check(first, LINK).good()
    for evidence in first, second:
        refused(verifier.check(evidence, LINK), "replayed", "already")
    # Later answers turn the table over.
    for now in range(NOW, NOW + 3 * LIFETIME, LIFETIME // 2):
        verifier.check(prove(verifier, prover, now=now), LINK, now).good()
        refused(verifier.check(first, LINK, now), "replayed")
    refused(verifier.check(first, LINK, NOW), "replayed")
    attest(verifier, prover).good()


def test_rule_15_a_challenge_expires(maker, prover):
    verifier = verifier_for(maker)
    evidence = prove(verifier, prover)
    for now in NOW - 1, NOW + LIFETIME + 1:
        refused(verifier.check(evidence, LINK, now), "replayed", "120 s")
    late = NOW + LIFETIME + 1
    parts = Evidence.parse(evidence)
    redated = parts._replace(head=struct.pack(">Q", late) + parts.head[8:])
    refused(verifier.check(redated.pack(), LINK, late), "replayed")
    verifier.check(evidence, LINK, NOW + LIFETIME).good()


def test_a_busy_verifier_forgets_nothing(maker, prover):
    verifier = verifier_for(maker)
    first = prove(verifier, prover)
    verifier.check(first, LINK).good()
    verifier.ask("crowd", b"", struct.pack(">Q", NOW)).good()
    refused(attest(verifier, prover), "busy")
    refused(verifier.check(first, LINK), "replayed")
    later = NOW + LIFETIME + 1
    verifier.check(prove(verifier, prover, now=later), LINK, later).good()


def test_another_verifiers_challenge(maker, prover):
    refused(verifier_for(maker).check(prove(verifier_for(maker), prover), LINK), "replayed", "another verifier's")


def test_rule_15_evidence_is_for_its_holder(maker, prover):
    verifier = verifier_for(maker)
    evidence = prove(verifier, prover)
    for holder in OTHER_LINK, bytes(32), b"I" * 32, b"N" * 32:
        refused(verifier.check(evidence, holder), "other_node", holder.hex())
    # The thief has not used it up.
    verifier.check(evidence, LINK).good()
    for holder in LINK, AUTHORITY:
        verifier.check(prove(verifier, prover, claims(authority=AUTHORITY)), holder).good()


def test_a_node_of_another_network(maker, prover):
    verifier = verifier_for(maker)
    refused(verifier.check(prove(verifier, prover, claims(network=b"W" * 32)), LINK), "other_node", "another network")


def test_rule_15_a_quote_is_for_its_claims(maker, prover):
    verifier = verifier_for(maker)
    old = Evidence.parse(prove(verifier, prover))
    stolen = old._replace(claims=claims(OTHER_LINK)).pack()
    refused(verifier.check(stolen, OTHER_LINK), "other_node")
    verifier.check(old.pack(), LINK).good()
    refused(verifier.check(stolen, OTHER_LINK), "other_node")
    for link in LINK, OTHER_LINK:
        fresh = Evidence.parse(prove(verifier, prover, claims(link)))
        refused(verifier.check(fresh._replace(quote=old.quote, signature=old.signature).pack(), link), "other_node")


def test_rule_15_an_unlisted_maker(maker):
    # It has the listed maker's names.
    impostor = ktap.use(Maker())
    verifier, prover = verifier_for(maker), prover_on(booted(impostor))
    words = prover.id.hex(), "Lab TPM CA", "hornet attest trust add maker FILE"
    refused(verifier.challenge(prover.offer), "unknown_endorsement", *words)
    own = Offer.parse(prover.offer).certificates
    for chain in (*own, impostor.root_der), (own[0], maker.intermediate_der):
        refused(verifier.challenge(with_certificates(prover, *chain)), "unknown_endorsement")

    verifier.trust(trusting(impostor))
    evidence = prove(verifier, prover)
    verifier.trust(trusting(maker))
    refused(verifier.check(evidence, LINK), "unknown_endorsement", *words)


def test_no_list_trusts_nothing(prover):
    refused(ktap.use(Verifier(driver())).challenge(prover.offer), "unknown_endorsement")


def test_an_intermediate_is_an_anchor(maker):
    verifier, prover = verifier_for(maker), prover_on(booted(maker, chain=False))
    refused(verifier.challenge(prover.offer), "unknown_endorsement")
    items = [(MAKER, b"no certificate"), (MAKER, maker.intermediate_der), (IMAGE, GOOD_IMAGE)]
    verifier.trust(model.trust_list(NETWORK, items))
    attest(verifier, prover).good()


def test_only_an_ek_certificate_will_do(maker, tpm, prover):
    verifier = verifier_for(maker)

    def offered(*extensions, key=tpm.key, now=NOW, **options):
        certificate = maker.certify(key, extensions or chip.EK_EXTENSIONS, **options)
        return verifier.challenge(with_certificates(prover, certificate, maker.intermediate_der), now)

    named = x509.Name.from_rfc4514_string("CN=a server")
    encipher = chip.key_usage(encipher=True)
    offered(chip.TPM_NAME, encipher).good()
    offered(chip.EK_PURPOSE, subject=named).good()
    for extensions in (
        (chip.NO_CA, encipher),
        (chip.TPM_NAME, encipher, (x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), False)),
        (chip.TPM_NAME, chip.EK_PURPOSE, chip.key_usage(sign=True)),
        (chip.TPM_NAME, chip.EK_PURPOSE, chip.CA_EXTENSIONS[0], chip.key_usage(encipher=True, certify=True)),
    ):
        refused(offered(*extensions, subject=named), "unknown_endorsement", "not that of")
    strange = x509.UnrecognizedExtension(x509.ObjectIdentifier("2.999.1"), b"\5\0"), True
    refused(offered(*chip.EK_EXTENSIONS, strange), "unknown_endorsement", "critical")
    until = datetime.fromtimestamp(NOW + 1, UTC)
    offered(until=until).good()
    refused(offered(until=until, now=NOW + 2), "unknown_endorsement", "expired")
    for key in ec.generate_private_key(ec.SECP256R1()), rsa.generate_private_key(65537, 1024):
        refused(offered(key=key.public_key()), "unsupported", "RSA-2048")


def test_rule_15_a_key_in_another_tpm(maker, tpm, prover):
    verifier, other = verifier_for(maker), booted(ktap.use(Maker("Other")))
    other_prover = prover_on(other)
    offer = with_certificates(other_prover, *Offer.parse(prover.offer).certificates)
    challenge = verifier.challenge(offer).good()
    for neither in prover, other_prover:
        refused(neither.answer(challenge, claims()), "EIO", "open the challenge")
    equal(tpm.loaded() + other.loaded(), [])

    # A secret that the endorsed TPM did open is of no use either.
    honest = Evidence.parse(prove(verifier, prover))
    guess = honest._replace(offer=offer, head=Challenge.parse(challenge).head)
    refused(verifier.check(quoted_by(other, guess), LINK), "foreign_key", tpm.id)
    refused(verifier.check(quoted_by(other, honest._replace(offer=offer)), LINK), "replayed")
    refused(verifier.check(quoted_by(other, honest), LINK), "bad_quote", "did not sign")
    verifier.check(quoted_by(tpm, honest), LINK).good()


def test_an_unfit_key(maker, prover):
    verifier, offer = verifier_for(maker), Offer.parse(prover.offer)
    x, y = model.point_of(offer.key)

    def offered(key):
        return verifier.challenge(offer._replace(key=key).pack())

    optional = 6, 7, 10
    for bit in range(32):
        result = offered(model.public_area(x, y, model.AK_ATTRIBUTES ^ 1 << bit))
        equal((bit, result.outcome), (bit, "none" if bit in optional else "unfit_key"))
    sha1, schnorr, p384 = b"\4", b"\x1c", b"\4"
    for at, value in (3, sha1), (13, schnorr), (15, sha1), (17, p384):
        refused(offered(offer.key[:at] + value + offer.key[at + 1 :]), "unfit_key")
    for point in (y, x), (b"", b""), (b"\0" + x, y):
        refused(offered(model.public_area(*point)), "unfit_key")
    refused(offered(offer.key + b"\0"), "malformed")


def test_registers_cannot_be_swapped(maker, prover):
    verifier = verifier_for(maker)
    good = Evidence.parse(prove(verifier, prover)).registers
    tpm = booted(maker, "changed")
    evidence = Evidence.parse(prove(verifier, prover_on(tpm)))._replace(registers=good)
    refused(verifier.check(evidence.pack(), LINK), "bad_quote", "not those")

    # The changed image gives the right values to registers that nothing else uses.
    spare = 5, 6, 7, 8
    for register, event in zip(spare, chip.events(chip.IMAGE_REGISTERS, "relay").values(), strict=True):
        tpm.extend(register, event)
    forged = quoted_by(tpm, evidence, (0, 2, *spare))
    assert Evidence.parse(forged).quote.endswith(model.sha256(good))
    refused(verifier.check(forged, LINK), "bad_quote", "must cover")


def test_an_unknown_image(maker):
    tpm = booted(maker, "changed")
    result = attest(verifier_for(maker), prover_on(tpm))
    image = measure("changed").image
    refused(result, "unknown_measurement", image, "hornet attest trust add image FILE")
    equal(result.data, bytes.fromhex(tpm.id) + GOOD_FIRMWARE + bytes.fromhex(image) + claims())


def test_each_register_counts(maker):
    verifier, tpm = verifier_for(maker, (FIRMWARE, GOOD_FIRMWARE)), booted(maker)
    prover = prover_on(tpm)
    names = dict.fromkeys((0, 2), "unknown_firmware") | dict.fromkeys((4, 11, 12, 13), "unknown_measurement")
    for register in range(16):
        tpm.boot("relay")
        tpm.extend(register)
        equal((register, attest(verifier, prover).outcome), (register, names.get(register, "none")))


def test_firmware_counts_once_any_is_listed(maker, prover):
    other = FIRMWARE, os.urandom(32)
    refused(attest(verifier_for(maker, other), prover), "unknown_firmware", GOOD_FIRMWARE.hex())
    attest(verifier_for(maker, other, (FIRMWARE, GOOD_FIRMWARE)), prover).good()


def test_revocations(maker, prover):
    verifier = verifier_for(maker, (REVOKED, os.urandom(32)))
    attest(verifier, prover).good()
    for digest, name in (
        (GOOD_IMAGE, "revoked_measurement"), (GOOD_FIRMWARE, "revoked_measurement"), (prover.id, "revoked_tpm")
    ):
        verifier.trust(trusting(maker))
        evidence = prove(verifier, prover)
        verifier.trust(trusting(maker, (FIRMWARE, GOOD_FIRMWARE), (REVOKED, digest + b"leaks\n")))
        refused(verifier.check(evidence, LINK), name, digest.hex(), "(leaks?)")
    refused(verifier.challenge(prover.offer), "revoked_tpm")


def test_other_formats_and_back_ends(maker, prover):
    verifier = verifier_for(maker)
    challenge, evidence = verifier.challenge(prover.offer).good(), prove(verifier, prover)
    for start, words in (b"\2\1", "format 2"), (b"\1\2", "back end 2"), (b"\1\0", "back end 0"):
        refused(verifier.challenge(start + prover.offer[2:]), "unsupported", words)
        refused(verifier.check(start + evidence[2:], LINK), "unsupported", words)
        refused(prover.answer(start + challenge[2:], claims()), "EINVAL", "unsupported", words)


def test_malformed_offers(maker, tpm, prover):
    verifier, middle = verifier_for(maker), maker.intermediate_der
    for size in range(len(prover.offer)):
        whole = size == len(prover.offer) - len(field(middle))
        refused(verifier.challenge(prover.offer[:size]), "unknown_endorsement" if whole else "malformed")
    verifier.challenge(with_certificates(prover, tpm.certificate, *[middle] * 7)).good()
    bulky = maker.certify(tpm.key, [(x509.UnrecognizedExtension(x509.ObjectIdentifier("2.999.1"), bytes(8192)), False)])
    for chain in [middle] * 8, [middle + b"\0"], [middle, b""], [middle, bulky]:
        refused(verifier.challenge(with_certificates(prover, tpm.certificate, *chain)), "malformed")


def test_no_byte_of_evidence_can_change(maker, prover):
    verifier = verifier_for(maker)
    evidence = prove(verifier, prover)
    for size in range(len(evidence)):
        refused(verifier.check(evidence[:size], LINK), "malformed")
    refused(verifier.check(evidence + b"\0", LINK), "malformed")
    for at, byte in enumerate(evidence):
        for mask in 0x01, 0x80:
            result = verifier.check(evidence[:at] + bytes([byte ^ mask]) + evidence[at + 1 :], LINK)
            assert result.outcome != "none" and not any(result.data), f"byte {at} ^ {mask:#x}: {result.outcome}"
    verifier.check(evidence, LINK).good()


def test_bad_challenges_leave_nothing_loaded(maker):
    verifier, tpm = verifier_for(maker), booted(maker, persistent=False)
    prover = prover_on(tpm)
    challenge = verifier.challenge(prover.offer).good()
    for size in range(len(challenge)):
        refused(prover.answer(challenge[:size], claims()), "EINVAL", "malformed")
    parts = Challenge.parse(challenge)
    for change, outcome in (
        ({"credential": bytes(600)}, "EINVAL"), ({"seed": bytes(600)}, "EINVAL"), ({"seed": parts.seed[1:]}, "EINVAL"),
        ({"credential": parts.credential[:-1]}, "EIO"), ({"credential": b"\xff" * 68}, "EIO"),
        ({"seed": parts.seed[::-1]}, "EIO"), ({"seed": b"\xff" * 256}, "EIO"),
    ):
        refused(prover.answer(parts._replace(**change).pack(), claims()), outcome)
        equal(tpm.loaded(), [])
    verifier.check(prover.answer(challenge, claims()).good(), LINK).good()


def test_a_full_tpm_is_left_as_it_was(maker):
    verifier, tpm = verifier_for(maker), booted(maker, persistent=False)
    prover = prover_on(tpm)
    for _ in range(2):
        tpm.command(chip.CREATE_PRIMARY, [chip.OWNER], field(bytes(4)) + field(model.public_area()) + bytes(6))
    others = tpm.loaded()
    equal(len(others), 2)
    refused(prover.answer(verifier.challenge(prover.offer).good(), claims()), "EIO", "attestation key")
    equal(tpm.loaded(), others)
    tpm.command(chip.FLUSH, parameters=struct.pack(">I", others[0]))
    attest(verifier, prover).good()


def test_losses_of_power_lock_nothing(maker):
    verifier, tpm = verifier_for(maker), booted(maker, persistent=False)
    prover = prover_on(tpm)
    offer = prover.offer
    for turn in range(6):
        challenge = verifier.challenge(offer).good()
        tpm.boot("relay")
        if turn % 2:
            prover.start().good()
        verifier.check(prover.answer(challenge, claims()).good(), LINK).good()
        equal((prover.offer, tpm.loaded()), (offer, []))
    properties, lockout_counter = 6, 0x20E
    found = tpm.command(chip.GET_CAPABILITY, parameters=struct.pack(">III", properties, lockout_counter, 1))
    equal(struct.unpack(">II", found[9:]), (lockout_counter, 0))


def test_the_endorsement_key_is_made_once(maker):
    """With another template, making it again would give the wrong key."""
    verifier = verifier_for(maker)
    for persistent in False, True:
        tpm = booted(maker, persistent=persistent)
        prover = prover_on(tpm)
        tpm.store(chip.EK_NONCE, b"another key")
        attest(verifier, prover).good()
        equal(prover.start().outcome, "none" if persistent else "EKEYREJECTED")


def test_what_makers_leave_in_a_tpm(maker):
    """Padding, a chain across indices, a template and a nonce, and another key at the persistent handle."""
    tpm = booted(None)
    tpm.endorse(maker, persistent=True)
    template = chip.TEMPLATE[:4] + struct.pack(">I", 0x000304B2) + chip.TEMPLATE[8:]
    tpm.endorse(maker, template=template, nonce=b"nonce")
    tpm.store(chip.EK_TEMPLATE, template + field(b""))
    tpm.store(chip.EK_NONCE, b"nonce")
    tpm.store(chip.EK_CERTIFICATE, tpm.certificate.ljust(1600, b"\xff"))
    tpm.store(chip.EK_CHAIN, maker.intermediate_der[:100])
    tpm.store(chip.EK_CHAIN + 1, maker.intermediate_der[100:] + bytes(40))
    tpm.store(chip.EK_CHAIN + 5, maker.root_der)
    tpm.store(chip.EK_CHAIN + 0x100, maker.root_der)
    prover = prover_on(tpm)
    equal(Offer.parse(prover.offer).certificates, [tpm.certificate, maker.intermediate_der, maker.root_der])
    equal(attest(verifier_for(maker), prover).good()[:32].hex(), tpm.id)


def test_a_tpm_without_its_certificate(maker, tpm):
    blank = booted(None)
    prover = prover_on(blank, start=False)
    refused(prover.start(), "ENOKEY", "0x01c00002")
    blank.store(chip.EK_CERTIFICATE, tpm.certificate)
    refused(prover.start(), "EKEYREJECTED", "not for its endorsement key")
    equal(blank.loaded(), [])


ktap.main()
