"""Waits that give way to a cancel, and that free the engine's worker."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any

from heat_fixes import action_context, clock, errors


@contextlib.contextmanager
def awaiting_reply(reason: str) -> Iterator[None]:
    """Treat a block that lasts as a ``sleep``, and show its reason.

    The thread is blocked in a read, so a timer does both for it.
    """
    scope, room = (
        action_context.current(),
        action_context._state.release_worker,
    )
    with contextlib.ExitStack() as waiting:

        def step_aside() -> None:
            with contextlib.suppress(errors.ServiceUnreachable):  # it is full
                waiting.enter_context(room())
            scope.report_wait(reason, action_context.QUIET_SECONDS)

        timer = threading.Timer(action_context.QUIET_SECONDS, step_aside)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def around_steps(
    task: Generator[Any, None, None],
    scope: Callable[[], contextlib.AbstractContextManager[None]],
) -> Generator[Any, None, None]:
    """Run each step of one of Heat's tasks in a scope.

    A legacy stack steps all its resources in turn on one thread, so a scope
    around the whole task would leak into the others.
    """
    thrown = None
    with contextlib.suppress(StopIteration):
        while True:
            with scope():
                pause = task.throw(thrown) if thrown else next(task)
            try:
                thrown = None
                yield pause
            except BaseException as error:  # a timeout, a cancel or a close
                thrown = error


def pause(seconds: float) -> Generator[Any, None, None]:
    """``sleep`` for one of Heat's tasks, which must not block."""
    until = clock.now() + seconds
    while clock.now() < until:
        yield


def sleep(seconds: float) -> None:
    with action_context._state.release_worker():
        while seconds > 0:
            clock.sleep(min(seconds, 1))
            seconds -= 1
            try:
                for check in action_context._state.interrupts:
                    check()
            except BaseException:
                action_context.current().interruptions += 1
                raise


Task = Generator[Any, None, None]  # what Heat's scheduler steps
