"""Guard: gives each context a token that renews, and shares trust tokens.

Heat 18 to 27 fail an operation when the caller's token expires. On a trust,
they log in anew for each resource.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from heat.common.context import RequestContext
from heat.engine.resources.openstack.heat import remote_stack
from heat.engine.stack import Stack
from heat.objects import user_creds
from keystoneauth1.identity import access

from heat_fixes.clients.auth import renewal, trusts
from heat_fixes.clients.http import session
from heat_fixes.engine import patch

if TYPE_CHECKING:
    from heat.objects import stack as stack_objects


@patch.around(RequestContext, '_create_auth_plugin')
def _make_token_renewable(
    proceed: patch.Proceed, context: RequestContext
) -> object:
    """Wrap the auth plugin of a caller's token in one that can renew it."""
    plugin = proceed()
    if type(plugin) is access.AccessInfoPlugin:
        return renewal.RenewingAuth(plugin, context)
    return plugin


@patch.around(RequestContext, 'trusts_auth_plugin')
def _share_trust_login(
    proceed: patch.Proceed, context: RequestContext
) -> object:
    """Give all the contexts of one operation the same login on a trust."""
    if context.trust_id and not context._trusts_auth_plugin:
        context._trusts_auth_plugin = trusts.auth_for(
            context.trust_id, context.request_id
        )
    return proceed()


@patch.around(RequestContext, 'keystone_session')
def _install_session(
    proceed: patch.Proceed, context: RequestContext
) -> object:
    """Give a context the plugin's session before the session's first use.

    The client backend does so too, but a stored context logs in before it has
    built a client backend.
    """
    session.Session.install(context)
    return proceed()


@patch.around(Stack, '__init__', 'store')
def _link_to_stack(proceed: patch.Proceed, stack: Stack) -> object:
    """Tell a stack's context on which stack's trust it may renew its token.

    ``store`` is wrapped too, because a new stack has no ID until it is stored.
    """
    result = proceed()
    renewal.link(stack.context, stack)
    return result


@patch.around(Stack, '_check_refresh_cred')
def _skip_nested_trust_check(
    proceed: patch.Proceed,
    cls: type[Stack],
    context: RequestContext,
    stack: stack_objects.Stack,
) -> bool:
    """Spare Keystone a login for every nested stack.

    Heat logs in here to decide whether the stack needs a new trust. A nested
    stack shares the trust of its top-level stack, which has just been tested.
    """
    renewal.link(context, stack)  # Heat has not built its Stack yet
    if stack.owner_id and stack.user_creds_id:
        stored = user_creds.UserCreds.get_by_id(context, stack.user_creds_id)
        caller = trusts.user_of(context), context.project_id
        if stored and (stored.trustor_user_id, stored.tenant_id) == caller:
            return False
    return proceed()


@patch.around(remote_stack.RemoteStack, '_prepare_region_context')
def _link_region_context(
    proceed: patch.Proceed, resource: remote_stack.RemoteStack
) -> RequestContext:
    """Let the context of an ``OS::Heat::Stack`` renew on its stack's trust.

    Heat builds a new context for the other region, which knows of no stack.
    """
    context = proceed()
    renewal.link(context, resource.stack)
    return context
