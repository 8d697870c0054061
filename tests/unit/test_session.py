"""The HTTP policy, with scripted replies and a clock that never waits."""

import contextlib
import io
import itertools
import json
import socket
import threading
import types
from unittest import mock

import fixtures
import requests
import testtools
import urllib3
from keystoneauth1 import exceptions, token_endpoint
from keystoneauth1 import session as keystoneauth
from oslo_config import cfg

import heat_fixes.clock
from heat_fixes import action_context, errors, opts
from heat_fixes.action_context import ActionContext
from heat_fixes.clients.http import classify, outages, session
from heat_fixes.clients.http.request import Request
from tests import heat_case

OK = 200, {'thing': {'status': 'available'}}
STAMP = {'x-openstack-request-id': 'req-1'}
REFUSED = requests.ConnectionError(urllib3.exceptions.MaxRetryError(None, '/'))
RESET = requests.ConnectionError(urllib3.exceptions.ProtocolError())
TIMEOUT = requests.ReadTimeout()
CUT = requests.exceptions.ChunkedEncodingError()
UNSAFE = (
    'POST /servers',
    'PATCH /things/1',
    'DELETE /servers/1/os-volume_attachments/2',
    'PUT /routers/1/add_router_interface',
    'PUT /stacks/name/1',
)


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
        self.addCleanup(outages._outages.clear)
        self.now = 0
        clock = types.SimpleNamespace(
            monotonic=lambda: self.now, sleep=self.pause
        )
        self.useFixture(
            fixtures.MockPatchObject(heat_fixes.clock, 'time', clock)
        )
        self.useFixture(fixtures.FakeLogger())
        self.addCleanup(cfg.CONF.reset)
        self.addCleanup(session._versions.clear)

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
            outages._outages.clear()
        plain.session.mount('http://', self.script)
        context = types.SimpleNamespace(
            _keystone_session=plain, project_id=project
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
        scope = action_context.entered(current)
        scope.__enter__()
        self.addCleanup(scope.__exit__, None, None, None)
        return current


class Retries(SessionCase):
    def test_what_was_not_delivered_is_always_retried(self):
        for line in ('GET /things/1', *UNSAFE):
            for fault in (
                REFUSED,
                requests.ConnectTimeout(),
                (408, ''),
                (429, ''),
            ):
                self.assertEqual(200, self.call(line, fault, OK).status_code)

    def test_safe_calls_are_retried_whatever_became_of_them(self):
        lines = 'GET /a/1', 'PUT /a/1', 'DELETE /a/1', 'POST /auth/tokens'
        for line in lines:
            for fault in (
                RESET,
                TIMEOUT,
                CUT,
                (500, ''),
                (504, ''),
                (404, ''),
            ):
                self.assertEqual(200, self.call(line, fault, OK).status_code)

    def test_unsafe_calls_are_sent_once_on_a_fresh_connection(self):
        for line in UNSAFE:
            for fault in (
                RESET,
                TIMEOUT,
                CUT,
                (502, ''),
                (503, ''),
                (503, '', STAMP),
                (200, {'message': 'back soon'}),
                (404, 'x'),
                (200, ''),
            ):
                self.assertRaises(
                    errors.OutcomeUnknown, self.call, line, fault, OK
                )
                self.assertEqual(1, len(self.script.sent))
                self.assertTrue(self.script.closed)

    def test_the_services_own_cause_is_kept(self):
        reply = 500, {'message': 'postcommit failed'}, STAMP
        error = self.assertRaises(
            errors.OutcomeUnknown, self.call, 'POST /a', reply
        )
        self.assertRegex(str(error), 'req-1.*postcommit failed')

    def test_an_upload_is_never_sent_twice(self):
        body = io.BytesIO(b'image')
        self.assertRaises(
            errors.OutcomeUnknown, self.call, 'PUT /i/1', RESET, data=body
        )
        for status in (401, 429):
            self.call('PUT /i/1', (status, ''), OK, data=io.BytesIO(b'image'))
            self.assertEqual(1, len(self.script.sent))

    def test_faults_that_take_turns_end_with_the_outage(self):
        with contextlib.suppress(errors.UnreadableReply):
            self.call('GET /a/1', *[(401, ''), (200, '')] * 999)
        self.assertAlmostEqual(300, self.now, delta=20)

    def test_a_hasty_call_is_made_once_outside_an_operation_too(self):
        with action_context.without_retries():
            self.assertEqual(503, self.call('GET /a', (503, '')).status_code)
        self.assertEqual(1, len(self.script.sent))

    def test_an_outage_ends_at_the_timeout_naming_the_service(self):
        error = self.assertRaises(
            errors.ServiceUnreachable, self.call, 'GET /things/1', REFUSED
        )
        self.assertAlmostEqual(300, self.now, delta=1)
        self.assertRegex(str(error), 'Nova.*connect.*GET http.*/things/1')

    def test_a_lasting_status_is_kept_for_the_polls_that_tolerate_it(self):
        self.assertEqual(503, self.call('GET /a/1', (503, 'x')).status_code)

    def test_a_timed_out_call_always_gets_a_second_try(self):
        self.configure(outage_timeout=0, request_timeout=7)
        self.assertEqual(200, self.call('GET /a/1', TIMEOUT, OK).status_code)
        self.assertEqual(7, self.script.timeout)

    def test_retry_after_is_honoured_and_capped(self):
        for asked, waited in (
            ('12', 12),
            ('9999', 30),
            ('Fri, 01 Jan 2100 00:00:00 GMT', 30),
        ):
            self.now = 0
            self.call('GET /a/1', (429, '', {'Retry-After': asked}), OK)
            self.assertEqual(waited, self.now)

    def test_a_bad_certificate_fails_at_once(self):
        fault = requests.exceptions.SSLError('CERTIFICATE_VERIFY_FAILED')
        self.assertRaises(
            exceptions.SSLError, self.call, 'GET /a/1', fault, OK
        )

    def test_a_401_gets_a_few_quick_tries(self):
        self.assertEqual(401, self.call('GET /a/1', (401, '')).status_code)
        self.assertEqual(3, len(self.script.sent))

    def test_a_refused_login_gets_none(self):
        self.call('POST /auth/tokens', (401, ''), authenticated=False)
        self.assertEqual(1, len(self.script.sent))

    def test_a_cancel_ends_the_retries(self):
        def cancel():
            raise KeyError('cancelled')

        with action_context.interruptible(cancel):
            self.assertRaises(KeyError, self.call, 'GET /a/1', REFUSED)
        self.assertLess(self.now, 2)

    def test_a_repeated_delete_that_meets_its_first_copy(self):
        going = 200, {'volume': {'status': 'deleting'}}
        for script, status in (
            ([(404, '', STAMP)], 204),
            ([(400, '', STAMP), going], 204),
            ([(409, '', STAMP), (404, '', STAMP)], 204),
            ([(409, '', STAMP), OK], 409),
        ):
            reply = self.call('DELETE /a/1', RESET, *script)
            self.assertEqual(status, reply.status_code)


class Unreadable(SessionCase):
    GARBLED = (
        (200, ''),
        (200, '<p>'),
        (200, '{"a'),
        (200, {}),
        (204, ''),
        (404, ''),
        (404, {'message': 'no Route matched', 'request_id': '1'}),
        (200, {'message': 'back soon'}),
    )
    probed = 200, {'version': {}}

    def test_outside_a_delete_it_is_an_error(self):
        for reply in self.GARBLED:
            error = self.assertRaises(
                errors.UnreadableReply, self.call, 'GET /a/1', reply
            )
            self.assertRegex(str(error), f'Nova.*HTTP {reply[0]}.*/a/1')

    def test_in_a_delete_it_is_not_found_after_ten_seconds(self):
        current = self.deleting()
        for reply in self.GARBLED:
            self.now = 0
            self.assertEqual(404, self.call('GET /a/1', reply).status_code)
            self.assertAlmostEqual(11, self.now, delta=1)
        self.assertEqual(len(self.GARBLED), len(current.assumptions))

    def test_the_services_own_404_replaces_the_assumption(self):
        current = self.deleting()
        for path in ('/a/1', '/a/2'):
            self.call(f'GET {path}', (200, ''))
        self.call('DELETE /a/1', (404, '', STAMP))
        (left,) = current.assumptions
        self.assertEqual('http://127.0.0.1/v2/a/2', left.subject)

    def test_whatever_the_client_leaves_out_or_asks_for(self):
        for service, how in (('image', {'stream': True}), ('workflowv2', {})):
            for fault in ((404, '<html>'), RESET):
                self.call(
                    'DELETE /a/1', fault, (204, ''), service=service, **how
                )
                self.assertEqual(2, len(self.script.sent))

    def test_a_gateways_404_is_not_that_of_any_service(self):
        problem = {'type': 'about:blank', 'title': 'Not Found', 'status': 404}
        for service, own in (
            ('identity', {'error': {'code': 404, 'title': 'Not Found'}}),
            ('dns', {'code': 404, 'type': 'zone_not_found'}),
            ('key-manager', {'code': 404, 'title': 'Not Found'}),
            ('container-infra', {'errors': [{'status': 404, 'title': 'No'}]}),
        ):
            for body in (own, problem, {'errors': [{'message': 'no route'}]}):
                current = self.deleting()
                self.call('DELETE /a/1', (404, body), service=service)
                self.assertEqual(body is not own, bool(current.assumptions))

    def test_a_readable_answer_wins(self):
        current = self.deleting()
        self.assertEqual(
            OK[1], self.call('GET /a/1', *self.GARBLED[:6], OK).json()
        )
        self.assertEqual([], current.assumptions)

    def test_replies_that_are_meant_to_be_so_pass_at_once(self):
        for line, reply, how in (
            ('DELETE /a/1', (202, ''), {}),
            ('DELETE /a/1', (204, ''), {}),
            ('DELETE /a/1', (200, '', STAMP), {}),
            ('POST /a/1/action', (202, ''), {}),
            ('POST /a/1/action', (200, '', STAMP), {}),
            ('PUT /a/1/tags/t', (201, '', STAMP), {}),
            ('HEAD /a/1', (200, ''), {}),
            ('GET /a/1', (404, '<html>', STAMP), {'service': 'image'}),
            ('GET /images/1/file', (200, 'disk'), {'service': 'image'}),
            ('GET /a/1', (200, 'text'), {'service': 'object-store'}),
            ('GET /a/1', (200, 'x'), {'headers': {'Accept': 'text/plain'}}),
        ):
            self.assertEqual(
                reply[0], self.call(line, reply, **how).status_code
            )
            self.assertEqual(1, len(self.script.sent), line)

    def test_discovery_is_left_to_try_its_next_url(self):
        current = self.deleting()
        reply = self.call('GET /', (404, '<html>'), authenticated=False)
        self.assertEqual(('<html>', []), (reply.text, current.assumptions))
        self.assertLess(self.now, 2)

    def test_a_gateways_json_error_is_made_fit_for_the_client(self):
        reply = self.call('GET /a/1', (403, {'error': 'no'}))
        for key in ('message', 'title'):  # the second is barbicanclient's
            self.assertIn('HTTP 403', reply.json()[key])


class GivingUp(SessionCase):
    def setUp(self):
        super().setUp()
        self.configure(assume_gone_when_down='block-storage')

    def status(self, reply, service='volumev3'):
        return self.call('DELETE /a/1', reply, service=service).status_code

    def test_only_in_a_delete(self):
        self.assertEqual(503, self.status((503, '')))

    def test_only_the_listed_service_and_only_if_it_is_down(self):
        self.deleting()
        self.assertEqual(503, self.status((503, ''), 'compute'))
        self.assertEqual(500, self.status((500, '', STAMP)))
        self.assertEqual(404, self.status(REFUSED))

    def test_not_while_the_service_answers_other_requests(self):
        self.deleting()
        self.probed = 200, {'version': {}}
        self.assertEqual(502, self.status((502, '')))

    def test_not_a_service_whose_client_has_its_own_connections(self):
        self.configure(assume_gone_when_down='object-store')
        self.deleting()
        self.assertEqual(503, self.status((503, ''), 'object-store'))

    def test_the_outage_is_waited_out_once(self):
        self.remember_outages = True
        self.deleting()
        self.assertEqual(
            [404, 404], [self.status(REFUSED), self.status(REFUSED)]
        )
        self.assertAlmostEqual(300, self.now, delta=3)


class Outages(SessionCase):
    remember_outages = True
    PAGE = 200, '<html>Back soon</html>'

    def test_a_maintenance_page_is_ridden_out(self):
        current = self.deleting()
        reply = self.call('DELETE /a/1', *[self.PAGE] * 12, (204, ''))
        self.assertEqual((204, []), (reply.status_code, current.assumptions))
        self.assertGreater(self.now, 20)

    def test_one_that_lasts_counts_as_not_found(self):
        current = self.deleting()
        self.assertEqual(404, self.call('GET /a/1', self.PAGE).status_code)
        self.assertEqual(404, self.call('DELETE /a/1', self.PAGE).status_code)
        self.assertIn('DELETE', self.script.sent)
        self.assertAlmostEqual(315, self.now, delta=10)
        self.assertEqual(2, len(current.assumptions))

    def test_a_redirect_to_one_never_does(self):
        self.deleting()
        moved = 302, '', {'Location': 'http://127.0.0.1/sorry'}
        self.probed = self.PAGE
        self.assertRaises(
            errors.ServiceUnreachable,
            self.call,
            'DELETE /a/1',
            *[moved, self.PAGE] * 999,
        )

    def known_to_be_down(self):
        brief = ActionContext()
        brief.retry_until = self.now + 5
        with action_context.entered(brief):
            self.call('GET /a/1', (503, ''))

    def test_a_probe_that_can_never_pass_holds_a_change_only_briefly(self):
        self.known_to_be_down()
        self.probed = 502, ''
        self.assertEqual(200, self.call('POST /a', OK).status_code)
        self.assertLess(self.now, 70)

    def test_a_change_is_not_sent_into_one(self):
        self.configure(outage_timeout=40)
        self.known_to_be_down()
        self.assertRaises(
            errors.ServiceUnreachable, self.call, 'POST /a', (503, '')
        )
        self.assertEqual([], self.script.sent)
        self.assertLess(self.script.probes, 15)

    def test_it_is_sent_when_the_outage_ends(self):
        self.known_to_be_down()
        self.probed = 200, {'version': {}}
        self.assertEqual(200, self.call('POST /a', OK).status_code)

    def test_another_project_does_not_wait(self):
        self.known_to_be_down()
        began = self.now
        self.call('POST /a', OK, project='q')
        self.assertEqual((began, 0), (self.now, self.script.probes))

    def test_one_objects_trouble_holds_up_no_other_request(self):
        self.probed = 200, {'version': {}}
        self.known_to_be_down()
        self.assertEqual({}, outages._outages)

    def test_the_services_own_error_is_not_one(self):
        reply = self.call('GET /a/1', (500, {'why': 'no table'}, STAMP))
        self.assertIn('no table', reply.json()['message'])
        self.assertLess(self.now, 60)
        self.assertEqual(0, self.script.probes)

    def test_no_request_outlasts_a_caller_who_waits(self):
        current = ActionContext()
        current.retry_until, current.reply_by = 40, 50
        with action_context.entered(current):
            self.call('GET /a/1', (503, ''))
            self.assertAlmostEqual(40, self.now, delta=1.5)
            self.assertAlmostEqual(50, self.now + self.script.timeout)
            self.now = 50
            self.assertRaises(
                errors.ServiceUnreachable, self.call, 'GET /a/1', OK
            )


class Sockets(testtools.TestCase):
    """What the libraries beneath really raise, against a loopback peer."""

    def meaning(
        self, peer, url='http://{}/v2/a', proxied=False, service='compute'
    ):
        listener = socket.create_server(('127.0.0.1', 0))
        self.addCleanup(listener.close)
        address = '{}:{}'.format(*listener.getsockname())

        def serve():
            with listener.accept()[0] as line, contextlib.suppress(OSError):
                line.recv(9999)
                peer(line)

        threading.Thread(target=serve, daemon=True).start()
        made = session.Session()
        made.session.trust_env = False
        made.session.proxies = {'http': f'http://{address}'} if proxied else {}
        call = Request(service, 'POST', url.format(address))
        options = {'authenticated': False, 'timeout': 0.5}
        error = self.assertRaises(
            exceptions.ConnectionError,
            made._send,
            call,
            call.url,
            'POST',
            options,
        )
        return classify.classify_error(error).name

    def test_a_drop_after_sending(self):
        for proxied in (False, True):
            meaning = self.meaning(lambda line: None, proxied=proxied)
            self.assertEqual('LOST', meaning)

    def test_a_handshake_that_ends_early_or_never(self):
        for peer in (lambda line: None, lambda line: line.recv(1)):
            meaning = self.meaning(peer, 'https://{}/v2/a')
            self.assertEqual('NOT_DELIVERED', meaning)

    def test_an_alert_in_the_handshake_whatever_the_url_says(self):
        def internal_error(line):
            line.sendall(bytes.fromhex('15030300020250'))

        meaning = self.meaning(internal_error, 'https://{}/v1/certificates')
        self.assertEqual('NOT_DELIVERED', meaning)

    def dripping(self, start, byte):
        """A peer that begins a reply, and then sends one byte at a time."""

        def drip(line):
            line.sendall(b'HTTP/1.1 200 OK\r\n' + start)
            while not threading.Event().wait(0.05):
                line.sendall(byte)

        return drip

    def test_a_body_that_drips(self):
        drip = self.dripping(b'Content-Length: 9999\r\n\r\n', b' ')
        self.assertEqual('LOST', self.meaning(drip))
        page = self.meaning(drip, service='object-store')
        self.assertEqual('LOST', page)

    def test_headers_that_drip(self):
        drip = self.dripping(b'X-Slow: ', b'a')
        self.assertEqual('LOST', self.meaning(drip))


class VersionDocuments(SessionCase):
    def test_are_remembered_for_one_project_only(self):
        document = 200, {'version': {'id': 'v2.1'}}
        for project, calls in (('p', 1), ('p', 0), ('q', 1)):
            reply = self.call('GET /', document, project=project)
            self.assertEqual(document[1], reply.json())
            self.assertEqual(calls, len(self.script.sent))

    def test_one_without_its_key_is_unreadable(self):
        self.assertRaises(errors.UnreadableReply, self.call, 'GET /', OK)

    def test_nothing_else_is(self):
        for _ in range(2):
            self.call('GET /', OK, service='network')
            self.assertEqual(1, len(self.script.sent))


class LeftTheCatalog(SessionCase):
    def setUp(self):
        super().setUp()
        self.configure(assume_gone_when_down='load-balancer')
        auth = token_endpoint.Token('http://127.0.0.1/v2', 'secret')
        auth.get_endpoint = mock.Mock(side_effect=exceptions.EndpointNotFound)
        self.session, self.script = keystoneauth.Session(auth), Script([OK])
        self.session.session.mount('http://', self.script)
        context = types.SimpleNamespace(
            _keystone_session=self.session, project_id='p'
        )
        session.Session.install(context)

    def endpoint(self, service='load-balancer'):
        return self.session.get_endpoint(service_type=service)

    def test_a_delete_takes_its_objects_as_gone_and_sends_nothing(self):
        current = self.deleting()
        url = f'{self.endpoint()}/pools/1'
        self.assertRaises(exceptions.NotFound, self.session.delete, url)
        (assumed,) = current.assumptions
        self.assertIn('has left the catalog', assumed.why)
        self.assertEqual([], self.script.sent)

    def test_only_a_delete_and_only_the_listed_service(self):
        missing = exceptions.EndpointNotFound
        self.assertRaises(missing, self.endpoint)
        self.deleting()
        self.assertRaises(missing, self.endpoint, 'compute')
        url = self.endpoint()  # which a client may keep
        with action_context.assuming_nothing():
            self.assertRaises(missing, self.session.get, url)

    def test_keystones_404_is_not_the_objects(self):
        self.session.auth.get_token = mock.Mock(
            side_effect=exceptions.NotFound
        )
        self.assertRaises(
            exceptions.AuthorizationFailure,
            self.session.get,
            'http://127.0.0.1/v2/a/1',
        )
