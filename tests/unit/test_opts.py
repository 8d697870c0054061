"""The options accept values as people and deployment tools write them."""

import pathlib

import fixtures
from oslo_config import cfg

from heat_fixes import opts
from tests.unit.cases import EngineCase


class OptionsAsPeopleTypeThem(EngineCase):
    def read(self, text):
        path = self.useFixture(fixtures.TempDir()).join('heat.conf')
        pathlib.Path(path).write_text(f'[heat_fixes]\n{text}\n')
        conf = cfg.ConfigOpts()
        conf.register_opts(opts.OPTS, opts.GROUP)
        conf(['--config-file', path])
        return conf.heat_fixes

    def test_an_option_that_is_left_empty_has_its_default(self):
        for option in opts.OPTS:
            for empty in ('', '""', "' '"):
                value = self.read(f'{option.name} = {empty}')[option.name]
                self.assertEqual(option.default, value, option.name)

    def test_guard_names_and_choices_are_taken_in_any_case(self):
        given = self.read(
            'disabled_guards = Pacing, WATCHDOG\nunreadable_on_delete = Fail'
        )
        self.assertEqual(['pacing', 'watchdog'], given.disabled_guards)
        self.assertEqual('fail', given.unreadable_on_delete)

    def test_nan_is_refused_as_a_number(self):
        given = self.read('leaf_interval = nan')
        self.assertRaises(ValueError, getattr, given, 'leaf_interval')

    def test_features_are_taken_in_any_case_and_with_stray_punctuation(self):
        for typed in (
            'core,hangs',
            'Core, HANGS',
            '"core, hangs"',
            '"core", "hangs"',
            "'core','hangs'",
            '  core  ,  hangs  ',
            ',core,,hangs,',
            'core,\n  hangs',
        ):
            given = self.read(f'enabled_features = {typed}')
            self.assertEqual(['core', 'hangs'], given.enabled_features, typed)
