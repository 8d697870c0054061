"""Creating, changing and deleting volumes."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base

CREATE = 'cinder POST .*/volumes$'


class Create(base.Scenario):
    def test_a_lost_create_does_not_take_another_volume_of_its_name(self):
        theirs = self.me.new_volume(name='data')
        self.fault(CREATE, proxy.LOST_REPLY)
        stack = self.create(
            {'volume': t.volume(name='data\n', metadata={'a': 'b'})}
        )
        self.assertNotEqual(theirs, stack['volume'])
        self.assertEqual(
            {'a': 'b'}, self.me.volume(stack['volume'])['metadata']
        )
        self.deletes_cleanly(stack, leaving={'volumes': 1})
        self.assertTrue(self.me.volume(theirs))

    def test_a_restore_whose_reply_is_lost_makes_one_volume(self):
        backup = new_backup(self.me, self.me.new_volume())
        self.fault('cinder POST .*/restore', proxy.LOST_REPLY)
        volume = t.resource(
            'OS::Cinder::Volume', backup_id=backup, name='back'
        )
        stack = self.create({'volume': volume})
        self.assertEqual('back', self.me.volume(stack['volume'])['name'])
        self.deletes_cleanly(stack, leaving={'volumes': 1})


class Update(base.Scenario):
    def test_a_resize_with_a_change_of_read_only_applies_both(self):
        stack = self.create({'volume': t.volume()})
        self.fault('cinder POST .*/action', proxy.LOST_REPLY)
        self.completes(
            stack.update({'volume': t.volume(size=2, read_only=True)})
        )
        volume = self.me.volume(stack['volume'])
        self.assertEqual(2, volume['size'])
        self.assertEqual('True', volume['metadata']['readonly'])

    @base.extra
    def test_restore_gives_every_server_its_disk_back(self):
        backup = new_backup(self.me, self.me.new_volume())
        resources = t.attached() | {
            'volume': t.volume(volume_type='multiattach'),
            'other': t.server(),
            'second': t.attachment('other'),
        }
        stack = self.create(resources)
        resources['volume']['properties']['backup_id'] = backup
        self.completes(stack.update(resources))
        self.assertEqual(
            {stack['server'], stack['other']},
            self.me.servers_of(stack['volume']),
        )
        self.assertEqual([202, 202], self.me.detaches())


class Delete(base.Scenario):
    def test_a_volume_that_is_still_detaching_is_awaited_and_deleted(self):
        server, stack = (
            self.me.new_server(),
            self.create({'volume': t.volume()}),
        )
        self.me.attach(server, stack['volume'])
        self.me.steer(server, detach_seconds=10)
        self.me.detach(server, stack['volume'])
        self.deletes_cleanly(stack, leaving={'servers': 1})

    @base.extra
    def test_a_volume_that_returns_to_available_is_deleted_again(self):
        stack = self.create({'volume': t.volume()})
        self.me.steer(stack['volume'], busy_deletes=1)
        self.deletes_cleanly(stack)

    @base.extra
    def test_a_volume_that_always_returns_to_available_fails_its_delete(self):
        stack = self.create({'volume': t.volume()})
        self.me.steer(stack['volume'], busy_deletes=99)
        self.fails(stack.delete(), stack['volume'], 'storage is busy')

    def test_a_foreign_snapshot_is_named_and_kept(self):
        stack = self.create({'volume': t.volume()})
        wanted = {'volume_id': stack['volume']}
        snapshot = self.me.api.post('cinder', '/snapshots', snapshot=wanted)[
            'id'
        ]
        self.fails(
            stack.delete(), snapshot, self.me.id, 'volume snapshot list'
        )
        self.assertTrue(self.me.api.get('cinder', f'/snapshots/{snapshot}'))

    @base.slow
    def test_a_volume_on_a_foreign_server_stays_attached(self):
        server, stack = (
            self.me.new_server(),
            self.create({'volume': t.volume()}),
        )
        self.me.attach(server, stack['volume'])
        self.fails(stack.delete(), server, seconds=60)
        self.assertEqual({server}, self.me.servers_of(stack['volume']))

    def test_snapshot_policy_never_skips_the_backup(self):
        stack = self.create({'volume': t.volume(deletion_policy='Snapshot')})
        self.fault('cinder POST .*/backups', proxy.page(404))
        self.fails(stack.delete(), 'backups')
        self.assertTrue(self.me.volume(stack['volume']))


@base.slow
class AttachedFromOutsideToTheStacksServer(base.Scenario):
    """As Kubernetes does with the volumes of a Magnum cluster."""

    def attached(self, resources, **arguments):
        stack = self.create(resources, **arguments)
        self.me.attach(stack['server'], stack['volume'])
        return stack

    @base.extra
    def test_a_volume_awaits_a_server_in_another_nested_stack(self):
        files = {
            'v.yaml': t.template({'volume': t.volume()}),
            's.yaml': t.template({'server': t.server()}),
        }
        resources = {
            'v': t.resource('v.yaml'),
            's': t.resource('s.yaml'),
            'p': t.pause(['s'], delete=35),
        }
        self.deletes_cleanly(self.attached(resources, files=files))

    @base.extra
    def test_no_deadlock_if_the_server_goes_after_the_volume(self):
        files = {'v.yaml': t.template({'volume': t.volume()})}
        resources = {
            'server': t.server(),
            'v': t.resource('v.yaml', ['server']),
        }
        stack = self.attached(resources, files=files)
        self.fails(stack.delete(), stack['server'], seconds=90)


class WithAndWithoutThePlugin(base.Scenario):
    def test_adding_or_removing_the_plugin_replaces_nothing(self):
        resources = t.attached() | t.network()
        self.use_own_heat(base.OLDER_NOVA)
        ours = self.create(resources)
        self.heat.restart(plugin=False)
        self.unchanged_then_deleted(ours, resources)
        stock = self.create(resources)
        self.heat.restart(plugin=base.with_plugin())
        self.unchanged_then_deleted(stock, resources)

    def unchanged_then_deleted(self, stack, resources):
        before = {name: stack[name] for name in resources}
        self.completes(stack.update(resources))
        self.assertEqual(before, {name: stack[name] for name in resources})
        self.deletes_cleanly(stack)


def new_backup(me, volume):
    backup = me.api.post('cinder', '/backups', backup={'volume_id': volume})[
        'id'
    ]
    path = f'/backups/{backup}'
    wait_for(lambda: me.api.get('cinder', path)['status'] == 'available', path)
    return backup
