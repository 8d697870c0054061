"""``OS::Cinder::Volume`` and ``AWS::EC2::Volume``."""

from __future__ import annotations

import functools
from typing import Any

from cinderclient import exceptions as cinder_errors
from heat.engine import resource
from heat.engine.resources.aws.ec2 import volume as aws_volume
from heat.engine.resources.openstack.cinder import volume as cinder_volume

from heat_fixes import errors
from heat_fixes.clients import operation, volumes
from heat_fixes.resources import (
    ownership,
    stored,
    volume_create,
    volume_update,
)
from heat_fixes.resources.machines import machine, pace, volume_delete


class VolumeMixin(resource.Resource):
    _skip_poll = False
    _duplicate_deletes: list[machine.Machine] | None = None

    def handle_create(self) -> str:
        with self._pace.looking():
            volume_id = self._request()
        self._skip_poll, self._duplicate_deletes = True, None
        return volume_id

    def _request(self) -> str:
        creation = self._creation()
        backup_id = self.properties.get(self.BACKUP_ID)
        self.data_set(stored.CREATING, 'true')
        try:
            if backup_id is None:
                volume_id = creation.once(super().handle_create)
            else:
                # Heat makes two more calls before it records this volume.
                restore = self.client().restores.restore
                volume_id = creation.once(lambda: restore(backup_id).volume_id)
        except (cinder_errors.ClientException, errors.ServiceUnreachable):
            if not creation.lost:  # so the delete has nothing to look for
                self.data_delete(stored.CREATING)
            raise
        if self.resource_id != volume_id:
            self.resource_id_set(volume_id)
        if not creation.resent:
            self.data_delete(stored.CREATING)
        if backup_id is not None:
            wording = self._fetch_name_and_description()
            self.client().volumes.update(volume_id, **wording)
        return volume_id

    def check_create_complete(self, volume_id: str) -> bool:
        if self._skip_poll:  # Heat's first poll follows the request at once
            self._skip_poll = False
            return False
        if self._pace.resting:
            return False
        with self._pace.looking():
            made = super().check_create_complete(volume_id)
        if not made:
            operation.current().waiting(f'Cinder is making volume {volume_id}')
            return False
        if self._duplicate_deletes is None:
            self._duplicate_deletes = list(self._duplicates())
        if not machine.poll_in_turn(self._duplicate_deletes):
            return False
        self.data_delete(stored.CREATING)
        if self.properties.get(self.BACKUP_ID) is None:
            self._creation().unmark(volume_id)
        return True

    def handle_delete(self) -> list[volume_delete.VolumeDelete]:
        return self._deletes(None)

    def handle_snapshot_delete(
        self, state: tuple[str, str]
    ) -> list[volume_delete.VolumeDelete]:
        progress = super().handle_snapshot_delete(state)
        wanted = not progress.backup['complete']
        return self._deletes(
            functools.partial(self._back_up, progress) if wanted else None
        )

    def check_delete_complete(
        self, deletes: list[volume_delete.VolumeDelete]
    ) -> bool:
        deletes[:] = [each for each in deletes if not each.poll()]
        return not deletes

    @functools.cached_property
    def _pace(self) -> pace.PollInterval:
        return pace.PollInterval(operation.now)

    def _api(self) -> volumes.VolumeApi:
        return volumes.VolumeApi(self.stack.clients)

    def _creation(self) -> volume_create.Creation:
        return volume_create.Creation(self.client(), self.uuid, self._name())

    def _duplicates(self) -> list[volume_delete.VolumeDelete]:
        """Deletes for volumes made by requests that we had taken for lost."""
        found: list[str] = []
        if stored.CREATING in self.data():
            with self.client_plugin().ignore_not_found:
                found = self._creation().find()
        return [
            volume_delete.VolumeDelete(self._api(), volume_id)
            for volume_id in found
            if volume_id != self.resource_id
        ]

    def _deletes(self, back_up: Any) -> list[volume_delete.VolumeDelete]:
        deletes = self._duplicates()
        if self.resource_id is not None:
            going = functools.partial(ownership.deletion_pending, self)
            deletes.append(
                volume_delete.VolumeDelete(
                    self._api(), self.resource_id, going, back_up
                )
            )
        return deletes

    def _back_up(self, progress: Any) -> bool:
        # Heat skips the backup on a 404, which must therefore be a real one.
        with operation.assuming_nothing():
            if not progress.backup['called']:
                progress.backup_id = self._create_backup()
                progress.backup['called'] = True
                return progress.backup_id is None
            return self._check_create_backup_complete(progress)


class CinderVolume(
    VolumeMixin, volume_update.UpdateMixin, cinder_volume.CinderVolume
):
    pass


class Volume(VolumeMixin, aws_volume.Volume):
    pass


TYPES = {'AWS::EC2::Volume': Volume, 'OS::Cinder::Volume': CinderVolume}
