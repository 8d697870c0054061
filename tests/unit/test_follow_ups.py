"""What a delete has assumed gone is deleted later, unless it is taken back."""

from heat_fixes.commands import leftovers
from heat_fixes.follow_ups import record, rounds, store, visit
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, followed, wire

SERVER = {'server': t.server()}
ADDRESS = t.resource('OS::Neutron::FloatingIP', floating_network='public')
POOL = t.resource('OS::Neutron::SubnetPool', prefixes=['10.1.0.0/16'])


def booted_with_volume(**mapping):
    disk = {'volume_id': t.ref('volume'), 'boot_index': -1, **mapping}
    server = t.server(block_device_mapping_v2=[disk])
    return {'volume': t.volume(), 'server': server}


def hook(name):
    """The parameters that pause a resource named ``held``."""
    return {'resource_registry': {'resources': {'held': {'hooks': name}}}}


class AssumedGone(followed.FollowedCase):
    def test_a_volume(self):
        stack = self.assumed_gone()
        self.assertEqual({'volumes': 1, 'trusts': 1}, self.holdings())
        self.assertIn('1 object may remain', stack.reason)
        self.assertIn(self.ids['volume'], stack.reason)
        self.assertIn('Heat will try to delete it', stack.reason)
        self.all_goes()
        (row,) = self.leftovers(closed_too=True)
        self.assertEqual('closed', row['state'])
        self.assertTrue(stack.events('Followed up'))

    def test_a_server_after_an_engines_restart(self):
        self.assumed_gone(SERVER, 'nova')
        self.engine.die()
        self.all_goes()

    def test_a_page_of_20_seconds_while_the_root_answers(self):
        self.assumed_gone(pattern='cinder .*/volumes')
        self.all_goes()

    def test_a_legacy_stack(self):
        self.configure(None, convergence_engine=False)
        self.assertIn('may remain', self.assumed_gone().reason)
        self.all_goes()

    def test_a_nested_stack(self):
        self.assumed_gone({'all': t.group(3, 'OS::Cinder::Volume', size=1)})
        self.all_goes()

    def test_what_an_update_drops(self):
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

    def test_a_server_and_its_attached_volume(self):
        self.assumed_gone(t.attached(), '(cinder|nova)')
        self.all_goes()

    def test_a_volume_on_a_server_that_is_not_the_stacks(self):
        server = self.me.new_server()
        resources = {'volume': t.volume(), 'a': t.attachment(server)}
        self.assumed_gone(resources, '(cinder|nova)')
        self.all_goes({'servers': 1})
        self.assertEqual([202], self.me.detaches())

    def test_a_realistic_stack_while_every_service_is_away(self):
        stack = self.create(t.cluster())
        outage = self.away('(cinder|nova|neutron|octavia)')
        # A router interface's removal is never assumed.
        self.fails(stack.delete(), 'resources.interface', 'may remain')
        outage.end()
        self.follow_up()
        self.completes(stack.delete())
        self.all_goes()

    def test_the_port_that_a_server_still_has(self):
        server = t.server(networks=[{'subnet': 'shared'}])
        forbidden = self.me.inject('neutron DELETE', proxy.refusal(403))
        self.assumed_gone({'server': server}, 'nova')
        self.assertEqual(1, forbidden.hits)
        self.all_goes()

    def test_a_type_that_the_plugin_does_not_replace(self):
        self.assumed_gone({'pool': POOL}, 'neutron')
        self.all_goes()

    def test_a_server_that_nova_deletes_softly(self):
        self.cloud.nova.deletes_softly = True
        self.assumed_gone(SERVER, 'nova')
        self.all_goes()

    def test_a_floating_ip_that_the_delete_of_its_port_has_changed(self):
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

    def test_a_volume_with_the_templates_metadata(self):
        self.assumed_gone({'volume': t.volume(metadata={'a': 'b'})})
        self.all_goes()

    def test_a_gateways_403_ends_nothing(self):
        self.assumed_gone()
        self.fault('cinder GET', proxy.page(403))
        self.all_goes()

    def test_one_that_the_operator_has_removed(self):
        self.assumed_gone()
        self.me.api.delete('cinder', f'/volumes/{self.ids["volume"]}')
        self.clock.sleep(5)
        since = self.clock.now
        self.all_goes()
        self.assertEqual([], self.me.calls('cinder DELETE', since))

    def test_a_service_that_is_away_for_hours(self):
        self.assumed_gone()
        outage = self.away('cinder')
        self.clock.sleep(5 * 3600)
        self.follow_up()
        outage.end()
        self.all_goes()

    def test_a_service_that_is_away_all_day(self):
        stack = self.assumed_gone()
        outage = self.away('cinder')
        self.follow_up()
        self.clock.sleep(record.LIFETIME_SECONDS)
        outage.end()
        self.is_kept('for a day', volumes=1, trusts=None)
        self.assertTrue(stack.events('has stopped'))


class TakenBack(followed.FollowedCase):
    def rename(self, service, plural, key):
        body = {plural[:-1]: {'name': 'mine'}}
        self.me.api.put(service, f'/{plural}/{self.ids[key]}', **body)

    def test_a_volume_that_is_renamed(self):
        stack = self.assumed_gone()
        self.rename('cinder', 'volumes', 'volume')
        self.is_kept('has changed', volumes=1)
        self.assertEqual(1, len(stack.events('It is kept')))
        self.me.api.delete('cinder', f'/volumes/{self.ids["volume"]}')
        self.all_goes()

    def test_by_a_service_whose_clock_is_slow(self):
        self.cloud.cinder.skew = -3600
        self.assumed_gone()
        self.rename('cinder', 'volumes', 'volume')
        self.is_kept('has changed', volumes=1)

    def test_a_volume_that_is_attached_and_detached_again(self):
        server = self.me.new_server()
        self.assumed_gone()
        self.me.attach(server, self.ids['volume'])
        self.me.detach(server, self.ids['volume'])
        self.is_kept('has changed', volumes=1)

    def test_a_volume_that_has_a_snapshot(self):
        self.assumed_gone()
        snapshot = {'volume_id': self.ids['volume']}
        self.me.api.post('cinder', '/snapshots', snapshot=snapshot)
        self.is_kept('is used by', volumes=1)

    def test_a_server_that_shows_a_users_action(self):
        self.assumed_gone(SERVER, 'nova')
        for action in ('lock', 'unlock'):
            path = f'/servers/{self.ids["server"]}/action'
            self.me.api.send('POST', 'nova', path, {action: None})
        self.is_kept('Nova shows', servers=1)

    def test_a_server_that_is_given_a_floating_ip(self):
        server = t.server(networks=[{'network': 'shared'}])
        self.assumed_gone({'server': server}, 'nova')
        (port,) = self.cloud.neutron.find('port')
        (public,) = self.cloud.neutron.find('network', name='public')
        address = {'floating_network_id': public['id'], 'port_id': port['id']}
        self.me.api.post('neutron', '/floatingips', floatingip=address)
        self.is_kept('its port', servers=1)

    def test_a_volume_keeps_the_server_that_would_take_it_along(self):
        resources = booted_with_volume(delete_on_termination=True)
        self.assumed_gone(resources, '(cinder|nova)')
        self.rename('cinder', 'volumes', 'volume')
        self.is_kept('has changed', volumes=1, servers=1)

    def test_so_does_one_whose_leftover_is_dismissed(self):
        resources = booted_with_volume(delete_on_termination=True)
        self.assumed_gone(resources, '(cinder|nova)')
        leftovers.dismiss(self.ids['volume'], None)
        self.is_kept('belongs with', volumes=1, servers=1)

    def test_also_if_only_nova_was_away(self):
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

    def test_what_is_used_while_the_delete_goes_on(self):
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

    def test_a_volume_that_is_given_metadata(self):
        self.assumed_gone()
        path = f'/volumes/{self.ids["volume"]}/metadata'
        self.me.api.post('cinder', path, metadata={'keep': 'yes'})
        self.is_kept('has metadata', volumes=1)

    def test_one_that_another_stack_is_about_to_use(self):
        self.assumed_gone()
        attachment = t.attachment(
            volume=self.ids['volume'], depends_on=['held']
        )
        resources = {**SERVER, 'held': t.nothing(), 'a': attachment}
        other = self.start(resources, params=hook('pre-create'))
        self.is_kept('names it', volumes=1)
        other.signal('held', unset_hook='pre-create')
        self.completes(other)

    def test_one_that_the_next_update_uses_by_its_name(self):
        stack = self.create({'net': t.resource('OS::Neutron::Net', name='n')})
        outage = self.away('neutron')
        self.completes(stack.update({}))
        outage.end()
        port = t.resource('OS::Neutron::Port', ['volume'], network='n')
        self.fault('cinder POST', proxy.slow(60))
        self.completes(stack.update({'volume': t.volume(), 'port': port}))
        self.is_kept('is used by', networks=1)

    def test_an_attachment_that_the_next_update_puts_back(self):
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

    def test_a_server_waits_until_its_volume_can_be_judged(self):
        resources = booted_with_volume(delete_on_termination=True)
        self.assumed_gone(resources, '(cinder|nova)')
        outage = self.away('cinder')
        self.follow_up()
        self.assertEqual(1, self.holdings()['servers'])
        outage.end()
        self.all_goes()

    def test_a_volume_that_is_renamed_as_its_server_goes(self):
        self.assumed_gone(booted_with_volume(), '(cinder|nova)')

        def rename():
            self.rename('cinder', 'volumes', 'volume')

        self.fault('nova DELETE', wire.Then(function=rename))
        self.is_kept('has been changed', volumes=1, servers=None)

    def test_a_network_keeps_its_subnet(self):
        self.assumed_gone(t.network(), 'neutron')
        self.me.api.post(
            'neutron', '/ports', port={'network_id': self.ids['net']}
        )
        self.is_kept('is used by', networks=1, subnets=1)

    def test_a_balancer_that_is_given_a_member(self):
        self.assumed_gone(t.balancer(), 'octavia')
        member = {'address': '192.0.2.9', 'protocol_port': 80}
        path = f'/pools/{self.ids["pool"]}/members'
        self.me.api.post('octavia', path, member=member)
        self.is_kept('is used by', loadbalancers=1, pools=1, members=1)

    def test_one_that_another_stack_holds(self):
        self.assumed_gone()
        external = {
            'type': 'OS::Cinder::Volume',
            'external_id': self.ids['volume'],
        }
        self.create({'found': external})
        self.is_kept('a stack has it', volumes=1)

    def test_one_that_the_next_update_names(self):
        stack = self.create({'volume': t.volume()})
        volume, outage = stack['volume'], self.away('cinder')
        self.completes(stack.update({}))
        outage.end()
        self.completes(stack.update({'value': t.value(volume)}))
        self.completes(stack.update({}))
        self.is_kept('template names it', volumes=1)

    def test_an_abandon_cancels_all(self):
        self.configure(None, enable_stack_abandon=True)
        stack = self.create({'volume': t.volume()})
        outage = self.away('cinder')
        self.completes(stack.update({}))
        outage.end()
        stack._call('abandon_stack', stack_identity=stack._identity)
        self.completes(stack)
        self.is_kept('abandoned', volumes=1, trusts=None)

    def test_a_stack_that_is_made_again_under_the_same_names(self):
        self.assumed_gone()
        again = self.create({'volume': t.volume(name='data')})
        self.all_goes({'volumes': 1, 'trusts': 1, 'projects': 1})
        self.assertTrue(self.me.volume(again['volume']))

    def test_what_a_snapshot_policy_has_yet_to_back_up(self):
        volume = t.volume(deletion_policy='Snapshot')
        stack = self.assumed_gone({'volume': volume})
        self.assertIn('you must delete it', stack.reason)
        self.is_kept('', volumes=1)
        self.assertEqual([], self.me.calls('cinder DELETE .*/volumes/[^/]*$'))

    def test_a_key_pair(self):
        self.assumed_gone(t.only(t.cluster(), 'key'), 'nova DELETE')
        self.is_kept('', keypairs=1, trusts=None)

    def test_an_object_that_does_not_show_its_changes(self):
        scope = {'scope': t.resource('OS::Neutron::AddressScope')}
        self.assumed_gone(scope, 'neutron')
        self.is_kept('does not show', address_scopes=1)


class OwnLeftovers(followed.FollowedCase):
    def blocked(self):
        stack = self.create(booted_with_volume())
        server, self.outage_of_nova = stack['server'], self.away('nova')
        return self.fails(stack.delete(), server, "the stack's own leftover")

    def test_a_later_delete_finishes_at_once(self):
        stack = self.blocked()
        self.outage_of_nova.end()
        self.completes(stack.delete())
        self.all_goes()

    def test_so_does_a_colleagues(self):
        stack = self.blocked()
        self.outage_of_nova.end()
        self.completes(stack.delete(self.me.add_user('colleague')))
        self.all_goes()

    def test_a_later_delete_is_not_held_up_by_a_follow_up(self):
        stack = self.create({'volume': t.volume()})
        self.away('cinder')
        self.completes(stack.update({}))
        began = self.clock.now
        self.completes(stack.delete())
        self.assertLess(self.clock.now - began, 5)


class LeftToParents(followed.FollowedCase):
    def fails_before_the_parents_turn(self, stack, wanted):
        """Another resource, which must go before the parent, does not."""
        refusal = self.me.inject(
            'neutron DELETE', proxy.refusal(403), case.ALWAYS
        )
        self.fails(stack.update(wanted))
        refusal.end()

    def test_a_balancers_children_are_listed_and_go_with_it_later(self):
        user = t.resource('OS::Neutron::Net', ['balancer'])
        stack = self.create(t.balancer(depends_on=['user']) | {'user': user})
        (balancer,) = self.cloud.octavia.find('loadbalancer')
        balancer['provisioning_status'] = 'ERROR'
        self.fails_before_the_parents_turn(stack, {})
        self.is_kept('', pools=1)
        self.clock.sleep(record.LIFETIME_SECONDS)
        self.follow_up()
        self.assertEqual(1, len(self.leftovers()))
        self.deletes_cleanly(stack, api=self.me.log_in())
        self.assertEqual([], self.leftovers())

    def test_an_attachment_is_the_stacks_again_if_it_is_wanted(self):
        user = t.resource('OS::Neutron::Net', ['server'])
        attachment = t.attachment(depends_on=['user'])
        resources = t.attached() | {'user': user, 'attachment': attachment}
        stack = self.create(resources)
        self.me.steer(stack['server'], detach_refusals=99)
        self.fails_before_the_parents_turn(stack, {'volume': t.volume()})
        self.assertEqual(1, len(self.leftovers()))
        self.completes(stack.update(t.attached()))
        self.assertEqual(
            {stack['server']}, self.me.servers_of(stack['volume'])
        )
        self.assertEqual([], self.leftovers())


class Rounds(followed.FollowedCase):
    def test_two_engines_at_one_follow_up_send_one_delete(self):
        self.assumed_gone()
        self.clock.sleep(10)
        since = self.clock.now
        self.patchobject(store, 'claim_round', return_value=True)
        other = wire.Then(function=lambda: rounds.run(self.engine.service))
        self.fault('cinder GET .*/snapshots', other)
        self.all_goes()
        self.assertEqual(1, len(self.me.calls('cinder DELETE', since)))

    def test_only_one_engine_takes_a_round(self):
        self.assumed_gone()
        self.assertEqual([True, False], [store.claim_round(10) for _ in 'ab'])

    def test_a_dead_service_is_asked_once(self):
        for _ in range(3):
            self.assumed_gone(
                {'all': t.group(2, 'OS::Cinder::Volume', size=1)}
            )
        self.away('cinder')
        since = self.clock.now
        self.follow_up(10)
        self.assertEqual(1, len(self.me.calls('cinder', since)))

    def test_objects_that_stay_unreadable_do_not_starve_another(self):
        stack = self.assumed_gone(
            {'all': t.group(20, 'OS::Cinder::Volume', size=1)}
        )
        broken = '|'.join(x.object_id for x in store.of_stack(stack.id))
        self.assumed_gone()
        self.away(f'cinder .*({broken})')
        self.follow_up(60)
        self.assertEqual(20, self.holdings()['volumes'])

    def test_with_no_follow_up_nothing_is_asked(self):
        self.deletes_cleanly(self.create({'volume': t.volume()}))
        visited = self.patchobject(visit, 'run')
        since = self.clock.now + 1
        self.follow_up()
        self.assertEqual(
            ([], 0), (self.me.calls('', since), visited.call_count)
        )
