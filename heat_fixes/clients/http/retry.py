"""Decides whether a request that got no answer is tried again.

This module does no I/O and reads no clock. ``retry_loop.py`` acts on its
decisions. A request that is unsafe to repeat comes here only while it is known
to have had no effect.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

from heat_fixes.clients.http.classify import Verdict

# For how long replies must stay unreadable before a delete may assume that its
# object is gone (Next.CONFIRMED). If the probes of outages.py fail too, the
# replies must also stay so until outage_timeout has run out.
CONFIRM_SECONDS = 10
# For how long a service's own 5xx is retried. That is less than an outage
# gets, since a service that reports its own error is running.
FAULT_SECONDS = 50
# How many tries in a row are enough after a 401, and the fewest that can
# confirm unreadable replies.
QUICK_TRIES = 3
# After outage_timeout, the most tries of a request whose failures keep
# changing, so that its unreadable replies are never confirmed.
_MOST_TRIES = 60


class Next(enum.Enum):
    """What to do after a try that got no answer."""

    RETRY = enum.auto()
    FAIL = enum.auto()
    # Stop, as for FAIL. But the replies have been unreadable, or the service
    # has been down, for so long that a delete may assume its object is gone.
    CONFIRMED = enum.auto()


class Tries(NamedTuple):
    """A summary of a request's failed tries.

    The "run" is the latest tries in a row with the same ``verdict`` and
    ``down``.
    """

    total: int = 0
    # How the latest try ended.
    verdict: Verdict = Verdict.ANSWER
    # Whether the service failed a probe too, after the latest try.
    down: bool = False
    # Whether the latest try ended in a timeout.
    timed_out: bool = False
    # When the first try of the run ended, and how many tries the run has.
    run_began: float = 0
    run_length: int = 0

    def after(
        self, verdict: Verdict, down: bool, timed_out: bool, now: float
    ) -> Tries:
        """Return this summary with one more try, which ended at ``now``."""
        continues_run = verdict == self.verdict and down == self.down
        return Tries(
            total=self.total + 1,
            verdict=verdict,
            down=down,
            timed_out=timed_out,
            run_began=self.run_began if continues_run else now,
            run_length=self.run_length + 1 if continues_run else 1,
        )


class Limits(NamedTuple):
    """What limits the tries of one request."""

    # When outage_timeout runs out.
    outage_ends: float
    # When all retries must stop, as when the RPC caller will stop waiting.
    deadline: float
    # Whether the request carries a token.
    authenticated: bool = True
    # Whether it is keystoneauth's search for a version document.
    discovery: bool = False


def decide(tries: Tries, limits: Limits, now: float) -> Next:
    """Return what to do after the latest of a request's failed tries."""
    if now >= limits.deadline:
        return Next.FAIL
    time_is_up = now >= limits.outage_ends
    run_is_short = tries.run_length < QUICK_TRIES
    run_seconds = now - tries.run_began

    if tries.verdict is Verdict.UNAUTHORIZED:
        # A service also says 401 when it cannot reach Keystone, so a request
        # that has a token gets a few tries. If 401s alternate with other
        # failures, the run stays short, and outage_timeout is the end.
        has_had_enough = time_is_up and tries.total >= QUICK_TRIES
        return _retry_if(
            limits.authenticated and run_is_short and not has_had_enough
        )

    if tries.verdict is Verdict.FAULT:
        return _retry_if(not time_is_up and run_seconds < FAULT_SECONDS)

    if tries.verdict is Verdict.UNREADABLE:
        if limits.discovery:
            return _retry_if(run_is_short)
        has_lasted = not run_is_short and run_seconds >= CONFIRM_SECONDS
        # If the whole service is unreadable, it may be showing a maintenance
        # page. That is waited out as an outage.
        is_in_outage = tries.down and not time_is_up
        if has_lasted and not is_in_outage:
            return Next.CONFIRMED
        return _retry_if(not time_is_up or tries.total < _MOST_TRIES)

    # The request was not delivered, or its reply was lost. One timeout can use
    # up all of outage_timeout, so a second try always follows it.
    is_first_timeout = tries.timed_out and tries.total == 1
    if not time_is_up or is_first_timeout:
        return Next.RETRY
    return Next.CONFIRMED if tries.down else Next.FAIL


def _retry_if(condition: bool) -> Next:
    return Next.RETRY if condition else Next.FAIL
