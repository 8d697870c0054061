"""What is left to do for a journal's entries: markers, and twins."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from heat.common import exception

from heat_fixes import action_context, errors
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.kinds import markers
from heat_fixes.kinds.kind import (
    ApiObject,
    Cloud,
    Kind,
    is_deleted,
    is_deleting,
)
from heat_fixes.resources import reconciler
from heat_fixes.text import command, sanitize

_OUTCOMES = {
    400: Outcome.INVALID,
    404: Outcome.NOT_FOUND,
    409: Outcome.CONFLICT,
}


class _Change(reconciler.Reconciler):
    """One request, sent until it is accepted, and then seen through."""

    def __init__(self, api: Cloud, kind: Kind, object_id: str) -> None:
        super().__init__()
        self._api, self._kind, self._id = api, kind, object_id

    def _ask(self, send: Callable[[], Any]) -> Answer:
        try:
            with action_context.without_blind_resend():
                reply = send()
        except errors.OutcomeUnknown as error:
            fault = isinstance(error, errors.ServiceFault)
            return Answer(Outcome.UNKNOWN, str(error), fault=fault)
        if reply.ok:
            return Answer(Outcome.ACCEPTED)
        outcome = _OUTCOMES.get(reply.status_code, Outcome.FAILED)
        return Answer(outcome, sanitize(reply.text))


class DeleteObject(_Change):
    """Deletes an object that a request made, and that Heat was never given."""

    def __init__(self, api: Cloud, kind: Kind, object_id: str) -> None:
        super().__init__(api, kind, object_id)
        self.task = f'delete {kind.name} {object_id}, which was made twice'
        self._is_soft_deleted = False

    def reconcile(self) -> str | None:
        shown = self._api.get(self._kind, self._id)
        if shown is None or is_deleted(shown):
            return None
        if shown.get('status') == 'SOFT_DELETED':
            if not self._is_soft_deleted:  # which takes another request
                self._is_soft_deleted, self.history = True, History()
        elif is_deleting(shown):
            return 'it is going'
        return self.send_when_due(
            lambda: self._ask(lambda: self._api.delete(self._kind, shown))
        )

    def failure(self, why: str, next_step: str = '') -> errors.Blocked:
        run = command(*self._kind.words, 'delete', self._id)
        return super().failure(why, f'run {run}')


class RemoveMarker(_Change):
    """Leaves an object as the template has it."""

    def __init__(
        self, api: Cloud, kind: Kind, object_id: str, fields: ApiObject
    ) -> None:
        super().__init__(api, kind, object_id)
        self.task = f'take the marker off {kind.name} {object_id}'
        self._fields = fields

    def reconcile(self) -> str | None:
        if not self.history.accepted:
            reason = self.send_when_due(self._send)
            if self.history.ended(Outcome.INVALID) and self.history.sent > 1:
                raise self.failure(reason)
            # Neutron says 404 too for a floating IP that no router reaches.
            if self.history.ended(Outcome.NOT_FOUND) and (
                self._kind.marker == 'metadata'
                or not self._api.get(self._kind, self._id)
            ):
                return None
            if not self.history.accepted:
                return reason
        # Only Octavia has work to do after it has accepted.
        if self._kind.service != 'load-balancer':
            return None
        shown = self._api.get(self._kind, self._id) or {}
        status = shown.get('provisioning_status', '')
        if status == 'ERROR':  # as if the create itself had ended so
            raise exception.ResourceInError(
                resource_status=status,
                status_reason=f'Octavia failed to {self.task}',
            )
        return 'Octavia is applying it' if 'PENDING' in status else None

    def _send(self) -> Answer:
        was_refused = self.history.ended(Outcome.INVALID)
        return self._ask(
            lambda: markers.remove(
                self._api, self._kind, self._id, self._fields, was_refused
            )
        )
