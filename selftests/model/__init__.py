# SPDX-License-Identifier: GPL-2.0
"""A second implementation of docs/protocol.md, which shares no code with the first.

It is for tests: it keeps secrets for inspection, and does not run in constant time.
"""
