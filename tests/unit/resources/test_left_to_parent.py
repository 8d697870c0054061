"""An object that was left to its parent's delete is not forgotten."""

from heat_fixes.follow_ups import record
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, followed


class ObjectsLeftToTheirParent(followed.FollowedCase):
    def fails_before_the_parents_turn(self, stack, wanted):
        """Another resource, which must go before the parent, does not."""
        refusal = self.me.inject(
            'neutron DELETE', proxy.refusal(403), case.ALWAYS
        )
        self.fails(stack.update(wanted))
        refusal.end()

    def test_a_balancers_children_are_listed_and_later_go_with_it(self):
        user = t.resource('OS::Neutron::Net', ['balancer'])
        stack = self.create(t.balancer(depends_on=['user']) | {'user': user})
        (balancer,) = self.cloud.octavia.find('loadbalancer')
        balancer['provisioning_status'] = 'ERROR'
        self.fails_before_the_parents_turn(stack, {})
        self.is_kept('', pools=1)
        self.clock.sleep(record.LIFETIME_SECONDS)
        self.follow_up()
        self.assertEqual(1, len(self.leftovers()))
        self.deletes_cleanly(stack, api=self.me.log_in())
        self.assertEqual([], self.leftovers())

    def test_an_attachment_is_the_stacks_again_if_an_update_wants_it(self):
        user = t.resource('OS::Neutron::Net', ['server'])
        attachment = t.attachment(depends_on=['user'])
        resources = t.attached() | {'user': user, 'attachment': attachment}
        stack = self.create(resources)
        self.me.steer(stack['server'], detach_refusals=99)
        self.fails_before_the_parents_turn(stack, {'volume': t.volume()})
        self.assertEqual(1, len(self.leftovers()))
        self.completes(stack.update(t.attached()))
        self.assertEqual(
            {stack['server']}, self.me.servers_of(stack['volume'])
        )
        self.assertEqual([], self.leftovers())
