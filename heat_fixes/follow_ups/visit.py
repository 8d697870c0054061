"""One look at all of a stack's follow-ups, with one caller's rights.

All are judged before any is deleted, since each delete changes the others.
Each is written before its delete is sent, and a write fails if another has
come first. So two engines never both act, and a cancel always wins.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import time
from collections.abc import Iterable, Iterator
from typing import Any

import oslo_messaging
import requests
from heat.common import context as contexts
from heat.common import exception
from heat.engine import stack as stacks

from heat_fixes import errors
from heat_fixes.clients import cloud, operation, proof, replies
from heat_fixes.diagnosis import sanitize
from heat_fixes.follow_ups import late_copies, news, record, store, taken_back
from heat_fixes.follow_ups.record import FollowUp, Record
from heat_fixes.kinds import cinder, nova, octavia
from heat_fixes.kinds.kind import (
    Shown,
    clock_offset,
    ids_in,
    is_deleted,
    is_going,
    unwrap,
)

_REPLY_SECONDS = 60
_SHORTEST_PAUSE, _LONGEST_PAUSE = 10, 3600
_URGENT_PAUSE = 60  # the longest for a service that is away, or a search
_UNANSWERED = *proof.SEARCH_ERRORS, errors.OutcomeUnknown, errors.TokenExpired


@contextlib.contextmanager
def briefly() -> Iterator[None]:
    """Try each call of a block once, and all within a minute."""
    scope = operation.Scope()
    scope.reply_by = operation.now() + _REPLY_SECONDS
    with operation.running(scope), operation.without_retries():
        yield


class Services:
    """Which services have answered in one round, and which have not.

    A service that fails its first request is asked nothing more in that round.
    """

    def __init__(self) -> None:
        self.up: set[str] = set()
        self.down: set[str] = set()


class _Overtaken(Exception):
    """Another engine, a cancel or a dismissal has written a follow-up."""


class _Skipped(Exception):
    """A follow-up's service has not answered another's request."""


class Visit:
    def __init__(
        self,
        engine: Any,
        context: Any,
        records: Iterable[Record],
        services: Services,
    ) -> None:
        self._engine, self._context = engine, context
        self._services = services
        self._records = {each.id: each for each in records}
        leftover = next(iter(self._records.values())).leftover
        self._api = cloud.for_context(context, leftover.project)
        self._admin = contexts.get_admin_context()  # only for the database
        self._templates = functools.cache(
            functools.partial(_templates, self._admin, leftover)
        )
        self._shown: dict[str, Shown] = {}  # by follow-up
        self._related: dict[str, set[str]] = {}
        self._offsets: dict[str, float] = {}  # of each service's clock
        self._unjudged: set[str] = set()
        self.is_deleting = False  # so another look will soon show more

    def run(self) -> None:
        with contextlib.suppress(_Overtaken):
            for key in self._having(record.SEARCH):
                with self._asking(key):
                    self._search(key)
            for key in self._having(*record.ABOUT_ONE_OBJECT):
                with self._asking(key):
                    self._look(key)
            self._judge_all()
            for key in self._having(record.DELETE):
                is_judged = self._unjudged.isdisjoint(
                    [key, *self._related[key]]
                )
                if is_judged and key in self._shown:
                    with self._asking(key):
                        self._delete(key)
            for key in self._having(record.SEARCH, *record.ABOUT_ONE_OBJECT):
                if key not in self._unjudged:
                    self._rest(key)

    # The follow-ups, as they are stored.

    def _plan(self, key: str) -> FollowUp:
        follow_up = self._records[key].follow_up
        assert follow_up
        return follow_up

    def _having(self, *goals: str) -> list[str]:
        """Those that have not ended. One that met no answer comes last."""
        keys = [
            key
            for key, each in self._records.items()
            if each.goal in goals and each.state != record.CLOSED
        ]
        return sorted(keys, key=lambda key: self._plan(key).unanswered_at)

    def _store(self, changed: Record) -> None:
        if (stored := store.change(changed)) is None:
            raise _Overtaken
        self._records[stored.id] = stored

    def _note(self, key: str, **changes: Any) -> None:
        self._store(self._records[key].following(**changes))

    def _end(self, ended: Record) -> None:
        self._store(ended)
        if ended.is_listed:
            news.report_outcome(ended)

    def _keep(self, key: str, why: str) -> None:
        kept = self._records[key].following(goal=record.KEEP)
        outcome = f'It is kept, because {why}'
        self._end(kept._replace(outcome=outcome, is_listed=True))

    def _rest(self, key: str) -> None:
        """Look again after a fifth of the time that it has been watched."""
        plan, now = self._plan(key), time.time()
        since = plan.answered_since or now
        is_urgent = plan.goal in (record.SEARCH, record.VERIFY)
        longest = _URGENT_PAUSE if is_urgent else _LONGEST_PAUSE
        due = now + _pause(now - since, longest)
        self._note(key, answered_since=since, due=due)

    @contextlib.contextmanager
    def _asking(self, key: str) -> Iterator[None]:
        """Make the calls about one follow-up, and note how they went."""
        plan = self._plan(key)
        try:
            with briefly():
                yield
            self._services.up.add(plan.service)
        except _Skipped:
            self._unjudged.add(key)
        except _UNANSWERED as error:
            self._unjudged.add(key)
            if _is_refusal(error):
                why = f'Its service refuses to show it: {sanitize(error)}'
                refused = self._records[key].given_up(why)
                self._end(refused.following(goal=record.KEEP))
                return
            if plan.service not in self._services.up:
                self._services.down.add(plan.service)
            now = time.time()
            due = now + _pause(now - plan.began, _URGENT_PAUSE)
            self._note(key, unanswered_at=now, answered_since=None, due=due)

    def _skip_if_down(self, key: str) -> None:
        if self._plan(key).service in self._services.down:
            raise _Skipped

    # Looking.

    def _search(self, key: str) -> None:
        self._skip_if_down(key)
        searched, found = late_copies.search(
            self._api, self._records[key], self._templates()
        )
        for each in found:  # first, so that a death in between loses none
            if store.get(each.id) is None:
                store.put(each)
                news.announce(each)
                self._records[each.id] = each
        if searched != self._records[key]:
            self._store(searched)

    def _look(self, key: str) -> None:
        self._skip_if_down(key)
        each, plan = self._records[key], self._plan(key)
        if plan.goal == record.VERIFY and not self._is_held(key):
            self._end(each.closed('The stack no longer has it'))
            return
        reply = self._api.request('GET', plan.kind, each.object_id)
        if reply.status_code != 404:
            reply.raise_for_status()
        if reply.ok and not is_deleted(shown := unwrap(reply.json())):
            self._shown[key] = shown
            self._offsets[plan.service] = clock_offset(reply)
            self._records[key] = each = each.following(was_seen=True)
            is_old = time.time() > plan.began + record.REQUEST_SECONDS
            if plan.goal == record.VERIFY and is_old:
                self._end(each.closed('It has stayed'))
        elif not (
            plan.was_seen or set(plan.sight) <= set(self._context.roles)
        ):
            why = 'It is not visible with fewer roles than the caller had'
            self._end(each.given_up(why))
        elif plan.goal == record.VERIFY:
            self._mark_unhealthy(key)
        else:
            self._end(each.closed('It has gone'))

    def _is_held(self, key: str) -> bool:
        return proof.is_held(self._admin, self._records[key].object_id)

    def _mark_unhealthy(self, key: str) -> None:
        """The service has undone a create that Heat has called complete."""
        each = self._records[key]
        home = stacks.Stack.load(
            self._admin, self._plan(key).home_id, load_template=False
        )
        why = (
            f'{news.subject(each.leftover)} has vanished. It was found after '
            'a lost reply, and its service may have undone it. Update the '
            'stack to make it again'
        )
        try:
            # By its ID, since the name may lead to a replacement by now.
            self._engine.resource_mark_unhealthy(
                self._context,
                dict(home.identifier()),
                each.object_id,
                True,
                why,
            )
        except oslo_messaging.ExpectedException as error:
            if isinstance(error.exc_info[1], exception.ActionInProgress):
                return  # until the next look
        ended = each.closed('It has vanished, and the stack is unhealthy')
        self._store(ended)
        news.report_outcome(ended)

    # Judging.

    def _judge_all(self) -> None:
        """Keeping one keeps those related to it, and may put others in use."""
        self._related = self._relations()
        while True:
            kept = self._having(record.KEEP)
            while kept:
                for key in self._related[kept.pop()]:
                    if self._plan(key).goal == record.DELETE:
                        self._keep(key, 'it belongs with one that is kept')
                        kept.append(key)
            going, own = self._having(record.DELETE), self._own()
            for key in going:
                if key in self._shown and key not in self._unjudged:
                    with self._asking(key):
                        if why := self._why_keep(key, own):
                            self._keep(key, why)
            if going == self._having(record.DELETE):
                return

    def _relations(self) -> dict[str, set[str]]:
        """Two follow-ups are related if either names the other's object."""
        keys = self._having(record.DELETE, record.KEEP)
        by_object = collections.defaultdict(set)
        for key in keys:
            by_object[self._records[key].object_id].add(key)
        related = collections.defaultdict(set)
        for key in keys:
            plan = self._plan(key)
            for each in ids_in(
                [plan.path, plan.related, self._shown.get(key)]
            ):
                for other in by_object[each] - {key}:
                    related[key].add(other)
                    related[other].add(key)
        return related

    def _why_keep(self, key: str, own: dict[str, set[str]]) -> str | None:
        plan, shown = self._plan(key), self._shown[key]
        kind, object_id = plan.kind, self._records[key].object_id
        offset = self._offsets[plan.service]
        if is_going(shown) and shown.get('status') != 'SOFT_DELETED':
            return None
        if kind.key == nova.ATTACHMENT.key:
            since = plan.began + offset
            return taken_back.acted_on(self._api, shown['serverId'], since)
        if self._is_held(key) or object_id in self._templates():
            return 'a stack has it, or names it'
        if plan.digest and plan.digest != taken_back.digest(shown):
            return 'it has been changed'
        if plan.is_copy:
            return taken_back.copy_used(self._api, kind, shown, plan.related)
        users = own[''] | own[object_id] if object_id in own else own['']
        return taken_back.used(self._api, plan, shown, offset, users)

    def _own(self) -> dict[str, set[str]]:
        """The attachments and children that the stack may delete, by ID.

        Those under '' count for any object, and the others for one volume.
        """
        own: dict[str, set[str]] = {'': set()}
        for key in self._having(record.DELETE, record.CONFIRM):
            plan, object_id = self._plan(key), self._records[key].object_id
            if plan.goal == record.CONFIRM and not plan.parent_id:
                continue  # no one has set out to delete it
            if plan.kind.key == nova.ATTACHMENT.key:
                own.setdefault(object_id, set()).update(ids_in(plan.path))
            else:
                own[''].add(object_id)
        return own

    # Deleting.

    def _delete(self, key: str) -> None:
        self._skip_if_down(key)
        plan, shown = self._plan(key), self._shown[key]
        if is_going(shown) and shown.get('status') != 'SOFT_DELETED':
            self.is_deleting = True
            return
        is_detach = plan.kind.key == nova.ATTACHMENT.key
        if is_detach and not self._may_detach(key):
            return
        for other in self._related[key]:
            if other in self._shown:
                digest = taken_back.digest(self._shown[other])
                self._note(other, disturbed_at=time.time(), digest=digest)
        self._note(key, is_detach_sent=is_detach)
        # Every descendant has just been judged to be the stack's to delete.
        is_balancer = plan.kind.key == octavia.BALANCER.key
        query = {'cascade': 'true'} if is_balancer else {}
        reply = self._api.delete(plan.kind, shown, **query)
        if reply.status_code >= 500:
            reply.raise_for_status()
        if reply.ok:
            self.is_deleting = True
        elif reply.status_code != 404:
            outcome = f'Its delete was refused: {sanitize(reply.text, 150)}'
            refused = self._records[key].following(is_detach_sent=False)
            self._store(refused._replace(outcome=outcome))

    def _may_detach(self, key: str) -> bool:
        """Nova's detach is not idempotent, so one is sent at most."""
        volume = self._api.get(cinder.VOLUME, self._records[key].object_id)
        is_at_rest = volume is not None and volume['status'] == 'in-use'
        return is_at_rest and not self._plan(key).is_detach_sent


def _pause(age: float, longest: float) -> float:
    return min(max(age / 5, _SHORTEST_PAUSE), longest)


def _is_refusal(error: Exception) -> bool:
    """Whether the service itself has refused, and not a gateway."""
    reply = error.response if isinstance(error, requests.HTTPError) else None
    return (
        reply is not None
        and reply.status_code in (400, 403)
        and replies.is_from_service(reply)
    )


def _templates(admin: Any, leftover: record.Leftover) -> str:
    """As text, a stack's template and those that its project is applying."""
    texts = []
    for stack_id in {leftover.stack_id, *store.busy_in(leftover.project)}:
        with contextlib.suppress(exception.NotFound):  # it has been deleted
            home = stacks.Stack.load(admin, stack_id, show_deleted=False)
            texts.append(proof.template_text(home))
    return ''.join(texts)
