"""Which requests are sent again, and for how long."""

import contextlib
import io

import requests
from keystoneauth1 import exceptions

from heat_fixes import action_context, errors
from tests.unit.clients.http.scripted import (
    OK,
    REFUSED,
    RESET,
    STAMP,
    SessionCase,
)

TIMEOUT = requests.ReadTimeout()
CUT = requests.exceptions.ChunkedEncodingError()
UNSAFE = (
    'POST /servers',
    'PATCH /things/1',
    'DELETE /servers/1/os-volume_attachments/2',
    'PUT /routers/1/add_router_interface',
    'PUT /stacks/name/1',
)


class RetriesOfARequest(SessionCase):
    def test_a_request_that_was_not_delivered_is_always_retried(self):
        for line in ('GET /things/1', *UNSAFE):
            for fault in (
                REFUSED,
                requests.ConnectTimeout(),
                (408, ''),
                (429, ''),
            ):
                self.assertEqual(200, self.call(line, fault, OK).status_code)

    def test_safe_requests_are_retried_whatever_became_of_them(self):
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

    def test_unsafe_requests_are_sent_once_on_a_fresh_connection(self):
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

    def test_an_unknown_outcome_quotes_the_services_own_error(self):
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

    def test_alternating_faults_end_at_the_outage_timeout(self):
        with contextlib.suppress(errors.UnreadableReply):
            self.call('GET /a/1', *[(401, ''), (200, '')] * 999)
        self.assertAlmostEqual(300, self.now, delta=20)

    def test_without_retries_a_request_is_sent_once_outside_an_action(self):
        with action_context.without_retries():
            self.assertEqual(503, self.call('GET /a', (503, '')).status_code)
        self.assertEqual(1, len(self.script.sent))

    def test_an_outage_ends_at_the_timeout_and_names_the_service(self):
        error = self.assertRaises(
            errors.ServiceUnreachable, self.call, 'GET /things/1', REFUSED
        )
        self.assertAlmostEqual(300, self.now, delta=1)
        self.assertRegex(str(error), 'Nova.*connect.*GET http.*/things/1')

    def test_a_lasting_503_is_returned_to_the_client_as_it_is(self):
        self.assertEqual(503, self.call('GET /a/1', (503, 'x')).status_code)

    def test_a_request_that_timed_out_always_gets_a_second_try(self):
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

    def test_a_401_is_tried_three_times(self):
        self.assertEqual(401, self.call('GET /a/1', (401, '')).status_code)
        self.assertEqual(3, len(self.script.sent))

    def test_a_refused_login_is_not_retried(self):
        self.call('POST /auth/tokens', (401, ''), authenticated=False)
        self.assertEqual(1, len(self.script.sent))

    def test_a_cancel_ends_the_retries(self):
        def cancel():
            raise KeyError('cancelled')

        with action_context.interruptible(cancel):
            self.assertRaises(KeyError, self.call, 'GET /a/1', REFUSED)
        self.assertLess(self.now, 2)

    def test_a_repeated_delete_succeeds_if_its_first_copy_took_effect(self):
        going = 200, {'volume': {'status': 'deleting'}}
        for script, status in (
            ([(404, '', STAMP)], 204),
            ([(400, '', STAMP), going], 204),
            ([(409, '', STAMP), (404, '', STAMP)], 204),
            ([(409, '', STAMP), OK], 409),
        ):
            reply = self.call('DELETE /a/1', RESET, *script)
            self.assertEqual(status, reply.status_code)


class AssumeGoneWhenDown(SessionCase):
    def setUp(self):
        super().setUp()
        self.configure(assume_gone_when_down='block-storage')

    def status(self, reply, service='volumev3'):
        return self.call('DELETE /a/1', reply, service=service).status_code

    def test_a_listed_services_outage_is_an_error_outside_a_delete(self):
        self.assertEqual(503, self.status((503, '')))

    def test_only_an_outage_of_the_listed_service_counts_as_not_found(self):
        self.deleting()
        self.assertEqual(503, self.status((503, ''), 'compute'))
        self.assertEqual(500, self.status((500, '', STAMP)))
        self.assertEqual(404, self.status(REFUSED))

    def test_nothing_is_assumed_while_the_service_answers_its_probe(self):
        self.deleting()
        self.probed = 200, {'version': {}}
        self.assertEqual(502, self.status((502, '')))

    def test_nothing_is_assumed_for_a_client_that_bypasses_the_session(self):
        self.configure(assume_gone_when_down='object-store')
        self.deleting()
        self.assertEqual(503, self.status((503, ''), 'object-store'))

    def test_the_outage_is_waited_out_once_for_two_deletes(self):
        self.remember_outages = True
        self.deleting()
        self.assertEqual(
            [404, 404], [self.status(REFUSED), self.status(REFUSED)]
        )
        self.assertAlmostEqual(300, self.now, delta=3)
