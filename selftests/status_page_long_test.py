#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""An authority's status page, as headless Chromium builds it."""

import html
import re
import shutil
import tempfile
from html.parser import HTMLParser

from lab import authority
from lib import ktap
from lib.authorities import Answer, Caller, MockAuthority, Phantom, add_outsider, authority_key
from lib.ktap import equal
from lib.nodes import now

RELAYS = authority.numbered("relay", 3)
TITLE = "HORNET directory authority"
MARKUP = """</td><td><b id="bold">&amp;'</b><script>document.title = "script"</script>"""


class Page(HTMLParser):
    """The document after its scripts have run."""

    def __init__(self, host, url):
        super().__init__()
        self.tags, self.texts, self.tables, self._open = set(), {}, {}, []
        with tempfile.TemporaryDirectory() as profile:
            # Its sandbox does not start as root, and a guest has no other user and no network.
            self.feed(host.run("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run",
                               "--disable-background-networking", "--disable-dev-shm-usage",
                               f"--user-data-dir={profile}", "--dump-dom", url).stdout)

    def handle_starttag(self, tag, attributes):
        name = dict(attributes).get("id", tag)
        self.tags.add(tag)
        if tag != "meta":
            self._open.append(name)
        if tag == "table":
            self._rows = self.tables[name] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("th", "td"):
            self._rows[-1].append("")

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        for name in self._open:
            self.texts[name] = self.texts.get(name, "") + data
        if self._open and self._open[-1] in ("th", "td"):
            self._rows[-1][-1] += data

    def rows(self, table):
        titles, *rows = self.tables[table]
        return [dict(zip(titles, row, strict=True)) for row in rows]


@ktap.fixture
def net():
    if not shutil.which("chromium"):
        ktap.skip("chromium is not installed")
    with authority.founded(*authority.numbered("authority", 3), *RELAYS) as network:
        add_outsider(network)
        yield network


def shown(net, condition, what):
    """The page shows the last round, which a busy machine may have spoilt."""

    def load():
        page = Page(net["outsider"], f"http://{net['authority1'].ipv4}:{authority.AUTHORITY_PORT}/")
        return condition(page) and page

    return ktap.wait_for(load, what, timeout=10 * ktap.PATIENCE)


def test_it_shows_relays_bandwidth_age_and_votes(net):
    first = net["authority1"]

    def is_complete(page):
        weights = {relay["nickname"]: str(relay["bandwidth"]) for relay in authority.status(first)["relays"]}
        return (
            [(row["Voted"], row["Signed"], row["Trouble"]) for row in page.rows("votes")] == [("yes", "yes", "")] * 3
            and "has 3 signatures" in page.texts["consensus"]
            and "lists 3 relays" in page.texts["consensus"]
            and {row["Nickname"]: row["kB/s"] for row in page.rows("relays")} == weights
            and "0" not in weights.values()
        )

    page = shown(net, is_complete, "a full round")
    equal(page.texts["title"], TITLE)
    equal([row["Identity"] for row in page.rows("votes")], [net[f"authority{n}"].identity for n in (1, 2, 3)])
    equal(sorted((row["Nickname"], row["Identity"], row["Address"], row["Reachable"]) for row in page.rows("relays")),
          [(name, net[name].identity, f"{net[name].ipv4}:4676", "yes") for name in RELAYS])
    summary = " ".join(page.texts["consensus"].split())
    assert re.search(r"is \d+ s old.* with [1-9]\d* kB/s in all", summary), summary


def test_markup_from_other_hosts_stays_text(net):
    first, third, outsider = net["authority1"], net["authority3"], net["outsider"]
    caller, relay = Caller(outsider, first), Phantom(outsider.ipv4)
    for field in "nickname", "family":
        relay.upload(caller, relay.descriptor(now(first), **{field: "<b id=bold>x</b>"})).refused(400, f"bad {field}")
    third.directory.stop_for_case()
    liar = ktap.use(MockAuthority(third, key=authority_key(third)))
    liar.reply = lambda *_: Answer(500, MARKUP.encode())

    def with_markup():
        answer = caller("/")
        return "bold" in answer.text and answer

    answer = ktap.wait_for(with_markup, "the liar's words", pause=0.25)
    page = shown(net, lambda page: "bold" in page.texts["votes"], "the liar's words")
    equal((page.tags & {"b", "script"}, page.texts["title"]), (set(), TITLE))
    row = page.rows("votes")[2]
    equal((row["Voted"], row["Signed"], row["Trouble"]), ("no", "no", f"{third.ipv4}:4680: {MARKUP}"))
    equal(sorted(row["Nickname"] for row in page.rows("relays")), RELAYS)

    # The control is the same page, unescaped. Its own policy would still stop the script.
    mirror, raw = ktap.use(MockAuthority(outsider)), html.unescape(answer.text).encode()
    for names, title in (["Content-Type"], "script"), (["Content-Type", "Content-Security-Policy"], TITLE):
        mirror.reply = lambda *_, names=names: Answer(200, raw, {name: answer.headers[name] for name in names})
        page = Page(outsider, f"http://{outsider.ipv4}:{mirror.seat.port}/")
        equal((page.tags & {"b", "script"}, page.texts["title"]), ({"b", "script"}, title))


def test_the_consensus_ages_when_no_majority_is_left(net):
    for name in "authority2", "authority3":
        net[name].directory.stop()
    net["authority1"].step_clock(3 * 3600)
    page = shown(net, lambda page: all(row["Signed"] == "no" for row in page.rows("votes")), "a round to fail")
    assert "is 3 hours old" in page.texts["consensus"], page.texts["consensus"]
    equal([row["Voted"] for row in page.rows("votes")], ["yes", "no", "no"])


ktap.main(timeout=1800)
