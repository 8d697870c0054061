"""Records what may be left in the cloud, for people and for programs."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from heat.engine import event, notification, stack
from heat.objects import sync_point
from oslo_log import log as logging
from oslo_utils import timeutils, uuidutils

from heat_fixes.clients import database, operation
from heat_fixes.diagnosis import sanitize, shell_line
from heat_fixes.kinds import survey
from heat_fixes.resources import stored

LOG = logging.getLogger(__name__)

# Each starts its events, which are searched for by it.
ASSUMED_GONE = 'Assumed gone'
LEFT = 'Left behind'
RETAINED = 'Retained'
TWIN = 'Possibly left'

# Heat prunes events, but keeps a sync point of no traversal until the deleted
# stack is purged. This is the entity of those, and their format.
ENTITY = 'heat_fixes_leftover_1'
TIME_FORMAT = '%Y-%m-%dT%H:%M:%SZ'


class Leftover(NamedTuple):
    type: str
    physical_id: str
    project: str
    stack_name: str
    stack_id: str
    resource: str
    time: str
    cause: str
    why: str
    command: str


def record(
    resource: Any,
    cause: str,
    physical_id: str | None,
    why: str,
    kind: str = '',
) -> None:
    """``kind`` is for an object that is not the resource's own."""
    context, physical_id = resource.context, physical_id or ''
    what = f'{kind or resource.type()} {sanitize(physical_id)}'.strip()
    why = f'{why.rstrip(".")}.'
    if cause == ASSUMED_GONE:
        message = f'{cause}: {what} (it may still exist), because {why}'
    else:
        message = f'{cause}: {what}. {why[:1].upper()}{why[1:]}'
    root = resource.stack
    operation.Scope(resource).report(message)
    if root.owner_id:
        # Once a nested stack is deleted, its root no longer lists its events.
        root = _root_of(root)
        about = physical_id, None, None, resource.name, resource.type()
        state = resource.action, resource.IN_PROGRESS
        event.Event(context, root, *state, message, *about).store()
    command = removal(resource.type(), physical_id, resource)
    leftover = Leftover(
        kind or resource.type(),
        physical_id,
        root.tenant_id,
        root.name,
        root.id,
        resource.name,
        f'{timeutils.utcnow():{TIME_FORMAT}}',
        cause,
        why,
        shell_line(*kind.split(), 'delete', physical_id) if kind else command,
    )._asdict()
    row = {
        'entity_id': ENTITY,
        'traversal_id': uuidutils.generate_uuid(),
        'is_update': False,
        'atomic_key': 0,
        'stack_id': root.id,
        'input_data': leftover,
    }
    sync_point.SyncPoint.create(context, row)
    notify(context, 'leftover', leftover)


@database.retried
def _root_of(nested: stack.Stack) -> stack.Stack:
    root_id = nested.root_stack_id()
    return stack.Stack.load(nested.context, root_id, load_template=False)


def removal(type_name: str, physical_id: str, resource: Any = None) -> str:
    """The command that removes an object, if one is known."""
    kind = survey.BY_TYPE.get(type_name)
    if getattr(resource, 'creates', None):  # whatever its type is mapped from
        kind = resource.creates[0]
    if not physical_id:
        return shell_line(*kind.words, 'list') if kind else ''
    given: dict[str, Any] = {}
    with contextlib.suppress(Exception):  # they may name what has gone
        given = resource.frozen_definition()._properties or {}
    if type_name.endswith('VolumeAttachment'):
        server = _id_in(given, 'instance_uuid', 'InstanceId')
        return shell_line(
            'server', 'remove', 'volume', server or 'SERVER', physical_id
        )
    if not kind:
        is_parent = hasattr(resource, 'nested')
        return shell_line('stack', 'delete', physical_id) if is_parent else ''
    if kind.key == 'keypair':  # whose ID is a name
        owner = resource and resource.data().get(stored.KEY_OWNER)
        whose = ['--user', owner] if owner else []
        return shell_line('keypair', 'delete', *whose, '--', physical_id)
    if not kind.path:  # a router interface
        router, *_, end = physical_id.replace('=', ':').split(':')
        word = 'port' if 'port_id' in physical_id else 'subnet'
        return shell_line('router', 'remove', word, router, end)
    parent = _id_in(given, 'pool', 'l7policy') or 'PARENT'
    return shell_line(
        *kind.words, 'delete', *[parent] * ('{}' in kind.path), physical_id
    )


def _id_in(given: dict[str, Any], *keys: str) -> str | None:
    """Never a name, which could pass for an option."""
    return next(filter(uuidutils.is_uuid_like, map(given.get, keys)), None)


def notify(context: Any, what: str, payload: dict[str, Any]) -> None:
    """Send ``orchestration.heat_fixes.WHAT`` on Heat's notifier."""
    try:
        notification.notify(context, f'heat_fixes.{what}', 'WARN', payload)
    except Exception:  # the work matters more than the news of it
        LOG.exception('Could not send a notification')
