"""Guard: removes finished threads from a stack's thread group.

Heat 25 to 27 start a thread for every event, and keep it in the stack's group
for good, with all that it refers to. At 1,000 entries no thread will start,
not even the one that would fail the stack.
"""

from __future__ import annotations

import threading
from typing import NamedTuple

from heat.engine import service
from heat.engine.stack import Stack

from heat_fixes import compat
from heat_fixes.engine import patch


class _Started(NamedTuple):
    group: service.ThreadGroup
    thread: threading.Thread


# The threads that are still in a group.
_started: list[_Started] = []
_lock = threading.Lock()


def patches() -> list[patch.Installable]:
    """Return the patch of the thread groups, if Heat uses native threads."""
    if compat.uses_eventlet():
        return []
    return [patch.Patch(service.ThreadGroup, 'add_thread', _add_thread)]


@patch.around(Stack, 'dispatch_event')
def _dispatch_event(proceed: patch.Proceed, stack: Stack) -> None:
    """Start no thread for an event if the stack has no event sinks."""
    if stack.thread_group_mgr is not None and stack.env.get_event_sinks():
        proceed()


def _add_thread(
    proceed: patch.Proceed, group: service.ThreadGroup
) -> threading.Thread:
    """Start a thread in a group, after removing all the finished threads."""
    _remove_finished_threads()
    thread = proceed()
    with _lock:
        _started.append(_Started(group, thread))
    return thread


def _remove_finished_threads() -> None:
    """Remove the finished threads from every group.

    All groups are swept together, because no thread is ever added to the group
    of a stack that has finished.
    """
    with _lock:
        finished = [entry for entry in _started if not entry.thread.is_alive()]
        for entry in finished:
            _started.remove(entry)
            group = entry.group
            with group._lock:
                group.threads = [
                    other
                    for other in group.threads
                    if other is not entry.thread
                ]
