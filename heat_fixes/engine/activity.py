"""Which traversals this process is working on, for the guards that ask."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from heat.engine import stack, worker
from oslo_config import cfg

from heat_fixes.engine import seam

_nodes: list[str] = []  # the traversal of each message in hand
_starting: list[str] = []  # traversals whose first messages are being sent
_lock = threading.Lock()


def seams() -> list[seam.Seam]:
    return [
        seam.Seam(worker.WorkerService, 'check_resource', _check_resource),
        seam.Seam(stack.Stack, '_converge_create_or_update', _start),
    ]


def traversals() -> set[str]:
    with _lock:
        return {*_nodes, *_starting}


def load() -> float:
    """Messages in hand for each worker. From 1, others may be queued."""
    return len(_nodes) / getattr(cfg.CONF, 'executor_thread_pool_size', 64)


@contextlib.contextmanager
def _listed(entries: list[str], traversal: str) -> Iterator[None]:
    with _lock:
        entries.append(traversal)
    try:
        yield
    finally:
        with _lock:
            entries.remove(traversal)


def _check_resource(
    original: Any,
    service: Any,
    cnxt: Any,
    resource_id: Any,
    current_traversal: str,
    *args: Any,
    **kwargs: Any,
) -> Any:
    with _listed(_nodes, current_traversal):
        return original(
            service, cnxt, resource_id, current_traversal, *args, **kwargs
        )


def _start(original: Any, stack: Any, *args: Any, **kwargs: Any) -> Any:
    with _listed(_starting, stack.current_traversal):
        return original(stack, *args, **kwargs)
