"""A create makes exactly one object, however its reply is lost or late."""

from heat_fixes.clients import nova
from tests import lost_creates
from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, followed, wire
from tests.lost_creates import OF_A_STACK, ONE_OF_EACH, THREE

CREATES = lost_creates.CREATES


def net(**properties):
    return {'net': t.resource('OS::Neutron::Net', **properties)}


class CreatesWithLostReplies(lost_creates.LostCreates, case.StackCase):
    def use_nova(self, version):
        self.patchobject(
            nova.NovaClientPlugin, 'max_microversion', new=version
        )

    def test_late_copies_of_every_named_type_go_with_the_stack(self):
        self.fault(
            CREATES, lost_creates.first_of_each(proxy.late(8)), case.ALWAYS
        )
        resources = t.named()
        del resources['spread']  # which has only a natural key
        self.is_wholly_deleted(self.create(resources))

    def test_a_duplicate_that_lands_during_the_create_is_removed(self):
        self.fault('nova POST', proxy.late(5.5))
        stack = self.create({'server': t.server(name='same')})
        self.assertEqual(2, len(self.me.calls('nova POST')))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_a_healthy_create_stores_no_journal_and_makes_no_search(self):
        stack = self.create(t.network() | {'server': t.server()})
        for name in ('net', 'subnet', 'server'):
            self.assertNotIn('heat_fixes', str(stack.data(name)))
        self.assertEqual([], self.me.calls(r'\w+ (PUT|GET .*name=s\w{8}-)'))

    def test_a_refused_create_leaves_nothing_to_search_for(self):
        self.fault('neutron POST', proxy.refusal(400))
        stack = self.fails(self.start(net(name='n')))
        self.deletes_cleanly(stack)
        self.assertEqual([], self.me.calls('neutron GET /v2.0/networks'))

    def test_a_lasting_500_fails_the_create_in_about_a_minute(self):
        self.fault('neutron POST', proxy.own_error(500, 'no'), case.ALWAYS)
        began = self.clock.now
        self.deletes_cleanly(self.fails(self.start(net()), 'HTTP 500'))
        self.assertLess(self.clock.now - began, 80)

    def test_a_marker_that_policy_refuses_is_left_out_of_the_request(self):
        self.fault('nova POST', proxy.own_error(400, 'no description here'))
        stack = self.create({'server': t.server(name='same')})
        self.assertNotIn(b'heat_fixes', self.me.calls('nova POST')[-1].body)
        self.deletes_cleanly(stack)

    def test_with_no_marker_a_create_is_resent_only_after_a_reset(self):
        server = {'server': t.server(name='same')}
        self.fault('nova POST', proxy.own_error(400, 'no description here'))
        self.me.inject('nova POST', proxy.page(504).after_acting())
        self.fails(self.start(server), 'may exist')
        self.assertEqual(1, self.holdings()['servers'])
        self.fault('nova POST', proxy.own_error(400, 'no description here'))
        self.me.inject('nova POST', proxy.RESET)
        self.assertTrue(self.create(server).events('a duplicate may exist'))

    def test_a_marker_that_cannot_be_removed_fails_no_operation(self):
        self.fault('neutron PUT', proxy.refusal(403))
        stack = self.create(net(name='n'))
        self.assertEqual(1, len(stack.events('take the marker off')))
        self.completes(stack.update(net(name='m')))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_a_markers_removal_is_repeated_after_an_unrelated_404(self):
        self.fault('neutron PUT', proxy.own_error(404, 'not reachable'))
        stack = self.create(net(name='n'))
        self.assertEqual(2, len(self.me.calls('neutron PUT')))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_a_failed_create_removes_its_marker(self):
        self.fault('neutron PUT .*/tags', proxy.refusal(403))
        stack = self.fails(self.start(net(name='n', tags=['a'])))
        self.assertEqual([], audit.problems(self.me, stack))


class SlowCreates(followed.FollowedCase):
    def test_each_slow_create_is_sent_once_and_its_wait_is_shown(self):
        self.fault(CREATES, proxy.slow(165), 3)
        stack = self.create(THREE)
        self.assertEqual(3, len(self.me.calls(CREATES)))
        self.assertEqual(3, len(stack.events('to answer POST')))
        self.all_goes(ONE_OF_EACH | OF_A_STACK)

    def test_a_delete_during_slow_creates_removes_their_objects(self):
        self.fault(CREATES, proxy.slow(165), 3)
        stack = self.start(THREE)
        self.clock.sleep(20)
        self.completes(stack.delete())
        self.clock.sleep(165)
        self.assertEqual({}, self.holdings())

    def test_a_router_that_a_late_500_has_undone_is_made_again(self):
        def undo():
            self.clock.sleep(145)
            neutron = self.cloud.neutron
            neutron.remove('router', *neutron.find('router'))

        failure = proxy.own_error(500, 'its driver failed')
        late = wire.Then(
            500, failure.body, headers=failure.headers, function=undo
        )
        self.fault('neutron POST', late)
        stack = self.create({'router': t.resource('OS::Neutron::Router')})
        self.assertEqual([], audit.problems(self.me, stack))
