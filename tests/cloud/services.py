"""Installs, migrates and starts one service."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

from tests.cloud.processes import say

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
RIG = Path(os.environ.get('HEAT_FIXES_RIG_DIR', ROOT / '.rig')).resolve()
PINS = ROOT / 'tests/requirements/cloud.txt'
# For the services. The Heat under test may run on an older Python.
PYTHON = '>=3.11'


def _fingerprint(*paths):
    content = b''.join(path.read_bytes() for path in paths)
    return hashlib.sha256(content).hexdigest()[:10]


def install(supervisor, pins=PINS, what='the OpenStack services'):
    """Return a virtual environment: by default, of every service but Heat."""
    venv = RIG / f'venv-{_fingerprint(pins)}'
    if not (venv / 'complete').exists():
        say(f'installing {what} (first run only)')
        python = venv / 'bin/python'
        uv = [sys.executable, '-m', 'uv']
        for command in (
            [*uv, 'venv', '--clear', '--python', PYTHON, venv],
            [*uv, 'pip', 'install', '--python', python, '-r', pins],
        ):
            # Only the installer may use the caller's HTTP proxy.
            proxies = {
                key: value
                for key, value in os.environ.items()
                if key.lower().endswith('_proxy')
            }
            supervisor.run('install', command, RIG, **proxies)
        (venv / 'complete').touch()
    return venv


class Service:
    """A service's directory, and the process that runs in it."""

    def __init__(self, supervisor, kind, venv, home):
        self.supervisor = supervisor
        self.kind = kind
        self.venv = venv
        self.home = home
        self.process = None
        self.variables = {}

    def launch(self, how, *arguments, log=None):
        return how(
            log or self.home.name,
            [self.venv / 'bin/python', HERE / 'inside', self.kind, *arguments],
            self.home,
            HOME=self.home,
            TMPDIR=self.home,
            OS_CINDER_DISABLE_EVENTLET_PATCHING='1',
            OS_NOVA_DISABLE_EVENTLET_PATCHING='1',
            OS_NEUTRON_CONFIG_FILES='neutron.conf',
            OS_NOVA_CONFIG_FILES=f'{self.venv}/etc/nova/api-paste.ini;nova.conf',
            **{f'OS_{self.kind.upper()}_CONFIG_DIR': self.home},
            **self.variables,
        )

    def migrate(self, release=''):
        """Give the service empty databases, migrated once and then copied."""
        key = _fingerprint(PINS, HERE / 'inside/schemas.py')
        saved = RIG / f'databases-{key}' / (self.kind + release)
        if saved.exists():
            shutil.copytree(saved, self.home, dirs_exist_ok=True)
            return
        say(f'migrating the database of {self.kind} (first run only)')
        self.launch(self.supervisor.run, 'migrate')
        draft = self.home.with_name(self.home.name + '-migrated')
        shutil.copytree(
            self.home, draft, ignore=shutil.ignore_patterns('*.conf')
        )
        saved.parent.mkdir(exist_ok=True)
        if not saved.exists():
            draft.rename(saved)

    def start(self, port):
        self.process = self.launch(self.supervisor.start, 'serve', port)

    def kill(self):
        self.supervisor.kill(self.process)
