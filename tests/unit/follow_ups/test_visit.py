"""An object that a delete has assumed gone is deleted later."""

from heat_fixes.follow_ups import record
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import followed

SERVER = {'server': t.server()}
POOL = t.resource('OS::Neutron::SubnetPool', prefixes=['10.1.0.0/16'])


class ObjectsThatWereAssumedGone(followed.FollowedCase):
    def test_a_volume_is_named_in_the_reason_and_deleted_later(self):
        stack = self.assumed_gone()
        self.assertEqual({'volumes': 1, 'trusts': 1}, self.holdings())
        self.assertIn('1 object may remain', stack.reason)
        self.assertIn(self.ids['volume'], stack.reason)
        self.assertIn('Heat will try to delete it', stack.reason)
        self.all_goes()
        (row,) = self.leftovers(closed_too=True)
        self.assertEqual('closed', row['state'])
        self.assertTrue(stack.events('Followed up'))

    def test_a_server_is_deleted_later_even_after_an_engines_restart(self):
        self.assumed_gone(SERVER, 'nova')
        self.engine.die()
        self.all_goes()

    def test_a_volume_is_deleted_later_if_only_its_url_was_unreadable(self):
        self.assumed_gone(pattern='cinder .*/volumes')
        self.all_goes()

    def test_a_legacy_stacks_volume_is_deleted_later(self):
        self.configure(None, convergence_engine=False)
        self.assertIn('may remain', self.assumed_gone().reason)
        self.all_goes()

    def test_the_volumes_of_a_nested_stack_are_deleted_later(self):
        self.assumed_gone({'all': t.group(3, 'OS::Cinder::Volume', size=1)})
        self.all_goes()

    def test_a_volume_that_an_update_dropped_is_deleted_later(self):
        for convergence in (True, False):
            self.configure(None, convergence_engine=convergence)
            stack = self.create({'volume': t.volume()})
            outage = self.away('cinder')
            self.assertIn(
                'may remain', self.completes(stack.update({})).reason
            )
            outage.end()
            self.all_goes({'trusts': 1, 'projects': 1})
            self.deletes_cleanly(stack)

    def test_a_server_and_its_attached_volume_are_deleted_later(self):
        self.assumed_gone(t.attached(), '(cinder|nova)')
        self.all_goes()

    def test_a_volume_is_detached_from_an_outside_server_and_deleted(self):
        server = self.me.new_server()
        resources = {'volume': t.volume(), 'a': t.attachment(server)}
        self.assumed_gone(resources, '(cinder|nova)')
        self.all_goes({'servers': 1})
        self.assertEqual([202], self.me.detaches())

    def test_a_realistic_stack_goes_once_every_service_is_back(self):
        stack = self.create(t.cluster())
        outage = self.away('(cinder|nova|neutron|octavia)')
        # A router interface's removal is never assumed.
        self.fails(stack.delete(), 'resources.interface', 'may remain')
        outage.end()
        self.follow_up()
        self.completes(stack.delete())
        self.all_goes()

    def test_a_port_that_its_server_still_had_is_deleted_later(self):
        server = t.server(networks=[{'subnet': 'shared'}])
        forbidden = self.me.inject('neutron DELETE', proxy.refusal(403))
        self.assumed_gone({'server': server}, 'nova')
        self.assertEqual(1, forbidden.hits)
        self.all_goes()

    def test_an_object_of_a_type_that_is_not_replaced_is_deleted_later(self):
        self.assumed_gone({'pool': POOL}, 'neutron')
        self.all_goes()

    def test_a_server_goes_even_if_nova_deletes_it_softly(self):
        self.cloud.nova.deletes_softly = True
        self.assumed_gone(SERVER, 'nova')
        self.all_goes()

    def test_a_floating_ip_changed_by_its_ports_delete_is_still_deleted(self):
        port = t.resource('OS::Neutron::Port', network='shared')
        address = t.resource(
            'OS::Neutron::FloatingIP',
            floating_network='public',
            port_id=t.ref('port'),
        )
        resources = {'port': port, 'address': address}
        self.fault('neutron DELETE .*/ports', proxy.slow(5))
        self.assumed_gone(resources, 'neutron .*/floatingips')
        self.all_goes()

    def test_a_volume_with_only_the_templates_metadata_is_deleted(self):
        self.assumed_gone({'volume': t.volume(metadata={'a': 'b'})})
        self.all_goes()

    def test_a_gateways_403_does_not_end_the_follow_up(self):
        self.assumed_gone()
        self.fault('cinder GET', proxy.page(403))
        self.all_goes()

    def test_a_volume_that_the_operator_has_removed_gets_no_delete(self):
        self.assumed_gone()
        self.me.api.delete('cinder', f'/volumes/{self.ids["volume"]}')
        self.clock.sleep(5)
        since = self.clock.now
        self.all_goes()
        self.assertEqual([], self.me.calls('cinder DELETE', since))

    def test_a_volume_is_deleted_after_an_outage_of_hours(self):
        self.assumed_gone()
        outage = self.away('cinder')
        self.clock.sleep(5 * 3600)
        self.follow_up()
        outage.end()
        self.all_goes()

    def test_after_an_outage_of_a_day_the_follow_up_stops_and_says_so(self):
        stack = self.assumed_gone()
        outage = self.away('cinder')
        self.follow_up()
        self.clock.sleep(record.LIFETIME_SECONDS)
        outage.end()
        self.is_kept('for a day', volumes=1, trusts=None)
        self.assertTrue(stack.events('has stopped'))
