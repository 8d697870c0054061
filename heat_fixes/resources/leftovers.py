"""Records what a resource may leave in the cloud, and how to follow it up."""

from __future__ import annotations

import json
import time
from typing import Any

from heat.engine import event, stack
from heat.engine import resource as resources
from heat.engine.resource import Resource
from heat.engine.resources.stack_resource import StackResource

from heat_fixes import database, resource_data
from heat_fixes.action_context import ActionContext
from heat_fixes.clients.auth import trusts
from heat_fixes.follow_ups import notices, store, trust
from heat_fixes.follow_ups import record as records
from heat_fixes.follow_ups.record import Record
from heat_fixes.kinds import catalog, cinder, nova, survey
from heat_fixes.kinds.kind import Kind, ids_in
from heat_fixes.resources.base import PluginResource
from heat_fixes.text import shell_line

# A follow-up's row holds 65,535 bytes.
_MOST_RELATED = 200


def record(
    resource: Any,
    cause: str,
    physical_id: str | None,
    why: str,
    kind: Kind | None = None,
    goal: str | None = records.WATCH,
    record_id: str = '',
    quietly: bool = False,
    **plan: Any,
) -> None:
    """Store a leftover, and tell of it unless ``quietly``.

    ``kind`` is the object's, if that may not be the resource's own. It is
    followed up for ``goal``, with the fields of a FollowUp in ``plan``.
    """
    root, physical_id = root_of(resource.stack), physical_id or ''
    own_kind = kind_of(resource)
    kind = kind or own_kind
    type_name, command = resource.type(), removal(resource, physical_id)
    is_own = physical_id == resource.resource_id and not own_kind
    if kind and not is_own and kind.key != (own_kind and own_kind.key):
        type_name = ' '.join(kind.words)
        command = catalog.removal(kind, physical_id)
    leftover = records.Leftover(
        type_name,
        physical_id,
        root.tenant_id,
        root.name,
        root.id,
        resource.name,
        records.timestamp(),
        cause,
        f'{why.rstrip(".")}.',
        command,
    )
    subject: tuple[object, ...] = resource.uuid, physical_id, why
    can_follow = (
        kind
        and goal
        and (goal == records.SEARCH or catalog.can_follow(kind, physical_id))
    )
    # Nothing is known to be left while these find nothing.
    is_precaution = quietly and goal in (
        records.SEARCH,
        *records.ABOUT_A_RESOURCE,
    )
    new = Record('', leftover, is_listed=not is_precaution)
    if kind and goal and can_follow:
        subject = kind.path, physical_id
        new = _followed(new, resource, root, kind, goal, plan)
    new = new._replace(id=record_id or store.new_id(root.id, *subject))
    if new.state == records.CLOSED:
        return
    store.put(new)
    if not quietly or (is_precaution and new.is_listed):
        _announce(resource, root, new)


def _followed(
    new: Record,
    resource: Any,
    root: Any,
    kind: Kind,
    goal: str,
    plan: dict[str, Any],
) -> Record:
    context, now = resource.context, time.time()
    follow_up = records.FollowUp(
        goal,
        kind.service,
        kind.path,
        began=now,
        sight=list(context.roles),
        user=trusts.user_of(context),
        roles=list(context.roles),
        related=sorted(referenced_ids(resource))[:_MOST_RELATED],
        home_id=resource.stack.id,
        due=now + 5,  # by when the resource has let go of its object
        **plan,
    )
    new = new._replace(follow_up=follow_up, state=records.FOLLOWED)
    if why := trust.refusal(context, root):
        return new.given_up(f'Heat cannot look, because {why}')
    return new


def as_given(resource: Any) -> dict[str, Any]:
    """The fields of a FollowUp that say what a resource's object was given."""
    given = resource._stored_properties_data or {}
    generated = resources.Resource.physical_resource_name(resource)
    fields = {'name': given.get('name') or generated}
    if kind_of(resource) == cinder.VOLUME:
        # Heat takes metadata as JSON text too, and Tags for AWS::EC2::Volume.
        metadata = given.get('metadata') or {}
        keys = [
            *(json.loads(metadata) if isinstance(metadata, str) else metadata)
        ]
        keys += (each['Key'] for each in given.get('Tags') or ())
        fields['metadata_keys'] = keys[:_MOST_RELATED]
    return fields


def referenced_ids(resource: Any) -> set[str]:
    """The IDs in a resource's properties, and that of its own object."""
    return ids_in([resource.resource_id, resource._stored_properties_data])


def _announce(resource: Any, root: Any, new: Record) -> None:
    message = notices.event_text(new.leftover)
    ActionContext(resource).report(message)
    if resource.stack.owner_id:
        # Once a nested stack is deleted, its root no longer lists its events.
        about = new.object_id, None, None, resource.name, resource.type()
        state = resource.action, resource.IN_PROGRESS
        event.Event(resource.context, root, *state, message, *about).store()
    notices.notify(resource.context, 'leftover', new.as_row())


@database.retried
def root_of(home: stack.Stack) -> stack.Stack:
    if not home.owner_id:
        return home
    root_id = home.root_stack_id()
    return stack.Stack.load(home.context, root_id, load_template=False)


def unfinished(resource: Any) -> list[Record]:
    """The leftovers of a resource's top-level stack that have not closed."""
    root_id = resource.root_stack_id or resource.stack.root_stack_id()
    return [x for x in store.of_stack(root_id) if x.state != records.CLOSED]


def close_attachment(resource: Any, server_id: str, volume_id: str) -> bool:
    """Close an attachment's leftover for a resource that wants it again.

    Return whether the stack had one.
    """
    path = nova.ATTACHMENT.under(server_id).path
    for each in unfinished(resource):
        plan = each.follow_up
        if plan and (plan.path, each.object_id) == (path, volume_id):
            store.put(each.closed('The stack has it again'))
            return True
    return False


def kind_of(resource: Resource) -> Kind | None:
    """Return the kind of a resource's own object, if its type knows it."""
    if isinstance(resource, PluginResource):
        return resource.own_kind()
    return None


def removal(resource: Any, physical_id: str) -> str:
    """The command that removes a resource's object, if one is known."""
    kind = kind_of(resource)
    if kind is None and physical_id and isinstance(resource, StackResource):
        return shell_line('stack', 'delete', physical_id)
    owner = resource.data().get(resource_data.KEY_OWNER)
    kind = kind or survey.BY_TYPE.get(resource.type())
    return catalog.removal(kind, physical_id, owner) if kind else ''
