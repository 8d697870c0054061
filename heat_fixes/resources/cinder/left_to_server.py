"""Leaves a volume that would not detach to the delete of its server.

Heat 18 to 27 insist on the detach first, though the same operation is about
to delete the server, which Nova does in any state. The server is still deleted
only in its own turn.
"""

from __future__ import annotations

from typing import Any

from heat.common import exception
from heat.engine.resource import Resource

from heat_fixes import action_context, errors, resource_data, waits
from heat_fixes.clients import volumes
from heat_fixes.resources import left_to_parent, ownership
from heat_fixes.resources.cinder import detach
from heat_fixes.waits import Task

_PATIENCE_SECONDS = 60
# Between two resources, the stack's work is only a message.
_IDLE_SECONDS = 10


class DetachOrLeave(detach.Detach):
    """A detach that gives way to its server's delete if it is stuck."""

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
        self._leave_at: float = _PATIENCE_SECONDS

    def poll(self) -> bool:
        """Poll the detach, and try to leave it once it fails or drags on."""
        try:
            if super().poll():
                return True
        except (errors.Blocked, exception.ResourceUnknownStatus):
            if not self._leave():
                raise
            return True
        if self.elapsed < self._leave_at:
            return False
        self._leave_at = self.elapsed + _PATIENCE_SECONDS
        return self._leave()

    def _leave(self) -> bool:
        """Leave the volume to the server's delete, if that is to come."""
        if not ownership.will_be_deleted(self._attachment, self.server_id):
            return False
        server = self.api.server(self.server_id)
        if server.locked or server.state in (volumes.GONE, volumes.UNREADABLE):
            return False
        for volume in ownership.owners(self._attachment, self.volume_id):
            volume.data_set(resource_data.FREED_BY, self.server_id)
        left_to_parent.leave(self._attachment, None, self.server_id)
        action_context.current().report(
            f'Volume {self.volume_id} does not detach. The delete of server '
            f'{self.server_id} will free it.'
        )
        return True


def await_server(volume: Any, api: volumes.VolumeApi) -> Task:
    """Wait, in a volume's delete, for the server that is to free it.

    If the server's turn comes only after the volume's, the detach that was
    left is all that can free it, and is tried once more.
    """
    server_id, volume_id = (
        volume.data()[resource_data.FREED_BY],
        volume.resource_id,
    )
    idleness = ownership.Idleness(volume)
    while api.volume(volume_id).status not in ('available', volumes.GONE):
        server = api.server(server_id)
        if server.state in (volumes.GONE, volumes.UNREADABLE):
            return
        if server.task != 'deleting' and idleness.seconds() >= _IDLE_SECONDS:
            if ownership.will_be_deleted(volume, server_id):
                yield from detach.Detach(api, server_id, volume_id).run()
            return
        action_context.current().report_wait(
            f'for the delete of server {server_id}'
        )
        yield from waits.pause(2)
