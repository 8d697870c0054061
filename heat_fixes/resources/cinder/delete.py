"""Deletes a volume, once it is free and has been backed up if that is due.

Heat 18 to 27 fail on a status that is only temporary, and give no cause for a
refusal. They also wait until the stack's timeout if a busy storage back end
puts the volume back to ``available``, and fail on an attachment that only
Cinder remembers.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from heat.common import exception

from heat_fixes.clients import volumes
from heat_fixes.clients.answers import Outcome
from heat_fixes.kinds import cinder
from heat_fixes.resources import blockers, reconciler
from heat_fixes.resources.cinder.volume_reconciler import (
    BUSY_STATUSES,
    VolumeReconciler,
)
from heat_fixes.text import command

# How many deletes Cinder may accept and then undo, before the task fails.
_ATTEMPTS = 3
# The pause between the volume's return and the next of those deletes.
_BUSY_PAUSE_SECONDS = 3
# For how long a volume may stay attached with no server that is to be deleted.
# Cinder hears of a server's delete a little after Nova has finished it.
_RELEASE_SECONDS = 25
_RESET_STATE = "have an administrator reset the volume's state"


class VolumeDelete(VolumeReconciler):
    """Deletes one volume.

    :param deletion_pending: is given the IDs of the volume's servers, and
        returns whether the stack is yet to delete them all. While that is so,
        the delete waits for them.
    :param back_up: makes the volume's final backup. Once the volume is free,
        this is called at each poll until it returns True.
    :param will_be_deleted: returns whether the stack's operation is to delete
        a server, even if only after the volume.
    """

    def __init__(
        self,
        api: volumes.VolumeApi,
        volume_id: str,
        deletion_pending: Callable[[Collection[str]], bool] = lambda _: False,
        back_up: Callable[[], bool] | None = None,
        will_be_deleted: Callable[[str], bool] = lambda _: False,
    ) -> None:
        super().__init__(api, volume_id)
        self.task = f'delete volume {volume_id}'
        self._deletion_pending = deletion_pending
        self._back_up = back_up  # None once no backup is due
        self._will_be_deleted = will_be_deleted

    def step(self) -> str | None:
        """Read the volume, and ask for its delete if nothing is in the way."""
        volume = self.api.volume(self.volume_id)
        status = volume.status
        if status == volumes.GONE:
            return None
        if status == volumes.UNREADABLE:
            return self._delete_unreadable()
        if status == 'error_deleting':
            raise exception.ResourceInError(
                resource_status=status,
                status_reason=f'Cinder failed to {self.task}. An '
                "administrator must reset the volume's state",
            )
        if status in ('reserved', 'in-use'):
            return self._wait_for_servers(volume)
        if status in ('attaching', 'detaching'):
            return self._wait_for_nova(status)
        # Cinder does delete a volume that is "creating" but was never
        # scheduled, so one request is worth sending in that status.
        may_be_unscheduled = status == 'creating' and not self.history.sent
        if status in BUSY_STATUSES and not may_be_unscheduled:
            return f'the volume is {status}'
        if self._back_up:
            if not self._back_up():
                return 'it is being backed up'
            self._back_up = None
        return self._wait_for_storage(status) or self._send_unless_refused()

    def _delete_unreadable(self) -> str | None:
        """Delete a volume that cannot be read, since the DELETE may work.

        A volume whose backup is still due is never deleted. The session has
        assumed that volume gone, so it becomes a leftover.
        """
        if self.history.ended(Outcome.ACCEPTED) or self._back_up:
            return None
        return self._send_unless_refused()

    def _send_unless_refused(self) -> str | None:
        """Ask for the delete, unless the last refusal is a reason to wait."""
        if reason := self._wait_for_snapshots() or self.backoff():
            return reason
        answer = self.api.delete(self.volume_id)
        if answer.outcome in (Outcome.NOT_FOUND, Outcome.GIVEN_UP):
            return None
        self.note(answer)
        return answer.detail or 'the volume is deleting'

    def _wait_for_storage(self, status: str) -> str | None:
        """Return a reason to pause, if Cinder has undone an accepted delete.

        Raise Blocked once that has happened too often.
        """
        if self.history.accepted >= _ATTEMPTS:
            raise self.failure(
                f'Cinder accepted the delete {_ATTEMPTS} times, and each time '
                f'the volume came back as {status}. Its storage is busy.',
                'try again later, or ask an administrator',
            )
        if self.history.ended(Outcome.ACCEPTED) and not self.has_persisted(
            reconciler.UNCHANGED, _BUSY_PAUSE_SECONDS
        ):
            return 'its storage is busy'
        return None

    def _wait_for_servers(self, volume: volumes.Volume) -> str:
        """Return why an attached volume may come free, or raise Blocked."""
        if volume.status == 'reserved':
            reservations = self.api.reservations(self.volume_id)
            volume = volume._replace(attachments=reservations)
        if volume.attachments and self._deletion_pending(volume.attachments):
            return 'it is attached to a server of the stack that is yet to go'
        if not self.has_persisted('in use', _RELEASE_SECONDS):
            return f'the volume is {volume.status}'
        if reason := self._remove_orphans(volume.attachments):
            return reason
        next_step = self._how_to_free(volume)
        servers = self.describe_servers(volume, said=next_step)
        why = f'Volume in use ({volume.status}). {servers}'
        raise self.failure(why, next_step)

    def _wait_for_nova(self, status: str) -> str:
        """Return why an attach or a detach may end, or raise Blocked."""
        if self.has_persisted('attaching or detaching', _RELEASE_SECONDS):
            attachments = self.api.reservations(self.volume_id)
            if reason := self._remove_orphans(attachments):
                return reason
            states = {self.api.server(each).state for each in attachments}
            if states <= {volumes.GONE} and self.has_persisted('abandoned'):
                raise self.failure(
                    f'it was left {status} by a server that has gone or is '
                    'not visible to you.',
                    _RESET_STATE,
                )
        return f'the volume is {status}'

    def _remove_orphans(
        self, attachments: dict[str, volumes.Attachment]
    ) -> str | None:
        """Delete the volume's attachments, if only Cinder has any of them.

        Return what is then waited for, or None if the volume may be in use.
        """
        if not attachments or not all(map(self._is_orphan_of, attachments)):
            return None
        if not self.has_persisted(f'only in Cinder: {sorted(attachments)}'):
            return 'Cinder still lists the attachment'
        return self.remove_orphan(*min(attachments.items()))

    def _is_orphan_of(self, server_id: str) -> bool:
        """Return whether a server lacks the volume, and has gone or is to go.

        A server that stays may be copying another volume onto this one, since
        Nova maps the volume only at the end of such a swap. An ID that Nova
        has never heard of may be a container's or a bare-metal node's.
        """
        if server_id == volumes.HOST:
            return False
        if self.api.is_mapped(server_id, self.volume_id) is not False:
            return False
        if self.api.server(server_id).state == volumes.GONE:
            return self.api.was_deleted(server_id, is_known_server=False)
        return self._will_be_deleted(server_id) and self.is_unused_by(
            server_id
        )

    def _how_to_free(self, volume: volumes.Volume) -> str:
        """Return the user's next step for a volume that stays in use."""
        if not volume.attachments:
            return _RESET_STATE
        server_id, attachment = min(volume.attachments.items())
        if server_id != volumes.HOST and self.api.is_mapped(
            server_id, self.volume_id
        ):
            return f'detach it from {server_id} first'
        return (
            f'have {server_id} release it, or an administrator delete '
            f'attachment {attachment.id}'
        )

    def _wait_for_snapshots(self) -> str | None:
        """Return a reason to wait after a 400, if snapshots are being deleted.

        Raise Blocked if any snapshot is not being deleted. Cinder gives the
        same 400 for every obstacle, so the snapshots have to be listed.
        """
        if not self.history.ended(Outcome.INVALID):
            return None
        try:
            snapshots = self.api.snapshots(self.volume_id)
        except Exception:  # Cinder's own refusal is reported instead
            return None
        lasting = [
            cinder.snapshot_blocker(vars(snapshot))
            for snapshot in snapshots
            if snapshot.status != 'deleting'
        ]
        if lasting:
            words = 'volume', 'snapshot', 'list', '--volume', self.volume_id
            next_step = f'run "{lasting[0].remedy.commands[0]}"'
            held_by = blockers.explain(
                lambda: lasting, command(*words), said=next_step
            )
            why = f'it has snapshots. {held_by}'  # which has the volume's ID
            raise reconciler.failure('delete the volume', why, next_step)
        return 'its snapshots are being deleted' if snapshots else None
