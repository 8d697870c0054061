"""What the current thread is doing, for the HTTP calls that it makes.

Heat's clients stand between a resource and the session, so the session cannot
be given arguments. It reads the thread's ``ActionContext`` instead. From that
it learns whether a resource is being deleted and when to stop retrying, and
through that it reports waits and assumptions as the resource's events.

An *assumption* is a 404 that the session makes up during a delete, in place of
replies that stay unreadable. Heat takes that 404 to mean that the object has
gone, so ``resources/assumed.py`` records the object for a later check.

The ``operations`` guard opens the context. A few guards have thread-locals of
their own, but this is the only one that the plugin's packages share.
"""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple

from heat.engine.resource import Resource
from oslo_log import log as logging

from heat_fixes import clock
from heat_fixes.kinds.kind import Kind

if TYPE_CHECKING:
    from heat_fixes.clients.http.observer import Observer
    from heat_fixes.clients.recovery.journal import Entry, Journal

LOG = logging.getLogger(__name__)

# A wait of fewer seconds than this gets no event.
QUIET_SECONDS = 30
# A request may still reach its service for this many seconds after its
# connection was reset.
LATE_SECONDS = 60

# A fence is a function that raises if another engine has taken the resource
# over. Its argument says whether a request that must not be sent twice is
# about to be sent.
Fence = Callable[[bool], None]
# A function that lets other work have this thread's worker slot for the length
# of a block. waits.py explains worker slots.
ReleaseWorker = Callable[[], AbstractContextManager[None]]


class Assumption(NamedTuple):
    """A "not found" that the plugin has made up during a delete."""

    subject: str  # the URL or the name that is taken to lead to nothing
    why: str  # what happened instead of an answer, as a sentence for the user


class Operation(NamedTuple):
    """The stack and the API request for which some work is done."""

    stack_id: str | None = None  # None until a new stack has been stored
    request_id: str | None = None


class WaitLog:
    """The long waits that one action has reported."""

    def __init__(self) -> None:
        self.started = clock.now()
        self.reasons: set[str] = set()
        # When the action last gave the reason for a long wait, new or not.
        self.explained_at = self.started
        # The URLs whose retries have been logged, and that have not answered.
        self.retried_urls: set[str] = set()

    @property
    def silent_seconds(self) -> float:
        """For how long the action has given no reason for a wait."""
        return clock.now() - self.explained_at


class ActionContext:
    """The state of one action on one resource, or of one RPC request."""

    def __init__(
        self, resource: Resource | None = None, deleting: bool = False
    ) -> None:
        self.resource = resource
        self.deleting = deleting

        # These fields tell the session what to do. Times are by clock.now().

        # Whether the session may make up a 404, if this is a delete.
        self.assumes = True
        # Whether unreadable replies fail this delete, despite the option.
        self.fails_if_unreadable = False
        # When to stop retrying.
        self.retry_until = math.inf
        # When to stop waiting for any reply, even to a first try.
        self.reply_by = math.inf
        # Whether the caller itself checks what a lost request has done.
        self.forbids_blind_resend = False
        # The journal in which creates are recorded before they are sent.
        self.journal: Journal | None = None
        # The type of the service that is being called at this moment.
        self.service = ''
        # Is shown each reply, if the long_waits guard is on.
        self.observer: Observer | None = None

        # The session records in these fields what has happened.

        # The "not found" replies that the session has made up.
        self.assumptions: list[Assumption] = []
        # The service type of each URL to which a DELETE was sent.
        self.deletes: dict[str, str] = {}
        # The URLs that are known to lead to an object that the token can see.
        self.seen: set[str] = set()
        # How many requests were given up without an answer.
        self.unanswered = 0
        # How many sleeps a cancel or a timeout has ended.
        self.interruptions = 0
        # For how many seconds a create whose reply was lost may still take
        # effect.
        self.late_seconds: float = LATE_SECONDS
        # The kind of each object that was found after a lost reply, by the
        # object's ID. This has nothing to do with Heat's stack adopt.
        self.adopted: dict[str, Kind] = {}
        # The creates that lost a reply and are in no journal, as noted by
        # clients/recovery/other_creates.py.
        self.unjournaled: list[tuple[Kind, Entry]] = []
        # A sentence about each POST that was sent again after a reset.
        self.duplicates: list[str] = []

        self.wait_log = WaitLog()
        # A context with no resource reports its waits through this one.
        self._enclosing = None if resource else _thread.enclosing

    @property
    def id(self) -> object:
        """A value that is the same throughout one stack operation."""
        return self.resource.context.request_id if self.resource else self

    @property
    def may_assume_gone(self) -> bool:
        """Whether the session may make up a "not found" at this moment."""
        return self.deleting and self.assumes

    @property
    def retries_exhausted(self) -> bool:
        """Whether there is no time left to try a request again."""
        return clock.now() >= self.retry_until

    def assume(self, subject: str, why: str) -> None:
        """Record that a URL or a name is taken to lead to nothing."""
        self.assumptions.append(Assumption(subject, why))

    def record_not_found(self, url: str) -> None:
        """Drop the assumptions about a URL, which has had a real 404."""
        self.assumptions[:] = [
            assumption
            for assumption in self.assumptions
            if assumption.subject != url
        ]

    def deleted(self, url: str) -> None:
        """Record that a service has accepted the DELETE of a URL.

        If that was the resource's own object, the names that could not be
        looked up did not matter, and the assumptions about them are dropped.
        """
        if self.resource and url.endswith(f'/{self.resource.resource_id}'):
            self.assumptions[:] = [
                assumption
                for assumption in self.assumptions
                if '://' in assumption.subject  # a URL, and not a name
            ]

    def report_wait(self, reason: str, seconds: float | None = None) -> None:
        """Show the reason for a long wait as an event, once for each reason.

        ``seconds`` is the length of the wait so far. By default the wait is
        taken to have begun with the action.
        """
        if self._enclosing:
            self._enclosing.report_wait(reason, seconds)
            return
        log = self.wait_log
        if seconds is None:
            seconds = clock.now() - log.started
        if seconds < QUIET_SECONDS:
            return
        log.explained_at = clock.now()
        if reason not in log.reasons:
            log.reasons.add(reason)
            self.report(f'Waiting: {reason}')

    def report(self, message: str) -> None:
        """Log a message, and make it an event of the resource, if any."""
        resource = self.resource
        LOG.warning('%s (%s)', message, resource or 'no resource')
        if resource is not None:
            resource._add_event(resource.action, resource.IN_PROGRESS, message)


class _Thread(threading.local):
    """A thread's context, and the callbacks that the guards have given it.

    The callbacks are kept beside the context because they outlast it: a guard
    sets them for a whole RPC message, in which several actions may run.
    """

    def __init__(self) -> None:
        self.context: ActionContext | None = None
        self.enclosing: ActionContext | None = None
        self.operation = Operation()
        self.cancel_checks: tuple[Callable[[], None], ...] = ()
        self.fence: Fence | None = None
        self.release_worker: ReleaseWorker = contextlib.nullcontext


_thread = _Thread()


@contextlib.contextmanager
def replaced(target: object, **values: object) -> Iterator[None]:
    """Give an object's attributes other values for the length of a block."""
    before = {name: getattr(target, name) for name in values}
    vars(target).update(values)
    try:
        yield
    finally:
        vars(target).update(before)


def current() -> ActionContext:
    """Return the thread's context, or an empty one outside any action."""
    return _thread.context or ActionContext()


def entered(context: ActionContext) -> AbstractContextManager[None]:
    """Make a context the thread's own for the length of a block."""
    return replaced(_thread, context=context)


def reporting_to(context: ActionContext) -> AbstractContextManager[None]:
    """Report in a context the waits that a block meets outside any handler."""
    return replaced(_thread, enclosing=context)


def working_for(operation: Operation) -> AbstractContextManager[None]:
    """Name a block's operation, for the rescues that are for no resource."""
    return replaced(_thread, operation=operation)


def operation() -> Operation:
    """Return the operation that ``working_for`` has named, or an empty one."""
    return _thread.operation


@contextlib.contextmanager
def overriding(**values: object) -> Iterator[None]:
    """Change fields of the thread's context for the length of a block."""
    context = current()
    with entered(context), replaced(context, **values):
        yield


def assuming_nothing() -> AbstractContextManager[None]:
    """Keep the session from making up a 404 for the calls in a block."""
    return replaced(current(), assumes=False)


def without_blind_resend() -> AbstractContextManager[None]:
    """Keep the session from sending an unsafe request again in a block.

    If the reply to such a request is lost, the session raises OutcomeUnknown,
    and the caller looks for the request's effect itself.
    """
    return replaced(current(), forbids_blind_resend=True)


def briefly_retrying(seconds: float) -> AbstractContextManager[None]:
    """Limit a block's retries to some seconds, and make up no 404 in it."""
    until = min(current().retry_until, clock.now() + seconds)
    return overriding(assumes=False, retry_until=until)


def without_retries() -> AbstractContextManager[None]:
    """Try each call in a block only once, and make up no 404."""
    return briefly_retrying(-math.inf)


@contextlib.contextmanager
def assumptions_made() -> Iterator[Callable[[], list[Assumption]]]:
    """Track the 404s that the session makes up inside a block.

    The block gets a function that lists them, and can so tell them from real
    404s.
    """
    assumptions = current().assumptions
    before = list(assumptions)

    def made_in_block() -> list[Assumption]:
        # A new assumption can be equal to an old one, so compare identities.
        return [
            assumption
            for assumption in assumptions
            if not any(assumption is old for old in before)
        ]

    yield made_in_block


def withdraw(assumptions: list[Assumption]) -> None:
    """Drop assumptions from the thread's context, so that none is recorded.

    This is for a made-up 404 that was not about an object, but about a list or
    a version document, for example.
    """
    for assumption in assumptions:
        current().assumptions.remove(assumption)


def interruptible(check: Callable[[], None]) -> AbstractContextManager[None]:
    """Have each sleep in a block call ``check``, which raises to end it."""
    return replaced(_thread, cancel_checks=(*_thread.cancel_checks, check))


def check_cancel() -> None:
    """Raise if the thread's work has been cancelled or has timed out."""
    try:
        for check in _thread.cancel_checks:
            check()
    except BaseException:
        current().interruptions += 1
        raise


def fenced_by(fence: Fence | None) -> AbstractContextManager[None]:
    """Have ``check_fence`` call ``fence`` for the length of a block.

    The session calls ``check_fence`` before and after each try of a request.
    """
    return replaced(_thread, fence=fence)


def check_fence(risky: bool = False) -> None:
    """Raise if another engine has taken the thread's resource over.

    ``risky`` says that a request which must not be sent twice comes next.
    """
    if _thread.fence:
        _thread.fence(risky)


def waiting_with(release: ReleaseWorker) -> AbstractContextManager[None]:
    """Have each long wait in a block free its worker slot with ``release``.

    ``release`` raises ServiceUnreachable if too many threads are waiting.
    """
    return replaced(_thread, release_worker=release)


def worker_release() -> ReleaseWorker:
    """Return the function that frees this thread's worker slot."""
    return _thread.release_worker
