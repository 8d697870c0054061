"""Look, then resend: the one rule for a change whose outcome is unknown.

Slow is not down. While the service answers reads, the change is looked for,
and sent again ever more rarely. Only the service's own errors end that early.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import requests
from oslo_config import cfg

from heat_fixes import action_context, clock, errors, waits
from heat_fixes.clients.http import retry
from heat_fixes.clients.http.request import Request

# How long a request whose reply was lost is first given to show its effect.
SETTLE_SECONDS = 10
_LONGEST_SETTLE = 300
# The end where no stack timeout applies. It takes over an hour to reach.
_MOST_LOSSES = 18

_T = TypeVar('_T')


class Losses(NamedTuple):
    """The requests in a row for one change whose outcome is unknown."""

    total: int = 0
    last_at: float = 0
    faulty_since: float | None = None  # the service's own errors, in a row

    def after(self, fault: bool, now: float) -> Losses:
        since = now if self.faulty_since is None else self.faulty_since
        return Losses(self.total + 1, now, since if fault else None)

    def resend_at(self, settle: float = SETTLE_SECONDS) -> float:
        rest = settle * 2 ** (self.total - 1)
        return self.last_at + min(rest, _LONGEST_SETTLE)

    def are_exhausted(self, now: float) -> bool:
        if self.faulty_since is None:
            return self.total >= _MOST_LOSSES
        return now - self.faulty_since >= retry.FAULT_SECONDS


def until_settled(
    send: Callable[[], _T],
    look: Callable[[], _T | None],
    settle: float = SETTLE_SECONDS,
) -> _T:
    """Return what ``send`` does, or else what ``look`` finds of its effect."""
    current, losses, began = action_context.current(), Losses(), clock.now()
    while True:
        try:
            with action_context.without_blind_resend():
                return send()
        except errors.OutcomeUnknown as error:
            lost = error
        fault = isinstance(lost, errors.ServiceFault)
        losses = losses.after(fault, clock.now())
        # A request that the service has answered cannot land late.
        rest = min(settle, SETTLE_SECONDS) if fault else settle
        resend_at = losses.resend_at(rest)
        while (now := clock.now()) < resend_at:
            pause = max(1, (now - began) / 2)
            waits.sleep(min(pause, 5 if fault else 30, resend_at - now))
            with action_context.assuming_nothing():
                if (found := look()) is not None:
                    return found
            now = clock.now()
            if losses.are_exhausted(now) or current.retries_exhausted:
                raise lost
            current.report_wait(
                f'for the effect of a request. {lost}', now - began
            )


def after_resets(
    send: Callable[[], _T], look: Callable[[], _T | None], resets: int = 0
) -> _T:
    """Send a request again soon after each connection reset, as Heat does.

    This is the one exception to the rule above. It is for a request that
    stock Heat would send again, and so finish, ``client_retry_limit`` times.
    ``look`` is called before each resend, and what it finds is returned
    instead. ``resets`` counts those that the request has met already.
    """
    while True:
        if resets and (found := look()) is not None:
            return found
        try:
            return send()
        except errors.ConnectionReset:
            resets += 1
            if resets > cfg.CONF.client_retry_limit:
                raise
        waits.sleep(resets)


def blindly(
    request: Request, send: Callable[[], requests.Response], resets: int = 0
) -> requests.Response:
    """Apply ``after_resets`` to a request whose effect cannot be looked for.

    If a POST is sent again, the duplicate that it may make is recorded.
    """
    duplicates = action_context.current().duplicates
    warning = (
        'A request was sent again after a reset, so a duplicate may exist: '
        f'{request}'
    )

    def note_duplicate() -> None:
        if request.method == 'POST' and warning not in duplicates:
            duplicates.append(warning)

    return after_resets(send, note_duplicate, resets)
