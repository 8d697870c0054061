"""An earlier release stores a stack, and this one takes the stack over."""

from tests import lost_creates
from tests.cloud import audit, heat, proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base

BOOT = 'nova POST .*/servers$'
# The service carries the request out, and Heat is left waiting for the reply.
HELD = proxy.Fault(acted=True, delay=600)


def on_two_ports(user_data, **internal):
    """A server on a port of the template's, and on one that Heat makes."""
    networks = [
        {'port': t.ref('port')},
        {'subnet': t.ref('subnet')} | internal,
    ]
    return t.network() | {
        'port': t.resource('OS::Neutron::Port', network='shared'),
        'server': t.server(networks=networks, user_data=user_data),
    }


class Upgrade:
    """The scenarios for both releases."""

    maxDiff = None

    def setUp(self):
        if not heat.released(self.release):
            self.skipTest("needs the project's git history")
        super().setUp()
        self.use_own_heat(base.QUICK_HEARTBEAT, plugin=self.release)

    def upgrade(self):
        self.heat.restart(base.with_plugin())

    def upgrade_during(self, pattern, count, begin):
        """Kill the old engine while it waits for so many replies."""
        self.fault(pattern, HELD, count)
        stack = begin()

        def carried_out():
            calls = self.me.calls(pattern)
            return sum(bool(c.fault and c.answer) for c in calls) == count

        wait_for(carried_out, 'the requests')
        self.upgrade()
        return stack

    def update_after_a_replace(self, stack, resources):
        """Heat deletes the failed server at the same time, and may be slow."""
        if stack.update(resources).wait() == 'UPDATE_FAILED':
            self.assertRegex(stack.reason, 'already allocated|still in use')
            stack.update(resources)
        self.completes(stack)

    def objects(self):
        return set(audit.inventory(self.me))

    def ports(self, server_id):
        listed = self.me.api.get('neutron', f'/ports?device_id={server_id}')
        return {port['id']: port['fixed_ips'] for port in listed}

    def are_whole_and_leave_nothing(self, *stacks):
        self.assertEqual([], audit.problems(self.me, *stacks))
        for stack in stacks:
            stack.delete()
        for stack in stacks:
            self.completes(stack)
        # A follow-up keeps the trust of a stack with an unanswered request.
        self.leaves(trusts=not any(call.fault for call in self.me.calls()))
        self.assertEqual(set(), self.objects())

    def test_a_finished_stack_is_shown_updated_in_place_and_deleted(self):
        def shown():
            outputs = self.me.api.get(self.heat.url, stack.path)['outputs']
            self.assertTrue(all(each['output_value'] for each in outputs))
            # The order of "required_by" differs from process to process.
            resources = [r | {'required_by': None} for r in stack.resources()]
            return outputs + resources

        old, new = t.cluster(), t.cluster(updated=True)
        new['member'] = old['member']  # whose change would replace it
        outputs = {
            'ip': {'value': {'get_attr': ['address', 'floating_ip_address']}},
            'disk': {'value': {'get_attr': ['volume0', 'attachments_list']}},
            'workers': {'value': {'get_attr': ['workers', 'networks']}},
        }
        template = t.template(old) | {'outputs': outputs}
        stack = self.create(old, template=template)
        had, was_shown = self.objects(), shown()
        self.upgrade()
        self.assertCountEqual(was_shown, shown())
        self.completes(stack.update(new))
        self.assertEqual(set(), had - self.objects())
        self.assertEqual(2, self.me.volume(stack['volume1'])['size'])
        self.are_whole_and_leave_nothing(stack)

    def cut_off_create(self):
        resources = t.network() | t.attached() | t.balancer()
        resources['server'] = t.server(networks=[{'network': 'shared'}])
        # The network, the server, the volume and the balancer.
        return resources, self.upgrade_during(
            lost_creates.CREATES, 4, lambda: self.start(resources)
        )

    def cut_off_replace(self, old, new):
        stack = self.create(old)
        return self.upgrade_during(BOOT, 1, lambda: stack.update(new))

    def test_a_failed_replace_is_undone_or_finished(self):
        old, new = (on_two_ports(data, **self.address) for data in 'ab')
        back, on = stacks = [self.create(old) for _ in range(2)]
        server = back['server']
        had = self.ports(server)
        self.fault(BOOT, proxy.own_error(403, 'Quota exceeded'), times=2)
        for stack in stacks:
            self.fails(stack.update(new), 'Quota')
        self.assertEqual({}, self.ports(server))
        self.upgrade()
        self.update_after_a_replace(on, new)
        self.assertEqual(2, len(self.ports(on['server'])))
        self.update_after_a_replace(back, old)
        self.assertEqual(had, self.ports(server))
        self.are_whole_and_leave_nothing(*stacks)


@base.extra
@base.slow
class From100(Upgrade, base.Scenario):
    """This release stores no caller, so the user repeats the operation."""

    release = heat.FIRST_RELEASE
    address = {}

    def test_an_update_finishes_a_cut_off_create_with_no_duplicate(self):
        resources, stack = self.cut_off_create()
        self.fails(stack, 'engine died')
        self.completes(stack.update(resources))
        self.are_whole_and_leave_nothing(stack)

    def test_an_update_finishes_a_cut_off_replace_with_no_duplicate(self):
        old, new = map(on_two_ports, 'ab')
        stack = self.fails(self.cut_off_replace(old, new), 'engine died')
        self.update_after_a_replace(stack, new)
        self.assertEqual(2, len(self.ports(stack['server'])))
        self.are_whole_and_leave_nothing(stack)


@base.extra
@base.slow
class From110(Upgrade, base.Scenario):
    release = heat.SECOND_RELEASE
    # Only this release moves an address from one of Heat's ports to another.
    address = {'fixed_ip': '198.51.100.8'}

    def test_a_cut_off_create_is_resumed_with_the_objects_that_it_made(self):
        _, stack = self.cut_off_create()
        self.completes(stack)
        for pattern in ('/networks', '/servers', '/volumes', '/loadbalancers'):
            self.assertEqual(1, len(self.me.calls(f'.* POST .*{pattern}$')))
        self.are_whole_and_leave_nothing(stack)

    def test_a_cut_off_replace_is_resumed_and_keeps_the_root_volume(self):
        """The old release has deleted the old server, to free that volume."""
        mapping = {
            'volume_id': t.ref('root'),
            'boot_index': 0,
            'delete_on_termination': True,
        }
        old, new = (on_two_ports(data, **self.address) for data in 'ab')
        for resources in old, new:
            resources['root'] = t.volume(image='tiny')
            properties = resources['server']['properties']
            properties['block_device_mapping_v2'] = [mapping]
            del properties['image']
        stack = self.completes(self.cut_off_replace(old, new))
        self.assertEqual(2, len(self.me.calls(BOOT)))
        server = self.me.server(stack['server'])
        self.assertEqual(
            [{'id': stack['root'], 'delete_on_termination': True}],
            server['os-extended-volumes:volumes_attached'],
        )
        self.assertEqual(1, len(self.me.calls('cinder POST .*/volumes$')))
        self.assertEqual(2, len(self.ports(stack['server'])))
        self.are_whole_and_leave_nothing(stack)
