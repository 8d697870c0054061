"""The result of a request for a change, as a value instead of an exception.

A reconciler (see ``resources/reconciler.py``) keeps these values in a
``History``, and decides from that whether to send its request again.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import NamedTuple

import requests

from heat_fixes import action_context, errors
from heat_fixes.clients.recovery import resend
from heat_fixes.text import sanitize


class Outcome(enum.Enum):
    """How a request for a change ended."""

    ACCEPTED = enum.auto()
    UNKNOWN = enum.auto()  # the service may or may not have acted
    INVALID = enum.auto()  # HTTP 400
    NOT_FOUND = enum.auto()  # HTTP 404
    CONFLICT = enum.auto()  # HTTP 409
    # A 404 that the session has made up, as for assume_gone_when_down.
    GIVEN_UP = enum.auto()
    FAILED = enum.auto()  # any other error status


class Answer(NamedTuple):
    """The outcome of one request, with what is known about it."""

    outcome: Outcome
    # What went wrong, in words that are safe to show to the user.
    detail: str = ''
    # The service's ID for an accepted request, if the client gave it.
    request_id: str | None = None
    # Whether the outcome is UNKNOWN because of a 5xx from the service itself.
    fault: bool = False


_OUTCOME_BY_STATUS = {
    400: Outcome.INVALID,
    404: Outcome.NOT_FOUND,
    409: Outcome.CONFLICT,
}


def refused(status: int, detail: str) -> Answer:
    """Return the answer for a request that got an HTTP error status."""
    return Answer(_OUTCOME_BY_STATUS.get(status, Outcome.FAILED), detail)


def lost(error: errors.OutcomeUnknown) -> Answer:
    """Return the answer for a request that may or may not have worked."""
    fault = isinstance(error, errors.ServiceFault)
    return Answer(Outcome.UNKNOWN, str(error), fault=fault)


def ask(send: Callable[[], requests.Response]) -> Answer:
    """Send a request for a change, and return what became of it.

    ``send`` makes the request, and must not raise for an error status. A
    request that is unsafe to repeat is not sent again after a lost reply.
    """
    try:
        with action_context.without_blind_resend():
            response = send()
    except errors.OutcomeUnknown as error:
        return lost(error)
    if response.ok:
        return Answer(Outcome.ACCEPTED)
    return refused(response.status_code, sanitize(response.text))


class History(NamedTuple):
    """A summary of the requests that have been sent for one change."""

    # The latest answer, which means nothing until a request has been sent.
    last: Answer = Answer(Outcome.ACCEPTED)
    # When the latest answer came.
    last_at: float = 0
    # How many requests were sent, and how many of them were accepted.
    sent: int = 0
    accepted: int = 0
    # How many of the latest requests in a row were refused.
    refusals: int = 0
    # Since when each answer has had the latest one's outcome and detail.
    same_since: float = 0
    # The latest requests in a row whose outcome is unknown.
    losses: resend.Losses = resend.Losses()

    def after(self, answer: Answer, now: float) -> History:
        """Return this history with one more answer, which came at ``now``."""
        is_accepted = answer.outcome is Outcome.ACCEPTED
        is_unknown = answer.outcome is Outcome.UNKNOWN
        is_same = (
            self.ended(answer.outcome) and answer.detail == self.last.detail
        )
        if is_unknown:
            losses = self.losses.after(answer.fault, now)
        else:
            losses = resend.Losses()
        return History(
            last=answer,
            last_at=now,
            sent=self.sent + 1,
            accepted=self.accepted + 1 if is_accepted else self.accepted,
            refusals=0 if is_accepted or is_unknown else self.refusals + 1,
            same_since=self.same_since if is_same else now,
            losses=losses,
        )

    def ended(self, *outcomes: Outcome) -> bool:
        """Return whether the latest request had one of these outcomes.

        Return False if no request has been sent.
        """
        return self.sent > 0 and self.last.outcome in outcomes
