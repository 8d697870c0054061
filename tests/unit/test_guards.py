"""The guards at work on whole stacks, and the limits of each."""

import contextlib
import os
import pathlib
import tempfile
import time
import uuid
from concurrent import futures
from unittest import mock

import fixtures
import futurist
from heat.common import exception, messaging
from heat.engine import (
    check_resource,
    resources,
    scheduler,
    service,
    stack,
    translation,
    worker,
)
from heat.objects import resource as resource_objects
from heat.tests import utils
from keystoneauth1 import exceptions
from oslo_config import cfg

from heat_fixes import action_context, clock, compat, errors, waits
from heat_fixes.action_context import ActionContext
from heat_fixes.engine import activity, db
from heat_fixes.engine.hangs import worker_pool
from heat_fixes.engine.performance import pacing
from heat_fixes.liveness import exit_locks
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.unit import test_engine

SIZE = 'executor_thread_pool_size'
DOWN = proxy.page(503)


def register_pool_size(test):
    """oslo.messaging does so only when it first builds a server."""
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


class Cancellation(case.StackCase):
    scenarios = [
        ('convergence', {'convergence': True}),
        ('legacy', {'convergence': False}),
    ]

    def test_the_stacks_timeout_ends_a_retry(self):
        self.fault('cinder GET .*/volumes/', DOWN, case.ALWAYS)
        began = self.clock.now
        home = self.start({'volume': t.volume()}, timeout_mins=1)
        self.assertRegex(self.fails(home).reason, '[Tt]imed out')
        self.assertAlmostEqual(60, self.clock.now - began, delta=5)


class Interrupts(test_engine.EngineCase):
    def setUp(self):
        super().setUp()
        self.time = self.patchobject(clock, 'time')

    def retrying(self):
        waits.sleep(3)
        yield

    def test_a_wait_that_no_one_cancels_runs_its_course(self):
        list(scheduler.TaskRunner(self.retrying).as_task())
        self.assertEqual(3, self.time.sleep.call_count)

    def test_a_cancel_passes_the_handlers_of_an_inner_task(self):
        def outer():
            with contextlib.suppress(Exception):
                yield from scheduler.TaskRunner(self.retrying).as_task()

        cancel = mock.Mock(side_effect=[None, stack.ForcedCancel])
        task = scheduler.TaskRunner(outer).as_task(progress_callback=cancel)
        self.assertRaises(stack.ForcedCancel, next, task)
        self.assertEqual(2, self.time.sleep.call_count)


class Lookups(test_engine.EngineCase):
    def look_up(self, value, error, deleting=True):
        self.scope, self.hasty = ActionContext(deleting=deleting), []

        def find(name):
            self.hasty.append(action_context.current().retries_exhausted)
            if isinstance(error, Exception):
                raise error
            return error(name)

        with action_context.entered(self.scope):
            return translation.resolve_and_find(
                value, mock.Mock(find=find), 'find', None, True
            )

    def test_names_that_are_found(self):
        self.assertEqual(['A', 'B'], self.look_up(['a', 'b'], str.upper))
        self.assertEqual([], self.scope.assumptions)

    def test_no_answer_fails_a_delete_and_nothing_else(self):
        for error in (
            errors.TokenExpired('expired'),
            exceptions.ConnectFailure(),
            exceptions.AuthorizationFailure(),
        ):
            self.assertRaises(type(error), self.look_up, 'a', error)
            self.assertEqual('a', self.look_up('a', error, deleting=False))

    def test_so_does_any_error_after_a_request_was_given_up(self):
        def give_up(name):
            action_context.current().unanswered += 1
            raise KeyError(name)

        self.assertRaises(KeyError, self.look_up, 'a', give_up)

    def test_a_name_that_has_gone_is_an_assumption(self):
        self.assertEqual('a', self.look_up('a', exceptions.NotFound()))
        (assumed,) = self.scope.assumptions
        self.assertIn('nothing is named "a"', assumed.why)
        self.assertEqual([False], self.hasty)

    def test_an_id_is_not_worth_a_wait(self):
        key = str(uuid.uuid4())
        self.assertEqual(key, self.look_up(key, exceptions.ConnectFailure()))
        self.assertEqual(([True], []), (self.hasty, self.scope.assumptions))


class Assumptions(ProbedCase):
    def test_those_of_a_nested_stack_reach_the_root(self):
        home = self.create({'all': t.group(1, 'OS::Neutron::Net')})
        network = home['0']
        self.fault(
            f'neutron .*/networks/{network}', proxy.EMPTY_200, case.ALWAYS
        )
        self.deletes_cleanly(home, leaving={'networks': 1, 'trusts': 1})
        self.assertTrue(
            home.events(f'Assumed gone: OS::Neutron::Net {network}')
        )


class Requests(test_engine.EngineCase):
    def handle(self, name, work):
        """Do the work inside one of the engine's handlers."""
        host = service.EngineService('host', 'topic')

        def look(*args, **kwargs):
            raise KeyError(work())

        self.patchobject(host, '_get_stack', side_effect=look)
        handler = getattr(host, name)
        error = self.assertRaises(
            KeyError, handler, utils.dummy_context(), {'a': 1}
        )
        return error.args[0]

    def limits(self):
        return (
            action_context.current().retry_until,
            action_context.current().reply_by,
        )

    def test_a_query_retries_for_less_long_than_a_change(self):
        self.patchobject(clock, 'now', return_value=0)
        self.assertEqual((15, 54), self.handle('show_stack', self.limits))
        self.assertEqual((42, 54), self.handle('delete_stack', self.limits))

    def test_one_within_another_gets_no_more_time(self):
        outer = ActionContext()
        outer.retry_until, outer.reply_by = -2, -1
        with action_context.entered(outer):
            self.assertEqual((-2, -1), self.handle('show_stack', self.limits))

    def test_half_of_the_handlers_may_wait(self):
        waiting = []

        def one_more(seconds):
            waiting.append(seconds)
            waits.sleep(1)

        def fill():
            waiting.clear()
            self.assertRaises(errors.ServiceUnreachable, waits.sleep, 1)
            return len(waiting)

        self.patchobject(clock, 'time').sleep = one_more
        self.patchobject(clock, 'now', return_value=0)
        for _ in range(2):  # since each gives its seat back
            self.assertEqual(32, self.handle('show_stack', fill))


class WorkerErrors(case.StackCase):
    def break_the_worker(self):
        load, troubles = worker.check_resource.load_resource, [OSError('disk')]

        def load_but_once(*args, **kwargs):
            if troubles:
                raise troubles.pop()
            return load(*args, **kwargs)

        self.patchobject(
            worker.check_resource, 'load_resource', new=load_but_once
        )

    def test_one_fails_the_stack(self):
        self.break_the_worker()
        home = self.start({'thing': t.nothing()})
        self.fails(home, 'could not process resource thing: OSError: disk')
        self.deletes_cleanly(home)

    def test_heat_then_rolls_back(self):
        self.break_the_worker()
        home = self.start({'thing': t.nothing()}, disable_rollback=False)
        self.assertEqual('ROLLBACK_COMPLETE', home.wait())

    def test_without_a_database_it_is_left_to_the_watchdog(self):
        self.break_the_worker()
        self.patchobject(db, 'claim_failure', side_effect=KeyError)
        home = self.start({'thing': t.nothing()})
        self.assertEqual('CREATE_IN_PROGRESS', home.wait())
        self.assertIn('the watchdog will', self.LOG.output)

    def test_a_snapshots_node_is_no_resource(self):
        home = self.create({'thing': t.nothing()})
        (row,) = db.resources([home.id], locked_only=False)
        self.assertEqual([(home.id, 'thing')], db.owner_of(row.id))
        self.assertEqual([], db.owner_of(f'{row.id}e0-snapshot'))


class Pacing(test_engine.EngineCase):
    def pause(self, seconds, load=0, at_a_parent=False):
        self.patchobject(activity, 'load', return_value=load)
        self.patchobject(
            pacing._starting, 'is_at_a_parent', return_value=at_a_parent
        )
        paced = getattr(stack, compat.sleep_module())
        module = self.patchobject(paced, '_module')
        paced.sleep(seconds)
        return module.sleep.call_args.args[0]

    def test_only_while_half_the_workers_are_free(self):
        self.assertEqual(0.1, self.pause(1, load=0.49))
        self.assertEqual(1, self.pause(1, load=0.5))

    def test_a_slower_pace_holds_under_load_too(self):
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

    def test_a_big_stack_leaves_part_of_the_core_free(self):
        pauses = [self.start_one_of(301, s, ['mine']) for s in (0, 0.375, 5)]
        self.assertEqual([0.1, 0.5, 1], pauses)

    def test_beside_another_project_it_goes_at_stock_heats_pace(self):
        self.assertEqual(1, self.start_one_of(301, 0, ['mine', 'other']))

    def test_a_smaller_one_does_neither(self):
        self.assertEqual(0.1, self.start_one_of(300, 5, ['other']))

    def test_the_rest_of_the_module_is_untouched(self):
        self.assertEqual([0, 2], [self.pause(0), self.pause(2)])
        paced = getattr(stack, compat.sleep_module())
        self.assertIs(paced._module.other, paced.other)

    def test_a_pause_outside_a_stacks_start_is_heats(self):
        paced = getattr(stack, compat.sleep_module())
        module = self.patchobject(paced, '_module')
        paced.sleep(1)
        module.sleep.assert_called_once_with(1)


class OvertakenCleanups(case.StackCase):
    def update(self, error, purged):
        home = self.create({'a': t.pause(), 'b': t.pause()})
        clean_up = check_resource.check_resource_cleanup

        def overtaken(rsrc, *args):
            clean_up(rsrc, *args)
            if rsrc.name == 'b':
                if purged:
                    resource_objects.Resource.delete(rsrc.context, rsrc.id)
                raise error

        self.patchobject(
            check_resource, 'check_resource_cleanup', new=overtaken
        )
        return home.update({'a': t.pause()})

    def test_one_whose_row_has_gone_is_done(self):
        self.completes(self.update(exception.UpdateInProgress('b'), True))

    def test_anything_else_that_is_missing_fails_it(self):
        self.fails(self.update(exception.NotFound('no x'), False), 'no x')


class Events(test_engine.EngineCase):
    def test_a_thread_is_started_only_for_a_sink(self):
        for sinks in ([], [mock.Mock()]):
            home = mock.Mock()
            home.env.get_event_sinks.return_value = sinks
            stack.Stack.dispatch_event(home, mock.Mock())
            started = home.thread_group_mgr.start.call_count
            self.assertEqual(len(sinks), started)


class Activity(case.StackCase):
    def test_only_what_is_in_hand_unless_more_may_be_queued(self):
        never_create(self)
        home = self.start({'slow': t.pause()})
        self.clock.sleep(2)
        (row,) = db.resources([home.id], locked_only=True)
        traversal = db.stacks_in_progress()[0].traversal
        self.patchobject(activity, 'threads', new=2)
        self.assertTrue(activity.may_have(traversal))
        self.assertTrue(activity.may_have(traversal, [str(row.id)]))
        self.assertFalse(activity.may_have(traversal, ['another']))
        self.assertFalse(activity.may_have('another'))
        self.patchobject(activity, 'threads', new=1)
        self.assertTrue(activity.may_have('another'))


class ExitFiles(test_engine.EngineCase):
    def setUp(self):
        super().setUp()
        self.useFixture(fixtures.NestedTempfile())
        self.home = pathlib.Path(tempfile.gettempdir())

    def left(self, engine_id, hours_ago=0):
        path = self.home / f'heat-fixes-engine-{engine_id}'
        path.touch()
        os.utime(path, (time.time() - hours_ago * 3600,) * 2)
        return path

    def test_they_are_kept_for_a_day_from_the_last_refresh(self):
        ages = {'old': 25, 'recent': 23, 'refreshed': 25}
        for name, hours in ages.items():
            self.left(name, hours)
        exit_locks.refresh('refreshed')
        exit_locks.refresh('unknown')
        exit_locks.announce('me')
        self.assertEqual(
            ['recent', 'refreshed'],
            list(filter(exit_locks.has_exited, [*ages, 'unknown', 'me'])),
        )

    def test_a_link_or_another_users_file_proves_nothing(self):
        (self.home / 'heat-fixes-engine-link').symlink_to(self.left('gone'))
        self.assertFalse(exit_locks.has_exited('link'))
        self.patchobject(os, 'geteuid', return_value=os.geteuid() + 1)
        self.assertFalse(exit_locks.has_exited('gone'))


class _Seats:
    """A semaphore that counts, where a real one would stop the clock."""

    def __init__(self, size):
        self.free = size

    def acquire(self, timeout=None):
        self.free -= 1
        return True

    def release(self):
        self.free += 1


class WorkerPool(ProbedCase):
    NESTED = {'all': t.group(1, 'OS::Heat::TestResource')}

    def start_workers(self, count, by_operator=False, executor=None):
        register_pool_size(self)
        never_create(self)
        choose = cfg.CONF.set_override if by_operator else cfg.CONF.set_default
        choose(SIZE, count)
        self.patchobject(worker_pool, '_slots', new=worker_pool._Slots())
        self.patchobject(activity, 'threads', new=0)
        self.addCleanup(self.clock.stop)  # while these are still in place
        server = mock.Mock(_work_executor=executor)
        server.start = lambda: setattr(server, 'threads', cfg.CONF[SIZE])
        self.patchobject(messaging, 'get_rpc_server', return_value=server)
        with mock.patch.object(worker_pool, 'threading') as module:
            module.Semaphore.return_value = self.seats = _Seats(count)
            self.engine.service.worker_service.start()
        module.Semaphore.assert_called_once_with(count)
        return server

    def test_only_the_workers_server_gets_more_threads(self):
        server = self.start_workers(3)
        self.assertEqual((24, 3), (server.threads, cfg.CONF[SIZE]))
        self.assertIsNone(server._work_executor)

    def test_they_are_reused(self):
        server = self.start_workers(3, executor=futurist.ThreadPoolExecutor())
        self.assertIs(futures.ThreadPoolExecutor, type(server._work_executor))

    def test_a_waiting_parent_holds_no_worker(self):
        self.start_workers(2)
        home = self.start(self.NESTED)
        self.clock.sleep(40)
        self.assertEqual(1, self.seats.free)
        self.assertEqual([], home.events('Waiting'))

    def test_it_does_if_the_operator_has_set_the_size(self):
        self.start_workers(2, by_operator=True)
        home = self.start(self.NESTED)
        self.clock.sleep(40)
        self.assertEqual(0, self.seats.free)
        self.assertEqual([], home.events('Waiting'))

    def test_parents_that_hold_every_worker_say_so_once(self):
        self.start_workers(1, by_operator=True)
        home = self.start(self.NESTED)
        self.clock.sleep(25)
        self.assertEqual([], home.events('Waiting'))
        self.clock.sleep(50)
        self.assertEqual(1, len(home.events(f'Raise {SIZE}')))

    def test_one_that_waits_for_a_service_holds_none(self):
        self.start_workers(2)
        self.outage('neutron GET .*/networks/', DOWN, 20)
        home = self.start({'net': t.resource('OS::Neutron::Net')})
        self.clock.sleep(10)
        self.assertEqual(2, self.seats.free)
        self.completes(home)
        self.assertEqual(2, self.seats.free)

    def test_nor_does_one_that_waits_for_a_slow_reply(self):
        self.start_workers(2)
        self.fault('neutron POST', proxy.slow(165))
        home = self.start({'net': t.resource('OS::Neutron::Net')})
        self.clock.sleep(20)
        self.assertEqual(1, self.seats.free)
        self.clock.sleep(20)
        self.assertEqual(2, self.seats.free)
        self.completes(home)
        self.assertEqual(2, self.seats.free)

    def test_a_quarter_of_the_threads_are_kept_from_waiting(self):
        self.start_workers(1)
        self.outage('neutron GET .*/networks/', DOWN, 5)
        networks = {f'n{n}': t.resource('OS::Neutron::Net') for n in range(7)}
        home = self.fails(self.start(networks), 'too many resources wait')
        failed = [e for e in home.events('too many') if e != home.reason]
        self.assertEqual(1, len(failed))
