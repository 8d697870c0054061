"""Each override of Heat's methods is declared, switched and checked."""

import inspect

import testtools
from heat.engine.resources.openstack.nova import server

from heat_fixes import features, loader, resources
from heat_fixes.resources import overrides
from tests import memory
from tests.unit.cases import EngineCase, remove


def own_methods(replacement):
    """Yield the name and the function of each method that the plugin adds."""
    for owner in replacement.__mro__:
        if owner.__module__.startswith('heat_fixes.'):
            for name, value in vars(owner).items():
                if inspect.isroutine(value) or isinstance(value, property):
                    yield name, value


class DeclaredOverrides(testtools.TestCase):
    def test_an_override_is_only_on_types_that_its_feature_lists(self):
        unlisted = [
            (name, override.method.__name__, override.feature.name)
            for name, replacement in resources.all_types().items()
            for override in overrides.declared_by(replacement)
            if override.feature and name not in override.feature.types
        ]
        self.assertEqual([], unlisted)

    def test_every_override_of_a_private_method_of_heats_is_declared(self):
        undeclared = set()
        for replacement in resources.all_types().values():
            stock = replacement.__bases__[-1]
            declared = [x.method for x in overrides.declared_by(replacement)]
            undeclared |= {
                (replacement.__name__, name)
                for name, function in own_methods(replacement)
                if name.startswith('_')
                and not name.endswith('__')
                and hasattr(stock, name)
                and not any(
                    inspect.unwrap(function) is inspect.unwrap(each)
                    for each in declared
                )
            }
        self.assertEqual(set(), undeclared)

    def test_heats_own_method_runs_while_the_overrides_feature_is_off(self):
        class Stock:
            def switched(self):
                return 'stock'

            always = switched

        class Ours(Stock):
            @overrides.overrides(features.HANGS)
            def switched(self):
                return 'ours'

            @overrides.overrides()
            def always(self):
                return 'ours'

        self.useFixture(memory.NewProcess())
        self.assertEqual('ours', Ours().switched())
        features.select(['core'])
        self.assertEqual('stock', Ours().switched())
        self.assertEqual('ours', Ours().always())


class TypesThatDoNotFitThisHeat(EngineCase):
    def only_the_server_is_left_stock(self, why):
        types = loader.load()
        self.assertEqual(
            {'OS::Nova::Server'}, resources.all_types().keys() - types.keys()
        )
        self.assertEqual({'OS::Nova::Server': why}, resources.unsupported)
        self.assertRegex(
            self.LOG.output,
            f'WARNING .* OS::Nova::Server is not replaced: {why}',
        )

    def test_every_type_fits_the_installed_heat(self):
        self.assertEqual(resources.all_types(), loader.load())
        self.assertEqual({}, resources.unsupported)

    def test_a_type_whose_method_heat_lacks_is_left_stock_with_a_warning(self):
        remove(self, server.Server, 'check_suspend_complete')
        self.only_the_server_is_left_stock(
            'Server has no method check_suspend_complete'
        )

    def test_a_type_whose_method_takes_other_arguments_is_left_stock(self):
        self.patchobject(
            server.Server,
            'check_suspend_complete',
            new=lambda self, server_id, another: True,
        )
        self.only_the_server_is_left_stock(
            'Server.check_suspend_complete takes other arguments'
        )
