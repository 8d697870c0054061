"""Searches for the objects that an unanswered create request has made.

A service can act on a request long after the plugin has given up on the reply,
and perhaps sent the request again. An object that appears in this way is a
*late copy*. ``clients/recovery/proof.py`` decides whether an object is proved
to be the request's. Only a proved copy is handed on for deletion. Any other
match may be someone's own object, and is only reported.
"""

from __future__ import annotations

import time
from typing import Any, NamedTuple

import requests
from heat.common.context import get_admin_context

from heat_fixes.clients.recovery import journal, proof
from heat_fixes.follow_ups import store
from heat_fixes.follow_ups.record import (
    DELETE,
    REQUEST_SECONDS,
    WATCH,
    Record,
    timestamp,
)
from heat_fixes.kinds import catalog
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind

# The ``why`` of a leftover that is proved to be a late copy, and of one that
# only may be.
PROVEN = 'a request whose reply was lost has made it'
DOUBTFUL = (
    'A request whose reply was lost may have made it. It is kept, as it may '
    "be someone's own"
)


class Request(NamedTuple):
    """What a search needs to know of a create request.

    The follow-up stores this, because the search can outlast the resource.
    """

    # The request's entry in the resource's journal.
    entry: journal.Entry
    # For how long after it was sent the request could still arrive.
    late_seconds: float
    # For a server, the requested networks as ``kinds.nova.is_on`` takes them.
    networks: ApiObject | None = None

    def stored(self) -> dict[str, Any]:
        """Return the request in the form that ``FollowUp.request`` holds."""
        return self._asdict() | {'entry': self.entry._asdict()}

    @classmethod
    def of(cls, record: Record) -> Request:
        """Return the request that a record with the goal SEARCH holds."""
        assert record.follow_up
        stored = record.follow_up.request
        entry = journal.Entry(**stored['entry'])
        return cls(entry, stored['late_seconds'], stored['networks'])


def search(
    cloud: Cloud, record: Record, templates: str
) -> tuple[Record, list[Record]]:
    """Search once for the objects of a record with the goal SEARCH.

    Return that record as it is after the search, and a new record for each
    object that was found. Nothing is stored or deleted. An object whose ID is
    in the text ``templates`` is never taken as proved.
    """
    request = Request.of(record)
    assert record.follow_up
    entry = request.entry
    kind = catalog.for_entry(entry.kind, entry.parent) or record.follow_up.kind
    sender = proof.Sender(
        get_admin_context(),  # only for Heat's database
        is_named=lambda object_id: object_id in templates,
        networks=lambda: request.networks,
        late_seconds=request.late_seconds,
    )
    try:
        proven, doubtful = proof.search(cloud, kind, entry, sender)
    except requests.HTTPError as error:
        if error.response is None or error.response.status_code != 404:
            raise
        # The collection has gone with its parent, as a pool's members do.
        return record.closed('What it was to be part of has gone'), []

    new_records = [
        _new_record(record, kind, found['id'], is_proven=True)
        for found in proven
        if found['id'] != entry.id  # Heat was given that one: it is no copy.
    ]
    new_records += [
        _new_record(record, kind, found['id'], is_proven=False)
        for found in doubtful
    ]
    found_ids = [new.object_id for new in new_records]
    entry = entry._replace(seen=[*entry.seen, *found_ids])
    record = record.with_follow_up(
        request=request._replace(entry=entry).stored()
    )

    # A request that the service itself answered with a 5xx has ended, and
    # will make nothing more.
    if entry.unaccounted <= entry.faults:
        record = record.closed('Its requests are accounted for')
    elif time.time() > entry.at + REQUEST_SECONDS:
        record = record.closed('Nothing came of the request')
    return record, new_records


def _new_record(
    search_record: Record, kind: Kind, object_id: str, is_proven: bool
) -> Record:
    """Return the record for an object that a search has found.

    The goal is DELETE only for a proved copy with a UUID. The record inherits
    the search's user and roles, and expires when the search would.
    """
    leftover = search_record.leftover._replace(
        physical_id=object_id,
        time=timestamp(),
        why=f'{PROVEN if is_proven else DOUBTFUL}.',
        command=catalog.removal_command(kind, object_id),
    )
    record_id = store.new_id(leftover.stack_id, kind.path, object_id)
    if not catalog.can_follow(kind, object_id):
        return Record(record_id, leftover)
    record = Record(
        record_id,
        leftover,
        follow_up=search_record.follow_up,
        state=search_record.state,
    )
    return record.with_follow_up(
        goal=DELETE if is_proven else WATCH,
        is_copy=True,
        request={},
        answered_since=None,
    )
