"""Which work an engine process says that it has in hand."""

from heat_fixes.engine import activity, db
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.cases import never_create


class WorkInHand(case.StackCase):
    def test_an_engine_claims_only_its_work_unless_more_may_be_queued(self):
        never_create(self)
        stack = self.start({'slow': t.pause()})
        self.clock.sleep(2)
        (row,) = db.resources([stack.id], locked_only=True)
        traversal = db.stacks_in_progress()[0].traversal
        self.patchobject(activity, 'thread_limit', new=2)
        self.assertTrue(activity.may_have(traversal))
        self.assertTrue(activity.may_have(traversal, [str(row.id)]))
        self.assertFalse(activity.may_have(traversal, ['another']))
        self.assertFalse(activity.may_have('another'))
        self.patchobject(activity, 'thread_limit', new=1)
        self.assertTrue(activity.may_have('another'))
