"""The one loop: look, and then act at most once for each poll."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from heat_fixes import action_context, clock, errors
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.resources import poll_interval
from heat_fixes.waits import Task

_PAUSE_SECONDS = 2
_REFUSAL_SECONDS = 120
_WORK_SECONDS = 180  # libvirt gives up on a guest after 160
_MOST_ACCEPTED = 2


def failure(task: str, why: str, next_step: str = '') -> errors.Blocked:
    """An event keeps 255 characters, so the next step leads."""
    lead = f'{next_step}: ' if next_step else ''
    return errors.Blocked(f'Failed to {task} - {lead}{why}')


class Reconciler:
    """Sees one change through. A subclass gives ``reconcile``."""

    task: str  # such as 'detach volume V from server S'

    def __init__(self, now: Callable[[], float] = clock.now) -> None:
        self.now = now
        self.history = History()
        self._started: float | None = None
        self._interval = poll_interval.PollInterval(now)
        self._reason: str | None = None

    def reconcile(self) -> str | None:
        """Return what is being waited for, or None when done."""
        raise NotImplementedError

    def send_when_due(self, send: Callable[[], Answer]) -> str:
        """Make a request whose effect does not show, unless one may yet work.

        Return what is being waited for. Raise if no request can succeed.
        """
        history, now = self.history, self.now()
        since, said = now - history.last_at, history.last.detail
        if history.ended(Outcome.ACCEPTED):
            if since < _WORK_SECONDS:
                return 'the service is at work on it'
            if history.accepted >= _MOST_ACCEPTED:
                raise self.failure('it was accepted, and nothing came of it.')
        elif history.ended(Outcome.UNKNOWN):
            if history.losses.are_exhausted(now):
                raise self.failure(said)
            if now < history.losses.resend_at():
                return 'the last request may still take effect'
        elif history.sent:
            if now - history.same_since >= _REFUSAL_SECONDS:
                raise self.failure(said)
            if since < _PAUSE_SECONDS:
                return said
        self.note(send())
        return self.history.last.detail or 'the service is at work on it'

    def if_stuck(self, reason: str) -> str:
        """The next step, should a wait never end."""
        return ''

    def poll(self) -> bool:
        if self._interval.resting:
            return False
        if self._started is None:
            self._started = self.now()
        with self._interval.looking():
            reason = self.reconcile()
        # A reason that lasts for only one poll is not worth an event.
        previous, self._reason = self._reason, reason
        if reason is not None and reason == previous:
            advice = self.if_stuck(reason)
            action_context.current().report_wait(
                f'to {self.task}, since {reason}{advice and ". "}{advice}',
                self.elapsed,
            )
        return reason is None

    def run(self) -> Task:
        """Poll until done, as one of Heat's tasks."""
        while not self.poll():
            yield

    @property
    def elapsed(self) -> float:
        return self.now() - (self._started or 0)

    def note(self, answer: Answer) -> None:
        """Record an answer, and fail on one that cannot pass."""
        if answer.outcome is Outcome.FAILED:
            raise self.failure(answer.detail)
        self.history = self.history.after(answer, self.now())

    def failure(self, why: str, next_step: str = '') -> errors.Blocked:
        return failure(self.task, why, next_step)


def poll_in_turn(machines: list[Any]) -> bool:
    """Drop each reconciler as it finishes, and start the next at once."""
    while machines and machines[0].poll():
        del machines[0]
    return not machines
