"""Exactly one detach reaches Nova, whatever happens around it."""

import json
import time

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.cloud.tenant import DETACH
from tests.functional import base


class OneDetach(base.Scenario):
    def test_a_detach_whose_reply_is_lost_is_sent_once(self):
        stack = self.create(t.attached())
        self.me.steer(stack['server'], detach_seconds=3)
        self.fault(DETACH, proxy.LOST_REPLY)
        self.deletes_cleanly(stack)
        self.assertEqual([202], self.me.detaches())

    def test_a_multiattach_volume_is_detached_once_from_each_server(self):
        stack = self.create(
            {
                'volume': t.volume(volume_type='multiattach'),
                'a': t.server(),
                'b': t.server(),
                'to_a': t.attachment('a'),
                'to_b': t.attachment('b'),
            }
        )
        servers = {stack['a'], stack['b']}
        self.assertEqual(servers, self.me.servers_of(stack['volume']))
        for server in servers:
            self.me.steer(server, detach_seconds=3)
        self.deletes_cleanly(stack)
        self.assertEqual(2, self.me.detaches().count(202))

    @base.alone
    def test_one_detach_is_sent_though_nova_and_cinder_restart(self):
        stack = self.create(t.attached())
        for name in ('nova', 'cinder'):
            self.cloud.services[name].kill()
        stack.delete()
        time.sleep(3)
        for name in ('nova', 'cinder'):
            self.cloud.services[name].start(self.cloud.ports[name])
        for name in ('nova', 'cinder'):
            self.cloud.wait_for(name)
        self.completes(stack)
        self.leaves()
        self.assertEqual([202], self.me.detaches())


class StubbornGuest(base.Scenario):
    def test_a_detach_that_the_guest_refuses_once_is_sent_again(self):
        stack = self.create(t.attached())
        self.me.steer(stack['server'], detach_seconds=2, detach_refusals=1)
        self.deletes_cleanly(stack)
        self.assertEqual([202, 202], self.me.detaches())


class ServerStates(base.Scenario):
    def setUp(self):
        super().setUp()
        self.stack = self.create(t.attached())
        self.server, self.volume = self.stack['server'], self.stack['volume']

    @base.extra
    def test_a_volume_is_detached_once_from_a_shelved_server(self):
        self.me.act(self.server, 'shelve', 'SHELVED_OFFLOADED')
        self.deletes_cleanly(self.stack)
        self.assertEqual([202], self.me.detaches())

    def test_no_detach_is_sent_to_a_deleted_server(self):
        self.me.delete_server(self.server)
        self.deletes_cleanly(self.stack)
        self.assertEqual([], self.me.detaches())

    @base.slow
    @base.extra
    def test_a_detach_reports_a_locked_server_once_and_awaits_it(self):
        self.me.act(self.server, 'lock', 'ACTIVE')
        self.stack.delete()
        wait_for(lambda: self.stack.events('is locked'), 'an event', every=3)
        self.me.act(self.server, 'unlock', 'ACTIVE')
        self.completes(self.stack)
        self.leaves()
        self.assertEqual(1, len(self.stack.events('is locked')))
        self.assertLess(len(self.me.detaches()), 8)

    @base.extra
    def test_an_attachment_that_only_cinder_has_is_removed(self):
        self.me.delete_server(self.server)
        self.me.wait_for_volume(self.volume, 'available')
        orphan = {
            'volume_uuid': self.volume,
            'instance_uuid': self.server,
            'connector': {'host': 'rig', 'initiator': 'none'},
        }
        made = self.me.api.post('cinder', '/attachments', attachment=orphan)
        action = f'/attachments/{made["id"]}/action'
        self.me.api.post('cinder', action, **{'os-complete': None})
        self.deletes_cleanly(self.stack)

    @base.slow
    @base.extra
    def test_an_attachment_that_only_nova_has_fails_the_detach(self):
        action = f'/volumes/{self.volume}/action'
        reset = {'status': 'available', 'attach_status': 'detached'}
        self.cloud.admin.post('cinder', action, **{'os-reset_status': reset})
        self.me.api.delete('cinder', f'/volumes/{self.volume}')
        kept = self.stack.update({'server': t.server()})
        self.fails(kept, self.server, 'Nova still lists')

    @base.extra
    def test_the_detach_of_a_root_device_fails_and_changes_nothing(self):
        root = self.me.new_volume(
            imageRef=self.me.server(self.server)['image']['id']
        )
        mapping = [{'volume_id': root, 'boot_index': 0}]
        booted = t.server(block_device_mapping_v2=mapping)
        del booted['properties']['image']
        server = self.create({'server': booted})['server']
        # Nova cannot attach a root device, so the stack adopts one.
        self.use({'DEFAULT.enable_stack_adopt': True})
        adopted = {
            'type': 'OS::Cinder::VolumeAttachment',
            'resource_id': root,
            'action': 'CREATE',
            'status': 'COMPLETE',
        }
        resources = {'root': t.attachment(server, root)}
        data = {
            'resources': {'root': adopted},
            'template': t.template(resources),
        }
        stack = self.start(resources, adopt_stack_data=json.dumps(data))
        self.ends(stack, 'ADOPT_COMPLETE')
        self.fails(stack.delete(), root, server, 'root device', seconds=60)
        self.assertEqual({server}, self.me.servers_of(root))
