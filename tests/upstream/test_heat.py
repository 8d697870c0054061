"""Each of Heat's test classes, with our classes in place of Heat's.

Heat's volume tests build their resources from module attributes, so a registry
override alone would leave them testing Heat.
"""

import importlib
import unittest

import fixtures
from heat.engine import resource
from heat.tests import utils

from heat_fixes import resources
from heat_fixes.clients import cinder, nova
from tests import heat_case
from tests.upstream import differences

MODULES = (
    'aws.test_instance',
    'aws.test_volume',
    'clients.test_cinder_client',
    'clients.test_nova_client',
    'openstack.cinder.test_volume',
    'openstack.heat.test_software_deployment',
    'openstack.neutron.test_neutron_floating_ip',
    'openstack.neutron.test_neutron_net',
    'openstack.neutron.test_neutron_port',
    'openstack.neutron.test_neutron_router',
    'openstack.neutron.test_neutron_security_group',
    'openstack.neutron.test_neutron_security_group_rule',
    'openstack.neutron.test_neutron_subnet',
    'openstack.neutron.test_neutron_trunk',
    'openstack.nova.test_keypair',
    'openstack.nova.test_server',
    'openstack.nova.test_server_group',
    'openstack.octavia.test_health_monitor',
    'openstack.octavia.test_l7policy',
    'openstack.octavia.test_l7rule',
    'openstack.octavia.test_listener',
    'openstack.octavia.test_loadbalancer',
    'openstack.octavia.test_pool',
    'openstack.octavia.test_pool_member',
)


def _built_as(ours):
    """Some tests build a client plugin themselves, not through the backend."""
    (stock,) = ours.__bases__

    def initialise(plugin, *args, **kwargs):
        plugin.__class__ = ours
        original(plugin, *args, **kwargs)

    original = stock.__init__
    return fixtures.MockPatchObject(stock, '__init__', initialise)


class OnOurClasses:
    def setUp(self):
        self.useFixture(heat_case.Plugin())
        ours = resources.all_types().values()
        stock = {each.__bases__[-1]: each for each in ours}
        built = []

        def build(cls, name, definition, stack):
            built.append(new(stock.get(cls, cls), name, definition, stack))
            return built[-1]

        new = resource.Resource.__new__
        self.useFixture(
            fixtures.MockPatchObject(resource.Resource, '__new__', build)
        )
        for plugin in (cinder.CinderClientPlugin, nova.NovaClientPlugin):
            self.useFixture(_built_as(plugin))
        super().setUp()
        self.addCleanup(self._check_classes, built, stock)

    def _check_classes(self, built, stock):
        names = {(each.__module__, each.__name__) for each in stock}
        for each in built:
            self.assertNotIn(
                (type(each).__module__, type(each).__name__), names
            )
        context = utils.dummy_context()
        for name, module in (('cinder', cinder), ('nova', nova)):
            plugin = context.clients.client_plugin(name)
            self.assertEqual(module.__name__, type(plugin).__module__)


def _adopt(module_name):
    module = importlib.import_module(f'heat.tests.{module_name}')
    for name, case in vars(module).items():
        if not (
            isinstance(case, type) and issubclass(case, unittest.TestCase)
        ):
            continue
        differing = {
            test: unittest.skip(why)(lambda self: None)
            for test, why in differences.BY_MODULE.get(module_name, {}).items()
            if hasattr(case, test)
        }
        name = f'{module_name.replace(".", "_")}_{name}'
        members = {'__module__': __name__, **differing}
        globals()[name] = type(name, (OnOurClasses, case), members)


for _module in MODULES:
    _adopt(_module)
