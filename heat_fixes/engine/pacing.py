"""Guard: starts a stack's first resources sooner while the engine has room.

Heat 18 to 27 sleep for a second after starting each leaf of the graph, to
spare the database and the services a stampede
(https://bugs.launchpad.net/bugs/1566845).
"""

from __future__ import annotations

import importlib
import threading
from typing import Any

from heat.engine import stack
from heat.rpc import worker_client

from heat_fixes import compat, opts
from heat_fixes.engine.support import activity, records, seam

_STOCK_SECONDS = 1


class _Starting(threading.local):
    stack: Any = None
    parents: set[str] | None = None
    leaf = ''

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
            self.parents = records.parents(self.stack.id, names)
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
            seconds = opts.get().leaf_interval
            if activity.load() >= 0.5 or _starting.is_at_a_parent():
                seconds = max(seconds, _STOCK_SECONDS)
        self._module.sleep(seconds)


def seams() -> list[Any]:
    name = compat.sleep_module()
    seam.require(stack, name)
    paced = _Paced(importlib.import_module(name))
    return [
        seam.Replacement(stack, name, paced),
        seam.Seam(stack.Stack, '_converge_create_or_update', _start),
        seam.Seam(worker_client.WorkerClient, 'check_resource', _send),
        *activity.seams(),
    ]


def _start(original: Any, home: Any, *args: Any, **kwargs: Any) -> Any:
    _starting.stack, _starting.parents = home, None
    try:
        return original(home, *args, **kwargs)
    finally:
        _starting.stack = None


def _send(
    original: Any,
    client: Any,
    ctxt: Any,
    resource_id: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    _starting.leaf = str(resource_id)
    return original(client, ctxt, resource_id, *args, **kwargs)
