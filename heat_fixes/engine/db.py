"""The SQL with which the guards read and write Heat's tables.

Heat's object layer loads whole stacks, and cannot make a write conditional on
a stack's status, so the guards use SQLAlchemy directly.

A *caller record* is an extra row in Heat's ``sync_point`` table, in which
``resume/saved_context.py`` stores who began a traversal. The row's
``atomic_key`` counts how often the traversal has been resumed.
"""

from __future__ import annotations

import datetime
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Optional

import sqlalchemy as sql

from heat_fixes import compat, database

_models = compat.database('models')
_Stack = _models.Stack
_Resource = _models.Resource
_SyncPoint = _models.SyncPoint
_IN_PROGRESS = _Stack.status == 'IN_PROGRESS'

# The entity ID of a caller record. The number is the record's format.
CALLER = 'heat_fixes_caller_2'
# All the formats that are read. Release 1.1.0 writes format 1.
CALLERS = CALLER, 'heat_fixes_caller_1'
_IS_CALLER = _SyncPoint.entity_id.in_(CALLERS)

# How a parent's event begins if it only says that its nested stack is at work.
NESTED_STACK_WAIT = 'for nested stack'

# A node of a traversal's graph, as Heat stores it: the ID of a resource or a
# snapshot, and then True for an update or False for a cleanup.
NodeKey = Sequence[object]
# A node, and a node that it requires. None means that it requires nothing.
Edge = tuple[NodeKey, Optional[NodeKey]]


class StackRow(NamedTuple):
    """A stack that is in progress."""

    id: str
    action: str
    timeout_minutes: int | None
    convergence: bool
    traversal: str  # the ID of the current traversal, on a convergence stack
    started: datetime.datetime  # by the clock of the engine that began it
    locked_by: str | None  # the engine that holds the stack's lock
    resumes: int | None  # None if the traversal has no caller record


class ResourceRow(NamedTuple):
    """A resource, with its lock and its links to its other versions."""

    id: int
    name: str
    stack_id: str
    engine_id: str | None  # the engine that holds the resource's lock
    replaces: int | None
    replaced_by: int | None
    action: str
    status_reason: str
    template_id: int | None

    @property
    def node_ids(self) -> tuple[str, ...]:
        """The IDs under which a traversal's graph may know this resource.

        A replacement that is made during a traversal has no node of its own.
        It acts for the node of the resource that it replaces.
        """
        if self.replaces is None:
            return (str(self.id),)
        return str(self.id), str(self.replaces)


class ResourceState(NamedTuple):
    """The columns that change when a worker acts on a resource."""

    action: str
    status: str
    physical_id: str | None
    properties_id: int | None


class ResourceOwner(NamedTuple):
    """The stack that a resource belongs to, and the resource's name there."""

    stack_id: str
    name: str


class SyncPointRow(NamedTuple):
    """The row in which Heat collects the reports that one node waits for."""

    entity_id: str
    is_update: bool
    input_data: dict[str, Any]


class CallerRow(NamedTuple):
    """A traversal's caller record."""

    entity_id: str  # one of CALLERS
    resumes: int
    input_data: dict[str, Any]


class IdleCallerRow(NamedTuple):
    """A traversal that is not in progress, but still has a caller record."""

    id: str  # of the stack
    traversal: str
    resumes: int
    has_failed: bool  # the stack is FAILED, and this is its latest traversal


def stacks_at_work() -> set[str]:
    """Return the IDs of the stacks that have a lock or a sync point.

    Indexes can answer this query, whereas a stack's status has no index.
    """
    query = sql.union(
        sql.select(_SyncPoint.stack_id), sql.select(_models.StackLock.stack_id)
    )
    return {stack_id for (stack_id,) in database.rows(query)}


def stacks_in_progress(among: Collection[str] | None = None) -> list[StackRow]:
    """Return the stacks that are IN_PROGRESS, nested stacks included.

    ``among`` limits the query to some stack IDs. Without it, the database
    reads the whole table.
    """
    lock = _models.StackLock
    started = sql.func.coalesce(_Stack.updated_at, _Stack.created_at)
    query = (
        sql.select(
            _Stack.id,
            _Stack.action,
            _Stack.timeout,
            _Stack.convergence,
            _Stack.current_traversal.label('traversal'),
            started.label('started'),
            lock.engine_id.label('locked_by'),
            _SyncPoint.atomic_key.label('resumes'),
        )
        .select_from(_Stack)
        .outerjoin(lock, lock.stack_id == _Stack.id)
        .outerjoin(
            _SyncPoint,
            _IS_CALLER & (_SyncPoint.traversal_id == _Stack.current_traversal),
        )
        .where(sql.true() if among is None else _Stack.id.in_(among))
        .where(_IN_PROGRESS, _Stack.deleted_at.is_(None))
        # A legacy update's backup stack stays IN_PROGRESS and unlocked.
        .where(_Stack.backup.isnot(True))
    )
    return [StackRow(*row) for row in database.rows(query)]


def resources(
    stack_ids: Collection[str], locked_only: bool
) -> list[ResourceRow]:
    """Return the resources of some stacks, or only the locked resources."""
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
    return [ResourceRow(*row) for row in database.rows(query)]


@database.retried
def lock_holder(resource_id: int) -> str | None:
    """Return the ID of the engine that holds a resource's lock, if any."""
    query = sql.select(_Resource.engine_id).where(_Resource.id == resource_id)
    rows = database.rows(query)
    return rows[0].engine_id if rows else None


@database.retried
def state_of(resource_id: int) -> ResourceState | None:
    """Return a resource's stored state, or None if its row has gone."""
    query = sql.select(
        _Resource.action,
        _Resource.status,
        _Resource.physical_resource_id,
        _Resource.rsrc_prop_data_id,
    ).where(_Resource.id == resource_id)
    rows = database.rows(query)
    return ResourceState(*rows[0]) if rows else None


@database.retried
def data_of(resource_id: int, key: str) -> str | None:
    """Return one value of a resource's data, bypassing Heat's cached copy."""
    data = _models.ResourceData
    query = sql.select(data.value).where(
        data.resource_id == resource_id, data.key == key
    )
    rows = database.rows(query)
    return rows[0].value if rows else None


@database.retried
def new_replacement(
    stack_id: str, resource_id: int, template_id: int
) -> int | None:
    """Return the ID of the replacement that the current traversal has made.

    ``resource_id`` is the replaced resource, and ``template_id`` is the
    traversal's template. Return None if there is no such replacement.
    """
    # The search is by name, because the cleanup of the old resource removes
    # the link between the two rows.
    old = sql.select(_Resource.name).where(_Resource.id == resource_id)
    candidates = sql.select(_Resource.id).where(
        _Resource.stack_id == stack_id,
        _Resource.name.in_([row.name for row in database.rows(old)]),
        _Resource.id != resource_id,
        # Heat gives this action to a replacement that it drops uncreated.
        _Resource.action != 'DELETE',
        _Resource.current_template_id == template_id,
    )
    for (candidate_id,) in database.rows(candidates):
        # Every row that is older than the traversal is in its graph.
        if candidate_id not in _ids_in_graph(stack_id):
            return candidate_id
    return None


def _ids_in_graph(stack_id: str) -> set[object]:
    return {node[0] for edge in graph_edges(stack_id) for node in edge if node}


def parents(stack_id: str, names: Collection[str]) -> set[str]:
    """Return the IDs of a stack's resources that are parents of a stack.

    These are the resources that have a nested stack already, and those whose
    name the caller lists in ``names`` because they are about to get one.
    """
    children = sql.select(_Stack.id).where(_Stack.owner_id == stack_id)
    query = sql.select(_Resource.id).where(
        _Resource.stack_id == stack_id,
        _Resource.name.in_(names)
        | _Resource.physical_resource_id.in_(children),
    )
    return {str(row.id) for row in database.rows(query)}


@database.retried
def owner_of(resource_id: int | str) -> list[ResourceOwner]:
    """Return a resource's stack ID and name, as a list of one row.

    The list is empty if the resource's row has gone, or if the ID is the UUID
    of a snapshot's node.
    """
    if not str(resource_id).isdecimal():
        return []
    query = sql.select(_Resource.stack_id, _Resource.name).where(
        _Resource.id == resource_id
    )
    return [ResourceOwner(*row) for row in database.rows(query)]


def last_wait(
    root_id: str, stack_id: str, since: datetime.datetime
) -> str | None:
    """Return the latest "Waiting:" event of a resource that is not COMPLETE.

    The search covers the top-level stack ``root_id`` and all its nested
    stacks, from the time ``since``. An event of the stack ``stack_id`` is
    preferred to any other, unless it only points to a nested stack.
    """
    event = _models.Event
    is_of_a_parent = event._resource_status_reason.startswith(
        f'Waiting: {NESTED_STACK_WAIT}'
    )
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
        .order_by(
            is_of_a_parent,
            (event.stack_id == stack_id).desc(),
            event.id.desc(),
        )
        .limit(1)
    )
    return next((reason for (reason,) in database.rows(query)), None)


def graph_edges(stack_id: str) -> list[Edge]:
    """Return the edges of the graph that Heat last stored for a stack."""
    query = sql.select(_Stack.current_deps).where(_Stack.id == stack_id)
    graph = database.rows(query)[0].current_deps or {}
    return graph.get('edges', [])


def sync_points(stack_id: str, traversal: str) -> list[SyncPointRow]:
    """Return a traversal's sync points, its caller record included."""
    query = sql.select(
        _SyncPoint.entity_id, _SyncPoint.is_update, _SyncPoint.input_data
    ).where(
        _SyncPoint.stack_id == stack_id, _SyncPoint.traversal_id == traversal
    )
    return [SyncPointRow(*row) for row in database.rows(query)]


def forget_progress(stack_id: str, traversal: str) -> None:
    """Delete a traversal's sync points, but keep its caller record."""
    database.write(
        sql.delete(_SyncPoint.__table__)
        .where(
            _SyncPoint.stack_id == stack_id,
            _SyncPoint.traversal_id == traversal,
        )
        .where(~_IS_CALLER)
    )


@database.retried
def caller(traversal: str) -> CallerRow | None:
    """Return a traversal's caller record, if it has one."""
    query = sql.select(
        _SyncPoint.entity_id, _SyncPoint.atomic_key, _SyncPoint.input_data
    ).where(_SyncPoint.traversal_id == traversal, _IS_CALLER)
    rows = database.rows(query)
    return CallerRow(*rows[0]) if rows else None


def change_caller(traversal: str, resumes: int, **values: object) -> bool:
    """Set columns of a caller record, and return whether they were written.

    ``resumes`` is the count that was read from the record. Nothing is written
    if the traversal has been resumed since.
    """
    return database.write(
        sql.update(_SyncPoint.__table__)
        .where(_IS_CALLER, _SyncPoint.traversal_id == traversal)
        .where(_SyncPoint.atomic_key == resumes)
        .values(**values)
    )


def idle_callers() -> list[IdleCallerRow]:
    """Return the caller records whose traversal is not in progress."""
    is_latest = _Stack.current_traversal == _SyncPoint.traversal_id
    query = (
        sql.select(
            _Stack.id,
            _SyncPoint.traversal_id.label('traversal'),
            _SyncPoint.atomic_key.label('resumes'),
            (is_latest & (_Stack.status == 'FAILED')).label('has_failed'),
        )
        .join(_Stack, _Stack.id == _SyncPoint.stack_id)
        .where(_IS_CALLER, ~(_IN_PROGRESS & is_latest))
    )
    return [IdleCallerRow(*row) for row in database.rows(query)]


def forget_caller(traversal: str) -> None:
    """Delete a traversal's caller record."""
    database.write(
        sql.delete(_SyncPoint.__table__).where(
            _IS_CALLER, _SyncPoint.traversal_id == traversal
        )
    )


@database.retried
def has_completed(stack_id: str, traversal: str) -> bool:
    """Return whether a stack is COMPLETE, with this as its last traversal."""
    query = sql.select(_Stack.id).where(
        _Stack.id == stack_id,
        _Stack.current_traversal == traversal,
        _Stack.status == 'COMPLETE',
    )
    return bool(database.rows(query))


def claim_failure(stack_id: str, old: str, new: str, reason: str) -> bool:
    """Mark a stack FAILED if its traversal ``old`` is still in progress.

    The same write gives the stack the traversal ID ``new``. Of all the engines
    that try to fail one traversal, exactly one therefore gets True.
    """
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
    """Unlock the resources of a stack that some engines hold.

    A resource that is IN_PROGRESS also becomes FAILED, with ``reason``.
    ``only`` limits the change to some resource IDs.
    """
    unlock = (
        sql.update(_Resource.__table__)
        .where(_Resource.stack_id == stack_id)
        .where(_Resource.engine_id.in_(engine_ids))
        .where(sql.true() if only is None else _Resource.id.in_(only))
        # If the engine was only paused, the new key fails its next write.
        .values(engine_id=None, atomic_key=_Resource.atomic_key + 1)
    )
    in_progress = _Resource.status == 'IN_PROGRESS'
    database.write(
        unlock.where(in_progress).values(status='FAILED', status_reason=reason)
    )
    # Heat also locks a resource in another status, to prepare it for its
    # replacement.
    database.write(unlock.where(~in_progress))
