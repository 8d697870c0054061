"""A case whose stacks leave objects behind for their follow-ups."""

from heat_fixes.commands import leftovers
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case

MAINTENANCE = proxy.page(200)


class FollowedCase(case.StackCase):
    def setUp(self):
        super().setUp()
        self.configure(outage_timeout=20)

    def away(self, pattern):
        """A maintenance page, until the rule that is returned is ended."""
        return self.me.inject(pattern, MAINTENANCE, case.ALWAYS)

    def assumed_gone(self, resources=None, pattern='cinder', api=None):
        """Delete a stack while a service is away, and bring that back."""
        stack = self.create(resources or {'volume': t.volume(name='data')})
        self.ids = {name: stack[name] for name in resources or ['volume']}
        outage = self.away(pattern)
        self.completes(stack.delete(api))
        outage.end()
        self.clock.sleep(2)
        return stack

    def leftovers(self, closed_too=False):
        return leftovers.listed(None, closed_too)

    def all_goes(self, leaving=None):
        self.follow_up()
        self.assertEqual(leaving or {}, self.holdings())
        self.assertEqual([], self.leftovers())

    def is_kept(self, why, **holdings):
        self.follow_up()
        held = self.holdings()
        self.assertEqual(holdings, {key: held.get(key) for key in holdings})
        outcomes = [each['outcome'] for each in self.leftovers()]
        self.assertIn(why, ' '.join(outcomes))
