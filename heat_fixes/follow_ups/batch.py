"""A stack's follow-ups during one visit: what is stored, and what was seen.

A follow-up is written before its delete is sent, and a write fails if another
has come first. So two engines never both act, and a cancel always wins.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Iterable, Iterator
from typing import Any

import requests
from heat.common import context as contexts
from heat.common import exception
from heat.engine import stack as stacks

from heat_fixes import action_context, clock, errors
from heat_fixes.action_context import ActionContext
from heat_fixes.clients import cloud
from heat_fixes.clients.http import classify
from heat_fixes.clients.recovery import proof
from heat_fixes.follow_ups import notices, record, store
from heat_fixes.follow_ups.record import FollowUp, Record
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.text import sanitize

_REPLY_SECONDS = 60
_SHORTEST_PAUSE, _LONGEST_PAUSE = 10, 3600
_URGENT_PAUSE = 60  # the longest for a service that is away, or a search
_UNANSWERED = *proof.SEARCH_ERRORS, errors.OutcomeUnknown, errors.TokenExpired


@contextlib.contextmanager
def single_try() -> Iterator[None]:
    """Try each call of a block once, and all within a minute."""
    scope = ActionContext()
    scope.reply_by = clock.now() + _REPLY_SECONDS
    with action_context.entered(scope), action_context.without_retries():
        yield


class ServiceHealth:
    """Which services have answered in one round, and which have not.

    A service that fails its first request is asked nothing more in that round.
    """

    def __init__(self) -> None:
        self.up: set[str] = set()
        self.down: set[str] = set()


class Overtaken(Exception):
    """Another engine, a cancel or a dismissal has written a follow-up."""


class _Skipped(Exception):
    """A follow-up's service has not answered another's request."""


class Batch:
    """Each follow-up is known by its record's ID, which is called its key."""

    def __init__(
        self, context: Any, records: Iterable[Record], services: ServiceHealth
    ) -> None:
        self.context, self._services = context, services
        self.records = {each.id: each for each in records}
        leftover = next(iter(self.records.values())).leftover
        self.root_id = leftover.stack_id
        self.api = cloud.for_context(context, leftover.project)
        self.admin = contexts.get_admin_context()  # only for the database
        self.templates = functools.cache(
            functools.partial(_templates, self.admin, leftover)
        )
        self.objects: dict[
            str, ApiObject
        ] = {}  # each object that has been read
        self.offsets: dict[str, float] = {}  # of each service's clock
        self.unjudged: set[str] = set()  # a call about these got no answer

    def plan(self, key: str) -> FollowUp:
        follow_up = self.records[key].follow_up
        assert follow_up
        return follow_up

    def having(self, *goals: str) -> list[str]:
        """Those that have not ended. One that met no answer comes last."""
        keys = [
            key
            for key, each in self.records.items()
            if each.goal in goals and each.state != record.CLOSED
        ]
        return sorted(keys, key=lambda key: self.plan(key).unanswered_at)

    def write(self, changed: Record) -> None:
        if (stored := store.change(changed)) is None:
            raise Overtaken
        self.records[stored.id] = stored

    def note(self, key: str, **changes: Any) -> None:
        self.write(self.records[key].following(**changes))

    def end(self, ended: Record) -> None:
        self.write(ended)
        if ended.is_listed:
            notices.report_outcome(ended)

    def keep(self, key: str, why: str) -> None:
        kept = self.records[key].following(goal=record.KEEP)
        outcome = f'It is kept, because {why}'
        self.end(kept._replace(outcome=outcome, is_listed=True))

    def rest(self, key: str) -> None:
        """Look again after a fifth of the time that it has been watched."""
        plan, now = self.plan(key), time.time()
        since = plan.answered_since or now
        is_urgent = plan.goal in (record.SEARCH, record.VERIFY)
        longest = _URGENT_PAUSE if is_urgent else _LONGEST_PAUSE
        due = now + _pause(now - since, longest)
        self.note(key, answered_since=since, due=due)

    @contextlib.contextmanager
    def asking(self, key: str) -> Iterator[None]:
        """Make the calls about one follow-up, and note how they went."""
        plan = self.plan(key)
        try:
            with single_try():
                yield
            self._services.up.add(plan.service)
        except _Skipped:
            self.unjudged.add(key)
        except _UNANSWERED as error:
            self.unjudged.add(key)
            if _is_refusal(error):
                why = f'Its service refuses to show it: {sanitize(error)}'
                refused = self.records[key].given_up(why)
                self.end(refused.following(goal=record.KEEP))
                return
            if plan.service not in self._services.up:
                self._services.down.add(plan.service)
            now = time.time()
            due = now + _pause(now - plan.began, _URGENT_PAUSE)
            self.note(key, unanswered_at=now, answered_since=None, due=due)

    def skip_if_down(self, key: str) -> None:
        if self.plan(key).service in self._services.down:
            raise _Skipped

    def is_held(self, key: str) -> bool:
        return proof.is_held(self.admin, self.records[key].object_id)


def _pause(age: float, longest: float) -> float:
    return min(max(age / 5, _SHORTEST_PAUSE), longest)


def _is_refusal(error: Exception) -> bool:
    """Whether the service itself has refused, and not a gateway."""
    reply = error.response if isinstance(error, requests.HTTPError) else None
    return (
        reply is not None
        and reply.status_code in (400, 403)
        and classify.is_from_service(reply)
    )


def _templates(admin: Any, leftover: record.Leftover) -> str:
    """As text, a stack's template and those that its project is applying."""
    texts = []
    for stack_id in {leftover.stack_id, *store.busy_in(leftover.project)}:
        with contextlib.suppress(exception.NotFound):  # it has been deleted
            home = stacks.Stack.load(admin, stack_id, show_deleted=False)
            texts.append(proof.template_text(home))
    return ''.join(texts)
