"""Heat reports what the services have done, and explains its waits."""

import time

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base

SHARED = {'network': 'shared'}


@base.slow
class Waits(base.Scenario):
    @base.extra
    def test_a_server_delete_that_nova_has_lost_is_reported_and_resent(self):
        stack = self.create({'server': t.server()})
        server = stack['server']
        self.fault('nova DELETE /v2.1/servers/', proxy.IGNORED)
        self.deletes_cleanly(stack)
        self.assertTrue(stack.events(f'for server {server}, which is ACTIVE'))

    @base.extra
    def test_a_delete_that_neutron_refuses_names_its_blocker_early(self):
        stack = self.create(t.network())
        port = self.me.api.post(
            'neutron', '/ports', port={'network_id': stack['net']}
        )
        stack.delete()
        (event,) = wait_for(
            lambda: stack.events('Waiting'), 'an event', every=2
        )
        self.assertIn(port['id'], event)
        self.me.api.delete('neutron', f'/ports/{port["id"]}')
        self.completes(stack)
        self.leaves()


@base.slow
class Volumes(base.Scenario):
    def type_with_no_back_end(self):
        specs = {'volume_backend_name': 'nowhere'}
        given = {'name': self.me.name, 'extra_specs': specs}
        self.cloud.admin.post('cinder', '/types', volume_type=given)
        return self.me.name

    @base.extra
    def test_a_retype_is_judged_by_the_type_that_the_volume_has(self):
        stack = self.create({'volume': t.volume()})
        before = self.me.volume(stack['volume'])['volume_type']
        nowhere = t.volume(volume_type=self.type_with_no_back_end())
        self.fails(stack.update({'volume': nowhere}), f'left it as {before}')
        self.completes(
            stack.update({'volume': t.volume(volume_type='multiattach')})
        )
        self.assertEqual(
            'multiattach', self.me.volume(stack['volume'])['volume_type']
        )

    @base.extra
    def test_a_resize_beyond_the_back_end_fails_in_cinders_words(self):
        stack = self.create({'volume': t.volume()})
        self.fails(
            stack.update({'volume': t.volume(size=10**6)}), 'extend volume:'
        )
        self.assertEqual(1, self.me.volume(stack['volume'])['size'])

    @base.extra
    def test_a_create_with_no_back_end_fails_in_cinders_words(self):
        nowhere = t.volume(volume_type=self.type_with_no_back_end())
        stack = self.start({'volume': nowhere})
        self.fails(stack, 'any available weighted backend', seconds=240)
        self.deletes_cleanly(stack)

    @base.extra
    def test_a_reservation_that_only_cinder_has_is_removed(self):
        stack = self.create({'server': t.server(), 'volume': t.volume()})
        ends = {
            'volume_uuid': stack['volume'],
            'instance_uuid': stack['server'],
        }
        self.me.api.post('cinder', '/attachments', attachment=ends)
        self.me.wait_for_volume(stack['volume'], 'reserved')
        self.deletes_cleanly(stack)


class Networking(base.Scenario):
    def routed(self, name, **more):
        resources = (
            t.associated(name, depends_on=['interface'], **more) | t.routed()
        )
        gateway = {'external_gateway_info': {'network': 'public'}}
        resources['router'] = t.resource('OS::Neutron::Router', **gateway)
        resources['port'] = t.resource(
            'OS::Neutron::Port', ['subnet'], network=t.ref('net')
        )
        return resources | {'user': t.value(t.ref(name))}

    @base.extra
    def test_an_association_stays_bound_through_a_rename_and_a_typo(self):
        stack = self.create(self.routed('old'))
        self.completes(stack.update(self.routed('new')))
        self.fails(
            stack.update(self.routed('new', fixed_ip_address='192.0.2.9'))
        )
        address = f'/floatingips/{stack["address"]}'
        self.assertEqual(
            stack['port'], self.me.api.get('neutron', address)['port_id']
        )
        self.completes(stack.update(self.routed('new')))
        self.assertEqual(
            stack['port'], self.me.api.get('neutron', address)['port_id']
        )
        self.deletes_cleanly(stack)

    @base.extra
    def test_a_renamed_port_with_a_fixed_address_names_the_old_one(self):
        def named(name):
            addresses = [{'ip_address': '198.51.100.77'}]
            port = t.resource(
                'OS::Neutron::Port',
                ['subnet'],
                network=t.ref('net'),
                fixed_ips=addresses,
            )
            return t.network() | {name: port, 'user': t.value(t.ref(name))}

        stack = self.create(named('old'))
        self.fails(
            stack.update(named('new')), f'{stack["old"]} of resource old'
        )
        self.deletes_cleanly(stack)

    @base.extra
    def test_networks_are_added_once_and_in_the_group_after_a_504(self):
        def on(*networks):
            server = t.server(
                depends_on=['subnet'],
                networks=list(networks),
                security_groups=[t.ref('group')],
            )
            group = t.resource('OS::Neutron::SecurityGroup')
            return t.network() | {'group': group, 'server': server}

        def groups_of_ports():
            ports = self.me.api.get(
                'neutron', f'/ports?project_id={self.me.id}'
            )
            return [port['security_groups'] for port in ports]

        stack, own = self.create(on(SHARED)), {'network': t.ref('net')}
        wanted = on(SHARED, own, own | {'fixed_ip': '198.51.100.77'})
        self.fault(
            'nova POST .*/os-interface', proxy.page(504).after_acting(), 2
        )
        self.completes(stack.update(wanted))
        self.completes(stack.update(wanted))
        self.assertEqual([[stack['group']]] * 3, groups_of_ports())
        self.completes(stack.update(on(SHARED)))
        self.assertEqual([[stack['group']]], groups_of_ports())
        self.deletes_cleanly(stack)

    @base.extra
    def test_the_replace_of_a_shelved_server_fails_with_the_next_step(self):
        def on_a_port(user_data):
            server = t.server(
                networks=[{'port': t.ref('port')}], user_data=user_data
            )
            return t.only(t.associated(), 'port') | {'server': server}

        stack = self.create(on_a_port('a'))
        server, since = stack['server'], time.monotonic()
        self.me.act(server, 'shelve', 'SHELVED_OFFLOADED')
        self.fails(stack.update(on_a_port('b')), f'server unshelve {server}')
        self.assertEqual(1, len(self.me.calls('nova DELETE', since)))
        self.me.act(server, 'unshelve', 'ACTIVE')
        self.completes(stack.update(on_a_port('b')))
        self.deletes_cleanly(stack)
