"""Guard: lets a user clear a hook, whatever its resource last did.

A user clears a hook with a signal. Heat 18 to 27 refuse every signal to a
resource that is suspended, or whose delete has failed. They also give a signal
to only one resource, though a replaced resource and its replacement have the
same name. A pre-delete hook that the signal cannot reach holds the stack for
good.
"""

from __future__ import annotations

import threading

from heat.engine.resource import Resource
from heat.engine.service import EngineService
from heat.engine.stack import Stack
from heat.objects import resource as resource_objects

from heat_fixes import action_context
from heat_fixes.engine import patch


class _Signal(threading.local):
    """The signal that this thread is handling."""

    hook: object = None  # the name of the hook to clear, as the user sent it


_signal = _Signal()


def patches() -> list[patch.Installable]:
    """Check that Heat has what the guard calls. There are no more patches."""
    patch.require(Stack, '_resource_from_db_resource')
    return []


@patch.around(EngineService, 'resource_signal')
def _note_hook(
    proceed: patch.Proceed, engine: EngineService, details: object
) -> object:
    """Tell the patches below which hook a signal clears, if any."""
    hook = details.get('unset_hook') if isinstance(details, dict) else None
    with action_context.replaced(_signal, hook=hook):
        return proceed()


@patch.around(Resource, '_signal_check_action')
def _allow_in_any_action(proceed: patch.Proceed) -> None:
    """Skip Heat's check of the last action for a signal that clears a hook."""
    if not _signal.hook:
        proceed()


@patch.around(Stack, 'resource_get')
def _prefer_paused_resource(
    proceed: patch.Proceed, stack: Stack, name: str
) -> Resource | None:
    """Of the resources that have a name, return the one that has the hook."""
    if _signal.hook and stack.convergence:
        rows = resource_objects.Resource.get_all_active_by_stack(
            stack.context, stack.id
        )
        for row in rows.values():
            has_hook = any(item.key == _signal.hook for item in row.data)
            if has_hook and row.name == name:
                return stack._resource_from_db_resource(row) or proceed()
    return proceed()
