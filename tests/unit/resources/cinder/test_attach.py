"""An attach waits for what can end by itself, and fails on the rest."""

from unittest import mock

from heat_fixes import errors
from heat_fixes.clients import volumes
from heat_fixes.resources.cinder import attach
from tests.model import VOLUME
from tests.unit.resources.cinder.volume_cases import ReconcilerCase


class AttachOnTheModel(ReconcilerCase):
    def test_an_attach_waits_while_another_server_detaches(self):
        self.cloud.attach('b', VOLUME, None)
        self.cloud.finish()
        self.cloud.detach('b', VOLUME)
        self.assertTrue(self.attach())
        self.assertEqual({'a': 'attached'}, self.cloud.in_cinder)

    def test_an_attach_fails_if_another_server_has_reserved_the_volume(self):
        self.cloud.in_cinder['b'] = self.cloud.status = 'reserved'
        with self.assertRaisesRegex(errors.Blocked, 'held by server b'):
            self.attach()

    def test_a_long_queue_in_nova_costs_few_extra_requests(self):
        self.cloud = mock.Mock(wraps=self.cloud, clock=0)
        self.cloud.now = lambda: self.cloud.clock
        self.cloud.advance = lambda: None
        self.assertFalse(self.attach(seconds=60))
        self.assertEqual(1, self.cloud.server.call_count)
        self.assertEqual(1, self.cloud.reservations.call_count)

    def test_a_conflict_that_nothing_explains_fails_the_attach(self):
        self.cloud.faults = ['conflict'] * 99
        self.assertRaises(errors.Blocked, self.attach, seconds=130)

    def test_an_attach_waits_for_a_server_that_is_being_resized(self):
        self.cloud.servers['a'] = volumes.Server('active', 'resize_prep')
        reconciler = attach.Attach(self.cloud, 'a', VOLUME, None)
        self.assertFalse(self.drive(reconciler, 100))
        self.cloud.servers.clear()
        self.assertTrue(self.drive(reconciler))
