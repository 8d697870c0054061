"""Engines beside the fake's own, with scripted answers on the bus."""

import datetime
import threading
import uuid

import oslo_messaging
from heat.common import context as contexts
from heat.common import messaging
from heat.engine import service
from oslo_utils import timeutils

from heat_fixes import compat
from tests.unit.commands.operator import OperatorCase


class FleetCase(OperatorCase):
    """The fake's engine, on host ``x``, has the plugin."""

    def setUp(self):
        super().setUp()
        self.others = {}
        real_client = messaging.get_rpc_client

        def get_client(server=None, **target):
            if server in self.others:
                return _Client(self.others[server])
            return real_client(server=server, **target)

        self.patchobject(messaging, 'get_rpc_client', new=get_client)

    def add_engine(self, host, answer, minutes_ago=0):
        """``answer`` is given the name of an RPC method."""
        engine_id = str(uuid.uuid4())
        self.others[engine_id] = answer
        row = dict.fromkeys(('host', 'hostname', 'binary', 'topic'), host)
        then = timeutils.utcnow() - datetime.timedelta(minutes=minutes_ago)
        row.update(engine_id=engine_id, report_interval=60, created_at=then)
        compat.database('api').service_create(
            contexts.get_admin_context(), row
        )

    def plugin_with(self, options=(), **changes):
        """The answer of the fake's engine, with some changes."""
        answer = service.EngineListener('', '', None).heat_fixes_status(None)
        answer['options'].update(options)
        return lambda method: answer | changes

    def hung(self):
        """What a call does while the broker is down."""
        released = threading.Event()
        self.addCleanup(released.set)
        return lambda method: released.wait()


def stock(method):
    raise oslo_messaging.RemoteError('NoSuchMethod')


def release_1_1_0(method):
    return False if method == 'heat_fixes_may_have' else stock(method)


def gone(method):
    raise oslo_messaging.MessagingTimeout('no reply')


class _Client:
    def __init__(self, answer):
        self._answer = answer

    def prepare(self, **options):
        return self

    def call(self, context, method, **arguments):
        return self._answer(method)
