"""The write that frees a lock is repeated, with the result that it had."""

from unittest import mock

from heat.engine import service
from heat.objects import resource as rows
from heat.objects import stack as stacks
from oslo_db import exception

from heat_fixes import compat
from heat_fixes.engine.hangs import forgotten_locks
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import watched

NET = {'net': t.resource('OS::Neutron::Net')}


class FailingWritesCase(watched.WatchedCase):
    def break_writes(self, owner, name, applies, times=1, landing=False):
        original, self.failures = getattr(owner, name), 0

        def write(*args, **kwargs):
            if not applies(*args) or self.failures >= times:
                return original(*args, **kwargs)
            self.failures += 1
            if landing:
                original(*args, **kwargs)
            raise exception.DBError('the write has failed')

        self.patchobject(owner, name, side_effect=write)

    def break_release(self, **how):
        def frees(context, resource_id, values, *ignored):
            return values.get('engine_id', 'held') is None

        self.break_writes(
            rows.Resource, 'select_and_update_by_id', frees, **how
        )

    def timer(self):
        forgotten_locks.free_forgotten(self.engine.service.worker_service)


class ForgottenResourceLocks(FailingWritesCase):
    def test_the_stack_can_be_deleted_after_a_failed_release(self):
        self.break_release()
        self.deletes_cleanly(self.fails(self.start(NET)))

    def test_the_next_update_keeps_the_object_that_was_made(self):
        self.break_release()
        stack = self.fails(self.start(t.only(t.balancer(), 'balancer')))
        made = stack['balancer']
        self.assertEqual('COMPLETE', stack.row('balancer').status)
        self.completes(stack.update(t.only(t.balancer(), 'balancer')))
        self.assertEqual(made, stack['balancer'])

    def test_a_delete_that_waits_for_the_lock_goes_on_once_it_is_free(self):
        self.break_release(times=3)
        stack = self.fails(self.start(NET))
        self.assertEqual('DELETE_IN_PROGRESS', stack.delete().wait())
        self.timer()
        self.timer()
        self.assertEqual('DELETE_COMPLETE', stack.wait())
        self.leaves()

    def test_a_lock_whose_taking_seemed_to_fail_is_freed(self):
        def takes(context, resource_id, values, *ignored):
            return bool(values.get('engine_id'))

        self.break_writes(
            rows.Resource, 'select_and_update_by_id', takes, landing=True
        )
        self.deletes_cleanly(self.fails(self.start(NET)))

    def test_a_rollback_is_not_held_up(self):
        self.break_release()
        self.ends(self.start(NET, disable_rollback=False), 'ROLLBACK_COMPLETE')
        self.assertNotIn('networks', self.holdings())

    def test_a_lock_is_freed_though_a_signal_has_changed_its_key(self):
        self.fault('neutron POST', proxy.slow(20))
        stack = self.start(NET)
        self.clock.sleep(5)
        stack.row('net').update_metadata({'changed': 'by a signal'})
        self.completes(stack)

    def test_the_lock_of_a_request_to_mark_unhealthy_is_freed(self):
        stack = self.create(NET)
        self.break_release()
        self.assertRaises(exception.DBError, stack.mark_unhealthy, 'net')
        self.assertIsNone(stack.row('net').engine_id)
        self.deletes_cleanly(stack)

    def test_a_lock_that_another_thread_has_taken_since_is_left_alone(self):
        self.break_release(landing=True)
        with mock.patch.object(forgotten_locks, 'free_forgotten'):
            stack = self.fails(self.start(NET))
        self.fault('neutron DELETE', proxy.slow(60))
        stack.delete()
        self.clock.sleep(10)
        self.timer()
        row = stack.row('net')
        self.assertEqual(('DELETE', 'IN_PROGRESS'), (row.action, row.status))
        self.assertTrue(row.engine_id)

    def test_a_reason_that_the_database_refuses_is_made_plain(self):
        def has_an_emoji(context, resource_id, values, *ignored):
            return '\N{FIRE}' in values.get('status_reason', '')

        self.break_writes(
            rows.Resource, 'select_and_update_by_id', has_an_emoji, times=99
        )
        self.fault('cinder POST', proxy.own_error(400, '\N{FIRE}'))
        stack = self.fails(self.start({'volume': t.volume()}))
        self.assertEqual('FAILED', stack.row('volume').status)
        self.deletes_cleanly(stack)


class ForgottenStackLocks(FailingWritesCase):
    convergence = False

    def test_a_legacy_stack_gets_its_final_status_and_can_be_deleted(self):
        self.break_writes(
            stacks.Stack, 'persist_state_and_release_lock', lambda *args: True
        )
        stack = self.start(NET)
        self.assertEqual('CREATE_IN_PROGRESS', stack.wait())
        self.timer()
        self.assertEqual('CREATE_COMPLETE', stack.wait())
        self.deletes_cleanly(stack)

    def test_the_lock_of_an_update_is_freed(self):
        stack = self.create(NET)
        self.patchobject(service, 'signal')
        self.patchobject(service, 'sys')  # with which Heat tries to exit
        self.break_writes(
            compat.database('api'), 'stack_lock_release', lambda *args: True
        )
        self.completes(stack.update({}))
        self.timer()
        self.deletes_cleanly(stack)

    def test_a_later_operations_lock_and_status_are_left_alone(self):
        self.break_writes(
            stacks.Stack,
            'persist_state_and_release_lock',
            lambda *args: True,
            landing=True,
        )
        self.fault('neutron DELETE', proxy.slow(60))
        stack = self.create(NET).delete()
        self.clock.sleep(10)
        self.timer()
        self.assertEqual('DELETE_IN_PROGRESS', stack.status())
