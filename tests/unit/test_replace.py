"""A server's replace takes only its ports, and gives them back."""

import json
import random

from heat.engine import check_resource
from heat.engine.resources.openstack.nova import server as stock

from heat_fixes.resources.nova.replace import ReplaceMixin
from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, nova, watched, wire

BOOT = 'nova POST .*/servers$'
UNPLUG = 'nova DELETE .*interface'
QUOTA = proxy.own_error(403, 'Quota exceeded')
TOO_BIG = {'later': t.volume(size=9999, depends_on=['server'])}


def one_server(user_data, *networks, **more):
    more |= {'networks': list(networks)} if networks else {}
    return {'server': t.server(user_data=user_data, **more)}


def with_a_port(user_data, *networks, **more):
    port = {'port': t.resource('OS::Neutron::Port', network='shared')}
    networks = *networks, {'port': t.ref('port')}
    return port | one_server(user_data, *networks, **more)


def cancel_at_the_boot(test, stack, resources):
    boots = len(test.me.calls(BOOT))
    stack.update(resources)
    test.until_called(BOOT, boots + 1)
    stack.cancel()


def prepare_as_stock_heat(test):
    prepare = stock.Server.prepare_for_replace
    test.patchobject(ReplaceMixin, 'prepare_for_replace', new=prepare)


class Handover(watched.WatchedCase):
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

    def test_the_new_server_is_refused(self):
        self.fault(BOOT, QUOTA)
        self.rolls_back(self.resources('b'))
        self.assertEqual(2, len(self.me.calls(BOOT)))

    def test_something_after_the_new_server_fails(self):
        self.rolls_back(self.resources('b') | TOO_BIG)

    def test_an_engine_without_the_plugin_has_begun_it(self):
        self.completes(self.stack.update(with_a_port('a')))
        self.had = self.has(self.old)
        prepare_as_stock_heat(self)
        self.fault(BOOT, QUOTA)
        self.rolls_back(with_a_port('b'))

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

    def test_lost_replies_and_a_death_on_the_way_back(self):
        self.fault(UNPLUG, proxy.LOST_REPLY)
        self.fault(BOOT, QUOTA)
        self.die_in('neutron POST')
        self.fault('nova POST .*interface', proxy.LOST_REPLY)
        self.rolls_back(self.resources('b'))

    def test_a_death_on_the_way_there(self):
        self.die_in(UNPLUG)
        self.completes(self.stack.update(self.resources('b')))
        self.assertEqual(self.had, self.has(self.stack['server']))
        self.assertEqual(1, self.holdings()['servers'])

    def test_a_port_that_someone_has_taken_is_no_success(self):
        self.fault(BOOT, QUOTA)
        self.fails(self.stack.update(self.resources('b')))
        (port,) = self.cloud.neutron.find('port', id=self.stack['port'])
        port['device_id'] = 'x'
        self.fails(self.stack.update(self.resources('a')), 'has been taken')
        without = self.resources('a')
        without['server']['properties']['networks'].pop()
        self.completes(self.stack.update(without))
        self.assertEqual(['192.0.2.77'], self.has(self.old))

    def test_a_port_that_was_made_anew_is_in_no_later_replaces_way(self):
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

    def test_a_rollback_of_a_server_that_may_only_be_replaced(self):
        rule = {'server': {'restricted_actions': 'update'}}
        env = {'resource_registry': {'resources': rule}}
        self.completes(self.stack.update(self.resources('a'), params=env))
        self.fault(BOOT, QUOTA)
        new = self.resources('b')
        self.stack.update(new, params=env, disable_rollback=False)
        self.ends(self.stack, 'ROLLBACK_COMPLETE')
        self.assertEqual(self.had, self.has(self.old))

    def test_its_named_address_is_free_for_another_server(self):
        network = {'network': 'shared', 'fixed_ip': '192.0.2.77'}
        other = t.server(networks=[network], depends_on=['server'])
        new = with_a_port('b') | {'other': other}
        self.completes(self.stack.update(new))
        self.assertEqual(['192.0.2.77'], self.has(self.stack['other']))

    def test_a_port_that_will_not_unplug_has_the_others_put_back(self):
        def second(call):
            is_first = len(self.me.calls(UNPLUG)) == 1
            return None if is_first else proxy.own_error(409, 'it is busy')

        self.fault(UNPLUG, second, case.ALWAYS)
        self.stack.update(self.resources('b'))
        self.fails(self.stack, f'replace server {self.old}', 'it is busy')
        self.assertEqual(self.had, self.has(self.old))
        self.assertEqual(1, len(self.me.calls(BOOT)))


class RemadePorts(case.StackCase):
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

    def test_on_a_shared_network_it_gets_another_address_and_says_so(self):
        self.forbid_addresses()
        stack = self.roll_back({'network': 'shared'})
        self.ends(stack, 'ROLLBACK_COMPLETE')
        (port,) = self.cloud.neutron.find('port', device_id=stack['server'])
        (event,) = stack.events('now has address')
        self.assertIn(port['fixed_ips'][0]['ip_address'], event)

    def test_but_not_if_the_template_names_the_address(self):
        self.forbid_addresses()
        network = {'network': 'shared', 'fixed_ip': '192.0.2.77'}
        self.ends(self.roll_back(network), 'ROLLBACK_FAILED')

    def test_it_keeps_its_kind_and_names_no_automatic_address(self):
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


class FloatingIPs(watched.WatchedCase):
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

    def test_it_moves(self):
        self.stack.update(self.resources('b'))
        self.ends_at('UPDATE_COMPLETE')

    def test_a_late_rollback(self):
        new = self.resources('b') | TOO_BIG
        self.stack.update(new, disable_rollback=False)
        self.ends_at('ROLLBACK_COMPLETE')

    def test_a_rollback_after_the_new_server_is_refused(self):
        self.fault(BOOT, QUOTA)
        self.stack.update(self.resources('b'), disable_rollback=False)
        self.ends_at('ROLLBACK_COMPLETE')

    def test_a_cancel_while_the_new_server_builds(self):
        cancel_at_the_boot(self, self.stack, self.resources('b'))
        self.ends_at('ROLLBACK_COMPLETE')


class LegacyFloatingIPs(FloatingIPs):
    convergence = False
    test_a_cancel_while_the_new_server_builds = None


class OverlappingUpdates(watched.WatchedCase):
    """A second update comes while the first is unplugging the port."""

    def overlap(self, second, seed):
        dice = random.Random(seed)
        self.cloud.nova.unplug_seconds = dice.uniform(0.5, 3)
        stack = self.create(with_a_port('a'))
        unplugs = len(self.me.calls(UNPLUG))
        stack.update(with_a_port('b'))
        self.until_called(UNPLUG, unplugs + 1)
        self.clock.sleep(dice.uniform(0, 1))
        self.completes(stack.update(with_a_port(second)))
        (server,) = self.cloud.nova.find('server')
        (port,) = self.cloud.neutron.find('port')
        self.assertEqual(server['id'], port['device_id'], seed)
        self.assertEqual(server['id'], stack['server'], seed)
        self.deletes_cleanly(stack)

    def test_another_change_ends_with_one_server(self):
        for seed in range(6):
            self.overlap('c', seed)

    def test_going_back_ends_with_the_port_on_it(self):
        for seed in range(6):
            self.overlap('a', seed)

    def test_so_does_going_back_before_the_port_is_recorded(self):
        look = 'neutron GET .*/floatingips'
        slow = wire.Then(function=lambda: self.clock.sleep(0.2))
        self.fault(look, slow, case.ALWAYS)
        self.cloud.nova.unplug_seconds = 0
        # The work that Heat sends again may wait in a queue.
        send = check_resource.CheckResource.retrigger_check_resource
        self.patchobject(
            check_resource.CheckResource,
            'retrigger_check_resource',
            new=lambda *args: (self.clock.sleep(5), send(*args)),
        )
        for _ in range(3):
            stack, looks = (
                self.create(with_a_port('a')),
                len(self.me.calls(look)),
            )
            stack.update(with_a_port('b'))
            self.until_called(look, looks + 1)
            self.completes(stack.update(with_a_port('a')))
            (port,) = self.cloud.neutron.find('port', id=stack['port'])
            self.assertEqual(stack['server'], port['device_id'])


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


class LegacyRoom(Room):
    convergence = False


class ValueSpecs(case.StackCase):
    def test_a_port_that_is_made_anew_has_them(self):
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
