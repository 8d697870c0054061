"""Which guards are installed, on the real internals of this Heat."""

from heat.engine import service
from oslo_config import cfg

from heat_fixes import engine, features, opts
from tests.unit.cases import EngineCase, remove


class InstallingGuards(EngineCase):
    def test_every_guard_fits_this_heat(self):
        self.assertEqual(list(features.GUARDS), engine.install())

    def test_installing_twice_wraps_a_method_only_once(self):
        before = service.EngineService.start
        engine.install()
        self.assertIs(before, service.EngineService.start)

    def test_a_missing_heat_method_turns_off_only_the_guards_it_serves(self):
        remove(self, service.EngineService, 'reset_stack_status')
        self.assertEqual(
            {'resume', 'watchdog'},
            set(features.GUARDS) - set(engine.install()),
        )
        self.assertIn('watchdog guard is off', self.LOG.output)

    def test_a_guard_in_disabled_guards_is_not_installed(self):
        cfg.CONF.set_override('disabled_guards', 'watchdog', opts.GROUP)
        self.assertNotIn('watchdog', engine.install())

    def test_a_guard_is_off_if_a_guard_that_it_needs_is_off(self):
        cfg.CONF.set_override('disabled_guards', 'lookups', opts.GROUP)
        self.assertNotIn('kept_values', engine.install())
        self.assertIn('lookups', features.guards_off['kept_values'].why)

    def test_only_the_guards_of_the_enabled_features_are_installed(self):
        self.plugin.reload(enabled_features='core')
        self.assertEqual(list(features.CORE.guards), engine.install())
        self.assertFalse(
            hasattr(service.EngineListener, 'heat_fixes_may_have')
        )

    def test_engines_answer_each_other_under_the_released_method_name(self):
        listener = service.EngineListener('host', 'engine', None)
        answer = listener.heat_fixes_may_have(
            None, traversal='any', resource_ids=[]
        )
        self.assertIs(False, answer)
