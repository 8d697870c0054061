"""Lists and dismisses leftovers, those of earlier releases among them."""

from __future__ import annotations

import sqlalchemy as sql

from heat_fixes import compat, database
from heat_fixes.follow_ups import record, store
from heat_fixes.follow_ups.record import Record
from heat_fixes.kinds import catalog, nova, survey

_models = compat.database('models')
_Stack, _Event = _models.Stack, _models.Event


class NotOpen(Exception):
    """No leftover that is open has the ID that was given."""


def listed(project_id: str | None, closed_too: bool) -> list[dict[str, str]]:
    return [
        each.as_row()
        for each in _everything(project_id)
        if each.is_open or (closed_too and each.state == record.CLOSED)
    ]


def dismiss(given_id: str, project_id: str | None) -> list[dict[str, str]]:
    """Close the leftovers that have an ID, or whose object has it."""
    closed = [
        each.closed(record.DISMISSED)
        for each in _everything(project_id)
        if each.state != record.CLOSED
        and given_id in filter(None, (each.id, each.object_id))
    ]
    if not closed:
        raise NotOpen(f'no open leftover has the ID {given_id}')
    for each in closed:
        store.put(each)
    return [each.as_row() for each in closed]


def _everything(project_id: str | None) -> list[Record]:
    found = store.of_project(project_id)
    # An event has its resource's ID, even if it is about a part of that.
    known = {
        (each.leftover.stack_id, key)
        for each in found
        for key in (each.object_id, *getattr(each.follow_up, 'related', ()))
    }
    for each in _of_1_0_0(project_id):
        if (key := (each.leftover.stack_id, each.object_id)) not in known:
            known.add(key)
            found.append(each)
    return sorted(found, key=lambda each: each.leftover.time)


def _of_1_0_0(project_id: str | None) -> list[Record]:
    """Release 1.0.0 wrote only an event, on the top-level stack too."""
    reason = _Event._resource_status_reason
    query = (
        sql.select(
            *(_Event.resource_type, _Event.resource_name, _Event.created_at),
            *(_Event.physical_resource_id, reason.label('reason')),
            *(_Stack.id, _Stack.name, _Stack.tenant),
        )
        .join(_Stack, _Stack.id == _Event.stack_id)
        .where(_Stack.owner_id.is_(None))
        .where(_Stack.tenant == project_id if project_id else sql.true())
        .where(reason.like(f'{record.ASSUMED_GONE}:%'))
    )
    found = []
    for row in database.rows(query):
        physical_id = row.physical_resource_id or ''
        kind = survey.BY_TYPE.get(row.resource_type)
        if row.resource_type.endswith('VolumeAttachment'):
            kind = nova.ATTACHMENT
        leftover = record.Leftover(
            row.resource_type,
            physical_id,
            row.tenant,
            row.name,
            row.id,
            row.resource_name,
            f'{row.created_at:{record.TIME_FORMAT}}',
            record.ASSUMED_GONE,
            row.reason.split(', because ', 1)[-1],
            catalog.removal(kind, physical_id) if kind else '',
        )
        found.append(Record(store.new_id(row.id, physical_id), leftover))
    return found
