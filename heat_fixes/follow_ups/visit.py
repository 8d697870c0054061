"""One visit to a stack's follow-ups: look at all, judge all, then delete."""

from __future__ import annotations

import contextlib
import time
from typing import Any

import oslo_messaging
from heat.common import exception
from heat.engine import stack as stacks

from heat_fixes.follow_ups import (
    judge,
    late_copies,
    notices,
    record,
    store,
    taken_back,
)
from heat_fixes.follow_ups.batch import Batch, Overtaken
from heat_fixes.kinds import cinder, markers, nova, octavia
from heat_fixes.kinds.kind import (
    ApiObject,
    clock_offset,
    is_deleted,
    is_deleting,
    unwrap,
)
from heat_fixes.text import sanitize


def run(engine: Any, batch: Batch) -> bool:
    """Return whether a delete is under way, so that more will soon show."""
    is_deleting = False
    with contextlib.suppress(Overtaken):
        for key in batch.having(record.SEARCH):
            with batch.asking(key):
                _search(batch, key)
        for key in batch.having(*record.ABOUT_ONE_OBJECT):
            with batch.asking(key):
                _look(engine, batch, key)
        related = judge.judge_all(batch)
        for key in batch.having(record.DELETE):
            is_judged = batch.unjudged.isdisjoint([key, *related[key]])
            if is_judged and key in batch.objects:
                with batch.asking(key):
                    is_deleting |= _delete(batch, key, related[key])
        for key in batch.having(record.SEARCH, *record.ABOUT_ONE_OBJECT):
            if key not in batch.unjudged:
                batch.rest(key)
    return is_deleting


def _search(batch: Batch, key: str) -> None:
    batch.skip_if_down(key)
    searched, found = late_copies.search(
        batch.api, batch.records[key], batch.templates()
    )
    for each in found:  # first, so that a death in between loses none
        if store.get(each.id) is None:
            store.put(each)
            notices.announce(each)
            batch.records[each.id] = each
    if searched != batch.records[key]:
        batch.write(searched)


def _look(engine: Any, batch: Batch, key: str) -> None:
    batch.skip_if_down(key)
    each, plan = batch.records[key], batch.plan(key)
    if plan.goal in record.ABOUT_A_RESOURCE and not batch.is_held(key):
        batch.end(each.closed('The stack no longer has it'))
        return
    reply = batch.api.request('GET', plan.kind, each.object_id)
    if reply.status_code != 404:
        reply.raise_for_status()
    if reply.ok and not is_deleted(shown := unwrap(reply.json())):
        batch.objects[key] = shown
        batch.offsets[plan.service] = clock_offset(reply)
        batch.records[key] = each = each.following(was_seen=True)
        is_old = time.time() > plan.began + record.REQUEST_SECONDS
        if plan.goal == record.VERIFY and is_old:
            batch.end(each.closed('It has stayed'))
        elif plan.goal == record.UNMARK:
            _unmark(batch, key, shown)
    elif not (plan.was_seen or set(plan.sight) <= set(batch.context.roles)):
        why = 'It is not visible with fewer roles than the caller had'
        batch.end(each.given_up(why))
    elif plan.goal == record.VERIFY:
        _mark_unhealthy(engine, batch, key)
    else:
        batch.end(each.closed('It has gone'))


def _unmark(batch: Batch, key: str, shown: ApiObject) -> None:
    """Unless an update or the user has changed that field since."""
    plan = batch.plan(key)
    kind = plan.kind
    if markers.matches(shown, {kind.marker: plan.request['marker']}):
        given = plan.request['given']
        markers.remove(batch.api, kind, shown['id'], given, keeps_port=True)
    else:
        batch.end(batch.records[key].closed('Its marker has gone'))


def _mark_unhealthy(engine: Any, batch: Batch, key: str) -> None:
    """The service has undone a create that Heat has called complete."""
    each = batch.records[key]
    home = stacks.Stack.load(
        batch.admin, batch.plan(key).home_id, load_template=False
    )
    why = (
        f'{notices.subject(each.leftover)} has vanished. It was found after '
        'a lost reply, and its service may have undone it. Update the '
        'stack to make it again'
    )
    try:
        # By its ID, since the name may lead to a replacement by now.
        engine.resource_mark_unhealthy(
            batch.context,
            dict(home.identifier()),
            each.object_id,
            True,
            why,
        )
    except oslo_messaging.ExpectedException as error:
        if isinstance(error.exc_info[1], exception.ActionInProgress):
            return  # until the next look
    ended = each.closed('It has vanished, and the stack is unhealthy')
    batch.write(ended)
    notices.report_outcome(ended)


def _delete(batch: Batch, key: str, related: set[str]) -> bool:
    """Return whether the object is now on its way."""
    batch.skip_if_down(key)
    plan, shown = batch.plan(key), batch.objects[key]
    if is_deleting(shown) and shown.get('status') != 'SOFT_DELETED':
        return True
    is_detach = plan.kind.key == nova.ATTACHMENT.key
    if is_detach and not _may_detach(batch, key):
        return False
    for other in related:
        if other in batch.objects:
            digest = taken_back.digest(batch.objects[other])
            batch.note(other, disturbed_at=time.time(), digest=digest)
    batch.note(key, is_detach_sent=is_detach)
    # Every descendant has just been judged to be the stack's to delete.
    is_balancer = plan.kind.key == octavia.BALANCER.key
    query = {'cascade': 'true'} if is_balancer else {}
    reply = batch.api.delete(plan.kind, shown, **query)
    if reply.status_code >= 500:
        reply.raise_for_status()
    if not reply.ok and reply.status_code != 404:
        outcome = f'Its delete was refused: {sanitize(reply.text, 150)}'
        refused = batch.records[key].following(is_detach_sent=False)
        batch.write(refused._replace(outcome=outcome))
    return reply.ok


def _may_detach(batch: Batch, key: str) -> bool:
    """Nova's detach is not idempotent, so one is sent at most."""
    volume = batch.api.get(cinder.VOLUME, batch.records[key].object_id)
    is_at_rest = volume is not None and volume['status'] == 'in-use'
    return is_at_rest and not batch.plan(key).is_detach_sent
