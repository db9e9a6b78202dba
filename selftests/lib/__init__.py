# SPDX-License-Identifier: GPL-2.0
"""What all Python tests share."""
