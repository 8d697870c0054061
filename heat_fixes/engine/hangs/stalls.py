"""The rules that say whether a traversal has stalled.

The functions here do no I/O and read no clock. ``stall_finder.py`` gathers the
facts for them.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

from heat_fixes.liveness.judge import silence_allowed

# How many seconds the watchdog adds to a stack's timeout. Heat's own timeout
# knows more about the operation, and so gets the first chance.
TIMEOUT_GRACE = 20
# After an engine has stopped, for how long a traversal may show no progress
# before its first resume. Each resume multiplies that time by the factor.
_QUIET_SECONDS = 8
_QUIET_FACTOR = 4


class Stall(enum.Enum):
    """Why an operation will not finish by itself."""

    # For these two, the stack is marked FAILED.
    TIMED_OUT = enum.auto()
    ENGINE_DIED = enum.auto()
    # The engine has died, but the traversal can be resumed.
    ORPHANED = enum.auto()
    # The engine was told to stop, and has fallen silent. The traversal can be
    # resumed, since a fence stops an engine that wakes. It is not failed yet.
    ENGINE_LEFT = enum.auto()
    # No engine has received a message, which is therefore sent again. The
    # first copy may only be in a long queue.
    MESSAGE_LOST = enum.auto()


class Observed(NamedTuple):
    """What the watchdog has seen of a traversal.

    The durations are in seconds, by this process's monotonic clock.
    """

    # For how long the operation may run.
    timeout: float
    # How long ago this process first saw the traversal.
    watched: float
    # For how long the same resources have been ready and unfinished.
    quiet: float
    # Whether the timeout has passed by the wall clocks, which may be wrong.
    overdue: bool = False
    # Whether a dead engine holds the lock of a resource that is ready.
    locked_by_dead_engine: bool = False
    # Whether a live engine holds the lock of any of the stack's resources.
    locked_by_live_engine: bool = False
    # Whether an engine has died since the traversal began. For a traversal
    # that can be resumed, a clean stop counts too.
    engine_ended: bool = False


def is_lost(seen: Observed, interval: float, resumes: int) -> bool:
    """Return whether a traversal that can be resumed seems to have lost work.

    ``interval`` is the time between heartbeats, and ``resumes`` is how often
    the traversal has been resumed already.

    A resume is safe sooner than a failure is, so this rule waits less than
    ``decide``. It waits longer after each resume, because a message that was
    sent again may only be in a long queue.
    """
    allowed = silence_allowed(interval)
    if seen.engine_ended:
        allowed = min(allowed, _QUIET_SECONDS * _QUIET_FACTOR**resumes)
    return seen.locked_by_dead_engine or seen.quiet >= allowed


def decide(seen: Observed, interval: float) -> Stall | None:
    """Return why a traversal that cannot be resumed should fail, if it should.

    ``interval`` is the time between heartbeats. Unless this process has itself
    watched the whole timeout pass, the caller must still ask the engines, and
    act only if none of them has the work.
    """
    if seen.watched >= seen.timeout + TIMEOUT_GRACE:
        return Stall.TIMED_OUT
    if seen.locked_by_dead_engine:
        return Stall.ENGINE_DIED
    # Between two resources, the work is a message that only the broker knows
    # of. A short time without any lock is therefore normal.
    if seen.locked_by_live_engine or seen.quiet < silence_allowed(interval):
        return None
    if seen.engine_ended:
        return Stall.ENGINE_DIED
    return Stall.TIMED_OUT if seen.overdue else None
