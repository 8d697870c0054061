"""A report's table fits the terminal."""

import os
import unittest
import uuid
from unittest import mock

from heat_fixes.commands import table

ID = str(uuid.UUID(int=7))
ROW = {'id': ID, 'name': 'n' * 30, 'more': 'hidden', 'why': f'see {ID} ' * 20}


def lines(width, row=ROW):
    with mock.patch.dict(os.environ, COLUMNS=str(width)):
        return table.render([row, row], ['id', 'name', 'why']).splitlines()


class Tables(unittest.TestCase):
    def test_at_each_width_all_text_is_shown_and_no_id_is_broken(self):
        for width in range(50, 250, 7):
            shown = lines(width)
            self.assertLessEqual(max(map(len, shown)), width)
            self.assertEqual(42, ''.join(shown).count(ID))
            self.assertNotIn('hidden', ''.join(shown))

    def test_rows_are_side_by_side_only_if_there_is_room(self):
        self.assertRegex(lines(120)[1], r'id +\| name +\| why')
        self.assertRegex(lines(80)[1], f'id +\\| {ID}')

    def test_a_long_name_is_wrapped_and_cannot_control_the_terminal(self):
        shown = lines(80, ROW | {'name': '\x1b' + 'n' * 255})
        self.assertLessEqual(max(map(len, shown)), 80)
        self.assertNotIn('\x1b', ''.join(shown))

    def test_wide_characters_count_twice(self):
        for line in lines(80, ROW | {'why': '数' * 200}):
            self.assertLessEqual(len(line) + line.count('数'), 80)
