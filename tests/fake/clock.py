"""Simulated time, and threads that take turns by it.

Only one thread runs at a time, until it sleeps, so a run is repeatable.
"""

import functools
import heapq
import itertools
import threading
import time

from oslo_log import log as logging

LOG = logging.getLogger(__name__)


class Stopped(BaseException):
    """Unwinds a task that is still asleep when its test ends."""


class Clock:
    """Stands in for the ``time`` module."""

    def __init__(self, began=None):
        self.now = 1000.0
        self._epoch = (began or time.time()) - self.now
        self.tasks = []  # those that have not ended
        self.running = None  # None is the test's own thread
        self._due = []
        self._until = 0  # when the test's own thread is to wake
        self._order = itertools.count()

    def monotonic(self):
        return self.now

    def time(self):
        return self._epoch + self.now

    def after(self, seconds, function, *args):
        entry = self.now + seconds, next(self._order), function, args
        heapq.heappush(self._due, entry)

    def sleep(self, seconds=0):
        until = self.now + seconds
        if self.running:
            is_next = not self._due or until < self._due[0][0]
            if is_next and until <= self._until:  # so spare two switches
                self.now = until
            else:
                self.after(seconds, self.running.resume)
                self.running.pause()
            return
        self._until = until
        while self._due and self._due[0][0] <= until:
            self.now, _, function, args = heapq.heappop(self._due)
            function(*args)
        self.now, self._until = max(self.now, until), 0

    def stop(self):
        while self.tasks:
            self.tasks[0].stop()
        self._due.clear()


class Timer:
    """Stands in for ``threading.Timer``."""

    def __init__(self, clock, seconds, function):
        self._function = function
        self.start = lambda: clock.after(seconds, lambda: self._function())

    def cancel(self):
        self._function = lambda: None

    join = cancel


class Task:
    """A thread that runs from ``resume`` until it sleeps or ends."""

    def __init__(self, clock, function):
        self.frozen = False  # it is never to run again
        self._clock = clock
        self._stopping = False
        self._links = []
        self._go, self._paused = threading.Lock(), threading.Lock()
        self._go.acquire()
        self._paused.acquire()
        clock.tasks.append(self)
        threading.Thread(
            target=self._run, args=[function], daemon=True
        ).start()

    def _run(self, function):
        try:
            self._await_turn()
            function()
            for link, args in self._links:
                link(self, *args)
        except Stopped:
            pass
        finally:
            self._clock.tasks.remove(self)
            self._paused.release()

    def _await_turn(self):
        self._go.acquire()
        if self._stopping:
            raise Stopped

    def resume(self):
        if self in self._clock.tasks and not self.frozen:
            outer, self._clock.running = self._clock.running, self
            self._go.release()
            self._paused.acquire()
            self._clock.running = outer

    def pause(self):
        self._paused.release()
        self._await_turn()

    def stop(self):
        self._stopping, self.frozen = True, False
        self.resume()

    def link(self, function, *args):
        """Call a function at the end, as Heat's own threads do."""
        if self in self._clock.tasks:
            self._links.append((function, args))
        else:
            function(self, *args)


class LoggedTask(Task):
    """A task whose errors are only logged, as in Heat's own threads."""

    def __init__(self, clock, function):
        super().__init__(clock, functools.partial(_call_logged, function))

    def link(self, function, *args):
        super().link(functools.partial(_call_logged, function), *args)


def _call_logged(function, *args):
    try:
        function(*args)
    except Exception:
        LOG.exception('A task of the engine failed')
