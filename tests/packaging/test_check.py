"""``heat-fixes check``, and the layouts of ``plugin_dirs`` that it loads."""

import os
import shutil

from tests.packaging import base

OTHER_PLUGIN = """
from heat.engine import resource
class Mine(resource.Resource):
    pass
def resource_mapping():
    return {%r: Mine}
"""


class Layouts(base.Case):
    def test_the_plugin_loads_from_its_package_and_if_listed_twice(self):
        printed = self.plugin_dir()
        self.is_active(plugin_dirs=f'{printed.parent}, {printed}/,{printed}')

    def test_the_plugin_loads_from_a_symlink_to_its_package(self):
        (self.tmp / 'heat_fixes').symlink_to(self.plugin_dir().parent)
        self.is_active(plugin_dirs=self.tmp)

    def test_the_plugin_loads_from_a_copy_of_its_package(self):
        shutil.copytree(self.plugin_dir().parent, self.tmp / 'lib/heat_fixes')
        self.is_active(plugin_dirs=self.tmp / 'lib')

    def test_the_plugin_loads_after_another_with_the_same_module_names(self):
        for name in ('resources', 'plugin'):
            self.write(f'other/{name}.py', OTHER_PLUGIN % f'My::{name}')
        self.is_active(
            plugin_dirs=f'{self.tmp}/other,{self.plugin_dir().parent}'
        )

    def test_the_package_refuses_to_hide_a_later_plugin(self):
        self.write('other/resources.py', OTHER_PLUGIN % 'My::Thing')
        listed = f'{self.plugin_dir().parent},{self.tmp}/other'
        self.reports(2, 'hides resources', plugin_dirs=listed)


class Reports(base.Case):
    def test_each_mistake_in_a_report_command_gets_a_one_line_error(self):
        def conf(url):
            text = f'[database]\nconnection = {url}\n'
            return f'--config-file={self.write(f"{len(url)}.conf", text)}'

        for words, said in (
            (['--config-file=missing.conf'], 'missing.conf'),
            ([conf('')], 'connection'),
            ([conf('sqlite:///none.db')], 'no database'),
            ([conf('mysql+pymysql://u:secret@127.0.0.1:1/h')], 'connect'),
            (['--older-than', 'soon'], 'minutes'),
        ):
            done = self.heat_fixes('stacks', *words, check=False)
            self.assertEqual(2, done.returncode, done.stderr)
            self.assertIn(said, done.stderr.splitlines()[-1])
            self.assertNotRegex(done.stderr, 'Traceback|secret')


class Findings(base.Case):
    def test_check_fails_if_plugin_dirs_lacks_the_directory(self):
        spaced = f'/usr/lib/heat {self.plugin_dir()}'
        self.reports(
            2, f'Add {self.plugin_dir()} .*commas', plugin_dirs=spaced
        )

    def test_check_warns_of_types_that_are_mapped_elsewhere(self):
        self.write('other/mine.py', OTHER_PLUGIN % 'OS::Neutron::Net')
        registry = 'resource_registry: {OS::Cinder::Volume: OS::Heat::None}'
        self.write('environment.d/site.yaml', registry)
        self.reports(
            1,
            'Cinder::Volume maps to .*None.*Neutron::Net maps to .*mine.Mine',
            plugin_dirs=f'{self.plugin_dir()},{self.tmp}/other',
        )

    def test_check_accepts_only_a_cloud_backend_that_can_be_extended(self):
        self.write(
            'site_backend.py',
            'from heat.engine import clients\n'
            'class Good(clients.OpenStackClients): pass\n'
            'class Foreign: pass\n',
        )
        env = os.environ | {'PYTHONPATH': str(self.tmp)}
        self.is_active('cloud_backend = site_backend.Good', env=env)
        foreign = 'cloud_backend = site_backend.Foreign'
        self.reports(2, foreign, foreign, env=env)

    def test_check_warns_if_there_is_no_trustee(self):
        self.reports(1, r'\[trustee\]', trustee='')

    def test_check_warns_if_stacks_get_no_trust(self):
        self.reports(
            1, 'deferred_auth_method', 'deferred_auth_method = password'
        )

    def test_check_warns_of_misspelt_and_misplaced_options(self):
        self.reports(
            1,
            r'detach_attempts belongs.*mean outage_timeout.*\[heat-fixes\]',
            'detach_attempts = 2\n[Heat_Fixes]\noutage_timout = 5\n'
            '[heat-fixes]',
        )

    def test_check_fails_on_a_bad_value_and_names_the_option(self):
        self.reports(
            2, 'request_timeout', '[heat_fixes]\nrequest_timeout = 2m'
        )

    def test_check_gives_no_warning_for_what_was_switched_off(self):
        self.is_active('[heat_fixes]\ndisabled_guards = pacing')
        self.is_active('[heat_fixes]\nenabled_features = core')

    def test_check_warns_of_a_feature_that_lacks_one_that_it_needs(self):
        listed = '[heat_fixes]\nenabled_features = core, resume, hangs'
        self.reports(1, 'resume is off: it needs create_recovery', listed)

    def test_check_accepts_quotes_case_colons_and_crlf(self):
        self.is_active(
            '; mine\r\n[heat_fixes]\r\nrenew_expired_tokens: Yes\r\n'
            'assume_gone_when_down = "Load-Balancer", \'dns\',\r\n',
            plugin_dirs=f'"{self.plugin_dir()}"',
        )

    def test_check_reads_a_config_dir_and_prints_a_table(self):
        self.write('conf.d/a.conf', base.TRUSTEE)
        self.write(
            'conf.d/b.conf', f'[DEFAULT]\nplugin_dirs={self.plugin_dir()}'
        )
        table = self.heat_fixes('--config-dir', 'conf.d', 'check').stdout
        self.assertEqual(8, table.count('| Result: Success'))

    def test_check_fails_on_a_missing_file_and_names_it(self):
        done = self.heat_fixes(
            'check', '--config-file', 'none.conf', check=False
        )
        self.assertEqual(2, done.returncode)
        self.assertIn('none.conf', done.stdout)
