"""``OS::Cinder::Volume`` and ``AWS::EC2::Volume``."""

import functools
from typing import Any

from heat.engine.resources.aws.ec2 import volume as aws_volume
from heat.engine.resources.openstack.cinder import volume as cinder_volume

from heat_fixes import action_context, clock, resource_data
from heat_fixes.clients import volumes
from heat_fixes.clients.recovery import journal
from heat_fixes.kinds import cinder, markers
from heat_fixes.kinds.kind import ApiObject, Kind
from heat_fixes.resources import (
    final_snapshot,
    ownership,
    poll_interval,
    reconciler,
    stack_snapshots,
)
from heat_fixes.resources.cinder import (
    left_to_server,
    update,
    volume_reconciler,
)
from heat_fixes.resources.cinder.delete import VolumeDelete
from heat_fixes.resources.recovery import journaled
from heat_fixes.waits import Task


class VolumeMixin(journaled.JournaledResource):
    creates = cinder.VOLUME, cinder.RESTORED_VOLUME

    _skip_poll = False

    def handle_create(self) -> str:
        with self._pace.looking():
            volume_id = super().handle_create()
        self._skip_poll = True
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
            action_context.current().report_wait(
                f'Cinder is making volume {volume_id}'
            )
        return made

    def handle_delete(self) -> list[VolumeDelete]:
        return self._deletes(None)

    def handle_snapshot_delete(
        self, state: tuple[str, str]
    ) -> list[VolumeDelete]:
        progress = super().handle_snapshot_delete(state)
        back_up = functools.partial(self._back_up, progress)
        return self._deletes(None if progress.backup['complete'] else back_up)

    def check_delete_complete(self, deletes: list[VolumeDelete]) -> bool:
        return reconciler.poll_in_turn(deletes)

    @functools.cached_property
    def _pace(self) -> poll_interval.PollInterval:
        return poll_interval.PollInterval(clock.now)

    def _api(self) -> volumes.VolumeApi:
        return volumes.VolumeApi(self.stack.clients)

    def is_object_idle(self) -> bool:
        status = self._api().volume(self.resource_id).status
        return status not in volume_reconciler.BUSY_STATUSES - {'reserved'}

    def entries_of_1_0_0(self) -> list[journal.Entry]:
        fields = {'name': self._name()}
        return [
            journal.Entry(kind.name, '', '', identity.match, sent=2)
            for kind in self.creates
            for identity in [markers.identify(kind, fields, self.uuid, '', '')]
        ]

    def requested_fields(self) -> ApiObject:
        given = self._stored_properties_data or {}
        size = given.get(self.SIZE)
        return {'size': size} if size else {}

    def duplicate_deleter(self, kind: Kind, object_id: str) -> VolumeDelete:
        return VolumeDelete(self._api(), object_id)

    def _deletes(self, back_up: Any) -> list[Any]:
        if self.resource_id is None:
            return []
        going = functools.partial(ownership.deletion_pending, self)
        api, volume_id = self._api(), self.resource_id
        return [VolumeDelete(api, volume_id, going, back_up)]

    def before_handler(self, action: str) -> Task:
        yield from super().before_handler(action)
        if action == self.DELETE and resource_data.FREED_BY in self.data():
            yield from left_to_server.await_server(self, self._api())

    def _back_up(self, progress: Any) -> bool:
        # Heat skips the backup on a 404, which must therefore be a real one.
        with action_context.assuming_nothing():
            if not progress.backup['called']:
                begun = final_snapshot.begun_earlier(self, self._backups)
                progress.backup_id = begun or self._create_backup()
                progress.backup['called'] = True
                return progress.backup_id is None
            return self._check_create_backup_complete(progress)

    def _backups(self) -> dict[str, bool]:
        """The volume's backups, each with whether it is being made."""
        listed = self.client().backups.list(
            search_opts={'volume_id': self.resource_id}
        )
        return {each.id: each.status == 'creating' for each in listed}


class CinderVolume(
    stack_snapshots.StackSnapshotMixin,
    VolumeMixin,
    update.UpdateMixin,
    cinder_volume.CinderVolume,
):
    pass


class Volume(VolumeMixin, aws_volume.Volume):
    pass


TYPES = {'AWS::EC2::Volume': Volume, 'OS::Cinder::Volume': CinderVolume}
