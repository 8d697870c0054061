"""A case whose engine can die or pause, and whose watchdog does its rounds."""

from heat.common import context as contexts

from heat_fixes import compat
from heat_fixes.engine import activity
from heat_fixes.engine.hangs import watchdog
from heat_fixes.liveness import exit_locks
from tests import memory
from tests.fake import case, wire


class WatchedCase(case.StackCase):
    def setUp(self):
        super().setUp()
        self.patchobject(watchdog, 'time', new=self.clock)
        self.patchobject(
            exit_locks, 'has_exited', side_effect=self._has_exited
        )
        start = self.engine.start
        self.engine.start = lambda: (start(), self._register())
        self._register()

    def _has_exited(self, engine_id):
        return engine_id != self.engine.service.engine_id

    def _register(self):
        """What a process has in hand goes with it."""
        memory.forget(activity)
        row = dict.fromkeys(('host', 'hostname', 'binary', 'topic'), 'x')
        row.update(engine_id=self.engine.service.engine_id, report_interval=60)
        compat.database('api').service_create(
            contexts.get_admin_context(), row
        )

    def die_in(self, pattern, times=1):
        """The service acts, and the engine never hears."""
        self.fault(pattern, wire.Then(function=self.engine.die), times)

    def die_at(self, owner, name, count=1, after=False):
        """At one of Heat's own steps."""
        original, calls = getattr(owner, name), []

        def step(*args, **kwargs):
            calls.append(args)
            due = len(calls) == count
            if due and not after:
                self.engine.die()
            result = original(*args, **kwargs)
            if due and after:
                self.engine.die()
            return result

        self.patchobject(owner, name, new=step)

    def wake(self):
        """Let the engines that seemed dead go on from where they were."""
        for task in self.clock.tasks:
            if task.frozen:
                task.frozen = False
                self.clock.after(0, task.resume)

    def patrol(self, stack, seconds=900):
        """Let time pass, with the watchdog, until the stack is at rest."""
        until = self.clock.now + seconds
        while stack.wait(5).endswith('IN_PROGRESS') and self.clock.now < until:
            watchdog.scan(self.engine.service)
            self.clock.sleep(5)

    def ends(self, stack, status):
        if not status.endswith('IN_PROGRESS'):
            self.patrol(stack)
        return super().ends(stack, status)
