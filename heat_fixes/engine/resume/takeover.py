"""Takes a dead engine's part of a traversal over, as the original caller.

The traversal stays the same, and with it the deadline, the rollback target,
what has finished, and the work that live engines have in hand.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Collection
from typing import Any

from heat.common import context as contexts
from heat.engine import stack as stacks
from oslo_log import log as logging

from heat_fixes import action_context, errors
from heat_fixes.clients.auth import renewal
from heat_fixes.engine import db, failure, traversal
from heat_fixes.engine.resume import continuation, saved_context
from heat_fixes.follow_ups import notices

LOG = logging.getLogger(__name__)

MOST_RESUMES = 4


class _Takeover(threading.local):
    # The traversal as it was, if this thread is taking a part of it over.
    progress: traversal.Progress | None = None


_thread = _Takeover()


def current_progress() -> traversal.Progress | None:
    """Return the traversal as it was, if this thread is taking it over."""
    return _thread.progress


def attempt(
    engine: Any,
    row: Any,
    due: Collection[str],
    dead: Collection[str],
    cause: str,
) -> None:
    """Raises ``Blocked`` if the operation may not go on."""
    caller = saved_context.load(row.traversal)
    if caller is None or (stack := _claim(engine, row, caller)) is None:
        return  # another operation or engine has overtaken this one
    rows = {str(each.id): each for each in db.resources([row.id], False)}
    taken = [
        each.id
        for each in rows.values()
        if {str(each.id), str(each.replaces)} & set(due)
    ]
    db.release_resources(row.id, dead, continuation.INTERRUPTED, taken)
    _announce(stack, stack.action, cause, row.resumes)
    start = functools.partial(engine.thread_group_mgr.start, stack.id)
    state = traversal.Progress(row)
    if not state.has_begun:
        db.forget_progress(stack.id, row.traversal)
        stop = functools.partial(engine.worker_service.stop_all_workers, stack)
        first = stop if stack.action == stack.DELETE else None
        start(stack._converge_create_or_update, pre_converge=first)
    elif not state.ready():
        start(stack.mark_complete)
    for node in state.ready():
        if node[0] in due:
            active_row = _active_row(stack, rows, state, node)
            message = _message(caller, row.traversal, state, node, active_row)
            if (
                active_row
                and _is_untouched(stack, active_row)
                and not state.has_propagated(node)
            ):
                stack.worker_client.check_resource(*message)
            else:
                start(_run, engine, state, node, message)


def roll_back(engine: Any, row: Any) -> bool:
    """Begin the rollback that was due when a failed stack's engine died.

    Return False if none was. Raises ``Blocked`` if it may not begin.
    """
    caller = saved_context.load(row.traversal)
    if caller is None or 'rollback_to' not in caller:
        return False
    if (stack := _claim(engine, row, caller)) is not None:
        _announce(stack, stack.ROLLBACK, 'its engine stopped', row.resumes)
        stack.prev_raw_template_id = caller['rollback_to']
        stack.rollback()
    return True


def _claim(engine: Any, row: Any, caller: dict[str, Any]) -> Any:
    """The stack, as its caller. None if another engine has been quicker."""
    context = contexts.RequestContext.from_dict(caller['context'])
    stack = stacks.Stack.load(context, row.id)
    why = _objection(stack, row.resumes) or renewal.caller_refusal(context)
    if why:
        raise errors.Blocked(why)
    stack.converge = caller['converge']
    stack.thread_group_mgr = engine.thread_group_mgr
    is_current = stack.current_traversal == row.traversal
    won = is_current and saved_context.claim(row.traversal, row.resumes)
    return stack if won else None


def _announce(stack: Any, action: str, cause: str, resumes: int) -> None:
    event = (
        f'Resumed: stack {action} goes on after {cause} '
        f'({resumes + 1} of at most {MOST_RESUMES} times)'
    )
    LOG.warning('%s (stack %s)', event, stack.id)
    stack._add_event(action, stack.IN_PROGRESS, event)
    notices.notify(stack.context, 'resume', failure.payload(stack, event))


def _active_row(
    stack: Any, rows: Any, state: traversal.Progress, node: Any
) -> Any:
    """The resource itself, or the replacement that this traversal made."""
    row = rows.get(node[0])
    while row and node[1]:
        new = rows.get(str(row.replaced_by))
        if not new or state.has(new.id) or new.template_id != stack.t.id:
            break
        row = new
    return row


def _is_untouched(stack: Any, row: Any) -> bool:
    """Whether any engine can be sent the message that was lost."""
    return (
        row.engine_id is None
        and row.status_reason != continuation.INTERRUPTED
        and (row.action == 'INIT' or row.template_id != stack.t.id)
    )


def _message(
    caller: Any, traversal_id: str, state: Any, node: Any, active_row: Any
) -> tuple[Any, ...]:
    entity = active_row.id if active_row else node[0]
    # A context holds a database session, so each thread needs its own.
    context = contexts.RequestContext.from_dict(caller['context'])
    data, converge = state.input_data(node), caller['converge']
    return context, entity, traversal_id, data, node[1], None, converge


def _run(engine: Any, state: Any, node: Any, message: Any) -> None:
    # From Heat 26 a stack's delete has a node for each of its snapshots.
    kind = {} if node[0].isdecimal() else {'node_type': 'snapshot'}
    with action_context.replaced(_thread, progress=state):
        engine.worker_service.check_resource(*message, **kind)


def _objection(stack: Any, resumes: int) -> str | None:
    root = stack
    if stack.owner_id:
        root = stacks.Stack.load(
            stack.context, stack.root_stack_id(), load_template=False
        )
    if stack.status == stack.FAILED:  # whose rollback has its own timeout
        if stack.time_elapsed() > 2 * stack.timeout_secs():
            return 'its timeout has passed'
    elif stack.has_timed_out() or root.has_timed_out():
        return 'its timeout has passed'
    elif root.status == root.FAILED:
        return 'its top-level stack has failed'
    if resumes >= MOST_RESUMES:
        return f'it has been resumed {resumes} times, and may be the cause'
    return None
