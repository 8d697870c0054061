"""Whether an object is the stack's own, by the resources under its root."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection
from typing import Any

import cachetools
from heat.common import exception
from heat.engine import environment
from heat.engine import resource as engine_resource
from heat.engine.resource import Resource
from heat.engine.resources.stack_resource import StackResource
from heat.objects import resource as resources
from heat.objects import stack as stacks

from heat_fixes import clock, database, resource_data

_DELETE_HOOKS = environment.HOOK_PRE_DELETE, environment.HOOK_POST_DELETE

# By stack operation, so that each of many who wait does not read all the rest.
_working: cachetools.TTLCache[object, bool]
_working = cachetools.TTLCache(256, 5, clock.now)
_lock = threading.Lock()


@database.retried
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


@database.retried
def load(resource: Any, row: Any) -> Any:
    """Another of the stack's resources, or None if it has just gone."""
    with contextlib.suppress(exception.NotFound):
        other, *parts = engine_resource.Resource.load(
            resource.context, row.id, None, False, {}
        )
        other._parts = parts  # its stack, which it refers to only weakly
        return other
    return None


def is_kept(resource: Any) -> bool:
    # Heat gives an external resource the policy Retain.
    by_policy = resource.t.deletion_policy() == resource.t.RETAIN
    return by_policy or resource_data.RETAIN in resource.data()


@database.retried
def is_superseded(resource: Any) -> bool:
    """Whether the traversal that is at work on a resource has been ended."""
    home = resource.stack
    if not home.convergence:
        return False
    latest = stacks.Stack.get_by_id(
        resource.context, home.id, eager_load=False
    )
    return latest.current_traversal != home.current_traversal


def owners(resource: Any, physical_id: str) -> list[Any]:
    """The stack's other resources that hold an object, loaded."""
    loaded = (load(resource, row) for row in holders(resource, physical_id))
    return [each for each in loaded if each is not None]


def will_be_deleted(resource: Any, physical_id: str) -> bool:
    """Whether the operation under way is to delete an object, in its turn."""
    return any(map(_is_to_be_deleted, owners(resource, physical_id)))


def _is_to_be_deleted(owner: Any) -> bool:
    home = owner.stack
    if is_kept(owner) or owner.t.deletion_policy() != owner.t.DELETE:
        return False
    if home.status == home.IN_PROGRESS:
        # Only convergence stores the template that it is heading for.
        wanted = home.defn.enabled_rsrc_names()
        dropped = home.convergence and owner.name not in wanted
        if home.action == home.DELETE or dropped:
            return True
    return bool(home.owner_id) and will_be_deleted(owner, home.id)


class Idleness:
    """For a resource that waits on the rest of its stack, which may on it."""

    def __init__(self, resource: Any) -> None:
        self._resource = resource
        self._busy_at = clock.now()

    def seconds(self) -> float:
        """Since anything but those who wait was last seen at work."""
        if _others_are_at_work(self._resource):
            self._busy_at = clock.now()
        return clock.now() - self._busy_at


def deletion_pending(volume: Any, server_ids: Collection[str]) -> bool:
    """Whether the stack may yet delete these servers while a volume waits.

    It may while anything else is at work. Once only waiting volumes and their
    parents are left, the servers are being kept, or come after the volumes.
    """
    servers = {
        row.physical_resource_id for row in holders(volume, *server_ids)
    }
    return servers == set(server_ids) and _others_are_at_work(volume)


def _others_are_at_work(waiter: Any) -> bool:
    if resource_data.WAITING not in waiter.data():
        waiter.data_set(resource_data.WAITING, 'true')
    key = waiter.context.request_id
    with _lock:
        working = _working.get(key)
    if working is None:
        rows = find(waiter, status=waiter.IN_PROGRESS)
        stack_ids = {waiter.stack.id, *(row.stack_id for row in rows)}
        working = any(
            row.physical_resource_id not in stack_ids
            and not data(row, resource_data.WAITING)
            for row in rows
        )
        working = working or any(  # a hook holds its resource at rest
            data(row, hook) for row in find(waiter) for hook in _DELETE_HOOKS
        )
        if working:  # which can only make the others wait a little longer
            with _lock:
                _working[key] = True
    return working


def is_parent_of_a_stack(resource: Resource) -> bool:
    """Return whether a resource waits for a nested or a remote stack."""
    return (
        isinstance(resource, StackResource)
        or resource.default_client_name == 'heat'
    )
