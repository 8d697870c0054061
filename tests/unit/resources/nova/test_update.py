"""Updates that change a server in place."""

from heat_fixes import compat
from tests.cloud import templates as t
from tests.fake import case

ON_SHARED = t.server(networks=[{'network': 'shared'}])


class ChangingAServersNetworks(case.StackCase):
    def test_a_port_that_stays_in_the_template_stays_on_its_server(self):
        port = {'port': t.resource('OS::Neutron::Port', network='shared')}
        on_port = t.server(networks=[{'port': t.ref('port')}])
        stack = self.create(port | {'server': on_port})
        self.completes(stack.update(port | {'server': ON_SHARED}))
        (held,) = self.cloud.neutron.find('port', device_id=stack['server'])
        self.assertEqual(stack['port'], held['id'])


class RebuildsForUserData(case.StackCase):
    def update(self, **mapping):
        how = {'user_data_update_policy': 'REBUILD', 'user_data_format': 'RAW'}
        stack = self.create({'server': t.server(user_data='a', **how)})
        volume = self.me.new_volume()
        self.me.attach(stack['server'], volume)
        self.cloud.nova.mappings[stack['server'], volume] = mapping
        return stack.update({'server': t.server(user_data='b', **how)})

    def setUp(self):
        if compat.release() < 22:
            self.skipTest('this Heat cannot rebuild for user data')
        super().setUp()

    def test_a_rebuild_that_would_erase_a_root_volume_is_refused(self):
        self.fails(self.update(device='/dev/vda'), 'boots from a volume')
        self.assertEqual([], self.cloud.nova.rebuilt)

    def test_a_data_volume_does_not_prevent_a_rebuild(self):
        stack = self.completes(self.update(device='/dev/vdb'))
        self.assertEqual([stack['server']], self.cloud.nova.rebuilt)
