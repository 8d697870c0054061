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
from heat.common import exception
from heat.engine import check_resource, stack
from heat.engine.resources import stack_resource
from heat.rpc import worker_client
from oslo_db import exception as db_errors

from heat_fixes import action_context, clock, compat, opts
from heat_fixes.engine import activity, db, patch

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
                if hasattr(each, 'nested')
                or each.default_client_name == 'heat'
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


def patches() -> list[Any]:
    name = compat.sleep_module()
    patch.require(stack, name)
    paced = _Paced(importlib.import_module(name))
    return [
        patch.SetAttribute(stack, name, paced),
        *patch.declared_in(activity),
    ]


@patch.around(stack.Stack, '_converge_create_or_update')
def _start(proceed: patch.Proceed, home: Any) -> Any:
    _starting.cpu_seconds = time.process_time()
    with action_context.replaced(_starting, stack=home, parents=None):
        return proceed()


@patch.around(check_resource.CheckResource, '_do_check_resource')
def _check(
    proceed: patch.Proceed, checker: Any, is_update: bool, rsrc: Any
) -> Any:
    """A cleanup is done if another has removed the resource's row meanwhile.

    Heat 18 to 27 fail the stack instead. A rollback's cleanup races with that
    of the traversal before, and more closely at this pace.
    """
    try:
        return proceed()
    except exception.NotFound:
        if is_update or db.owner_of(rsrc.id):
            raise
        return True, False, None  # which is also true, for Heat before 26


@patch.around(stack_resource.StackResource, 'handle_preempt')
def _preempt(proceed: patch.Proceed, rsrc: Any) -> None:
    """A nested stack that has just been deleted has no update to cancel.

    Heat 18 to 27 fail the parent if it is checked twice at that moment.
    """
    with rsrc.rpc_client().ignore_error_by_name('EntityNotFound'):
        proceed()


@patch.around(worker_client.WorkerClient, 'check_resource')
def _send(
    proceed: patch.Proceed, client: Any, ctxt: Any, resource_id: Any
) -> Any:
    _starting.leaf = str(resource_id)
    with _lock:
        _projects[ctxt.project_id] = True
    return proceed()
