"""The fake keeps the contract, and runs both of Heat's engines."""

import testtools

from tests import contract
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, cloud, wire


class Services(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.me = cloud.Tenant(self.useFixture(cloud.Cloud()))


class FakeVolumesKeepTheContract(contract.Volumes, Services):
    def setUp(self):
        super().setUp()
        self.server, self.volume = self.me.new_server(), self.me.new_volume()
        self.api = contract.volume_api(self.me)

    def finish(self):
        self.me.cloud.clock.sleep(10)


class FakeNeutronKeepsTheContract(contract.Neutron, Services):
    pass


class FakeServersKeepTheContract(contract.Servers, Services):
    pass


class FakeOctaviaKeepsTheContract(contract.Octavia, Services):
    pass


class StacksOnTheFake(case.StackCase):
    scenarios = [
        ('convergence', {'convergence': True}),
        ('legacy', {'convergence': False}),
    ]

    def test_a_stack_of_every_service_is_created_updated_and_deleted(self):
        resources = t.attached() | t.network() | t.balancer()
        resources['member'] = t.member(t.ref('pool'))
        stack = self.create(resources)
        self.assertEqual(
            {stack['server']}, self.me.servers_of(stack['volume'])
        )
        del resources['attachment']
        self.completes(stack.update(resources))
        self.assertEqual(set(), self.me.servers_of(stack['volume']))
        self.deletes_cleanly(stack)

    def test_a_nested_stack_is_created_and_deleted(self):
        stack = self.create({'all': t.group(2, 'OS::Cinder::Volume', size=1)})
        self.assertEqual(2, self.holdings()['volumes'])
        self.deletes_cleanly(stack)

    def test_key_pairs_groups_and_trunks_are_created_and_deleted(self):
        stack = self.create(
            {
                'key': t.resource(
                    'OS::Nova::KeyPair', name='k', public_key='k'
                ),
                'group': t.resource('OS::Nova::ServerGroup'),
                'port': t.resource('OS::Neutron::Port', network='shared'),
                'trunk': t.resource('OS::Neutron::Trunk', port=t.ref('port')),
                'ip': t.resource(
                    'OS::Neutron::FloatingIP', floating_network='public'
                ),
            }
        )
        self.deletes_cleanly(stack)

    def test_a_delete_cleans_up_after_the_engine_died_in_a_create(self):
        self.fault('cinder POST', wire.Then(function=self.engine.die))
        stack = self.ends(self.start({'volume': t.volume()}), 'IN_PROGRESS')
        self.assertEqual(1, self.holdings()['volumes'])
        self.deletes_cleanly(stack)

    def test_a_delete_waits_out_an_outage_and_reports_it(self):
        stack = self.create(t.network())
        self.outage('neutron', proxy.page(503), 100)
        self.deletes_cleanly(stack)
        self.assertTrue(stack.events('Neutron (network) is down'))
