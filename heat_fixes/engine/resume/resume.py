"""Guard: continues an operation after its engine has died or been restarted.

In Heat 18 to 27 the caller's token and the messages of a traversal exist only
in the engine that is processing them. This guard stores the caller, and makes
a resource safe to process again. The watchdog finds the lost work, and hands
it to ``takeover.py``.
"""

from __future__ import annotations

import functools
import queue
from collections.abc import Callable

from heat.common.context import RequestContext
from heat.engine import check_resource, scheduler
from heat.engine.resource import Resource
from heat.engine.stack import Stack

from heat_fixes.engine import db, handler, patch
from heat_fixes.engine.resume import (
    continuation,
    fencing,
    saved_context,
    takeover,
)

_RESUMABLE_ACTIONS = 'CREATE', 'UPDATE', 'DELETE', 'ROLLBACK'


def patches() -> list[patch.Installable]:
    """Check what the guard calls, and return the patches of its parts."""
    patch.require(check_resource, '_check_for_message')
    patch.require(Stack, '_delete_credentials')
    return [
        *patch.declared_in(fencing),
        *handler.with_filter('resume', continuation.after_nested_stack),
    ]


@patch.around(Stack, 'converge_stack')
def _mark_resumable(
    proceed: patch.Proceed, stack: Stack, abandon: bool = False
) -> object:
    """Tell ``_save_caller`` whether the new traversal can be resumed.

    An abandon or an adopt cannot be. Only its messages tell it from a delete
    or a create, and those messages die with the engine.
    """
    stack._resumable = not (abandon or stack.adopt_stack_data)
    return proceed()


@patch.around(Stack, 'store')
def _save_caller(proceed: patch.Proceed, stack: Stack) -> object:
    """Store a new traversal's caller, just before Heat stores the traversal.

    In that order, an engine's death cannot leave a traversal without a caller.
    """
    is_starting = (
        stack.status == stack.IN_PROGRESS
        and stack.action in _RESUMABLE_ACTIONS
    )
    # The mark is removed, because only the traversal's first store counts.
    is_resumable = vars(stack).pop('_resumable', False)
    if is_resumable and is_starting and stack.id:
        saved_context.save(stack)
    return proceed()


@patch.around(Stack, 'mark_failed')
def _save_rollback_target(proceed: patch.Proceed, stack: Stack) -> object:
    """Record that a rollback is due, before Heat stores the failure.

    Heat begins the rollback only afterwards, and the engine may die between
    the two steps.
    """
    has_target = stack.action == stack.CREATE or (
        stack.action == stack.UPDATE and stack.prev_raw_template_id
    )
    if stack.convergence and has_target and not stack.disable_rollback:
        saved_context.save_rollback_target(stack)
    return proceed()


@patch.around(check_resource, 'check_resource_update')
def _update_node(
    proceed: patch.Proceed,
    resource: Resource,
    template_id: int,
    engine_id: str,
    stack: Stack,
    msg_queue: queue.Queue[str],
) -> None:
    """Create or update a resource behind a fence, or continue doing so."""
    work: Callable[[], None] = proceed
    task = None
    if takeover.current_progress():
        task = continuation.task_for(resource, template_id)
    if task:
        # Run the task as Heat runs its own: with the engine's ID for the
        # lock, the stack's timeout, and a check for a cancel.
        resource._calling_engine_id = engine_id
        work = functools.partial(
            scheduler.TaskRunner(task, resource),
            timeout=stack.time_remaining(),
            progress_callback=functools.partial(
                check_resource._check_for_message, msg_queue
            ),
        )
    fencing.run_fenced(resource, work)


@patch.around(check_resource, 'check_resource_cleanup')
def _cleanup_node(proceed: patch.Proceed, resource: Resource) -> None:
    """Delete a resource behind a fence, or continue its interrupted delete."""
    is_interrupted_delete = (
        resource.status_reason == continuation.INTERRUPTED
        and resource.action == resource.DELETE
    )
    if takeover.current_progress() and is_interrupted_delete:
        continuation.prepare(resource)
        # The takeover has marked the resource FAILED, and Heat would ignore
        # the Snapshot deletion policy of a failed resource.
        resource.status = resource.IN_PROGRESS
    fencing.run_fenced(resource, proceed)


@patch.around(check_resource, 'propagate_check_resource')
def _propagate_once(
    proceed: patch.Proceed,
    context: RequestContext,
    next_res_id: int | str,
    sender_key: db.NodeKey,
    is_update: bool,
) -> None:
    """Skip a node's report to another if the dead engine had made it already.

    Heat starts a resource each time that a report leaves it waiting for no
    other, so a repeated report would start the resource twice.
    """
    progress = takeover.current_progress()
    receiver = next_res_id, is_update
    if progress and progress.has_propagated(sender_key, receiver):
        return
    proceed()


@patch.around(Stack, 'mark_complete')
def _delete_credentials_first(proceed: patch.Proceed, stack: Stack) -> None:
    """Delete the project and the trust before storing DELETE_COMPLETE.

    Heat 18 to 27 delete them afterwards, and leak them if the engine dies in
    between. In this order, the delete can still be resumed. Without a resume,
    Heat's order is better, because such a death leaves the stack complete.
    """
    if stack.action == stack.DELETE and not stack.owner_id:
        abandon = False
        status, reason = stack._delete_credentials(stack.COMPLETE, '', abandon)
        if status == stack.FAILED:
            stack.mark_failed(reason)
            return
        # Heat calls the method again as it purges the stack.
        stack._delete_credentials = lambda status, reason, _: (status, reason)
    proceed()
