"""Ways to wait that give way to a cancel and do not hold up other stacks.

An engine process works on a limited number of RPC messages at once, and each
takes a worker slot. A thread that waits for long frees its slot meanwhile.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any

from heat_fixes import action_context, clock, errors

# A coroutine for Heat's scheduler, which runs one step of it each second.
Task = Generator[Any, None, None]


def sleep(seconds: float) -> None:
    """Block the thread for some seconds, and free its worker slot meanwhile.

    Raise within a second if the thread's work is cancelled or times out.
    """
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


def advance(task: Task) -> bool:
    """Run one step of a task, and return whether the task has ended."""
    try:
        next(task)
    except StopIteration:
        return True
    return False


@contextlib.contextmanager
def awaiting_reply(reason: str) -> Iterator[None]:
    """Free the worker slot and report ``reason``, if a block is slow.

    The block is one that waits for a reply. Its thread is blocked in a socket
    read, so a timer does both things, after ``QUIET_SECONDS``.
    """
    context = action_context.current()
    release_worker = action_context.worker_release()
    with contextlib.ExitStack() as waiting:

        def on_long_wait() -> None:
            # release_worker raises if too many threads are waiting. The
            # request has been sent already, so this wait must go on.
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
    A ``with`` around the whole task would therefore also be in force during
    the steps of the other resources.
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
