"""Hands a resource's unanswered creates to their follow-ups, and back.

The resource's own actions go on searching by its journal. A follow-up searches
between them, and after the resource has gone.
"""

from __future__ import annotations

import time
from typing import Any

from heat.engine.resource import Resource

from heat_fixes import action_context, resource_data
from heat_fixes.action_context import ActionContext
from heat_fixes.clients import cloud
from heat_fixes.clients.recovery import creates, journal
from heat_fixes.clients.recovery.journal import Journal
from heat_fixes.follow_ups import late_copies, record, store, taken_back
from heat_fixes.kinds import catalog, nova
from heat_fixes.kinds.kind import ApiObject, Kind
from heat_fixes.resources import leftovers
from heat_fixes.resources.base import PluginResource

INTERRUPTED = 'The engine died in a call that may have taken effect'


def _record_id(resource: Any, entry: journal.Entry) -> str:
    return store.new_id(resource.uuid, *entry[:3], sorted(entry.match.items()))


def catch_up(book: journal.Journal) -> None:
    """Bring a journal up to date with what its follow-ups have found."""
    scope = action_context.current()
    for entry in book.entries:
        if entry.open or entry.unaccounted <= 0:
            continue
        search = store.get(_record_id(book.resource, entry))
        if search and search.follow_up:
            request = late_copies.Request.of(search)
            seen = sorted({*entry.seen, *request.entry.seen})
            book.put(entry._replace(seen=seen), save=False)
            scope.late_seconds = max(scope.late_seconds, request.late_seconds)


def follow(
    resource: Any,
    kind: Kind,
    entry: journal.Entry,
    is_orphan: bool,
    is_searched: bool = True,
) -> None:
    """Have an entry's requests searched for, while any may still land.

    ``is_orphan`` says that no action of the resource will search again.
    ``is_searched`` says that a search for them has just succeeded.
    """
    if entry.sent == 1 and entry.id and entry.open:
        return  # as in every healthy create
    record_id = _record_id(resource, entry)
    may_land = time.time() < entry.at + record.REQUEST_SECONDS
    if is_searched and not (entry.unaccounted > entry.faults and may_land):
        if (search := store.get(record_id)) and search.state != record.CLOSED:
            store.put(search.closed('Its requests are accounted for'))
        return
    why = creates.may_exist(kind, entry)
    if not entry.is_searchable:
        leftovers.record(
            resource, record.POSSIBLY_LEFT, '', why, kind, None, record_id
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
        kind,
        record.SEARCH,
        record_id,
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


def follow_marker(resource: Any, kind: Kind, entry: journal.Entry) -> None:
    """Have a marker taken off later, since its service would not do so now."""
    leftovers.record(
        resource,
        record.LEFT_BEHIND,
        entry.id,
        'It has the marker of its create',
        kind,
        record.UNMARK,
        store.new_id(record.UNMARK, entry.id),
        quietly=True,
        request={'marker': entry.match[kind.marker], 'given': entry.unmark},
    )


def keep_if_used(resource: Any, kind: Kind, shown: ApiObject) -> bool:
    """Record a lost request's object instead, if someone has put it to use."""
    given = leftovers.referenced_ids(resource)
    with action_context.assuming_nothing():
        why = taken_back.copy_used(cloud.of(resource), kind, shown, given)
    if why:
        why = f'{late_copies.PROVEN}. It is kept, because {why}'
        leftovers.record(
            resource, record.POSSIBLY_LEFT, shown['id'], why, kind
        )
    return bool(why)


def follow_unjournaled(resource: Any, scope: ActionContext) -> None:
    """Record what a resource's create has left open outside its journal."""
    for kind, entry in scope.unjournaled:
        follow(resource, kind, entry, is_orphan=not entry.id)
    for why in scope.duplicates:
        leftovers.record(resource, record.POSSIBLY_LEFT, '', why)
    adopted = scope.adopted.get(resource.resource_id)
    if adopted and catalog.can_follow(adopted, resource.resource_id):
        leftovers.record(
            resource,
            record.POSSIBLY_LEFT,
            resource.resource_id,
            'It was found after a lost reply, and its service may undo it',
            adopted,
            record.VERIFY,
            quietly=True,
        )


def record_interrupted(resource: Resource) -> None:
    """Record a create that had no journal, and whose engine died in a call."""
    if resource_data.CREATING in resource.data() and not resource.resource_id:
        leftovers.record(resource, record.POSSIBLY_LEFT, '', INTERRUPTED)


def follow_stored_journal(resource: Resource) -> None:
    """Hand to follow-ups the journal of a type that is no longer replaced.

    Heat's own type deletes such a resource once ``create_recovery`` has been
    switched off, and does not search for what its requests have made.
    """
    for entry in Journal(resource, ()).entries:
        if entry.open and not entry.id and resource.resource_id:
            entry = entry._replace(id=resource.resource_id)  # it was answered
        kind = catalog.for_entry(entry.kind, entry.parent)
        if kind and entry.unaccounted > 0:
            follow(resource, kind, entry, is_orphan=True, is_searched=False)
