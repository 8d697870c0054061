"""Guard: gives each context a token that renews, and shares trust tokens.

Heat 18 to 27 fail on an expired token, and log in anew for each resource.
"""

from typing import Any

from heat.common import context as contexts
from heat.engine import stack as stacks
from heat.engine.resources.openstack.heat import remote_stack
from heat.objects import user_creds
from keystoneauth1.identity import access

from heat_fixes.clients.auth import renewal, trusts
from heat_fixes.clients.http import session
from heat_fixes.engine import patch


@patch.around(contexts.RequestContext, '_create_auth_plugin')
def _create_auth_plugin(proceed: patch.Proceed, context: Any) -> Any:
    plugin = proceed()
    if type(plugin) is access.AccessInfoPlugin:
        return renewal.RenewingAuth(plugin, context)
    return plugin


@patch.around(contexts.RequestContext, 'trusts_auth_plugin')
def _trusts_auth_plugin(proceed: patch.Proceed, context: Any) -> Any:
    if context.trust_id and not context._trusts_auth_plugin:
        context._trusts_auth_plugin = trusts.auth_for(
            context.trust_id, context.request_id
        )
    return proceed()


@patch.around(contexts.RequestContext, 'keystone_session')
def _keystone_session(proceed: patch.Proceed, context: Any) -> Any:
    """A stored context logs in before it has built a client backend."""
    session.Session.install(context)
    return proceed()


# A new stack has no ID until it is stored.
@patch.around(stacks.Stack, '__init__', 'store')
def _link(proceed: patch.Proceed, stack: Any) -> Any:
    result = proceed()
    renewal.link(stack.context, stack)
    return result


@patch.around(stacks.Stack, '_check_refresh_cred')
def _check_refresh_cred(
    proceed: patch.Proceed, cls: type, context: Any, stack: Any
) -> bool:
    """Spare Keystone a login for every nested stack.

    Heat logs in here to test the trust, which a nested stack shares with a
    root that has just tested it.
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
) -> contexts.RequestContext:
    """Let the context of an ``OS::Heat::Stack`` renew on its stack's trust.

    Heat builds a new context for the other region, which knows of no stack.
    """
    context = proceed()
    renewal.link(context, resource.stack)
    return context
