"""An outage of an endpoint is waited out once, and only by its project."""

from heat_fixes import action_context, errors
from heat_fixes.action_context import ActionContext
from tests.unit.clients.http.scripted import OK, STAMP, SessionCase


class OutagesOfAnEndpoint(SessionCase):
    remember_outages = True
    PAGE = 200, '<html>Back soon</html>'

    def test_a_delete_waits_out_a_maintenance_page(self):
        current = self.deleting()
        reply = self.call('DELETE /a/1', *[self.PAGE] * 12, (204, ''))
        self.assertEqual((204, []), (reply.status_code, current.assumptions))
        self.assertGreater(self.now, 20)

    def test_a_lasting_maintenance_page_counts_as_not_found_in_a_delete(self):
        current = self.deleting()
        self.assertEqual(404, self.call('GET /a/1', self.PAGE).status_code)
        self.assertEqual(404, self.call('DELETE /a/1', self.PAGE).status_code)
        self.assertIn('DELETE', self.script.sent)
        self.assertAlmostEqual(315, self.now, delta=10)
        self.assertEqual(2, len(current.assumptions))

    def test_a_redirect_to_a_maintenance_page_is_never_not_found(self):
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

    def test_a_probe_that_can_never_pass_holds_a_post_only_briefly(self):
        self.known_to_be_down()
        self.probed = 502, ''
        self.assertEqual(200, self.call('POST /a', OK).status_code)
        self.assertLess(self.now, 70)

    def test_a_post_is_not_sent_into_a_known_outage(self):
        self.configure(outage_timeout=40)
        self.known_to_be_down()
        self.assertRaises(
            errors.ServiceUnreachable, self.call, 'POST /a', (503, '')
        )
        self.assertEqual([], self.script.sent)
        self.assertLess(self.script.probes, 15)

    def test_a_waiting_post_is_sent_when_the_outage_ends(self):
        self.known_to_be_down()
        self.probed = 200, {'version': {}}
        self.assertEqual(200, self.call('POST /a', OK).status_code)

    def test_another_project_does_not_wait_for_the_outage(self):
        self.known_to_be_down()
        began = self.now
        self.call('POST /a', OK, project='q')
        self.assertEqual((began, 0), (self.now, self.script.probes))

    def test_one_objects_trouble_holds_up_no_other_request(self):
        self.probed = 200, {'version': {}}
        self.known_to_be_down()
        began = self.now
        self.call('POST /a', OK)
        self.assertEqual((began, 0), (self.now, self.script.probes))

    def test_a_services_own_500_does_not_count_as_an_outage(self):
        reply = self.call('GET /a/1', (500, {'why': 'no table'}, STAMP))
        self.assertIn('no table', reply.json()['message'])
        self.assertLess(self.now, 60)
        self.assertEqual(0, self.script.probes)

    def test_no_request_outlasts_the_deadline_of_an_rpc_caller(self):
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
