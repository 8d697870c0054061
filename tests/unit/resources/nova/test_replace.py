"""A server's replace beside other updates, quotas and stuck builds."""

import random

from heat.engine import check_resource

from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, nova, watched, wire
from tests.unit.examples import one_server, with_a_port

UNPLUG = 'nova DELETE .*interface'
BOOT = 'nova POST .*/servers$'


class UpdateDuringAServerReplace(watched.WatchedCase):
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

    def test_a_further_change_ends_with_one_server_that_has_the_port(self):
        for seed in range(6):
            self.overlap('c', seed)

    def test_going_back_ends_with_the_port_on_the_old_server(self):
        for seed in range(6):
            self.overlap('a', seed)

    def test_going_back_before_the_port_is_recorded_also_keeps_the_port(self):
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


class ReplaceWithAQuotaOfOnePort(case.StackCase):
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

    def test_the_old_servers_port_is_freed_for_the_new_server(self):
        self.replaces_novas_own_port()

    def test_the_port_is_freed_even_if_heat_does_not_retry_a_create(self):
        self.configure(None, action_retry_limit=0)
        self.replaces_novas_own_port()

    def test_the_port_of_a_server_that_found_no_host_is_freed(self):
        self.configure(None, action_retry_limit=0)
        resources = one_server('a', {'subnet': 'shared'})
        self.cloud.nova.boots_end_in = 'ERROR'
        stack = self.fails(self.start(resources))
        self.cloud.nova.boots_end_in = 'ACTIVE'
        full = proxy.own_error(409, "Quota exceeded for resources: ['port'].")
        self.allow_one_port('neutron POST .*/ports', full)
        self.completes(stack.update(resources))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_the_port_of_a_server_that_has_gone_into_error_is_freed(self):
        self.configure(None, action_retry_limit=0)
        stack = self.create(one_server('a', {'subnet': 'shared'}))
        server = self.cloud.nova.objects['server'][stack['server']]
        server.update({'status': 'ERROR', nova.STATE: 'error'})
        full = proxy.own_error(409, "Quota exceeded for resources: ['port'].")
        self.allow_one_port('neutron POST .*/ports', full)
        self.completes(stack.update(one_server('b', {'subnet': 'shared'})))
        self.assertEqual([], audit.problems(self.me, stack))


class LegacyReplaceWithAQuotaOfOnePort(ReplaceWithAQuotaOfOnePort):
    convergence = False


class ReplaceWithEnoughPorts(watched.WatchedCase):
    def test_novas_own_port_is_not_unplugged_from_the_old_server(self):
        stack = self.create(one_server('a', {'network': 'shared'}))
        self.completes(stack.update(one_server('b', {'network': 'shared'})))
        self.assertEqual([], self.me.calls('nova DELETE .*interface'))


class ServerStuckInBuild(watched.WatchedCase):
    def test_a_stuck_new_server_does_not_hold_up_the_way_back(self):
        old, new = (one_server(v, deletion_policy='Retain') for v in 'ab')
        stack = self.create(old)
        server = stack['server']
        self.cloud.nova.boots_end_in = 'BUILD'
        self.fails(stack.update(new, timeout_mins=1))
        self.completes(stack.update(old))
        self.assertEqual('ACTIVE', self.me.server(server)['status'])

    def test_a_stuck_server_does_not_hold_up_its_own_replacement(self):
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
