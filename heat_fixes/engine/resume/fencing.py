"""Stops a worker whose resource was taken over while its engine was paused.

An engine that counts as dead may only have been paused. Heat 18 to 27 notice a
lost lock only when they store the resource's state, after all its calls to the
cloud, and then ask for the resource to be checked again.

A *fence* is a check, around each request to a service, that the worker still
holds the resource's lock. ``run_fenced`` stores the fence on the resource as
``_fence``, where this module's patches find it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from heat.common import exception
from heat.engine.check_resource import CheckResource
from heat.engine.resource import Resource, UpdateReplace
from heat.engine.stack import Stack
from oslo_db import exception as db_errors

from heat_fixes import action_context, clock, database, resource_data
from heat_fixes.engine import db, patch
from heat_fixes.resources.base import PluginResource

# For how long a lock is trusted without being read again. Another engine takes
# a resource over only after a longer silence, so this must stay below
# leaving.SILENCE_ALLOWED.
_TRUSTED_SECONDS = 5
# What Heat's _handle_resource_failure returns, from Heat 26, to say that the
# traversal does not go on from the node. Earlier releases ignore the value.
_DO_NOT_PROPAGATE = False, False, None


class _Fence:
    """Watches the lock that one worker takes on one resource."""

    def __init__(self, resource: Resource) -> None:
        self._resource = resource
        self.is_lock_lost = False
        # When the lock was last taken or read. None while it is not held.
        self._checked_at: float | None = None
        self._has_tried_to_lock = False
        # The state that the worker has loaded, until it first stores another.
        action, status = resource.state
        self._loaded: db.ResourceState | None = db.ResourceState(
            action, status, resource.resource_id, resource._rsrc_prop_data_id
        )

    def refuse_if_stale(self) -> None:
        """Raise UpdateInProgress if another worker has changed the resource.

        This is called before each try to take the lock. Heat 18 to 27 try
        again with the row as they had first loaded it. That would undo what
        the lock's holder has stored meanwhile, such as its new object's ID.
        The exception has Heat load the resource anew.
        """
        is_retry = self._has_tried_to_lock
        self._has_tried_to_lock = True
        if not is_retry or self._loaded is None:
            return
        if db.state_of(self._resource.id) != self._loaded:
            raise exception.UpdateInProgress(self._resource.name)

    def note_store(self, holds_lock: bool, began_at: float) -> None:
        """Record that the worker has stored the resource.

        The lock is trusted from ``began_at``, when the write began, because
        the engine may have been paused since then.
        """
        self._checked_at = began_at if holds_lock else None
        self._loaded = None

    def check(self, risky: bool = False) -> None:
        """Raise UpdateInProgress if the resource has been taken over.

        ``risky`` says that a request which must not be sent twice comes next.
        In a create that has no journal, that fact is then stored, so that a
        resume does not send the request again.
        """
        resource = self._resource
        if (
            self._checked_at is not None
            and clock.now() - self._checked_at >= _TRUSTED_SECONDS
        ):
            self.read_lock()
        if self.is_lock_lost:
            raise exception.UpdateInProgress(resource.name)
        is_unjournaled_create = (
            resource.default_client_name
            and not isinstance(resource, PluginResource)
            and resource.action == resource.CREATE
        )
        if risky and is_unjournaled_create:
            database.retried(resource.data_set)(resource_data.CREATING, 'true')

    def read_lock(self) -> None:
        """Read the stored lock, and note if the worker has lost it."""
        if self._checked_at is None:
            return
        began_at = clock.now()
        # While the database is down, no other engine can take the work over.
        with contextlib.suppress(db_errors.DBError):
            holder = db.lock_holder(self._resource.id)
            if holder != self._resource._calling_engine_id:
                self.is_lock_lost = True
        self._checked_at = began_at


def run_fenced(resource: Resource, work: Callable[[], None]) -> None:
    """Run a worker's action on a resource, behind a new fence.

    Afterwards, remove the keys that only a resume of the action would need.
    """
    resource._fence = _Fence(resource)
    if isinstance(resource, PluginResource):
        # Such a type keeps CREATING for as long as its journal has entries.
        create_keys = []
    else:
        create_keys = [resource_data.CREATING]
    try:
        with action_context.fenced_by(resource._fence.check):
            work()
    except exception.ResourceFailure:
        resource_data.clear(resource, *create_keys)
        raise
    except UpdateReplace:
        resource_data.clear(resource, resource_data.TRAVERSAL)
        raise
    resource_data.clear(resource, resource_data.TRAVERSAL, *create_keys)


@patch.around(Resource, '_store_with_lock')
def _store_with_lock(
    proceed: patch.Proceed,
    resource: Resource,
    rs: dict[str, object],
    lock: int,
) -> None:
    """Tell the resource's fence when Heat takes or releases the lock.

    ``rs`` has the values that Heat is about to store.
    """
    fence: _Fence | None = getattr(resource, '_fence', None)
    stack = resource.stack
    is_acquiring = lock == resource.LOCK_ACQUIRE
    if fence and is_acquiring:
        fence.refuse_if_stale()
        is_update = rs.get('action') == resource.UPDATE
        if is_update or stack.action == stack.ROLLBACK:
            _note_traversal(resource)
    began_at = clock.now()
    proceed()
    if fence:
        fence.note_store(holds_lock=is_acquiring, began_at=began_at)


def _note_traversal(resource: Resource) -> None:
    """Store which traversal is about to lock a resource, if it is unlocked.

    A resume reads this to tell the traversal's own action from an older one.
    """
    if db.lock_holder(resource.id):
        return
    # The resource may just have been deleted, which Heat will notice.
    with contextlib.suppress(db_errors.DBReferenceError):
        database.retried(resource.data_set)(
            resource_data.TRAVERSAL, resource.stack.current_traversal
        )


@patch.around(CheckResource, '_stale_resource_needs_retry')
def _needs_retry(
    proceed: patch.Proceed, checker: CheckResource, rsrc: Resource
) -> bool:
    """Keep a worker that finds its resource locked from harming the holder.

    Heat either checks such a resource again, or calls ``handle_preempt`` to
    cancel the work of the older traversal that it takes to hold the lock. A
    worker whose resource has been taken over may do neither.
    """
    fence = getattr(rsrc, '_fence', None) or _Fence(rsrc)
    fence.read_lock()
    traversal = rsrc.stack.current_traversal
    was_resumed = _was_resumed(traversal)
    # Heat checks a resource twice if an older traversal has just released it.
    is_held_by_this_traversal = (
        db.data_of(rsrc.id, resource_data.TRAVERSAL) == traversal
    )
    if fence.is_lock_lost or was_resumed or is_held_by_this_traversal:
        # The lock's holder is not an older traversal, so nothing is cancelled.
        rsrc.handle_preempt = lambda: None
    if fence.is_lock_lost:
        return False
    return proceed()


@patch.around(CheckResource, '_handle_resource_failure')
def _ignore_late_failure(
    proceed: patch.Proceed, checker: CheckResource, rsrc_id: int, stack: Stack
) -> object:
    """Keep a worker that wakes late from failing what another has finished."""
    traversal = stack.current_traversal
    if db.has_completed(stack.id, traversal):
        return _DO_NOT_PROPAGATE
    if _was_resumed(traversal) and not db.owner_of(rsrc_id):
        return _DO_NOT_PROPAGATE  # the resume has deleted the resource
    return proceed()


def _was_resumed(traversal: str) -> bool:
    caller = db.caller(traversal)
    return bool(caller and caller.resumes)
