"""The guards, against the real internals of the installed Heat."""

import contextlib
import datetime
import threading
import types
from unittest import mock

import fixtures
from heat.common import template_format
from heat.engine import scheduler, service, stack, sync_point
from heat.objects import stack as stack_rows
from heat.tests import common, utils
from oslo_config import cfg
from oslo_utils import timeutils

from heat_fixes import compat, engine, opts
from heat_fixes.clients import operation
from heat_fixes.engine import watchdog
from heat_fixes.engine.support import failure, peers, records, seam, traversal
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
        self.assertRegex(first, 'Assumed gone.*no word of a')
        self.assertRegex(second, 'Assumed gone.*no word of b')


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


class Watchdog(EngineCase):
    def setUp(self):
        super().setUp()
        self.alive = {'me'}
        self.patchobject(
            peers.Peers, '_answers_ping', side_effect=lambda e: e in self.alive
        )
        self.in_hand = set()
        self.patchobject(
            peers.Peers,
            'all_disown',
            side_effect=lambda _, ids=(): bool(ids) and not self.in_hand,
        )
        self.patchobject(watchdog, 'SECONDS_BETWEEN_LOOKS', new=0)
        self.engine = types.SimpleNamespace(
            engine_id='me', thread_group_mgr=mock.Mock()
        )
        self.stack = utils.parse_stack(template_format.parse(TEMPLATE))
        self.stack.convergence = True
        self.stack._worker_client = mock.Mock()  # so every message is lost
        self.stack.thread_group_mgr = mock.Mock()
        self.stack.current_traversal = 'traversal'
        self.write(convergence=True, current_traversal='traversal')
        self.stack._converge_create_or_update()

    def write(self, **values):
        stack_rows.Stack.update_by_id(
            self.stack.context, self.stack.id, values
        )

    def lock(self, name, engine_id):
        rows = records.resources([self.stack.id], locked_only=False)
        (row,) = [each for each in rows if each.name == name]
        compat.database('api').resource_update_and_save(
            self.stack.context, row.id, {'engine_id': engine_id}
        )

    def patrol(self):
        watchdog.patrol(self.engine)
        row = stack_rows.Stack.get_by_id(self.stack.context, self.stack.id)
        return row.status, row.status_reason

    def test_a_lost_message_fails_only_after_the_timeout(self):
        self.assertEqual('IN_PROGRESS', self.patrol()[0])
        self.write(created_at=timeutils.utcnow() - datetime.timedelta(hours=2))
        self.assertEqual(
            ('FAILED', 'Timed out while waiting for first'), self.patrol()
        )

    def test_a_dead_engines_lock(self):
        self.lock('first', 'dead')
        status, reason = self.patrol()
        self.assertEqual('FAILED', status)
        self.assertRegex(reason, 'engine died .* first$')
        self.assertEqual(
            [], records.resources([self.stack.id], locked_only=True)
        )

    def test_a_live_engines_lock(self):
        self.lock('first', 'other')
        self.alive.add('other')
        self.assertEqual('IN_PROGRESS', self.patrol()[0])

    def test_a_busy_engine_that_misses_pings_but_has_a_heartbeat(self):
        self.lock('first', 'busy')
        row = dict.fromkeys(('host', 'hostname', 'binary', 'topic'), 'x')
        row.update(engine_id='busy', report_interval=60)
        compat.database('api').service_create(self.stack.context, row)
        self.assertEqual('IN_PROGRESS', self.patrol()[0])

    def test_a_broker_outage(self):
        self.lock('first', 'other')
        self.alive.clear()
        self.assertEqual('IN_PROGRESS', self.patrol()[0])

    def test_an_old_lock_that_the_traversal_has_not_reached(self):
        self.lock('second', 'dead')
        self.assertEqual('IN_PROGRESS', self.patrol()[0])

    def test_an_old_lock_whose_resource_a_live_engine_has_in_hand(self):
        self.lock('first', 'dead')
        self.in_hand.add('first')  # paused at a hook, say
        self.assertEqual('IN_PROGRESS', self.patrol()[0])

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
        self.patrol()
        self.assertEqual(1, query.call_count)
