"""A notification is about the top-level stack, and a failure has only one."""

from heat.engine import stack as stacks

from heat_fixes.engine import db, notifications
from heat_fixes.engine.hangs import watchdog
from tests.cloud import templates as t
from tests.unit.commands.operator import OperatorCase


def networks(count):
    return {'all': t.group(count, 'inner.yaml')}


FILES = {'inner.yaml': t.template({'net': t.resource('OS::Neutron::Net')})}


class NestedStacks(OperatorCase):
    def test_a_resume_names_the_top_level_stack(self):
        self.die_in('neutron POST')
        stack = self.completes(self.start(networks(1), files=FILES))
        sent = self.sent('resume')
        self.assertEqual(
            {(stack.id, stack.name)},
            {(each['stack_id'], each['stack_name']) for each in sent},
        )
        nested_ids = {each['nested_stack_id'] for each in sent}
        self.assertIn(stack.row('net').stack_id, nested_ids)


class NoResume(OperatorCase):
    options = {'disabled_guards': 'resume'}

    def test_the_watchdog_notifies_once_for_each_operation(self):
        self.die_in('neutron POST')
        stack = self.fails(self.start(networks(3), files=FILES))
        self.patrol_all()
        self.assertEqual([stack.id], self.notified())
        self.die_in('neutron (POST|DELETE)')
        self.fails(stack.update(networks(5)))
        self.patrol_all()
        self.assertEqual([stack.id] * 2, self.notified())
        actions = [each['action'] for each in self.sent('watchdog')]
        self.assertEqual(['CREATE', 'UPDATE'], actions)

    def test_an_operation_that_died_before_its_first_event_is_notified(self):
        self.die_in('neutron POST')
        stack = self.fails(self.start(networks(1), files=FILES))
        self.patrol_all()
        self.die_at(stacks.Stack, '_send_notification_and_add_event')
        self.engine.spawn(stack.delete).resume()
        self.patrol_all()
        self.assertEqual('DELETE_FAILED', stack.status())
        self.assertEqual([stack.id] * 2, self.notified())

    def test_a_database_error_does_not_lose_the_notification(self):
        self.die_in('neutron POST')
        broken = self.patchobject(notifications, 'database')
        broken.rows.side_effect = RuntimeError
        stack = self.fails(self.start(t.network()))
        self.assertEqual([stack.id], self.notified())

    def patrol_all(self):
        for _ in range(30):
            watchdog.scan(self.engine.service)
            self.clock.sleep(10)
        self.assertEqual([], db.stacks_in_progress())

    def notified(self):
        return [each['stack_id'] for each in self.sent('watchdog')]


class LegacyStacks(NoResume):
    convergence = False
    # A legacy stack stores its status after that event, not before.
    test_an_operation_that_died_before_its_first_event_is_notified = None
