"""Keeps leftovers in Heat's database.

Heat prunes events, but keeps a sync point of no traversal until the deleted
stack is purged. So each leftover is one, of the top-level stack. Those that
are followed have an entity of their own, which the primary key can find.
"""

from __future__ import annotations

import contextlib
import datetime
import time
import uuid
from typing import Any

import sqlalchemy as sql
from oslo_db import exception as db_errors

from heat_fixes import compat, database
from heat_fixes.follow_ups import record
from heat_fixes.follow_ups.record import Record

# The entities, each with its format's version.
FOLLOWED = 'heat_fixes_follow_up_1'
AT_REST = 'heat_fixes_leftover_2'
OF_1_1_0 = 'heat_fixes_leftover_1'  # which has a Leftover, and nothing more

_models = compat.database('models')
_Point, _Stack = _models.SyncPoint, _models.Stack
_IS_LEFTOVER = _Point.entity_id.in_([FOLLOWED, AT_REST, OF_1_1_0])
_IS_FOLLOWED = _Point.entity_id == FOLLOWED


def new_id(*subject: object) -> str:
    """The same for the same subject, so that it is recorded only once."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(subject)))


@database.retried
def _read(*conditions: Any) -> list[Record]:
    columns = _Point.traversal_id, _Point.atomic_key, _Point.input_data
    return [
        _parse(*row)
        for row in database.rows(sql.select(*columns).where(*conditions))
    ]


def _parse(record_id: str, version: int, data: dict[str, Any]) -> Record:
    if 'leftover' not in data:
        return Record(record_id, record.Leftover(**data), version=version)
    fields: dict[str, Any] = data | {
        'leftover': record.Leftover(**data['leftover']),
        'follow_up': data['follow_up']
        and record.FollowUp(**data['follow_up']),
    }
    return Record(record_id, version=version, **fields)


def _columns(each: Record) -> dict[str, Any]:
    return {
        'entity_id': FOLLOWED if each.state == record.FOLLOWED else AT_REST,
        'input_data': {
            'leftover': each.leftover._asdict(),
            'follow_up': each.follow_up and each.follow_up._asdict(),
            'state': each.state,
            'outcome': each.outcome,
            'is_listed': each.is_listed,
        },
    }


def get(record_id: str) -> Record | None:
    found = _read(_IS_LEFTOVER, _Point.traversal_id == record_id)
    return found[0] if found else None


def of_stack(root_id: str) -> list[Record]:
    return _read(_IS_LEFTOVER, _Point.stack_id == root_id)


def of_project(project_id: str | None) -> list[Record]:
    """Without an ID, those of every project."""
    if not project_id:
        return _read(_IS_LEFTOVER)
    stacks = sql.select(_Stack.id).where(_Stack.tenant == project_id)
    return _read(_IS_LEFTOVER, _Point.stack_id.in_(stacks))


def followed() -> list[Record]:
    return _read(_IS_FOLLOWED)


@database.retried
def busy_stacks() -> set[str]:
    """The IDs of the stacks that have a follow-up and are in progress."""
    query = (
        sql.select(_Stack.id)
        .join(_Point, _Point.stack_id == _Stack.id)
        .where(_IS_FOLLOWED, _Stack.status == 'IN_PROGRESS')
    )
    return {row.id for row in database.rows(query)}


@database.retried
def busy_in(project_id: str) -> set[str]:
    """The IDs of a project's top-level stacks that are in progress."""
    query = sql.select(_Stack.id).where(
        _Stack.tenant == project_id,
        _Stack.status == 'IN_PROGRESS',
        _Stack.owner_id.is_(None),
        _Stack.deleted_at.is_(None),
    )
    return {row.id for row in database.rows(query)}


@database.retried
def put(new: Record) -> None:
    """Store a leftover, in place of any that has its ID."""
    is_it = _IS_LEFTOVER, _Point.traversal_id == new.id
    replace = sql.update(_Point.__table__).where(*is_it)
    values = _columns(new)
    if database.write(
        replace.values(atomic_key=_Point.atomic_key + 1, **values)
    ):
        return
    insert = sql.insert(_Point.__table__).values(
        traversal_id=new.id,
        is_update=False,
        atomic_key=0,
        stack_id=new.leftover.stack_id,
        **values,
    )
    # Another has just recorded the same, or the stack has been purged.
    with contextlib.suppress(
        db_errors.DBDuplicateEntry, db_errors.DBReferenceError
    ):
        database.write(insert)


@database.retried
def change(changed: Record) -> Record | None:
    """Store a changed copy. None if another has written since it was read."""
    version = changed.version + 1
    is_stored = database.write(
        sql.update(_Point.__table__)
        .where(_IS_LEFTOVER, _Point.traversal_id == changed.id)
        .where(_Point.atomic_key == changed.version)
        .values(atomic_key=version, **_columns(changed))
    )
    return changed._replace(version=version) if is_stored else None


def claim_round(interval: float) -> bool:
    """Whether there are follow-ups, and it is this engine's turn for them.

    The time on the first of them says when an engine last took the turn. This
    only spares the services: ``change`` is what keeps two from acting.
    """
    first = sql.select(_Point.traversal_id).where(_IS_FOLLOWED)
    found = database.rows(first.order_by(_Point.traversal_id).limit(1))
    now = datetime.datetime.fromtimestamp(time.time(), datetime.timezone.utc)
    now, margin = now.replace(tzinfo=None), datetime.timedelta(0, interval / 2)
    is_recent = _Point.created_at.between(now - margin, now + margin)
    return bool(found) and database.write(
        sql.update(_Point.__table__)
        .where(_IS_FOLLOWED, _Point.traversal_id == found[0].traversal_id)
        .where(_Point.created_at.is_(None) | ~is_recent)
        .values(created_at=now)
    )
