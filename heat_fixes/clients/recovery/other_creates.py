"""Handles a lost reply to an unsafe request that no journal covers.

* A change to a server is passed to ``server_actions.py``.
* A create in Neutron is searched for. That works for a type that the plugin
  does not replace, because all of Neutron's collections have the same API.
* Any other request is sent again after a connection reset, as in Heat 18 to
  27, and after no other loss. The duplicate that this may make is recorded.
"""

from __future__ import annotations

import time
from collections.abc import Callable

import requests
from heat.engine.resource import Resource
from oslo_config import cfg

from heat_fixes import action_context, errors, features
from heat_fixes.clients import cloud
from heat_fixes.clients.http import services, synthetic
from heat_fixes.clients.http.request import Request
from heat_fixes.clients.recovery import proof, resend, server_actions
from heat_fixes.clients.recovery.journal import Entry
from heat_fixes.kinds import catalog, markers
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind, clock_offset

# The first settle time of a lost create. See resend.py.
_SETTLE_SECONDS = 5

_Send = Callable[[], requests.Response]


def handle(request: Request, body: object, send: _Send) -> requests.Response:
    """Send a request that is unsafe to repeat, and return the reply.

    ``body`` is the request's JSON, or None. Nothing is recovered outside a
    resource's action, for an upload, or if the caller itself looks for the
    effect. A lost reply then raises OutcomeUnknown.
    """
    action = action_context.current()
    resource = action.resource
    if resource is None or action.forbids_blind_resend or request.uploads:
        return send()
    if not isinstance(body, dict):
        return resend.blindly(request, send)
    if features.is_enabled(features.UPDATES):
        api = cloud.of(resource)
        if change := server_actions.prepare(api, request, body, send):
            return change.run()
    may_search = features.is_enabled(features.CREATE_RECOVERY)
    if may_search and _is_neutron_create(resource, request, body):
        ((key, fields),) = body.items()
        return _NeutronCreate(resource, request, key, fields, send).run()
    return resend.blindly(request, send)


def _is_neutron_create(
    resource: Resource, request: Request, body: ApiObject
) -> bool:
    """Return whether a resource's create is asking Neutron for one object."""
    return (
        services.official(request.service) == 'network'
        and resource.action == resource.CREATE
        and request.method == 'POST'
        # Such a body has the form {"subnetpool": {...}}.
        and len(body) == 1
        and all(isinstance(fields, dict) for fields in body.values())
    )


class _CannotTell(Exception):
    """The search has failed, or has found what may be someone else's."""


class _NeutronCreate:
    """The create of one Neutron object, with no journal and no marker.

    After a lost reply, an object is taken if it has the values that the
    request gave, and is the only such object that either has Heat's generated
    name or was made since the request. No object is taken if its ``Kind`` has
    a ``marker``, or if it shows no creation time.

    ``key`` and ``fields`` are the request's body, as in ``{key: fields}``.
    """

    def __init__(
        self,
        resource: Resource,
        request: Request,
        key: str,
        fields: ApiObject,
        send: _Send,
    ) -> None:
        self._resource = resource
        self._request = request
        self._key = key
        self._post = send
        self._began = time.time()
        self._last_loss: errors.OutcomeUnknown | None = None
        # The values with which an object that is found must agree.
        self._requested = {
            name: value
            for name, value in fields.items()
            if isinstance(value, (str, int))
        }
        # A search filters only by what Neutron stores exactly as it was given.
        match = {
            name: value
            for name, value in fields.items()
            if value and (name == 'name' or name.endswith('_id'))
        }
        generated_name = Resource.physical_resource_name(resource)
        # This entry is kept only in memory, and counts requests only once one
        # has been lost. Without the generated name, the match is a natural
        # key, and a search fills in the objects that had that key before.
        self._entry = Entry(
            kind=key,
            parent='',
            slot='',
            match=match,
            before=None if match.get('name') == generated_name else [],
        )
        # The object's kind, once a search has needed it.
        self._kind: Kind | None = None

    def run(self) -> requests.Response:
        """Make or find the object, and return the reply for Heat's client.

        If a search cannot tell, do as stock Heat does: send the request again
        after a connection reset, and fail after any other loss.
        """
        try:
            return resend.until_settled(
                self._send, self._look, _SETTLE_SECONDS
            )
        except _CannotTell:
            self._kind = None  # a follow-up's search could not tell either
            assert self._last_loss
            was_reset = isinstance(self._last_loss, errors.ConnectionReset)
            if not (was_reset and cfg.CONF.client_retry_limit):
                raise self._last_loss from None
            return resend.blindly(self._request, self._post, resets=1)
        finally:
            if self._kind:
                # A follow-up searches for what a lost request makes later.
                action = action_context.current()
                action.unjournaled.append((self._kind, self._entry))

    def _send(self) -> requests.Response:
        """Send the request once, and return the reply for Heat's client."""
        entry = self._entry
        try:
            response = self._post()
        except errors.OutcomeUnknown as error:
            self._last_loss = error
            is_fault = isinstance(error, errors.ServiceFault)
            self._entry = entry._replace(
                sent=entry.sent + 1,
                faults=entry.faults + 1 if is_fault else entry.faults,
                at=time.time(),
            )
            proof.allow_for_slow_service(error)
            raise
        if not entry.sent:  # no request has been lost
            return response
        if response.ok:
            object_id = response.json()[self._key]['id']
            self._entry = entry._replace(sent=entry.sent + 1, id=object_id)
            return response
        # The cause of the refusal may be the object of an earlier request.
        found = self._look()
        return response if found is None else found

    def _look(self) -> requests.Response | None:
        """Search for the object, and return a made-up reply if it is found."""
        try:
            found = self._find()
        except proof.SEARCH_ERRORS as error:
            raise _CannotTell from error
        if found is None:
            return None
        self._entry = self._entry._replace(id=found['id'])
        if self._kind and self._entry.sent > self._entry.faults:
            # Neutron may still be working on a request, and may yet undo the
            # create. A follow-up checks that the object stays.
            action_context.current().adopted[found['id']] = self._kind
        return synthetic.response(self._request, 201, {self._key: found})

    def _find(self) -> ApiObject | None:
        """Return the request's object or None, or raise _CannotTell."""
        url, api = self._request.url, cloud.of(self._resource)
        kind = self._kind = catalog.known_kind(
            'network', url
        ) or cloud.kind_at(self._resource, 'network', url)
        if kind is None:
            raise _CannotTell
        candidates = [
            found
            for found in proof.candidates(api, kind, self._entry)
            if not proof.is_held(self._resource.context, found['id'])
        ]
        has_generated_name = self._entry.before is None
        if candidates and not has_generated_name:
            candidates = self._without_older(api, kind, candidates)
            # For a kind that takes a marker, the other fields prove nothing:
            # anyone's port or floating IP may have all the values that ours
            # has. This request had no marker, so such a match is not taken.
            if candidates and (
                kind.marker or not candidates[0].get('created_at')
            ):
                raise _CannotTell
        if not candidates:
            return None
        found, *others = candidates
        if others or not markers.agrees(found, self._requested):
            raise _CannotTell
        return found

    def _without_older(
        self, api: Cloud, kind: Kind, candidates: list[ApiObject]
    ) -> list[ApiObject]:
        """Return the candidates that this create may have made.

        The others are noted in the entry, so that a follow-up ignores them.
        """
        # This request is made only for its Date header.
        offset = clock_offset(api.request('GET', kind, candidates[0]['id']))
        older = [
            found for found in candidates if self._is_older(found, offset)
        ]
        self._entry = self._entry._replace(
            before=[found['id'] for found in older]
        )
        return [found for found in candidates if found not in older]

    def _is_older(self, found: ApiObject, offset: float) -> bool:
        """Return whether an object is known not to come from this create.

        ``offset`` is by how many seconds Neutron's clock is ahead of ours. An
        object that shows no time is judged by its values instead.
        """
        if not found.get('created_at'):
            return not markers.agrees(found, self._requested)
        return proof.made_at(found) < int(self._began + offset)
