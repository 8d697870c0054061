"""Guard: an operation goes on after its engine has died or been restarted.

In Heat 18 to 27 the caller's token and the messages of a traversal exist only
in the engine that has them in hand. The watchdog finds the work.
"""

import functools
from collections.abc import Callable
from typing import Any

from heat.engine import check_resource, scheduler, stack

from heat_fixes.engine import handler, patch
from heat_fixes.engine.resume import (
    continuation,
    fencing,
    saved_context,
    takeover,
)

_ACTIONS = 'CREATE', 'UPDATE', 'DELETE', 'ROLLBACK'


def patches() -> list[patch.Installable]:
    patch.require(check_resource, '_check_for_message')
    return [
        *patch.declared_in(fencing),
        *handler.with_filter('resume', continuation.after_nested_stack),
    ]


@patch.around(stack.Stack, 'converge_stack')
def _converge(proceed: patch.Proceed, home: Any, abandon: bool = False) -> Any:
    # Only the messages know that a delete is an abandon, or a create an adopt.
    home._resumable = not (abandon or home.adopt_stack_data)
    return proceed()


@patch.around(stack.Stack, 'store')
def _store(proceed: patch.Proceed, home: Any) -> Any:
    """The caller comes first, so that no stored traversal is without one."""
    starting = home.status == home.IN_PROGRESS and home.action in _ACTIONS
    if vars(home).pop('_resumable', False) and starting and home.id:
        saved_context.save(home)
    return proceed()


@patch.around(stack.Stack, 'mark_failed')
def _fail(proceed: patch.Proceed, home: Any) -> Any:
    """Heat stores the failure, and only then begins the rollback."""
    has_target = home.action == home.CREATE or (
        home.action == home.UPDATE and home.prev_raw_template_id
    )
    if home.convergence and has_target and not home.disable_rollback:
        saved_context.save_rollback_target(home)
    return proceed()


@patch.around(check_resource, 'check_resource_update')
def _update(
    proceed: patch.Proceed,
    rsrc: Any,
    template_id: Any,
    engine_id: str,
    stack: Any,
    msg_queue: Any,
) -> None:
    work: Callable[[], None] = proceed
    task = takeover.current_progress() and continuation.task_for(
        rsrc, template_id
    )
    if task:
        rsrc._calling_engine_id = engine_id
        work = functools.partial(
            scheduler.TaskRunner(task, rsrc),
            timeout=stack.time_remaining(),
            progress_callback=functools.partial(
                check_resource._check_for_message, msg_queue
            ),
        )
    fencing.run_fenced(rsrc, work)


@patch.around(check_resource, 'check_resource_cleanup')
def _clean_up(proceed: patch.Proceed, rsrc: Any) -> None:
    interrupted = rsrc.status_reason == continuation.INTERRUPTED
    if (
        takeover.current_progress()
        and interrupted
        and rsrc.action == rsrc.DELETE
    ):
        continuation.prepare(rsrc)
        # Heat makes no snapshot of a FAILED resource before it deletes it.
        rsrc.status = rsrc.IN_PROGRESS
    fencing.run_fenced(rsrc, proceed)


@patch.around(check_resource, 'propagate_check_resource')
def _propagate(
    proceed: patch.Proceed,
    cnxt: Any,
    next_res_id: Any,
    sender_key: Any,
    is_update: bool,
) -> None:
    """Heat starts a resource each time that its last predecessor reports."""
    progress = takeover.current_progress()
    if not (
        progress
        and progress.has_propagated(sender_key, (next_res_id, is_update))
    ):
        proceed()
