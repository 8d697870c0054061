"""Survives a lost reply to what Heat creates in Keystone for its own use.

Every stack needs a trust and a project, and many a user. Heat 18 to 27 fail
the stack, and leak the object, when the reply to one of these is lost.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

import requests

from heat_fixes import errors
from heat_fixes.clients import replies, resend

# The fields that tell our object from anyone else's. Heat's names for
# projects and users hold the ID of the stack or resource; a trust has no name,
# so it is given a mark.
_MARK = 'heat_fixes_request'
_IDENTITY = {
    'trust': ('trustor_user_id', _MARK),
    'project': ('domain_id', 'name'),
    'user': ('domain_id', 'name'),
}


def is_heats_own_create(call: replies.Request, kwargs: dict[str, Any]) -> bool:
    if (call.service, call.method) != ('identity', 'POST'):
        return False
    # Only the stack domain's admin brings an auth plugin of its own.
    in_stack_domain = kwargs.get('auth') is not None
    return isinstance(kwargs.get('json'), dict) and (
        call.url.endswith('/OS-TRUST/trusts')
        or (in_stack_domain and call.url.endswith(('/projects', '/users')))
    )


def create_once(
    call: replies.Request,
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
        reply = post({**kwargs, 'json': {kind: fields}})
        if sent > 1 and reply.status_code == 409:
            raise errors.ServiceFault(f'{call} met an earlier copy of itself')
        return reply

    def look() -> requests.Response | None:
        listing = get(**{**kwargs, 'json': None, 'params': query})
        for found in listing.json()[f'{kind}s']:
            if wanted.items() <= found.items():
                return replies.synthetic_response(call, 201, {kind: found})
        return None

    return resend.until_settled(send, look, settle=2)
