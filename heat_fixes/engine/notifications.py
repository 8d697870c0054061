"""The notifications about a stack that the watchdog has resumed or failed.

Each is about the top-level stack, which is the one that its owner knows.

The death of one engine can fail many nested stacks, and several engines may
find them. To send one notification for all, the engines share a row of Heat's
``sync_point`` table for each top-level stack. The row's ``atomic_key`` is the
ID of the newest event at the last notification. An operation that began before
that event is covered by that notification.
"""

from __future__ import annotations

import sqlalchemy as sql
from heat.engine.stack import Stack
from oslo_db import exception as db_errors
from oslo_log import log as logging

from heat_fixes import compat, database
from heat_fixes.follow_ups import notices
from heat_fixes.resources import leftovers

LOG = logging.getLogger(__name__)

# The entity ID of the shared row. The number is the row's format.
NOTIFIED = 'heat_fixes_notified_1'

_models = compat.database('models')
_Event, _Stack, _SyncPoint = _models.Event, _models.Stack, _models.SyncPoint
_IS_START = _Event.resource_status == 'IN_PROGRESS'


def payload(root: Stack, stack: Stack, reason: str) -> dict[str, str]:
    """Return the payload about ``stack``, which is ``root`` or is under it."""
    return {
        'stack_id': root.id,
        'stack_name': root.name,
        'project': root.tenant_id,
        # A signal can scale a nested stack while its root is at rest.
        'action': (stack if root.status == root.COMPLETE else root).action,
        'reason': reason,
        'nested_stack_id': stack.id if stack.owner_id else '',
    }


def announce_failure(stack: Stack, reason: str) -> None:
    """Send the watchdog's notification, unless an earlier one covers this.

    Call this before the failure's event is stored. A second notification is
    better than none, so one is sent after an error too.
    """
    root = stack
    try:
        root = leftovers.root_of(stack)
        if _is_covered(root.id, stack.id):
            return
    except Exception:
        LOG.exception('Could not look for an earlier notification')
    notices.notify(stack.context, 'watchdog', payload(root, stack, reason))


@database.retried
def _is_covered(root_id: str, stack_id: str) -> bool:
    """Return whether a notification covers a stack's failure, or claim it."""
    nested = sql.select(_Stack.id).where(_Stack.owner_id == root_id)
    if not database.rows(nested.limit(1)):
        return False
    start = _newest_event_id(_is_about(stack_id), _IS_START)
    if start != _newest_event_id(_is_about(stack_id)):
        start = None  # the engine died before this operation's first event
    if start is None and stack_id != root_id:
        start = _newest_event_id(_is_about(root_id), _IS_START)
    return start is not None and not _claim(root_id, start)


def _is_about(stack_id: str) -> sql.ColumnElement[bool]:
    """Return the condition for the events of a stack, not of its resources."""
    return (_Event.stack_id == stack_id) & (
        _Event.physical_resource_id == stack_id
    )


def _newest_event_id(*conditions: sql.ColumnElement[bool]) -> int | None:
    query = sql.select(sql.func.max(_Event.id)).where(*conditions)
    ((event_id,),) = database.rows(query)
    return event_id


def _claim(root_id: str, start_event_id: int) -> bool:
    """Return whether this engine is the first to notify since an event."""
    key = {'entity_id': NOTIFIED, 'traversal_id': root_id, 'is_update': False}
    newest = _newest_event_id()
    insert = sql.insert(_SyncPoint.__table__).values(
        stack_id=root_id, atomic_key=newest, input_data={}, **key
    )
    try:
        return database.write(insert)
    except db_errors.DBDuplicateEntry:
        return database.write(
            sql.update(_SyncPoint.__table__)
            .filter_by(**key)
            .where(_SyncPoint.atomic_key < start_event_id)
            .values(atomic_key=newest)
        )
