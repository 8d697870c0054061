"""Guard: a call that is being retried gives way to a cancel or a timeout.

Heat looks for either only between the steps of a task.
"""

from __future__ import annotations

from typing import Any

from heat.engine import scheduler

from heat_fixes.clients import operation
from heat_fixes.engine import seam


def seams() -> list[seam.Seam]:
    seam.require(scheduler.TaskRunner(seams), '_timeout')
    return [seam.Seam(scheduler.TaskRunner, '__call__', _run)]


def _run(
    original: Any,
    runner: Any,
    wait_time: float | None = 1,
    timeout: float | None = None,
    progress_callback: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    def check() -> None:
        deadline = runner._timeout
        if deadline is not None and deadline.expired():
            raise deadline
        if progress_callback is not None:
            progress_callback()  # raises on a cancel

    with operation.interruptible(check):
        return original(
            runner, wait_time, timeout, progress_callback, *args, **kwargs
        )
