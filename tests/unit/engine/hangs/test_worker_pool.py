"""Resources that only wait do not starve those that could work."""

from concurrent import futures
from unittest import mock

import futurist
from heat.common import messaging
from oslo_config import cfg

from heat_fixes.engine.hangs import worker_pool
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.unit.cases import SIZE, ProbedCase, never_create, register_pool_size

DOWN = proxy.page(503)


class CountingSemaphore:
    """A semaphore that counts, where a real one would stop the clock."""

    def __init__(self, size):
        self.free = size

    def acquire(self, timeout=None):
        self.free -= 1
        return True

    def release(self):
        self.free += 1


class WorkerSlots(ProbedCase):
    NESTED = {'all': t.group(1, 'OS::Heat::TestResource')}

    def start_workers(self, count, by_operator=False, executor=None):
        register_pool_size(self)
        never_create(self)
        choose = cfg.CONF.set_override if by_operator else cfg.CONF.set_default
        choose(SIZE, count)
        server = mock.Mock(_work_executor=executor)
        server.start = lambda: setattr(server, 'threads', cfg.CONF[SIZE])
        self.patchobject(messaging, 'get_rpc_server', return_value=server)
        with mock.patch.object(worker_pool, 'threading') as module:
            module.Semaphore.return_value = self.slots = CountingSemaphore(
                count
            )
            self.engine.service.worker_service.start()
        module.Semaphore.assert_called_once_with(count)
        return server

    def test_only_the_workers_rpc_server_gets_more_threads(self):
        server = self.start_workers(3)
        self.assertEqual((24, 3), (server.threads, cfg.CONF[SIZE]))
        self.assertIsNone(server._work_executor)

    def test_futurists_pool_is_replaced_by_one_that_reuses_threads(self):
        server = self.start_workers(3, executor=futurist.ThreadPoolExecutor())
        self.assertIs(futures.ThreadPoolExecutor, type(server._work_executor))

    def test_a_waiting_parent_holds_no_worker(self):
        self.start_workers(2)
        stack = self.start(self.NESTED)
        self.clock.sleep(40)
        self.assertEqual(1, self.slots.free)
        self.assertEqual([], stack.events(SIZE))

    def test_a_waiting_parent_holds_a_worker_if_the_pool_size_is_set(self):
        self.start_workers(2, by_operator=True)
        stack = self.start(self.NESTED)
        self.clock.sleep(40)
        self.assertEqual(0, self.slots.free)
        self.assertEqual([], stack.events(SIZE))

    def test_parents_that_hold_every_worker_say_so_in_one_event(self):
        self.start_workers(1, by_operator=True)
        stack = self.start(self.NESTED)
        self.clock.sleep(25)
        self.assertEqual([], stack.events('Waiting'))
        self.clock.sleep(50)
        self.assertEqual(1, len(stack.events(f'Raise {SIZE}')))

    def test_a_resource_that_waits_out_an_outage_holds_no_worker(self):
        self.start_workers(2)
        self.outage('neutron GET .*/networks/', DOWN, 20)
        stack = self.start({'net': t.resource('OS::Neutron::Net')})
        self.clock.sleep(10)
        self.assertEqual(2, self.slots.free)
        self.completes(stack)
        self.assertEqual(2, self.slots.free)

    def test_a_resource_that_waits_for_a_slow_reply_frees_its_worker(self):
        self.start_workers(2)
        self.fault('neutron POST', proxy.slow(165))
        stack = self.start({'net': t.resource('OS::Neutron::Net')})
        self.clock.sleep(20)
        self.assertEqual(1, self.slots.free)
        self.clock.sleep(20)
        self.assertEqual(2, self.slots.free)
        self.completes(stack)
        self.assertEqual(2, self.slots.free)

    def test_a_quarter_of_the_threads_may_not_wait_for_a_service(self):
        self.start_workers(1)
        self.outage('neutron GET .*/networks/', DOWN, 5)
        networks = {f'n{n}': t.resource('OS::Neutron::Net') for n in range(7)}
        stack = self.fails(self.start(networks), 'too many resources wait')
        failed = [e for e in stack.events('too many') if e != stack.reason]
        self.assertEqual(1, len(failed))
