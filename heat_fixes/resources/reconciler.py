"""The base class of the reconcilers, which poll until a change is complete.

A *reconciler* makes one change to the cloud, such as the detach of a volume.
At each poll it reads the cloud's state, and then sends at most one request.
It can therefore go on safely after a lost reply or an engine's death.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from heat_fixes import action_context, clock, errors, rescues
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.clients.recovery import resend
from heat_fixes.resources.poll_interval import PollInterval
from heat_fixes.waits import Task

# The timer for how long the cloud has shown no effect of the last request.
UNCHANGED = 'unchanged'

# The pause before a refused request is sent again, and for how long the same
# refusal is retried.
_PAUSE_SECONDS, _REFUSAL_SECONDS = 2, 120
# How long an accepted request is given to take effect. This is more than the
# 160 seconds for which libvirt waits for a guest to release a device.
_WORK_SECONDS = 180
# The task fails once this many accepted requests have had no effect.
_MOST_ACCEPTED = 2


def failure(task: str, why: str, next_step: str = '') -> errors.Blocked:
    """Return the error for a task that cannot be done.

    The user's next step comes first, because an event keeps 255 characters.
    """
    lead = f'{next_step}: ' if next_step else ''
    return errors.Blocked(f'Failed to {task} - {lead}{why}')


class Reconciler:
    """Makes one change to the cloud, one poll at a time.

    A subclass sets ``task`` and implements ``step``. The base class keeps the
    history of the requests and the named timers, spaces the polls out, and
    shows the reason for a long wait as an event.
    """

    task: str  # such as 'detach volume V from server S'

    def __init__(self, now: Callable[[], float] = clock.now) -> None:
        self.now = now
        self.history = History()
        # The cause of the rescue that the complete change will count as.
        self.rescue: str | None = None
        self._started: float | None = None
        self._interval = PollInterval(now)
        self._reason: str | None = None
        self._timers: dict[str, float] = {}  # when each condition began
        self._timers_used: set[str] = set()  # in the current step

    def step(self) -> str | None:
        """Observe the cloud, and send at most one request.

        Return what is being waited for, or None when the change is complete.
        """
        raise NotImplementedError

    def if_stuck(self, reason: str) -> str:
        """Return the user's next step, should the given wait never end."""
        return ''

    def poll(self) -> bool:
        """Take a step if one is due, and return whether the change is done."""
        if self._interval.is_paused:
            return False
        if self._started is None:
            self._started = self.now()
        self._timers_used = set()
        with self._interval.polling():
            reason = self.step()
        self._timers = {key: self._timers[key] for key in self._timers_used}
        # A reason that lasts for only one poll is not worth an event.
        previous, self._reason = self._reason, reason
        if reason is not None and reason == previous:
            message = f'to {self.task}, since {reason}'
            if advice := self.if_stuck(reason):
                message += f'. {advice}'
            action_context.current().report_wait(message, self.elapsed)
        if reason is None and self.rescue:
            rescues.record(self.rescue, self.task)
            self.rescue = None
        return reason is None

    def run(self) -> Task:
        """Poll until the change is complete, as one of Heat's tasks."""
        while not self.poll():
            yield

    @property
    def elapsed(self) -> float:
        """The seconds since the first poll."""
        return self.now() - (self._started or 0)

    def has_persisted(
        self, condition: str, seconds: float = resend.SETTLE_SECONDS
    ) -> bool:
        """Return whether a condition has held in every step for ``seconds``.

        The first call starts the condition's timer. A step that does not make
        this call resets the timer.
        """
        self._timers_used.add(condition)
        now = self.now()
        return now - self._timers.setdefault(condition, now) >= seconds

    def postpone(self, condition: str, seconds: float = 60) -> None:
        """Restart a condition's timer, to count from ``seconds`` ahead."""
        self._timers[condition] = self.now() + seconds

    def note(self, answer: Answer) -> None:
        """Record what became of a request, and raise if it failed for good."""
        if answer.outcome is Outcome.FAILED:
            raise self.failure(answer.detail)
        if answer.outcome is Outcome.UNKNOWN:
            self.rescue = rescues.LOST_REPLY
        self.history = self.history.after(answer, self.now())
        self._timers_used.discard(UNCHANGED)  # each request has its own timer

    def resend_delay(self, unchanged_seconds: float = 0) -> str | None:
        """Return why a request with no effect is not yet to be sent again.

        ``resend.Losses`` has the rule. The cloud must also have stayed as it
        is for ``unchanged_seconds``. Raise if too many requests were lost.
        """
        now, losses = self.now(), self.history.losses
        if losses.are_exhausted(now):
            raise self.failure(self.history.last.detail)
        is_at_rest = self.has_persisted(UNCHANGED, unchanged_seconds)
        if is_at_rest and now >= losses.resend_at():
            return None
        return 'the last request may still take effect'

    def send_when_due(self, send: Callable[[], Answer]) -> str:
        """Send a request, unless an earlier one may still take effect.

        Return what is being waited for. Raise if no request can succeed.
        """
        history, now = self.history, self.now()
        since, detail = now - history.last_at, history.last.detail
        if history.ended(Outcome.ACCEPTED):
            if since < _WORK_SECONDS:
                return 'the service is at work on it'
            if history.accepted >= _MOST_ACCEPTED:
                raise self.failure('it was accepted, and nothing came of it.')
        elif history.ended(Outcome.UNKNOWN):
            if reason := self.resend_delay():
                return reason
        elif history.sent:  # and was refused
            if now - history.same_since >= _REFUSAL_SECONDS:
                raise self.failure(detail)
            if since < _PAUSE_SECONDS:
                return detail
        self.note(send())
        return self.history.last.detail or 'the service is at work on it'

    def failure(self, why: str, next_step: str = '') -> errors.Blocked:
        """Return the error that says why the task cannot be done."""
        return failure(self.task, why, next_step)


_Reconciler = TypeVar('_Reconciler', bound=Reconciler)


def poll_in_turn(reconcilers: list[_Reconciler]) -> bool:
    """Poll the first unfinished reconciler, and return whether all are done.

    Each is removed from the list as it finishes, and the next starts at once.
    """
    while reconcilers and reconcilers[0].poll():
        del reconcilers[0]
    return not reconcilers
