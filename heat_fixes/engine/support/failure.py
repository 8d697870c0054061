"""Fails a stack from outside its traversal, exactly once."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from heat.common import context as contexts
from heat.engine import stack as stacks
from heat.engine import sync_point
from oslo_log import log as logging
from oslo_utils import uuidutils

from heat_fixes import opts
from heat_fixes.clients import operation
from heat_fixes.engine.support import records, seam

LOG = logging.getLogger(__name__)


def require() -> None:
    seam.require(stacks.Stack, 'mark_failed', '_add_event')
    seam.require(sync_point, 'delete_all')


def fail(
    service: Any,
    stack_id: str,
    traversal: str,
    reason: str,
    context: Any = None,
    dead_engines: Collection[str] = (),
) -> bool:
    """Return False if the traversal had ended or been overtaken.

    Without the caller's context, a rollback runs on the stack's trust, unless
    the operator has forbidden acting on it.
    """
    # The status is written first and directly: Heat's own way needs the
    # template, the message bus and a new thread, and any may be the fault.
    claim = uuidutils.generate_uuid()
    if not records.claim_failure(stack_id, traversal, claim, reason):
        return False
    LOG.warning('Failed stack %s: %s', stack_id, reason)
    if dead_engines:
        records.release(stack_id, dead_engines, 'The engine died')
    admin = contexts.get_admin_context()
    sync_point.delete_all(admin, stack_id, traversal)
    if context is not None or opts.get().renew_expired_tokens:
        try:
            _let_heat_finish(service, stack_id, claim, reason, context)
            return True
        except Exception:
            LOG.exception('Could not notify or roll back stack %s', stack_id)
    stack = stacks.Stack.load(admin, stack_id, load_template=False)
    stack._add_event(stack.action, stack.FAILED, reason)
    return True


def _let_heat_finish(
    service: Any, stack_id: str, claim: str, reason: str, context: Any
) -> None:
    """The event, the notification and the rollback."""
    # Keystone being down must not hold up the next stack.
    with operation.without_retries():
        stack = stacks.Stack.load(
            context or contexts.get_admin_context(),
            stack_id,
            use_stored_context=context is None,
        )
        if stack.current_traversal == claim:
            stack.thread_group_mgr = service.thread_group_mgr
            stack.mark_failed(reason)
