"""What ``heat-fixes check`` says of a configuration."""

import contextlib
import io
import json
import logging
from unittest import mock

from heat.common import exception
from heat.engine import resources, service
from heat.engine.resources.openstack.nova import server
from keystoneauth1 import loading
from oslo_config import cfg
from oslo_upgradecheck import upgradecheck

import heat_fixes
from heat_fixes import compat, features, loader
from heat_fixes.clients.http import session
from heat_fixes.commands import cli
from tests import memory
from tests.unit.cases import ConfigFileCase, SiteBackend, remove

SUCCESS, WARNING, FAILURE = range(3)
TRUSTEE = """
[trustee]
auth_type = v3password
auth_url = http://keystone.invalid/v3
username = heat
password = any
user_domain_id = default
"""


class CheckCommand(ConfigFileCase):
    def setUp(self):
        super().setUp()
        self.addCleanup(logging.disable, logging.NOTSET)
        self.addCleanup(vars(upgradecheck).update, dict(vars(upgradecheck)))
        memory.forget()
        # Heat's own function loads plugins only once in a process.
        self.initialise = self.patchobject(resources, 'initialise')
        self.initialise.side_effect = loader.load
        login = loading.get_auth_plugin_conf_options('v3password')
        self.addCleanup(cfg.CONF.unregister_opts, login, 'trustee')
        self.addCleanup(cfg.CONF.reset)  # which must come first

    def run_command(self, *arguments):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            self.status = cli.main(arguments)
        return output.getvalue()

    def check(self, text='', trustee=TRUSTEE, dirs=''):
        listed = f'plugin_dirs = {heat_fixes.plugin_dir()}{dirs}'
        path = self.write(f'[DEFAULT]\n{listed}\n{text}\n{trustee}')
        return self.report('check', '--config-file', path)

    def report(self, *arguments):
        rows = json.loads(self.run_command(*arguments, '--json'))['checks']
        self.rows = {row['check']: row for row in rows}
        return {row['check']: row['result'] for row in rows if row['result']}

    def says(self, name, words):
        self.assertIn(words, self.rows[name]['details'])

    def test_a_good_configuration_passes_every_check(self):
        self.assertEqual({}, self.check())
        self.assertEqual((SUCCESS, 8), (self.status, len(self.rows)))
        self.says('Features', f'Active: {", ".join(features.NAMES)}.')
        self.says('Engine guards', ', '.join(features.GUARDS))
        self.assertNotIn('your own', self.rows['HTTP policy']['details'])

    def test_options_go_either_side_of_the_command_and_the_last_wins(self):
        first = self.write('[heat_fixes]\ndisabled_guards = pacing')
        self.write('[heat_fixes]\ndisabled_guards = threads', 'd/a.conf')
        more = '--config-dir', str(self.directory / 'd')
        self.report('--config-file', first, 'check', *more)
        self.says('Engine guards', 'threads is off')

    def test_checks_fail_and_say_what_to_add_if_no_plugin_is_loaded(self):
        self.initialise.side_effect = None
        self.assertEqual(
            {
                'Plugin': FAILURE,
                'Features': FAILURE,
                'Resource types': FAILURE,
                'HTTP policy': FAILURE,
                'Token renewal': FAILURE,
                'Engine guards': FAILURE,
            },
            self.check(),
        )
        self.assertEqual(FAILURE, self.status)
        self.says('Plugin', f'Add {heat_fixes.plugin_dir()} to plugin_dirs')
        self.says('Plugin', str(self.directory / 'heat.conf'))

    def test_the_table_keeps_a_long_path_whole(self):
        path = str(self.directory / ('no-such-' * 12))
        table = self.run_command('check', '--config-file', path)
        self.assertIn(path, table)

    def test_a_file_that_cannot_be_read_ends_the_checks(self):
        self.assertEqual({'Plugin': FAILURE}, self.check('no equals sign'))
        self.assertEqual(['Plugin'], list(self.rows))
        self.says('Plugin', 'cannot be read')

    def test_a_value_that_would_stop_the_engine_is_a_failure(self):
        found = self.check('[heat_fixes]\nrequest_timeout = 0')
        self.assertEqual(FAILURE, found['Plugin'])
        self.says('Plugin', 'would not start: [heat_fixes] request_timeout')

    def test_a_relative_directory_on_plugin_dirs_is_a_warning(self):
        self.assertEqual({'Plugin': WARNING}, self.check(dirs=',site'))
        self.assertEqual(WARNING, self.status)
        self.says('Plugin', "['site']")

    def test_only_a_heat_release_that_is_untested_is_a_warning(self):
        self.patchobject(compat, 'uses_eventlet', return_value=True)
        self.initialise.side_effect = None
        for release, words in (
            (0, 'of no known version is untested'),
            (17, '17 is untested; 18 to 27 are'),
            (18, '18 is tested'),
            (27, '27 is tested'),
            (28, '28 is untested'),
        ):
            self.patchobject(compat, 'release', return_value=release)
            found = self.check()
            self.assertEqual('untested' in words, 'Heat release' in found)
            self.says('Heat release', words)

    def test_a_misspelt_option_is_a_warning_that_suggests_the_name(self):
        found = self.check('[heat_fixes]\nrequest_timout = 5')
        self.assertEqual({'Options': WARNING}, found)
        self.says('Options', 'Did you mean request_timeout?')

    def test_types_that_are_mapped_elsewhere_are_named_in_a_warning(self):
        ours = resources.global_env().get_resource_info
        volume = ours('OS::Cinder::Volume').value
        mapped = {
            'OS::Cinder::Volume': type('Site', (volume,), {}),
            'OS::Neutron::Net': 'net.yaml',
            'OS::Nova::Server': dict,
        }

        def find(name):
            if name == 'OS::Neutron::Subnet':
                raise exception.EntityNotFound(entity='Type', name=name)
            return mock.Mock(value=mapped.get(name) or ours(name).value)

        self.patchobject(resources.global_env(), 'get_resource_info', new=find)
        self.assertEqual({'Resource types': WARNING}, self.check())
        self.says(
            'Resource types',
            'Not fixed: OS::Neutron::Net maps to net.yaml; '
            'OS::Neutron::Subnet maps to nothing; '
            'OS::Nova::Server maps to builtins.dict.',
        )

    def test_an_operators_own_cloud_backend_passes_and_is_stated(self):
        name = f'{SiteBackend.__module__}.SiteBackend'
        self.assertEqual({}, self.check(f'cloud_backend = {name}'))
        self.says('HTTP policy', 'on top of your own cloud_backend')

    def test_a_session_that_cannot_be_converted_is_a_warning(self):
        self.patchobject(session.Session, 'install', return_value=False)
        self.assertEqual({'HTTP policy': WARNING}, self.check())

    def test_each_unchosen_reason_for_no_token_renewal_is_a_warning(self):
        for text, trustee, why in (
            ('deferred_auth_method = password', TRUSTEE, 'get no trust'),
            ('', '', 'no trustee'),
            ('', '[trustee]\nauth_type = unheard-of', 'no trustee'),
        ):
            found = self.check(text, trustee)
            self.assertEqual(WARNING, found['Token renewal'])
            self.says('Token renewal', why)

    def test_guards_that_the_operator_disabled_pass_and_are_stated(self):
        found = self.check(
            f'[heat_fixes]\ndisabled_guards = {",".join(features.GUARDS)}'
        )
        self.assertEqual({}, found)
        self.says('Engine guards', 'Active: none. operations is off: it is')

    def test_renewal_that_the_operator_switched_off_passes_and_is_stated(self):
        for line, why in (
            ('renew_expired_tokens = no', 'renew_expired_tokens is false'),
            ('disabled_guards = credentials', 'the credentials guard is off'),
        ):
            self.assertEqual({}, self.check(f'[heat_fixes]\n{line}'))
            self.says('Token renewal', 'Tokens are not renewed')
            self.says('Token renewal', why)

    def test_features_that_the_operator_left_out_pass_and_are_stated(self):
        self.assertEqual({}, self.check('[heat_fixes]\nenabled_features=core'))
        self.assertEqual(SUCCESS, self.status)
        self.says('Features', 'Active: core.')
        for name in features.NAMES[1:]:
            self.says('Features', name)
        self.says('Features', 'Active: core. Not in enabled_features: hangs,')
        self.says('Resource types', 'All 4 types')
        self.says('Engine guards', f'{", ".join(features.CORE.guards)}.')

    def test_a_listed_feature_that_lacks_one_it_needs_is_a_warning(self):
        found = self.check('[heat_fixes]\nenabled_features = hangs, resume')
        self.assertEqual({'Features': WARNING}, found)
        self.assertEqual(WARNING, self.status)
        self.says('Features', 'resume is off: it needs create_recovery in')

    def test_a_misspelt_feature_is_a_failure_that_names_the_option(self):
        found = self.check('[heat_fixes]\nenabled_features = core, hang')
        self.assertEqual(FAILURE, found['Plugin'])
        self.says('Plugin', 'would not start: [heat_fixes] enabled_features')

    def test_a_guard_that_does_not_fit_this_heat_is_a_warning(self):
        remove(self, service.EngineService, 'reset_stack_status')
        self.assertEqual({'Engine guards': WARNING}, self.check())
        self.says('Engine guards', 'watchdog is off: this Heat lacks')
        self.says('Engine guards', 'resume is off: it needs the watchdog')

    def test_a_guard_that_needs_a_disabled_one_passes_and_is_stated(self):
        found = self.check('[heat_fixes]\ndisabled_guards = watchdog')
        self.assertEqual({}, found)
        self.says('Engine guards', 'resume is off: it needs the watchdog')

    def test_a_type_that_does_not_fit_this_heat_is_a_warning(self):
        remove(self, server.Server, 'check_suspend_complete')
        self.assertEqual({'Resource types': WARNING}, self.check())
        self.says('Resource types', 'OS::Nova::Server (Server has no method')
