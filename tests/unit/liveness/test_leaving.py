"""The work of an engine that was told to stop, in another container."""

from heat_fixes import errors
from heat_fixes.engine.resume import takeover
from heat_fixes.liveness import exit_locks, leaving
from tests.cloud import templates as t
from tests.fake import watched


class AnEngineThatStops(watched.WatchedCase):
    def setUp(self):
        super().setUp()
        exit_locks.has_exited.side_effect = lambda engine_id: False
        self.stopping = self.engine.service.engine_id
        self.die_in('cinder POST')
        self.stack = self.start({'volume': t.volume()})
        self.until_called('cinder POST')

    def is_left_alone_for(self, seconds):
        self.patrol(self.stack, seconds)
        self.assertEqual('CREATE_IN_PROGRESS', self.stack.status())
        self.assertEqual([], self.stack.events('Resumed'))

    def test_its_work_is_resumed_within_30_seconds_of_its_last_beat(self):
        leaving.beat(self.stopping)
        self.patrol(self.stack, 30)
        self.assertEqual(1, len(self.stack.events('Resumed')))
        self.completes(self.stack)
        self.assertEqual(1, self.holdings()['volumes'])

    def test_it_keeps_its_work_for_as_long_as_it_beats(self):
        for second in range(120):
            self.clock.after(second, leaving.beat, self.stopping)
        self.is_left_alone_for(110)

    def test_an_engine_that_was_not_told_to_stop_gets_the_usual_time(self):
        leaving.beat(self.engine.service.engine_id)
        self.is_left_alone_for(110)

    def test_work_that_may_not_be_resumed_fails_after_the_usual_time(self):
        refusal = errors.Blocked('its user is disabled')
        self.patchobject(takeover, 'attempt', side_effect=refusal)
        leaving.beat(self.stopping)
        self.is_left_alone_for(150)
        self.fails(self.stack, 'its user is disabled')
