"""Handles a lost reply to a change of an existing server.

The changes are a resize and its confirmation, a rebuild, a suspend, a resume,
and the attach of an interface. After a connection reset, Heat 18 to 27 send
such a request again, and fail if Nova has already begun the first. This module
first asks Nova whether it has.
"""

from __future__ import annotations

import re
from collections.abc import Callable

import requests

from heat_fixes import action_context, errors
from heat_fixes.clients.http import retry, synthetic
from heat_fixes.clients.http.request import Request
from heat_fixes.clients.recovery import proof, resend
from heat_fixes.kinds import nova
from heat_fixes.kinds.kind import UUID, ApiObject, Cloud
from heat_fixes.text import sanitize

_URL = re.compile(f'.*/servers/{UUID}/(action|os-interface)')
# Nova adds each of these to the server's instance actions before it replies.
_LISTED_ACTIONS = 'confirmResize', 'rebuild', 'resize', 'resume', 'suspend'
# The key in the body of a request to attach an interface.
_ATTACH = 'interfaceAttachment'

_Send = Callable[[], requests.Response]


def prepare(
    api: Cloud, request: Request, body: ApiObject, post: _Send
) -> Change | None:
    """Return a Change for a request, or None if its effect cannot be found.

    That is so for any request that this module does not cover, and if the
    server's present state cannot be read.
    """
    is_covered = request.action in (*_LISTED_ACTIONS, _ATTACH)
    if not (is_covered and _URL.fullmatch(request.url)):
        return None
    try:
        # Change first reads what the server has now. Stock Heat does not, so
        # an outage of that read must not hold up the request for long.
        with action_context.briefly_retrying(retry.FAULT_SECONDS):
            return Change(api, request, body, post)
    except proof.SEARCH_ERRORS:
        return None


class Change:
    """One request to change a server, and what Nova showed before it.

    ``body`` is the request's JSON, and ``post`` sends the request.
    """

    def __init__(
        self, api: Cloud, request: Request, body: ApiObject, post: _Send
    ) -> None:
        self._api = api
        self._request = request
        self._post = post
        self._server_id = request.url.split('/')[-2]
        self._port_id = (body[request.action] or {}).get('port_id')
        # Nova makes a new port for an attach that names none.
        self._makes_a_port = request.action == _ATTACH and not self._port_id
        # Nova would carry these two out twice. It refuses to repeat the rest.
        self._is_harmful_twice = (
            self._makes_a_port or request.action == 'rebuild'
        )
        self._last_loss: errors.OutcomeUnknown | None = None
        self._effects_before = self._list_effects()

    def run(self) -> requests.Response:
        """Make the change, and return the reply for Heat's client.

        Raise Blocked if a reply was lost and it is not safe to go on.
        """
        settle = resend.SETTLE_SECONDS
        if self._is_harmful_twice:
            settle = action_context.LATE_SECONDS
        return resend.until_settled(self._send, self._look, settle)

    def _list_effects(self) -> set[str]:
        """Return the IDs of what requests like this one have brought about.

        For an attach they are the server's ports, or only the wanted port. For
        any other change they are Nova's request IDs for actions of that name.
        """
        if self._request.action == _ATTACH:
            interfaces = self._api.list(nova.INTERFACE.under(self._server_id))
            ids = {interface['port_id'] for interface in interfaces}
            return ids if self._makes_a_port else ids & {self._port_id}
        return {
            action['request_id']
            for action in nova.actions(self._api, self._server_id)
            if action['action'] == self._request.action
        }

    def _send(self) -> requests.Response:
        """Send the request once, and return the reply for Heat's client."""
        # A request that does harm twice is sent again only where stock Heat
        # would send it again, which is after a reset.
        was_reset = isinstance(self._last_loss, errors.ConnectionReset)
        if self._last_loss and self._is_harmful_twice and not was_reset:
            raise errors.Blocked(
                f'Nova shows nothing of it yet. {self._last_loss}'
            )
        try:
            response = self._post()
        except errors.OutcomeUnknown as error:
            self._last_loss = error
            raise
        if response.ok or not self._last_loss:
            return response
        # Nova may have refused because it has begun an earlier request.
        found = self._look()
        return response if found is None else found

    def _look(self) -> requests.Response | None:
        """Return a made-up reply if Nova shows the change, or else None."""
        try:
            new_ids = self._list_effects() - self._effects_before
        except proof.SEARCH_ERRORS as error:
            why = f'Nova could not be asked about it: {sanitize(error)}'
            raise errors.Blocked(f'{self._last_loss}. {why}') from error
        if not new_ids:
            return None
        if self._makes_a_port:
            # Nothing tells this port from one that a user has just attached.
            raise errors.Blocked(
                f'Server {self._server_id} has a new port, {min(new_ids)}. '
                'Detach it if it is not yours, and update again. '
                f'{self._last_loss}'
            )
        body: ApiObject = {'server': {'id': self._server_id}}
        if self._port_id:
            body = {_ATTACH: {'port_id': self._port_id}}
        return synthetic.response(self._request, 202, body)
