"""A change that no journal covers, after its reply is lost.

Neutron's collections are all alike, so a create in any can be searched for,
and Nova lists what has been done to a server. Any other request is sent again
after a reset and nothing else, as Heat 18 to 27 send it. The duplicate that
this may make is recorded.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import requests
from heat.engine import resource
from oslo_config import cfg

from heat_fixes import action_context, errors, features
from heat_fixes.clients import cloud
from heat_fixes.clients.http import services, synthetic
from heat_fixes.clients.http.request import Request
from heat_fixes.clients.recovery import journal, proof, resend, server_actions
from heat_fixes.kinds import catalog, markers
from heat_fixes.kinds.kind import ApiObject, Kind, clock_offset

_SETTLE_SECONDS = 5

_Send = Callable[[], requests.Response]


def handle(call: Request, body: object, send: _Send) -> requests.Response:
    """Make a call that is not safe to repeat, for the thread's resource."""
    scope = action_context.current()
    owner = scope.resource
    if owner is None or scope.forbids_blind_resend or call.uploads:
        return send()
    if (
        isinstance(body, dict)
        and features.is_enabled(features.UPDATES)
        and (
            change := server_actions.prepare(cloud.of(owner), call, body, send)
        )
    ):
        return change.once()
    # What makes an object has the form {"subnetpool": {...}}.
    parts = list(body.items()) if isinstance(body, dict) else []
    is_neutrons = services.official(call.service) == 'network'
    is_create = owner.action == owner.CREATE and call.method == 'POST'
    may_search = features.is_enabled(features.CREATE_RECOVERY)
    if may_search and is_neutrons and is_create and len(parts) == 1:
        ((key, fields),) = parts
        if isinstance(fields, dict):
            return _NeutronCreate(owner, call, key, fields, send).once()
    return resend.blindly(call, send)


class _CannotTell(Exception):
    """The search has failed, or has found what may be someone else's."""


class _NeutronCreate:
    """Its object is told by Heat's generated name, or by all that it has."""

    def __init__(
        self,
        owner: Any,
        call: Request,
        key: str,
        fields: ApiObject,
        send: _Send,
    ) -> None:
        self._owner, self._call = owner, call
        self._key, self._post = key, send
        self._began = time.time()
        self._lost: errors.OutcomeUnknown | None = None
        # A search asks only for what Neutron stores as it was given.
        match = {
            name: value
            for name, value in fields.items()
            if value and (name == 'name' or name.endswith('_id'))
        }
        self._asked = {
            name: value
            for name, value in fields.items()
            if isinstance(value, (str, int))
        }
        generated = resource.Resource.physical_resource_name(owner)
        before: list[str] | None = (
            None if match.get('name') == generated else []
        )
        self._entry = journal.Entry(key, '', '', match, before)
        self._kind: Kind | None = None

    def once(self) -> requests.Response:
        try:
            return resend.until_settled(
                self._send, self._look, _SETTLE_SECONDS
            )
        except _CannotTell:
            self._kind = None  # so no follow-up could tell either
            assert self._lost
            is_reset = isinstance(self._lost, errors.ConnectionReset)
            if not (is_reset and cfg.CONF.client_retry_limit):
                raise self._lost from None
            return resend.blindly(self._call, self._post, resets=1)
        finally:
            if self._kind:
                scope = action_context.current()
                scope.unjournaled.append((self._kind, self._entry))

    def _note(self, **changes: Any) -> None:
        self._entry = self._entry._replace(**changes)

    def _send(self) -> requests.Response:
        entry = self._entry
        try:
            reply = self._post()
        except errors.OutcomeUnknown as error:
            self._lost = error
            faults = entry.faults + isinstance(error, errors.ServiceFault)
            self._note(sent=entry.sent + 1, faults=faults, at=time.time())
            proof.allow_for(error)
            raise
        if not entry.sent:
            return reply
        if reply.ok:
            self._note(sent=entry.sent + 1, id=reply.json()[self._key]['id'])
            return reply
        # The refusal may be of an earlier copy's making.
        found = self._look()
        return reply if found is None else found

    def _look(self) -> requests.Response | None:
        try:
            found = self._find()
        except proof.SEARCH_ERRORS as error:
            raise _CannotTell from error
        if found is None:
            return None
        self._note(id=found['id'])
        if self._kind and self._entry.sent > self._entry.faults:
            action_context.current().adopted[found['id']] = self._kind
        return synthetic.response(self._call, 201, {self._key: found})

    def _find(self) -> ApiObject | None:
        url, api = self._call.url, cloud.of(self._owner)
        kind = self._kind = catalog.at('network', url) or cloud.kind_at(
            self._owner, 'network', url
        )
        if kind is None:
            raise _CannotTell
        found = [
            each
            for each in proof.candidates(api, kind, self._entry)
            if not proof.is_held(self._owner.context, each['id'])
        ]
        if found and self._entry.before is not None:
            offset = clock_offset(api.request('GET', kind, found[0]['id']))
            older = [x for x in found if self._is_older(x, offset)]
            self._note(before=[each['id'] for each in older])
            found = [each for each in found if each not in older]
            # Anyone's port or floating IP may have all that ours has.
            if found and (kind.marker or not found[0].get('created_at')):
                raise _CannotTell
        if found[1:] or (found and not markers.agrees(found[0], self._asked)):
            raise _CannotTell
        return found[0] if found else None

    def _is_older(self, shown: ApiObject, offset: float) -> bool:
        """Whether an object is known not to be of this create's making."""
        if not shown.get('created_at'):
            return not markers.agrees(shown, self._asked)
        return proof.made_at(shown) < int(self._began + offset)
