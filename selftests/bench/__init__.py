# SPDX-License-Identifier: GPL-2.0
"""The benchmark. report runs on the host, and rounds in a guest on the native kernel."""
