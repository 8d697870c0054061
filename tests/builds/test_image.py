"""The images that ``contrib`` makes, before any engine starts."""

import heat_fixes
from tests.builds import base, buildah, kolla, source, stand_ins
from tests.builds.containerfile import add_plugin

LIST_MODULES = """
    cd "$(heat-fixes plugin-dir)/../.."
    find heat_fixes -name '*.py'
"""


class Case(base.Case):
    def has_the_plugin(self, image):
        container = buildah.Container(image)
        modules = container.sh(LIST_MODULES).split()
        self.assertEqual(source.modules(), sorted(modules))
        self.check_passes(container, '--user=heat')

    def only_adds_the_plugin(self, without, image):
        before = self.files(buildah.Container(without))
        after = self.files(buildah.Container(image))
        self.assertEqual([], sorted(before - after))
        ours = r'heat[-_]fixes|^/usr/lib/heat '
        for line in after - before:
            self.assertRegex(line, ours)
        self.assertEqual(self.settings(without), self.settings(image))

    def settings(self, image):
        """Its user, environment, command, labels and so on."""
        found = buildah.settings(image)
        found['Labels'].pop('io.buildah.version')
        return found


class Containerfile(Case):
    def changed(self, image, script, name):
        """An image in which root has run a script."""
        container = buildah.Container(image)
        container.sh(script, '--user=0')
        buildah.call('commit', '--format=docker', '--rm', container.name, name)
        return name

    def test_it_adds_the_plugin_to_kollas_virtualenv(self):
        stock = kolla.stock_engine()
        self.has_the_plugin(add_plugin(stock))
        self.only_adds_the_plugin(stock, add_plugin(stock))
        self.assertEqual('heat', buildah.settings(add_plugin(stock))['User'])

    def test_it_adds_the_plugin_to_a_system_python_that_has_no_pip(self):
        stock = stand_ins.debian_engine()
        self.has_the_plugin(add_plugin(stock))
        self.only_adds_the_plugin(stock, add_plugin(stock))

    def test_pip_and_oslo_config_know_the_plugin(self):
        container = buildah.Container(add_plugin(kolla.stock_engine()))
        pin = f'heat-fixes=={heat_fixes.__version__}'
        self.assertIn(pin, container.sh('pip freeze').split())
        sample = container.sh('oslo-config-generator --namespace heat_fixes')
        self.assertIn('#outage_timeout', sample)

    def test_it_keeps_the_owner_and_mode_of_the_images_directories(self):
        script = 'chown heat: /var/lib/kolla && chmod 2750 /var/lib/kolla'
        owned = self.changed(kolla.stock_engine(), script, 'owned-by-heat')
        self.only_adds_the_plugin(owned, add_plugin(owned))

    def test_it_needs_the_python_named_if_heat_engine_is_a_shell_script(self):
        script = 'echo "#!/bin/sh" > "$(command -v heat-engine)"'
        wrapped = self.changed(kolla.stock_engine(), script, 'wrapped')
        with self.assertRaisesRegex(AssertionError, 'python: cannot be found'):
            add_plugin(wrapped)
        named = '--build-arg=PYTHON=/var/lib/kolla/venv/bin/python'
        self.has_the_plugin(add_plugin(wrapped, named))

    def test_it_refuses_a_python_that_lacks_heat(self):
        named = '--build-arg=PYTHON=/usr/bin/python3'
        with self.assertRaisesRegex(AssertionError, 'Heat is not installed'):
            add_plugin(kolla.stock_engine(), named)

    def test_it_refuses_an_image_that_has_the_plugin(self):
        image = add_plugin(kolla.stock_engine())
        with self.assertRaisesRegex(AssertionError, 'has heat_fixes already'):
            add_plugin(image)


class KollaOverride(Case):
    def test_it_adds_the_plugin_and_changes_no_other_package(self):
        image = kolla.engine_with_override()
        self.has_the_plugin(image)
        before, after = (
            buildah.Container(each).sh('pip freeze').splitlines()
            for each in (kolla.stock_engine(), image)
        )
        self.assertEqual(before, [p for p in after if 'fixes' not in p])
