"""Lets follow-ups act on a stack's trust, and deletes the trust afterwards.

Heat stores a Keystone trust for each stack, so that it can act for the user
later. A follow-up may use that trust only if it gives no more rights than the
operation's caller had. ``refusal`` decides that during the operation, and
``log_in`` checks again for each visit.

Stock Heat deletes the trust with the stack. If follow-ups still need the
trust, ``keep`` detaches its row in ``user_creds`` from the stack, so that
neither the stack's delete nor a purge removes the row. ``release`` deletes the
trust and the row once the follow-ups have ended.

The admin context in this module only reads and writes Heat's database.
"""

from __future__ import annotations

import contextlib
import threading

import cachetools
import requests
import sqlalchemy as sql
from heat.common import exception
from heat.common.context import RequestContext, get_admin_context
from heat.engine.stack import Stack
from heat.objects.user_creds import UserCreds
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
from heat_fixes.follow_ups import notices, store
from heat_fixes.follow_ups.record import (
    LEFT_BEHIND,
    Leftover,
    Record,
    timestamp,
)
from heat_fixes.text import sanitize, shell_line

# A kept trust's row has this prefix and the stack's ID in its ``username``.
# Heat leaves that column empty for a trust.
KEPT = 'heat_fixes_kept_1:'
# The errors of a call to Keystone that may succeed later.
UNANSWERED = (
    errors.UnreadableReply,
    exceptions.ClientException,
    requests.HTTPError,
)

_models = compat.database('models')
_StackModel, _UserCredsModel = _models.Stack, _models.UserCreds


class Refused(Exception):
    """The trust may not be used, and trying again will not change that."""


class _TrustDeleted(Refused):
    """Keystone no longer has the trust."""


# An operation can record many leftovers. The cache lets them share one answer
# for a minute, in place of a login each.
@cachetools.cached(
    cachetools.TTLCache(maxsize=256, ttl=60, timer=clock.now),
    key=lambda context, root_stack: (context.request_id, root_stack.id),
    lock=threading.Lock(),
)
def refusal(context: RequestContext, root_stack: Stack) -> str | None:
    """Return why an operation's follow-ups may not use the stack's trust.

    Return None if they may. ``context`` is that of the operation's caller, who
    must be in the stack's project and must meet the rules for token renewal.
    Otherwise a caller could gain the rights of the trust's owner.
    """
    if not features.has_guard('follow_ups'):
        return 'the follow_ups guard is off'
    if not opts.get().renew_expired_tokens:
        return '[heat_fixes] renew_expired_tokens is false'
    if context.project_id != root_stack.tenant_id:
        return "the caller is not in the stack's project"
    credentials = _credentials_of(root_stack.id)
    stack_trust_id = credentials.trust_id if credentials else None
    if context.trust_id and context.trust_id == stack_trust_id:
        return None  # The operation itself runs on the trust, as for a signal.
    if 'token' not in (context.auth_token_info or ()):
        return 'the caller has no token'
    caller = access.create(body=context.auth_token_info)
    if why := renewal.refusal(caller, credentials):
        return f"the caller's token may not be renewed, because {why}"
    # Check that the trust works, and that the caller's token is still valid.
    # If Keystone does not answer, the follow-ups are allowed: each visit's
    # ``log_in`` checks the trust and its roles anyway.
    with contextlib.suppress(*UNANSWERED), action_context.without_retries():
        try:
            log_in(root_stack.id, trusts.user_of(context), context.roles)
        except Refused as error:
            return str(error)
        return renewal.caller_refusal(context)
    return None


def log_in(root_id: str, user_id: str, roles: list[str]) -> RequestContext:
    """Log in on a stack's trust, and return a context that acts on the trust.

    ``user_id`` and ``roles`` are those of the operation's caller. Raise
    ``Refused`` if the trust is another user's, has any other role, or is
    refused by Keystone. Raise one of ``UNANSWERED`` if Keystone cannot say.
    """
    if not opts.get().renew_expired_tokens:
        raise Refused('[heat_fixes] renew_expired_tokens is false')
    credentials = _credentials_of(root_id)
    if not credentials or credentials.trustor_user_id != user_id:
        raise Refused("the stack's trust has been deleted or replaced")
    context = _trust_context(credentials)
    if not set(context.roles) <= set(roles):
        raise Refused("the stack's trust has roles that the caller lacked")
    return context


@database.retried
def _credentials_of(root_id: str) -> UserCreds | None:
    """Return a stack's stored credentials, or those kept after its delete."""
    of_stack = sql.select(_StackModel.user_creds_id).where(
        _StackModel.id == root_id
    )
    kept_for_stack = sql.select(_UserCredsModel.id).where(
        _UserCredsModel.username == KEPT + root_id
    )
    for query in (of_stack, kept_for_stack):
        for (credentials_id,) in database.rows(query):
            if credentials_id:
                return _load(credentials_id)
    return None


def _load(credentials_id: int) -> UserCreds | None:
    return trusts.load(get_admin_context(), credentials_id)


def _trust_context(credentials: UserCreds) -> RequestContext:
    """Log in on a stored trust, and return a context with the trust's roles.

    Every call logs in anew. A service may go on accepting an earlier token
    after the trust has been deleted or its user disabled.
    """
    trust_id = credentials.trust_id
    auth = trusts.new_auth(trust_id) if trust_id else None
    if not auth:
        raise Refused('there is no trust, or heat.conf has no [trustee]')
    context = RequestContext(
        trust_id=trust_id,
        trustor_user_id=credentials.trustor_user_id,
        project_id=credentials.tenant_id,
        region_name=credentials.region_name,
        auth_url=credentials.auth_url,
        auth_plugin=auth,
        is_admin=False,
        overwrite=False,
    )
    session.Session.install(context)
    try:
        context.roles = auth.get_access(context.keystone_session).role_names
    except exceptions.NotFound:
        raise _TrustDeleted("the stack's trust has been deleted") from None
    except (exceptions.Unauthorized, exceptions.Forbidden):
        raise Refused(
            "Keystone refuses the stack's trust, as it does when its user is "
            'disabled or has left the project'
        ) from None
    return context


@database.retried
def keep(root_id: str, credentials_id: int) -> None:
    """Detach a trust from its stack, so that the trust outlasts the stack."""
    database.write(
        sql.update(_UserCredsModel.__table__)
        .where(_UserCredsModel.id == credentials_id)
        .values(username=KEPT + root_id)
    )
    # The nested stacks must let go too, because a purge deletes the
    # credentials that a purged stack refers to. The time of each stack's last
    # operation, in updated_at, must stay as it is.
    database.write(
        sql.update(_StackModel.__table__)
        .where(_StackModel.user_creds_id == credentials_id)
        .values(user_creds_id=None, updated_at=_StackModel.updated_at)
    )


def kept() -> dict[str, int]:
    """Return the ID in ``user_creds`` of each kept trust, by stack ID."""
    query = sql.select(_UserCredsModel.username, _UserCredsModel.id).where(
        _UserCredsModel.username.startswith(KEPT, autoescape=True)
    )
    return {
        username.removeprefix(KEPT): credentials_id
        for username, credentials_id in database.rows(query)
    }


def release(root_id: str, credentials_id: int) -> None:
    """Delete a kept trust from Keystone, and its row from Heat's database.

    If Keystone refuses, the trust is recorded as a leftover and the row is
    deleted all the same. If Keystone does not answer, the trust is recorded,
    the row stays for another try, and one of ``UNANSWERED`` is raised.
    """
    credentials = _load(credentials_id)
    if credentials is not None:
        try:
            _delete_trust(credentials)
        except Refused as error:
            record(root_id, credentials_id, str(error))
        except UNANSWERED as error:
            why = f'Heat goes on trying: {sanitize(error)}'
            record(root_id, credentials_id, why)
            raise
        else:
            # An earlier try may have recorded the trust as a leftover.
            if listed := store.get(store.new_id(credentials.trust_id)):
                store.change(listed.closed('It has gone'))
    with contextlib.suppress(exception.NotFound):
        UserCreds.delete(get_admin_context(), credentials_id)


def _delete_trust(credentials: UserCreds) -> None:
    """Delete a trust with its own token, so that no admin rights are used."""
    try:
        context = _trust_context(credentials)
    except _TrustDeleted:
        return
    endpoint = context.auth_plugin.auth_url.rstrip('/').removesuffix('/v3')
    url = f'{endpoint}/v3/OS-TRUST/trusts/{credentials.trust_id}'
    response = context.keystone_session.delete(url, raise_exc=False)
    if response.status_code == 403:
        raise Refused('Keystone does not let the trust delete itself')
    if response.status_code != 404:
        response.raise_for_status()


@database.retried
def record_if_unreadable(root_id: str, credentials_id: int) -> None:
    """Record a stack's trust if its stored ID cannot be decrypted."""
    if _load(credentials_id) is None:
        why = 'Its ID is not known, because auth_encryption_key has changed'
        record(root_id, credentials_id, why)


@database.retried
def record(root_id: str, credentials_id: int, why: str) -> None:
    """Record and announce a trust that could not be deleted.

    A purged stack can hold no record, so its trust is only announced.
    """
    query = sql.select(
        _UserCredsModel.tenant_id, _UserCredsModel.trustor_user_id
    ).where(
        _UserCredsModel.id == credentials_id,
        _UserCredsModel.trust_id.isnot(None),
    )
    rows = database.rows(query)
    if not rows:  # The credentials have gone, or are a password.
        return
    ((project_id, trustor_id),) = rows
    credentials = _load(credentials_id)
    trust_id = credentials.trust_id if credentials else ''
    record_id = store.new_id(trust_id or f'{root_id} {credentials_id}')
    if store.get(record_id):  # An earlier try has recorded the trust.
        return
    stack_rows = database.rows(
        sql.select(_StackModel.name).where(_StackModel.id == root_id)
    )
    words = (
        ('delete', trust_id) if trust_id else ('list', '--trustor', trustor_id)
    )
    leftover = Leftover(
        type='trust',
        physical_id=trust_id,
        project=project_id,
        stack_name=stack_rows[0].name if stack_rows else '',
        stack_id=root_id,
        resource='trust',
        time=timestamp(),
        cause=LEFT_BEHIND,
        why=f'{why}.',
        command=shell_line('trust', *words),
    )
    new = Record(record_id, leftover)
    if stack_rows:
        store.put(new)
    notices.announce(new)
