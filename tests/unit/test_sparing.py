"""When an existing volume has delete_on_termination, and when it has not."""

from tests.cloud import templates as t
from tests.fake import nova, watched
from tests.unit.test_replace import BOOT, one_server

DOOMED = {'boot_index': -1, 'delete_on_termination': True}


def server_on(*mappings):
    return one_server('a', block_device_mapping_v2=list(mappings))


def server_on_a_volume(*more, user_data='a'):
    root = {'volume_id': t.ref('root'), 'boot_index': 0}
    made = one_server(user_data, block_device_mapping_v2=[root, *more])
    del made['server']['properties']['image']
    return {'root': t.volume()} | made


class LateRollback(watched.WatchedCase):
    """Of an update that gives the server one more volume."""

    last = 'server'

    def placed(self, resources, name):
        return resources

    def keeps_its_volumes(self, old, new):
        files = {'old.yaml': t.template(old), 'new.yaml': t.template(new)}
        stack = self.create(self.placed(old, 'old.yaml'), files=files)
        self.clock.sleep(10)
        had = {each['id'] for each in self.cloud.cinder.find('volume')}
        bad = {'bad': t.volume(size=9999, depends_on=[self.last])}
        new = self.placed(new, 'new.yaml') | bad
        stack.update(new, disable_rollback=False)
        self.ends(stack, 'ROLLBACK_COMPLETE')
        self.clock.sleep(30)
        has = {each['id'] for each in self.cloud.cinder.find('volume')}
        self.assertEqual(had, has)

    def test_one_that_was_free(self):
        disks = {'one': t.volume(), 'two': t.volume()}
        one = {'volume_id': t.ref('one'), 'boot_index': -1}
        two = {'volume_id': t.ref('two'), **DOOMED}
        self.keeps_its_volumes(
            disks | server_on(one), disks | server_on(one, two)
        )

    def test_one_that_was_attached_to_a_server_on_a_volume(self):
        disk = {'disk': t.volume()}
        self.keeps_its_volumes(
            disk | server_on_a_volume() | {'tie': t.attachment(volume='disk')},
            disk | server_on_a_volume({'volume_id': t.ref('disk'), **DOOMED}),
        )


class NestedLateRollback(LateRollback):
    last = 'child'

    def placed(self, resources, name):
        return {'child': {'type': name}}


class UnnamedVolume(watched.WatchedCase):
    """As one that Nova has made: it goes with a server that must go first."""

    def give_it_to(self, server_id):
        self.disk = self.create({'disk': t.volume()})['disk']
        self.me.attach(server_id, self.disk)
        doomed = {'delete_on_termination': True}
        self.cloud.nova._mappings[server_id, self.disk] = doomed
        self.server_id = server_id
        self.clock.sleep(10)

    def stays(self, stack):
        stack.wait()
        self.clock.sleep(30)
        self.assertEqual({self.server_id}, self.me.servers_of(self.disk))

    def test_in_the_rollback_of_a_healing(self):
        stack = self.create(server_on_a_volume())
        self.give_it_to(stack['server'])
        stack._call(
            'resource_mark_unhealthy',
            stack_identity=stack._identity,
            resource_name='server',
            mark_unhealthy=True,
            resource_status_reason='it is slow',
        )
        self.stays(stack.update(server_on_a_volume(), disable_rollback=False))

    def test_while_the_parent_rolls_back_and_the_child_goes_on(self):
        files = {
            f'{each}.yaml': t.template(server_on_a_volume(user_data=each))
            for each in 'ab'
        }
        stack = self.create({'child': {'type': 'a.yaml'}}, files=files)
        self.give_it_to(stack['server'])
        new = {'child': {'type': 'b.yaml'}, 'bad': t.volume(size=9999)}
        self.stays(stack.update(new, disable_rollback=False))


class InterruptedBoot(watched.WatchedCase):
    def setUp(self):
        super().setUp()
        self.disk = self.create({'disk': t.volume()})['disk']
        self.resources = server_on({'volume_id': self.disk, **DOOMED})

    def outlasts_a_sibling(self, begin, **options):
        self.cloud.nova.boots_end_in = 'BUILD'
        siblings = {'v0': t.volume()}
        for n, size in enumerate((1, 1, 1, 1, 9999)):
            siblings[f'v{n + 1}'] = t.volume(size=size, depends_on=[f'v{n}'])
        stack = begin(self.resources | siblings, **options)
        while not stack.status().endswith('FAILED'):
            self.clock.sleep(1)
        (server,) = self.cloud.nova.find('server', status='BUILD')
        server.update({'status': 'ACTIVE', nova.STATE: 'active'})
        return self.fails(stack)

    def takes_the_volume_with_it(self, stack):
        self.completes(stack.delete())
        self.clock.sleep(20)
        self.assertNotIn('volumes', self.holdings())

    def test_by_a_sibling(self):
        self.takes_the_volume_with_it(self.outlasts_a_sibling(self.start))

    def test_of_a_replacement(self):
        stack = self.create(one_server('a'))
        self.takes_the_volume_with_it(self.outlasts_a_sibling(stack.update))

    def test_of_a_replacement_that_the_old_server_has_lent_the_volume(self):
        kept = {'volume_id': self.disk, 'boot_index': -1}
        stack = self.create(server_on(kept))
        self.clock.sleep(10)
        self.completes(self.outlasts_a_sibling(stack.update).delete())
        self.clock.sleep(20)
        self.assertEqual('available', self.me.volume(self.disk)['status'])

    def test_by_the_delete(self):
        stack = self.start(self.resources)
        while not self.me.calls(BOOT):
            self.clock.sleep(0.1)
        self.takes_the_volume_with_it(stack)

    def test_of_a_server_that_may_not_be_updated(self):
        rule = {'server': {'restricted_actions': ['update', 'replace']}}
        env = {'resource_registry': {'resources': rule}}
        stack = self.outlasts_a_sibling(self.start, params=env)
        self.completes(stack.update(self.resources, params=env))
        self.takes_the_volume_with_it(stack)


class InvalidMapping(watched.WatchedCase):
    def test_an_update_corrects_it(self):
        def resources(value):
            mapping = DOOMED | {
                'volume_id': t.ref('disk'),
                'delete_on_termination': {'get_attr': ['flag', 'value']},
            }
            flag = t.resource('OS::Heat::Value', value=value)
            return {'disk': t.volume(), 'flag': flag} | server_on(mapping)

        stack = self.fails(self.start(resources('maybe')), 'maybe')
        self.completes(stack.update(resources(True)))
        self.assertEqual({stack['server']}, self.me.servers_of(stack['disk']))
