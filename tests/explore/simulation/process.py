"""A process that has Heat loaded, and forks for each run.

So every run starts from the same state, and one that hangs harms no other.
"""

import copy
import functools
import gc
import importlib.metadata
import logging
import os
import pickle
import signal
import sys
import threading
import traceback
import types
import warnings

from tests.cloud.inside import schemas
from tests.explore.simulation import clock as time_
from tests.explore.simulation import green

time_.install()
green.install()
# Next, so that oslo.service picks the threads that this Heat expects.
importlib.import_module('heat.tests.common')

from heat.common import messaging  # noqa: E402
from heat.common import policy as heat_policy  # noqa: E402
from heat.engine import resource, resources, stack  # noqa: E402, stack
from heat.tests import utils  # noqa: E402
from keystoneauth1 import loading  # noqa: E402
from oslo_config import cfg  # noqa: E402
from oslo_db.sqlalchemy import engines as sql_engines  # noqa: E402
from oslo_policy import policy  # noqa: E402

from tests.explore.simulation import (  # noqa: E402
    code,
    database,
    engines,
    faults,
    run,
    trace,
    user,
)

_MOST_ENGINES = 4  # with the plugin, in one history
_MOST_SECONDS = 120  # for one run, which takes about one
_WARM_UP = [
    {
        'do': 'create',
        'parts': {
            'a': {'shape': 'server', 'data': 'attached', 'nic': 'port'},
            'b': {'shape': 'balancer', 'wrap': 'nested'},
            'c': {'shape': 'security', 'wrap': 'remote'},
        },
    },
    {'do': 'update', 'parts': {'a': {'user_data': 'a'}}},
]


def _configure():
    cfg.CONF(
        [], project='heat', default_config_files=[], default_config_dirs=[]
    )
    login = loading.get_auth_plugin_conf_options('v3password')
    cfg.CONF.register_opts(login, 'trustee')
    for group, options in {
        None: {
            'enable_stack_abandon': True,
            'environment_dir': os.devnull,
            'heat_metadata_server_url': 'http://heat.invalid',
            'plugin_dirs': [],
            'stack_domain_admin': 'heat_admin',
            'stack_domain_admin_password': 'any',
            'stack_user_domain_id': 'heat',
        },
        'trustee': {
            'auth_type': 'v3password',
            'auth_url': 'http://keystone.invalid/v3',
            'password': 'any',
            'user_domain_id': 'default',
            'username': 'service',
        },
    }.items():
        for name, value in options.items():
            cfg.CONF.set_override(name, value, group)
    messaging.setup('fake://', optional=True)
    # A new connection, as after a fork or an hour, would be a new database.
    sql_engines._add_process_guards = lambda engine: None
    schemas.never_reuse_ids()
    utils.setup_dummy_db()
    utils.get_engine().pool._recycle = -1
    utils.get_engine().pool._pre_ping = False
    # By default only an administrator may use some types.
    heat_policy.ResourceEnforcer.enforce = lambda *args, **kwargs: True
    # Deep copies of the default rules would be much of the time.
    policy.copy = types.SimpleNamespace(copy=copy.copy, deepcopy=copy.copy)


class Simulator:
    """``source`` is a directory that holds another ``heat_fixes``."""

    def __init__(self, source=None):
        sys.path[:0] = [source] if source else []
        importlib.metadata.version = functools.cache(
            importlib.metadata.version
        )
        logging.disable(logging.CRITICAL)
        warnings.simplefilter('ignore')
        _configure()
        engines.install()
        faults.install()
        self._watch_resources()
        self._types = resources.global_env()
        self._database = database.Database()
        self._stock = code.Code()
        *self._plugins, spare = (
            code.Code().load_plugin() for _ in range(_MOST_ENGINES + 1)
        )
        # Heat imports and compiles much only when it first needs it.
        self._run(_WARM_UP, [spare])
        time_.clock.stop()
        self._world.cloud.cleanUp()
        self._database.clear()
        gc.collect()
        gc.freeze()

    def _watch_resources(self):
        set_id = resource.Resource.resource_id_set
        set_state = resource.Resource.state_set
        store_stack = stack.Stack.store

        def resource_id_set(rsrc, object_id):
            path = database.path_of(rsrc.stack.name, rsrc.name)
            set_id(rsrc, object_id)
            self._world.owners.setdefault(object_id, path)

        def state_set(rsrc, action, status, *args, **kwargs):
            if status == 'FAILED' and action != 'CHECK':
                path = database.path_of(rsrc.stack.name, rsrc.name)
                self._world.cut_short.add((path, rsrc.resource_id))
                self._world.faults.facts.add(f'{action} of {rsrc.type()}')
            if action == 'DELETE' and rsrc.stack.action == 'UPDATE':
                self._world.faults.facts.add('an update began its cleanup')
            set_state(rsrc, action, status, *args, **kwargs)

        def store(home, *args, **kwargs):
            stack_id = store_stack(home, *args, **kwargs)
            if stack_id is None and home.status_reason.endswith(' started'):
                self._world.faults.facts.add('Heat dropped an operation')
            return stack_id

        stack.Stack.store = store
        resource.Resource.state_set = state_set
        resource.Resource.resource_id_set = resource_id_set

    def _replaces(self, type_name, key):
        schema = self._types.get_class(type_name).properties_schema[key]
        return key == 'user_data' or not schema.update_allowed

    def _run(self, history, plugins, until=None):
        time_.seed(0)
        cluster = engines.Cluster(self._stock, plugins, self._database)
        self._world = run.World(cluster, self._database, self._replaces)
        threading.Timer = engines.Timer
        # Stock Heat has nothing that could end a wait in which no one works.
        patience = 60 * (user.TIMEOUT_MINUTES + 15) if plugins else 30
        return run.Run(self._world, history, patience).complete(until)

    def run(self, history, stock=False, traced=False, until=None):
        """Return a Result, or the traceback of an error in the simulation."""
        reading, writing = os.pipe()
        child = os.fork()
        if child == 0:
            gc.disable()
            signal.alarm(_MOST_SECONDS)
            try:
                if traced:
                    trace.install()
                plugins = [] if stock else self._plugins
                result = self._run(history, plugins, until)
            except BaseException:
                result = traceback.format_exc()
            sys.stdout.flush()
            with os.fdopen(writing, 'wb') as pipe:
                pickle.dump(result, pipe)
            os._exit(0)
        os.close(writing)
        with os.fdopen(reading, 'rb') as pipe:
            answer = pipe.read()
        os.waitpid(child, 0)
        return pickle.loads(answer) if answer else 'The run did not end.'
