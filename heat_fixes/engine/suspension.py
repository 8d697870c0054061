"""Guard: a stack that was checked while suspended can be resumed.

Heat 18 to 27 resume only a resource whose last action was the suspend.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from heat.engine import resource

from heat_fixes.engine.support import seam
from heat_fixes.resources import stored

_Task = Generator[Any, None, None]


def seams() -> list[seam.Seam]:
    return [
        seam.Seam(resource.Resource, 'check', _check),
        seam.Seam(resource.Resource, 'resume', _resume),
    ]


def _check(original: Any, rsrc: Any) -> Any:
    if rsrc.action == rsrc.SUSPEND:
        rsrc.data_set(stored.SUSPENDED, 'true')
    elif rsrc.action != rsrc.CHECK and stored.SUSPENDED in rsrc.data():
        rsrc.data_delete(stored.SUSPENDED)
    return original(rsrc)


def _resume(original: Any, rsrc: Any) -> Any:
    if rsrc.action == rsrc.CHECK and stored.SUSPENDED in rsrc.data():
        rsrc.action, rsrc.status = rsrc.SUSPEND, rsrc.COMPLETE
    return original(rsrc)
