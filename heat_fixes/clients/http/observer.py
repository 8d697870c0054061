"""Learns from an action's requests which object the action is waiting for.

Heat's resource types have no common way to tell the state of their object. But
each one polls that object with a GET through the session. An ``Observer`` is
shown those replies, and so needs no knowledge of the type.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

import requests

from heat_fixes.clients.http import classify
from heat_fixes.clients.http.request import Request
from heat_fixes.kinds.kind import UUID, ApiObject
from heat_fixes.text import sanitize

# The URL of one object. The groups are its collection's name and its ID.
_OBJECT_URL = re.compile(f'.*/([^/]+)/({UUID})')
# The fields in which the services show an object's status.
_STATUS_FIELDS = 'provisioning_status', 'status', 'stack_status', 'state'
# How many characters of a service's word go into an event.
_LONGEST_WORD = 40


class Sighting(NamedTuple):
    """An object as a GET has shown it."""

    url: str
    kind: str  # such as 'server'
    id: str
    status: str
    task: str  # Nova's task state, or ''

    def __str__(self) -> str:
        task = f' ({self.task})' if self.task else ''
        return f'{self.kind} {self.id}, which is {self.status}{task}'


class Observer:
    """What the session has seen in one action, of objects that have a UUID."""

    def __init__(self) -> None:
        # For the URL of each DELETE that a service has accepted, a function
        # that sends the same request again.
        self.accepted_deletes: dict[str, Callable[[], object]] = {}
        self._replies: dict[str, requests.Response] = {}

    def note(
        self,
        request: Request,
        response: requests.Response,
        send_again: Callable[[], object] | None,
    ) -> None:
        """Take note of a reply. ``send_again`` repeats its request."""
        is_for_object = _OBJECT_URL.fullmatch(request.url)
        if not (response.ok and is_for_object and request.speaks_json):
            return
        if request.method == 'GET':
            self._replies[request.url] = response
        elif request.method == 'DELETE' and send_again:
            self.accepted_deletes[request.url] = send_again
            self._replies.pop(request.url, None)

    def take_replies(self) -> dict[str, requests.Response]:
        """Return the replies to GETs since the last call, by their URL."""
        replies, self._replies = self._replies, {}
        return replies


def sightings(replies: dict[str, requests.Response]) -> list[Sighting]:
    """Return the objects that some replies show with a status."""
    found = (_sighting(url, reply) for url, reply in replies.items())
    return [sighting for sighting in found if sighting]


def _sighting(url: str, reply: requests.Response) -> Sighting | None:
    """Return the object that a reply shows, unless it shows no status."""
    match, body = _OBJECT_URL.fullmatch(url), classify.json_body(reply)
    if not (match and isinstance(body, dict)):
        return None
    collection, object_id = match.groups()
    # Most services wrap the object in one key, which names its kind.
    wrapped: dict[str, ApiObject] = {collection.removesuffix('s'): body} | body
    for kind, fields in wrapped.items():
        if not isinstance(fields, dict):
            continue
        if object_id not in (fields.get('id'), fields.get('uuid')):
            continue
        if status := next(filter(None, map(fields.get, _STATUS_FIELDS)), None):
            task = fields.get('OS-EXT-STS:task_state') or ''
            kind, status, task = (
                sanitize(word, _LONGEST_WORD) for word in (kind, status, task)
            )
            return Sighting(url, kind, object_id, status, task)
    return None
