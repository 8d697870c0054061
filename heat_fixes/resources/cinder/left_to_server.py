"""Leaves a volume that would not detach to the delete of its server.

Heat 18 to 27 insist on the detach first, though the same operation is about
to delete the server, which Nova does in any state. The server is still deleted
only in its own turn.
"""

from __future__ import annotations

from typing import Any

from heat.common import exception

from heat_fixes import action_context, errors, resource_data, waits
from heat_fixes.clients import volumes
from heat_fixes.resources import left_to_parent, ownership
from heat_fixes.resources.cinder import detach
from heat_fixes.waits import Task

_PATIENCE_SECONDS = 60
# Between two resources, the stack's work is only a message.
_IDLE_SECONDS = 10


class DetachOrLeave:
    """A detach that gives way to its server's delete if it is stuck."""

    def __init__(self, attachment: Any, machine: detach.Detach) -> None:
        self._attachment, self._machine = attachment, machine
        self._look_at: float = _PATIENCE_SECONDS

    def poll(self) -> bool:
        try:
            if self._machine.poll():
                return True
        except (errors.Blocked, exception.ResourceUnknownStatus):
            if not self._leave():
                raise
            return True
        if self._machine.elapsed < self._look_at:
            return False
        self._look_at = self._machine.elapsed + _PATIENCE_SECONDS
        return self._leave()

    def _leave(self) -> bool:
        attachment, machine = self._attachment, self._machine
        server_id, volume_id = machine.server_id, machine.volume_id
        if not ownership.will_be_deleted(attachment, server_id):
            return False
        server = machine.api.server(server_id)
        if server.locked or server.state in (volumes.GONE, volumes.UNREADABLE):
            return False
        for volume in ownership.owners(attachment, volume_id):
            volume.data_set(resource_data.FREED_BY, server_id)
        left_to_parent.leave(attachment, None, server_id)
        action_context.current().report(
            f'Volume {volume_id} does not detach. The delete of server '
            f'{server_id} will free it.'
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
