"""A failed delete names all that is in its way."""

import re

from heat_fixes.kinds.kind import UUID
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case


class NamingWhatBlocksADelete(case.StackCase):
    def add_port(self, stack, owner='', device=''):
        fields = {'device_owner': owner, 'device_id': device}
        port = {'network_id': stack['net'], **fields}
        return self.me.api.post('neutron', '/ports', port=port)['id']

    def has_each_id_once(self, reason):
        ids = re.findall(UUID, reason)
        self.assertEqual(sorted(set(ids)), sorted(ids), reason)

    def test_a_server_only_has_to_leave_a_security_group(self):
        stack = self.create(
            {'group': t.resource('OS::Neutron::SecurityGroup')}
        )
        server, outside = self.me.new_server(), self.create(t.network())
        ports = [
            self.add_port(outside, 'compute:nova', server) for _ in range(2)
        ]
        for port in ports:
            groups = {'security_groups': [stack['group']]}
            self.me.api.put('neutron', f'/ports/{port}', port=groups)
        unset = f'port unset --security-group {stack["group"]} {ports[0]}"'
        self.fails(stack.delete(), f'server {server} is in the way', unset)
        self.assertNotIn(' delete ' + server, stack.reason)
        self.has_each_id_once(stack.reason)

    def test_the_least_destructive_step_leads_the_reason(self):
        stack = self.create(t.network())
        plain = [self.add_port(stack) for _ in range(2)]
        self.add_port(stack, 'compute:nova', self.me.new_server())
        self.fails(stack.delete(), 'subnet: a server is in the way', *plain)
        self.has_each_id_once(stack.reason)

    def test_a_volumes_reason_has_each_id_once(self):
        for block in 'snapshot', 'server':
            stack = self.create({'volume': t.volume()})
            if block == 'server':
                blocker = self.me.new_server()
                self.me.attach(blocker, stack['volume'])
            else:
                snapshot = {'volume_id': stack['volume']}
                blocker = self.me.api.post(
                    'cinder', '/snapshots', snapshot=snapshot
                )['id']
            self.fails(stack.delete(), blocker, stack['volume'])
            self.has_each_id_once(stack.reason)

    def test_the_blocker_of_a_mapped_type_is_named_ahead_of_its_turn(self):
        resources = t.network() | {'volume': t.volume() | {'type': 'My::Disk'}}
        resources['net']['depends_on'] = ['volume']
        registry = {'resource_registry': {'My::Disk': 'OS::Cinder::Volume'}}
        stack = self.create(resources, params=registry)
        self.add_port(stack)
        snapshot = {'volume_id': stack['volume']}
        snapshot = self.me.api.post('cinder', '/snapshots', snapshot=snapshot)
        self.fails(stack.delete(), f'this stack: snapshot {snapshot["id"]}')

    def test_the_first_failure_names_the_blockers_of_every_resource(self):
        later = {'volume': t.volume()}
        resources = t.network() | later
        resources['net']['depends_on'] = ['volume']
        stack = self.create(resources)
        server = self.me.new_server()
        port = self.add_port(stack, 'compute:nova', server)
        snapshot = {'volume_id': stack['volume']}
        snapshot = self.me.api.post('cinder', '/snapshots', snapshot=snapshot)
        self.fails(stack.delete(), 'a server is in the way', snapshot['id'])
        event = stack.events('in the way')[-1]
        self.assertIn(
            f'"openstack server remove port {server} {port}"', event[:255]
        )
        self.has_each_id_once(stack.reason)

    def test_a_balancers_port_is_named_for_its_balancer_or_by_itself(self):
        stack = self.create(t.network())
        balancer = self.cloud.octavia.add('loadbalancer', self.me.id)
        port = self.add_port(stack, 'Octavia', f'lb-{balancer["id"]}')
        self.fails(
            stack.delete(),
            'a load balancer is in the way',
            f'--cascade {balancer["id"]}',
        )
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
