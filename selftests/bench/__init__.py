# SPDX-License-Identifier: GPL-2.0
"""The benchmark. report runs on the host; rounds, streams and clients run in guests on the native kernel."""
