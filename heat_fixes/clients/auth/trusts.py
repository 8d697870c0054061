"""Trust tokens, shared by all the resources of one stack operation.

Heat 18 to 27 rebuild the context for each resource, and each logs in anew.
"""

from __future__ import annotations

import math
import threading
from typing import Any

import cachetools
from keystoneauth1 import access, exceptions, loading
from keystoneauth1.identity import base
from oslo_config import cfg

from heat_fixes import action_context, clock, errors

# The threads queued behind a failed login would each sit out the same outage.
_REMEMBER_FAILURE_SECONDS = 5


class TrustAuth(base.BaseIdentityPlugin):
    def __init__(self, login: Any) -> None:
        super().__init__(auth_url=login.auth_url)
        self._login = login
        self._failure: Exception | None = None
        self._failed_at = 0.0
        self.revocation_checked: set[object] = set()  # see renewal.py

    def get_auth_ref(self, session: Any, **kwargs: Any) -> access.AccessInfo:
        age = clock.now() - self._failed_at
        if self._failure and age < _REMEMBER_FAILURE_SECONDS:
            raise self._failure
        try:
            token = self._login.get_auth_ref(session)
        except (exceptions.ClientException, errors.UnreadableReply) as error:
            if action_context.current().retry_until == math.inf:
                self._failure, self._failed_at = error, clock.now()
            raise
        self._failure = None
        # keystoneauth's fixed 120 s would mean a login for every request
        # where tokens are short-lived.
        lifetime = (token.expires - token.issued).total_seconds()
        self.MIN_TOKEN_LIFE_SECONDS = int(min(120, lifetime / 4))
        return token


@cachetools.cached(cachetools.TTLCache(128, 3600), lock=threading.Lock())
def auth_for(trust_id: str, request_id: str) -> TrustAuth | None:
    """None if heat.conf has no ``[trustee]``.

    The request ID is the same throughout one operation, nested stacks
    included. The next operation logs in again, and so notices a trust that
    has stopped working.
    """
    return new_auth(trust_id)


def new_auth(trust_id: str) -> TrustAuth | None:
    login = loading.load_auth_from_conf_options(
        cfg.CONF, 'trustee', trust_id=trust_id
    )
    return TrustAuth(login) if login else None


def user_of(context: Any) -> str:
    """The user for whom a context acts, which on a trust is its trustor."""
    return context.trustor_user_id or context.user_id
