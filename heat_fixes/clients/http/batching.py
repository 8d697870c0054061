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

from heat_fixes import action_context, clock
from heat_fixes.clients.http import services, synthetic
from heat_fixes.clients.http.request import Request

_VOLUME = re.compile(r'(.*/volumes)/([0-9a-f-]{36})')
_MIN_CALLERS = 6  # threads that have asked lately
_GATHER_SECONDS = 0.3
_LIST_SECONDS = 5
_ALONE_SECONDS = 60  # after a list that has failed, or has answered no one
# Cinder lists about this many volumes in the time that it takes to show one.
_ROWS_FOR_A_CALL = 8
_MOST_ROWS = 1000


class _Batch:
    def __init__(self) -> None:
        self.wanted: set[str] = set()
        self.found: dict[str, Any] | None = None


class _PollGroup:
    def __init__(self) -> None:
        self.lately: cachetools.TTLCache[int, bool]
        self.lately = cachetools.TTLCache(_MOST_ROWS, 3, clock.now)
        self.gathering: _Batch | None = None
        self.is_listing = False
        self.rows = 0  # in the last list
        self.alone_until = 0.0

    def is_worth_a_list(self, callers: int, least: int) -> bool:
        enough = callers >= max(least, self.rows / _ROWS_FOR_A_CALL)
        return enough and clock.now() >= self.alone_until


_groups: cachetools.TTLCache[tuple[object, str], _PollGroup]
_groups = cachetools.TTLCache(maxsize=256, ttl=600)
_lock = threading.Lock()


def answer(
    call: Request, get: Callable[..., requests.Response]
) -> requests.Response | None:
    """None unless the call is for a volume that a list has just shown."""
    scope, named = action_context.current(), _VOLUME.fullmatch(call.url)
    if not (call.method == 'GET' and named and scope.resource) or (
        scope.retries_exhausted
        or services.official(call.service) != 'block-storage'
        # A legacy stack's resources take turns, so each wait would add up.
        or not scope.resource.stack.convergence
    ):
        return None
    collection, volume_id = named.groups()
    with _lock:
        crowd = _groups.setdefault((scope.id, collection), _PollGroup())
        crowd.lately[threading.get_ident()] = True
        if not crowd.is_worth_a_list(len(crowd.lately), _MIN_CALLERS):
            return None
        leads = crowd.gathering is None
        batch = crowd.gathering = crowd.gathering or _Batch()
        batch.wanted.add(volume_id)
        # Cinder lists the newest first, however many the project has.
        limit = min(len(crowd.lately) * _ROWS_FOR_A_CALL, _MOST_ROWS)
    if leads:
        _lead(crowd, batch, f'{collection}/detail?limit={limit}', get)
    ends = clock.now() + 2 * _LIST_SECONDS
    while batch.found is None and clock.now() < ends:
        clock.sleep(0.05)
    shown = (batch.found or {}).get(volume_id)
    return shown and synthetic.response(call, 200, {'volume': shown})


def _lead(
    crowd: _PollGroup, batch: _Batch, url: str, get: Callable[..., Any]
) -> None:
    found = {}
    try:
        clock.sleep(_GATHER_SECONDS)
        while crowd.is_listing:
            clock.sleep(0.05)
        with _lock:
            crowd.gathering, crowd.is_listing = None, True
        if crowd.is_worth_a_list(len(batch.wanted), 2):
            found = _list(url, get)
            crowd.rows = len(found)
            if batch.wanted.isdisjoint(found):
                crowd.alone_until = clock.now() + _ALONE_SECONDS
    finally:
        batch.found, crowd.is_listing = found, False


def _list(url: str, get: Callable[..., Any]) -> dict[str, Any]:
    with (
        contextlib.suppress(
            exceptions.ClientException, exception.Error, KeyError
        ),
        action_context.without_retries(),
    ):
        listed = get(url, timeout=_LIST_SECONDS).json()['volumes']
        return {each['id']: each for each in listed}
    return {}
