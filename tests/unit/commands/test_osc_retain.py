"""``openstack stack resource retain`` ends a failed delete in one round."""

from heatclient import exc

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.fake.octavia import STATUS
from tests.unit.commands.tenant import HeatClient, TenantCase


class ByName(TenantCase):
    def setUp(self):
        super().setUp()
        self.stack = self.create(t.network())
        self.add_port(self.stack['net'])

    def test_several_resources_are_retained_and_printed(self):
        self.fails(self.stack.delete())
        self.assertEqual(
            ['net', 'subnet'], self.retain(self.stack, 'subnet', 'net')
        )
        self.deletes_cleanly(
            self.stack, {'networks': 1, 'subnets': 1, 'ports': 1}
        )

    def test_undo_may_come_between_the_stack_and_the_resources(self):
        self.retain(self.fails(self.stack.delete()), 'subnet', 'net')
        self.assertEqual(
            ['subnet'], self.retain(self.stack, '--undo', 'subnet')
        )
        self.fails(self.stack.delete(), 'resources.subnet')

    def test_each_refusal_is_explained_and_nothing_is_marked(self):
        def error(*words):
            self.assertEqual([], self.retain(self.stack, *words))
            return self.error

        self.assertIn('not DELETE_FAILED', error('net'))
        self.fails(self.stack.delete())
        self.assertIn('or give --failed', error())
        self.assertIn('other: No such resource', error('subnet', 'other'))
        self.assertEqual([], self.stack.events('The next delete'))
        refusal = exc.HTTPBadRequest('Signal resource during DELETE')
        self.patchobject(HeatClient, 'signal', side_effect=refusal)
        self.assertIn('no effect', error('--failed'))


class FailedCase(TenantCase):
    def goes(self, stack, *retained):
        """Check the marks, and that just their objects stay and are listed."""
        self.fails(stack.delete())
        ids = {stack[path.split('/')[-1]] for path in retained}
        self.assertEqual(sorted(retained), self.retain(stack, '--failed'))
        self.assertEqual('', self.error)
        self.completes(stack.delete())
        recorded = self.report('leftovers', '--json')
        self.assertEqual(
            ids,
            {
                row['physical_id']
                for row in recorded
                if row['cause'] == 'Retained'
            },
        )
        return self.holdings()

    def refuse(self, pattern):
        self.fault(pattern, proxy.refusal(403), case.ALWAYS)

    def network_of(self, stack):
        """The fake's load balancers have no port, so give this one its own."""
        device = f'lb-{stack["balancer"]}'
        self.add_port(stack['net'], device_owner='Octavia', device_id=device)
        return 'net', 'subnet'

    def with_a_port_after_a_blocked_volume(self, **more):
        port = t.resource(
            'OS::Neutron::Port', ['subnet'], network=t.ref('net'), **more
        )
        volume = t.volume(depends_on=['port'])
        stack = self.create(t.network() | {'port': port, 'volume': volume})
        self.add_snapshot(stack['volume'])
        return stack


class WhatMustStay(FailedCase):
    def test_a_subnet_with_no_port_keeps_the_network_that_would_take_it(self):
        stack = self.create(t.network())
        self.refuse('neutron DELETE .*/subnets/')
        self.assertEqual(
            {'networks': 1, 'subnets': 1}, self.goes(stack, 'net', 'subnet')
        )

    def test_a_server_keeps_its_port_group_network_and_root_volume(self):
        resources = t.only(t.cluster(), 'server0', 'interface', 'volume0')
        root = {
            'volume_id': t.ref('volume0'),
            'boot_index': 0,
            'device_name': 'vda',
        }
        del resources['server0']['properties']['image']
        resources['volume0']['properties']['image'] = 'tiny'
        resources['server0']['properties'].update(
            block_device_mapping_v2=[root]
        )
        stack = self.create(resources)
        self.refuse('nova DELETE .*/servers/[^/]+$')
        left = self.goes(
            stack, 'server0', 'port0', 'group', 'subnet', 'net', 'volume0'
        )
        self.assertNotIn('routers', left)

    def test_a_floating_ip_from_outside_keeps_the_path_to_its_router(self):
        stack = self.create(t.routed())
        (public,) = self.cloud.neutron.find('network', name='public')
        address = {
            'floating_network_id': public['id'],
            'port_id': self.add_port(stack['net']),
        }
        self.me.api.post('neutron', '/floatingips', floatingip=address)
        self.goes(stack, 'interface', 'router', 'subnet', 'net')

    def test_a_rule_keeps_its_group(self):
        stack = self.create(t.only(t.cluster(), 'rule', 'net'))
        self.refuse('neutron DELETE .*/security-group-rules/')
        self.goes(stack, 'rule', 'group')

    def test_an_attachment_keeps_its_server_and_its_volume(self):
        self.restart(enabled_features='blockers')  # which leaves it no way out
        stack = self.create(t.attached())
        self.refuse('nova DELETE .*/os-volume_attachments/')
        self.goes(stack, 'attachment', 'server', 'volume')

    def test_a_member_keeps_its_pool_and_its_balancer_but_no_listener(self):
        stack = self.create(t.only(t.cluster(), 'member'))
        self.refuse('octavia DELETE .*/members/')
        left = self.goes(
            stack, 'member', 'pool', 'balancer', *self.network_of(stack)
        )
        self.assertEqual(1, left['members'])

    def test_all_under_a_balancer_that_is_stuck_is_taken(self):
        stack = self.create(t.only(t.cluster(), 'member'))
        self.cloud.octavia.objects['loadbalancer'][stack['balancer']][
            STATUS
        ] = 'PENDING_UPDATE'
        self.goes(stack, 'member', 'pool', 'listener', 'balancer')

    def test_a_service_that_is_down_keeps_all_its_objects_and_no_other(self):
        stack = self.create(t.network() | {'volume': t.volume()})
        self.fault('neutron', proxy.page(503), case.ALWAYS)
        self.assertEqual(
            {'networks': 1, 'subnets': 1}, self.goes(stack, 'net', 'subnet')
        )

    def test_a_type_that_cannot_be_judged_stays_only_if_it_is_named(self):
        pool = t.resource('OS::Neutron::SubnetPool', prefixes=['10.0.0.0/8'])
        resources = t.network() | {'used': pool, 'unused': pool}
        resources['subnet']['depends_on'] = ['unused']
        resources['subnet']['properties']['value_specs'] = {
            'subnetpool_id': t.ref('used')
        }
        stack = self.create(resources)
        self.add_port(stack['net'])
        self.goes(stack, 'net', 'subnet', 'used')

    def test_an_association_keeps_its_floating_ip_and_its_port(self):
        stack = self.create(t.associated())
        self.refuse('neutron PUT .*/floatingips/')
        self.goes(stack, 'association', 'address', 'port')

    def test_all_servers_stay_at_once_while_nova_is_down(self):
        stack = self.create({'a': t.server(), 'b': t.server(depends_on=['a'])})
        self.fault('nova', proxy.page(503), case.ALWAYS)
        self.goes(stack, 'a', 'b')

    def test_an_earlier_mark_is_provided_for_and_outlasts_an_undo(self):
        stack = self.fails(self.with_a_port_after_a_blocked_volume().delete())
        self.retain(stack, 'port')
        self.assertEqual(['volume'], self.retain(stack, '--failed', '--undo'))
        self.assertEqual(
            ['net', 'port', 'subnet', 'volume'], self.retain(stack, '--failed')
        )
        self.completes(stack.delete())
        self.assertEqual(1, self.holdings()['ports'])

    def test_a_server_stays_with_its_root_volume_in_a_retained_stack(self):
        inner = t.template({'v': t.volume(image='tiny')})
        inner['outputs'] = {'OS::stack_id': {'value': t.ref('v')}}
        root = {
            'volume_id': t.ref('data'),
            'boot_index': 0,
            'delete_on_termination': True,
        }
        server = t.server(block_device_mapping_v2=[root])
        del server['properties']['image']
        resources = {
            'data': t.resource('a.yaml'),
            'server': server,
            'last': t.volume(depends_on=['server']),
        }
        stack = self.create(resources, files={'a.yaml': inner})
        volume = stack['v']
        self.add_snapshot(stack['last'])
        self.fails(stack.delete())
        self.assertEqual(
            ['data', 'last', 'server'], self.retain(stack, '--failed', 'data')
        )
        self.completes(stack.delete())
        self.clock.sleep(30)
        self.assertTrue(self.me.volume(volume))

    def test_a_port_keeps_the_router_interface_that_would_take_it(self):
        resources = t.routed() | {
            'port': t.resource(
                'OS::Neutron::Port', ['subnet'], network=t.ref('net')
            ),
            'last': t.volume(depends_on=['interface']),
        }
        resources['interface']['properties'] = {
            'router': t.ref('router'),
            'port': t.ref('port'),
        }
        stack = self.create(resources)
        self.add_snapshot(stack['last'])
        self.retain(self.fails(stack.delete()), '--failed', 'port')
        self.completes(stack.delete())
        self.assertEqual(1, self.holdings()['ports'])

    def test_without_the_engines_full_list_nothing_is_marked(self):
        self.restart(disabled_guards='inventory')
        stack = self.fails(self.with_a_port_after_a_blocked_volume().delete())
        self.assertEqual([], self.retain(stack, '--failed'))
        self.assertIn('no effect', self.error)

    def test_a_command_that_is_cut_short_loses_no_subnet(self):
        stack = self.create(t.network())
        self.fault(
            'neutron DELETE .*/subnets/', proxy.refusal(403), case.ALWAYS
        )
        self.fails(stack.delete())
        signal, sent = HeatClient.signal, []

        def only_once(*arguments):
            sent.append(arguments)
            if len(sent) > 1:
                raise exc.HTTPServiceUnavailable('it is down')
            signal(*arguments)

        self.patchobject(HeatClient, 'signal', new=only_once)
        self.assertEqual(['net'], self.retain(stack, '--failed'))
        self.assertIn('it is down', self.error)
        self.fails(stack.delete())
        self.assertEqual(1, self.holdings()['subnets'])


class WhereItIsFound(FailedCase):
    def test_a_subnet_keeps_its_network_and_nothing_else(self):
        stack = self.create(t.cluster())
        self.add_port(stack['net'])
        self.assertEqual(
            {'networks': 1, 'subnets': 1, 'ports': 1},
            self.goes(stack, 'net', 'subnet'),
        )

    def test_a_group_is_not_retained_for_one_of_its_members(self):
        inner = t.template({'volume': t.volume(), 'net': t.network()['net']})
        stack = self.create(
            {'all': t.group(1, 'inner.yaml')}, files={'inner.yaml': inner}
        )
        self.add_snapshot(stack['volume'])
        self.assertEqual(
            {'volumes': 1, 'snapshots': 1}, self.goes(stack, 'all/0/volume')
        )

    def test_a_blocked_resource_that_the_delete_has_not_reached_is_taken(self):
        volume = t.volume(depends_on=['subnet'])
        stack = self.create(t.network() | {'volume': volume})
        self.add_snapshot(stack['volume'])
        self.add_port(stack['net'])
        self.goes(stack, 'net', 'subnet', 'volume')

    def test_a_port_that_its_policy_retains_keeps_its_subnet(self):
        stack = self.with_a_port_after_a_blocked_volume(
            deletion_policy='Retain'
        )
        self.goes(stack, 'volume', 'subnet', 'net')

    def test_a_replaced_subnet_that_has_failed_keeps_its_own_network(self):
        resources = t.network() | {'other': t.network()['net']}
        stack = self.create(resources)
        old = stack['subnet']
        self.refuse(f'neutron DELETE .*/subnets/{old}')
        resources['subnet']['properties']['network'] = t.ref('other')
        self.fails(stack.update(resources))
        self.retain(self.fails(stack.delete()), '--failed')
        self.assertEqual('', self.error)
        self.completes(stack.delete())
        self.assertTrue(self.me.api.get('neutron', f'/subnets/{old}'))

    def test_both_copies_of_a_replaced_nested_stacks_volume_are_marked(self):
        files = {'a.yaml': t.template({'0': t.volume()})}
        stack = self.create({'inner': t.resource('a.yaml')}, files=files)
        self.add_snapshot(stack['0'])
        group = t.group(1, 'OS::Cinder::Volume', size=1)
        self.fails(stack.update({'inner': group}))
        self.add_snapshot(stack['0'])
        self.fails(stack.delete())
        self.assertEqual(['inner/0'] * 2, self.retain(stack, '--failed'))
        self.deletes_cleanly(stack, {'volumes': 2, 'snapshots': 2})

    def test_a_group_that_has_replaced_a_failed_volume_is_not_retained(self):
        last = {'last': t.volume(depends_on=['x'])}
        stack = self.create({'x': t.volume()} | last)
        self.add_snapshot(stack['x'])
        self.add_snapshot(stack['last'])
        self.fails(stack.update({'x': t.group(1, 'OS::Neutron::Net')} | last))
        self.retain(self.fails(stack.delete()), '--failed')
        self.deletes_cleanly(stack, {'volumes': 2, 'snapshots': 2})


class WhereItIsFoundInALegacyStack(WhereItIsFound):
    convergence = False

    def test_a_delete_that_was_only_aborted_is_not_retained(self):
        stack = self.create({'volume': t.volume(), 'net': t.network()['net']})
        self.add_snapshot(stack['volume'])
        self.fault('neutron DELETE', proxy.refusal(409), 2)
        self.goes(stack, 'volume')
        self.assertEqual(['DELETE aborted'], stack.events('aborted'))
