"""A server's replace and update: the variations, on the fake."""

from heat.common import exception

from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, nova, watched

BOOT = 'nova POST .*/servers$'
QUOTA = proxy.own_error(403, 'Quota exceeded')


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
        too_big = t.volume(size=9999, depends_on=['server'])
        self.rolls_back(self.resources('b') | {'later': too_big})

    def is_cancelled_at_the_boot(self, fault):
        self.fault(BOOT, fault)
        self.stack.update(self.resources('b'))
        while not self.me.calls(BOOT)[1:]:
            self.clock.sleep(0.1)
        self.ends(self.stack.cancel(), 'ROLLBACK_COMPLETE')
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

    def test_novas_own_port_goes_only_if_the_new_server_finds_no_room(self):
        def server(user_data):
            networks = [{'network': 'public'}]
            return {'s': t.server(networks=networks, user_data=user_data)}

        stack = self.create(server('a'))
        self.completes(stack.update(server('b')))
        self.assertEqual([], self.me.calls('nova DELETE .*interface'))
        full = proxy.own_error(403, 'Maximum number of ports exceeded')
        self.fault(BOOT, full)
        self.completes(stack.update(server('c')))
        self.assertEqual(1, len(self.me.calls('nova DELETE .*interface')))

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


class StuckInBuild(watched.WatchedCase):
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


class Legacy(case.StackCase):
    convergence = False

    def test_novas_own_port_makes_room_as_in_stock_heat(self):
        def server(user_data):
            networks = [{'network': 'shared'}]
            return {'s': t.server(networks=networks, user_data=user_data)}

        def quota(call):
            return QUOTA if self.cloud.neutron.find('port') else None

        stack = self.create(server('a'))
        self.fault(BOOT, quota, case.ALWAYS)
        self.completes(stack.update(server('b')))
        self.assertEqual([], audit.problems(self.me, stack))


class KeptValues(watched.WatchedCase):
    def retire(self, resources, **arguments):
        stack = self.create(resources, **arguments)
        self.cloud.glance.objects['image'].clear()
        self.addCleanup(
            lambda: self.assertEqual([], self.me.calls('nova DELETE'))
        )
        return stack

    def test_an_unrelated_change(self):
        resources = t.only(t.cluster(), 'server0')
        stack = self.retire(resources)
        self.completes(stack.update(resources | {'n': t.nothing()}))

    def test_in_a_group(self):
        group = t.group(1, 'OS::Nova::Server', **t.server()['properties'])
        stack = self.retire({'all': group})
        self.completes(stack.update({'all': group, 'n': t.nothing()}))

    def test_a_new_server_and_a_replacement_are_refused(self):
        stack = self.retire({'server': t.server()})
        for resources in (
            {'server': t.server(), 'second': t.server()},
            {'server': t.server(user_data='new')},
            {'server': t.server(image='other')},
        ):
            self.assertRaises(
                exception.StackValidationFailed, stack.update, resources
            )

    def test_a_replacement_that_shows_only_later_takes_nothing(self):
        def resources(text):
            user_data = {'get_attr': ['text', 'value']}
            server = t.server(
                user_data=user_data, networks=[{'network': 'shared'}]
            )
            return {'text': t.value(text), 'server': server}

        self.fails(self.retire(resources('a')).update(resources('b')), 'tiny')
