"""How far a traversal has got."""

from heat_fixes.engine import traversal
from tests.unit.cases import EngineCase


class TraversalProgress(EngineCase):
    def test_ready_resources_are_those_that_may_start_and_are_not_done(self):
        edges = [
            [[2, True], [1, True]],
            [[3, True], [2, True]],
            [[4, True], None],
        ]
        heard = {('2', True): {('1', True)}, ('stack', True): {('4', True)}}
        ready = traversal._unfinished(edges, heard, ('stack', True))
        self.assertEqual({('2', True)}, ready)
