"""The keystoneauth session that puts every request under the HTTP policy."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from typing import Any

import cachetools
import requests
from heat.common import exception
from heat.common.context import RequestContext
from keystoneauth1 import exceptions, session
from keystoneauth1.plugin import BaseAuthPlugin

from heat_fixes import action_context, clock, errors, features, opts, waits
from heat_fixes.clients.auth import renewal
from heat_fixes.clients.http import (
    batching,
    classify,
    deadlines,
    outages,
    retry_loop,
    services,
    synthetic,
)
from heat_fixes.clients.http.request import Request
from heat_fixes.clients.recovery import creates, keystone

# The keyword arguments of keystoneauth's Session.request.
_Kwargs = dict[str, Any]

# The start of a made-up endpoint for a service that has left the catalog. With
# it, Heat can build the service's client and run the rest of a delete handler.
# Nothing is ever sent there.
_PLACEHOLDER_ENDPOINT = 'http://left-the-catalog.invalid/'

_JSON = 'application/json'

# The warning for when Session.install returns False.
NOT_INSTALLED = (
    "The HTTP policy is off: this Heat's context has no plain keystoneauth "
    'session.'
)

# The status and body of each version document that was fetched in the last
# minute, by project, URL and request headers. Heat 18 to 27 fetch the same
# documents again for every resource.
_versions: cachetools.TTLCache[tuple[str, ...], tuple[int, object]]
_versions = cachetools.TTLCache(maxsize=512, ttl=60)
_versions_lock = threading.Lock()


class Session(session.Session):
    """The session of one request context. ``install`` makes each instance."""

    # The context holds this object, so a strong reference would be a loop.
    _context: weakref.ref[RequestContext]
    # The ID of the context's project.
    _project: str
    # The service type of each endpoint that has been looked up. Some clients
    # give only a URL with a request, and do not say which service it is for.
    _services: dict[str, str]

    @classmethod
    def install(cls, context: RequestContext) -> bool:
        """Turn a context's session into one of this class.

        The object is changed in place, since other code may hold it already.
        Return False if the context has no session, or has one of a class other
        than keystoneauth's or this one.
        """
        # The public property, keystone_session, demands credentials, which
        # Heat's admin context lacks.
        existing = getattr(context, '_keystone_session', None)
        if type(existing) is session.Session:
            vars(existing).update(
                _context=weakref.ref(context),
                _project=context.project_id,
                _services={},
            )
            existing.__class__ = cls
        return isinstance(existing, cls)

    def get_endpoint(
        self, auth: BaseAuthPlugin | None = None, **kwargs: Any
    ) -> str | None:
        """Return a service's endpoint, and remember which service has it.

        During a delete, a service that has left the catalog gets a placeholder
        instead of an error, if it is listed in ``assume_gone_when_down``.
        """
        service = kwargs.get('service_type') or ''
        try:
            url = super().get_endpoint(auth, **kwargs)
        except exceptions.EndpointNotFound:
            if not _may_give_up_on(service):
                raise
            url = _PLACEHOLDER_ENDPOINT + service
        if url and service:
            self._services[url.rstrip('/')] = service
        return url

    def request(  # type: ignore[override]
        self, url: str, method: str, **kwargs: object
    ) -> requests.Response:
        """Send a request under the HTTP policy, and return the reply.

        The arguments are keystoneauth's. ``RetryLoop.complete`` says which
        replies may be made up, and which of the plugin's errors may be raised.
        """
        raise_exc = kwargs.pop('raise_exc', True)
        request = self._describe(url, method.upper(), kwargs)
        action = action_context.current()
        if request.method == 'DELETE':
            action.deletes[request.url] = request.service
        with action_context.working_for(renewal.operation_of(self._context())):
            response = self._dispatch(request, url, kwargs)
        if action.observer:
            # A query can ask for more than the object, as a cascade does.
            is_plain = not ('?' in url or kwargs.get('params'))
            send_again = functools.partial(self.request, url, method, **kwargs)
            may_repeat = is_plain and request.idempotent
            action.observer.note(
                request, response, send_again if may_repeat else None
            )
        if raise_exc and response.status_code >= 400:
            raise exceptions.from_response(response, method, url)
        return response

    def _dispatch(
        self, request: Request, url: str, kwargs: _Kwargs
    ) -> requests.Response:
        """Get a request's reply from the code for that sort of request.

        Here and below, ``url`` is as the client gave it. Unlike
        ``request.url``, it may be relative and may have a query.
        """
        if request.url.startswith(_PLACEHOLDER_ENDPOINT):
            return _answer_for_missing_service(request)
        may_share = features.is_enabled(features.PERFORMANCE)
        if may_share and request.asks_for_versions:
            return self._version_document(request, url, kwargs)
        send = functools.partial(self._send_with_retries, request, url)
        if keystone.handles(request, kwargs):
            return keystone.handle(request, kwargs, send, self.request)
        if may_share:
            get = functools.partial(self.get, **kwargs)
            response = batching.answer(request, get)
            if response is not None:
                self._check_token(request, kwargs, response)
                return response
        return creates.handle(request, kwargs, send)

    def _describe(self, url: str, method: str, kwargs: _Kwargs) -> Request:
        """Return the Request for the arguments of a call to ``request``."""
        url = self._absolute_url(url, kwargs).partition('?')[0]
        endpoint_filter = kwargs.get('endpoint_filter') or {}
        service = endpoint_filter.get('service_type') or self._service_at(url)
        headers = requests.structures.CaseInsensitiveDict(
            kwargs.get('headers')
        )
        data, body = kwargs.get('data'), kwargs.get('json')
        action = ''
        if method == 'POST' and isinstance(body, dict) and len(body) == 1:
            (action,) = body
        return Request(
            service=service,
            method=method,
            url=url,
            accept=headers.get('Accept') or '',
            uploads=not (data is None or isinstance(data, (str, bytes, dict))),
            action=action,
        )

    def _absolute_url(self, url: str, kwargs: _Kwargs) -> str:
        """Return a URL with its endpoint, found as keystoneauth finds it."""
        if '://' in url:
            return url
        endpoint = kwargs.get('endpoint_override')
        endpoint_filter = kwargs.get('endpoint_filter')
        if not endpoint and endpoint_filter:
            endpoint = self.get_endpoint(
                kwargs.get('auth'),
                allow=kwargs.get('allow'),
                **endpoint_filter,
            )
        return f'{(endpoint or "").rstrip("/")}/{url.lstrip("/")}'

    def _service_at(self, url: str) -> str:
        """Return the type of the service at a URL, or '' if not known."""
        if url.endswith('/auth/tokens'):
            return 'identity'
        # Another thread may add an endpoint, so the loop is over a copy.
        endpoints = [
            endpoint
            for endpoint in list(self._services)
            if f'{url}/'.startswith(endpoint)
        ]
        return self._services[max(endpoints, key=len)] if endpoints else ''

    def _send_with_retries(
        self, request: Request, url: str, kwargs: _Kwargs
    ) -> requests.Response:
        """Send a request in a RetryLoop, and return the reply."""
        # keystoneauth's own retries would send even a POST again.
        options = {**kwargs, 'connect_retries': 0, 'raise_exc': False}

        def try_once(method: str) -> requests.Response:
            if not request.idempotent:
                # Use a new connection. The peer may be closing an idle one
                # just as we write to it, which would look like a lost reply.
                self.session.close()
            action_context.check_fence(risky=not request.idempotent)
            with _awaiting_reply(request):
                response = self._send(request, url, method, options)
            action_context.check_fence()
            if response.status_code == 401:
                # keystoneauth has had its chance to log in again. It need not
                # do so at each of the later tries.
                options['allow_reauth'] = False
            return response

        probe = functools.partial(self._probe, request, options)
        endpoint = outages.Endpoint(self._project, request.root, probe)
        authenticated = kwargs.get('authenticated') is not False
        loop = retry_loop.RetryLoop(request, try_once, authenticated, endpoint)
        response = loop.complete()
        if authenticated:
            self._check_token(request, kwargs, response)
        return response

    def _check_token(
        self, request: Request, kwargs: _Kwargs, response: requests.Response
    ) -> None:
        """Raise TokenExpired if a reply may be due to the token's expiry."""
        auth = kwargs.get('auth') or self.auth
        if isinstance(auth, renewal.RenewingAuth):
            auth.check_reply(request.method, request.url, response.status_code)

    def _send(
        self, request: Request, url: str, method: str, options: _Kwargs
    ) -> requests.Response:
        """Make one try through keystoneauth, with a timeout."""
        options = self._with_timeout(request, options)
        try:
            with action_context.overriding(service=request.service):
                return super().request(url, method, **options)
        except exceptions.NotFound as error:
            # raise_exc is off, so this error is from the request for a token.
            # A client would take it to mean that its own object has gone.
            raise exceptions.AuthorizationFailure(
                f'Keystone gave no token for {request}: {error}'
            ) from error

    def _with_timeout(self, request: Request, options: _Kwargs) -> _Kwargs:
        """Return a copy of a try's options that limits the try's time.

        A timeout that the client has given is used instead of the plugin's.
        Raise ServiceUnreachable if the RPC caller's time has run out.
        """
        seconds_left = action_context.current().reply_by - clock.now()
        if seconds_left <= 0:
            raise errors.ServiceUnreachable(
                f'rpc_response_timeout left no time for {request}'
            )
        timeout = options.get('timeout') or _default_timeout(request)
        if not isinstance(timeout, (int, float)):  # such as (connect, read)
            return {**options, 'timeout': timeout}
        timeout = min(timeout, seconds_left)
        options = {**options, 'timeout': timeout}
        deadlines.limit_header_time(self.session)
        # A download, such as an image's, may take any time. "stream" alone
        # does not mean a download: glanceclient sets it on every request.
        is_download = options.get('stream') and not request.speaks_json
        if not is_download:
            read_body = functools.partial(deadlines.read_body, timeout)
            options['stream'] = False
            options['hooks'] = {'response': read_body}
        return options

    def _probe(self, failed: Request, options: _Kwargs) -> bool:
        """Return whether a service answers one GET of its API's root.

        ``failed`` is a request that the service has not answered, and
        ``options`` are that request's.
        """
        probe = Request(failed.service, 'GET', failed.root, accept=_JSON)
        kept = 'auth', 'authenticated', 'connect_retries', 'raise_exc'
        options = {key: options[key] for key in kept if key in options}
        options['headers'] = {'Accept': _JSON}
        with (
            action_context.without_retries(),
            contextlib.suppress(
                exceptions.ClientException, exception.HeatException
            ),
        ):
            response = self._send(probe, probe.url, 'GET', options)
            verdict = classify.classify_response(probe, response)
            return verdict in classify.SERVICE_IS_UP
        return False

    def _version_document(
        self, request: Request, url: str, kwargs: _Kwargs
    ) -> requests.Response:
        """Return a version document from the cache, or else fetch it."""
        key = (self._project, request.url, repr(kwargs.get('headers')))
        with _versions_lock:
            cached = _versions.get(key)
        if cached:
            status, body = cached
            return synthetic.response(request, status, body)
        response = self._send_with_retries(request, url, kwargs)
        body = classify.json_body(response) if request.speaks_json else None
        if _is_version_document(body):
            with _versions_lock:
                _versions[key] = response.status_code, body
        return response


def _is_version_document(body: object) -> bool:
    """Return whether JSON is a version document or Glance's image schema."""
    if not isinstance(body, dict):
        return False
    is_image_schema = body.get('name') == 'image'
    return is_image_schema or set(body) in ({'version'}, {'versions'})


def _default_timeout(request: Request) -> int:
    if request.idempotent:
        return opts.get().request_timeout
    return opts.unsafe_request_timeout()


def _awaiting_reply(
    request: Request,
) -> contextlib.AbstractContextManager[None]:
    """Return a context manager that reports a slow reply to a change.

    The wait also frees the worker slot. Both take a thread, which would cost
    too much for each of the many GETs.
    """
    if request.method == 'GET':
        return contextlib.nullcontext()
    service = services.label(request.service)
    return waits.awaiting_reply(f'for {service} to answer {request}')


def _answer_for_missing_service(request: Request) -> requests.Response:
    """Return a made-up 404 for a request to the placeholder endpoint.

    Raise EndpointNotFound if nothing may be assumed gone at this moment.
    """
    why = f'{services.label(request.service)} has left the catalog'
    if not _may_give_up_on(request.service):
        raise exceptions.EndpointNotFound(why)
    return retry_loop.assume_gone(request, why)


def _may_give_up_on(service: str) -> bool:
    """Return whether this is a delete that may do without a service."""
    return (
        action_context.current().may_assume_gone
        and services.may_give_up_on(service)
    )
