"""Which traversals this process is working on, for the guards that ask."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection, Iterator
from typing import Any, Optional

from heat.engine import stack, worker
from oslo_config import cfg

from heat_fixes.engine.support import seam

# The traversal and resource of each message in hand. While a traversal's first
# messages are being sent, it is in _starting, with None for any resource.
_Work = tuple[str, Optional[str]]
_nodes: list[_Work] = []
_starting: list[_Work] = []
# Parents that wait for a nested stack and hold none of the usual workers.
set_aside: set[int] = set()
# How many messages the process can have in hand, if not one for each worker.
threads = 0
_lock = threading.Lock()


def seams() -> list[seam.Seam]:
    return [
        seam.Seam(worker.WorkerService, 'check_resource', _check_resource),
        seam.Seam(stack.Stack, '_converge_create_or_update', _start),
    ]


def may_have(traversal: str, resource_ids: Collection[str] = ()) -> bool:
    """Whether any of a traversal, or of these resources, may be in hand."""
    with _lock:
        may_be_queued = len(_nodes) >= (threads or _workers())
        return may_be_queued or any(
            held == traversal
            and (not resource_ids or node is None or node in resource_ids)
            for held, node in _nodes + _starting
        )


def load() -> float:
    """Messages in hand for each worker, those that only wait included."""
    return len(_nodes) / _workers()


def _workers() -> int:
    return getattr(cfg.CONF, 'executor_thread_pool_size', 64)


@contextlib.contextmanager
def _listed(entries: list[_Work], work: _Work) -> Iterator[None]:
    with _lock:
        entries.append(work)
    try:
        yield
    finally:
        with _lock:
            entries.remove(work)


def _check_resource(
    original: Any,
    service: Any,
    cnxt: Any,
    resource_id: Any,
    current_traversal: str,
    *args: Any,
    **kwargs: Any,
) -> Any:
    with _listed(_nodes, (current_traversal, str(resource_id))):
        return original(
            service, cnxt, resource_id, current_traversal, *args, **kwargs
        )


def _start(original: Any, stack: Any, *args: Any, **kwargs: Any) -> Any:
    with _listed(_starting, (stack.current_traversal, None)):
        return original(stack, *args, **kwargs)
