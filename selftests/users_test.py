#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A user without privilege, also in a user namespace, can neither fill the kernel's memory nor see another's peers."""

import errno
import fcntl
import os
import resource
import select
import socket
import sys
import tempfile
import termios
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

import hornet
from lab import bare, ends, far_end
from lab.bare import Bare
from lab.ends import ModelSource
from lab.namespace import run
from lib import ktap, packets
from lib.ktap import equal, raises, wait_for
from lib.netlink import Netlink, NetlinkError, add_link, spec
from lib.traffic import fails, user

ALICE, BOB = 1000, 1001
MIB = 1 << 20
BIG = bytes(60_000)
SO_MEMINFO = 55
ALLOWANCE = max(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 32, 32 * MIB)


@ktap.fixture
def net():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1 << 16, 1 << 16))
    with bare.network("node") as lab:
        yield lab


def start(net):
    return ktap.use(Bare(net, cell_rate=1000, streams=1, serve_uids=[0, ALICE, BOB]))


def opened(node, uid, kind=socket.SOCK_DGRAM):
    """With room for 8 MiB, as the host's limits may allow any user, so that few sockets hold much."""
    with user(node.host, uid):
        sock = ktap.use(hornet.socket(kind))
    sock.setsockopt(socket.SOL_SOCKET, bare.SO_RCVBUFFORCE, 8 * MIB)
    sock.settimeout(ktap.PATIENCE)
    return sock


def serving(node, uid, kind=socket.SOCK_DGRAM):
    sock = opened(node, uid, kind)
    sock.bind((hornet.format_identity(node.identity), 0))
    return sock


def in_child(function):
    if not (pid := os.fork()):
        try:
            function()
        except BaseException:  # noqa: BLE001
            ktap.note(traceback.format_exc())
            os._exit(1)
        os._exit(0)
    equal(os.waitpid(pid, 0)[1], 0)


def need_user_namespaces():
    if not os.path.exists("/proc/self/ns/user"):
        ktap.skip("this kernel has no user namespaces")


def unread(sock):
    return int.from_bytes(sock.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 4), sys.byteorder)


def stuff(node, uid):
    """Offer the user's sockets half as much again as the allowance. Returns them."""
    sender, socks = opened(node, 0), [serving(node, uid) for _ in range(ALLOWANCE * 3 // 2 // (6 * MIB) + 1)]
    for sock in socks:
        address = sock.getsockname()
        for _ in range(6 * MIB // len(BIG)):
            sender.sendto(BIG, address)
    return socks


def gets_a_message(node, uid):
    with serving(node, uid) as sock, opened(node, 0) as sender:
        sender.sendto(BIG, sock.getsockname())
        return bool(unread(sock))


def test_unread_messages_have_a_limit(net):
    node, other = start(net), ktap.use(Bare(net, net.add("other").name, cell_rate=1000))
    before, socks = node.nl.counters(), stuff(node, ALICE)
    held = sum(map(unread, socks))
    assert ALLOWANCE - 2 * len(BIG) < held < ALLOWANCE + 2 * len(BIG), (held, ALLOWANCE)
    equal(node.drops(before).keys(), {"socket"})
    # It is the user's on the whole host, and nobody else's.
    equal([gets_a_message(*pair) for pair in ((node, ALICE), (other, ALICE), (node, BOB))], [False, False, True])

    for _ in range(3):
        equal(socks[0].recv(1 << 16), BIG)
    assert gets_a_message(node, ALICE)
    for sock in socks:
        sock.close()
    wait_for(lambda: gets_a_message(node, ALICE), "the allowance to come back")
    # The control: root has no limit.
    assert sum(map(unread, stuff(node, 0))) > 1.4 * ALLOWANCE


def test_a_user_namespace_shares_its_makers_limit(net):
    need_user_namespaces()
    node = start(net)

    def echoes():
        with hornet.socket() as sock:
            sock.setsockopt(hornet.SOL_HORNET, hornet.HORNET_PING, 1)
            sock.sendto(b"ping", ("", 0))
            return bool(unread(sock))

    def as_subordinate(maker, expected):
        ready, mapped = os.pipe(), os.pipe()
        if not (pid := os.fork()):
            status = 2
            try:
                os.setuid(maker)
                os.unshare(os.CLONE_NEWUSER)
                os.write(ready[1], b"x")
                os.read(mapped[0], 1)
                os.setuid(1)
                status = int(echoes())
            finally:
                os._exit(status)
        assert select.select([ready[0]], [], [], ktap.PATIENCE)[0], "the child made no user namespace"
        Path(f"/proc/{pid}/uid_map").write_text(f"0 {maker} 1\n1 100000 10\n")
        os.write(mapped[1], b"x")
        equal(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), expected)
        for descriptor in *ready, *mapped:
            os.close(descriptor)

    stuff(node, ALICE)
    with node.host.enter():
        as_subordinate(ALICE, False)
        as_subordinate(BOB, True)


def test_ended_streams_count_toward_the_limit(net):
    """Their circuits are gone, so the limit on circuits no longer holds them."""
    node, data = start(net), bytes(6 * MIB)
    listener = far_end.listen(node)

    def fetch(uid):
        sock = opened(node, uid, socket.SOCK_STREAM)
        sock.connect(("", far_end.PORT))
        with listener.accept()[0] as far:
            far.sendall(data)
        wait_for(lambda: not node.nl.do("node-get")["circuits"], "the circuit to go")
        equal(int.from_bytes(fcntl.ioctl(sock, termios.FIONREAD, bytes(4)), sys.byteorder), len(data))
        return sock

    socks = []
    with fails(errno.ENOBUFS, hornet.Reason.LIMIT):
        while len(socks) * len(data) < ALLOWANCE + 2 * len(data):
            socks.append(fetch(BOB))
    assert len(socks) * len(data) > ALLOWANCE * 3 // 4
    own = serving(node, BOB, socket.SOCK_STREAM)
    own.listen()
    with fails(errno.ECONNREFUSED, hornet.Reason.BUSY):
        opened(node, 0, socket.SOCK_STREAM).connect(own.getsockname())
    # The controls: another user, and the same once it has read.
    fetch(0)
    with socks[0].makefile("rb") as file:
        equal(file.read(len(data)), data)
    fetch(BOB)


def test_ended_streams_in_a_backlog_count_toward_the_limit(net):
    """They have neither a circuit nor a file, and a listener holds thousands."""
    node = start(net)
    listener = serving(node, BOB, socket.SOCK_STREAM)
    listener.listen(4096)
    # Messages take up the allowance, but for the room of this many.
    room, messages = 30, stuff(node, BOB)[0]
    for _ in range(room):
        messages.recv(1)

    def fill():
        """Leave streams there until one is refused."""
        for count in range(2 * room):
            with opened(node, 0, socket.SOCK_STREAM) as sock:
                try:
                    sock.connect(listener.getsockname())
                except ConnectionRefusedError as error:
                    equal(hornet.reason_of(error), hornet.Reason.BUSY)
                    return count
                sock.sendall(BIG)
            wait_for(lambda: not node.nl.do("node-get")["circuits"], "the circuit to go", pause=0.001)
        raise AssertionError("no stream was refused")

    assert fill() > room // 2
    equal([gets_a_message(node, uid) for uid in (BOB, ALICE)], [False, True])
    # The charge goes with a stream to whoever accepts it, and ends with the listener.
    with user(node.host, ALICE):
        taken = [ktap.use(listener.accept()[0]) for _ in range(10)]
    assert 5 < fill() < 15
    listener.shutdown(socket.SHUT_RDWR)
    listener.listen(4096)
    assert fill() > room // 2
    equal(taken[0].recv(len(BIG), socket.MSG_WAITALL), BIG)


@contextmanager
def cgroup():
    """The block runs in a new memory cgroup. Yields a function that gives the kernel memory charged to that."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        run("mount", "-t", "cgroup2", "none", root)
        try:
            if "memory" not in (root / "cgroup.controllers").read_text():
                ktap.skip("this kernel has no memory cgroups")
            (root / "cgroup.subtree_control").write_text("+memory")
            (group := root / f"users{os.getpid()}").mkdir()
            home = root / Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()

            # Opened now, since the block may give up root.
            stat = os.open(group / "memory.stat", os.O_RDONLY)

            def charged():
                return int(dict(map(bytes.split, os.pread(stat, 1 << 16, 0).splitlines()))[b"kernel"])

            (group / "cgroup.procs").write_text("0")
            try:
                yield charged
            finally:
                (home / "cgroup.procs").write_text("0")
                os.close(stat)
                group.rmdir()
        finally:
            run("umount", root)


def test_sockets_and_waiting_messages_are_charged_to_the_cgroup(net):
    node, count = start(net), 1000
    node.netlink("requests")
    with cgroup() as charged, user(node.host, ALICE):

        def cost(make):
            before = charged()
            for _ in range(count):
                ktap.use(make())
            return (charged() - before) // count

        # The control: a file and its inode are charged whatever the family does, and so is a Unix socket.
        unix, own = cost(lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)), cost(hornet.socket)
        ktap.note(f"a socket is charged {own} bytes, and a Unix socket {unix}")
        assert own > 0.8 * unix > 1000

        before = charged()
        for _ in range(100):
            ktap.use(hornet.socket()).sendto(BIG, (hornet.format_identity(bytes(32)), 7))
        equal(node.nl.do("node-get")["flows"], 100)
        assert charged() - before > 80 * len(BIG), charged() - before


def test_own_namespaces_give_no_node_and_no_device(net):
    """So they cost the module a few words each, however many a user makes."""
    need_user_namespaces()

    def attempt(maker, expected):
        if maker:
            os.setuid(maker)
            os.unshare(os.CLONE_NEWUSER)
        os.unshare(os.CLONE_NEWNET)
        codes = []
        for step in (lambda: add_link("dummy"), lambda: add_link("hornet"),
                     lambda: Netlink().do("node-set", cell_rate=100), hornet.socket):
            try:
                step()
                codes.append(0)
            except OSError as error:
                codes.append(error.errno)
        equal(codes, expected)

    # The controls: the user can make other devices there, and root can make all.
    in_child(lambda: attempt(ALICE, [0, errno.EPERM, errno.EPERM, errno.ENETDOWN]))
    in_child(lambda: attempt(0, [0, 0, 0, 0]))


def everything_readable():
    """All that netlink, the tools, and the kernel's files about the network say to this process."""
    seen = b""
    with Netlink() as nl:
        for item in spec().operations.values():
            for mode in ("do", "dump") if item["name"].endswith("-get") else ():
                with suppress(NetlinkError):
                    seen += b"".join(nl.exchange(nl.family, item["value"], b"", mode == "dump"))
    for path in *Path("/proc/thread-self/net").iterdir(), *Path("/sys/module/hornet/parameters").iterdir():
        if path.is_file() and os.access(path, os.R_OK):
            seen += path.read_bytes()
    for command in "ip -d link", "ip address", "ip -6 route", *(f"hornet -s {word}" for word in (
            "status", "session", "circuit", "link", "device", "socket")):
        seen += run(*command.split(), check=False).stdout.encode()
    return seen


def test_another_users_peers_are_not_shown(net):
    need_user_namespaces()
    node = start(net)
    events, guard = node.netlink("requests"), node.neighbour()
    device = packets.add_device(node)
    ktap.defer(node.host.ip, "link delete hornet0")
    destination, mapped = os.urandom(32), os.urandom(32)
    opened(node, ALICE).connect((hornet.format_identity(destination), 7))
    packets.Server(node, guard, events)
    node.nl.do("device-map", id=device, identity=mapped)
    secrets = {"destination": destination, "guard": guard.node_id}

    def shown(wanted=secrets):
        seen = everything_readable()
        return {name for name, value in wanted.items() if value in seen or value.hex().encode() in seen or
                (len(value) == 32 and hornet.format_identity(value)[:20].encode() in seen)}

    def as_bob(flags):
        os.setgid(BOB)
        os.setuid(BOB)
        os.unshare(flags)
        equal(shown({**secrets, "mapped": mapped}), set())
        with Netlink() as nl, raises(errno.EPERM):
            nl.do("subscribe", events=["notices"])

    with node.host.enter():
        in_child(lambda: as_bob(0))
        in_child(lambda: as_bob(os.CLONE_NEWUSER))
        # The control: root sees them.
        equal(shown(), set(secrets))


def test_another_users_port_and_handles_are_no_use(net):
    node = start(net)

    def sharer(uid):
        sock = opened(node, uid)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        return sock

    (server := sharer(ALICE)).bind(("", ends.PORT))
    source = ModelSource(node, node.neighbour())
    source.add_session()
    source.confirm()
    source.flow.send(b"hello")
    peer = server.recvfrom(100)[1]

    with raises(errno.EADDRINUSE):
        sharer(BOB).bind(("", ends.PORT))
    for sock in opened(node, BOB), serving(node, BOB):
        with fails(errno.EHOSTUNREACH, hornet.Reason.PEER_GONE):
            sock.sendto(b"from Bob", peer)
        with fails(errno.EHOSTUNREACH, hornet.Reason.PEER_GONE):
            sock.connect(peer)
    # The control: the same user's other socket may do both.
    (second := sharer(ALICE)).bind(("", ends.PORT))
    second.sendto(b"from Alice", peer)
    assert b"from Alice" in bytes(source.receive()[1])


ktap.main()
