"""Options that oslo.config would ignore are found and described."""

import os

from oslo_config import cfg

from heat_fixes import spelling
from tests.unit.cases import ConfigFileCase


class MisspeltOptions(ConfigFileCase):
    def mistakes(self, text):
        self.read(text)
        return [each.partition(': ')[2] for each in spelling.mistakes()]

    def test_each_misplaced_or_unknown_name_is_described(self):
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

    def test_right_options_and_those_of_other_sections_are_no_mistake(self):
        text = (
            '[DEFAULT]\ndebug = false\n[heat_fixes]\nleaf_interval = 1\n'
            '[heat_api]\nrequest_timeout = 1'
        )
        self.assertEqual([], self.mistakes(text))

    def test_the_conf_files_of_a_directory_are_read_in_order(self):
        b, a, _ = (
            self.write('', f'[d]/{name}') for name in ('b.conf', 'a.conf', 'c')
        )
        main = self.write('')
        cfg.CONF(['--config-file', main, '--config-dir', os.path.dirname(a)])
        self.assertEqual([main, a, b], spelling.files())

    def test_a_file_that_has_become_unreadable_is_skipped(self):
        self.read('[heat_fixes]\nzzz = 1')
        (self.directory / 'heat.conf').unlink()
        self.assertEqual([], spelling.mistakes())
