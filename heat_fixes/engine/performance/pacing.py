"""Guard: starts a stack's first resources sooner while the engine has room.

Heat 18 to 27 sleep for a second after starting each leaf of the graph, to
spare the database and the services a stampede
(https://bugs.launchpad.net/bugs/1566845).
"""

from __future__ import annotations

import importlib
import threading
import time
from typing import Any

import cachetools
from heat.engine import stack
from heat.rpc import worker_client
from oslo_db import exception as db_errors

from heat_fixes import action_context, clock, compat, opts
from heat_fixes.engine import activity, cleanup_races, db, patch
from heat_fixes.resources import ownership

_STOCK_SECONDS = 1
# With more resources than this, a stack keeps the engine busy for minutes.
_BIG = 300
# The part of a core that a big stack may fill, so that no queue forms.
_CPU_SHARE = 0.75

# Those that this process has lately worked for.
_projects: cachetools.TTLCache[str, bool]
_projects = cachetools.TTLCache(256, 30, clock.now)
_lock = threading.Lock()


class _Starting(threading.local):
    stack: Any = None
    parents: set[str] | None = None
    leaf = ''
    cpu_seconds = 0.0  # of the process, at the last leaf

    def throttle_delay(self) -> float:
        """The pause that a big stack owes to the stacks beside it."""
        if self.stack is None or len(self.stack.resources) <= _BIG:
            return 0
        before, self.cpu_seconds = self.cpu_seconds, time.process_time()
        with _lock:
            if set(_projects) - {self.stack.context.project_id}:
                return _STOCK_SECONDS
        return min((self.cpu_seconds - before) / _CPU_SHARE, _STOCK_SECONDS)

    def is_at_a_parent(self) -> bool:
        """A nested stack costs a request to the engine, and has its leaves."""
        if self.stack is None:
            return True
        if self.parents is None:
            names = {
                name
                for name, each in self.stack.resources.items()
                if ownership.is_parent_of_a_stack(each)
            }
            try:
                self.parents = db.parents(self.stack.id, names)
            except db_errors.DBError:  # Heat itself reads nothing here
                return True
        return self.leaf in self.parents


_starting = _Starting()


class _Paced:
    """Stands in for the module whose ``sleep`` heat.engine.stack calls."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)

    def sleep(self, seconds: float = 0) -> None:
        if seconds == _STOCK_SECONDS:
            seconds = max(opts.get().leaf_interval, _starting.throttle_delay())
            if activity.load() >= 0.5 or _starting.is_at_a_parent():
                seconds = max(seconds, _STOCK_SECONDS)
        self._module.sleep(seconds)


def patches() -> list[patch.Installable]:
    name = compat.sleep_module()
    patch.require(stack, name)
    paced = _Paced(importlib.import_module(name))
    return [
        patch.SetAttribute(stack, name, paced),
        *patch.declared_in(activity),
        *patch.declared_in(cleanup_races),
    ]


@patch.around(stack.Stack, '_converge_create_or_update')
def _start(proceed: patch.Proceed, home: Any) -> Any:
    _starting.cpu_seconds = time.process_time()
    with action_context.replaced(_starting, stack=home, parents=None):
        return proceed()


@patch.around(worker_client.WorkerClient, 'check_resource')
def _send(
    proceed: patch.Proceed, client: Any, ctxt: Any, resource_id: Any
) -> Any:
    _starting.leaf = str(resource_id)
    with _lock:
        _projects[ctxt.project_id] = True
    return proceed()
