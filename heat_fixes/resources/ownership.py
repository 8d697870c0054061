"""Whether an object is the stack's own, by the resources under its root."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from heat.common import exception
from heat.engine import resource as engine_resource
from heat.objects import resource as resources

from heat_fixes.resources import stored

__all__ = ['data', 'deletion_pending', 'find', 'holders', 'will_be_deleted']


def find(resource: Any, **filters: Any) -> list[Any]:
    root_id = resource.root_stack_id or resource.stack.root_stack_id()
    rows = resources.Resource.get_all_by_root_stack(
        resource.context, root_id, filters
    )
    return [row for row in rows.values() if row.id != resource.id]


def holders(resource: Any, *physical_ids: str) -> list[Any]:
    """The stack's other resources that still hold any of these objects."""
    return [
        row
        for row in find(resource, physical_resource_id=list(physical_ids))
        if (row.action, row.status) != (resource.DELETE, resource.COMPLETE)
    ]


def data(row: Any, key: str) -> str | None:
    return next((each.value for each in row.data if each.key == key), None)


def will_be_deleted(resource: Any, physical_id: str) -> bool:
    """Whether an object is to go with a stack that is being deleted."""
    for row in holders(resource, physical_id):
        try:
            owner, _definition, stack = engine_resource.Resource.load(
                resource.context, row.id, None, False, {}
            )
        except exception.NotFound:  # deleted since it was listed
            continue
        # Heat gives an external resource the policy Retain.
        kept = owner.t.deletion_policy() == owner.t.RETAIN
        if stack.action == stack.DELETE and not kept:
            return True
    return False


def deletion_pending(volume: Any, server_ids: Collection[str]) -> bool:
    """Whether the stack may yet delete these servers while a volume waits.

    It may while anything else is at work. Once only waiting volumes and their
    parents are left, the servers are being kept, or come after the volumes.
    """
    servers = {
        row.physical_resource_id for row in holders(volume, *server_ids)
    }
    if servers != set(server_ids):
        return False
    if stored.WAITING not in volume.data():
        volume.data_set(stored.WAITING, 'true')
    working = find(volume, status=volume.IN_PROGRESS)
    stack_ids = {volume.stack.id, *(row.stack_id for row in working)}
    return any(
        row.physical_resource_id not in stack_ids
        and not data(row, stored.WAITING)
        for row in working
    )
