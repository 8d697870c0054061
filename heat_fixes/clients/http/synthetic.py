"""Responses that the session makes up and gives to Heat's clients."""

from __future__ import annotations

import json

import requests

from heat_fixes.clients.http.request import Request


def response(
    call: Request, status: int, body: object = None
) -> requests.Response:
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


def error(call: Request, status: int, message: str) -> requests.Response:
    """An error in which every client finds the message where it looks."""
    body: dict[str, object] = {
        'message': message,
        'title': message,
        'description': message,
        'faultstring': message,
        'error': {'code': status, 'title': message, 'message': message},
    }
    reply = response(call, status, body)
    reply.reason = message
    return reply
