"""Answers questions about the other resources of a stack.

The questions are whether an object is the stack's own, whether the current
operation will delete it, and whether the rest of the stack is still at work.
"The stack" is always the whole tree of stacks under the root. A resource
"holds" an object if the object's ID is the resource's physical ID.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection

import cachetools
from heat.common import exception
from heat.engine import environment
from heat.engine.resource import Resource
from heat.engine.resources.openstack.heat import instance_group
from heat.engine.resources.stack_resource import StackResource
from heat.objects import stack as stack_objects
from heat.objects.resource import Resource as ResourceRow

from heat_fixes import clock, database, resource_data

# Heat stores these keys in the data of a resource that waits at a hook.
_DELETE_HOOKS = environment.HOOK_PRE_DELETE, environment.HOOK_POST_DELETE
# A stack that looks idle for less than this may only be between two resources,
# with the next one's message still in the queue.
_IDLE_SECONDS = 10

# The request IDs of the stack operations that were seen at work in the last
# five seconds. Without this cache, each of many waiting resources would read
# the rows of all the others at every poll.
_busy_operations: cachetools.TTLCache[object, bool] = cachetools.TTLCache(
    maxsize=256, ttl=5, timer=clock.now
)
_busy_operations_lock = threading.Lock()


@database.retried
def find(resource: Resource, **filters: object) -> list[ResourceRow]:
    """Return the rows of the stack's other resources that match filters.

    Each filter names a column. A list matches any of its values.
    """
    root_id = resource.root_stack_id or resource.stack.root_stack_id()
    rows = ResourceRow.get_all_by_root_stack(
        resource.context, root_id, filters
    )
    return [row for row in rows.values() if row.id != resource.id]


def holders(resource: Resource, *physical_ids: str) -> list[ResourceRow]:
    """Return the rows of the stack's other resources that hold any object.

    A resource whose delete is complete holds nothing.
    """
    return [
        row
        for row in find(resource, physical_resource_id=list(physical_ids))
        if (row.action, row.status) != (resource.DELETE, resource.COMPLETE)
    ]


def owners(resource: Resource, physical_id: str) -> list[Resource]:
    """Load and return the stack's other resources that hold an object."""
    loaded = (load(resource, row) for row in holders(resource, physical_id))
    return [owner for owner in loaded if owner is not None]


def row_data(row: ResourceRow, key: str) -> str | None:
    """Return one value from the resource data in a row, if the key is set."""
    return next((item.value for item in row.data if item.key == key), None)


@database.retried
def load(resource: Resource, row: ResourceRow) -> Resource | None:
    """Load another resource of the stack. Return None if its row has gone."""
    with contextlib.suppress(exception.NotFound):
        # It is loaded for no traversal, no update, and with no input data.
        other, definition, stack = Resource.load(
            resource.context, row.id, None, False, {}
        )
        # Heat's resource has only weak references to these two.
        other._strong_references = definition, stack
        return other
    return None


def is_kept(resource: Resource) -> bool:
    """Return whether a resource's delete will leave its object in place.

    Either the deletion policy is Retain, which Heat also gives to an external
    resource, or a user has asked the plugin to retain the resource.
    """
    by_policy = resource.t.deletion_policy() == resource.t.RETAIN
    return by_policy or resource_data.RETAIN in resource.data()


@database.retried
def is_superseded(resource: Resource) -> bool:
    """Return whether the traversal that works on a resource has been ended.

    A cancel or a newer operation ends a traversal. A legacy stack has none.
    """
    stack = resource.stack
    if not stack.convergence:
        return False
    latest = stack_objects.Stack.get_by_id(
        resource.context, stack.id, eager_load=False
    )
    return latest.current_traversal != stack.current_traversal


def will_be_deleted(resource: Resource, physical_id: str) -> bool:
    """Return whether the current operation is to delete an object.

    The object must be held by another resource of the same stack.
    """
    return any(map(_is_to_be_deleted, owners(resource, physical_id)))


def _is_to_be_deleted(owner: Resource) -> bool:
    """Return whether the operation deletes a resource, with its object."""
    stack = owner.stack
    if is_kept(owner) or owner.t.deletion_policy() != owner.t.DELETE:
        return False
    if stack.status == stack.IN_PROGRESS:
        # Only a convergence stack stores its new template during an update.
        wanted = stack.defn.enabled_rsrc_names()
        is_dropped = stack.convergence and owner.name not in wanted
        if stack.action == stack.DELETE or is_dropped:
            return True
    # The resource also goes if its whole nested stack is to be deleted.
    return bool(stack.owner_id) and will_be_deleted(owner, stack.id)


def is_in_a_scaling_group(resource: Resource) -> bool:
    """Return whether a resource is a scaling group's member, or within one."""
    stack = resource.stack
    return bool(stack.owner_id) and any(
        isinstance(parent, instance_group.InstanceGroup)
        or is_in_a_scaling_group(parent)
        for parent in owners(resource, stack.id)
    )


def is_parent_of_a_stack(resource: Resource) -> bool:
    """Return whether a resource waits for a nested or a remote stack."""
    return (
        isinstance(resource, StackResource)
        or resource.default_client_name == 'heat'
    )


class Idleness:
    """Measures for how long the rest of a resource's stack has been idle.

    A resource that waits for the rest of its stack needs this to end the
    wait, because the rest of the stack may be waiting for that resource.
    """

    def __init__(
        self, resource: Resource, seconds: float = _IDLE_SECONDS
    ) -> None:
        self._resource = resource
        self._seconds = seconds
        self._busy_at = clock.now()

    def has_lasted(self) -> bool:
        """Return whether the stack has been idle too long to wait for it.

        The call marks this resource as waiting, in its data.
        """
        if _others_are_at_work(self._resource):
            self._busy_at = clock.now()
        return clock.now() - self._busy_at >= self._seconds


def deletion_pending(volume: Resource, server_ids: Collection[str]) -> bool:
    """Return whether the stack may yet delete all the servers of a volume.

    The stack may do so while any other resource is at work. Once only waiting
    volumes and their parent resources are left, the servers are either being
    kept or are to be deleted after the volumes.
    """
    held = {row.physical_resource_id for row in holders(volume, *server_ids)}
    return held == set(server_ids) and _others_are_at_work(volume)


def mark_waiting(waiter: Resource) -> None:
    """Note that a resource is only waiting for others, in this action."""
    if resource_data.WAITING not in waiter.data():
        waiter.data_set(resource_data.WAITING, 'true')


def _others_are_at_work(waiter: Resource) -> bool:
    """Mark a resource as waiting, and return whether any other is at work."""
    mark_waiting(waiter)
    request_id = waiter.context.request_id
    with _busy_operations_lock:
        if _busy_operations.get(request_id):
            return True
    if not (_any_in_progress(waiter) or _any_at_a_delete_hook(waiter)):
        return False
    # Only this answer is cached. A stale one just prolongs a wait a little.
    with _busy_operations_lock:
        _busy_operations[request_id] = True
    return True


def _any_in_progress(waiter: Resource) -> bool:
    """Return whether another resource is in progress and is not waiting.

    The parent of a nested stack that has a resource in progress does not
    count, because the parent only waits for that resource.
    """
    rows = find(waiter, status=waiter.IN_PROGRESS)
    stack_ids = {waiter.stack.id, *(row.stack_id for row in rows)}
    return any(
        row.physical_resource_id not in stack_ids
        and not row_data(row, resource_data.WAITING)
        for row in rows
    )


def _any_at_a_delete_hook(waiter: Resource) -> bool:
    """Return whether a hook holds another resource, which then looks idle."""
    return any(
        row_data(row, hook) for row in find(waiter) for hook in _DELETE_HOOKS
    )
