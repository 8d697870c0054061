"""No wait is silent, and a DELETE that had no effect is sent again."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.cases import never_create

DELETE_SERVER = 'nova DELETE /v2.1/servers/'


class EventsOfLongWaits(case.StackCase):
    def waits(self, stack, seconds):
        self.clock.sleep(seconds)
        return stack.events('Waiting')

    def test_a_server_that_stays_in_build_is_named_once_with_its_state(self):
        self.cloud.nova.boots_end_in = 'BUILD'
        stack = self.start({'server': t.server()}, timeout_mins=3)
        self.assertEqual([], self.waits(stack, 28))
        wait = f'for server {stack["server"]}, which is BUILD'
        self.assertEqual([f'Waiting: {wait}'], self.waits(stack, 10))
        self.fails(stack, f'out while waiting: {wait}')
        self.assertEqual(1, len(stack.events('Waiting')))

    def test_a_change_of_state_gets_one_more_event(self):
        self.cloud.nova.boots_end_in = 'BUILD'
        stack = self.start({'server': t.server()})
        self.clock.sleep(40)
        (server,) = self.cloud.nova.find('server')
        server['OS-EXT-STS:task_state'] = 'spawning'
        first, second = sorted(self.waits(stack, 200))
        self.assertEqual(f'{first} (spawning)', second)

    def test_a_type_that_the_plugin_leaves_alone_names_its_object(self):
        never_create(self)
        stack = self.start({'pause': t.pause()})
        (event,) = self.waits(stack, 100)
        self.assertIn(f'OS::Heat::TestResource {stack["pause"]}', event)

    def test_a_timeout_names_the_wait_inside_a_nested_stack(self):
        self.cloud.nova.boots_end_in = 'BUILD'
        group = t.group(1, 'OS::Nova::Server', **t.server()['properties'])
        stack = self.start({'group': group}, timeout_mins=2)
        (event,) = self.waits(stack, 60)
        self.assertIn(f'for nested stack {stack["group"]}', event)
        self.fails(stack, f'server {stack["0"]}, which is BUILD')

    def test_a_wait_that_its_type_explains_gets_no_second_event(self):
        stack = self.create({'volume': t.volume()})
        self.cloud.cinder.states[stack['volume']].status = 'backing-up'
        (event,) = self.waits(stack.delete(), 200)
        self.assertIn('since the volume is backing-up', event)

    def test_a_refused_delete_names_its_blocker_while_heat_tries_again(self):
        stack = self.create(t.network())
        port = self.me.api.post(
            'neutron', '/ports', port={'network_id': stack['net']}
        )
        subnet = stack['subnet']
        (event,) = self.waits(stack.delete(), 45)
        self.assertIn(subnet, event)
        self.assertIn(port['id'], event)
        self.fails(stack)
        self.assertEqual([event], stack.events('Waiting'))

    def test_a_delete_that_fails_at_once_reports_no_wait(self):
        stack = self.create(t.network())
        self.fault('neutron DELETE', proxy.own_error(403, 'Forbidden'))
        self.assertEqual([], self.fails(stack.delete()).events('Waiting'))

    def test_an_outage_is_reported_before_the_handler_has_begun(self):
        server = t.server(depends_on=['volume'])
        stack = self.start({'volume': t.volume(), 'server': server})
        self.outage('glance', proxy.page(503), 100)
        self.assertEqual(
            ['Waiting: Glance (image) is down'], self.waits(stack, 45)
        )
        self.completes(stack)

    def test_a_slow_reply_to_a_delete_is_reported(self):
        stack = self.create({'net': t.resource('OS::Neutron::Net')})
        self.fault('neutron DELETE', proxy.slow(60))
        (event,) = self.waits(stack.delete(), 35)
        self.assertIn('to answer DELETE', event)


class EventsOfLongWaitsInALegacyStack(EventsOfLongWaits):
    convergence = False
    test_a_timeout_names_the_wait_inside_a_nested_stack = None


class DeletesThatAreAcceptedAndLost(case.StackCase):
    def test_a_servers_delete_is_sent_again_after_an_event(self):
        stack = self.create({'server': t.server()})
        server = stack['server']
        self.fault(DELETE_SERVER, proxy.IGNORED, 2)
        self.deletes_cleanly(stack)
        self.assertEqual(3, len(self.me.calls(DELETE_SERVER)))
        self.assertEqual(
            [f'Waiting: for server {server}, which is ACTIVE'],
            stack.events('Waiting'),
        )

    def test_the_handler_does_not_run_again_to_make_a_second_image(self):
        stack = self.create({'server': t.server(deletion_policy='Snapshot')})
        self.fault(DELETE_SERVER, proxy.IGNORED)
        self.deletes_cleanly(stack)
        self.assertEqual(1, len(self.me.calls('nova POST .*/action')))

    def test_the_delete_of_an_octavia_object_is_sent_again(self):
        stack = self.create(t.balancer())
        self.fault('octavia DELETE .*/pools/', proxy.IGNORED)
        self.deletes_cleanly(stack)

    def test_a_server_that_stays_deleting_is_asked_for_only_after_minutes(
        self,
    ):
        stack = self.create({'server': t.server()})
        (server,) = self.cloud.nova.find('server')
        server['OS-EXT-STS:task_state'] = 'deleting'
        self.fault(DELETE_SERVER, proxy.IGNORED)
        stack.delete()
        self.clock.sleep(110)
        self.assertEqual(1, len(self.me.calls(DELETE_SERVER)))
        self.completes(stack)
        self.leaves()

    def test_a_delete_that_is_under_way_is_not_sent_again(self):
        stack = self.create(t.only(t.balancer(), 'balancer'))
        (balancer,) = self.cloud.octavia.find('loadbalancer')
        balancer['provisioning_status'] = 'PENDING_DELETE'
        self.fault('octavia DELETE', proxy.IGNORED, case.ALWAYS)
        self.assertEqual('DELETE_IN_PROGRESS', stack.delete().wait(200))
        self.assertEqual(1, len(self.me.calls('octavia DELETE')))

    def test_a_refusal_of_the_second_request_does_not_fail_the_delete(self):
        stack = self.create({'server': t.server()})
        self.fault(DELETE_SERVER, proxy.IGNORED)
        self.fault(DELETE_SERVER, proxy.own_error(403, 'Not now'))
        self.deletes_cleanly(stack)
