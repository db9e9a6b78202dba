# SPDX-License-Identifier: GPL-2.0
"""The soak: traffic that checks itself, and the upsets that it must outlast."""
