"""The delete of a load balancer, or of an object under one."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, octavia, wire
from tests.fake.octavia import STATUS
from tests.unit.resources.octavia.octavia_case import OUTSIDE, OctaviaCase


class DeleteOfABalancerInError(case.StackCase):
    def broken(self, resources=None, kind='loadbalancer', **arguments):
        resources = resources or t.only(t.cluster(), 'member', 'monitor')
        stack = self.create(resources, **arguments)
        (self.parent,) = self.cloud.octavia.find(kind)
        self.parent[octavia.STATUS] = 'ERROR'
        return stack

    def test_a_balancer_in_error_goes_with_all_its_children(self):
        self.deletes_cleanly(self.broken())

    def test_the_cascade_is_sent_only_in_the_balancers_own_turn(self):
        resources = t.only(t.cluster(), 'member', 'monitor')
        resources['user'] = t.nothing(['balancer'])
        hook = {'resources': {'user': {'hooks': 'pre-delete'}}}
        stack = self.broken(resources, params={'resource_registry': hook})
        stack.delete().wait(60)
        self.assertEqual(1, self.holdings()['members'])
        self.assertEqual([], self.me.calls('octavia DELETE .*cascade'))
        stack.signal('user', unset_hook='pre-delete')
        self.completes(stack)
        self.leaves()

    def test_a_pool_in_error_goes_with_its_children_and_no_cascade(self):
        self.deletes_cleanly(self.broken(kind='pool'))
        self.assertEqual([], self.me.calls('octavia DELETE .*cascade'))

    def test_a_listener_from_outside_the_stack_prevents_the_cascade(self):
        stack = self.broken()
        theirs = self.cloud.octavia.add(
            'listener', self.me.id, loadbalancer_id=self.parent['id']
        )
        self.fails(stack.delete(), 'is in ERROR', '--cascade')
        for words in (theirs['id'], f'failover {self.parent["id"]}'):
            self.assertIn(words, stack.reason[:255])
        self.assertEqual(2, self.holdings()['listeners'])

    def test_a_retained_child_prevents_the_cascade(self):
        resources = t.only(t.cluster(), 'member', 'monitor')
        resources['monitor']['deletion_policy'] = 'Retain'
        stack = self.broken(resources)
        self.fails(stack.delete(), 'must stay')
        self.assertEqual(1, self.holdings()['healthmonitors'])

    def test_a_child_with_an_external_id_prevents_the_cascade(self):
        resources = t.only(t.cluster(), 'member', 'monitor')
        monitor = resources.pop('monitor')
        del monitor['deletion_policy']
        stack = self.create(resources)
        monitor['external_id'] = self.cloud.octavia.add(
            'healthmonitor',
            self.me.id,
            pool_id=stack['pool'],
            provisioning_status='ACTIVE',
        )['id']
        self.completes(stack.update(resources | {'monitor': monitor}))
        self.cloud.octavia.find('loadbalancer')[0][octavia.STATUS] = 'ERROR'
        self.fails(stack.delete(), 'must stay')
        self.assertEqual(1, self.holdings()['healthmonitors'])

    def test_a_balancer_that_stays_pending_is_named_at_the_timeout(self):
        stack = self.broken()
        self.parent[octavia.STATUS] = 'PENDING_UPDATE'
        self.fails(stack.delete(), self.parent['id'], 'PENDING_UPDATE')

    def test_an_octavia_that_is_gone_for_good_is_waited_for_once(self):
        self.configure(assume_gone_when_down='load-balancer')
        resources = t.balancer() | {'member': t.member(t.ref('pool'))}
        stack = self.create(resources, timeout_mins=7)
        self.fault('octavia', proxy.page(503), case.ALWAYS)
        self.completes(stack.delete())
        self.assertEqual(3, len(stack.events('Assumed gone')))

    def test_an_update_that_keeps_the_balancer_fails_with_no_cascade(self):
        stack = self.broken()
        self.fails(stack.update(t.only(t.cluster(), 'pool')), 'in ERROR')
        self.assertEqual(1, self.holdings()['loadbalancers'])


class OctaviaDeletes(OctaviaCase):
    def test_a_blocked_balancer_names_its_children_from_outside(self):
        stack = self.create({'balancer': t.balancer()['balancer']})
        pool = self.add('pool', loadbalancer_id=stack['balancer'])
        self.fails(stack.delete(), f'pool delete {pool["id"]}', 'status show')
        self.cloud.octavia.remove('pool', pool)
        self.fault('octavia DELETE', proxy.refusal(403))
        self.fails(stack.delete(), '403')
        (balancer,) = self.cloud.octavia.find(
            'loadbalancer', id=stack['balancer']
        )
        balancer[STATUS] = 'PENDING_UPDATE'
        self.clock.after(5, balancer.update, {STATUS: 'ERROR'})
        self.deletes_cleanly(stack, OUTSIDE)

    def test_a_listener_in_error_does_not_block_its_policys_delete(self):
        listener = self.add('listener', loadbalancer_id=self.balancer['id'])
        policy = t.resource(
            'OS::Octavia::L7Policy', listener=listener['id'], action='REJECT'
        )
        stack = self.create({'policy': policy})
        listener[STATUS] = 'ERROR'
        self.fault('octavia DELETE', proxy.refusal(409), 2)
        self.deletes_cleanly(stack, OUTSIDE | {'listeners': 1})

    def ends_its_delete_in(self, status):
        stack = self.create(self.member())
        (member,) = self.cloud.octavia.find('member')
        change = wire.Then(function=lambda: member.update({STATUS: status}))
        self.fault('octavia DELETE', change)
        return stack.delete()

    def test_a_delete_that_ends_in_error_fails(self):
        self.fails(self.ends_its_delete_in('ERROR'), 'failed to delete')
        self.assertEqual(1, self.holdings()['members'])

    def test_an_object_shown_as_deleted_counts_as_gone(self):
        self.completes(self.ends_its_delete_in('DELETED'))
        self.assertEqual(1, len(self.me.calls('octavia DELETE')))
