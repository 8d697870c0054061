"""A create's marker is removed, and nothing else of the object changes."""

import json

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, followed, wire


class MarkersLeftToAFollowUp(followed.FollowedCase):
    def marked_network(self):
        error = proxy.own_error(500, 'Unexpected API Error')
        outage = self.fault('neutron PUT', error, case.ALWAYS)
        net = t.resource('OS::Neutron::Net', name='blue')
        stack = self.create({'net': net})
        outage.end()
        network = self.cloud.neutron.objects['network'][stack['net']]
        self.assertIn('heat', network['description'])
        return network

    def test_a_marker_that_could_not_be_removed_is_removed_later(self):
        network = self.marked_network()
        self.follow_up()
        self.assertEqual('', network['description'])

    def test_a_description_that_the_user_has_written_since_is_kept(self):
        network = self.marked_network()
        network['description'] = 'mine'
        self.follow_up()
        self.assertEqual('mine', network['description'])


class SideEffectsOfRemovingAMarker(case.StackCase):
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

    def test_a_balancer_that_the_removal_breaks_fails_the_create(self):
        def break_it():
            (balancer,) = self.cloud.octavia.find('loadbalancer')
            balancer['provisioning_status'] = 'ERROR'

        self.configure(None, action_retry_limit=0)
        self.fault('octavia PUT', wire.Then(function=break_it))
        balancer = t.only(t.balancer(), 'balancer')
        balancer['balancer']['properties']['name'] = 'named'
        self.deletes_cleanly(self.fails(self.start(balancer), 'ERROR'))
