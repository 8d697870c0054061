"""A delete finishes what the stack owns, and names all that it cannot."""

from tests.cloud import templates as t
from tests.functional import base


class OwnObstacles(base.Scenario):
    @base.slow
    def test_a_server_in_error_whose_volume_is_in_a_nested_stack(self):
        stack = self.create(**t.nested_storage())
        path = f'/servers/{stack["server"]}/action'
        error = {'os-resetState': {'state': 'error'}}
        self.cloud.admin.post('nova', path, **error)
        self.deletes_cleanly(stack)

    @base.slow
    @base.extra
    def test_a_guest_that_never_lets_go(self):
        stack = self.create(t.attached())
        self.me.steer(stack['server'], detach_refusals=99)
        self.deletes_cleanly(stack)

    def test_a_colleague_and_my_key_pair(self):
        stack = self.create(t.only(t.cluster('k'), 'key'))
        colleague = self.me.add_user(f'{self.me.name}-colleague')
        key = {'name': 'k', 'public_key': t.PUBLIC_KEY}
        colleague.post('nova', '/os-keypairs', keypair=key)
        self.completes(stack.delete(colleague))
        for api in (colleague, self.me.api):
            self.assertTrue(api.get('nova', '/os-keypairs/k'))
        self.assertEqual(1, len(stack.events('Left behind')))

    def test_a_stack_snapshots_backup_goes_with_it(self):
        stack = self.create({'volume': t.volume()})
        self.me.api.post(self.heat.url, f'{stack.path}/snapshots', name='s')
        self.ends(stack, 'SNAPSHOT_COMPLETE')
        self.assertTrue(self.me.api.get('cinder', '/backups'))
        self.deletes_cleanly(stack)
        self.assertEqual([], self.me.api.get('cinder', '/backups'))

    @base.extra
    def test_an_admin_is_told_of_another_projects_snapshot(self):
        stack = self.create({'volume': t.volume()})
        snapshot = {'volume_id': stack['volume']}
        snapshot = self.me.api.post('cinder', '/snapshots', snapshot=snapshot)
        self.fails(stack.delete(self.cloud.admin), snapshot['id'], self.me.id)
