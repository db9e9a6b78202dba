# SPDX-License-Identifier: GPL-2.0
"""What a router does with one packet or message. Where it drops one, the reason is the name of the module's counter."""

import ipaddress
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from . import ota
from .ota import DAY, LIFETIME, NO_ADDRESS, SKEW, Addresses, Contents, Parcel, locator_of
from .primitives import Refused, require


@dataclass
class System:
    """What the routers of an AS share. keys are by day."""

    locator: str
    keys: dict[int, bytes] = field(default_factory=dict)
    cover: str = ""
    cover_key: bytes = field(default_factory=lambda: os.urandom(32))

    def seal(self, contents: Contents, day: int) -> bytes:
        if not self.cover:
            return ota.plain_address(self.locator, self.keys[day], contents)
        return ota.veil(self.cover, self.cover_key, ota.bare_address(self.locator, self.keys[day], contents))

    def issue(self, hid: str, fid: int, now: int, lifetime: int = LIFETIME) -> bytes:
        return self.seal(Contents(hid, fid, now + lifetime, 0, int.from_bytes(os.urandom(8))), now // DAY)

    def unveiled(self, address: bytes) -> bytes:
        """An address that it issued, as its own routers know it."""
        if self.cover and locator_of(address) == self.cover:
            return ota.unveil(self.locator, self.cover_key, address)
        return address

    def open(self, address: bytes, now: int) -> Contents:
        require(locator_of(address) == self.locator, "foreign")
        contents = ota.open_address([key for day, key in self.keys.items() if abs(day - now // DAY) <= 1], address)
        require(now < contents.expiry <= now + DAY + SKEW, "expired")
        return contents


class Forward(NamedTuple):
    """A packet, and its outer destination. With a HID, it goes by the route to that."""

    parcel: Parcel
    outer: str
    hid: str = ""


class Deliver(NamedTuple):
    hid: str
    fid: int
    content: Parcel | Addresses


@dataclass
class Router:
    system: System
    roles: Collection[str]
    hosts: str = "0.0.0.0/32"
    tunnel: bool = False

    def _serves(self, hid: str) -> bool:
        return "access" in self.roles and ipaddress.ip_address(hid) in ipaddress.ip_network(self.hosts)

    def _inward(self, parcel: Parcel, now: int) -> Forward | Deliver:
        system = self.system
        contents = system.open(parcel.destination, now)
        if not self._serves(contents.hid):
            return Forward(parcel, contents.hid if self.tunnel else system.locator, contents.hid)
        if system.cover and ota.is_bare(parcel.destination):
            parcel = parcel._replace(destination=ota.veil(system.cover, system.cover_key, parcel.destination))
        return Deliver(contents.hid, contents.fid, parcel)

    def packet(self, parcel: Parcel, now: int, outside: str = "") -> Forward | Deliver:
        """`outside` is the outer source, if it comes from there."""
        system = self.system
        require(outside in ("", locator_of(parcel.source), system.cover), "foreign")
        if outside or locator_of(parcel.destination) == system.locator:
            return self._inward(parcel, now)
        if "border" not in self.roles:
            return Forward(parcel, system.locator)
        source = system.unveiled(parcel.source)
        system.open(source, now)
        return Forward(parcel, locator_of(parcel.destination) if source == parcel.source else system.cover)

    def message(self, hid: str, data: bytes, now: int) -> Forward | Deliver:
        """Certificates are not its work, and it refuses to be asked for one."""
        fid, content = ota.parse_message(data, from_host=True)
        require(self._serves(hid), "foreign")
        if isinstance(content, Addresses):
            addresses = tuple(self.system.issue(hid, fid, now) for _ in range(content.number))
            return Deliver(hid, fid, content._replace(addresses=addresses))
        if not isinstance(content, Parcel):
            raise Refused("no_daemon")
        if content.source == NO_ADDRESS:
            content = content._replace(source=self.system.issue(hid, fid, now))
        require(self.system.open(self.system.unveiled(content.source), now).hid == hid, "foreign")
        return self.packet(content, now)


@dataclass
class Cover:
    """customers has the key of each by its locator."""

    locator: str
    customers: Mapping[str, bytes]

    def packet(self, parcel: Parcel, sender: str) -> Forward:
        if locator_of(parcel.destination) != self.locator or locator_of(parcel.source) != sender:
            require(sender in self.customers and locator_of(parcel.source) == self.locator, "foreign")
            ota.unveil(sender, self.customers[sender], parcel.source)
        if locator_of(parcel.destination) != self.locator:
            return Forward(parcel, locator_of(parcel.destination))
        for customer, key in self.customers.items():
            with suppress(Refused):
                return Forward(parcel._replace(destination=ota.unveil(customer, key, parcel.destination)), customer)
        raise Refused("address")
