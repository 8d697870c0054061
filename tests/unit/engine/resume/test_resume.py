"""An operation goes on after its engine has died."""

import random

from heat.engine import check_resource, resource, sync_point
from heat.engine import stack as stacks

from heat_fixes.follow_ups import store
from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, watched, wire

NET = {'net': t.resource('OS::Neutron::Net', name='n', tags=['after'])}
WATCHED = store.FOLLOWED, store.NOT_FOLLOWED


def nested(resources):
    return {
        'resources': {'inner': t.resource('inner.yaml')},
        'files': {'inner.yaml': t.template(resources)},
    }


class ResumeAfterAnEngineDies(watched.WatchedCase):
    def is_right(self, stack):
        self.completes(stack)
        self.assertEqual([], audit.problems(self.me, stack))
        entities = {each.entity_id for each in case.sync_points()}
        # What is adopted after a death is watched for an hour.
        self.assertEqual(set(), entities - set(WATCHED))
        self.assertFalse(
            any(x.needs_attention for x in store.of_stack(stack.id))
        )
        return stack

    def test_the_steps_after_the_interrupted_request_still_run(self):
        self.die_in('neutron POST')
        stack = self.start(NET)
        self.patrol(stack, 60)  # by the fake's clock
        self.assertEqual('CREATE_COMPLETE', stack.status())
        self.is_right(stack)
        (net,) = self.cloud.neutron.find('network', name='n')
        self.assertEqual(['after'], net['tags'])
        (event,) = stack.events('Resumed')
        self.assertRegex(event, '^Resumed: ')

    def test_a_nested_delete_resumes_without_a_second_detach(self):
        stack = self.create(**nested(t.attached()))
        self.die_in('nova DELETE .*attachments')
        self.deletes_cleanly(stack)
        self.assertEqual([202], self.me.detaches())

    def test_a_resumed_server_create_repeats_no_request(self):
        server = t.server(name='s', networks=[{'subnet': t.ref('subnet')}])
        self.die_in('nova POST')
        self.is_right(self.start(**nested(t.network() | {'server': server})))
        self.assertEqual(4, len(self.me.calls('(nova|neutron) POST')))

    def test_an_attach_in_flight_is_not_sent_again(self):
        self.die_in('nova POST .*attachments')
        self.is_right(self.start(t.attached()))
        self.assertEqual(1, len(self.me.calls('nova POST .*attachments')))

    def test_a_volume_that_was_detached_for_an_update_is_put_back(self):
        stack = self.create(t.attached())
        self.die_in('cinder POST .*/action')
        changed = t.attached() | {'volume': t.volume(read_only=True)}
        self.is_right(stack.update(changed))

    def test_an_interrupted_replace_is_finished(self):
        stack = self.create({'v': t.volume()})
        old = stack['v']
        self.die_in('cinder POST')
        self.is_right(stack.update({'v': t.volume(availability_zone='z')}))
        self.assertNotEqual(old, stack['v'])

    def test_an_interrupted_change_of_networks_adds_the_port_once(self):
        def server(*names):
            return {'s': t.server(networks=[{'network': n} for n in names])}

        stack = self.create(server('shared'))
        self.die_in('nova POST .*interface')
        self.completes(stack.update(server('shared', 'public')))
        self.assertEqual(2, self.holdings()['ports'])

    def test_an_interrupted_rollback_is_finished(self):
        self.fault('neutron POST .*/subnets', proxy.refusal(400))
        self.die_in('neutron DELETE')
        stack = self.start(t.network(), disable_rollback=False)
        self.ends(stack, 'ROLLBACK_COMPLETE')
        self.assertNotIn('networks', self.holdings())

    def test_a_traversal_that_has_no_sync_points_yet_is_resumed(self):
        self.die_at(sync_point, 'create', count=2)
        self.is_right(self.start(t.network()))

    def test_a_stack_that_was_not_yet_marked_complete_completes(self):
        self.die_at(stacks.Stack, 'mark_complete')
        self.is_right(self.start(NET))

    def test_a_death_between_two_successors_starts_each_once(self):
        port = t.resource('OS::Neutron::Port', network=t.ref('net'))
        self.die_at(check_resource, 'propagate_check_resource', count=2)
        self.is_right(self.start(NET | {'a': port, 'b': port}))
        self.assertEqual(3, len(self.me.calls('neutron POST')))

    def test_a_failure_that_had_not_reached_the_stack_still_fails_it(self):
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

    def test_a_nested_stack_whose_id_its_parent_lacks_is_resumed(self):
        self.die_at(resource.Resource, 'resource_id_set')
        self.is_right(self.start(**nested(NET)))

    @case.forwards_ports
    def test_a_create_that_cannot_be_searched_for_fails_and_says_so(self):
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

    def test_a_realistic_stack_survives_random_deaths_in_each_operation(self):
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
                    else wire.Then(function=self.engine.die)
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

    def test_a_worker_that_wakes_after_the_takeover_sends_nothing(self):
        self.die_in('neutron POST')
        stack = self.is_right(
            self.start(NET | {'v': t.volume(depends_on=NET)})
        )
        calls = len(self.me.calls())
        self.wake()
        self.is_right(stack)
        self.assertEqual([], self.me.calls()[calls:])

    def test_the_request_of_a_worker_that_wakes_leaves_no_duplicate(self):
        self.fault('neutron POST', self.engine.die)  # and is sent on waking
        stack = self.is_right(self.start(NET))
        kept = stack['net']
        self.wake()
        self.is_right(stack)
        self.assertEqual(2, len(self.me.calls('neutron POST')))
        self.assertEqual(kept, stack['net'])

    def test_a_newer_operation_prevents_the_resume(self):
        self.die_in('neutron POST')
        stack = self.ends(self.start(NET), 'IN_PROGRESS')
        self.deletes_cleanly(stack)
        self.assertEqual([], stack.events('Resumed'))
