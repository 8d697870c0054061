"""A cancel or the stack's timeout ends the plugin's retries."""

import contextlib
from unittest import mock

from heat.engine import scheduler
from heat.engine import stack as stacks

from heat_fixes import clock, waits
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.cases import EngineCase

DOWN = proxy.page(503)


class CancelOfALegacyStack(EngineCase):
    def test_a_cancel_ends_a_retry_and_reaches_heat_as_forced_cancel(self):
        def retrying():
            with contextlib.suppress(Exception):
                waits.sleep(0.01)
            yield

        cancel = mock.Mock(side_effect=stacks.ForcedCancel)
        task = scheduler.TaskRunner(retrying).as_task(progress_callback=cancel)
        self.assertRaises(stacks.ForcedCancel, next, task)


class StackTimeoutDuringRetries(case.StackCase):
    scenarios = [
        ('convergence', {'convergence': True}),
        ('legacy', {'convergence': False}),
    ]

    def test_the_stacks_timeout_ends_the_retries_of_a_request(self):
        self.fault('cinder GET .*/volumes/', DOWN, case.ALWAYS)
        began = self.clock.now
        stack = self.start({'volume': t.volume()}, timeout_mins=1)
        self.assertRegex(self.fails(stack).reason, '[Tt]imed out')
        self.assertAlmostEqual(60, self.clock.now - began, delta=5)


class InterruptibleSleep(EngineCase):
    def setUp(self):
        super().setUp()
        self.time = self.patchobject(clock, 'time')

    def retrying(self):
        waits.sleep(3)
        yield

    def test_a_sleep_that_no_one_cancels_runs_its_full_length(self):
        list(scheduler.TaskRunner(self.retrying).as_task())
        self.assertEqual(3, self.time.sleep.call_count)

    def test_a_cancel_passes_the_except_clauses_around_an_inner_task(self):
        def outer():
            with contextlib.suppress(Exception):
                yield from scheduler.TaskRunner(self.retrying).as_task()

        cancel = mock.Mock(side_effect=[None, stacks.ForcedCancel])
        task = scheduler.TaskRunner(outer).as_task(progress_callback=cancel)
        self.assertRaises(stacks.ForcedCancel, next, task)
        self.assertEqual(2, self.time.sleep.call_count)
