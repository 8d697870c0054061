"""Guard: tells the session which resource or query each call is for.

Without it nothing is ever assumed gone, and waits reach only the log.
"""

from __future__ import annotations

import time
from collections.abc import Generator
from typing import Any

from heat.engine import event, resource, service, stack

from heat_fixes.clients import operation
from heat_fixes.engine.support import seam

# Someone is waiting for these, and Heat can answer them without the service.
_QUERIES = (
    'describe_stack_resource',
    'describe_stack_resources',
    'list_resource_types',
    'list_stack_resources',
    'show_output',
    'show_stack',
)
_QUERY_RETRY_SECONDS = 15


def seams() -> list[seam.Seam]:
    seam.require(resource.Resource, '_add_event')
    return [
        seam.Seam(resource.Resource, 'action_handler_task', _handle),
        *(seam.Seam(service.EngineService, name, _query) for name in _QUERIES),
    ]


def _query(original: Any, *args: Any, **kwargs: Any) -> Any:
    current = operation.Operation()
    current.retry_until = time.monotonic() + _QUERY_RETRY_SECONDS
    with operation.running(current):
        return original(*args, **kwargs)


def _handle(
    original: Any, rsrc: Any, action: str, *args: Any, **kwargs: Any
) -> Generator[Any, None, None]:
    current = operation.Operation(rsrc, deleting=action == rsrc.DELETE)
    task = original(rsrc, action, *args, **kwargs)
    physical_id = rsrc.resource_id
    try:
        yield from seam.around_steps(task, lambda: operation.running(current))
    finally:
        # After a failure too: Heat may have forgotten a part, such as a port.
        for why in dict(current.assumptions).values():
            _record(current, physical_id, why)


def _record(current: operation.Operation, physical_id: str, why: str) -> None:
    rsrc = current.resource
    message = (
        f'Assumed gone: {rsrc.type()} {physical_id}, because '
        f'{why}. It may still exist.'
    )
    current.report(message)
    if rsrc.stack.owner_id:
        # Once a nested stack is deleted, its root no longer lists its events.
        root = stack.Stack.load(
            rsrc.context, rsrc.stack.root_stack_id(), load_template=False
        )
        about = physical_id, None, None, rsrc.name, rsrc.type()
        state = rsrc.action, rsrc.IN_PROGRESS
        event.Event(rsrc.context, root, *state, message, *about).store()
