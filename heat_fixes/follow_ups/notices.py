"""Reports leftovers in events, notifications, the log and status reasons."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from heat.common.context import RequestContext, get_admin_context
from heat.engine import notification
from heat.objects import event as event_objects
from heat.objects import stack as stack_objects
from oslo_log import log as logging

from heat_fixes import database
from heat_fixes.follow_ups.record import (
    ASSUMED_GONE,
    DELETE,
    KEEP,
    OPEN,
    SEARCH,
    Leftover,
    Record,
)
from heat_fixes.text import first_few, sanitize

LOG = logging.getLogger(__name__)


def notify(
    context: RequestContext, what: str, payload: dict[str, Any]
) -> None:
    """Send the notification ``orchestration.heat_fixes.WHAT``.

    A failure is only logged, since it must not fail the work being reported.
    """
    try:
        notification.notify(context, f'heat_fixes.{what}', 'WARN', payload)
    except Exception:
        LOG.exception('Could not send a notification')


def subject(leftover: Leftover) -> str:
    """Return the type and ID by which messages name a leftover's object."""
    return f'{leftover.type} {sanitize(leftover.physical_id)}'.strip()


def event_text(leftover: Leftover) -> str:
    """Return the text of the event that announces a new leftover."""
    cause, what, why = leftover.cause, subject(leftover), leftover.why
    if cause == ASSUMED_GONE:
        return f'{cause}: {what} (it may still exist), because {why}'
    return f'{cause}: {what}. {why[:1].upper()}{why[1:]}'


def announce(record: Record) -> None:
    """Report a new leftover that was found outside any stack operation."""
    _log_and_add_event(record.leftover, event_text(record.leftover))
    notify(get_admin_context(), 'leftover', record.as_row())


def report_outcome(record: Record) -> None:
    """Report what has become of a follow-up, in the log and as an event."""
    message = f'Followed up: {subject(record.leftover)}. {record.outcome}.'
    _log_and_add_event(record.leftover, message)


@database.retried
def _log_and_add_event(leftover: Leftover, message: str) -> None:
    """Log a message, and add it to the top-level stack's events.

    The event is written even if the stack has been deleted, because a user can
    still list a deleted stack's events.
    """
    admin_context = get_admin_context()
    LOG.warning('%s (stack %s)', message, leftover.stack_id)
    stack = stack_objects.Stack.get_by_id(
        admin_context, leftover.stack_id, show_deleted=True, eager_load=False
    )
    if stack is None:  # The stack has been purged.
        return
    event = {
        'stack_id': stack.id,
        'resource_name': leftover.resource,
        'resource_type': leftover.type,
        'physical_resource_id': leftover.physical_id,
        'resource_action': stack.action,
        'resource_status': stack.status,
        'resource_status_reason': message,
    }
    event_objects.Event.create(admin_context, event)


def summary(records: Sequence[Record]) -> str:
    """Return the sentences about leftovers for a stack's final status reason.

    The sentences count the objects, group them by what will happen to them
    next, and end with the command that lists the stack's events. ``records``
    may not be empty.
    """
    names_by_step: dict[str, list[str]] = {}
    for record in records:
        name = f'{subject(record.leftover)} ({record.leftover.cause.lower()})'
        names_by_step.setdefault(next_step(record), []).append(name)
    count = '1 object' if len(records) == 1 else f'{len(records)} objects'
    groups = ' '.join(
        f'{first_few(names)}: {step}.' for step, names in names_by_step.items()
    )
    command = f'openstack stack event list {records[0].leftover.stack_id}'
    return f'{count} may remain. {groups} See "{command}".'


def next_step(record: Record) -> str:
    """Return a phrase that tells the tenant what will happen to an object."""
    if record.state == OPEN and record.goal == DELETE and record.may_be_tried:
        return "kept until you delete it, or this stack's next operation does"
    if not record.needs_trust or record.goal == KEEP:
        return 'kept until you delete it'
    if record.goal == DELETE:
        return 'Heat will try to delete it for a day, unless it is used again'
    if record.goal == SEARCH:
        return 'Heat will search for it, and delete or record what it finds'
    return 'Heat will look again, but you must delete it if it stays'
