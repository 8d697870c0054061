"""Guard: a hook can be cleared whatever its resource last did.

Heat 18 to 27 refuse every signal to a resource that is suspended, or whose
delete has failed. They also give a signal to only one of the resources that
have its name, as a replaced one and its replacement do. A pre-delete hook on
any other then holds the stack for good.
"""

import threading
from typing import Any

from heat.engine import resource, service
from heat.engine import stack as stacks
from heat.objects import resource as resources

from heat_fixes import action_context
from heat_fixes.engine import patch


def patches() -> list[patch.Installable]:
    """Check for what the guard calls, and return its other patches."""
    patch.require(stacks.Stack, '_resource_from_db_resource')
    return []


class _Signal(threading.local):
    hook: object = None  # the one that is to be cleared


_signal = _Signal()


@patch.around(service.EngineService, 'resource_signal')
def _receive(proceed: patch.Proceed, engine: Any, details: Any) -> Any:
    hook = details.get('unset_hook') if isinstance(details, dict) else None
    with action_context.replaced(_signal, hook=hook):
        return proceed()


@patch.around(resource.Resource, '_signal_check_action')
def _check_action(proceed: patch.Proceed) -> None:
    if not _signal.hook:
        proceed()


@patch.around(stacks.Stack, 'resource_get')
def _find(proceed: patch.Proceed, stack: Any, name: str) -> Any:
    """Prefer the resource that the hook holds."""
    if _signal.hook and stack.convergence:
        rows = resources.Resource.get_all_active_by_stack(
            stack.context, stack.id
        )
        for row in rows.values():
            is_held = any(each.key == _signal.hook for each in row.data)
            if is_held and row.name == name:
                return stack._resource_from_db_resource(row) or proceed()
    return proceed()
