"""Lists and dismisses leftovers, including those of earlier releases."""

from __future__ import annotations

import datetime
from typing import NamedTuple

import sqlalchemy as sql

from heat_fixes import compat, database
from heat_fixes.follow_ups import store
from heat_fixes.follow_ups.record import (
    ASSUMED_GONE,
    CLOSED,
    DISMISSED,
    TIME_FORMAT,
    Leftover,
    Record,
)
from heat_fixes.kinds import catalog, nova, survey

_models = compat.database('models')
_Stack, _Event = _models.Stack, _models.Event


class NotOpen(Exception):
    """The ID to dismiss matches no leftover, or only closed leftovers."""


class _EventRow(NamedTuple):
    """An "Assumed gone" event, with its top-level stack."""

    resource_type: str
    resource_name: str
    created_at: datetime.datetime
    physical_id: str | None
    reason: str
    stack_id: str
    stack_name: str
    project_id: str


def listed(project_id: str | None, closed_too: bool) -> list[dict[str, str]]:
    """Return the rows of ``heat-fixes leftovers``, oldest first.

    If ``project_id`` is None, the rows are those of every project.
    """
    return [
        record.as_row()
        for record in _all_records(project_id)
        if record.needs_attention or (closed_too and record.state == CLOSED)
    ]


def dismiss(given_id: str, project_id: str | None) -> list[dict[str, str]]:
    """Close the leftovers that an ID names, and return their rows.

    ``given_id`` is the ID of a record or of its object. Raise ``NotOpen`` if
    nothing matches. No object is deleted. The follow-ups of these leftovers
    end, and the stack's other follow-ups keep the objects related to them.
    """
    dismissed = [
        record.closed(DISMISSED)
        for record in _all_records(project_id)
        if record.state != CLOSED and _has_id(record, given_id)
    ]
    if not dismissed:
        raise NotOpen(f'no open leftover has the ID {given_id}')
    for record in dismissed:
        # Unlike store.change, this wins over an engine that writes meanwhile.
        store.put(record)
    return [record.as_row() for record in dismissed]


def _has_id(record: Record, given_id: str) -> bool:
    # An empty ID must not match the records whose object is unknown.
    return bool(given_id) and given_id in (record.id, record.object_id)


def _all_records(project_id: str | None) -> list[Record]:
    """Return the stored records and those known only by an event, by age."""
    records = store.of_project(project_id)
    # Later releases write the event too, so leave out the events that have a
    # stored record. An event has its resource's physical ID even if it is
    # about a part of the resource. The part's record has that ID in "related".
    known = set()
    for record in records:
        related_ids = record.follow_up.related if record.follow_up else []
        for object_id in (record.object_id, *related_ids):
            known.add((record.leftover.stack_id, object_id))
    for record in _records_from_events(project_id):
        key = record.leftover.stack_id, record.object_id
        if key not in known:
            known.add(key)
            records.append(record)
    return sorted(records, key=lambda record: record.leftover.time)


def _records_from_events(project_id: str | None) -> list[Record]:
    """Return a record for each "Assumed gone" event of a top-level stack.

    Release 1.0.0 stored no records, only these events. It also wrote a nested
    stack's event to the top-level stack.
    """
    reason = _Event._resource_status_reason
    query = (
        sql.select(
            _Event.resource_type,
            _Event.resource_name,
            _Event.created_at,
            _Event.physical_resource_id,
            reason.label('reason'),
            _Stack.id,
            _Stack.name,
            _Stack.tenant,
        )
        .join(_Stack, _Stack.id == _Event.stack_id)
        .where(_Stack.owner_id.is_(None))
        .where(_Stack.tenant == project_id if project_id else sql.true())
        .where(reason.like(f'{ASSUMED_GONE}:%'))
    )
    return [_as_record(_EventRow(*row)) for row in database.rows(query)]


def _as_record(event: _EventRow) -> Record:
    physical_id = event.physical_id or ''
    kind = survey.BY_TYPE.get(event.resource_type)
    if event.resource_type.endswith('VolumeAttachment'):
        kind = nova.ATTACHMENT
    leftover = Leftover(
        type=event.resource_type,
        physical_id=physical_id,
        project=event.project_id,
        stack_name=event.stack_name,
        stack_id=event.stack_id,
        resource=event.resource_name,
        time=event.created_at.strftime(TIME_FORMAT),
        cause=ASSUMED_GONE,
        why=event.reason.split(', because ', 1)[-1],
        command=catalog.removal_command(kind, physical_id) if kind else '',
    )
    return Record(store.new_id(event.stack_id, physical_id), leftover)
