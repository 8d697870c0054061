"""Guard: a stack that was checked while suspended can be resumed.

Heat 18 to 27 resume only a resource whose last action was the suspend.
"""

from typing import Any

from heat.engine import resource

from heat_fixes import resource_data
from heat_fixes.engine import patch


@patch.around(resource.Resource, 'check')
def _check(proceed: patch.Proceed, rsrc: Any) -> Any:
    if rsrc.action == rsrc.SUSPEND:
        rsrc.data_set(resource_data.SUSPENDED, 'true')
    elif rsrc.action != rsrc.CHECK and resource_data.SUSPENDED in rsrc.data():
        rsrc.data_delete(resource_data.SUSPENDED)
    return proceed()


@patch.around(resource.Resource, 'resume')
def _resume(proceed: patch.Proceed, rsrc: Any) -> Any:
    if rsrc.action == rsrc.CHECK and resource_data.SUSPENDED in rsrc.data():
        rsrc.action, rsrc.status = rsrc.SUSPEND, rsrc.COMPLETE
    resource_data.clear(rsrc, resource_data.SUSPENDED)
    return proceed()
