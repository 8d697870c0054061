"""Takes a create's marker off its object, once Heat has the object's ID."""

from __future__ import annotations

import contextlib

from heat.common import exception

from heat_fixes import action_context, errors
from heat_fixes.clients import answers, cloud
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.clients.recovery import proof
from heat_fixes.clients.recovery.journal import Entry, Journal
from heat_fixes.kinds import markers
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind
from heat_fixes.resources.reconciler import Reconciler
from heat_fixes.resources.recovery import unanswered
from heat_fixes.waits import Task


def remove_all(journal: Journal) -> Task:
    """Remove each marker, or leave it to a follow-up if that fails."""
    for entry in journal.entries:
        try:
            yield from _remove(journal, entry)
        except (errors.Blocked, *proof.SEARCH_ERRORS) as error:
            action_context.current().report(str(error))
            kind = journal.kind_of(entry)
            unanswered.follow_marker(journal.resource, kind, entry)


def try_once(journal: Journal) -> None:
    """Send one request for each marker. A later update retries a failure."""
    for entry in journal.entries:
        with contextlib.suppress(Exception), action_context.without_retries():
            next(_remove(journal, entry), None)


def _remove(journal: Journal, entry: Entry) -> Task:
    """Remove one entry's marker, unless it has been overwritten already."""
    if not (entry.id and entry.unmark):
        return
    api, kind = cloud.of(journal.resource), journal.kind_of(entry)
    is_marked = kind.marker != 'name'  # Heat itself renames a restored volume
    if is_marked and not entry.open:  # an update may have changed the field
        marker = {kind.marker: entry.match[kind.marker]}
        is_marked = markers.matches(api.get(kind, entry.id) or {}, marker)
    if is_marked:
        journal.save()  # from now on only its ID leads to the object
        yield from RemoveMarker(api, kind, entry.id, entry.unmark).run()
    journal.put(entry._replace(unmark=None), save=False)


class RemoveMarker(Reconciler):
    """Sets an object's marked field to the value in ``fields``."""

    def __init__(
        self, api: Cloud, kind: Kind, object_id: str, fields: ApiObject
    ) -> None:
        super().__init__()
        self.task = f'take the marker off {kind.name} {object_id}'
        self._api, self._kind, self._id = api, kind, object_id
        self._fields = fields

    def step(self) -> str | None:
        """Send the change until it is accepted, then wait for its effect."""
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
            # Only Octavia has work to do after it has accepted a change.
            is_done = self._kind.service != 'load-balancer'
            return None if self.history.accepted and is_done else reason
        found = self._api.get(self._kind, self._id) or {}
        status = found.get('provisioning_status', '')
        if status == 'ERROR':  # as if the create itself had ended so
            raise exception.ResourceInError(
                resource_status=status,
                status_reason=f'Octavia failed to {self.task}',
            )
        return 'Octavia is applying it' if 'PENDING' in status else None

    def _send(self) -> Answer:
        was_refused = self.history.ended(Outcome.INVALID)
        return answers.ask(
            lambda: markers.remove(
                self._api, self._kind, self._id, self._fields, was_refused
            )
        )
