"""Guard: runs the follow-ups, and keeps the trust that they act on.

A follow-up is a later check on an object that an operation may have left in
the cloud, such as one that was assumed gone. The ``follow_ups`` package stores
and performs them, and this guard calls that package from Heat's engine.

Heat 18 to 27 never look again at what an operation has left behind, and the
stack's final status reason does not mention it.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import time
from collections.abc import Iterator, Mapping

from heat.common import exception
from heat.common.context import RequestContext
from heat.engine.service import EngineService
from heat.engine.stack import Stack
from oslo_config import cfg
from oslo_log import log as logging

from heat_fixes import clock, waits
from heat_fixes.engine import patch
from heat_fixes.follow_ups import notices, record, rounds, store, trust
from heat_fixes.follow_ups.record import Record

LOG = logging.getLogger(__name__)

# A purge or a dismissal can remove the last follow-ups of a kept trust. No
# index leads to such a trust, so an engine that has no follow-ups to run
# searches for them only once in this many rounds.
_ROUNDS_FOR_A_SCAN = 12
# The seconds between two checks of whether an update has ended.
_POLL_SECONDS = 5


def patches() -> list[patch.Installable]:
    """Check that Heat has what the guard calls. There are no more patches."""
    patch.require(Stack, '_delete_user_cred')
    return []


@patch.around(EngineService, 'start')
def _start_timer(proceed: patch.Proceed, engine: EngineService) -> None:
    """Start the rounds of follow-ups.

    Heat calls ``start`` in each engine process, after the fork.
    """
    proceed()
    callback = functools.partial(tick, engine, itertools.count())
    first_delay = 1
    engine.manage_thread_grp.add_timer(rounds.INTERVAL, callback, first_delay)


def tick(engine: EngineService, counter: Iterator[int]) -> None:
    """Run a round of follow-ups, and delete the trusts that none needs.

    ``counter`` numbers the rounds. An exception is only logged, because it
    would end the timer.
    """
    try:
        is_scan_due = next(counter) % _ROUNDS_FOR_A_SCAN == 0
        if rounds.run(engine) or is_scan_due:
            rounds.release_trusts()
    except Exception:
        LOG.exception('The follow-ups could not finish their round')


@patch.around(EngineService, 'update_stack', 'delete_stack')
def _follow_up_with_operation(
    proceed: patch.Proceed,
    engine: EngineService,
    cnxt: RequestContext,
    stack_identity: Mapping[str, str],
    template: object = None,
    params: object = None,
    files: object = None,
) -> object:
    """Have a stack's next update or delete try its follow-ups once.

    The try runs in its own thread, so that it never holds the operation up.
    Before that, the delete of any object that the update names is cancelled.
    """
    records = _unfinished_records(engine, cnxt, stack_identity)
    if not records:
        return proceed()
    request_text = str([template, params, files])
    named_deletes = [
        stored
        for stored in records
        if stored.goal == record.DELETE
        and stored.object_id
        and stored.object_id in request_text
    ]
    rounds.cancel(
        named_deletes, "It is kept, because the stack's template names it"
    )
    result = proceed()
    # A context holds a database session, so each thread needs its own.
    context = RequestContext.from_dict(cnxt.to_dict())
    root_id = stack_identity['stack_id']
    is_update = proceed.func.__name__ == 'update_stack'
    engine.thread_group_mgr.start(
        root_id, _try_follow_ups, engine, context, root_id, is_update
    )
    return result


def _unfinished_records(
    engine: EngineService,
    context: RequestContext,
    stack_identity: Mapping[str, str],
) -> list[Record]:
    """Return the records of a stack whose follow-ups may still be tried.

    Return no records if the caller may not see the stack, since Heat is about
    to refuse the request.
    """
    records = rounds.unfinished(stack_identity.get('stack_id', ''))
    with contextlib.suppress(exception.HeatException):
        if records and engine._get_stack(context, stack_identity):
            return records
    return []


def _try_follow_ups(
    engine: EngineService,
    context: RequestContext,
    root_id: str,
    is_update: bool,
) -> None:
    """Try a stack's follow-ups as the caller of its new operation.

    An update must end first, because it may put an object to use by its name.
    """
    root = Stack.load(context, root_id, load_template=False)
    rounds.take_over(context, root)
    deadline = clock.now() + root.timeout_secs()
    while is_update and root_id in store.in_progress_in_project(
        root.tenant_id
    ):
        if clock.now() > deadline:
            return
        waits.sleep(_POLL_SECONDS)
    rounds.try_as_caller(engine, context, root_id)


@patch.around(EngineService, 'abandon_stack')
def _cancel_on_abandon(
    proceed: patch.Proceed,
    engine: EngineService,
    cnxt: RequestContext,
    stack_identity: Mapping[str, str],
    abandon: bool = True,
) -> object:
    """Cancel all the follow-ups of a stack that is being abandoned."""
    if abandon and cfg.CONF.enable_stack_abandon:  # and not only exported
        records = _unfinished_records(engine, cnxt, stack_identity)
        rounds.cancel(records, 'It is kept, because the stack was abandoned')
    return proceed()


@patch.around(Stack, '_delete_credentials')
def _keep_needed_trust(proceed: patch.Proceed, stack: Stack) -> object:
    """Keep a deleted stack's trust if a follow-up needs it.

    A trust that Keystone fails to delete is kept too, so that a later round
    can delete it. Heat 18 to 27 forget such a trust.
    """
    if stack.user_creds_id and not stack.owner_id:
        records = store.of_stack(stack.id)
        if any(stored.needs_trust for stored in records):
            _keep_trust(stack)
        else:
            rounds.stop_watching(records)
            if not _delete_trust(stack):
                _keep_trust(stack)
    return proceed()


def _keep_trust(stack: Stack) -> None:
    """Take a stack's trust from it, so that Heat does not delete the trust."""
    trust.keep(stack.id, stack.user_creds_id)
    stack.user_creds_id = None


def _delete_trust(stack: Stack) -> bool:
    """Delete a stack's trust, and return whether that has succeeded."""
    try:
        stack._delete_user_cred(raise_keystone_exception=True)
    except Exception:  # Heat has logged it
        return False
    return True


@patch.around(Stack, '_log_status')
def _add_summary_to_reason(proceed: patch.Proceed, stack: Stack) -> None:
    """Add a summary of its leftovers to a top-level stack's final reason.

    Every way in which Heat ends an operation calls ``_log_status`` once it has
    set the reason.
    """
    if stack.id and not stack.owner_id and stack.status != stack.IN_PROGRESS:
        records = _end_operation(stack)
        reason = str(stack.status_reason)
        if records:
            summary = notices.summary(records)
            if summary not in reason:
                stack.status_reason = f'{reason.rstrip(".")}. {summary}'
    proceed()


def _end_operation(root: Stack) -> list[Record]:
    """Store in a stack's follow-ups that their operation has ended.

    Return the records that the tenant is to be told of. After a delete those
    are all the listed records that are not closed. After another operation
    they are only the ones that it has made, or that still need the trust.
    """
    began = f'{root.updated_time or root.created_time:{record.TIME_FORMAT}}'
    to_report = []
    for stored in store.of_stack(root.id):
        follow_up = stored.follow_up
        is_closed = stored.state == record.CLOSED
        if follow_up and follow_up.ended is None and not is_closed:
            store.change(stored.with_follow_up(ended=time.time()))
        is_current = stored.needs_trust or stored.leftover.time >= began
        if stored.needs_attention and (
            is_current or root.action == root.DELETE
        ):
            to_report.append(stored)
    return to_report
