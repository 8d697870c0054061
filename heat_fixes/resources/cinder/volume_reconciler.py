"""The base class of the reconcilers that attach, detach and delete volumes."""

from __future__ import annotations

import math

from heat_fixes.clients import volumes
from heat_fixes.clients.answers import Outcome
from heat_fixes.clients.recovery import resend
from heat_fixes.kinds import nova
from heat_fixes.kinds.blockers import Blocker
from heat_fixes.resources import blockers, reconciler
from heat_fixes.text import command

# Nova and Cinder disagree for a moment during each attach and detach. A
# disagreement that has lasted this long counts as stuck.
STUCK_SECONDS = 40

# The seconds before a refused request is sent again, after the first, second,
# third and any later refusal in a row.
_PAUSES = (0, 2, 6, 10)
# The seconds between requests while the server's state explains the refusals.
_OBSTACLE_PAUSE = 30
# For how long a server may stay in one of _REFUSING_STATES.
# Whoever put the server in that state may be about to bring it back.
_STATE_SECONDS = 3 * resend.SETTLE_SECONDS

# For how long Cinder is asked to delete an attachment that only it has.
_ORPHAN_SECONDS = 30

# The statuses that a volume leaves without any request of ours.
BUSY_STATUSES = {
    'attaching',
    'backing-up',
    'creating',
    'deleting',
    'detaching',
    'downloading',
    'extending',
    'maintenance',
    'reserved',
    'restoring-backup',
    'retyping',
    'uploading',
}
# Nova refuses to attach or detach while a server is in one of these states.
_REFUSING_STATES = 'error', 'rescued', 'suspended'


class VolumeReconciler(reconciler.Reconciler):
    """Makes one change to a volume, and decides which refusals to retry."""

    # For how long to retry a 409 that the server's state does not explain.
    conflict_seconds = math.inf

    def __init__(self, api: volumes.VolumeApi, volume_id: str) -> None:
        super().__init__(api.now)
        self.api = api
        self.volume_id = volume_id
        self._obstacle: str | None = None  # as _find_obstacle last gave it

    def backoff(self, server_id: str | None = None) -> str | None:
        """Return why a refused request is not yet to be sent again, or None.

        After repeated 409s, the server with ``server_id`` is read for their
        cause. Raise Blocked if the refusals are not going to end.
        """
        refusals = self.history.refusals
        if not refusals:
            return None
        reason = self.history.last.detail
        is_conflict = self.history.last.outcome is Outcome.CONFLICT
        if not is_conflict and self.has_persisted('refused') and refusals > 2:
            raise self.failure(reason, self.advice())
        pause = _PAUSES[min(refusals, len(_PAUSES)) - 1]
        if is_conflict and server_id and refusals > 1:
            had_obstacle = bool(self._obstacle)
            self._obstacle = self._find_obstacle(server_id)
            if self._obstacle:
                # The request is still sent now and then, because a server's
                # lock does not apply to an administrator.
                reason, pause = self._obstacle, _OBSTACLE_PAUSE
            elif had_obstacle:
                return None  # the obstacle has just gone
            elif self.has_persisted('conflict', self.conflict_seconds):
                raise self.failure(reason, self.advice())
        return reason if self.now() - self.history.last_at < pause else None

    def _find_obstacle(self, server_id: str) -> str | None:
        """Return what about a server makes Nova answer 409, if anything.

        Raise Blocked if the server stays in a state that only a user can end.
        """
        server = self.api.server(server_id)
        if server.task:
            return f'the server is busy ({server.task})'
        if server.state in _REFUSING_STATES:
            if not self.has_persisted(server.state, _STATE_SECONDS):
                return f'the server is in state {server.state}'
            words = nova.COMMAND_BY_STATE[server.state]
            raise self.failure(
                f'the server is in state {server.state}, in which Nova '
                'refuses.',
                f'run "openstack server {words}" or delete the server',
            )
        return 'the server is locked' if server.locked else None

    def is_unused_by(self, server_id: str) -> bool:
        """Return whether a server that lacks a mapping cannot use the volume.

        A 404 from Nova may also mean that the server is another project's, so
        the server must be visible or be proved deleted.
        """
        state = self.api.server(server_id).state
        if state == volumes.GONE:
            return self.api.was_deleted(server_id)
        return state != volumes.UNREADABLE

    def remove_orphan(
        self, server_id: str, attachment: volumes.Attachment
    ) -> str:
        """Ask Cinder to delete an attachment that Nova lacks.

        The caller must have proved that the server cannot use the volume.
        Return what is waited for, and raise Blocked if the attachment stays.
        """
        if task := self.api.server(server_id).task:
            return f'the server is busy ({task})'
        answer = self.api.delete_attachment(attachment.id)
        is_refused = answer.outcome in (Outcome.CONFLICT, Outcome.INVALID)
        if is_refused or self.has_persisted(
            f'orphan {attachment.id}', _ORPHAN_SECONDS
        ):
            raise self.failure(
                f'only Cinder knows of its attachment ({answer.detail}).',
                f'have an administrator delete attachment {attachment.id}',
            )
        if answer.outcome is Outcome.FAILED:
            raise self.failure(answer.detail)
        return 'Cinder still lists the attachment'

    def if_stuck(self, reason: str) -> str:
        """Return the next step for a busy volume or a locked server."""
        if reason.startswith('the volume is'):
            return 'If that lasts, ask an administrator to reset its state'
        return 'Unlock it' if reason.endswith('locked') else ''

    def advice(self) -> str:
        """Return the user's next step after a lasting refusal."""
        return f'see {command("volume", "show", self.volume_id)}'

    def describe_servers(self, volume: volumes.Volume, said: str = '') -> str:
        """Return sentences that name a volume's servers and their projects.

        ``said`` is what the message has besides the task.
        """

        def as_blocker(server_id: str) -> Blocker:
            try:
                project = self.api.server(server_id).project
            except Exception:  # the server's ID helps the user even so
                project = ''
            owner = f'project {project}' if project else 'not visible to you'
            return Blocker('server', server_id, owner)

        return blockers.explain(
            lambda: map(as_blocker, volume.attachments),
            command('volume', 'show', self.volume_id),
            said=self.task + said,
        )
