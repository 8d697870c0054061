"""Tracks the traversals and resources that this process is working on.

The watchdog asks each engine for this before it takes any work to be lost,
and the ``pacing`` guard reads the load from it. Every guard that needs the
tracking installs this module's patches.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection, Iterator
from typing import NamedTuple

from heat.engine.stack import Stack
from heat.engine.worker import WorkerService

from heat_fixes import opts
from heat_fixes.engine import patch


class _Work(NamedTuple):
    traversal: str
    resource_id: str | None  # None stands for any resource of the traversal


# One entry for each check_resource message that is being processed.
_messages: list[_Work] = []
# One entry for each traversal whose first messages are being sent.
_starting: list[_Work] = []
_lock = threading.Lock()
# How many messages the process can work on at once, if the worker_pool guard
# has given it more threads than workers. Otherwise 0.
thread_limit = 0


def may_have(traversal: str, resource_ids: Collection[str] = ()) -> bool:
    """Return whether this process may be working on a traversal.

    With ``resource_ids``, only work on those resources counts. The answer is
    always True while every thread is busy, because the message may then be
    waiting for a thread.
    """

    def matches(work: _Work) -> bool:
        if work.traversal != traversal:
            return False
        if not resource_ids or work.resource_id is None:
            return True
        return work.resource_id in resource_ids

    with _lock:
        may_be_queued = len(_messages) >= (thread_limit or opts.workers())
        return may_be_queued or any(map(matches, _messages + _starting))


def load() -> float:
    """Return how many messages this process is working on for each worker.

    A message whose resource is only waiting counts too.
    """
    return len(_messages) / opts.workers()


@contextlib.contextmanager
def _listed(entries: list[_Work], work: _Work) -> Iterator[None]:
    """Keep some work in a list for the length of a block."""
    with _lock:
        entries.append(work)
    try:
        yield
    finally:
        with _lock:
            entries.remove(work)


@patch.around(WorkerService, 'check_resource')
def _track_message(
    proceed: patch.Proceed,
    worker: WorkerService,
    resource_id: int | str,
    current_traversal: str,
) -> object:
    with _listed(_messages, _Work(current_traversal, str(resource_id))):
        return proceed()


@patch.around(Stack, '_converge_create_or_update')
def _track_traversal_start(proceed: patch.Proceed, stack: Stack) -> object:
    with _listed(_starting, _Work(stack.current_traversal, None)):
        return proceed()
