"""Follow-ups for what cannot go by itself, and goes with its parent's delete.

The resource completes at once. Only the parent's handler settles the
follow-up, which stays listed if the operation ends first.
"""

from __future__ import annotations

from typing import Any

from heat_fixes.follow_ups import record, store
from heat_fixes.follow_ups.record import Record
from heat_fixes.kinds.kind import Kind
from heat_fixes.resources import leftovers


def leave(resource: Any, kind: Kind | None, parent_id: str) -> None:
    """Leave a resource's object to a parent, with all that was left to it."""
    for each in _left_to(resource, resource.resource_id):
        store.put(each.following(parent_id=parent_id))
    leftovers.record(
        resource,
        record.LEFT_BEHIND,
        resource.resource_id,
        f'It can only go with {parent_id}, whose delete has not come',
        kind,
        record.CONFIRM,
        quietly=True,
        parent_id=parent_id,
    )


def _left_to(resource: Any, parent_id: str) -> list[Record]:
    return [
        each
        for each in leftovers.unfinished(resource)
        if each.follow_up and each.follow_up.parent_id == parent_id
    ]


def children(resource: Any, parent_id: str) -> set[str]:
    """The IDs of the objects that have been left to a parent."""
    return {each.object_id for each in _left_to(resource, parent_id)}


def settle(parent: Any) -> None:
    """Close the follow-ups of all that has gone with a parent's object."""
    for each in _left_to(parent, parent.resource_id):
        store.put(each.closed('It has gone with its parent'))
