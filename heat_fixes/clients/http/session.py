"""The keystoneauth session that puts every call under the HTTP policy."""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import Any

import cachetools
import requests
from heat.common import exception
from keystoneauth1 import exceptions, session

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

# Stands for the endpoint of a service that has left the catalog, so that the
# rest of a delete handler still runs. Nothing is ever sent to it.
_NOWHERE = 'http://left-the-catalog.invalid/'

_JSON = 'application/json'

NOT_ADOPTED = (
    "The HTTP policy is off: this Heat's context has no plain keystoneauth "
    'session.'
)

# Heat 18 to 27 ask for the same version documents again for every resource.
_versions: cachetools.TTLCache[tuple[str, ...], tuple[int, object]]
_versions = cachetools.TTLCache(maxsize=512, ttl=60)
_versions_lock = threading.Lock()


class Session(session.Session):
    _project: str
    _services: dict[str, str]  # by endpoint, for clients that give only a URL

    @classmethod
    def install(cls, context: Any) -> bool:
        """Convert the context's session in place, since others may hold it.

        The public ``keystone_session`` would demand credentials, which the
        admin context lacks. Return False if there is no such session.
        """
        existing = getattr(context, '_keystone_session', None)
        if type(existing) is session.Session:
            vars(existing).update(_project=context.project_id, _services={})
            existing.__class__ = cls
        return isinstance(existing, cls)

    def get_endpoint(self, auth: Any = None, **kwargs: Any) -> str | None:
        service = kwargs.get('service_type') or ''
        try:
            url = super().get_endpoint(auth, **kwargs)
        except exceptions.EndpointNotFound:
            if not _may_give_up_on(service):
                raise
            url = _NOWHERE + service
        if url and service:
            self._services[url.rstrip('/')] = service
        return url

    def request(  # type: ignore[override]
        self, url: str, method: str, **kwargs: Any
    ) -> requests.Response:
        raise_exc = kwargs.pop('raise_exc', True)
        call = self._describe(url, method.upper(), kwargs)
        send = functools.partial(self._exchange, call, url)
        get = functools.partial(self.get, **kwargs)
        may_share = features.is_enabled(features.PERFORMANCE)
        if call.method == 'DELETE':
            action_context.current().deletes[call.url] = call.service
        if call.url.startswith(_NOWHERE):
            why = f'{services.label(call.service)} has left the catalog'
            if not _may_give_up_on(call.service):
                raise exceptions.EndpointNotFound(why)
            reply = retry_loop.assume_gone(call, why)
        elif call.asks_for_versions and may_share:
            reply = self._version_document(call, url, kwargs)
        elif keystone.is_ours(call, kwargs):
            reply = keystone.handle(call, kwargs, send, self.request)
        elif may_share and (listed := batching.answer(call, get)):
            reply = listed
            self._check_token(call, kwargs, reply)
        else:
            reply = creates.handle(call, kwargs, send)
        if raise_exc and reply.status_code >= 400:
            raise exceptions.from_response(reply, method, url)
        return reply

    def _describe(
        self, url: str, method: str, kwargs: dict[str, Any]
    ) -> Request:
        wanted = kwargs.get('endpoint_filter') or {}
        if '://' not in url:
            base = kwargs.get('endpoint_override') or (
                wanted
                and self.get_endpoint(
                    kwargs.get('auth'), allow=kwargs.get('allow'), **wanted
                )
            )
            url = f'{(base or "").rstrip("/")}/{url.lstrip("/")}'
        url = url.partition('?')[0]
        headers = requests.structures.CaseInsensitiveDict(
            kwargs.get('headers')
        )
        data, body = kwargs.get('data'), kwargs.get('json')
        keys = [*body] if method == 'POST' and isinstance(body, dict) else []
        return Request(
            wanted.get('service_type') or self._service_at(url),
            method,
            url,
            accept=headers.get('Accept') or '',
            uploads=not isinstance(data, (type(None), str, bytes, dict)),
            action=keys[0] if len(keys) == 1 else '',
        )

    def _service_at(self, url: str) -> str:
        if url.endswith('/auth/tokens'):
            return 'identity'
        bases = [b for b in list(self._services) if f'{url}/'.startswith(b)]
        return self._services[max(bases, key=len)] if bases else ''

    def _exchange(
        self, call: Request, url: str, kwargs: dict[str, Any]
    ) -> requests.Response:
        options = {**kwargs, 'connect_retries': 0, 'raise_exc': False}

        def send(method: str) -> requests.Response:
            if not call.idempotent:
                # A kept-alive connection may be closing as we write to it.
                self.session.close()
            action_context.check_fence(risky=not call.idempotent)
            with _awaiting(call):
                reply = self._send(call, url, method, options)
            action_context.check_fence()
            if reply.status_code == 401:
                options['allow_reauth'] = False  # one new login is enough
            return reply

        probe = functools.partial(self._probe, call, options)
        endpoint = outages.Endpoint(self._project, call.root, probe)
        authenticated = kwargs.get('authenticated') is not False
        loop = retry_loop.RetryLoop(call, send, authenticated, endpoint)
        reply = loop.complete()
        if authenticated:
            self._check_token(call, kwargs, reply)
        return reply

    def _check_token(
        self,
        call: Request,
        kwargs: dict[str, Any],
        reply: requests.Response,
    ) -> None:
        auth = kwargs.get('auth') or self.auth
        if isinstance(auth, renewal.RenewingAuth):
            auth.check_reply(call.method, call.url, reply.status_code)

    def _send(
        self,
        call: Request,
        url: str,
        method: str,
        options: dict[str, Any],
    ) -> requests.Response:
        left = action_context.current().reply_by - clock.now()
        if left <= 0:
            raise errors.ServiceUnreachable(
                f'rpc_response_timeout left no time for {call}'
            )
        timeout = options.get('timeout') or (
            opts.get().request_timeout
            if call.idempotent
            else opts.unsafe_request_timeout()
        )
        if isinstance(timeout, (int, float)):
            timeout = min(timeout, left)
            deadlines.bound_headers(self.session)
            # Only a download, such as an image's, may take any time.
            if call.speaks_json or not options.get('stream'):
                read = functools.partial(deadlines.read_body, timeout)
                # glanceclient asks for a stream throughout.
                options = {**options, 'stream': False}
                options['hooks'] = {'response': read}
        try:
            with action_context.overriding(service=call.service):
                return super().request(
                    url, method, **{**options, 'timeout': timeout}
                )
        except exceptions.NotFound as error:
            # Only the token request can have raised, and a client would take
            # its 404 for the object's.
            raise exceptions.AuthorizationFailure(
                f'Keystone gave no token for {call}: {error}'
            ) from error

    def _probe(self, failed: Request, options: dict[str, Any]) -> bool:
        """Whether the service answers a request that is about no object."""
        call = Request(failed.service, 'GET', failed.root, _JSON)
        same = 'auth', 'authenticated', 'connect_retries', 'raise_exc'
        options = {key: options[key] for key in same if key in options}
        options['headers'] = {'Accept': _JSON}
        with (
            action_context.without_retries(),
            contextlib.suppress(
                exceptions.ClientException, exception.HeatException
            ),
        ):
            reply = self._send(call, call.url, 'GET', options)
            return (
                classify.classify_response(call, reply)
                in classify.SERVICE_IS_UP
            )
        return False

    def _version_document(
        self, call: Request, url: str, kwargs: dict[str, Any]
    ) -> requests.Response:
        key = (self._project, call.url, repr(kwargs.get('headers')))
        with _versions_lock:
            known = _versions.get(key)
        if known:
            return synthetic.response(call, *known)
        reply = self._exchange(call, url, kwargs)
        body = classify.json_body(reply) if call.speaks_json else None
        if isinstance(body, dict) and (
            set(body) in ({'version'}, {'versions'})
            or body.get('name') == 'image'  # Glance's schema
        ):
            with _versions_lock:
                _versions[key] = reply.status_code, body
        return reply


def _awaiting(
    call: Request,
) -> contextlib.AbstractContextManager[None]:
    if call.idempotent:
        return contextlib.nullcontext()
    service = services.label(call.service)
    return waits.awaiting_reply(f'for {service} to answer {call}')


def _may_give_up_on(service: str) -> bool:
    return (
        action_context.current().may_assume_gone
        and services.may_give_up_on(service)
    )
