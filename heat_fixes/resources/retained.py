"""Leaves alone the object of a resource that a user has asked to retain."""

from __future__ import annotations

from heat.engine.resource import Resource

from heat_fixes import resource_data
from heat_fixes.follow_ups import record
from heat_fixes.resources import leftovers
from heat_fixes.resources.base import Handler
from heat_fixes.waits import Task


def skip_delete(resource: Resource, action: str, handler: Handler) -> Task:
    """Record a retained resource's object instead of running its delete.

    The ``retain`` guard stores the user's request. The ``operations`` guard
    installs this filter too, so that a stored request is obeyed even after
    ``retain`` has been switched off.
    """
    if action == resource.DELETE and resource_data.RETAIN in resource.data():
        why = f'User {resource.data()[resource_data.RETAIN]} asked for that'
        leftovers.record(resource, record.RETAINED, resource.resource_id, why)
        yield
    else:
        yield from handler()
