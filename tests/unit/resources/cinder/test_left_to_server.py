"""A volume that will not detach is freed by the delete of its server."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, nova


class VolumesThatWillNotDetach(case.StackCase):
    def broken(self, **arguments):
        stack = self.create(**arguments)
        (server,) = self.cloud.nova.find('server')
        server.update({'status': 'ERROR', nova.STATE: 'error'})
        return stack

    def test_a_stack_is_deleted_though_its_server_is_in_error(self):
        self.deletes_cleanly(self.broken(resources=t.attached()))

    def test_a_stack_is_deleted_though_its_guest_refuses_every_detach(self):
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

    def test_the_delete_fails_if_the_refusing_server_is_to_be_kept(self):
        for policy in ('Retain', 'Snapshot'):
            kept = t.attached() | {'server': t.server(deletion_policy=policy)}
            stack = self.create(kept)
            self.me.steer(stack['server'], detach_refusals=99)
            self.fails(stack.delete(), 'the guest refused')
            self.assertTrue(self.me.servers_of(stack['volume']))

    def test_an_update_that_keeps_the_broken_server_fails(self):
        stack = self.broken(resources=t.attached())
        self.fails(stack.update({'server': t.server()}), 'state error')
        self.assertEqual(1, self.holdings()['volumes'])

    def test_an_update_that_drops_the_broken_server_frees_the_volume(self):
        stack = self.broken(resources=t.attached())
        self.completes(stack.update({'volume': t.volume()}))
        self.assertEqual(set(), self.me.servers_of(stack['volume']))

    def test_the_users_next_step_comes_before_novas_long_refusal(self):
        kept = t.attached() | {'server': t.server(deletion_policy='Retain')}
        stack, refusal = self.create(kept), proxy.own_error(400, 'No. ' * 50)
        self.fault('nova DELETE .*attachments', refusal, case.ALWAYS)
        self.fails(stack.delete())
        self.assertIn(f'server show {stack["server"]}', stack.reason[:255])

    def test_a_timeout_names_the_volume_from_inside_a_nested_stack(self):
        stack = self.create({'all': t.group(1, 'OS::Cinder::Volume', size=1)})
        ((volume_id, state),) = self.cloud.cinder.states.items()
        for state.status in ('backing-up', 'detaching', 'deleting'):
            self.fails(
                stack.delete(), volume_id, state.status, 'administrator'
            )
