"""Guard: lets a cancel or a timeout end a call that is being retried.

Heat 18 to 27 check for either only between the steps of a task, and a call
that is retried through an outage can make one step last for minutes.
"""

from __future__ import annotations

from collections.abc import Callable

from heat.engine.scheduler import TaskRunner

from heat_fixes import action_context, waits
from heat_fixes.engine import patch
from heat_fixes.waits import Task


class _Cancelled(BaseException):
    """Carries a cancel past the handlers that would take it for a failure."""

    def __init__(self, cancel: Exception, runner: TaskRunner) -> None:
        super().__init__(str(cancel))
        self.cancel = cancel
        self.runner = runner  # whose task is cancelled, since tasks can nest


def patches() -> list[patch.Installable]:
    """Check that Heat has what the guard reads. There are no more patches."""
    patch.require(TaskRunner(lambda: None), '_timeout')
    return []


@patch.around(TaskRunner, 'as_task')
def _run_interruptibly(
    proceed: patch.Proceed,
    runner: TaskRunner,
    progress_callback: Callable[[], None] | None,
) -> Task:
    """Run a task so that the plugin's sleeps check for a timeout or a cancel.

    Heat's ``progress_callback`` raises if the operation has been cancelled.
    """

    def check() -> None:
        if runner._timeout is not None and runner._timeout.expired():
            raise runner._timeout
        try:
            if progress_callback is not None:
                progress_callback()
        except Exception as cancel:
            # This is a legacy stack's cancel. A convergence stack's cancel is
            # a BaseException already.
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
