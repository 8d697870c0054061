"""Guard: runs the follow-ups, and keeps the trust that they act on.

Heat 18 to 27 never look again at what an operation has left, and their final
reason does not mention it.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import time
from collections.abc import Iterator
from typing import Any

from heat.common import context as contexts
from heat.common import exception
from heat.engine import service
from heat.engine import stack as stacks
from oslo_config import cfg
from oslo_log import log as logging

from heat_fixes import clock, waits
from heat_fixes.engine import patch
from heat_fixes.follow_ups import notices, record, rounds, store, trust

LOG = logging.getLogger(__name__)

# No index leads to a kept trust, so one whose follow-ups went with a purge or
# a dismissal is sought only in every so many rounds.
_ROUNDS_FOR_A_SCAN = 12
_POLL_SECONDS = 5


def patches() -> list[patch.Installable]:
    """Check for what the guard calls, and return its other patches."""
    patch.require(stacks.Stack, '_delete_user_cred')
    return []


@patch.around(service.EngineService, 'start')
def _start(proceed: patch.Proceed, engine: Any) -> None:
    proceed()  # which runs in each worker, after the fork
    timer = functools.partial(tick, engine, itertools.count())
    engine.manage_thread_grp.add_timer(rounds.INTERVAL, timer, 1)


def tick(engine: Any, counter: Iterator[int]) -> None:
    try:
        is_scan_due = next(counter) % _ROUNDS_FOR_A_SCAN == 0
        if rounds.run(engine) or is_scan_due:
            rounds.release_trusts()
    except Exception:  # which would end the timer
        LOG.exception('The follow-ups could not finish their round')


@patch.around(service.EngineService, 'update_stack', 'delete_stack')
def _operate(
    proceed: patch.Proceed,
    engine: Any,
    cnxt: Any,
    stack_identity: Any,
    template: Any = None,
    params: Any = None,
    files: Any = None,
) -> Any:
    records = _unfinished(engine, cnxt, stack_identity)
    if not records:
        return proceed()
    given = str([template, params, files])
    named = [x for x in records if x.object_id and x.object_id in given]
    rounds.cancel(
        [each for each in named if each.goal == record.DELETE],
        "It is kept, because the stack's template names it",
    )
    result = proceed()
    # A context holds a database session, so each thread needs its own.
    context = contexts.RequestContext.from_dict(cnxt.to_dict())
    root_id = stack_identity['stack_id']
    is_update = proceed.func.__name__ == 'update_stack'
    engine.thread_group_mgr.start(
        root_id, _try, engine, context, root_id, is_update
    )
    return result


def _unfinished(
    engine: Any, cnxt: Any, stack_identity: Any
) -> list[record.Record]:
    """A stack's follow-ups. None of them if Heat is to refuse the caller."""
    records = rounds.unfinished(stack_identity.get('stack_id'))
    with contextlib.suppress(exception.HeatException):
        if records and engine._get_stack(cnxt, stack_identity):
            return records
    return []


def _try(engine: Any, context: Any, root_id: str, is_update: bool) -> None:
    """An update comes first, since it may put an object to use by name."""
    root = stacks.Stack.load(context, root_id, load_template=False)
    rounds.take_over(context, root)
    deadline = clock.now() + root.timeout_secs()
    while is_update and root_id in store.busy_in(root.tenant_id):
        if clock.now() > deadline:
            return
        waits.sleep(_POLL_SECONDS)
    rounds.try_as_caller(engine, context, root_id)


@patch.around(service.EngineService, 'abandon_stack')
def _abandon(
    proceed: patch.Proceed,
    engine: Any,
    cnxt: Any,
    stack_identity: Any,
    abandon: bool = True,
) -> Any:
    if abandon and cfg.CONF.enable_stack_abandon:
        records = _unfinished(engine, cnxt, stack_identity)
        rounds.cancel(records, 'It is kept, because the stack was abandoned')
    return proceed()


@patch.around(stacks.Stack, '_delete_credentials')
def _delete_credentials(proceed: patch.Proceed, stack: Any) -> Any:
    if stack.user_creds_id and not stack.owner_id:
        records = store.of_stack(stack.id)
        is_needed = any(each.needs_trust for each in records)
        if not is_needed:
            rounds.stop_watching(records)
        if is_needed or not _delete_trust(stack):
            trust.keep(stack.id, stack.user_creds_id)
            stack.user_creds_id = None
    return proceed()


def _delete_trust(stack: Any) -> bool:
    """Heat 18 to 27 forget a trust that Keystone has failed to delete."""
    try:
        stack._delete_user_cred(raise_keystone_exception=True)
    except Exception:  # which Heat has logged
        return False
    return True


# Every way in which Heat ends an operation comes here with the reason.
@patch.around(stacks.Stack, '_log_status')
def _end(proceed: patch.Proceed, stack: Any) -> None:
    if stack.id and not stack.owner_id and stack.status != stack.IN_PROGRESS:
        records = list(_conclude(stack))
        reason = str(stack.status_reason)
        if records and (summary := notices.summary(records)) not in reason:
            stack.status_reason = f'{reason.rstrip(".")}. {summary}'
    proceed()


def _conclude(root: Any) -> Iterator[record.Record]:
    """Note the operation's end, and yield what the tenant is to be told of."""
    began = f'{root.updated_time or root.created_time:{record.TIME_FORMAT}}'
    for each in store.of_stack(root.id):
        plan = each.follow_up
        if plan and plan.ended is None and each.state != record.CLOSED:
            store.change(each.following(ended=time.time()))
        is_recent = each.needs_trust or each.leftover.time >= began
        if each.is_open and (is_recent or root.action == root.DELETE):
            yield each
