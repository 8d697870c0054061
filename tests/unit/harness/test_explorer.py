"""The parts of the explorer that need no engine."""

import unittest

import yaml

from heat_fixes import resources
from tests.explore import generator, shrink, template


def drawn(count):
    return [generator.history(0, number) for number in range(count)]


class ExplorerHistories(unittest.TestCase):
    def test_the_same_seed_and_number_always_give_the_same_history(self):
        self.assertEqual(drawn(20), drawn(20))
        self.assertNotEqual(generator.history(0, 1), generator.history(1, 0))

    def test_histories_use_every_type_that_the_plugin_replaces(self):
        written = ''
        for history in drawn(600):
            parts = {}
            for line in history:
                parts = template.merged(parts, line.get('parts', {}))
                written += str(template.Template('stack', parts).request())
        written = written.replace('\\', '').replace('"', "'")
        for name in resources.all_types():
            self.assertIn(f"'{name}'", written)

    def test_each_history_can_be_replayed_from_its_yaml(self):
        for history in drawn(50):
            self.assertEqual(history, yaml.safe_load(yaml.safe_dump(history)))

    def test_a_failing_history_shrinks_to_the_steps_that_it_needs(self):
        part = {'shape': 'server', 'nic': 'port', 'key': True}
        history = [
            {'do': 'create', 'parts': {'a': part, 'b': part}, 'legacy': True},
            {'fault': 'reset', 'at': 'call 3'},
            {'do': 'check'},
            {'do': 'delete', 'engines': 'two'},
            {'fault': 'death', 'at': 'write 5'},
        ]

        def still_fails(shorter):
            has_key = 'key' in shorter[0]['parts'].get('b', ())
            return has_key and {'delete', 'death'} <= {
                line.get('do') or line['fault'] for line in shorter
            }

        self.assertEqual(
            [
                {
                    'do': 'create',
                    'parts': {'b': {'shape': 'server', 'key': True}},
                },
                {'do': 'delete'},
                {'fault': 'death', 'at': 'write 5'},
            ],
            shrink.shrink(history, still_fails),
        )
