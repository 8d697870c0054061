"""A patch checks the method that it wraps, and passes its arguments on."""

import unittest

from heat_fixes.engine import patch


class Patches(unittest.TestCase):
    def test_a_patch_is_refused_if_heat_has_renamed_an_argument(self):
        owner = type('Heat', (), {'method': lambda self, renamed: None})
        self.assertRaises(
            AttributeError,
            patch.Patch,
            owner,
            'method',
            lambda o, s, name: None,
        )

    def test_a_wrapper_gets_the_arguments_that_it_names(self):
        def wrapper(proceed, me, last, only_later='absent'):
            return last, only_later, proceed()

        owner = type('Heat', (), {'method': lambda self, one, last=3: one})
        patch.Patch(owner, 'method', wrapper).install()
        self.assertEqual((3, 'absent', 1), owner().method(1))
        self.assertEqual((2, 'absent', 1), owner().method(1, 2))
        self.assertEqual((2, 'absent', 1), owner().method(last=2, one=1))
