"""Octavia's types: which 409s are waited out, and whose child is deleted."""

from heat_fixes import resource_data
from heat_fixes.clients.auth import renewal
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, wire
from tests.fake.octavia import STATUS

POOLS = r'octavia GET .*/pools(\?|$)'
OUTSIDE = {'loadbalancers': 1, 'pools': 1}


class OctaviaCase(case.StackCase):
    """A balancer and a pool named 'web' are there, outside the stack."""

    def setUp(self):
        super().setUp()
        self.balancer = self.add('loadbalancer')
        self.pool = self.add_pool('web')

    def add(self, kind, **fields):
        fields[STATUS] = 'ACTIVE'
        return self.cloud.octavia.add(kind, self.me.id, **fields)

    def add_pool(self, name):
        return self.add('pool', name=name, loadbalancer_id=self.balancer['id'])

    def member(self):
        return {'member': t.member(self.pool['id'])}

    def add_twin(self):
        where = {'address': '192.0.2.250', 'protocol_port': 80}
        return self.add('member', pool_id=self.pool['id'], **where)

    def busy_for(self, seconds):
        self.balancer[STATUS] = 'PENDING_UPDATE'
        self.clock.after(seconds, self.balancer.update, {STATUS: 'ACTIVE'})


class Refusals(OctaviaCase):
    def test_a_busy_balancer_is_waited_for_at_every_step(self):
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

    def test_a_duplicate_fails_in_octavias_words(self):
        self.add_twin()
        began = self.clock.now
        stack = self.fails(self.start(self.member()), 'already using')
        self.assertLess(self.clock.now - began, 60)
        self.deletes_cleanly(stack, OUTSIDE | {'members': 1})

    def test_a_duplicate_whose_twin_goes_in_time_is_made(self):
        twin = self.add_twin()
        self.clock.after(40, self.cloud.octavia.remove, 'member', twin)
        stack = self.create(self.member())
        members = self.cloud.octavia.objects['member']
        self.assertEqual([stack['member']], list(members))

    def test_a_create_under_a_balancer_in_error(self):
        self.balancer[STATUS] = 'ERROR'
        stack = self.start(self.member())
        self.fails(stack, f'--cascade {self.balancer["id"]}', 'is in ERROR')
        self.deletes_cleanly(stack, OUTSIDE)

    def test_a_pool_in_error_counts_once_its_balancer_is_at_rest(self):
        stack = self.create(self.member())
        self.pool[STATUS] = 'ERROR'
        self.busy_for(20)
        self.fails(stack.delete(), f'pool delete {self.pool["id"]}')
        self.assertEqual('ACTIVE', self.balancer[STATUS])
        self.assertEqual(1, self.holdings()['members'])

    def test_other_refusals_are_not_repeated(self):
        self.fault('octavia POST', proxy.refusal(403))
        self.fails(self.start(self.member()), '403')
        self.assertEqual(1, len(self.me.calls('octavia POST')))


class Deletes(OctaviaCase):
    def test_a_balancer_names_children_from_outside(self):
        stack = self.create({'balancer': t.balancer()['balancer']})
        pool = self.add('pool', loadbalancer_id=stack['balancer'])
        self.fails(stack.delete(), f'pool {pool["id"]}', 'status show')
        self.cloud.octavia.remove('pool', pool)
        self.fault('octavia DELETE', proxy.refusal(403))
        self.fails(stack.delete(), '403')
        (balancer,) = self.cloud.octavia.find(
            'loadbalancer', id=stack['balancer']
        )
        balancer[STATUS] = 'PENDING_UPDATE'
        self.clock.after(5, balancer.update, {STATUS: 'ERROR'})
        self.deletes_cleanly(stack, OUTSIDE)

    def test_a_listener_in_error_holds_nothing_up(self):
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

    def test_an_object_shown_as_deleted_has_gone(self):
        self.completes(self.ends_its_delete_in('DELETED'))
        self.assertEqual(1, len(self.me.calls('octavia DELETE')))


class NamedParents(OctaviaCase):
    def create_without_the_pools_id(self):
        """As a stack that stock Heat made."""
        stack = self.create({'member': t.member('web')})
        stack.forget('member', resource_data.PARENT)
        return stack

    def rename(self):
        self.pool['name'] = 'old'
        self.add_pool('web')

    def test_the_name_now_leads_to_another_pool(self):
        stack = self.create({'member': t.member('web')})
        self.rename()
        self.deletes_cleanly(stack, OUTSIDE | {'pools': 2})

    def test_an_older_stack_finds_the_pool_by_its_member(self):
        stack = self.create_without_the_pools_id()
        self.rename()
        self.deletes_cleanly(stack, OUTSIDE | {'pools': 2})

    def test_a_member_of_no_pool_has_gone(self):
        stack = self.create_without_the_pools_id()
        self.cloud.octavia.objects['member'].clear()
        self.deletes_cleanly(stack, OUTSIDE)

    def test_a_list_under_a_narrower_trust_is_no_proof_of_that(self):
        def narrower(auth, *args, **kwargs):
            auth._renewing = auth._narrower = True
            return auth.auth_ref.auth_token

        stack = self.create_without_the_pools_id()
        self.patchobject(renewal.RenewingAuth, 'get_token', new=narrower)
        self.pool['project_id'] = 'another'
        self.fails(stack.delete(), 'fewer roles')
        self.assertEqual(1, self.holdings()['members'])

    def test_an_older_stack_records_what_an_unreadable_list_hides(self):
        stack = self.create_without_the_pools_id()
        member = stack['member']
        self.fault(POOLS, proxy.EMPTY_200, case.ALWAYS)
        self.completes(stack.delete())
        self.assertIn(member, stack.events('Assumed gone')[0])

    def test_nor_is_a_404_from_a_pool_that_has_taken_the_name(self):
        stack = self.create_without_the_pools_id()
        self.rename()
        times = []

        def until_it_is_given_up(call):
            times.append(call.at)
            late = [each for each in times if each >= times[0] + 10]
            return None if late[1:] else proxy.EMPTY_200

        self.fault(POOLS, until_it_is_given_up, case.ALWAYS)
        member = stack['member']
        self.completes(stack.delete())
        self.assertIn(member, stack.events('Assumed gone')[0])

    def test_an_unreadable_list_of_pools_does_not_skip_the_delete(self):
        stack = self.create({'member': t.member('web')})
        self.me.inject(POOLS, proxy.EMPTY_200, case.ALWAYS)
        self.deletes_cleanly(stack, OUTSIDE)
        self.assertEqual([], stack.events('Assumed'))
