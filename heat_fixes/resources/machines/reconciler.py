"""The one loop: observe, decide, and act at most once for each poll."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Union

from heat_fixes import errors
from heat_fixes.clients import operation
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.resources.machines import pace


class Wait(NamedTuple):
    reason: str


class Send(NamedTuple):
    reason: str  # for the wait that follows


class Fail(NamedTuple):
    why: str
    next_step: str = ''

    def error(self, task: str) -> errors.Blocked:
        """An event keeps 255 characters, so the next step leads."""
        lead = f'{self.next_step}: ' if self.next_step else ''
        return errors.Blocked(f'Failed to {task} - {lead}{self.why}')


Decision = Union[Wait, Send, Fail, None]  # None when done


class Reconciler:
    """A subclass gives ``observe``, a pure ``decide``, and ``act``.

    One whose next look depends on its last gives ``reconcile`` instead.
    """

    task: str  # such as 'detach volume V from server S'

    def __init__(self, now: Callable[[], float] = operation.now) -> None:
        self.now = now
        self.history = History()
        self._started: float | None = None
        self._interval = pace.PollInterval(now)
        self._reason: str | None = None

    def observe(self) -> Any:
        raise NotImplementedError

    @staticmethod
    def decide(observed: Any, history: History, now: float) -> Decision:
        raise NotImplementedError

    def act(self) -> Answer:
        raise NotImplementedError

    def reconcile(self) -> str | None:
        """Return what is being waited for, or None when done."""
        decision = self.decide(self.observe(), self.history, self.now())
        if isinstance(decision, Fail):
            raise self.failure(*decision)
        if isinstance(decision, Send):
            self.note(self.act())
        return decision.reason if decision else None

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
            operation.current().waiting(
                f'to {self.task}, since {reason}{advice and ". "}{advice}',
                self.elapsed,
            )
        return reason is None

    @property
    def elapsed(self) -> float:
        return self.now() - (self._started or 0)

    def note(self, answer: Answer) -> None:
        """Record an answer, and fail on one that cannot pass."""
        if answer.outcome is Outcome.FAILED:
            raise self.failure(answer.detail)
        self.history = self.history.after(answer, self.now())

    def failure(self, why: str, next_step: str = '') -> errors.Blocked:
        return Fail(why, next_step).error(self.task)


def poll_in_turn(machines: list[Any]) -> bool:
    """Drop each reconciler as it finishes, and start the next at once."""
    while machines and machines[0].poll():
        del machines[0]
    return not machines
