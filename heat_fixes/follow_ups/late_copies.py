"""The search for what an unanswered create may yet make."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

import requests
from heat.common import context as contexts

from heat_fixes.clients.recovery import journal, proof
from heat_fixes.follow_ups import record, store
from heat_fixes.follow_ups.record import Record
from heat_fixes.kinds import catalog
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind

PROVEN = 'a request whose reply was lost has made it'
DOUBTFUL = (
    'A request whose reply was lost may have made it. It is kept, as it may '
    "be someone's own"
)


class Request(NamedTuple):
    """What a search knows of a create, once its resource may have gone."""

    entry: journal.Entry
    late_seconds: float
    networks: ApiObject | None = None  # see kinds/nova.py

    def stored(self) -> dict[str, Any]:
        return self._asdict() | {'entry': self.entry._asdict()}

    @classmethod
    def of(cls, search: Record) -> Request:
        assert search.follow_up
        stored = search.follow_up.request
        entry = journal.Entry(**stored['entry'])
        return cls(entry, stored['late_seconds'], stored['networks'])


def search(
    api: Cloud, watched: Record, templates: str
) -> tuple[Record, list[Record]]:
    """Return the search as it now stands, and a leftover for each find."""
    request, plan = Request.of(watched), watched.follow_up
    assert plan
    entry = request.entry
    kind = catalog.for_entry(entry.kind, entry.parent) or plan.kind
    maker = proof.Maker(
        contexts.get_admin_context(),
        is_named=lambda object_id: object_id in templates,
        networks=lambda: request.networks,
        late_seconds=request.late_seconds,
    )
    try:
        proven, doubtful = proof.search(api, kind, entry, maker)
    except requests.HTTPError as error:
        if getattr(error.response, 'status_code', None) != 404:
            raise
        return watched.closed('What it was to be part of has gone'), []
    found = [
        *(
            _found(watched, kind, x, True)
            for x in proven
            if x['id'] != entry.id
        ),
        *(_found(watched, kind, each, False) for each in doubtful),
    ]
    entry = entry._replace(seen=[*entry.seen, *(x.object_id for x in found)])
    watched = watched.following(request=request._replace(entry=entry).stored())
    if entry.unaccounted <= entry.faults:
        return watched.closed('Its requests are accounted for'), found
    if time.time() > entry.at + record.REQUEST_SECONDS:
        return watched.closed('Nothing came of the request'), found
    return watched, found


def _found(
    watched: Record, kind: Kind, shown: ApiObject, is_proven: bool
) -> Record:
    object_id = shown['id']
    leftover = watched.leftover._replace(
        physical_id=object_id,
        time=record.timestamp(),
        why=f'{PROVEN if is_proven else DOUBTFUL}.',
        command=catalog.removal(kind, object_id),
    )
    record_id = store.new_id(leftover.stack_id, kind.path, object_id)
    if not catalog.can_follow(kind, object_id):
        return Record(record_id, leftover)
    goal = record.DELETE if is_proven else record.WATCH
    found = Record(record_id, leftover, watched.follow_up, watched.state)
    return found.following(
        goal=goal, is_copy=True, request={}, answered_since=None
    )
