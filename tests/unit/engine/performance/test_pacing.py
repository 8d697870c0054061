"""How long Heat pauses after starting each leaf of a stack's graph."""

from unittest import mock

from heat.common import template_format
from heat.engine import scheduler, stack
from heat.objects import stack as stack_rows
from heat.tests import utils
from oslo_config import cfg

from heat_fixes import compat
from heat_fixes.engine import activity
from heat_fixes.engine.performance import pacing
from tests.unit.cases import TEMPLATE, EngineCase


class PacingOfNestedStacks(EngineCase):
    def test_a_leaf_that_is_a_nested_stack_keeps_heats_one_second(self):
        template = template_format.parse(TEMPLATE)
        template['resources']['group'] = {
            'type': 'OS::Heat::ResourceGroup',
            'properties': {'resource_def': {'type': 'OS::Heat::None'}},
        }
        home = utils.parse_stack(template)
        home.convergence, home.current_traversal = True, 'traversal'
        stack_rows.Stack.update_by_id(
            home.context, home.id, {'current_traversal': 'traversal'}
        )
        self.patchobject(type(home.worker_client), 'cast')
        self.patchobject(scheduler, 'ENABLE_SLEEP', new=True)
        clock = self.patchobject(
            getattr(stack, compat.sleep_module()), '_module'
        )
        home._converge_create_or_update()
        pauses = [call.args[0] for call in clock.sleep.call_args_list]
        self.assertEqual([0.1, 1], sorted(filter(None, pauses)))


class PauseBetweenLeaves(EngineCase):
    def pause(self, seconds, load=0, at_a_parent=False):
        self.patchobject(activity, 'load', return_value=load)
        self.patchobject(
            pacing._starting, 'is_at_a_parent', return_value=at_a_parent
        )
        paced = getattr(stack, compat.sleep_module())
        module = self.patchobject(paced, '_module')
        paced.sleep(seconds)
        return module.sleep.call_args.args[0]

    def test_the_pause_is_short_only_while_half_the_workers_are_free(self):
        self.assertEqual(0.1, self.pause(1, load=0.49))
        self.assertEqual(1, self.pause(1, load=0.5))

    def test_a_longer_leaf_interval_holds_under_load_too(self):
        cfg.CONF.set_override('leaf_interval', 3, 'heat_fixes')
        self.assertEqual([3, 3], [self.pause(1), self.pause(1, load=1)])

    def start_one_of(self, resources, cpu_seconds, projects):
        home = mock.Mock(resources=range(resources))
        home.context.project_id = 'mine'
        self.patchobject(pacing, '_projects', new=dict.fromkeys(projects))
        self.patchobject(pacing, '_starting', new=pacing._Starting())
        self.patchobject(pacing, 'time').process_time = lambda: cpu_seconds
        pacing._starting.stack = home
        return self.pause(1)

    def test_a_big_stack_pauses_longer_the_more_cpu_it_has_used(self):
        pauses = [self.start_one_of(301, s, ['mine']) for s in (0, 0.375, 5)]
        self.assertEqual([0.1, 0.5, 1], pauses)

    def test_a_big_stack_beside_another_project_keeps_heats_pace(self):
        self.assertEqual(1, self.start_one_of(301, 0, ['mine', 'other']))

    def test_a_stack_of_300_resources_is_never_slowed(self):
        self.assertEqual(0.1, self.start_one_of(300, 5, ['other']))

    def test_other_sleeps_and_the_rest_of_the_module_are_unchanged(self):
        self.assertEqual([0, 2], [self.pause(0), self.pause(2)])
        paced = getattr(stack, compat.sleep_module())
        self.assertIs(paced._module.other, paced.other)

    def test_a_pause_outside_a_stacks_start_keeps_heats_length(self):
        paced = getattr(stack, compat.sleep_module())
        module = self.patchobject(paced, '_module')
        paced.sleep(1)
        module.sleep.assert_called_once_with(1)
