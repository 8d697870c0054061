"""Continues an operation on the stack's trust when its token expires.

A user's token cannot renew itself. Heat 18 to 27 never use the trust for a
delete, whatever ``reauthentication_auth_method`` says, so a delete that
outlasts the caller's token fails with a 401.

To "renew" here is to use a token of the trust in place of the caller's. The
clock decides when, and a 401 never does. Renewal must give the caller no more
authority than the expired token did, so all of these must hold:

* The caller is the trustor, in the trust's project (``refusal``).
* The trust has no role that the caller's token lacks.
* Keystone confirms that the caller's token was not revoked.
"""

from __future__ import annotations

import contextlib
import weakref

from heat.common.context import RequestContext
from heat.engine.stack import Stack
from heat.objects import stack as stack_objects
from heat.objects.user_creds import UserCreds
from keystoneauth1 import access, exceptions
from keystoneauth1.identity.access import AccessInfoPlugin
from keystoneauth1.session import Session
from oslo_log import log as logging

from heat_fixes import action_context, database, errors, opts, rescues
from heat_fixes.clients.auth import trusts
from heat_fixes.clients.http import services
from heat_fixes.text import sanitize

LOG = logging.getLogger(__name__)

# A token with less time left than this counts as expired, since a request
# needs time to reach its service.
_MARGIN_SECONDS = 2
# The services below get the trust's token up to this long before the caller's
# expires. Each service judges expiry by its own clock, and Nova uses a token
# again minutes after the request.
_EARLY_SECONDS = 120
# Any other service may want to create a trust of its own, which Keystone
# refuses to a trust's token. Such a service therefore gets the caller's token
# for as long as that lasts.
_EARLY_SERVICES = (
    'block-storage',
    'compute',
    'image',
    'load-balancer',
    'network',
)
# Keystone forgets a revocation this long after the token has expired.
_REVOCATION_SECONDS = 1800
# How long after a token's expiry check_revocation_early asks Keystone.
_CHECK_AFTER_SECONDS = _REVOCATION_SECONDS // 3

# A key that is added to the context's auth_token_info once Keystone has said
# that the expired token was not revoked. Heat passes that dictionary from each
# resource to the next, so the answer reaches the other engines too.
_NOT_REVOKED = 'heat_fixes_not_revoked'
# The attribute of a request context in which ``link`` stores a stack's ID.
_STACK_ID_ATTRIBUTE = '_heat_fixes_stack_id'

_KEYSTONE_ERRORS = exceptions.ClientException, errors.UnreadableReply


def check_revocation_early(context: RequestContext) -> None:
    """Check an expired token for revocation while Keystone can still tell.

    An operation may make no request for a long time, as while it waits for a
    deployment. Without this check, its next request could come after Keystone
    has forgotten any revocation, and renewal would then be refused.
    """
    token_info = context.auth_token_info
    has_token = token_info and 'token' in token_info
    if context.trust_id or not has_token or _NOT_REVOKED in token_info:
        return
    # Errors are ignored: nothing needs the answer yet, and the next call of
    # this function asks again.
    with contextlib.suppress(Exception), action_context.without_retries():
        auth = context.auth_plugin
        if _expired_for(auth.auth_ref, _CHECK_AFTER_SECONDS):
            auth.get_access(context.keystone_session)


def link(context: RequestContext, stack: Stack) -> None:
    """Record on a context which stack's trust it may renew on.

    Heat's context does not know its stack. The first stack to be linked stays.
    A nested stack that is not yet stored is linked by its parent's ID.
    ``stack`` may also be the stack's database object.
    """
    if not getattr(context, _STACK_ID_ATTRIBUTE, None):
        setattr(context, _STACK_ID_ATTRIBUTE, stack.id or stack.owner_id)


def operation_of(context: RequestContext | None) -> action_context.Operation:
    """Return the stack to which a context is linked, and its request's ID."""
    return action_context.Operation(
        getattr(context, _STACK_ID_ATTRIBUTE, None),
        getattr(context, 'request_id', None),
    )


def refusal(caller: access.AccessInfo, stored: UserCreds | None) -> str | None:
    """Return why a token may not be renewed on a stack's trust, or None.

    ``caller`` is the token, and ``stored`` is the stack's stored credentials.
    This function checks only what can be known without asking Keystone. The
    reason is a clause in which "it" is the token.
    """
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


def caller_refusal(context: RequestContext) -> str | None:
    """Return why Keystone rejects a context's caller, or None if it does not.

    Keystone is asked once to validate the token that the context would use
    now. Raise the request's error if Keystone gives no answer.
    """
    try:
        with action_context.without_retries():
            session = context.keystone_session
            response = session.get(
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
    if response.status_code in (401, 404):
        return "the caller's token has been revoked, or the caller disabled"
    # A 403 comes from policy, which Keystone applies only to a valid token.
    if response.status_code != 403:
        response.raise_for_status()
    return None


class _RenewalRefused(Exception):
    """The caller's token may not be renewed. The message says why."""


class RenewingAuth(AccessInfoPlugin):
    """An auth plugin that gives the caller's token, and later the trust's.

    ``caller`` is the plugin that Heat made for the context's token.
    """

    def __init__(
        self, caller: AccessInfoPlugin, context: RequestContext
    ) -> None:
        super().__init__(caller.auth_ref, caller.auth_url)
        # The context holds this object, so a strong reference would be a loop.
        self._context = weakref.ref(context)
        # The trust's auth plugin, once a renewal has succeeded.
        self._trust: trusts.TrustAuth | None = None
        # Why renewal was refused, if it was. A refusal is final.
        self._refusal = ''
        # Whether the trust lacks some of the caller's roles.
        self._narrower = False
        # Whether the token that get_token last returned was the trust's.
        self._renewing = False

    def get_access(
        self, session: Session, **kwargs: object
    ) -> access.AccessInfo:
        """Return the details of the caller's token, or later of the trust's.

        If renewal is refused, return those of the expired token. Its catalog
        and its user and project IDs are still good.
        """
        if self.auth_ref.will_expire_soon(_MARGIN_SECONDS):
            with contextlib.suppress(_RenewalRefused):
                return self._trust_token(session)
        return self.auth_ref

    def get_token(self, session: Session, **kwargs: object) -> str | None:
        """Return the token to send with a request.

        If renewal is refused, return the caller's token even though it seems
        to have expired. This engine's clock may be wrong, so the service is
        left to judge, and ``check_reply`` explains a 401.
        """
        margin = self._renewal_margin()
        self._renewing = False
        if self.auth_ref.will_expire_soon(margin):
            token = self._try_renewal(session)
            if token is not None:
                self._renewing = True
                self._record_rescue()
                return token.auth_token
        return self.auth_ref.auth_token

    def check_reply(self, method: str, url: str, status: int) -> None:
        """Raise TokenExpired if a reply may be due to the token's expiry.

        That is so for a 401 after renewal was refused. During a delete it is
        also so for a 404 under a trust with fewer roles than the caller. Such
        a trust may be unable to see the object, and Heat would take the 404 to
        mean that the object has gone.
        """
        action = action_context.current()
        # A later 404 can be believed if the trust has seen the object, or if
        # the service has accepted the object's DELETE.
        proves_later_404 = self._renewing or method == 'DELETE'
        if status < 300 and action.deleting and proves_later_404:
            action.seen.add(url)
        if self._renewing:
            may_be_hidden = status == 404 and url not in action.seen
            if may_be_hidden and self._narrower and action.may_assume_gone:
                raise self._expiry_error(
                    "the stack's trust has fewer roles, and may not see "
                    f'{sanitize(url)}'
                )
        elif (
            status == 401
            and self._refusal
            and self.auth_ref.will_expire_soon(_MARGIN_SECONDS)
        ):
            raise self._expiry_error(self._refusal)

    def invalidate(self) -> bool:
        """Drop the trust's token, and return whether there was one to drop.

        keystoneauth calls this after a 401, and tries again if it returns
        True. The caller's token cannot be fetched again, so it is kept.
        """
        return bool(self._trust and self._trust.invalidate())

    def _record_rescue(self) -> None:
        """Record the renewal, once for all of an operation's resources."""
        assert self._trust
        if self._trust.first_use.acquire(blocking=False):
            expiry = f'{self.auth_ref.expires:%Y-%m-%dT%H:%M:%SZ}'
            details = f'the token of the caller lasted until {expiry}'
            with action_context.working_for(operation_of(self._context())):
                rescues.record(rescues.TOKEN_RENEWED, details)

    def _renewal_margin(self) -> int:
        """Return how many seconds before expiry this request should renew."""
        # keystoneauth does not tell an auth plugin which service is called.
        service = services.official(action_context.current().service)
        if service not in _EARLY_SERVICES:
            return _MARGIN_SECONDS
        # A short-lived token is still used for nine tenths of its life.
        early = min(_EARLY_SECONDS, trusts.lifetime_of(self.auth_ref) / 10)
        return max(_MARGIN_SECONDS, int(early))

    def _try_renewal(self, session: Session) -> access.AccessInfo | None:
        """Return the trust's token, or None if the caller's should be used."""
        with contextlib.suppress(_RenewalRefused):
            if self.auth_ref.will_expire_soon(_MARGIN_SECONDS):
                return self._trust_token(session)
            # The caller's token is still good. Renewing early is worth neither
            # a wait for Keystone nor the loss of a role.
            with (
                contextlib.suppress(*_KEYSTONE_ERRORS),
                action_context.without_retries(),
            ):
                token = self._trust_token(session)
                if not self._narrower:
                    return token
        return None

    def _expiry_error(self, why: str) -> errors.TokenExpired:
        return errors.TokenExpired(
            "Log in again and repeat the operation. The caller's token "
            f'expired at {self.auth_ref.expires:%Y-%m-%dT%H%M%SZ} and could '
            f'not be renewed, because {why}.'
        )

    def _trust_token(self, session: Session) -> access.AccessInfo:
        """Return a token of the stack's trust, or raise _RenewalRefused."""
        if self._refusal:
            raise _RenewalRefused(self._refusal)
        try:
            trust = self._trust or self._find_trust()
            token = self._log_in(trust, session)
            self._check_not_revoked(trust, session)
        except _RenewalRefused as why:
            self._refusal = str(why)
            raise
        self._trust = trust
        return token

    def _find_trust(self) -> trusts.TrustAuth:
        """Return the auth plugin for the stack's trust, if it may be used."""
        if not opts.get().renew_expired_tokens:
            raise _RenewalRefused('[heat_fixes] renew_expired_tokens is false')
        context = self._context()
        stored = _stored_credentials(context)
        if why := refusal(self.auth_ref, stored):
            raise _RenewalRefused(why)
        assert context is not None and stored is not None
        trust = trusts.auth_for(stored.trust_id, context.request_id)
        if trust is None:
            raise _RenewalRefused('heat.conf has no [trustee] credentials')
        return trust

    def _log_in(
        self, trust: trusts.TrustAuth, session: Session
    ) -> access.AccessInfo:
        """Return the trust's token, unless it has a role the caller lacks."""
        try:
            token = trust.get_access(session)
        except (
            exceptions.Unauthorized,
            exceptions.Forbidden,
            exceptions.NotFound,
        ) as error:
            raise _RenewalRefused(
                f"Keystone refused the stack's trust (HTTP {error.http_status}"
                '), as it does when the user or project is disabled or a role '
                'is removed'
            ) from None
        trust_roles = set(token.role_ids or ())
        caller_roles = set(self.auth_ref.role_ids or ())
        if not trust_roles <= caller_roles:
            raise _RenewalRefused(
                "the stack's trust has roles that the token lacks"
            )
        self._narrower = trust_roles != caller_roles
        return token

    def _check_not_revoked(
        self, trust: trusts.TrustAuth, session: Session
    ) -> None:
        """Raise _RenewalRefused if the caller's token was or may be revoked.

        A token can be revoked until it expires. So if Keystone was asked
        before the expiry, it is asked once more afterwards.
        """
        caller = self.auth_ref
        token_info = getattr(self._context(), 'auth_token_info', None) or {}
        has_expired = caller.will_expire_soon(0)
        check = caller.audit_id, has_expired
        if not (
            check in trust.revocation_checked or _NOT_REVOKED in token_info
        ):
            if _expired_for(caller, _REVOCATION_SECONDS):
                raise _RenewalRefused(
                    'Keystone no longer knows if it was revoked'
                )
            self._validate_callers_token(trust, session)
            trust.revocation_checked.add(check)
        if has_expired:
            token_info[_NOT_REVOKED] = True

    def _validate_callers_token(
        self, trust: trusts.TrustAuth, session: Session
    ) -> None:
        """Ask Keystone about the caller's token, and raise if it is invalid.

        Keystone validates even an expired token for the token's own user, as
        whom the trust acts.
        """
        base_url = (trust.auth_url or '').rstrip('/').removesuffix('/v3')
        with action_context.assuming_nothing():
            response = session.get(
                f'{base_url}/v3/auth/tokens?allow_expired=1&nocatalog=1',
                headers={'X-Subject-Token': self.auth_ref.auth_token},
                auth=trust,
                raise_exc=False,
                log=False,
            )
        if response.status_code == 403:
            LOG.warning("Keystone's policy hides whether a token was revoked")
        elif response.status_code in (401, 404):
            raise _RenewalRefused(
                'it has been revoked, or its key rotated away'
            )
        elif not response.ok:
            raise exceptions.from_response(response, 'GET', base_url)


def _expired_for(token: access.AccessInfo, seconds: int) -> bool:
    """Return whether a token expired more than this many seconds ago."""
    return token.will_expire_soon(-seconds)


@database.retried
def _stored_credentials(context: RequestContext | None) -> UserCreds | None:
    """Return the credentials of the top-level stack that a context serves.

    A nested stack's own can be empty after the credentials have been changed.
    """
    stack_id = getattr(context, _STACK_ID_ATTRIBUTE, None)
    if not stack_id:
        return None
    root_id = stack_objects.Stack.get_root_id(context, stack_id)
    if not root_id:
        return None
    root = stack_objects.Stack.get_by_id(context, root_id, eager_load=False)
    if not (root and root.user_creds_id):
        return None
    return trusts.load(context, root.user_creds_id)
