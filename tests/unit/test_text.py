"""Text from outside is made safe to show and to paste into a shell."""

import unittest

from heat_fixes.kinds import blockers
from heat_fixes.text import command


class OutsideText(unittest.TestCase):
    def test_hostile_text_is_shortened_and_loses_its_special_characters(self):
        hostile = 'a"; $(x) `y`\n\x1b[2J<b>' + 'z' * 999
        text = blockers.listed(
            [blockers.Blocker('port', hostile, hostile)], ''
        )
        text += command('port', 'show', hostile)[1:-1]
        self.assertNotRegex(text, '[$`\n\x1b<";]')
        self.assertLess(len(text), 400)

    def test_two_routes_to_one_destination_are_two_blockers(self):
        routes = [
            blockers.Blocker('route', '0.0.0.0/0', f'by {x}') for x in 'aab'
        ]
        self.assertEqual(
            'route 0.0.0.0/0 (by a), route 0.0.0.0/0 (by b)',
            blockers.listed(routes, ''),
        )
