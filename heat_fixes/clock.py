"""The monotonic clock by which the plugin measures every wait."""

from __future__ import annotations

import time


def now() -> float:
    return time.monotonic()


def sleep(seconds: float) -> None:
    """Too short a sleep to give a worker up for."""
    time.sleep(seconds)
