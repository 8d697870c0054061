"""Survives a lost reply to what Heat creates in Keystone for its own use.

Every stack needs a trust and a project, and many resources need a user. If the
reply to one of these creates is lost, Heat 18 to 27 fail the stack and leak
the object. This module searches for the object instead.

Keystone refuses a second project or user of the same name, but it does make a
second trust. Such a duplicate is deleted when Heat deletes the stack's trust.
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

# Two extra fields that the plugin adds to a trust, and that Keystone stores.
# A random value that is the same in each request for one trust.
_MARKER = 'heat_fixes_request'
# True on a trust from a second or later request, which may have a duplicate.
_RESENT = 'heat_fixes_resent'

# The fields that tell our object from anyone else's. Heat's names for projects
# and users contain the ID of the stack or resource. A trust has no name.
_IDENTIFYING_FIELDS = {
    'trust': ('trustor_user_id', _MARKER),
    'project': ('domain_id', 'name'),
    'user': ('domain_id', 'name'),
}

# The first settle time of a lost create. See resend.py.
_SETTLE_SECONDS = 2

# The keyword arguments of keystoneauth's Session.request.
_Kwargs = dict[str, Any]
# Sends the request that is being handled, with the given keyword arguments.
_Send = Callable[[_Kwargs], requests.Response]
# Session.request, perhaps with some of its arguments bound.
_SessionRequest = Callable[..., requests.Response]


def handles(request: Request, kwargs: _Kwargs) -> bool:
    """Return whether a request is for ``handle``.

    Those are each DELETE in Keystone, and each create of a trust, or of a
    project or user in Heat's stack domain.
    """
    is_delete = request.service == 'identity' and request.method == 'DELETE'
    return is_delete or _is_heats_own_create(request, kwargs)


def handle(
    request: Request,
    kwargs: _Kwargs,
    send: _Send,
    session_request: _SessionRequest,
) -> requests.Response:
    """Send a request that ``handles`` has accepted, and return the reply.

    ``session_request`` is for any other requests that this one needs.
    """
    if _is_heats_own_create(request, kwargs):
        if not features.is_enabled(features.CREATE_RECOVERY):
            return resend.blindly(request, lambda: send(kwargs))
        get = functools.partial(session_request, request.url, 'GET')
        return _create_once(request, kwargs, send, get)
    # The DELETE of a duplicate comes through here too, with this extra
    # argument, and must not start another search for duplicates.
    is_duplicate = kwargs.pop('is_duplicate', False)
    if '/trusts/' in request.url and not is_duplicate:
        # A failure here must not keep Heat from deleting the trust itself.
        with (
            contextlib.suppress(
                exceptions.ClientException, errors.UnreadableReply
            ),
            action_context.assuming_nothing(),
        ):
            _delete_duplicate_trusts(
                request.url, functools.partial(session_request, **kwargs)
            )
    return send(kwargs)


def _delete_duplicate_trusts(
    url: str, session_request: _SessionRequest
) -> None:
    """Delete each other trust that has the marker of the trust at a URL.

    A first request for a trust may have reached Keystone after the second.
    """
    ours = session_request(url, 'GET', raise_exc=True).json()['trust']
    if not ours.get(_RESENT):
        return
    collection = url.rpartition('/')[0]
    query = {'trustor_user_id': ours['trustor_user_id']}
    response = session_request(collection, 'GET', params=query, raise_exc=True)
    for trust in response.json()['trusts']:
        if trust.get(_MARKER) == ours[_MARKER] and trust['id'] != ours['id']:
            session_request(
                f'{collection}/{trust["id"]}', 'DELETE', is_duplicate=True
            )


def _is_heats_own_create(request: Request, kwargs: _Kwargs) -> bool:
    """Return whether a request creates an object for Heat's own use."""
    is_post = request.service == 'identity' and request.method == 'POST'
    if not (is_post and isinstance(kwargs.get('json'), dict)):
        return False
    if request.url.endswith('/OS-TRUST/trusts'):
        return True
    # A template can make projects and users too. Only the client of the stack
    # domain's administrator passes an auth plugin of its own.
    in_stack_domain = kwargs.get('auth') is not None
    return in_stack_domain and request.url.endswith(('/projects', '/users'))


def _create_once(
    request: Request, kwargs: _Kwargs, post: _Send, get: _SessionRequest
) -> requests.Response:
    """Create a trust, project or user, and search for it after a lost reply.

    ``get`` lists the collection. Raise Blocked if Keystone refuses the search.
    """
    ((kind, fields),) = kwargs['json'].items()  # as in {"trust": {...}}
    if kind == 'trust':
        fields = {**fields, _MARKER: uuid.uuid4().hex}
    wanted = {name: fields.get(name) for name in _IDENTIFYING_FIELDS[kind]}
    query = {name: value for name, value in wanted.items() if name != _MARKER}
    sent = 0

    def send() -> requests.Response:
        nonlocal sent
        sent += 1
        body = dict(fields)
        if kind == 'trust' and sent > 1:
            body[_RESENT] = True
        response = post({**kwargs, 'json': {kind: body}})
        if response.status_code != 409:
            return response
        # The name may be taken by the object of an earlier request, perhaps
        # from an engine that has died.
        found = look()
        return response if found is None else found

    def look() -> requests.Response | None:
        options = {**kwargs, 'json': None, 'params': query, 'raise_exc': True}
        try:
            response = get(**options)
        except exceptions.HttpError as error:
            raise errors.Blocked(
                f'A {kind} may exist: see "openstack {kind} list" for one '
                f'with {sanitize(query)}. The search failed: '
                f'{sanitize(error)}'
            ) from error
        for found in response.json()[f'{kind}s']:
            if wanted.items() <= found.items():
                return synthetic.response(request, 201, {kind: found})
        return None

    return resend.until_settled(send, look, _SETTLE_SECONDS)
