"""One list answers all the resources that are asking about their volumes.

In Heat 18 to 27 each polls alone, and the polls slow the service further. A
list is shared only within one stack operation, and so by one caller, and only
with those who asked before it was sent. Whoever is not in it asks alone.
"""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Callable
from typing import Any

import cachetools
import requests
from heat.common import exception
from keystoneauth1 import exceptions

from heat_fixes.clients import operation, replies, services

__all__ = ['answer']

_VOLUME = re.compile(r'(.*/volumes)/([0-9a-f-]{36})')
_CROWD = 6  # threads that have asked lately
_GATHER_SECONDS = 0.3
_LONGEST_WAIT = 10
# Cinder lists about this many volumes in the time that it takes to show one.
_ROWS_FOR_A_CALL = 8
_MOST_ROWS = 1000


class _Batch:
    def __init__(self) -> None:
        self.wanted: set[str] = set()
        self.found: dict[str, Any] | None = None


class _Crowd:
    def __init__(self) -> None:
        self.lately: cachetools.TTLCache[int, bool]
        self.lately = cachetools.TTLCache(_MOST_ROWS, 3, operation.now)
        self.gathering: _Batch | None = None
        self.rows = 0  # in the last list


_crowds: cachetools.TTLCache[tuple[object, str], _Crowd]
_crowds = cachetools.TTLCache(maxsize=256, ttl=600)
_lock = threading.Lock()


def answer(
    call: replies.Request, get: Callable[..., requests.Response]
) -> requests.Response | None:
    """None unless the call is for a volume that a list has just shown."""
    scope, named = operation.current(), _VOLUME.fullmatch(call.url)
    if not (call.method == 'GET' and named and scope.resource) or (
        scope.is_hasty or services.official(call.service) != 'block-storage'
    ):
        return None
    collection, volume_id = named.groups()
    with _lock:
        crowd = _crowds.setdefault((scope.id, collection), _Crowd())
        crowd.lately[threading.get_ident()] = True
        if len(crowd.lately) < max(_CROWD, crowd.rows / _ROWS_FOR_A_CALL):
            return None
        leads = crowd.gathering is None
        batch = crowd.gathering = crowd.gathering or _Batch()
        batch.wanted.add(volume_id)
    if leads:
        _lead(crowd, batch, f'{collection}/detail?limit={_MOST_ROWS}', get)
    ends = operation.now() + _LONGEST_WAIT
    while batch.found is None and operation.now() < ends:
        operation.nap(0.05)
    shown = (batch.found or {}).get(volume_id)
    return shown and replies.synthetic_response(call, 200, {'volume': shown})


def _lead(
    crowd: _Crowd, batch: _Batch, url: str, get: Callable[..., Any]
) -> None:
    found = {}
    try:
        operation.nap(_GATHER_SECONDS)
        with _lock:
            crowd.gathering = None
        if len(batch.wanted) >= max(2, crowd.rows / _ROWS_FOR_A_CALL):
            with (
                contextlib.suppress(
                    exceptions.ClientException, exception.Error, KeyError
                ),
                operation.without_retries(),
            ):
                found = {v['id']: v for v in get(url).json()['volumes']}
                crowd.rows = len(found)
    finally:
        batch.found = found
