"""Whether a traversal has stalled. No I/O, no clock."""

from __future__ import annotations

import enum
from typing import NamedTuple

from heat_fixes.liveness.judge import silence_allowed

# Heat's own timeout, which knows more, gets the first chance.
TIMEOUT_GRACE = 20
_QUIET_SECONDS = 8


class Stall(enum.Enum):
    TIMED_OUT = enum.auto()
    ENGINE_DIED = enum.auto()
    ORPHANED = enum.auto()  # its engine has gone, and it can be resumed
    MESSAGE_LOST = enum.auto()  # or only in a long queue


class Observed(NamedTuple):
    """All seconds are by this process's monotonic clock."""

    timeout: float
    watched: float  # since the traversal was first seen
    quiet: float  # since a resource of it last finished
    overdue: bool = False  # by the wall clocks, any of which may be wrong
    locked_by_dead_engine: bool = False  # a resource that is due
    locked_by_live_engine: bool = False
    engine_crashed: bool = False  # since the traversal began


def is_lost(seen: Observed, interval: float, resumes: int) -> bool:
    """For a traversal that can be resumed, which is safe to do sooner.

    A message that was resent may only be in a long queue, and so gets longer.
    """
    patience = silence_allowed(interval)
    if seen.engine_crashed:
        patience = min(patience, _QUIET_SECONDS * 4**resumes)
    return seen.locked_by_dead_engine or seen.quiet >= patience


def decide(seen: Observed, interval: float) -> Stall | None:
    """Any verdict but a watched timeout awaits every engine's disowning it."""
    if seen.watched >= seen.timeout + TIMEOUT_GRACE:
        return Stall.TIMED_OUT
    if seen.locked_by_dead_engine:
        return Stall.ENGINE_DIED
    # Between resources, work is a message that only the broker knows of.
    if seen.locked_by_live_engine or seen.quiet < silence_allowed(interval):
        return None
    if seen.engine_crashed:
        return Stall.ENGINE_DIED
    return Stall.TIMED_OUT if seen.overdue else None
