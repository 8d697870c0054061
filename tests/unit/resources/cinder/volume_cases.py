"""Base classes for the tests of volumes, on the model and on the fake."""

import unittest

from heat_fixes.resources.cinder import attach, delete, detach
from tests.fake import case
from tests.model import VOLUME, Model


class ReconcilerCase(unittest.TestCase):
    def setUp(self):
        self.cloud = Model()

    def attached(self):
        self.cloud.attach('a', VOLUME, None)
        self.cloud.finish()

    def drive(self, reconciler, seconds=60):
        for _ in range(seconds):
            if reconciler.poll():
                return True
            self.cloud.clock += 1
            self.cloud.advance()
        return False

    def detach(self, **how):
        return self.drive(detach.Detach(self.cloud, 'a', VOLUME), **how)

    def attach(self, **how):
        return self.drive(attach.Attach(self.cloud, 'a', VOLUME, None), **how)

    def delete(self, *args, **how):
        reconciler = delete.VolumeDelete(self.cloud, VOLUME, *args)
        return self.drive(reconciler, **how)


class VolumeCase(case.StackCase):
    def only_volume(self, stack):
        (volume,) = self.me.api.get('cinder', '/volumes/detail')
        self.assertEqual(stack['volume'], volume['id'])
        return volume

    def backup(self):
        made = self.cloud.cinder.add
        return made('backup', self.me.id, size=1, status='available')['id']
