"""MariaDB and RabbitMQ on loopback, installed or from tools/brokers."""

import getpass
import os
import shutil
import signal
import sysconfig
from pathlib import Path

from tests.cloud.api import PASSWORD
from tests.cloud.processes import HOST, free_port, say
from tests.cloud.services import ROOT

_UNPACKED = ROOT / '.rig/brokers'
# Debian's rabbitmq-server on PATH is a wrapper that insists on its own user.
_PATH = os.pathsep.join(
    str(root / 'usr' / directory)
    for root in (_UNPACKED, Path('/'))
    for directory in ('lib/rabbitmq/bin', 'lib/erlang/bin', 'sbin', 'bin')
)
_SEARCH = {
    'PATH': _PATH + os.pathsep + os.environ['PATH'],
    'LD_LIBRARY_PATH': _UNPACKED.joinpath(
        'usr/lib', sysconfig.get_config_var('MULTIARCH')
    ),
}


def _program(name):
    path = shutil.which(name, path=_SEARCH['PATH'])
    if not path:
        raise RuntimeError(f'no {name}: run tools/brokers')
    return Path(path)


class MariaDB:
    def __init__(self, supervisor, home):
        say('starting MariaDB')
        home.mkdir()
        self.port = free_port()
        server = _program('mariadbd')
        common = [
            '--no-defaults',
            f'--basedir={server.parents[1]}',
            f'--datadir={home}/data',
            f'--user={getpass.getuser()}',
            '--skip-name-resolve',
        ]
        install = [_program('mariadb-install-db'), *common, '--skip-test-db']
        supervisor.run('mariadb', install, home, **_SEARCH)
        (home / 'init.sql').write_text(
            f"GRANT ALL ON *.* TO heat@'{HOST}' IDENTIFIED BY '{PASSWORD}';\n"
        )
        self._serve = [
            server,
            *common,
            f'--bind-address={HOST}',
            f'--port={self.port}',
            '--socket=socket',
            f'--init-file={home}/init.sql',
            '--max-connections=1000',
            '--innodb-flush-log-at-trx-commit=0',
        ]
        self._supervisor, self._home = supervisor, home
        self.start()

    def start(self):
        self._process = self._supervisor.start(
            'mariadb', self._serve, self._home, **_SEARCH
        )
        self._process.wait_for_port(self.port)

    def stop(self):
        os.kill(self._process.pid, signal.SIGTERM)
        self._process.wait(60)

    def new_database(self, name):
        import pymysql

        with pymysql.connect(
            host=HOST, port=self.port, user='heat', password=PASSWORD
        ) as connection:
            connection.query(f'CREATE DATABASE `{name}` CHARACTER SET utf8')
        return f'mysql+pymysql://heat:{PASSWORD}@{HOST}:{self.port}/{name}'


class RabbitMQ:
    def __init__(self, supervisor, home):
        say('starting RabbitMQ')
        home.mkdir()
        self._supervisor = supervisor
        self._home = home
        self._port, self._epmd, self._node = (free_port() for _ in range(3))
        self.url = f'rabbit://guest:guest@{HOST}:{self._port}/'
        epmd = [_program('epmd'), '-address', HOST, '-port', self._epmd]
        supervisor.start('epmd', epmd, home).wait_for_port(self._epmd)
        self.start()

    def start(self):
        home = self._home
        self._process = self._supervisor.start(
            'rabbitmq',
            [_program('rabbitmq-server')],
            home,
            HOME=home,
            ERL_EPMD_PORT=self._epmd,
            ERL_FLAGS='-start_epmd false +sbwt none '
            '-kernel inet_dist_use_interface {127,0,0,1}',
            # A node that is named already skips RabbitMQ's own port probe,
            # which would bind every interface.
            RABBITMQ_SERVER_START_ARGS='-sname rig@localhost '
            f'-kernel inet_dist_listen_min {self._node} '
            f'-kernel inet_dist_listen_max {self._node}',
            RABBITMQ_NODENAME='rig@localhost',
            RABBITMQ_DIST_PORT=self._node,
            RABBITMQ_NODE_IP_ADDRESS=HOST,
            RABBITMQ_NODE_PORT=self._port,
            RABBITMQ_MNESIA_BASE=home / 'data',
            RABBITMQ_LOG_BASE=home,
            RABBITMQ_LOGS='-',
            RABBITMQ_CONF_ENV_FILE=home / 'none',
            RABBITMQ_CONFIG_FILE=home / 'none.conf',
            RABBITMQ_ENABLED_PLUGINS_FILE=home / 'plugins',
            **_SEARCH,
        )
        self._process.wait_for_port(self._port)

    def kill(self):
        self._supervisor.kill(self._process)
