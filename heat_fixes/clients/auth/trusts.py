"""Logins on a trust, shared by all the resources of one stack operation.

Heat 18 to 27 build a new request context for each resource, and each context
logs in to Keystone again.
"""

from __future__ import annotations

import contextlib
import math
import threading
from typing import cast

import cachetools
from heat.common import exception
from heat.common.context import RequestContext
from heat.objects.user_creds import UserCreds
from keystoneauth1 import access, exceptions, loading
from keystoneauth1.identity.base import BaseIdentityPlugin
from keystoneauth1.session import Session
from oslo_config import cfg

from heat_fixes import action_context, clock, errors

# For how long the error of a failed login is raised again without a new try.
# Otherwise each thread that was queued behind the login would wait through the
# same outage in its turn.
_REMEMBER_FAILURE_SECONDS = 5
# keystoneauth logs in again when a token has this many seconds left.
_DEFAULT_MIN_TOKEN_LIFE_SECONDS = 120


class TrustAuth(BaseIdentityPlugin):
    """An auth plugin for a trust, which many threads can share.

    ``login`` is the plugin that has the ``[trustee]`` credentials and the
    trust's ID. The base class keeps the token, and lets only one thread at a
    time fetch a new one.
    """

    def __init__(self, login: BaseIdentityPlugin) -> None:
        super().__init__(auth_url=login.auth_url)
        self._login = login
        self._failure: Exception | None = None
        self._failed_at = 0.0
        # The callers' tokens that renewal.py has found not to be revoked. Each
        # item is a token's audit ID, and whether the token had expired then.
        self.revocation_checked: set[tuple[str | None, bool]] = set()
        # The first thread to use the trust in place of a caller's token takes
        # this lock, and never releases it.
        self.first_use = threading.Lock()

    def get_auth_ref(
        self, session: Session, **kwargs: object
    ) -> access.AccessInfo:
        """Log in on the trust, and return the new token.

        If a login has just failed, raise its error again instead.
        """
        failure_age = clock.now() - self._failed_at
        if self._failure and failure_age < _REMEMBER_FAILURE_SECONDS:
            raise self._failure
        try:
            token = self._login.get_auth_ref(session)
        except (exceptions.ClientException, errors.UnreadableReply) as error:
            # A thread with a deadline may have given up early. Its failure
            # says too little to be shared with threads that can wait.
            if action_context.current().retry_until == math.inf:
                self._failure, self._failed_at = error, clock.now()
            raise
        self._failure = None
        # Where tokens are short-lived, keystoneauth's default would mean a
        # login for every request.
        self.MIN_TOKEN_LIFE_SECONDS = int(
            min(_DEFAULT_MIN_TOKEN_LIFE_SECONDS, lifetime_of(token) / 4)
        )
        return token


@cachetools.cached(
    cachetools.TTLCache(maxsize=128, ttl=3600), lock=threading.Lock()
)
def auth_for(trust_id: str, request_id: str) -> TrustAuth | None:
    """Return the auth plugin that one stack operation shares for a trust.

    Return None if heat.conf has no ``[trustee]`` credentials.

    ``request_id`` serves only as part of the cache's key. It is the same
    throughout one operation, nested stacks included. The next operation logs
    in again, and so notices a trust that has stopped working.
    """
    return new_auth(trust_id)


def new_auth(trust_id: str) -> TrustAuth | None:
    """Return an auth plugin for a trust that is shared with no one.

    Return None if heat.conf has no ``[trustee]`` credentials.
    """
    login = loading.load_auth_from_conf_options(
        cfg.CONF, 'trustee', trust_id=trust_id
    )
    return TrustAuth(cast(BaseIdentityPlugin, login)) if login else None


def load(context: RequestContext, credentials_id: int) -> UserCreds | None:
    """Return stored credentials, or None if missing or not decryptable."""
    with contextlib.suppress(exception.InvalidEncryptionKey):
        return UserCreds.get_by_id(context, credentials_id)
    return None


def user_of(context: RequestContext) -> str:
    """Return the ID of the user for whom a context acts.

    For a context on a trust, that is the trustor and not Heat's own user.
    """
    return context.trustor_user_id or context.user_id


def lifetime_of(token: access.AccessInfo) -> float:
    """Return the seconds from a token's issue to its expiry."""
    assert token.expires and token.issued
    return (token.expires - token.issued).total_seconds()
