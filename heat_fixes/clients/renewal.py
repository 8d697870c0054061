"""Continues on the stack's trust when the caller's token runs out.

A user's token cannot renew itself, and Heat 18 to 27 never use the trust for
a delete, whatever ``reauthentication_auth_method`` says.
"""

from __future__ import annotations

import weakref
from typing import Any

from heat.objects import stack as stacks
from heat.objects import user_creds
from keystoneauth1 import access, exceptions
from keystoneauth1.identity import access as access_plugin
from oslo_log import log as logging

from heat_fixes import errors, opts
from heat_fixes.clients import operation, trusts

LOG = logging.getLogger(__name__)

_MARGIN_SECONDS = 2  # a request must reach its service before the token ends
_LINK = '_heat_fixes_stack_id'


def link(context: Any, stack: Any) -> None:
    """Tell a context, which has no stack ID, whose trust it may use."""
    if not getattr(context, _LINK, None):
        setattr(context, _LINK, stack.id or stack.owner_id)


def refusal(caller: access.AccessInfo, stored: Any) -> str | None:
    """Why the caller may not act through the stored credentials."""
    if 'application_credential' in caller._data.get('token', ()):
        return 'it belongs to an application credential'
    if not (stored and stored.trust_id):
        return 'the stack has no trust'
    if stored.trustor_user_id != caller.user_id:
        return "the stack's trust belongs to another user"
    if stored.tenant_id != caller.project_id:
        return "the stack's trust is for another project"
    return None


class _Refused(Exception):
    pass


class RenewingAuth(access_plugin.AccessInfoPlugin):
    """The caller's token while it lasts, and then the trust's."""

    def __init__(self, caller: Any, context: Any) -> None:
        super().__init__(caller.auth_ref, caller.auth_url)
        self._context = weakref.ref(context)
        self._trust: trusts.TrustAuth | None = None
        self._refused = ''

    def get_access(self, session: Any, **kwargs: Any) -> access.AccessInfo:
        """Never refuses: the catalog and the IDs outlast a token."""
        if self.auth_ref.will_expire_soon(_MARGIN_SECONDS):
            try:
                return self._renewed(session)
            except _Refused:
                pass
        return self.auth_ref

    def get_token(self, session: Any, **kwargs: Any) -> str | None:
        if self.auth_ref.will_expire_soon(_MARGIN_SECONDS):
            try:
                return self._renewed(session).auth_token
            except _Refused as why:
                if self.auth_ref.will_expire_soon(0):
                    raise errors.TokenExpired(
                        "The caller's Keystone token expired at "
                        f'{self.auth_ref.expires:%Y-%m-%dT%H%M%SZ} and could '
                        f'not be renewed, because {why}. Log in again and '
                        'repeat the operation.'
                    ) from None
        return self.auth_ref.auth_token

    def invalidate(self) -> bool:
        return bool(self._trust and self._trust.invalidate())

    def _renewed(self, session: Any) -> access.AccessInfo:
        if self._refused:
            raise _Refused(self._refused)
        trust = self._trust or self._find_trust()
        try:
            token = self._log_in(trust, session)
        except _Refused as why:
            self._refused = str(why)
            raise
        self._trust = trust
        return token

    def _find_trust(self) -> trusts.TrustAuth:
        if not opts.get().renew_expired_tokens:
            raise _Refused('[heat_fixes] renew_expired_tokens is false')
        context = self._context()
        stored = _stored_credentials(context)
        if why := refusal(self.auth_ref, stored):
            raise _Refused(why)
        assert context is not None
        trust = trusts.auth_for(stored.trust_id, context.request_id)
        if trust is None:
            raise _Refused('heat.conf has no [trustee] credentials')
        return trust

    def _log_in(
        self, trust: trusts.TrustAuth, session: Any
    ) -> access.AccessInfo:
        caller = self.auth_ref
        try:
            token = trust.get_access(session)
        except (
            exceptions.Unauthorized,
            exceptions.Forbidden,
            exceptions.NotFound,
        ) as error:
            raise _Refused(
                f"Keystone refused the stack's trust (HTTP {error.http_status}"
                '), as it does when the user or project is disabled or a role '
                'is removed'
            ) from None
        if not set(token.role_ids or ()) <= set(caller.role_ids or ()):
            raise _Refused("the stack's trust has roles that the token lacks")
        if caller.audit_id not in trust.vouched_for:
            self._check_not_revoked(trust, session)
            trust.vouched_for.add(caller.audit_id)
        return token

    def _check_not_revoked(
        self, trust: trusts.TrustAuth, session: Any
    ) -> None:
        """Keystone still validates an expired token, for its own user."""
        base = (trust.auth_url or '').rstrip('/').removesuffix('/v3')
        with operation.assuming_nothing():
            reply = session.get(
                f'{base}/v3/auth/tokens?allow_expired=1&nocatalog=1',
                headers={'X-Subject-Token': self.auth_ref.auth_token},
                auth=trust,
                raise_exc=False,
                log=False,
            )
        if reply.status_code == 403:
            LOG.warning("Keystone's policy hides whether a token was revoked")
        elif reply.status_code in (401, 404):
            raise _Refused('it has been revoked')
        elif not reply.ok:
            raise exceptions.from_response(reply, 'GET', base)


def _stored_credentials(context: Any) -> Any:
    """The root stack's: a nested stack's can be empty after a change."""
    stack_id = getattr(context, _LINK, None)
    root_id = stack_id and stacks.Stack.get_root_id(context, stack_id)
    root = root_id and stacks.Stack.get_by_id(
        context, root_id, eager_load=False
    )
    if not (root and root.user_creds_id):
        return None
    return user_creds.UserCreds.get_by_id(context, root.user_creds_id)
