"""Waits that give way to a cancel, and that free the engine's worker."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any

from heat_fixes import action_context, clock, errors

# A coroutine for Heat's scheduler, which runs one step of it each second.
Task = Generator[Any, None, None]


def sleep(seconds: float) -> None:
    """Block the thread, with its worker slot freed, until time or a cancel."""
    release_worker = action_context.worker_release()
    with release_worker():
        while seconds > 0:
            clock.sleep(min(seconds, 1))
            seconds -= 1
            action_context.check_cancel()


def pause(seconds: float) -> Task:
    """Let time pass inside a task, which must yield instead of blocking."""
    until = clock.now() + seconds
    while clock.now() < until:
        yield


@contextlib.contextmanager
def awaiting_reply(reason: str) -> Iterator[None]:
    """Free the worker slot and show a reason, if a block lasts long.

    The thread is blocked in a read meanwhile, so a timer does both for it.
    """
    context = action_context.current()
    release_worker = action_context.worker_release()
    with contextlib.ExitStack() as waiting:

        def on_long_wait() -> None:
            # The request has been sent, so a refusal must not end the wait.
            with contextlib.suppress(errors.ServiceUnreachable):
                waiting.enter_context(release_worker())
            context.report_wait(reason, action_context.QUIET_SECONDS)

        timer = threading.Timer(action_context.QUIET_SECONDS, on_long_wait)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def around_steps(
    task: Task, manager: Callable[[], contextlib.AbstractContextManager[None]]
) -> Task:
    """Run each step of a task inside a new context manager.

    A legacy stack runs the steps of all its resources in turn on one thread.
    A ``with`` around the whole task would therefore affect the others too.
    """
    thrown = None
    with contextlib.suppress(StopIteration):
        while True:
            with manager():
                delay = task.throw(thrown) if thrown else next(task)
            try:
                thrown = None
                yield delay
            except BaseException as error:  # a timeout, a cancel or a close
                thrown = error
