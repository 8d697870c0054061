"""Lost calls for what Heat makes in Keystone for its own use."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case

WITH_A_USER = {'user': t.resource('AWS::IAM::User')}


class LostCallsForHeatsKeystoneObjects(case.StackCase):
    def test_lost_replies_leave_one_trust_one_project_and_one_user(self):
        plurals = 'trusts', 'projects', 'users'
        for plural in plurals:
            self.fault(f'keystone POST .*/{plural}$', proxy.LOST_REPLY)
        stack = self.create(WITH_A_USER)
        self.leaves(dict.fromkeys(plurals, 1))
        self.deletes_cleanly(stack)

    def test_another_stacks_trust_is_not_adopted_after_a_reset(self):
        self.create({})
        self.fault('keystone POST .*/trusts$', proxy.RESET)
        self.create({})
        self.assertEqual(2, self.holdings()['trusts'])

    def test_a_trust_request_carries_the_released_markers(self):
        self.fault('keystone POST .*/trusts$', proxy.RESET)
        self.create({})
        first, second = self.me.calls('keystone POST .*/trusts$')
        self.assertIn(b'"heat_fixes_request"', first.body)
        self.assertIn(b'"heat_fixes_resent"', second.body)

    def test_a_resent_create_that_meets_its_late_copy_adopts_it(self):
        def land_first(call):
            self.clock.sleep(2)

        projects = 'keystone POST .*/projects$'
        self.fault(projects, proxy.late(3))
        self.fault(projects, land_first)
        stack = self.create(WITH_A_USER)
        answers = [call.answer for call in self.me.calls(projects)]
        self.assertEqual([201, 409], answers)
        self.deletes_cleanly(stack)

    def test_a_conflict_at_the_first_request_fails_the_create(self):
        self.fault('keystone POST .*/users$', proxy.refusal(409))
        self.deletes_cleanly(self.fails(self.start(WITH_A_USER), '409'))
