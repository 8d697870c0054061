"""Decides what a reply or a connection error says about a request.

The main question is whether a reply came from the service or from a gateway in
front of it. A gateway's 404 does not mean that an object has gone, and its 503
does not mean that the service did nothing. This module does no I/O.
"""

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
    """What one try of a request came to."""

    # A reply that Heat's client can be given, whether a success or an error.
    ANSWER = enum.auto()
    # The service did nothing, so any request can be sent again.
    NOT_DELIVERED = enum.auto()
    # No reply from the service arrived. The service may have acted.
    LOST = enum.auto()
    # The service itself answered with a 5xx. It may have acted first.
    FAULT = enum.auto()
    # A success or a 404 whose body should be the service's JSON, and is empty,
    # cut short, not JSON or someone else's. The service may have acted.
    UNREADABLE = enum.auto()
    # HTTP 401.
    UNAUTHORIZED = enum.auto()


# The verdicts which show that the service is running.
SERVICE_IS_UP = Verdict.ANSWER, Verdict.FAULT, Verdict.UNAUTHORIZED

# The creates that Nova and Cinder answer with 202, and yet with a body.
_CREATES_WITH_202 = re.compile(
    r'POST .*/(backups|restore|servers|snapshots|volumes)$'
)

# For each service, a key that its 404s have and that a gateway's lack.
_ERROR_KEYS = {
    'block-storage': {'itemNotFound'},
    'compute': {'itemNotFound'},
    'load-balancer': {'faultstring'},
    'network': {'NeutronError'},
}
# A 404 of any other service is its own if it has all the keys of one of these
# sets. A gateway's error in the format of RFC 9457 has a title, but no code.
_OTHER_ERROR_SHAPES = (
    {'code', 'title'},
    {'code', 'type'},
    {'error_message'},
    {'faultstring'},
    {'itemNotFound'},
)

# The errors of the layers below keystoneauth. Those of requests are OSErrors.
_TRANSPORT_ERRORS = (
    OSError,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
)


def classify_response(
    request: Request, response: requests.Response
) -> Verdict:
    """Return what a reply says about its request."""
    status = response.status_code
    if status in (408, 429):
        return Verdict.NOT_DELIVERED
    if status in (500, 502, 503, 504):
        # Even a gateway's 503 does not prove that the request was undelivered.
        # A gateway also says 503 when the service hangs up after a request.
        return Verdict.FAULT if is_from_service(response) else Verdict.LOST
    if status == 401:
        return Verdict.UNAUTHORIZED
    if not request.speaks_json:
        return Verdict.ANSWER
    is_unreadable = _is_unreadable(request, response)
    was_diverted = not is_from_service(response) and (
        response.history or status == 300
    )
    if was_diverted and (
        is_unreadable or (status > 300 and not json_body(response))
    ):
        return Verdict.LOST  # a redirect to a sign-in or maintenance page
    return Verdict.UNREADABLE if is_unreadable else Verdict.ANSWER


def classify_error(error: exceptions.ConnectionError) -> Verdict | None:
    """Return what a connection error says about its request.

    Return None if trying again cannot help, as with a bad certificate.
    """
    # The start of the message has the URL, which could match the words below.
    message = str(error).rpartition('Caused by')[2]
    if isinstance(error, exceptions.SSLError) and re.search(
        'certificate|hostname|unknown.ca', message, re.IGNORECASE
    ):
        return None
    cause = error.__context__
    if isinstance(error, exceptions.UnknownConnectionError):
        cut_short = isinstance(cause, requests.exceptions.ChunkedEncodingError)
        return Verdict.LOST if cut_short else None
    return Verdict.NOT_DELIVERED if _never_connected(cause) else Verdict.LOST


def _never_connected(error: BaseException | None) -> bool:
    """Return whether an error arose in connecting or in the TLS handshake.

    keystoneauth, requests and urllib3 each raise the same types of error
    before and after a request has been sent. This function therefore follows
    the chain of causes, and looks at where each was raised.
    """
    while isinstance(error, _TRANSPORT_ERRORS):
        if (
            isinstance(error, requests.ConnectTimeout)
            or _was_raised_in_connect(error)
            or any(map(_is_failure_to_connect, error.args))
        ):
            return True
        error = error.__cause__ or error.__context__
    return False


def _was_raised_in_connect(error: BaseException) -> bool:
    """Return whether an error's traceback has urllib3's ``connect``."""
    return any(
        frame.f_code.co_name == 'connect'
        and frame.f_globals['__name__'] == 'urllib3.connection'
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def _is_failure_to_connect(reason: object) -> bool:
    """Return whether ``reason`` is urllib3's report that it could not connect.

    urllib3 reports that as a MaxRetryError. It uses the same class for a proxy
    or a TLS stream that breaks, which can happen after the request was sent.
    """
    may_come_after_sending = (
        urllib3.exceptions.ProxyError,
        urllib3.exceptions.SSLError,
        urllib3.exceptions.ProtocolError,
    )
    if not isinstance(reason, urllib3.exceptions.MaxRetryError):
        return False
    return not isinstance(reason.reason, may_come_after_sending)


def json_body(response: requests.Response) -> object:
    """Return a reply's parsed body, or None if the body is not JSON."""
    try:
        return json.loads(response.content)
    except ValueError:
        return None


def is_from_service(response: requests.Response) -> bool:
    """Return whether a reply has an OpenStack request ID.

    The services put such an ID on their replies, and gateways do not. A reply
    that has none may still be the service's own.
    """
    return (
        'x-openstack-request-id' in response.headers
        or 'x-compute-request-id' in response.headers
    )


def _is_unreadable(request: Request, response: requests.Response) -> bool:
    """Return whether a reply fits the definition of Verdict.UNREADABLE."""
    status = response.status_code
    has_request_id = is_from_service(response)
    if status == 404:
        # The request ID alone is enough, since Glance sends its real 404s as
        # HTML, and so does Octavia for a missing pool.
        return not (has_request_id or _is_own_404(request, response))
    if not 200 <= status <= 300:
        return False
    if body := json_body(response):
        return not (has_request_id or _is_own_document(request, body))
    if _should_have_a_body(request, response):
        is_empty_json = response.content.strip() in (b'{}', b'[]', b'null')
        return not (is_empty_json and has_request_id)
    # The reply to an action or a delete may rightly be empty. But an empty 200
    # is also what a broken gateway sends.
    is_meant_to_be_empty = request.method != 'GET' and status in (202, 204)
    return not (is_meant_to_be_empty or has_request_id)


def _is_own_404(request: Request, response: requests.Response) -> bool:
    """Return whether a 404's body is in the service's own error format."""
    body = json_body(response)
    if not isinstance(body, dict):
        return False
    service = services.official(request.service)
    if service in _ERROR_KEYS:
        return bool(body.keys() & _ERROR_KEYS[service])
    # Keystone wraps one error. OpenStack's API guidelines wrap a list of them.
    wrapped = (
        [body.get('error')] if service == 'identity' else body.get('errors')
    )
    if isinstance(wrapped, list):
        return any(
            isinstance(error, dict) and 'title' in error for error in wrapped
        )
    return any(shape <= body.keys() for shape in _OTHER_ERROR_SHAPES)


def _is_own_document(request: Request, body: object) -> bool:
    """Return whether the JSON of a success can be the service's own.

    The services in ``_ERROR_KEYS`` wrap their data, as in ``{"port": {...}}``,
    except in the reply to an action. A gateway's JSON has no such nesting. Any
    JSON is accepted from the other services.
    """
    service = services.official(request.service)
    if service not in _ERROR_KEYS:
        return True
    if not isinstance(body, dict):
        return False
    is_for_root = f'{request.url.rstrip("/")}/' == request.root
    if is_for_root and service in ('block-storage', 'compute'):
        return 'version' in body or 'versions' in body
    return request.url.endswith('/action') or any(
        isinstance(value, (dict, list)) for value in body.values()
    )


def _should_have_a_body(request: Request, response: requests.Response) -> bool:
    """Return whether a success that has no usable JSON should have had it."""
    method, status = request.method, response.status_code
    if method == 'GET':
        return status != 204
    is_cut_short = method != 'DELETE' and response.content.startswith(b'{"')
    is_created = method == 'POST' and status == 201
    return is_cut_short or is_created or request.matches(_CREATES_WITH_202)


def is_error_document(request: Request, response: requests.Response) -> bool:
    """Return whether the service's client can parse an error reply's body."""
    body = json_body(response)
    if not (body and isinstance(body, dict)):
        return False
    if services.official(request.service) in ('block-storage', 'compute'):
        return 'message' in body or isinstance(_first_value(body), dict)
    return True


def shows_deletion(response: requests.Response) -> bool:
    """Return whether a GET shows an object as gone or as being deleted."""
    if response.status_code == 404:
        return True
    found = _first_value(json_body(response))
    return isinstance(found, dict) and is_deleting(found)


def _first_value(body: object) -> object:
    """Return what a body such as ``{"port": {...}}`` wraps, or else None."""
    return next(iter(body.values()), None) if isinstance(body, dict) else None
