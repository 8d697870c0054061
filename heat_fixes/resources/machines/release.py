"""Frees a volume that would not detach, by the delete of its server.

Heat 18 to 27 insist on the detach first, though the same operation is about
to delete the server, which Nova does in any state.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from heat.common import exception

from heat_fixes import errors
from heat_fixes.clients import operation, volumes
from heat_fixes.clients.answers import Answer, History
from heat_fixes.diagnosis import command
from heat_fixes.resources import ownership, stored
from heat_fixes.resources.machines import detach, reconciler
from heat_fixes.resources.machines.reconciler import Decision, Fail, Send, Wait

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
        for row in ownership.holders(attachment, volume_id):
            if volume := ownership.load(attachment, row):
                volume.data_set(stored.FREED_BY, server_id)
        operation.current().report(
            f'Volume {volume_id} does not detach. The delete of server '
            f'{server_id} will free it.'
        )
        return True


class Observed(NamedTuple):
    gone: bool
    going: bool = False
    doomed: bool = False
    idle_for: float = 0  # how long nothing else of the stack has been at work


class AwaitServer(reconciler.Reconciler):
    """Deletes the server itself only if its turn comes after the volume's."""

    def __init__(self, volume: Any, api: volumes.VolumeApi) -> None:
        super().__init__(api.now)
        self._volume, self._api = volume, api
        self._server_id = volume.data()[stored.FREED_BY]
        self._idleness = ownership.Idleness(volume)
        self.task = f'free volume {volume.resource_id}'

    def observe(self) -> Observed:
        volume = self._api.volume(self._volume.resource_id)
        server = self._api.server(self._server_id)
        if volume.status in ('available', volumes.GONE) or server.state in (
            volumes.GONE,
            volumes.UNREADABLE,
        ):
            return Observed(gone=True)
        idle_for = self._idleness.seconds()
        doomed = idle_for >= _IDLE_SECONDS and ownership.will_be_deleted(
            self._volume, self._server_id, unasked=True
        )
        return Observed(False, server.task == 'deleting', doomed, idle_for)

    @staticmethod
    def decide(observed: Observed, history: History, now: float) -> Decision:
        if observed.gone:
            return None
        if observed.going or observed.idle_for < _IDLE_SECONDS:
            return Wait('its server is yet to be deleted')
        if history.sent and now - history.last_at < _IDLE_SECONDS:
            return Wait('its server is being deleted')
        if not observed.doomed or history.sent >= 3:
            return Fail(f'its server has not gone. {history.last.detail}')
        return Send('its server is being deleted')

    def act(self) -> Answer:
        return self._api.delete_server(self._server_id)

    def failure(self, why: str, next_step: str = '') -> errors.Blocked:
        run = command('server', 'delete', self._server_id)
        return super().failure(why, f'run {run}')
