"""What the lab's outside world holds: its addresses, its names and its files."""

import hashlib
import ipaddress

from . import dns

BLOCKS = "203.0.113.0/24", "2001:db8::/32"
WEB4, WEB6 = "203.0.113.80", "2001:db8::80"
RESOLVER = "203.0.113.53"
WEB = "www.example.org"

BIG_TEXT = b"".join(b"\xfa" + bytes([letter]) * 250 for letter in b"abcdefghijkl")
MAIL = b"\0\x0a" + dns.pack_name("mail.example.org")
MANY = [f"203.0.113.{host}" for host in range(100, 160)]

_ADDRESSES = {"www": [WEB4, WEB6], "four": [WEB4], "six": [WEB6], "many": MANY}
_OTHERS = {"www": [(dns.TXT, b"\x05hello"), (dns.MX, MAIL)], "big": [(dns.TXT, BIG_TEXT)]}


def name_for(*addresses: str) -> str:
    """A name that has these addresses."""
    return "".join(ipaddress.ip_address(address).packed.hex() + "." for address in addresses) + "at.example.org"


def records(name: str) -> list[dns.Record] | None:
    """None if there is no such name. alias.NAME is a CNAME of NAME, and ANYTHING.www.example.org is a web server."""
    if name.lower().startswith("alias."):
        target = name.partition(".")[2]
        return [dns.Record(name, dns.CNAME, dns.pack_name(target)), *(records(target) or [])]
    if not name.lower().endswith(".example.org"):
        return None
    *labels, host = name.lower().removesuffix(".example.org").split(".")
    addresses = _ADDRESSES.get(host, [])
    if host == "at":
        addresses = [str(ipaddress.ip_address(bytes.fromhex(label))) for label in labels]
    found = [dns.address_record(name, address) for address in addresses]
    return found + [dns.Record(name, kind, data) for kind, data in _OTHERS.get(host, [])] or None


def content(size: int) -> bytes:
    """What a web server gives for /bytes/SIZE."""
    return hashlib.shake_128(b"%d" % size).digest(size)
