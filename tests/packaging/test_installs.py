"""Each kind of source installs beside Heat and changes nothing of Heat's."""

import sys

from tests.packaging import base
from tests.packaging.base import ROOT


class Installs(base.Case):
    def pip(self, *arguments):
        python = self.venv / 'bin/python'
        return self.sh(
            sys.executable, '-m', 'pip', '--python', python, *arguments
        )

    def archive(self):
        tarball = self.tmp / 'archive.tar.gz'
        self.sh(
            'git', 'archive', '--prefix=src/', '-o', tarball, 'HEAD', cwd=ROOT
        )
        return tarball

    def test_a_wheel_sdist_archive_and_git_url_each_install_cleanly(self):
        self.venv = self.new_venv('-r', ROOT / 'tests/requirements/heat27.txt')
        before = self.pip('freeze').stdout.splitlines()
        self.sh('tar', 'xf', self.archive())
        self.sh(sys.executable, '-m', 'uv', 'build', '-o', 'dist', 'src')
        built = sorted(self.tmp.glob('dist/heat_fixes-*'))
        self.assertEqual(2, len(built))
        for source in (*built, self.archive(), f'git+file://{ROOT}'):
            self.pip('install', source)
            after = self.pip('freeze').stdout.splitlines()
            self.assertEqual(before, [p for p in after if 'fixes' not in p])
            self.assertTrue(self.plugin_dir().is_relative_to(self.venv))
            self.is_active()
            self.pip('uninstall', '--yes', 'heat-fixes')

    def test_the_sdists_unit_tests_run_without_the_checkout(self):
        self.sh('tar', 'xf', self.archive())
        self.sh(
            sys.executable, '-m', 'uv', 'build', '--sdist', '-o', '.', 'src'
        )
        self.sh('tar', 'xf', *self.tmp.glob('heat_fixes-*.tar.gz'))
        (source,) = self.tmp.glob('heat_fixes-*/')
        some = 'test_structure|test_fake.Stacks.test_nested'
        done = self.sh(self.venv / 'bin/stestr', 'run', some, cwd=source)
        self.assertRegex(done.stdout, r'Passed: \d\d')

    def test_the_client_plugin_adds_no_package_and_needs_no_heat(self):
        pins = '-c', ROOT / 'tests/requirements/heat27.txt'
        clients = 'python-openstackclient', 'python-heatclient'
        venv = self.venv = self.new_venv(*pins, *clients)
        before = self.pip('freeze').stdout.splitlines()
        self.pip('install', self.archive())
        after = self.pip('freeze').stdout.splitlines()
        self.assertEqual(before, [p for p in after if 'fixes' not in p])
        for words in ('blockers', 'list'), ('resource', 'retain'):
            shown = self.sh(venv / 'bin/openstack', 'help', 'stack', *words)
            self.assertIn('<stack>', shown.stdout)
        modules = 'from heat_fixes.commands import osc_blockers, osc_retain'
        self.sh(venv / 'bin/python', '-c', modules)
        version = self.sh(venv / 'bin/heat-fixes', '--version').stdout
        self.assertRegex(version, r'^heat-fixes \d')

    def test_prefix_usr_lands_on_heats_default_plugin_dirs(self):
        staging = '--root', self.tmp, '--prefix', '/usr', '--ignore-installed'
        self.pip('install', '--no-deps', *staging, self.archive())
        self.is_active(plugin_dirs=self.tmp / 'usr/lib/heat')

    def test_the_sample_configuration_is_the_option_reference(self):
        generator = self.venv / 'bin/oslo-config-generator'
        sample = self.sh(generator, '--namespace', 'heat_fixes').stdout
        self.assertIn('#outage_timeout = 300', sample)
        self.assertEqual(
            (ROOT / 'docs/heat_fixes.conf.sample').read_text(), sample
        )

    def test_kolla_renders_the_override(self):
        # kolla-build exits without the docker library, even to render.
        kolla = self.new_venv('kolla==23.*', 'docker') / 'bin/kolla-build'
        self.sh(
            kolla,
            f'--config-file={ROOT}/contrib/kolla/kolla-build.conf',
            f'--template-override={ROOT}/contrib/kolla/template-overrides.j2',
            '--template-only',
            '--work-dir=out',
            '^heat-engine',
        )
        rendered = (
            self.tmp / 'out/docker/heat/heat-base/Dockerfile'
        ).read_text()
        self.assertRegex(
            rendered,
            r'(?s)ADD plugins-archive /\n'
            r'RUN .*install .*/plugins/\*.*/usr/lib/heat',
        )
