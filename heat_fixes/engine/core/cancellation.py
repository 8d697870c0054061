"""Guard: a call that is being retried gives way to a cancel or a timeout.

Heat 18 to 27 look for either only between the steps of a task.
"""

from collections.abc import Generator
from typing import Any

from heat.engine import scheduler

from heat_fixes import action_context, waits
from heat_fixes.engine import patch


class _Cancelled(BaseException):
    """Carries a cancel past the handlers that would take it for a failure."""

    def __init__(self, cancel: Exception, runner: Any) -> None:
        super().__init__(str(cancel))
        self.cancel, self.runner = cancel, runner


def patches() -> list[patch.Installable]:
    """Check for what the guard calls, and return its other patches."""
    patch.require(scheduler.TaskRunner(lambda: None), '_timeout')
    return []


@patch.around(scheduler.TaskRunner, 'as_task')
def _as_task(
    proceed: patch.Proceed, runner: Any, progress_callback: Any
) -> Generator[Any, None, None]:
    def check() -> None:
        if runner._timeout is not None and runner._timeout.expired():
            raise runner._timeout
        try:
            if progress_callback is not None:
                progress_callback()
        except Exception as cancel:
            # A legacy stack's. Convergence's is a BaseException already.
            raise _Cancelled(cancel, runner) from None

    task = proceed()
    try:
        yield from waits.around_steps(
            task, lambda: action_context.interruptible(check)
        )
    except _Cancelled as carrier:
        if carrier.runner is runner:
            raise carrier.cancel from None
        raise
