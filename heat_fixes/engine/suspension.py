"""Guard: a stack that was checked while suspended can be resumed.

Heat 18 to 27 resume only a resource whose last action was the suspend.
"""

from typing import Any

from heat.engine import resource

from heat_fixes.engine.support import seam
from heat_fixes.resources import stored


@seam.around(resource.Resource, 'check')
def _check(proceed: seam.Proceed, rsrc: Any) -> Any:
    if rsrc.action == rsrc.SUSPEND:
        rsrc.data_set(stored.SUSPENDED, 'true')
    elif rsrc.action != rsrc.CHECK and stored.SUSPENDED in rsrc.data():
        rsrc.data_delete(stored.SUSPENDED)
    return proceed()


@seam.around(resource.Resource, 'resume')
def _resume(proceed: seam.Proceed, rsrc: Any) -> Any:
    if rsrc.action == rsrc.CHECK and stored.SUSPENDED in rsrc.data():
        rsrc.action, rsrc.status = rsrc.SUSPEND, rsrc.COMPLETE
    stored.clear(rsrc, stored.SUSPENDED)
    return proceed()
