"""Resizes or retypes a volume, and checks the result.

Cinder accepts either request before it knows whether the storage can do it. If
not, the volume only returns to its earlier status, and Heat 18 to 27 report
success. They do not even wait for a retype. They also wait until the stack's
timeout to resize a volume that an earlier resize has left in error.
"""

from __future__ import annotations

from collections.abc import Callable

from heat.common import exception

from heat_fixes import errors
from heat_fixes.clients import volumes
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.resources.cinder.volume_reconciler import (
    VolumeReconciler,
)
from heat_fixes.text import sanitize

# Cinder stores its message about a failure just after it has restored the
# volume's status. A failure is raised only after this many seconds.
_MESSAGE_SECONDS = 2


class Dropped(errors.Blocked):
    """Cinder has accepted a change, and then left the volume as it was."""


class Change(VolumeReconciler):
    """The base class for a change that Cinder makes in the background."""

    name: str  # as in "Volume resize failed"
    working_status: str  # the volume's status while Cinder is at work

    def has_result(self, volume: volumes.Volume) -> bool | None:
        """Return whether the volume is as wanted, or None if not shown."""
        raise NotImplementedError

    def send(self) -> Answer:
        """Ask Cinder for the change."""
        raise NotImplementedError

    def refusal(self, volume: volumes.Volume) -> Exception:
        """Return the error for a change that Cinder has dropped."""
        raise NotImplementedError

    def read(self) -> volumes.Volume:
        """Return the volume, and raise if it is in error or has gone."""
        volume = self.api.volume(self.volume_id)
        if volume.status.startswith('error') or volume.status == volumes.GONE:
            raise exception.ResourceUnknownStatus(
                result=f'Volume {self.name} failed',
                resource_status=volume.status,
            )
        return volume

    def step(self) -> str | None:
        """Read the volume, and ask for the change unless it has been made."""
        volume = self.read()
        if volume.status == self.working_status:
            if self.history.ended(Outcome.UNKNOWN):
                self.note(Answer(Outcome.ACCEPTED))  # so it did arrive
            return f'the volume is {volume.status}'
        has_result = self.has_result(volume)
        if has_result or (has_result is None and self.history.accepted):
            return None
        if self.history.accepted:
            if self.has_persisted('dropped', _MESSAGE_SECONDS):
                raise Dropped(str(self.refusal(volume)))
            return 'Cinder has dropped the request'
        if self.history.refusals:
            raise self.failure(self.history.last.detail)
        return self.send_when_due(self.send)


class Resize(Change):
    """Extends one volume to a size in GiB.

    ``is_ready`` is Heat's check of whether the volume's status allows that.
    """

    name, working_status = 'resize', 'extending'

    def __init__(
        self,
        api: volumes.VolumeApi,
        volume_id: str,
        size: int,
        is_ready: Callable[[], bool],
    ) -> None:
        super().__init__(api, volume_id)
        self.task = f'extend volume {volume_id}'
        self._size, self._is_ready = size, is_ready

    def step(self) -> str | None:
        """Send the first request when Heat would, and then poll the result."""
        if self.history.sent:
            return super().step()
        if self._is_ready():
            return self.send_when_due(self.send)
        return f'the volume is {self.read().status}'

    def has_result(self, volume: volumes.Volume) -> bool | None:
        """Return whether the volume has at least the wanted size."""
        return None if volume.size is None else volume.size >= self._size

    def send(self) -> Answer:
        """Ask Cinder to extend the volume."""
        return self.api.extend(self.volume_id, self._size)

    def refusal(self, volume: volumes.Volume) -> Exception:
        """Return the error, to which Cinder's own message is added later."""
        return self.failure(f'Cinder left it at {volume.size} GiB.')


class Retype(Change):
    """Gives one volume another type, which is given by its name or ID."""

    name, working_status = 'retype', 'retyping'

    def __init__(
        self, api: volumes.VolumeApi, volume_id: str, wanted: str
    ) -> None:
        super().__init__(api, volume_id)
        self.task = f'retype volume {volume_id}'
        self._wanted = wanted

    def has_result(self, volume: volumes.Volume) -> bool | None:
        """Return whether the volume has the wanted type."""
        if volume.type is None:
            return None
        return volume.type in self.api.names_of_type(self._wanted)

    def send(self) -> Answer:
        """Ask Cinder to retype the volume where it is, as Heat does."""
        return self.api.retype(self.volume_id, self._wanted)

    def refusal(self, volume: volumes.Volume) -> Exception:
        """Return the error. Cinder has no message of its own for a retype."""
        return self.failure(
            f'Cinder left it as {sanitize(volume.type, 40)}, as it does if '
            'the new type is on another back end.',
            'run "openstack volume set --type TYPE --retype-policy on-demand"'
            ', and update again',
        )
