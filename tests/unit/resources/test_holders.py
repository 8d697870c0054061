"""Where the old and the new object cannot both exist, the old one is named."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case


def neutron(kind, **properties):
    return t.resource(f'OS::Neutron::{kind}', **properties)


PORT = neutron(
    'Port', network='shared', fixed_ips=[{'ip_address': '192.0.2.77'}]
)
AROUND = t.only(t.routed(), 'subnet', 'router') | {
    'group': neutron('SecurityGroup')
}


class RenamedResourcesThatConflict(case.StackCase):
    def names_the_holder(self, resource):
        def named(name):
            return AROUND | {name: resource, 'user': t.value(t.ref(name))}

        stack = self.create(named('old'))
        holder, held, began = stack['old'], self.holdings(), self.clock.now
        self.fails(stack.update(named('new')), f'{holder} of resource old')
        self.assertLess(self.clock.now - began, 30)
        self.assertEqual(held, self.holdings())
        self.completes(stack.update(named('old')))
        self.assertEqual(holder, stack['old'])
        self.deletes_cleanly(stack)

    def test_a_port_with_a_fixed_address_fails_soon(self):
        self.names_the_holder(PORT)

    def test_a_subnet_with_the_same_range_fails_soon(self):
        self.names_the_holder(
            neutron('Subnet', network=t.ref('net'), cidr='10.1.0.0/24')
        )

    def test_a_rule_for_the_same_traffic_fails_soon(self):
        self.names_the_holder(
            neutron(
                'SecurityGroupRule',
                security_group=t.ref('group'),
                protocol='tcp',
            )
        )

    def test_an_interface_on_the_same_subnet_fails_soon(self):
        self.names_the_holder(t.routed()['interface'])

    def test_a_port_gets_its_address_once_the_old_one_has_gone(self):
        stack = self.create({'old': PORT})
        self.outage('neutron DELETE', proxy.page(503), 120)
        self.completes(stack.update({'new': PORT}))
        (port,) = self.cloud.neutron.find('port')
        self.assertEqual(stack['new'], port['id'])

    def test_a_holder_outside_the_stack_is_named_after_heats_own_tries(self):
        other = self.create({'port': PORT})
        self.fails(
            self.start({'port': PORT}), f'conflicts with port {other["port"]}'
        )

    def test_a_holder_outside_the_stack_may_go_in_time(self):
        other = self.create({'port': PORT})
        stack = self.start({'port': PORT})
        self.clock.sleep(40)
        other.delete()
        self.completes(stack)


class RenamedResourcesThatConflictInALegacyStack(RenamedResourcesThatConflict):
    convergence = False
