"""Tells people and programs about leftovers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from heat.common import context as contexts
from heat.engine import notification
from heat.objects import event as events
from heat.objects import stack as stacks
from oslo_log import log as logging

from heat_fixes import database
from heat_fixes.follow_ups import record
from heat_fixes.follow_ups.record import Record
from heat_fixes.text import sanitize

LOG = logging.getLogger(__name__)

_NAMED = 10


def notify(context: Any, what: str, payload: dict[str, Any]) -> None:
    """Send ``orchestration.heat_fixes.WHAT`` on Heat's notifier."""
    try:
        notification.notify(context, f'heat_fixes.{what}', 'WARN', payload)
    except Exception:  # the work matters more than the news of it
        LOG.exception('Could not send a notification')


def subject(leftover: record.Leftover) -> str:
    return f'{leftover.type} {sanitize(leftover.physical_id)}'.strip()


def event_text(leftover: record.Leftover) -> str:
    """The event with which a leftover is recorded."""
    cause, what, why = leftover.cause, subject(leftover), leftover.why
    if cause == record.ASSUMED_GONE:
        return f'{cause}: {what} (it may still exist), because {why}'
    return f'{cause}: {what}. {why[:1].upper()}{why[1:]}'


def announce(new: Record) -> None:
    """Report a leftover that has been found outside any operation."""
    _tell(new, event_text(new.leftover))
    notify(contexts.get_admin_context(), 'leftover', new.as_row())


def report_outcome(ended: Record) -> None:
    _tell(ended, f'Followed up: {subject(ended.leftover)}. {ended.outcome}.')


@database.retried
def _tell(about: Record, message: str) -> None:
    """Log a message, and make it an event of the top-level stack."""
    leftover, admin = about.leftover, contexts.get_admin_context()
    LOG.warning('%s (stack %s)', message, leftover.stack_id)
    root = stacks.Stack.get_by_id(
        admin, leftover.stack_id, show_deleted=True, eager_load=False
    )
    if root is not None:  # or it has been purged
        event = {
            'stack_id': root.id,
            'resource_name': leftover.resource,
            'resource_type': leftover.type,
            'physical_resource_id': leftover.physical_id,
            'resource_action': root.action,
            'resource_status': root.status,
            'resource_status_reason': message,
        }
        events.Event.create(admin, event)


def summary(records: Sequence[Record]) -> str:
    """For a stack's final reason: how many, what happens next, and which."""
    steps: dict[str, list[str]] = {}
    for each in records:
        name = f'{subject(each.leftover)} ({each.leftover.cause.lower()})'
        steps.setdefault(next_step(each), []).append(name)
    count = '1 object' if len(records) == 1 else f'{len(records)} objects'
    parts = [f'{_listed(names)}: {step}.' for step, names in steps.items()]
    see = f'openstack stack event list {records[0].leftover.stack_id}'
    return f'{count} may remain. {" ".join(parts)} See "{see}".'


def next_step(each: Record) -> str:
    if (
        each.state == record.OPEN
        and each.goal == record.DELETE
        and each.may_be_tried
    ):
        return "kept until you delete it, or this stack's next operation does"
    if not each.needs_trust or each.goal == record.KEEP:
        return 'kept until you delete it'
    if each.goal == record.DELETE:
        return 'Heat will try to delete it for a day, unless it is used again'
    if each.goal == record.SEARCH:
        return 'Heat will search for it, and delete or record what it finds'
    return 'Heat will look again, but you must delete it if it stays'


def _listed(names: list[str]) -> str:
    more = f' and {len(names) - _NAMED} more' if names[_NAMED:] else ''
    return ', '.join(names[:_NAMED]) + more
