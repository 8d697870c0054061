"""Survives a lost reply to what Heat creates in Keystone for its own use.

Every stack needs a trust and a project, and many a user. Heat 18 to 27 fail
the stack, and leak the object, when the reply to one of these is lost.
"""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable
from typing import Any

import requests

from heat_fixes import errors, opts
from heat_fixes.clients import operation, replies

# The fields that tell our object from anyone else's. Heat's names for
# projects and users hold the ID of the stack or resource; a trust has no name,
# so it is given a mark.
_MARK = 'heat_fixes_request'
_IDENTITY = {
    'trust': ('trustor_user_id', _MARK),
    'project': ('domain_id', 'name'),
    'user': ('domain_id', 'name'),
}


def is_heats_own_create(call: replies.Call, kwargs: dict[str, Any]) -> bool:
    if (call.service, call.method) != ('identity', 'POST'):
        return False
    # Only the stack domain's admin brings an auth plugin of its own.
    in_stack_domain = kwargs.get('auth') is not None
    return isinstance(kwargs.get('json'), dict) and (
        call.url.endswith('/OS-TRUST/trusts')
        or (in_stack_domain and call.url.endswith(('/projects', '/users')))
    )


def create_once(
    call: replies.Call,
    kwargs: dict[str, Any],
    post: Callable[[dict[str, Any]], requests.Response],
    get: Callable[..., requests.Response],
) -> requests.Response:
    ((kind, fields),) = kwargs['json'].items()
    if kind == 'trust':
        fields = {**fields, _MARK: uuid.uuid4().hex}
    wanted = {name: fields.get(name) for name in _IDENTITY[kind]}
    query = {name: value for name, value in wanted.items() if name != _MARK}
    deadline = time.monotonic() + opts.get().outage_timeout
    lost = errors.OutcomeUnknown(f'Keystone gave no reply to {call}')
    tries = 0
    while tries < 2 or time.monotonic() < deadline:
        tries += 1
        try:
            reply = post({**kwargs, 'json': {kind: fields}})
            # After a lost reply, a 409 may be our first copy arriving late.
            if tries == 1 or reply.status_code != 409:
                return reply
        except errors.OutcomeUnknown as error:
            lost = error
        operation.sleep(2)
        listing = get(**{**kwargs, 'json': None, 'params': query})
        for found in listing.json()[f'{kind}s']:
            if wanted.items() <= found.items():
                return replies.made_up(call, 201, {kind: found})
    raise lost
