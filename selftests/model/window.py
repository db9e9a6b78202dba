# SPDX-License-Identifier: GPL-2.0
"""A replay window."""

from .primitives import require


class Window:
    def __init__(self, size: int) -> None:
        self._size, self._seen = size, 0
        self.next = 0

    def accept(self, number: int) -> None:
        if number >= self.next:
            self._seen = (self._seen << min(number + 1 - self.next, self._size)) & ((1 << self._size) - 1)
            self.next = number + 1
        age = self.next - 1 - number
        require(age < self._size and not self._seen >> age & 1, "repeated or too old")
        self._seen |= 1 << age
