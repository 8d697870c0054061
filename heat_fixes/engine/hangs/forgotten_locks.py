"""Guard: repeats the write that frees a lock, if that write has failed.

An engine locks a resource, or a legacy stack, while it works on it. One write
then stores the result and frees the lock. If that write fails, Heat 18 to 27
keep the lock for as long as the engine lives, and every later operation waits
for it.

A lock is *forgotten* if the thread that took it has ended its work without
freeing it. The guard repeats the write with the result that the thread had.
Heat's own theft of a lock would mark the resource FAILED instead, and the next
update would then replace it.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator

from heat.common import exception
from heat.common.context import RequestContext
from heat.engine.check_resource import CheckResource
from heat.engine.resource import Resource
from heat.engine.service import EngineService
from heat.engine.stack import Stack
from heat.engine.worker import WorkerService
from heat.objects import resource as resource_objects
from heat.objects import stack_lock
from oslo_log import log as logging

from heat_fixes.engine import patch
from heat_fixes.text import sanitize

LOG = logging.getLogger(__name__)

# The seconds between two tries to free the forgotten locks.
INTERVAL = 10


class _Lock:
    """A lock that a thread of this process has taken."""

    def __init__(self, key: int | str) -> None:
        self.key = key  # the ID of the resource or the stack
        self.thread_id: int | None = threading.get_ident()  # None if forgotten

    @property
    def is_latest(self) -> bool:
        """Whether no other thread of this process can have the lock now.

        The database names only the engine that holds a lock. A write that
        seemed to fail may have freed the lock, for another thread to take.
        """
        return self.key not in _being_taken and _locks.get(self.key) is self

    def drop(self) -> None:
        """Stop tracking the lock."""
        if _locks.get(self.key) is self:
            del _locks[self.key]

    def free(self, worker: WorkerService) -> None:
        """Repeat the write, and drop the lock unless that is still to do."""
        raise NotImplementedError


# The lock that this process has last taken on each resource or stack.
_locks: dict[int | str, _Lock] = {}
# The keys of the locks that a thread is trying to take at this moment.
_being_taken: list[int | str] = []
# Held by the one thread that is freeing the forgotten locks.
_freeing = threading.Lock()


class _ResourceLock(_Lock):
    """The lock on a resource of a convergence stack."""

    def __init__(self, resource: Resource, stores_state: bool) -> None:
        super().__init__(resource.id)
        self._resource = resource
        self._stack = resource.stack  # the resource's own reference is weak
        # False if Heat took the lock without changing the resource's state.
        self._stores_state = stores_state

    def free(self, worker: WorkerService) -> None:
        """Free the resource, and check it for an operation that is waiting."""
        resource, stack = self._resource, self._stack
        try:
            row = resource_objects.Resource.get_obj(
                resource.context, resource.id, refresh=True
            )
        except exception.NotFound:
            row = None
        if not row or row.engine_id != resource._calling_engine_id:
            self.drop()
        elif self.is_latest:
            # A signal changes the key too, which is one reason for a failure.
            resource._atomic_key = row.atomic_key
            self._write()
            LOG.warning('Freed the forgotten lock on %s', resource)
            checker = CheckResource(
                worker.engine_id,
                worker._rpc_client,
                worker.thread_group_mgr,
                msg_queue=None,
                input_data={},
            )
            checker._retrigger_new_traversal(
                resource.context,
                stack.current_traversal,
                is_update=True,
                stack_id=stack.id,
                rsrc_id=resource.id,
            )

    def _write(self) -> None:
        """Store the result that the thread had, and free the lock."""
        resource = self._resource
        if not self._stores_state:
            resource._store_with_lock({}, resource.LOCK_RELEASE)
            return
        if resource.status == resource.IN_PROGRESS:
            resource.status = resource.FAILED
            resource.status_reason = f'{resource.action} aborted'
        # The database may have refused the reason, for its length or its
        # characters.
        reason = resource.status_reason = sanitize(
            resource.status_reason, 1000
        )
        resource.store(lock=resource.LOCK_RELEASE)
        with contextlib.suppress(Exception):
            resource._add_event(resource.action, resource.status, reason)


class _StackLock(_Lock):
    """The lock on a legacy stack, from the moment that it is to be freed."""

    def __init__(
        self,
        context: RequestContext,
        stack_id: str,
        engine_id: str,
        write: Callable[[], object],
    ) -> None:
        super().__init__(stack_id)
        self._context, self._engine_id, self._write = context, engine_id, write

    def release(self) -> object:
        """Make the first write, and note the lock as forgotten if it fails."""
        _locks[self.key] = self
        try:
            result = self._write()
        except Exception:
            self.thread_id = None
            raise
        self.drop()
        return result

    def free(self, worker: WorkerService) -> None:
        """Free the stack, with its final status if that was in the write."""
        holder = stack_lock.StackLock.get_engine_id(self._context, self.key)
        if holder != self._engine_id:
            self.drop()
        elif self.is_latest:
            self._write()
            self.drop()
            LOG.warning('Freed the forgotten lock on stack %s', self.key)


def patches() -> list[patch.Installable]:
    """Check that Heat has what the guard calls. There are no more patches."""
    patch.require(CheckResource, '_retrigger_new_traversal')
    return []


@contextlib.contextmanager
def _taking(key: int | str) -> Iterator[None]:
    """Note, for the length of a block, that a thread tries to take a lock."""
    _being_taken.append(key)
    try:
        yield
    finally:
        _being_taken.remove(key)


@patch.around(Resource, '_store_with_lock')
def _track_resource_lock(
    proceed: patch.Proceed,
    resource: Resource,
    rs: dict[str, object],
    lock: int,
) -> None:
    """Track a resource's lock from when it is taken until it is freed.

    ``rs`` has the values that Heat is about to store.
    """
    if lock == resource.LOCK_ACQUIRE:
        taken = _ResourceLock(resource, stores_state='status' in rs)
        with _taking(resource.id):
            try:
                proceed()
            except Exception as error:
                # The write may have landed, unless the lock was held.
                if not isinstance(error, exception.UpdateInProgress):
                    _locks.setdefault(resource.id, taken)
                raise
            _locks[resource.id] = taken
        return
    held = _locks.get(resource.id)
    proceed()
    if held:
        held.drop()


@patch.around(stack_lock.StackLock, 'create')
def _track_stack_lock(
    proceed: patch.Proceed, cls: type, stack_id: str
) -> str | None:
    """Stop tracking a stack's earlier lock once a new one has been taken."""
    with _taking(stack_id):
        holder = proceed()
        if holder is None:
            _locks.pop(stack_id, None)
    return holder


@patch.around(Stack, 'persist_state_and_release_lock')
def _track_release_with_status(
    proceed: patch.Proceed, stack: Stack, engine_id: str
) -> None:
    """Track the write that stores a legacy stack's status and frees it."""

    def write() -> None:
        try:
            proceed()
        except Exception:  # The database may have refused the reason.
            stack.status_reason = sanitize(stack.status_reason, 1000)
            raise

    _StackLock(stack.context, stack.id, engine_id, write).release()


@patch.around(stack_lock.StackLock, 'release')
def _track_release(
    proceed: patch.Proceed,
    cls: type,
    context: RequestContext,
    stack_id: str,
    engine_id: str,
) -> object:
    """Track the write that only frees a legacy stack, as after an update."""
    return _StackLock(context, stack_id, engine_id, proceed).release()


@patch.around(WorkerService, 'check_resource')
def _end_message(proceed: patch.Proceed, worker: WorkerService) -> object:
    """Free any lock that the work on a resource has kept."""
    try:
        return proceed()
    finally:
        _end_thread(worker)


@patch.around(EngineService, 'resource_mark_unhealthy')
def _end_request(proceed: patch.Proceed, engine: EngineService) -> object:
    """Free any lock that this request has kept."""
    try:
        return proceed()
    finally:
        _end_thread(engine.worker_service)


def _end_thread(worker: WorkerService) -> None:
    """Note the current thread's locks as forgotten, and try to free them."""
    thread_id = threading.get_ident()
    kept = [
        lock for lock in list(_locks.values()) if lock.thread_id == thread_id
    ]
    for lock in kept:
        lock.thread_id = None
    if kept:
        free_forgotten(worker)


@patch.around(EngineService, 'start')
def _start_timer(proceed: patch.Proceed, engine: EngineService) -> None:
    """Try again at intervals, since the database may be away for long."""
    proceed()
    callback = functools.partial(free_forgotten, engine.worker_service)
    engine.manage_thread_grp.add_timer(INTERVAL, callback, INTERVAL)


def free_forgotten(worker: WorkerService) -> None:
    """Try once to free each forgotten lock, unless another thread is trying.

    An exception is only logged, because it would end the timer.
    """
    if not _freeing.acquire(blocking=False):
        return
    try:
        for lock in list(_locks.values()):
            if lock.thread_id is None:
                try:
                    lock.free(worker)
                except Exception:
                    LOG.exception('Could not free the lock on %s', lock.key)
    finally:
        _freeing.release()
