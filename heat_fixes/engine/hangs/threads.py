"""Guard: forgets finished threads.

Heat 25 to 27 start a thread for every event and keep it on the stack's list
for good, with all that it refers to. At 1,000 entries no thread will start,
not even the one that would fail the stack.
"""

import threading
from typing import Any

from heat.engine import service, stack

from heat_fixes import compat
from heat_fixes.engine import patch

_started: list[tuple[Any, threading.Thread]] = []  # with the group of each
_lock = threading.Lock()


def patches() -> list[patch.Installable]:
    if compat.uses_eventlet():
        return []
    return [patch.Patch(service.ThreadGroup, 'add_thread', _add_thread)]


@patch.around(stack.Stack, 'dispatch_event')
def _dispatch_event(proceed: patch.Proceed, stack: Any) -> None:
    if stack.thread_group_mgr is not None and stack.env.get_event_sinks():
        proceed()


def _add_thread(proceed: patch.Proceed, group: Any) -> Any:
    # Every group is swept, since a finished stack's is never added to again.
    with _lock:
        for entry in [each for each in _started if not each[1].is_alive()]:
            _started.remove(entry)
            owner, finished = entry
            with owner._lock:
                owner.threads = [t for t in owner.threads if t is not finished]
    thread = proceed()
    with _lock:
        _started.append((group, thread))
    return thread
