"""Guard: a rollback has again what the update had set out to delete.

In a stack that is rolling back, Heat 18 to 27 give a resource that has no row
the state ROLLBACK_COMPLETE. One that the update had deleted is then stored as
if it stood, and is never made.
"""

from typing import Any

from heat.engine import resource
from heat.engine import stack as stacks

from heat_fixes.engine import patch


@patch.around(stacks.Stack, '_update_or_store_resources')
def _store(proceed: patch.Proceed, stack: Any) -> Any:
    if stack.action == stack.ROLLBACK:
        for rsrc in stack.resources.values():
            if rsrc.id is None:  # Heat stores only those that have no row
                rsrc.action = rsrc.INIT
    return proceed()


@patch.around(resource.Resource, '_persist_update_no_change')
def _keep(proceed: patch.Proceed, rsrc: Any) -> None:
    """Heat 18 to 27 would call a resource deleted whose delete has failed.

    They then forget its object, though the template has it again.
    """
    if rsrc.state == (rsrc.DELETE, rsrc.FAILED):
        rsrc.action = rsrc.UPDATE
    proceed()
