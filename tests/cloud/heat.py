"""One Heat, from the Python environment that runs the rig."""

import contextlib
import importlib.metadata
import itertools
import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import sqlalchemy

from tests.cloud import config, services
from tests.cloud.processes import HOST, free_port, wait_for

RELEASE = int(importlib.metadata.version('openstack-heat').split('.')[0])
VENV = Path(sys.prefix)
_numbers = itertools.count(1)
_unpacking = threading.Lock()
FIRST_RELEASE = '55e06c1'  # 1.0.0
SECOND_RELEASE = '09a614c'  # 1.1.0


def released(commit):
    """A directory that holds the package as it was, or None without git."""
    home = services.RIG / f'release-{commit}'
    with _unpacking:
        if not home.exists():
            command = ['git', 'archive', commit, 'heat_fixes']
            archive = subprocess.run(
                command, cwd=services.ROOT, capture_output=True
            )
            if archive.returncode:
                return None
            home.mkdir()
            unpack = ['tar', '-xC', home]
            subprocess.run(unpack, input=archive.stdout, check=True)
    return home


def plugin_dir():
    command = [VENV / 'bin/heat-fixes', 'plugin-dir']
    return subprocess.check_output(command, text=True).strip()


class Heat:
    """By default one process on SQLite, with the API and an engine in it.

    With ``production``, the API and a two-worker heat-engine are apart, on
    MariaDB and RabbitMQ.

    One that is ``beside`` another shares its SQLite database but not its
    bus: each sees the other's stacks and heartbeat, and gets no answer from
    it. ``skew`` is the number of seconds by which its clock is fast.

    ``plugin`` is whether to load it, or the commit of an earlier release.
    """

    def __init__(
        self,
        cloud,
        settings=None,
        *,
        plugin=True,
        production=False,
        port=None,
        beside=None,
        skew=0,
    ):
        self.name = f'heat-{next(_numbers)}'
        self.cloud = cloud
        self.production = production
        self.port = port or free_port()
        self.url = f'http://{HOST}:{self.port}/v1/%(project_id)s'
        self.service = services.Service(
            cloud.supervisor, 'heat', VENV, cloud.home / self.name
        )
        self.engine = None
        self._settings = dict(settings or {})
        self._keystone = cloud.proxy.relay(
            'keystone', cloud.ports['keystone'], owner=self.name
        )
        if production:
            self._settings |= {
                'database.connection': cloud.mariadb.new_database(self.name),
                'DEFAULT.transport_url': cloud.rabbitmq.url,
                'DEFAULT.control_exchange': self.name,
            }
        self._database = self.service.home / 'main.db'
        if beside:
            self._settings['DEFAULT.host'] = self.name
        self._configure(plugin=False)
        if skew:
            (self.service.home / 'skew').write_text(str(skew))
        if production:
            self.service.launch(cloud.supervisor.run, 'migrate')
        elif beside:
            self._database.symlink_to(beside._database)
        else:
            self.service.migrate(str(RELEASE))
        self.start(plugin)

    def _configure(self, plugin):
        line = {'DEFAULT.plugin_dirs': plugin_dir()} if plugin else {}
        self.has_plugin, self.service.variables = plugin, {}
        if isinstance(plugin, str):
            source = self.service.variables['PYTHONPATH'] = released(plugin)
            line = {'DEFAULT.plugin_dirs': source / 'heat_fixes/plugin'}
        elif not plugin and RELEASE < 26:
            # It cannot attach a volume at the rig's Nova's newest version.
            line = {'DEFAULT.max_nova_api_microversion': '2.96'}
        config.write(
            'heat',
            self.service.home,
            line | self._settings,
            venv=VENV,
            keystone=self.cloud.urls['keystone'],
            proxied_keystone=f'http://{HOST}:{self._keystone}/v3',
        )

    def start(self, plugin=True):
        self._configure(plugin)
        self.service.start(self.port)
        if self.production:
            self._start_engine()
        self.service.process.wait_for_port(self.port)
        # The API, which loads no plugin, asks Keystone one thing on first use.
        self.cloud.admin.get(self.url, '/stacks?limit=1')

    def _start_engine(self):
        started = self.log().count('Starting engine_worker')
        self.engine = self.service.launch(
            self.cloud.supervisor.start, 'engine'
        )
        self.engine.wait_until(
            lambda: self.log().count('Starting engine_worker') >= started + 2
        )

    def add_engine(self, plugin):
        """Start another heat-engine, and return the one that was there."""
        first = self.engine
        self._configure(plugin)
        self._start_engine()
        return first

    def kill(self):
        self.service.kill()
        if self.engine:
            self.cloud.supervisor.kill(self.engine)

    def restart(self, plugin=True, settings=None):
        """Kill Heat and start it again, with ``settings`` changed."""
        self._settings |= settings or {}
        self.kill()
        self.start(plugin)

    def signal_engine(self, number):
        """Send heat-engine a signal, and wait until it has new workers."""
        old = self.workers()
        os.kill(self.engine.pid, number)
        if number == signal.SIGTERM:
            self.engine.wait(300)
            self.restart()
        wait_for(
            lambda: not set(old) & set(self.workers()), 'new workers', 300
        )

    def pause(self, seconds):
        """Freeze the engine, or the first of its two workers, for a while."""
        if self.production:
            pid = self.workers()[0]
            os.kill(pid, signal.SIGSTOP)
        else:
            pid = self.service.process.pid
            # Frozen in a write, it would lock out any Heat beside it.
            with self._writing():
                os.kill(pid, signal.SIGSTOP)
                os.waitid(os.P_PID, pid, os.WSTOPPED)
        try:
            time.sleep(seconds)
        finally:
            os.kill(pid, signal.SIGCONT)

    def age(self, stack, days):
        """Move a stack's times into the past. Only on SQLite."""
        with self._writing() as database:
            database.execute(
                'UPDATE stack SET created_at = datetime(created_at, :by), '
                'updated_at = datetime(updated_at, :by) WHERE id = :id',
                {'by': f'-{days} days', 'id': stack.id},
            )

    @contextlib.contextmanager
    def _writing(self):
        database = sqlite3.connect(self._database, timeout=60)
        with contextlib.closing(database), database:
            database.execute('BEGIN IMMEDIATE')
            yield database

    def command(self, *words):
        """Run ``heat-fixes`` on this Heat's configuration."""
        return subprocess.run(
            [VENV / 'bin/heat-fixes', *words, '--config-file=heat.conf'],
            cwd=self.service.home,
            capture_output=True,
            text=True,
        )

    def add_dead_engines(self, count):
        """Add the rows of engines that crashed up to some minutes ago."""
        database = sqlalchemy.create_engine(
            self._settings['database.connection']
        )
        insert = sqlalchemy.text(
            'INSERT INTO service (id, engine_id, host, hostname, `binary`, '
            'topic, report_interval, created_at) VALUES (uuid(), uuid(), '
            "'gone', 'gone', 'heat-engine', 'engine', 60, "
            'utc_timestamp() - INTERVAL :age SECOND)'
        )
        with database.begin() as connection:
            connection.execute(insert, [{'age': 3 * n} for n in range(count)])
        database.dispose()

    def log(self):
        return self.service.process.log.read_text(errors='replace')

    def statements(self):
        """How many SQL statements the single process has run."""
        counted = (self.service.home / 'statements').read_bytes()
        return int.from_bytes(counted, 'big')

    def memory(self):
        """The resident size of the single process, in MiB."""
        status = Path(f'/proc/{self.service.process.pid}/status').read_text()
        return int(re.search(r'VmRSS:\s*(\d+)', status)[1]) / 1024

    def workers(self):
        """The process IDs of heat-engine's workers."""
        lines = re.findall(r' (\d+) INFO .*Starting engine_worker', self.log())
        return [int(pid) for pid in lines[-2:]]
