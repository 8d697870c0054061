"""An action's long waits become events of its resource."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case


class ReportedWaits(case.StackCase):
    def waits(self, seconds):
        self.fault('cinder POST', proxy.slow(seconds))
        return self.create({'volume': t.volume()}).events('to answer')

    def test_a_wait_of_under_30_seconds_gets_no_event(self):
        self.assertEqual([], self.waits(25))

    def test_a_long_wait_gets_one_event_with_the_released_prefix(self):
        (event,) = self.waits(100)
        self.assertRegex(event, '^Waiting: for Cinder')
