"""Updates in place, where a reply is lost or stock Heat takes too much."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.functional import base


class InPlace(base.Scenario):
    def test_a_lost_resize_and_a_lost_interface_each_happen_once(self):
        flavor = {'name': self.me.name, 'vcpus': 1, 'ram': 32, 'disk': 1}
        self.cloud.admin.post('nova', '/flavors', flavor=flavor)
        stack = self.create({'server': t.server()})
        port = t.resource('OS::Neutron::Port', network='shared')
        self.fault('nova POST .*/os-interface', proxy.LOST_REPLY)
        self.fault('nova POST .*/action', proxy.LOST_REPLY, times=2)
        wanted = t.server(
            flavor=self.me.name, networks=[{'port': t.ref('port')}]
        )
        self.completes(stack.update({'server': wanted, 'port': port}))
        shown = self.me.server(stack['server'])
        self.assertEqual(self.me.name, shown['flavor']['original_name'])
        plugged = self.me.api.get('neutron', f'/ports/{stack["port"]}')
        self.assertEqual(stack['server'], plugged['device_id'])
        self.deletes_cleanly(stack)

    def test_a_change_of_a_groups_rules_leaves_its_rule_resource(self):
        def resources(protocol):
            return {
                'group': t.resource(
                    'OS::Neutron::SecurityGroup',
                    rules=[{'protocol': protocol}],
                ),
                'rule': t.resource(
                    'OS::Neutron::SecurityGroupRule',
                    security_group=t.ref('group'),
                    protocol='tcp',
                ),
            }

        stack = self.create(resources('udp'))
        self.completes(stack.update(resources('icmp')))
        group = self.me.api.get(
            'neutron', f'/security-groups/{stack["group"]}'
        )
        self.assertEqual(
            {'icmp', 'tcp', None},
            {rule['protocol'] for rule in group['security_group_rules']},
        )
        self.deletes_cleanly(stack)
