"""Which observations of a stack count as a stall."""

import unittest

from heat_fixes.engine.hangs import stalls


class StallDecisions(unittest.TestCase):
    def decide(self, watched=0, quiet=0, **seen):
        observed = stalls.Observed(600, watched, quiet, **seen)
        stall = stalls.decide(observed, interval=60)
        return stall and stall.name

    def test_heats_own_timeout_gets_the_first_chance(self):
        self.assertIsNone(self.decide(619, locked_by_live_engine=True))
        self.assertEqual(
            'TIMED_OUT', self.decide(620, locked_by_live_engine=True)
        )

    def test_a_dead_engines_lock_is_a_stall_at_once(self):
        held = {'locked_by_dead_engine': True, 'locked_by_live_engine': True}
        self.assertEqual('ENGINE_DIED', self.decide(**held))

    def test_a_crash_or_an_overdue_stack_is_a_stall_only_after_silence(self):
        for sign, verdict in (
            ({'engine_ended': True}, 'ENGINE_DIED'),
            ({'overdue': True}, 'TIMED_OUT'),
        ):
            self.assertIsNone(self.decide(quiet=199, **sign))
            self.assertEqual(verdict, self.decide(quiet=200, **sign))
            self.assertIsNone(
                self.decide(quiet=200, locked_by_live_engine=True, **sign)
            )

    def test_silence_alone_is_no_stall(self):
        self.assertIsNone(self.decide(quiet=599))
