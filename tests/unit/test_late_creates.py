"""Creates that are slow, land late, are undone, or have no journal."""

import contextlib
from unittest import mock

from heat.engine import resource

from heat_fixes import resource_data
from heat_fixes.clients.recovery import journal
from heat_fixes.follow_ups import record
from tests import lost_creates
from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, followed, wire

CREATES = lost_creates.CREATES
THREE = {
    'server': t.server(),
    'volume': t.volume(),
    'address': t.resource(
        'OS::Neutron::FloatingIP', floating_network='public'
    ),
}
ONE_OF_EACH = {'servers': 1, 'volumes': 1, 'floatingips': 1}
OF_A_STACK = {'trusts': 1, 'projects': 1}
GAVE_UP = proxy.page(504).after_acting()


def pool(**more):
    kind, prefixes = 'OS::Neutron::SubnetPool', ['10.1.0.0/16']
    return {'pool': t.resource(kind, prefixes=prefixes, **more)}


class Slow(followed.FollowedCase):
    def test_each_is_made_once_and_the_wait_is_shown(self):
        self.fault(CREATES, proxy.slow(165), 3)
        stack = self.create(THREE)
        self.assertEqual(3, len(self.me.calls(CREATES)))
        self.assertEqual(3, len(stack.events('to answer POST')))
        self.all_goes(ONE_OF_EACH | OF_A_STACK)

    def test_a_delete_meanwhile_gets_their_ids(self):
        self.fault(CREATES, proxy.slow(165), 3)
        stack = self.start(THREE)
        self.clock.sleep(20)
        self.completes(stack.delete())
        self.clock.sleep(165)
        self.assertEqual({}, self.holdings())

    def test_a_driver_that_fails_late_is_no_success(self):
        def undo():
            self.clock.sleep(145)
            neutron = self.cloud.neutron
            neutron.remove('router', *neutron.find('router'))

        failure = proxy.own_error(500, 'its driver failed')
        late = wire.Then(
            500, failure.body, headers=failure.headers, function=undo
        )
        self.fault('neutron POST', late)
        stack = self.create({'router': t.resource('OS::Neutron::Router')})
        self.assertEqual([], audit.problems(self.me, stack))


class LateCopies(followed.FollowedCase):
    def create_with(self, fault, resources=THREE):
        self.fault(CREATES, lost_creates.first_of_each(fault), case.ALWAYS)
        return self.create(resources)

    def test_minutes_after_a_504(self):
        stack = self.create_with(proxy.late_after_504(300))
        self.assertNotIn('may remain', stack.reason)
        self.assertEqual([], self.leftovers())
        self.follow_up(300)
        self.all_goes(ONE_OF_EACH | OF_A_STACK)
        self.assertEqual([], audit.problems(self.me, stack))
        self.completes(stack.delete())
        self.assertEqual({}, self.holdings())

    def test_after_the_stacks_delete(self):
        stack = self.create_with(proxy.late_after_504(300))
        self.assertIn('3 objects may', self.completes(stack.delete()).reason)
        self.follow_up(300)
        self.all_goes()

    def test_a_generated_name_long_after_a_reset_is_only_recorded(self):
        stack = self.create_with(proxy.late(300), {'server': t.server()})
        self.completes(stack.delete())
        self.follow_up(300)
        self.is_kept('', servers=1, trusts=None)
        (server,) = self.cloud.nova.find('server')
        self.assertTrue(
            stack.events(f'Possibly left: OS::Nova::Server {server["id"]}')
        )

    def test_a_copy_that_its_owner_has_attached(self):
        server = self.me.new_server()
        stack = self.create_with(proxy.late(100), {'volume': t.volume()})
        self.clock.sleep(110)
        (copy,) = set(self.cloud.cinder.objects['volume']) - {stack['volume']}
        self.me.attach(server, copy)
        self.is_kept('is used by', volumes=2)
        self.me.detach(server, copy)
        self.completes(stack.delete())
        self.is_kept('is used by', volumes=1)

    def test_a_server_that_its_owner_has_given_a_floating_ip(self):
        server = t.server(name='same', networks=[{'network': 'shared'}])
        stack = self.create_with(proxy.late(100), {'server': server})
        self.clock.sleep(110)
        neutron = self.cloud.neutron
        (port,) = (
            x
            for x in neutron.find('port')
            if x['device_id'] != stack['server']
        )
        neutron.add('floatingip', self.me.id, port_id=port['id'])
        self.is_kept('floating IP', servers=2)

    def test_a_request_that_never_lands_is_closed_after_an_hour(self):
        self.completes(self.create_with(proxy.RESET).delete())
        self.clock.sleep(record.REQUEST_SECONDS)
        self.all_goes()

    def test_a_twin_that_nova_deletes_softly(self):
        self.cloud.nova.deletes_softly = True
        self.fault('nova POST', proxy.late(5.5))
        self.create({'server': t.server(name='same')})
        self.assertEqual(1, self.holdings()['servers'])

    def test_a_list_without_a_cell_proves_nothing(self):
        self.cloud.nova.is_cell_down = True
        self.fault('nova POST', GAVE_UP)
        stack = self.fails(self.start({'server': t.server()}), 'may exist')
        self.assertEqual(1, len(self.me.calls('nova POST')))
        self.assertIn('may remain', self.completes(stack.delete()).reason)
        self.follow_up()
        self.cloud.nova.is_cell_down = False
        self.all_goes()

    def test_a_search_that_is_unreadable_during_the_delete(self):
        self.fault('cinder POST', wire.Then(function=self.engine.die))
        stack = self.ends(self.start({'volume': t.volume()}), 'IN_PROGRESS')
        outage = self.away('cinder')
        self.completes(stack.delete())
        outage.end()
        self.all_goes()


class Undone(followed.FollowedCase):
    def adopted(self):
        self.fault('neutron POST', GAVE_UP)
        return self.create({'net': t.resource('OS::Neutron::Net')})

    def test_the_resource_is_marked_unhealthy_and_made_again(self):
        stack = self.adopted()
        self.follow_up(140)
        self.cloud.neutron.objects['network'].pop(stack['net'])
        self.follow_up()
        (net,) = stack.resources()
        state = net['resource_action'], net['resource_status']
        self.assertEqual(('CHECK', 'FAILED'), state)
        self.assertTrue(stack.events('has vanished'))
        self.completes(stack.update({'net': t.resource('OS::Neutron::Net')}))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_an_unreadable_404_marks_nothing(self):
        stack = self.adopted()
        self.fault('neutron GET', proxy.page(404), case.ALWAYS)
        self.follow_up()
        self.assertEqual([], stack.events('has vanished'))

    def test_it_keeps_no_trust_after_the_delete(self):
        self.completes(self.adopted().delete())
        self.assertEqual(({}, []), (self.holdings(), self.leftovers()))


class Markers(followed.FollowedCase):
    def marked_network(self):
        error = proxy.own_error(500, 'Unexpected API Error')
        outage = self.fault('neutron PUT', error, case.ALWAYS)
        net = t.resource('OS::Neutron::Net', name='blue')
        stack = self.create({'net': net})
        outage.end()
        network = self.cloud.neutron.objects['network'][stack['net']]
        self.assertIn('heat', network['description'])
        return network

    def test_one_that_could_not_be_removed_goes_later(self):
        network = self.marked_network()
        self.follow_up()
        self.assertEqual('', network['description'])

    def test_what_the_user_has_written_since_stays(self):
        network = self.marked_network()
        network['description'] = 'mine'
        self.follow_up()
        self.assertEqual('mine', network['description'])


class OtherTypes(followed.FollowedCase):
    def by_hand(self):
        fields = {'name': 'mine', 'prefixes': ['10.1.0.0/16'], 'shared': False}
        made = self.me.api.post('neutron', '/subnetpools', subnetpool=fields)
        self.clock.sleep(2)
        return made['id']

    def test_each_loss_makes_one_of_neutrons(self):
        for fault in (proxy.RESET, proxy.LOST_REPLY, proxy.page(504), GAVE_UP):
            for resources in (pool(), pool(name='mine')):
                self.fault('neutron POST', fault)
                stack = self.create(resources)
                self.assertEqual(1, self.holdings()['subnetpools'])
                self.deletes_cleanly(stack)

    def test_a_namesake_is_not_taken(self):
        for fault in (proxy.RESET, proxy.LOST_REPLY):
            theirs = self.by_hand()
            self.fault('neutron POST', fault)
            self.completes(self.create(pool(name='mine')).delete())
            self.follow_up()
            held = self.cloud.neutron.objects['subnetpool']
            self.assertEqual([theirs], list(held))
            held.clear()

    def test_a_late_copy(self):
        self.fault('neutron POST', proxy.late_after_504(100))
        self.create(pool())
        self.follow_up(100)
        self.all_goes({'subnetpools': 1} | OF_A_STACK)

    def test_one_that_cannot_be_told_is_resent_only_after_a_reset(self):
        scope = {'s': t.resource('OS::Neutron::AddressScope', name='mine')}
        self.fault('neutron POST', proxy.LOST_REPLY)
        self.assertTrue(self.create(scope).events('a duplicate may exist'))
        self.fault('neutron POST', GAVE_UP)
        self.fails(self.start(scope), 'may have taken effect', 'may remain')
        self.assertEqual(3, self.holdings()['address_scopes'])

    def test_a_create_that_cannot_be_searched_for(self):
        role = {'role': t.resource('OS::Keystone::Role')}
        self.fault('keystone POST .*/roles', proxy.RESET)
        stack = self.create(role)
        self.assertEqual(1, len(stack.events('a duplicate may exist')))
        self.fault('keystone POST .*/roles', proxy.RESET, case.ALWAYS)
        since = self.clock.now + 1
        self.clock.sleep(1)
        self.fails(self.start(role), 'may have taken effect')
        self.assertEqual(
            3, len(self.me.calls('keystone POST .*/roles', since))
        )


class KilledStockHeat(followed.FollowedCase):
    def killed(self, definition):
        """Leave the stack as an engine without the plugin would."""
        self.fault(CREATES, wire.Then(function=self.engine.die))
        with (
            mock.patch.object(resource.Resource, 'data_set'),
            mock.patch.object(
                journal.Journal, 'writing', contextlib.nullcontext
            ),
        ):
            stack = self.ends(self.start({'it': definition}), 'IN_PROGRESS')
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

    def test_a_volume_with_its_generated_name(self):
        self.deletes_cleanly(self.killed(t.volume()))

    def test_a_server(self):
        self.deletes_cleanly(self.killed(t.server()))

    def test_a_network(self):
        self.deletes_cleanly(self.killed(t.resource('OS::Neutron::Net')))

    def test_a_name_from_the_template(self):
        stack = self.killed(t.volume(name='data'))
        self.is_recorded(stack, self.cloud.cinder, 'volume')

    def test_a_floating_ip(self):
        stack = self.killed(THREE['address'])
        self.is_recorded(stack, self.cloud.neutron, 'floatingip')

    def test_a_volume_that_its_owner_has_used_since(self):
        stack = self.killed(t.volume())
        (volume,), server = (
            self.cloud.cinder.objects['volume'],
            self.me.new_server(),
        )
        self.me.attach(server, volume)
        self.me.detach(server, volume)
        self.is_recorded(stack, self.cloud.cinder, 'volume')

    def test_a_volume_that_is_made_by_hand_under_that_name(self):
        stack = self.killed(t.volume())
        (volume,) = self.cloud.cinder.find('volume')
        self.cloud.cinder.remove('volume', volume)
        self.me.new_volume(name=volume['name'])
        self.is_recorded(stack, self.cloud.cinder, 'volume')

    def test_a_volume_that_took_minutes_to_fill(self):
        stack = self.killed(t.volume(image='tiny'))
        (volume,) = self.cloud.cinder.find('volume')
        volume['volume_image_metadata'] = {'image_name': 'tiny'}
        volume['updated_at'] = self.cloud.cinder.now(seconds_ago=3000)
        self.deletes_cleanly(stack)

    def test_nothing_is_sought_for_a_create_that_the_plugin_never_sent(self):
        value = t.value('nowhere')
        address = t.resource(
            'OS::Neutron::FloatingIP',
            floating_network={'get_attr': ['v', 'value']},
        )
        stack = self.fails(self.start({'v': value, 'address': address}))
        self.cloud.neutron.add('floatingip', self.me.id, port_id=None)
        self.deletes_cleanly(stack, {'floatingips': 1})
        self.assertEqual([], self.leftovers())

    def test_a_volume_of_another_size(self):
        stack = self.killed(t.volume())
        self.cloud.cinder.find('volume')[0]['size'] = 9
        self.is_recorded(stack, self.cloud.cinder, 'volume')


class UnfinishedSnapshots(followed.FollowedCase):
    def snapshotting(self, resources, pattern):
        self.cloud.nova.snapshot_seconds = 600
        stack = self.create(resources)
        stack._call('stack_snapshot', stack_identity=stack._identity, name='s')
        self.until_called(pattern)
        self.clock.sleep(0.5)
        return stack

    def images(self):
        return self.cloud.glance.find('image', project_id=self.me.id)

    def test_its_image_goes_with_the_stack(self):
        stack = self.snapshotting({'server': t.server()}, 'nova POST .*action')
        self.assertEqual(1, len(self.images()))
        self.deletes_cleanly(stack)
        self.assertEqual(([], []), (self.images(), self.leftovers()))

    def test_also_if_a_legacy_stacks_engine_has_died(self):
        self.configure(None, convergence_engine=False)
        stack = self.snapshotting({'server': t.server()}, 'nova POST .*action')
        self.engine.die()
        self.deletes_cleanly(stack)
        self.assertEqual([], self.images())

    def test_that_of_a_retained_server_is_recorded(self):
        server = t.server(deletion_policy='Retain')
        stack = self.snapshotting({'server': server}, 'nova POST .*action')
        self.completes(stack.delete())
        (image,) = self.images()
        self.assertEqual(
            [image['id']], [x['physical_id'] for x in self.leftovers()]
        )

    def test_its_backup_goes_with_the_stack(self):
        stack = self.snapshotting({'v': t.volume()}, 'cinder POST .*/backups')
        self.deletes_cleanly(stack)

    def test_an_image_that_cannot_be_deleted_now_is_followed_up(self):
        stack = self.snapshotting(
            {'server': t.server()}, 'nova POST .*/action'
        )
        outage = self.away('glance DELETE')
        self.assertIn('image', self.completes(stack.delete()).reason)
        outage.end()
        self.all_goes()
        self.assertEqual([], self.images())
