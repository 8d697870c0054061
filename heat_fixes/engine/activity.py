"""Which traversals this process is working on, for the guards that ask."""

import contextlib
import threading
from collections.abc import Collection, Iterator
from typing import Any, Optional

from heat.engine import stack, worker

from heat_fixes import opts
from heat_fixes.engine import patch

# The traversal and resource of each message in hand. While a traversal's first
# messages are being sent, it is in _starting, with None for any resource.
_Work = tuple[str, Optional[str]]
_nodes: list[_Work] = []
_starting: list[_Work] = []
# How many messages the process can have in hand, if not one for each worker.
threads = 0
_lock = threading.Lock()


def may_have(traversal: str, resource_ids: Collection[str] = ()) -> bool:
    """Whether any of a traversal, or of these resources, may be in hand."""
    with _lock:
        may_be_queued = len(_nodes) >= (threads or opts.workers())
        return may_be_queued or any(
            held == traversal
            and (not resource_ids or node is None or node in resource_ids)
            for held, node in _nodes + _starting
        )


def load() -> float:
    """Messages in hand for each worker, those that only wait included."""
    return len(_nodes) / opts.workers()


@contextlib.contextmanager
def _listed(entries: list[_Work], work: _Work) -> Iterator[None]:
    with _lock:
        entries.append(work)
    try:
        yield
    finally:
        with _lock:
            entries.remove(work)


@patch.around(worker.WorkerService, 'check_resource')
def _check_resource(
    proceed: patch.Proceed,
    service: Any,
    resource_id: Any,
    current_traversal: str,
) -> Any:
    with _listed(_nodes, (current_traversal, str(resource_id))):
        return proceed()


@patch.around(stack.Stack, '_converge_create_or_update')
def _start(proceed: patch.Proceed, stack: Any) -> Any:
    with _listed(_starting, (stack.current_traversal, None)):
        return proceed()
