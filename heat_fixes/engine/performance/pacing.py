"""Guard: starts a stack's first resources sooner while the engine has room.

A *leaf* is a node of a traversal's graph that waits for no other node. Heat 18
to 27 sleep for a second after starting each leaf, to spare the database and
the services a burst of work (https://bugs.launchpad.net/bugs/1566845).

The guard shortens that sleep to ``leaf_interval``. The sleep stays a second
while the engine is busy, and after a leaf that has a nested stack. A big stack
sleeps for up to a second too, so that it does not hold other stacks up.
"""

from __future__ import annotations

import importlib
import threading
import time
import types

import cachetools
from heat.common.context import RequestContext
from heat.engine import stack as stack_module
from heat.engine.stack import Stack
from heat.rpc.worker_client import WorkerClient
from oslo_db import exception as db_errors

from heat_fixes import action_context, clock, compat, opts
from heat_fixes.engine import activity, cleanup_races, db, patch
from heat_fixes.resources import ownership

# Heat's own sleep after each leaf.
_STOCK_SECONDS = 1
# The engine is busy when it has this many messages for each worker.
_BUSY_LOAD = 0.5
# With more resources than this, a stack keeps the engine busy for minutes.
_BIG_STACK = 300
# The share of a CPU core that a big stack may fill. With more, another
# project's first operation would wait behind that work.
_CPU_SHARE = 0.25

# The projects for which this process has sent work in the last 30 seconds.
_projects: cachetools.TTLCache[str, bool]
_projects = cachetools.TTLCache(maxsize=256, ttl=30, timer=clock.now)
_lock = threading.Lock()


class _Starting(threading.local):
    """The stack whose leaves this thread is starting, if any."""

    stack: Stack | None = None
    # The IDs of the stack's resources that have a nested stack, once read.
    parent_ids: set[str] | None = None
    # The ID of the leaf that was started last.
    leaf_id = ''
    # The process's CPU time when the last sleep was chosen.
    cpu_seconds = 0.0

    def throttle_delay(self) -> float:
        """Return for how long a big stack must sleep to leave room for others.

        The delay grows with the CPU time used since the previous leaf. While
        the process also works for another project, the delay is Heat's own.
        """
        if self.stack is None or len(self.stack.resources) <= _BIG_STACK:
            return 0
        previous = self.cpu_seconds
        self.cpu_seconds = time.process_time()
        with _lock:
            other_projects = set(_projects) - {self.stack.context.project_id}
        if other_projects:
            return _STOCK_SECONDS
        return min((self.cpu_seconds - previous) / _CPU_SHARE, _STOCK_SECONDS)

    def is_at_a_parent(self) -> bool:
        """Return whether the last leaf may be the parent of a nested stack.

        A nested stack costs a request to the engine, and has leaves of its
        own. In doubt the answer is True, which keeps Heat's own sleep.
        """
        if self.stack is None:
            return True
        if self.parent_ids is None:
            names = {
                name
                for name, resource in self.stack.resources.items()
                if ownership.is_parent_of_a_stack(resource)
            }
            try:
                self.parent_ids = db.parents(self.stack.id, names)
            except db_errors.DBError:
                # Heat itself reads nothing here, and so would not have failed.
                return True
        return self.leaf_id in self.parent_ids


_starting = _Starting()


class _PacedModule:
    """Takes the place of ``time`` or ``eventlet`` in ``heat.engine.stack``.

    Heat's sleep is in the middle of a method, where no wrapper can reach it.
    """

    def __init__(self, module: types.ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        return getattr(self._module, name)

    def sleep(self, seconds: float = 0) -> None:
        """Sleep as asked, unless this is Heat's sleep after a leaf."""
        if seconds == _STOCK_SECONDS:
            seconds = max(opts.get().leaf_interval, _starting.throttle_delay())
            if activity.load() >= _BUSY_LOAD or _starting.is_at_a_parent():
                seconds = max(seconds, _STOCK_SECONDS)
        self._module.sleep(seconds)


def patches() -> list[patch.Installable]:
    """Return the patch of Heat's sleep, and the shared patches it needs."""
    name = compat.sleep_module()
    patch.require(stack_module, name)
    paced = _PacedModule(importlib.import_module(name))
    return [
        patch.SetAttribute(stack_module, name, paced),
        *patch.declared_in(activity),
        *patch.declared_in(cleanup_races),
    ]


@patch.around(Stack, '_converge_create_or_update')
def _note_stack(proceed: patch.Proceed, stack: Stack) -> object:
    """Remember the stack while Heat starts its leaves."""
    _starting.cpu_seconds = time.process_time()
    with action_context.replaced(_starting, stack=stack, parent_ids=None):
        return proceed()


@patch.around(WorkerClient, 'check_resource')
def _note_message(
    proceed: patch.Proceed,
    client: WorkerClient,
    ctxt: RequestContext,
    resource_id: int | str,
) -> object:
    """Remember for which resource and project a message is being sent."""
    _starting.leaf_id = str(resource_id)
    with _lock:
        _projects[ctxt.project_id] = True
    return proceed()
