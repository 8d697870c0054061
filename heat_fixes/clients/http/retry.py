"""Whether a request that got no answer is tried again. No I/O, no clock."""

from __future__ import annotations

import enum
from typing import NamedTuple

from heat_fixes.clients.http.classify import Verdict

CONFIRM_SECONDS = 10  # an unreadable reply counts once it has lasted so long
FAULT_SECONDS = 50  # a service that reports its own error is up
QUICK_TRIES = 3
_MOST_TRIES = 60


class Next(enum.Enum):
    RETRY = enum.auto()
    FAIL = enum.auto()
    CONFIRMED = enum.auto()  # the trouble has lasted as long as it has to


class Tries(NamedTuple):
    """A request's tries. A run is the last of them that ended alike."""

    total: int = 0
    verdict: Verdict = Verdict.ANSWER
    down: bool = False  # the service answers no other request either
    timed_out: bool = False
    run_began: float = 0
    run_length: int = 0

    def after(
        self, verdict: Verdict, down: bool, timed_out: bool, now: float
    ) -> Tries:
        alike = (verdict, down) == (self.verdict, self.down)
        run = (self.run_began, self.run_length + 1) if alike else (now, 1)
        return Tries(self.total + 1, verdict, down, timed_out, *run)


class Limits(NamedTuple):
    outage_ends: float  # when outage_timeout has been spent
    deadline: float  # when whoever waits for the result stops waiting
    authenticated: bool = True
    discovery: bool = False


def decide(tries: Tries, limits: Limits, now: float) -> Next:
    if now >= limits.deadline:
        return Next.FAIL
    spent = now >= limits.outage_ends
    quick = tries.run_length < QUICK_TRIES
    lasted = now - tries.run_began
    if tries.verdict is Verdict.UNAUTHORIZED:
        # A service says 401 too when it cannot reach Keystone.
        endless = spent and tries.total >= QUICK_TRIES
        again = limits.authenticated and quick and not endless
    elif tries.verdict is Verdict.FAULT:
        again = not spent and lasted < FAULT_SECONDS
    elif tries.verdict is not Verdict.UNREADABLE:
        again = not spent or (tries.timed_out and tries.total == 1)
        if not again and tries.down:
            return Next.CONFIRMED
    elif limits.discovery:
        again = quick
    elif not quick and lasted >= CONFIRM_SECONDS and (spent or not tries.down):
        return Next.CONFIRMED
    else:
        # Troubles that take turns never make a run, so they need an end.
        again = not spent or tries.total < _MOST_TRIES
    return Next.RETRY if again else Next.FAIL
