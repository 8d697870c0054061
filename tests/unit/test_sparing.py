"""When an existing volume has delete_on_termination, and when it has not."""

from tests.cloud import templates as t
from tests.fake import nova, watched
from tests.unit.test_replace import BOOT, one_server

DOOMED = {'boot_index': -1, 'delete_on_termination': True}


def server_on(*mappings):
    return one_server('a', block_device_mapping_v2=list(mappings))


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
        def resources(*more):
            made = server_on({'volume_id': t.ref('root'), 'boot_index': 0})
            properties = made['server']['properties']
            properties['block_device_mapping_v2'] += more
            del properties['image']
            return {'root': t.volume(), 'disk': t.volume()} | made

        self.keeps_its_volumes(
            resources() | {'tie': t.attachment(volume='disk')},
            resources({'volume_id': t.ref('disk'), **DOOMED}),
        )


class NestedLateRollback(LateRollback):
    last = 'child'

    def placed(self, resources, name):
        return {'child': {'type': name}}


class InterruptedBoot(watched.WatchedCase):
    def setUp(self):
        super().setUp()
        disk = self.create({'disk': t.volume()})['disk']
        self.resources = server_on({'volume_id': disk, **DOOMED})

    def outlasts_a_sibling(self, **options):
        self.cloud.nova.boots_end_in = 'BUILD'
        siblings = {
            'slow': t.volume(),
            'slower': t.volume(depends_on=['slow']),
            'bad': t.volume(size=9999, depends_on=['slower']),
        }
        stack = self.start(self.resources | siblings, **options)
        while stack.status() != 'CREATE_FAILED':
            self.clock.sleep(1)
        (server,) = self.cloud.nova.find('server')
        server.update({'status': 'ACTIVE', nova.STATE: 'active'})
        return self.fails(stack)

    def takes_the_volume_with_it(self, stack):
        self.completes(stack.delete())
        self.clock.sleep(20)
        self.assertNotIn('volumes', self.holdings())

    def test_by_a_sibling(self):
        self.takes_the_volume_with_it(self.outlasts_a_sibling())

    def test_by_the_delete(self):
        stack = self.start(self.resources)
        while not self.me.calls(BOOT):
            self.clock.sleep(0.1)
        self.takes_the_volume_with_it(stack)

    def test_of_a_server_that_may_not_be_updated(self):
        rule = {'server': {'restricted_actions': ['update', 'replace']}}
        env = {'resource_registry': {'resources': rule}}
        stack = self.outlasts_a_sibling(params=env)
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
