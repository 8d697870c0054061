"""A change to a server that stands, after its reply is lost.

Heat 18 to 27 send it again after a reset, and fail if Nova has begun it
already. Here Nova is first asked whether it has.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable

import requests

from heat_fixes import errors
from heat_fixes.clients import operation, proof, replies, resend
from heat_fixes.kinds import nova
from heat_fixes.kinds.kind import UUID, Cloud, Shown, clock_offset, seconds_at

_URL = re.compile(f'.*/servers/({UUID})/(action|os-interface)')
# Nova lists each of these among a server's actions before it replies.
_LISTED = 'confirmResize', 'rebuild', 'resize', 'resume', 'suspend'
_ATTACH = 'interfaceAttachment'
# A service's clock is known only to within this many seconds.
_SKEW_SECONDS = 4

_Send = Callable[[], requests.Response]


def is_one(call: replies.Request) -> bool:
    """Whether a call is one whose effect Nova can be asked about."""
    return call.action in (*_LISTED, _ATTACH) and bool(
        _URL.fullmatch(call.url)
    )


class Change:
    """One such call. ``body`` is its request's, and ``post`` sends that."""

    def __init__(
        self, api: Cloud, call: replies.Request, body: Shown, post: _Send
    ) -> None:
        self._api, self._call, self._post = api, call, post
        self._server_id = call.url.split('/')[-2]
        self._given = body[call.action] or {}
        self._began = time.time()
        self._lost: errors.OutcomeUnknown | None = None
        # Nova makes a new port for each request that names a network.
        self._makes_a_port = 'net_id' in self._given
        self._ports_before = self._ports() if self._makes_a_port else set()

    def once(self) -> requests.Response:
        settle: float = resend.SETTLE_SECONDS
        if self._is_harmful_twice:
            settle = operation.LATE_SECONDS
        return resend.until_settled(self._send, self._look, settle)

    @property
    def _is_harmful_twice(self) -> bool:
        """Nova refuses a second copy of the others."""
        return self._makes_a_port or self._call.action == 'rebuild'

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
            body = self._find()
        except proof.SEARCH_ERRORS as error:
            why = f'Nova could not be asked about it: {errors.sanitize(error)}'
            raise errors.Blocked(f'{self._lost}. {why}') from error
        if body is None:
            return None
        return replies.synthetic_response(self._call, 202, body)

    def _find(self) -> Shown | None:
        """The body of the reply that was lost, if Nova has acted."""
        if self._call.action == _ATTACH:
            new = self._ports() - self._ports_before
            if not self._makes_a_port:
                new &= {self._given.get('port_id')}
            return {_ATTACH: {'port_id': min(new)}} if new else None
        shown = self._api.request('GET', nova.SERVER, self._server_id)
        shown.raise_for_status()
        since = self._began + clock_offset(shown) - _SKEW_SECONDS
        has_begun = any(
            each['action'] == self._call.action
            and seconds_at(each['start_time']) >= since
            for each in nova.actions(self._api, self._server_id)
        )
        return shown.json() if has_begun else None

    def _ports(self) -> set[str]:
        """The server's, on the network that the request names, if any."""
        kind = nova.INTERFACE.under(self._server_id)
        return {
            each['port_id']
            for each in self._api.list(kind)
            if self._given.get('net_id') in (None, each['net_id'])
        }
