"""The guards' queries.

Heat's object layer loads whole stacks, and cannot make a write conditional on
a stack's status.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import sqlalchemy as sql

from heat_fixes import compat, database

_models = compat.database('models')
_Stack, _Resource = _models.Stack, _models.Resource
_Point = _models.SyncPoint
_IN_PROGRESS = _Stack.status == 'IN_PROGRESS'

# The entity of the sync point that callers.py keeps, and its format.
CALLER = 'heat_fixes_caller_2'
CALLERS = CALLER, 'heat_fixes_caller_1'  # which release 1.1.0 writes
_IS_CALLER = _Point.entity_id.in_(CALLERS)


def stacks_at_work() -> set[str]:
    """Those that have a lock or a sync point, which indexes can tell."""
    either = sql.union(
        sql.select(_Point.stack_id), sql.select(_models.StackLock.stack_id)
    )
    return {row[0] for row in database.rows(either)}


def stacks_in_progress(among: Collection[str] | None = None) -> list[Any]:
    lock = _models.StackLock
    started = sql.func.coalesce(_Stack.updated_at, _Stack.created_at)
    return database.rows(
        sql.select(
            _Stack.id,
            _Stack.action,
            _Stack.timeout,
            _Stack.convergence,
            _Stack.current_traversal.label('traversal'),
            started.label('started'),
            lock.engine_id.label('locked_by'),
            _Point.atomic_key.label('resumes'),
        )
        .select_from(_Stack)
        .outerjoin(lock, lock.stack_id == _Stack.id)
        .outerjoin(
            _Point,
            _IS_CALLER & (_Point.traversal_id == _Stack.current_traversal),
        )
        .where(sql.true() if among is None else _Stack.id.in_(among))
        .where(_IN_PROGRESS, _Stack.deleted_at.is_(None))
        # A legacy update's backup is IN_PROGRESS and unlocked for good.
        .where(_Stack.backup.isnot(True))
    )


def resources(stack_ids: Collection[str], locked_only: bool) -> list[Any]:
    query = sql.select(
        _Resource.id,
        _Resource.name,
        _Resource.stack_id,
        _Resource.engine_id,
        _Resource.replaces,
        _Resource.replaced_by,
        _Resource.action,
        _Resource.status_reason,
        _Resource.current_template_id.label('template_id'),
    ).where(_Resource.stack_id.in_(stack_ids))
    if locked_only:
        query = query.where(_Resource.engine_id.isnot(None))
    return database.rows(query)


@database.retried
def lock_holder(resource_id: int) -> str | None:
    query = sql.select(_Resource.engine_id).where(_Resource.id == resource_id)
    return next((row.engine_id for row in database.rows(query)), None)


@database.retried
def state_of(resource_id: int) -> tuple[object, ...] | None:
    """A resource's action, status, object's ID and properties' ID."""
    query = sql.select(
        _Resource.action,
        _Resource.status,
        _Resource.physical_resource_id,
        _Resource.rsrc_prop_data_id,
    ).where(_Resource.id == resource_id)
    return next((tuple(row) for row in database.rows(query)), None)


@database.retried
def data_of(resource_id: int, key: str) -> str | None:
    """One value of a resource's data, as it is stored now."""
    data = _models.ResourceData
    query = sql.select(data.value).where(
        data.resource_id == resource_id, data.key == key
    )
    return next((row.value for row in database.rows(query)), None)


@database.retried
def new_replacement(
    stack_id: str, resource_id: int, template_id: int
) -> int | None:
    """The replacement that the stack's traversal has made for a resource."""
    # By its name, since the old one's cleanup removes the link between them.
    old = sql.select(_Resource.name).where(_Resource.id == resource_id)
    made = sql.select(_Resource.id).where(
        _Resource.stack_id == stack_id,
        _Resource.name.in_([row.name for row in database.rows(old)]),
        _Resource.id != resource_id,
        _Resource.action != 'DELETE',  # as one that was dropped unmade
        _Resource.current_template_id == template_id,
    )
    for (made_id,) in database.rows(made):
        # What is older than the traversal is in its graph.
        nodes = (
            node for edge in graph_edges(stack_id) for node in edge if node
        )
        if all(made_id != node[0] for node in nodes):
            return made_id
    return None


def parents(stack_id: str, names: Collection[str]) -> set[str]:
    """The resources of these names, and those that have a nested stack."""
    children = sql.select(_Stack.id).where(_Stack.owner_id == stack_id)
    query = sql.select(_Resource.id).where(
        _Resource.stack_id == stack_id,
        _Resource.name.in_(names)
        | _Resource.physical_resource_id.in_(children),
    )
    return {str(row.id) for row in database.rows(query)}


@database.retried
def owner_of(resource_id: Any) -> list[Any]:
    """A resource's stack ID and name; nothing for a snapshot's node."""
    if not str(resource_id).isdecimal():
        return []
    columns = sql.select(_Resource.stack_id, _Resource.name)
    return database.rows(columns.where(_Resource.id == resource_id))


def last_wait(root_id: str, stack_id: str, since: Any) -> str | None:
    """The latest reason of an unfinished resource, the stack's own first."""
    event = _models.Event
    query = (
        sql.select(event._resource_status_reason)
        .join(
            _Resource,
            (_Resource.stack_id == event.stack_id)
            & (_Resource.name == event.resource_name),
        )
        .where(_Resource.root_stack_id == root_id)
        .where(_Resource.status != 'COMPLETE')
        .where(event.created_at >= since.replace(microsecond=0))
        .where(event._resource_status_reason.like('Waiting:%'))
        .order_by((event.stack_id == stack_id).desc(), event.id.desc())
    )
    return next((row[0] for row in database.rows(query.limit(1))), None)


def graph_edges(stack_id: str) -> list[Any]:
    query = sql.select(_Stack.current_deps).where(_Stack.id == stack_id)
    return (database.rows(query)[0].current_deps or {}).get('edges', [])


def sync_points(stack_id: str, traversal: str) -> list[Any]:
    point = _models.SyncPoint
    return database.rows(
        sql.select(point.entity_id, point.is_update, point.input_data).where(
            point.stack_id == stack_id, point.traversal_id == traversal
        )
    )


def forget_progress(stack_id: str, traversal: str) -> None:
    database.write(
        sql.delete(_Point.__table__)
        .where(_Point.stack_id == stack_id, _Point.traversal_id == traversal)
        .where(~_IS_CALLER)
    )


@database.retried
def caller(traversal: str) -> Any:
    """A traversal's caller record, or None."""
    columns = _Point.entity_id, _Point.atomic_key, _Point.input_data
    query = sql.select(*columns).where(_Point.traversal_id == traversal)
    return next(iter(database.rows(query.where(_IS_CALLER))), None)


def change_caller(traversal: str, resumes: int, **values: Any) -> bool:
    """Write, unless the traversal has been resumed since it was read."""
    return database.write(
        sql.update(_Point.__table__)
        .where(_IS_CALLER, _Point.traversal_id == traversal)
        .where(_Point.atomic_key == resumes)
        .values(**values)
    )


def idle_callers() -> list[Any]:
    """The caller records whose traversal is not in progress."""
    is_latest = _Stack.current_traversal == _Point.traversal_id
    return database.rows(
        sql.select(
            _Stack.id,
            _Point.traversal_id.label('traversal'),
            _Point.atomic_key.label('resumes'),
            (is_latest & (_Stack.status == 'FAILED')).label('has_failed'),
        )
        .join(_Stack, _Stack.id == _Point.stack_id)
        .where(_IS_CALLER, ~(_IN_PROGRESS & is_latest))
    )


def forget_caller(traversal: str) -> None:
    database.write(
        sql.delete(_Point.__table__).where(
            _IS_CALLER, _Point.traversal_id == traversal
        )
    )


@database.retried
def has_completed(stack_id: str, traversal: str) -> bool:
    query = sql.select(_Stack.id).where(
        _Stack.id == stack_id,
        _Stack.current_traversal == traversal,
        _Stack.status == 'COMPLETE',
    )
    return bool(database.rows(query))


def claim_failure(stack_id: str, old: str, new: str, reason: str) -> bool:
    """Of all who try for one traversal, exactly one gets True."""
    return database.write(
        sql.update(_Stack.__table__)
        .where(_Stack.id == stack_id, _Stack.current_traversal == old)
        .where(_IN_PROGRESS)
        .values(status='FAILED', status_reason=reason, current_traversal=new)
    )


def release_resources(
    stack_id: str,
    engine_ids: Collection[str],
    reason: str,
    only: Collection[int] | None = None,
) -> None:
    """Fail and unlock the resources that these engines hold."""
    working = _Resource.status == 'IN_PROGRESS'
    # Heat also locks a resource at rest, to prepare it for its replacement.
    for rows, values in (
        (working, {'status': 'FAILED', 'status_reason': reason}),
        (~working, {}),
    ):
        database.write(
            sql.update(_Resource.__table__)
            .where(_Resource.stack_id == stack_id, rows)
            .where(_Resource.engine_id.in_(engine_ids))
            .where(sql.true() if only is None else _Resource.id.in_(only))
            # Should the engine wake, its next write of the resource fails.
            .values(
                engine_id=None, atomic_key=_Resource.atomic_key + 1, **values
            )
        )
