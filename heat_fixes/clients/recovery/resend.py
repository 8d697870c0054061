"""The rule for when to resend a request whose outcome is unknown.

A service that lost a reply may only be slow, and may still act on the request.
So the plugin first looks for the request's effect. It sends the request again
only if no effect has appeared after a "settle time", which doubles with each
loss. The plugin gives up after ``_MOST_LOSSES`` losses in a row, or once the
service has answered with its own 5xx for ``retry.FAULT_SECONDS``. A look that
fails ends the tries too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import requests
from oslo_config import cfg

from heat_fixes import action_context, clock, errors, rescues, waits
from heat_fixes.clients.http import retry
from heat_fixes.clients.http.request import Request

# The default settle time after the first loss, and the longest after any.
SETTLE_SECONDS = 10
_LONGEST_SETTLE_SECONDS = 300
# The most losses in a row. This limit takes about an hour to reach, and ends
# the tries where no stack timeout applies.
_MOST_LOSSES = 18
# The most seconds between two looks for a request's effect: after the
# service's own error, and after any other loss.
_LONGEST_PAUSE_AFTER_FAULT = 5
_LONGEST_PAUSE = 30

_T = TypeVar('_T')


class Losses(NamedTuple):
    """The latest requests in a row for one change whose outcome is unknown."""

    total: int = 0
    # When the latest of them was lost.
    last_at: float = 0
    # Since when each has ended in the service's own 5xx. None if the latest
    # ended otherwise.
    faulty_since: float | None = None

    def after(self, fault: bool, now: float) -> Losses:
        """Return these losses with one more, which happened at ``now``.

        ``fault`` says that the service itself answered with a 5xx.
        """
        since = now if self.faulty_since is None else self.faulty_since
        return Losses(
            total=self.total + 1,
            last_at=now,
            faulty_since=since if fault else None,
        )

    def resend_at(self, settle: float = SETTLE_SECONDS) -> float:
        """Return when to send again. ``settle`` is the first settle time."""
        doubled = settle * 2 ** (self.total - 1)
        return self.last_at + min(doubled, _LONGEST_SETTLE_SECONDS)

    def are_exhausted(self, now: float) -> bool:
        """Return whether it is time to give up on the change."""
        if self.faulty_since is None:
            return self.total >= _MOST_LOSSES
        return now - self.faulty_since >= retry.FAULT_SECONDS


def until_settled(
    send: Callable[[], _T],
    look: Callable[[], _T | None],
    settle: float = SETTLE_SECONDS,
) -> _T:
    """Send a request until it is answered or its effect is found.

    ``send`` sends the request, and raises OutcomeUnknown if the reply is lost.
    ``look`` returns what can stand for the reply if it finds the effect, and
    None otherwise. ``settle`` is the first settle time, in seconds.

    Return the result of whichever succeeds. Raise the latest OutcomeUnknown if
    the losses or the action's time for retries are exhausted.
    """
    action = action_context.current()
    losses = Losses()
    loss: errors.OutcomeUnknown | None = None
    began = clock.now()
    while True:
        try:
            with action_context.without_blind_resend():
                result = send()
        except errors.OutcomeUnknown as error:
            loss = error
        else:
            is_refusal = (
                isinstance(result, requests.Response) and not result.ok
            )
            if loss and not is_refusal:
                rescues.record(
                    rescues.LOST_REPLY, f'{loss}. It was sent again'
                )
            return result
        is_fault = isinstance(loss, errors.ServiceFault)
        losses = losses.after(is_fault, clock.now())
        if is_fault:
            # A request that the service has answered cannot arrive late, so it
            # needs no long settle time.
            resend_at = losses.resend_at(min(settle, SETTLE_SECONDS))
            longest_pause = _LONGEST_PAUSE_AFTER_FAULT
        else:
            resend_at = losses.resend_at(settle)
            longest_pause = _LONGEST_PAUSE
        while (now := clock.now()) < resend_at:
            pause = max(1, (now - began) / 2)  # look ever more rarely
            waits.sleep(min(pause, longest_pause, resend_at - now))
            with action_context.assuming_nothing():
                if (found := look()) is not None:
                    rescues.record(
                        rescues.LOST_REPLY, f'{loss}. Its effect was found'
                    )
                    return found
            now = clock.now()
            if losses.are_exhausted(now) or action.retries_exhausted:
                raise loss
            action.report_wait(
                f'for the effect of a request. {loss}', now - began
            )


def after_resets(
    send: Callable[[], _T], look: Callable[[], _T | None], resets: int = 0
) -> _T:
    """Send a request again soon after each connection reset, as Heat does.

    This is the one exception to this module's rule. Stock Heat sends any
    request again after a reset, up to ``client_retry_limit`` times. Where the
    effect cannot be found reliably, the plugin must do the same, or it would
    fail operations that stock Heat finishes.

    ``look`` is called before each resend, and anything but None from it is
    returned instead. ``resets`` counts those that the request has met already.
    """
    while True:
        if resets and (found := look()) is not None:
            rescues.record(
                rescues.LOST_REPLY, 'a request had worked before its reset'
            )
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

    If a POST is sent again, the duplicate that it may make is recorded in the
    thread's ActionContext.
    """
    duplicates = action_context.current().duplicates
    warning = (
        'A request was sent again after a reset, so a duplicate may exist: '
        f'{request}'
    )

    def note_duplicate() -> None:
        if request.method == 'POST' and warning not in duplicates:
            duplicates.append(warning)

    # ``look`` runs before each resend, and here it never finds anything.
    return after_resets(send, look=note_duplicate, resets=resets)
