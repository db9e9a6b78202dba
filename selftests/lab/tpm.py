# SPDX-License-Identifier: GPL-2.0
"""Software TPMs with endorsement certificates. They need no module, and work in a guest or outside one.

    with Maker() as maker, Tpm(maker) as tpm:
        measured = tpm.start().boot("relay")    # then trust maker.root and measured.image, and use tpm.tcti
"""

import hashlib
import os
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding

from lib import ktap

FIRMWARE_REGISTERS, IMAGE_REGISTERS = (0, 2), (4, 11, 12, 13)
EK_HANDLE, EK_CERTIFICATE, EK_NONCE, EK_TEMPLATE, EK_CHAIN = 0x81010001, 0x01C00002, 0x01C00003, 0x01C00004, 0x01C00100
OWNER, PASSWORD, ENDORSEMENT, PLATFORM = 0x40000001, 0x40000009, 0x4000000B, 0x4000000C
EVICT_CONTROL, NV_DEFINE, CREATE_PRIMARY, NV_WRITE = 0x120, 0x12A, 0x131, 0x137
FLUSH, GET_CAPABILITY, EXTEND = 0x165, 0x17A, 0x182
SHA256 = 0x0B
# Written by the platform, read by anyone, and outside the dictionary-attack logic.
NV_ATTRIBUTES = 0x42070001
NV_PIECE = 1024
# The TCG's default template for an RSA-2048 endorsement key, up to its "unique" field.
TEMPLATE = bytes.fromhex(
    "0001 000b 000300b2 0020 837197674484b3f81a90cc8d46a5d724fd52d76e06520b64f2a1da1b331469aa"
    "0006 0080 0043 0010 0800 00000000"
)
VALID_FROM, VALID_UNTIL = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)

Extension = tuple[x509.ExtensionType, bool]


def key_usage(*, sign: bool = False, encipher: bool = False, certify: bool = False) -> Extension:
    return x509.KeyUsage(sign, False, encipher, False, False, certify, False, False, False), True


_TPM_NAME = x509.Name([
    x509.NameAttribute(x509.ObjectIdentifier(f"2.23.133.2.{number}"), value)
    for number, value in enumerate(("id:00001014", "swtpm", "id:20191023"), 1)
])
TPM_NAME: Extension = x509.SubjectAlternativeName([x509.DirectoryName(_TPM_NAME)]), True
EK_PURPOSE: Extension = x509.ExtendedKeyUsage([x509.ObjectIdentifier("2.23.133.8.1")]), False
NO_CA: Extension = x509.BasicConstraints(False, None), True
EK_EXTENSIONS = TPM_NAME, EK_PURPOSE, NO_CA, key_usage(encipher=True)
CA_EXTENSIONS = (x509.BasicConstraints(True, None), True), key_usage(certify=True)


class TpmError(Exception):
    """A TPM refused a command, or did not start."""


class Measured(NamedTuple):
    """In hex, as a trust list names them."""

    firmware: str
    image: str


def sized(data: bytes) -> bytes:
    return len(data).to_bytes(2, "big") + data


def events(registers: Sequence[int], program: str | bytes) -> dict[int, bytes]:
    data = program.encode() if isinstance(program, str) else program
    return {register: hashlib.sha256(bytes([register]) + data).digest() for register in registers}


def measure(image: str | bytes, firmware: str | bytes = "firmware") -> Measured:
    """What Tpm.boot() will return."""

    def total(digests: dict[int, bytes]) -> str:
        values = (hashlib.sha256(bytes(32) + event).digest() for event in digests.values())
        return hashlib.sha256(b"".join(values)).hexdigest()

    return Measured(total(events(FIRMWARE_REGISTERS, firmware)), total(events(IMAGE_REGISTERS, image)))


class _Temporary:
    """It has a folder that any user may enter, until it is closed."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="hornet-tpm."))
        self.folder.chmod(0o755)

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Maker(_Temporary):
    """A private CA. `root` and `intermediate` are PEM files, and the intermediate signs for TPMs."""

    def __init__(self, name: str = "Lab") -> None:
        super().__init__()
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={name} TPM root")
        self.root_der = self.certify(self._key.public_key(), CA_EXTENSIONS, self._name)
        key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name} TPM CA")
        self.intermediate_der = self.certify(key.public_key(), CA_EXTENSIONS, subject)
        self._key, self._name = key, subject

        self.root, self.intermediate = self.folder / "root.pem", self.folder / "intermediate.pem"
        for path, der in (self.root, self.root_der), (self.intermediate, self.intermediate_der):
            path.write_bytes(x509.load_der_x509_certificate(der).public_bytes(Encoding.PEM))

    def certify(
        self, key: rsa.RSAPublicKey | ec.EllipticCurvePublicKey, extensions: Sequence[Extension] = EK_EXTENSIONS,
        subject: x509.Name | None = None, until: datetime = VALID_UNTIL,
    ) -> bytes:
        """A certificate in DER. By default it has the form of the TCG's profile, with an empty subject."""
        builder = x509.CertificateBuilder(
            self._name, subject or x509.Name([]), key, x509.random_serial_number(), VALID_FROM, until
        )
        for extension, critical in extensions:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.DER)


class Tpm(_Temporary):
    """A swtpm, which is off until it is started. `id` is its id in hex.

    Its maker leaves in it a `certificate`, with `chain` the intermediate's too, and with `persistent` the
    endorsement key. With no maker it is blank.
    """

    def __init__(self, maker: Maker | None, *, chain: bool = True, persistent: bool = True) -> None:
        super().__init__()
        self.state = self.folder / "state"
        self._socket, self._control = self.folder / "tpm", self.folder / "tpm.ctrl"
        self._process: subprocess.Popen[bytes] | None = None
        self._qemu = self._booted = False
        self.tcti = f"swtpm:path={self._socket}"
        self.qemu_arguments = [
            "-chardev", f"socket,id=tpm-socket,path={self._control}",
            "-tpmdev", "emulator,id=tpm,chardev=tpm-socket", "-device", "tpm-tis,tpmdev=tpm",
        ]
        self.id, self.certificate = "", b""
        self.state.mkdir()
        if not maker:
            return
        try:
            self.start().endorse(maker, persistent=persistent)
            self.store(EK_CERTIFICATE, self.certificate)
            if chain:
                self.store(EK_CHAIN, maker.intermediate_der)
            self.stop()
        except BaseException:
            self.close()
            raise

    def start(self, *, qemu: bool = False) -> Self:
        """Power on, after a loss of power if it was on. It serves `tcti`, or else one run of QEMU."""
        self.stop()
        self._qemu, self._booted = qemu, False
        command = ["swtpm", "socket", "--tpm2", "--tpmstate", f"dir={self.state}"]
        command += ["--ctrl", f"type=unixio,path={self._control},mode=0666"]
        if not qemu:
            command += ["--server", f"type=unixio,path={self._socket},mode=0666"]
            command += ["--flags", "not-need-init,startup-clear"]
        # Without a filter of its own, it also runs on kernels that have no seccomp.
        command += ["--seccomp", "action=none"]
        with open(self.folder / "log", "wb") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        ktap.wait_for(self._answers, "swtpm to start", pause=0.002)
        return self

    def _answers(self) -> bool:
        if not self._process or self._process.poll() is not None:
            raise TpmError(f"swtpm ended: {(self.folder / 'log').read_text()}")
        with socket.socket(socket.AF_UNIX) as sock:
            if sock.connect_ex(str(self._control)):
                return False
            sock.settimeout(ktap.PATIENCE)
            # CMD_GET_CAPABILITY, which is answered once all else is ready.
            sock.sendall(struct.pack(">I", 1))
            return bool(sock.recv(8))

    def stop(self) -> None:
        """Cut the power, with no orderly shutdown."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
        self._socket.unlink(missing_ok=True)
        self._control.unlink(missing_ok=True)

    @contextmanager
    def hanging(self) -> Iterator[None]:
        """It takes commands meanwhile, and answers them afterwards."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def power_cycle(self) -> None:
        self.start(qemu=self._qemu)

    def close(self) -> None:
        self.stop()
        super().close()

    def boot(self, image: str | bytes, firmware: str | bytes = "firmware") -> Measured:
        """Leave the registers as a boot of these would. It is powered on first, or off and on if need be."""
        if self._booted or self._qemu or not self._process:
            self.start()
        for register, event in (events(FIRMWARE_REGISTERS, firmware) | events(IMAGE_REGISTERS, image)).items():
            self.extend(register, event)
        return measure(image, firmware)

    def command(self, code: int, handles: Sequence[int] = (), parameters: bytes = b"") -> bytes:
        """The response, after its header. The first of any handles is authorised by an empty password."""
        body = struct.pack(f">{len(handles)}I", *handles)
        body += (struct.pack(">IIHBH", 9, PASSWORD, 0, 0, 0) if handles else b"") + parameters
        with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rb") as stream:
            sock.settimeout(ktap.PATIENCE)
            sock.connect(str(self._socket))
            sock.sendall(struct.pack(">HII", 0x8002 if handles else 0x8001, 10 + len(body), code) + body)
            _, size, status = struct.unpack(">HII", stream.read(10))
            if status:
                raise TpmError(f"command {code:#x} gave {status:#x}")
            return stream.read(size - 10)

    def extend(self, register: int, digest: bytes | None = None) -> None:
        self._booted = True
        self.command(EXTEND, [register], struct.pack(">IH", 1, SHA256) + (digest or os.urandom(32)))

    def store(self, index: int, data: bytes) -> None:
        """Make an NV index, as a maker does."""
        public = struct.pack(">IHIHH", index, SHA256, NV_ATTRIBUTES, 0, len(data))
        self.command(NV_DEFINE, [PLATFORM], sized(b"") + sized(public))
        for at in range(0, len(data), NV_PIECE):
            self.command(NV_WRITE, [PLATFORM, index], sized(data[at : at + NV_PIECE]) + struct.pack(">H", at))

    def endorse(
        self, maker: Maker, *, persistent: bool = False, template: bytes = TEMPLATE, nonce: bytes = b""
    ) -> None:
        """Set `key`, `id` and `certificate`, which is not stored yet."""
        public = sized(template + sized(nonce.ljust(256, b"\0")))
        made = self.command(CREATE_PRIMARY, [ENDORSEMENT], sized(bytes(4)) + public + bytes(6))
        modulus = made[8 : 8 + len(public)][-256:]
        if persistent:
            self.command(EVICT_CONTROL, [OWNER, int.from_bytes(made[:4], "big")], struct.pack(">I", EK_HANDLE))
        self.command(FLUSH, parameters=made[:4])
        self.key = rsa.RSAPublicNumbers(65537, int.from_bytes(modulus, "big")).public_key()
        self.id, self.certificate = hashlib.sha256(modulus).hexdigest(), maker.certify(self.key)

    def loaded(self) -> list[int]:
        """The handles of all transient objects, and of loaded and saved sessions."""
        lists = (self.command(GET_CAPABILITY, (), struct.pack(">III", 1, kind << 24, 64)) for kind in (0x80, 2, 3))
        return [handle for found in lists for (handle,) in struct.iter_unpack(">I", found[9:])]
