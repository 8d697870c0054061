"""A stack's next operation tries its follow-ups, and never waits for them."""

from tests.cloud import templates as t
from tests.fake import followed
from tests.unit.examples import booted_with_volume


class NextOperationOfAStackWithLeftovers(followed.FollowedCase):
    def blocked(self):
        stack = self.create(booted_with_volume())
        server, self.outage_of_nova = stack['server'], self.away('nova')
        return self.fails(stack.delete(), server, "the stack's own leftover")

    def test_a_later_delete_removes_the_leftover_that_blocked_it(self):
        stack = self.blocked()
        self.outage_of_nova.end()
        self.completes(stack.delete())
        self.all_goes()

    def test_a_colleagues_delete_removes_the_leftover_that_blocked_it(self):
        stack = self.blocked()
        self.outage_of_nova.end()
        self.completes(stack.delete(self.me.add_user('colleague')))
        self.all_goes()

    def test_a_later_delete_is_not_held_up_by_a_follow_up(self):
        stack = self.create({'volume': t.volume()})
        self.away('cinder')
        self.completes(stack.update({}))
        began = self.clock.now
        self.completes(stack.delete())
        self.assertLess(self.clock.now - began, 5)
