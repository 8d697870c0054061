"""Decides which of a stack's leftovers are kept, before any is deleted.

A delete changes other objects, as a server's delete detaches its volumes. Such
a change looks like a user's, so the whole batch is judged first.

An object whose goal is DELETE is kept if any of these holds:

* A resource of any stack holds the object, or a template names its ID.
* Someone has changed or used the object since. See ``taken_back``.
* The object is *related* to an object that is kept: one of the two names the
  other's ID. A user who keeps a server also needs its ports and volumes.

This module only reads from the services. To keep an object, it changes the
follow-up's goal to KEEP, which no later visit changes back.
"""

from __future__ import annotations

import collections
from typing import NamedTuple

from heat_fixes.follow_ups import store, taken_back
from heat_fixes.follow_ups.batch import Batch
from heat_fixes.follow_ups.record import (
    CONFIRM,
    DELETE,
    DISMISSED,
    KEEP,
    OPEN,
    FollowUp,
)
from heat_fixes.kinds import nova
from heat_fixes.kinds.kind import ApiObject, ids_in, is_deleting

_RELATED_TO_KEPT = 'it belongs with one that is kept'


class _Deletable(NamedTuple):
    """The objects and attachments that the stack has set out to delete.

    Use by one of these is no reason to keep another object.
    """

    object_ids: set[str]
    # The servers from which each volume is to be detached, by the volume's ID.
    # The server itself may be staying, so it is allowed only for that volume.
    servers_by_volume: dict[str, set[str]]

    def allowed_users(self, object_id: str) -> set[str]:
        """Return the IDs that may use an object without keeping it."""
        return self.object_ids | self.servers_by_volume.get(object_id, set())


def judge_all(batch: Batch) -> dict[str, set[str]]:
    """Change the goal to KEEP for each object that must not be deleted.

    The batch's objects must have been read. Return, for each record's ID, the
    IDs of the related records.
    """
    related = _relations(batch)
    _keep_related_to_cancelled(batch)
    # A kept object is a reason to keep what it uses. So repeat until a pass
    # keeps nothing more.
    while True:
        _keep_related_to_kept(batch, related)
        candidates = batch.ids_with_goal(DELETE)
        _keep_taken_back(batch, candidates)
        if candidates == batch.ids_with_goal(DELETE):
            return related


def is_being_deleted(found: ApiObject) -> bool:
    """Return whether an object will go without any further request.

    A soft-deleted server does not count. Its owner can still restore it, and
    it keeps its ports and volumes until its delete is forced.
    """
    return is_deleting(found) and found.get('status') != 'SOFT_DELETED'


def _named_ids(follow_up: FollowUp, found: ApiObject | None) -> set[str]:
    """Return the IDs in an object's URL, its resource's properties or itself.

    ``found`` is the object as its service shows it, if it has been read.
    """
    return ids_in([follow_up.path, follow_up.related, found])


def _relations(batch: Batch) -> dict[str, set[str]]:
    """Return the IDs of the related records, for each record's ID.

    Two records are related if either names the other's object. Only the goals
    DELETE and KEEP take part.
    """
    record_ids = batch.ids_with_goal(DELETE, KEEP)
    # A volume and its attachment have the same ID, but a record each.
    records_of_object = collections.defaultdict(set)
    for record_id in record_ids:
        records_of_object[batch.records[record_id].object_id].add(record_id)
    related = collections.defaultdict(set)
    for record_id in record_ids:
        found = batch.objects.get(record_id)
        for object_id in _named_ids(batch.follow_up(record_id), found):
            for other_id in records_of_object[object_id] - {record_id}:
                related[record_id].add(other_id)
                related[other_id].add(record_id)
    return related


def _keep_related_to_cancelled(batch: Batch) -> None:
    """Keep the objects that are related to a cancelled or dismissed leftover.

    A round's batch has only followed records, so the others are read from the
    database. Every kept object that is no longer followed counts as cancelled.
    """
    if not batch.objects:  # The visit has found nothing that it could delete.
        return
    cancelled_ids, named_by_cancelled = set(), set()
    for record in store.of_stack(batch.root_id):
        is_cancelled = record.goal == KEEP and record.state == OPEN
        if record.follow_up and (is_cancelled or record.outcome == DISMISSED):
            cancelled_ids.add(record.object_id)
            named_by_cancelled |= _named_ids(record.follow_up, None)
    for record_id in batch.ids_with_goal(DELETE):
        object_id = batch.records[record_id].object_id
        found = batch.objects.get(record_id)
        named_ids = _named_ids(batch.follow_up(record_id), found)
        if object_id in named_by_cancelled or named_ids & cancelled_ids:
            batch.keep(record_id, _RELATED_TO_KEPT)


def _keep_related_to_kept(batch: Batch, related: dict[str, set[str]]) -> None:
    """Keep each object that is related to a kept one, directly or not."""
    pending = batch.ids_with_goal(KEEP)
    while pending:
        for record_id in related[pending.pop()]:
            if batch.follow_up(record_id).goal == DELETE:
                batch.keep(record_id, _RELATED_TO_KEPT)
                pending.append(record_id)


def _keep_taken_back(batch: Batch, candidates: list[str]) -> None:
    """Keep each of some records' objects that has a reason of its own.

    An object that could not be read is not judged, and the visit does not
    delete such an object.
    """
    deletable = _deletable(batch)
    for record_id in candidates:
        if record_id in batch.objects and record_id not in batch.unanswered:
            with batch.calls_for(record_id):
                if why := _why_keep(batch, record_id, deletable):
                    batch.keep(record_id, why)


def _deletable(batch: Batch) -> _Deletable:
    """Return what the stack has set out to delete, and has not since kept."""
    deletable = _Deletable(object_ids=set(), servers_by_volume={})
    for record_id in batch.ids_with_goal(DELETE, CONFIRM):
        follow_up = batch.follow_up(record_id)
        object_id = batch.records[record_id].object_id
        # With the goal CONFIRM, only an object that was left to its parent's
        # delete is one that the stack has set out to delete.
        if follow_up.goal == CONFIRM and not follow_up.parent_id:
            continue
        if follow_up.kind.key == nova.ATTACHMENT.key:
            # An attachment has its volume's ID, and its server's in its path.
            servers = deletable.servers_by_volume.setdefault(object_id, set())
            servers.update(ids_in(follow_up.path))
        else:
            deletable.object_ids.add(object_id)
    return deletable


def _why_keep(
    batch: Batch, record_id: str, deletable: _Deletable
) -> str | None:
    """Return the reason to keep an object, or None if it may be deleted."""
    follow_up, found = batch.follow_up(record_id), batch.objects[record_id]
    kind, object_id = follow_up.kind, batch.records[record_id].object_id
    clock_offset = batch.clock_offsets[follow_up.service]
    if is_being_deleted(found):  # It is too late to keep the object.
        return None
    if kind.key == nova.ATTACHMENT.key:
        # An attachment shows no time of change, and its ID is the volume's,
        # which a stack may well hold. The server's actions show instead
        # whether a user has attached the volume again, or used the server.
        since = follow_up.began + clock_offset
        return taken_back.acted_on(batch.cloud, found['serverId'], since)
    if batch.is_held(record_id) or object_id in batch.templates():
        return 'a stack has it, or names it'
    # After the delete of a related object, the time of change is no guide for
    # a while. The digest from before that delete still shows a user's edit.
    if follow_up.digest and follow_up.digest != taken_back.digest(found):
        return 'it has been changed'
    if follow_up.is_copy:
        return taken_back.why_keep_copy(
            batch.cloud, kind, found, follow_up.related
        )
    return taken_back.why_keep(
        batch.cloud,
        follow_up,
        found,
        clock_offset=clock_offset,
        allowed_users=deletable.allowed_users(object_id),
    )
