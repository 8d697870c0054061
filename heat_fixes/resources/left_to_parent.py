"""Leaves an object that cannot be deleted alone to the delete of its parent.

Examples are an attachment that will not detach, whose parent is its server,
and the child of a load balancer in ERROR. The object's resource completes at
once, and a follow-up records the object with its parent's ID. Only the
parent's delete handler closes that follow-up. If the operation ends first,
the object stays listed as a leftover.
"""

from __future__ import annotations

from heat.engine.resource import Resource

from heat_fixes.follow_ups import record, store
from heat_fixes.follow_ups.record import Record
from heat_fixes.kinds.kind import Kind
from heat_fixes.resources import leftovers


def leave(resource: Resource, kind: Kind | None, parent_id: str) -> None:
    """Leave a resource's object to a parent's delete.

    Whatever had been left to the object passes to that parent too. ``kind``
    is the object's, or None for the resource's own kind.
    """
    for child in _left_to(resource, resource.resource_id):
        store.put(child.with_follow_up(parent_id=parent_id))
    leftovers.record(
        resource,
        record.LEFT_BEHIND,
        resource.resource_id,
        f'It can only go with {parent_id}, whose delete has not come',
        kind=kind,
        goal=record.CONFIRM,
        quietly=True,
        parent_id=parent_id,
    )


def children(resource: Resource, parent_id: str) -> set[str]:
    """Return the IDs of the objects that the stack has left to a parent."""
    return {child.object_id for child in _left_to(resource, parent_id)}


def settle(parent: Resource) -> None:
    """Close the follow-ups of the objects that have gone with their parent."""
    for child in _left_to(parent, parent.resource_id):
        store.put(child.closed('It has gone with its parent'))


def _left_to(resource: Resource, parent_id: str) -> list[Record]:
    """Return the stack's unclosed leftovers that wait for a parent."""
    return [
        leftover
        for leftover in leftovers.unfinished(resource)
        if leftover.follow_up and leftover.follow_up.parent_id == parent_id
    ]
