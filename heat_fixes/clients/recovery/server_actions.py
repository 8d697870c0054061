"""A change to a server that stands, after its reply is lost.

Heat 18 to 27 send it again after a reset, and fail if Nova has begun it
already. Here Nova is first asked whether it has.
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
# Nova lists each of these among a server's actions before it replies.
_LISTED = 'confirmResize', 'rebuild', 'resize', 'resume', 'suspend'
_ATTACH = 'interfaceAttachment'

_Send = Callable[[], requests.Response]


def prepare(
    api: Cloud, call: Request, body: ApiObject, post: _Send
) -> Change | None:
    """None unless the call is one whose effect Nova can be asked about."""
    if not (call.action in (*_LISTED, _ATTACH) and _URL.fullmatch(call.url)):
        return None
    try:
        # Change first reads what the server has now. Stock Heat does not, so
        # an outage of that read must not hold up the call for long.
        with action_context.briefly_retrying(retry.FAULT_SECONDS):
            return Change(api, call, body, post)
    except proof.SEARCH_ERRORS:
        return None


class Change:
    """One such call. ``body`` is its request's, and ``post`` sends that."""

    def __init__(
        self, api: Cloud, call: Request, body: ApiObject, post: _Send
    ) -> None:
        self._api, self._call, self._post = api, call, post
        self._server_id = call.url.split('/')[-2]
        self._port_id = (body[call.action] or {}).get('port_id')
        self._makes_a_port = call.action == _ATTACH and not self._port_id
        # Nova refuses a second copy of the others.
        self._is_harmful_twice = self._makes_a_port or call.action == 'rebuild'
        self._lost: errors.OutcomeUnknown | None = None
        self._before = self._effects()

    def once(self) -> requests.Response:
        settle: float = resend.SETTLE_SECONDS
        if self._is_harmful_twice:
            settle = action_context.LATE_SECONDS
        return resend.until_settled(self._send, self._look, settle)

    def _effects(self) -> set[str]:
        """The IDs of the server's ports, or of its requests for the action."""
        if self._call.action == _ATTACH:
            ports = self._api.list(nova.INTERFACE.under(self._server_id))
            ids = {each['port_id'] for each in ports}
            return ids if self._makes_a_port else ids & {self._port_id}
        return {
            each['request_id']
            for each in nova.actions(self._api, self._server_id)
            if each['action'] == self._call.action
        }

    def _send(self) -> requests.Response:
        was_reset = isinstance(self._lost, errors.ConnectionReset)
        if self._lost and self._is_harmful_twice and not was_reset:
            raise errors.Blocked(f'Nova shows nothing of it yet. {self._lost}')
        try:
            reply = self._post()
        except errors.OutcomeUnknown as error:
            self._lost = error
            raise
        if reply.ok or not self._lost:
            return reply
        # The refusal may be of an earlier copy's making.
        found = self._look()
        return reply if found is None else found

    def _look(self) -> requests.Response | None:
        try:
            new = self._effects() - self._before
        except proof.SEARCH_ERRORS as error:
            why = f'Nova could not be asked about it: {sanitize(error)}'
            raise errors.Blocked(f'{self._lost}. {why}') from error
        if not new:
            return None
        if self._makes_a_port:  # which nothing tells from a user's own
            raise errors.Blocked(
                f'Server {self._server_id} has a new port, {min(new)}. Detach '
                f'it if it is not yours, and update again. {self._lost}'
            )
        body: ApiObject = {'server': {'id': self._server_id}}
        if self._port_id:
            body = {_ATTACH: {'port_id': self._port_id}}
        return synthetic.response(self._call, 202, body)
