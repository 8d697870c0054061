"""Nothing is destroyed or given up on a guess."""

import time

from tests.cloud import templates as t
from tests.cloud.heat import Heat
from tests.cloud.processes import wait_for
from tests.cloud.stacks import Stack
from tests.cloud.tenant import Tenant
from tests.functional import base

ATTACHED = {'servers': 1, 'volumes': 1, 'trusts': 1}


@base.slow
class OldStack(base.Scenario):
    """It has been in progress for a year, and its volume is in use."""

    def stuck(self):
        hook = {'resources': {'held': {'hooks': 'pre-create'}}}
        stack = self.start(
            t.attached() | {'held': t.nothing(['attachment'])},
            environment={'resource_registry': hook},
            disable_rollback=False,
        )
        wait_for(lambda: stack.events('paused'), 'the hook', every=2)
        self.server, self.volume = stack['server'], stack['volume']
        self.heat.age(stack, days=365)
        return stack

    def is_kept(self, stack, seconds):
        stack.wait(seconds, until=('CREATE', 'ROLLBACK'))
        time.sleep(10)  # for a rollback to show
        self.assertIn(stack.status(), ('CREATE_IN_PROGRESS', 'CREATE_FAILED'))
        self.leaves(ATTACHED)
        self.assertEqual({self.server}, self.me.servers_of(self.volume))
        self.deletes_cleanly(stack)

    def test_a_stack_in_progress_for_a_year_is_not_rolled_back(self):
        self.is_kept(self.stuck(), seconds=45)


@base.slow
class WrongClock(base.Scenario):
    def test_an_engine_that_is_an_hour_fast_leaves_stacks_alone(self):
        pulse = {'DEFAULT.periodic_interval': 15}
        self.use_own_heat(pulse)
        fast = Heat(
            self.cloud,
            pulse,
            plugin=base.with_plugin(),
            beside=self.heat,
            skew=3700,
        )
        self.addCleanup(fast.kill)
        resources = {
            'net': t.resource('OS::Neutron::Net'),
            'p': t.pause(['net'], create=45),
        }
        stack = self.start(resources, disable_rollback=False)
        ending = stack.wait(until=('CREATE', 'ROLLBACK'))
        self.assertEqual('CREATE_COMPLETE', ending, stack.reason)
        self.leaves({'networks': 1, 'trusts': 1})


@base.slow
class Invisible(base.Scenario):
    """A 404 may only mean that the object is in another project."""

    def setUp(self):
        super().setUp()
        self.other = Tenant(self.cloud)
        self.admin = self.me.add_admin()

    def test_a_server_that_the_caller_cannot_see_keeps_its_volume(self):
        server = self.other.new_server()
        resources = {'volume': t.volume(), 'a': t.attachment(server)}
        stack = self.completes(Stack(self.heat, self.admin, resources))
        volume = stack['volume']
        self.fails(stack.delete(self.me.api), volume, seconds=180)
        in_cinder = self.admin.get('cinder', f'/volumes/{volume}')
        in_nova = self.other.server(server)
        self.assertEqual(
            [server], [each['server_id'] for each in in_cinder['attachments']]
        )
        attached = in_nova['os-extended-volumes:volumes_attached']
        self.assertEqual([volume], [each['id'] for each in attached])

    def test_a_narrower_trust_leaves_no_network_unrecorded(self):
        self.use(base.STRICT)
        resources = {
            'net': t.resource('OS::Neutron::Net', tenant_id=self.other.id),
            'pause': t.pause(['net'], delete=base.TOKEN_SECONDS),
        }
        stack = self.completes(Stack(self.heat, self.admin, resources))
        net = stack['net']
        stack.delete(
            self.me.log_in(f'{self.me.name}-admin', base.TOKEN_SECONDS)
        )
        if stack.wait() == 'DELETE_COMPLETE':
            self.assertEqual({}, self.other.holdings())
        else:
            self.fails(stack)
            self.assertEqual(net, stack['net'])
            self.assertEqual({'networks': 1}, self.other.holdings())


class SharedName(base.Scenario):
    def new_group(self):
        group = {'name': 'web'}
        path = '/security-groups'
        return self.me.api.post('neutron', path, security_group=group)['id']

    def test_a_rule_is_deleted_though_two_groups_have_its_groups_name(self):
        groups = [self.new_group()]
        rule = t.resource(
            'OS::Neutron::SecurityGroupRule',
            security_group='web',
            protocol='tcp',
        )
        stack = self.create({'rule': rule})
        path = f'/security-group-rules/{stack["rule"]}'
        groups.append(self.new_group())
        self.deletes_cleanly(stack)
        self.assertIsNone(self.me.api.get('neutron', path))
        for each in groups:
            self.assertTrue(
                self.me.api.get('neutron', f'/security-groups/{each}')
            )
