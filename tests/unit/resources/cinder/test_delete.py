"""A volume is deleted when it is free, or else the obstacle is named."""

import types

from heat.common import exception

from heat_fixes import errors
from heat_fixes.clients import volumes
from heat_fixes.resources.cinder import delete
from tests.cloud import proxy, tenant
from tests.cloud import templates as t
from tests.model import VOLUME
from tests.unit.resources.cinder.volume_cases import ReconcilerCase, VolumeCase


class VolumeDeleteOnTheModel(ReconcilerCase):
    def test_a_volume_in_use_is_kept_and_its_server_is_named(self):
        self.attached()
        with self.assertRaisesRegex(errors.Blocked, 'Volume in use.*server a'):
            self.delete()
        self.assertEqual('in-use', self.cloud.status)

    def test_a_volume_left_detaching_by_a_deleted_server_fails(self):
        self.cloud.in_cinder['a'], self.cloud.status = 'attached', 'detaching'
        self.assertFalse(self.delete())
        self.cloud.servers['a'] = volumes.Server(volumes.GONE)
        self.assertRaisesRegex(errors.Blocked, 'has gone', self.delete)

    def test_a_failed_backup_keeps_the_volume(self):
        def back_up():
            raise exception.Error('Unknown status error')

        self.assertRaises(exception.Error, self.delete, None, back_up)
        self.assertEqual('available', self.cloud.status)

    def test_the_delete_waits_for_the_backup(self):
        self.assertFalse(self.delete(None, lambda: False))
        self.assertEqual('available', self.cloud.status)
        self.assertTrue(self.delete(None, lambda: True))

    def test_a_missing_volume_needs_no_backup(self):
        self.cloud.status = volumes.GONE
        self.assertTrue(self.delete(None, self.fail))

    def test_snapshots_that_are_being_deleted_are_waited_for(self):
        going = types.SimpleNamespace(id='s', status='deleting')
        self.cloud.shown_snapshots = [going]
        reconciler = delete.VolumeDelete(self.cloud, VOLUME)
        self.assertFalse(self.drive(reconciler, 100))
        self.cloud.shown_snapshots = []
        self.assertTrue(self.drive(reconciler))


class VolumeDeletes(VolumeCase):
    def test_a_snapshot_policy_leaves_a_backup_of_the_deleted_volume(self):
        stack = self.create({'volume': t.volume(deletion_policy='Snapshot')})
        self.deletes_cleanly(stack, {'backups': 1})

    def held_by_its_own_server(self, **server):
        slow = t.resource('OS::Neutron::Net', ['server'])
        stack = self.create(
            {'server': t.server(**server), 'volume': t.volume(), 'slow': slow}
        )
        self.outage('neutron DELETE', proxy.page(503), 60)
        self.me.attach(stack['server'], stack['volume'])
        return stack

    def test_a_volume_waits_for_a_server_that_the_stack_will_delete(self):
        self.deletes_cleanly(self.held_by_its_own_server())
        self.assertEqual([], self.me.calls(tenant.DETACH))

    def test_a_volume_on_a_retained_server_fails_and_stays_attached(self):
        stack = self.held_by_its_own_server(deletion_policy='Retain')
        server = stack['server']
        self.fails(stack.delete(), server)
        self.assertEqual({server}, self.me.servers_of(stack['volume']))

    def test_a_volume_on_an_outside_server_fails_and_stays_attached(self):
        stack = self.create({'volume': t.volume()})
        server = self.me.new_server()
        self.me.attach(server, stack['volume'])
        self.fails(stack.delete(), server)
        self.assertEqual({server}, self.me.servers_of(stack['volume']))

    def test_a_snapshot_that_blocks_the_delete_is_named(self):
        stack = self.create({'volume': t.volume()})
        snapshot = self.me.api.post(
            'cinder', '/snapshots', snapshot={'volume_id': stack['volume']}
        )
        self.fails(stack.delete(), snapshot['id'])
        self.only_volume(stack)
