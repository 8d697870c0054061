"""Work goes on after an engine dies or restarts."""

from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base, guests


@base.slow
class Resume(guests.WaitingGuest, base.Scenario):
    def setUp(self):
        super().setUp()
        self.use_own_heat()

    def restart(self):
        self.heat.restart(base.with_plugin())

    def test_a_resumed_nested_delete_sends_no_second_detach(self):
        files = {'inner.yaml': t.template(t.attached())}
        stack = self.create({'inner': t.resource('inner.yaml')}, files=files)
        self.me.steer(stack['server'], detach_seconds=20)
        stack.delete()
        wait_for(self.me.detaches, 'the detach')
        self.restart()
        self.completes(stack)
        self.leaves()
        self.assertEqual([202], self.me.detaches())
        self.assertEqual(1, len(stack.events('Resumed')))

    def test_a_create_in_flight_is_resumed_unless_its_token_is_revoked(self):
        held = proxy.Fault(acted=True, delay=60)
        rule = self.fault('nova POST .*/servers$', held, times=2)
        server = t.server(name='s', networks=[{'subnet': t.ref('subnet')}])
        stack = self.start(t.network() | {'server': server})
        other = self.me.log_in()
        later = {'server': t.server(), 'v': t.volume(depends_on=['server'])}
        revoked = base.Stack(self.heat, other, later, disable_rollback=False)
        wait_for(lambda: rule.hits == 2, 'the requests')
        net, revoked.api = stack['net'], self.me.api
        subject = {'X-Subject-Token': other.token}
        other.send('DELETE', 'keystone', '/auth/tokens', headers=subject)
        self.restart()
        self.fails(revoked, 'not resumed', 'revoked')
        self.assertEqual([], self.me.calls('cinder POST|nova DELETE'))
        self.completes(revoked.delete())
        self.assertEqual([], audit.problems(self.me, self.completes(stack)))
        self.assertEqual(net, stack['net'])

    def test_a_stack_that_awaits_its_guest_survives_a_restart(self):
        self.survives(self.restart)

    def test_a_group_that_was_growing_scales_again(self):
        member = {
            'type': 'OS::Heat::TestResource',
            'properties': {'action_wait_secs': {'create': 10}},
        }
        stack = self.create(
            {
                'group': t.resource(
                    'OS::Heat::AutoScalingGroup',
                    min_size=0,
                    max_size=5,
                    resource=member,
                ),
                'up': t.resource(
                    'OS::Heat::ScalingPolicy',
                    auto_scaling_group_id=t.ref('group'),
                    adjustment_type='change_in_capacity',
                    scaling_adjustment=1,
                ),
            }
        )

        def members(status):
            return sum(
                each['resource_type'] == member['type']
                and each['resource_status'] == f'CREATE_{status}'
                for each in stack.resources()
            )

        stack.signal('up')
        wait_for(lambda: members('IN_PROGRESS'), 'the growth', every=1)
        self.restart()
        wait_for(lambda: members('COMPLETE'), 'the resume', every=3)
        wait_for(
            lambda: members('COMPLETE') > 1 or stack.signal('up'),
            'a second member',
            every=6,
        )
