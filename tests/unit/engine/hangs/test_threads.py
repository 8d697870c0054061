"""Finished threads are forgotten, and needless ones are never started."""

import threading
from unittest import mock

from heat.engine import service
from heat.engine import stack as stacks

from heat_fixes import compat
from tests.unit.cases import EngineCase


class FinishedThreads(EngineCase):
    def test_finished_threads_of_any_stack_are_dropped(self):
        if compat.uses_eventlet():
            self.skipTest('eventlet drops them itself')
        manager = service.ThreadGroupManager()
        for stack_id in ['a'] * 1100 + ['b']:
            manager.start(stack_id, threading.get_ident).join()
        self.assertEqual([], manager.groups['a'].threads)


class EventThreads(EngineCase):
    def test_an_event_starts_a_thread_only_if_the_stack_has_a_sink(self):
        for sinks in ([], [mock.Mock()]):
            stack = mock.Mock()
            stack.env.get_event_sinks.return_value = sinks
            stacks.Stack.dispatch_event(stack, mock.Mock())
            started = stack.thread_group_mgr.start.call_count
            self.assertEqual(len(sinks), started)
