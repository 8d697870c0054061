"""The Debian package, built from the sdist and installed beside Heat."""

import os
import re
import shutil

import heat_fixes
from tests.builds import base, buildah, host, source, stand_ins
from tests.cloud.processes import say
from tests.cloud.services import ROOT

PACKAGE = 'python3-heat-fixes'
DEB = f'{PACKAGE}_{heat_fixes.__version__}-1_all.deb'
RESULTS = host.HOME / 'deb'
OPTIONS = os.environ.get('DEB_BUILD_OPTIONS', '')
# dpkg's records, and the cache that stevedore keeps for whoever runs Heat.
NOT_OURS = '/var/lib/dpkg/', '/var/log/dpkg.log', '/root/.cache'


class DebianPackage(base.Case):
    @classmethod
    def setUpClass(cls):
        cls.builder = buildah.Container(stand_ins.debian_builder())
        cls.builder.copy(source.sdist(), '/sdist/')
        cls.builder.copy(ROOT / 'contrib/build-deb', '/usr/local/bin/')
        shutil.rmtree(RESULTS, ignore_errors=True)
        RESULTS.mkdir()
        say(f'building the package offline; the log will be in {RESULTS}')
        try:
            cls.builder.sh(
                'build-deb /sdist/* > build.log 2>&1 '
                '|| { tail -n 40 build.log; exit 1; }',
                f'--env=DEB_BUILD_OPTIONS={OPTIONS}',
            )
        finally:
            cls.builder.sh(
                "find . -maxdepth 1 -type f ! -name '.*' -exec cp {} /mnt ';'",
                '--user=0',
                f'--volume={RESULTS}:/mnt',
            )

    def beside_heat(self):
        container = buildah.Container(stand_ins.debian_engine())
        container.copy(RESULTS / DEB, '/tmp/')
        return container

    def test_the_build_runs_the_unit_tests(self):
        if 'nocheck' in OPTIONS.split():
            self.skipTest('DEB_BUILD_OPTIONS has nocheck')
        log = (RESULTS / 'build.log').read_text()
        self.assertGreater(int(re.search(r'- Passed: (\d+)', log)[1]), 1000)
        self.assertIn('- Failed: 0', log)

    def test_lintian_finds_no_error(self):
        found = self.builder.sh('lintian --fail-on error *.changes')
        say(f'lintian says:\n{found}')
        self.assertNotRegex(found, '(?m)^E:')

    def test_the_package_has_the_plugins_modules_and_no_others(self):
        listed = self.builder.sh(f'dpkg-deb --contents {DEB}')
        modules = re.findall(r'(?m)/dist-packages/(.*\.py)$', listed)
        self.assertEqual(source.modules(), sorted(modules))

    def test_once_installed_it_is_active_for_root_and_for_heat(self):
        container = self.beside_heat()
        # With no network, so it can need nothing that Heat has not brought.
        container.sh(f'dpkg --install /tmp/{DEB}')
        self.check_passes(container, '--user=heat')
        self.check_passes(container)

    def test_once_used_and_removed_it_leaves_nothing(self):
        container = self.beside_heat()
        before = self.files(container)
        container.sh(f'dpkg --install /tmp/{DEB}')
        self.check_passes(container)
        container.sh(f'dpkg --remove {PACKAGE}')
        changed = before ^ self.files(container)
        self.assertEqual(
            [], sorted(n for n in changed if not n.startswith(NOT_OURS))
        )
        self.assertNotIn(PACKAGE, container.sh('dpkg --get-selections'))
