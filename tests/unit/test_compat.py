"""The plugin adapts to each release of Heat."""

import importlib.metadata
import unittest
from unittest import mock

from heat_fixes import compat


class DifferencesBetweenHeatReleases(unittest.TestCase):
    def heat(self, version):
        compat.release.cache_clear()
        self.addCleanup(compat.release.cache_clear)
        found = version or importlib.metadata.PackageNotFoundError
        return mock.patch('importlib.metadata.version', side_effect=[found])

    def test_heat_sleeps_with_eventlet_only_before_release_25(self):
        for version, module in (
            ('24.1.0', 'eventlet'),
            ('25.0.0.0rc1', 'time'),
            (None, 'time'),
        ):
            with self.heat(version):
                self.assertEqual(module, compat.sleep_module())

    def test_threads_are_chosen_only_from_release_25(self):
        for version, times in (('24.0.0', 0), ('25.0.0', 1)):
            with (
                self.heat(version),
                mock.patch('importlib.import_module') as m,
            ):
                compat.choose_threads()
            self.assertEqual(
                [mock.call('heat.cmd.engine')] * times, m.mock_calls
            )

    def test_the_database_package_is_another_from_release_21(self):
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
