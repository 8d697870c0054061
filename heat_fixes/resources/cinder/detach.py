"""One detach: look, then act.

Nova's detach is not idempotent. Heat 18 to 27 send it without looking, send it
again after a reset, take any 400 for success and never notice a guest that
refuses. An older form is https://bugs.launchpad.net/bugs/1311533.
"""

from __future__ import annotations

import enum
import math

from heat.common import exception

from heat_fixes import action_context, opts
from heat_fixes.clients import volumes
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.clients.recovery import resend
from heat_fixes.resources.cinder import volume_reconciler
from heat_fixes.text import command


class State(enum.Enum):
    DETACHED = enum.auto()
    ATTACHED = enum.auto()  # and Nova can be asked to detach
    BUSY = enum.auto()
    BROKEN = enum.auto()
    ONLY_IN_CINDER = enum.auto()
    ONLY_IN_NOVA = enum.auto()


def decide(status: str, listed: bool, mapped: bool, shelved: bool) -> State:
    """From the volume's status, and which services have the attachment."""
    if not mapped:
        return State.ONLY_IN_CINDER if listed else State.DETACHED
    # A shelved server's volumes stay reserved, and unlisted.
    if (
        shelved
        or status == volumes.UNREADABLE
        or (listed and status == 'in-use')
    ):
        return State.ATTACHED
    if status in volume_reconciler.BUSY_STATUSES:
        return State.BUSY
    return State.BROKEN if listed else State.ONLY_IN_NOVA


class Detach(volume_reconciler.VolumeReconciler):
    """``may_come_back`` says that the volume may soon be attached again."""

    def __init__(
        self,
        api: volumes.VolumeApi,
        server_id: str,
        volume_id: str,
        may_come_back: bool = False,
    ) -> None:
        super().__init__(api, volume_id)
        self.server_id = server_id
        self.task = f'detach volume {volume_id} from server {server_id}'
        self._volume = volumes.Volume('')
        # Until then a request that was lost, and sent again, may still arrive.
        self._late_until = -math.inf
        self._may_come_back = may_come_back

    def step(self) -> str | None:
        state = self._look()
        status = self._volume.status
        if state is State.DETACHED:
            if self._may_come_back and self.now() < self._late_until:
                return 'a request that was lost may still arrive'
            return None
        if state is State.ATTACHED:
            return (
                self._in_flight()
                or self.backoff(self.server_id)
                or self._unseen_detach()
                or self._send()
            )
        if state is State.BUSY:
            if status == 'detaching':
                self._follow_our_detach()
            return f'the volume is {status}'
        if state is State.BROKEN:
            raise exception.ResourceUnknownStatus(
                result='Volume detachment failed',
                resource_status=status,
                status_reason=f'Cinder does not let Nova {self.task}. An '
                "administrator must reset the volume's state",
            )
        if state is State.ONLY_IN_CINDER:
            return self._remove_orphan()
        if self.has_persisted('only in Nova', volume_reconciler.STUCK_SECONDS):
            raise self.failure(
                f'Nova still lists the attachment, but in Cinder the volume '
                f'is {status}.',
                'delete the server, or ask an administrator',
            )
        return 'Nova still lists the attachment'

    def advice(self) -> str:
        if 'root device' in self.history.last.detail:
            return 'delete the server, with which alone it goes'
        return f'see {command("server", "show", self.server_id)}'

    def _look(self) -> State:
        # Once Cinder has let go of an accepted detach, only Nova is awaited.
        let_go = self._volume.status == 'available' and self.history.accepted
        if not let_go:
            self._volume = self.api.volume(self.volume_id)
        status = self._volume.status
        listed = self.server_id in self._volume.attachments
        # While Cinder lists it, only an orphan makes Nova worth asking.
        doubt = self.history.ended(Outcome.NOT_FOUND) or status.startswith(
            'error'
        )
        if listed and not doubt and not self.has_persisted('listed'):
            return decide(status, listed, mapped=True, shelved=False)

        mapped = self.api.is_mapped(self.server_id, self.volume_id)
        if mapped is None:
            nothing_known = (
                status == volumes.UNREADABLE and not self.history.sent
            )
            mapped = listed or nothing_known
        if not mapped and not listed and status in ('reserved', 'attaching'):
            held = self.api.reservations(self.volume_id)
            self._volume = self._volume._replace(attachments=held)
            listed = self.server_id in held
        shelved = (
            mapped
            and not listed
            and status in ('reserved', 'in-use')
            and self.api.server(self.server_id).state == 'shelved_offloaded'
        )
        return decide(status, listed, mapped, shelved)

    def _follow_our_detach(self) -> None:
        if self.history.ended(Outcome.UNKNOWN):  # so it did arrive
            self.note(Answer(Outcome.ACCEPTED))
        request_id = self.history.last.request_id
        if (
            request_id
            and len(self._volume.attachments) == 1
            and self.has_persisted(
                'detaching', volume_reconciler.STUCK_SECONDS
            )
            and self.api.detach_result(self.server_id, request_id) == 'Error'
            and self.has_persisted('abandoned')
        ):
            raise self.failure(
                'Nova gave up and left the volume detaching.',
                "have an administrator reset the volume's state to in-use",
            )

    def _unseen_detach(self) -> str | None:
        """Another server's delete puts a shared volume back to in-use."""
        if self._volume.multiattach and self.api.is_detaching(self.server_id):
            return 'an earlier detach from this server has not ended'
        return None

    def _in_flight(self) -> str | None:
        """With the volume attached still, may our last detach be at work?"""
        if not self.history.ended(Outcome.ACCEPTED, Outcome.UNKNOWN):
            return None
        # The volume's status is shared by all its servers, so only Nova's
        # record of the request can prove a rollback at once.
        request_id = self.history.last.request_id
        result = request_id and self.api.detach_result(
            self.server_id, request_id
        )
        if result != 'Error':
            blind = self._volume.status == volumes.UNREADABLE
            if result == 'Running' or (
                blind and self.history.ended(Outcome.ACCEPTED)
            ):
                return 'the guest has not let go'
            if reason := self.resend_delay(resend.SETTLE_SECONDS):
                return reason
        if self.history.accepted >= opts.get().detach_attempts:
            raise self.failure(
                f'the guest refused {self.history.accepted} times and the '
                f'volume is still {self._volume.status}.',
                'unmount it in the guest or stop the server',
            )
        return None

    def _send(self) -> str | None:
        if self.history.ended(Outcome.UNKNOWN):
            self._late_until = (
                self.history.last_at + action_context.LATE_SECONDS
            )
        answer = self.api.detach(self.server_id, self.volume_id)
        if answer.outcome is Outcome.GIVEN_UP:
            return None
        self.note(answer)
        return answer.detail or 'the volume is detaching'

    def _remove_orphan(self) -> str | None:
        """Nova denies the attachment, as when its server is deleted."""
        if self.has_persisted('only in Cinder'):
            attachment = self._volume.attachments[self.server_id]
            server = self.api.server(self.server_id)
            if server.task:
                return f'the server is busy ({server.task})'
            if server.state == volumes.UNREADABLE or (
                server.state == volumes.GONE
                and not self.api.was_deleted(self.server_id)
            ):
                raise self.failure(
                    'the server is not visible to you, and may still be using '
                    f'attachment {attachment.id}.',
                    'have its owner or an administrator detach it',
                )
            answer = self.api.delete_attachment(attachment.id)
            if answer.outcome in (Outcome.CONFLICT, Outcome.INVALID) or (
                self.has_persisted(
                    'only in Cinder', volume_reconciler.STUCK_SECONDS
                )
            ):
                raise self.failure(
                    f'only Cinder knows of it ({answer.detail}).',
                    f'have an administrator delete attachment {attachment.id}',
                )
            if answer.outcome is Outcome.FAILED:
                raise self.failure(answer.detail)
        return 'Cinder still lists the attachment'
