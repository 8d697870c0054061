"""Takes a dead engine's part of a traversal over, as the original caller.

The traversal stays the same. So do its deadline, its rollback target, all that
has finished, and the work that live engines are doing.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from heat.common.context import RequestContext
from heat.engine.stack import Stack

from heat_fixes import action_context, errors, rescues
from heat_fixes.clients.auth import renewal
from heat_fixes.engine import db, notifications
from heat_fixes.engine.resume import continuation, saved_context
from heat_fixes.engine.traversal import Node, Progress
from heat_fixes.follow_ups import notices
from heat_fixes.resources import leftovers

if TYPE_CHECKING:
    from heat.engine.service import EngineService

# The most times that one traversal is resumed. There is a limit because the
# operation itself may be what kills the engines.
MOST_RESUMES = 4


class _Message(NamedTuple):
    """The arguments of Heat's ``check_resource``, in their order."""

    context: RequestContext
    resource_id: int | str
    traversal: str
    data: dict[str, Any]
    is_update: bool
    adopt_stack_data: None  # an adopt is never resumed
    converge: bool


class _Takeover(threading.local):
    progress: Progress | None = None


_thread = _Takeover()


def current_progress() -> Progress | None:
    """Return how far the traversal had got when this thread took it over.

    Return None if the thread is processing an ordinary message.
    """
    return _thread.progress


def attempt(
    engine: EngineService,
    row: db.StackRow,
    ready: Collection[str],
    dead_engines: Collection[str],
    cause: str,
) -> None:
    """Resume a stalled traversal, unless another engine is quicker.

    ``ready`` has the IDs of the nodes to start again, and ``dead_engines`` are
    those whose locks on these nodes may be broken. ``cause`` goes into the
    stack's event. Raise Blocked, with the reason, if the operation may not go
    on.
    """
    caller = saved_context.load(row.traversal)
    if caller is None:  # the traversal has ended, or has been overtaken
        return
    resumes = row.resumes or 0
    stack = _claim(engine, row.id, row.traversal, resumes, caller)
    if stack is None:
        return
    resources = {
        str(resource.id): resource
        for resource in db.resources([row.id], locked_only=False)
    }
    taken_over = [
        resource.id
        for resource in resources.values()
        if any(node_id in ready for node_id in resource.node_ids)
    ]
    db.release_resources(
        row.id, dead_engines, continuation.INTERRUPTED, only=taken_over
    )
    _announce(stack, stack.action, cause, resumes)

    progress = Progress(row)
    ready_nodes = progress.ready()
    if not progress.has_begun:
        _begin_again(engine, stack)
    elif not ready_nodes:  # the engine died after the last node's report
        engine.thread_group_mgr.start(stack.id, stack.mark_complete)
    else:
        for node in ready_nodes:
            if node.entity_id in ready:
                resource = _active_row(stack, resources, progress, node)
                _restart_node(engine, stack, caller, progress, node, resource)


def roll_back(engine: EngineService, row: db.IdleCallerRow) -> bool:
    """Begin the rollback that was due when a failed stack's engine died.

    Return whether a rollback was due, whichever engine begins it. Raise
    Blocked, with the reason, if the rollback may not begin.
    """
    caller = saved_context.load(row.traversal)
    if caller is None or 'rollback_to' not in caller:
        return False
    stack = _claim(engine, row.id, row.traversal, row.resumes, caller)
    if stack is not None:
        _announce(stack, stack.ROLLBACK, 'its engine stopped', row.resumes)
        stack.prev_raw_template_id = caller['rollback_to']
        stack.rollback()
    return True


def _claim(
    engine: EngineService,
    stack_id: str,
    traversal: str,
    resumes: int,
    caller: saved_context.Caller,
) -> Stack | None:
    """Load a stack as its caller, and win the right to resume its traversal.

    Return None if another engine or a newer operation has been quicker. Raise
    Blocked if the operation may not go on, or the caller may not act any more.
    """
    context = RequestContext.from_dict(caller['context'])
    stack = Stack.load(context, stack_id)
    why = _why_not_resume(stack, resumes) or renewal.caller_refusal(context)
    if why:
        raise errors.Blocked(why)
    stack.converge = caller['converge']
    stack.thread_group_mgr = engine.thread_group_mgr
    if stack.current_traversal != traversal:
        return None
    return stack if saved_context.claim(traversal, resumes) else None


def _why_not_resume(stack: Stack, resumes: int) -> str | None:
    """Return why a stack's operation may not go on, or None if it may."""
    root = leftovers.root_of(stack)
    if stack.status == stack.FAILED:
        # A rollback is due, which may take a whole timeout of its own.
        if stack.time_elapsed() > 2 * stack.timeout_secs():
            return 'its timeout has passed'
    elif stack.has_timed_out() or root.has_timed_out():
        return 'its timeout has passed'
    elif root.status == root.FAILED:
        return 'its top-level stack has failed'
    if resumes >= MOST_RESUMES:
        return f'it has been resumed {resumes} times, and may be the cause'
    return None


def _announce(stack: Stack, action: str, cause: str, resumes: int) -> None:
    """Report a resume in the log, as an event and as a notification."""
    event = (
        f'Resumed: stack {action} goes on after {cause} '
        f'({resumes + 1} of at most {MOST_RESUMES} times)'
    )
    root = leftovers.root_of(stack)
    operation = action_context.Operation(root.id, stack.context.request_id)
    rescues.record(rescues.RESUME, event, operation)
    stack._add_event(action, stack.IN_PROGRESS, event)
    payload = notifications.payload(root, stack, event)
    notices.notify(stack.context, 'resume', payload)


def _begin_again(engine: EngineService, stack: Stack) -> None:
    """Begin a traversal whose engine died before it had started any node."""
    db.forget_progress(stack.id, stack.current_traversal)
    stop_workers = None
    if stack.action == stack.DELETE:
        # Heat's own delete first stops the workers of earlier traversals.
        stop_workers = functools.partial(
            engine.worker_service.stop_all_workers, stack
        )
    engine.thread_group_mgr.start(
        stack.id, stack._converge_create_or_update, pre_converge=stop_workers
    )


def _active_row(
    stack: Stack,
    resources: dict[str, db.ResourceRow],
    progress: Progress,
    node: Node,
) -> db.ResourceRow | None:
    """Return the resource that does a node's work.

    That is the node's own resource, or the latest replacement that this
    traversal has made for it. Return None if the node has no resource row.
    """
    resource = resources.get(node.entity_id)
    while resource and node.is_update:
        replacement = resources.get(str(resource.replaced_by))
        # Every row that is older than the traversal has a cleanup node.
        if (
            replacement is None
            or progress.has_cleanup_node(replacement.id)
            or replacement.template_id != stack.t.id
        ):
            break
        resource = replacement
    return resource


def _restart_node(
    engine: EngineService,
    stack: Stack,
    caller: saved_context.Caller,
    progress: Progress,
    node: Node,
    resource: db.ResourceRow | None,
) -> None:
    """Start a ready node again, on the resource that does its work.

    If the work had not begun, the lost message is sent again for any engine to
    take. Otherwise a thread of this engine processes the message, because only
    this engine knows that it continues interrupted work.
    """
    message = _Message(
        # A context holds a database session, so each thread needs its own.
        context=RequestContext.from_dict(caller['context']),
        resource_id=resource.id if resource else node.entity_id,
        traversal=stack.current_traversal,
        data=progress.input_data(node),
        is_update=node.is_update,
        adopt_stack_data=None,
        converge=caller['converge'],
    )
    if (
        resource
        and _is_untouched(stack, resource)
        and not progress.has_propagated(node)
    ):
        stack.worker_client.check_resource(*message)
    else:
        engine.thread_group_mgr.start(
            stack.id, _process, engine, progress, node, message
        )


def _is_untouched(stack: Stack, resource: db.ResourceRow) -> bool:
    """Return whether the traversal has not begun to act on a resource."""
    return (
        resource.engine_id is None
        and resource.status_reason != continuation.INTERRUPTED
        and (resource.action == 'INIT' or resource.template_id != stack.t.id)
    )


def _process(
    engine: EngineService, progress: Progress, node: Node, message: _Message
) -> None:
    """Process a node's message in this thread, marked as a takeover."""
    with action_context.replaced(_thread, progress=progress):
        if node.entity_id.isdecimal():
            engine.worker_service.check_resource(*message)
        else:
            # From Heat 26, a stack's delete has a node for each snapshot.
            engine.worker_service.check_resource(
                *message, node_type='snapshot'
            )
