"""One volume's delete.

Heat 18 to 27 fail on any status that would have passed, give no cause for a
refusal, and wait for good if a busy back end hands the volume back.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from heat.common import exception

from heat_fixes.clients import volumes
from heat_fixes.clients.answers import Outcome
from heat_fixes.kinds import cinder
from heat_fixes.resources import blockers, reconciler
from heat_fixes.resources.cinder import volume_reconciler
from heat_fixes.text import command

_ATTEMPTS = 3
# Cinder hears of a server's delete a little after Nova has finished it.
_RELEASE_SECONDS = 25


class VolumeDelete(volume_reconciler.VolumeReconciler):
    """``going`` says whether the stack is yet to delete all of some servers.

    ``back_up`` is polled, once the volume is free, until it returns True.
    """

    def __init__(
        self,
        api: volumes.VolumeApi,
        volume_id: str,
        going: Callable[[Collection[str]], bool] = lambda servers: False,
        back_up: Callable[[], bool] | None = None,
    ) -> None:
        super().__init__(api, volume_id)
        self.task = f'delete volume {volume_id}'
        self._going = going
        self._back_up = back_up

    def step(self) -> str | None:
        volume = self.api.volume(self.volume_id)
        status = volume.status
        if status == volumes.GONE:
            return None
        if status == volumes.UNREADABLE:
            return self._delete_blind()
        if status == 'error_deleting':
            raise exception.ResourceInError(
                resource_status=status,
                status_reason=f'Cinder failed to {self.task}. An '
                "administrator must reset the volume's state",
            )
        if status in ('reserved', 'in-use'):
            return self._wait_for_servers(volume)
        if status in ('attaching', 'detaching') and self._is_abandoned():
            raise self.failure(
                f'it was left {status} by a server that has gone or is not '
                'visible to you.',
                "have an administrator reset the volume's state",
            )
        # Cinder does delete a volume that was never scheduled.
        unscheduled = status == 'creating' and not self.history.sent
        if status in volume_reconciler.BUSY_STATUSES and not unscheduled:
            return f'the volume is {status}'
        if self._back_up:
            if not self._back_up():
                return 'it is being backed up'
            self._back_up = None
        if self.history.accepted >= _ATTEMPTS:
            raise self.failure(
                f'Cinder accepted the delete {_ATTEMPTS} times, and each time '
                f'the volume came back as {status}. Its storage is busy.',
                'try again later, or ask an administrator',
            )
        if self.history.ended(Outcome.ACCEPTED) and not self.has_persisted(
            reconciler.UNCHANGED, 3
        ):
            return 'its storage is busy'
        return self._wait_for_snapshots() or self.backoff() or self._send()

    def _send(self) -> str | None:
        answer = self.api.delete(self.volume_id)
        if answer.outcome in (Outcome.NOT_FOUND, Outcome.GIVEN_UP):
            return None
        self.note(answer)
        return answer.detail or 'the volume is deleting'

    def _delete_blind(self) -> str | None:
        """No read succeeds, but Cinder may yet answer the DELETE."""
        if self.history.ended(Outcome.ACCEPTED):
            return None
        if self._back_up:
            return None  # never deleted without its backup
        return self._wait_for_snapshots() or self.backoff() or self._send()

    def _wait_for_servers(self, volume: volumes.Volume) -> str:
        if volume.status == 'reserved':
            held = self.api.reservations(self.volume_id)
            volume = volume._replace(attachments=held)
        if volume.attachments and self._going(volume.attachments):
            return 'it is attached to a server of the stack that is yet to go'
        if self.has_persisted('in use', _RELEASE_SECONDS):
            server = next(iter(volume.attachments), 'its server')
            raise self.failure(
                f'Volume in use ({volume.status}). {self.servers(volume)}',
                f'detach it from {server} first',
            )
        return f'the volume is {volume.status}'

    def _is_abandoned(self) -> bool:
        if not self.has_persisted('changing hands'):
            return False
        held = self.api.reservations(self.volume_id)
        states = {self.api.server(server_id).state for server_id in held}
        return states <= {volumes.GONE} and self.has_persisted(
            'abandoned', _RELEASE_SECONDS
        )

    def _wait_for_snapshots(self) -> str | None:
        """Cinder gives one and the same 400 for every obstacle."""
        if not self.history.ended(Outcome.INVALID):
            return None
        try:
            snapshots = self.api.snapshots(self.volume_id)
        except Exception:  # Cinder's own refusal is reported instead
            return None
        lasting = [
            cinder.snapshot_blocker(vars(each))
            for each in snapshots
            if each.status != 'deleting'
        ]
        if lasting:
            words = 'volume', 'snapshot', 'list', '--volume', self.volume_id
            held = blockers.explain(lambda: lasting, command(*words))
            run = f'run "{lasting[0].next_step}"'
            raise self.failure(f'it has snapshots. {held}', run)
        return 'its snapshots are being deleted' if snapshots else None
