"""Finds the object of a create that ended without an ID and without a journal.

Heat 18 to 27 store an object's ID only once its service has replied, so they
forget the object if the engine dies, or the reply is lost, before then. When
a resource that stock Heat left in that state is deleted under the plugin, the
delete searches for the object by name.
"""

from __future__ import annotations

import datetime
import math
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sql
from heat.engine.resource import Resource

from heat_fixes import action_context, compat, database, rescues
from heat_fixes.clients import cloud
from heat_fixes.clients.auth import trusts
from heat_fixes.clients.recovery import proof
from heat_fixes.clients.recovery.journal import Entry
from heat_fixes.follow_ups import late_copies, record
from heat_fixes.kinds import cinder, markers, neutron, nova
from heat_fixes.kinds.kind import ApiObject, Kind, is_deleted
from heat_fixes.resources import leftovers
from heat_fixes.resources.recovery import unanswered
from heat_fixes.text import sanitize

if TYPE_CHECKING:
    from heat_fixes.resources.recovery.journaled import JournaledResource

# An object that was made later than this after a create began is not reported
# as possibly that create's.
_WINDOW_SECONDS = 600
# By how much the service's clock may be behind Heat's.
_SKEW_SECONDS = 10
# For how long the search is retried. The limit is short because stock Heat
# deletes such a resource without calling any service.
_RETRY_SECONDS = 15

_Event = compat.database('models').Event


class _Create(NamedTuple):
    """When a resource's last create began and failed, since the epoch."""

    began: float
    failed: float  # infinite if no event shows the failure


def take_object(resource: JournaledResource) -> None:
    """Give a resource the ID of the object that is proved to be its own.

    Heat's delete handler then deletes the object. An object that is not
    proved, or that someone has put to use, is recorded as a leftover instead.
    So is a search that fails.
    """
    kind = resource.creates[0]
    if not (kind.marker or 'name' in kind.natural_key):
        return  # objects of this kind have no name to be found by
    try:
        with action_context.briefly_retrying(_RETRY_SECONDS):
            proven, doubtful = _search(resource, kind)
            for found in proven:
                if not unanswered.keep_if_used(resource, kind, found):
                    resource.resource_id_set(found['id'])
                    details = f'a lost request has made {found["id"]}'
                    rescues.record(rescues.LOST_REPLY, details)
    except (*proof.SEARCH_ERRORS, ValueError) as error:
        why = (
            'Its create ended without an ID, and the search for what that '
            f'may have made has failed: {sanitize(error)}'
        )
        leftovers.record(resource, record.POSSIBLY_LEFT, '', why)
        return
    for found in doubtful:
        why = late_copies.DOUBTFUL
        leftovers.record(resource, record.POSSIBLY_LEFT, found['id'], why)


def _search(resource: JournaledResource, kind: Kind) -> proof.Found:
    """Return the objects that are the resource's, and those that may be.

    Only the name that Heat generated can prove an object to be the resource's.
    """
    properties = resource._stored_properties_data or {}
    generated_name = Resource.physical_resource_name(resource)
    match = {'name': properties.get('name') or generated_name}
    if kind is neutron.FLOATING_IP:  # which has no name
        match = {}
    elif kind is cinder.VOLUME and properties.get('backup_id'):
        match = {'name': f'restore_backup_{properties["backup_id"]}'}
    elif kind is nova.KEY_PAIR:
        match['user_id'] = trusts.user_of(resource.context)
    entry = Entry(kind.name, parent='', slot='', match=match, before=[])
    candidates = [
        found
        for found in proof.candidates(cloud.of(resource), kind, entry)
        if not is_deleted(found)
        and not proof.is_held(resource.context, found['id'])
    ]
    create = _last_create(resource) if candidates else None
    if match.get('name') != generated_name:
        timely = [found for found in candidates if _is_timely(found, create)]
        return proof.Found([], timely)
    if len(candidates) == 1 and _is_proven(resource, candidates[0], create):
        return proof.Found(candidates, [])
    return proof.Found([], candidates)


@database.retried
def _last_create(resource: Resource) -> _Create | None:
    """Return the last create's times, or None if its events were pruned."""
    query = (
        sql.select(_Event.resource_status, _Event.created_at)
        .where(_Event.stack_id == resource.stack.id)
        .where(_Event.resource_name == resource.name)
        .where(_Event.resource_action == resource.CREATE)
        .order_by(_Event.id.desc())
    )
    failed = math.inf
    for status, created_at in database.rows(query):
        at = created_at.replace(tzinfo=datetime.timezone.utc).timestamp()
        if status == resource.IN_PROGRESS:
            return _Create(began=at, failed=failed)
        failed = int(at)  # the services show only whole seconds
    return None


def _is_timely(found: ApiObject, create: _Create | None) -> bool:
    """Return whether an object was made while the request could arrive."""
    if create is None:
        return False
    latest = min(
        create.began + _WINDOW_SECONDS,
        create.failed + action_context.LATE_SECONDS,
    )
    return create.began - _SKEW_SECONDS <= proof.made_at(found) <= latest


def _is_proven(
    resource: JournaledResource, found: ApiObject, create: _Create | None
) -> bool:
    """Return whether the only object with the generated name is the create's.

    The caller must have made the object, as the resource's properties
    describe it, and before the create failed. An object that was made after
    the failure may be the user's own second try.
    """
    if create is None or proof.is_named(resource, found['id']):
        return False
    latest = min(create.began + action_context.LATE_SECONDS, create.failed)
    if proof.made_at(found) >= latest:
        return False
    expected = {'user_id': trusts.user_of(resource.context)}
    if not markers.agrees(found, expected | resource.requested_fields()):
        return False
    if resource.creates[0] is not nova.SERVER:
        return True
    return nova.is_on(cloud.of(resource), found, resource.requested_networks())
