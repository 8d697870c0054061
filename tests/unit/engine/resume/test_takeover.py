"""When another engine takes an operation over, and when it may not."""

import itertools

from heat.common import context as contexts
from heat.engine import stack as stacks
from heat.rpc import worker_client
from keystoneauth1 import access

from heat_fixes import compat
from heat_fixes.engine import db
from heat_fixes.engine.hangs import watchdog
from heat_fixes.engine.resume import saved_context, takeover
from heat_fixes.liveness import judge
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, watched
from tests.unit.cases import never_create

NET = {'net': t.resource('OS::Neutron::Net', name='n', tags=['after'])}
NETWORK = {'net': t.resource('OS::Neutron::Net')}
BAD = {'bad': t.volume(size=9999)}


class LimitsOfAResume(watched.WatchedCase):
    def interrupted(self):
        self.die_in('neutron POST')
        stack = self.start(t.network(), disable_rollback=False)
        return self.ends(stack, 'IN_PROGRESS')

    def only_fails(self, stack, *words):
        self.ends(self.fails(stack, *words), 'CREATE_FAILED')
        self.assertEqual(1, len(self.me.calls('neutron (POST|DELETE)')))
        self.assertEqual([], case.sync_points())

    def test_a_stack_whose_callers_token_was_revoked_is_only_failed(self):
        stack = self.interrupted()
        del self.cloud.keystone.tokens[self.me.api.token]
        self.only_fails(stack, 'not resumed', 'revoked')

    def test_an_outage_of_keystone_only_postpones_the_resume(self):
        stack = self.interrupted()
        self.outage('keystone GET .*/auth/tokens', proxy.page(503), 60)
        self.completes(stack)

    def test_an_operation_with_no_saved_context_is_only_failed(self):
        self.patchobject(saved_context, 'save')
        self.only_fails(self.interrupted(), 'engine died')

    def test_a_stack_is_only_failed_once_the_resume_guard_is_off(self):
        stack = self.interrupted()
        self.plugin.reload(disabled_guards='resume')
        self.only_fails(stack, 'engine died')

    def test_a_stack_whose_timeout_has_passed_is_only_failed(self):
        stack = self.interrupted()
        self.patchobject(stacks.Stack, 'time_elapsed', return_value=601)
        self.only_fails(stack, 'timeout has passed')

    def test_an_operation_that_keeps_killing_its_engine_is_failed(self):
        self.die_in('neutron GET /v2.0/networks/', case.ALWAYS)
        stack = self.fails(self.start(NET), 'resumed 4 times')
        self.assertEqual(takeover.MOST_RESUMES, len(stack.events('Resumed')))

    def test_only_one_of_two_engines_can_claim_a_resume(self):
        self.interrupted()
        (row,) = db.stacks_in_progress()
        wins = [saved_context.claim(row.traversal, 0) for _ in range(2)]
        self.assertEqual([True, False], wins)

    def test_the_callers_token_is_stored_encrypted_and_never_shown(self):
        never_create(self)
        stack = self.start({'p': t.pause()})
        stack.wait(5)
        self.engine.die()
        self.patrol(stack, 60)
        points = case.sync_points()
        (secret,) = (
            point.input_data['caller']
            for point in points
            if point.entity_id == db.CALLER
        )
        self.assertNotIn(self.me.api.token, str(points))
        loaded = stacks.Stack.load(contexts.get_admin_context(), stack.id)
        abandoned = loaded.prepare_abandon()  # a snapshot holds the same
        shown = abandoned, stack.resources(), stack.events(), self.LOG.output
        self.assertIn('Resumed', str(shown))
        for each in (self.me.api.token, secret):
            self.assertNotIn(each, str(shown))

    def test_an_expired_token_of_a_user_who_is_no_trustor_is_refused(self):
        stack = self.create(t.network())
        api = self.me.add_user('colleague')
        self.keep_the_trustor()
        self.die_in('neutron DELETE')
        stack.delete(api).wait()
        self.cloud.keystone.tokens[api.token]['expires_at'] = '2001'
        expired = self.patchobject(access.AccessInfo, 'will_expire_soon')
        expired.side_effect = lambda within: within >= 0
        self.fails(stack, 'not resumed', 'another user')
        self.assertEqual(1, self.holdings()['networks'])


class LostMessages(watched.WatchedCase):
    def lose(self, times):
        send = worker_client.WorkerClient.check_resource
        calls = itertools.count(1)

        def unreliable(*args, **kwargs):
            if next(calls) > times:
                send(*args, **kwargs)

        self.patchobject(
            worker_client.WorkerClient, 'check_resource', new=unreliable
        )

    def test_a_lost_message_is_sent_again_and_the_stack_completes(self):
        self.lose(1)
        stack = self.completes(self.start(NET))
        self.assertEqual(1, len(stack.events('a message did not arrive')))
        self.assertEqual(1, len(self.me.calls('neutron POST')))

    def test_a_cleanly_stopped_engine_does_not_make_the_stack_fail(self):
        self.patchobject(judge.Liveness, 'ended_since', return_value=True)
        self.patchobject(judge.Liveness, 'died_since', return_value=False)
        self.lose(case.ALWAYS)
        stack = self.start(NET, timeout_mins=25)
        self.patrol(stack, 900)
        self.assertEqual('CREATE_IN_PROGRESS', stack.status())

    def test_only_the_timeout_fails_a_stack_whose_engine_lives(self):
        self.lose(case.ALWAYS)
        stack = self.start(NET, timeout_mins=25)
        self.patrol(stack, 1400)
        self.assertEqual('CREATE_IN_PROGRESS', stack.status())
        self.assertEqual(takeover.MOST_RESUMES, len(stack.events('Resumed')))
        self.fails(stack, 'Timed out while waiting for net')


class EngineDiesAsAnOperationEnds(watched.WatchedCase):
    def comes_to(self, stack, status):
        stack.wait()
        for _ in range(3):
            watchdog.scan(self.engine.service)
        self.patrol(stack)
        self.assertEqual(status, stack.status(), stack.reason)

    def rolls_back(self, *step, **when):
        stack = self.create(NETWORK)
        net = stack['net']
        self.die_at(*step, **when)
        stack.update(
            NETWORK | BAD | {'new': t.volume()}, disable_rollback=False
        )
        self.comes_to(stack, 'ROLLBACK_COMPLETE')
        self.assertEqual(net, stack['net'])
        self.assertNotIn('volumes', self.holdings())

    def test_a_rollback_that_was_due_and_not_begun_is_run(self):
        self.rolls_back(stacks.Stack, 'rollback')

    def test_a_rollback_is_run_after_heat_has_forgotten_its_template(self):
        self.rolls_back(stacks.Stack, 'converge_stack', count=2)

    def test_a_rollback_that_had_only_just_been_stored_is_run(self):
        step = stacks.Stack, '_send_notification_and_add_event'
        self.rolls_back(*step, count=3)

    def test_a_stack_that_an_operator_has_failed_is_not_rolled_back(self):
        self.die_in('neutron GET /v2.0/networks/')
        stack = self.start(NETWORK, disable_rollback=False)
        stack.wait()
        admin = contexts.get_admin_context()
        compat.database('api').reset_stack_status(admin, stack.id)
        self.comes_to(stack, 'CREATE_FAILED')
        self.assertEqual(1, self.holdings()['networks'])
        self.assertEqual([], db.idle_callers())

    def test_a_delete_is_finished_after_a_death_in_its_last_steps(self):
        self.die_in('keystone DELETE .*/trusts')
        self.deletes_cleanly(self.create(NETWORK))
        self.die_at(stacks.Stack, 'purge_db', count=2)
        self.deletes_cleanly(self.create(NETWORK))

    def test_a_project_that_keystone_keeps_fails_the_delete(self):
        stack = self.create(NETWORK)
        self.fault('keystone DELETE .*/projects', proxy.refusal(400))
        self.fails(stack.delete(), 'Error deleting project')
        self.deletes_cleanly(stack)
