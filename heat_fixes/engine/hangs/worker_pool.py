"""Guard: resources that only wait cannot starve those that could work.

In Heat 18 to 27 a parent holds one of ``executor_thread_pool_size`` workers
while it polls, and its children need the same workers. As many resources as
ever run at once, but one that waits out an outage no longer counts, nor does
a waiting parent. If the operator has set the size, parents do count, and
exhaustion is reported.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Generator, Iterator
from concurrent import futures
from typing import Any

import futurist
from heat.engine import worker
from heat.engine.resource import Resource
from oslo_config import cfg

from heat_fixes import action_context, clock, errors, opts, waits
from heat_fixes.action_context import ActionContext
from heat_fixes.engine import activity, handler, patch
from heat_fixes.resources import ownership
from heat_fixes.resources.base import Handler
from heat_fixes.waits import Task

_SIZE = 'executor_thread_pool_size'
# Threads start only when needed. Each may want a database connection, of which
# Heat allows about one for each worker.
_THREADS_FOR_EACH_WORKER = 8


class _Slots:
    """The slots of the resources that are running, one to a thread."""

    def __init__(self) -> None:
        self.free: threading.Semaphore | None = None
        self.for_parents = 0  # how many can wait before nothing else runs
        self.parents_count = True
        self.parents: set[int] = set()
        self.resting: set[_Slot] = set()
        self.own = threading.local()  # its ``slot``, for a worker's thread


class _Slot:
    """One message's turn to run. A timer may give it up for its thread."""

    _is_taken = False

    def take(self, timeout: float | None = None) -> None:
        if _slots.free:
            self._is_taken = _slots.free.acquire(timeout=timeout)

    def give_back(self) -> bool:
        was_taken = vars(self).pop('_is_taken', False)
        if _slots.free and was_taken:
            _slots.free.release()
        return was_taken

    @contextlib.contextmanager
    def rest(self) -> Iterator[None]:
        if 0 < activity.threads * 3 / 4 <= len(_slots.resting):
            raise errors.ServiceUnreachable(
                'A service is not answering, and too many resources wait for '
                'it'
            )
        was_taken = self.give_back()
        _slots.resting.add(self)
        try:
            yield
        finally:
            _slots.resting.discard(self)
            if was_taken:
                # Not for good: those who hold the slots may be waiting for a
                # login that this thread is making.
                self.take(timeout=5)


_slots = _Slots()


def patches() -> list[patch.Installable]:
    return [
        *patch.declared_in(activity),
        *handler.with_filter('worker_pool', _handle),
    ]


@patch.around(worker.WorkerService, 'start')
def _start(proceed: patch.Proceed, service: Any) -> None:
    if _SIZE not in cfg.CONF:
        proceed()
        return
    workers, chosen = opts.workers(), opts.set_by_operator(_SIZE)
    threads = activity.threads = workers * _THREADS_FOR_EACH_WORKER
    _slots.free = threading.Semaphore(workers)
    _slots.parents_count = chosen
    _slots.for_parents = workers if chosen else threads
    # Only for this server: the option also sizes the database pool.
    cfg.CONF.set_override(_SIZE, threads)
    try:
        proceed()
    finally:
        cfg.CONF.clear_override(_SIZE)
    server = service._rpc_server
    if (
        type(getattr(server, '_work_executor', None))
        is futurist.ThreadPoolExecutor
    ):
        # futurist 3.5 starts a thread for each message until its pool is
        # full, idle threads or not. The standard library's pool reuses them.
        server._work_executor = futures.ThreadPoolExecutor(threads)


@patch.around(worker.WorkerService, 'check_resource')
def _check_resource(proceed: patch.Proceed) -> Any:
    slot = _slots.own.slot = _Slot()
    slot.take()
    try:
        with action_context.waiting_with(slot.rest):
            return proceed()
    finally:
        slot.give_back()


def _handle(resource: Resource, action: str, rest: Handler) -> Task:
    if resource.stack.convergence and ownership.is_parent_of_a_stack(resource):
        return _wait_for_children(resource, rest())
    return rest()


def _wait_for_children(
    rsrc: Any, task: Generator[Any, None, None]
) -> Generator[Any, None, None]:
    report = ActionContext(rsrc)
    room_seen_at = clock.now()

    @contextlib.contextmanager
    def then_step_aside() -> Iterator[None]:
        nonlocal room_seen_at
        yield  # the first step starts the children
        _slots.parents.add(id(task))
        if not _slots.parents_count:
            getattr(_slots.own, 'slot', _Slot()).give_back()

        if not 0 < _slots.for_parents <= len(_slots.parents):
            room_seen_at = clock.now()
        report.report_wait(
            f'all {_slots.for_parents} workers of this engine process are '
            f'held by parents of nested stacks. Raise {_SIZE}, or run more '
            'engines',
            clock.now() - room_seen_at,
        )

    try:
        yield from waits.around_steps(task, then_step_aside)
    finally:
        _slots.parents.discard(id(task))
