"""Records what a resource may leave in the cloud, and how to follow it up.

A leftover is an object that may still exist although Heat is done with it.
Its follow-up, if it has one, has an engine check on the object after the
operation. This module only makes the records. The package ``follow_ups``
stores them and acts on them.
"""

from __future__ import annotations

import json
import time
from typing import Any

from heat.engine.event import Event
from heat.engine.resource import Resource
from heat.engine.resources.stack_resource import StackResource
from heat.engine.stack import Stack

from heat_fixes import database, resource_data
from heat_fixes.action_context import ActionContext
from heat_fixes.clients.auth import trusts
from heat_fixes.follow_ups import notices, store, trust
from heat_fixes.follow_ups import record as records
from heat_fixes.follow_ups.record import FollowUp, Leftover, Record
from heat_fixes.kinds import catalog, cinder, nova, survey
from heat_fixes.kinds.kind import Kind, ids_in
from heat_fixes.resources.base import PluginResource
from heat_fixes.text import shell_line

# The most related IDs, and the most metadata keys, that a follow-up stores.
# The column that holds a follow-up takes 65,535 bytes.
_MOST_RELATED = 200
# The delay before a follow-up's first check. By then the resource has stopped
# holding its object.
_FIRST_CHECK_SECONDS = 5


def record(
    resource: Resource,
    cause: str,
    physical_id: str | None,
    why: str,
    kind: Kind | None = None,
    goal: str | None = records.WATCH,
    record_id: str = '',
    quietly: bool = False,
    **follow_up_fields: object,
) -> None:
    """Store a leftover, and announce it in an event and a notification.

    :param cause: one of the causes in ``follow_ups/record.py``.
    :param physical_id: the object's ID, or empty if the ID is not known.
    :param why: a sentence that tells the user why the object may be left.
    :param kind: the object's kind. The default is the resource's own.
    :param goal: what the follow-up is to do, or None for no follow-up. An
        object that no follow-up could find gets none either.
    :param record_id: the record's ID. The default is derived from the object,
        so that one object is recorded only once.
    :param quietly: leave out the announcement. A precaution is still
        announced if Heat cannot follow it up; see ``_is_precaution``.
    :param follow_up_fields: further fields of the ``FollowUp``.
    """
    root = root_of(resource.stack)
    physical_id = physical_id or ''
    own_kind = kind_of(resource)
    kind = kind or own_kind
    type_name, command = (
        resource.type(),
        removal_command(resource, physical_id),
    )
    if kind and not _is_of_resources_type(
        resource, own_kind, kind, physical_id
    ):
        type_name = ' '.join(kind.words)
        command = catalog.removal_command(kind, physical_id)
    leftover = Leftover(
        type=type_name,
        physical_id=physical_id,
        project=root.tenant_id,
        stack_name=root.name,
        stack_id=root.id,
        resource=resource.name,
        time=records.timestamp(),
        cause=cause,
        why=f'{why.rstrip(".")}.',
        command=command,
    )
    is_precaution = _is_precaution(goal, quietly)
    new = Record(id='', leftover=leftover, is_listed=not is_precaution)
    subject: tuple[object, ...] = resource.uuid, physical_id, why
    if kind and goal and _can_follow(kind, goal, physical_id):
        subject = kind.path, physical_id
        new = _with_follow_up(
            new, resource, root, kind, goal, follow_up_fields
        )
    new = new._replace(id=record_id or store.new_id(root.id, *subject))
    if new.state == records.CLOSED:
        return
    store.put(new)
    if not quietly or (is_precaution and new.is_listed):
        _announce(resource, root, new)


def _is_of_resources_type(
    resource: Resource, own_kind: Kind | None, kind: Kind, physical_id: str
) -> bool:
    """Return whether the resource's type name describes an object.

    The type name of a server, for example, does not describe its port.
    """
    if own_kind:
        return kind.key == own_kind.key
    return physical_id == resource.resource_id


def _is_precaution(goal: str | None, quietly: bool) -> bool:
    """Return whether a record only watches for something to go wrong.

    Nothing is known to be left, so the record is not listed while an engine
    follows it up.
    """
    return quietly and goal in (records.SEARCH, *records.ABOUT_A_RESOURCE)


def _can_follow(kind: Kind, goal: str, physical_id: str) -> bool:
    """Return whether a follow-up can find an object. A search needs no ID."""
    return goal == records.SEARCH or catalog.can_follow(kind, physical_id)


def _with_follow_up(
    new: Record,
    resource: Resource,
    root: Stack,
    kind: Kind,
    goal: str,
    fields: dict[str, Any],
) -> Record:
    """Return a record with a follow-up, given up if it can use no trust."""
    context, now = resource.context, time.time()
    follow_up = FollowUp(
        goal=goal,
        service=kind.service,
        path=kind.path,
        began=now,
        sight=list(context.roles),
        user=trusts.user_of(context),
        roles=list(context.roles),
        related=sorted(referenced_ids(resource))[:_MOST_RELATED],
        home_id=resource.stack.id,
        due=now + _FIRST_CHECK_SECONDS,
        **fields,
    )
    new = new._replace(follow_up=follow_up, state=records.FOLLOWED)
    if why := trust.refusal(context, root):
        return new.given_up(f'Heat cannot look, because {why}')
    return new


def _announce(resource: Resource, root: Stack, new: Record) -> None:
    """Tell the tenant of a leftover by an event, and send a notification."""
    message = notices.event_text(new.leftover)
    ActionContext(resource).report(message)
    if resource.stack.owner_id:
        # Once a nested stack is deleted, its root does not list its events.
        Event(
            resource.context,
            root,
            action=resource.action,
            status=resource.IN_PROGRESS,
            reason=message,
            physical_resource_id=new.object_id,
            resource_prop_data_id=None,
            resource_properties=None,
            resource_name=resource.name,
            resource_type=resource.type(),
        ).store()
    notices.notify(resource.context, 'leftover', new.as_row())


def as_given(resource: Resource) -> dict[str, Any]:
    """Return the name and metadata keys that a resource gave its object.

    The result has fields of a ``FollowUp``, which uses them to tell whether
    someone has changed the object since. Only a volume has ``metadata_keys``.
    """
    properties = resource._stored_properties_data or {}
    generated_name = Resource.physical_resource_name(resource)
    fields = {'name': properties.get('name') or generated_name}
    if kind_of(resource) == cinder.VOLUME:
        metadata = properties.get('metadata') or {}
        if isinstance(metadata, str):  # Heat takes a map as JSON text too
            metadata = json.loads(metadata)
        tags = properties.get('Tags') or ()  # of an AWS::EC2::Volume
        keys = [*metadata, *(tag['Key'] for tag in tags)]
        fields['metadata_keys'] = keys[:_MOST_RELATED]
    return fields


def referenced_ids(resource: Resource) -> set[str]:
    """Return the UUIDs in a resource's properties and in its physical ID."""
    return ids_in([resource.resource_id, resource._stored_properties_data])


@database.retried
def root_of(stack: Stack) -> Stack:
    """Return the top-level stack above a stack, which may be that stack."""
    if not stack.owner_id:
        return stack
    root_id = stack.root_stack_id()
    return Stack.load(stack.context, root_id, load_template=False)


def unfinished(resource: Resource) -> list[Record]:
    """Return the unclosed leftovers of a resource's top-level stack."""
    root_id = resource.root_stack_id or resource.stack.root_stack_id()
    return [
        leftover
        for leftover in store.of_stack(root_id)
        if leftover.state != records.CLOSED
    ]


def close_attachment(
    resource: Resource, server_id: str, volume_id: str
) -> bool:
    """Close an attachment's leftover for a resource that wants it again.

    Return whether the stack had such a leftover.
    """
    path = nova.ATTACHMENT.under(server_id).path
    for leftover in unfinished(resource):
        follow_up = leftover.follow_up
        is_on_server = follow_up and follow_up.path == path
        if is_on_server and leftover.object_id == volume_id:
            store.put(leftover.closed('The stack has it again'))
            return True
    return False


def kind_of(resource: Resource) -> Kind | None:
    """Return the kind of a resource's own object, if its type knows it."""
    if isinstance(resource, PluginResource):
        return resource.own_kind()
    return None


def removal_command(resource: Resource, physical_id: str) -> str:
    """Return the command that removes a resource's object, or ''."""
    kind = kind_of(resource)
    if kind is None and physical_id and isinstance(resource, StackResource):
        return shell_line('stack', 'delete', physical_id)
    key_owner = resource.data().get(resource_data.KEY_OWNER)
    kind = kind or survey.BY_TYPE.get(resource.type())
    return (
        catalog.removal_command(kind, physical_id, key_owner) if kind else ''
    )
