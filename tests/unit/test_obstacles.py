"""A delete finishes what the stack owns, and names all that it cannot."""

from heat_fixes import resource_data
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, nova, octavia


class StuckVolumes(case.StackCase):
    def broken(self, **arguments):
        stack = self.create(**arguments)
        (server,) = self.cloud.nova.find('server')
        server.update({'status': 'ERROR', nova.STATE: 'error'})
        return stack

    def test_a_server_in_error(self):
        self.deletes_cleanly(self.broken(resources=t.attached()))

    def test_a_guest_that_never_lets_go(self):
        stack = self.create(t.attached())
        self.me.steer(stack['server'], detach_refusals=99)
        self.deletes_cleanly(stack)

    def test_a_server_whose_turn_comes_after_the_volumes_is_kept(self):
        stack = self.broken(**t.nested_storage())
        self.fails(stack.delete(), 'reboot --hard', 'or delete the server')
        (server,) = self.cloud.nova.find('server')
        server.update({'status': 'ACTIVE', nova.STATE: 'active'})
        self.deletes_cleanly(stack)

    def test_a_server_stays_until_the_hook_before_its_turn_is_cleared(self):
        hook = {'resources': {'user': {'hooks': 'pre-delete'}}}
        resources = t.attached() | {'user': t.nothing(['server'])}
        stack = self.create(resources, params={'resource_registry': hook})
        self.me.steer(stack['server'], detach_refusals=99)
        self.assertEqual('DELETE_IN_PROGRESS', stack.delete().wait(200))
        self.assertEqual(1, self.holdings()['servers'])
        stack.signal('user', unset_hook='pre-delete')
        self.completes(stack)
        self.leaves()

    def test_a_server_that_is_to_stay(self):
        for policy in ('Retain', 'Snapshot'):
            kept = t.attached() | {'server': t.server(deletion_policy=policy)}
            stack = self.create(kept)
            self.me.steer(stack['server'], detach_refusals=99)
            self.fails(stack.delete(), 'the guest refused')
            self.assertTrue(self.me.servers_of(stack['volume']))

    def test_an_update_that_keeps_the_server(self):
        stack = self.broken(resources=t.attached())
        self.fails(stack.update({'server': t.server()}), 'state error')
        self.assertEqual(1, self.holdings()['volumes'])

    def test_an_update_that_drops_it(self):
        stack = self.broken(resources=t.attached())
        self.completes(stack.update({'volume': t.volume()}))
        self.assertEqual(set(), self.me.servers_of(stack['volume']))

    def test_the_next_step_comes_before_a_long_refusal(self):
        kept = t.attached() | {'server': t.server(deletion_policy='Retain')}
        stack, refusal = self.create(kept), proxy.own_error(400, 'No. ' * 50)
        self.fault('nova DELETE .*attachments', refusal, case.ALWAYS)
        self.fails(stack.delete())
        self.assertIn(f'server show {stack["server"]}', stack.reason[:255])

    def test_a_timeout_names_the_object_from_inside_a_nested_stack(self):
        stack = self.create({'all': t.group(1, 'OS::Cinder::Volume', size=1)})
        ((volume_id, state),) = self.cloud.cinder.states.items()
        for state.status in ('backing-up', 'detaching', 'deleting'):
            self.fails(
                stack.delete(), volume_id, state.status, 'administrator'
            )


class BrokenBalancers(case.StackCase):
    def broken(self, resources=None, kind='loadbalancer', **arguments):
        resources = resources or t.only(t.cluster(), 'member', 'monitor')
        stack = self.create(resources, **arguments)
        (self.parent,) = self.cloud.octavia.find(kind)
        self.parent[octavia.STATUS] = 'ERROR'
        return stack

    def test_goes_with_all_its_children(self):
        self.deletes_cleanly(self.broken())

    def test_but_only_in_its_own_turn(self):
        resources = t.only(t.cluster(), 'member', 'monitor')
        resources['user'] = t.nothing(['balancer'])
        hook = {'resources': {'user': {'hooks': 'pre-delete'}}}
        stack = self.broken(resources, params={'resource_registry': hook})
        stack.delete().wait(60)
        self.assertEqual(1, self.holdings()['members'])
        self.assertEqual([], self.me.calls('octavia DELETE .*cascade'))
        stack.signal('user', unset_hook='pre-delete')
        self.completes(stack)
        self.leaves()

    def test_so_does_a_pool(self):
        self.deletes_cleanly(self.broken(kind='pool'))
        self.assertEqual([], self.me.calls('octavia DELETE .*cascade'))

    def test_not_with_a_listener_from_outside(self):
        stack = self.broken()
        theirs = self.cloud.octavia.add(
            'listener', self.me.id, loadbalancer_id=self.parent['id']
        )
        self.fails(stack.delete(), 'is in ERROR', '--cascade')
        for words in (theirs['id'], f'failover {self.parent["id"]}'):
            self.assertIn(words, stack.reason[:255])
        self.assertEqual(2, self.holdings()['listeners'])

    def test_not_with_a_child_that_is_retained(self):
        resources = t.only(t.cluster(), 'member', 'monitor')
        resources['monitor']['deletion_policy'] = 'Retain'
        stack = self.broken(resources)
        self.fails(stack.delete(), 'must stay')
        self.assertEqual(1, self.holdings()['healthmonitors'])

    def test_not_with_an_external_child(self):
        resources = t.only(t.cluster(), 'member', 'monitor')
        monitor = resources.pop('monitor')
        del monitor['deletion_policy']
        stack = self.create(resources)
        monitor['external_id'] = self.cloud.octavia.add(
            'healthmonitor',
            self.me.id,
            pool_id=stack['pool'],
            provisioning_status='ACTIVE',
        )['id']
        self.completes(stack.update(resources | {'monitor': monitor}))
        self.cloud.octavia.find('loadbalancer')[0][octavia.STATUS] = 'ERROR'
        self.fails(stack.delete(), 'must stay')
        self.assertEqual(1, self.holdings()['healthmonitors'])

    def test_one_that_stays_pending_is_named_at_the_timeout(self):
        stack = self.broken()
        self.parent[octavia.STATUS] = 'PENDING_UPDATE'
        self.fails(stack.delete(), self.parent['id'], 'PENDING_UPDATE')

    def test_a_dead_octavia_is_waited_for_once(self):
        self.configure(assume_gone_when_down='load-balancer')
        resources = t.balancer() | {'member': t.member(t.ref('pool'))}
        stack = self.create(resources, timeout_mins=7)
        self.fault('octavia', proxy.page(503), case.ALWAYS)
        self.completes(stack.delete())
        self.assertEqual(3, len(stack.events('Assumed gone')))

    def test_not_in_an_update_that_keeps_it(self):
        stack = self.broken()
        self.fails(stack.update(t.only(t.cluster(), 'pool')), 'in ERROR')
        self.assertEqual(1, self.holdings()['loadbalancers'])


class Names(case.StackCase):
    def add_port(self, stack, owner='', device=''):
        fields = {'device_owner': owner, 'device_id': device}
        port = {'network_id': stack['net'], **fields}
        return self.me.api.post('neutron', '/ports', port=port)['id']

    def test_the_first_failure_names_every_layer(self):
        later = {'volume': t.volume()}
        resources = t.network() | later
        resources['net']['depends_on'] = ['volume']
        stack = self.create(resources)
        server = self.me.new_server()
        self.add_port(stack, 'compute:nova', server)
        snapshot = {'volume_id': stack['volume']}
        snapshot = self.me.api.post('cinder', '/snapshots', snapshot=snapshot)
        self.fails(stack.delete(), f'server {server}', snapshot['id'])
        event = stack.events('in the way')[-1]
        self.assertIn(f'"openstack server delete {server}"', event[:255])

    def test_a_balancer_and_a_port_that_octavia_has_left(self):
        stack = self.create(t.network())
        balancer = self.cloud.octavia.add('loadbalancer', self.me.id)
        port = self.add_port(stack, 'Octavia', f'lb-{balancer["id"]}')
        self.fails(stack.delete(), f'load balancer {balancer["id"]}')
        self.fault('octavia', proxy.page(503), case.ALWAYS)
        self.fails(stack.delete(), 'Octavia, which is down', f'delete {port}')

    def test_an_update_that_drops_a_port_which_is_held(self):
        port = t.resource('OS::Neutron::Port', network='shared')
        stack = self.create({'port': port})
        trunk = {'port_id': stack['port']}
        trunk = self.me.api.post('neutron', '/trunks', trunk=trunk)['id']
        self.fails(stack.update({}), f'trunk delete {trunk}')
        self.me.api.delete('neutron', f'/trunks/{trunk}')
        self.completes(stack.update({}))
        self.assertNotIn('ports', self.holdings())

    def test_a_healthy_delete_looks_for_nothing(self):
        stack, before = self.create(t.network()), self.clock.now + 0.1
        self.clock.sleep(1)
        self.deletes_cleanly(stack)
        self.assertEqual([], self.me.calls('neutron GET .*ports', before))


class KeyPairs(case.StackCase):
    def setUp(self):
        super().setUp()
        self.stack = self.create(t.only(t.cluster('k'), 'key'))

    def with_a_namesake(self, api):
        key = {'name': 'k', 'public_key': 'ssh-rsa theirs'}
        api.post('nova', '/os-keypairs', keypair=key)
        self.completes(self.stack.delete(api))
        return {each['user_id'] for each in self.cloud.nova.find('keypair')}

    def test_a_colleague_keeps_theirs_and_mine_is_recorded(self):
        colleague = self.me.add_user('colleague')
        owners = self.with_a_namesake(colleague)
        self.assertEqual({colleague.user, self.me.api.user}, owners)
        self.assertEqual(1, len(self.stack.events('Left behind')))

    def test_an_admin_deletes_mine(self):
        admin = self.me.add_admin()
        self.assertEqual({admin.user}, self.with_a_namesake(admin))

    def test_an_older_stack_knows_its_key_by_its_content(self):
        self.stack.forget('key', resource_data.KEY_OWNER)
        self.assertEqual(2, len(self.with_a_namesake(self.me.add_user('c'))))

    def test_and_deletes_it_for_its_owner(self):
        self.stack.forget('key', resource_data.KEY_OWNER)
        self.deletes_cleanly(self.stack)

    def test_a_replacement_of_the_same_name_is_kept(self):
        key = t.resource('OS::Nova::KeyPair', name='k', public_key='new')
        self.completes(self.stack.update({'key': key}))
        (held,) = self.cloud.nova.find('keypair')
        self.assertEqual('new', held['public_key'])
