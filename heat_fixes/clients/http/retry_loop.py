"""Sends one request under the HTTP policy, from its first try to its last.

Heat 18 to 27 set no timeout, retry no HTTP status, send a request of any
method again after a connection reset, and pass a gateway's replies straight to
the clients. The resending came with the fix for
https://bugs.launchpad.net/bugs/1840235.
"""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable

import requests
import urllib3
from keystoneauth1 import exceptions
from oslo_log import log as logging

from heat_fixes import action_context, clock, errors, opts, rescues, waits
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

# The most seconds between two tries, unless the reply has a Retry-After.
LONGEST_PAUSE = 8
# The same after an unreadable reply, so that retry.CONFIRM_SECONDS has room
# for several tries.
_LONGEST_PAUSE_IF_UNREADABLE = 2
# The fewest seconds between two tries, however near a deadline is.
_SHORTEST_PAUSE = 0.1
# The most seconds that a Retry-After header is obeyed for.
LONGEST_RETRY_AFTER = 30

# How a message describes a connection that was reset before any reply.
_RESET = 'a dropped connection'


class RetryLoop:
    """The tries of one request.

    ``send`` makes one try at the request's URL, with the HTTP method that it
    is given. ``authenticated`` says whether the request carries a token.
    """

    def __init__(
        self,
        request: Request,
        send: Callable[[str], requests.Response],
        authenticated: bool,
        endpoint: outages.Endpoint,
    ) -> None:
        self._request = request
        self._send = send
        self._authenticated = authenticated
        self._endpoint = endpoint
        self._action = action_context.current()
        self._service_label = services.label(request.service)
        # The time from which outage_timeout is counted.
        self._started = clock.now()
        self._tries = retry.Tries()
        # Whether the service may have acted on a try that got no answer.
        self._may_have_acted = False
        # The latest try's reply, or None after a connection error.
        self._response: requests.Response | None = None
        # How the latest try ended, as a phrase such as "a timeout".
        self._ending = ''
        # The cause and the details of the rescue that an answer would be.
        self._rescue: tuple[str, str] | None = None

    def complete(self) -> requests.Response:
        """Try the request until it is answered or given up.

        Return the reply for Heat's client. That may be a made-up reply: an
        error with a clearer message, or a 404 or 204 during a delete.

        Raise OutcomeUnknown if a request that is unsafe to repeat may have
        taken effect. Raise ServiceUnreachable or UnreadableReply if the tries
        end with no error status to return.
        """
        while True:
            self._await_turn()
            verdict, timed_out = self._try()
            if verdict in classify.SERVICE_IS_UP:
                self._endpoint.answered()
            else:
                self._endpoint.failed()
            if verdict is Verdict.ANSWER:
                self._record_rescue()
                return self._answer()
            if verdict in (Verdict.LOST, Verdict.FAULT, Verdict.UNREADABLE):
                self._may_have_acted = True
                if not self._request.idempotent:
                    raise self._outcome_unknown(verdict)
            is_down = self._is_down(verdict)
            self._tries = self._tries.after(
                verdict, is_down, timed_out, clock.now()
            )
            decision = retry.decide(self._tries, self._limits(), clock.now())
            # An upload that got any reply has used up its stream.
            is_used_up = self._request.uploads and self._response is not None
            if decision is not Next.RETRY or is_used_up:
                return self._give_up(is_confirmed=decision is Next.CONFIRMED)
            self._pause()

    @property
    def _summary(self) -> str:
        """A sentence that says how the latest try ended."""
        return f'A call to {self._service_label} ended in {self._ending}'

    @property
    def _problem(self) -> str:
        """``_summary``, with the request's method and URL."""
        return f'{self._summary}: {self._request}'

    @property
    def _is_discovery(self) -> bool:
        """Whether the request is keystoneauth's search for API versions.

        keystoneauth tries several URLs, and expects some of them to be wrong.
        """
        return self._request.method == 'GET' and not self._authenticated

    def _limits(self) -> retry.Limits:
        """Return the request's limits as they are now.

        In an outage, ``outage_timeout`` counts from when the stack operation
        first met the outage. The operation so waits once, and not once for
        each of its resources.
        """
        if outage := self._endpoint.outage():
            self._started = min(self._started, outage.met_at(self._action.id))
        return retry.Limits(
            outage_ends=self._started + opts.get().outage_timeout,
            deadline=self._action.retry_until,
            authenticated=self._authenticated,
            discovery=self._is_discovery,
        )

    def _await_turn(self) -> None:
        """Wait until the request may be sent, if its endpoint has an outage.

        Raise ServiceUnreachable if the time runs out for a request that is
        unsafe to repeat.
        """
        while outage := self._endpoint.outage():
            limits = self._limits()
            if clock.now() >= min(limits.outage_ends, limits.deadline):
                # A delete gets a last try, after which it may be able to
                # assume that its object is gone.
                if self._request.idempotent or self._action.may_assume_gone:
                    return
                self._action.unanswered += 1
                raise errors.ServiceUnreachable(
                    f'{outage.problem}, and did not recover. {self._request} '
                    'was not sent'
                )
            if self._endpoint.take_turn(outage) and self._may_try(outage):
                return
            waited = clock.now() - self._started
            self._rescue = rescues.OUTAGE, outage.problem
            self._action.report_wait(f'{self._service_label} is down', waited)
            waits.sleep(1)

    def _may_try(self, outage: outages.Outage) -> bool:
        """Return whether to send the request in this thread's turn.

        A request that is unsafe to repeat would have an unknown outcome if it
        were sent into an outage, so a probe goes first.
        """
        if self._request.idempotent or outage.rests_on_probes:
            return True
        return not self._endpoint.is_down(outage.problem)

    def _try(self) -> tuple[Verdict, bool]:
        """Make one try, and return its verdict and whether it timed out."""
        self._response = None
        try:
            self._response = self._send(self._request.method)
        except errors.ServiceUnreachable:
            raise  # as from the request for a token, which had its own retries
        except exceptions.ConnectionError as error:
            verdict = classify.classify_error(error)
            if verdict is None:
                raise
            self._ending = _describe_error(error, verdict)
            # keystoneauth raises ConnectTimeout for a read timeout too.
            return verdict, isinstance(error, exceptions.ConnectTimeout)
        verdict = classify.classify_response(self._request, self._response)
        status = self._response.status_code
        if verdict is Verdict.LOST and status < 500:
            self._ending = 'a redirect to some other page'
            if self._is_discovery:  # a host's root often leads to a dashboard
                verdict = Verdict.UNREADABLE
        elif verdict is Verdict.UNREADABLE:
            self._ending = f'an unreadable reply (HTTP {status})'
        else:
            self._ending = f'HTTP {status}'
        return verdict, False

    def _is_down(self, verdict: Verdict) -> bool:
        """Return whether a probe fails too, after a try with this verdict.

        Return False, with no probe, if a probe is not worth sending.
        """
        if (
            verdict in classify.SERVICE_IS_UP
            or self._action.retries_exhausted
            or self._is_discovery
        ):
            return False
        time_is_up = clock.now() >= self._limits().outage_ends
        if time_is_up and not self._action.may_assume_gone:
            return False  # the probe's result would change nothing
        # A single failure is too little reason for a probe.
        if not (time_is_up or self._tries.total or self._endpoint.outage()):
            return False
        return self._endpoint.is_down(self._summary)

    def _pause(self) -> None:
        """Sleep until the next try, and report the wait if it is long."""
        verdict, now = self._tries.verdict, clock.now()
        limits = self._limits()
        pause = _back_off(self._tries.total, verdict, self._response)
        if verdict in (Verdict.LOST, Verdict.NOT_DELIVERED, Verdict.FAULT):
            pause = min(pause, limits.outage_ends - now)
        pause = max(_SHORTEST_PAUSE, min(pause, limits.deadline - now))
        self._note_retry()
        if self._tries.down:
            reason = f'{self._service_label} is down'
        else:
            reason = self._problem
        self._action.report_wait(reason, now - self._started)
        waits.sleep(pause)

    def _note_retry(self) -> None:
        """Log the start of a wait, and note what an answer would overcome."""
        logged = self._action.wait_log.retried_urls
        if self._request.url not in logged:
            logged.add(self._request.url)
            LOG.warning('%s; trying again', self._problem)
        if self._tries.down:
            self._rescue = rescues.OUTAGE, self._problem
        elif self._rescue is None:
            is_lost = self._may_have_acted and self._request.method != 'GET'
            cause = rescues.LOST_REPLY if is_lost else rescues.RETRY
            self._rescue = cause, self._problem

    def _record_rescue(self) -> None:
        """Record an answer as a rescue, if the request has had to wait."""
        self._action.wait_log.retried_urls.discard(self._request.url)
        assert self._response is not None
        # A refusal is an answer too, but the request has not worked.
        if self._rescue and (
            self._response.ok or self._response.status_code == 404
        ):
            rescues.record(*self._rescue)

    def _outcome_unknown(self, verdict: Verdict) -> errors.OutcomeUnknown:
        """Return the error for an unsafe request that may have had effect."""
        error_class = errors.OutcomeUnknown
        if verdict is Verdict.FAULT:
            error_class = errors.ServiceFault
        elif verdict is Verdict.UNREADABLE:
            error_class = errors.GarbledReply
        elif self._ending == _RESET:
            error_class = errors.ConnectionReset
        return error_class(
            f'The call may have taken effect, but {self._service_label} ended '
            f'it in {self._ending}{self._quote_error()}: {self._request}'
        )

    def _answer(self) -> requests.Response:
        """Return the reply for Heat's client, after a try got an answer."""
        request, response = self._request, self._response
        assert response is not None
        status = response.status_code
        if status == 404:
            self._action.record_not_found(request.url)
        elif request.method == 'DELETE' and status < 300:
            self._action.deleted(request.url)
        if self._earlier_delete_worked(status):
            return synthetic.response(request, 204)
        if (
            status >= 400
            and request.speaks_json
            and not classify.is_from_service(response)
            and not classify.is_error_document(request, response)
        ):
            # The client could not parse this page from a gateway.
            return synthetic.error(request, status, self._problem)
        return response

    def _earlier_delete_worked(self, status: int) -> bool:
        """Return whether a DELETE was refused since an earlier try worked."""
        if not (self._request.method == 'DELETE' and self._may_have_acted):
            return False
        if status in (400, 409):
            return self._is_being_deleted()
        return status == 404

    def _is_being_deleted(self) -> bool:
        """Return whether a GET of the URL shows a delete, finished or not."""
        get = self._request._replace(method='GET')
        with action_context.assuming_nothing():
            loop = RetryLoop(
                get, self._send, self._authenticated, self._endpoint
            )
            try:
                return classify.shows_deletion(loop.complete())
            except errors.UnreadableReply:
                return False

    def _give_up(self, is_confirmed: bool) -> requests.Response:
        """Return a reply or raise an error, after the last try has failed.

        ``is_confirmed`` says that the decision was ``Next.CONFIRMED``.
        """
        response = self._response
        is_unreadable = self._tries.verdict is Verdict.UNREADABLE
        is_unauthorized = self._tries.verdict is Verdict.UNAUTHORIZED
        # keystoneauth itself deals with a wrong URL and with a refused login.
        if response is not None and (
            (is_unreadable and self._is_discovery)
            or (is_unauthorized and not self._authenticated)
        ):
            return response
        if is_confirmed and self._may_assume_gone():
            return assume_gone(self._request, self._problem)
        self._action.unanswered += 1
        if is_unreadable:
            raise errors.UnreadableReply(f'{self._problem}, each time')
        if is_unauthorized:
            message = (
                'The token may have been revoked, or its user or project '
                f'disabled (Unauthorized). {self._problem}'
            )
            return synthetic.error(self._request, 401, message)
        seconds = clock.now() - self._started
        message = (
            f'{self._summary}{self._quote_error()} and did not recover in '
            f'{seconds:.0f} s: {self._request}'
        )
        if response is None or response.status_code < 400 or response.history:
            raise errors.ServiceUnreachable(message)
        # Keep the status, since Heat's polls tolerate some error statuses.
        return synthetic.error(self._request, response.status_code, message)

    def _may_assume_gone(self) -> bool:
        """Return whether a confirmed failure may be answered with a 404."""
        # A request with no token is for a token or a version document, and
        # neither is an object that can be gone.
        if not (self._action.may_assume_gone and self._authenticated):
            return False
        if self._tries.verdict is Verdict.UNREADABLE:
            if self._action.fails_if_unreadable:
                return False
            return opts.get().unreadable_on_delete == 'not_found'
        return services.may_give_up_on(self._request.service)

    def _quote_error(self) -> str:
        """Return " (REQUEST-ID BODY)" for the service's own error, or ''."""
        response = self._response
        if response is None or response.ok:
            return ''
        if not classify.is_from_service(response):
            return ''
        request_id = response.headers.get('x-openstack-request-id', '')
        quoted = sanitize(f'{request_id} {response.text}')
        return f' ({quoted})'


def _describe_error(
    error: exceptions.ConnectionError, verdict: Verdict
) -> str:
    """Return a phrase for a connection error, such as "a timeout"."""
    if isinstance(error, exceptions.ConnectTimeout):
        return 'a timeout'
    if isinstance(error, exceptions.UnknownConnectionError):
        return 'a dropped connection during the reply'
    return _RESET if verdict is Verdict.LOST else 'a failure to connect'


def _back_off(
    tries: int, verdict: Verdict, response: requests.Response | None
) -> float:
    """Return how many seconds to pause after this many failed tries.

    The pause begins at half a second and doubles up to a limit. A random
    factor keeps threads from retrying in step. A Retry-After can lengthen it.
    """
    if verdict is Verdict.UNREADABLE:
        longest = _LONGEST_PAUSE_IF_UNREADABLE
    else:
        longest = LONGEST_PAUSE
    exponent = min(tries - 2, 8)  # capped, so that the power cannot overflow
    pause = min(2.0**exponent, longest) * random.uniform(0.5, 1)
    if response is not None:
        header = response.headers.get('Retry-After', '')
        with contextlib.suppress(urllib3.exceptions.InvalidHeader):
            retry_after = urllib3.Retry().parse_retry_after(header)
            return max(pause, min(retry_after, LONGEST_RETRY_AFTER))
    return pause


def assume_gone(request: Request, why: str) -> requests.Response:
    """Return a made-up 404 for a request, and record that as an assumption."""
    action_context.current().assume(request.url, why)
    return synthetic.error(request, 404, why)
