"""How long Heat pauses after starting each leaf of a stack's graph."""

import importlib
import time

from heat.engine import scheduler, template
from heat.engine import stack as stacks
from heat.rpc import worker_client
from heat.tests import utils

from heat_fixes import compat
from heat_fixes.engine import activity
from tests.cloud import templates as t
from tests.unit.cases import EngineCase, begin_traversal


def graph(size, leaves=1):
    """Return so many resources, of which only some wait for no other."""
    return {
        f'r{n}': t.nothing([] if n < leaves else ['r0']) for n in range(size)
    }


class PauseBetweenLeaves(EngineCase):
    def setUp(self):
        super().setUp()
        self.module = importlib.import_module(compat.sleep_module())
        self.sleep = self.patchobject(self.module, 'sleep')
        self.patchobject(scheduler, 'ENABLE_SLEEP', new=True)
        self.patchobject(worker_client.WorkerClient, 'cast')

    def pauses(self, resources, load=0, project='mine'):
        """Start a stack, and return the pause after each of its leaves."""
        self.patchobject(activity, 'load', return_value=load)
        context = utils.dummy_context()
        context.project_id = project
        parsed = template.Template(t.template(resources))
        stack = stacks.Stack(context, utils.random_name(), parsed)
        stack.store()
        self.sleep.reset_mock()
        begin_traversal(stack)
        return [each for each in self.slept() if each]

    def slept(self):
        return [call.args[0] for call in self.sleep.call_args_list]

    def use_cpu(self, *seconds):
        """Give the process's CPU time at the start, and after each leaf."""
        self.patchobject(time, 'process_time', side_effect=seconds)

    def test_the_pause_is_short_only_while_half_the_workers_are_free(self):
        self.assertEqual([0.1], self.pauses(graph(2), load=0.49))
        self.assertEqual([1], self.pauses(graph(2), load=0.5))

    def test_a_longer_leaf_interval_holds_under_load_too(self):
        self.plugin.reload(leaf_interval=3)
        self.assertEqual([3], self.pauses(graph(2)))
        self.assertEqual([3], self.pauses(graph(2), load=1))

    def test_a_leaf_that_is_a_nested_stack_keeps_heats_one_second(self):
        resources = graph(2) | {'group': t.group(1, 'OS::Heat::None')}
        self.assertEqual([0.1, 1], sorted(self.pauses(resources)))

    def test_a_big_stack_pauses_longer_the_more_cpu_it_has_used(self):
        self.use_cpu(0, 0, 0.125, 5)
        self.assertEqual([0.1, 0.5, 1], self.pauses(graph(301, leaves=3)))

    def test_a_big_stack_beside_another_project_keeps_heats_pace(self):
        self.pauses(graph(1), project='other')
        self.use_cpu(0, 0)
        self.assertEqual([1], self.pauses(graph(301)))

    def test_a_stack_of_300_resources_is_never_slowed(self):
        self.pauses(graph(1), project='other')
        self.use_cpu(0, 5)
        self.assertEqual([0.1], self.pauses(graph(300)))

    def test_other_sleeps_and_the_rest_of_the_module_are_unchanged(self):
        paced = getattr(stacks, compat.sleep_module())
        paced.sleep(0)
        paced.sleep(2)
        self.assertEqual([0, 2], self.slept())
        self.assertEqual(self.module.__name__, paced.__name__)

    def test_a_pause_outside_a_stacks_start_keeps_heats_length(self):
        getattr(stacks, compat.sleep_module()).sleep(1)
        self.assertEqual([1], self.slept())

    def test_with_performance_off_each_pause_is_heats_one_second(self):
        self.plugin.reload(enabled_features='core')
        self.assertEqual([1, 1], self.pauses(graph(2, leaves=2)))
