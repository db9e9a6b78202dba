#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The command "hornet forward". Most cases have one at each end, and so test both of its forms.

    near --TCP-- entry ==HORNET, three relays== exit --TCP-- far
"""

import errno
import fcntl
import itertools
import os
import resource
import select
import signal
import socket
import struct
import termios
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lab
from lab import services
from lab.topologies import lone
from lib import ktap
from lib.ktap import equal, raises, wait_for
from lib.traffic import ask, events

ports = itertools.count(1000)


@ktap.fixture
def net():
    with lab.line3() as network:
        yield network


def tcp(node, host):
    with node.enter():
        sock = ktap.use(socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET))
    sock.settimeout(ktap.PATIENCE)
    return sock


def call(node, port, host="127.0.0.1"):
    sock = tcp(node, host)
    sock.connect((host, port))
    return sock


def forward(node, *words):
    return ktap.use(services.command(node, *words))


class Tunnel:
    def __init__(self, net, *options, host="127.0.0.1", flags=()):
        self.client, self.host = net["client"], host
        self.listener = tcp(net["server"], host)
        self.listener.bind((host, 0))
        self.listener.listen(256)
        port, prefix = next(ports), f"[{host}]:" if ":" in host else ""
        self.exit = forward(net["server"], "forward", "-l", port, f"{prefix}{self.listener.getsockname()[1]}")
        self.entry = forward(self.client, *flags, "forward", f"{prefix}0", f"server:{port}", *options)

    def call(self):
        return call(self.client, self.entry.port, self.host)

    def accept(self):
        sock = ktap.use(self.listener.accept()[0])
        sock.settimeout(ktap.PATIENCE)
        return sock

    def pair(self):
        near, far = self.call(), self.accept()
        talk(near, far)
        return near, far

    def both_ways(self):
        """Two connections, as a sender and a receiver each: the caller sends on the first."""
        return self.pair(), self.pair()[::-1]


def talk(*ends):
    for sender, receiver in (ends, ends[::-1]):
        sender.sendall(b"x")
        equal(receiver.recv(9), b"x")


def read_all(sock):
    """What arrives, and the errno that ends it, or 0."""
    chunks = []
    try:
        while chunk := sock.recv(1 << 20):
            chunks.append(chunk)
    except ConnectionError as error:
        return b"".join(chunks), error.errno
    return b"".join(chunks), 0


def unsent(sock):
    return struct.unpack("i", fcntl.ioctl(sock, termios.TIOCOUTQ, bytes(4)))[0]


def reset(sock, data=b""):
    if data:
        sock.sendall(data)
        wait_for(lambda: not unsent(sock), "the data to be acknowledged")
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def descriptors(command):
    return len(os.listdir(f"/proc/{command.process.pid}/fd"))


def proc(command, name):
    return Path(f"/proc/{command.process.pid}/{name}").read_text()


def fill(sock, block):
    """Send until nothing more is taken, and return how much was."""
    sent = 0
    while select.select([], [sock], [], 1)[1]:
        sent += sock.send(block[sent % len(block) :])
        assert sent < 128 << 20, "there is no back-pressure"
    return sent


def repeated(block, size):
    return (block * (size // len(block) + 1))[:size]


def close_circuits(relay):
    for circuit in relay.json("circuit"):
        relay.cli("circuit", "close", circuit["id"], check=False)


def test_half_close_in_either_direction(net):
    tunnel = Tunnel(net, flags=["-s"])
    idle = descriptors(tunnel.entry), descriptors(tunnel.exit)
    question, answer = os.urandom(300_000), os.urandom(200_000)
    for first, second in tunnel.both_ways():
        for sender, receiver, data in ((first, second, question), (second, first, answer)):
            with ThreadPoolExecutor() as pool:
                received = pool.submit(read_all, receiver)
                sender.sendall(data)
                sender.shutdown(socket.SHUT_WR)
                equal(received.result(), (data, 0))
    equal(tunnel.entry.event(), {"event": "closed", "sent": 300_001, "received": 200_001})
    equal(tunnel.entry.event(), {"event": "closed", "sent": 200_001, "received": 300_001})
    wait_for(lambda: (descriptors(tunnel.entry), descriptors(tunnel.exit)) == idle, "the sockets to be closed")
    equal(tunnel.entry.errors() + tunnel.exit.errors(), "")


def test_ipv6(net):
    tunnel = Tunnel(net, host="::1")
    tunnel.pair()
    with raises(errno.ECONNREFUSED):
        call(net["client"], tunnel.entry.port)


def test_listens_on_loopback_unless_told(net):
    client, tunnel = net["client"], Tunnel(net)
    equal(tunnel.entry.ready["listen"], f"127.0.0.1:{tunnel.entry.port}")
    with raises(errno.ECONNREFUSED):
        call(net["relay2"], tunnel.entry.port, client.ipv4)
    public = forward(client, "forward", "[::]:0", tunnel.entry.ready["target"])
    public.says("whoever can reach")
    for address in (client.ipv4, client.ipv6):
        talk(call(net["relay2"], public.port, address), tunnel.accept())


def test_reset_follows_the_data_before_it(net):
    """The receiver reads nothing until the sender has gone, so the data waits all along the way."""
    data = os.urandom(300_000)
    for sender, receiver in Tunnel(net).both_ways():
        reset(sender, data)
        equal(read_all(receiver), (data, errno.ECONNRESET))


def test_reset_waits_behind_full_buffers(net):
    """Both ways are full. So TCP tells the forwarder's write of the reset, and lets its read see an end of file."""
    block = os.urandom(1 << 16)
    near, far = Tunnel(net).pair()
    with ThreadPoolExecutor() as pool:
        sent, _ = pool.map(fill, (near, far), (block, block))
    acknowledged = sent - unsent(near)
    reset(near)
    received, error = read_all(far)
    assert len(received) >= acknowledged, (len(received), acknowledged)
    equal((error, received), (errno.ECONNRESET, repeated(block, len(received))))


def test_an_end_before_a_reset_is_still_an_end(net):
    """The forwarder learns of the data, the end and the reset all at once."""
    tunnel, data = Tunnel(net), os.urandom(30_000)
    near, far = tunnel.pair()
    fill(far, data)
    tunnel.entry.process.send_signal(signal.SIGSTOP)
    near.sendall(data)
    near.shutdown(socket.SHUT_WR)
    wait_for(lambda: not unsent(near), "the end to be acknowledged")
    reset(near)
    tunnel.entry.process.send_signal(signal.SIGCONT)
    received, error = read_all(far)
    equal((error, received), (0, data))


def test_failures_after_a_half_close(net):
    """The forwarders read nothing more from that side, and must still notice."""
    tunnel = Tunnel(net)
    idle = descriptors(tunnel.entry)

    def half_closed():
        near, far = tunnel.pair()
        near.shutdown(socket.SHUT_WR)
        equal(far.recv(1), b"")
        return near, far

    near, far = half_closed()
    reset(near)
    wait_for(lambda: descriptors(tunnel.entry) == idle, "the sockets to be closed")
    with raises(errno.EPIPE):
        wait_for(lambda: not far.send(b"x"), "a write to fail")

    near, far = half_closed()
    close_circuits(net["relay2"])
    equal(read_all(near), (b"", errno.ECONNRESET))
    assert events(far, 0) & select.POLLERR


def test_a_lost_circuit_resets_both_ends(net):
    tunnel = Tunnel(net)
    ends = tunnel.pair()
    close_circuits(net["relay2"])
    equal([read_all(end) for end in ends], [(b"", errno.ECONNRESET)] * 2)
    tunnel.entry.says("the circuit closed before the stream had ended")
    tunnel.pair()


def test_a_killed_forwarder_resets_both_ends(net):
    for name in ("entry", "exit"):
        tunnel = Tunnel(net)
        ends = tunnel.pair()
        getattr(tunnel, name).process.kill()
        equal([read_all(end) for end in ends], [(b"", errno.ECONNRESET)] * 2)


def refused(tunnel):
    # The reset can come before connect() has returned.
    with raises(errno.ECONNRESET):
        tunnel.call().recv(1)


def test_refusals_reset_the_caller_and_say_why(net):
    tunnel = Tunnel(net)
    tunnel.listener.close()
    refused(tunnel)
    tunnel.exit.says("cannot connect to 127.0.0.1:")
    tunnel.exit.process.kill()
    tunnel.exit.process.wait()
    refused(tunnel)
    tunnel.entry.says("Connection refused: nothing serves that port")


def test_back_pressure_holds_up_one_connection_alone(net):
    tunnel, block = Tunnel(net), os.urandom(1 << 16)
    near, far = tunnel.pair()

    def private_kib():
        return [int(proc(each, "status").split("RssAnon:")[1].split()[0]) for each in (tunnel.entry, tunnel.exit)]

    before = private_kib()
    sent = fill(near, block)
    assert all(now - then < 512 for now, then in zip(private_kib(), before, strict=True)), (before, private_kib())
    tunnel.pair()
    far.sendall(b"back")
    equal(near.recv(9), b"back")
    near.close()
    equal(read_all(far), (repeated(block, sent), 0))


def test_many_at_once(net):
    tunnel = Tunnel(net)
    callers = [tunnel.call() for _ in range(40)]
    for number, near in enumerate(callers):
        near.sendall(bytes([number]))
    for far in [tunnel.accept() for _ in callers]:
        far.sendall(far.recv(1) * 2000)
        far.close()
    for number, near in enumerate(callers):
        equal(read_all(near), (bytes([number]) * 2000, 0))


def check_waiting(tunnel, message):
    """There is room for two. A third is neither served nor turned away until one has gone."""
    first, second = tunnel.pair(), tunnel.pair()
    third = tunnel.call()
    tunnel.entry.says(message)
    talk(*second)
    equal(select.select([third, tunnel.listener], [], [], 0.3)[0], [])
    for end in first:
        end.close()
    talk(third, tunnel.accept())


def test_limit_on_connections(net):
    check_waiting(Tunnel(net, "max-connections", 2), "at the limit of 2 connections")


def test_running_out_of_descriptors(net):
    # With 5, there is one for the third caller but none for its target.
    for spare in (4, 5):
        tunnel = Tunnel(net)
        pid, limit = tunnel.entry.process.pid, descriptors(tunnel.entry) + spare
        hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)[1]
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, hard))
        check_waiting(tunnel, "Too many open files")
        fourth = tunnel.call()
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (hard, hard))
        talk(fourth, tunnel.accept())


def test_when_the_node_stops():
    node = lone("server")
    serving, calling = forward(node, "forward", "-l", 80, 80), forward(node, "forward", 0, f"{node.identity}:80")
    ask(node, "node-del")
    equal(serving.process.wait(ktap.PATIENCE), 1)
    serving.says("Network is down")
    for _ in range(30):
        with raises(errno.ECONNRESET):
            call(node, calling.port).recv(1)
    calling.says("Network is down")
    assert calling.errors().count("\n") < 30, "messages are not limited"


def test_bad_arguments(net):
    def fails(words, phrase, status=2):
        result = net["client"].cli("forward", *words.split(), check=False)
        assert result.returncode == status and phrase in result.stderr, (words, result)

    fails("8080", "where to connect")
    fails("8080 server", "NODE:PORT")
    fails("8080 server:80 more", "unexpected")
    fails("8080 server:0", "HORNET port must be")
    fails("65536 server:80", "TCP port must be")
    fails("-l 80 0", "TCP port must be")
    fails("::1:80 server:80", "in brackets")
    fails("-l 80 name.invalid:80", "not an IPv4 address")
    fails("-l 80 80 path-length 2", "choose their own paths")
    fails("80 server:80 max-connections 0", "from 1 to 65536")
    fails("80 nobody:80", "nobody", status=1)
    taken = forward(net["client"], "forward", "localhost:0", "server:80")
    fails(f"{taken.port} server:80", "already in use", status=1)


def test_curl_and_ssh_with_loss_and_delay(net):
    services.impair(net, "delay 2ms loss 0.5%")
    services.check_download(net, 1_000_000)
    services.check_login(net, 20_000)


ktap.main(timeout=180)
