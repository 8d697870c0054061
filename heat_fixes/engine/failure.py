"""Fails a stack from outside its traversal, exactly once.

The ``watchdog`` and ``worker_errors`` guards use this for an operation that
Heat's own code would never end.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from heat.common import context as contexts
from heat.engine import stack_lock, sync_point
from heat.engine.stack import Stack
from oslo_log import log as logging
from oslo_utils import uuidutils

from heat_fixes import action_context, opts
from heat_fixes.engine import db, notifications, patch

if TYPE_CHECKING:
    from heat.engine.service import EngineService
    from heat.engine.worker import WorkerService

LOG = logging.getLogger(__name__)


def require() -> None:
    """Raise AttributeError if Heat lacks a method that this module calls."""
    patch.require(
        Stack,
        'mark_failed',
        '_add_event',
        '_send_notification_and_add_event',
        'reset_stack_and_resources_in_progress',
    )
    patch.require(sync_point, 'delete_all')


def fail(
    service: EngineService | WorkerService,
    stack_id: str,
    traversal: str,
    reason: str,
    context: contexts.RequestContext | None = None,
    dead_engines: Collection[str] = (),
    roll_back: bool = False,
) -> bool:
    """Mark a convergence stack FAILED, and return whether this call did so.

    Return False if the traversal has ended, or a newer one has overtaken it.
    The resources that ``dead_engines`` hold are failed and unlocked too.

    ``context`` is that of the operation's caller. With it, Heat goes on as
    after any failure, which may include a rollback. Without it, Heat goes on
    only if ``roll_back`` and ``renew_expired_tokens`` are both set, and then
    acts on the stack's trust.
    """
    # The status is written first, and in SQL. Heat's own way needs the
    # template, the message bus and a new thread, and any may be the fault.
    new_traversal = uuidutils.generate_uuid()
    if not db.claim_failure(stack_id, traversal, new_traversal, reason):
        return False
    LOG.warning('Failed stack %s: %s', stack_id, reason)
    if dead_engines:
        db.release_resources(stack_id, dead_engines, 'The engine died')
    admin = contexts.get_admin_context()
    sync_point.delete_all(admin, stack_id, traversal)
    stack = Stack.load(admin, stack_id, load_template=False)
    # Heat uses the context's project to find a snapshot, and to label a
    # notification.
    admin.project_id = stack.tenant_id
    if context is None:
        notifications.announce_failure(stack, reason)
    may_use_trust = roll_back and opts.get().renew_expired_tokens
    try:
        if stack.action == stack.SNAPSHOT:
            _fail_snapshot(context or admin, stack_id, traversal, reason)
            stack._send_notification_and_add_event()
        elif context is not None or may_use_trust:
            _let_heat_finish(service, stack_id, new_traversal, reason, context)
        else:
            stack._send_notification_and_add_event()
    except Exception:
        LOG.exception('Could not notify or roll back stack %s', stack_id)
        stack._add_event(stack.action, stack.FAILED, reason)
    return True


def fail_legacy(service: EngineService, stack_id: str, reason: str) -> None:
    """Fail a stack that runs under a stack lock, whose engine has died.

    Heat does the same for all such stacks at once, but only when an engine
    starts. Raise ActionInProgress if the lock's holder is alive after all.
    """
    admin = contexts.get_admin_context()
    lock = stack_lock.StackLock(admin, stack_id, service.engine_id)
    lock.acquire(retry=False)  # Heat steals a lock only from a dead engine
    try:
        stack = Stack.load(admin, stack_id)
        if stack.status == stack.IN_PROGRESS:
            notifications.announce_failure(stack, reason)
            stack.reset_stack_and_resources_in_progress(reason)
            if stack.defer_state_persist():
                stack.persist_state_and_release_lock(service.engine_id)
    finally:
        lock.release()


def _fail_snapshot(
    context: contexts.RequestContext,
    stack_id: str,
    traversal: str,
    reason: str,
) -> None:
    """Mark FAILED the snapshot that a traversal was making.

    From Heat 26, a snapshot has the ID of the traversal that makes it.
    """
    stack = Stack.load(context, stack_id)
    if hasattr(stack, 'update_snapshot'):
        stack.current_traversal = traversal
        stack.update_snapshot(reason, stack.CREATE, stack.FAILED)


def _on_trust(stack_id: str) -> contexts.RequestContext:
    """Return a context on a stack's trust, as RPC would deliver it.

    Heat's own StoredContext will not do. To notify, oslo.messaging 14.0.3
    copies it without its credentials, and the copy then tries to log in.
    """
    admin = contexts.get_admin_context()
    stored = Stack.load(admin, stack_id, load_template=False).stored_context()
    return contexts.RequestContext.from_dict(stored.to_dict())


def _let_heat_finish(
    service: EngineService | WorkerService,
    stack_id: str,
    traversal: str,
    reason: str,
    context: contexts.RequestContext | None,
) -> None:
    """Have Heat add the event, send the notification and begin any rollback.

    Nothing is done if a newer operation has replaced ``traversal``. Without a
    context, the stack is loaded on its trust.
    """
    # An outage of Keystone must not keep the watchdog from the next stack.
    with action_context.without_retries():
        stack = Stack.load(context or _on_trust(stack_id), stack_id)
        if stack.current_traversal == traversal:
            stack.thread_group_mgr = service.thread_group_mgr
            stack.mark_failed(reason)
