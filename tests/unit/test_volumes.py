"""The create, update and delete of a volume."""

from tests.cloud import proxy, tenant
from tests.cloud import templates as t
from tests.fake import case, wire
from tests.unit import test_session

CREATE = 'cinder POST .*/volumes$'
RESTORE = 'cinder POST .*/restore'
ACTION = 'cinder POST .*/action'


class VolumeCase(case.StackCase):
    def only_volume(self, stack):
        (volume,) = self.me.api.get('cinder', '/volumes/detail')
        self.assertEqual(stack['volume'], volume['id'])
        return volume

    def backup(self):
        made = self.cloud.cinder.add
        return made('backup', self.me.id, size=1, status='available')['id']


class Crowds(case.StackCase):
    def create_many(self):
        return self.create({f'v{n}': t.volume() for n in range(12)})

    def test_one_list_answers_many(self):
        self.create_many()
        self.assertLess(len(self.me.calls('cinder GET .*/volumes/')), 30)
        self.assertTrue(self.me.calls('cinder GET .*/detail'))

    def test_a_big_project_is_not_listed_whole(self):
        self.create_many()
        for call in self.me.calls('cinder GET .*/detail'):
            self.assertRegex(call.path, r'limit=\d\d$')

    def test_absence_from_a_list_proves_nothing(self):
        stack = self.create_many()
        empty = proxy.Fault(200, b'{"volumes": []}')
        self.fault('cinder GET .*/detail', empty, case.ALWAYS)
        self.deletes_cleanly(stack)

    def test_nor_does_a_list_that_fails_cost_anything(self):
        self.fault('cinder GET .*/detail', proxy.page(503), case.ALWAYS)
        self.deletes_cleanly(self.create_many())
        self.assertLessEqual(len(self.me.calls('cinder GET .*/detail')), 2)


class Creates(VolumeCase):
    def test_a_lost_reply_is_not_followed_by_a_second_request(self):
        self.fault(CREATE, proxy.LOST_REPLY)
        volume = t.volume(name=' data ', metadata={'a': 'b'})
        stack = self.create({'volume': volume})
        self.assertEqual({'a': 'b'}, self.only_volume(stack)['metadata'])
        self.assertEqual(1, len(self.me.calls(CREATE)))

    def test_a_lost_request_does_not_adopt_a_namesake(self):
        other = self.me.new_volume(name='data')
        self.fault(CREATE, proxy.RESET)
        stack = self.create({'volume': t.volume(name='data')})
        self.assertNotEqual(other, stack['volume'])
        self.deletes_cleanly(stack, {'volumes': 1})

    def test_a_request_that_lands_within_ten_seconds_is_not_repeated(self):
        self.fault(CREATE, proxy.late(9))
        self.only_volume(self.create({'volume': t.volume()}))
        self.assertEqual(1, len(self.me.calls(CREATE)))

    def test_the_twin_from_a_later_one_is_deleted(self):
        self.fault(CREATE, proxy.late(11))
        self.only_volume(self.create({'volume': t.volume()}))
        self.assertEqual(2, len(self.me.calls(CREATE)))

    def test_cinders_own_errors_end_the_attempts(self):
        self.fault(CREATE, proxy.own_error(500, 'broken'), case.ALWAYS)
        began = self.clock.now
        stack = self.fails(self.start({'volume': t.volume()}), '500')
        self.assertLess(self.clock.now - began, 300)
        self.deletes_cleanly(stack)

    def test_after_a_refusal_the_delete_needs_no_cinder(self):
        stack = self.start({'volume': t.volume(size=1001)})
        self.fails(stack, 'Quota')
        calls = self.me.calls('cinder')
        self.deletes_cleanly(stack)
        self.assertEqual(calls, self.me.calls('cinder'))

    def test_nor_if_a_timeout_or_the_delete_ends_the_wait_for_it(self):
        def refuse(call):
            raise test_session.REFUSED

        self.create({'volume': t.volume()})
        self.fault('cinder', refuse, case.ALWAYS)
        stack = self.fails(self.start({'volume': t.volume()}, timeout_mins=2))
        self.completes(stack.delete())
        stack = self.start({'volume': t.volume()})
        self.assertEqual('CREATE_IN_PROGRESS', stack.wait(30))
        self.completes(stack.delete())
        self.assertEqual(1, self.holdings()['volumes'])

    def test_a_refusal_after_a_lost_request_leaves_a_search(self):
        self.fault(CREATE, proxy.late(30))
        self.fault(CREATE, proxy.refusal(403))
        stack = self.fails(self.start({'volume': t.volume()}))
        self.clock.sleep(30)
        self.assertEqual(1, self.holdings()['volumes'])
        self.deletes_cleanly(stack)

    def test_metadata_that_policy_keeps_does_not_fail_the_create(self):
        self.fault('cinder DELETE .*/metadata/', proxy.refusal(403))
        stack = self.create({'volume': t.volume()})
        self.assertEqual('available', self.only_volume(stack)['status'])

    def restored(self):
        volume = t.volume(backup_id=self.backup(), name='data')
        del volume['properties']['size']
        return self.create({'volume': volume})

    def test_a_restore_whose_reply_is_lost(self):
        self.fault(RESTORE, proxy.LOST_REPLY)
        self.assertEqual('data', self.only_volume(self.restored())['name'])
        self.assertEqual(1, len(self.me.calls(RESTORE)))

    def test_a_restore_that_is_slow_to_show_its_backup_is_waited_for(self):
        def dawdle():
            (state,) = self.cloud.cinder.states.values()
            (volume,) = self.cloud.cinder.find('volume')
            self.clock.sleep(3)
            self.clock.after(120, volume.update, dict(volume))
            self.clock.after(120, setattr, state, 'status', 'available')
            volume['metadata'], state.status = {}, 'creating'

        self.fault(RESTORE, wire.Then(function=dawdle, status=504))
        self.only_volume(self.restored())
        self.assertEqual(1, len(self.me.calls(RESTORE)))

    def test_a_restore_that_left_a_blank_volume_is_repeated(self):
        def abandon():
            (state,) = self.cloud.cinder.states.values()
            (volume,) = self.cloud.cinder.find('volume')
            self.clock.sleep(3)
            volume['metadata'] = {}
            self.assertEqual('available', state.status)

        self.fault(RESTORE, wire.Then(function=abandon, status=504))
        volume = self.only_volume(self.restored())
        self.assertIn('src_backup_id', volume['metadata'])


class Updates(VolumeCase):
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

    def test_every_change_is_made_and_every_server_gets_the_disk_back(self):
        stack = self.attached(2)
        volume = self.update(stack, size=2, read_only=True)
        self.completes(stack)
        self.assertEqual(2, volume['size'])
        self.assertEqual('True', volume['metadata']['readonly'])

    def test_a_restore_gives_the_disk_back(self):
        stack, backup = self.attached(), self.backup()
        volume = self.update(stack, backup_id=backup)
        self.completes(stack)
        self.assertEqual(backup, volume['metadata']['src_backup_id'])

    def test_a_refused_resize_gives_the_disk_back(self):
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


class Deletes(VolumeCase):
    def test_the_snapshot_policy_backs_up_first(self):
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

    def test_it_does_not_wait_for_one_that_is_retained(self):
        stack = self.held_by_its_own_server(deletion_policy='Retain')
        server = stack['server']
        self.fails(stack.delete(), server)
        self.assertEqual({server}, self.me.servers_of(stack['volume']))

    def test_a_server_from_outside_keeps_its_disk(self):
        stack = self.create({'volume': t.volume()})
        server = self.me.new_server()
        self.me.attach(server, stack['volume'])
        self.fails(stack.delete(), server)
        self.assertEqual({server}, self.me.servers_of(stack['volume']))

    def test_a_snapshot_is_named(self):
        stack = self.create({'volume': t.volume()})
        snapshot = self.me.api.post(
            'cinder', '/snapshots', snapshot={'volume_id': stack['volume']}
        )
        self.fails(stack.delete(), snapshot['id'])
        self.only_volume(stack)
