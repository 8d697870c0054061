"""Guard: parents that wait for nested stacks cannot starve their children.

In Heat 18 to 27 a parent holds one of ``executor_thread_pool_size`` workers
while it polls, and its children need the same workers. With the size left at
its default, as many resources as ever run at once, but a waiting parent no
longer counts. A size that the operator set is kept, and exhaustion reported.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Generator, Iterator
from concurrent import futures
from typing import Any

import futurist
from heat.engine import resource, worker
from oslo_config import cfg

from heat_fixes import opts
from heat_fixes.clients import operation
from heat_fixes.engine.support import activity, seam

_SIZE = 'executor_thread_pool_size'
# Threads start only when needed. Heat allows 1,000 resources in a stack.
_MOST_THREADS = 2048


class _Places:
    """The places of the resources that are running, one to a thread."""

    def __init__(self) -> None:
        self.free: threading.Semaphore | None = None
        self.threads = 0
        self.parents: set[int] = set()
        self.own = threading.local()

    def take(self) -> None:
        if self.free:
            self.free.acquire()
            self.own.taken = True

    def give_back(self) -> None:
        if self.free and vars(self.own).pop('taken', False):
            self.free.release()


_places = _Places()


def seams() -> list[seam.Seam]:
    return [
        seam.Seam(worker.WorkerService, 'start', _start),
        seam.Seam(worker.WorkerService, 'check_resource', _check_resource),
        seam.Seam(resource.Resource, 'action_handler_task', _handle),
        *activity.seams(),
    ]


def _start(original: Any, service: Any) -> None:
    if _SIZE not in cfg.CONF or opts.set_by_operator(_SIZE):
        _places.threads = getattr(cfg.CONF, _SIZE, 0)
        original(service)
        return
    _places.free = threading.Semaphore(cfg.CONF[_SIZE])
    _places.threads = _MOST_THREADS
    # Only for this server: the option also sizes the database pool.
    cfg.CONF.set_override(_SIZE, _MOST_THREADS)
    try:
        original(service)
    finally:
        cfg.CONF.clear_override(_SIZE)
    server = service._rpc_server
    if (
        type(getattr(server, '_work_executor', None))
        is futurist.ThreadPoolExecutor
    ):
        # futurist 3.5 starts a thread for each message until its pool is
        # full, idle threads or not. The standard library's pool reuses them.
        server._work_executor = futures.ThreadPoolExecutor(_MOST_THREADS)


def _check_resource(original: Any, *args: Any, **kwargs: Any) -> Any:
    _places.take()
    try:
        return original(*args, **kwargs)
    finally:
        _places.give_back()


def _handle(original: Any, rsrc: Any, *args: Any, **kwargs: Any) -> Any:
    task = original(rsrc, *args, **kwargs)
    is_parent = hasattr(rsrc, 'nested') or rsrc.default_client_name == 'heat'
    if is_parent and rsrc.stack.convergence:
        return _wait_for_children(rsrc, task)
    return task


def _wait_for_children(
    rsrc: Any, task: Generator[Any, None, None]
) -> Generator[Any, None, None]:
    report = operation.Operation(rsrc)
    room_seen_at = time.monotonic()

    @contextlib.contextmanager
    def then_step_aside() -> Iterator[None]:
        nonlocal room_seen_at
        yield  # the first step starts the children
        _places.give_back()
        _places.parents.add(id(task))
        if _places.free:
            activity.set_aside.add(id(task))
        if not 0 < _places.threads <= len(_places.parents):
            room_seen_at = time.monotonic()
        report.waiting(
            f'all {_places.threads} workers of this engine process are held '
            f'by parents of nested stacks. Raise {_SIZE}, or run more engines',
            time.monotonic() - room_seen_at,
        )

    try:
        yield from seam.around_steps(task, then_step_aside)
    finally:
        _places.parents.discard(id(task))
        activity.set_aside.discard(id(task))
