"""Loading the plugin, and the configurations that stop the engine."""

import os
import re

from heat.engine import resources
from heat.tests import utils
from oslo_config import cfg

import heat_fixes
import heat_fixes.resources
from heat_fixes import errors, features, loader, opts
from heat_fixes.clients import backend
from heat_fixes.clients.http import session
from tests.unit.cases import ConfigFileCase, EngineCase, SiteBackend


class LoadingWithAConfigFile(ConfigFileCase):
    def test_a_misspelt_option_is_logged_and_the_plugin_still_loads(self):
        self.read('[heat_fixes]\nzzz = 1')
        self.assertIn('OS::Cinder::Volume', loader.load())
        self.assertIn('zzz is not an option', self.LOG.output)

    def test_listing_a_service_that_bypasses_the_session_is_a_warning(self):
        self.read('[heat_fixes]\nassume_gone_when_down = object-store,network')
        loader.load()
        self.assertIn('no effect on object-store', self.LOG.output)
        self.assertNotIn('no effect on network', self.LOG.output)

    def test_plugin_dirs_that_would_hide_another_plugin_stop_the_load(self):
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


class Loading(EngineCase):
    def refuses(self, words):
        error = self.assertRaises(errors.BadConfiguration, loader.load)
        self.assertIn(words, str(error))

    def test_types_are_registered_and_look_like_heats(self):
        for name, ours in heat_fixes.resources.all_types().items():
            self.assertIs(ours, resources.global_env().get_class(name))
            stock = ours.__bases__[-1]
            self.assertEqual(stock.getdoc(), ours.getdoc())
            for part in (
                'properties_schema',
                'attributes_schema',
                'support_status',
                'default_client_name',
                'entity',
            ):
                self.assertIs(getattr(stock, part), getattr(ours, part))

    def test_the_plugins_client_backend_is_the_default(self):
        context = utils.dummy_context()
        self.assertIs(backend.Clients, type(context.clients))
        self.assertIsInstance(context.keystone_session, session.Session)

    def test_an_operators_own_cloud_backend_is_extended(self):
        cfg.CONF.set_override(
            'cloud_backend', f'{SiteBackend.__module__}.SiteBackend'
        )
        loader.load()
        loader.load()
        context = utils.dummy_context()
        self.assertEqual('kept', context.clients.site_method())
        self.assertIsInstance(context.clients, backend.Clients)

    def test_a_cloud_backend_that_cannot_be_extended_stops_the_load(self):
        for name in ('no.such.Backend', 'builtins.dict', 'os.getcwd', 'word'):
            cfg.CONF.set_override('cloud_backend', name)
            self.refuses(f'cloud_backend = {name}')

    def test_a_project_name_in_place_of_a_service_type_stops_the_load(self):
        cfg.CONF.set_override('assume_gone_when_down', 'octavia', opts.GROUP)
        self.refuses('assume_gone_when_down')


class LoadingFeatures(ConfigFileCase):
    def load(self, typed):
        """Load with a value of the option, and return the enabled features."""
        self.read(f'[heat_fixes]\nenabled_features = {typed}')
        loader.load()
        return tuple(feature.name for feature in features.enabled())

    def test_an_empty_enabled_features_means_all_of_them(self):
        self.assertEqual(features.NAMES, self.load(''))

    def test_core_is_loaded_even_if_enabled_features_leaves_it_out(self):
        self.assertEqual(('core', 'performance'), self.load('performance'))
        self.assertTrue(all(map(features.has_guard, features.CORE.guards)))

    def test_a_misspelt_feature_stops_the_load_and_names_the_option(self):
        for typed in ('core, hang', 'create-recovery', 'core hangs'):
            error = self.assertRaises(
                errors.BadConfiguration, self.load, typed
            )
            self.assertIn('[heat_fixes] enabled_features', str(error))
            self.assertIn('create_recovery', str(error))  # among the choices

    def test_a_feature_that_lacks_one_it_needs_is_off_with_a_warning(self):
        self.assertEqual(('core', 'hangs'), self.load('hangs, resume'))
        self.assertFalse(features.has_guard('resume'))
        self.assertRegex(
            self.LOG.output,
            'WARNING .* the resume feature is off: it needs create_recovery',
        )

    def test_a_feature_that_is_left_out_on_purpose_is_no_warning(self):
        self.load('core')
        self.assertNotIn('WARNING', self.LOG.output)

    def test_the_start_up_line_names_the_version_guards_and_features(self):
        self.load('core, performance')
        guards = *features.CORE.guards, *features.PERFORMANCE.guards
        (line,) = re.findall('INFO .*(heat_fixes loaded.*)', self.LOG.output)
        for words in (
            f'version {heat_fixes.__version__}',
            '4 resource types',
            f'the guards {", ".join(guards)}.',
        ):
            self.assertIn(words, line)
        self.assertRegex(line, 'Features: core, performance$')
