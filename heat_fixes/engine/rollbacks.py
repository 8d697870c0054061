"""Guard: a rollback makes again what the update had deleted.

Heat 18 to 27 begin a rollback in the worker that met the failure. A resource
that is built there starts as CREATE_COMPLETE, so one that the update had
deleted is stored as if it stood, and ROLLBACK_COMPLETE is false.
"""

from typing import Any

from heat.engine import stack as stacks

from heat_fixes.engine.support import seam


@seam.around(stacks.Stack, '_update_or_store_resources')
def _store(proceed: seam.Proceed, stack: Any) -> Any:
    if stack.action == stack.ROLLBACK:
        for rsrc in stack.resources.values():
            if rsrc.id is None:  # Heat stores only those that have no row
                rsrc.action = rsrc.INIT
    return proceed()
