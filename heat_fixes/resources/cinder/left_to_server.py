"""Leaves a volume that will not detach to the delete of its server.

Heat 18 to 27 insist on the detach, even if the same operation is about to
delete the server. Nova deletes a server in any state, which frees its volumes.
The server is still deleted only when Heat reaches the server's own resource.
"""

from __future__ import annotations

from heat.common import exception
from heat.engine.resource import Resource

from heat_fixes import action_context, errors, resource_data, waits
from heat_fixes.clients import volumes
from heat_fixes.resources import left_to_parent, ownership
from heat_fixes.resources.cinder.detach import Detach
from heat_fixes.waits import Task

# For how long a detach runs before each try to leave it to the server.
_DETACH_SECONDS = 60
# The pause between polls while a volume waits for its server's delete.
_PAUSE_SECONDS = 2


class DetachOrLeave(Detach):
    """A detach that is left to its server's delete if it fails or is slow."""

    def __init__(
        self,
        attachment: Resource,
        api: volumes.VolumeApi,
        server_id: str,
        volume_id: str,
        may_come_back: bool,
    ) -> None:
        super().__init__(api, server_id, volume_id, may_come_back)
        self._attachment = attachment
        self._leave_at: float = _DETACH_SECONDS  # as a value of self.elapsed

    def poll(self) -> bool:
        """Poll the detach, and return whether it is done or has been left."""
        try:
            if super().poll():
                return True
        except (errors.Blocked, exception.ResourceUnknownStatus):
            if not self._leave():
                raise
            return True
        if self.elapsed < self._leave_at:
            return False
        self._leave_at = self.elapsed + _DETACH_SECONDS
        return self._leave()

    def _leave(self) -> bool:
        """Leave the volume to the server's delete, if that delete can free it.

        Return whether the volume was left.
        """
        if not ownership.will_be_deleted(self._attachment, self.server_id):
            return False
        server = self.api.server(self.server_id)
        if server.locked or server.state in (volumes.GONE, volumes.UNREADABLE):
            return False
        for volume in ownership.owners(self._attachment, self.volume_id):
            volume.data_set(resource_data.FREED_BY, self.server_id)
        left_to_parent.leave(
            self._attachment, kind=None, parent_id=self.server_id
        )
        action_context.current().report(
            f'Volume {self.volume_id} does not detach. The delete of server '
            f'{self.server_id} will free it.'
        )
        return True


def await_server(volume: Resource, api: volumes.VolumeApi) -> Task:
    """Wait, in a volume's delete, for the server's delete to free the volume.

    If the rest of the stack falls idle, the server is to be deleted only after
    the volume. A detach is then the only way to free the volume, and is tried
    once more.
    """
    server_id = volume.data()[resource_data.FREED_BY]
    volume_id = volume.resource_id
    idleness = ownership.Idleness(volume)
    while api.volume(volume_id).status not in ('available', volumes.GONE):
        server = api.server(server_id)
        if server.state in (volumes.GONE, volumes.UNREADABLE):
            return
        if server.task != 'deleting' and idleness.has_lasted():
            if ownership.will_be_deleted(volume, server_id):
                yield from Detach(api, server_id, volume_id).run()
            return
        action_context.current().report_wait(
            f'for the delete of server {server_id}'
        )
        yield from waits.pause(_PAUSE_SECONDS)
