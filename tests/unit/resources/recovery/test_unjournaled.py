"""A delete finds the object of a create that has no ID and no journal."""

from heat_fixes import features, resource_data
from tests import lost_creates
from tests.cloud import templates as t
from tests.fake import followed, wire
from tests.lost_creates import THREE

CREATES = lost_creates.CREATES


class DeleteAfterStockHeatDiedInACreate(followed.FollowedCase):
    def killed(self, definition):
        """Leave the stack as an engine without the plugin would."""
        self.plugin.reload(enabled_features='core')  # which writes no journal
        self.fault(CREATES, wire.Then(function=self.engine.die))
        stack = self.ends(self.start({'it': definition}), 'IN_PROGRESS')
        self.restart(enabled_features=features.NAMES)
        self.assertFalse(
            {resource_data.JOURNAL, resource_data.CREATING}
            & stack.data('it').keys()
        )
        self.clock.sleep(3600)
        self.me.api = stack.api = self.me.log_in()
        return stack

    def is_recorded(self, stack, service, kind):
        self.completes(stack.delete())
        (kept,) = service.find(kind, project_id=self.me.id)
        self.assertEqual(
            [kept['id']], [x['physical_id'] for x in self.leftovers()]
        )

    def test_a_volume_with_its_generated_name_is_deleted(self):
        self.deletes_cleanly(self.killed(t.volume()))

    def test_a_server_with_its_generated_name_is_deleted(self):
        self.deletes_cleanly(self.killed(t.server()))

    def test_a_network_with_its_generated_name_is_deleted(self):
        self.deletes_cleanly(self.killed(t.resource('OS::Neutron::Net')))

    def test_a_volume_named_by_the_template_is_only_recorded(self):
        stack = self.killed(t.volume(name='data'))
        self.is_recorded(stack, self.cloud.cinder, 'volume')

    def test_a_floating_ip_is_only_recorded(self):
        stack = self.killed(THREE['address'])
        self.is_recorded(stack, self.cloud.neutron, 'floatingip')

    def test_a_volume_that_its_owner_has_used_since_is_only_recorded(self):
        stack = self.killed(t.volume())
        (volume,), server = (
            self.cloud.cinder.objects['volume'],
            self.me.new_server(),
        )
        self.me.attach(server, volume)
        self.me.detach(server, volume)
        self.is_recorded(stack, self.cloud.cinder, 'volume')

    def test_a_volume_made_by_hand_under_the_same_name_is_only_recorded(self):
        stack = self.killed(t.volume())
        (volume,) = self.cloud.cinder.find('volume')
        self.cloud.cinder.remove('volume', volume)
        self.me.new_volume(name=volume['name'])
        self.is_recorded(stack, self.cloud.cinder, 'volume')

    def test_a_volume_that_took_minutes_to_fill_is_deleted(self):
        stack = self.killed(t.volume(image='tiny'))
        (volume,) = self.cloud.cinder.find('volume')
        volume['volume_image_metadata'] = {'image_name': 'tiny'}
        volume['updated_at'] = self.cloud.cinder.now(seconds_ago=3000)
        self.deletes_cleanly(stack)

    def test_a_create_that_the_plugin_never_sent_is_not_searched_for(self):
        value = t.value('nowhere')
        address = t.resource(
            'OS::Neutron::FloatingIP',
            floating_network={'get_attr': ['v', 'value']},
        )
        stack = self.fails(self.start({'v': value, 'address': address}))
        self.cloud.neutron.add('floatingip', self.me.id, port_id=None)
        self.deletes_cleanly(stack, {'floatingips': 1})
        self.assertEqual([], self.leftovers())

    def test_a_volume_of_another_size_is_only_recorded(self):
        stack = self.killed(t.volume())
        self.cloud.cinder.find('volume')[0]['size'] = 9
        self.is_recorded(stack, self.cloud.cinder, 'volume')
