"""A session with scripted replies, and a clock that never waits."""

import io
import itertools
import json
import types
from unittest import mock

import fixtures
import requests
import testtools
import urllib3
from keystoneauth1 import session as keystoneauth
from keystoneauth1 import token_endpoint
from oslo_config import cfg

import heat_fixes.clock
from heat_fixes import action_context, opts
from heat_fixes.action_context import ActionContext
from heat_fixes.clients.http import outages, session
from tests import heat_case, memory

OK = 200, {'thing': {'status': 'available'}}
STAMP = {'x-openstack-request-id': 'req-1'}
REFUSED = requests.ConnectionError(urllib3.exceptions.MaxRetryError(None, '/'))
RESET = requests.ConnectionError(urllib3.exceptions.ProtocolError())


class Script(requests.adapters.BaseAdapter):
    """Gives the replies in turn, and the last for ever.

    A probe gets ``probed``, or else what the last request got.
    """

    def __init__(self, replies, probed=None):
        self.replies = itertools.chain(replies, itertools.repeat(replies[-1]))
        self.probed = probed
        self.last = replies[0]
        self.sent = []
        self.probes = self.closed = 0

    def send(self, request, timeout, **kwargs):
        self.timeout = timeout
        if request.url.endswith('/v2/') and request.headers['Accept'] != '*/*':
            self.probes += 1
            scripted = self.probed or self.last
        else:
            self.sent.append(request.method)
            scripted = self.last = next(self.replies)
        if isinstance(scripted, Exception):
            raise scripted
        reply = requests.Response()
        reply.status_code, body, *headers = scripted
        reply.headers.update(*headers)
        text = body if isinstance(body, str) else json.dumps(body)
        reply.raw, reply.request = io.BytesIO(text.encode()), request
        return reply

    def close(self):
        self.closed += 1


class SessionCase(testtools.TestCase):
    probed = None
    remember_outages = False

    def setUp(self):
        super().setUp()
        self.useFixture(heat_case.SameJitter())
        self.useFixture(memory.NewProcess())
        self.now = 0
        clock = types.SimpleNamespace(
            monotonic=lambda: self.now, sleep=self.pause
        )
        self.useFixture(
            fixtures.MockPatchObject(heat_fixes.clock, 'time', clock)
        )
        self.useFixture(fixtures.FakeLogger())
        self.addCleanup(cfg.CONF.reset)

    def pause(self, seconds):
        self.now += seconds

    def configure(self, **options):
        opts.get()
        for name, value in options.items():
            cfg.CONF.set_override(name, value, opts.GROUP)

    def call(self, line, *replies, service='compute', project='p', **kwargs):
        plain = keystoneauth.Session(
            token_endpoint.Token('http://127.0.0.1/v2', 'secret'),
            connect_retries=2,
        )
        self.script = Script(replies, self.probed)
        if not self.remember_outages:
            memory.forget(outages)
        plain.session.mount('http://', self.script)
        context = mock.Mock(
            spec=[], _keystone_session=plain, project_id=project
        )
        session.Session.install(context)
        method, path = line.split()
        return plain.request(
            path,
            method,
            endpoint_filter={'service_type': service},
            connect_retries=2,
            raise_exc=False,
            **kwargs,
        )

    def deleting(self):
        current = ActionContext(deleting=True)
        entered = action_context.entered(current)
        entered.__enter__()
        self.addCleanup(entered.__exit__, None, None, None)
        return current
