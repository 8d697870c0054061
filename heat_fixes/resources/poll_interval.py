"""Looks less often at a service that is slow to answer.

Heat 18 to 27 poll every second. A busy service is slow to finish too, and
each needless look slows it further.
"""

import contextlib
import math
from collections.abc import Callable, Iterator

_POLL_SECONDS = 1
_SHORT_REST = 4
_LONGEST_REST = 10


class PollInterval:
    """After a look, rests for twice as long as the look took."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._first = math.inf
        self._until = -math.inf

    @property
    def resting(self) -> bool:
        return self._now() < self._until

    @contextlib.contextmanager
    def looking(self) -> Iterator[None]:
        began = self._now()
        self._first = min(self._first, began)
        yield
        ended = self._now()
        # The work may end during a rest, so only a long wait earns a long one.
        earned = max((ended - self._first) / 3, _SHORT_REST)
        rest = min(2 * (ended - began), earned, _LONGEST_REST)
        if rest > _POLL_SECONDS:
            self._until = ended + rest
