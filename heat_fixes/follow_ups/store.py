"""Stores the records of leftovers in Heat's database.

The plugin never changes Heat's schema, so each record is a row of the
``sync_point`` table. Heat prunes events, but it keeps a sync point that
belongs to no traversal until the deleted stack is purged. A record uses these
columns:

``stack_id``
    The top-level stack.
``entity_id``
    One of the three constants below. Followed records have a value of their
    own, so that a round can find them by the primary key.
``traversal_id``
    The record's ID.
``atomic_key``
    The record's version, which counts the writes.
``input_data``
    The rest of the record, as JSON.
``created_at``
    On the first followed record: when an engine last began a round.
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
from heat_fixes.follow_ups.record import FOLLOWED as FOLLOWED_STATE
from heat_fixes.follow_ups.record import FollowUp, Leftover, Record

# The values of entity_id. Each ends with the version of the row's format.
FOLLOWED = 'heat_fixes_follow_up_1'  # a record in the state "followed"
NOT_FOLLOWED = 'heat_fixes_leftover_2'  # a record that is open or closed
OF_1_1_0 = 'heat_fixes_leftover_1'  # a bare Leftover, from release 1.1.0

_models = compat.database('models')
_SyncPoint, _Stack = _models.SyncPoint, _models.Stack
_IS_LEFTOVER = _SyncPoint.entity_id.in_([FOLLOWED, NOT_FOLLOWED, OF_1_1_0])
_IS_FOLLOWED = _SyncPoint.entity_id == FOLLOWED


def new_id(*subject: object) -> str:
    """Return the record ID for the values that identify a leftover.

    The same values always give the same ID, so that a leftover which is
    recorded twice has only one row.
    """
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(subject)))


@database.retried
def _read(*conditions: sql.ColumnElement[bool]) -> list[Record]:
    """Return the records whose rows meet all of some conditions."""
    query = sql.select(
        _SyncPoint.traversal_id, _SyncPoint.atomic_key, _SyncPoint.input_data
    ).where(*conditions)
    return [_parse(*row) for row in database.rows(query)]


def _parse(record_id: str, version: int, data: dict[str, Any]) -> Record:
    """Return the record that a row holds, in either format."""
    if 'leftover' not in data:  # Release 1.1.0 wrote the row.
        return Record(record_id, Leftover(**data), version=version)
    fields = dict(data)
    fields['leftover'] = Leftover(**data['leftover'])
    if data['follow_up']:
        fields['follow_up'] = FollowUp(**data['follow_up'])
    return Record(record_id, version=version, **fields)


def _columns(record: Record) -> dict[str, Any]:
    """Return the values of the columns that change with a record."""
    follow_up = record.follow_up._asdict() if record.follow_up else None
    return {
        'entity_id': FOLLOWED
        if record.state == FOLLOWED_STATE
        else NOT_FOLLOWED,
        'input_data': {
            'leftover': record.leftover._asdict(),
            'follow_up': follow_up,
            'state': record.state,
            'outcome': record.outcome,
            'is_listed': record.is_listed,
        },
    }


def get(record_id: str) -> Record | None:
    """Return the record that has an ID, or None if there is none."""
    found = _read(_IS_LEFTOVER, _SyncPoint.traversal_id == record_id)
    return found[0] if found else None


def of_stack(root_id: str) -> list[Record]:
    """Return all the records of a top-level stack, closed ones included."""
    return _read(_IS_LEFTOVER, _SyncPoint.stack_id == root_id)


def of_project(project_id: str | None) -> list[Record]:
    """Return all the records of a project, or of every project for None."""
    if not project_id:
        return _read(_IS_LEFTOVER)
    stack_ids = sql.select(_Stack.id).where(_Stack.tenant == project_id)
    return _read(_IS_LEFTOVER, _SyncPoint.stack_id.in_(stack_ids))


def followed() -> list[Record]:
    """Return the records of all stacks that are in the state "followed"."""
    return _read(_IS_FOLLOWED)


@database.retried
def busy_stacks() -> set[str]:
    """Return the IDs of the stacks in progress that have a followed record."""
    query = (
        sql.select(_Stack.id)
        .join(_SyncPoint, _SyncPoint.stack_id == _Stack.id)
        .where(_IS_FOLLOWED, _Stack.status == 'IN_PROGRESS')
    )
    return {row.id for row in database.rows(query)}


@database.retried
def in_progress_in_project(project_id: str) -> set[str]:
    """Return the IDs of a project's top-level stacks that are in progress."""
    query = sql.select(_Stack.id).where(
        _Stack.tenant == project_id,
        _Stack.status == 'IN_PROGRESS',
        _Stack.owner_id.is_(None),
        _Stack.deleted_at.is_(None),
    )
    return {row.id for row in database.rows(query)}


@database.retried
def put(record: Record) -> None:
    """Store a record, overwriting any stored record with the same ID.

    Overwriting raises the stored version. So a visit that has read the older
    record fails in its next ``change``, and stops.
    """
    columns = _columns(record)
    overwrite = (
        sql.update(_SyncPoint.__table__)
        .where(_IS_LEFTOVER, _SyncPoint.traversal_id == record.id)
        .values(atomic_key=_SyncPoint.atomic_key + 1, **columns)
    )
    if database.write(overwrite):
        return
    insert = sql.insert(_SyncPoint.__table__).values(
        traversal_id=record.id,
        is_update=False,
        atomic_key=0,
        stack_id=record.leftover.stack_id,
        **columns,
    )
    with contextlib.suppress(
        db_errors.DBDuplicateEntry,  # Another engine has just recorded it.
        db_errors.DBReferenceError,  # The stack has been purged.
    ):
        database.write(insert)


@database.retried
def change(record: Record) -> Record | None:
    """Store a changed record, unless its row was written since it was read.

    Return the record with its new version, or None if nothing was stored. This
    compare-and-swap is what keeps two engines from acting on the same record.
    """
    version = record.version + 1
    is_stored = database.write(
        sql.update(_SyncPoint.__table__)
        .where(_IS_LEFTOVER, _SyncPoint.traversal_id == record.id)
        .where(_SyncPoint.atomic_key == record.version)
        .values(atomic_key=version, **_columns(record))
    )
    return record._replace(version=version) if is_stored else None


def claim_round(interval: float) -> bool:
    """Claim a round of follow-ups, and return whether this engine has got it.

    The claim fails if no record is followed, or if an engine has claimed a
    round within half of ``interval`` seconds. The time of the last claim is
    kept on the followed record with the lowest ID.

    The claim only saves the services from being asked by every engine. Safety
    does not depend on it, but on ``change``.
    """
    first_rows = database.rows(
        sql.select(_SyncPoint.traversal_id)
        .where(_IS_FOLLOWED)
        .order_by(_SyncPoint.traversal_id)
        .limit(1)
    )
    if not first_rows:
        return False
    first_id = first_rows[0].traversal_id
    now = datetime.datetime.fromtimestamp(time.time(), datetime.timezone.utc)
    now = now.replace(tzinfo=None)  # Heat stores UTC without a time zone.
    margin = datetime.timedelta(seconds=interval / 2)
    is_recent = _SyncPoint.created_at.between(now - margin, now + margin)
    return database.write(
        sql.update(_SyncPoint.__table__)
        .where(_IS_FOLLOWED, _SyncPoint.traversal_id == first_id)
        .where(_SyncPoint.created_at.is_(None) | ~is_recent)
        .values(created_at=now)
    )
