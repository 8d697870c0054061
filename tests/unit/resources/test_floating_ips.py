"""An old association never unbinds what another resource has bound."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case

BIND = 'neutron PUT .*/floatingips/'
OTHER = {'other': t.resource('OS::Neutron::Port', network='shared')}


def with_server(**more):
    server = t.server(networks=[{'port': t.ref('port'), **more}])
    return t.only(t.associated(), 'address', 'port') | {'server': server}


class AssociationsThatChangeHands(case.StackCase):
    def is_bound_to(self, stack, name):
        (address,) = self.cloud.neutron.find('floatingip')
        self.assertEqual(name and stack[name], address['port_id'])

    def test_a_renamed_association_with_a_dependent_stays_bound(self):
        stack = self.create(
            t.associated('old') | {'user': t.value(t.ref('old'))}
        )
        self.completes(
            stack.update(t.associated('new') | {'user': t.value(t.ref('new'))})
        )
        self.is_bound_to(stack, 'port')
        self.deletes_cleanly(stack)

    def test_an_old_association_whose_request_is_slow_unbinds_nothing(self):
        stack = self.create(t.associated('old'))
        self.fault(BIND, proxy.slow(20))
        renamed = t.associated('new', depends_on=['volume'])
        self.completes(stack.update(renamed | {'volume': t.volume()}))
        self.is_bound_to(stack, 'port')

    def test_an_association_that_is_marked_unhealthy_stays_bound(self):
        stack = self.create(t.associated())
        stack.mark_unhealthy('association')
        self.completes(stack.update(t.associated()))
        self.is_bound_to(stack, 'port')

    def test_an_address_that_now_names_the_port_itself_stays_bound(self):
        stack = self.create(t.associated())
        direct = t.only(t.associated(), 'address', 'port')
        direct['address']['properties']['port_id'] = t.ref('port')
        self.completes(stack.update(direct))
        self.is_bound_to(stack, 'port')

    def test_an_address_that_a_server_now_names_stays_bound(self):
        stack = self.create(t.associated() | with_server())
        self.completes(stack.update(with_server(floating_ip=t.ref('address'))))
        self.is_bound_to(stack, 'port')

    def test_an_address_that_a_server_gives_to_an_association_stays(self):
        stack = self.create(with_server(floating_ip=t.ref('address')))
        self.completes(stack.update(t.associated() | with_server()))
        self.is_bound_to(stack, 'port')

    def test_a_rolled_back_association_does_not_keep_a_servers_address(self):
        old = with_server(floating_ip=t.ref('address')) | OTHER
        stack = self.create(old)
        new = old | t.associated(port_id=t.ref('other'))
        new['typo'] = t.volume(size=9999, depends_on=['association'])
        self.ends(
            stack.update(new, disable_rollback=False), 'ROLLBACK_COMPLETE'
        )
        (address,) = self.cloud.neutron.find('floatingip')
        self.assertNotEqual(stack['other'], address['port_id'])

    def test_two_associations_that_swap_addresses_are_both_bound(self):
        def both(first, second):
            more = t.associated(
                'b', floatingip_id=t.ref(second), port_id=t.ref('other')
            )
            return (
                more
                | t.associated('a', floatingip_id=t.ref(first))
                | OTHER
                | {'second': more['address']}
            )

        stack = self.create(both('address', 'second'))
        self.completes(stack.update(both('second', 'address')))
        found = self.cloud.neutron.find('floatingip')
        self.assertEqual(
            {stack['second']: stack['port'], stack['address']: stack['other']},
            {each['id']: each['port_id'] for each in found},
        )

    def test_a_renamed_nested_stack_whose_unbind_is_slow_stays_bound(self):
        ends = {
            key: {'get_param': key} for key in ('floatingip_id', 'port_id')
        }
        inner = t.associated(**ends)['association']
        files = {'inner.yaml': t.template({'association': inner}, ends)}

        def named(name, **more):
            resources = t.associated(name, **more)
            resources[name]['type'] = 'inner.yaml'
            return resources

        stack = self.create(named('old'), files=files)
        self.fault(BIND, proxy.slow(20))
        renamed = named('new', depends_on=['volume']) | {'volume': t.volume()}
        self.completes(stack.update(renamed, files=files))
        self.is_bound_to(stack, 'port')

    def test_two_associations_that_are_removed_together_leave_it_unbound(self):
        both = (
            t.associated('old')
            | OTHER
            | t.associated('new', port_id=t.ref('other'), depends_on=['old'])
        )
        stack = self.create(both)
        both['new']['depends_on'] = []
        self.completes(stack.update(both))
        self.fault(BIND, proxy.slow(20))
        self.completes(stack.update(t.only(both, 'address', 'port', 'other')))
        self.is_bound_to(stack, None)

    def test_an_address_that_loses_its_port_and_its_association_is_free(self):
        both = t.associated()
        both['address']['properties']['port_id'] = t.ref('port')
        stack = self.create(both)
        self.completes(stack.update(t.only(t.associated(), 'address', 'port')))
        self.is_bound_to(stack, None)

    def test_a_removed_association_unbinds_its_address(self):
        stack = self.create(t.associated())
        self.completes(stack.update(t.only(t.associated(), 'address', 'port')))
        self.is_bound_to(stack, None)

    def test_a_rollback_binds_the_address_to_the_old_port_again(self):
        stack = self.create(
            t.associated('old') | {'user': t.value(t.ref('old'))}
        )
        moved = t.associated('new', port_id=t.ref('other')) | {
            'other': t.resource('OS::Neutron::Port', network='shared'),
            'typo': t.volume(size=9999, depends_on=['new']),
            'user': t.value(t.ref('typo')),
        }
        self.ends(
            stack.update(moved, disable_rollback=False), 'ROLLBACK_COMPLETE'
        )
        self.is_bound_to(stack, 'port')


class AssociationsThatChangeHandsInALegacyStack(AssociationsThatChangeHands):
    convergence = False
    # The legacy engine runs one step at a time, and deletes the old one first.
    test_an_old_association_whose_request_is_slow_unbinds_nothing = None
