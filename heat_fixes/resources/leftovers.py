"""Records what may be left in the cloud, as an event and a log warning."""

from __future__ import annotations

from typing import Any

from heat.engine import event, stack

from heat_fixes.clients import operation

__all__ = ['ASSUMED_GONE', 'LEFT', 'TWIN', 'record']

# Each starts its events, which are searched for by it.
ASSUMED_GONE = 'Assumed gone'
LEFT = 'Left behind'
TWIN = 'Possibly left'


def record(
    resource: Any, cause: str, physical_id: str, why: str, kind: str = ''
) -> None:
    """``kind`` is for an object that is not the resource's own."""
    what = f'{kind or resource.type()} {physical_id}'.strip()
    if cause == ASSUMED_GONE:
        what += ', which may still exist'
    message = f'{cause}: {what}. {why[:1].upper()}{why[1:].rstrip(".")}.'
    operation.Scope(resource).report(message)
    if resource.stack.owner_id:
        # Once a nested stack is deleted, its root no longer lists its events.
        root = stack.Stack.load(
            resource.context,
            resource.stack.root_stack_id(),
            load_template=False,
        )
        about = physical_id, None, None, resource.name, resource.type()
        state = resource.action, resource.IN_PROGRESS
        event.Event(resource.context, root, *state, message, *about).store()
