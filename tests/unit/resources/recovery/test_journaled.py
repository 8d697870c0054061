"""The journal lets a later operation find what a dead engine has made."""

import json

from heat_fixes import resource_data
from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, wire


def net(**properties):
    return {'net': t.resource('OS::Neutron::Net', **properties)}


class EngineDiesInACreate(case.StackCase):
    def die_in(self, pattern):
        self.fault(pattern, wire.Then(function=self.engine.die))

    def test_a_delete_removes_the_object_of_each_unanswered_create(self):
        resources = t.named()
        for name, path in {
            'net': 'networks',
            'subnet': 'subnets',
            'trunk': 'trunks',
            'group': 'security-groups',
            'server': 'ports',
            'balancer': 'loadbalancers',
        }.items():
            self.die_in(rf'\w+ (POST|PUT) .*/{path}$')
            stack = self.start(t.only(resources, name))
            self.ends(stack, 'IN_PROGRESS')
            self.completes(stack.delete())
            self.assertEqual({}, self.holdings(), path)

    def test_an_object_with_only_a_natural_key_is_reported_and_kept(self):
        resources = t.named() | t.only(t.cluster(), 'key')
        for name, path in (('key', 'keypairs'), ('spread', 'server-groups')):
            self.die_in(f'nova POST .*{path}')
            stack = self.start(t.only(resources, name))
            self.completes(self.ends(stack, 'IN_PROGRESS').delete())
            self.assertEqual(1, len(stack.events('Possibly left')))
        self.leaves({'keypairs': 1, 'server_groups': 1})

    def test_an_empty_server_group_with_a_generated_name_is_deleted(self):
        self.die_in('nova POST')
        stack = self.start(t.only(t.cluster(), 'spread'))
        self.ends(stack, 'IN_PROGRESS')
        self.clock.sleep(300)
        self.deletes_cleanly(stack)

    def test_a_delete_removes_the_project_and_the_unanswered_user(self):
        handle = {'h': t.resource('OS::Heat::WaitConditionHandle')}
        self.die_in('keystone POST /v3/users')
        self.deletes_cleanly(self.ends(self.start(handle), 'IN_PROGRESS'))

    def test_a_trust_that_arrives_late_goes_with_the_stack(self):
        self.fault('keystone POST .*/trusts', proxy.late(40))
        stack = self.create(net())
        self.clock.sleep(40)
        self.assertEqual(2, self.holdings()['trusts'])
        self.deletes_cleanly(stack)

    def test_an_update_that_completes_the_resource_removes_the_marker(self):
        self.die_in('neutron GET /v2.0/networks/')
        stack = self.ends(self.start(net(name='n')), 'IN_PROGRESS')
        self.completes(stack.update(net(name='n')))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_a_delete_removes_what_a_create_of_1_0_0_left_pending(self):
        for name, made in (('server', t.server()), ('volume', t.volume())):
            self.die_in(rf'\w+ POST .*/{name}s$')
            stack = self.ends(self.start({name: made}), 'IN_PROGRESS')
            stack.remember(name, resource_data.CREATING, 'true')
            stack.forget(name, resource_data.JOURNAL)
            self.deletes_cleanly(stack)

    def test_a_create_that_fails_unanswered_is_flagged_for_1_0_0(self):
        self.fault('cinder POST', proxy.LOST_REPLY)
        self.fault('cinder GET .*/volumes', proxy.page(503), float('inf'))
        stack = self.ends(self.start({'volume': t.volume()}), 'CREATE_FAILED')
        self.assertEqual('true', stack.data('volume')[resource_data.CREATING])

    def test_the_journal_is_stored_with_the_released_fields(self):
        self.die_in('neutron POST')
        stack = self.ends(self.start(net()), 'IN_PROGRESS')
        (entry,) = json.loads(stack.data('net')['heat_fixes_journal_1'])
        self.assertEqual(
            'kind parent slot match before unmark sent faults at id seen open',
            ' '.join(entry),
        )
