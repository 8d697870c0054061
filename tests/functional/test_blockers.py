"""A blocked delete names what is in the way, harms nothing, leaks nothing."""

import contextlib
import sqlite3

from tests.cloud import proxy, seed
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base

# Heat itself retries a conflict for a minute.
NO_RETRIES = {'DEFAULT.action_retry_limit': 1}


def group(*rules):
    return t.resource('OS::Neutron::SecurityGroup', rules=list(rules))


def rule(port):
    return t.resource(
        'OS::Neutron::SecurityGroupRule',
        security_group=t.ref('group'),
        protocol='tcp',
        port_range_min=port,
        port_range_max=port,
    )


class WithPorts(base.Scenario):
    settings = NO_RETRIES

    def port(self, api=None, **fields):
        api = api or self.me.api
        return api.post('neutron', '/ports', port=fields)['id']

    def shared_network(self):
        return self.me.api.get('neutron', '/networks?name=shared')[0]['id']


class Neutron(WithPorts):
    def test_foreign_ports_on_a_subnet_are_counted_and_named_safely(self):
        stack = self.create(t.network())
        hostile = {'name': '$(id)', 'device_id': 'vm1\x1b[2J`id`'}
        ports = [
            self.port(network_id=stack['net'], **hostile) for _ in range(7)
        ]
        see = f'port list --fixed-ip subnet={stack["subnet"]}'
        self.fails(stack.delete(), '(7 in all)', 'device vm1', self.me.id, see)
        self.assertEqual(5, sum(port in stack.reason for port in ports))
        self.assertNotRegex(stack.reason, '[$`\x1b]')
        for port in ports:
            self.me.api.delete('neutron', f'/ports/{port}')
        self.deletes_cleanly(stack)

    @base.extra
    def test_a_router_gateway_on_the_network_is_named(self):
        admin, project = self.cloud.admin, f'/projects/{self.me.id}'
        role = seed.grant(admin, project, self.me.api.user, 'admin')
        admin.put('keystone', role)
        self.me.api = self.me.log_in()
        resources = t.network()
        resources['net']['properties'] = {
            'value_specs': {'router:external': True}
        }
        stack = self.create(resources)
        gateway = {'external_gateway_info': {'network_id': stack['net']}}
        router = self.me.api.post('neutron', '/routers', router=gateway)['id']
        self.fails(stack.delete(), f'--external-gateway {router}')

    @base.extra
    def test_a_floating_ip_behind_an_interface_is_named(self):
        admin, stack = self.cloud.admin, self.create(t.routed())
        outside = {'router:external': True}
        public = admin.post('neutron', '/networks', network=outside)['id']
        subnet = {
            'network_id': public,
            'cidr': '203.0.113.0/24',
            'ip_version': 4,
        }
        admin.post('neutron', '/subnets', subnet=subnet)
        gateway = {'external_gateway_info': {'network_id': public}}
        self.me.api.put(
            'neutron', f'/routers/{stack["router"]}', router=gateway
        )
        wanted = {
            'floating_network_id': public,
            'port_id': self.port(network_id=stack['net']),
        }
        address = self.me.api.post(
            'neutron', '/floatingips', floatingip=wanted
        )
        self.fails(stack.delete(), f'floating ip unset --port {address["id"]}')

    def test_a_security_group_in_use_keeps_its_rules(self):
        stack = self.create({'group': group({'protocol': 'tcp'})})
        path = f'/security-groups/{stack["group"]}'
        before = self.me.api.get('neutron', path)['security_group_rules']
        port = self.port(
            network_id=self.shared_network(), security_groups=[stack['group']]
        )
        self.fails(stack.delete(), port)
        after = self.me.api.get('neutron', path)['security_group_rules']
        self.assertCountEqual(before, after)

    def test_a_blocker_that_the_caller_cannot_see_is_not_named(self):
        stack = self.create({'group': group()})
        port = self.port(
            self.cloud.admin,
            network_id=self.shared_network(),
            security_groups=[stack['group']],
        )
        self.fails(stack.delete(), 'not visible to you')
        self.assertNotIn(port, stack.reason)

    @base.extra
    def test_groups_that_refer_to_each_other_go_in_two_calls(self):
        to_a = {
            'remote_mode': 'remote_group_id',
            'remote_group_id': t.ref('a'),
        }
        stack = self.create({'a': group(), 'b': group(to_a)})
        back = {
            'direction': 'ingress',
            'security_group_id': stack['a'],
            'remote_group_id': stack['b'],
        }
        path = '/security-group-rules'
        self.me.api.post('neutron', path, security_group_rule=back)
        since = len(self.me.calls('neutron'))
        self.deletes_cleanly(stack)
        left = self.me.api.get('neutron', '/security-groups')
        self.assertEqual(['default'], [each['name'] for each in left])
        self.assertEqual(since + 2, len(self.me.calls('neutron')))

    def test_the_port_of_a_server_deleted_by_hand_is_deleted(self):
        stack = self.create(
            {'server': t.server(networks=[{'subnet': 'shared'}])}
        )
        self.me.delete_server(stack['server'])
        self.deletes_cleanly(stack)


class SeparateRules(WithPorts):
    """Rules that are resources of their own, which Heat deletes first."""

    def open_ports(self, group_id):
        shown = self.me.api.get('neutron', f'/security-groups/{group_id}')
        rules = shown['security_group_rules']
        return {each['port_range_min'] for each in rules} - {None}

    def test_rule_resources_are_deleted_though_their_group_is_in_use(self):
        nested = rule(80)
        resources = {
            'group': group(),
            'ssh': rule(22),
            'web': t.group(1, nested['type'], **nested['properties']),
        }
        stack = self.create(resources)
        group_id, api = stack['group'], self.me.api
        port = self.port(
            network_id=self.shared_network(), security_groups=[group_id]
        )
        self.fails(stack.delete(), port)
        self.assertEqual(set(), self.open_ports(group_id))
        api.delete('neutron', f'/ports/{port}')
        self.deletes_cleanly(stack)
        self.assertFalse(api.get('neutron', f'/security-groups/{group_id}'))


class Octavia(base.Scenario):
    def setUp(self):
        super().setUp()
        self.owner = self.create(t.balancer(name='web'))
        self.pool = f'/pools/{self.owner["pool"]}'
        self.balancer = self.owner['balancer']

    def member(self):
        return self.create({'member': t.member(self.owner['pool'])})

    def set_status(self, table, object_id, status):
        """No API call can put an object into ERROR or hold it in PENDING."""
        database = self.cloud.services['octavia'].home / 'main.db'
        with contextlib.closing(sqlite3.connect(database, 60)) as db, db:
            update = f'UPDATE {table} SET provisioning_status = ? WHERE id = ?'
            db.execute(update, (status, object_id))

    def settle(self):
        path = f'/loadbalancers/{self.balancer}'
        wait_for(
            lambda: (
                self.me.api.get('octavia', path)['provisioning_status']
                == 'ACTIVE'
            ),
            'the balancer',
        )

    def is_deleted(self, stack):
        self.completes(stack.delete())
        self.assertEqual(
            [], self.me.api.get('octavia', f'{self.pool}/members')
        )

    @base.extra
    def test_an_l7_rule_is_deleted_after_its_policy_is_renamed(self):
        listener = t.resource(
            'OS::Octavia::Listener',
            loadbalancer=self.balancer,
            protocol='HTTP',
            protocol_port=80,
        )
        policy = t.resource(
            'OS::Octavia::L7Policy',
            name='deny',
            listener=t.ref('listener'),
            action='REJECT',
        )
        monitor = t.resource(
            'OS::Octavia::HealthMonitor',
            pool=self.owner['pool'],
            type='PING',
            delay=5,
            timeout=4,
            max_retries=1,
        )
        parents = self.create(
            {'listener': listener, 'p': policy, 'm': monitor}
        )
        rule = t.resource(
            'OS::Octavia::L7Rule',
            l7policy='deny',
            type='PATH',
            compare_type='EQUAL_TO',
            value='/',
        )
        stack, path = (
            self.create({'rule': rule}),
            f'/l7policies/{parents["p"]}',
        )
        self.me.api.put('octavia', path, l7policy={'name': 'other'})
        self.completes(stack.delete())
        self.assertEqual([], self.me.api.get('octavia', f'{path}/rules'))
        self.settle()
        self.set_status('load_balancer', self.balancer, 'ERROR')
        self.fails(parents.delete(), self.balancer, 'is in ERROR')
        self.set_status('load_balancer', self.balancer, 'ACTIVE')
        self.completes(parents.delete())

    def test_a_balancer_in_error_fails_soon_with_advice_that_works(self):
        stack = self.member()
        self.set_status('load_balancer', self.balancer, 'ERROR')
        way_out = f'failover {self.balancer}', 'loadbalancer delete --cascade'
        self.fails(stack.delete(), *way_out, seconds=60)
        late = self.start({'member': t.member(self.owner['pool'], 81)})
        self.completes(self.fails(late, *way_out, seconds=60).delete())
        self.fails(self.owner.delete(), *way_out, seconds=60)
        self.me.api.delete(
            'octavia', f'/loadbalancers/{self.balancer}?cascade=1'
        )
        self.completes(stack.delete())
        self.deletes_cleanly(self.owner)

    def test_the_stacks_own_balancer_in_error_is_deleted_by_cascade(self):
        self.completes(
            self.owner.update(
                t.balancer(name='web') | {'member': t.member(t.ref('pool'))}
            )
        )
        self.set_status('load_balancer', self.balancer, 'ERROR')
        self.deletes_cleanly(self.owner)

    @base.extra
    def test_a_member_in_error_is_deleted_after_a_passing_409(self):
        stack = self.member()
        self.set_status('member', stack['member'], 'ERROR')
        self.fault('octavia DELETE', proxy.refusal(409), 2)
        self.is_deleted(stack)

    @base.extra
    def test_a_member_that_vanishes_after_a_409_counts_as_deleted(self):
        stack = self.member()
        self.fault(
            'octavia DELETE', proxy.Fault(409, b'{"a": 1}', True, delay=5)
        )
        self.is_deleted(stack)

    def test_a_foreign_listener_on_the_balancer_is_named(self):
        wanted = {
            'loadbalancer_id': self.balancer,
            'protocol': 'TCP',
            'protocol_port': 22,
        }
        listener = self.me.api.post('octavia', '/listeners', listener=wanted)
        self.fails(self.owner.delete(), f'listener delete {listener["id"]}')


class Lookups(base.Scenario):
    """Any other type whose delete needs a name turned into an ID."""

    settings = base.IMPATIENT

    def setUp(self):
        super().setUp()
        self.me.api = self.me.add_user(f'{self.me.name}a')
        admin, project = self.cloud.admin, f'/projects/{self.me.id}'
        admin.put(
            'keystone', seed.grant(admin, project, self.me.api.user, 'admin')
        )
        self.me.api = self.me.log_in(f'{self.me.name}a')
        self.target = seed.add_project(admin, f'{self.me.name}q')
        quota = t.resource(
            'OS::Nova::Quota', project=f'{self.me.name}q', cores=3
        )
        self.stack = self.create({'quota': quota})

    def test_a_failed_lookup_fails_the_delete(self):
        self.fault('keystone GET .*/projects', proxy.page(503), base.ALWAYS)
        self.fails(self.stack.delete(), 'Keystone', '503')

    def test_a_delete_reports_a_name_that_no_longer_resolves(self):
        change = {'project': {'name': self.target}}
        self.me.api.send(
            'PATCH', 'keystone', f'/projects/{self.target}', change
        )
        self.completes(self.stack.delete())
        self.assertTrue(self.stack.events('nothing is named'))
