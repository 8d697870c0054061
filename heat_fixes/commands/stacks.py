"""Finds the top-level stacks that have failed or are stuck in progress."""

from __future__ import annotations

import collections
import datetime
import re
from typing import Any, NamedTuple

import sqlalchemy as sql
from oslo_utils import timeutils

from heat_fixes import compat, database
from heat_fixes.liveness import judge

_models = compat.database('models')
_Stack, _Resource, _Lock = _models.Stack, _models.Resource, _models.StackLock
# When a stack's last operation began. A legacy stack's delete does not set
# updated_at, and so counts from the last create or update.
_BEGAN_AT = sql.func.coalesce(_Stack.updated_at, _Stack.created_at)

# One row of a report, by column name.
_ReportRow = dict[str, Any]


class _StackRow(NamedTuple):
    """A top-level stack that has failed or is stuck."""

    id: str
    name: str
    project_id: str
    action: str
    status: str
    status_reason: str | None
    # The engine that holds the stack's lock, if any does.
    engine_id: str | None
    began_at: datetime.datetime


class _ResourceRow(NamedTuple):
    """A resource that is not complete, at any depth under a reported stack."""

    root_stack_id: str
    stack_id: str
    name: str
    status: str
    status_reason: str | None
    # The engine that holds the resource's lock, if any does.
    engine_id: str | None
    physical_id: str | None

    @property
    def is_aborted(self) -> bool:
        """Return whether Heat has cancelled the resource's action.

        Such a resource is FAILED, but the cause lies elsewhere.
        """
        return bool(re.match(r'\w+ aborted', self.status_reason or ''))


def listed(
    stuck_after: int, older_than: int, project_id: str | None
) -> list[_ReportRow]:
    """Return a row for each top-level stack that has failed or is stuck.

    The stack whose last operation began earliest comes first. The arguments
    are the flags of ``heat-fixes stacks``, and the times are in minutes.
    """
    now = timeutils.utcnow()
    conditions = _stack_conditions(now, stuck_after, older_than, project_id)
    reported = _read_stacks(conditions)
    resources_by_root = collections.defaultdict(list)
    for resource in _read_incomplete_resources(conditions):
        resources_by_root[resource.root_stack_id].append(resource)
    live_engines = {
        row.id for row in judge.not_stopped(now) if row.is_recent(now)
    }
    return [
        _report_row(stack, resources_by_root[stack.id], live_engines, now)
        for stack in reported
    ]


def counted(stuck_after: int) -> collections.Counter[tuple[str, str]]:
    """Count the stacks that have failed or are stuck, by action and status."""
    conditions = _stack_conditions(timeutils.utcnow(), stuck_after)
    query = sql.select(_Stack.action, _Stack.status).where(*conditions)
    return collections.Counter(map(tuple, database.rows(query)))


def _stack_conditions(
    now: datetime.datetime,
    stuck_after: int,
    older_than: int = 0,
    project_id: str | None = None,
) -> list[sql.ColumnElement[bool]]:
    """Return the SQL conditions that select the stacks to report."""

    def is_older_than(minutes: float) -> sql.ColumnElement[bool]:
        return now - datetime.timedelta(minutes=minutes) >= _BEGAN_AT

    is_in_progress = _Stack.status == 'IN_PROGRESS'
    is_stuck = is_in_progress & is_older_than(stuck_after)
    conditions = [
        _Stack.owner_id.is_(None),
        _Stack.deleted_at.is_(None),
        (_Stack.status == 'FAILED') | is_stuck,
    ]
    if older_than:
        conditions.append(is_older_than(older_than))
    if project_id:
        conditions.append(_Stack.tenant == project_id)
    return conditions


def _read_stacks(conditions: list[sql.ColumnElement[bool]]) -> list[_StackRow]:
    query = (
        sql.select(
            _Stack.id,
            _Stack.name,
            _Stack.tenant,
            _Stack.action,
            _Stack.status,
            _Stack.status_reason,
            _Lock.engine_id,
            _BEGAN_AT.label('at'),
        )
        .outerjoin(_Lock, _Lock.stack_id == _Stack.id)
        .where(*conditions)
        .order_by('at')
    )
    return [_StackRow(*row) for row in database.rows(query)]


def _read_incomplete_resources(
    conditions: list[sql.ColumnElement[bool]],
) -> list[_ResourceRow]:
    """Return the incomplete resources of the selected stacks, newest first."""
    query = (
        sql.select(
            _Resource.root_stack_id,
            _Resource.stack_id,
            _Resource.name,
            _Resource.status,
            _Resource.status_reason,
            _Resource.engine_id,
            _Resource.physical_resource_id.label('physical_resource_id'),
        )
        .join(_Stack, _Stack.id == _Resource.root_stack_id)
        .where(_Resource.status != 'COMPLETE', *conditions)
        .order_by(_Resource.id.desc())
    )
    return [_ResourceRow(*row) for row in database.rows(query)]


def _report_row(
    stack: _StackRow,
    resources: list[_ResourceRow],
    live_engines: set[str],
    now: datetime.datetime,
) -> _ReportRow:
    """Return the report's row for a stack, given its incomplete resources."""
    path = _path_to_fault(stack, resources)
    physical_id, reason = '', stack.status_reason
    if path:
        at_fault = path[-1]
        physical_id = at_fault.physical_id or ''
        if at_fault.status == 'FAILED' and not at_fault.is_aborted:
            reason = at_fault.status_reason
    lock_holders = {stack.engine_id}
    lock_holders.update(resource.engine_id for resource in resources)
    return {
        'id': stack.id,
        'name': stack.name,
        'project': stack.project_id,
        'status': f'{stack.action}_{stack.status}',
        'age_minutes': int((now - stack.began_at).total_seconds() // 60),
        'resource': '/'.join(resource.name for resource in path),
        'physical_id': physical_id,
        'reason': reason,
        'live_engine': bool(lock_holders & live_engines),
    }


def _path_to_fault(
    stack: _StackRow, resources: list[_ResourceRow]
) -> list[_ResourceRow]:
    """Return the resources that lead from a stack to the one at fault.

    The path descends through nested stacks. At each level it prefers a
    resource that has the stack's own status, and then one that was not merely
    aborted. Among equals it takes the first in ``resources``.
    """

    def rank(resource: _ResourceRow) -> tuple[bool, bool]:
        return resource.status != stack.status, resource.is_aborted

    by_stack: dict[str | None, list[_ResourceRow]] = {}
    for resource in resources:
        by_stack.setdefault(resource.stack_id, []).append(resource)
    path = []
    stack_id: str | None = stack.id
    while stack_id in by_stack:
        # Removing each stack as it is passed rules out an endless loop.
        chosen = min(by_stack.pop(stack_id), key=rank)
        path.append(chosen)
        # If the resource is a nested stack, its physical ID is that stack's.
        stack_id = chosen.physical_id
    return path
