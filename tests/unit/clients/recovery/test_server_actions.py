"""A lost change to a server is resent only if it did not take effect."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case

ACTION, ATTACH = 'nova POST .*/action', 'nova POST .*/os-interface'
# Nova chooses the network, so the plugin cannot make the port first.
ON_ANY_NETWORK = t.server(networks=[])


class LostChangesToAServer(case.StackCase):
    def setUp(self):
        super().setUp()
        self.stack = self.create({'server': t.server()})
        self.server_id = self.stack['server']

    def update(self, server):
        return self.stack.update({'server': server})

    def image(self, name):
        sizes = {'min_ram': 0, 'min_disk': 0}
        made = self.cloud.glance.add(
            'image', name=name, status='active', **sizes
        )
        return made['id']

    def ports(self):
        return self.cloud.neutron.find('port', device_id=self.server_id)

    def test_a_new_port_that_may_be_the_users_is_named_and_not_taken(self):
        self.fault(ATTACH, proxy.LOST_REPLY)
        self.fails(self.update(ON_ANY_NETWORK), 'has a new port')
        (port,) = self.ports()
        self.assertIn(port['id'], self.stack.reason)

    def test_a_network_is_added_once_after_a_reset(self):
        self.fault(ATTACH, proxy.RESET)
        self.completes(self.update(ON_ANY_NETWORK))
        self.assertEqual(1, len(self.ports()))

    def test_a_rebuild_is_not_resent_after_a_gateways_error(self):
        self.fault(ACTION, proxy.late_after_504(200))
        self.fails(self.update(t.server(image=self.image('new'))), 'nothing')
        self.clock.sleep(300)
        self.assertEqual([self.server_id], self.cloud.nova.rebuilt)

    def test_an_earlier_rebuild_is_not_taken_for_the_lost_one(self):
        self.completes(self.update(t.server(image=self.image('first'))))
        self.fault(ACTION, proxy.RESET)
        second = self.image('second')
        self.completes(self.update(t.server(image=second)))
        self.assertEqual(second, self.me.server(self.server_id)['image']['id'])

    def test_a_reset_rebuild_is_resent_if_policy_hides_the_actions(self):
        hidden = proxy.own_error(403, 'Policy does not allow that.')
        self.fault('nova GET .*/os-instance-actions', hidden, case.ALWAYS)
        self.fault(ACTION, proxy.RESET)
        self.completes(self.update(t.server(image=self.image('new'))))
        self.assertEqual([self.server_id], self.cloud.nova.rebuilt)

    def test_a_list_of_actions_that_stays_down_holds_up_no_change(self):
        down = proxy.page(503)
        self.fault('nova GET .*/os-instance-actions', down, case.ALWAYS)
        began = self.clock.now
        self.completes(self.update(t.server(image=self.image('new'))))
        self.assertEqual([self.server_id], self.cloud.nova.rebuilt)
        self.assertLess(self.clock.now - began, 120)
