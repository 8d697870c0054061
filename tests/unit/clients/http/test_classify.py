"""Which replies are unreadable, and what a delete makes of them."""

from heat_fixes import errors
from tests.unit.clients.http.scripted import OK, RESET, STAMP, SessionCase


class UnreadableReplies(SessionCase):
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

    def test_an_unreadable_reply_outside_a_delete_is_an_error(self):
        for reply in self.GARBLED:
            error = self.assertRaises(
                errors.UnreadableReply, self.call, 'GET /a/1', reply
            )
            self.assertRegex(str(error), f'Nova.*HTTP {reply[0]}.*/a/1')

    def test_in_a_delete_it_counts_as_not_found_after_ten_seconds(self):
        current = self.deleting()
        for reply in self.GARBLED:
            self.now = 0
            self.assertEqual(404, self.call('GET /a/1', reply).status_code)
            self.assertAlmostEqual(11, self.now, delta=1)
        self.assertEqual(len(self.GARBLED), len(current.assumptions))

    def test_the_services_own_404_withdraws_the_assumption(self):
        current = self.deleting()
        for path in ('/a/1', '/a/2'):
            self.call(f'GET {path}', (200, ''))
        self.call('DELETE /a/1', (404, '', STAMP))
        (left,) = current.assumptions
        self.assertEqual('http://127.0.0.1/v2/a/2', left.subject)

    def test_a_delete_is_retried_whatever_options_its_client_gives(self):
        for service, how in (('image', {'stream': True}), ('workflowv2', {})):
            for fault in ((404, '<html>'), RESET):
                self.call(
                    'DELETE /a/1', fault, (204, ''), service=service, **how
                )
                self.assertEqual(2, len(self.script.sent))

    def test_a_gateways_404_is_told_from_each_services_own(self):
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

    def test_one_readable_answer_overrides_the_unreadable_ones(self):
        current = self.deleting()
        self.assertEqual(
            OK[1], self.call('GET /a/1', *self.GARBLED[:6], OK).json()
        )
        self.assertEqual([], current.assumptions)

    def test_replies_that_are_rightly_empty_or_not_json_pass_at_once(self):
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

    def test_an_unreadable_404_in_discovery_is_returned_at_once(self):
        current = self.deleting()
        reply = self.call('GET /', (404, '<html>'), authenticated=False)
        self.assertEqual(('<html>', []), (reply.text, current.assumptions))
        self.assertLess(self.now, 2)

    def test_a_gateways_json_error_gets_the_keys_that_clients_read(self):
        reply = self.call('GET /a/1', (403, {'error': 'no'}))
        for key in ('message', 'title'):  # the second is barbicanclient's
            self.assertIn('HTTP 403', reply.json()[key])
