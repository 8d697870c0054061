"""A delete finishes what the stack owns, and names all that it cannot."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.functional import base


class OwnObstacles(base.Scenario):
    @base.slow
    def test_a_server_in_error_frees_its_volume_in_its_turn(self):
        stack = self.create(t.attached())
        path = f'/servers/{stack["server"]}/action'
        error = {'os-resetState': {'state': 'error'}}
        self.cloud.admin.post('nova', path, **error)
        self.deletes_cleanly(stack)

    def test_a_colleagues_delete_leaves_both_users_key_pairs(self):
        stack = self.create(t.only(t.cluster('k'), 'key'))
        colleague = self.me.add_user(f'{self.me.name}-colleague')
        key = {'name': 'k', 'public_key': t.PUBLIC_KEY}
        colleague.post('nova', '/os-keypairs', keypair=key)
        self.completes(stack.delete(colleague))
        for api in (colleague, self.me.api):
            self.assertTrue(api.get('nova', '/os-keypairs/k'))
        self.assertEqual(1, len(stack.events('Left behind')))

    @base.extra
    def test_an_admin_is_told_of_another_projects_snapshot(self):
        stack = self.create({'volume': t.volume()})
        snapshot = {'volume_id': stack['volume']}
        snapshot = self.me.api.post('cinder', '/snapshots', snapshot=snapshot)
        self.fails(stack.delete(self.cloud.admin), snapshot['id'], self.me.id)


class StackSnapshots(base.Scenario):
    def setUp(self):
        super().setUp()
        self.stack = self.create({'server': t.server(), 'volume': t.volume()})
        path = f'{self.stack.path}/snapshots'
        self.me.api.post(self.heat.url, path, name='s')
        self.ends(self.stack, 'SNAPSHOT_COMPLETE')
        self.image, self.backup = self.copies()

    def copies(self):
        mine = f'/v2/images?owner={self.me.id}'
        images = self.me.api.get('glance', mine)['images']
        backups = self.me.api.get('cinder', '/backups')
        return [each['id'] for each in images + backups]

    def test_a_snapshots_image_and_backup_are_deleted_with_the_stack(self):
        self.deletes_cleanly(self.stack)
        self.assertEqual([], self.copies())

    @base.extra
    def test_an_image_that_cannot_be_deleted_is_not_left_in_silence(self):
        self.fault('glance DELETE', proxy.refusal(403), base.ALWAYS)
        status = self.stack.delete().wait(240, until='DELETE')
        self.assertIn(self.image, self.copies())
        # Before Heat 26 the refusal fails the delete.
        if status != 'DELETE_FAILED':
            (event,) = self.stack.events('Left behind')
            self.assertIn(self.image, event)
            self.assertEqual([self.image], self.copies())
