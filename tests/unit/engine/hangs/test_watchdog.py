"""Stacks that nothing will finish, and those that only look so."""

import datetime
import itertools
import threading
import types
from unittest import mock

import fixtures
import oslo_messaging
from heat.common import messaging, template_format
from heat.engine import environment, service, worker
from heat.engine import stack as stacks
from heat.objects import stack as stack_rows
from heat.objects import stack_lock
from heat.rpc import worker_client
from heat.tests import utils
from oslo_config import cfg
from oslo_utils import timeutils

from heat_fixes import clock, compat, database, opts
from heat_fixes.engine import activity, db, failure
from heat_fixes.engine.hangs import peers, watchdog
from heat_fixes.liveness import exit_locks, judge, leaving
from tests import memory
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.cases import (
    TEMPLATE,
    EngineCase,
    begin_traversal,
    never_create,
    register_pool_size,
)


class MarksFailed:
    """A watchdog that can only fail a stack, as no operation is resumed."""

    options = {'disabled_guards': 'resume'}

    def setUp(self):
        super().setUp()
        self.useFixture(fixtures.NestedTempfile())


class EvidenceOfAStall(MarksFailed, EngineCase):
    """Time passes only in ``patrol``, a round for each ten seconds."""

    def setUp(self):
        super().setUp()
        self.now = 1000
        self.patchobject(clock, 'now', side_effect=lambda: self.now)
        self.patchobject(watchdog, 'SECONDS_BETWEEN_EXAMINATIONS', new=0)
        self.alive, self.in_hand = {'me'}, False
        self.ask = mock.Mock(side_effect=lambda *a, **k: self.in_hand)
        client = self.patchobject(
            peers.listener_client, 'EngineListenerClient'
        )
        client.side_effect = lambda engine_id: mock.Mock(
            is_alive=lambda context: engine_id in self.alive,
            _client=mock.Mock(call=self.ask),
        )
        self.rollback = self.patchobject(stacks.Stack, 'rollback')
        self.patchobject(
            stacks.Stack, 'stored_context', return_value=utils.dummy_context()
        )
        self.engine = types.SimpleNamespace(
            engine_id='me', thread_group_mgr=mock.Mock()
        )
        self.stack = utils.parse_stack(template_format.parse(TEMPLATE))
        self.stack.disable_rollback = False
        self.stack.thread_group_mgr = mock.Mock()
        self.patchobject(worker_client.WorkerClient, 'cast')  # which loses all
        begin_traversal(self.stack)

    def write(self, **values):
        stack_rows.Stack.update_by_id(
            self.stack.context, self.stack.id, values
        )

    def age(self):
        self.write(created_at=timeutils.utcnow() - datetime.timedelta(365))

    def lock(self, name, engine_id):
        rows = db.resources([self.stack.id], locked_only=False)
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

    def beat(self, row_id):
        """By a clock that is hours slow."""
        then = timeutils.utcnow() - datetime.timedelta(0, 9999 - self.now)
        with mock.patch.object(timeutils, 'utcnow', return_value=then):
            compat.database('api').service_update(
                self.stack.context, row_id, {}
            )

    def patrol(self, seconds=230, each_round=lambda: None):
        for _ in range(seconds // 10):
            each_round()
            watchdog.scan(self.engine)
            self.now += 10
        row = stack_rows.Stack.get_by_id(self.stack.context, self.stack.id)
        self.reason = row.status_reason
        return row.status

    def test_a_lost_message_fails_the_stack_only_after_its_timeout(self):
        self.write(timeout=5)
        self.assertEqual('IN_PROGRESS', self.patrol(320))
        self.assertEqual('FAILED', self.patrol(10))
        self.assertEqual('Timed out while waiting for first', self.reason)
        self.rollback.assert_not_called()

    def test_a_stack_that_stalled_before_the_watch_is_not_rolled_back(self):
        cfg.CONF.set_override('watchdog_rollback', True, opts.GROUP)
        self.age()
        self.assertEqual('FAILED', self.patrol())
        self.rollback.assert_not_called()

    def test_a_stack_that_stalled_under_watch_is_rolled_back_if_wished(self):
        cfg.CONF.set_override('watchdog_rollback', True, opts.GROUP)
        self.write(status='COMPLETE', timeout=1)
        self.patrol(10)
        self.write(status='IN_PROGRESS')
        self.assertEqual('FAILED', self.patrol(100))
        self.rollback.assert_called_once()

    def test_a_stack_that_never_got_a_sync_point_is_found_later(self):
        self.write(status='COMPLETE', timeout=1)
        self.patrol(10)
        db.forget_progress(self.stack.id, 'traversal')
        self.write(status='IN_PROGRESS')
        self.assertEqual('IN_PROGRESS', self.patrol(110))
        self.assertEqual('FAILED', self.patrol(100))

    def test_a_fast_clock_does_not_time_out_work_in_hand(self):
        self.age()
        self.in_hand = True
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_a_stack_under_a_live_engines_lock_is_left_alone(self):
        self.age()
        stack_lock.StackLock.create(self.stack.context, self.stack.id, 'me')
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_a_suspend_under_a_dead_engines_lock_is_failed(self):
        db.forget_progress(self.stack.id, 'traversal')
        self.write(action='SUSPEND')
        stack_lock.StackLock.create(self.stack.context, self.stack.id, 'dead')
        self.assertEqual('FAILED', self.patrol())
        self.assertIn('engine died during stack SUSPEND', self.reason)

    def test_a_dead_engines_stack_lock_does_not_fail_a_later_traversal(self):
        self.in_hand = True
        stack_lock.StackLock.create(self.stack.context, self.stack.id, 'dead')
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_silent_engines_are_pinged_together(self):
        together = threading.Barrier(20, timeout=10)
        for n in range(20):
            self.register(f'gone{n}')
        peers.listener_client.EngineListenerClient.side_effect = (
            lambda engine_id: mock.Mock(
                is_alive=lambda _: engine_id == 'me' or together.wait() < 0,
                _client=mock.Mock(call=self.ask),
            )
        )
        self.assertEqual('FAILED', self.patrol())

    def test_work_that_a_hook_holds_is_asked_about_only_at_its_engine(self):
        for n in range(20):
            self.register(f'other{n}')
        self.alive |= {f'other{n}' for n in range(20)}
        asked = []

        def client(engine_id):
            def call(*args, **kwargs):
                asked.append(engine_id)
                return engine_id == 'other7'

            return mock.Mock(_client=mock.Mock(call=call))

        peers.listener_client.EngineListenerClient.side_effect = client
        self.age()
        self.patrol()
        del asked[:]
        self.assertEqual('IN_PROGRESS', self.patrol(460))
        self.assertEqual(['other7'] * 2, asked)

    def test_a_legacy_stack_is_failed_though_it_has_a_backup_stack(self):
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

    def test_a_pause_of_two_heartbeats_is_not_taken_for_a_death(self):
        self.register('paused')
        self.lock('first', 'paused')
        self.assertEqual('IN_PROGRESS', self.patrol(60 + 130))
        self.assertEqual('FAILED', self.patrol(30))
        self.assertRegex(self.reason, 'engine died .* first$')
        self.assertEqual([], db.resources([self.stack.id], locked_only=True))
        self.rollback.assert_not_called()

    def test_the_lock_of_an_engine_that_has_exited_fails_the_stack_soon(self):
        self.lock('first', 'dead')
        self.patchobject(exit_locks, 'has_exited', side_effect='dead'.__eq__)
        self.assertEqual('FAILED', self.patrol(10))

    def test_a_stopping_engine_gets_the_usual_time_before_a_failure(self):
        self.register('stopping')
        self.lock('first', 'stopping')
        leaving.beat('stopping')
        self.assertEqual('IN_PROGRESS', self.patrol(190))
        self.assertEqual('FAILED', self.patrol(30))

    def test_a_stopping_engine_keeps_a_legacy_stack_for_the_usual_time(self):
        self.register('stopping')
        self.write(convergence=False)
        stack_lock.StackLock.create(
            self.stack.context, self.stack.id, 'stopping'
        )
        leaving.beat('stopping')
        fail = self.patchobject(failure, 'fail_legacy')
        self.patrol(190)
        fail.assert_not_called()
        self.patrol(30)
        fail.assert_called()

    def test_a_resource_under_a_live_engines_lock_is_left_alone(self):
        self.lock('first', 'other')
        self.alive.add('other')
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_an_engine_that_misses_pings_but_has_a_heartbeat_is_alive(self):
        self.lock('first', 'busy')
        row_id = self.register('busy')
        status = self.patrol(each_round=lambda: self.beat(row_id))
        self.assertEqual('IN_PROGRESS', status)

    def test_an_engine_that_answers_is_alive_though_its_row_is_deleted(self):
        self.register('other', deleted_at=timeutils.utcnow())
        self.lock('first', 'other')
        self.alive.add('other')
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_heat_is_given_time_to_end_a_slow_request_itself(self):
        self.write(timeout=1)
        self.lock('first', 'me')
        self.assertEqual('IN_PROGRESS', self.patrol(780))
        self.assertEqual('FAILED', self.patrol(40))

    def test_no_engine_counts_as_dead_while_the_broker_is_down(self):
        self.lock('first', 'other')
        self.alive.clear()
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_an_old_lock_that_the_traversal_has_not_reached_is_ignored(self):
        self.lock('second', 'dead')
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_an_old_lock_is_ignored_if_a_live_engine_has_the_resource(self):
        self.lock('first', 'dead')
        self.in_hand = True  # paused at a hook, say
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_a_clean_restart_does_not_fail_a_stack_with_a_late_message(self):
        self.register(
            'stopped', deleted_at=timeutils.utcnow() + datetime.timedelta(0, 9)
        )
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_a_message_that_a_crash_may_have_lost_is_given_minutes(self):
        self.register('dead')
        self.patchobject(exit_locks, 'has_exited', side_effect='dead'.__eq__)
        self.assertEqual('IN_PROGRESS', self.patrol(180))
        self.assertEqual('FAILED', self.patrol(40))

    def test_a_heartbeat_is_judged_anew_after_a_long_gap_in_the_watch(self):
        self.register('paused')
        self.lock('first', 'paused')
        self.patrol(190)
        self.now += 81
        self.assertEqual('IN_PROGRESS', self.patrol(200))
        self.assertEqual('FAILED', self.patrol(10))

    def test_a_heartbeat_is_not_judged_anew_after_a_short_gap(self):
        self.register('paused')
        self.lock('first', 'paused')
        self.patrol(190)
        self.now += 80
        self.assertEqual('FAILED', self.patrol(10))

    def test_a_stack_is_left_alone_if_a_silent_engine_may_have_its_work(self):
        self.age()
        row_id = self.register('busy')
        status = self.patrol(each_round=lambda: self.beat(row_id))
        self.assertEqual('IN_PROGRESS', status)

    def test_a_silent_engine_does_not_excuse_a_dead_engines_lock(self):
        self.lock('first', 'dead')
        row_id = self.register('busy')
        status = self.patrol(each_round=lambda: self.beat(row_id))
        self.assertEqual('FAILED', status)

    def test_an_engine_without_the_plugin_may_have_the_stacks_work(self):
        self.age()
        self.ask.side_effect = oslo_messaging.MessagingException
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_an_overdue_stack_is_left_alone_while_the_broker_is_down(self):
        self.age()
        self.alive.clear()
        self.assertEqual('IN_PROGRESS', self.patrol())

    def test_a_stall_must_be_seen_at_every_look_to_fail_the_stack(self):
        self.lock('first', 'dead')
        self.patchobject(exit_locks, 'has_exited', side_effect='dead'.__eq__)
        self.ask.side_effect = [False, False, True]
        self.assertEqual('IN_PROGRESS', self.patrol(10))
        self.ask.side_effect = itertools.repeat(False)
        self.assertEqual('FAILED', self.patrol(10))

    def test_a_legacy_stack_that_has_finished_is_only_unlocked(self):
        self.write(convergence=False, status='COMPLETE')
        where = self.stack.context, self.stack.id
        stack_lock.StackLock.create(*where, 'dead')
        failure.fail_legacy(self.engine, self.stack.id, 'reason')
        self.assertEqual('COMPLETE', self.patrol(0))
        self.assertIsNone(stack_lock.StackLock.get_engine_id(*where))

    def test_only_the_first_of_several_engines_fails_the_stack(self):
        arguments = self.engine, self.stack.id, 'traversal', 'reason'
        wins = [failure.fail(*arguments) for _ in range(3)]
        self.assertEqual([True, False, False], wins)

    def test_a_newer_or_finished_traversal_is_not_failed(self):
        self.assertFalse(failure.fail(self.engine, self.stack.id, 'old', ''))
        self.write(status='COMPLETE')
        self.assertFalse(
            failure.fail(self.engine, self.stack.id, 'traversal', '')
        )

    def test_a_round_with_no_stack_in_progress_makes_two_queries(self):
        self.write(status='COMPLETE')
        query = self.patchobject(database, 'rows', wraps=database.rows)
        self.patrol(10)
        self.assertEqual(2, query.call_count)


class WatchdogTimer(MarksFailed, EngineCase):
    def test_the_engine_starts_a_timer_that_survives_a_failed_round(self):
        self.patchobject(messaging, 'get_rpc_server')
        self.patchobject(worker, 'WorkerService')
        register_pool_size(self)
        announce = self.patchobject(exit_locks, 'announce')
        scan = self.patchobject(watchdog, 'scan', side_effect=[OSError, None])
        engine = service.EngineService('host', 'topic')
        engine.manage_thread_grp = mock.Mock()
        engine.start()
        announce.assert_called_once_with(engine.engine_id)
        timers = engine.manage_thread_grp.add_timer.call_args_list
        seconds, tick, _ = timers[2].args  # after the two of other guards
        tick()
        tick()
        self.assertEqual(10, seconds)
        self.assertEqual([mock.call(engine)] * 2, scan.call_args_list)
        self.assertIn('could not finish its round', self.LOG.output)

    def test_a_stopping_engine_starts_a_timer_that_survives_an_error(self):
        write = self.patchobject(database, 'write', side_effect=[OSError, 1])
        engine = service.EngineService('host', 'topic')
        engine.manage_thread_grp = mock.Mock()
        self.patchobject(service.service_objects.Service, 'delete')
        engine.stop()
        seconds, beat = engine.manage_thread_grp.add_timer.call_args.args
        beat()
        beat()
        self.assertEqual((1, 2), (seconds, write.call_count))


class WatchedCase(MarksFailed, case.StackCase):
    """Whole stacks, with a round of the watchdog every ten seconds."""

    def setUp(self):
        super().setUp()
        self.patchobject(watchdog, 'time', new=self.clock)
        never_create(self)
        self.exited = set()
        self.patchobject(
            exit_locks, 'has_exited', new=self.exited.__contains__
        )
        self.watch(10)

    def watch(self, seconds):
        for _ in range(seconds // 10):
            self.clock.sleep(10)
            watchdog.scan(self.engine.service)

    def crash(self, provably=True):
        """Let work begin, then lose it. The watchdog is another engine's."""
        self.clock.sleep(3)
        if provably:
            self.exited.add(self.engine.service.engine_id)
        self.engine.die()
        memory.forget(activity)


class EngineCrashWithoutResume(WatchedCase):
    scenarios = [
        ('convergence', {'convergence': True}),
        ('legacy', {'convergence': False}),
    ]

    def test_a_crash_fails_the_stack_which_can_then_be_deleted(self):
        stack = self.start({'slow': t.pause()})
        self.crash()
        self.watch(10)
        self.fails(stack, 'Its engine died during stack CREATE')
        self.deletes_cleanly(stack)

    def test_a_crash_without_proof_of_exit_takes_three_heartbeats(self):
        stack = self.start({'slow': t.pause()})
        self.crash(provably=False)
        self.watch(200)
        self.assertEqual('CREATE_IN_PROGRESS', stack.status())
        self.watch(10)
        self.fails(stack, 'Its engine died')

    def test_a_stack_with_slow_work_is_left_alone(self):
        self.configure(request_timeout=300)
        self.fault('cinder GET .*/volumes/', proxy.Fault(delay=250))
        stack = self.start({'volume': t.volume()})
        self.watch(240)
        self.assertEqual('CREATE_IN_PROGRESS', stack.status())
        self.completes(stack)


class StalledTraversals(WatchedCase):
    def test_the_reason_names_ten_resources_at_most(self):
        self.patchobject(worker_client.WorkerClient, 'cast')
        ten, eleven = (
            self.start(
                {f'r{n:02}': t.nothing() for n in range(count)}, timeout_mins=1
            )
            for count in (10, 11)
        )
        self.watch(100)
        self.assertRegex(self.fails(ten).reason, 'Timed out .* r00, .*r09$')
        self.assertRegex(self.fails(eleven).reason, 'r09 and 1 more$')
        self.assertEqual([ten.reason], ten.events('Timed out'))

    def test_a_resource_at_a_hook_survives_another_engines_crash(self):
        self.patchobject(judge.Liveness, 'died_since', return_value=True)
        self.patchobject(
            environment.ResourceRegistry, 'matches_hook', return_value=True
        )
        stack = self.start({'paused': t.nothing()})
        self.watch(250)
        self.assertEqual('CREATE_IN_PROGRESS', stack.status())

    def test_an_error_in_failing_one_stack_does_not_spare_the_others(self):
        crashed = [self.start({'slow': t.pause()}) for _ in range(2)]
        self.crash()
        claim, troubles = db.claim_failure, [OSError()]

        def claim_but_once(*args):
            if troubles:
                raise troubles.pop()
            return claim(*args)

        self.patchobject(db, 'claim_failure', new=claim_but_once)
        self.watch(10)
        self.assertEqual(
            {'CREATE_FAILED', 'CREATE_IN_PROGRESS'},
            {stack.status() for stack in crashed},
        )
        self.watch(10)
        self.assertEqual(
            {'CREATE_FAILED'}, {stack.status() for stack in crashed}
        )

    def test_the_failures_event_is_stored_even_if_the_bus_is_down(self):
        stack = self.start({'slow': t.pause()})
        self.crash()
        self.patchobject(stacks.notification, 'send', side_effect=OSError)
        self.watch(10)
        self.assertEqual(
            [self.fails(stack).reason], stack.events('Its engine')
        )


class WatchdogRollback(WatchedCase):
    def crashed(self, disable_rollback=False, **options):
        self.configure(**{'watchdog_rollback': True} | options)
        resources = {'volume': t.volume(), 'slow': t.pause()}
        stack = self.start(resources, disable_rollback=disable_rollback)
        self.clock.sleep(20)
        self.crash()
        return stack

    def outcome(self, stack):
        self.watch(10)
        return stack.wait(), self.holdings().get('volumes', 0)

    def test_a_crashed_stack_is_rolled_back_on_its_trust(self):
        self.assertEqual(
            ('ROLLBACK_COMPLETE', 0), self.outcome(self.crashed())
        )

    def test_no_rollback_runs_unless_the_stack_and_both_options_allow_it(self):
        crashed = []
        for objection in (
            {'disable_rollback': True},
            {'watchdog_rollback': False},
            {'renew_expired_tokens': False},
        ):
            crashed.append(self.crashed(**objection))
            self.assertEqual(
                ('CREATE_FAILED', len(crashed)), self.outcome(crashed[-1])
            )

    def test_a_watchdog_that_missed_the_start_does_not_roll_back(self):
        stack = self.crashed()
        memory.forget(watchdog, peers)
        self.assertEqual(('CREATE_FAILED', 1), self.outcome(stack))
