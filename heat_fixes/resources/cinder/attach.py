"""One attach, judged by what Cinder and Nova hold for this very server.

Heat 18 to 27 never retry a 409, take the volume's ``in-use`` for success
whichever server uses it, and wait for good after an attach that failed.
"""

from __future__ import annotations

from collections.abc import Callable

from heat.common import exception

from heat_fixes.clients import volumes
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.clients.recovery import resend
from heat_fixes.resources import reconciler
from heat_fixes.resources.cinder import volume_reconciler
from heat_fixes.text import command

_CLOCK_SKEW_SECONDS = 60


class Attach(volume_reconciler.VolumeReconciler):
    """Nova refuses a second attach, so the first is sent without a look.

    ``claim`` is told whether an attachment of ours may exist, before it can.
    ``inherits`` says whether one that exists already may be taken over.
    """

    conflict_seconds = 120  # as when the device name is taken

    def __init__(
        self,
        api: volumes.VolumeApi,
        server_id: str,
        volume_id: str,
        device: str | None,
        claim: Callable[[bool], None] = lambda ours: None,
        inherits: Callable[[], bool] = lambda: False,
    ) -> None:
        super().__init__(api, volume_id)
        self.server_id = server_id
        self.task = f'attach volume {volume_id} to server {server_id}'
        self._device = device or None
        self._claim = claim
        self._inherits = inherits
        self._maybe_ours = False
        self._seen_unattached = False

    def mark_resumed(self) -> None:
        """An engine that has died may have sent the request."""
        self.note(Answer(Outcome.UNKNOWN))
        self._maybe_ours, self._inherits = True, lambda: True

    def step(self) -> str | None:
        if not self.history.sent:
            return self._send()
        volume = self.api.volume(self.volume_id)
        status = volume.status
        if status == volumes.GONE:
            raise self.failure('Cinder has no such volume.')
        if status not in {
            'available',
            'in-use',
            *volume_reconciler.BUSY_STATUSES,
        }:
            raise exception.ResourceUnknownStatus(
                result='Volume attachment failed',
                resource_status=status,
                status_reason=f'Cinder does not let Nova {self.task}',
            )
        attachment = volume.attachments.get(self.server_id)
        if attachment and status == 'in-use':
            return self._keep(attachment.age)
        self._seen_unattached |= not attachment
        if status == 'reserved' and self._is_reserved_for_shelved_server():
            return self._keep(0)
        if status == 'reserved' and self._is_reserved_for_another(volume):
            held = self.api.reservations(self.volume_id)
            volume = volume._replace(attachments=held)
        elif status in volume_reconciler.BUSY_STATUSES:
            return f'the volume is {status}'
        if self._maybe_ours and (reason := self._in_flight()):
            return reason
        if volume.attachments and not volume.multiattach:
            # Another resource of this update may be about to detach it.
            if self.has_persisted('elsewhere'):
                self._claim(False)
                raise self.failure(f'it is in use. {self.servers(volume)}')
            return 'it is in use on another server'
        return self.backoff(self.server_id) or self._send()

    def advice(self) -> str:
        return f'see {command("server", "show", self.server_id)}'

    def _send(self) -> str:
        self._claim(True)
        answer = Answer(Outcome.FAILED)  # should the call raise
        try:
            answer = self.api.attach(
                self.server_id, self.volume_id, self._device
            )
        finally:
            if answer.outcome in (Outcome.ACCEPTED, Outcome.UNKNOWN):
                self._maybe_ours = True
            if not self._maybe_ours:
                self._claim(False)
        if answer.outcome is Outcome.NOT_FOUND:
            raise self.failure(answer.detail)
        if answer.outcome is Outcome.INVALID and not self._maybe_ours:
            self._refuse_if_it_goes_with_a_server()
        self.note(answer)
        return answer.detail or 'the volume is attaching'

    def _refuse_if_it_goes_with_a_server(self) -> None:
        """A wait would give the update time to delete that server."""
        volume = self.api.volume(self.volume_id)
        if volume.status != 'in-use':
            return
        for server_id in volume.attachments.keys() - {self.server_id}:
            if self.volume_id in self.api.server(server_id).takes_along:
                raise self.failure(f'it is in use. {self.servers(volume)}')

    def _is_reserved_for_shelved_server(self) -> bool:
        """Such a volume goes no further until the server is unshelved."""
        if not self.has_persisted('maybe shelved', 2):
            return False
        if self.api.server(self.server_id).state != 'shelved_offloaded':
            # Nova attaches one at a time, so a queue can be long.
            self.postpone('maybe shelved')
            return False
        return bool(self.api.is_mapped(self.server_id, self.volume_id))

    def _is_reserved_for_another(self, volume: volumes.Volume) -> bool:
        if volume.multiattach or not self.has_persisted('reserved'):
            return False
        held = self.api.reservations(self.volume_id)
        if self.server_id in held:
            self.postpone('reserved')
        return bool(held) and self.server_id not in held

    def _keep(self, age: float) -> str | None:
        """The volume is attached as wanted. Was that our doing?"""
        recent = (
            self._seen_unattached or age < self.elapsed + _CLOCK_SKEW_SECONDS
        )
        ours = (
            self.history.ended(Outcome.ACCEPTED)
            or (self._maybe_ours and recent)
            or self._inherits()
        )
        self._claim(ours)
        if not ours:
            raise self.failure(
                'it is attached to that server already, and not by this stack.'
            )
        return None

    def _in_flight(self) -> str | None:
        """Cinder shows nothing of our last request. May it be at work?"""
        if self.history.ended(Outcome.ACCEPTED):
            # Nova makes its mapping before it accepts; a failure drops it.
            mapped = self.api.is_mapped(self.server_id, self.volume_id)
            if mapped and (
                not self.has_persisted(
                    'only in Nova', volume_reconciler.STUCK_SECONDS
                )
                # Any server's delete puts a shared volume back to in-use.
                or self.server_id in self.api.reservations(self.volume_id)
            ):
                return 'Cinder does not show the attachment'
            raise self.failure(
                'Nova accepted the request, then gave it up.',
                'see "openstack server event list"',
            )
        if not self.history.ended(Outcome.UNKNOWN):
            return None
        if reason := self.resend_delay(resend.SETTLE_SECONDS):
            return reason
        # Nova takes a server's attaches one at a time, and checks for a
        # duplicate only before it queues, so a second could become a twin.
        if self.api.is_queueing(self.server_id):
            self.postpone(reconciler.UNCHANGED, 0)
            return 'Nova is busy with another volume of the server'
        return None
