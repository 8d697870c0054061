"""Guard: keeps resources that only wait from starving those that could work.

In Heat 18 to 27 the parent of a nested stack holds one of the process's
``executor_thread_pool_size`` workers while it polls, and its children need the
same workers.

This guard gives the process more threads, and lets a message run only while it
holds a *worker slot*. There are as many slots as Heat had workers, so as many
resources as before run at once. A resource gives up its slot while it waits
out an outage, and so does a waiting parent. If the operator has set the pool's
size, a parent keeps its slot, and an event reports when parents hold them all.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from concurrent import futures

import futurist
from heat.engine.resource import Resource
from heat.engine.worker import WorkerService
from oslo_config import cfg

from heat_fixes import action_context, clock, errors, opts, waits
from heat_fixes.action_context import ActionContext
from heat_fixes.engine import activity, handler, patch
from heat_fixes.resources import ownership
from heat_fixes.resources.base import Handler
from heat_fixes.waits import Task

_SIZE_OPTION = 'executor_thread_pool_size'
# Bounds the threads, which start only when needed. Each thread may want a
# database connection, and Heat allows about one for each worker.
_THREADS_FOR_EACH_WORKER = 8
# The share of the threads that may be waiting for a service at once.
_MOST_WAITING_SHARE = 3 / 4
# For how long a thread tries to get a slot back before it goes on without one.
# The holders of the slots may be waiting for a login that the thread makes.
_RETAKE_SECONDS = 5


class _Slots:
    """The worker slots of this process, and the messages that only wait."""

    def __init__(self) -> None:
        # The slots that are free. None until the worker service has started.
        self.free: threading.Semaphore | None = None
        # The messages that are waiting for a service.
        self.waiting: set[_Slot] = set()
        # The id() of the task of each parent that waits for its nested stack.
        self.parents: set[int] = set()
        self.parents_keep_slots = True
        # With this many waiting parents, nothing else can run. 0 for no limit.
        self.parent_limit = 0
        # Its attribute ``slot`` is the _Slot of the thread's latest message.
        self.thread = threading.local()


class _Slot:
    """One message's claim on a worker slot."""

    _is_taken = False

    def take(self, timeout: float | None = None) -> None:
        """Wait for a free slot and take it, unless the timeout comes first."""
        if _slots.free:
            self._is_taken = _slots.free.acquire(timeout=timeout)

    def give_back(self) -> bool:
        """Free the slot if this message holds it, and return whether it did.

        The timer of ``waits.awaiting_reply`` calls this from another thread.
        """
        # pop() reads and clears the flag in one step, so that two threads
        # cannot both free the slot.
        was_taken = vars(self).pop('_is_taken', False)
        if _slots.free and was_taken:
            _slots.free.release()
        return was_taken

    @contextlib.contextmanager
    def released(self) -> Iterator[None]:
        """Let other work have the slot for the length of a block.

        Raise ServiceUnreachable if too many threads are waiting already.
        """
        most_waiting = activity.thread_limit * _MOST_WAITING_SHARE
        if most_waiting > 0 and len(_slots.waiting) >= most_waiting:
            raise errors.ServiceUnreachable(
                'A service is not answering, and too many resources wait for '
                'it'
            )
        was_taken = self.give_back()
        _slots.waiting.add(self)
        try:
            yield
        finally:
            _slots.waiting.discard(self)
            if was_taken:
                self.take(timeout=_RETAKE_SECONDS)


_slots = _Slots()


def patches() -> list[patch.Installable]:
    """Return the patches that count the messages and find waiting parents."""
    return [
        *patch.declared_in(activity),
        *handler.with_filter('worker_pool', _track_parents),
    ]


@patch.around(WorkerService, 'start')
def _start_with_more_threads(
    proceed: patch.Proceed, worker: WorkerService
) -> None:
    """Create the slots, and give the worker's RPC server more threads."""
    if _SIZE_OPTION not in cfg.CONF:
        proceed()
        return
    workers = opts.workers()
    is_set_by_operator = opts.set_by_operator(_SIZE_OPTION)
    threads = workers * _THREADS_FOR_EACH_WORKER
    activity.thread_limit = threads
    _slots.free = threading.Semaphore(workers)
    _slots.parents_keep_slots = is_set_by_operator
    _slots.parent_limit = workers if is_set_by_operator else threads
    # The override is only for this server, because the option also sizes the
    # database pool.
    cfg.CONF.set_override(_SIZE_OPTION, threads)
    try:
        proceed()
    finally:
        cfg.CONF.clear_override(_SIZE_OPTION)
    server = worker._rpc_server
    executor = getattr(server, '_work_executor', None)
    if type(executor) is futurist.ThreadPoolExecutor:
        # futurist 3.5 starts a thread for each message until its pool is
        # full, idle threads or not. The standard library's pool reuses them.
        server._work_executor = futures.ThreadPoolExecutor(threads)


@patch.around(WorkerService, 'check_resource')
def _run_in_slot(proceed: patch.Proceed) -> object:
    """Process a message in a worker slot, which its long waits give up."""
    slot = _Slot()
    _slots.thread.slot = slot
    slot.take()
    try:
        with action_context.waiting_with(slot.released):
            return proceed()
    finally:
        slot.give_back()


def _track_parents(resource: Resource, action: str, rest: Handler) -> Task:
    """Run a resource's handler, as a waiting parent if it has a stack."""
    if resource.stack.convergence and ownership.is_parent_of_a_stack(resource):
        return _wait_for_children(resource, rest())
    return rest()


def _wait_for_children(parent: Resource, task: Task) -> Task:
    """Run a parent's task, and count it as waiting after its first step.

    The first step starts the nested stack, and the later steps only poll it.
    The parent gets an event if waiting parents leave no room for long.
    """
    context = ActionContext(parent)
    room_seen_at = clock.now()

    @contextlib.contextmanager
    def waiting_after_step() -> Iterator[None]:
        nonlocal room_seen_at
        yield
        _slots.parents.add(id(task))
        slot = getattr(_slots.thread, 'slot', None)
        if slot and not _slots.parents_keep_slots:
            slot.give_back()

        limit = _slots.parent_limit
        if limit <= 0 or len(_slots.parents) < limit:
            room_seen_at = clock.now()
        context.report_wait(
            f'all {limit} workers of this engine process are held by parents '
            f'of nested stacks. Raise {_SIZE_OPTION}, or run more engines',
            clock.now() - room_seen_at,
        )

    try:
        yield from waits.around_steps(task, waiting_after_step)
    finally:
        _slots.parents.discard(id(task))
