"""The monotonic clock by which the plugin measures every wait."""

import time


def now() -> float:
    """Return the time in seconds, by a clock that never goes back."""
    return time.monotonic()


def sleep(seconds: float) -> None:
    """Block the thread for a moment. ``waits.sleep`` is for a longer wait."""
    time.sleep(seconds)
