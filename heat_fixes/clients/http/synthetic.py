"""Replies that the session makes up and gives to Heat's clients.

With such a reply, a client and Heat's handler go on exactly as if the service
had sent it.
"""

from __future__ import annotations

import json

import requests

from heat_fixes.clients.http.request import Request


def response(
    request: Request, status: int, body: object = None
) -> requests.Response:
    """Return a reply with ``body`` as its JSON, or with no body for None."""
    result = requests.Response()
    result.status_code = status
    result.url = request.url
    result.encoding = 'utf-8'
    result.request = requests.PreparedRequest()
    result.request.method = request.method
    result.request.url = request.url
    result.headers['Content-Type'] = 'application/json'
    result._content = b'' if body is None else json.dumps(body).encode()
    result._content_consumed = True
    return result


def error(request: Request, status: int, message: str) -> requests.Response:
    """Return an error reply whose message every service's client can read.

    Each client looks for the message under a key of its own, so the body has
    the message under all of those keys.
    """
    body = {
        'message': message,
        'title': message,
        'description': message,
        'faultstring': message,
        'error': {'code': status, 'title': message, 'message': message},
    }
    result = response(request, status, body)
    result.reason = message
    return result
