"""An old association never unbinds what another resource has bound."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case

BIND = 'neutron PUT .*/floatingips/'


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
        def server(**more):
            return {
                'server': t.server(networks=[{'port': t.ref('port'), **more}])
            }

        stack = self.create(t.associated() | server())
        kept = t.only(t.associated(), 'address', 'port')
        self.completes(
            stack.update(kept | server(floating_ip=t.ref('address')))
        )
        self.is_bound_to(stack, 'port')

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
