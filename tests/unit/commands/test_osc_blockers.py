"""``openstack stack blockers list`` misses nothing, or says that it may."""

import json

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.commands.tenant import TenantCase

GROUP = {'group': t.resource('OS::Neutron::SecurityGroup')}
MAPPED = {
    name: definition | {'type': definition['type'].replace('OS::', 'My::')}
    for name, definition in t.network().items()
}


class Rows(TenantCase):
    def tearDown(self):
        self.assertEqual('', self.error)
        super().tearDown()

    def add_server(self, network_id, **fields):
        server = self.me.new_server()
        device = {'device_owner': 'compute:nova', 'device_id': server}
        return server, self.add_port(network_id, **device | fields)

    def test_a_nested_resource_is_shown_by_its_path(self):
        stack = self.create({'all': t.group(1, 'OS::Cinder::Volume', size=1)})
        self.add_snapshot(stack['0'])
        self.assertEqual([('snapshot', 'all/0')], self.blockers(stack))

    def test_only_objects_from_outside_the_stack_are_shown(self):
        stack = self.create(t.cluster())
        self.assertEqual([], self.blockers(stack))
        self.add_port(stack['net'])
        self.assertEqual([('port', 'net, subnet')], self.blockers(stack))

    def test_an_outside_floating_ip_on_the_stacks_port_blocks_nothing(self):
        port = t.resource(
            'OS::Neutron::Port', ['interface'], network=t.ref('net')
        )
        stack = self.create(t.routed() | {'port': port})
        (public,) = self.cloud.neutron.find('network', name='public')
        address = {
            'floating_network_id': public['id'],
            'port_id': stack['port'],
        }
        self.me.api.post('neutron', '/floatingips', floatingip=address)
        self.assertEqual([], self.blockers(stack))
        self.completes(stack.delete())

    def test_a_floating_ip_on_an_outside_port_outlasts_the_stacks_server(self):
        outside = self.create(t.network())
        port = self.add_port(outside['net'], name='mine')
        resources = t.only(t.routed(), 'router') | {
            'interface': t.resource(
                'OS::Neutron::RouterInterface',
                router=t.ref('router'),
                subnet=outside['subnet'],
            ),
            'server': t.server(networks=[{'port': port}]),
        }
        stack = self.create(resources)
        (public,) = self.cloud.neutron.find('network', name='public')
        address = {
            'floating_network_id': public['id'],
            'port_id': port,
            'port_details': {'name': 'mine', 'device_id': stack['server']},
        }
        self.me.api.post('neutron', '/floatingips', floatingip=address)
        self.assertEqual([('floating IP', 'interface')], self.blockers(stack))
        self.fails(stack.delete(), 'resources.interface')

    def test_more_servers_cost_no_more_calls_to_the_services(self):
        def calls(count):
            server = t.server(networks=[{'subnet': t.ref('subnet')}])
            servers = {f's{n}': server for n in range(count)}
            stack = self.create(t.network() | servers)
            before = len(self.me.calls())
            self.assertEqual([], self.blockers(stack))
            return len(self.me.calls()) - before

        self.assertEqual(calls(1), calls(4))

    def test_each_form_of_mapping_is_resolved_also_after_a_failed_delete(self):
        exact = {
            f'My::Neutron::{x}': f'OS::Neutron::{x}' for x in ('Net', 'Subnet')
        }
        for registry in (
            exact,
            {'My::*': 'Your::*', 'Your::Neutron::*': 'OS::Neutron::*'},
            {
                'My::*': 'OS::Heat::None',
                'resources': {'inner': {'net': exact, 'subnet': exact}},
            },
        ):
            stack = self.create(
                {'inner': t.resource('inner.yaml')},
                files={'inner.yaml': t.template(MAPPED)},
                params={'resource_registry': registry},
            )
            self.add_port(stack['net'])
            expected = [('port', 'inner/net, inner/subnet')]
            self.assertEqual(expected, self.blockers(stack))
            self.assertEqual(
                expected, self.blockers(self.fails(stack.delete()))
            )

    def test_a_retained_resource_is_not_blocked_and_can_block(self):
        port = t.resource(
            'OS::Neutron::Port',
            ['subnet'],
            {'get_param': 'policy'},
            network=t.ref('net'),
        )
        volume = t.volume(deletion_policy='Retain')
        inner = t.template(
            t.network() | {'port': port, 'v': volume}, ['policy']
        )
        stack = self.create(
            {'a': t.resource('inner.yaml', policy='Retain')},
            files={'inner.yaml': inner},
        )
        self.add_snapshot(stack['v'])
        self.assertEqual([('port', 'a/net, a/subnet')], self.blockers(stack))

    def test_a_server_is_named_and_only_loses_a_security_group(self):
        stack, outside = self.create(GROUP), self.create(t.network())
        _, port = self.add_server(
            outside['net'], security_groups=[stack['group']]
        )
        step = f'openstack port unset --security-group {stack["group"]} {port}'
        self.assertEqual(
            [('server', 'outside', 'group', step)],
            self.blockers(stack, 'Type', 'Name', 'Blocks', 'Next step'),
        )

    def test_one_row_has_all_that_a_server_blocks_and_every_step(self):
        stack = self.create(t.network() | GROUP | {'volume': t.volume()})
        loose = self.add_port(stack['net'])
        server, port = self.add_server(
            stack['net'], name='mine', security_groups=[stack['group']]
        )
        self.me.attach(server, stack['volume'])
        steps = (
            f'openstack server remove port {server} {port} && '
            f'openstack port delete {port} && '
            f'openstack server remove volume {server} {stack["volume"]}'
        )
        self.assertEqual(
            [
                (server, 'group, net, subnet, volume', steps),
                (loose, 'net, subnet', f'openstack port delete {loose}'),
            ],
            self.blockers(stack, 'ID', 'Blocks', 'Next step'),
        )

    def test_the_port_of_a_server_that_has_gone_is_shown_itself(self):
        stack = self.create(t.network())
        device = {'device_owner': 'compute:nova', 'device_id': stack.id}
        port = self.add_port(stack['net'], **device)
        self.assertEqual(
            [('port', f'openstack port delete {port}')],
            self.blockers(stack, 'Type', 'Next step'),
        )

    def test_a_port_with_another_subnet_only_loses_an_address(self):
        outside = self.create(t.network())
        subnet = t.resource(
            'OS::Neutron::Subnet', network=outside['net'], cidr='10.0.0.0/24'
        )
        stack = self.create({'subnet': subnet})
        addresses = [
            {'subnet_id': each['subnet']} for each in (outside, stack)
        ]
        port = self.add_port(outside['net'], fixed_ips=addresses)
        flag = f'--fixed-ip=ip-address=10.0.0.1,subnet={stack["subnet"]}'
        self.assertEqual(
            [(f'openstack port unset {flag} {port}',)],
            self.blockers(stack, 'Next step'),
        )

    def test_a_replaced_resource_whose_delete_has_failed_is_shown(self):
        stack = self.create({'v': t.volume()})
        snapshot = self.add_snapshot(stack['v'])
        self.fails(stack.update({'v': t.volume(availability_zone='nova')}))
        self.assertEqual(
            [(snapshot, 'v')], self.blockers(stack, 'ID', 'Blocks')
        )

    def test_a_deleted_stack_has_no_blockers(self):
        stack = self.completes(self.create(t.network()).delete())
        stack.name = stack.id  # by which alone it can be shown
        self.assertEqual([], self.blockers(stack))

    def test_only_a_root_volume_costs_its_server(self):
        stack = self.create({'v': t.volume()})
        server = self.me.new_server()
        self.me.attach(server, stack['v'])
        ((step,),) = self.blockers(stack, 'Next step')
        self.assertIn('server remove volume', step)
        disk = {'server_id': server, 'device': '/dev/vda'}
        shown = {'id': stack['v'], 'bootable': 'true', 'attachments': [disk]}
        reply = proxy.Fault(200, json.dumps({'volume': shown}).encode())
        self.fault('cinder GET .*/volumes/', reply)
        ((step,),) = self.blockers(stack, 'Next step')
        self.assertEqual(f'openstack server delete {server}', step)


class WithTheEnginesInventory(TenantCase):
    def test_a_servers_own_port_is_no_blocker_even_if_it_is_unplugged(self):
        server = t.server(networks=[{'subnet': t.ref('subnet')}])
        stack = self.create(t.network() | {'server': server})
        (port,) = self.cloud.neutron.find('port', device_id=stack['server'])
        port.update(device_id='', device_owner='')
        self.assertEqual([], self.blockers(stack))
        self.deletes_cleanly(stack)

    def test_an_external_network_stays_unblocked_after_a_failed_delete(self):
        outside = self.create(t.network())
        self.add_port(outside['net'])
        external = {'type': 'OS::Neutron::Net', 'external_id': outside['net']}
        stack = self.create(
            {'net': external, 'v': t.volume(depends_on=['net'])}
        )
        self.add_snapshot(stack['v'])
        self.fails(stack.delete())
        self.assertEqual([('snapshot', 'v')], self.blockers(stack))


class NoFalseAllClear(TenantCase):
    def test_a_type_with_unknown_blockers_is_named_beside_the_rows(self):
        scope = t.resource('OS::Neutron::AddressScope', name='a')
        stack = self.create(t.network() | {'scope': scope, 'v': t.value(1)})
        self.add_port(stack['net'])
        self.assertEqual([('port', 'net, subnet')], self.blockers(stack))
        self.assertEqual(
            'The list is incomplete: this command cannot look into scope '
            '(OS::Neutron::AddressScope)',
            self.error,
        )

    def test_a_gateways_404_is_not_taken_for_a_volume_that_has_gone(self):
        stack = self.create({'volume': t.volume()})
        self.fault('cinder GET .*/volumes/', proxy.page(404), case.ALWAYS)
        self.assertEqual([], self.blockers(stack))
        self.assertIn('the block-storage service failed', self.error)

    def test_a_blocker_that_the_engine_could_not_see_is_mentioned(self):
        stack = self.create(GROUP)
        self.fault('neutron DELETE', proxy.refusal(409), case.ALWAYS)
        self.assertEqual([], self.blockers(self.fails(stack.delete())))
        self.assertIn('administrator can see what blocked group', self.error)


class WithoutTheGuard(Rows):
    """The engine answers a resource list as stock Heat does."""

    options = {'disabled_guards': 'inventory'}


class GapsWithoutTheGuard(TenantCase):
    options = WithoutTheGuard.options
    convergence = False

    def test_a_backup_stacks_failed_resource_is_mentioned(self):
        stack = self.create({'v': t.volume()})
        self.add_snapshot(stack['v'])
        self.fails(stack.update({'v': t.volume(availability_zone='nova')}))
        self.blockers(self.fails(stack.delete()))
        self.assertIn('does not show the replaced resource', self.error)

    def test_a_deletion_policy_from_a_function_is_mentioned(self):
        policy = {'if': [True, 'Retain', 'Delete']}
        self.blockers(self.create({'v': t.volume(deletion_policy=policy)}))
        self.assertIn('cannot read the deletion policy of v', self.error)
