"""The ``heat-fixes`` command, and what is said of a configuration file."""

import contextlib
import importlib.metadata
import io
import json
import logging
import os
import pathlib
import unittest
from unittest import mock

import fixtures
from heat.common import exception
from heat.engine import resources
from keystoneauth1 import loading
from oslo_config import cfg
from oslo_upgradecheck import upgradecheck

import heat_fixes
from heat_fixes import compat, errors, features, loader, opts, spelling
from heat_fixes.clients import backend
from heat_fixes.clients.http import session
from heat_fixes.commands import cli
from tests.unit import test_engine, test_loader

SUCCESS, WARNING, FAILURE = range(3)
TRUSTEE = """
[trustee]
auth_type = v3password
auth_url = http://keystone.invalid/v3
username = heat
password = any
user_domain_id = default
"""


class FileCase(test_engine.EngineCase):
    def setUp(self):
        super().setUp()
        self.home = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.patchobject(backend, 'Extended', new=backend.Clients)
        for group, name in (
            (None, 'plugin_dirs'),
            (opts.GROUP, 'outage_timeout'),
        ):
            cfg.CONF.clear_override(name, group)

    def write(self, text, name='heat.conf'):
        path = self.home / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return str(path)

    def read(self, text):
        cfg.CONF(['--config-file', self.write(text)], default_config_dirs=[])


class Check(FileCase):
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

    def test_plugin_dir(self):
        self.assertEqual(
            heat_fixes.plugin_dir() + '\n', self.run_command('plugin-dir')
        )
        self.assertEqual(0, self.status)

    def test_a_good_configuration(self):
        self.assertEqual({}, self.check())
        self.assertEqual((SUCCESS, 7), (self.status, len(self.rows)))
        self.says('Engine guards', ', '.join(features.GUARDS))
        self.assertNotIn('your own', self.rows['HTTP policy']['details'])

    def test_files_may_come_on_either_side_and_the_last_wins(self):
        first = self.write('[heat_fixes]\ndisabled_guards = pacing')
        self.write('[heat_fixes]\ndisabled_guards = threads', 'd/a.conf')
        more = '--config-dir', str(self.home / 'd')
        self.report('--config-file', first, 'check', *more)
        self.says('Engine guards', 'threads is off')

    def test_without_the_plugin(self):
        self.initialise.side_effect = None
        self.assertEqual(
            {
                'Plugin': FAILURE,
                'Resource types': FAILURE,
                'HTTP policy': FAILURE,
                'Token renewal': FAILURE,
                'Engine guards': FAILURE,
            },
            self.check(),
        )
        self.assertEqual(FAILURE, self.status)
        self.says('Plugin', f'Add {heat_fixes.plugin_dir()} to plugin_dirs')
        self.says('Plugin', str(self.home / 'heat.conf'))

    def test_the_table_keeps_a_long_path_whole(self):
        path = str(self.home / ('no-such-' * 12))
        table = self.run_command('check', '--config-file', path)
        self.assertIn(path, table)

    def test_a_file_that_cannot_be_read_ends_the_checks(self):
        self.assertEqual({'Plugin': FAILURE}, self.check('no equals sign'))
        self.assertEqual(['Plugin'], list(self.rows))
        self.says('Plugin', 'cannot be read')

    def test_a_value_that_would_stop_the_engine(self):
        found = self.check('[heat_fixes]\nrequest_timeout = 0')
        self.assertEqual(FAILURE, found['Plugin'])
        self.says('Plugin', 'would not start: [heat_fixes] request_timeout')

    def test_a_relative_directory(self):
        self.assertEqual({'Plugin': WARNING}, self.check(dirs=',site'))
        self.assertEqual(WARNING, self.status)
        self.says('Plugin', "['site']")

    def test_the_tested_releases(self):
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

    def test_a_misspelt_option(self):
        found = self.check('[heat_fixes]\nrequest_timout = 5')
        self.assertEqual({'Options': WARNING}, found)
        self.says('Options', 'Did you mean request_timeout?')

    def test_types_that_are_mapped_elsewhere(self):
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

    def test_an_operators_backend(self):
        name = f'{test_loader.__name__}.SiteBackend'
        self.assertEqual({}, self.check(f'cloud_backend = {name}'))
        self.says('HTTP policy', 'on top of your own cloud_backend')

    def test_a_session_that_cannot_be_converted(self):
        self.patchobject(session.Session, 'install', return_value=False)
        self.assertEqual({'HTTP policy': WARNING}, self.check())

    def test_each_reason_that_tokens_are_not_renewed(self):
        for text, trustee, why in (
            ('deferred_auth_method = password', TRUSTEE, 'get no trust'),
            ('', '', 'no trustee'),
            ('', '[trustee]\nauth_type = unheard-of', 'no trustee'),
            ('[heat_fixes]\nrenew_expired_tokens = no', TRUSTEE, 'is false'),
            ('[heat_fixes]\ndisabled_guards = credentials', TRUSTEE, 'is off'),
        ):
            found = self.check(text, trustee)
            self.assertEqual(WARNING, found['Token renewal'])
            self.says('Token renewal', why)

    def test_with_every_guard_off(self):
        found = self.check(
            f'[heat_fixes]\ndisabled_guards = {",".join(features.GUARDS)}'
        )
        self.assertEqual(WARNING, found['Engine guards'])
        self.says('Engine guards', 'Active: none. operations is off: it is')

    def test_outside_heats_environment(self):
        missing = ImportError('No module named heat')
        self.patchobject(compat, 'choose_threads', side_effect=missing)
        with contextlib.redirect_stderr(io.StringIO()) as output:
            self.assertEqual(255, cli.main(['check']))
        self.assertIn('named heat. Install heat-fixes', output.getvalue())


class Spelling(FileCase):
    def mistakes(self, text):
        self.read(text)
        return [each.partition(': ')[2] for each in spelling.mistakes()]

    def test_each_kind_of_mistake(self):
        for text, said in (
            (
                '[heat_fixes]\nplugin_dirs = /a',
                'plugin_dirs belongs in [DEFAULT].',
            ),
            ('[HEAT_FIXES]\nzzz = 1', '[HEAT_FIXES] zzz is not an option.'),
            (
                '[heat-fixes]\nleaf_interval = 1',
                '[heat-fixes] should be [heat_fixes].',
            ),
            (
                '[DEFAULT]\nleaf_interval = 1',
                'leaf_interval belongs in [heat_fixes], not [DEFAULT].',
            ),
        ):
            self.assertEqual([said], self.mistakes(text))

    def test_what_is_right_or_is_anothers(self):
        text = (
            '[DEFAULT]\ndebug = false\n[heat_fixes]\nleaf_interval = 1\n'
            '[heat_api]\nrequest_timeout = 1'
        )
        self.assertEqual([], self.mistakes(text))

    def test_a_directorys_files_are_read_in_order(self):
        b, a, _ = (
            self.write('', f'[d]/{name}') for name in ('b.conf', 'a.conf', 'c')
        )
        main = self.write('')
        cfg.CONF(['--config-file', main, '--config-dir', os.path.dirname(a)])
        self.assertEqual([main, a, b], spelling.files())

    def test_a_file_that_is_no_longer_readable(self):
        self.read('[heat_fixes]\nzzz = 1')
        (self.home / 'heat.conf').unlink()
        self.assertEqual([], spelling.mistakes())


class Loading(FileCase):
    def test_a_mistake_is_logged_and_stops_nothing(self):
        self.read('[heat_fixes]\nzzz = 1')
        self.assertIn('OS::Cinder::Volume', loader.load())
        self.assertIn('zzz is not an option', self.LOG.output)

    def test_a_service_that_cannot_be_given_up_on(self):
        self.read('[heat_fixes]\nassume_gone_when_down = object-store,network')
        loader.load()
        self.assertIn('no effect on object-store', self.LOG.output)
        self.assertNotIn('no effect on network', self.LOG.output)

    def test_the_package_may_not_hide_another_plugin(self):
        package = os.path.dirname(heat_fixes.__file__)
        clash = os.path.dirname(self.write('', 'clash/resources.py'))
        other = os.path.dirname(self.write('', 'other/site_types.py'))
        for dirs in (
            [clash, package],
            [package, other],
            [package, heat_fixes.plugin_dir()],
        ):
            cfg.CONF.set_override('plugin_dirs', dirs)
            self.assertTrue(loader.load())
        cfg.CONF.set_override('plugin_dirs', [package, clash])
        error = self.assertRaises(errors.BadConfiguration, loader.load)
        self.assertIn(f'hides resources in {clash}', str(error))


class Releases(unittest.TestCase):
    def heat(self, version):
        compat.release.cache_clear()
        self.addCleanup(compat.release.cache_clear)
        found = version or importlib.metadata.PackageNotFoundError
        return mock.patch('importlib.metadata.version', side_effect=[found])

    def test_eventlet_went_in_25(self):
        for version, module in (
            ('24.1.0', 'eventlet'),
            ('25.0.0.0rc1', 'time'),
            (None, 'time'),
        ):
            with self.heat(version):
                self.assertEqual(module, compat.sleep_module())

    def test_threads_are_chosen_only_without_it(self):
        for version, times in (('24.0.0', 0), ('25.0.0', 1)):
            with (
                self.heat(version),
                mock.patch('importlib.import_module') as m,
            ):
                compat.choose_threads()
            self.assertEqual(
                [mock.call('heat.cmd.engine')] * times, m.mock_calls
            )

    def test_the_database_moved_in_21(self):
        for version, name in (
            ('20.0.1', 'heat.db.sqlalchemy.api'),
            ('21.0.0', 'heat.db.api'),
            (None, 'heat.db.api'),
        ):
            with (
                self.heat(version),
                mock.patch('importlib.import_module', str),
            ):
                self.assertEqual(name, compat.database('api'))
