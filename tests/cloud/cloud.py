"""The whole cloud: started once a run, shared by every scenario."""

import atexit
import concurrent.futures
import fcntl
import functools
import shutil
import threading

from tests.cloud import brokers, config, seed, services
from tests.cloud.api import Api
from tests.cloud.heat import Heat
from tests.cloud.processes import HOST, Supervisor, free_port, say
from tests.cloud.proxy import Proxy

# Catalog type, the path in the catalog, and what the rig's client adds to it.
SERVICES = {
    'keystone': ('identity', '/v3', ''),
    'placement': ('placement', '', ''),
    'glance': ('image', '', ''),
    'neutron': ('network', '', '/v2.0'),
    'cinder': ('volumev3', '/v3/%(project_id)s', ''),
    'octavia': ('load-balancer', '', '/v2/lbaas'),
    'nova': ('compute', '/v2.1', ''),
}


class Cloud:
    region = seed.REGION

    def __init__(self):
        services.RIG.mkdir(parents=True, exist_ok=True)
        self._lock_file = (services.RIG / 'lock').open('w')
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SystemExit(f'another run is using {services.RIG}') from None
        self.home = services.RIG / 'run'
        shutil.rmtree(self.home, ignore_errors=True)
        for name in ('logs', 'knobs'):
            (self.home / name).mkdir(parents=True)
        self.supervisor = Supervisor(self.home / 'logs')
        atexit.register(self.supervisor.close)
        self.proxy = Proxy()
        self.ports = {name: free_port() for name in (*SERVICES, 'heat')}
        self.urls = {
            name: f'http://{HOST}:{self.ports[name]}{path}{more}'
            for name, (_, path, more) in SERVICES.items()
        }
        self.services = {}
        self._heats = {}
        self._lock = threading.Lock()
        self._start()

    def _start(self):
        venv = services.install(self.supervisor)
        for name in SERVICES:
            home = self.home / name
            config.write(name, home, venv=venv, keystone=self.urls['keystone'])
            self.services[name] = services.Service(
                self.supervisor, name, venv, home
            )
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            list(pool.map(services.Service.migrate, self.services.values()))
        say('starting the services')
        for name in SERVICES.keys() - {'nova'}:
            self.services[name].start(self.ports[name])
        self.wait_for('keystone')
        self.admin = Api.log_in(self.urls, 'admin', 'admin', seconds=86400)
        seed.identity(self.admin, self._catalog())
        # nova-compute registers with Placement as it starts.
        self.wait_for('placement')
        self.services['nova'].start(self.ports['nova'])
        for name in SERVICES:
            self.wait_for(name)
        seed.resources(self.admin)
        say(f'the cloud is up; its logs are in {self.supervisor.logs}')

    def _catalog(self):
        """Heat uses the public URLs, and the services the internal ones."""
        heat = f'http://{HOST}:{self.ports["heat"]}/v1/%(project_id)s'
        catalog = {'orchestration': [heat]}
        for name, (kind, path, _) in SERVICES.items():
            ports = self.proxy.relay(name, self.ports[name]), self.ports[name]
            catalog[kind] = [f'http://{HOST}:{port}{path}' for port in ports]
        return catalog

    def wait_for(self, name):
        self.services[name].process.wait_for_port(self.ports[name])

    @functools.cached_property
    def mariadb(self):
        return brokers.MariaDB(self.supervisor, self.home / 'mariadb')

    @functools.cached_property
    def rabbitmq(self):
        return brokers.RabbitMQ(self.supervisor, self.home / 'rabbitmq')

    def heat(self, settings=None, **how):
        """A running Heat, shared with all who ask for the same.

        The first is the one in the catalog, which remote stacks go to.
        """
        key = repr((settings or None, sorted(how.items())))
        with self._lock:
            if key not in self._heats:
                port = None if self._heats else self.ports['heat']
                self._heats[key] = Heat(self, settings, port=port, **how)
            return self._heats[key]
