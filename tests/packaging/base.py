"""Runs commands, and ``heat-fixes check``, away from the checkout."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TRUSTEE = """
[trustee]
auth_type = password
auth_url = http://127.0.0.1:1/v3
username = heat
password = secret
user_domain_id = default
"""


class Case(unittest.TestCase):
    venv = Path(sys.prefix)

    def setUp(self):
        self.tmp = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def sh(self, *command, check=True, **how):
        how.setdefault('cwd', self.tmp)
        done = subprocess.run(command, capture_output=True, text=True, **how)
        if check:
            self.assertEqual(0, done.returncode, done.stdout + done.stderr)
        return done

    def write(self, name, text):
        path = self.tmp / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def new_venv(self, *requirements):
        venv, uv = self.tmp / 'venv', (sys.executable, '-m', 'uv')
        self.sh(*uv, 'venv', '--python', sys.executable, venv)
        self.sh(*uv, 'pip', 'install', '--python', venv, *requirements)
        return venv

    def heat_fixes(self, *arguments, **how):
        return self.sh(self.venv / 'bin/heat-fixes', *arguments, **how)

    def plugin_dir(self):
        (line,) = self.heat_fixes('plugin-dir').stdout.splitlines()
        return Path(line)

    def check(self, more='', plugin_dirs=None, trustee=TRUSTEE, **how):
        """Return the exit code, and the details of all but the successes."""
        listed = self.plugin_dir() if plugin_dirs is None else plugin_dirs
        conf = self.write(
            'heat.conf',
            f'{trustee}\n[DEFAULT]\nplugin_dirs = {listed}\n'
            f'environment_dir = {self.tmp}/environment.d\n{more}\n',
        )
        done = self.heat_fixes(
            'check', '--json', '--config-file', conf, check=False, **how
        )
        self.assertTrue(done.stdout, done.stderr)
        rows = json.loads(done.stdout)['checks']
        return done.returncode, ' '.join(
            r['details'] for r in rows if r['result']
        )

    def is_active(self, *args, **how):
        self.assertEqual((0, ''), self.check(*args, **how))

    def reports(self, code, words, *args, **how):
        found, details = self.check(*args, **how)
        self.assertRegex(details, words)
        self.assertEqual(code, found, details)
