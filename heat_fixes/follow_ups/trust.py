"""The stack's trust, on which follow-ups act: who may, and for how long.

A trust that outlives its stack stays in Heat's ``user_creds``, where no stack
refers to it any more. So a purge of the stack does not lose it.
"""

from __future__ import annotations

import contextlib
import threading
from typing import Any

import cachetools
import requests
import sqlalchemy as sql
from heat.common import context as contexts
from heat.common import exception
from heat.objects import user_creds
from keystoneauth1 import access, exceptions

from heat_fixes import (
    action_context,
    clock,
    compat,
    database,
    errors,
    features,
    opts,
)
from heat_fixes.clients.auth import renewal, trusts
from heat_fixes.clients.http import session
from heat_fixes.follow_ups import notices, record, store
from heat_fixes.text import sanitize, shell_line

# With the stack's ID, in the column ``username``, which a trust leaves empty.
KEPT = 'heat_fixes_kept_1:'
UNANSWERED = (
    errors.UnreadableReply,
    exceptions.ClientException,
    requests.HTTPError,
)

_models = compat.database('models')
_Stack, _Credentials = _models.Stack, _models.UserCreds


class Refused(Exception):
    """The trust may not be used, and asking again will not change that."""


class _Gone(Refused):
    pass


@cachetools.cached(
    cachetools.TTLCache(256, 60, clock.now),
    lambda context, root: (context.request_id, root.id),
    threading.Lock(),
)
def refusal(context: Any, root: Any) -> str | None:
    """Why an operation's follow-ups may not act on its stack's trust."""
    if not features.has_guard('follow_ups'):
        return 'the follow_ups guard is off'
    if not opts.get().renew_expired_tokens:
        return '[heat_fixes] renew_expired_tokens is false'
    if context.project_id != root.tenant_id:
        return "the caller is not in the stack's project"
    stored = _credentials_of(root.id)
    if context.trust_id and stored and context.trust_id == stored.trust_id:
        return None  # as for a signal, the operation itself runs on it
    if 'token' not in (context.auth_token_info or ()):
        return 'the caller has no token'
    if why := renewal.refusal(
        access.create(body=context.auth_token_info), stored
    ):
        return f"the caller's token may not be renewed, because {why}"
    # If Keystone is away too, each look checks the trust and its roles.
    with contextlib.suppress(*UNANSWERED), action_context.without_retries():
        try:
            log_in(root.id, trusts.user_of(context), context.roles)
        except Refused as why:
            return str(why)
        return renewal.caller_refusal(context)
    return None


def log_in(root_id: str, user_id: str, roles: list[str]) -> Any:
    """A context on the stack's trust, if it is no more than this user had."""
    if not opts.get().renew_expired_tokens:
        raise Refused('[heat_fixes] renew_expired_tokens is false')
    stored = _credentials_of(root_id)
    if not (stored and stored.trustor_user_id == user_id):
        raise Refused("the stack's trust has been deleted or replaced")
    context = _context(stored)
    if not set(context.roles) <= set(roles):
        raise Refused("the stack's trust has roles that the caller lacked")
    return context


@database.retried
def _credentials_of(root_id: str) -> Any:
    """The stack's stored credentials, which may have outlived it, or None."""
    own = sql.select(_Stack.user_creds_id).where(_Stack.id == root_id)
    kept = sql.select(_Credentials.id).where(
        _Credentials.username == KEPT + root_id
    )
    for query in (own, kept):
        for (found,) in database.rows(query):
            if found:
                return _load(found)
    return None


def _load(credentials_id: int) -> Any:
    admin = contexts.get_admin_context()
    with contextlib.suppress(exception.InvalidEncryptionKey):
        return user_creds.UserCreds.get_by_id(admin, credentials_id)
    return None


def _context(stored: Any) -> Any:
    """Always a new login, since a service may honour a token that is void."""
    auth = stored.trust_id and trusts.new_auth(stored.trust_id)
    if not auth:
        raise Refused('there is no trust, or heat.conf has no [trustee]')
    context = contexts.RequestContext(
        trust_id=stored.trust_id,
        trustor_user_id=stored.trustor_user_id,
        project_id=stored.tenant_id,
        region_name=stored.region_name,
        auth_url=stored.auth_url,
        auth_plugin=auth,
        is_admin=False,
        overwrite=False,
    )
    session.Session.install(context)
    try:
        context.roles = auth.get_access(context.keystone_session).role_names
    except exceptions.NotFound:
        raise _Gone("the stack's trust has been deleted") from None
    except (exceptions.Unauthorized, exceptions.Forbidden):
        raise Refused(
            "Keystone refuses the stack's trust, as it does when its user is "
            'disabled or has left the project'
        ) from None
    return context


@database.retried
def keep(root_id: str, credentials_id: int) -> None:
    """Take a stack's trust from it, before Heat deletes the two."""
    database.write(
        sql.update(_Credentials.__table__)
        .where(_Credentials.id == credentials_id)
        .values(username=KEPT + root_id)
    )
    # Its nested stacks too, since a purge takes what a stack refers to.
    database.write(
        sql.update(_Stack.__table__)
        .where(_Stack.user_creds_id == credentials_id)
        .values(user_creds_id=None, updated_at=_Stack.updated_at)
    )


def kept() -> dict[str, int]:
    """The ID of each kept trust's credentials, by its stack's."""
    query = sql.select(_Credentials.username, _Credentials.id).where(
        _Credentials.username.startswith(KEPT, autoescape=True)
    )
    return {name.removeprefix(KEPT): key for name, key in database.rows(query)}


def release(root_id: str, credentials_id: int) -> None:
    """Delete a kept trust with its own token, or else record it.

    While Keystone does not answer, the credentials stay for another try.
    """
    stored = _load(credentials_id)
    if stored is not None:
        try:
            _delete(stored)
        except Refused as why:
            _record(root_id, stored, str(why))
        except UNANSWERED as error:
            _record(root_id, stored, f'Heat goes on trying: {sanitize(error)}')
            raise
        else:
            if listed := store.get(store.new_id(stored.trust_id)):
                store.change(listed.closed('It has gone'))
    with contextlib.suppress(exception.NotFound):
        admin = contexts.get_admin_context()
        user_creds.UserCreds.delete(admin, credentials_id)


def _delete(stored: Any) -> None:
    try:
        context = _context(stored)
    except _Gone:
        return
    endpoint = context.auth_plugin.auth_url.rstrip('/').removesuffix('/v3')
    reply = context.keystone_session.delete(
        f'{endpoint}/v3/OS-TRUST/trusts/{stored.trust_id}', raise_exc=False
    )
    if reply.status_code == 403:
        raise Refused('Keystone does not let the trust delete itself')
    if reply.status_code != 404:
        reply.raise_for_status()


def _record(root_id: str, stored: Any, why: str) -> None:
    record_id = store.new_id(stored.trust_id)
    if store.get(record_id):
        return
    names = database.rows(sql.select(_Stack.name).where(_Stack.id == root_id))
    leftover = record.Leftover(
        'trust',
        stored.trust_id,
        stored.tenant_id,
        names[0].name if names else '',
        root_id,
        'trust',
        record.timestamp(),
        record.LEFT_BEHIND,
        f'{why}.',
        shell_line('trust', 'delete', stored.trust_id),
    )
    if names:  # or the stack has been purged, and only the news remains
        store.put(record.Record(record_id, leftover))
    notices.announce(record.Record(record_id, leftover))
