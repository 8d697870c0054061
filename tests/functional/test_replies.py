"""Garbled replies and outages."""

import time

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base
from tests.functional.base import ALWAYS, IMPATIENT

GIVING_UP = IMPATIENT | {
    'heat_fixes.assume_gone_when_down': 'load-balancer',
    'heat_fixes.unreadable_on_delete': 'fail',
}
VOLUME = {'volume': t.volume()}


class Unreadable(base.Scenario):
    def test_one_empty_200_for_a_volume_is_not_taken_as_gone(self):
        stack = self.create(VOLUME)
        self.fault('cinder GET .*/volumes/', proxy.EMPTY_200)
        self.deletes_cleanly(stack)
        self.assertEqual([], stack.events('Assumed'))

    def test_unreadable_replies_leak_no_server_port_or_group(self):
        group = t.resource('OS::Neutron::SecurityGroup')
        port = t.resource('OS::Neutron::Port', network='shared')
        stack = self.create({'server': t.server(), 'g': group, 'port': port})
        path = f'/security-groups/{stack["g"]}'
        self.fault('nova DELETE', proxy.page(404))
        self.fault('nova GET .*/servers/', proxy.EMPTY_200)
        self.fault('neutron DELETE .*/ports/', proxy.page(404))
        self.fault('neutron DELETE .*/security-groups/', proxy.EMPTY_200)
        self.deletes_cleanly(stack)
        self.assertIsNone(self.me.api.get('neutron', path))

    @base.slow
    @base.extra
    def test_detach_and_delete_are_sent_though_no_read_succeeds(self):
        self.use(IMPATIENT)
        stack = self.create(t.attached())
        volume = stack['volume']
        self.fault('(cinder|nova) GET', proxy.EMPTY_200, ALWAYS)
        self.deletes_cleanly(stack)
        self.assertEqual([202], self.me.detaches())
        self.assertTrue(
            stack.events(f'Assumed gone: OS::Cinder::Volume {volume}')
        )

    def test_an_object_that_is_assumed_gone_is_recorded(self):
        self.use(IMPATIENT)
        stack = self.create({'net': t.resource('OS::Neutron::Net')})
        record = f'Assumed gone: OS::Neutron::Net {stack["net"]}'
        self.fault('neutron', proxy.page(404), ALWAYS)
        self.deletes_cleanly(stack, leaving={'networks': 1})
        self.assertEqual(1, len(stack.events(record)))
        self.assertRegex(self.heat.log(), f'WARNING.*{record}')

    @base.extra
    def test_unreadable_on_delete_fail_assumes_nothing(self):
        self.use(GIVING_UP)
        stack = self.create(VOLUME)
        self.fault('cinder GET .*/volumes/', proxy.page(404), ALWAYS)
        self.fails(stack.delete(), 'Cinder', stack['volume'], 'HTTP 404')


class Outages(base.Scenario):
    def test_an_outage_that_lasts_fails_the_delete(self):
        self.use(IMPATIENT)
        stack = self.create(VOLUME)
        outage = self.fault('cinder', proxy.page(503), ALWAYS)
        self.fails(stack.delete(), 'Cinder', '503')
        outage.end()
        self.deletes_cleanly(stack)

    def test_a_query_is_answered_without_the_service(self):
        stack = self.create(VOLUME)
        self.fault('cinder', proxy.page(503), ALWAYS)
        shown = self.me.api.get(
            self.heat.url, f'{stack.path}/resources/volume'
        )
        self.assertEqual('CREATE_COMPLETE', shown['resource_status'])

    def test_a_read_that_cinder_never_answers_is_sent_again(self):
        self.use(IMPATIENT)
        self.fault('cinder GET .*/volumes/', proxy.SILENCE)
        self.deletes_cleanly(self.create(VOLUME))

    @base.slow
    def test_retries_show_their_reason_and_give_way_to_a_delete(self):
        self.fault('cinder POST', proxy.page(429), ALWAYS)
        stack = self.start(VOLUME)
        wait_for(
            lambda: stack.events('Waiting: A call to Cinder'),
            'an event',
            every=3,
        )
        self.completes(stack.delete(), seconds=90)
        self.assertEqual(1, len(stack.events('Waiting')))

    @base.extra
    def test_a_stack_survives_keystones_silence_and_lost_replies(self):
        self.use_own_heat({'heat_fixes.request_timeout': 10})
        user = {'handle': t.resource('OS::Heat::WaitConditionHandle')} | VOLUME

        def inject(*rule):
            return self.cloud.proxy.inject(self.heat.name, *rule)

        with self.subTest('never answers one request'):
            rule = inject('keystone POST', proxy.SILENCE)
            self.deletes_cleanly(self.create(user))
            self.assertTrue(rule.hits)
        with self.subTest('drops connections for 10 s'):
            ends = []

            def dropping(call):
                if not ends and call.path.endswith('/projects'):
                    ends.append(time.monotonic() + 10)
                return proxy.RESET if ends and call.at < ends[0] else None

            rule = inject('keystone', dropping, ALWAYS)
            self.deletes_cleanly(self.create(user))
            self.assertGreater(rule.hits, 1)
        with self.subTest('loses the reply to each create'):
            rules = [
                inject(f'keystone POST .*/{kind}', proxy.LOST_REPLY)
                for kind in ('projects', 'users')
            ]
            self.fault('keystone POST .*/trusts', proxy.LOST_REPLY)
            stack = self.create(user)
            self.assertEqual(1, len(self.me.trusts()))
            self.deletes_cleanly(stack)
            self.assertEqual([1, 1], [rule.hits for rule in rules])

            def project_has_gone():
                projects = self.cloud.admin.get('keystone', '/projects')
                return stack.id[:20] not in str(projects)

            # Heat removes it just after it reports DELETE_COMPLETE.
            wait_for(project_has_gone, 'no project of the stack', every=1)


class MagnumShaped(base.Scenario):
    """Pool members in provider templates inside a ResourceGroup."""

    def cluster(self):
        member = t.member({'get_param': 'pool'}, {'get_param': 'port'})
        node = t.template({'member': member}, ['pool', 'port'])
        nodes = t.group(2, 'node.yaml', pool=t.ref('pool'), port='8%index%')
        stack = self.create(
            t.balancer() | {'nodes': nodes}, files={'node.yaml': node}
        )
        self.members = f'/pools/{stack["pool"]}/members'
        return stack

    def test_pool_members_are_deleted_despite_unreadable_replies(self):
        stack = self.cluster()
        self.fault('octavia GET .*/members/', proxy.EMPTY_200)
        self.fault('octavia DELETE .*/members/', proxy.page(404))
        self.completes(stack.update(t.balancer()))
        self.assertEqual([], self.me.api.get('octavia', self.members))
        self.deletes_cleanly(stack)

    @base.extra
    def test_a_balancer_that_has_gone_already_needs_no_assumption(self):
        stack = self.cluster()
        path = f'/loadbalancers/{stack["balancer"]}'
        self.me.api.delete('octavia', f'{path}?cascade=true')
        wait_for(lambda: not self.me.api.get('octavia', path), 'the delete')
        self.deletes_cleanly(stack)
        self.assertEqual([], stack.events('Assumed'))

    def gives_up(self, stack):
        names = [r['physical_resource_id'] for r in stack.resources()]
        self.completes(stack.delete(self.me.log_in()))
        given_up = '\n'.join(stack.events('Assumed gone: OS::Octavia::'))
        self.assertEqual(4, sum(name in given_up for name in names))
        self.leaves({'balancers': 1, 'trusts': 1})

    @base.slow
    def test_a_listed_service_that_is_down_is_given_up_and_recorded(self):
        self.use(GIVING_UP)
        stack = self.cluster()
        self.fault('octavia', proxy.page(503), ALWAYS)
        self.gives_up(stack)

    @base.extra
    @base.alone
    def test_a_listed_service_that_has_left_the_catalog_is_given_up(self):
        self.use(GIVING_UP)
        stack, admin = self.cluster(), self.cloud.admin
        (service,) = admin.get('keystone', '/services?type=load-balancer')

        def enable(enabled):
            change = {'service': {'enabled': enabled}}
            admin.send(
                'PATCH', 'keystone', f'/services/{service["id"]}', change
            )

        enable(False)
        self.addCleanup(enable, True)
        self.gives_up(stack)
