"""A volume is detached once, whatever becomes of the requests."""

from heat.common import exception

from heat_fixes import errors
from heat_fixes.clients import volumes
from heat_fixes.resources.cinder import detach
from tests.model import VOLUME, Model
from tests.unit.resources.cinder.volume_cases import ReconcilerCase


class DetachOnTheModel(ReconcilerCase):
    def test_nothing_is_sent_for_a_volume_that_is_going_or_gone(self):
        for self.cloud.status in (volumes.GONE, 'deleting', 'available'):
            self.assertTrue(self.detach())
        self.assertEqual([], self.cloud.detaches)

    def test_each_passing_fault_costs_one_real_detach(self):
        for fault in ('lost request', 'lost reply', 'conflict', 'invalid'):
            self.cloud = Model()
            self.attached()
            self.cloud.faults = [fault]
            self.assertTrue(self.detach())
            self.assertEqual([False], self.cloud.detaches, fault)

    def test_a_volume_in_error_fails_without_a_detach(self):
        self.attached()
        self.cloud.status = 'error'
        with self.assertRaisesRegex(
            exception.ResourceUnknownStatus, 'detachment failed.*error'
        ):
            self.detach()
        self.assertEqual([], self.cloud.detaches)

    def test_a_lasting_refusal_is_not_blamed_on_a_root_device(self):
        self.attached()
        self.cloud.faults = ['invalid'] * 99
        with self.assertRaisesRegex(errors.Blocked, r'see "open.*: invalid'):
            self.detach()

    def test_an_attach_in_progress_is_awaited_and_then_detached(self):
        self.cloud.attach('a', VOLUME, None)
        self.assertTrue(self.detach())
        self.assertEqual('available', self.cloud.status)

    def test_a_reservation_that_nova_has_forgotten_is_removed(self):
        self.cloud.in_cinder['a'] = self.cloud.status = 'reserved'
        self.assertTrue(self.detach())
        self.assertEqual('available', self.cloud.status)

    def test_a_servers_task_state_is_awaited_with_few_detaches(self):
        self.attached()
        self.cloud.servers['a'] = volumes.Server('active', 'resize_prep')
        self.assertFalse(self.detach(seconds=600))
        self.assertLess(len(self.cloud.detaches), 25)

    def test_a_slow_service_is_asked_less_often(self):
        def slowly(volume_id):
            looks.append(self.cloud.clock)
            self.cloud.clock += 3
            return volumes.Volume('detaching', {'a': volumes.Attachment()})

        self.attached()
        looks, self.cloud.volume = [], slowly
        self.detach(seconds=21)
        self.assertEqual([1000, 1007, 1014, 1023, 1032], looks)

    def test_a_server_that_is_in_error_for_a_moment_is_awaited(self):
        self.attached()
        self.cloud.servers['a'] = volumes.Server('error')
        reconciler = detach.Detach(self.cloud, 'a', VOLUME)
        self.assertFalse(self.drive(reconciler, 15))
        self.cloud.servers.clear()
        self.assertTrue(self.drive(reconciler))

    def test_a_detach_hidden_by_another_servers_delete_is_not_resent(self):
        self.cloud = Model(multiattach=True)
        for server in 'ab':
            self.cloud.attach(server, VOLUME, None)
            self.cloud.finish()
        self.cloud.detach('a', VOLUME)
        self.cloud.delete_server('b')
        self.assertTrue(self.detach())
        self.assertEqual([False], self.cloud.detaches)

    def test_a_detach_that_nova_leaves_unfinished_fails_and_says_so(self):
        self.attached()
        reconciler = detach.Detach(self.cloud, 'a', VOLUME)
        reconciler.poll()
        self.cloud.results[self.cloud.jobs.popitem()[0]] = 'Error'
        with self.assertRaisesRegex(errors.Blocked, 'left the volume detach'):
            self.drive(reconciler)

    def test_lost_detach_requests_are_resent_ever_more_rarely(self):
        self.attached()
        self.cloud.faults = ['lost request'] * 999
        self.assertFalse(self.detach(seconds=600))
        self.assertEqual(6, 999 - len(self.cloud.faults))

    def test_an_old_lost_reply_does_not_count_against_a_new_one(self):
        self.attached()
        self.cloud.faults = ['lost request', *['conflict'] * 40, 'lost reply']
        self.assertTrue(self.detach(seconds=600))

    def orphan(self, state):
        self.attached()
        self.cloud.in_nova.clear()
        self.cloud.servers['a'] = volumes.Server(state)

    def test_an_attachment_stays_unless_nova_proves_its_server_gone(self):
        for state in (volumes.GONE, volumes.UNREADABLE):
            self.cloud = Model()
            self.orphan(state)
            self.assertRaisesRegex(errors.Blocked, 'not visible', self.detach)
            self.assertEqual({'a': 'attached'}, self.cloud.in_cinder)

    def test_the_attachment_of_a_deleted_server_is_removed(self):
        self.orphan(volumes.GONE)
        self.cloud.deleted.add('a')
        self.assertTrue(self.detach())
        self.assertEqual({}, self.cloud.in_cinder)
