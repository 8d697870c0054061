"""Guard: starts a stack's first resources sooner while the engine has room.

Heat 18 to 27 sleep for a second after starting each leaf of the graph, to
spare the database and the services a stampede.
"""

from __future__ import annotations

import importlib
from typing import Any

from heat.engine import stack

from heat_fixes import compat, opts
from heat_fixes.engine.support import activity, seam

_STOCK_SECONDS = 1


class _Paced:
    """Stands in for the module whose ``sleep`` heat.engine.stack calls."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)

    def sleep(self, seconds: float = 0) -> None:
        if seconds == _STOCK_SECONDS:
            seconds = opts.get().leaf_interval
            if activity.load() >= 0.5:
                seconds = max(seconds, _STOCK_SECONDS)
        self._module.sleep(seconds)


def seams() -> list[Any]:
    name = compat.sleep_module()
    seam.require(stack, name)
    paced = _Paced(importlib.import_module(name))
    return [seam.Replacement(stack, name, paced), *activity.seams()]
