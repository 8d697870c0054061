"""Work goes on after an engine dies: the variations, on the fake."""

import itertools
import random

from heat.common import context as contexts
from heat.engine import check_resource, resource, sync_point
from heat.engine import stack as stacks
from heat.rpc import worker_client
from keystoneauth1 import access

from heat_fixes import database
from heat_fixes import engine as guards
from heat_fixes.engine import db
from heat_fixes.engine.resume import saved_context, takeover
from heat_fixes.follow_ups import store
from heat_fixes.liveness import judge
from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, watched
from tests.unit import test_guards

NET = {'net': t.resource('OS::Neutron::Net', name='n', tags=['after'])}


WATCHED = store.FOLLOWED, store.AT_REST


def nested(resources):
    return {
        'resources': {'inner': t.resource('inner.yaml')},
        'files': {'inner.yaml': t.template(resources)},
    }


class Resume(watched.WatchedCase):
    def is_right(self, stack):
        self.completes(stack)
        self.assertEqual([], audit.problems(self.me, stack))
        points = database.rows(db.sql.select(db._Point.entity_id))
        # What is adopted after a death is watched for an hour.
        self.assertEqual(set(), {each for (each,) in points} - set(WATCHED))
        self.assertFalse(any(x.is_open for x in store.of_stack(stack.id)))
        return stack

    def test_the_steps_after_the_request_still_run(self):
        self.die_in('neutron POST')
        stack = self.start(NET)
        self.patrol(stack, 60)  # by the fake's clock
        self.assertEqual('CREATE_COMPLETE', stack.status())
        self.is_right(stack)
        (net,) = self.cloud.neutron.find('network', name='n')
        self.assertEqual(['after'], net['tags'])
        self.assertEqual(1, len(stack.events('Resumed')))

    def test_a_nested_delete_with_a_detach_in_flight(self):
        stack = self.create(**nested(t.attached()))
        self.die_in('nova DELETE .*attachments')
        self.deletes_cleanly(stack)
        self.assertEqual([202], self.me.detaches())

    def test_a_server_keeps_its_port_and_what_had_finished_its_id(self):
        server = t.server(name='s', networks=[{'subnet': t.ref('subnet')}])
        self.die_in('nova POST')
        self.is_right(self.start(**nested(t.network() | {'server': server})))
        self.assertEqual(4, len(self.me.calls('(nova|neutron) POST')))

    def test_an_attach_in_flight(self):
        self.die_in('nova POST .*attachments')
        self.is_right(self.start(t.attached()))
        self.assertEqual(1, len(self.me.calls('nova POST .*attachments')))

    def test_a_volume_that_was_detached_for_an_update_is_put_back(self):
        stack = self.create(t.attached())
        self.die_in('cinder POST .*/action')
        changed = t.attached() | {'volume': t.volume(read_only=True)}
        self.is_right(stack.update(changed))

    def test_a_replace_is_not_forgotten(self):
        stack = self.create({'v': t.volume()})
        old = stack['v']
        self.die_in('cinder POST')
        self.is_right(stack.update({'v': t.volume(availability_zone='z')}))
        self.assertNotEqual(old, stack['v'])

    def test_a_server_whose_networks_were_changing(self):
        def server(*names):
            return {'s': t.server(networks=[{'network': n} for n in names])}

        stack = self.create(server('shared'))
        self.die_in('nova POST .*interface')
        self.completes(stack.update(server('shared', 'public')))
        self.assertEqual(2, self.holdings()['ports'])

    def test_a_rollback(self):
        self.fault('neutron POST .*/subnets', proxy.refusal(400))
        self.die_in('neutron DELETE')
        stack = self.start(t.network(), disable_rollback=False)
        self.ends(stack, 'ROLLBACK_COMPLETE')
        self.assertNotIn('networks', self.holdings())

    def test_before_the_traversal_has_its_sync_points(self):
        self.die_at(sync_point, 'create', count=2)
        self.is_right(self.start(t.network()))

    def test_before_the_stack_is_marked_complete(self):
        self.die_at(stacks.Stack, 'mark_complete')
        self.is_right(self.start(NET))

    def test_between_telling_one_successor_and_the_next(self):
        port = t.resource('OS::Neutron::Port', network=t.ref('net'))
        self.die_at(check_resource, 'propagate_check_resource', count=2)
        self.is_right(self.start(NET | {'a': port, 'b': port}))
        self.assertEqual(3, len(self.me.calls('neutron POST')))

    def test_a_failure_that_had_not_reached_the_stack_is_no_success(self):
        self.fault('neutron PUT .*/tags', proxy.refusal(403))
        self.die_at(stacks.Stack, 'mark_failed')
        self.fails(self.start(NET), 'refused by the proxy')

    def test_a_hook_still_holds_what_comes_after_it(self):
        hook = {'resources': {'net': {'hooks': 'post-create'}}}
        stack = self.start(t.network(), params={'resource_registry': hook})
        stack.wait(10)
        self.engine.die()
        self.patrol(stack, 120)
        self.assertEqual(1, len(stack.events('Resumed')))
        self.assertNotIn('subnets', self.holdings())

    def test_a_nested_stack_whose_id_never_reached_its_parent(self):
        self.die_at(resource.Resource, 'resource_id_set')
        self.is_right(self.start(**nested(NET)))

    @case.forwards_ports
    def test_another_type_is_made_again_or_fails_honestly(self):
        resources = {
            'ip': t.resource(
                'OS::Neutron::FloatingIP', floating_network='public'
            ),
            'port': t.resource('OS::Neutron::Port', network='shared'),
            'f': t.resource(
                'OS::Neutron::FloatingIPPortForward',
                floating_ip=t.ref('ip'),
                internal_port=t.ref('port'),
                internal_ip_address='192.0.2.1',
                internal_port_number=1,
                external_port=1,
                protocol='tcp',
            ),
        }
        self.die_in('neutron POST .*forwardings')
        self.fails(self.start(resources), 'may have taken effect')
        self.assertEqual(1, self.holdings()['port_forwardings'])

    def test_seeded_deaths_in_a_realistic_stacks_life(self):
        dice = random.Random(13)
        resources = [
            t.only(t.cluster(updated=u), 'attachment1', 'workers', 'member')
            for u in (False, True)
        ]

        def arm(most):
            skip = iter(range(dice.randrange(most)))
            rule = self.me.inject(
                '(nova|neutron|cinder|octavia) (POST|PUT|DELETE)',
                lambda call: (
                    None
                    if next(skip, None) is not None
                    else watched.wire.Then(function=self.engine.die)
                ),
            )
            self.addCleanup(lambda: self.assertEqual(1, rule.hits))

        for _ in range(2):
            arm(18)
            stack = self.is_right(self.start(resources[0]))
            arm(4)
            self.is_right(stack.update(resources[1]))
            arm(15)
            self.deletes_cleanly(stack)

    def test_a_worker_that_wakes_starts_nothing(self):
        self.die_in('neutron POST')
        stack = self.is_right(
            self.start(NET | {'v': t.volume(depends_on=NET)})
        )
        calls = len(self.me.calls())
        self.wake()
        self.is_right(stack)
        self.assertEqual([], self.me.calls()[calls:])

    def test_what_it_had_in_flight_leaves_no_twin(self):
        self.fault('neutron POST', self.engine.die)  # and is sent on waking
        stack = self.is_right(self.start(NET))
        kept = stack['net']
        self.wake()
        self.is_right(stack)
        self.assertEqual(2, len(self.me.calls('neutron POST')))
        self.assertEqual(kept, stack['net'])

    def test_a_newer_operation_wins(self):
        self.die_in('neutron POST')
        stack = self.ends(self.start(NET), 'IN_PROGRESS')
        self.deletes_cleanly(stack)
        self.assertEqual([], stack.events('Resumed'))


class Refusals(watched.WatchedCase):
    def interrupted(self):
        self.die_in('neutron POST')
        stack = self.start(t.network(), disable_rollback=False)
        return self.ends(stack, 'IN_PROGRESS')

    def only_fails(self, stack, *words):
        self.ends(self.fails(stack, *words), 'CREATE_FAILED')
        self.assertEqual(1, len(self.me.calls('neutron (POST|DELETE)')))
        self.assertEqual([], database.rows(db.sql.select(db._Point)))

    def test_a_revoked_token(self):
        stack = self.interrupted()
        del self.cloud.keystone.tokens[self.me.api.token]
        self.only_fails(stack, 'not resumed', 'revoked')

    def test_keystone_being_down_only_postpones_it(self):
        stack = self.interrupted()
        self.outage('keystone GET .*/auth/tokens', proxy.page(503), 60)
        self.completes(stack)

    def test_an_operation_that_began_without_the_plugin(self):
        self.patchobject(saved_context, 'remember')
        self.only_fails(self.interrupted(), 'engine died')

    def test_the_guard_is_off(self):
        stack = self.interrupted()
        self.patchobject(guards, 'why_off', new={'resume': 'off'})
        self.only_fails(stack, 'engine died')

    def test_a_timeout_that_has_passed(self):
        stack = self.interrupted()
        self.patchobject(stacks.Stack, 'time_elapsed', return_value=601)
        self.only_fails(stack, 'timeout has passed')

    def test_an_operation_that_keeps_killing_its_engine(self):
        self.die_in('neutron GET /v2.0/networks/', case.ALWAYS)
        stack = self.fails(self.start(NET), 'resumed 4 times')
        self.assertEqual(takeover.MOST_RESUMES, len(stack.events('Resumed')))

    def test_one_of_the_racers_wins(self):
        self.interrupted()
        (row,) = db.stacks_in_progress()
        wins = [saved_context.claim(row.traversal, 0) for _ in range(2)]
        self.assertEqual([True, False], wins)

    def test_the_token_is_stored_only_encrypted(self):
        test_guards.never_create(self)
        stack = self.start({'p': t.pause()})
        stack.wait(5)
        self.engine.die()
        self.patrol(stack, 60)
        points = database.rows(db.sql.select(db._Point))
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

    def test_an_expired_token_of_someone_who_is_not_the_trustor(self):
        stack = self.create(t.network())
        api = self.me.add_user('colleague')
        # Newer Heats would first make the colleague the trustor.
        refresh = self.patchobject(stacks.Stack, '_check_refresh_cred')
        refresh.return_value = False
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

    def test_one_is_sent_again(self):
        self.lose(1)
        stack = self.completes(self.start(NET))
        self.assertEqual(1, len(stack.events('a message did not arrive')))
        self.assertEqual(1, len(self.me.calls('neutron POST')))

    def test_a_clean_stop_is_no_proof_that_one_is_lost(self):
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
