"""Hands a resource's unanswered creates to follow-ups, and reads the results.

A create request that got no reply may still make an object, a "late copy".
The resource's own actions search for that object by the resource's journal. A
follow-up searches between those actions, and after the resource has gone.
"""

from __future__ import annotations

import time

from heat.engine.resource import Resource

from heat_fixes import action_context, resource_data
from heat_fixes.action_context import ActionContext
from heat_fixes.clients import cloud
from heat_fixes.clients.recovery import creates
from heat_fixes.clients.recovery.journal import Entry, Journal
from heat_fixes.follow_ups import late_copies, record, store, taken_back
from heat_fixes.kinds import catalog, nova
from heat_fixes.kinds.kind import ApiObject, Kind
from heat_fixes.resources import leftovers
from heat_fixes.resources.base import PluginResource

INTERRUPTED = 'The engine died in a call that may have taken effect'


def _record_id(resource: Resource, entry: Entry) -> str:
    """Return the ID of the record whose follow-up searches for an entry."""
    match = sorted(entry.match.items())
    return store.new_id(
        resource.uuid, entry.kind, entry.parent, entry.slot, match
    )


def catch_up(journal: Journal) -> None:
    """Bring a journal up to date with what its follow-ups have found."""
    action = action_context.current()
    for entry in journal.entries:
        if entry.open or entry.unaccounted <= 0:
            continue
        search = store.get(_record_id(journal.resource, entry))
        if search and search.follow_up:
            request = late_copies.Request.of(search)
            seen = sorted({*entry.seen, *request.entry.seen})
            journal.put(entry._replace(seen=seen), save=False)
            action.late_seconds = max(
                action.late_seconds, request.late_seconds
            )


def follow(
    resource: Resource,
    kind: Kind,
    entry: Entry,
    is_orphan: bool,
    is_searched: bool = True,
) -> None:
    """Have a follow-up search for an entry's late copies, if any may come.

    If none can come, the follow-up that an earlier action stored is closed.
    ``is_orphan`` says that no action of the resource will search again.
    ``is_searched`` says that a search for the entry has just succeeded.
    """
    if entry.sent == 1 and entry.id and entry.open:
        return  # one request made one object, as in every healthy create
    record_id = _record_id(resource, entry)
    is_recent = time.time() < entry.at + record.REQUEST_SECONDS
    # A request that the service answered with an error cannot arrive late.
    may_take_effect = is_recent and entry.unaccounted > entry.faults
    if is_searched and not may_take_effect:
        search = store.get(record_id)
        if search and search.state != record.CLOSED:
            store.put(search.closed('Its requests are accounted for'))
        return
    why = creates.may_exist(kind, entry)
    if not entry.is_searchable:
        leftovers.record(
            resource,
            record.POSSIBLY_LEFT,
            '',
            why,
            kind=kind,
            goal=None,
            record_id=record_id,
        )
        return
    request = late_copies.Request(
        entry, action_context.current().late_seconds, _networks(resource, kind)
    )
    leftovers.record(
        resource,
        record.POSSIBLY_LEFT,
        '',
        why,
        kind=kind,
        goal=record.SEARCH,
        record_id=record_id,
        quietly=not is_orphan,
        request=request.stored(),
    )


def _networks(resource: Resource, kind: Kind) -> ApiObject | None:
    """Return the networks on which a server must be, to be the resource's."""
    if kind.key != nova.SERVER.key:
        return None
    if isinstance(resource, PluginResource):
        return resource.requested_networks()
    return nova.UNKNOWN_NETWORKS


def follow_marker(resource: Resource, kind: Kind, entry: Entry) -> None:
    """Have a follow-up remove a marker that could not be removed at once."""
    leftovers.record(
        resource,
        record.LEFT_BEHIND,
        entry.id,
        'It has the marker of its create',
        kind=kind,
        goal=record.UNMARK,
        record_id=store.new_id(record.UNMARK, entry.id),
        quietly=True,
        request={'marker': entry.match[kind.marker], 'given': entry.unmark},
    )


def keep_if_used(resource: Resource, kind: Kind, found: ApiObject) -> bool:
    """Record a lost request's object as a leftover, if someone has used it.

    Return whether the object is in use, and so must not be deleted.
    """
    given_ids = leftovers.referenced_ids(resource)
    with action_context.assuming_nothing():
        use = taken_back.why_keep_copy(
            cloud.of(resource), kind, found, given_ids
        )
    if not use:
        return False
    why = f'{late_copies.PROVEN}. It is kept, because {use}'
    leftovers.record(resource, record.POSSIBLY_LEFT, found['id'], why, kind)
    return True


def record_open_creates(resource: Resource, action: ActionContext) -> None:
    """Record what an action's creates have left open outside any journal.

    These are the requests that lost their reply, the requests that were sent
    again after a reset, and an object that was found after a lost reply.
    """
    for kind, entry in action.unjournaled:
        follow(resource, kind, entry, is_orphan=not entry.id)
    for why in action.duplicates:
        leftovers.record(resource, record.POSSIBLY_LEFT, '', why)
    adopted_kind = action.adopted.get(resource.resource_id)
    if adopted_kind and catalog.can_follow(adopted_kind, resource.resource_id):
        leftovers.record(
            resource,
            record.POSSIBLY_LEFT,
            resource.resource_id,
            'It was found after a lost reply, and its service may undo it',
            kind=adopted_kind,
            goal=record.VERIFY,
            quietly=True,
        )


def record_interrupted(resource: Resource) -> None:
    """Record a create that had no journal, and whose engine died in a call."""
    if resource_data.CREATING in resource.data() and not resource.resource_id:
        leftovers.record(resource, record.POSSIBLY_LEFT, '', INTERRUPTED)


def follow_stored_journal(resource: Resource) -> None:
    """Hand to follow-ups the journal of a resource of Heat's own class.

    Heat's own class deletes such a resource once ``create_recovery`` has been
    switched off, and does not search for what the resource's requests made.
    """
    for entry in Journal(resource, ()).entries:
        if entry.open and not entry.id and resource.resource_id:
            entry = entry._replace(id=resource.resource_id)  # it was answered
        kind = catalog.for_entry(entry.kind, entry.parent)
        if kind and entry.unaccounted > 0:
            follow(resource, kind, entry, is_orphan=True, is_searched=False)
