"""Each rescue gets one line in the log, and is counted."""

import logging
import re

import fixtures

from heat_fixes import rescues
from tests.cloud import proxy, tenant
from tests.cloud import templates as t
from tests.fake import case, watched

LOST = proxy.RESET.after_acting()
LINE = r'INFO heat_fixes rescue: cause=(\w+) stack=(\S+) request_id=(\S+)'


class Rescues(watched.WatchedCase):
    def setUp(self):
        super().setUp()
        self.log = self.useFixture(
            fixtures.FakeLogger(
                'heat_fixes', logging.INFO, '%(levelname)s %(message)s'
            )
        )

    def has_rescues(self, stack, *causes):
        lines = re.findall(LINE, self.log.output)
        self.assertEqual(
            [(cause, stack.id) for cause in causes],
            [(cause, stack_id) for cause, stack_id, _ in lines],
            self.log.output,
        )
        for *_, request_id in lines:
            self.assertRegex(request_id, '^req-')
        self.assertEqual(
            {cause: causes.count(cause) for cause in rescues.CAUSES},
            rescues.counts(),
        )

    def test_a_healthy_stack_has_none(self):
        stack = self.create(t.cluster())
        self.completes(stack.update(t.cluster(updated=True)))
        self.deletes_cleanly(stack)
        self.has_rescues(stack)

    def test_a_lost_create_in_a_nested_stack_names_the_top_level_stack(self):
        self.fault('neutron POST', LOST)
        stack = self.create({'all': t.group(1, 'OS::Neutron::Net')})
        self.has_rescues(stack, 'lost_reply')

    def test_a_create_that_never_arrived_and_is_sent_again(self):
        self.fault('cinder POST', proxy.RESET)
        self.has_rescues(self.create({'volume': t.volume()}), 'lost_reply')

    def test_a_lost_create_of_the_stacks_project_in_keystone(self):
        self.fault('keystone POST .*/projects', LOST)
        handle = t.resource('OS::Heat::WaitConditionHandle')
        stack = self.create({'handle': handle})
        (line,) = re.findall(LINE, self.log.output)
        self.assertEqual('lost_reply', line[0])
        self.assertIn(line[1], (stack.id, '-'))  # Heat may not have stored it
        self.assertRegex(line[2], '^req-')

    def test_a_lost_attach_and_a_lost_delete(self):
        self.fault(tenant.ATTACH, LOST)
        self.fault('nova DELETE .*/servers/[^/]+$', LOST)
        stack = self.create(t.attached())
        self.deletes_cleanly(stack)
        self.has_rescues(stack, 'lost_reply', 'lost_reply')

    def test_a_lost_detach_that_has_worked(self):
        stack = self.create(t.attached())
        self.fault(tenant.DETACH, LOST)
        self.deletes_cleanly(stack)
        self.has_rescues(stack, 'second_detach_avoided')

    def test_a_detach_that_was_under_way_already(self):
        stack = self.create(t.attached())
        self.me.detach(stack['server'], stack['volume'])
        self.deletes_cleanly(stack)
        self.has_rescues(stack, 'second_detach_avoided')

    def test_a_detach_that_had_to_be_sent_again_was_not_avoided(self):
        stack = self.create(t.attached())
        self.fault(tenant.DETACH, proxy.RESET)
        self.deletes_cleanly(stack)
        self.has_rescues(stack, 'lost_reply')

    def test_a_renewal_counts_once_for_all_resources(self):
        stack = self.create(t.attached() | t.network())
        self.deletes_cleanly(stack, api=self.expired())
        self.has_rescues(stack, 'token_renewed')

    def test_an_outage_has_one_warning_for_all_its_tries(self):
        stack = self.create({'volume': t.volume()})
        self.outage('cinder', proxy.page(503), 100)
        self.deletes_cleanly(stack)
        self.has_rescues(stack, 'outage')
        self.assertEqual(1, self.log.output.count('trying again'))

    def test_one_bad_reply_is_a_retry(self):
        stack = self.create({'volume': t.volume()})
        self.fault('cinder GET .*/volumes/', proxy.page(404))
        self.deletes_cleanly(stack)
        self.has_rescues(stack, 'retry')

    def test_a_fault_that_is_not_overcome_is_no_rescue(self):
        stack = self.create({'volume': t.volume()})
        self.fault('cinder', proxy.page(503), case.ALWAYS)
        self.has_rescues(self.fails(stack.delete()))

    def test_a_retry_that_is_refused_is_no_rescue(self):
        stack = self.create({'net': t.network()['net']})
        replies = iter([proxy.RESET, proxy.refusal(403)])
        self.fault('neutron DELETE', lambda call: next(replies), 2)
        self.has_rescues(self.fails(stack.delete()))

    def test_a_resume_and_the_create_that_it_finds(self):
        self.die_in('neutron POST')
        stack = self.create({'net': t.resource('OS::Neutron::Net')})
        self.has_rescues(stack, 'resume', 'lost_reply')

    def test_an_unreadable_volume_is_logged_once_and_followed_up(self):
        stack = self.create({'volume': t.volume()})
        self.outage('cinder (GET|DELETE) .*/volumes/', proxy.EMPTY_200, 60)
        self.completes(stack.delete())
        self.assertEqual(1, self.log.output.count('trying again'))
        self.follow_up(300)
        self.leaves()
        self.has_rescues(stack, 'follow_up')

    def test_a_resources_name_cannot_forge_a_line(self):
        self.fault('neutron POST', LOST)
        name = 'a\nINFO forged'
        self.create({name: t.resource('OS::Neutron::Net', name='n')})
        (line,) = [x for x in self.log.output.split('\n') if 'rescue' in x]
        self.assertIn('resource a INFO forged', line)
