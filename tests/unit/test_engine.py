"""The guards, against the real internals of the installed Heat."""

import contextlib
import datetime
import subprocess
import sys
import threading
import types
from unittest import mock

import fixtures
from heat.common import template_format
from heat.engine import scheduler, service, stack, sync_point
from heat.objects import stack as stack_rows
from heat.objects import stack_lock
from heat.tests import common, utils
from oslo_config import cfg
from oslo_utils import timeutils

from heat_fixes import compat, engine, opts
from heat_fixes.clients import operation
from heat_fixes.engine import watchdog
from heat_fixes.engine.support import (
    exits,
    failure,
    peers,
    records,
    seam,
    traversal,
)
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
        self.assertEqual(list(opts.GUARDS), engine.install())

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
            {'watchdog'}, set(opts.GUARDS) - set(engine.install())
        )
        self.assertIn('watchdog guard is off', self.LOG.output)

    def test_changed_arguments_count_as_moved(self):
        owner = type('Heat', (), {'method': lambda self, renamed: None})
        self.assertRaises(
            AttributeError, seam.Seam, owner, 'method', lambda o, s, name: None
        )

    def test_so_do_appended_ones_that_the_wrapper_would_refuse(self):
        owner = type('Heat', (), {'method': lambda self, name, new=1: None})
        self.assertRaises(
            AttributeError, seam.Seam, owner, 'method', lambda o, s, name: None
        )
        seam.Seam(owner, 'method', lambda o, s, name, *args, **kwargs: None)

    def test_switching_off(self):
        cfg.CONF.set_override('disabled_guards', 'watchdog', opts.GROUP)
        self.assertNotIn('watchdog', engine.install())

    def test_a_guard_goes_off_with_one_that_it_needs(self):
        cfg.CONF.set_override('disabled_guards', 'operations', opts.GROUP)
        self.assertNotIn('lookups', engine.install())
        self.assertIn('operations', engine.why_off['lookups'])


class Operations(EngineCase):
    def test_each_assumption_is_recorded_even_if_the_delete_fails(self):
        def handle_delete():
            for port in 'aab':
                operation.current().assume(port, f'no word of {port}')
            raise KeyError

        home = utils.parse_stack(template_format.parse(TEMPLATE))
        rsrc = home['first']
        rsrc.handle_delete = handle_delete
        events = self.patchobject(rsrc, '_add_event')
        self.assertRaises(KeyError, list, rsrc.action_handler_task('DELETE'))
        first, second = (call.args[2] for call in events.call_args_list)
        self.assertRegex(first, 'Assumed gone.*o word of a')
        self.assertRegex(second, 'Assumed gone.*o word of b')


class Handlers(EngineCase):
    def test_each_ends_before_its_caller_stops_waiting(self):
        def look(*args, **kwargs):
            raise KeyError(operation.current().reply_by - operation.now())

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
                operation.sleep(0.01)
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
        self.assertEqual({'2'}, traversal.frontier(edges, heard))


class Exits(EngineCase):
    def test_a_process_has_exited_only_once_it_has(self):
        self.useFixture(fixtures.NestedTempfile())
        home = str(exits._path('').parent)
        code = (
            f'import tempfile; tempfile.tempdir = {home!r}\n'
            'from heat_fixes.engine.support import exits\n'
            'exits.announce("e"); print(flush=True); input()'
        )
        self.assertFalse(exits.has_exited('e'))
        pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE}
        with subprocess.Popen([sys.executable, '-c', code], **pipes) as child:
            child.stdout.readline()
            self.assertFalse(exits.has_exited('e'))
            child.kill()
        self.assertTrue(exits.has_exited('e'))


class Watchdog(EngineCase):
    """Time passes only in ``patrol``, a round for each ten seconds."""

    def setUp(self):
        super().setUp()
        self.now = 1000
        self.patchobject(operation, 'now', side_effect=lambda: self.now)
        self.patchobject(watchdog, '_memory', new=watchdog._Memory())
        self.patchobject(peers, '_pulses', new=peers._Pulses())
        self.patchobject(watchdog, 'SECONDS_BETWEEN_LOOKS', new=0)
        self.alive, self.in_hand = {'me'}, False
        client = self.patchobject(
            peers.listener_client, 'EngineListenerClient'
        )
        client.side_effect = lambda engine_id: mock.Mock(
            is_alive=lambda context: engine_id in self.alive,
            _client=mock.Mock(call=lambda *args, **kwargs: self.in_hand),
        )
        self.rollback = self.patchobject(stack.Stack, 'rollback')
        self.patchobject(
            stack.Stack, 'stored_context', return_value=utils.dummy_context()
        )
        self.engine = types.SimpleNamespace(
            engine_id='me', thread_group_mgr=mock.Mock()
        )
        self.stack = utils.parse_stack(template_format.parse(TEMPLATE))
        self.stack.convergence, self.stack.disable_rollback = True, False
        self.stack._worker_client = mock.Mock()  # so every message is lost
        self.stack.thread_group_mgr = mock.Mock()
        self.stack.current_traversal = 'traversal'
        self.write(convergence=True, current_traversal='traversal')
        self.stack._converge_create_or_update()

    def write(self, **values):
        stack_rows.Stack.update_by_id(
            self.stack.context, self.stack.id, values
        )

    def age(self):
        self.write(created_at=timeutils.utcnow() - datetime.timedelta(365))

    def lock(self, name, engine_id):
        rows = records.resources([self.stack.id], locked_only=False)
        (row,) = [each for each in rows if each.name == name]
        compat.database('api').resource_update_and_save(
            self.stack.context, row.id, {'engine_id': engine_id}
        )

    def register(self, engine_id, **more):
        row = dict.fromkeys(('host', 'hostname', 'binary', 'topic'), 'x')
        row.update(engine_id=engine_id, report_interval=60, **more)
        return (
            compat.database('api').service_create(self.stack.context, row).id
        )

    def patrol(self, seconds=230, each_round=lambda: None):
        for _ in range(seconds // 10):
            each_round()
            watchdog.scan(self.engine)
            self.now += 10
        row = stack_rows.Stack.get_by_id(self.stack.context, self.stack.id)
        self.reason = row.status_reason
        return row.status

    def test_a_lost_message_fails_only_after_the_timeout(self):
        self.write(timeout=5)
        self.assertEqual('IN_PROGRESS', self.patrol(320))
        self.assertEqual('FAILED', self.patrol(10))
        self.assertEqual('Timed out while waiting for first', self.reason)
        self.rollback.assert_not_called()

    def test_an_old_stack_is_never_rolled_back(self):
        cfg.CONF.set_override('watchdog_rollback', True, opts.GROUP)
        self.age()
        self.assertEqual('FAILED', self.patrol())
        self.rollback.assert_not_called()

    def test_one_that_stalled_under_watch_is_if_the_operator_wishes(self):
        cfg.CONF.set_override('watchdog_rollback', True, opts.GROUP)
        self.write(status='COMPLETE', timeout=1)
        self.patrol(10)
        self.write(status='IN_PROGRESS')
        self.assertEqual('FAILED', self.patrol(100))
        self.rollback.assert_called_once()

    def test_a_fast_clock_does_not_time_out_work_in_hand(self):
        self.age()
        self.in_hand = True
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_an_abandon_under_the_stacks_lock(self):
        self.age()
        stack_lock.StackLock.create(self.stack.context, self.stack.id, 'me')
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_a_legacy_stack_beside_a_backup(self):
        self.write(convergence=False)
        stack_lock.StackLock.create(self.stack.context, self.stack.id, 'dead')
        self.stack.convergence = False
        self.stack._backup_stack()
        self.assertEqual('FAILED', self.patrol())

    def test_a_snapshot_fails_with_its_stack(self):
        if compat.release() < 26:
            self.skipTest('a snapshot is not a traversal')
        self.write(action='SNAPSHOT')
        api, context = compat.database('api'), self.stack.context
        row = {'stack_id': self.stack.id, 'tenant': context.project_id}
        api.snapshot_create(context, {'id': 'traversal', **row})
        failure.fail(self.engine, self.stack.id, 'traversal', 'reason')
        self.assertEqual(
            'FAILED', api.snapshot_get(context, 'traversal').status
        )

    def test_a_pause_of_two_heartbeats_is_no_death(self):
        self.register('paused')
        self.lock('first', 'paused')
        self.assertEqual('IN_PROGRESS', self.patrol(60 + 130))
        self.assertEqual('FAILED', self.patrol(30))
        self.assertRegex(self.reason, 'engine died .* first$')
        self.assertEqual(
            [], records.resources([self.stack.id], locked_only=True)
        )
        self.rollback.assert_not_called()

    def test_an_engine_that_is_known_to_have_exited(self):
        self.lock('first', 'dead')
        self.patchobject(exits, 'has_exited', side_effect='dead'.__eq__)
        self.assertEqual('FAILED', self.patrol(10))

    def test_a_live_engines_lock(self):
        self.lock('first', 'other')
        self.alive.add('other')
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_a_busy_engine_that_misses_pings_but_has_a_heartbeat(self):
        self.lock('first', 'busy')
        row_id = self.register('busy')

        def beat():  # by a clock that is hours slow
            then = timeutils.utcnow() - datetime.timedelta(0, 9999 - self.now)
            with mock.patch.object(timeutils, 'utcnow', return_value=then):
                compat.database('api').service_update(
                    self.stack.context, row_id, {}
                )

        self.assertEqual('IN_PROGRESS', self.patrol(each_round=beat))

    def test_a_live_engine_that_another_has_struck_off(self):
        self.register('other', deleted_at=timeutils.utcnow())
        self.lock('first', 'other')
        self.alive.add('other')
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_heat_has_time_to_end_a_slow_request_itself(self):
        self.write(timeout=1)
        self.lock('first', 'me')
        self.assertEqual('IN_PROGRESS', self.patrol(300))
        self.assertEqual('FAILED', self.patrol(40))

    def test_a_broker_outage(self):
        self.lock('first', 'other')
        self.alive.clear()
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_an_old_lock_that_the_traversal_has_not_reached(self):
        self.lock('second', 'dead')
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_an_old_lock_whose_resource_a_live_engine_has_in_hand(self):
        self.lock('first', 'dead')
        self.in_hand = True  # paused at a hook, say
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_a_delayed_message_after_a_clean_restart(self):
        self.register(
            'stopped', deleted_at=timeutils.utcnow() + datetime.timedelta(0, 9)
        )
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_a_message_that_a_crash_may_have_taken_gets_minutes(self):
        self.register('dead')
        self.patchobject(exits, 'has_exited', side_effect='dead'.__eq__)
        self.assertEqual('IN_PROGRESS', self.patrol(180))
        self.assertEqual('FAILED', self.patrol(40))

    def test_one_of_the_racers_wins(self):
        arguments = self.engine, self.stack.id, 'traversal', 'reason'
        wins = [failure.fail(*arguments) for _ in range(3)]
        self.assertEqual([True, False, False], wins)

    def test_a_new_traversal_or_a_finished_one_is_not_touched(self):
        self.assertFalse(failure.fail(self.engine, self.stack.id, 'old', ''))
        self.write(status='COMPLETE')
        self.assertFalse(
            failure.fail(self.engine, self.stack.id, 'traversal', '')
        )

    def test_an_idle_round_is_one_query(self):
        self.write(status='COMPLETE')
        query = self.patchobject(records, '_rows', wraps=records._rows)
        self.patrol(10)
        self.assertEqual(1, query.call_count)
