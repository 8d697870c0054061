"""Tries a stack's follow-ups once: reads all, judges all, and then deletes."""

from __future__ import annotations

import contextlib
import time
from typing import TYPE_CHECKING

import oslo_messaging
from heat.common import exception
from heat.engine.stack import Stack

from heat_fixes.follow_ups import (
    judge,
    late_copies,
    notices,
    store,
    taken_back,
)
from heat_fixes.follow_ups.batch import Batch, Overtaken
from heat_fixes.follow_ups.record import (
    ABOUT_A_RESOURCE,
    ABOUT_ONE_OBJECT,
    DELETE,
    REQUEST_SECONDS,
    SEARCH,
    UNMARK,
    VERIFY,
)
from heat_fixes.kinds import cinder, markers, nova, octavia
from heat_fixes.kinds.kind import ApiObject, clock_offset, is_deleted, unwrap
from heat_fixes.text import sanitize

if TYPE_CHECKING:
    from heat.engine.service import EngineService


def run(engine: EngineService, batch: Batch) -> bool:
    """Try each follow-up of a batch, and return whether a delete is under way.

    The visit ends early if someone else writes one of the batch's records,
    because the visit's judgement may then be out of date.
    """
    is_delete_under_way = False
    with contextlib.suppress(Overtaken):
        # Search first, so that a late copy is read and judged with the rest.
        for record_id in batch.ids_with_goal(SEARCH):
            with batch.calls_for(record_id):
                _search(batch, record_id)

        for record_id in batch.ids_with_goal(*ABOUT_ONE_OBJECT):
            with batch.calls_for(record_id):
                _look(engine, batch, record_id)

        related = judge.judge_all(batch)

        # A record that still has the goal DELETE was not kept by the judge.
        for record_id in batch.ids_with_goal(DELETE):
            if _was_judged(batch, record_id, related[record_id]):
                with batch.calls_for(record_id):
                    if _delete(batch, record_id, related[record_id]):
                        is_delete_under_way = True

        for record_id in batch.ids_with_goal(SEARCH, *ABOUT_ONE_OBJECT):
            if record_id not in batch.unanswered:
                batch.schedule_next_look(record_id)
    return is_delete_under_way


def _search(batch: Batch, record_id: str) -> None:
    """Search for a request's late copies, and add each one to the batch."""
    batch.skip_if_down(record_id)
    searched, new_records = late_copies.search(
        batch.cloud, batch.records[record_id], batch.templates()
    )
    # The finds are stored before the search notes them as seen. If the engine
    # dies in between, the next search finds them again.
    for record in new_records:
        # An existing record may have been kept or dismissed, and must stay so.
        if store.get(record.id) is None:
            store.put(record)
            notices.announce(record)
            batch.records[record.id] = record
    if searched != batch.records[record_id]:
        batch.write(searched)


def _look(engine: EngineService, batch: Batch, record_id: str) -> None:
    """Read a follow-up's object, and act on whether the object exists."""
    batch.skip_if_down(record_id)
    record, follow_up = batch.records[record_id], batch.follow_up(record_id)
    if follow_up.goal in ABOUT_A_RESOURCE and not batch.is_held(record_id):
        batch.conclude(record.closed('The stack no longer has it'))
        return
    response = batch.cloud.request('GET', follow_up.kind, record.object_id)
    if response.status_code == 404:
        _handle_missing(engine, batch, record_id)
        return
    response.raise_for_status()
    found = unwrap(response.json())
    if is_deleted(found):
        _handle_missing(engine, batch, record_id)
    else:
        batch.objects[record_id] = found
        batch.clock_offsets[follow_up.service] = clock_offset(response)
        _handle_existing(batch, record_id)


def _handle_existing(batch: Batch, record_id: str) -> None:
    """Note that an object exists, and pursue the goals VERIFY and UNMARK."""
    # The record's next write stores this change.
    record = batch.records[record_id].with_follow_up(was_seen=True)
    batch.records[record_id] = record
    follow_up = batch.follow_up(record_id)
    if follow_up.goal == VERIFY:
        # After this time, the service is no longer at work on the create.
        if time.time() > follow_up.began + REQUEST_SECONDS:
            batch.conclude(record.closed('It has stayed'))
    elif follow_up.goal == UNMARK:
        _unmark(batch, record_id, batch.objects[record_id])


def _handle_missing(
    engine: EngineService, batch: Batch, record_id: str
) -> None:
    """End a follow-up whose service says that the object does not exist.

    A 404 can also mean that the object is not visible. The answer is believed
    only if this visit has all the roles that the operation had, or if a
    follow-up has seen the object before.
    """
    record, follow_up = batch.records[record_id], batch.follow_up(record_id)
    is_believed = follow_up.was_seen or all(
        role in batch.context.roles for role in follow_up.sight
    )
    if not is_believed:
        why = 'It is not visible with fewer roles than the caller had'
        batch.conclude(record.given_up(why))
    elif follow_up.goal == VERIFY:
        _mark_unhealthy(engine, batch, record_id)
    else:
        batch.conclude(record.closed('It has gone'))


def _unmark(batch: Batch, record_id: str, found: ApiObject) -> None:
    """Send the removal of an object's marker, or close if the marker has gone.

    If an update or a user has overwritten the marked field, the new value is
    left alone. The reply is not checked, since the next look shows the result.
    """
    follow_up = batch.follow_up(record_id)
    kind = follow_up.kind
    if markers.matches(found, {kind.marker: follow_up.request['marker']}):
        given = follow_up.request['given']
        markers.remove(batch.cloud, kind, found['id'], given, keeps_port=True)
    else:
        batch.conclude(batch.records[record_id].closed('Its marker has gone'))


def _mark_unhealthy(
    engine: EngineService, batch: Batch, record_id: str
) -> None:
    """Mark a resource unhealthy, because its service has undone its create.

    Heat has called the create complete. The mark makes the stack's next update
    replace the resource.
    """
    record = batch.records[record_id]
    stack_id = batch.follow_up(record_id).home_id
    stack = Stack.load(batch.admin_context, stack_id, load_template=False)
    why = (
        f'{notices.subject(record.leftover)} has vanished. It was found after '
        'a lost reply, and its service may have undone it. Update the '
        'stack to make it again'
    )
    try:
        engine.resource_mark_unhealthy(
            batch.context,
            dict(stack.identifier()),
            # Heat takes a physical ID here too. The resource's name might lead
            # to a replacement by now.
            resource_name=record.object_id,
            mark_unhealthy=True,
            resource_status_reason=why,
        )
    except oslo_messaging.ExpectedException as error:
        _type, cause, _traceback = error.exc_info
        if isinstance(cause, exception.ActionInProgress):
            return  # The next look tries again.
    # This outcome is reported even though the record is not listed.
    closed = record.closed('It has vanished, and the stack is unhealthy')
    batch.write(closed)
    notices.report_outcome(closed)


def _was_judged(batch: Batch, record_id: str, related_ids: set[str]) -> bool:
    """Return whether the judge had all the facts about an object.

    The object must have been read, and no call may have failed for it or for a
    related object. A related object that could not be read might be one to
    keep, and this object would then be kept with it.
    """
    is_answered = batch.unanswered.isdisjoint([record_id, *related_ids])
    return is_answered and record_id in batch.objects


def _delete(batch: Batch, record_id: str, related_ids: set[str]) -> bool:
    """Send an object's delete, and return whether a delete is under way.

    The record is closed only when a later look finds that the object has gone.
    The deletes of a visit are in no order of dependency, so a volume's may be
    refused while it is attached. The next visit judges and sends it again.
    """
    batch.skip_if_down(record_id)
    kind, found = batch.follow_up(record_id).kind, batch.objects[record_id]
    if judge.is_being_deleted(found):
        return True
    is_detach = kind.key == nova.ATTACHMENT.key
    if is_detach and not _may_detach(batch, record_id):
        return False
    _note_disturbance(batch, related_ids)
    # This write must come before the request, and not only for a detach. It
    # raises Overtaken if the follow-up has been cancelled or dismissed, or if
    # another engine has acted on it.
    batch.update(record_id, is_detach_sent=is_detach)
    if kind.key == octavia.BALANCER.key:
        # The judge has just found every descendant to be the stack's to
        # delete, so the cascade removes nothing else.
        response = batch.cloud.delete(kind, found, cascade='true')
    else:
        response = batch.cloud.delete(kind, found)
    if response.status_code >= 500:
        # The outcome is unknown, so a detach still counts as sent.
        response.raise_for_status()
    if not response.ok and response.status_code != 404:
        # A refused detach has done nothing, and may be sent again.
        outcome = f'Its delete was refused: {sanitize(response.text, 150)}'
        refused = batch.records[record_id].with_follow_up(is_detach_sent=False)
        batch.write(refused._replace(outcome=outcome))
    return response.ok


def _note_disturbance(batch: Batch, record_ids: set[str]) -> None:
    """Record that another object's delete is about to change some objects.

    The next visit must not take that change for a user's. The stored digest
    lets it notice a user's change all the same.
    """
    for record_id in record_ids:
        if record_id in batch.objects:
            digest = taken_back.digest(batch.objects[record_id])
            batch.update(record_id, disturbed_at=time.time(), digest=digest)


def _may_detach(batch: Batch, record_id: str) -> bool:
    """Return whether the detach of a volume attachment may be sent now.

    Nova's detach is not idempotent, so at most one may take effect. The volume
    must be ``in-use``, since in another status a detach may be under way.
    """
    volume = batch.cloud.get(cinder.VOLUME, batch.records[record_id].object_id)
    if volume is None or volume['status'] != 'in-use':
        return False
    return not batch.follow_up(record_id).is_detach_sent
