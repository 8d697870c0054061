"""What a call risks and what its reply means. No I/O."""

from __future__ import annotations

import enum
import http.client
import json
import re
import traceback

import requests
import urllib3
from keystoneauth1 import exceptions

from heat_fixes.clients.http import services
from heat_fixes.clients.http.request import Request
from heat_fixes.kinds.kind import is_deleting


class Verdict(enum.Enum):
    ANSWER = enum.auto()
    NOT_DELIVERED = enum.auto()  # the service did nothing
    LOST = enum.auto()  # the service may have acted
    FAULT = enum.auto()  # the service's own 5xx; it too may have acted
    UNREADABLE = enum.auto()
    UNAUTHORIZED = enum.auto()


_CREATES_WITH_202 = re.compile(
    r'POST .*/(backups|restore|servers|snapshots|volumes)$'
)

# A key that each service's errors have and a gateway's lack.
_ERROR_KEYS = {
    'block-storage': {'itemNotFound'},
    'compute': {'itemNotFound'},
    'load-balancer': {'faultstring'},
    'network': {'NeutronError'},
}
# The same for the rest. A gateway's RFC 9457 problem has no code.
_OTHER_ERROR_SHAPES = (
    {'code', 'title'},
    {'code', 'type'},
    {'error_message'},
    {'faultstring'},
    {'itemNotFound'},
)


def classify_response(call: Request, reply: requests.Response) -> Verdict:
    status, own = reply.status_code, is_from_service(reply)
    if status in (408, 429):
        return Verdict.NOT_DELIVERED
    if status in (500, 502, 503, 504):
        # A gateway says 503 too when the service hangs up after a request.
        return Verdict.FAULT if own else Verdict.LOST
    if status == 401:
        return Verdict.UNAUTHORIZED
    if not call.speaks_json:
        return Verdict.ANSWER
    unreadable = _is_unreadable(call, reply)
    diverted = not own and (reply.history or status == 300)
    if diverted and (unreadable or (status > 300 and not json_body(reply))):
        return Verdict.LOST  # a sign-in or maintenance page
    return Verdict.UNREADABLE if unreadable else Verdict.ANSWER


def classify_error(error: exceptions.ConnectionError) -> Verdict | None:
    """None if trying again cannot help, as with a bad certificate."""
    said = str(error).rpartition('Caused by')[2]  # without the URL
    if isinstance(error, exceptions.SSLError) and re.search(
        'certificate|hostname|unknown.ca', said, re.IGNORECASE
    ):
        return None
    cause = error.__context__
    if isinstance(error, exceptions.UnknownConnectionError):
        cut_short = isinstance(cause, requests.exceptions.ChunkedEncodingError)
        return Verdict.LOST if cut_short else None
    return Verdict.NOT_DELIVERED if _never_connected(cause) else Verdict.LOST


def _never_connected(cause: BaseException | None) -> bool:
    """Whether the error came from connecting, the TLS handshake included.

    keystoneauth, requests and urllib3 each raise the same types before and
    after a request is sent, so only the place of the first error tells.
    """
    beneath = OSError, urllib3.exceptions.HTTPError, http.client.HTTPException
    while isinstance(cause, beneath):
        if isinstance(cause, requests.ConnectTimeout) or any(
            frame.f_code.co_name == 'connect'
            and frame.f_globals['__name__'] == 'urllib3.connection'
            for frame, _ in traceback.walk_tb(cause.__traceback__)
        ):
            return True
        if any(map(_is_refusal, cause.args)):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


def _is_refusal(reason: object) -> bool:
    """urllib3 gives up like this on a broken proxy or TLS stream too."""
    known = urllib3.exceptions
    return isinstance(reason, known.MaxRetryError) and not isinstance(
        reason.reason, (known.ProxyError, known.SSLError, known.ProtocolError)
    )


def json_body(reply: requests.Response) -> object:
    """The parsed body, or None."""
    try:
        return json.loads(reply.content)
    except ValueError:
        return None


def is_from_service(reply: requests.Response) -> bool:
    """Services stamp a request ID on their replies; gateways do not."""
    return any(
        f'x-{name}-request-id' in reply.headers
        for name in ('openstack', 'compute')
    )


def _is_unreadable(call: Request, reply: requests.Response) -> bool:
    if reply.status_code == 404:
        # Glance, and Octavia for a missing pool, send real 404s as HTML.
        return not (is_from_service(reply) or _is_own_404(call, reply))
    if not 200 <= reply.status_code <= 300:
        return False
    if body := json_body(reply):
        return not (is_from_service(reply) or _is_own_document(call, body))
    if _body_is_due(call, reply):
        empty_json = reply.content.strip() in (b'{}', b'[]', b'null')
        return not (empty_json and is_from_service(reply))
    # An action or a delete may have nothing to say, but a bare 200 is also
    # what a broken gateway says.
    meant_empty = call.method != 'GET' and reply.status_code in (202, 204)
    return not (meant_empty or is_from_service(reply))


def _is_own_404(call: Request, reply: requests.Response) -> bool:
    body = json_body(reply)
    if not isinstance(body, dict):
        return False
    service = services.official(call.service)
    if service in _ERROR_KEYS:
        return bool(body.keys() & _ERROR_KEYS[service])
    # Keystone wraps one error, and the API guidelines a list of them.
    inner = (
        [body.get('error')] if service == 'identity' else body.get('errors')
    )
    if isinstance(inner, list):
        return any(
            isinstance(each, dict) and 'title' in each for each in inner
        )
    return any(shape <= body.keys() for shape in _OTHER_ERROR_SHAPES)


def _is_own_document(call: Request, body: object) -> bool:
    """These services wrap what they show; a gateway's notice is flat."""
    service = services.official(call.service)
    if service not in _ERROR_KEYS:
        return True
    if not isinstance(body, dict):
        return False
    if service in ('block-storage', 'compute') and (
        f'{call.url.rstrip("/")}/' == call.root
    ):
        return bool(body.keys() & {'version', 'versions'})
    return call.url.endswith('/action') or any(
        isinstance(value, (dict, list)) for value in body.values()
    )


def _body_is_due(call: Request, reply: requests.Response) -> bool:
    if call.method == 'GET':
        return reply.status_code != 204
    cut_short = call.method != 'DELETE' and reply.content.startswith(b'{"')
    created = call.method == 'POST' and reply.status_code == 201
    return cut_short or created or call._is(_CREATES_WITH_202)


def is_error_document(call: Request, reply: requests.Response) -> bool:
    """Whether the service's client can parse this error's body."""
    body = json_body(reply)
    if not (body and isinstance(body, dict)):
        return False
    if services.official(call.service) in ('block-storage', 'compute'):
        return 'message' in body or isinstance(next(iter(body.values())), dict)
    return True


def shows_deletion(reply: requests.Response) -> bool:
    """Whether a GET shows an object that is gone or on its way."""
    body = json_body(reply)
    shown = next(iter(body.values()), None) if isinstance(body, dict) else None
    return reply.status_code == 404 or (
        isinstance(shown, dict) and is_deleting(shown)
    )


# The service has shown that it is up.
SERVICE_IS_UP = Verdict.ANSWER, Verdict.FAULT, Verdict.UNAUTHORIZED
