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


def payload(root: Stack, stack: Stack, reason: str) -> dict[str, str]:
    """Return the payload about ``stack``, which is ``root`` or is under it."""
    return {
        'stack_id': root.id,
        'stack_name': root.name,
        'project': root.tenant_id,
        'action': stack.action,
        'reason': reason,
        'nested_stack_id': stack.id if stack.owner_id else '',
    }


def announce_failure(stack: Stack, reason: str) -> None:
    """Send the watchdog's notification, unless an earlier one covers this.

    An error is only logged, since the stack's failure must still be completed.
    """
    try:
        root = leftovers.root_of(stack)
        if _is_flat(root.id) or _claim(
            root.id, _start_event_id(stack.id, root.id)
        ):
            about = payload(root, stack, reason)
            notices.notify(stack.context, 'watchdog', about)
    except Exception:
        LOG.exception('Could not send a notification')


def _is_flat(root_id: str) -> bool:
    """Return whether a stack has no nested stack, and so needs no row."""
    nested = sql.select(_Stack.id).where(_Stack.owner_id == root_id)
    return not database.rows(nested.limit(1))


def _start_event_id(*stack_ids: str) -> int | None:
    """Return the ID of the newest event that began some stack's operation."""
    return _newest_event_id(
        _Event.stack_id.in_(stack_ids),
        _Event.physical_resource_id == _Event.stack_id,
        _Event.resource_status == 'IN_PROGRESS',
    )


def _newest_event_id(*conditions: sql.ColumnElement[bool]) -> int | None:
    query = sql.select(sql.func.max(_Event.id)).where(*conditions)
    ((event_id,),) = database.rows(query)
    return event_id


@database.retried
def _claim(root_id: str, start_event_id: int | None) -> bool:
    """Return whether this engine is the one to notify of a failure.

    Without an event to go by, a second notification is better than none.
    """
    if start_event_id is None:
        return True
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
