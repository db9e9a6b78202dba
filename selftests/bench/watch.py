# SPDX-License-Identifier: GPL-2.0
"""In a guest: whether it kept up with real time."""

import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .clients import TICK_SECONDS, idle_seconds


@contextmanager
def watched(figures: dict[str, float], name: str) -> Iterator[None]:
    """Afterwards `figures` has a key NAME_LIMIT for each of gains.LIMITS."""
    lateness, done = [], threading.Event()

    def tick() -> None:
        while not done.is_set():
            now = time.monotonic()
            time.sleep(TICK_SECONDS)
            lateness.append(1000 * (time.monotonic() - now - TICK_SECONDS))

    thread = threading.Thread(target=tick, daemon=True)
    began, idle = time.monotonic(), idle_seconds()
    thread.start()
    yield
    done.set()
    thread.join()
    figures[f"{name}_busy"] = 1 - (idle_seconds() - idle) / (time.monotonic() - began)
    figures[f"{name}_late_ms"] = statistics.quantiles(lateness, n=100)[-1]
    figures[f"{name}_pause_ms"] = max(lateness)
