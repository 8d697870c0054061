"""A follow-up keeps an object that someone has put to use again."""

from heat_fixes.commands import leftovers
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import followed, wire
from tests.unit.examples import booted_with_volume

SERVER = {'server': t.server()}
ADDRESS = t.resource('OS::Neutron::FloatingIP', floating_network='public')


def hook(name):
    """The parameters that pause a resource named ``held``."""
    return {'resource_registry': {'resources': {'held': {'hooks': name}}}}


class LeftoversThatSomeoneHasTakenBack(followed.FollowedCase):
    def rename(self, service, plural, key):
        body = {plural[:-1]: {'name': 'mine'}}
        self.me.api.put(service, f'/{plural}/{self.ids[key]}', **body)

    def test_a_volume_that_was_renamed_is_kept_until_its_user_deletes_it(self):
        stack = self.assumed_gone()
        self.rename('cinder', 'volumes', 'volume')
        self.is_kept('has changed', volumes=1)
        self.assertEqual(1, len(stack.events('It is kept')))
        self.me.api.delete('cinder', f'/volumes/{self.ids["volume"]}')
        self.all_goes()

    def test_a_renamed_volume_is_kept_though_cinders_clock_is_slow(self):
        self.cloud.cinder.skew = -3600
        self.assumed_gone()
        self.rename('cinder', 'volumes', 'volume')
        self.is_kept('has changed', volumes=1)

    def test_a_volume_that_was_attached_and_detached_again_is_kept(self):
        server = self.me.new_server()
        self.assumed_gone()
        self.me.attach(server, self.ids['volume'])
        self.me.detach(server, self.ids['volume'])
        self.is_kept('has changed', volumes=1)

    def test_a_volume_that_has_gained_a_snapshot_is_kept(self):
        self.assumed_gone()
        snapshot = {'volume_id': self.ids['volume']}
        self.me.api.post('cinder', '/snapshots', snapshot=snapshot)
        self.is_kept('is used by', volumes=1)

    def test_a_server_that_shows_a_users_action_is_kept(self):
        self.assumed_gone(SERVER, 'nova')
        for action in ('lock', 'unlock'):
            path = f'/servers/{self.ids["server"]}/action'
            self.me.api.send('POST', 'nova', path, {action: None})
        self.is_kept('Nova shows', servers=1)

    def test_a_server_that_was_given_a_floating_ip_is_kept(self):
        server = t.server(networks=[{'network': 'shared'}])
        self.assumed_gone({'server': server}, 'nova')
        (port,) = self.cloud.neutron.find('port')
        (public,) = self.cloud.neutron.find('network', name='public')
        address = {'floating_network_id': public['id'], 'port_id': port['id']}
        self.me.api.post('neutron', '/floatingips', floatingip=address)
        self.is_kept('its port', servers=1)

    def test_a_renamed_volume_keeps_the_server_that_would_delete_it(self):
        resources = booted_with_volume(delete_on_termination=True)
        self.assumed_gone(resources, '(cinder|nova)')
        self.rename('cinder', 'volumes', 'volume')
        self.is_kept('has changed', volumes=1, servers=1)

    def test_a_dismissed_volume_keeps_the_server_that_would_delete_it(self):
        resources = booted_with_volume(delete_on_termination=True)
        self.assumed_gone(resources, '(cinder|nova)')
        leftovers.dismiss(self.ids['volume'], None)
        self.is_kept('belongs with', volumes=1, servers=1)

    def test_a_renamed_outside_volume_keeps_a_server_that_would_take_it(self):
        volume = self.me.new_volume()
        disk = {
            'volume_id': volume,
            'boot_index': -1,
            'delete_on_termination': True,
        }
        self.assumed_gone(
            {'s': t.server(block_device_mapping_v2=[disk])}, 'nova'
        )
        self.ids['volume'] = volume
        self.rename('cinder', 'volumes', 'volume')
        self.is_kept('would go with it', volumes=1, servers=1)

    def test_objects_that_are_used_while_the_delete_goes_on_are_kept(self):
        port = self.me.api.post(
            'neutron', '/ports', port={'network_id': self.network('shared')}
        )
        resources = {
            'volume': t.volume(),
            'net': t.resource('OS::Neutron::Net'),
            'address': ADDRESS,
            'held': t.nothing(),
        }
        stack = self.create(resources, params=hook('pre-delete'))
        self.ids = {name: stack[name] for name in resources}
        outage = self.away('(cinder|neutron)')
        stack.delete().wait(100)
        outage.end()
        self.rename('cinder', 'volumes', 'volume')
        self.rename('neutron', 'networks', 'net')
        path = f'/floatingips/{self.ids["address"]}'
        self.me.api.put('neutron', path, floatingip={'port_id': port['id']})
        self.clock.sleep(5)
        stack.signal('held', unset_hook='pre-delete')
        self.completes(stack)
        self.is_kept('', volumes=1, networks=1, floatingips=1)

    def network(self, name):
        return self.cloud.neutron.find('network', name=name)[0]['id']

    def test_a_volume_that_was_given_metadata_is_kept(self):
        self.assumed_gone()
        path = f'/volumes/{self.ids["volume"]}/metadata'
        self.me.api.post('cinder', path, metadata={'keep': 'yes'})
        self.is_kept('has metadata', volumes=1)

    def test_a_volume_that_another_stack_is_about_to_use_is_kept(self):
        self.assumed_gone()
        attachment = t.attachment(
            volume=self.ids['volume'], depends_on=['held']
        )
        resources = {**SERVER, 'held': t.nothing(), 'a': attachment}
        other = self.start(resources, params=hook('pre-create'))
        self.is_kept('names it', volumes=1)
        other.signal('held', unset_hook='pre-create')
        self.completes(other)

    def test_a_network_that_the_next_update_uses_by_name_is_kept(self):
        stack = self.create({'net': t.resource('OS::Neutron::Net', name='n')})
        outage = self.away('neutron')
        self.completes(stack.update({}))
        outage.end()
        port = t.resource('OS::Neutron::Port', ['volume'], network='n')
        self.fault('cinder POST', proxy.slow(60))
        self.completes(stack.update({'volume': t.volume(), 'port': port}))
        self.is_kept('is used by', networks=1)

    def test_an_attachment_that_the_next_update_puts_back_is_kept(self):
        stack = self.create(t.attached())
        outage = self.away('(cinder|nova) .*/(volumes|os-volume_attachments)')
        self.completes(stack.update(t.only(t.attached(), 'server', 'volume')))
        outage.end()
        self.completes(stack.update(t.attached()))
        self.follow_up()
        self.assertEqual(
            {stack['server']}, self.me.servers_of(stack['volume'])
        )
        self.assertEqual(([], []), (self.me.detaches(), self.leftovers()))

    def test_a_server_is_not_deleted_until_its_volume_can_be_judged(self):
        resources = booted_with_volume(delete_on_termination=True)
        self.assumed_gone(resources, '(cinder|nova)')
        outage = self.away('cinder')
        self.follow_up()
        self.assertEqual(1, self.holdings()['servers'])
        outage.end()
        self.all_goes()

    def test_a_volume_that_is_renamed_as_its_server_goes_is_kept(self):
        self.assumed_gone(booted_with_volume(), '(cinder|nova)')

        def rename():
            self.rename('cinder', 'volumes', 'volume')

        self.fault('nova DELETE', wire.Then(function=rename))
        self.is_kept('has been changed', volumes=1, servers=None)

    def test_a_network_with_a_new_port_is_kept_with_its_subnet(self):
        self.assumed_gone(t.network(), 'neutron')
        self.me.api.post(
            'neutron', '/ports', port={'network_id': self.ids['net']}
        )
        self.is_kept('is used by', networks=1, subnets=1)

    def test_a_balancer_that_was_given_a_member_is_kept_whole(self):
        self.assumed_gone(t.balancer(), 'octavia')
        member = {'address': '192.0.2.9', 'protocol_port': 80}
        path = f'/pools/{self.ids["pool"]}/members'
        self.me.api.post('octavia', path, member=member)
        self.is_kept('is used by', loadbalancers=1, pools=1, members=1)

    def test_a_volume_that_another_stack_holds_is_kept(self):
        self.assumed_gone()
        external = {
            'type': 'OS::Cinder::Volume',
            'external_id': self.ids['volume'],
        }
        self.create({'found': external})
        self.is_kept('a stack has it', volumes=1)

    def test_a_volume_that_the_next_updates_template_names_is_kept(self):
        stack = self.create({'volume': t.volume()})
        volume, outage = stack['volume'], self.away('cinder')
        self.completes(stack.update({}))
        outage.end()
        self.completes(stack.update({'value': t.value(volume)}))
        self.completes(stack.update({}))
        self.is_kept('template names it', volumes=1)

    def test_abandoning_the_stack_cancels_its_follow_ups(self):
        self.configure(None, enable_stack_abandon=True)
        stack = self.create({'volume': t.volume()})
        outage = self.away('cinder')
        self.completes(stack.update({}))
        outage.end()
        stack.abandon()
        self.completes(stack)
        self.is_kept('abandoned', volumes=1, trusts=None)

    def test_a_new_stack_with_the_same_names_keeps_its_own_volume(self):
        self.assumed_gone()
        again = self.create({'volume': t.volume(name='data')})
        self.all_goes({'volumes': 1, 'trusts': 1, 'projects': 1})
        self.assertTrue(self.me.volume(again['volume']))

    def test_a_volume_that_a_snapshot_policy_has_not_backed_up_is_kept(self):
        volume = t.volume(deletion_policy='Snapshot')
        stack = self.assumed_gone({'volume': volume})
        self.assertIn('you must delete it', stack.reason)
        self.is_kept('', volumes=1)
        self.assertEqual([], self.me.calls('cinder DELETE .*/volumes/[^/]*$'))

    def test_a_key_pair_is_never_deleted_by_a_follow_up(self):
        self.assumed_gone(t.only(t.cluster(), 'key'), 'nova DELETE')
        self.is_kept('', keypairs=1, trusts=None)

    def test_an_object_that_does_not_show_its_changes_is_kept(self):
        scope = {'scope': t.resource('OS::Neutron::AddressScope')}
        self.assumed_gone(scope, 'neutron')
        self.is_kept('does not show', address_scopes=1)
