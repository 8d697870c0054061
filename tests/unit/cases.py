"""Base classes and helpers that tests in several packages share."""

import pathlib

import fixtures
from heat.engine import clients, resources
from heat.objects import stack as stack_rows
from heat.tests import common
from oslo_config import cfg

from heat_fixes import opts
from heat_fixes.clients import backend
from tests import heat_case
from tests.cloud import proxy
from tests.fake import case

TEMPLATE = """
heat_template_version: 2018-08-31
resources:
  first: {type: OS::Heat::None}
  second: {type: OS::Heat::None, depends_on: first}
"""
SIZE = 'executor_thread_pool_size'


class EngineCase(common.HeatTestCase):
    """Heat with the plugin and a database, but with no services."""

    options = {}  # of [heat_fixes], with which the plugin is loaded

    def setUp(self):
        self.plugin = self.useFixture(heat_case.Plugin(**self.options))
        super().setUp()


class ConfigFileCase(EngineCase):
    """An engine whose options come from files that the test writes."""

    def setUp(self):
        super().setUp()
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.patchobject(backend, 'Extended', new=backend.Clients)
        for group, name in (
            (None, 'plugin_dirs'),
            (opts.GROUP, 'outage_timeout'),
        ):
            cfg.CONF.clear_override(name, group)

    def write(self, text, name='heat.conf'):
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return str(path)

    def read(self, text):
        cfg.CONF(['--config-file', self.write(text)], default_config_dirs=[])


class SiteBackend(clients.OpenStackClients):
    def site_method(self):
        return 'kept'


def remove(test, owner, name):
    """Take a method out of one of Heat's classes, as a later Heat might."""
    test.addCleanup(setattr, owner, name, vars(owner)[name])
    delattr(owner, name)


def begin_traversal(stack):
    """Store a parsed stack's resources, and send its first messages."""
    stack.convergence, stack.current_traversal = True, 'traversal'
    values = {'convergence': True, 'current_traversal': 'traversal'}
    stack_rows.Stack.update_by_id(stack.context, stack.id, values)
    stack._converge_create_or_update()


def register_pool_size(test):
    """Register the option, which oslo.messaging does with its first server."""
    if SIZE not in cfg.CONF:
        option = cfg.IntOpt(SIZE, default=64)
        cfg.CONF.register_opt(option)
        test.addCleanup(cfg.CONF.unregister_opt, option)
        test.addCleanup(cfg.CONF.reset)  # which must come first


def never_create(test):
    """Make each OS::Heat::TestResource poll for good, on the fake's clock."""
    kind = resources.global_env().get_class('OS::Heat::TestResource')
    test.patchobject(kind, 'check_create_complete', return_value=False)


class ProbedCase(case.StackCase):
    """Neutron's root answers, so no fault is taken for an outage."""

    def setUp(self):
        super().setUp()
        root = proxy.Fault(200, b'{"resources": []}')
        self.me.inject('neutron GET /v2.0/$', root, case.ALWAYS)
