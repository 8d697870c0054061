"""Guard: has a rollback restore the resources that the update was deleting.

In a stack that is rolling back, Heat 18 to 27 give a resource that has no row
the state ROLLBACK_COMPLETE. A resource that the update had deleted is then
stored as if it existed, and is never created.
"""

from __future__ import annotations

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
