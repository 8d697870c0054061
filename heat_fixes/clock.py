"""The monotonic clock by which the plugin measures every wait."""

import time


def now() -> float:
    """Return the time in seconds, by a clock that never goes back."""
    return time.monotonic()


def sleep(seconds: float) -> None:
    """Block the thread, without noticing a cancel.

    Use ``waits.sleep`` for a wait that is longer than a moment.
    """
    time.sleep(seconds)
