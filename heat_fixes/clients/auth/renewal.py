"""Continues on the stack's trust when the caller's token runs out.

A user's token cannot renew itself, and Heat 18 to 27 never use the trust for
a delete, whatever ``reauthentication_auth_method`` says.
"""

from __future__ import annotations

import contextlib
import weakref
from typing import Any

from heat.objects import stack as stacks
from heat.objects import user_creds
from keystoneauth1 import access, exceptions
from keystoneauth1.identity import access as access_plugin
from oslo_log import log as logging

from heat_fixes import action_context, database, errors, opts
from heat_fixes.clients.auth import trusts
from heat_fixes.clients.http import services
from heat_fixes.text import sanitize

LOG = logging.getLogger(__name__)

_MARGIN_SECONDS = 2  # a request must reach its service before the token ends
# Services judge expiry by their own clocks, and Nova uses the token again
# minutes later. Other services may want to make a trust, which Keystone
# refuses to a trust's token, so they get the caller's for as long as it lasts.
_EARLY_SECONDS = 120
_EARLY_SERVICES = (
    'block-storage',
    'compute',
    'image',
    'load-balancer',
    'network',
)
# Keystone forgets a revocation half an hour after the token has expired.
_REVOCATION_SECONDS = 1800
# In the token's details, which Heat passes from each resource to the next.
_NOT_REVOKED = 'heat_fixes_not_revoked'
_UNANSWERED = exceptions.ClientException, errors.UnreadableReply
_LINK = '_heat_fixes_stack_id'


def check_in_time(context: Any) -> None:
    """Ask about an expired token while Keystone still knows the answer."""
    info = context.auth_token_info
    if (
        context.trust_id
        or not (info and 'token' in info)
        or _NOT_REVOKED in info
    ):
        return
    # Nothing depends on it yet, and the next call will ask again.
    with contextlib.suppress(Exception), action_context.without_retries():
        auth = context.auth_plugin
        if auth.auth_ref.will_expire_soon(-_REVOCATION_SECONDS // 3):
            auth.get_access(context.keystone_session)


def link(context: Any, stack: Any) -> None:
    """Tell a context, which has no stack ID, whose trust it may use."""
    if not getattr(context, _LINK, None):
        setattr(context, _LINK, stack.id or stack.owner_id)


def refusal(caller: access.AccessInfo, stored: Any) -> str | None:
    """Why the caller may not act through the stored credentials."""
    if 'application_credential' in caller._data.get('token', ()):
        return 'it belongs to an application credential'
    if caller.trust_scoped:
        return 'it is scoped to a trust'
    if not (stored and stored.trust_id):
        return 'the stack has no trust'
    if stored.trustor_user_id != caller.user_id:
        return "the stack's trust belongs to another user"
    if stored.tenant_id != caller.project_id:
        return "the stack's trust is for another project"
    return None


def caller_refusal(context: Any) -> str | None:
    """Why the caller may no longer act. Raises if Keystone cannot say."""
    try:
        with action_context.without_retries():
            session = context.keystone_session
            reply = session.get(
                f'{context.keystone_v3_endpoint.rstrip("/")}/auth/tokens',
                params={'nocatalog': 1},
                headers={'X-Subject-Token': session.get_token()},
                raise_exc=False,
                log=False,
            )
    except errors.TokenExpired as error:
        return str(error)
    except (
        exceptions.Unauthorized,
        exceptions.Forbidden,
        exceptions.AuthorizationFailure,
    ):
        return 'Keystone refuses the stored credentials'
    if reply.status_code in (401, 404):
        return "the caller's token has been revoked, or the caller disabled"
    if reply.status_code != 403:  # which is an answer to a valid token
        reply.raise_for_status()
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
        self._narrower = False  # the trust lacks some of the caller's roles
        self._renewing = False

    def get_access(self, session: Any, **kwargs: Any) -> access.AccessInfo:
        """Never refuses: the catalog and the IDs outlast a token."""
        if self.auth_ref.will_expire_soon(_MARGIN_SECONDS):
            try:
                return self._renewed(session)
            except _Refused:
                pass
        return self.auth_ref

    def get_token(self, session: Any, **kwargs: Any) -> str | None:
        """Never refuses either: this engine's clock may be the wrong one."""
        caller, margin = self.auth_ref, _MARGIN_SECONDS
        # keystoneauth does not tell an auth plugin whom a token is for.
        service = services.official(action_context.current().service)
        if service in _EARLY_SERVICES:
            assert caller.expires and caller.issued
            lifetime = (caller.expires - caller.issued).total_seconds()
            margin = max(margin, int(min(_EARLY_SECONDS, lifetime / 10)))
        self._renewing = False
        if caller.will_expire_soon(margin):
            due = caller.will_expire_soon(_MARGIN_SECONDS)
            # While the caller's token lasts, Keystone is not worth a wait.
            with contextlib.ExitStack() as leniency:
                leniency.enter_context(contextlib.suppress(_Refused))
                if not due:
                    leniency.enter_context(contextlib.suppress(*_UNANSWERED))
                    leniency.enter_context(action_context.without_retries())
                token = self._renewed(session)
                if due or not self._narrower:
                    self._renewing = True
                    return token.auth_token
        return caller.auth_token

    def check_reply(self, method: str, url: str, status: int) -> None:
        """Raise if the reply is a result of the token's expiry."""
        current = action_context.current()
        proved = self._renewing or method == 'DELETE'
        if status < 300 and current.deleting and proved:
            current.seen.add(url)
        if self._renewing:
            hidden = status == 404 and url not in current.seen
            if hidden and self._narrower and current.may_assume_gone:
                raise self._expired(
                    "the stack's trust has fewer roles, and may not see "
                    f'{sanitize(url)}'
                )
        elif status == 401 and self._refused:
            expired = self.auth_ref.will_expire_soon(_MARGIN_SECONDS)
            if expired:
                raise self._expired(self._refused)

    def _expired(self, why: str) -> errors.TokenExpired:
        return errors.TokenExpired(
            "Log in again and repeat the operation. The caller's token "
            f'expired at {self.auth_ref.expires:%Y-%m-%dT%H%M%SZ} and could '
            f'not be renewed, because {why}.'
        )

    def invalidate(self) -> bool:
        return bool(self._trust and self._trust.invalidate())

    def _renewed(self, session: Any) -> access.AccessInfo:
        if self._refused:
            raise _Refused(self._refused)
        try:
            trust = self._trust or self._find_trust()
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
        roles, callers = set(token.role_ids or ()), set(caller.role_ids or ())
        if not roles <= callers:
            raise _Refused("the stack's trust has roles that the token lacks")
        self._narrower = roles != callers
        info = getattr(self._context(), 'auth_token_info', None) or {}
        # A token can still be revoked until it expires.
        expired = caller.will_expire_soon(0)
        check = caller.audit_id, expired
        if not (check in trust.revocation_checked or _NOT_REVOKED in info):
            if caller.will_expire_soon(-_REVOCATION_SECONDS):
                raise _Refused('Keystone no longer knows if it was revoked')
            self._check_not_revoked(trust, session)
            trust.revocation_checked.add(check)
        if expired:
            info[_NOT_REVOKED] = True
        return token

    def _check_not_revoked(
        self, trust: trusts.TrustAuth, session: Any
    ) -> None:
        """Keystone still validates an expired token, for its own user."""
        base = (trust.auth_url or '').rstrip('/').removesuffix('/v3')
        with action_context.assuming_nothing():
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
            raise _Refused('it has been revoked, or its key rotated away')
        elif not reply.ok:
            raise exceptions.from_response(reply, 'GET', base)


@database.retried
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
