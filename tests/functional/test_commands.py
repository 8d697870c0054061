"""The commands, as processes."""

import json
import shlex

from tests.cloud import heat, proxy, seed
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.cloud.tenant import Tenant
from tests.functional import base

HOSTILE = '$(id)\x1b[2J'


@base.slow
class Commands(base.Scenario):
    def openstack(self, *words, **how):
        return self.me.openstack('stack', *words, **how)

    def test_a_blocked_volume_is_listed_retained_and_recorded(self):
        files = {'inner.yaml': t.template(t.attached())}
        stack = self.create({'inner': t.resource('inner.yaml')}, files=files)
        volume = stack['volume']
        snapshot = {'volume_id': volume, 'name': HOSTILE, 'force': True}
        snapshot = self.me.api.post('cinder', '/snapshots', snapshot=snapshot)
        listed = self.openstack('blockers', 'list', stack.name, '-f', 'json')
        self.assertEqual(
            [
                {
                    'ID': snapshot['id'],
                    'Type': 'snapshot',
                    'Name': '$(id)?[2J',
                    'Blocks': 'inner/volume',
                    'Project': self.me.id,
                    'Next step': 'openstack volume snapshot delete '
                    + snapshot['id'],
                }
            ],
            json.loads(listed.stdout or 'null'),
            listed.stderr,
        )

        self.fails(stack.delete(), snapshot['id'])
        # A stack fails at once, while the rest of its resources go on.
        wait_for(
            lambda: not self.report('stacks')[0]['live_engine'],
            'the engine to let go',
        )
        (row,) = self.report('stacks')
        self.assertEqual(
            (stack.id, 'inner/volume', volume, False),
            tuple(
                row[k]
                for k in ('id', 'resource', 'physical_id', 'live_engine')
            ),
        )

        retain = 'resource', 'retain', stack.name, 'volume'
        if heat.RELEASE >= 24:  # an old Heat lets a reader delete a stack
            self.me.add_user(f'{self.me.name}-reader', roles=['reader'])
            refused = self.openstack(*retain, user=f'{self.me.name}-reader')
            self.assertIn('not authorized', refused.stderr)
        retained = self.openstack(*retain)
        self.assertEqual(0, retained.returncode, retained.stderr)
        calls = len(self.me.calls('cinder'))
        self.deletes_cleanly(stack, leaving={'volumes': 1})
        self.assertEqual(calls, len(self.me.calls('cinder')))
        (row,) = self.report('leftovers')
        self.assertEqual(
            ('Retained', stack.id, f'openstack volume delete {volume}'),
            (row['cause'], row['stack_id'], row['command']),
        )

    def test_blockers_list_fails_if_a_service_cannot_be_asked(self):
        stack = self.create(t.network())
        # The client's token is one that the proxy has not seen.
        listing = f'neutron GET .*({stack["net"]}|{stack["subnet"]})'
        rule = self.cloud.proxy.inject(None, listing, proxy.page(503), 9)
        self.addCleanup(rule.end)
        done = self.openstack('blockers', 'list', stack.name)
        self.assertEqual(1, done.returncode)
        self.assertIn('incomplete: the network service', done.stderr)

    def rows(self, *words, tenant=None):
        done = (tenant or self.me).openstack('stack', *words, '-f', 'json')
        self.assertEqual(0, done.returncode, done.stderr)
        return json.loads(done.stdout)

    @base.extra
    def test_an_administrator_clears_a_mapped_stack_in_two_commands(self):
        mapped = t.routed()
        mapped['subnet']['type'] = 'Optional::Subnet'
        server = t.server(networks=[{'subnet': t.ref('subnet')}])
        registry = {'Optional::Subnet': 'OS::Neutron::Subnet'}
        stack = self.create(
            {'inner': t.resource('inner.yaml')},
            files={'inner.yaml': t.template(mapped | {'server': server})},
            environment={'resource_registry': registry},
        )
        subnet = stack['subnet']
        self.me.api.post(
            'neutron', '/ports', port={'network_id': stack['net']}
        )
        self.fails(stack.delete(), seconds=180)

        operator = Tenant(self.cloud)
        role = seed.grant(
            self.cloud.admin,
            f'/projects/{operator.id}',
            operator.api.user,
            'admin',
        )
        self.cloud.admin.put('keystone', role)
        (row,) = self.rows('blockers', 'list', stack.id, tenant=operator)
        self.assertEqual('inner/net, inner/subnet', row['Blocks'])
        marked = self.rows(
            'resource', 'retain', '--failed', stack.id, tenant=operator
        )
        self.assertEqual(
            ['inner/subnet', 'inner/net'], [x['Resource'] for x in marked]
        )
        done = operator.openstack('stack', 'delete', '--yes', stack.id)
        self.assertEqual(0, done.returncode, done.stderr)
        self.completes(stack)
        self.leaves({'networks': 1, 'ports': 1}, trusts=False)
        self.assertTrue(self.me.api.get('neutron', f'/subnets/{subnet}'))
        self.assertEqual(2, len(self.report('leftovers')))

    @base.extra
    def test_the_next_steps_clear_a_stack_and_spare_what_they_can(self):
        outside = self.create(t.network())
        subnet = t.resource(
            'OS::Neutron::Subnet', network=outside['net'], cidr='10.0.0.0/24'
        )
        group = t.resource('OS::Neutron::SecurityGroup')
        stack = self.create(t.network() | {'second': subnet, 'group': group})
        addresses = [
            {'subnet_id': outside['subnet']},
            {'subnet_id': stack['second']},
        ]
        port = {
            'network_id': outside['net'],
            'fixed_ips': addresses,
            'security_groups': [stack['group']],
        }
        port = self.me.api.post('neutron', '/ports', port=port)['id']
        networks = [{'network': stack['net']}, {'port': port}]
        server = self.create({'s': t.server(name='db', networks=networks)})[
            's'
        ]
        (row,) = self.rows('blockers', 'list', stack.name)
        self.assertEqual(
            (server, 'db', 'group, net, second, subnet'),
            (row['ID'], row['Name'], row['Blocks']),
        )
        for step in row['Next step'].split(' && '):
            done = self.me.openstack(*shlex.split(step)[1:])
            self.assertEqual(0, done.returncode, step + done.stderr)
        self.completes(stack.delete())
        (kept,) = self.me.api.get('neutron', f'/ports?device_id={server}')
        self.assertEqual(port, kept['id'])
        self.assertEqual('ACTIVE', self.me.server(server)['status'])
