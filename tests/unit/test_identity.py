"""Lost calls for what Heat makes in Keystone for its own use."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case

WITH_A_USER = {'user': t.resource('AWS::IAM::User')}


class OwnObjects(case.StackCase):
    def test_lost_replies_leave_one_of_each(self):
        plurals = 'trusts', 'projects', 'users'
        for plural in plurals:
            self.fault(f'keystone POST .*/{plural}$', proxy.LOST_REPLY)
        stack = self.create(WITH_A_USER)
        self.leaves(dict.fromkeys(plurals, 1))
        self.deletes_cleanly(stack)

    def test_another_stacks_trust_is_not_adopted(self):
        self.create({})
        self.fault('keystone POST .*/trusts$', proxy.RESET)
        self.create({})
        self.assertEqual(2, self.holdings()['trusts'])

    def test_a_request_that_meets_its_earlier_copy(self):
        def land_first(call):
            self.clock.sleep(2)

        projects = 'keystone POST .*/projects$'
        self.fault(projects, proxy.late(3))
        self.fault(projects, land_first)
        stack = self.create(WITH_A_USER)
        answers = [call.answer for call in self.me.calls(projects)]
        self.assertEqual([201, 409], answers)
        self.deletes_cleanly(stack)

    def test_a_conflict_at_the_first_request_is_final(self):
        self.fault('keystone POST .*/users$', proxy.refusal(409))
        self.deletes_cleanly(self.fails(self.start(WITH_A_USER), '409'))
