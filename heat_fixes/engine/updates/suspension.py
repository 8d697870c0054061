"""Guard: lets a stack be resumed after it was checked while suspended.

Heat 18 to 27 refuse to resume a suspended resource whose last action is a
check.
"""

from __future__ import annotations

from heat.engine.resource import Resource

from heat_fixes import resource_data
from heat_fixes.engine import patch
from heat_fixes.waits import Task


@patch.around(Resource, 'check')
def _remember_suspension(proceed: patch.Proceed, resource: Resource) -> Task:
    """Store that a resource is suspended, before a check hides that state."""
    if resource.action == resource.SUSPEND:
        resource.data_set(resource_data.SUSPENDED, 'true')
    elif resource.action != resource.CHECK and _was_suspended(resource):
        # Another action has come since, so the stored key is out of date.
        resource.data_delete(resource_data.SUSPENDED)
    return proceed()


@patch.around(Resource, 'resume')
def _restore_suspension(proceed: patch.Proceed, resource: Resource) -> Task:
    """Give a checked resource its suspended state back, for Heat to resume."""
    if resource.action == resource.CHECK and _was_suspended(resource):
        resource.action = resource.SUSPEND
        resource.status = resource.COMPLETE
    resource_data.clear(resource, resource_data.SUSPENDED)
    return proceed()


def _was_suspended(resource: Resource) -> bool:
    return resource_data.SUSPENDED in resource.data()
