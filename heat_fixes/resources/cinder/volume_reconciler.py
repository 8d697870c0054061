"""What the volume state machines have in common."""

from __future__ import annotations

import math

from heat_fixes.clients import volumes
from heat_fixes.clients.answers import Outcome
from heat_fixes.clients.recovery import resend
from heat_fixes.kinds.blockers import Blocker
from heat_fixes.resources import blockers, reconciler
from heat_fixes.text import command

# How long a state may last that Nova passes through on its way to another.
STUCK_SECONDS = 40

# Seconds before a refused request is sent again: after each refusal in a row,
# and while the server's state explains it.
_PAUSES = (0, 2, 6, 10)
_OBSTACLE_PAUSE = 30


# Cinder leaves these by itself.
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
# Nova refuses to attach or detach in these, and only a user can end them.
_WAYS_OUT = {
    'error': ('reboot', '--hard'),
    'rescued': ('unrescue',),
    'suspended': ('resume',),
}


class VolumeReconciler(reconciler.Reconciler):
    """What it asks of Nova and Cinder depends on what they last said."""

    # How long to bear with a 409 that the server's state cannot explain.
    conflict_seconds = math.inf

    def __init__(self, api: volumes.VolumeApi, volume_id: str) -> None:
        super().__init__(api.now)
        self.api = api
        self.volume_id = volume_id
        self._in_the_way: str | None = None

    def backoff(self, server_id: str | None = None) -> str | None:
        """After a refusal, why the request is not to be sent again yet."""
        if not self.history.refusals:
            return None
        detail = self.history.last.detail
        conflict = self.history.last.outcome is Outcome.CONFLICT
        if (
            not conflict
            and self.has_persisted('refused')
            and self.history.refusals > 2
        ):
            raise self.failure(detail, self.advice())
        pause = _PAUSES[min(self.history.refusals, len(_PAUSES)) - 1]
        if conflict and server_id and self.history.refusals > 1:
            before, self._in_the_way = (
                self._in_the_way,
                self._obstacle(server_id),
            )
            if self._in_the_way:
                # Still sent now and then, as a lock does not bind an admin.
                detail, pause = self._in_the_way, _OBSTACLE_PAUSE
            elif before:
                return None
            elif self.has_persisted('conflict', self.conflict_seconds):
                raise self.failure(detail, self.advice())
        return detail if self.now() - self.history.last_at < pause else None

    def if_stuck(self, reason: str) -> str:
        if reason.startswith('the volume is'):
            return 'If that lasts, ask an administrator to reset its state'
        return 'Unlock it' if reason.endswith('locked') else ''

    def advice(self) -> str:
        """The user's next step after a lasting refusal."""
        return f'see {command("volume", "show", self.volume_id)}'

    def _obstacle(self, server_id: str) -> str | None:
        server = self.api.server(server_id)
        if server.task:
            return f'the server is busy ({server.task})'
        if server.state in _WAYS_OUT:
            # Whoever put it there may be about to bring it back.
            if not self.has_persisted(server.state, 3 * resend.SETTLE_SECONDS):
                return f'the server is in state {server.state}'
            way = ' '.join(_WAYS_OUT[server.state])
            raise self.failure(
                f'the server is in state {server.state}, in which Nova '
                'refuses.',
                f'run "openstack server {way}" or delete the server',
            )
        return 'the server is locked' if server.locked else None

    def servers(self, volume: volumes.Volume) -> str:
        """Name the servers that hold a volume."""

        def blocker(server_id: str) -> Blocker:
            try:
                project = self.api.server(server_id).project
            except Exception:  # the ID is worth having even so
                project = ''
            owner = f'project {project}' if project else 'not visible to you'
            return Blocker('server', server_id, owner)

        return blockers.explain(
            lambda: map(blocker, volume.attachments),
            command('volume', 'show', self.volume_id),
        )
