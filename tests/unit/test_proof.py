"""Only what is proved to be a lost request's is ever deleted as its twin."""

import json
import re

from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, wire

BOOT = 'nova POST .*/servers$'
FAULT = proxy.own_error(500, 'it is out of order')
SERVER = {'server': t.server(networks=[{'network': 'shared'}])}


class GeneratedNames(case.StackCase):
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

    def test_the_owners_exact_copy_of_minutes_later(self):
        self.clock.sleep(120)
        self.is_kept(self.boot())

    def test_a_colleagues(self):
        self.is_kept(self.boot(self.me.add_user('colleague')))

    def test_one_of_another_image(self):
        self.is_kept(self.boot(imageRef='other'))

    def test_one_of_another_flavor(self):
        other = self.cloud.nova.add('flavor', name='other')
        self.is_kept(self.boot(flavorRef=other['id']))

    def test_one_on_other_networks(self):
        self.is_kept(self.boot(networks='none'))

    def test_two_where_only_one_can_be_the_requests(self):
        self.boot(), self.boot()
        self.completes(self.stack.delete())
        self.assertEqual(2, self.holdings()['servers'])

    def test_the_request_itself_is_deleted_if_it_arrives(self):
        self.boot()
        self.deletes_cleanly(self.stack)


class AfterAFailedCreate(case.StackCase):
    def test_a_key_pair_and_a_rule_that_the_user_then_makes(self):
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

    def test_a_volume_that_another_stack_takes_over(self):
        stack, external = self.lost_volume()
        self.create({'found': external})
        self.completes(stack.delete())
        self.assertEqual(1, self.holdings()['volumes'])

    def test_one_that_the_same_update_takes_over(self):
        stack, external = self.lost_volume()
        self.completes(stack.update({'found': external}))
        self.assertEqual(1, self.holdings()['volumes'])

    def test_one_that_no_one_takes_is_deleted(self):
        self.deletes_cleanly(self.lost_volume()[0])


class Searches(case.StackCase):
    def test_any_server_name_is_sought_by_plain_text(self):
        for name in ('прод-1-сервер-базы-данных-резерв', '数据库', 'a.*(b'):
            self.fault(BOOT, proxy.page(504).after_acting())
            stack = self.create({'server': t.server(name=name)})
            self.assertEqual([], audit.problems(self.me, stack))
            self.deletes_cleanly(stack)
        for call in self.me.calls('nova GET .*/servers/detail'):
            self.assertRegex(call.path, r'/detail(\?name=[\w-]+)?$')

    def test_the_journal_fits_its_column(self):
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


class Markers(case.StackCase):
    def test_a_floating_ip_keeps_its_qos_policy(self):
        address = t.resource(
            'OS::Neutron::FloatingIP',
            floating_network='public',
            value_specs={'qos_policy_id': 'slow'},
        )
        self.create({'address': address})
        (change,) = self.me.calls('neutron PUT')
        self.assertEqual(
            {'description': '', 'qos_policy_id': 'slow'},
            json.loads(change.body)['floatingip'],
        )

    def test_a_balancer_that_its_removal_breaks_is_no_success(self):
        def break_it():
            (balancer,) = self.cloud.octavia.find('loadbalancer')
            balancer['provisioning_status'] = 'ERROR'

        self.configure(None, action_retry_limit=0)
        self.fault('octavia PUT', wire.Then(function=break_it))
        balancer = t.only(t.balancer(), 'balancer')
        balancer['balancer']['properties']['name'] = 'named'
        self.deletes_cleanly(self.fails(self.start(balancer), 'ERROR'))
