#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Renewal in real time, with no clock advanced."""

import lab
from lib import ktap
from lib.traffic import Stream, pair, sessions


def test_sessions_svs_and_link_keys_change_without_loss():
    net = ktap.use(lab.line3())
    client, server = pair(net)
    [first] = sessions(net["client"], server)

    # SVs and link keys change after 10 minutes.
    def eleven_minutes_on():
        stream.progress()
        return min(session["expiry"] for session in sessions(net["client"], server)) > first["expiry"] + 660

    with Stream(client, server) as stream:
        ktap.wait_for(eleven_minutes_on, "sessions to renew", timeout=1000)
    ktap.equal(len(stream.peers), 1)
    ktap.note(f"{stream.count} messages went there and back")


ktap.main(timeout=1200)
