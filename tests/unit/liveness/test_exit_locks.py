"""The lock files that prove that an engine process has exited."""

import os
import pathlib
import subprocess
import sys
import tempfile
import time

import fixtures

from heat_fixes.liveness import exit_locks
from tests.unit.cases import EngineCase


class ExitOfARealProcess(EngineCase):
    def test_an_engine_counts_as_exited_only_once_its_process_ends(self):
        self.useFixture(fixtures.NestedTempfile())
        directory = tempfile.gettempdir()
        code = (
            f'import tempfile; tempfile.tempdir = {directory!r}\n'
            'from heat_fixes.liveness import exit_locks as exits\n'
            'exits.announce("e"); print(flush=True); input()'
        )
        self.assertFalse(exit_locks.has_exited('e'))
        pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE}
        with subprocess.Popen([sys.executable, '-c', code], **pipes) as child:
            child.stdout.readline()
            self.assertFalse(exit_locks.has_exited('e'))
            child.kill()
        self.assertTrue(exit_locks.has_exited('e'))


class ExitLockFiles(EngineCase):
    def setUp(self):
        super().setUp()
        self.useFixture(fixtures.NestedTempfile())
        self.directory = pathlib.Path(tempfile.gettempdir())

    def left(self, engine_id, hours_ago=0):
        path = self.directory / f'heat-fixes-engine-{engine_id}'
        path.touch()
        os.utime(path, (time.time() - hours_ago * 3600,) * 2)
        return path

    def test_lock_files_are_kept_for_a_day_from_their_last_refresh(self):
        ages = {'old': 25, 'recent': 23, 'refreshed': 25}
        for name, hours in ages.items():
            self.left(name, hours)
        exit_locks.refresh('refreshed')
        exit_locks.refresh('unknown')
        exit_locks.announce('me')
        self.assertEqual(
            ['recent', 'refreshed'],
            list(filter(exit_locks.has_exited, [*ages, 'unknown', 'me'])),
        )

    def test_a_link_or_another_users_file_does_not_prove_an_exit(self):
        (self.directory / 'heat-fixes-engine-link').symlink_to(
            self.left('gone')
        )
        self.assertFalse(exit_locks.has_exited('link'))
        self.patchobject(os, 'geteuid', return_value=os.geteuid() + 1)
        self.assertFalse(exit_locks.has_exited('gone'))
