"""Guard: an operation goes on after its engine has died or been restarted.

In Heat 18 to 27 the caller's token and the messages of a traversal exist only
in the engine that has them in hand. The watchdog finds the work.
"""

from __future__ import annotations

import functools
from typing import Any

from heat.engine import check_resource, scheduler, stack

from heat_fixes.engine.support import (
    callers,
    continuation,
    fence,
    seam,
    takeover,
)

_ACTIONS = 'CREATE', 'UPDATE', 'DELETE', 'ROLLBACK'


def seams() -> list[seam.Seam]:
    seam.require(check_resource, '_check_for_message')
    return [
        seam.Seam(stack.Stack, 'converge_stack', _converge),
        seam.Seam(stack.Stack, '_send_notification_and_add_event', _announce),
        seam.Seam(check_resource, 'check_resource_update', _update),
        seam.Seam(check_resource, 'check_resource_cleanup', _clean_up),
        seam.Seam(check_resource, 'propagate_check_resource', _propagate),
        *fence.seams(),
    ]


def _converge(original: Any, home: Any, *args: Any, **kwargs: Any) -> Any:
    # Only the messages know that a delete is an abandon, or a create an adopt.
    home._resumable = not (kwargs.get('abandon') or home.adopt_stack_data)
    return original(home, *args, **kwargs)


def _announce(original: Any, home: Any) -> None:
    """Heat calls this between storing a traversal and starting it."""
    starting = home.status == home.IN_PROGRESS and home.action in _ACTIONS
    if vars(home).pop('_resumable', False) and starting:
        callers.remember(home)
    original(home)


def _update(
    original: Any,
    rsrc: Any,
    template_id: Any,
    requires: Any,
    engine_id: str,
    stack: Any,
    msg_queue: Any,
) -> None:
    work = functools.partial(
        original, rsrc, template_id, requires, engine_id, stack, msg_queue
    )
    task = takeover.progress() and continuation.task_for(rsrc, template_id)
    if task:
        rsrc._calling_engine_id = engine_id
        work = functools.partial(
            scheduler.TaskRunner(task, rsrc),
            timeout=stack.time_remaining(),
            progress_callback=functools.partial(
                check_resource._check_for_message, msg_queue
            ),
        )
    fence.around(rsrc, work)


def _clean_up(original: Any, rsrc: Any, *args: Any, **kwargs: Any) -> None:
    interrupted = rsrc.status_reason == continuation.INTERRUPTED
    if takeover.progress() and interrupted and rsrc.action == rsrc.DELETE:
        continuation.prepare(rsrc)
    fence.around(rsrc, functools.partial(original, rsrc, *args, **kwargs))


def _propagate(
    original: Any,
    cnxt: Any,
    rpc_client: Any,
    next_res_id: Any,
    current_traversal: str,
    predecessors: Any,
    sender_key: Any,
    sender_data: Any,
    is_update: bool,
    *args: Any,
    **kwargs: Any,
) -> None:
    """Heat starts a resource each time that its last predecessor reports."""
    progress = takeover.progress()
    if not (progress and progress.told(sender_key, (next_res_id, is_update))):
        original(
            cnxt,
            rpc_client,
            next_res_id,
            current_traversal,
            predecessors,
            sender_key,
            sender_data,
            is_update,
            *args,
            **kwargs,
        )
