"""Detaches a volume from a server, with at most one request in flight.

Nova's detach is not idempotent. Heat 18 to 27 send it without reading the
volume first, send it again after a connection reset, take any 400 for success,
and never notice that a guest has refused. An older form of the fault is
https://bugs.launchpad.net/bugs/1311533.
"""

from __future__ import annotations

import enum
import math

from heat.common import exception

from heat_fixes import action_context, opts, rescues
from heat_fixes.clients import volumes
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.clients.recovery import resend
from heat_fixes.resources.cinder.volume_reconciler import (
    BUSY_STATUSES,
    STUCK_SECONDS,
    VolumeReconciler,
)
from heat_fixes.text import command


class State(enum.Enum):
    """The state of one attachment, as Nova and Cinder together show it."""

    DETACHED = enum.auto()  # neither service has the attachment
    ATTACHED = enum.auto()  # Nova can be asked to detach
    BUSY = enum.auto()  # the volume's status will change by itself
    BROKEN = enum.auto()  # the volume's status lets Nova do nothing
    ONLY_IN_CINDER = enum.auto()
    ONLY_IN_NOVA = enum.auto()


def decide(
    status: str, is_listed: bool, is_mapped: bool, is_shelved: bool
) -> State:
    """Return an attachment's state.

    :param status: the volume's status in Cinder.
    :param is_listed: whether Cinder has the attachment.
    :param is_mapped: whether Nova has the attachment.
    :param is_shelved: whether the server is shelved. Such a server's volumes
        stay reserved, and Cinder does not list their attachments.
    """
    if not is_mapped:
        return State.ONLY_IN_CINDER if is_listed else State.DETACHED
    if (
        is_shelved
        or status == volumes.UNREADABLE
        or (is_listed and status == 'in-use')
    ):
        return State.ATTACHED
    if status in BUSY_STATUSES:
        return State.BUSY
    return State.BROKEN if is_listed else State.ONLY_IN_NOVA


class Detach(VolumeReconciler):
    """Detaches one volume from one server, until both services agree.

    :param may_come_back: whether the volume may soon be attached again. If so,
        the detach does not complete while a lost request may still arrive,
        because that request would undo the new attach.
    """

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
        self._volume = volumes.Volume('')  # as Cinder last showed it
        # Until then a request that was lost, and sent again, may still arrive.
        self._late_until = -math.inf
        self._may_come_back = may_come_back

    def step(self) -> str | None:
        """Read the attachment, and ask for a detach if none is under way."""
        state = self._observe()
        status = self._volume.status
        if state is State.DETACHED:
            if self._may_come_back and self.now() < self._late_until:
                return 'a request that was lost may still arrive'
            return None
        if state is State.ATTACHED:
            return (
                self._wait_for_last_request()
                or self.backoff(self.server_id)
                or self._wait_for_hidden_detach()
                or self._send()
            )
        if state is State.BUSY:
            if status == 'detaching':
                self._check_detach_in_progress()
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
        if self.has_persisted('only in Nova', STUCK_SECONDS):
            raise self.failure(
                f'Nova still lists the attachment, but in Cinder the volume '
                f'is {status}.',
                'delete the server, or ask an administrator',
            )
        return 'Nova still lists the attachment'

    def advice(self) -> str:
        """Return the user's next step after a lasting refusal."""
        if 'root device' in self.history.last.detail:
            return 'delete the server, with which alone it goes'
        return f'see {command("server", "show", self.server_id)}'

    def _observe(self) -> State:
        """Read as little as is needed, and return the attachment's state."""
        # Once Cinder has finished an accepted detach, only Nova is read.
        is_finished_in_cinder = (
            self._volume.status == 'available' and self.history.accepted
        )
        if not is_finished_in_cinder:
            self._volume = self.api.volume(self.volume_id)
        status = self._volume.status
        is_listed = self.server_id in self._volume.attachments
        # While Cinder lists the attachment, Nova almost always has it too.
        # Nova is asked only after a sign that it may not, or after some time.
        got_404 = self.history.ended(Outcome.NOT_FOUND)
        may_be_orphan = got_404 or status.startswith('error')
        if is_listed and not (may_be_orphan or self.has_persisted('listed')):
            return decide(status, is_listed, is_mapped=True, is_shelved=False)

        is_mapped = self.api.is_mapped(self.server_id, self.volume_id)
        if is_mapped is None:  # Nova's replies are unreadable
            # The detach is sent once even if neither service can be read.
            is_unknown = status == volumes.UNREADABLE and not self.history.sent
            is_mapped = is_listed or is_unknown
        is_in_neither = not (is_mapped or is_listed)
        if is_in_neither and status in ('reserved', 'attaching'):
            reservations = self.api.reservations(self.volume_id)
            self._volume = self._volume._replace(attachments=reservations)
            is_listed = self.server_id in reservations
        is_shelved = (
            is_mapped
            and not is_listed
            and status in ('reserved', 'in-use')
            and self.api.server(self.server_id).state == 'shelved_offloaded'
        )
        return decide(status, is_listed, is_mapped, is_shelved)

    def _check_detach_in_progress(self) -> None:
        """Raise if Nova gave our detach up and left the volume detaching."""
        if not self.history.sent:  # as when a delete is repeated
            self.rescue = rescues.SECOND_DETACH_AVOIDED
        if self.history.ended(Outcome.UNKNOWN):
            # The volume's status shows that the request did arrive.
            self.note(Answer(Outcome.ACCEPTED))
        request_id = self.history.last.request_id
        if (
            request_id
            and len(self._volume.attachments) == 1
            and self.has_persisted('detaching', STUCK_SECONDS)
            and self.api.action_result(self.server_id, request_id) == 'Error'
            and self.has_persisted('abandoned')
        ):
            raise self.failure(
                'Nova gave up and left the volume detaching.',
                "have an administrator reset the volume's state to in-use",
            )

    def _wait_for_hidden_detach(self) -> str | None:
        """Return a reason to wait, if Nova has a detach that Cinder hides.

        The delete of any server of a multi-attach volume sets the volume's
        status back to in-use, even during a detach from another server.
        """
        if self._volume.multiattach and self.api.is_detaching(self.server_id):
            self.rescue = rescues.SECOND_DETACH_AVOIDED
            return 'an earlier detach from this server has not ended'
        return None

    def _wait_for_last_request(self) -> str | None:
        """Return why the last request may still work, or None if it cannot.

        This is called while the volume is still attached. Raise Blocked once
        the guest has refused ``detach_attempts`` requests.
        """
        if not self.history.ended(Outcome.ACCEPTED, Outcome.UNKNOWN):
            return None
        # All of a volume's servers share its status. Only Nova's record of
        # the request can therefore prove at once that the detach has failed.
        result = ''
        if request_id := self.history.last.request_id:
            result = self.api.action_result(self.server_id, request_id)
        if result != 'Error':
            is_unreadable = self._volume.status == volumes.UNREADABLE
            was_accepted = self.history.ended(Outcome.ACCEPTED)
            if result == 'Running' or (is_unreadable and was_accepted):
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
        """Ask Nova for the detach, and return what is then waited for."""
        if self.history.ended(Outcome.UNKNOWN):
            self._late_until = (
                self.history.last_at + action_context.LATE_SECONDS
            )
        answer = self.api.detach(self.server_id, self.volume_id)
        if answer.outcome is Outcome.GIVEN_UP:
            return None  # the session has assumed the attachment gone
        is_first = not self.history.sent
        self.note(answer)
        if is_first:
            is_lost = answer.outcome is Outcome.UNKNOWN
            self.rescue = rescues.SECOND_DETACH_AVOIDED if is_lost else None
        elif self.rescue:  # a second request was needed after all
            self.rescue = rescues.LOST_REPLY
        return answer.detail or 'the volume is detaching'

    def _remove_orphan(self) -> str:
        """Delete an attachment that only Cinder has, if that state lasts.

        Such an orphan can remain after its server's delete.
        """
        if not self.has_persisted('only in Cinder'):
            return 'Cinder still lists the attachment'
        attachment = self._volume.attachments[self.server_id]
        if not self.is_unused_by(self.server_id):
            raise self.failure(
                'the server is not visible to you, and may still be using '
                f'attachment {attachment.id}.',
                'have its owner or an administrator detach it',
            )
        return self.remove_orphan(self.server_id, attachment)
