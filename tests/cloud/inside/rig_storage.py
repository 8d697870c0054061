"""Cinder's fake storage, able to multiattach, boot and back up.

Knobs of a volume: busy_deletes.
"""

import rig_knobs
from cinder import exception
from cinder.backup import manager
from cinder.tests import fake_driver
from cinder.volume import volume_utils


class Driver(fake_driver.FakeLoggingVolumeDriver):
    def _update_volume_stats(self):
        super()._update_volume_stats()
        for pool in self._stats['pools']:
            pool['multiattach'] = True
            pool['reserved_percentage'] = 0
            pool['free_capacity_gb'] = pool['total_capacity_gb'] = 10**5

    def clone_image(self, *args, **kwargs):
        return {}, True

    def extend_volume(self, volume, new_size):
        """There is no disk to grow."""

    def delete_volume(self, volume):
        if rig_knobs.count_down(volume.id, 'busy_deletes'):
            raise exception.VolumeIsBusy(volume_name=volume.name)
        super().delete_volume(volume)


def back_up_without_devices():
    """Keep os-brick, which needs root, away from the machine."""
    directory = {'device': {'path': '.'}}
    volume_utils.brick_get_connector_properties = lambda *a, **k: {}
    manager.BackupManager._attach_device = lambda *a, **k: directory
    manager.BackupManager._detach_device = lambda *a, **k: None
    # Its first report races its own start, and the next is a minute away.
    manager.BackupManager.is_working = lambda self: True
