"""How far a traversal has got."""

from heat_fixes.engine import db, traversal
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.cases import never_create


class TraversalProgress(case.StackCase):
    def test_ready_resources_are_those_that_may_start_and_are_not_done(self):
        never_create(self)
        stack = self.start(
            {
                'done': t.nothing(),
                'running': t.pause(['done']),
                'waiting': t.nothing(['running']),
                'done_alone': t.nothing(),
            }
        )
        stack.wait(5)
        (row,) = db.stacks_in_progress()
        self.assertEqual({str(stack.row('running').id)}, traversal.ready(row))
