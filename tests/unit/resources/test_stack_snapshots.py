"""What becomes of the images and backups of a stack's snapshots."""

from heat_fixes import compat
from tests.cloud import templates as t
from tests.fake import case, followed


class DeleteDuringAStackSnapshot(followed.FollowedCase):
    def snapshotting(self, resources, pattern):
        self.cloud.nova.snapshot_seconds = 600
        stack = self.create(resources)
        stack.snapshot()
        self.until_called(pattern)
        self.clock.sleep(0.5)
        return stack

    def images(self):
        return self.cloud.glance.find('image', project_id=self.me.id)

    def test_an_unfinished_image_goes_with_the_stack(self):
        stack = self.snapshotting({'server': t.server()}, 'nova POST .*action')
        self.assertEqual(1, len(self.images()))
        self.deletes_cleanly(stack)
        self.assertEqual(([], []), (self.images(), self.leftovers()))

    def test_an_unfinished_image_goes_after_a_legacy_engines_death(self):
        self.configure(None, convergence_engine=False)
        stack = self.snapshotting({'server': t.server()}, 'nova POST .*action')
        self.engine.die()
        self.deletes_cleanly(stack)
        self.assertEqual([], self.images())

    def test_the_unfinished_image_of_a_retained_server_is_recorded(self):
        server = t.server(deletion_policy='Retain')
        stack = self.snapshotting({'server': server}, 'nova POST .*action')
        self.completes(stack.delete())
        (image,) = self.images()
        self.assertEqual(
            [image['id']], [x['physical_id'] for x in self.leftovers()]
        )

    def test_an_unfinished_backup_goes_with_the_stack(self):
        stack = self.snapshotting({'v': t.volume()}, 'cinder POST .*/backups')
        self.deletes_cleanly(stack)

    def test_an_image_that_cannot_be_deleted_now_is_followed_up(self):
        stack = self.snapshotting(
            {'server': t.server()}, 'nova POST .*/action'
        )
        outage = self.away('glance DELETE')
        self.assertIn('image', self.completes(stack.delete()).reason)
        outage.end()
        self.all_goes()
        self.assertEqual([], self.images())


class ImagesOfFinishedStackSnapshots(case.StackCase):
    def snapshot(self, **more):
        stack = self.create({'server': t.server(**more)})
        stack.snapshot()
        return self.ends(stack, 'SNAPSHOT_COMPLETE')

    def images(self):
        return self.cloud.glance.find('image', project_id=self.me.id)

    def setUp(self):
        if compat.release() < 27:
            self.skipTest('this Heat deletes the snapshots itself')
        super().setUp()

    def test_deleting_the_stack_removes_the_image(self):
        self.deletes_cleanly(self.snapshot())
        self.assertEqual([], self.images())

    def test_abandoning_the_stack_keeps_the_image(self):
        self.configure(None, enable_stack_abandon=True)
        stack = self.snapshot()
        stack.abandon()
        self.completes(stack)
        self.assertEqual(1, len(self.images()))

    def test_a_retained_servers_image_is_kept_and_recorded(self):
        stack = self.completes(
            self.snapshot(deletion_policy='Retain').delete()
        )
        (image,) = self.images()
        self.assertIn(image['id'], stack.events('Left behind')[0])

    def test_the_only_image_of_a_failed_server_is_kept(self):
        stack = self.snapshot(deletion_policy='Snapshot')
        stack.mark_unhealthy('server')
        self.completes(stack.delete())
        (image,) = self.images()
        self.assertIn(image['id'], stack.events('Left behind')[0])
