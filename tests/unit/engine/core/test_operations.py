"""Each action and each RPC request runs in a context with its own limits."""

from heat.common import identifier, template_format
from heat.engine import service
from heat.objects import event
from heat.objects import stack as stacks
from heat.tests import utils

from heat_fixes import action_context, clock, errors, waits
from heat_fixes.action_context import ActionContext
from tests.unit.cases import TEMPLATE, EngineCase


class AssumptionsOfADelete(EngineCase):
    def test_each_assumption_is_recorded_even_if_the_delete_fails(self):
        def handle_delete():
            for port in 'aab':
                action_context.current().assume(port, f'no word of {port}')
            raise KeyError

        stack = utils.parse_stack(template_format.parse(TEMPLATE))
        resource = stack['first']
        resource.handle_delete = handle_delete
        self.assertRaises(
            KeyError, list, resource.action_handler_task('DELETE')
        )
        events = event.Event.get_all_by_stack(stack.context, stack.id)
        first, second = sorted(each.resource_status_reason for each in events)
        self.assertRegex(first, 'Assumed gone.*no word of a')
        self.assertRegex(second, 'Assumed gone.*no word of b')


class LimitsInsideRpcHandlers(EngineCase):
    def handle(self, name, work):
        """Do the work inside one of the engine's handlers."""

        def load_the_stack(*args, **kwargs):
            raise KeyError(work())

        self.patchobject(stacks.Stack, 'get_by_id', side_effect=load_the_stack)
        handler = getattr(service.EngineService('host', 'topic'), name)
        context = utils.dummy_context()
        stack = identifier.HeatIdentifier(context.project_id, 'name', 'id')
        error = self.assertRaises(KeyError, handler, context, dict(stack))
        return error.args[0]

    def limits(self):
        return (
            action_context.current().retry_until,
            action_context.current().reply_by,
        )

    def test_each_handler_ends_before_its_caller_stops_waiting(self):
        for name in (
            'delete_stack',
            'stack_check',
            'show_stack',
            'list_outputs',
        ):
            _, reply_by = self.handle(name, self.limits)
            self.assertLess(reply_by - clock.now(), 60)

    def test_a_query_retries_for_less_long_than_a_change(self):
        self.patchobject(clock, 'now', return_value=0)
        self.assertEqual((15, 54), self.handle('show_stack', self.limits))
        self.assertEqual((42, 54), self.handle('delete_stack', self.limits))

    def test_a_handler_inside_another_gets_no_more_time_than_the_outer(self):
        outer = ActionContext()
        outer.retry_until, outer.reply_by = -2, -1
        with action_context.entered(outer):
            self.assertEqual((-2, -1), self.handle('show_stack', self.limits))

    def test_only_half_of_the_handlers_may_wait_for_a_service_at_once(self):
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
        for _ in range(2):  # since each gives its slot back
            self.assertEqual(32, self.handle('show_stack', fill))
