"""Guard: gives each context a token that renews, and shares trust tokens.

Heat 18 to 27 fail on an expired token, and log in anew for each resource.
"""

from __future__ import annotations

from typing import Any

from heat.common import context as contexts
from heat.engine import stack as stacks
from heat.objects import user_creds
from keystoneauth1.identity import access

from heat_fixes.clients import renewal, session, trusts
from heat_fixes.engine.support import seam


def seams() -> list[seam.Seam]:
    context = contexts.RequestContext
    return [
        seam.Seam(context, '_create_auth_plugin', _create_auth_plugin),
        seam.Seam(context, 'trusts_auth_plugin', _trusts_auth_plugin),
        seam.Seam(context, 'keystone_session', _keystone_session),
        # A new stack has no ID until it is stored.
        seam.Seam(stacks.Stack, '__init__', _link),
        seam.Seam(stacks.Stack, 'store', _link),
        seam.Seam(stacks.Stack, '_check_refresh_cred', _check_refresh_cred),
    ]


def _create_auth_plugin(original: Any, context: Any) -> Any:
    plugin = original(context)
    if type(plugin) is access.AccessInfoPlugin:
        return renewal.RenewingAuth(plugin, context)
    return plugin


def _trusts_auth_plugin(original: Any, context: Any) -> Any:
    if context.trust_id and not context._trusts_auth_plugin:
        context._trusts_auth_plugin = trusts.auth_for(
            context.trust_id, context.request_id
        )
    return original(context)


def _keystone_session(original: Any, context: Any) -> Any:
    """A stored context logs in before it has built a client backend."""
    session.Session.install(context)
    return original(context)


def _link(original: Any, stack: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(stack, *args, **kwargs)
    renewal.link(stack.context, stack)
    return result


def _check_refresh_cred(
    original: Any, cls: type, context: Any, stack: Any
) -> bool:
    """Spare Keystone a login for every nested stack.

    Heat logs in here to test the trust, which a nested stack shares with a
    root that has just tested it.
    """
    renewal.link(context, stack)  # Heat has not built its Stack yet
    if stack.owner_id and stack.user_creds_id:
        stored = user_creds.UserCreds.get_by_id(context, stack.user_creds_id)
        caller = context.trustor_user_id or context.user_id, context.project_id
        if stored and (stored.trustor_user_id, stored.tenant_id) == caller:
            return False
    return original(cls, context, stack)
