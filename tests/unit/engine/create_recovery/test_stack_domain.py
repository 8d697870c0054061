"""Heat's own user, whose ID Heat has never stored."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case


class UsersWithNoStoredId(case.StackCase):
    def test_a_delete_finds_the_user_of_a_create_that_has_failed(self):
        self.fault('keystone POST .*/users$', proxy.LOST_REPLY)
        self.fault('keystone GET .*/users', proxy.refusal(403))
        stack = self.fails(self.start({'user': t.resource('AWS::IAM::User')}))
        self.assertEqual(1, self.holdings()['users'])
        self.deletes_cleanly(stack)
