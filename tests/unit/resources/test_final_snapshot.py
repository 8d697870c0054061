"""A resumed delete with a Snapshot policy makes exactly one snapshot."""

from tests.cloud import templates as t
from tests.fake import watched


class EngineDiesInADeleteWithASnapshotPolicy(watched.WatchedCase):
    def setUp(self):
        super().setUp()
        self.cloud.nova.snapshot_seconds = 100

    def leaves_one_image(self, pattern):
        stack = self.create({'server': t.server(deletion_policy='Snapshot')})
        self.die_in(pattern)
        self.deletes_cleanly(stack)
        (image,) = self.cloud.glance.find('image', project_id=self.me.id)
        self.assertEqual('active', image['status'])

    def test_a_death_while_the_image_is_queued_leaves_one_image(self):
        self.leaves_one_image('nova POST .*/action')

    def test_a_death_noticed_after_the_image_is_done_leaves_one_image(self):
        self.cloud.nova.snapshot_seconds = 1
        self.leaves_one_image('nova POST .*/action')

    def test_a_death_before_the_image_is_asked_for_leaves_one_image(self):
        self.leaves_one_image('glance GET /v2/images.*name=s')

    def test_a_death_in_the_servers_delete_leaves_one_image(self):
        self.leaves_one_image('nova DELETE')

    def test_a_death_in_a_volumes_backup_leaves_one_new_backup(self):
        stack = self.create({'volume': t.volume(deletion_policy='Snapshot')})
        old = {'volume_id': stack['volume']}
        self.me.api.post('cinder', '/backups', backup=old)
        self.clock.sleep(5)
        self.die_in('cinder POST .*/backups')
        self.deletes_cleanly(stack, {'backups': 2})
