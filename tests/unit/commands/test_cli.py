"""The ``heat-fixes`` command, apart from its reports and checks."""

import contextlib
import io
import logging

from heat.engine import resources
from keystoneauth1 import loading
from oslo_config import cfg
from oslo_upgradecheck import upgradecheck

import heat_fixes
from heat_fixes import compat, loader
from heat_fixes.commands import cli
from tests.unit.cases import ConfigFileCase


class CommandLine(ConfigFileCase):
    def setUp(self):
        super().setUp()
        self.addCleanup(logging.disable, logging.NOTSET)
        self.addCleanup(vars(upgradecheck).update, dict(vars(upgradecheck)))
        # Heat's own loads plugins only once in a process.
        self.patchobject(loader, '_loaded', new=False)
        self.initialise = self.patchobject(resources, 'initialise')
        self.initialise.side_effect = loader.load
        login = loading.get_auth_plugin_conf_options('v3password')
        self.addCleanup(cfg.CONF.unregister_opts, login, 'trustee')
        self.addCleanup(cfg.CONF.reset)  # which must come first

    def run_command(self, *arguments):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            self.status = cli.main(arguments)
        return output.getvalue()

    def test_plugin_dir_prints_the_directory_and_exits_with_0(self):
        self.assertEqual(
            heat_fixes.plugin_dir() + '\n', self.run_command('plugin-dir')
        )
        self.assertEqual(0, self.status)

    def test_without_heat_the_command_says_where_to_install_it(self):
        missing = ImportError('No module named heat')
        self.patchobject(compat, 'choose_threads', side_effect=missing)
        with contextlib.redirect_stderr(io.StringIO()) as output:
            self.assertEqual(255, cli.main(['check']))
        self.assertIn('named heat. Install heat-fixes', output.getvalue())
