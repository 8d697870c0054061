"""Look, then resend: the one rule for a change whose outcome is unknown.

Slow is not down. While the service answers reads, the change is looked for,
and sent again ever more rarely. Only the service's own errors end that early.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from heat_fixes import errors
from heat_fixes.clients import operation, retry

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

    def are_hopeless(self, now: float) -> bool:
        if self.faulty_since is None:
            return self.total >= _MOST_LOSSES
        return now - self.faulty_since >= retry.FAULT_SECONDS


def until_settled(
    send: Callable[[], _T],
    look: Callable[[], _T | None],
    settle: float = SETTLE_SECONDS,
) -> _T:
    """Return what ``send`` does, or else what ``look`` finds of its effect."""
    current, losses, began = operation.current(), Losses(), operation.now()
    while True:
        try:
            with operation.looking_itself():
                return send()
        except errors.OutcomeUnknown as error:
            lost = error
        fault = isinstance(lost, errors.ServiceFault)
        losses = losses.after(fault, operation.now())
        # A request that the service has answered cannot land late.
        rest = min(settle, SETTLE_SECONDS) if fault else settle
        resend_at = losses.resend_at(rest)
        while (now := operation.now()) < resend_at:
            pause = max(1, (now - began) / 2)
            operation.sleep(min(pause, 5 if fault else 30, resend_at - now))
            with operation.assuming_nothing():
                if (found := look()) is not None:
                    return found
            now = operation.now()
            if losses.are_hopeless(now) or current.is_hasty:
                raise lost
            current.waiting(
                f'for the effect of a request. {lost}', now - began
            )
