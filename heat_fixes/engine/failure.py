"""Fails a stack from outside its traversal, exactly once."""

from collections.abc import Collection
from typing import Any

from heat.common import context as contexts
from heat.engine import stack as stacks
from heat.engine import stack_lock, sync_point
from oslo_log import log as logging
from oslo_utils import uuidutils

from heat_fixes import action_context, opts
from heat_fixes.engine import db, patch
from heat_fixes.follow_ups import notices

LOG = logging.getLogger(__name__)


def require() -> None:
    patch.require(
        stacks.Stack,
        'mark_failed',
        '_add_event',
        '_send_notification_and_add_event',
        'reset_stack_and_resources_in_progress',
    )
    patch.require(sync_point, 'delete_all')


def payload(stack: Any, reason: str) -> dict[str, str]:
    """For a notification about a stack."""
    return {
        'stack_id': stack.id,
        'stack_name': stack.name,
        'project': stack.tenant_id,
        'action': stack.action,
        'reason': reason,
    }


def fail(
    service: Any,
    stack_id: str,
    traversal: str,
    reason: str,
    context: Any = None,
    dead_engines: Collection[str] = (),
    roll_back: bool = False,
) -> bool:
    """Return False if the traversal had ended or been overtaken.

    With the caller's context, Heat goes on as after any failure. Without it,
    only ``roll_back`` allows that, and on the stack's trust.
    """
    # The status is written first and directly: Heat's own way needs the
    # template, the message bus and a new thread, and any may be the fault.
    claim = uuidutils.generate_uuid()
    if not db.claim_failure(stack_id, traversal, claim, reason):
        return False
    LOG.warning('Failed stack %s: %s', stack_id, reason)
    if dead_engines:
        db.release_resources(stack_id, dead_engines, 'The engine died')
    admin = contexts.get_admin_context()
    sync_point.delete_all(admin, stack_id, traversal)
    stack = stacks.Stack.load(admin, stack_id, load_template=False)
    # Heat finds a snapshot, and labels a notification, by this.
    admin.project_id = stack.tenant_id
    if context is None:
        notices.notify(admin, 'watchdog', payload(stack, reason))
    may_use_trust = roll_back and opts.get().renew_expired_tokens
    try:
        if stack.action == stack.SNAPSHOT:
            _fail_snapshot(context or admin, stack_id, traversal, reason)
        elif context is not None or may_use_trust:
            _let_heat_finish(service, stack_id, claim, reason, context)
            return True
        stack._send_notification_and_add_event()
    except Exception:
        LOG.exception('Could not notify or roll back stack %s', stack_id)
        stack._add_event(stack.action, stack.FAILED, reason)
    return True


def fail_legacy(service: Any, stack_id: str, reason: str) -> None:
    """Heat does this for all legacy stacks at once, and only as it starts."""
    admin = contexts.get_admin_context()
    lock = stack_lock.StackLock(admin, stack_id, service.engine_id)
    lock.acquire(retry=False)  # which takes it only from a dead engine
    try:
        stack = stacks.Stack.load(admin, stack_id)
        if stack.status == stack.IN_PROGRESS:
            stack.reset_stack_and_resources_in_progress(reason)
            notices.notify(admin, 'watchdog', payload(stack, reason))
            if stack.defer_state_persist():
                stack.persist_state_and_release_lock(service.engine_id)
    finally:
        lock.release()


def _fail_snapshot(
    context: Any, stack_id: str, traversal: str, reason: str
) -> None:
    """From Heat 26 a snapshot has the ID of the traversal that makes it."""
    stack = stacks.Stack.load(context, stack_id)
    if hasattr(stack, 'update_snapshot'):
        stack.current_traversal = traversal
        stack.update_snapshot(reason, stack.CREATE, stack.FAILED)


def _let_heat_finish(
    service: Any, stack_id: str, claim: str, reason: str, context: Any
) -> None:
    """The event, the notification and the rollback."""
    # Keystone being down must not hold up the next stack.
    with action_context.without_retries():
        stack = stacks.Stack.load(
            context or contexts.get_admin_context(),
            stack_id,
            use_stored_context=context is None,
        )
        if stack.current_traversal == claim:
            stack.thread_group_mgr = service.thread_group_mgr
            stack.mark_failed(reason)
