"""What became of a request for a change, as a value."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import NamedTuple

import requests

from heat_fixes import action_context, errors
from heat_fixes.clients.recovery import resend
from heat_fixes.text import sanitize


class Outcome(enum.Enum):
    ACCEPTED = enum.auto()
    UNKNOWN = enum.auto()
    INVALID = enum.auto()
    NOT_FOUND = enum.auto()
    CONFLICT = enum.auto()
    GIVEN_UP = enum.auto()  # see assume_gone_when_down
    FAILED = enum.auto()


class Answer(NamedTuple):
    outcome: Outcome
    detail: str = ''
    request_id: str | None = None
    fault: bool = False  # the outcome is unknown after the service's own error


_REFUSALS = {
    400: Outcome.INVALID,
    404: Outcome.NOT_FOUND,
    409: Outcome.CONFLICT,
}


def refused(status: int, detail: str) -> Answer:
    """Return the answer for a request that got an HTTP error status."""
    return Answer(_REFUSALS.get(status, Outcome.FAILED), detail)


def lost(error: errors.OutcomeUnknown) -> Answer:
    """Return the answer for a request that may or may not have worked."""
    fault = isinstance(error, errors.ServiceFault)
    return Answer(Outcome.UNKNOWN, str(error), fault=fault)


def ask(send: Callable[[], requests.Response]) -> Answer:
    """Send a request for a change, once, and return what became of it."""
    try:
        with action_context.without_blind_resend():
            response = send()
    except errors.OutcomeUnknown as error:
        return lost(error)
    if response.ok:
        return Answer(Outcome.ACCEPTED)
    return refused(response.status_code, sanitize(response.text))


class History(NamedTuple):
    """The requests that have been made for one change."""

    last: Answer = Answer(Outcome.ACCEPTED)
    last_at: float = 0
    sent: int = 0
    accepted: int = 0
    refusals: int = 0  # in a row
    same_since: float = 0  # when the answers began to be like the last
    losses: resend.Losses = resend.Losses()

    def after(self, answer: Answer, now: float) -> History:
        accepted = answer.outcome is Outcome.ACCEPTED
        unknown = answer.outcome is Outcome.UNKNOWN
        same = self.sent and answer[:2] == self.last[:2]
        return History(
            answer,
            now,
            self.sent + 1,
            self.accepted + accepted,
            0 if accepted or unknown else self.refusals + 1,
            self.same_since if same else now,
            self.losses.after(answer.fault, now)
            if unknown
            else resend.Losses(),
        )

    def ended(self, *outcomes: Outcome) -> bool:
        """Whether there has been a request, and the last ended so."""
        return bool(self.sent) and self.last.outcome in outcomes
