"""Heat's real engine and worker, on the fake's clock and with no bus."""

import copy
import functools
import importlib
import json
import types
import uuid

import fixtures
import oslo_messaging
import tenacity
from cinderclient import client as cinder_client
from heat.common import context as contexts
from heat.common import messaging, timeutils
from heat.engine import scheduler, service, stack, worker
from heat.rpc import api, listener_client, worker_api
from oslo_policy import policy
from oslo_serialization import jsonutils
from oslo_utils import timeutils as oslo_timeutils

from heat_fixes import compat
from tests.fake.clock import LoggedTask

_SHALLOW = types.SimpleNamespace(copy=copy.copy, deepcopy=copy.copy)


class Engine(fixtures.Fixture):
    """Each message and each of Heat's threads is a task of the clock."""

    def __init__(self, clock):
        self.clock = clock

    def _setUp(self):
        clock = self.clock
        for owner, name, value in (
            (messaging, 'get_rpc_client', functools.partial(_Client, self)),
            (listener_client.EngineListenerClient, 'is_alive', _is_alive),
            # Deep copies of the default rules are half of a test's set-up.
            (policy, 'copy', _SHALLOW),
            # Each new process searches the whole Python path for these.
            (cinder_client, '_discover_via_python_path', list),
            (scheduler.TaskRunner, '_sleep', lambda _, s: clock.sleep(s or 0)),
            (service.NotifyEvent, 'wait', _waiter(clock)),
            (service.ThreadGroupManager, 'start', self._start_thread),
            (service, compat.sleep_module(), _Sleeping(clock.sleep)),
            (worker, compat.sleep_module(), _Sleeping(clock.sleep)),
            (stack, compat.sleep_module(), _Sleeping(lambda seconds=0: None)),
            (oslo_timeutils, 'now', clock.monotonic),
            (tenacity.nap, 'time', clock),
            (timeutils, 'wallclock', clock.monotonic),
        ):
            self.useFixture(fixtures.MockPatchObject(owner, name, value))
        self.addCleanup(clock.stop)
        self.start()

    def start(self):
        """Put a new engine, with a new ID, in the place of the last."""
        self.service = made = service.EngineService('host', api.ENGINE_TOPIC)
        made.engine_id = str(uuid.uuid4())
        made.thread_group_mgr = service.ThreadGroupManager()
        made.worker_service = worker.WorkerService(
            'host', worker_api.TOPIC, made.engine_id, made.thread_group_mgr
        )

    def die(self, *ignored):
        """Stop all work where it is, with no clean-up, and start anew.

        It can be given as a fault, alone or in a ``Then``.
        """
        for task in self.clock.tasks:
            task.frozen = True
        self.start()
        if self.clock.running:
            self.clock.running.pause()

    @property
    def is_idle(self):
        return all(task.frozen for task in self.clock.tasks)

    def call(self, context, method, **arguments):
        return _Client(self, api.ENGINE_TOPIC).call(
            context, method, **arguments
        )

    def spawn(self, function):
        return LoggedTask(self.clock, function)

    def _start_thread(self, stack_id, function, *args, **kwargs):
        task = self.spawn(functools.partial(function, *args, **kwargs))
        self.clock.after(0, task.resume)
        return task


class _Sleeping:
    """The module that Heat sleeps with, but with another ``sleep``."""

    def __init__(self, sleep):
        self.sleep = sleep

    def __getattr__(self, name):
        return getattr(importlib.import_module(compat.sleep_module()), name)


def _waiter(clock):
    """For the wait until a legacy operation has stored its status."""

    def wait(event, timeout=None):
        until = clock.now + 60
        while not event.signalled() and clock.now < until:
            clock.sleep(0.1)
        return event.signalled()

    return wait


def _is_alive(listener, context):
    client = listener._client
    return client.server == client.engine.service.engine_id


class _Client:
    """Stands in for an RPC client. What it sends goes through JSON."""

    def __init__(self, engine, topic, version=None, server=None):
        self.engine, self.topic, self.server = engine, topic, server

    def prepare(self, **options):
        return self

    def _message(self, context, method, arguments):
        values, arguments = json.loads(
            jsonutils.dumps([context.to_dict(), arguments])
        )

        def deliver():
            target = self.engine.service
            if self.topic == worker_api.TOPIC:
                target = target.worker_service
            elif self.topic == api.LISTENER_TOPIC:
                target = service.EngineListener('host', self.server, None)
            received = contexts.RequestContext.from_dict(values)
            try:
                return getattr(target, method)(received, **arguments)
            except oslo_messaging.ExpectedException as error:
                raise error.exc_info[1] from None

        return deliver

    def call(self, context, method, /, **arguments):
        return self._message(context, method, arguments)()

    def cast(self, context, method, /, **arguments):
        task = self.engine.spawn(self._message(context, method, arguments))
        self.engine.clock.after(0, task.resume)
