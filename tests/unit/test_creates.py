"""Every create happens exactly once: the variations, on the fake."""

import json

from heat_fixes import resource_data
from heat_fixes.clients import nova
from heat_fixes.kinds import markers, neutron, octavia
from tests import lost_creates
from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, wire

CREATES = lost_creates.CREATES


def net(**properties):
    return {'net': t.resource('OS::Neutron::Net', **properties)}


class LostCreates(lost_creates.LostCreates, case.StackCase):
    def use_nova(self, version):
        self.patchobject(
            nova.NovaClientPlugin, 'max_microversion', new=version
        )

    def test_late_copies_of_every_named_type(self):
        self.fault(
            CREATES, lost_creates.first_of_each(proxy.late(8)), case.ALWAYS
        )
        resources = t.named()
        del resources['spread']  # which has only a natural key
        self.is_wholly_deleted(self.create(resources))

    def test_a_twin_that_lands_during_the_create_goes_with_it(self):
        self.fault('nova POST', proxy.late(5.5))
        stack = self.create({'server': t.server(name='same')})
        self.assertEqual(2, len(self.me.calls('nova POST')))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_a_healthy_create_leaves_no_record_and_searches_for_nothing(self):
        stack = self.create(t.network() | {'server': t.server()})
        for name in ('net', 'subnet', 'server'):
            self.assertNotIn('heat_fixes', str(stack.data(name)))
        self.assertEqual([], self.me.calls(r'\w+ (PUT|GET .*name=s\w{8}-)'))

    def test_a_refusal_leaves_nothing_to_look_for(self):
        self.fault('neutron POST', proxy.refusal(400))
        stack = self.fails(self.start(net(name='n')))
        self.deletes_cleanly(stack)
        self.assertEqual([], self.me.calls('neutron GET /v2.0/networks'))

    def test_a_permanent_500_fails_within_a_minute_or_so(self):
        self.fault('neutron POST', proxy.own_error(500, 'no'), case.ALWAYS)
        began = self.clock.now
        self.deletes_cleanly(self.fails(self.start(net()), 'HTTP 500'))
        self.assertLess(self.clock.now - began, 80)

    def test_a_marker_that_policy_refuses_is_left_out(self):
        self.fault('nova POST', proxy.own_error(400, 'no description here'))
        stack = self.create({'server': t.server(name='same')})
        self.assertNotIn(b'heat_fixes', self.me.calls('nova POST')[-1].body)
        self.deletes_cleanly(stack)

    def test_without_its_marker_only_a_reset_is_followed_by_a_resend(self):
        server = {'server': t.server(name='same')}
        self.fault('nova POST', proxy.own_error(400, 'no description here'))
        self.me.inject('nova POST', proxy.page(504).after_acting())
        self.fails(self.start(server), 'may exist')
        self.assertEqual(1, self.holdings()['servers'])
        self.fault('nova POST', proxy.own_error(400, 'no description here'))
        self.me.inject('nova POST', proxy.RESET)
        self.assertTrue(self.create(server).events('a duplicate may exist'))

    def test_a_marker_that_will_not_come_off_fails_nothing(self):
        self.fault('neutron PUT', proxy.refusal(403))
        stack = self.create(net(name='n'))
        self.assertEqual(1, len(stack.events('take the marker off')))
        self.completes(stack.update(net(name='m')))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_a_404_about_something_else_does_not_leave_the_marker(self):
        self.fault('neutron PUT', proxy.own_error(404, 'not reachable'))
        stack = self.create(net(name='n'))
        self.assertEqual(2, len(self.me.calls('neutron PUT')))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_a_failed_create_takes_its_marker_off(self):
        self.fault('neutron PUT .*/tags', proxy.refusal(403))
        stack = self.fails(self.start(net(name='n', tags=['a'])))
        self.assertEqual([], audit.problems(self.me, stack))


class NaturalKeys(case.StackCase):
    def rule(self):
        group = self.me.api.post(
            'neutron', '/security-groups', security_group={'name': 'g'}
        )
        fields = {
            'security_group_id': group['id'],
            'direction': 'ingress',
            'protocol': 'tcp',
        }
        rule = t.resource(
            'OS::Neutron::SecurityGroupRule', security_group=group['id']
        )
        return {'rule': rule}, lambda: self.me.api.post(
            'neutron', '/security-group-rules', security_group_rule=fields
        )

    def test_one_that_was_there_before_is_not_taken(self):
        resources, add = self.rule()
        theirs = add()
        self.fault('neutron POST', proxy.RESET)
        self.completes(self.fails(self.start(resources), 'exists').delete())
        self.assertTrue(
            self.cloud.neutron.find('security_group_rule', **theirs)
        )

    def test_one_that_is_made_long_after_is_not_deleted(self):
        resources, add = self.rule()
        self.fault('neutron POST', self.engine.die)
        stack = self.ends(self.start(resources), 'IN_PROGRESS')
        (theirs,) = self.cloud.neutron.find('security_group_rule', **add())
        theirs['created_at'] = '2999-01-01T00:00:00Z'
        self.completes(stack.delete())
        self.assertIn(theirs, self.cloud.neutron.find('security_group_rule'))

    def test_if_the_first_look_fails_nothing_is_taken_or_resent(self):
        resources, _ = self.rule()
        self.fault('neutron GET .*-rules', proxy.refusal(403))
        self.fault('neutron POST', proxy.page(504).after_acting())
        self.fails(self.start(resources), 'may exist')
        self.assertEqual(1, len(self.me.calls('neutron POST')))

    def test_a_group_that_another_stack_has_just_made_is_not_taken(self):
        group = {'g': t.resource('OS::Nova::ServerGroup', name='same')}
        self.fault('nova POST', proxy.RESET)
        stacks = self.start(group), self.start(group)
        self.assertEqual(2, len({self.completes(s)['g'] for s in stacks}))

    def test_a_key_pair_that_another_stack_has_just_made_is_not_taken(self):
        key = t.only(t.cluster(), 'key')
        self.fault('nova POST', proxy.RESET)
        stacks = self.start(key), self.start(key)
        self.completes(stacks[1])
        self.completes(self.fails(stacks[0], 'exists').delete())
        self.assertEqual(1, self.holdings()['keypairs'])

    def test_spellings(self):
        for key, ours, theirs, same in (
            ('protocol', 'icmpv6', 'ipv6-icmp', True),
            ('protocol', 'tcp', 'udp', False),
            ('remote_ip_prefix', '10.0.0.1', '10.0.0.1/32', True),
            ('remote_ip_prefix', None, '10.0.0.1/32', False),
            ('port_range_min', '22', 22, True),
            ('name', 'a', 'A', False),
        ):
            self.assertEqual(same, markers.matches({key: theirs}, {key: ours}))

    def test_a_description_keeps_within_its_limit(self):
        for kind in (neutron.NETWORK, octavia.POOL):
            fields = {'name': 'n', 'description': 'x' * 255}
            marker = markers.identify(kind, fields, 'token', '', '').marker
            self.assertEqual(255, len(marker['description']))
            self.assertTrue(marker['description'].endswith('token'))


class Deaths(case.StackCase):
    def die_in(self, pattern):
        self.fault(pattern, wire.Then(function=self.engine.die))

    def test_a_delete_after_a_death_in_each_request(self):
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

    def test_what_has_only_a_natural_key_is_reported_and_kept(self):
        resources = t.named() | t.only(t.cluster(), 'key')
        for name, path in (('key', 'keypairs'), ('spread', 'server-groups')):
            self.die_in(f'nova POST .*{path}')
            stack = self.start(t.only(resources, name))
            self.completes(self.ends(stack, 'IN_PROGRESS').delete())
            self.assertEqual(1, len(stack.events('Possibly left')))
        self.leaves({'keypairs': 1, 'server_groups': 1})

    def test_an_empty_server_group_with_a_generated_name(self):
        self.die_in('nova POST')
        stack = self.start(t.only(t.cluster(), 'spread'))
        self.ends(stack, 'IN_PROGRESS')
        self.clock.sleep(300)
        self.deletes_cleanly(stack)

    def test_keystones_project_and_user(self):
        handle = {'h': t.resource('OS::Heat::WaitConditionHandle')}
        self.die_in('keystone POST /v3/users')
        self.deletes_cleanly(self.ends(self.start(handle), 'IN_PROGRESS'))

    def test_a_trust_that_arrives_late(self):
        self.fault('keystone POST .*/trusts', proxy.late(40))
        stack = self.create(net())
        self.clock.sleep(40)
        self.assertEqual(2, self.holdings()['trusts'])
        self.deletes_cleanly(stack)

    def test_an_update_that_completes_the_resource_takes_the_marker_off(self):
        self.die_in('neutron GET /v2.0/networks/')
        stack = self.ends(self.start(net(name='n')), 'IN_PROGRESS')
        self.completes(stack.update(net(name='n')))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_creates_that_1_0_0_left_pending(self):
        for name, made in (('server', t.server()), ('volume', t.volume())):
            self.die_in(rf'\w+ POST .*/{name}s$')
            stack = self.ends(self.start({name: made}), 'IN_PROGRESS')
            self.assertEqual('true', stack.data(name)[resource_data.CREATING])
            stack.forget(name, resource_data.JOURNAL)
            self.deletes_cleanly(stack)

    def test_the_stored_format(self):
        self.die_in('neutron POST')
        stack = self.ends(self.start(net()), 'IN_PROGRESS')
        (entry,) = json.loads(stack.data('net')['heat_fixes_journal_1'])
        self.assertEqual(
            'kind parent slot match before unmark sent faults at id seen open',
            ' '.join(entry),
        )
