"""Decides which of a stack's leftovers are kept, before any is deleted.

Each delete changes the other objects, so none could be judged after it.
"""

from __future__ import annotations

import collections

from heat_fixes.follow_ups import record, store, taken_back
from heat_fixes.follow_ups.batch import Batch
from heat_fixes.follow_ups.record import FollowUp
from heat_fixes.kinds import nova
from heat_fixes.kinds.kind import ApiObject, ids_in, is_deleting

_BELONGS = 'it belongs with one that is kept'


def judge_all(batch: Batch) -> dict[str, set[str]]:
    """Keep what is not to be deleted, and return the keys related to each.

    Keeping one keeps those related to it, and may put others in use.
    """
    related = _relations(batch)
    _keep_with_the_spared(batch)
    while True:
        kept = batch.having(record.KEEP)
        while kept:
            for key in related[kept.pop()]:
                if batch.plan(key).goal == record.DELETE:
                    batch.keep(key, _BELONGS)
                    kept.append(key)
        going, own = batch.having(record.DELETE), _own(batch)
        for key in going:
            if key in batch.objects and key not in batch.unjudged:
                with batch.asking(key):
                    if why := _why_keep(batch, key, own):
                        batch.keep(key, why)
        if going == batch.having(record.DELETE):
            return related


def _keep_with_the_spared(batch: Batch) -> None:
    """A follow-up that was cancelled or dismissed is not in the batch."""
    spared, named = set(), set()
    for each in store.of_stack(batch.root_id) if batch.objects else ():
        is_cancelled = each.goal == record.KEEP and each.state == record.OPEN
        if each.follow_up and (
            is_cancelled or each.outcome == record.DISMISSED
        ):
            spared.add(each.object_id)
            named |= _names(each.follow_up, None)
    for key in batch.having(record.DELETE):
        names = _names(batch.plan(key), batch.objects.get(key))
        if batch.records[key].object_id in named or names & spared:
            batch.keep(key, _BELONGS)


def _names(plan: FollowUp, shown: ApiObject | None) -> set[str]:
    """The IDs that an object, or the resource that it was, refers to."""
    return ids_in([plan.path, plan.related, shown])


def _relations(batch: Batch) -> dict[str, set[str]]:
    """Two follow-ups are related if either names the other's object."""
    keys = batch.having(record.DELETE, record.KEEP)
    by_object = collections.defaultdict(set)
    for key in keys:
        by_object[batch.records[key].object_id].add(key)
    related = collections.defaultdict(set)
    for key in keys:
        for each in _names(batch.plan(key), batch.objects.get(key)):
            for other in by_object[each] - {key}:
                related[key].add(other)
                related[other].add(key)
    return related


def _why_keep(batch: Batch, key: str, own: dict[str, set[str]]) -> str | None:
    plan, shown = batch.plan(key), batch.objects[key]
    kind, object_id = plan.kind, batch.records[key].object_id
    offset = batch.offsets[plan.service]
    if is_deleting(shown) and shown.get('status') != 'SOFT_DELETED':
        return None
    if kind.key == nova.ATTACHMENT.key:
        since = plan.began + offset
        return taken_back.acted_on(batch.api, shown['serverId'], since)
    if batch.is_held(key) or object_id in batch.templates():
        return 'a stack has it, or names it'
    if plan.digest and plan.digest != taken_back.digest(shown):
        return 'it has been changed'
    if plan.is_copy:
        return taken_back.copy_used(batch.api, kind, shown, plan.related)
    users = own[''] | own[object_id] if object_id in own else own['']
    return taken_back.used(batch.api, plan, shown, offset, users)


def _own(batch: Batch) -> dict[str, set[str]]:
    """The attachments and children that the stack may delete, by ID.

    Those under '' count for any object, and the others for one volume.
    """
    own: dict[str, set[str]] = {'': set()}
    for key in batch.having(record.DELETE, record.CONFIRM):
        plan, object_id = batch.plan(key), batch.records[key].object_id
        if plan.goal == record.CONFIRM and not plan.parent_id:
            continue  # no one has set out to delete it
        if plan.kind.key == nova.ATTACHMENT.key:
            own.setdefault(object_id, set()).update(ids_in(plan.path))
        else:
            own[''].add(object_id)
    return own
