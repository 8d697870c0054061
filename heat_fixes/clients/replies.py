"""What a call risks and what its reply means. No I/O."""

from __future__ import annotations

import enum
import json
import re
from typing import NamedTuple

import requests
import urllib3
from keystoneauth1 import exceptions

from heat_fixes import errors
from heat_fixes.clients import services


class Meaning(enum.Enum):
    ANSWER = enum.auto()
    NOT_DELIVERED = enum.auto()  # the service did nothing
    LOST = enum.auto()  # the service may have acted
    UNREADABLE = enum.auto()
    UNAUTHORIZED = enum.auto()


_NOT_JSON_PATH = re.compile(r'/images/[^/]+/(file|stage)$')
_NOT_REPEATABLE = re.compile(
    r'DELETE .*/os-volume_attachments/[^/]+$'
    r'|PUT .*/((add|remove|insert|onboard)_\w+|failover)$'
    r'|POST (?!.*/auth/tokens$)'
    r'|PATCH '
)
_CREATES_WITH_202 = re.compile(
    r'POST .*/(backups|restore|servers|snapshots|volumes)$'
)
_VERSION_DOCUMENT = re.compile(r'GET (.*/v\d+(\.\d+)?|/[\w-]*|)/?$')


class Call(NamedTuple):
    service: str
    method: str
    url: str  # without its query
    accept: str = ''
    uploads: bool = False  # from a stream, which cannot be read twice

    def __str__(self) -> str:
        return f'{self.method} {errors.inert(self.url)}'

    def _is(self, pattern: re.Pattern[str]) -> bool:
        path = re.sub(r'^\w+://[^/]*', '', self.url)
        return bool(pattern.match(f'{self.method} {path}'))

    @property
    def repeatable(self) -> bool:
        return not (self.uploads or self._is(_NOT_REPEATABLE))

    @property
    def asks_for_versions(self) -> bool:
        return self._is(_VERSION_DOCUMENT)

    @property
    def speaks_json(self) -> bool:
        if (
            self.method == 'HEAD'
            or services.official(self.service) == 'object-store'
            or _NOT_JSON_PATH.search(self.url)
        ):
            return False
        if self.accept in ('', '*/*'):
            return services.is_official(self.service)
        return 'json' in self.accept


def of_reply(call: Call, reply: requests.Response) -> Meaning:
    status = reply.status_code
    if status in (429, 503):
        return Meaning.NOT_DELIVERED
    if status in (500, 502, 504):
        return Meaning.LOST
    if status == 401:
        return Meaning.UNAUTHORIZED
    if call.speaks_json and _is_unreadable(call, reply):
        return Meaning.UNREADABLE
    return Meaning.ANSWER


def of_error(error: exceptions.ConnectionError) -> Meaning | None:
    """None if trying again cannot help, as with a bad certificate.

    keystoneauth raises the same exceptions before and after a request is
    sent; only the one from requests beneath tells which.
    """
    cause = error.__context__
    if isinstance(error, exceptions.SSLError):
        return Meaning.LOST if 'EOF' in str(error) else None
    if isinstance(error, exceptions.UnknownConnectionError):
        cut_short = isinstance(cause, requests.exceptions.ChunkedEncodingError)
        return Meaning.LOST if cut_short else None
    never_connected = isinstance(cause, requests.ConnectTimeout) or any(
        isinstance(reason, urllib3.exceptions.MaxRetryError)
        for reason in getattr(cause, 'args', ())
    )
    return Meaning.NOT_DELIVERED if never_connected else Meaning.LOST


def document(reply: requests.Response) -> object:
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


def _is_unreadable(call: Call, reply: requests.Response) -> bool:
    if reply.status_code == 404:
        # Glance, and Octavia for a missing pool, send real 404s as HTML.
        return not (is_from_service(reply) or is_error_document(call, reply))
    if not 200 <= reply.status_code <= 300 or document(reply):
        return False
    if _body_is_due(call, reply):
        empty_json = reply.content.strip() in (b'{}', b'[]', b'null')
        return not (empty_json and is_from_service(reply))
    # An action or a delete may have nothing to say, but a bare 200 is also
    # what a broken gateway says.
    meant_empty = call.method != 'GET' and reply.status_code in (202, 204)
    return not (meant_empty or is_from_service(reply))


def _body_is_due(call: Call, reply: requests.Response) -> bool:
    if call.method == 'GET':
        return reply.status_code != 204
    cut_short = call.method != 'DELETE' and reply.content.startswith(b'{"')
    created = call.method == 'POST' and reply.status_code == 201
    return cut_short or created or call._is(_CREATES_WITH_202)


def is_error_document(call: Call, reply: requests.Response) -> bool:
    """Whether the service's client can parse this error's body."""
    body = document(reply)
    if not (body and isinstance(body, dict)):
        return False
    if services.official(call.service) in ('block-storage', 'compute'):
        return 'message' in body or isinstance(next(iter(body.values())), dict)
    return True


def shows_deletion(reply: requests.Response) -> bool:
    """Whether a GET shows an object that is gone or on its way."""
    body = document(reply)
    shown = next(iter(body.values()), None) if isinstance(body, dict) else None
    return reply.status_code == 404 or (
        isinstance(shown, dict)
        and any(
            shown.get(key) in ('deleting', 'PENDING_DELETE', 'DELETED')
            for key in (
                'status',
                'provisioning_status',
                'OS-EXT-STS:task_state',
            )
        )
    )


def made_up(call: Call, status: int, body: object = None) -> requests.Response:
    reply = requests.Response()
    reply.status_code = status
    reply.url = call.url
    reply.encoding = 'utf-8'
    reply.request = requests.PreparedRequest()
    reply.request.method, reply.request.url = call.method, call.url
    reply.headers['Content-Type'] = 'application/json'
    reply._content = b'' if body is None else json.dumps(body).encode()
    reply._content_consumed = True
    return reply


def made_up_error(call: Call, status: int, message: str) -> requests.Response:
    """An error in which every client finds the message where it looks."""
    body: dict[str, object] = {
        'message': message,
        'description': message,
        'faultstring': message,
        'error': {'code': status, 'title': message, 'message': message},
    }
    return made_up(call, status, body)
