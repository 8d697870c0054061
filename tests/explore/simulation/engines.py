"""Heat's engines, which can die or pause, and the message bus between them.

Each is Heat's own ``EngineService``, started in Heat's own way. So its timers,
and the plugin's, run as they do in production.
"""

import contextlib
import functools
import json
import random
import threading

import greenlet
import oslo_messaging
from heat.common import context as contexts
from heat.common import messaging
from heat.engine import scheduler, service
from heat.rpc import api
from oslo_log import log as logging
from oslo_serialization import jsonutils

from tests.explore.simulation import green
from tests.explore.simulation.clock import clock
from tests.fake.clock import LoggedTask

LOG = logging.getLogger(__name__)
_REPLY_SECONDS = 60
_RESTART_SECONDS = 10
_STOP_SECONDS = 90  # after which systemd by default kills a service
_MESSAGE_SECONDS = 0.01


class Engine:
    """One process. ``code`` is a Code."""

    def __init__(self, code, features_off):
        self.code, self.features_off = code, features_off
        self.service = None
        self.servers = {}  # by topic
        self.is_stopping = self.has_ended = False
        self.paused_until = 0

    @property
    def is_running(self):
        return not self.has_ended and clock.now >= self.paused_until

    @property
    def answers(self):
        """Whether it tells another engine that it is alive."""
        listener = self.servers.get(api.LISTENER_TOPIC)
        return self.is_running and not (listener and listener.is_stopped)

    def spawn(self, function, after=0, is_timer=False):
        work = _Work(self, function, is_timer)
        clock.after(after, work.resume)
        return work


class _Work(LoggedTask):
    """One of an engine's threads."""

    def __init__(self, engine, function, is_timer):
        self.engine, self.is_timer = engine, is_timer
        self._is_killed = False

        def until_killed():
            with contextlib.suppress(greenlet.GreenletExit):
                function()

        super().__init__(clock, until_killed)

    def kill(self):
        """End it where it waits, as eventlet does."""
        self._is_killed = True
        clock.after(0, self.resume)

    def wait(self):
        """Old releases call this only for the error of an ended thread."""

    def pause(self):
        super().pause()
        if self._is_killed:
            self._is_killed = False
            raise greenlet.GreenletExit

    def resume(self):
        engine = self.engine
        if engine.is_running or self._stopping:
            engine.code.activate()
            super().resume()
        elif not engine.has_ended:
            clock.after(engine.paused_until - clock.now, self.resume)

    def is_alive(self):
        return self in clock.tasks


class Cluster:
    """``stock`` is a Code, and ``plugins`` has one for each engine to come."""

    current = None

    def __init__(self, stock, plugins, database):
        Cluster.current = self
        self.engines = []
        self.features_off = frozenset()  # in the engines that start next
        self.features_lacked = set()  # by any engine with the plugin, so far
        self.timers_rest_until = 0
        self.queue_seconds = 0  # the longest that a message waits
        self.has_work_for_timers = database.has_unfinished_work
        self._stock, self._plugins = stock, list(plugins)
        self._has_plugin = bool(plugins)
        self._dice = random.Random(0)

    def _next_plugin(self):
        """Return the Code for a new engine, with the present features."""
        code = self._plugins.pop()
        if code.features_off != self.features_off:
            code = code.with_features_off(self.features_off, self._stock)
        self.features_lacked |= code.features_lacking
        exits = (
            code.modules.get('heat_fixes.liveness.exit_locks')
            # With --source, the code may be that of release 1.1.0.
            or code.modules['heat_fixes.engine.support.exits']
        )
        exits.announce = exits.refresh = lambda engine_id: None
        exits.has_exited = self._has_exited
        return code

    def _has_exited(self, engine_id):
        return any(
            each.has_ended and each.service.engine_id == engine_id
            for each in self.engines
        )

    @property
    def living(self):
        return [each for each in self.engines if not each.has_ended]

    @property
    def is_idle(self):
        return all(
            each.is_timer or each.engine.has_ended for each in clock.tasks
        )

    @property
    def can_start_another(self):
        return bool(self._plugins) or not self._has_plugin

    def is_stock(self, engine):
        return engine.code is self._stock

    def start(self, stock=False, after=0):
        stock = stock or not self._plugins
        code = self._stock if stock else self._next_plugin()
        engine = Engine(code, self.features_off)
        engine.service = service.EngineService('host', api.ENGINE_TOPIC)
        self.engines.append(engine)
        engine.spawn(lambda: engine.service.start(), after)

    @property
    def lacks_the_plugin(self):
        """Whether only stock engines live, in a run that has the plugin."""
        return self._has_plugin and all(map(self.is_stock, self.living))

    def run_on(self, *kinds):
        """Stop and start engines until there is one of each kind given.

        An engine that started with other features is replaced too.
        """
        wanted = [kind == 'stock' or not self._has_plugin for kind in kinds]
        for engine in self.living:
            is_current = engine.features_off == self.features_off
            if is_current and self.is_stock(engine) in wanted:
                wanted.remove(self.is_stock(engine))
            else:
                engine.has_ended = True
                if not self.is_stock(engine):
                    self._plugins.append(engine.code)
        for stock in wanted:
            self.start(stock)
        clock.sleep(1.5 * bool(wanted))

    def kill(self):
        """End the engine that is running, and start another a little later."""
        self._replace(clock.running.engine)
        clock.running.pause()

    def restart(self, on_kill):
        """Restart the engine that is running, as ``systemctl restart`` does.

        The engine takes no more messages and finishes those that it has. If
        that takes too long, it is killed and ``on_kill`` is called.
        """
        engine = clock.running.engine

        def stop():
            engine.service.stop()
            self._replace(engine)

        def kill():
            if not engine.has_ended:
                on_kill()
                self._replace(engine)

        if not engine.is_stopping:
            engine.is_stopping = True
            engine.spawn(stop)
            clock.after(_STOP_SECONDS, kill)

    def _replace(self, engine):
        engine.has_ended = True
        self.start(self.is_stock(engine), after=_RESTART_SECONDS)

    def pause(self, seconds):
        """Halt the engine that is running, beside another that goes on."""
        engine = clock.running.engine
        engine.paused_until = clock.now + seconds
        if len(self.living) == 1:
            self.start(self.is_stock(engine))
        clock.sleep(seconds)

    def call(self, context, method, /, **arguments):
        return _Client(api.ENGINE_TOPIC).call(context, method, **arguments)

    def deliver(self, topic, server, handle):
        """Give a message to an engine, once one is there to take it."""
        takers = [
            each
            for each in self.engines
            if each.is_running
            and topic in each.servers
            and not each.servers[topic].is_stopped
            and server in (None, each.service.engine_id)
        ]
        if takers:
            engine = self._dice.choice(takers)
            taker = engine.servers[topic]
            work = functools.partial(handle, taker.endpoint)
            queued = self.queue_seconds and self._dice.uniform(
                0, self.queue_seconds
            )
            taker.threads.append(engine.spawn(work, _MESSAGE_SECONDS + queued))
        elif not self._has_exited(server):
            clock.after(1, self.deliver, topic, server, handle)


class _Client:
    """Stands in for an RPC client. What it sends goes through JSON."""

    def __init__(self, topic=None, version=None, server=None, timeout=None):
        self._topic, self._server = topic, server
        self._timeout = timeout or _REPLY_SECONDS

    def prepare(self, timeout=None, **options):
        timeout = timeout or self._timeout
        return _Client(self._topic, None, self._server, timeout)

    def _send(self, context, method, arguments, reply):
        values, arguments = json.loads(
            jsonutils.dumps([context.to_dict(), arguments])
        )

        def handle(endpoint):
            if not hasattr(endpoint, method):
                reply(None, oslo_messaging.NoSuchMethod(method))
                return
            received = contexts.RequestContext.from_dict(values)
            try:
                result = getattr(endpoint, method)(received, **arguments)
            except oslo_messaging.ExpectedException as error:
                reply(None, error.exc_info[1])
            except Exception as error:
                LOG.exception('A message ended in an error')
                reply(None, error)
            else:
                reply(json.loads(jsonutils.dumps(result)), None)

        Cluster.current.deliver(self._topic, self._server, handle)

    def cast(self, context, method, /, **arguments):
        self._send(context, method, arguments, lambda *reply: None)

    def call(self, context, method, /, **arguments):
        if method == 'listening':  # which the plugin asks from other threads
            running = filter(lambda x: x.answers, Cluster.current.engines)
            return self._server in (x.service.engine_id for x in running)
        caller, replies = clock.running, []

        def reply(result, error):
            if not replies and caller:
                clock.after(0, caller.resume)
            replies.append((result, error))

        timeout = oslo_messaging.MessagingTimeout(f'No reply to {method}')
        clock.after(self._timeout, reply, None, timeout)
        self._send(context, method, arguments, reply)
        if caller:
            caller.pause()
        while not replies:
            clock.sleep(0.05)
        result, error = replies[0]
        if error:
            raise error
        return result


class _Server:
    """Stands in for an RPC server."""

    def __init__(self, target, endpoint):
        clock.running.engine.servers[target.topic] = self
        self.endpoint, self.threads, self.is_stopped = endpoint, [], False

    def start(self):
        """It takes messages as soon as it exists."""

    def stop(self):
        self.is_stopped = True

    def wait(self):
        while any(each.is_alive() for each in self.threads):
            clock.sleep(1)


class _ThreadGroup:
    def __init__(self):
        self.threads, self._lock = [], threading.Lock()

    def add_thread(self, function, *args, **kwargs):
        work = functools.partial(function, *args, **kwargs)
        self.threads.append(clock.running.engine.spawn(work))
        return self.threads[-1]

    def add_timer(self, interval, function, delay=None):
        engine, cluster = clock.running.engine, Cluster.current
        is_heartbeat = getattr(function, '__self__', None) is engine.service

        def repeat():
            while True:
                if is_heartbeat or cluster.has_work_for_timers():
                    function()
                rest = cluster.timers_rest_until - clock.now
                clock.sleep(max(interval, rest))

        engine.spawn(repeat, delay or 0, is_timer=True)

    def stop(self, graceful=False):
        """Only a green thread can be ended."""
        if green.IS_USED and not graceful:
            for each in self.threads:
                if each is not clock.running:
                    each.kill()

    def stop_timers(self):
        """They end with their engine."""

    def wait(self):
        while any(
            each.is_alive() and each is not clock.running
            for each in self.threads
        ):
            clock.sleep(1)


class Timer:
    """Stands in for ``threading.Timer``."""

    def __init__(self, seconds, function):
        engine = clock.running.engine
        self._start = functools.partial(engine.spawn, function)
        self.start = lambda: clock.after(seconds, lambda: self._start())

    def cancel(self):
        self._start = lambda: None

    join = cancel


def _await_notice(event, timeout=None):
    until = clock.now + _REPLY_SECONDS
    while not event.signalled() and clock.now < until:
        clock.sleep(0.1)
    return event.signalled()


def _poll_later(runner, seconds):
    """A long wait polls less often, as on a busy engine, to save time here."""
    if seconds is not None:
        runner.polls = getattr(runner, 'polls', 0) + 1
        clock.sleep(seconds * min(1 + runner.polls // 25, 5))


def install():
    messaging.get_rpc_client = _Client
    messaging.get_rpc_server = _Server
    owner = service.threadgroup if green.IS_USED else service
    owner.ThreadGroup = _ThreadGroup
    service.NotifyEvent.wait = _await_notice
    service.EngineService._configure_db_conn_pool_size = lambda self: None
    scheduler.TaskRunner._sleep = _poll_later
