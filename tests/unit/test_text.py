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
