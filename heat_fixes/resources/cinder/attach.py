"""Attaches a volume to a server, and checks the result for that very server.

Heat 18 to 27 never retry a 409, take the status ``in-use`` for success
whichever server uses the volume, and wait until the stack's timeout after an
attach that has failed.
"""

from __future__ import annotations

from collections.abc import Callable

from heat.common import exception

from heat_fixes.clients import volumes
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.clients.recovery import resend
from heat_fixes.resources import reconciler
from heat_fixes.resources.cinder.volume_reconciler import (
    BUSY_STATUSES,
    STUCK_SECONDS,
    VolumeReconciler,
)
from heat_fixes.text import command

# By how much Cinder's clock may be behind ours, in an attachment's age.
_CLOCK_SKEW_SECONDS = 60
# For how long a volume is reserved before Nova is asked if it has shelved the
# server.
_SHELVED_CHECK_SECONDS = 2


class Attach(VolumeReconciler):
    """Attaches one volume to one server.

    The first request is sent without reading the volume, because Nova refuses
    to attach a volume twice.

    :param claim: called with True before a request can make an attachment,
        and with False once no attachment of ours can exist. A resource sets
        its physical ID by this, and so never loses track of an attachment.
    :param inherits: returns whether an attachment that exists already may be
        taken over.
    """

    conflict_seconds = 120  # such a 409 may mean that the device name is taken

    def __init__(
        self,
        api: volumes.VolumeApi,
        server_id: str,
        volume_id: str,
        device: str | None,
        claim: Callable[[bool], None] = lambda is_ours: None,
        inherits: Callable[[], bool] = lambda: False,
    ) -> None:
        super().__init__(api, volume_id)
        self.server_id = server_id
        self.task = f'attach volume {volume_id} to server {server_id}'
        self._device = device or None
        self._claim = claim
        self._inherits = inherits
        # Whether a request of ours was accepted, or has lost its reply.
        self._may_be_ours = False
        # Whether a poll has shown the volume without this server.
        self._was_seen_unattached = False

    def mark_resumed(self) -> None:
        """Assume that an engine which has died may have sent the request."""
        self.note(Answer(Outcome.UNKNOWN))
        self.rescue = None  # the resume has been recorded as one
        self._may_be_ours = True
        self._inherits = lambda: True

    def step(self) -> str | None:
        """Read the volume, and ask for the attach unless one is under way."""
        if not self.history.sent:
            return self._send()
        volume = self.api.volume(self.volume_id)
        status = volume.status
        self._check_status(status)
        attachment = volume.attachments.get(self.server_id)
        if attachment is None:
            self._was_seen_unattached = True
        elif status == 'in-use':
            self._claim_attachment(attachment.age)
            return None
        if status == 'reserved' and self._is_reserved_for_shelved_server():
            self._claim_attachment(age=0)
            return None
        if status == 'reserved' and self._is_reserved_for_another(volume):
            reservations = self.api.reservations(self.volume_id)
            volume = volume._replace(attachments=reservations)
        elif status in BUSY_STATUSES:
            return f'the volume is {status}'
        if self._may_be_ours and (reason := self._wait_for_last_request()):
            return reason
        if volume.attachments and not volume.multiattach:
            # Another resource of this update may be about to detach it.
            if not self.has_persisted('attached elsewhere'):
                return 'it is in use on another server'
            self._claim(False)
            servers = self.describe_servers(volume)
            raise self.failure(f'it is in use. {servers}')
        return self.backoff(self.server_id) or self._send()

    def advice(self) -> str:
        """Return the user's next step after a lasting refusal."""
        return f'see {command("server", "show", self.server_id)}'

    def _check_status(self, status: str) -> None:
        """Raise if a volume in this status will never be attached."""
        if status == volumes.GONE:
            raise self.failure('Cinder has no such volume.')
        if status not in {'available', 'in-use', *BUSY_STATUSES}:
            raise exception.ResourceUnknownStatus(
                result='Volume attachment failed',
                resource_status=status,
                status_reason=f'Cinder does not let Nova {self.task}',
            )

    def _send(self) -> str:
        """Ask Nova for the attach, and return what is then waited for."""
        self._claim(True)
        answer = Answer(Outcome.FAILED)  # in case the call raises
        try:
            answer = self.api.attach(
                self.server_id, self.volume_id, self._device
            )
        finally:
            if answer.outcome in (Outcome.ACCEPTED, Outcome.UNKNOWN):
                self._may_be_ours = True
            if not self._may_be_ours:
                self._claim(False)
        if answer.outcome is Outcome.NOT_FOUND:
            raise self.failure(answer.detail)
        if answer.outcome is Outcome.INVALID and not self._may_be_ours:
            self._fail_if_deleted_with_another_server()
        self.note(answer)
        return answer.detail or 'the volume is attaching'

    def _fail_if_deleted_with_another_server(self) -> None:
        """Raise if another server has the volume with delete_on_termination.

        Waiting would give the update time to delete that server, and Nova
        would delete the volume with it.
        """
        volume = self.api.volume(self.volume_id)
        if volume.status != 'in-use':
            return
        for server_id in volume.attachments.keys() - {self.server_id}:
            if (
                self.volume_id
                in self.api.server(server_id).deleted_with_server
            ):
                servers = self.describe_servers(volume)
                raise self.failure(f'it is in use. {servers}')

    def _is_reserved_for_shelved_server(self) -> bool:
        """Return whether the server is shelved and has the volume mapped.

        Such a volume stays reserved until the server is unshelved.
        """
        if not self.has_persisted('maybe shelved', _SHELVED_CHECK_SECONDS):
            return False
        if self.api.server(self.server_id).state != 'shelved_offloaded':
            # Nova attaches a server's volumes one at a time, so the volume may
            # stay reserved for long. Do not read the server at every poll.
            self.postpone('maybe shelved')
            return False
        return bool(self.api.is_mapped(self.server_id, self.volume_id))

    def _is_reserved_for_another(self, volume: volumes.Volume) -> bool:
        """Return whether a lasting reservation is only another server's."""
        if volume.multiattach or not self.has_persisted('reserved'):
            return False
        reservations = self.api.reservations(self.volume_id)
        if self.server_id in reservations:
            self.postpone('reserved')
            return False
        return bool(reservations)

    def _claim_attachment(self, age: float) -> None:
        """Claim the attachment that exists, or raise if it is someone else's.

        ``age`` is the seconds since Cinder completed the attachment.
        """
        is_new = (
            self._was_seen_unattached
            or age < self.elapsed + _CLOCK_SKEW_SECONDS
        )
        is_ours = (
            self.history.ended(Outcome.ACCEPTED)
            or (self._may_be_ours and is_new)
            or self._inherits()
        )
        self._claim(is_ours)
        if not is_ours:
            raise self.failure(
                'it is attached to that server already, and not by this stack.'
            )

    def _wait_for_last_request(self) -> str | None:
        """Return why the last request may still work, or None if it cannot.

        This is called while the volume shows no effect of that request.
        """
        if self.history.ended(Outcome.ACCEPTED):
            return self._wait_for_accepted_request()
        if not self.history.ended(Outcome.UNKNOWN):
            return None
        if reason := self.resend_delay(resend.SETTLE_SECONDS):
            return reason
        # Nova queues a server's attaches, and checks for a duplicate only
        # before it queues one. A second request could so attach twice.
        if self.api.is_queueing(self.server_id):
            self.postpone(reconciler.UNCHANGED, 0)
            return 'Nova is busy with another volume of the server'
        return None

    def _wait_for_accepted_request(self) -> str:
        """Return what is waited for, or raise if Nova has given the attach up.

        Nova makes its mapping before it accepts an attach, and drops the
        mapping if the attach fails.
        """
        if self.api.is_mapped(self.server_id, self.volume_id) and (
            not self.has_persisted('only in Nova', STUCK_SECONDS)
            # The delete of any server of a multi-attach volume sets the status
            # back to in-use, which hides an attach that is under way.
            or self.server_id in self.api.reservations(self.volume_id)
        ):
            return 'Cinder does not show the attachment'
        raise self.failure(
            'Nova accepted the request, then gave it up.',
            'see "openstack server event list"',
        )
