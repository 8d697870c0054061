"""A volume that is detached for an update is attached again."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.unit.resources.cinder.volume_cases import VolumeCase

ACTION = 'cinder POST .*/action'


class UpdatesOfAnAttachedVolume(VolumeCase):
    def attached(self, servers=1):
        self.usual = {'volume_type': 'multiattach'}
        stack = self.create({'volume': t.volume(**self.usual)})
        self.servers = {self.me.new_server() for _ in range(servers)}
        for server in self.servers:
            self.me.attach(server, stack['volume'])
            self.clock.sleep(3)
        return stack

    def update(self, stack, **changes):
        stack.update({'volume': t.volume(**self.usual | changes)}).wait()
        self.assertEqual(self.servers, self.me.servers_of(stack['volume']))
        return self.only_volume(stack)

    def test_every_change_is_made_and_every_server_gets_the_volume_back(self):
        stack = self.attached(2)
        volume = self.update(stack, size=2, read_only=True)
        self.completes(stack)
        self.assertEqual(2, volume['size'])
        self.assertEqual('True', volume['metadata']['readonly'])

    def test_a_restore_gives_the_volume_back_to_its_server(self):
        stack, backup = self.attached(), self.backup()
        volume = self.update(stack, backup_id=backup)
        self.completes(stack)
        self.assertEqual(backup, volume['metadata']['src_backup_id'])

    def test_a_refused_resize_gives_the_volume_back_to_its_server(self):
        stack = self.attached()
        self.assertEqual(1, self.update(stack, size=1001)['size'])
        self.fails(stack, 'Quota')

    def test_a_resize_is_repeated_only_if_it_did_not_arrive(self):
        stack = self.attached(0)
        self.fault(ACTION, proxy.RESET)
        self.fault(ACTION, proxy.LOST_REPLY)
        self.assertEqual(2, self.update(stack, size=2)['size'])
        self.completes(stack)
        self.assertEqual(2, len(self.me.calls(ACTION)))
