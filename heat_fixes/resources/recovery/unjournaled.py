"""Finds the object of a create that ended without an ID and without a journal.

Heat 18 to 27 store an object's ID only once its service has replied, so they
forget the object if the engine dies, or the reply is lost, before then. Such
a stack is deleted after the plugin has been installed.
"""

from __future__ import annotations

import datetime
from typing import Any, NamedTuple

import sqlalchemy as sql
from heat.engine import resource as resources

from heat_fixes import action_context, compat, database
from heat_fixes.clients import cloud
from heat_fixes.clients.auth import trusts
from heat_fixes.clients.recovery import journal, proof
from heat_fixes.follow_ups import late_copies, record
from heat_fixes.kinds import cinder, markers, neutron, nova
from heat_fixes.kinds.kind import ApiObject, Kind, is_deleted
from heat_fixes.resources import leftovers
from heat_fixes.resources.recovery import unanswered
from heat_fixes.text import sanitize

# How long after a create has begun its object may be taken to be made.
_WINDOW_SECONDS = 600
_SKEW_SECONDS = 10  # between Heat's clock and the service's
_RETRY_SECONDS = 15  # stock Heat's delete needs no service at all
_Event = compat.database('models').Event


class _Create(NamedTuple):
    """When a resource's last create began and failed, by its events."""

    began: float
    failed: float


@database.retried
def _last_create(resource: Any) -> _Create | None:
    query = (
        sql.select(_Event.resource_status, _Event.created_at)
        .where(_Event.stack_id == resource.stack.id)
        .where(_Event.resource_name == resource.name)
        .where(_Event.resource_action == resource.CREATE)
        .order_by(_Event.id.desc())
    )
    failed = float('inf')
    for status, created_at in database.rows(query):
        at = created_at.replace(tzinfo=datetime.timezone.utc).timestamp()
        if status == resource.IN_PROGRESS:
            return _Create(at, failed)
        failed = int(at)  # as the services show whole seconds
    return None


def take_object(resource: Any) -> None:
    """Give a resource the object that is proved its own, for Heat's delete.

    What may be its own, or has been put to use, is recorded instead.
    """
    kind = resource.creates[0]
    if not (kind.marker or 'name' in kind.natural_key):
        return  # it has no name to be found by
    try:
        with action_context.briefly_retrying(_RETRY_SECONDS):
            proven, doubtful = _search(resource, kind)
            for shown in proven:
                if not unanswered.keep_if_used(resource, kind, shown):
                    resource.resource_id_set(shown['id'])
    except (*proof.SEARCH_ERRORS, ValueError) as error:
        why = (
            'Its create ended without an ID, and the search for what that '
            f'may have made has failed: {sanitize(error)}'
        )
        leftovers.record(resource, record.POSSIBLY_LEFT, '', why)
        return
    for shown in doubtful:
        why = late_copies.DOUBTFUL
        leftovers.record(resource, record.POSSIBLY_LEFT, shown['id'], why)


def _search(resource: Any, kind: Kind) -> proof.Found:
    """Only Heat's generated name proves an object to be the resource's."""
    given = resource._stored_properties_data or {}
    generated = resources.Resource.physical_resource_name(resource)
    match = {'name': given.get('name') or generated}
    if kind is neutron.FLOATING_IP:
        match = {}
    elif kind is cinder.VOLUME and given.get('backup_id'):
        match = {'name': f'restore_backup_{given["backup_id"]}'}
    elif kind is nova.KEY_PAIR:
        match['user_id'] = trusts.user_of(resource.context)
    entry = journal.Entry(kind.name, '', '', match, before=[])
    found = [
        each
        for each in proof.candidates(cloud.of(resource), kind, entry)
        if not is_deleted(each)
        and not proof.is_held(resource.context, each['id'])
    ]
    create = _last_create(resource) if found else None
    if match.get('name') != generated:
        return proof.Found([], [x for x in found if _is_timely(x, create)])
    is_proven = len(found) == 1 and _is_ours(resource, found[0], create)
    return proof.Found(found, []) if is_proven else proof.Found([], found)


def _is_timely(shown: ApiObject, create: _Create | None) -> bool:
    """Whether an object was made while the create's request could land."""
    if create is None:  # its events have been pruned
        return False
    ends = min(
        create.began + _WINDOW_SECONDS,
        create.failed + action_context.LATE_SECONDS,
    )
    return create.began - _SKEW_SECONDS <= proof.made_at(shown) <= ends


def _is_ours(resource: Any, shown: ApiObject, create: _Create | None) -> bool:
    """What is made after the failure may be the user's own second try."""
    if create is None or proof.is_named(resource, shown['id']):
        return False
    ends = min(create.began + action_context.LATE_SECONDS, create.failed)
    if not proof.made_at(shown) < ends:
        return False
    asked = {'user_id': trusts.user_of(resource.context)}
    if not markers.agrees(shown, asked | resource.requested_fields()):
        return False
    is_server = resource.creates[0] is nova.SERVER
    api = cloud.of(resource)
    return not is_server or nova.is_on(
        api, shown, resource.requested_networks()
    )
