"""A member is deleted from its own pool, wherever the pool's name leads."""

from heat_fixes import resource_data
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.resources.octavia.octavia_case import OUTSIDE, OctaviaCase

POOLS = r'octavia GET .*/pools(\?|$)'


class MembersOfAPoolGivenByName(OctaviaCase):
    def create_without_the_pools_id(self):
        """As a stack that stock Heat made."""
        stack = self.create({'member': t.member('web')})
        stack.forget('member', resource_data.PARENT)
        return stack

    def rename(self):
        self.pool['name'] = 'old'
        self.add_pool('web')

    def test_a_member_is_deleted_though_the_name_leads_to_another_pool(self):
        stack = self.create({'member': t.member('web')})
        self.rename()
        self.deletes_cleanly(stack, OUTSIDE | {'pools': 2})

    def test_with_no_stored_pool_id_the_pool_is_found_by_its_member(self):
        stack = self.create_without_the_pools_id()
        self.rename()
        self.deletes_cleanly(stack, OUTSIDE | {'pools': 2})

    def test_a_member_that_no_pool_lists_counts_as_gone(self):
        stack = self.create_without_the_pools_id()
        self.cloud.octavia.objects['member'].clear()
        self.deletes_cleanly(stack, OUTSIDE)

    def test_a_pool_list_under_a_narrower_trust_proves_no_absence(self):
        stack, api = self.create_without_the_pools_id(), self.expired()
        api.info['roles'] = [*api.info['roles'], {'id': 'x', 'name': 'x'}]
        self.pool['project_id'] = 'another'
        self.fails(stack.delete(api), 'fewer roles')
        self.assertEqual(1, self.holdings()['members'])

    def test_a_member_that_an_unreadable_list_hides_is_recorded(self):
        stack = self.create_without_the_pools_id()
        member = stack['member']
        self.fault(POOLS, proxy.EMPTY_200, case.ALWAYS)
        self.completes(stack.delete())
        self.assertIn(member, stack.events('Assumed gone')[0])

    def test_a_404_from_a_pool_that_has_taken_the_name_is_recorded(self):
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

    def test_with_a_stored_pool_id_an_unreadable_list_does_not_matter(self):
        stack = self.create({'member': t.member('web')})
        self.me.inject(POOLS, proxy.EMPTY_200, case.ALWAYS)
        self.deletes_cleanly(stack, OUTSIDE)
        self.assertEqual([], stack.events('Assumed'))
