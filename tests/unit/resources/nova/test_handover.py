"""A server gets its ports back when its replace is undone."""

import json

from heat.engine.resources.openstack.nova import server as stock

from heat_fixes.resources.nova.replace import ReplaceMixin
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, nova, watched
from tests.unit.examples import one_server, with_a_port

BOOT = 'nova POST .*/servers$'
UNPLUG = 'nova DELETE .*interface'
QUOTA = proxy.own_error(403, 'Quota exceeded')
TOO_BIG = {'later': t.volume(size=9999, depends_on=['server'])}


def cancel_at_the_boot(test, stack, resources):
    boots = len(test.me.calls(BOOT))
    stack.update(resources)
    test.until_called(BOOT, boots + 1)
    stack.cancel()


def prepare_as_stock_heat(test):
    prepare = stock.Server.prepare_for_replace
    test.patchobject(ReplaceMixin, 'prepare_for_replace', new=prepare)


class PortsInAFailedServerReplace(watched.WatchedCase):
    def resources(self, user_data, **more):
        novas = {'network': 'shared', 'fixed_ip': '192.0.2.77'}
        return with_a_port(user_data, novas, **more)

    def has(self, server_id):
        ports = self.cloud.neutron.find('port', device_id=server_id)
        return sorted(port['fixed_ips'][0]['ip_address'] for port in ports)

    def setUp(self):
        super().setUp()
        self.stack = self.create(self.resources('a'))
        self.old = self.stack['server']
        self.had = self.has(self.old)

    def rolls_back(self, resources):
        self.stack.update(resources, disable_rollback=False)
        self.ends(self.stack, 'ROLLBACK_COMPLETE')
        self.assertEqual(self.had, self.has(self.stack['server']))
        self.assertNotIn('heat_fixes', str(self.stack.data('server')))
        self.deletes_cleanly(self.stack)

    def test_ports_come_back_if_the_new_server_is_refused(self):
        self.fault(BOOT, QUOTA)
        self.rolls_back(self.resources('b'))
        self.assertEqual(2, len(self.me.calls(BOOT)))

    def test_ports_come_back_if_a_resource_after_the_new_server_fails(self):
        self.rolls_back(self.resources('b') | TOO_BIG)

    def test_ports_come_back_if_stock_heat_began_the_replace(self):
        self.completes(self.stack.update(with_a_port('a')))
        self.had = self.has(self.old)
        prepare_as_stock_heat(self)
        self.fault(BOOT, QUOTA)
        self.rolls_back(with_a_port('b'))

    def test_a_later_update_gives_back_ports_that_stock_heat_took(self):
        """Release 1.0.0, too, leaves the replace to Heat's own code."""
        self.completes(self.stack.update(with_a_port('a')))
        had = self.has(self.old)
        prepare_as_stock_heat(self)
        self.fault(BOOT, QUOTA)
        self.fails(self.stack.update(with_a_port('b')))
        self.assertEqual([], self.has(self.old))
        self.completes(self.stack.update(with_a_port('a')))
        self.assertEqual(had, self.has(self.old))
        self.assertNotIn('heat_fixes', str(self.stack.data('server')))
        self.deletes_cleanly(self.stack)

    def is_cancelled_at_the_boot(self, fault):
        self.fault(BOOT, fault)
        cancel_at_the_boot(self, self.stack, self.resources('b'))
        self.ends(self.stack, 'ROLLBACK_COMPLETE')
        self.assertEqual(self.had, self.has(self.old))
        self.assertEqual(1, self.holdings()['servers'])

    def test_ports_come_back_after_a_cancel_while_the_new_server_builds(self):
        self.is_cancelled_at_the_boot(proxy.LOST_REPLY)

    def test_ports_come_back_after_a_cancel_before_the_boots_reply(self):
        self.is_cancelled_at_the_boot(proxy.Fault(acted=True, delay=20))

    def test_ports_come_back_after_an_engines_death_and_a_cancel(self):
        self.die_in('nova GET .*/servers/(?!' + self.old + ')')
        self.stack.update(self.resources('b')).wait()
        self.ends(self.stack.cancel(), 'ROLLBACK_COMPLETE')
        self.assertEqual(self.had, self.has(self.old))

    def test_ports_come_back_after_a_cancel_between_failing_boots(self):
        self.cloud.nova.boots_end_in = 'ERROR'
        self.is_cancelled_at_the_boot(lambda call: None)

    def test_ports_come_back_in_spite_of_lost_replies_and_a_death(self):
        self.fault(UNPLUG, proxy.LOST_REPLY)
        self.fault(BOOT, QUOTA)
        self.die_in('neutron POST')
        self.fault('nova POST .*interface', proxy.LOST_REPLY)
        self.rolls_back(self.resources('b'))

    def test_the_new_server_gets_the_ports_after_a_death_in_the_unplug(self):
        self.die_in(UNPLUG)
        self.completes(self.stack.update(self.resources('b')))
        self.assertEqual(self.had, self.has(self.stack['server']))
        self.assertEqual(1, self.holdings()['servers'])

    def test_going_back_fails_if_someone_has_taken_a_port(self):
        self.fault(BOOT, QUOTA)
        self.fails(self.stack.update(self.resources('b')))
        (port,) = self.cloud.neutron.find('port', id=self.stack['port'])
        port['device_id'] = 'x'
        self.fails(self.stack.update(self.resources('a')), 'has been taken')
        without = self.resources('a')
        without['server']['properties']['networks'].pop()
        self.completes(self.stack.update(without))
        self.assertEqual(['192.0.2.77'], self.has(self.old))

    def test_a_port_that_was_made_again_does_not_block_a_later_replace(self):
        self.fault(BOOT, QUOTA)
        self.stack.update(self.resources('b'), disable_rollback=False)
        self.ends(self.stack, 'ROLLBACK_COMPLETE')
        self.completes(self.stack.update(self.resources('b')))
        self.assertEqual(self.had, self.has(self.stack['server']))
        self.deletes_cleanly(self.stack)

    def test_a_rollback_that_fails_has_given_the_ports_back_first(self):
        def glance_goes_down(call):
            down = proxy.own_error(500, 'out of order')
            self.me.inject('glance GET', down, case.ALWAYS)
            return QUOTA

        self.fault(BOOT, glance_goes_down)
        self.stack.update(self.resources('b'), disable_rollback=False)
        self.ends(self.stack, 'ROLLBACK_FAILED')
        self.assertEqual(self.had, self.has(self.old))

    def test_ports_come_back_to_a_server_whose_updates_are_restricted(self):
        rule = {'server': {'restricted_actions': 'update'}}
        env = {'resource_registry': {'resources': rule}}
        self.completes(self.stack.update(self.resources('a'), params=env))
        self.fault(BOOT, QUOTA)
        new = self.resources('b')
        self.stack.update(new, params=env, disable_rollback=False)
        self.ends(self.stack, 'ROLLBACK_COMPLETE')
        self.assertEqual(self.had, self.has(self.old))

    def test_the_old_servers_named_address_is_free_for_another_server(self):
        network = {'network': 'shared', 'fixed_ip': '192.0.2.77'}
        other = t.server(networks=[network], depends_on=['server'])
        new = with_a_port('b') | {'other': other}
        self.completes(self.stack.update(new))
        self.assertEqual(['192.0.2.77'], self.has(self.stack['other']))

    def test_if_one_port_will_not_unplug_the_others_are_put_back(self):
        def second(call):
            is_first = len(self.me.calls(UNPLUG)) == 1
            return None if is_first else proxy.own_error(409, 'it is busy')

        self.fault(UNPLUG, second, case.ALWAYS)
        self.stack.update(self.resources('b'))
        self.fails(self.stack, f'replace server {self.old}', 'it is busy')
        self.assertEqual(self.had, self.has(self.old))
        self.assertEqual(1, len(self.me.calls(BOOT)))


class PortsThatARollbackMakesAgain(case.StackCase):
    """Nova deletes a port of its own making when it is unplugged."""

    convergence = False  # which takes every port, as stock Heat does

    def roll_back(self, network):
        stack = self.create(one_server('a', network))
        (self.port,) = self.cloud.neutron.find('port')
        self.change()
        self.fault(BOOT, QUOTA)
        return stack.update(one_server('b', network), disable_rollback=False)

    def change(self):
        """What the port is like before the update."""

    def forbid_addresses(self):
        def policy(call):
            return proxy.refusal(403) if b'ip_address' in call.body else None

        self.fault('neutron POST .*/ports', policy, case.ALWAYS)

    def test_a_port_gets_another_address_if_policy_forbids_the_old_one(self):
        self.forbid_addresses()
        stack = self.roll_back({'network': 'shared'})
        self.ends(stack, 'ROLLBACK_COMPLETE')
        (port,) = self.cloud.neutron.find('port', device_id=stack['server'])
        (event,) = stack.events('now has address')
        self.assertIn(port['fixed_ips'][0]['ip_address'], event)

    def test_the_rollback_fails_if_policy_forbids_the_templates_address(self):
        self.forbid_addresses()
        network = {'network': 'shared', 'fixed_ip': '192.0.2.77'}
        self.ends(self.roll_back(network), 'ROLLBACK_FAILED')

    def test_a_port_keeps_its_settings_and_asks_for_no_slaac_address(self):
        neutron = self.cloud.neutron
        (shared,) = neutron.find('network', name='shared')
        slaac = neutron.add(
            'subnet',
            network_id=shared['id'],
            cidr='2001:db8::/64',
            ipv6_address_mode='slaac',
        )
        kind = {'binding:vnic_type': 'direct', 'qos_policy_id': 'slow'}

        def change():
            address = {'subnet_id': slaac['id'], 'ip_address': '2001:db8::9'}
            self.port['fixed_ips'].append(address)
            self.port.update(kind)

        self.change = change
        self.ends(self.roll_back({'network': 'shared'}), 'ROLLBACK_COMPLETE')
        asked = json.loads(self.me.calls('neutron POST')[-1].body)['port']
        self.assertEqual(
            [self.port['fixed_ips'][0], {'subnet_id': slaac['id']}],
            asked['fixed_ips'],
        )
        self.assertEqual(kind, {key: asked[key] for key in kind})


class FloatingIpInAServerReplace(watched.WatchedCase):
    """One on a port that Heat makes."""

    def resources(self, user_data):
        network = {'subnet': 'shared', 'floating_ip': t.ref('ip')}
        ip = t.resource('OS::Neutron::FloatingIP', floating_network='public')
        return {'ip': ip} | one_server(user_data, network)

    def setUp(self):
        super().setUp()
        self.stack = self.create(self.resources('a'))

    def ends_at(self, status):
        self.ends(self.stack, status)
        (port,) = self.cloud.neutron.find('port')
        (ip,) = self.cloud.neutron.find('floatingip')
        self.assertEqual(self.stack['server'], port['device_id'])
        self.assertEqual(port['id'], ip['port_id'])

    def test_the_floating_ip_moves_to_the_new_server(self):
        self.stack.update(self.resources('b'))
        self.ends_at('UPDATE_COMPLETE')

    def test_the_floating_ip_comes_back_after_a_late_failure(self):
        new = self.resources('b') | TOO_BIG
        self.stack.update(new, disable_rollback=False)
        self.ends_at('ROLLBACK_COMPLETE')

    def test_the_floating_ip_comes_back_if_the_new_server_is_refused(self):
        self.fault(BOOT, QUOTA)
        self.stack.update(self.resources('b'), disable_rollback=False)
        self.ends_at('ROLLBACK_COMPLETE')

    def test_the_floating_ip_comes_back_after_a_cancel_in_the_boot(self):
        cancel_at_the_boot(self, self.stack, self.resources('b'))
        self.ends_at('ROLLBACK_COMPLETE')


class FloatingIpInALegacyServerReplace(FloatingIpInAServerReplace):
    convergence = False
    test_the_floating_ip_comes_back_after_a_cancel_in_the_boot = None


class PortsWithValueSpecs(case.StackCase):
    def test_a_port_that_is_made_again_has_its_value_specs(self):
        specs = {'dns_name': 'web'}
        network = {
            'subnet': 'shared',
            'fixed_ip': '192.0.2.77',
            'port_extra_properties': {'value_specs': specs},
        }
        stack = self.create(one_server('a', network))
        (old,) = self.cloud.nova.find('server')
        old.update({'status': 'ERROR', nova.STATE: 'error'})
        self.fault(BOOT, QUOTA)
        self.fails(stack.update(one_server('b', network)))
        for port in self.cloud.neutron.find('port'):  # the new server's
            self.cloud.neutron.remove('port', port)
        old.update({'status': 'ACTIVE', nova.STATE: 'active'})
        self.completes(stack.update(one_server('a', network)))
        (port,) = self.cloud.neutron.find('port', device_id=old['id'])
        self.assertEqual('web', port.get('dns_name'))


class PortsThatStockHeatTook(watched.WatchedCase):
    def resources(self, user_data):
        port = t.resource('OS::Neutron::Port', network='shared')
        networks = {'port': t.ref('port')}, {'port': t.ref('second')}
        more = {'second': port} | one_server(user_data, *networks)
        return with_a_port(user_data) | more

    def setUp(self):
        super().setUp()
        self.stack = self.create(with_a_port('a'))
        self.old = self.stack['server']
        prepare_as_stock_heat(self)

    def fail_a_replace(self):
        self.fault(BOOT, QUOTA)
        self.fails(self.stack.update(self.resources('b')))

    def goes_back_with_its_own_ports(self):
        self.completes(self.stack.update(self.resources('a')))
        ports = self.cloud.neutron.find('port', device_id=self.old)
        self.assertCountEqual(
            [self.stack['port'], self.stack['second']],
            [port['id'] for port in ports],
        )

    def test_a_port_that_the_user_added_and_removed_stays_off(self):
        port = t.resource('OS::Neutron::Port', network='shared')
        port_id = self.create({'port': port})['port']
        (by_hand,) = self.cloud.neutron.find('port', id=port_id)
        by_hand['device_id'] = self.old
        self.completes(self.stack.update(self.resources('a')))
        by_hand['device_id'] = ''
        self.fail_a_replace()
        self.goes_back_with_its_own_ports()

    def test_all_come_back_if_the_engine_dies_while_it_records_them(self):
        self.completes(self.stack.update(self.resources('a')))
        self.fail_a_replace()
        self.die_in(f'neutron GET .*/ports/{self.stack["second"]}')
        self.goes_back_with_its_own_ports()
