"""One call under the HTTP policy, from the first try to the last.

Heat 18 to 27 set no timeout, retry no status, resend any method after a reset
and pass a gateway's replies straight to the clients. The resending came with
the fix for https://bugs.launchpad.net/bugs/1840235.
"""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable

import requests
import urllib3
from keystoneauth1 import exceptions
from oslo_log import log as logging

from heat_fixes import action_context, clock, errors, opts, waits
from heat_fixes.clients.http import (
    classify,
    outages,
    retry,
    services,
    synthetic,
)
from heat_fixes.clients.http.classify import Verdict
from heat_fixes.clients.http.request import Request
from heat_fixes.clients.http.retry import Next
from heat_fixes.text import sanitize

LOG = logging.getLogger(__name__)

LONGEST_PAUSE = 8
LONGEST_RETRY_AFTER = 30

_RESET = 'a dropped connection'


class RetryLoop:
    """``send`` makes one try, with the HTTP method that it is given."""

    def __init__(
        self,
        call: Request,
        send: Callable[[str], requests.Response],
        authenticated: bool,
        endpoint: outages.Endpoint,
    ) -> None:
        self._call = call
        self._send = send
        self._authenticated = authenticated
        self._endpoint = endpoint
        self._operation = action_context.current()
        self._service = services.label(call.service)
        self._started = clock.now()
        self._tries = retry.Tries()
        self._may_have_acted = False
        self._reply: requests.Response | None = None
        self._trouble = ''  # of the last try

    def complete(self) -> requests.Response:
        while True:
            self._await_turn()
            verdict, timed_out = self._try()
            if verdict in classify.SERVICE_IS_UP:
                self._endpoint.answered()
            else:
                self._endpoint.failed()
            if verdict is Verdict.ANSWER:
                return self._answer()
            if verdict in (Verdict.LOST, Verdict.FAULT, Verdict.UNREADABLE):
                self._may_have_acted = True
                if not self._call.idempotent:
                    raise self._outcome_unknown(verdict)
            self._tries = self._tries.after(
                verdict, self._is_down(verdict), timed_out, clock.now()
            )
            step = retry.decide(self._tries, self._limits(), clock.now())
            if step is not Next.RETRY or (
                self._call.uploads and self._reply is not None  # and is spent
            ):
                return self._give_up(step is Next.CONFIRMED)
            self._pause()

    @property
    def _problem(self) -> str:
        return (
            f'A call to {self._service} ended in {self._trouble}: {self._call}'
        )

    @property
    def _is_discovery(self) -> bool:
        """keystoneauth tries several URLs, and expects some to be wrong."""
        return self._call.method == 'GET' and not self._authenticated

    def _limits(self) -> retry.Limits:
        if outage := self._endpoint.outage():
            met = outage.met_at(self._operation.id)
            self._started = min(self._started, met)
        return retry.Limits(
            self._started + opts.get().outage_timeout,
            self._operation.retry_until,
            self._authenticated,
            self._is_discovery,
        )

    def _await_turn(self) -> None:
        """During an outage, leave the probing to one caller."""
        while outage := self._endpoint.outage():
            limits = self._limits()
            over = clock.now() >= min(limits.outage_ends, limits.deadline)
            if over or self._endpoint.take_turn(outage):
                # A change sent into an outage has an unknown outcome.
                due = (
                    self._operation.may_assume_gone
                    if over
                    else outage.rests_on_probes
                )
                if self._call.idempotent or due:
                    return
                if not (over or self._endpoint.is_down(outage.problem)):
                    return
            if over:
                self._operation.unanswered += 1
                raise errors.ServiceUnreachable(
                    f'{outage.problem}, and did not recover. {self._call} was '
                    'not sent'
                )
            waited = clock.now() - self._started
            self._operation.report_wait(f'{self._service} is down', waited)
            waits.sleep(1)

    def _try(self) -> tuple[Verdict, bool]:
        """What the try means, and whether it timed out."""
        self._reply = None
        try:
            self._reply = self._send(self._call.method)
        except errors.ServiceUnreachable:
            raise  # from the token request, which has had its own retries
        except exceptions.ConnectionError as error:
            verdict = classify.classify_error(error)
            if verdict is None:
                raise
            timed_out = isinstance(error, exceptions.ConnectTimeout)
            if timed_out:
                self._trouble = 'a timeout'
            elif isinstance(error, exceptions.UnknownConnectionError):
                self._trouble = 'a dropped connection during the reply'
            elif verdict is Verdict.LOST:
                self._trouble = _RESET
            else:
                self._trouble = 'a failure to connect'
            return verdict, timed_out
        status = self._reply.status_code
        verdict = classify.classify_response(self._call, self._reply)
        self._trouble = f'HTTP {status}'
        if verdict is Verdict.LOST and status < 500:
            self._trouble = 'a redirect to some other page'
            if self._is_discovery:  # a host's root often leads to a dashboard
                verdict = Verdict.UNREADABLE
        elif verdict is Verdict.UNREADABLE:
            self._trouble = f'an unreadable reply (HTTP {status})'
        return verdict, False

    def _is_down(self, verdict: Verdict) -> bool:
        if (
            verdict in classify.SERVICE_IS_UP
            or self._operation.retries_exhausted
            or self._is_discovery
        ):
            return False
        spent = clock.now() >= self._limits().outage_ends
        if spent and not self._operation.may_assume_gone:
            return False  # nothing depends on it any more
        # One failure is too little to spend a probe on.
        suspect = spent or self._tries.total or self._endpoint.outage()
        return bool(suspect) and self._endpoint.is_down(
            f'A call to {self._service} ended in {self._trouble}'
        )

    def _pause(self) -> None:
        verdict, now = self._tries.verdict, clock.now()
        limits = self._limits()
        pause = _back_off(self._tries.total, verdict, self._reply)
        if verdict in (Verdict.LOST, Verdict.NOT_DELIVERED, Verdict.FAULT):
            pause = min(pause, limits.outage_ends - now)
        pause = max(0.1, min(pause, limits.deadline - now))
        LOG.warning('%s; trying again in %.1f s', self._problem, pause)
        down = self._tries.down and f'{self._service} is down'
        self._operation.report_wait(down or self._problem, now - self._started)
        waits.sleep(pause)

    def _outcome_unknown(self, verdict: Verdict) -> errors.OutcomeUnknown:
        error = errors.OutcomeUnknown
        if verdict is Verdict.FAULT:
            error = errors.ServiceFault
        elif verdict is Verdict.UNREADABLE:
            error = errors.GarbledReply
        elif self._trouble == _RESET:
            error = errors.ConnectionReset
        return error(
            f'The call may have taken effect, but {self._service} ended it in '
            f'{self._trouble}{self._what_it_said()}: {self._call}'
        )

    def _answer(self) -> requests.Response:
        reply = self._reply
        assert reply is not None
        call, status = self._call, reply.status_code
        if status == 404:
            self._operation.confirm(call.url)
        elif call.method == 'DELETE' and status < 300:
            self._operation.deleted(call.url)
        # The refusal of a repeated DELETE may be of its first copy's making.
        if (call.method == 'DELETE' and self._may_have_acted) and (
            status == 404 or (status in (400, 409) and self._is_going())
        ):
            return synthetic.response(call, 204)
        if (
            status >= 400
            and call.speaks_json
            and not classify.is_from_service(reply)
            and not classify.is_error_document(call, reply)
        ):
            return synthetic.error(call, status, self._problem)
        return reply

    def _is_going(self) -> bool:
        call = self._call._replace(method='GET')
        with action_context.assuming_nothing():
            look = RetryLoop(
                call, self._send, self._authenticated, self._endpoint
            )
            try:
                return classify.shows_deletion(look.complete())
            except errors.UnreadableReply:
                return False

    def _give_up(self, confirmed: bool) -> requests.Response:
        reply, verdict = self._reply, self._tries.verdict
        unreadable = verdict is Verdict.UNREADABLE
        if reply is not None and (
            (unreadable and self._is_discovery)
            or (verdict is Verdict.UNAUTHORIZED and not self._authenticated)
        ):
            return reply
        # A token or a version document is not an object that can be gone.
        if (
            confirmed
            and self._operation.may_assume_gone
            and self._authenticated
        ):
            if unreadable and opts.get().unreadable_on_delete == 'not_found':
                return assume_gone(self._call, self._problem)
            if not unreadable and services.may_give_up_on(self._call.service):
                return assume_gone(self._call, self._problem)
        self._operation.unanswered += 1
        if unreadable:
            raise errors.UnreadableReply(f'{self._problem}, each time')
        if verdict is Verdict.UNAUTHORIZED:
            why = (
                'The token may have been revoked, or its user or project '
                f'disabled (Unauthorized). {self._problem}'
            )
            return synthetic.error(self._call, 401, why)
        seconds = clock.now() - self._started
        message = (
            f'A call to {self._service} ended in {self._trouble}'
            f'{self._what_it_said()} and did not recover in {seconds:.0f} s: '
            f'{self._call}'
        )
        if reply is None or reply.status_code < 400 or reply.history:
            raise errors.ServiceUnreachable(message)
        # Heat's polls tolerate some statuses, so the status must stay.
        return synthetic.error(self._call, reply.status_code, message)

    def _what_it_said(self) -> str:
        reply = self._reply
        if reply is None or reply.ok or not classify.is_from_service(reply):
            return ''
        request_id = reply.headers.get('x-openstack-request-id', '')
        return f' ({sanitize(f"{request_id} {reply.text}")})'


def _back_off(
    tries: int, verdict: Verdict, reply: requests.Response | None
) -> float:
    longest = 2 if verdict is Verdict.UNREADABLE else LONGEST_PAUSE
    pause = min(2.0 ** min(tries - 2, 8), longest) * random.uniform(0.5, 1)
    asked = '' if reply is None else reply.headers.get('Retry-After', '')
    with contextlib.suppress(urllib3.exceptions.InvalidHeader):
        seconds = urllib3.Retry().parse_retry_after(asked)
        return max(pause, min(seconds, LONGEST_RETRY_AFTER))
    return pause


def assume_gone(call: Request, why: str) -> requests.Response:
    """Answer as the service would for an object that it does not have."""
    action_context.current().assume(call.url, why)
    return synthetic.error(call, 404, why)
