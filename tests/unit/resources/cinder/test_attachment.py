"""Attachments that are moved, replaced and taken over."""

from tests.cloud import proxy, tenant
from tests.cloud import templates as t
from tests.fake import case, wire


class AttachmentCase(case.StackCase):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.me.new_server(), self.me.new_server()
        self.volume = self.me.new_volume()

    def on(self, server, name='attachment'):
        return {name: t.attachment(server, self.volume)}

    def is_on(self, *servers):
        self.assertEqual(set(servers), self.me.servers_of(self.volume))


class AttachmentUpdates(AttachmentCase):
    scenarios = [
        ('convergence', {'convergence': True}),
        ('legacy', {'convergence': False}),
    ]

    def test_a_second_resource_takes_an_attachment_over_with_no_detach(self):
        stack = self.create(self.on(self.a))
        second = self.on(self.a, 'second')
        self.completes(stack.update(self.on(self.a) | second))
        self.completes(stack.update(second))
        self.is_on(self.a)
        self.assertEqual([], self.me.detaches())

    def test_a_move_that_failed_after_its_attach_can_be_undone(self):
        def refuse(call):
            if len(self.me.calls(tenant.ATTACH)) == 2:
                return proxy.refusal(403)
            return None

        stack = self.create(self.on(self.a))
        rule = self.fault('cinder GET', refuse, case.ALWAYS)
        self.fails(stack.update(self.on(self.b)))
        rule.times = 0
        self.clock.sleep(5)
        self.is_on(self.b)
        self.completes(stack.update(self.on(self.a)))
        self.is_on(self.a)


class AttachmentLifeCycle(AttachmentCase):
    def test_a_move_and_a_delete_survive_lost_attach_and_detach_replies(self):
        stack = self.create(self.on(self.a))
        self.fault(tenant.DETACH, proxy.LOST_REPLY)
        self.fault(tenant.ATTACH, proxy.LOST_REPLY)
        self.completes(stack.update(self.on(self.b)))
        self.is_on(self.b)
        self.completes(stack.delete())
        self.is_on()

    def test_an_attachment_from_outside_is_neither_taken_nor_removed(self):
        self.me.attach(self.a, self.volume)
        stack = self.fails(self.start(self.on(self.a)), 'not by this stack')
        self.completes(stack.delete())
        self.is_on(self.a)

    def test_a_delete_fails_once_the_guest_has_refused_three_detaches(self):
        stack = self.create(self.on(self.a))
        self.me.steer(self.a, detach_refusals=5)
        self.fails(stack.delete(), self.a)
        self.assertEqual([202] * 3, self.me.detaches())
        self.is_on(self.a)
        self.completes(stack.delete())
        self.is_on()

    def test_an_attachment_is_removed_only_if_its_server_was_deleted(self):
        stack = self.create(self.on(self.a))
        nova, state = self.cloud.nova, self.cloud.cinder.states[self.volume]
        server = nova.objects['server'][self.a]
        server['project_id'] = 'other'
        self.fails(stack.delete(), self.a)
        self.assertEqual('in-use', state.status)
        server['project_id'] = self.me.id
        state.in_nova.clear()
        self.me.delete_server(self.a)
        self.completes(stack.delete())
        self.assertEqual('available', state.status)

    def test_the_aws_volume_and_attachment_types_attach_and_delete(self):
        volume = t.resource('AWS::EC2::Volume', AvailabilityZone='z', Size=1)
        attachment = t.resource(
            'AWS::EC2::VolumeAttachment',
            InstanceId=self.a,
            VolumeId=t.ref('volume'),
            Device='/dev/vdb',
        )
        stack = self.create({'volume': volume, 'attachment': attachment})
        self.assertEqual({self.a}, self.me.servers_of(stack['volume']))
        self.deletes_cleanly(stack, {'servers': 2, 'volumes': 1})


class AttachmentsThatOnlyCinderHas(AttachmentCase):
    """Attachments that only Cinder has, of a server that Nova has archived."""

    def orphaned(self, status='attached'):
        stack = self.create(self.on(self.a))
        self.me.delete_server(self.a)
        self.cloud.nova.actions.clear()
        state = self.cloud.cinder.states[self.volume]
        state.in_cinder[self.a] = status
        state.recompute()
        return stack

    def test_a_members_404_for_the_server_fails_the_delete(self):
        self.fails(self.orphaned().delete(), 'not visible to you')

    def test_an_admins_404_for_the_server_lets_the_attachment_go(self):
        self.completes(self.orphaned().delete(self.me.add_admin()))
        self.is_on()

    def test_an_admin_of_another_project_frees_a_reserved_volume(self):
        stack = self.orphaned('reserved')
        self.completes(stack.delete(self.cloud.admin))
        self.assertEqual('available', self.me.volume(self.volume)['status'])


class MultiattachVolumes(AttachmentCase):
    def test_a_slow_attach_is_awaited_while_cinder_has_it_reserved(self):
        self.volume = self.me.new_volume(volume_type='multiattach')
        self.me.attach(self.a, self.volume)
        state = self.cloud.cinder.states[self.volume]

        def stall():
            jobs = dict(state.jobs)
            state.jobs.clear()
            state.status = 'in-use'  # as after another server's delete
            self.clock.after(90, state.jobs.update, jobs)
            self.clock.after(91, state.finish)

        self.fault(tenant.ATTACH, wire.Then(function=stall))
        self.create(self.on(self.b))
        self.is_on(self.a, self.b)
