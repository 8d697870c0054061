"""One call under the HTTP policy, from the first try to the last.

Heat 18 to 27 set no timeout, retry no status, resend any method after a reset
and pass a gateway's replies straight to the clients.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable

import requests
from keystoneauth1 import exceptions
from oslo_log import log as logging

from heat_fixes import errors, opts
from heat_fixes.clients import operation, replies, services
from heat_fixes.clients.replies import Meaning

LOG = logging.getLogger(__name__)

CONFIRM_SECONDS = 10  # an unreadable reply counts once it has lasted so long
QUICK_TRIES = 3
LONGEST_PAUSE = 8
LONGEST_RETRY_AFTER = 30


class Exchange:
    """``send`` makes one try, with the HTTP method that it is given."""

    def __init__(
        self,
        call: replies.Call,
        send: Callable[[str], requests.Response],
        authenticated: bool,
    ) -> None:
        self._call = call
        self._send = send
        self._authenticated = authenticated
        self._operation = operation.current()
        self._service = services.label(call.service)
        self._started = time.monotonic()
        self._tries = 0
        self._may_have_acted = False
        # The last try, and since when tries have meant the same.
        self._reply: requests.Response | None = None
        self._meaning = Meaning.ANSWER
        self._problem = ''
        self._timed_out = False
        self._run_started = self._started
        self._run_length = 0

    def complete(self) -> requests.Response:
        while True:
            self._try()
            if self._meaning is Meaning.ANSWER:
                return self._answer()
            if self._meaning in (Meaning.LOST, Meaning.UNREADABLE):
                self._may_have_acted = True
                if not self._call.repeatable:
                    raise errors.OutcomeUnknown(
                        f'{self._problem}{self._what_it_said()}. The call may '
                        'have taken effect, so it was not sent again.'
                    )
            if not self._worth_another_try():
                return self._give_up()
            self._pause()

    def _try(self) -> None:
        self._tries += 1
        self._reply, self._timed_out = None, False
        try:
            self._reply = self._send(self._call.method)
        except errors.ServiceUnreachable:
            raise  # from the token request, which has had its own retries
        except exceptions.ConnectionError as error:
            meaning = replies.of_error(error)
            if meaning is None:
                raise
            self._timed_out = isinstance(error, exceptions.ConnectTimeout)
            if self._timed_out:
                what = 'a timeout'
            elif meaning is Meaning.LOST:
                what = 'a dropped connection'
            else:
                what = 'a failure to connect'
        else:
            meaning = replies.of_reply(self._call, self._reply)
            what = f'HTTP {self._reply.status_code}'
            if meaning is Meaning.UNREADABLE:
                what = f'an unreadable reply ({what}, empty or not JSON)'
        if meaning is not self._meaning:
            self._run_started, self._run_length = time.monotonic(), 0
        self._run_length += 1
        self._meaning = meaning
        self._problem = f'{self._service} call {self._call} ended in {what}'

    @property
    def _is_discovery(self) -> bool:
        """keystoneauth tries several URLs, and expects some to be wrong."""
        return self._call.method == 'GET' and not self._authenticated

    def _worth_another_try(self) -> bool:
        now = time.monotonic()
        quick = self._run_length < QUICK_TRIES
        spent = now - self._started >= opts.get().outage_timeout
        if now >= self._operation.retry_until:
            return False
        if self._call.uploads and self._reply is not None:
            return False  # the stream has been read
        if self._meaning is Meaning.UNAUTHORIZED:
            # A service says 401 too when it cannot reach Keystone.
            # Its count restarts after any other fault, so it needs an end.
            endless = spent and self._tries >= QUICK_TRIES
            return self._authenticated and quick and not endless
        if self._meaning is Meaning.UNREADABLE:
            young = now - self._run_started < CONFIRM_SECONDS
            return quick or (young and not self._is_discovery)
        if self._call.service in self._operation.services_down:
            return False
        return not spent or (self._timed_out and self._tries == 1)

    def _pause(self) -> None:
        waited = time.monotonic() - self._started
        pause = _back_off(self._tries, self._meaning, self._reply)
        if self._meaning in (Meaning.LOST, Meaning.NOT_DELIVERED):
            pause = max(0.1, min(pause, opts.get().outage_timeout - waited))
        LOG.warning('%s; trying again in %.1f s', self._problem, pause)
        self._operation.waiting(self._problem, waited)
        operation.sleep(pause)

    def _answer(self) -> requests.Response:
        reply = self._reply
        assert reply is not None
        call, status = self._call, reply.status_code
        if status == 404:
            self._operation.confirm(call.url)
        # The refusal of a repeated DELETE may be of its first copy's making.
        if (call.method == 'DELETE' and self._may_have_acted) and (
            status == 404 or (status in (400, 409) and self._is_going())
        ):
            return replies.made_up(call, 204)
        if (
            status >= 400
            and call.speaks_json
            and not replies.is_from_service(reply)
            and not replies.is_error_document(call, reply)
        ):
            return self._error(status, self._problem)
        return reply

    def _is_going(self) -> bool:
        call = self._call._replace(method='GET')
        with operation.assuming_nothing():
            look = Exchange(call, self._send, self._authenticated)
            try:
                return replies.shows_deletion(look.complete())
            except errors.UnreadableReply:
                return False

    def _give_up(self) -> requests.Response:
        reply = self._reply
        # A token or a version document is not an object that can be gone.
        may_assume = self._operation.deleting and self._authenticated
        if self._meaning is Meaning.UNAUTHORIZED:
            assert reply is not None
            if not self._authenticated:
                return reply
            return self._error(
                401,
                f'{self._problem} (Unauthorized). The token may have been '
                'revoked, or its user or project disabled.',
            )
        if self._meaning is Meaning.UNREADABLE:
            assert reply is not None
            if self._is_discovery:
                return reply
            if may_assume and opts.get().unreadable_on_delete == 'not_found':
                return assume_gone(self._call, self._problem)
            raise errors.UnreadableReply(f'{self._problem}, each time')
        # A service that can report its own error is not down.
        alive = reply is not None and replies.is_from_service(reply)
        listed = services.may_give_up_on(self._call.service)
        if may_assume and listed and not alive:
            self._operation.services_down.add(self._call.service)
            return assume_gone(self._call, self._problem)
        seconds = time.monotonic() - self._started
        message = f'{self._problem}, and did not recover in {seconds:.0f} s'
        if reply is None:
            raise errors.ServiceUnreachable(message)
        # Heat's polls tolerate some statuses, so the status must stay.
        return self._error(reply.status_code, message + self._what_it_said())

    def _what_it_said(self) -> str:
        reply = self._reply
        if reply is None or reply.ok or not replies.is_from_service(reply):
            return ''
        request_id = reply.headers.get('x-openstack-request-id', '')
        return f' ({errors.inert(f"{request_id} {reply.text}")})'

    def _error(self, status: int, message: str) -> requests.Response:
        return replies.made_up_error(self._call, status, message)


def _back_off(
    tries: int, meaning: Meaning, reply: requests.Response | None
) -> float:
    longest = 2 if meaning is Meaning.UNREADABLE else LONGEST_PAUSE
    pause = min(2.0 ** min(tries - 2, 8), longest) * random.uniform(0.5, 1)
    asked = '' if reply is None else reply.headers.get('Retry-After', '')
    if asked.isdecimal():
        return max(pause, min(int(asked), LONGEST_RETRY_AFTER))
    return pause


def assume_gone(call: replies.Call, why: str) -> requests.Response:
    """Answer as the service would for an object that it does not have."""
    operation.current().assume(call.url, why)
    return replies.made_up_error(call, 404, why)
