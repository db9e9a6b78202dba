# SPDX-License-Identifier: GPL-2.0
"""Killing an authority in the middle of its work."""

import http.client
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from signal import SIGKILL
from threading import Event

from lab import Node

from lib import ktap


def kill_during(node: Node, kills: int, upload: Callable[[], None], uploaders: int = 3) -> None:
    """Call `upload` over and over in several threads, kill hornet-dir at a random moment, and start it again."""

    def repeat(working: Event, killing: Event) -> None:
        try:
            while not killing.is_set():
                upload()
                working.set()
        except (OSError, http.client.HTTPException):
            if not killing.is_set():
                raise
        finally:
            working.set()

    for _ in range(kills):
        working, killing = Event(), Event()
        with ThreadPoolExecutor(uploaders) as pool:
            runs = [pool.submit(repeat, working, killing) for _ in range(uploaders)]
            working.wait(3 * ktap.PATIENCE)
            time.sleep(random.uniform(0, 0.05))
            killing.set()
            node.directory.stop(SIGKILL)
            node.directory.start()
        for run in runs:
            run.result()
