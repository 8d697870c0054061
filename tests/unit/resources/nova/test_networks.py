"""A server has the ports of its template, whatever has failed on the way."""

import itertools

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, watched, wire

ATTACH, DETACH = 'nova POST .*/os-interface', 'nova DELETE .*/os-interface'
SHARED, OWN = {'network': 'shared'}, {'network': t.ref('net')}
SUBNET, PORT = {'subnet': t.ref('subnet')}, {'port': t.ref('port')}
ADDRESS = OWN | {'fixed_ip': '198.51.100.77'}
REFUSED = proxy.own_error(403, 'Policy does not allow that.')


class NetworksCase(watched.WatchedCase):
    def resources(self, networks, **more):
        is_grouped = networks and not any(
            {'port', 'allocate_network'} & set(each) for each in networks
        )
        groups = [t.ref('group')] if is_grouped else []
        return t.network() | {
            'group': t.resource('OS::Neutron::SecurityGroup'),
            'port': t.resource(
                'OS::Neutron::Port', ['subnet'], network=t.ref('net')
            ),
            'server': t.server(
                depends_on=['subnet', 'port', 'group'],
                networks=networks,
                **({'security_groups': groups} if self.has_groups else {}),
                **more,
            ),
        }

    has_groups = True

    def begin(self, *networks):
        self.stack = self.create(self.resources(list(networks)))

    def update(self, *networks, **arguments):
        return self.stack.update(self.resources(list(networks)), **arguments)

    def ports(self):
        return self.cloud.neutron.find('port', device_id=self.stack['server'])

    def has(self, shared=0, own=0):
        """The server has so many ports, and the project has no others."""
        ports = self.ports()
        is_own = [port['network_id'] == self.stack['net'] for port in ports]
        self.assertEqual(
            (shared, own), (is_own.count(False), is_own.count(True))
        )
        free = self.cloud.neutron.find('port', device_id='')
        self.assertEqual(
            [], [x for x in free if x['id'] != self.stack['port']]
        )

    def is_in_its_group(self):
        for port in self.ports():
            if port['network_id'] == self.stack['net']:
                self.assertEqual(
                    [self.stack['group']], port['security_groups']
                )


class LostRepliesToAnAttach(NetworksCase):
    def test_each_loss_ends_in_one_new_port_in_the_servers_group(self):
        faults = (
            proxy.page(504).after_acting(),
            proxy.page(504),
            proxy.late_after_504(200),
            proxy.own_error(409, 'The instance is busy'),
        )
        self.begin(SHARED)
        for entry, fault in itertools.product((OWN, ADDRESS), faults):
            self.fault(ATTACH, fault)
            self.completes(self.update(SHARED, entry))
            self.clock.sleep(300)
            self.has(shared=1, own=1)
            self.is_in_its_group()
            self.completes(self.update(SHARED))
        self.deletes_cleanly(self.stack)

    def test_a_port_that_the_user_attaches_meanwhile_is_left_alone(self):
        def attach_by_hand(call):
            path = f'/servers/{self.stack["server"]}/os-interface'
            given = {'net_id': self.stack['net']}
            self.own = self.me.api.post(
                'nova', path, interfaceAttachment=given
            )
            return proxy.page(504)

        self.begin(SHARED)
        self.fault(ATTACH, attach_by_hand)
        self.completes(self.update(SHARED, OWN))
        self.has(shared=1, own=2)
        (port,) = self.cloud.neutron.find('port', id=self.own['port_id'])
        self.assertEqual([], port['security_groups'])

    def test_an_engine_that_dies_in_any_request_adds_each_port_once(self):
        for pattern in ('neutron POST .*/ports', ATTACH):
            self.begin(SHARED)
            self.die_in(pattern)
            self.completes(self.update(SHARED, OWN, OWN))
            self.has(shared=1, own=2)
            self.is_in_its_group()
            self.deletes_cleanly(self.stack)


class AfterAFailedChange(NetworksCase):
    def fail_second_attach(self):
        self.fault(ATTACH, wire.Then(function=lambda: None))
        self.fault(ATTACH, REFUSED)

    def test_the_same_update_attaches_only_what_is_missing(self):
        self.begin(SHARED)
        self.fail_second_attach()
        self.fails(self.update(SHARED, OWN, SUBNET))
        self.completes(self.update(SHARED, OWN, SUBNET))
        self.has(shared=1, own=2)
        self.is_in_its_group()
        self.assertNotIn('network_change', str(self.stack.data('server')))

    def test_the_old_template_takes_the_added_ports_away(self):
        self.begin(SHARED)
        (first,) = self.ports()
        self.fail_second_attach()
        self.fails(self.update(SHARED, ADDRESS, OWN))
        self.completes(self.update(SHARED))
        self.has(shared=1)
        self.assertEqual([first], self.ports())

    def test_a_rollback_gives_a_removed_network_back(self):
        self.begin(SHARED)
        self.fault(ATTACH, REFUSED)
        self.ends(
            self.update(OWN, disable_rollback=False), 'ROLLBACK_COMPLETE'
        )
        self.has(shared=1)

    def test_a_later_step_that_fails_adds_no_second_port(self):
        self.cloud.nova.add('flavor', name='big', vcpus=1, ram=32, disk=1)
        self.begin(SHARED)
        wanted = self.resources([SHARED, OWN], flavor='big')
        self.fault('nova POST .*/action', REFUSED)
        self.fails(self.stack.update(wanted))
        self.completes(self.stack.update(wanted))
        self.has(shared=1, own=1)

    def test_a_suspended_server_fails_at_once_with_the_next_step(self):
        self.begin(SHARED)
        self.me.act(self.stack['server'], 'suspend', 'SUSPENDED')
        self.fails(self.update(SHARED, OWN), 'openstack server resume')
        self.assertEqual(1, len(self.me.calls(ATTACH)))
        self.deletes_cleanly(self.stack)

    def test_an_address_whose_groups_were_refused_gets_them_or_goes(self):
        for networks in ([SHARED, ADDRESS], [SHARED]):
            self.begin(SHARED)
            self.fault('neutron PUT .*/ports/', REFUSED)
            self.fails(self.update(SHARED, ADDRESS))
            self.completes(self.update(*networks))
            self.has(shared=1, own=len(networks) - 1)
            self.is_in_its_group()
            self.deletes_cleanly(self.stack)

    def test_a_port_whose_attach_was_refused_does_not_stay(self):
        self.begin(SHARED)
        self.fault(ATTACH, REFUSED)
        self.fails(self.update(SHARED, OWN, SUBNET))
        self.has(shared=1)

    def test_the_old_template_waits_for_a_detach_that_is_under_way(self):
        self.begin(SHARED, OWN)
        self.cloud.nova.unplug_seconds = 90
        self.fails(self.update(SHARED, timeout_mins=1))
        self.completes(self.update(SHARED, OWN, timeout_mins=60))
        self.clock.sleep(90)
        self.has(shared=1, own=1)


class AfterAFailedChangeInALegacyStack(AfterAFailedChange):
    convergence = False


class AfterAFailedChangeOfANamedPort(NetworksCase):
    has_groups = False
    FLOATING = {'port': t.ref('port'), 'floating_ip': t.ref('address')}

    def resources(self, networks, **more):
        address = t.only(t.associated(), 'address')
        return super().resources(networks, **more) | address

    def test_a_port_that_is_detached_and_attached_again_is_not_lost(self):
        for refused, entry in itertools.product(
            (DETACH, ATTACH), (PORT, self.FLOATING)
        ):
            self.begin(PORT)
            self.fault(refused, REFUSED)
            self.fails(self.update(self.FLOATING))
            self.completes(self.update(entry))
            self.has(own=1)
            (address,) = self.cloud.neutron.find('floatingip')
            self.assertEqual(entry != PORT, bool(address['port_id']))
            self.deletes_cleanly(self.stack)

    def test_a_port_that_the_update_deletes_is_not_kept_for_its_network(self):
        self.begin(PORT)
        wanted = t.network() | {'server': t.server(networks=[OWN])}
        self.fault(ATTACH, REFUSED)
        self.fails(self.stack.update(wanted))
        self.completes(self.stack.update(wanted))
        self.assertEqual(1, len(self.ports()))


class PortsThatMoveBetweenServers(case.StackCase):
    def test_a_server_waits_for_a_port_that_another_is_giving_up(self):
        def servers(holder):
            port = t.resource('OS::Neutron::Port', network='shared')
            both = {'old': t.server(), 'new': t.server()}
            return both | {'port': port, holder: t.server(networks=[PORT])}

        stack = self.create(servers('old'))
        self.cloud.nova.unplug_seconds = 5
        self.completes(stack.update(servers('new')))
        (port,) = self.cloud.neutron.find('port')
        self.assertEqual(stack['new'], port['device_id'])


class TwoEntriesForOneNetwork(NetworksCase):
    def test_the_right_port_goes_in_whatever_order_nova_lists_them(self):
        self.begin(OWN, ADDRESS)
        ports = self.cloud.neutron.objects['port']
        for port_id in reversed(list(ports)):
            ports[port_id] = ports.pop(port_id)
        self.completes(self.update(SHARED))
        self.has(shared=1)


class PortsThatAreDetachedByHand(NetworksCase):
    def test_an_added_port_does_not_block_its_subnets_delete(self):
        self.begin(SHARED)
        self.completes(self.update(SHARED, OWN))
        port = self.ports()[-1]
        path = f'/servers/{self.stack["server"]}/os-interface/{port["id"]}'
        self.me.api.delete('nova', path)
        self.clock.sleep(10)
        groups = [t.ref('group')]
        kept = t.only(self.resources([SHARED]), 'group') | {
            'server': t.server(networks=[SHARED], security_groups=groups)
        }
        self.completes(self.stack.update(kept))


class EveryFormOfNetworks(NetworksCase):
    has_groups = False
    # Each value of "networks", with its ports on the two networks.
    FORMS = (
        ([{'allocate_network': 'none'}], 0, 0),
        ([SHARED], 1, 0),
        ([OWN, OWN], 0, 2),
        ([SUBNET, SHARED], 1, 1),
        ([ADDRESS], 0, 1),
        ([PORT, SHARED], 1, 1),
    )

    def test_an_update_leads_from_each_form_to_each_other(self):
        self.begin(SHARED)
        for pair in itertools.combinations(self.FORMS, 2):
            for networks, *counts in pair:
                self.completes(self.update(*networks))
                self.has(*counts)
        self.deletes_cleanly(self.stack)

    def test_each_form_is_restored_after_a_change_has_failed(self):
        self.begin(SHARED)
        for networks, *counts in self.FORMS:
            self.completes(self.update(*networks))
            self.fault(ATTACH, REFUSED)
            self.fails(self.update({'network': 'public'}))
            self.completes(self.update(*networks))
            self.has(*counts)

    def test_an_empty_list_leaves_the_choice_of_network_to_nova(self):
        self.begin(OWN)
        self.completes(self.update())
        self.has(shared=1)

    def test_novas_choice_is_not_added_twice_after_a_later_failure(self):
        self.cloud.nova.add('flavor', name='big', vcpus=1, ram=32, disk=1)
        self.begin(OWN)
        wanted = self.resources([], flavor='big')
        self.fault('nova POST .*/action', REFUSED)
        self.fails(self.stack.update(wanted))
        self.completes(self.stack.update(wanted))
        self.has(shared=1)


class AutomaticNetworks(case.StackCase):
    def test_the_only_network_is_attached(self):
        stack = self.create({'server': t.server()})
        net = self.me.api.post(
            'neutron', '/networks', network={'shared': True}
        )
        auto = t.server(networks=[{'allocate_network': 'auto'}])
        self.completes(stack.update({'server': auto}))
        (port,) = self.cloud.neutron.find('port', device_id=stack['server'])
        self.assertEqual(net['id'], port['network_id'])
