"""Stops a worker that wakes to find that its resource has been taken over.

Heat 18 to 27 notice only when they store the resource's state, after all its
calls to the cloud, and then ask for the resource to be checked again.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from heat.common import exception
from heat.engine import check_resource, resource

from heat_fixes.clients import operation
from heat_fixes.engine.support import callers, records, seam
from heat_fixes.resources import stored

# A takeover needs a far longer silence than this.
_TRUSTED_SECONDS = 5


class _Fence:
    def __init__(self, rsrc: Any) -> None:
        self._rsrc = rsrc
        self._held_at = math.inf  # when the lock was last seen to be ours
        self.has_closed = False

    def locked(self, is_ours: bool) -> None:
        self._held_at = operation.now() if is_ours else math.inf

    def check(self, risky: bool = False) -> None:
        """``risky`` is for a request that must not be sent twice."""
        rsrc = self._rsrc
        if operation.now() - self._held_at >= _TRUSTED_SECONDS:
            self.look()
        if self.has_closed:
            raise exception.UpdateInProgress(rsrc.name)
        unjournaled = rsrc.default_client_name and not hasattr(rsrc, 'resumed')
        if risky and unjournaled and rsrc.action == rsrc.CREATE:
            rsrc.data_set(stored.CREATING, 'true')

    def look(self) -> None:
        if self._held_at != math.inf:
            holder = records.lock_holder(self._rsrc.id)
            self.has_closed |= holder != self._rsrc._calling_engine_id
            self.locked(True)


def seams() -> list[seam.Seam]:
    checker = check_resource.CheckResource
    return [
        seam.Seam(resource.Resource, '_store_with_lock', _store_with_lock),
        seam.Seam(checker, '_stale_resource_needs_retry', _needs_retry),
    ]


def around(rsrc: Any, work: Callable[[], None]) -> None:
    rsrc._fence = _Fence(rsrc)
    with operation.fenced_by(rsrc._fence.check):
        work()
    if not hasattr(rsrc, 'resumed') and stored.CREATING in rsrc.data():
        rsrc.data_delete(stored.CREATING)


def _store_with_lock(original: Any, rsrc: Any, rs: Any, lock: Any) -> None:
    original(rsrc, rs, lock)
    if fence := getattr(rsrc, '_fence', None):
        fence.locked(lock == rsrc.LOCK_ACQUIRE)


def _needs_retry(
    original: Any, checker: Any, cnxt: Any, rsrc: Any, prev_template_id: Any
) -> bool:
    fence = getattr(rsrc, '_fence', None) or _Fence(rsrc)
    fence.look()
    if fence.has_closed or callers.resumes(rsrc.stack.current_traversal):
        # The lock's holder is not an older traversal, to be cancelled.
        rsrc.handle_preempt = lambda: None
    return not fence.has_closed and original(
        checker, cnxt, rsrc, prev_template_id
    )
