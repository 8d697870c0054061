"""The proxy between Heat and the services: records calls, injects faults.

It learns which project each token belongs to, so scenarios in different
projects can run at once without meeting each other's faults.
"""

import contextlib
import dataclasses
import http.client
import http.server
import json
import re
import threading
import time
import uuid

from tests.cloud.processes import HOST, free_port

_HOP_BY_HOP = {'connection', 'content-length', 'transfer-encoding'}
_MAINTENANCE = '/maintenance'


@dataclasses.dataclass(frozen=True)
class Fault:
    """What Heat gets in place of the service's reply."""

    status: int = 0  # with none, the connection is dropped
    body: bytes = b''
    acted: bool = False  # the service is given the request all the same
    delay: float = 0
    cut_short: bool = False  # half of the service's own reply
    late: float = 0  # seconds until the service gets the request
    slow: float = 0  # the same, and Heat then gets the service's reply
    headers: tuple = ()  # a value may name the proxy, as {host}

    def after_acting(self):
        return dataclasses.replace(self, acted=True)


def page(status):
    return Fault(status, b'<html><h1>%d</h1></html>' % status)


def late(seconds):
    """The connection drops, and the request arrives later."""
    return Fault(late=seconds)


def late_after_504(seconds):
    """A gateway gives up at once, and the request arrives later."""
    return dataclasses.replace(page(504), late=seconds)


def slow(seconds):
    """The service takes so long, and the connection stays open."""
    return Fault(slow=seconds)


def refusal(status):
    error = {'code': status, 'message': 'refused by the proxy'}
    return Fault(status, json.dumps({'error': error}).encode())


def own_error(status, message):
    """What Nova or Cinder itself sends for an error that it did not expect."""
    body = {'computeFault': {'code': status, 'message': message}}
    request_id = ('x-openstack-request-id', f'req-{uuid.uuid4()}')
    return Fault(status, json.dumps(body).encode(), headers=(request_id,))


class Lasting:
    """A fault for some seconds, counted from the first call that meets it."""

    def __init__(self, fault, seconds):
        self.fault = fault
        self.seconds = seconds
        self.ends = None

    def __call__(self, call):
        self.ends = self.ends or call.at + self.seconds
        return self.fault if call.at < self.ends else None

    def outlast(self, seconds=0):
        """Sleep until it has been over for so long."""
        time.sleep(max(0, (self.ends or 0) + seconds - time.monotonic()))


RESET = Fault()
# The service's own answer to a DELETE, which it then never carries out.
IGNORED = Fault(204, headers=(('x-openstack-request-id', 'req-ignored'),))
LOST_REPLY = RESET.after_acting()
SILENCE = Fault(delay=600)
EMPTY_200 = Fault(200)
CUT_SHORT = Fault(acted=True, cut_short=True)
REDIRECT = Fault(302, headers=(('Location', 'http://{host}' + _MAINTENANCE),))
# Kong's answer while it has no route to the service.
NO_ROUTE = Fault(404, b'{"message": "no Route matched with those values"}')


@dataclasses.dataclass
class Call:
    service: str
    method: str
    path: str
    body: bytes
    owners: set  # a project's ID, a Heat's name, or both
    at: float = dataclasses.field(default_factory=time.monotonic)
    fault: Fault = None
    answer: int = None  # the service's own status, if the call reached it
    content: bytes = b''  # the body of that answer, to a POST

    def matches(self, owner, pattern):
        """The pattern is a regex for the start of 'service METHOD path'."""
        line = f'{self.service} {self.method} {self.path}'
        return owner in {None, *self.owners} and re.match(pattern, line)


@dataclasses.dataclass(eq=False)
class Rule:
    owner: str
    pattern: str
    fault: object  # a Fault, or a function from a Call to one or to None
    times: float = 1
    hits: int = 0

    def fault_for(self, call):
        if self.hits >= self.times or not call.matches(
            self.owner, self.pattern
        ):
            return None
        fault = self.fault(call) if callable(self.fault) else self.fault
        self.hits += fault is not None
        return fault

    def end(self):
        self.times = 0


class Proxy:
    def __init__(self):
        self.owners = {}  # by token or trust ID
        self.token_seconds = {}  # lifetime of trust tokens, by project
        self._rules = []
        self._calls = []
        self._lock = threading.Lock()

    def relay(self, service, port, owner=None):
        """Listen on a new port in front of a service, and return it."""
        server = _Server((HOST, free_port()), _Relay)
        server.route = self, service, port, owner
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.server_port

    def inject(self, owner, pattern, fault, times=1):
        rule = Rule(owner, pattern, fault, times)
        with self._lock:
            self._rules = [r for r in self._rules if r.hits < r.times]
            self._rules.append(rule)
        return rule

    def calls(self, owner, pattern='', since=0):
        return [
            call
            for call in self._calls[:]
            if call.at >= since and call.matches(owner, pattern)
        ]

    def admit(self, call):
        with self._lock:
            self._calls.append(call)
            faults = (rule.fault_for(call) for rule in self._rules)
            call.fault = next(filter(None, faults), None)


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024


class _Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def _serve(self):
        proxy, service, port, owner = self.server.route
        body = self.rfile.read(int(self.headers.get('Content-Length', 0)))
        owners = {owner, *proxy.owners.get(self.headers['X-Auth-Token'], ())}
        if trust := re.search(rb'OS-TRUST:trust": {"id": "(\w+)', body):
            owners.update(proxy.owners.get(trust[1].decode(), ()))
            for project in owners & proxy.token_seconds.keys():
                self.headers['X-Token-Seconds'] = proxy.token_seconds[project]
        call = Call(service, self.command, self.path, body, owners)
        if self.path == _MAINTENANCE:
            call.fault = page(200)
        else:
            proxy.admit(call)
        fault = call.fault
        if fault and fault.slow:
            time.sleep(fault.slow)
            fault = None
        if fault and fault.late:
            later = threading.Timer(
                fault.late, self._forward, (proxy, port, call)
            )
            later.daemon = True
            later.start()
        if not fault or fault.acted:
            status, headers, content = self._forward(proxy, port, call)
        if fault and fault.cut_short:
            content = content[: len(content) // 2]
        elif fault:
            time.sleep(fault.delay)
            status, content = fault.status, fault.body
            kind = 'application/json' if content[:1] == b'{' else 'text/html'
            headers = [('Content-Type', kind)] + [
                (name, value.format(host=self.headers['Host']))
                for name, value in fault.headers
            ]
        if not status:
            self.close_connection = True
            return
        self.send_response_only(status)
        self.close_connection |= bool(fault and fault.late)  # keep its headers
        for name, value in _end_to_end(headers):
            self.send_header(name, value)
        self.send_header('Content-Length', len(content))
        self.end_headers()
        if self.command != 'HEAD':
            self.wfile.write(content)

    def _forward(self, proxy, port, call):
        connection = http.client.HTTPConnection(HOST, port, timeout=300)
        headers = dict(_end_to_end(self.headers.items()))
        with contextlib.closing(connection):
            try:
                connection.request(call.method, call.path, call.body, headers)
            except OSError:
                return 503, [], page(503).body
            try:
                reply = connection.getresponse()
                content = reply.read()
            except (OSError, http.client.HTTPException):
                return 502, [], page(502).body
        call.answer = reply.status
        call.content = content if call.method == 'POST' else b''
        if reply.status == 201 and call.path.endswith('/trusts'):
            proxy.owners[json.loads(content)['trust']['id']] = call.owners
        elif reply.status == 201 and '/auth/tokens' in call.path:
            proxy.owners[reply.headers['X-Subject-Token']] = call.owners
        return reply.status, reply.getheaders(), content

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = _serve


def _end_to_end(headers):
    return [pair for pair in headers if pair[0].lower() not in _HOP_BY_HOP]
