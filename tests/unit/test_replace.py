"""A server's replace and update: the variations, on the fake."""

from heat.common import exception

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import nova, watched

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
        rule = self.fault(BOOT, fault)
        self.stack.update(self.resources('b'))
        while not rule.hits:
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
