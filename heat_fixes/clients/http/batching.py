"""Answers many resources' requests for their volumes from one list.

In Heat 18 to 27 each resource polls its own volume, and in a large stack those
polls slow a busy Cinder further. Here the threads that ask at about the same
time form a batch. The first of them, the leader, lists the volumes for all.

A list is shared only within one stack operation, and so only by one user. It
is also shared only with the threads that asked before it was requested, so no
thread gets data that is older than its question. If a volume is missing from
the list, its thread fetches that volume by ID.
"""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Callable

import cachetools
import requests
from heat.common import exception
from keystoneauth1 import exceptions

from heat_fixes import action_context, clock
from heat_fixes.clients.http import services, synthetic
from heat_fixes.clients.http.request import Request
from heat_fixes.kinds.kind import ApiObject

# The URL of one volume. The groups are the collection's URL and the ID.
_VOLUME_URL = re.compile(r'(.*/volumes)/([0-9a-f-]{36})')

# Batches are formed only if at least _MIN_POLLERS threads have asked for a
# volume in the last _RECENT_SECONDS.
_MIN_POLLERS = 6
_RECENT_SECONDS = 3
# The fewest volumes in a batch for which a list is requested.
_MIN_BATCH = 2
# How long the leader waits for other threads to join its batch. A long list is
# worth its cost only for a large batch, so each row adds time, up to a limit.
_GATHER_SECONDS = 0.3
_GATHER_SECONDS_PER_ROW = 0.005
_MOST_GATHER_SECONDS = 1
# The timeout of the request for a list.
_LIST_SECONDS = 5
# How long no list is requested after one that failed, or that had none of the
# wanted volumes.
_SUSPEND_SECONDS = 60
# How often a thread looks whether the list that it waits for has arrived.
_CHECK_SECONDS = 0.05
# Cinder lists about this many volumes in the time that it takes to show one.
_ROWS_PER_REQUEST = 8
# The most volumes that one list is asked for.
_MOST_ROWS = 1000

# Sends a GET to a URL, with the headers and the token of the original request.
_Get = Callable[..., requests.Response]


class _Batch:
    """The volumes that one list is to answer for."""

    def __init__(self) -> None:
        self.wanted: set[str] = set()
        # The listed volumes by ID, or None until the leader has finished.
        self.found: dict[str, ApiObject] | None = None


class _PollGroup:
    """The threads of one stack operation that poll one Cinder endpoint."""

    def __init__(self) -> None:
        # The keys are the IDs of the threads that have asked recently.
        self.pollers: cachetools.TTLCache[int, bool] = cachetools.TTLCache(
            maxsize=_MOST_ROWS, ttl=_RECENT_SECONDS, timer=clock.now
        )
        # The batch that threads can still join, if any.
        self.open_batch: _Batch | None = None
        self.is_listing = False
        self.last_list_length = 0
        self.suspended_until = 0.0

    def is_worth_a_list(self, requests_saved: int, minimum: int) -> bool:
        """Return whether a list would cost less than the requests saved."""
        list_cost = self.last_list_length / _ROWS_PER_REQUEST
        return (
            requests_saved >= max(minimum, list_cost)
            and clock.now() >= self.suspended_until
        )


# The groups, by the stack operation's ID and the URL of the volumes.
_groups: cachetools.TTLCache[tuple[object, str], _PollGroup]
_groups = cachetools.TTLCache(maxsize=256, ttl=600)
_lock = threading.Lock()


def answer(request: Request, get: _Get) -> requests.Response | None:
    """Return the reply to a GET of one volume, made from a shared list.

    Return None if the caller must send the request itself: it is some other
    request, too few threads are polling, or the list lacks the volume.
    """
    action = action_context.current()
    url_match = _VOLUME_URL.fullmatch(request.url)
    if not (url_match and _may_join_a_batch(request, action)):
        return None
    collection, volume_id = url_match.groups()
    with _lock:
        group = _groups.setdefault((action.id, collection), _PollGroup())
        group.pollers[threading.get_ident()] = True
        if not group.is_worth_a_list(len(group.pollers), _MIN_POLLERS):
            return None
        is_leader = group.open_batch is None
        batch = group.open_batch = group.open_batch or _Batch()
        batch.wanted.add(volume_id)
        # A project may have many more volumes than the stack. Cinder lists the
        # newest first, so a short list is likely to have the wanted ones.
        limit = min(len(group.pollers) * _ROWS_PER_REQUEST, _MOST_ROWS)
    if is_leader:
        _lead(group, batch, f'{collection}/detail?limit={limit}', get)
    volume = _wait_for_list(batch).get(volume_id)
    if not volume:
        return None
    return synthetic.response(request, 200, {'volume': volume})


def _may_join_a_batch(
    request: Request, action: action_context.ActionContext
) -> bool:
    """Return whether a request is a resource's GET to Cinder that can wait."""
    if request.method != 'GET' or not action.resource:
        return False
    return (
        not action.retries_exhausted
        and services.official(request.service) == 'block-storage'
        # A legacy stack's resources take turns on one thread, so the waits for
        # a batch would add up.
        and action.resource.stack.convergence
    )


def _wait_for_list(batch: _Batch) -> dict[str, ApiObject]:
    """Return a batch's volumes by ID, or none if its list takes too long."""
    # The leader may have to wait for the previous list before its own.
    deadline = clock.now() + 2 * _LIST_SECONDS
    while batch.found is None and clock.now() < deadline:
        clock.sleep(_CHECK_SECONDS)
    return batch.found or {}


def _lead(group: _PollGroup, batch: _Batch, url: str, get: _Get) -> None:
    """Let other threads join a batch, and then list the volumes for it."""
    found = {}
    try:
        extra = group.last_list_length * _GATHER_SECONDS_PER_ROW
        clock.sleep(min(_GATHER_SECONDS + extra, _MOST_GATHER_SECONDS))
        while group.is_listing:
            clock.sleep(_CHECK_SECONDS)
        with _lock:
            group.open_batch = None
            group.is_listing = True
        if group.is_worth_a_list(len(batch.wanted), _MIN_BATCH):
            found = _list_volumes(url, get)
            group.last_list_length = len(found)
            if batch.wanted.isdisjoint(found):
                group.suspended_until = clock.now() + _SUSPEND_SECONDS
    finally:
        batch.found = found
        group.is_listing = False


def _list_volumes(url: str, get: _Get) -> dict[str, ApiObject]:
    """Return the listed volumes by ID, or none if the one try fails."""
    with (
        contextlib.suppress(
            exceptions.ClientException, exception.Error, KeyError
        ),
        action_context.without_retries(),
    ):
        volumes = get(url, timeout=_LIST_SECONDS).json()['volumes']
        return {volume['id']: volume for volume in volumes}
    return {}
