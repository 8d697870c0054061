"""Spaces out the polls of a service that is slow to answer.

Heat 18 to 27 poll every second. A busy service is slow to finish its work as
well as to answer, and each needless poll slows the service further.
"""

import contextlib
import math
from collections.abc import Callable, Iterator

# Heat's scheduler waits this long between polls, so a shorter pause is none.
_POLL_SECONDS = 1
# The longest pause early in a wait, and the longest pause at any time.
_LONGEST_EARLY_PAUSE = 4
_LONGEST_PAUSE = 10


class PollInterval:
    """Pauses after each poll for twice as long as the poll took."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._first_poll_at = math.inf
        self._paused_until = -math.inf

    @property
    def is_paused(self) -> bool:
        """Whether it is too early for the next poll."""
        return self._now() < self._paused_until

    @contextlib.contextmanager
    def polling(self) -> Iterator[None]:
        """Time the poll in a block, and begin the pause that follows it."""
        began = self._now()
        self._first_poll_at = min(self._first_poll_at, began)
        yield
        ended = self._now()
        # The work may finish during a pause, which delays the stack. A long
        # pause is therefore kept to a third of the wait so far.
        limit = max((ended - self._first_poll_at) / 3, _LONGEST_EARLY_PAUSE)
        pause = min(2 * (ended - began), limit, _LONGEST_PAUSE)
        if pause > _POLL_SECONDS:
            self._paused_until = ended + pause
