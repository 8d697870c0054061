"""Neutron's types, above all when something outside the stack holds them."""

import unittest

from heat.engine.resources.openstack.neutron import security_group

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case

GROUP = 'OS::Neutron::SecurityGroup'


class NeutronCase(case.StackCase):
    def make(self, kind, **fields):
        return self.me.api.post('neutron', f'/{kind}s', **{kind: fields})['id']

    def port(self, network_id=None, **fields):
        (shared,) = self.cloud.neutron.find('network', name='shared')
        network_id = network_id or shared['id']
        return self.make('port', network_id=network_id, **fields)

    def rules(self):
        return self.cloud.neutron.find('security_group_rule', protocol='icmp')


class BlockedNeutronDeletes(NeutronCase):
    def test_five_blocking_ports_are_named_and_the_rest_are_counted(self):
        stack = self.create(t.network())
        self.port(stack['net'], device_owner='network:dhcp')
        ports = [self.port(stack['net']) for _ in range(6)]
        self.fails(stack.delete(), *ports[:5], 'and 1 more (6 in all)')
        self.assertNotIn(ports[5], stack.reason)
        self.me.api.delete('neutron', f'/ports/{ports.pop()}')
        self.fails(stack.delete(), *ports, f'subnet={stack["subnet"]}')
        self.assertNotIn('more (', stack.reason)
        for port in ports:
            self.me.api.delete('neutron', f'/ports/{port}')
        self.deletes_cleanly(stack)

    def test_another_projects_port_is_named_only_to_an_admin(self):
        stack = self.create({'net': t.network()['net']})
        port = self.port(stack['net'], project_id='other', tenant_id='other')
        self.fails(stack.delete(), 'not visible to you', 'port list --network')
        self.assertNotIn(port, stack.reason)
        self.fails(stack.delete(self.me.add_admin()), port, 'project other')

    def test_a_failed_search_for_blockers_does_not_hide_the_refusal(self):
        stack = self.create({'net': t.network()['net']})
        self.port(stack['net'])
        self.fault('neutron GET /v2.0/ports', proxy.page(503), case.ALWAYS)
        self.fails(stack.delete(), 'could not be looked up', 'still use')
        searches = self.me.calls('neutron GET /v2.0/ports')
        self.assertEqual(
            len(self.me.calls('neutron DELETE')) + 1, len(searches)
        )

    def test_blockers_are_sought_only_after_a_conflict(self):
        stack = self.create({'net': t.network()['net']})
        self.fault('neutron DELETE', proxy.refusal(403))
        self.fails(stack.delete(), 'refused by the proxy')
        self.assertNotIn('in the way', stack.reason)

    def test_a_routers_interface_is_named_but_not_its_gateway(self):
        stack = self.create({'router': t.routed()['router']})
        gateway, interface = (
            self.port(
                device_id=stack['router'],
                device_owner=f'network:router_{role}',
                tenant_id='',
            )
            for role in ('gateway', 'interface')
        )
        remove = f'router remove port {stack["router"]} {interface}'
        self.fails(
            stack.delete(), f'a port is in the way: run "openstack {remove}"'
        )
        self.assertNotIn(gateway, stack.reason)

    def test_an_interface_names_the_floating_ip_and_route_that_use_it(self):
        stack = self.create(t.routed())
        (public,) = self.cloud.neutron.find('network', name='public')
        address = self.make(
            'floatingip',
            floating_network_id=public['id'],
            port_id=self.port(stack['net']),
        )
        routes = [
            {'destination': '10.1.0.0/16', 'nexthop': '198.51.100.9'},
            {'destination': '10.2.0.0/16', 'nexthop': '192.0.2.9'},
        ]
        path = f'/routers/{stack["router"]}'
        self.me.api.put('neutron', path, router={'routes': routes})
        self.fails(stack.delete(), address, 'route 10.1.0.0/16')
        self.assertNotIn('10.2.0.0', stack.reason)

    def test_an_interface_is_removed_in_spite_of_lost_calls(self):
        stack = self.create(t.routed())
        removal = 'neutron PUT .*/remove_router_interface'
        self.fault(removal, proxy.RESET)
        self.fault(removal, proxy.LOST_REPLY)
        self.deletes_cleanly(stack)
        self.assertEqual(2, len(self.me.calls(removal)))


def rule(group):
    return t.resource(f'{GROUP}Rule', security_group=group, protocol='icmp')


class SecurityGroupsAndRules(NeutronCase):
    def test_a_group_in_use_keeps_its_inline_rules(self):
        group = t.resource(GROUP, rules=[{'protocol': 'udp'}])
        stack = self.create({'group': group, 'rule': rule(t.ref('group'))})
        port = self.port(security_groups=[stack['group']])
        self.fails(stack.delete(), port, '--security-group')
        self.assertEqual(3, self.holdings()['security_group_rules'])
        self.me.api.delete('neutron', f'/ports/{port}')
        self.deletes_cleanly(stack)

    def test_a_dropped_rule_is_gone_when_its_group_is_put_back(self):
        group = {'group': t.resource(GROUP)}
        ssh = rule(t.ref('group'))
        stack = self.create(
            group | {'ssh': t.group(1, ssh['type'], **ssh['properties'])}
        )
        self.port(security_groups=[stack['group']])
        self.fails(stack.update({}))
        self.completes(stack.update(group))
        self.assertEqual([], self.rules())

    def test_a_rule_is_deleted_even_if_its_group_is_retained(self):
        group = t.resource(GROUP, deletion_policy='Retain')
        stack = self.create({'group': group, 'rule': rule(t.ref('group'))})
        self.completes(stack.delete())
        self.assertEqual([], self.rules())

    def test_a_rule_that_an_update_drops_is_deleted(self):
        group = {'group': t.resource(GROUP)}
        stack = self.create(group | {'rule': rule(t.ref('group'))})
        self.completes(stack.update(group))
        self.assertEqual([], self.rules())

    def test_a_rule_is_deleted_though_its_groups_name_is_ambiguous(self):
        self.make('security_group', name='web')
        stack = self.create({'rule': rule('web')})
        self.make('security_group', name='web')
        self.completes(stack.delete())
        self.assertEqual([], self.rules())

    def test_a_group_that_was_never_made_gets_no_delete(self):
        self.fault('neutron POST', proxy.refusal(403))
        stack = self.fails(self.start({'group': t.resource(GROUP)}))
        self.deletes_cleanly(stack)
        self.assertEqual([], self.me.calls('neutron DELETE'))


class PortForwarding(NeutronCase):
    @case.forwards_ports
    def test_a_port_forward_is_deleted_after_its_floating_ip_has_gone(self):
        (public,) = self.cloud.neutron.find('network', name='public')
        key = self.make('floatingip', floating_network_id=public['id'])
        address = self.cloud.neutron.objects['floatingip'][key]
        address['name'] = address['floating_ip_address']
        forward = t.resource(
            'OS::Neutron::FloatingIPPortForward',
            floating_ip=address['floating_ip_address'],
            internal_port=self.port(),
            internal_ip_address='192.0.2.1',
            internal_port_number=22,
            external_port=2222,
            protocol='tcp',
        )
        stack = self.create({'forward': forward})
        self.assertEqual(1, self.holdings()['port_forwardings'])
        self.me.api.delete('neutron', f'/floatingips/{key}')
        self.deletes_cleanly(stack, {'ports': 1})


@unittest.skipIf(
    hasattr(security_group.SecurityGroup, '_update_rules'),
    'this Heat counts the old rule as the new one, and then deletes it',
)
class MovedSecurityGroupRules(case.StackCase):
    def test_a_rule_that_moves_into_its_group_stays_open(self):
        ssh = {'protocol': 'tcp', 'port_range_min': 22, 'port_range_max': 22}

        def resources(*rules, **more):
            group = t.resource('OS::Neutron::SecurityGroup', rules=list(rules))
            return {
                'group': group,
                'user': t.nothing(['group', *more]),
                **more,
            }

        rule = t.resource(
            'OS::Neutron::SecurityGroupRule',
            security_group=t.ref('group'),
            **ssh,
        )
        stack = self.create(resources(rule=rule))
        self.completes(stack.update(resources(ssh)))
        rules = self.cloud.neutron.find('security_group_rule', protocol='tcp')
        self.assertEqual(1, len(rules))
