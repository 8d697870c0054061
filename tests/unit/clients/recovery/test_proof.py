"""Only an object that is proved to be a lost request's is taken or deleted."""

import json
import re

from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, wire

BOOT = 'nova POST .*/servers$'
SERVER = {'server': t.server(networks=[{'network': 'shared'}])}
FAULT = proxy.own_error(500, 'it is out of order')


class ObjectsKnownOnlyByANaturalKey(case.StackCase):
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

    def test_a_rule_that_existed_before_the_create_is_not_taken(self):
        resources, add = self.rule()
        theirs = add()
        self.fault('neutron POST', proxy.RESET)
        self.completes(self.fails(self.start(resources), 'exists').delete())
        self.assertTrue(
            self.cloud.neutron.find('security_group_rule', **theirs)
        )

    def test_a_rule_made_long_after_the_lost_create_is_not_deleted(self):
        resources, add = self.rule()
        self.fault('neutron POST', self.engine.die)
        stack = self.ends(self.start(resources), 'IN_PROGRESS')
        (theirs,) = self.cloud.neutron.find('security_group_rule', **add())
        theirs['created_at'] = '2999-01-01T00:00:00Z'
        self.completes(stack.delete())
        self.assertIn(theirs, self.cloud.neutron.find('security_group_rule'))

    def test_if_the_first_search_fails_nothing_is_taken_or_resent(self):
        resources, _ = self.rule()
        self.fault('neutron GET .*-rules', proxy.refusal(403))
        self.fault('neutron POST', proxy.page(504).after_acting())
        self.fails(self.start(resources), 'may exist')
        self.assertEqual(1, len(self.me.calls('neutron POST')))

    def test_a_server_group_just_made_by_another_stack_is_not_taken(self):
        group = {'g': t.resource('OS::Nova::ServerGroup', name='same')}
        self.fault('nova POST', proxy.RESET)
        stacks = self.start(group), self.start(group)
        self.assertEqual(2, len({self.completes(s)['g'] for s in stacks}))

    def test_a_key_pair_just_made_by_another_stack_is_not_taken(self):
        key = t.only(t.cluster(), 'key')
        self.fault('nova POST', proxy.RESET)
        stacks = self.start(key), self.start(key)
        self.completes(stacks[1])
        self.completes(self.fails(stacks[0], 'exists').delete())
        self.assertEqual(1, self.holdings()['keypairs'])


class ServersWithTheGeneratedNameAfterAReset(case.StackCase):
    """One request for the server was reset, and never arrived."""

    def setUp(self):
        super().setUp()
        self.fault(BOOT, proxy.RESET)
        self.stack = self.create(SERVER)
        self.request = json.loads(self.me.calls(BOOT)[0].body)['server']

    def boot(self, api=None, **changes):
        server = self.request | changes
        return (api or self.me.api).post('nova', '/servers', server=server)[
            'id'
        ]

    def is_kept(self, server_id):
        self.clock.sleep(5)
        resources = {'server': SERVER['server'] | {'metadata': {'a': 'b'}}}
        self.completes(self.stack.update(resources))
        self.completes(self.stack.delete())
        self.assertTrue(self.me.server(server_id))
        (event,) = self.stack.events('Possibly left')
        self.assertIn(server_id, event)

    def test_the_owners_exact_copy_made_minutes_later_is_kept(self):
        self.clock.sleep(120)
        self.is_kept(self.boot())

    def test_a_server_that_a_colleague_has_made_is_kept(self):
        self.is_kept(self.boot(self.me.add_user('colleague')))

    def test_a_server_of_another_image_is_kept(self):
        self.is_kept(self.boot(imageRef='other'))

    def test_a_server_of_another_flavor_is_kept(self):
        other = self.cloud.nova.add('flavor', name='other')
        self.is_kept(self.boot(flavorRef=other['id']))

    def test_a_server_on_other_networks_is_kept(self):
        self.is_kept(self.boot(networks='none'))

    def test_two_servers_are_both_kept_if_only_one_request_was_lost(self):
        self.boot(), self.boot()
        self.completes(self.stack.delete())
        self.assertEqual(2, self.holdings()['servers'])

    def test_the_lost_requests_own_server_is_deleted_if_it_arrives(self):
        self.boot()
        self.deletes_cleanly(self.stack)


class DeleteAfterAFailedCreate(case.StackCase):
    def test_a_key_pair_and_a_rule_that_the_user_then_made_are_kept(self):
        api = self.me.api
        group = api.post('neutron', '/security-groups', security_group={})
        resources = t.only(t.cluster('k'), 'key')
        resources['rule'] = t.resource(
            'OS::Neutron::SecurityGroupRule', security_group=group['id']
        )
        self.fault('(nova|neutron) POST', FAULT, case.ALWAYS)
        stack = self.fails(self.start(resources))
        for call in {
            c.path: c for c in self.me.calls('(nova|neutron) POST')
        }.values():
            path = re.sub(r'^/v2\.\d', '', call.path)
            api.post(call.service, path, **json.loads(call.body))
        held = self.holdings()
        self.completes(stack.delete())
        del held['trusts'], held['projects']
        self.leaves(held)
        self.assertEqual(2, len(stack.events('Possibly left')))

    def lost_volume(self):
        self.fault('cinder POST', proxy.LOST_REPLY)
        search = self.fault('cinder GET .*detail', proxy.refusal(403), 9)
        stack = self.fails(self.start({'volume': t.volume()}), 'may exist')
        search.times = 0
        self.clock.sleep(5)
        (volume,) = self.cloud.cinder.find('volume')
        return stack, {
            'type': 'OS::Cinder::Volume',
            'external_id': volume['id'],
        }

    def test_a_lost_volume_that_another_stack_takes_over_is_kept(self):
        stack, external = self.lost_volume()
        self.create({'found': external})
        self.completes(stack.delete())
        self.assertEqual(1, self.holdings()['volumes'])

    def test_a_lost_volume_that_the_same_update_takes_over_is_kept(self):
        stack, external = self.lost_volume()
        self.completes(stack.update({'found': external}))
        self.assertEqual(1, self.holdings()['volumes'])

    def test_a_lost_volume_that_no_one_takes_over_is_deleted(self):
        self.deletes_cleanly(self.lost_volume()[0])


class SearchesWithUnusualRequests(case.StackCase):
    def test_any_server_name_is_searched_for_by_plain_text_only(self):
        for name in ('прод-1-сервер-базы-данных-резерв', '数据库', 'a.*(b'):
            self.fault(BOOT, proxy.page(504).after_acting())
            stack = self.create({'server': t.server(name=name)})
            self.assertEqual([], audit.problems(self.me, stack))
            self.deletes_cleanly(stack)
        for call in self.me.calls('nova GET .*/servers/detail'):
            self.assertRegex(call.path, r'/detail(\?name=[\w-]+)?$')

    def test_large_metadata_does_not_make_the_journal_large(self):
        metadata = {f'key{n}': '数' * 250 for n in range(45)}
        sizes = []

        def measure():
            sizes.append(len(stack.data('volume')['heat_fixes_journal_1']))

        self.fault('cinder POST', proxy.RESET)
        self.fault('cinder POST', wire.Then(function=measure))
        stack = self.start({'volume': t.volume(metadata=metadata)})
        self.completes(stack)
        self.assertLess(sizes[0], 2000)
        self.assertEqual(metadata, self.me.volume(stack['volume'])['metadata'])
