#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Access, core and border routers and covers, each a bare node with the model on all its wires."""

import errno
import os
import random
import socket
import time
from collections import Counter

from lab import bare_ota
from lab.bare import flip
from lab.bare_ota import (
    COVER,
    ELSEWHERE,
    ENCAPSULATED,
    FAR_HID,
    HID,
    HOSTS,
    LOCATOR,
    LOST_HID,
    NAT_PORT,
    NOWHERE,
    OTHER_HID,
    STRANGER,
    WITHOUT_POLICY,
    WITHOUT_SA,
    BareOta,
    icmp,
    ip,
    number_of,
    outer,
    prefix,
    stray,
    udp,
)
from lib import ktap
from lib.ktap import equal, raises
from lib.netlink import NetlinkError
from model import ota
from model.ota import ACCESS_PORT, DAY, LIFETIME, NO_ADDRESS, OTA_PORT, SKEW, Addresses, Certify, Code, Contents, Parcel
from model.ota_router import Cover, Deliver, Router, System
from model.primitives import Refused

ISSUER, FID, ERROR_RATE = 513, 0x01020304, 1000
UNREACHABLE, FRAGMENTATION_NEEDED, TIME_EXCEEDED, MORE_FRAGMENTS = 3, 4, 11, 0x2000
UDP_ENCAP, UDP_ENCAP_ESPINUDP = 100, 2
OUTSIDE = b"outside".ljust(16, b"\0")
# Of a cover, which here has LOCATOR for its own.
CUSTOMER, OTHER_CUSTOMER = CUSTOMERS = COVER, "198.51.100.2"
ALL = "access", "core", "border"

ktap.fixture(bare_ota.wires)


class Station(BareOta):
    """A router of the AS `system`, with today's key."""

    def __init__(self, wires, roles, system, settings):
        super().__init__(wires)
        self.system, self.roles = system, roles
        self.settings = {"locator": system.locator, "issuer": ISSUER, "cover": system.cover or None,
                         "hosts": prefix(HOSTS) if "access" in roles else None,
                         "outside": OUTSIDE if "border" in roles else None, **settings}
        self.take_role()

    def take_role(self):
        self.set_ota(*self.roles, **self.settings)
        self.set_day(self.system, self.today)
        if self.system.cover:
            self.set_cover_key(self.system.cover, self.system.cover_key)

    def address(self, hid=HID, lifetime=DAY):
        return self.system.issue(hid, FID, self.now(), lifetime)

    def contents(self, address):
        return ota.open_address(self.system.keys.values(), self.system.unveiled(address))

    def from_inside(self, packet, **fields):
        self.wires.uplink.send(outer(self.wires.uplink.far, LOCATOR, packet, **fields))

    def from_outside(self, packet, sender=ELSEWHERE, **fields):
        self.wires.outside.send(outer(sender, LOCATOR, packet, **fields))

    def sent(self, wire, source, destination, **fields):
        """The next packet, whose outer headers must be exactly these."""
        emitted = self.receive()
        equal((emitted.wire, emitted.raw[:28]), (wire, outer(source, destination, emitted.raw[28:], **fields)[:28]))
        return ota.parse_packet(emitted.raw[28:])

    def told(self, hid=HID, fid=FID):
        emitted = self.receive()
        found, content = ota.parse_message(self.message_in(emitted), from_host=False)
        equal((emitted.destination, found), (hid, fid))
        return content

    def fetch(self, count=1, hid=HID):
        self.tell(Addresses(tag := os.urandom(8), count).message(FID), hid)
        answer = self.told(hid)
        equal(answer[:2], (tag, count))
        return answer.addresses

    def check_error(self, found, failed, code=Code.UNREACHABLE, mtu=0):
        equal((found.destination, found.payload), (failed.source, ota.error(code, mtu)))
        equal(self.contents(found.source)[:2], ("0.0.0.0", 0))


class CoverStation(Station):
    def take_role(self):
        self.set_ota("cover", locator=LOCATOR)
        self.customers = [System(locator, {self.today: os.urandom(32)}, LOCATOR) for locator in CUSTOMERS]
        for customer in self.customers:
            self.set_cover_key(customer.locator, customer.cover_key)


def start(wires, *roles, cover="", **settings):
    kind = CoverStation if "cover" in roles else Station
    node = ktap.use(kind(wires, roles, System(LOCATOR, cover=cover), settings))
    if {"border", "cover"} & set(roles):
        node.change(f"address add {LOCATOR}/32 dev lo", f"address delete {LOCATOR}/32 dev lo")
    return node


def parcel(destination=None, source=None, size=40):
    return Parcel(destination or stray(), source or stray(), os.urandom(size))


def test_access_issues_addresses(wires):
    node = start(wires, "access")
    for hid, count in ((HID, 1), (OTHER_HID, 27)):
        earliest, addresses = node.now(), node.fetch(count, hid)
        latest = node.now()
        for address in addresses:
            contents = node.contents(address)
            equal((contents.hid, contents.fid, contents.issuer), (hid, FID, ISSUER))
            equal(address, node.system.seal(contents, node.today))
            assert earliest <= contents.expiry - LIFETIME <= latest
    equal(node.nl.counters()["ota_issued"], 28)


def test_access_sends_to_the_border(wires):
    node, sources = start(wires, "access"), set()
    for size in (32, 33, 1024):
        node.tell((packet := parcel(source=NO_ADDRESS, size=size)).message(FID))
        found = node.sent("uplink", wires.uplink.near, LOCATOR)
        equal((found._replace(source=NO_ADDRESS), node.contents(found.source)[:2]), (packet, (HID, FID)))
        sources.add(found.source)
    equal(len(sources), 3)
    node.tell((packet := parcel(source=node.address())).message(FID))
    equal(node.sent("uplink", wires.uplink.near, LOCATOR), packet)


def test_access_delivers(wires):
    node = start(wires, "access")
    for hid, size in ((HID, 32), (OTHER_HID, 1024), (HID, 8)):
        node.from_inside(packet := parcel(node.address(hid), size=size))
        equal(node.told(hid), packet)
    equal(node.nl.counters()["ota_delivered"], 3)


def test_access_keeps_packets_within_the_as(wires):
    node = start(wires, "access")
    node.tell((packet := parcel(node.address(OTHER_HID), node.address())).message(FID))
    equal(node.told(OTHER_HID), packet)
    node.tell((packet := parcel(node.address(FAR_HID), node.address())).message(FID))
    equal(node.sent("downlink", wires.downlink.near, LOCATOR), packet)


def test_access_passes_requests_for_certificates(wires):
    node, key = start(wires, "access"), os.urandom(32)
    with node.refusing("no_daemon"):
        node.tell(Certify(key).message(0))
    events = node.netlink("requests")
    for fid, lifetime in ((0, DAY), (FID, LIFETIME)):
        earliest = node.now()
        node.tell(message := Certify(key).message(fid))
        event = node.event(events, "ota-message-ntf")
        equal((event["message"], event["hid"]), (message, number_of(HID)))
        equal(node.contents(event["address"])[:3], (HID, fid, event["expiry"]))
        assert earliest <= event["expiry"] - lifetime <= node.now()
    node.nl.do("ota-send", hid=number_of(HID), message=(answer := Certify(os.urandom(276))).message(FID))
    equal(node.told(), answer)


def test_core_forwards_by_hid(wires):
    node = start(wires, "core")
    for size in (8, 32, 1024):
        node.from_inside(packet := parcel(node.address(FAR_HID), size=size))
        equal(node.sent("downlink", wires.uplink.far, LOCATOR, ttl=63), packet)
    equal(node.nl.counters()["ota_forwarded"], 3)
    # Both have the same outer headers, and take different ways.
    wires.downlink.send(outer(wires.downlink.far, LOCATOR, packet := parcel(source=node.address(FAR_HID))))
    equal(node.sent("uplink", wires.downlink.far, LOCATOR, ttl=63), packet)


def test_other_traffic_is_left_alone(wires):
    node, sender = start(wires, *ALL), wires.uplink.far
    for port in (OTA_PORT, ACCESS_PORT, 9):
        wires.uplink.send(ip(sender, FAR_HID, socket.IPPROTO_UDP, udp(port, b"other")))
        equal(node.receive(), ("downlink", ip(sender, FAR_HID, socket.IPPROTO_UDP, udp(port, b"other"), ttl=63)))


def test_tunnel(wires):
    node = start(wires, *ALL, tunnel=True)
    node.from_inside(packet := parcel(node.address(FAR_HID)), ttl=9)
    equal(node.sent("downlink", wires.uplink.far, FAR_HID, ttl=8), packet)
    node.from_outside(packet)
    equal(node.sent("downlink", LOCATOR, FAR_HID, ttl=63), packet)
    node.tell((packet := packet._replace(source=node.address())).message(FID))
    equal(node.sent("downlink", wires.downlink.near, FAR_HID), packet)
    wires.uplink.send(outer(wires.uplink.far, HID, packet := parcel(node.address())))
    equal(node.told(), packet)


def test_border_sends_outward(wires):
    node = start(wires, "border")
    for size in (8, 32, 1024):
        node.from_inside(packet := parcel(source=node.address(FAR_HID), size=size))
        equal(node.sent("outside", LOCATOR, ELSEWHERE), packet)


def test_border_is_no_way_into_the_as(wires):
    """A host chooses the locator, and may name a machine inside."""
    node = start(wires, "border")
    for target in (wires.uplink.far, FAR_HID, wires.uplink.near, "127.0.0.1", "224.0.0.1", "255.255.255.255"):
        with node.counting("ota_unreachable"):
            node.from_inside(packet := parcel(stray(target), node.address(FAR_HID)))
        node.check_error(node.sent("downlink", wires.downlink.near, LOCATOR), packet)


def test_outer_headers_are_rewritten(wires):
    node = start(wires, "border")
    odd = {"tos": 0xB9, "number": 4321, "flags": 0, "ttl": 2}
    packet = parcel(source=node.address(FAR_HID))
    wires.uplink.send(ip(wires.uplink.far, LOCATOR, socket.IPPROTO_UDP, udp(OTA_PORT, bytes(packet), 99, 77), **odd))
    equal(node.sent("outside", LOCATOR, ELSEWHERE), packet)
    packet = parcel(node.address(FAR_HID))
    for ttl in (2, 1, 255):
        wires.outside.send(ip(ELSEWHERE, LOCATOR, socket.IPPROTO_UDP, udp(OTA_PORT, bytes(packet), 99, 77),
                              **odd | {"ttl": ttl}))
        equal(node.sent("downlink", LOCATOR, LOCATOR, ttl=63), packet)


def test_all_roles_at_once(wires):
    node = start(wires, *ALL)
    node.tell(parcel(source=NO_ADDRESS).message(FID))
    node.from_outside(answer := parcel(node.sent("outside", LOCATOR, ELSEWHERE).source))
    equal(node.told(), answer)


def test_hidden_as(wires):
    node = start(wires, *ALL, cover=COVER)
    [veiled] = node.fetch()
    equal(veiled, node.system.seal(node.contents(veiled), node.today))
    for source in (NO_ADDRESS, veiled):
        node.tell(parcel(source=source).message(FID))
        found = node.sent("outside", LOCATOR, COVER)
        equal((ota.locator_of(found.source), node.contents(found.source).hid), (COVER, HID))
    packet = parcel(veiled)
    node.from_outside(packet._replace(destination=node.system.unveiled(veiled)), COVER)
    equal(node.told(), packet)


def test_veiled_address_does_not_open_at_its_as(wires):
    """Or anyone could ask each AS in turn whether an address is its own."""
    node = start(wires, *ALL, cover=COVER)
    veiled = node.address()
    with node.refusing("ota_foreign"):
        node.from_outside(parcel(veiled))
    with node.refusing("ota_address"):
        node.from_outside(parcel(socket.inet_aton(LOCATOR) + veiled[4:]))
    with node.refusing("ota_foreign", 2):
        for packet in (parcel(veiled), parcel(source=veiled)):
            wires.outside.send(icmp(ELSEWHERE, LOCATOR, UNREACHABLE, 0, outer(LOCATOR, COVER, packet)))


def test_cover_forwards(wires):
    node = start(wires, "cover")
    model = Cover(LOCATOR, {customer.locator: customer.cover_key for customer in node.customers})
    first, second = (customer.issue(HID, FID, node.now()) for customer in node.customers)
    for packet, sender, to in ((parcel(first), ELSEWHERE, CUSTOMER), (parcel(second), ELSEWHERE, OTHER_CUSTOMER),
                               (parcel(source=first), CUSTOMER, ELSEWHERE),
                               (parcel(second, first), CUSTOMER, OTHER_CUSTOMER)):
        node.from_outside(packet, sender, tos=4, ttl=7, number=9)
        equal((node.sent("outside", LOCATOR, to), to), model.packet(packet, sender)[:2])


def test_cover_serves_only_its_customers(wires):
    node = start(wires, "cover")
    veiled = node.customers[0].issue(HID, FID, node.now())
    with node.refusing("ota_address"):
        node.from_outside(parcel(flip(veiled, 20)))
    with node.refusing("ota_foreign", 5):
        node.from_outside(parcel(veiled), CUSTOMER)
        for source, sender in ((veiled, ELSEWHERE), (veiled, OTHER_CUSTOMER), (flip(veiled, 20), CUSTOMER),
                               (flip(veiled, 3), CUSTOMER)):
            node.from_outside(parcel(source=source), sender)
    node.nl.do("key-del", type="cover", id=number_of(CUSTOMER))
    with node.refusing("ota_address"):
        node.from_outside(parcel(veiled))


def test_cover_reports_errors(wires):
    node = start(wires, "cover")
    customer = node.customers[0]
    veiled, anonymous = customer.issue(HID, FID, node.now()), socket.inet_aton(LOCATOR) + bytes(32)
    bare = customer.unveiled(veiled)
    with node.counting("ota_unreachable"):
        node.from_outside(parcel(stray(NOWHERE), veiled), CUSTOMER)
    equal(node.sent("outside", LOCATOR, CUSTOMER), (bare, anonymous, ota.error(Code.UNREACHABLE)))
    wires.outside.send(icmp(ELSEWHERE, LOCATOR, UNREACHABLE, FRAGMENTATION_NEEDED,
                            outer(LOCATOR, ELSEWHERE, parcel(source=veiled)), 900))
    equal(node.sent("outside", LOCATOR, CUSTOMER), (bare, anonymous, ota.error(Code.TOO_BIG, 900)))
    with node.refusing("ota_foreign"):
        wires.outside.send(icmp(ELSEWHERE, LOCATOR, UNREACHABLE, 0, outer(LOCATOR, ELSEWHERE, parcel())))


def test_drop_ota_address(wires):
    node = start(wires, *ALL)
    good, other = node.address(), System(LOCATOR, {node.today: os.urandom(32)})
    bad = [*(flip(good, at) for at in range(4, 36)), other.issue(HID, FID, node.now()), good[:4] + bytes(32)]
    with node.refusing("ota_address", 4 * len(bad)):
        for address in bad:
            node.from_outside(parcel(address))
            node.from_inside(parcel(source=address))
            node.tell(parcel(source=address).message(FID))
            node.tell(parcel(address, good).message(FID))
    node.from_outside(packet := parcel(good))
    equal(node.told(), packet)


def test_drop_ota_expired(wires):
    node = start(wires, *ALL)
    [issued] = node.fetch()
    node.from_outside(packet := parcel(node.address(lifetime=DAY + SKEW)))
    equal(node.told(), packet)
    node.advance(LIFETIME)
    for address in (issued, node.address(lifetime=0), node.address(lifetime=DAY + 2 * SKEW)):
        with node.refusing("ota_expired", 3):
            node.from_outside(parcel(address))
            node.from_inside(parcel(source=address))
            node.tell(parcel(source=address).message(FID))


def test_drop_ota_foreign(wires):
    node = start(wires, *ALL)
    with node.refusing("ota_foreign", 5):
        node.from_outside(parcel())
        # An address that an outsider has seen does not buy it transit.
        node.from_outside(parcel(source=node.address()))
        node.from_inside(parcel())
        node.tell(parcel().message(FID))
        node.tell(Addresses(bytes(8), 1).message(FID), STRANGER)


def test_drop_ota_malformed(wires):
    node = start(wires, *ALL)
    good = bytes(parcel(node.address(), size=1024))
    packets = [*(good[:size] for size in (0, 75, 76, 83, 85, 107)), good + b"\0", *(flip(good, at) for at in range(4))]
    with node.refusing("ota_malformed", len(packets) + 3):
        for packet in packets:
            node.from_outside(packet)
        node.from_outside(good, options=b"\1\1\1\0")
        datagram = udp(OTA_PORT, good)
        wires.outside.send(ip(ELSEWHERE, LOCATOR, socket.IPPROTO_UDP, flip(datagram, 5, 4)))
        wires.outside.send(ip(ELSEWHERE, LOCATOR, socket.IPPROTO_UDP, datagram[:512], flags=MORE_FRAGMENTS))
        wires.outside.send(ip(ELSEWHERE, LOCATOR, socket.IPPROTO_UDP, datagram[512:], flags=512 // 8))

    good, request = parcel(source=NO_ADDRESS, size=1024).message(FID), Addresses(bytes(8), 1).message(FID)
    messages = [
        *(good[:size] for size in (0, 7, 8, 80, 88, 111)), good + b"\0", *(flip(good, at, 4) for at in range(4)),
        *(Addresses(bytes(8), count).message(FID) for count in (0, 28)), request[:-1], flip(request, 19),
        request + stray(), *(Certify(bytes(size)).message(FID) for size in (31, 33, 276)),
    ]
    with node.refusing("ota_malformed", len(messages)):
        for message in messages:
            node.tell(message)


def test_drop_ota_clear(wires):
    node, near = start(wires, *ALL), wires.access.near
    messages = Addresses(bytes(8), 1).message(FID), parcel(source=NO_ADDRESS).message(FID)
    with node.host.enter():
        nat = ktap.use(socket.socket(type=socket.SOCK_DGRAM))
    nat.bind(("", NAT_PORT))
    nat.setsockopt(socket.IPPROTO_UDP, UDP_ENCAP, UDP_ENCAP_ESPINUDP)
    for datagram in (udp(ACCESS_PORT, message) for message in messages):
        with node.refusing("ota_clear", 3):
            for sender in (HID, WITHOUT_POLICY):
                wires.access.send(ip(sender, near, socket.IPPROTO_UDP, datagram))
            sealed = wires.sas[ENCAPSULATED][0].seal(datagram)
            wires.access.send(ip(ENCAPSULATED, near, socket.IPPROTO_UDP, udp(NAT_PORT, sealed)))


def test_nothing_goes_to_a_host_in_clear(wires):
    node = start(wires, *ALL)
    for hid in (WITHOUT_POLICY, WITHOUT_SA, ENCAPSULATED):
        with node.counting("ota_unreachable"):
            node.from_outside(packet := parcel(node.address(hid)))
            node.check_error(node.sent("outside", LOCATOR, ELSEWHERE), packet)
        with raises(errno.EHOSTUNREACH):
            node.nl.do("ota-send", hid=number_of(hid), message=Certify(bytes(276)).message(FID))
        equal(node.sync(), [])


def test_host_cannot_use_anothers_address(wires):
    node = start(wires, *ALL)
    packet = parcel(source=node.address(OTHER_HID))
    with node.refusing("ota_foreign"):
        node.tell(packet.message(FID))
    node.tell(packet.message(FID), OTHER_HID)
    equal(node.sent("outside", LOCATOR, ELSEWHERE), packet)


def test_host_cannot_forge_its_ip_source(wires):
    node = start(wires, *ALL)
    for content in (Addresses(bytes(8), 1), parcel(source=NO_ADDRESS), parcel(source=node.address(OTHER_HID))):
        with node.refusing("ota_clear"):
            node.tell(content.message(FID), claimed=OTHER_HID)


def test_host_cannot_go_round_its_router(wires):
    """By sending a packet in clear, as if it were a router."""
    node = start(wires, *ALL)
    for packet in (parcel(source=node.address(OTHER_HID)), parcel(node.address(OTHER_HID))):
        with node.refusing("ota_clear"):
            wires.access.send(outer(HID, LOCATOR, packet))


def test_an_address_cannot_be_tried_on_one_host_after_another(wires):
    node = start(wires, *ALL, tunnel=True)
    packet = parcel(node.address())
    with node.refusing("ota_foreign", 4):
        for guess in (HID, OTHER_HID, FAR_HID):
            wires.outside.send(outer(ELSEWHERE, guess, packet, ttl=1))
        wires.uplink.send(outer(wires.uplink.far, OTHER_HID, parcel(node.address(FAR_HID)), ttl=1))
    with node.refusing("ota_clear"):
        wires.access.send(outer(HID, FAR_HID, packet))
    # What only passes through is another AS's business.
    wires.outside.send(outer(ELSEWHERE, COVER, packet))
    equal(node.sent("outside", ELSEWHERE, COVER, ttl=63), packet)


def test_a_packet_must_come_from_its_sources_locator(wires):
    node = start(wires, *ALL)
    with node.refusing("ota_foreign"):
        node.from_outside(parcel(node.address()), COVER)


def test_forged_icmp_does_not_lower_the_mtu(wires):
    node = start(wires, "border")
    packet = parcel(source=node.address(FAR_HID), size=1024)
    wires.outside.send(icmp(ELSEWHERE, LOCATOR, UNREACHABLE, FRAGMENTATION_NEEDED,
                            outer(LOCATOR, ELSEWHERE, packet)[:28], 600))
    node.sync()
    node.from_inside(packet)
    equal(node.sent("outside", LOCATOR, ELSEWHERE), packet)


def test_drop_ota_no_key(wires):
    node = start(wires, "access", cover=COVER)
    node.set_day(node.system, node.today - 1)
    for kind, number in (("cover", number_of(COVER)), ("as", node.today)):
        node.take_role()
        node.fetch()
        node.nl.do("key-del", type=kind, id=number)
        with node.refusing("ota_no_key", 3):
            for content in (Addresses(bytes(8), 1), parcel(source=NO_ADDRESS), Certify(bytes(32))):
                node.tell(content.message(FID))


def test_keys_overlap_and_are_erased(wires):
    node = start(wires, "access")
    system, today = node.system, node.today

    def under(day):
        return parcel(system.seal(Contents(HID, FID, node.now() + DAY), day))

    def check(days):
        ktap.wait_for(lambda: sorted(key["id"] for key in node.keys("as")) == days, f"the keys of {days}")
        equal([key["id"] for key in node.keys("as") if "current" in key], [node.now() // DAY])
        for day in days:
            node.from_inside(packet := under(day))
            equal(node.told(), packet)
        ota.open_address([system.keys[node.now() // DAY]], *node.fetch())

    for day in (today - 2, today + 2, 0, 2**32 - 1):
        with raises(errno.ERANGE):
            node.set_day(system, day)
    node.set_day(system, today - 1)
    node.set_day(system, today + 1)
    check([today - 1, today, today + 1])
    node.advance(DAY)
    check([today, today + 1])
    with node.refusing("ota_address"):
        node.from_inside(under(today - 1))
    # It is gone, and not merely out of use.
    node.nl.do("clock-set", step=-DAY)
    with node.refusing("ota_address"):
        node.from_inside(under(today - 1))

    old = under(today)
    del system.keys[today]
    node.set_day(system, today)
    check([today, today + 1])
    with node.refusing("ota_address"):
        node.from_inside(old)


def test_keys_age_while_the_clock_is_held_back(wires):
    node = start(wires, "access")
    node.nl.do("clock-set", step=-DAY, advance=DAY)
    node.fetch()
    node.nl.do("clock-set", step=-DAY, advance=DAY)
    ktap.wait_for(lambda: not node.keys("as"), "the key to be erased")


def test_no_address_is_issued_twice(wires):
    node, counters = start(wires, "access"), []
    ktap.defer(os.sched_setaffinity, 0, os.sched_getaffinity(0))
    cpus = range(min(os.cpu_count(), 4))
    for issuer in (1, 1, 1, 2):
        node.set_ota()
        node.settings["issuer"] = issuer
        node.take_role()
        for cpu in (*cpus, *cpus):
            os.sched_setaffinity(0, {cpu})
            found = [node.contents(address) for address in node.fetch(5)]
            equal({item.issuer for item in found}, {issuer})
            counters += [item.counter for item in found]
    # The expiry would tell addresses apart only if the test were slow.
    equal(len(set(counters)), 40 * len(cpus))


def test_drop_ota_unreachable(wires):
    node = start(wires, *ALL)
    with node.counting("ota_unreachable"):
        node.from_outside(packet := parcel(node.address(LOST_HID)))
    node.check_error(first := node.sent("outside", LOCATOR, ELSEWHERE), packet)
    for destination in (node.address(LOST_HID), stray(NOWHERE)):
        with node.counting("ota_unreachable"):
            node.tell((packet := parcel(destination, node.address())).message(FID))
        node.check_error(found := node.told(), packet)
        assert found.source != first.source
    equal(node.nl.counters()["ota_errors"], 3)


def test_core_sends_errors_through_the_border(wires):
    node = start(wires, "core")
    node.from_inside(packet := parcel(node.address(LOST_HID)))
    node.check_error(node.sent("uplink", wires.uplink.near, LOCATOR), packet)


def test_errors_of_a_hidden_as_are_veiled(wires):
    node = start(wires, *ALL, cover=COVER)
    node.from_outside(packet := parcel(node.system.unveiled(node.address(LOST_HID))), COVER)
    node.check_error(found := node.sent("outside", LOCATOR, COVER), packet)
    equal(ota.locator_of(found.source), COVER)
    node.change(f"route add unreachable {COVER}", f"route delete unreachable {COVER}")
    node.tell((packet := parcel(source=node.address())).message(FID))
    node.check_error(node.told(), packet)


def test_too_big(wires):
    node = start(wires, *ALL)
    for wire in ("outside", "downlink"):
        node.change(f"link set {wire} mtu 1127", f"link set {wire} mtu 1500")
    node.tell((packet := parcel(source=node.address(), size=1023)).message(FID))
    equal(node.sent("outside", LOCATOR, ELSEWHERE), packet)
    node.tell((packet := parcel(source=node.address(), size=1024)).message(FID))
    node.check_error(node.told(), packet, Code.TOO_BIG, 1127)
    node.from_outside(packet := parcel(node.address(FAR_HID), size=1024))
    node.check_error(node.sent("outside", LOCATOR, ELSEWHERE), packet, Code.TOO_BIG, 1127)
    equal(node.sync(), [])


def test_icmp_is_translated(wires):
    node = start(wires, *ALL)
    for kind, code, expected in ((UNREACHABLE, 1, ()), (UNREACHABLE, 3, ()), (TIME_EXCEEDED, 0, ()),
                                 (UNREACHABLE, FRAGMENTATION_NEEDED, (Code.TOO_BIG, 1000))):
        packet = parcel(source=node.address())
        wires.outside.send(icmp(ELSEWHERE, LOCATOR, kind, code, outer(LOCATOR, ELSEWHERE, packet)[:104], 1000))
        node.check_error(node.told(), packet, *expected)
    packet = parcel(node.address(FAR_HID))
    wires.downlink.send(icmp(wires.downlink.far, LOCATOR, UNREACHABLE, 1, outer(LOCATOR, LOCATOR, packet)))
    node.check_error(node.sent("outside", LOCATOR, ELSEWHERE), packet)


def test_forged_icmp_is_not_translated(wires):
    node = start(wires, *ALL)

    def about(packet, size=None):
        return icmp(ELSEWHERE, LOCATOR, UNREACHABLE, 1, outer(LOCATOR, ELSEWHERE, packet)[:size])

    with node.refusing("ota_foreign", 3):
        for source in (stray(), flip(node.address(), 9), node.address(lifetime=0)):
            wires.outside.send(about(parcel(source=source)))
    good = parcel(source=node.address())
    with node.refusing("ota_malformed", 2):
        wires.outside.send(about(good, 103))
        wires.outside.send(flip(about(good), 22))
        wires.outside.send(about(flip(bytes(good), 0)))


def test_nothing_answers_an_error(wires):
    node, payload = start(wires, *ALL), ota.error(Code.UNREACHABLE)
    with node.refusing("ota_unreachable", 2):
        node.from_outside(Parcel(node.address(LOST_HID), stray(), payload))
        node.from_inside(Parcel(stray(NOWHERE), node.address(), payload))
        wires.outside.send(icmp(ELSEWHERE, LOCATOR, UNREACHABLE, 1,
                                outer(LOCATOR, ELSEWHERE, Parcel(stray(), node.address(), payload))))
    # An error that has no way back dies here as well.
    with node.refusing("ota_unreachable", 2):
        node.from_inside(parcel(node.address(LOST_HID), node.address(LOST_HID)))
    equal(node.nl.counters()["ota_errors"], 1)


def test_no_routing_loop(wires):
    """A default route would send a packet for an unknown HID out, and it would come back with a new TTL."""
    node = start(wires, "border")
    node.change(f"route add default via {wires.outside.far}", "route delete default")
    # The second is on a link, where no router would take it.
    for hid in (LOST_HID, wires.downlink.far, wires.downlink.near, "0.0.0.0"):
        with node.counting("ota_unreachable"):
            node.from_outside(packet := parcel(node.address(hid)))
        node.check_error(node.sent("outside", LOCATOR, ELSEWHERE), packet)
    equal(node.sync(), [])


def test_loops_inside_end(wires):
    for tunnel in (False, True):
        with Station(wires, ["core"], System(LOCATOR), {"tunnel": tunnel}) as node:
            node.from_inside(parcel(node.address(FAR_HID)), ttl=1)
            # IP may have reached its limit on ICMP.
            assert {(item.wire, item.raw[9]) for item in node.sync()} <= {("uplink", socket.IPPROTO_ICMP)}
            node.from_inside(packet := parcel(node.address(FAR_HID)), ttl=2)
            equal(node.sent("downlink", wires.uplink.far, FAR_HID if tunnel else LOCATOR, ttl=1), packet)


def test_drop_ota_rate(wires):
    node = start(wires, "border")
    packet = outer(ELSEWHERE, LOCATOR, parcel(node.address(LOST_HID)))
    before, started, sent, errors = node.nl.counters(), time.monotonic(), 0, 0
    while "ota_rate" not in node.drops(before):
        assert sent < ERROR_RATE * (time.monotonic() - started + 2), "there is no limit"
        if time.monotonic() > started + 3:
            ktap.skip(f"this machine cannot outrun the limit of {ERROR_RATE} errors a second")
        for _ in range(200):
            wires.outside.send(packet)
        sent += 200
        errors += len(node.sync())
    equal(node.drops(before), {"ota_unreachable": sent, "ota_rate": sent - errors})


def test_settings(wires):
    node = ktap.use(BareOta(wires))
    good = {"roles": set(ALL), "locator": number_of(LOCATOR), "cover": number_of(COVER), "issuer": 7, "tunnel": True,
            "hosts": prefix(HOSTS) * 16, "outside": OUTSIDE * 8}
    node.nl.do("ota-set", **good)
    host = dict.fromkeys(good) | {"roles": ["host"], "router": number_of(HID)}
    for changes in (
        {"roles": None}, {"roles": 1 << 5}, {"roles": ["host", "core"]}, {"roles": ["cover", "border"]},
        {"locator": None}, {"locator": 0}, {"hosts": None}, {"hosts": b""}, {"hosts": bytes(7)},
        {"hosts": prefix(HOSTS) * 17}, {"outside": None}, {"outside": b""}, {"outside": OUTSIDE[:15]},
        {"outside": OUTSIDE * 9}, {"outside": b"x" * 16}, host | {"router": None}, host | {"router": 0},
    ):
        try:
            node.nl.do("ota-set", **good | changes)
        except NetlinkError as error:
            assert error.extack and error.errno in (errno.EINVAL, errno.ERANGE), (changes, error)
        else:
            raise AssertionError(f"{changes} was accepted")
        equal(node.nl.do("ota-get"), good)


def test_limit_on_cover_keys(wires):
    node = start(wires, "cover")
    for number in range(62):
        node.set_cover_key(f"203.0.113.{number + 1}", os.urandom(32))
    with raises(errno.ENOSPC):
        node.set_cover_key(NOWHERE, bytes(32))
    node.set_cover_key(COVER, bytes(32))
    equal(len(node.keys("cover")), 64)


def test_giving_up_the_role(wires):
    node = start(wires, "core", cover=COVER)
    packet = parcel(node.system.unveiled(node.address(FAR_HID)))

    def bind(port):
        with node.host.enter():
            sock = socket.socket(type=socket.SOCK_DGRAM)
        with sock:
            sock.bind(("", port))

    for port in (OTA_PORT, ACCESS_PORT):
        with raises(errno.EADDRINUSE):
            bind(port)
    node.set_ota()
    equal((node.keys("as"), node.keys("cover")), ([], []))
    bind(OTA_PORT)
    wires.downlink.send(outer(wires.downlink.far, LOCATOR, packet))
    equal(node.sent("uplink", wires.downlink.far, LOCATOR, ttl=63), packet)

    with node.host.enter():
        taken = socket.socket(type=socket.SOCK_DGRAM)
    with taken, raises(errno.EADDRINUSE):
        taken.bind(("", ACCESS_PORT))
        node.take_role()
    bind(OTA_PORT)
    node.set_ota("core", locator=LOCATOR)
    with node.refusing("ota_address"):
        node.from_inside(packet)


def test_random_input_agrees_with_the_model(wires):
    node, dice = start(wires, *ALL), random.Random(1)
    model, now, expected, passed = Router(node.system, ALL, HOSTS), node.now(), Counter(), 0
    addresses = [*map(node.address, (HID, HID, OTHER_HID, FAR_HID)), node.address(lifetime=0), stray(), stray(LOCATOR)]
    before = node.nl.counters()
    for _ in range(600):
        origin = dice.choice(["host", "inside", "outside"])
        packet = parcel(dice.choice(addresses), dice.choice(addresses), dice.choice([8, 32, dice.randrange(1100)]))
        data = packet.message(FID) if origin == "host" else bytes(packet)
        if dice.random() < 0.3:
            # Not the destination's locator, for which the node would have no route.
            locator = range(8, 12) if origin == "host" else range(4, 8)
            data = flip(data, dice.choice([at for at in range(76) if at not in locator]), 4 << dice.randrange(6))
        if dice.random() < 0.1:
            data = data[: dice.randrange(len(data))]
        {"host": node.tell, "inside": node.from_inside, "outside": node.from_outside}[origin](data)
        try:
            result = (model.message(HID, data, now) if origin == "host" else
                      model.packet(ota.parse_packet(data), now, ELSEWHERE if origin == "outside" else ""))
        except Refused as reason:
            expected[f"ota_{reason}"] += 1
            continue
        passed += 1
        if isinstance(result, Deliver):
            equal(node.told(result.hid), result.content)
        else:
            emitted = node.receive()
            equal((emitted.wire, emitted.destination, emitted.raw[28:]),
                  ("downlink" if result.hid else "outside", result.outer, bytes(result.parcel)))
    ktap.wait_for(lambda: sum(node.drops(before).values()) >= expected.total(), "the drops")
    equal((node.drops(before), node.sync()), (expected, []))
    assert passed > 50 and len(expected) == 4


ktap.main()
