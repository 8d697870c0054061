"""The guards, against the real internals of the installed Heat."""

import contextlib
import subprocess
import sys
import threading
from unittest import mock

import fixtures
from heat.common import template_format
from heat.engine import scheduler, service, stack, sync_point
from heat.objects import stack as stack_rows
from heat.tests import common, utils
from oslo_config import cfg

from heat_fixes import (
    action_context,
    clock,
    compat,
    engine,
    features,
    opts,
    waits,
)
from heat_fixes.engine import patch, traversal
from heat_fixes.liveness import exit_locks
from tests import heat_case

TEMPLATE = """
heat_template_version: 2018-08-31
resources:
  first: {type: OS::Heat::None}
  second: {type: OS::Heat::None, depends_on: first}
"""


class EngineCase(common.HeatTestCase):
    def setUp(self):
        self.useFixture(heat_case.Plugin())
        super().setUp()


class Installing(EngineCase):
    def test_every_guard_fits_this_heat(self):
        self.assertEqual(list(features.GUARDS), engine.install())

    def test_twice_wraps_once(self):
        before = service.EngineService.start
        engine.install()
        self.assertIs(before, service.EngineService.start)

    def test_a_moved_seam_turns_off_only_its_guard(self):
        moved = 'heat.engine.service.EngineService.reset_stack_status'
        self.useFixture(
            fixtures.MonkeyPatch(moved, fixtures.MonkeyPatch.delete)
        )
        self.assertEqual(
            {'resume', 'watchdog'},
            set(features.GUARDS) - set(engine.install()),
        )
        self.assertIn('watchdog guard is off', self.LOG.output)

    def test_changed_arguments_count_as_moved(self):
        owner = type('Heat', (), {'method': lambda self, renamed: None})
        self.assertRaises(
            AttributeError,
            patch.Patch,
            owner,
            'method',
            lambda o, s, name: None,
        )

    def test_a_wrapper_gets_the_arguments_that_it_names(self):
        def wrapper(proceed, me, last, only_later='absent'):
            return last, only_later, proceed()

        owner = type('Heat', (), {'method': lambda self, one, last=3: one})
        patch.Patch(owner, 'method', wrapper).install()
        self.assertEqual((3, 'absent', 1), owner().method(1))
        self.assertEqual((2, 'absent', 1), owner().method(1, 2))
        self.assertEqual((2, 'absent', 1), owner().method(last=2, one=1))

    def test_switching_off(self):
        cfg.CONF.set_override('disabled_guards', 'watchdog', opts.GROUP)
        self.assertNotIn('watchdog', engine.install())

    def test_a_guard_goes_off_with_one_that_it_needs(self):
        cfg.CONF.set_override('disabled_guards', 'lookups', opts.GROUP)
        self.assertNotIn('kept_values', engine.install())
        self.assertIn('lookups', features.guards_off['kept_values'].why)


class Operations(EngineCase):
    def test_each_assumption_is_recorded_even_if_the_delete_fails(self):
        def handle_delete():
            for port in 'aab':
                action_context.current().assume(port, f'no word of {port}')
            raise KeyError

        home = utils.parse_stack(template_format.parse(TEMPLATE))
        rsrc = home['first']
        rsrc.handle_delete = handle_delete
        events = self.patchobject(rsrc, '_add_event')
        self.assertRaises(KeyError, list, rsrc.action_handler_task('DELETE'))
        first, second = (call.args[2] for call in events.call_args_list)
        self.assertRegex(first, 'Assumed gone.*no word of a')
        self.assertRegex(second, 'Assumed gone.*no word of b')


class Handlers(EngineCase):
    def test_each_ends_before_its_caller_stops_waiting(self):
        def look(*args, **kwargs):
            raise KeyError(action_context.current().reply_by - clock.now())

        host = service.EngineService('host', 'topic')
        self.patchobject(host, '_get_stack', side_effect=look)
        for name in ('delete_stack', 'stack_check', 'show_stack'):
            error = self.assertRaises(
                KeyError, getattr(host, name), utils.dummy_context(), {}
            )
            self.assertLess(error.args[0], 60)


class Pacing(EngineCase):
    def test_a_nested_stack_keeps_heats_pace(self):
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


class Threads(EngineCase):
    def test_finished_threads_of_any_stack_are_dropped(self):
        if compat.uses_eventlet():
            self.skipTest('eventlet drops them itself')
        manager = service.ThreadGroupManager()
        for stack_id in ['a'] * 1100 + ['b']:
            manager.start(stack_id, threading.get_ident).join()
        self.assertEqual([], manager.groups['a'].threads)


class SyncPoints(EngineCase):
    def test_a_key_survives_cpythons_race_and_is_parsed_once(self):
        data = {'input_data': {'tuple:(987654, True)': None}}
        effects = [SystemError(), (987654, True)]
        self.patchobject(sync_point.ast, 'literal_eval', side_effect=effects)
        for _ in range(2):
            parsed = sync_point.deserialize_input_data(data)
            self.assertEqual({(987654, True): None}, parsed)


class Cancellation(EngineCase):
    def test_a_legacy_cancel_ends_a_retry_and_reaches_heat_as_itself(self):
        def retrying():
            with contextlib.suppress(Exception):
                waits.sleep(0.01)
            yield

        cancel = mock.Mock(side_effect=stack.ForcedCancel)
        task = scheduler.TaskRunner(retrying).as_task(progress_callback=cancel)
        self.assertRaises(stack.ForcedCancel, next, task)


class Frontier(EngineCase):
    def test_is_what_may_start_and_has_not_finished(self):
        edges = [
            [[2, True], [1, True]],
            [[3, True], [2, True]],
            [[4, True], None],
        ]
        heard = {('2', True): {('1', True)}, ('stack', True): {('4', True)}}
        ready = traversal._unfinished(edges, heard, ('stack', True))
        self.assertEqual({('2', True)}, ready)


class Exits(EngineCase):
    def test_a_process_has_exited_only_once_it_has(self):
        self.useFixture(fixtures.NestedTempfile())
        home = str(exit_locks._path('').parent)
        code = (
            f'import tempfile; tempfile.tempdir = {home!r}\n'
            'from heat_fixes.liveness import exit_locks as exits\n'
            'exits.announce("e"); print(flush=True); input()'
        )
        self.assertFalse(exit_locks.has_exited('e'))
        pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE}
        with subprocess.Popen([sys.executable, '-c', code], **pipes) as child:
            child.stdout.readline()
            self.assertFalse(exit_locks.has_exited('e'))
            child.kill()
        self.assertTrue(exit_locks.has_exited('e'))
