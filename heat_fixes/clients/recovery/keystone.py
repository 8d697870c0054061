"""Survives a lost reply to what Heat creates in Keystone for its own use.

Every stack needs a trust and a project, and many a user. Heat 18 to 27 fail
the stack, and leak the object, when the reply to one of these is lost.
"""

from __future__ import annotations

import contextlib
import functools
import uuid
from collections.abc import Callable
from typing import Any

import requests
from keystoneauth1 import exceptions

from heat_fixes import action_context, errors, features
from heat_fixes.clients.http import synthetic
from heat_fixes.clients.http.request import Request
from heat_fixes.clients.recovery import resend
from heat_fixes.text import sanitize

# The fields that tell our object from anyone else's. Heat's names for
# projects and users hold the ID of the stack or resource; a trust has no name,
# so it is given a mark.
_MARK = 'heat_fixes_request'
_RESENT = 'heat_fixes_resent'  # on a trust that may have a twin
_IDENTITY = {
    'trust': ('trustor_user_id', _MARK),
    'project': ('domain_id', 'name'),
    'user': ('domain_id', 'name'),
}


def is_ours(call: Request, kwargs: dict[str, Any]) -> bool:
    """Whether a call creates or deletes what Heat makes for its own use."""
    is_delete = (call.service, call.method) == ('identity', 'DELETE')
    return is_delete or _is_heats_own_create(call, kwargs)


def handle(
    call: Request,
    kwargs: dict[str, Any],
    send: Callable[[dict[str, Any]], requests.Response],
    request: Callable[..., requests.Response],
) -> requests.Response:
    """Make a call to Keystone that ``is_ours``."""
    if _is_heats_own_create(call, kwargs):
        if not features.is_enabled(features.CREATE_RECOVERY):
            return resend.blindly(call, lambda: send(kwargs))
        get = functools.partial(request, call.url, 'GET')
        return create_once(call, kwargs, send, get)
    is_duplicate = kwargs.pop('is_duplicate', False)
    if '/trusts/' in call.url and not is_duplicate:
        # The trust itself is what Heat must be able to delete.
        with (
            contextlib.suppress(
                exceptions.ClientException, errors.UnreadableReply
            ),
            action_context.assuming_nothing(),
        ):
            _delete_duplicate_trusts(
                call.url, functools.partial(request, **kwargs)
            )
    return send(kwargs)


def _delete_duplicate_trusts(url: str, request: Callable[..., Any]) -> None:
    """A first request for a trust may have arrived after the second."""
    ours = request(url, 'GET', raise_exc=True).json()['trust']
    if ours.get(_RESENT):
        trusts = url.rpartition('/')[0]
        query = {'trustor_user_id': ours['trustor_user_id']}
        listing = request(trusts, 'GET', params=query, raise_exc=True)
        for each in listing.json()['trusts']:
            if each.get(_MARK) == ours[_MARK] and each['id'] != ours['id']:
                request(f'{trusts}/{each["id"]}', 'DELETE', is_duplicate=True)


def _is_heats_own_create(call: Request, kwargs: dict[str, Any]) -> bool:
    if (call.service, call.method) != ('identity', 'POST'):
        return False
    # Only the stack domain's admin brings an auth plugin of its own.
    in_stack_domain = kwargs.get('auth') is not None
    return isinstance(kwargs.get('json'), dict) and (
        call.url.endswith('/OS-TRUST/trusts')
        or (in_stack_domain and call.url.endswith(('/projects', '/users')))
    )


def create_once(
    call: Request,
    kwargs: dict[str, Any],
    post: Callable[[dict[str, Any]], requests.Response],
    get: Callable[..., requests.Response],
) -> requests.Response:
    ((kind, fields),) = kwargs['json'].items()
    if kind == 'trust':
        fields = {**fields, _MARK: uuid.uuid4().hex}
    wanted = {name: fields.get(name) for name in _IDENTITY[kind]}
    query = {name: value for name, value in wanted.items() if name != _MARK}
    sent = 0

    def send() -> requests.Response:
        nonlocal sent
        sent += 1
        again = {_RESENT: True} if kind == 'trust' and sent > 1 else {}
        reply = post({**kwargs, 'json': {kind: {**fields, **again}}})
        if reply.status_code != 409:
            return reply
        # An earlier copy, perhaps from an engine that has died, has the name.
        return look() or reply

    def look() -> requests.Response | None:
        try:
            how = {'json': None, 'params': query, 'raise_exc': True}
            listing = get(**{**kwargs, **how})
        except exceptions.HttpError as error:
            raise errors.Blocked(
                f'A {kind} may exist: see "openstack {kind} list" for one '
                f'with {sanitize(query)}. The search failed: '
                f'{sanitize(error)}'
            ) from error
        for found in listing.json()[f'{kind}s']:
            if wanted.items() <= found.items():
                return synthetic.response(call, 201, {kind: found})
        return None

    return resend.until_settled(send, look, settle=2)
