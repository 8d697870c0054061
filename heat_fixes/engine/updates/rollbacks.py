"""Guard: has a rollback restore the resources that the update was deleting.

In a stack that is rolling back, Heat 18 to 27 give a resource that has no row
the state ROLLBACK_COMPLETE. A resource that the update had deleted is then
stored as if it existed, and is never created. If the update's delete had
failed instead, they mark the resource DELETE_COMPLETE and forget its object.
"""

from __future__ import annotations

from heat.engine.resource import Resource
from heat.engine.stack import Stack

from heat_fixes.engine import patch


@patch.around(Stack, '_update_or_store_resources')
def _store_as_uncreated(proceed: patch.Proceed, stack: Stack) -> object:
    """Have a rollback store its new rows as INIT, so that they are created."""
    if stack.action == stack.ROLLBACK:
        for resource in stack.resources.values():
            if resource.id is None:  # Heat stores only those that have no row
                resource.action = resource.INIT
    return proceed()


@patch.around(Resource, '_persist_update_no_change')
def _keep_after_failed_delete(
    proceed: patch.Proceed, resource: Resource
) -> None:
    """Make a DELETE_FAILED resource UPDATE_COMPLETE if a template keeps it.

    For a failed resource that needs no change, Heat keeps the action and sets
    the status to COMPLETE.
    """
    if resource.state == (resource.DELETE, resource.FAILED):
        resource.action = resource.UPDATE
    proceed()
