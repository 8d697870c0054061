"""What the current thread is doing, for the HTTP calls that it makes.

A session sees only URLs. This tells it whether a resource is being deleted,
and lets it report waits and assumptions as that resource's events.
"""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from oslo_log import log as logging

from heat_fixes import clock
from heat_fixes.kinds.kind import Kind

LOG = logging.getLogger(__name__)

QUIET_SECONDS = 30
# How long a request whose connection was reset is taken to be able to arrive.
LATE_SECONDS = 60


class Assumption(NamedTuple):
    subject: str  # a URL or a name, taken to lead to nothing
    why: str


class ActionContext:
    """One action on one resource, or one request to the engine."""

    def __init__(self, resource: Any = None, deleting: bool = False) -> None:
        self.resource = resource
        self.deleting = deleting
        self.assumes = True
        self.retry_until = math.inf  # by now()
        self.reply_by = math.inf  # after which no request may be pending
        self.assumptions: list[Assumption] = []
        self.services_down: set[str] = set()
        self.interruptions = 0  # of a sleep, by a cancel or a timeout
        self.unanswered = 0  # requests that were given up
        self.seen: set[str] = set()  # URLs that have led to an object
        self.deletes: dict[str, str] = {}  # the service of each URL asked
        # Whether the caller itself looks for the effect of a lost call.
        self.forbids_blind_resend = False
        # For how long a lost create may still arrive; see proof.py.
        self.late_seconds: float = LATE_SECONDS
        # What became of the creates whose replies were lost: the objects that
        # were found, by ID; the requests that no journal has; and the resends.
        self.adopted: dict[str, Kind] = {}
        self.unjournaled: list[tuple[Kind, Any]] = []
        self.duplicates: list[str] = []
        self._reported: set[str] = set()
        self._started = clock.now()

    @property
    def id(self) -> object:
        """The same throughout a stack operation, nested stacks included."""
        return self.resource.context.request_id if self.resource else self

    @property
    def may_assume_gone(self) -> bool:
        return self.deleting and self.assumes

    @property
    def retries_exhausted(self) -> bool:
        """Whether there is no time left to try anything again."""
        return clock.now() >= self.retry_until

    def assume(self, subject: str, why: str) -> None:
        self.assumptions.append(Assumption(subject, why))

    def confirm(self, subject: str) -> None:
        """The service itself has said that this is gone."""
        self.assumptions[:] = [
            each for each in self.assumptions if each.subject != subject
        ]

    def deleted(self, url: str) -> None:
        """If that was the resource's own object, no name had to lead to it."""
        if self.resource and url.endswith(f'/{self.resource.resource_id}'):
            self.assumptions[:] = [
                each for each in self.assumptions if '://' in each.subject
            ]

    def report_wait(self, reason: str, seconds: float | None = None) -> None:
        """Show the reason for a long wait, once.

        Without ``seconds``, the wait is as old as the operation.
        """
        if seconds is None:
            seconds = clock.now() - self._started
        if seconds >= QUIET_SECONDS and reason not in self._reported:
            self._reported.add(reason)
            self.report(f'Waiting: {reason}')

    def report(self, message: str) -> None:
        resource = self.resource
        LOG.warning('%s (%s)', message, resource or 'no resource')
        if resource is not None:
            resource._add_event(resource.action, resource.IN_PROGRESS, message)


class _State(threading.local):
    operation: ActionContext | None = None
    interrupts: tuple[Callable[[], None], ...] = ()
    fence: Callable[[bool], None] | None = None
    release_worker: Callable[[], contextlib.AbstractContextManager[None]]

    def __init__(self) -> None:
        self.release_worker = contextlib.nullcontext


_state = _State()


@contextlib.contextmanager
def replaced(target: object, **values: object) -> Iterator[None]:
    """Set some attributes for the length of a block."""
    before = {name: getattr(target, name) for name in values}
    vars(target).update(values)
    try:
        yield
    finally:
        vars(target).update(before)


def current() -> ActionContext:
    return _state.operation or ActionContext()


def entered(
    operation: ActionContext,
) -> contextlib.AbstractContextManager[None]:
    return replaced(_state, operation=operation)


def assuming_nothing() -> contextlib.AbstractContextManager[None]:
    """Within a delete, make calls whose failure must not pass for a 404."""
    return replaced(current(), assumes=False)


def without_blind_resend() -> contextlib.AbstractContextManager[None]:
    """Make calls that are never sent again blind, even within a create."""
    return replaced(current(), forbids_blind_resend=True)


@contextlib.contextmanager
def assumptions_made() -> Iterator[Callable[[], list[Assumption]]]:
    """Give a function that lists what has been assumed within the block."""
    assumptions = current().assumptions
    before = list(assumptions)
    yield lambda: [
        each for each in assumptions if not any(each is old for old in before)
    ]


def withdraw(assumptions: list[Assumption]) -> None:
    """They were about something other than the object."""
    for each in assumptions:
        current().assumptions.remove(each)


def without_retries() -> contextlib.AbstractContextManager[None]:
    """Make calls that are not worth waiting out an outage for."""
    return briefly_retrying(-math.inf)


@contextlib.contextmanager
def briefly_retrying(seconds: float) -> Iterator[None]:
    """Make calls that assume nothing, and are retried for only so long."""
    scope = current()
    until = min(scope.retry_until, clock.now() + seconds)
    with entered(scope), replaced(scope, assumes=False, retry_until=until):
        yield


def interruptible(
    check: Callable[[], None],
) -> contextlib.AbstractContextManager[None]:
    """Have ``sleep`` call ``check``, which raises to end the wait."""
    return replaced(_state, interrupts=(*_state.interrupts, check))


def fenced_by(
    check: Callable[[bool], None] | None,
) -> contextlib.AbstractContextManager[None]:
    """Have ``checkpoint`` call ``check``, which raises to stop the work."""
    return replaced(_state, fence=check)


def check_fence(risky: bool = False) -> None:
    """Go no further if another engine has taken the work over."""
    if _state.fence:
        _state.fence(risky)


def waiting_with(
    room: Callable[[], contextlib.AbstractContextManager[None]],
) -> contextlib.AbstractContextManager[None]:
    """Have ``sleep`` enter ``room``, which may free a worker or refuse."""
    return replaced(_state, release_worker=room)
