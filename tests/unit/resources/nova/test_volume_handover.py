"""What release 1.1.0 has left half done is finished, or undone."""

import json

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import watched

HANDOVER, SPARING = 'heat_fixes_handover_1', 'heat_fixes_sparing'
BOOT = 'nova POST .*/servers$'
FLAG = 'delete_on_termination'


def resources(user_data='a'):
    mapping = {'volume_id': t.ref('disk'), 'boot_index': -1, FLAG: True}
    server = t.server(block_device_mapping_v2=[mapping], user_data=user_data)
    return {'disk': t.volume(), 'server': server}


class VolumeCase(watched.WatchedCase):
    def setUp(self):
        super().setUp()
        self.stack = self.create(resources())
        self.clock.sleep(10)
        self.old, self.disk = self.stack['server'], self.stack['disk']

    def mapping(self, server_id):
        path = f'/servers/{server_id}/os-volume_attachments/{self.disk}'
        return self.me.api.get('nova', path)

    def ends_with_its_disk(self, status):
        self.ends(self.stack, status)
        self.clock.sleep(10)
        (server,) = self.cloud.nova.find('server')
        self.assertEqual({server['id']}, self.me.servers_of(self.disk))
        self.assertTrue(self.mapping(server['id'])[FLAG])
        self.assertNotIn('heat_fixes', str(self.stack.data('server')))
        return server['id']


class VolumeThatRelease110Detached(VolumeCase):
    """The old server's data volume has been detached for a new server."""

    def setUp(self):
        super().setUp()
        record = {'ports': {}, 'volumes': {self.disk: self.mapping(self.old)}}
        self.stack.remember('server', HANDOVER, json.dumps(record))
        self.me.detach(self.old, self.disk)
        self.clock.sleep(10)
        del self.cloud.nova.mappings[self.old, self.disk]

    def test_going_back_attaches_the_volume_to_the_old_server(self):
        self.stack.update(resources())
        self.assertEqual(self.old, self.ends_with_its_disk('COMPLETE'))

    def test_going_on_attaches_the_volume_to_the_new_server(self):
        self.stack.update(resources('b'))
        self.assertNotEqual(self.old, self.ends_with_its_disk('COMPLETE'))

    def test_a_rollback_does_not_delete_the_volume_with_the_new_server(self):
        boots = len(self.me.calls(BOOT))
        self.stack.update(resources('b'))
        self.until_called(BOOT, boots + 1)
        self.stack.cancel()
        self.assertEqual(self.old, self.ends_with_its_disk('COMPLETE'))

    def test_going_back_keeps_the_volume_if_the_old_server_has_gone(self):
        self.me.delete_server(self.old)
        self.cloud.nova.boots_end_in = 'BUILD'
        self.fails(self.stack.update(resources('b'), timeout_mins=1))
        self.cloud.nova.boots_end_in = 'ACTIVE'
        self.stack.update(resources())
        self.ends_with_its_disk('COMPLETE')


class DeleteOnTerminationThatRelease110Deferred(VolumeCase):
    """The server has booted without its delete_on_termination."""

    def setUp(self):
        super().setUp()
        self.stack.remember('server', SPARING, 'true')
        self.cloud.nova.mappings[self.old, self.disk][FLAG] = False

    def test_the_next_update_sets_the_flag_in_spite_of_a_409(self):
        self.fault('nova PUT', proxy.own_error(409, 'busy'))
        self.stack.update(resources())
        self.ends_with_its_disk('UPDATE_COMPLETE')

    def test_the_delete_sets_the_flag_so_nova_deletes_the_volume(self):
        self.deletes_cleanly(self.stack)
        self.assertEqual([], self.me.calls('cinder DELETE .*/volumes/[^/]+$'))

    def test_the_volume_is_recorded_if_nova_keeps_refusing_the_flag(self):
        self.fault('nova PUT', proxy.refusal(403), 999)
        self.completes(self.stack.delete())
        self.assertIn(self.disk, self.stack.events('Left behind')[0])


class AddressThatRelease110Took(watched.WatchedCase):
    def test_the_address_comes_back_beside_a_slaac_address(self):
        network = {'subnet': 'shared', 'fixed_ip': '192.0.2.77'}
        template = {'server': t.server(networks=[network])}
        stack = self.create(template)
        (port,) = self.cloud.neutron.find('port')
        slaac = self.cloud.neutron.add('subnet', ipv6_address_mode='slaac')
        automatic = {'subnet_id': slaac['id'], 'ip_address': '2001:db8::9'}
        fields = {'fixed_ips': [*port['fixed_ips'], automatic]}
        saved = {port['id']: {'fields': fields, 'floating': {}}}
        record = json.dumps({'ports': saved, 'volumes': {}})
        stack.remember('server', HANDOVER, record)
        port.update(fixed_ips=[automatic], device_id='')
        self.patchobject(self.cloud.nova, 'showing_server', return_value={})
        self.completes(stack.update(template))
        self.assertEqual(stack['server'], port['device_id'])
        self.assertEqual(
            [fields['fixed_ips'][0], {'subnet_id': slaac['id']}],
            port['fixed_ips'],
        )
