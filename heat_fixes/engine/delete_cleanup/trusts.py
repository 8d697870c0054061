"""Guard: lets a stack's delete go on when Keystone refuses a change of trusts.

From Heat 25, a delete by anyone but the trust's owner first replaces the
stack's trust with one of the caller's, as an update does. Heat answers HTTP
500, and deletes nothing, if any part of that fails. It fails on an application
credential, after the owner has been disabled, and after
``auth_encryption_key`` has changed. With this guard the delete goes on with
the caller's own token.

Heat 18 to 27 also forget a trust that they cannot delete. The guard records
such a trust as left behind.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from heat.common import exception
from heat.common.context import RequestContext
from heat.engine.service import EngineService
from heat.engine.stack import Stack
from keystoneauth1 import exceptions as keystoneauth_errors
from oslo_log import log as logging

from heat_fixes.engine import patch
from heat_fixes.follow_ups import trust
from heat_fixes.text import sanitize

if TYPE_CHECKING:
    from heat.objects import stack as stack_objects

LOG = logging.getLogger(__name__)

# The errors that another try would meet again. An outage is not among them.
_REFUSALS = (
    exception.AuthorizationFailure,
    exception.InvalidEncryptionKey,
    exception.MissingCredentialError,
    keystoneauth_errors.Forbidden,
    keystoneauth_errors.NotFound,
    keystoneauth_errors.Unauthorized,
)
# The attribute that marks the context of a request to delete a stack.
_IS_DELETE = '_heat_fixes_is_delete'


@patch.around(EngineService, 'delete_stack')
def _mark_delete(
    proceed: patch.Proceed, engine: EngineService, cnxt: RequestContext
) -> object:
    """Mark the context, since Heat checks the trust for an update too."""
    setattr(cnxt, _IS_DELETE, True)
    return proceed()


@patch.around(Stack, '_check_refresh_cred')
def _needs_new_trust(
    proceed: patch.Proceed,
    cls: type[Stack],
    context: RequestContext,
    stack: stack_objects.Stack,
) -> bool:
    """Return whether a delete is to try to replace the stack's trust.

    A nested stack shares the trust of its top-level stack. A legacy delete
    would make the new trust only at its very end, and never delete it.
    """
    if not hasattr(context, _IS_DELETE):
        return proceed()
    if stack.owner_id or not stack.convergence:
        return False
    try:
        return proceed()
    except _REFUSALS:
        return True


@patch.around(Stack, 'store')
def _store_without_new_trust(proceed: patch.Proceed, stack: Stack) -> object:
    """Store a stack that is being deleted, even if it gets no new trust."""
    try:
        return proceed()
    except _REFUSALS as error:
        if not (stack.refresh_cred and hasattr(stack.context, _IS_DELETE)):
            raise
        LOG.warning(
            'Stack %s gets no new trust: %s', stack.id, sanitize(error)
        )
    stack.refresh_cred = False
    return proceed()


@patch.around(Stack, '_delete_user_cred')
def _record_undeleted_trust(proceed: patch.Proceed, stack: Stack) -> object:
    """Record a trust that cannot be deleted, and go on without it.

    After an outage at the end of a delete, the ``follow_ups`` guard tries
    again. That cannot work for a trust that has just been replaced.
    """
    if not stack.user_creds_id or stack.owner_id:
        return proceed()
    trust.record_if_unreadable(stack.id, stack.user_creds_id)
    try:
        return proceed()
    except keystoneauth_errors.NotFound:
        pass  # Heat could not log in on the trust, because it has gone
    except Exception as error:
        if not (isinstance(error, _REFUSALS) or stack.refresh_cred):
            raise
        why = f'Keystone did not delete it: {sanitize(error)}'
        trust.record(stack.id, stack.user_creds_id, why)
    # Without raise_keystone_exception, which its caller may have given, Heat
    # ignores the error and removes the stored credentials.
    return proceed.func(stack)
