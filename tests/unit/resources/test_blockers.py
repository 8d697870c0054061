"""A failed delete names all that is in its way."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case


class NamingWhatBlocksADelete(case.StackCase):
    def add_port(self, stack, owner='', device=''):
        fields = {'device_owner': owner, 'device_id': device}
        port = {'network_id': stack['net'], **fields}
        return self.me.api.post('neutron', '/ports', port=port)['id']

    def test_the_first_failure_names_the_blockers_of_every_resource(self):
        later = {'volume': t.volume()}
        resources = t.network() | later
        resources['net']['depends_on'] = ['volume']
        stack = self.create(resources)
        server = self.me.new_server()
        self.add_port(stack, 'compute:nova', server)
        snapshot = {'volume_id': stack['volume']}
        snapshot = self.me.api.post('cinder', '/snapshots', snapshot=snapshot)
        self.fails(stack.delete(), f'server {server}', snapshot['id'])
        event = stack.events('in the way')[-1]
        self.assertIn(f'"openstack server delete {server}"', event[:255])

    def test_a_balancers_port_is_named_for_its_balancer_or_by_itself(self):
        stack = self.create(t.network())
        balancer = self.cloud.octavia.add('loadbalancer', self.me.id)
        port = self.add_port(stack, 'Octavia', f'lb-{balancer["id"]}')
        self.fails(stack.delete(), f'load balancer {balancer["id"]}')
        self.fault('octavia', proxy.page(503), case.ALWAYS)
        self.fails(stack.delete(), 'Octavia, which is down', f'delete {port}')

    def test_an_update_that_drops_a_trunks_port_names_the_trunk(self):
        port = t.resource('OS::Neutron::Port', network='shared')
        stack = self.create({'port': port})
        trunk = {'port_id': stack['port']}
        trunk = self.me.api.post('neutron', '/trunks', trunk=trunk)['id']
        self.fails(stack.update({}), f'trunk delete {trunk}')
        self.me.api.delete('neutron', f'/trunks/{trunk}')
        self.completes(stack.update({}))
        self.assertNotIn('ports', self.holdings())

    def test_a_healthy_delete_searches_for_no_blockers(self):
        stack, before = self.create(t.network()), self.clock.now + 0.1
        self.clock.sleep(1)
        self.deletes_cleanly(stack)
        self.assertEqual([], self.me.calls('neutron GET .*ports', before))
