"""Holds the state of one visit to a stack's follow-ups.

Every write of a batch is a compare-and-swap. If another engine, a cancel or a
dismissal has written the record since the batch read it, the write raises
``Overtaken`` and the visit ends. A visit writes a record just before it sends
the object's delete, so it never deletes on the strength of an outdated record.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator

import requests
from heat.common import exception
from heat.common.context import RequestContext, get_admin_context
from heat.engine.stack import Stack

from heat_fixes import action_context, clock, errors, rescues
from heat_fixes.action_context import ActionContext
from heat_fixes.clients.cloud import for_context
from heat_fixes.clients.http import classify
from heat_fixes.clients.recovery import proof
from heat_fixes.follow_ups import notices, store
from heat_fixes.follow_ups.record import (
    CLOSED,
    KEEP,
    SEARCH,
    VERIFY,
    FollowUp,
    Record,
)
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.text import sanitize

# How long all the calls of one ``single_try`` block may take.
_SINGLE_TRY_SECONDS = 60
# The bounds of the pause between two looks at a follow-up. The shortest pause
# is the interval between rounds.
_SHORTEST_PAUSE_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 3600
# The longest pause while a service does not answer, and for the goals SEARCH
# and VERIFY, which last only an hour.
_LONGEST_URGENT_PAUSE_SECONDS = 60
# The errors of a call that gave no usable answer about an object.
_CALL_ERRORS = *proof.SEARCH_ERRORS, errors.OutcomeUnknown, errors.TokenExpired


@contextlib.contextmanager
def single_try() -> Iterator[None]:
    """Send each request of a block only once, and allow a minute for all.

    A round serves all stacks in turn, so it must not wait out an outage. A
    later round is the retry.
    """
    context = ActionContext()
    context.reply_by = clock.now() + _SINGLE_TRY_SECONDS
    with action_context.entered(context), action_context.without_retries():
        yield


class ServiceHealth:
    """The types of the services that are up and down in one round.

    A service that fails before it has answered for any follow-up is down, and
    the round skips its other follow-ups. A service that has answered stays up,
    so that one broken object does not keep the others from being tried.
    """

    def __init__(self) -> None:
        self.up: set[str] = set()
        self.down: set[str] = set()


class Overtaken(Exception):
    """Another engine, a cancel or a dismissal has written a record first."""


class _Skipped(Exception):
    """A follow-up is not tried, because its service is down in this round."""


class Batch:
    """The follow-ups of one top-level stack, and what a visit has seen.

    ``context`` has the rights with which the services are called. ``records``
    may not be empty, and each record must have a follow-up.
    """

    def __init__(
        self,
        context: RequestContext,
        records: Iterable[Record],
        services: ServiceHealth,
    ) -> None:
        self.context = context
        # The latest state of each record, by the record's ID.
        self.records = {record.id: record for record in records}
        leftover = next(iter(self.records.values())).leftover
        self.root_id = leftover.stack_id
        self.cloud = for_context(context, leftover.project)
        # This context reads Heat's database. It never calls a service.
        self.admin_context = get_admin_context()
        # The objects that this visit has found to exist, by record ID.
        self.objects: dict[str, ApiObject] = {}
        # By how many seconds each service's clock is ahead, by service type.
        self.clock_offsets: dict[str, float] = {}
        # The IDs of the records for which a call has failed or been skipped.
        # Neither their objects nor related objects may be deleted.
        self.unanswered: set[str] = set()
        self._project_id = leftover.project
        self._services = services
        self._templates: str | None = None

    def follow_up(self, record_id: str) -> FollowUp:
        """Return the follow-up of one of the batch's records."""
        follow_up = self.records[record_id].follow_up
        assert follow_up
        return follow_up

    def ids_with_goal(self, *goals: str) -> list[str]:
        """Return the IDs of the unclosed records that have one of some goals.

        The record that most recently got no answer comes last. If that record
        came first, its failure would mark the service as down in every round.
        """
        record_ids = [
            record_id
            for record_id, record in self.records.items()
            if record.goal in goals and record.state != CLOSED
        ]
        return sorted(
            record_ids,
            key=lambda record_id: self.follow_up(record_id).unanswered_at,
        )

    def write(self, record: Record) -> None:
        """Store a changed record, or raise ``Overtaken``."""
        stored = store.change(record)
        if stored is None:
            raise Overtaken
        was_closed = self.records[stored.id].state == CLOSED
        self.records[stored.id] = stored
        if stored.is_listed and stored.state == CLOSED and not was_closed:
            rescues.record(
                rescues.FOLLOW_UP,
                f'{notices.subject(stored.leftover)}. {stored.outcome}',
                action_context.Operation(
                    self.root_id, self.context.request_id
                ),
            )

    def update(self, record_id: str, **changes: object) -> None:
        """Store changes to a follow-up's fields, or raise ``Overtaken``."""
        self.write(self.records[record_id].with_follow_up(**changes))

    def conclude(self, record: Record) -> None:
        """Store a record with its outcome, and report that if it is listed."""
        self.write(record)
        if record.is_listed:
            notices.report_outcome(record)

    def keep(self, record_id: str, why: str) -> None:
        """Give up the delete of an object for good, and tell the tenant why.

        ``why`` completes the sentence "It is kept, because ...".
        """
        kept = self.records[record_id].with_follow_up(goal=KEEP)
        outcome = f'It is kept, because {why}'
        self.conclude(kept._replace(outcome=outcome, is_listed=True))

    def schedule_next_look(self, record_id: str) -> None:
        """Store when to look again at a follow-up whose service has answered.

        The longer the service has been answering, the longer is the pause.
        """
        follow_up, now = self.follow_up(record_id), time.time()
        answered_since = follow_up.answered_since or now
        if follow_up.goal in (SEARCH, VERIFY):
            longest = _LONGEST_URGENT_PAUSE_SECONDS
        else:
            longest = _LONGEST_PAUSE_SECONDS
        due = now + _pause(now - answered_since, longest)
        self.update(record_id, answered_since=answered_since, due=due)

    @contextlib.contextmanager
    def calls_for(self, record_id: str) -> Iterator[None]:
        """Run a block that calls the services for one follow-up.

        Each request is sent once. If a call fails, the error ends the block
        but does not propagate, and the record joins ``unanswered``. The
        follow-up is tried again later, unless its service has refused it.
        """
        follow_up = self.follow_up(record_id)
        try:
            with single_try():
                yield
            self._services.up.add(follow_up.service)
        except _Skipped:
            self.unanswered.add(record_id)
        except _CALL_ERRORS as error:
            self.unanswered.add(record_id)
            if _is_refusal(error):
                self._give_up_refused(record_id, error)
            else:
                self._schedule_retry(record_id, follow_up)

    def _give_up_refused(self, record_id: str, error: Exception) -> None:
        """Keep an object that cannot be judged, since it may not be read."""
        why = f'Its service refuses to show it: {sanitize(error)}'
        given_up = self.records[record_id].given_up(why)
        self.conclude(given_up.with_follow_up(goal=KEEP))

    def _schedule_retry(self, record_id: str, follow_up: FollowUp) -> None:
        """Note that a service has not answered, and when to ask it again."""
        if follow_up.service not in self._services.up:
            self._services.down.add(follow_up.service)
        now = time.time()
        pause = _pause(now - follow_up.began, _LONGEST_URGENT_PAUSE_SECONDS)
        self.update(
            record_id, unanswered_at=now, answered_since=None, due=now + pause
        )

    def skip_if_down(self, record_id: str) -> None:
        """Leave the ``calls_for`` block if the follow-up's service is down."""
        if self.follow_up(record_id).service in self._services.down:
            raise _Skipped

    def is_held(self, record_id: str) -> bool:
        """Return whether a resource of any stack holds a record's object."""
        object_id = self.records[record_id].object_id
        return proof.is_held(self.admin_context, object_id)

    def templates(self) -> str:
        """Return the text of the templates that may name one of the objects.

        These are the templates of the batch's own stack and of the project's
        stacks in progress, with their parameters and files. A stack in
        progress may be about to use an object that no resource holds yet.
        """
        if self._templates is None:
            texts = []
            for stack_id in {
                self.root_id,
                *store.in_progress_in_project(self._project_id),
            }:
                # A deleted stack's template protects nothing.
                with contextlib.suppress(exception.NotFound):
                    stack = Stack.load(
                        self.admin_context, stack_id, show_deleted=False
                    )
                    texts.append(proof.template_text(stack))
            self._templates = ''.join(texts)
        return self._templates


def _pause(elapsed: float, longest: float) -> float:
    """Return a fifth of the elapsed seconds, within the bounds of a pause."""
    return min(max(elapsed / 5, _SHORTEST_PAUSE_SECONDS), longest)


def _is_refusal(error: Exception) -> bool:
    """Return whether an error is a 400 or 403 from the service itself.

    The same status from a gateway says nothing about the object, and may pass.
    """
    if not isinstance(error, requests.HTTPError) or error.response is None:
        return False
    is_refused = error.response.status_code in (400, 403)
    return is_refused and classify.is_from_service(error.response)
