"""The ``heat-fixes`` command, apart from its reports and checks."""

import contextlib
import io
from unittest import mock

import testtools

import heat_fixes
from heat_fixes import compat
from heat_fixes.commands import cli


class CommandLine(testtools.TestCase):
    def test_plugin_dir_prints_the_directory_and_exits_with_0(self):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            self.assertEqual(0, cli.main(['plugin-dir']))
        self.assertEqual(heat_fixes.plugin_dir() + '\n', output.getvalue())

    def test_without_heat_the_command_says_where_to_install_it(self):
        missing = ImportError('No module named heat')
        self.patch(compat, 'choose_threads', mock.Mock(side_effect=missing))
        with contextlib.redirect_stderr(io.StringIO()) as output:
            self.assertEqual(255, cli.main(['check']))
        self.assertIn('named heat. Install heat-fixes', output.getvalue())
