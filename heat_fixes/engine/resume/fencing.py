"""Stops a worker that wakes to find that its resource has been taken over.

Heat 18 to 27 notice only when they store the resource's state, after all its
calls to the cloud, and then ask for the resource to be checked again.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

from heat.common import exception
from heat.engine import check_resource, resource
from oslo_db import exception as db_errors

from heat_fixes import action_context, clock, database, resource_data
from heat_fixes.engine import db, patch
from heat_fixes.resources.base import PluginResource

# A takeover needs a far longer silence than this.
_TRUSTED_SECONDS = 5


class _Fence:
    def __init__(self, rsrc: Any) -> None:
        self._rsrc = rsrc
        self._held_at = math.inf  # when the lock was last seen to be ours
        self.has_closed = False
        self._has_asked = False
        # The row as the worker has loaded it, until the worker first locks it.
        self._loaded: tuple[object, ...] | None = (
            *rsrc.state,
            rsrc.resource_id,
            rsrc._rsrc_prop_data_id,
        )

    def refuse_if_stale(self) -> None:
        """Have the resource loaded anew if another worker has acted on it.

        Heat 18 to 27 ask for a lock again with the row as they had loaded it.
        That undoes what the holder has stored meanwhile, such as its new
        object's ID.
        """
        is_retry, self._has_asked = self._has_asked, True
        rsrc, loaded = self._rsrc, self._loaded
        if is_retry and loaded and db.state_of(rsrc.id) != loaded:
            raise exception.UpdateInProgress(rsrc.name)

    def locked(self, is_ours: bool, asked_at: float) -> None:
        """The engine may have been paused since it ``asked_at``."""
        self._held_at = asked_at if is_ours else math.inf
        self._loaded = None

    def check(self, risky: bool = False) -> None:
        """``risky`` is for a request that must not be sent twice."""
        rsrc = self._rsrc
        if clock.now() - self._held_at >= _TRUSTED_SECONDS:
            self.look()
        if self.has_closed:
            raise exception.UpdateInProgress(rsrc.name)
        unjournaled = rsrc.default_client_name and not isinstance(
            rsrc, PluginResource
        )
        if risky and unjournaled and rsrc.action == rsrc.CREATE:
            database.retried(rsrc.data_set)(resource_data.CREATING, 'true')

    def look(self) -> None:
        if self._held_at != math.inf:
            asked_at = clock.now()
            # While the database stays away, no one can take the work over.
            with contextlib.suppress(db_errors.DBError):
                holder = db.lock_holder(self._rsrc.id)
                self.has_closed |= holder != self._rsrc._calling_engine_id
            self.locked(True, asked_at)


def run_fenced(rsrc: Any, work: Callable[[], None]) -> None:
    rsrc._fence = _Fence(rsrc)
    # Our own types keep this key for as long as their journal has entries.
    ended = (
        [] if isinstance(rsrc, PluginResource) else [resource_data.CREATING]
    )
    try:
        with action_context.fenced_by(rsrc._fence.check):
            work()
    except exception.ResourceFailure:
        resource_data.clear(rsrc, *ended)
        raise
    except resource.UpdateReplace:
        resource_data.clear(rsrc, resource_data.TRAVERSAL)
        raise
    resource_data.clear(rsrc, resource_data.TRAVERSAL, *ended)


@patch.around(resource.Resource, '_store_with_lock')
def _store_with_lock(
    proceed: patch.Proceed, rsrc: Any, rs: Any, lock: Any
) -> None:
    """Also note which traversal the lock is taken for, for a resume."""
    fence, home = getattr(rsrc, '_fence', None), rsrc.stack
    is_noted = rs.get('action') == rsrc.UPDATE or home.action == home.ROLLBACK
    is_taken = fence and lock == rsrc.LOCK_ACQUIRE
    if fence and is_taken:
        fence.refuse_if_stale()
    if is_noted and is_taken and not db.lock_holder(rsrc.id):
        # The resource may just have been deleted, which Heat will notice.
        with contextlib.suppress(db_errors.DBReferenceError):
            note = database.retried(rsrc.data_set)
            note(resource_data.TRAVERSAL, home.current_traversal)
    asked_at = clock.now()
    proceed()
    if fence:
        fence.locked(lock == rsrc.LOCK_ACQUIRE, asked_at)


@patch.around(check_resource.CheckResource, '_stale_resource_needs_retry')
def _needs_retry(proceed: patch.Proceed, checker: Any, rsrc: Any) -> bool:
    fence = getattr(rsrc, '_fence', None) or _Fence(rsrc)
    fence.look()
    traversal = rsrc.stack.current_traversal
    caller = db.caller(traversal)
    was_resumed = caller and caller.atomic_key
    # Heat checks a resource twice if an older traversal has just let go of it.
    is_own = db.data_of(rsrc.id, resource_data.TRAVERSAL) == traversal
    if fence.has_closed or was_resumed or is_own:
        # The lock's holder is not an older traversal, to be cancelled.
        rsrc.handle_preempt = lambda: None
    return not fence.has_closed and proceed()


@patch.around(check_resource.CheckResource, '_handle_resource_failure')
def _fail(
    proceed: patch.Proceed, checker: Any, rsrc_id: Any, stack: Any
) -> Any:
    """A worker that wakes late may not fail what another has done."""
    traversal = stack.current_traversal
    if db.has_completed(stack.id, traversal):
        return False, False, None
    caller = db.caller(traversal)
    if caller and caller.atomic_key and not db.owner_of(rsrc_id):
        return False, False, None  # the resume has finished with the resource
    return proceed()
