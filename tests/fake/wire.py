"""The ``requests`` adapters that lead to the fake. No socket is opened.

Heat's calls are recorded and meet faults, as they do in tests/cloud/proxy.py,
whose faults and patterns apply here unchanged. A test's own calls do neither.
"""

import dataclasses
import email.utils
import io
import json
import urllib.parse

import requests
import urllib3

from tests.cloud import proxy
from tests.fake.service import Refusal, Request


@dataclasses.dataclass(frozen=True)
class Then(proxy.Fault):
    """The service acts, and a function is called before it replies.

    With a status, Heat gets that in place of the reply.
    """

    function: object = None


class Direct(requests.adapters.BaseAdapter):
    def __init__(self, cloud):
        self.cloud = cloud

    def send(self, request, **kwargs):
        return _response(request, *self.serve(request))

    def serve(self, prepared):
        url = urllib.parse.urlsplit(prepared.url)
        service = getattr(self.cloud, _service(prepared))
        request = Request(
            prepared.method,
            urllib.parse.unquote(url.path),
            dict(urllib.parse.parse_qsl(url.query)),
            json.loads(prepared.body or '{}'),
            {k: _text(v) for k, v in prepared.headers.items()},
        )
        try:
            self.cloud.keystone.authenticate(request)
            status, body, headers = (*service.serve(request), '', '')[:3]
        except Refusal as refusal:
            status, headers = refusal.status, ()
            body = service.error(status, str(refusal))
        except Exception as error:  # which Heat might swallow
            self.cloud.bugs.append(error)
            raise
        text = body if isinstance(body, str) else json.dumps(body)
        date = email.utils.formatdate(self.cloud.clock.time() + service.skew)
        stamp = {'x-openstack-request-id': request.id, 'Date': date}
        return status, text.encode(), {**stamp, **dict(headers)}


class Faulty(Direct):
    """Has the interface of the real cloud's proxy, for a single owner."""

    def __init__(self, cloud):
        super().__init__(cloud)
        self.owners = {}
        self._rules = []
        self._calls = []

    def inject(self, owner, pattern, fault, times=1):
        self._rules.append(proxy.Rule(None, pattern, fault, times))
        return self._rules[-1]

    def calls(self, owner, pattern='', since=0):
        recent = (call for call in self._calls if call.at >= since)
        return [call for call in recent if call.matches(None, pattern)]

    def send(self, request, timeout=None, **kwargs):
        clock = self.cloud.clock
        line = _service(request), request.method, request.path_url
        body = _text(request.body or '').encode()
        call = proxy.Call(*line, body, set(), clock.now)
        self._calls.append(call)

        replies = []

        def deliver():
            reply = self.serve(request)
            call.answer, call.content, _ = reply
            return reply

        faults = (rule.fault_for(call) for rule in self._rules)
        fault = call.fault = next(filter(None, faults), None)
        if not fault:
            return _response(request, *deliver())
        if isinstance(fault, Then):
            reply = deliver()
            fault.function()
            if not fault.status:
                return _response(request, *reply)
        if fault.late:
            clock.after(fault.late, deliver)
        if fault.acted:
            status, content, headers = deliver()
        if fault.cut_short:
            half = content[: len(content) // 2]
            return _response(request, status, half, headers)
        if fault.delay:
            clock.sleep(min(fault.delay, timeout or fault.delay))
            if timeout and fault.delay >= timeout:
                raise requests.ReadTimeout()
        if fault.slow:
            clock.after(fault.slow, lambda: replies.append(deliver()))
            clock.sleep(min(fault.slow + 0.01, timeout or fault.slow + 0.01))
            if not replies:
                raise requests.ReadTimeout()
            return _response(request, *replies[0])
        if not fault.status:
            raise requests.ConnectionError(urllib3.exceptions.ProtocolError())
        return _response(request, fault.status, fault.body, fault.headers)


def _service(request):
    return urllib.parse.urlsplit(request.url).hostname.partition('.')[0]


def _text(value):
    return value.decode() if isinstance(value, bytes) else value


def _response(request, status, content, headers):
    reply = requests.Response()
    reply.status_code, reply.raw = status, io.BytesIO(content)
    reply.request, reply.url, reply.encoding = request, request.url, 'utf-8'
    kind = 'application/json' if content[:1] == b'{' else 'text/html'
    reply.headers.update({'Content-Type': kind, **dict(headers)})
    return reply
