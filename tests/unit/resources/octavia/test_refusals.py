"""Which of Octavia's 409s are waited out, and which fail the resource."""

from tests.cloud import proxy
from tests.fake.octavia import STATUS
from tests.unit.resources.octavia.octavia_case import OUTSIDE, OctaviaCase


class OctaviaRefusals(OctaviaCase):
    def test_a_busy_balancer_is_awaited_in_create_update_and_delete(self):
        resources = self.member()
        self.busy_for(60)
        stack = self.create(resources)
        resources['member']['properties']['weight'] = 7
        self.busy_for(5)
        self.completes(stack.update(resources))
        self.assertTrue(self.cloud.octavia.find('member', weight=7))
        self.busy_for(60)
        self.deletes_cleanly(stack, OUTSIDE)
        self.assertTrue(stack.events('is PENDING_UPDATE'))

    def test_a_duplicate_member_fails_soon_in_octavias_words(self):
        self.add_duplicate()
        began = self.clock.now
        stack = self.fails(self.start(self.member()), 'already using')
        self.assertLess(self.clock.now - began, 60)
        self.deletes_cleanly(stack, OUTSIDE | {'members': 1})

    def test_a_member_is_made_if_its_duplicate_goes_in_time(self):
        duplicate = self.add_duplicate()
        self.clock.after(40, self.cloud.octavia.remove, 'member', duplicate)
        stack = self.create(self.member())
        members = self.cloud.octavia.objects['member']
        self.assertEqual([stack['member']], list(members))

    def test_a_create_under_a_balancer_in_error_fails_and_says_why(self):
        self.balancer[STATUS] = 'ERROR'
        stack = self.start(self.member())
        failover = f'failover {self.balancer["id"]}'
        self.fails(stack, failover, 'is in ERROR', 'delete --cascade')
        self.deletes_cleanly(stack, OUTSIDE)

    def test_a_pool_in_error_is_named_once_its_balancer_is_at_rest(self):
        stack = self.create(self.member())
        self.pool[STATUS] = 'ERROR'
        self.busy_for(20)
        self.fails(stack.delete(), f'pool delete {self.pool["id"]}')
        self.assertEqual('ACTIVE', self.balancer[STATUS])
        self.assertEqual(1, self.holdings()['members'])

    def test_a_refusal_other_than_a_conflict_is_not_retried(self):
        self.fault('octavia POST', proxy.refusal(403))
        self.fails(self.start(self.member()), '403')
        self.assertEqual(1, len(self.me.calls('octavia POST')))
