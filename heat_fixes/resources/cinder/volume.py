"""The types ``OS::Cinder::Volume`` and ``AWS::EC2::Volume``."""

from __future__ import annotations

import functools
from collections.abc import Callable

from heat.engine.clients.progress import VolumeDeleteProgress
from heat.engine.resources.aws.ec2 import volume as aws_volume
from heat.engine.resources.openstack.cinder import volume as cinder_volume

from heat_fixes import action_context, clock, resource_data
from heat_fixes.clients import volumes
from heat_fixes.clients.recovery.journal import Entry
from heat_fixes.kinds import cinder, markers
from heat_fixes.kinds.kind import ApiObject, Kind
from heat_fixes.resources import (
    final_snapshot,
    ownership,
    reconciler,
    stack_snapshots,
)
from heat_fixes.resources.cinder import left_to_server, messages, update
from heat_fixes.resources.cinder.delete import VolumeDelete
from heat_fixes.resources.cinder.volume_reconciler import BUSY_STATUSES
from heat_fixes.resources.poll_interval import PollInterval
from heat_fixes.resources.recovery import journaled
from heat_fixes.waits import Task


class VolumeMixin(journaled.JournaledResource, messages.QuotesCinder):
    """The create and the delete of both volume types.

    ``delete.py`` lists the faults of Heat's own delete.
    """

    creates = cinder.VOLUME, cinder.RESTORED_VOLUME

    # Heat's first poll follows the create request at once, and is skipped.
    _skip_poll = False

    def handle_create(self) -> str:
        """Ask for the volume, and note how long Cinder takes to answer."""
        self.backup_in_use = self.properties.get(self.BACKUP_ID)
        with self._poll_interval.polling():
            volume_id = super().handle_create()
        self._skip_poll = True
        return volume_id

    def check_create_complete(self, volume_id: str) -> bool:
        """Poll the volume, less often if Cinder is slow."""
        if self._skip_poll:
            self._skip_poll = False
            return False
        if self._poll_interval.is_paused:
            return False
        with self._poll_interval.polling():
            return super().check_create_complete(volume_id)

    def handle_delete(self) -> list[VolumeDelete]:
        """Return the delete that is to be polled, if there is a volume."""
        return self._deletes(back_up=None)

    def handle_snapshot_delete(
        self, state: tuple[str, str]
    ) -> list[VolumeDelete]:
        """Return a delete that first makes a backup, unless there is no data.

        Heat skips the backup after any failed update, although most such
        failures leave the volume and its data as they were.
        """
        if state == (self.UPDATE, self.FAILED) and self._is_sound():
            state = self.UPDATE, self.COMPLETE
        progress = super().handle_snapshot_delete(state)
        if progress.backup['complete']:
            return self._deletes(back_up=None)
        return self._deletes(functools.partial(self._back_up, progress))

    def _is_sound(self) -> bool:
        """Return whether there is a volume, and it is in no error status."""
        if self.resource_id is None:
            return False
        status = self._volume_api().volume(self.resource_id).status
        return not status.startswith('error')

    def check_delete_complete(self, deletes: list[VolumeDelete]) -> bool:
        """Poll the delete, and return whether the volume has gone."""
        return reconciler.poll_in_turn(deletes)

    def before_handler(self, action: str) -> Task:
        """Wait for the server's delete, if a detach has been left to it."""
        yield from super().before_handler(action)
        if action == self.DELETE and resource_data.FREED_BY in self.data():
            yield from left_to_server.await_server(self, self._volume_api())

    def is_object_idle(self) -> bool:
        """Return whether Cinder has finished its work on the volume.

        A reserved volume counts as idle. That status need not end by itself,
        as when the volume's server is shelved.
        """
        status = self._volume_api().volume(self.resource_id).status
        return status == 'reserved' or status not in BUSY_STATUSES

    def entries_of_1_0_0(self) -> list[Entry]:
        """Return entries that find the volumes which release 1.0.0 marked."""
        fields = {'name': self._name()}
        entries = []
        for kind in self.creates:
            # A volume's marker needs neither a generated name nor a user's ID.
            match = markers.identify(kind, fields, self.uuid, '', '').match
            entries.append(
                Entry(kind.name, parent='', slot='', match=match, sent=2)
            )
        return entries

    def requested_fields(self) -> ApiObject:
        """Return the size that the volume must show, if one was given."""
        properties = self._stored_properties_data or {}
        size = properties.get(self.SIZE)
        return {'size': size} if size else {}

    def duplicate_deleter(self, kind: Kind, object_id: str) -> VolumeDelete:
        """Return the reconciler that deletes a volume that was made twice."""
        return VolumeDelete(self._volume_api(), object_id)

    @functools.cached_property
    def _poll_interval(self) -> PollInterval:
        return PollInterval(clock.now)

    def _volume_api(self) -> volumes.VolumeApi:
        return volumes.VolumeApi(self.stack.clients)

    def _deletes(
        self, back_up: Callable[[], bool] | None
    ) -> list[VolumeDelete]:
        """Return the reconcilers to poll: one, or none if there is no ID."""
        if self.resource_id is None:
            return []
        delete = VolumeDelete(
            self._volume_api(),
            self.resource_id,
            functools.partial(ownership.deletion_pending, self),
            back_up,
            functools.partial(ownership.will_be_deleted, self),
        )
        return [delete]

    def _back_up(self, progress: VolumeDeleteProgress) -> bool:
        """Begin or poll the final backup, and return whether it is done."""
        # Heat skips the backup on a 404, which must therefore be a real one.
        with action_context.assuming_nothing():
            if progress.backup['called']:
                return self._check_create_backup_complete(progress)
            backup_id = final_snapshot.begun_earlier(self, self._list_backups)
            progress.backup_id = backup_id or self._create_backup()
            progress.backup['called'] = True
            self.backup_in_use = progress.backup_id
            return progress.backup_id is None

    def _list_backups(self) -> dict[str, bool]:
        """Return the volume's backups, each with whether it is unfinished."""
        backups = self.client().backups.list(
            search_opts={'volume_id': self.resource_id}
        )
        return {backup.id: backup.status == 'creating' for backup in backups}


class CinderVolume(
    stack_snapshots.StackSnapshotMixin,
    VolumeMixin,
    update.UpdateMixin,
    cinder_volume.CinderVolume,
):
    """The plugin's ``OS::Cinder::Volume``."""


class Volume(VolumeMixin, aws_volume.Volume):
    """The plugin's ``AWS::EC2::Volume``."""


TYPES = {'AWS::EC2::Volume': Volume, 'OS::Cinder::Volume': CinderVolume}
