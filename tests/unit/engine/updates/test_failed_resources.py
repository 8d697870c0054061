"""A FAILED resource of a type that has no entity is repaired by an update."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case

WRONG = '192.0.2.99'


def routes(nexthop):
    route = {'destination': '10.9.0.0/16', 'nexthop': nexthop}
    return t.routed() | {
        'routes': t.resource(
            'OS::Neutron::ExtraRouteSet',
            ['interface'],
            router=t.ref('router'),
            routes=[route],
        )
    }


def forward(port):
    return t.only(t.associated(), 'address', 'port') | {
        'forward': t.resource(
            'OS::Neutron::FloatingIPPortForward',
            floating_ip=t.ref('address'),
            internal_port=t.ref('port'),
            internal_ip_address='192.0.2.1',
            internal_port_number=22,
            external_port=port,
            protocol='tcp',
        )
    }


class GoingBackAfterAFailure(case.StackCase):
    def is_bound(self, stack):
        (address,) = self.cloud.neutron.find('floatingip', id=stack['address'])
        self.assertEqual(stack['port'], address['port_id'])

    def test_an_association_with_a_wrong_address_is_kept_bound(self):
        stack = self.create(t.associated())
        physical_id = stack['association']
        self.fails(stack.update(t.associated(fixed_ip_address=WRONG)), WRONG)
        self.is_bound(self.completes(stack.update(t.associated())))
        self.assertEqual(physical_id, stack['association'])

    def test_an_address_that_the_failed_update_unbound_is_bound_again(self):
        stack = self.create(t.associated())
        moved = t.associated(
            floatingip_id=t.ref('second'), fixed_ip_address=WRONG
        )
        moved['second'] = moved['address']
        self.ends(
            stack.update(moved, disable_rollback=False), 'ROLLBACK_COMPLETE'
        )
        self.is_bound(stack)

    def test_routes_that_the_failed_update_removed_are_put_back(self):
        stack = self.create(routes('198.51.100.9'))
        self.fails(stack.update(routes('203.0.113.9')), 'nexthop')
        self.completes(stack.update(routes('198.51.100.9')))
        (router,) = self.cloud.neutron.find('router')
        self.assertEqual(
            ['198.51.100.9'], [x['nexthop'] for x in router['routes']]
        )

    def has_one_interface_after_a_failed_removal(self, fault):
        stack = self.create(t.routed())
        self.fault('neutron PUT .*/remove_router_interface', fault)
        self.fails(stack.update(t.only(t.routed(), 'subnet', 'router')))
        self.completes(stack.update(t.routed()))
        self.assertEqual(1, len(self.cloud.neutron.find('port')))
        self.deletes_cleanly(stack)

    def test_an_interface_whose_removal_was_refused_is_kept(self):
        self.has_one_interface_after_a_failed_removal(proxy.refusal(403))

    def test_an_interface_that_has_gone_is_made_again_and_stays(self):
        self.has_one_interface_after_a_failed_removal(
            proxy.refusal(403).after_acting()
        )

    def fail_an_update_of_a_forward(self):
        stack = self.create(forward(2222))
        self.fault('neutron PUT .*/port_forwardings/', proxy.refusal(400))
        return self.fails(stack.update(forward(2223))), stack['forward']

    @case.forwards_ports
    def test_a_port_forward_is_kept(self):
        stack, physical_id = self.fail_an_update_of_a_forward()
        self.completes(stack.update(forward(2222)))
        self.assertEqual(physical_id, stack['forward'])

    @case.forwards_ports
    def test_a_port_forward_that_has_gone_is_made_again(self):
        stack, physical_id = self.fail_an_update_of_a_forward()
        self.cloud.neutron.remove('port_forwarding', {'id': physical_id})
        self.completes(stack.update(forward(2222)))
        (made,) = self.cloud.neutron.find('port_forwarding')
        self.assertEqual(stack['forward'], made['id'])

    @case.forwards_ports
    def test_a_port_forward_whose_address_has_gone_is_made_again(self):
        stack, physical_id = self.fail_an_update_of_a_forward()
        self.me.api.delete('neutron', f'/floatingips/{stack["address"]}')
        stack.mark_unhealthy('address')
        self.completes(stack.update(forward(2222)))
        self.assertNotEqual(physical_id, stack['forward'])


class GoingBackAfterAFailureInALegacyStack(GoingBackAfterAFailure):
    convergence = False
