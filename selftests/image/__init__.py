# SPDX-License-Identifier: GPL-2.0
"""Real boots of the images. These run in the private root itself, and not in a guest."""
