"""What the volume state machines have in common."""

from __future__ import annotations

import math

from heat_fixes import errors
from heat_fixes.clients import operation, resend, volumes
from heat_fixes.clients.volumes import Answer, Outcome
from heat_fixes.resources import blockers
from heat_fixes.resources.machines import pace

# How long a request whose reply was lost is given to show its effect, and a
# refusal to prove that it is not a passing one.
SETTLE_SECONDS = resend.SETTLE_SECONDS

# The same for a state that Nova passes through on its way to another.
STUCK_SECONDS = 40

# Seconds before a refused request is sent again: after each refusal in a row,
# and while the server's state explains it.
_PAUSES = (0, 2, 6, 10)
_OBSTACLE_PAUSE = 30

# The condition of a cloud that shows nothing of our last request.
UNCHANGED = 'unchanged'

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


class Machine:
    """Looks at the cloud and takes at most one action for each poll."""

    task: str  # such as 'detach volume V from server S'
    # How long to bear with a 409 that the server's state cannot explain.
    conflict_seconds = math.inf

    def __init__(self, api: volumes.VolumeApi, volume_id: str) -> None:
        self.api = api
        self.volume_id = volume_id
        self._started: float | None = None
        self._pace = pace.Pace(api.now)
        self._reason: str | None = None
        self._since: dict[str, float] = {}
        self._seen: set[str] = set()
        self._refusal = Answer(Outcome.ACCEPTED)
        self._refusals = 0
        self._in_the_way: str | None = None
        self._refused_at = 0.0
        self._losses = resend.Losses()

    def step(self) -> str | None:
        """Return what is being waited for, or None when done."""
        raise NotImplementedError

    def poll(self) -> bool:
        if self._pace.resting:
            return False
        if self._started is None:
            self._started = self.api.now()
        self._seen = set()
        with self._pace.looking():
            reason = self.step()
        self._since = {key: self._since[key] for key in self._seen}
        # A reason that lasts for only one poll is not worth an event.
        previous, self._reason = self._reason, reason
        if reason is not None and reason == previous:
            operation.current().waiting(
                f'to {self.task}, since {reason}', self.elapsed
            )
        return reason is None

    @property
    def elapsed(self) -> float:
        return self.api.now() - (self._started or 0)

    def lasted(self, condition: str, seconds: float = SETTLE_SECONDS) -> bool:
        """Start or continue a condition's timer, and say if it has run out.

        A poll that does not ask about a condition resets its timer.
        """
        self._seen.add(condition)
        now = self.api.now()
        return now - self._since.setdefault(condition, now) >= seconds

    def postpone(self, condition: str, seconds: float = 60) -> None:
        """Restart a timer, some time from now, after an inquiry."""
        self._since[condition] = self.api.now() + seconds

    def failure(self, why: str, next_step: str = '') -> errors.Blocked:
        """An event keeps 255 characters, so the next step leads."""
        lead = f'{next_step}: ' if next_step else ''
        return errors.Blocked(f'Failed to {self.task} - {lead}{why}')

    def note(self, answer: Answer) -> None:
        """Count a refusal or a lost reply, and fail on what cannot pass."""
        now = self.api.now()
        if answer.outcome is Outcome.FAILED:
            raise self.failure(answer.detail)
        unknown = answer.outcome is Outcome.UNKNOWN
        self._losses = (
            self._losses.after(answer.fault, now)
            if unknown
            else resend.Losses()
        )
        refused = answer.outcome not in (Outcome.ACCEPTED, Outcome.UNKNOWN)
        self._refusals = self._refusals + 1 if refused else 0
        self._refusal, self._refused_at = answer, now
        self._seen.discard(UNCHANGED)  # each request gets its own time

    def unsettled(self) -> str | None:
        """After a lost reply, why the request is not to be sent again yet."""
        now = self.api.now()
        if self._losses.are_hopeless(now):
            raise self.failure(self._refusal.detail)
        # A change may show only some time after the cloud has come to rest.
        if self.lasted(UNCHANGED) and now >= self._losses.resend_at():
            return None
        return 'the last request may still take effect'

    def held_back(self, server_id: str | None = None) -> str | None:
        """After a refusal, why the request is not to be sent again yet."""
        if not self._refusals:
            return None
        detail = self._refusal.detail
        conflict = self._refusal.outcome is Outcome.CONFLICT
        if not conflict and self.lasted('refused') and self._refusals > 2:
            raise self.failure(f'{detail}. {self.advice()}')
        pause = _PAUSES[min(self._refusals, len(_PAUSES)) - 1]
        if conflict and server_id and self._refusals > 1:
            before, self._in_the_way = (
                self._in_the_way,
                self._obstacle(server_id),
            )
            if self._in_the_way:
                # Still sent now and then, as a lock does not bind an admin.
                detail, pause = self._in_the_way, _OBSTACLE_PAUSE
            elif before:
                return None
            elif self.lasted('conflict', self.conflict_seconds):
                raise self.failure(f'{detail}. {self.advice()}')
        return detail if self.api.now() - self._refused_at < pause else None

    def advice(self) -> str:
        """The user's next step after a lasting refusal."""
        return f'See {blockers.command("volume", "show", self.volume_id)}.'

    def _obstacle(self, server_id: str) -> str | None:
        server = self.api.server(server_id)
        if server.task:
            return f'the server is busy ({server.task})'
        if server.state in _WAYS_OUT:
            # Whoever put it there may be about to bring it back.
            if not self.lasted(server.state, 3 * SETTLE_SECONDS):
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

        def blocker(server_id: str) -> blockers.Blocker:
            try:
                project = self.api.server(server_id).project
            except Exception:  # the ID is worth having even so
                project = ''
            owner = f'project {project}' if project else 'not visible to you'
            return blockers.Blocker('server', server_id, owner)

        return blockers.explain(
            lambda: map(blocker, volume.attachments),
            blockers.command('volume', 'show', self.volume_id),
        )


def poll_in_turn(machines: list[Machine]) -> bool:
    """Drop each machine as it finishes, and start the next at once."""
    while machines and machines[0].poll():
        del machines[0]
    return not machines
