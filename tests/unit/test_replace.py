"""A server's replace: the variations, on the fake."""

from heat.engine.resources.openstack.nova import server as stock

from heat_fixes.resources.server_replace import ReplaceMixin
from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, nova, watched

BOOT = 'nova POST .*/servers$'
QUOTA = proxy.own_error(403, 'Quota exceeded')
TOO_BIG = {'later': t.volume(size=9999, depends_on=['server'])}


def one_server(user_data, *networks, **more):
    more |= {'networks': list(networks)} if networks else {}
    return {'server': t.server(user_data=user_data, **more)}


def cancel_at_the_boot(test, stack, resources):
    boots = len(test.me.calls(BOOT))
    stack.update(resources)
    while len(test.me.calls(BOOT)) == boots:
        test.clock.sleep(0.1)
    stack.cancel()


def prepare_as_stock_heat(test):
    prepare = stock.Server.prepare_for_replace
    test.patchobject(ReplaceMixin, 'prepare_for_replace', new=prepare)


class Handover(watched.WatchedCase):
    def resources(self, user_data, **more):
        networks = [
            {'network': 'shared', 'fixed_ip': '192.0.2.77'},
            {'port': t.ref('port')},
        ]
        data = [{'volume_id': t.ref('data'), 'boot_index': -1}]
        return {
            'port': t.resource('OS::Neutron::Port', network='shared'),
            'data': t.volume(),
            'server': t.server(
                networks=networks,
                block_device_mapping_v2=data,
                user_data=user_data,
                **more,
            ),
        }

    def has(self, server_id):
        ports = self.cloud.neutron.find('port', device_id=server_id)
        shown = self.me.server(server_id)
        return (
            sorted(port['fixed_ips'][0]['ip_address'] for port in ports),
            shown['os-extended-volumes:volumes_attached'],
        )

    def setUp(self):
        super().setUp()
        self.stack = self.create(self.resources('a'))
        self.clock.sleep(10)
        self.old = self.stack['server']
        self.had = self.has(self.old)

    def rolls_back(self, resources):
        self.stack.update(resources, disable_rollback=False)
        self.ends(self.stack, 'ROLLBACK_COMPLETE')
        self.assertEqual(self.had, self.has(self.stack['server']))
        self.deletes_cleanly(self.stack)

    def test_the_new_server_is_refused(self):
        self.fault(BOOT, QUOTA)
        self.rolls_back(self.resources('b'))
        self.assertEqual(2, len(self.me.calls(BOOT)))

    def test_something_after_the_new_server_fails(self):
        self.rolls_back(self.resources('b') | TOO_BIG)

    def test_an_engine_without_the_plugin_has_begun_it(self):
        def resources(user_data):
            resources = self.resources(user_data)
            del resources['server']['properties']['networks'][0]
            return resources

        self.completes(self.stack.update(resources('a')))
        self.had = self.has(self.old)
        prepare_as_stock_heat(self)
        self.fault(BOOT, QUOTA)
        self.rolls_back(resources('b'))

    def test_the_port_that_such_an_engine_has_lost_is_no_success(self):
        (port,) = (
            each['id']
            for each in self.cloud.neutron.find('port')
            if each['id'] != self.stack['port']
        )
        prepare_as_stock_heat(self)
        self.fault(BOOT, QUOTA)
        self.stack.update(self.resources('b'), disable_rollback=False)
        self.fails(self.stack, f'Port {port} of server')
        (kept,) = self.cloud.neutron.find('port', device_id=self.old)
        self.assertEqual(self.stack['port'], kept['id'])
        self.completes(self.stack.update(self.resources('a')))

    def is_cancelled_at_the_boot(self, fault):
        self.fault(BOOT, fault)
        cancel_at_the_boot(self, self.stack, self.resources('b'))
        self.ends(self.stack, 'ROLLBACK_COMPLETE')
        self.assertEqual(self.had, self.has(self.old))
        self.assertEqual(1, self.holdings()['servers'])

    def test_a_cancel_while_the_new_server_builds(self):
        self.is_cancelled_at_the_boot(proxy.LOST_REPLY)

    def test_a_cancel_before_the_new_server_has_an_id(self):
        self.is_cancelled_at_the_boot(proxy.Fault(acted=True, delay=20))

    def test_a_cancel_after_the_new_servers_engine_has_died(self):
        self.die_in('nova GET .*/servers/(?!' + self.old + ')')
        self.stack.update(self.resources('b')).wait()
        self.ends(self.stack.cancel(), 'ROLLBACK_COMPLETE')
        self.assertEqual(self.had, self.has(self.old))

    def test_a_cancel_between_the_retries_of_a_failing_boot(self):
        self.cloud.nova.boots_end_in = 'ERROR'
        self.is_cancelled_at_the_boot(lambda call: None)

    def test_a_retained_server_is_given_no_volume(self):
        self.configure(None, action_retry_limit=0)
        kept = self.resources('b', deletion_policy='Retain')
        self.fails(self.stack.update(kept), 'nvalid volume')
        self.assertEqual({self.old}, self.me.servers_of(self.stack['data']))

    def test_unless_a_rollback_makes_it(self):
        kept = self.resources('a', deletion_policy='Retain')
        self.completes(self.stack.update(kept))
        new = self.resources('b') | TOO_BIG
        self.stack.update(new, disable_rollback=False)
        self.ends(self.stack, 'ROLLBACK_COMPLETE')
        self.assertEqual(self.had, self.has(self.stack['server']))

    def test_lost_replies_and_a_death_on_the_way_back(self):
        self.fault('nova DELETE .*interface', proxy.LOST_REPLY)
        self.fault(BOOT, QUOTA)
        self.die_in('neutron POST')
        self.fault('nova POST .*interface', proxy.LOST_REPLY)
        self.rolls_back(self.resources('b'))

    def test_a_death_on_the_way_there(self):
        self.die_in('nova DELETE .*interface')
        self.completes(self.stack.update(self.resources('b')))
        self.assertEqual(self.had, self.has(self.stack['server']))
        self.assertEqual(1, self.holdings()['servers'])

    def test_a_port_that_someone_has_taken_is_no_success(self):
        self.fault(BOOT, QUOTA)
        self.fails(self.stack.update(self.resources('b')))
        self.cloud.neutron.objects['port'][self.stack['port']]['device_id'] = (
            'x'
        )
        self.fails(self.stack.update(self.resources('a')), 'has been taken')
        without = self.resources('a')
        without['server']['properties']['networks'].pop()
        self.completes(self.stack.update(without))
        self.assertEqual(['192.0.2.77'], self.has(self.old)[0])

    def break_it(self):
        server = self.cloud.nova.objects['server'][self.old]
        server.update({'status': 'ERROR', nova.STATE: 'error'})

    def test_a_server_in_error_is_deleted_for_what_it_holds(self):
        self.break_it()
        self.completes(self.stack.update(self.resources('b')))
        self.assertEqual(self.had, self.has(self.stack['server']))

    def test_but_not_if_its_policy_keeps_it(self):
        kept = {'deletion_policy': 'Retain'}
        self.completes(self.stack.update(self.resources('a', **kept)))
        self.break_it()
        self.fails(self.stack.update(self.resources('b', **kept)), 'policy')
        self.assertTrue(self.me.server(self.old))


class Addresses(watched.WatchedCase):
    """Those of a port that Heat makes, with a floating IP."""

    def resources(self, user_data, address='192.0.2.77'):
        network = {
            'subnet': 'shared',
            'fixed_ip': address,
            'floating_ip': t.ref('ip'),
        }
        ip = t.resource('OS::Neutron::FloatingIP', floating_network='public')
        return {'ip': ip} | one_server(user_data, network)

    def setUp(self):
        super().setUp()
        self.stack = self.create(self.resources('a'))

    def ends_at(self, status, address='192.0.2.77'):
        self.ends(self.stack, status)
        (port,) = self.cloud.neutron.find('port')
        (ip,) = self.cloud.neutron.find('floatingip')
        self.assertEqual(self.stack['server'], port['device_id'])
        self.assertEqual(address, port['fixed_ips'][0]['ip_address'])
        self.assertEqual(port['id'], ip['port_id'])

    def test_they_move(self):
        self.stack.update(self.resources('b'))
        self.ends_at('UPDATE_COMPLETE')

    def test_one_that_the_new_server_does_not_name_is_not_touched(self):
        (port,) = self.cloud.neutron.find('port')
        self.stack.update(self.resources('b', '192.0.2.78'))
        self.ends_at('UPDATE_COMPLETE', '192.0.2.78')
        self.assertEqual('192.0.2.77', port['fixed_ips'][0]['ip_address'])

    def test_a_late_rollback(self):
        new = self.resources('b') | TOO_BIG
        self.stack.update(new, disable_rollback=False)
        self.ends_at('ROLLBACK_COMPLETE')

    def test_a_cancel_while_the_new_server_builds(self):
        cancel_at_the_boot(self, self.stack, self.resources('b'))
        self.ends_at('ROLLBACK_COMPLETE')

    def test_a_rollback_of_what_an_engine_without_the_plugin_began(self):
        prepare_as_stock_heat(self)
        self.fault(BOOT, QUOTA)
        self.stack.update(self.resources('b'), disable_rollback=False)
        self.ends_at('ROLLBACK_COMPLETE')


class Room(case.StackCase):
    """The project may have one port, which stock Heat frees at once."""

    def allow_one_port(self, pattern, refusal):
        def quota(call):
            return refusal if self.cloud.neutron.find('port') else None

        self.fault(pattern, quota, case.ALWAYS)

    def replaces_novas_own_port(self):
        stack = self.create(one_server('a', {'network': 'shared'}))
        full = proxy.own_error(403, 'Maximum number of ports exceeded')
        self.allow_one_port(BOOT, full)
        self.completes(stack.update(one_server('b', {'network': 'shared'})))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_novas_own_port_makes_room(self):
        self.replaces_novas_own_port()

    def test_also_where_heat_does_not_retry(self):
        self.configure(None, action_retry_limit=0)
        self.replaces_novas_own_port()

    def test_so_does_that_of_a_server_that_found_no_host(self):
        self.configure(None, action_retry_limit=0)
        resources = one_server('a', {'subnet': 'shared'})
        self.cloud.nova.boots_end_in = 'ERROR'
        stack = self.fails(self.start(resources))
        self.cloud.nova.boots_end_in = 'ACTIVE'
        full = proxy.own_error(409, "Quota exceeded for resources: ['port'].")
        self.allow_one_port('neutron POST .*/ports', full)
        self.completes(stack.update(resources))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_and_that_of_a_server_that_has_broken_since(self):
        self.configure(None, action_retry_limit=0)
        stack = self.create(one_server('a', {'subnet': 'shared'}))
        server = self.cloud.nova.objects['server'][stack['server']]
        server.update({'status': 'ERROR', nova.STATE: 'error'})
        full = proxy.own_error(409, "Quota exceeded for resources: ['port'].")
        self.allow_one_port('neutron POST .*/ports', full)
        self.completes(stack.update(one_server('b', {'subnet': 'shared'})))
        self.assertEqual([], audit.problems(self.me, stack))


class DoomedVolumes(watched.WatchedCase):
    """Those with delete_on_termination, which a replace must never lose."""

    def resources(self, user_data, boot_index=0):
        mapping = {
            'volume_id': t.ref('disk'),
            'boot_index': boot_index,
            'delete_on_termination': True,
        }
        server = t.server(
            block_device_mapping_v2=[mapping], user_data=user_data
        )
        if boot_index == 0:
            del server['properties']['image']
        user = t.nothing(['server'])
        return {'disk': t.volume(), 'server': server, 'user': user}

    def begin(self, **how):
        self.stack = self.create(self.resources('a', **how))
        self.clock.sleep(10)
        self.disk = self.stack['disk']

    def ends_with_its_disk(self, status):
        self.ends(self.stack, status)
        self.clock.sleep(10)
        server = self.stack['server']
        self.assertEqual({server}, self.me.servers_of(self.disk))
        self.assertEqual(1, self.holdings()['servers'])
        path = f'/servers/{server}/os-volume_attachments'
        (mapping,) = self.me.api.get('nova', path)
        self.assertTrue(mapping['delete_on_termination'])

    def survives_a_late_rollback(self, **how):
        self.begin(**how)
        # The update fails late, while the old server still has a dependant.
        self.outage('neutron POST .*/networks', proxy.page(503), 40)
        later = {
            'slow': t.resource('OS::Neutron::Net'),
            'bad': t.volume(size=9999, depends_on=['slow']),
            'user': t.nothing(['server', 'bad']),
        }
        self.stack.update(
            self.resources('b', **how) | later, disable_rollback=False
        )
        self.ends_with_its_disk('ROLLBACK_COMPLETE')

    def test_a_root_volume_in_a_rollback_after_the_new_server_is_up(self):
        self.survives_a_late_rollback()

    def test_a_data_volume_in_such_a_rollback(self):
        self.survives_a_late_rollback(boot_index=-1)

    def test_a_cancel_while_the_old_server_is_being_deleted(self):
        self.begin()
        self.stack.update(self.resources('b'))
        while not self.me.calls('nova DELETE .*/servers/[^/]*$'):
            self.clock.sleep(0.1)
        self.stack.cancel()
        self.ends_with_its_disk('ROLLBACK_COMPLETE')

    def test_a_rollback_after_the_new_server_is_refused(self):
        self.begin()
        self.fault(BOOT, QUOTA)
        self.stack.update(self.resources('b'), disable_rollback=False)
        self.ends_with_its_disk('ROLLBACK_COMPLETE')

    def test_an_update_after_the_first_server_is_refused(self):
        self.fault(BOOT, QUOTA)
        self.stack = self.fails(self.start(self.resources('a')))
        self.disk = self.stack['disk']
        self.stack.update(self.resources('a'))
        self.ends_with_its_disk('UPDATE_COMPLETE')

    def test_an_update_after_a_boot_that_outlasted_the_timeout(self):
        self.cloud.nova.boots_end_in = 'BUILD'
        resources = self.resources('a')
        self.stack = self.fails(self.start(resources, timeout_mins=1))
        self.disk = self.stack['disk']
        (server,) = self.cloud.nova.find('server')
        server.update({'status': 'ACTIVE', nova.STATE: 'active'})
        self.stack.update(resources)
        self.ends_with_its_disk('UPDATE_COMPLETE')

    def test_a_cancel_whose_clean_up_is_stock_heats(self):
        self.begin(boot_index=-1)
        self.patchobject(ReplaceMixin, '_spare_for_relatives', return_value=())
        new = self.resources('b', boot_index=-1)
        cancel_at_the_boot(self, self.stack, new)
        self.ends_with_its_disk('ROLLBACK_COMPLETE')

    def test_one_that_an_attachment_holds_is_not_taken(self):
        self.configure(None, action_retry_limit=0)
        attached = {'disk': t.volume(), 'tie': t.attachment(volume='disk')}
        stack = self.create(attached | one_server('a'))
        old, disk = stack['server'], stack['disk']
        new = self.resources('b', boot_index=-1) | TOO_BIG
        stack.update(new, disable_rollback=False)
        self.ends(stack, 'ROLLBACK_COMPLETE')
        self.clock.sleep(10)
        self.assertEqual({old}, self.me.servers_of(disk))

    def test_a_cloud_that_deletes_softly(self):
        self.begin()
        self.cloud.nova.deletes_softly = True
        self.stack.update(self.resources('b'))
        self.ends_with_its_disk('UPDATE_COMPLETE')

    def test_one_that_the_new_server_does_not_name_goes_with_the_old(self):
        self.begin(boot_index=-1)
        new = {'disk': t.volume(), 'server': t.server(user_data='b')}
        self.completes(self.stack.update(new))
        self.clock.sleep(10)
        self.assertNotIn('volumes', self.holdings())


class Untouched(watched.WatchedCase):
    def test_novas_own_port_stays_while_there_is_room(self):
        stack = self.create(one_server('a', {'network': 'shared'}))
        self.completes(stack.update(one_server('b', {'network': 'shared'})))
        self.assertEqual([], self.me.calls('nova DELETE .*interface'))


class StuckInBuild(watched.WatchedCase):
    def test_it_does_not_hold_up_the_way_back_if_it_has_taken_nothing(self):
        old, new = (one_server(v, deletion_policy='Retain') for v in 'ab')
        stack = self.create(old)
        server = stack['server']
        self.cloud.nova.boots_end_in = 'BUILD'
        self.fails(stack.update(new, timeout_mins=1))
        self.completes(stack.update(old))
        self.assertEqual('ACTIVE', self.me.server(server)['status'])

    def test_it_does_not_hold_up_its_replacement(self):
        def resources(user_data):
            networks = [{'port': t.ref('port')}]
            return {
                'port': t.resource('OS::Neutron::Port', network='shared'),
                'server': t.server(networks=networks, user_data=user_data),
            }

        self.cloud.nova.boots_end_in = 'BUILD'
        stack = self.fails(self.start(resources('a'), timeout_mins=1))
        self.cloud.nova.boots_end_in = 'ACTIVE'
        self.completes(stack.update(resources('b')))
        self.assertEqual([], audit.problems(self.me, stack))


class LegacyRoom(Room):
    convergence = False


class LegacyAddresses(Addresses):
    convergence = False
    test_a_cancel_while_the_new_server_builds = None
    test_a_rollback_of_what_an_engine_without_the_plugin_began = None
    test_one_that_the_new_server_does_not_name_is_not_touched = None

    def test_a_rollback_after_the_new_server_is_refused(self):
        self.fault(BOOT, QUOTA)
        self.stack.update(self.resources('b'), disable_rollback=False)
        self.ends_at('ROLLBACK_COMPLETE')
