"""The options accept values as people and deployment tools write them."""

import pathlib

import fixtures
from heat.tests import common
from oslo_config import cfg

from heat_fixes import opts
from tests import heat_case


class OptionsAsPeopleTypeThem(common.HeatTestCase):
    def setUp(self):
        self.useFixture(heat_case.Plugin())
        super().setUp()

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
