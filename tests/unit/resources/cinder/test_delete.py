"""A volume is deleted when it is free, or else the obstacle is named."""

import types

from heat.common import exception

from heat_fixes import errors
from heat_fixes.clients import volumes
from heat_fixes.resources.cinder import delete
from tests.cloud import proxy, tenant
from tests.cloud import templates as t
from tests.model import VOLUME
from tests.unit import examples
from tests.unit.resources.cinder.volume_cases import ReconcilerCase, VolumeCase


class VolumeDeleteOnTheModel(ReconcilerCase):
    def test_a_volume_in_use_is_kept_and_its_server_is_named(self):
        self.attached()
        with self.assertRaisesRegex(errors.Blocked, 'Volume in use.*server a'):
            self.delete()
        self.assertEqual('in-use', self.cloud.status)

    def test_a_volume_left_detaching_by_an_invisible_server_fails(self):
        self.cloud.in_cinder['a'], self.cloud.status = 'attached', 'detaching'
        self.cloud.in_nova.add('a')
        self.assertFalse(self.delete())
        self.cloud.in_nova.clear()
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


class AttachmentsThatOnlyCinderHasOfAVolume(VolumeCase):
    def orphaned(self, server_id=None, status='attached', **resources):
        stack = self.create({'volume': t.volume(), **resources})
        self.state = self.cloud.cinder.states[stack['volume']]
        self.state.orphan(server_id or stack['server'], status)
        return stack

    def deleted_server(self):
        server = self.me.new_server()
        self.me.delete_server(server)
        return server

    def is_kept(self, stack, *naming, api=None):
        self.fails(stack.delete(api), *naming)
        self.assertEqual([], self.me.calls('cinder DELETE .*/attachments'))
        self.only_volume(stack)

    def test_the_attachment_of_a_deleted_server_is_removed(self):
        self.deletes_cleanly(self.orphaned(self.deleted_server()))

    def test_a_reservation_for_the_stacks_own_server_is_removed(self):
        self.deletes_cleanly(
            self.orphaned(status='reserved', server=t.server())
        )

    def test_a_reservation_is_removed_though_its_server_goes_later(self):
        stack = self.create(
            {'server': t.server(), 'volume': t.volume(depends_on=['server'])}
        )
        self.cloud.cinder.states[stack['volume']].orphan(
            stack['server'], 'reserved'
        )
        self.deletes_cleanly(stack)

    def test_a_boot_volume_that_nova_has_not_released_is_deleted(self):
        stack = self.create(examples.booted_with_volume())
        self.cloud.nova.forgets_cinder = True
        self.deletes_cleanly(stack)

    def test_a_volume_left_detaching_by_a_deleted_server_is_deleted(self):
        stack = self.orphaned(self.deleted_server())
        self.state.status = 'detaching'
        self.deletes_cleanly(stack)

    def test_the_attachment_of_a_server_that_is_not_visible_stays(self):
        server = self.me.new_server()
        stack = self.orphaned(server)
        self.cloud.nova.find('server')[0]['project_id'] = 'another'
        for action, *_ in self.cloud.nova.actions:
            action['project_id'] = 'another'
        self.is_kept(stack, server, 'delete attachment')

    def test_the_target_of_a_swap_on_a_server_that_stays_is_kept(self):
        server = self.me.new_server()
        self.is_kept(self.orphaned(server, 'reserved'), server)

    def test_an_administrator_keeps_the_disk_of_what_nova_never_had(self):
        stack = self.orphaned('a-container')
        self.is_kept(stack, 'a-container', api=self.cloud.admin)

    def test_no_attachment_is_removed_while_another_server_has_the_volume(
        self,
    ):
        stack = self.create({'volume': t.volume(volume_type='multiattach')})
        server = self.me.new_server()
        self.me.attach(server, stack['volume'])
        self.cloud.cinder.states[stack['volume']].orphan(self.deleted_server())
        self.is_kept(stack, server)

    def test_a_volume_with_no_attachment_at_all_needs_an_administrator(self):
        stack = self.create({'volume': t.volume()})
        self.cloud.cinder.states[stack['volume']].status = 'reserved'
        self.is_kept(stack, "reset the volume's state")
