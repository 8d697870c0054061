"""Searches for the objects that a lost create has made, and judges each.

An object that is proven to come from the request may be given to Heat, or
deleted as a duplicate. Any other match is only reported, since it may belong
to someone else. The proof depends on what the request carried:

A marker
    The object has the marker. No one else's request can have had it.
The name that Heat generated
    The object has that name, and agrees with the request in the other fields
    that it shows. After the create has ended, the object must also have been
    made while the request could still arrive.
Only a natural key, such as a pool member's address and port
    The create is still going on, and the object did not exist before the
    request and was made soon after it.

Without a marker, nothing is proven if more objects match than there are
requests to account for. An object that another Heat resource holds is never
proven. With a marker or a name, nor is one whose ID the template contains.
"""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

import requests
from heat.common.context import RequestContext
from heat.engine.resource import Resource
from heat.engine.stack import Stack
from heat.objects import resource as resource_objects
from keystoneauth1 import exceptions

from heat_fixes import action_context, database, errors
from heat_fixes.clients import cloud
from heat_fixes.clients.recovery.journal import NOT_LISTED, Entry, Journal
from heat_fixes.kinds import markers, nova
from heat_fixes.kinds.kind import (
    ApiObject,
    Cloud,
    IncompleteList,
    Kind,
    to_epoch,
)

# The errors after which a search has shown nothing, not even an absence.
SEARCH_ERRORS = (
    errors.UnreadableReply,
    exceptions.ClientException,
    IncompleteList,
    requests.HTTPError,
)
# How long a request that ended in a timeout or a gateway's error may take to
# make its object. An object with the request's natural key that is made later
# than this is someone else's, even if the create is still going on.
_SLOW_SECONDS = 600
# The names of the fields that a search gives to the service as filters. The
# services may store the other fields in another spelling than the request's.
_FILTER_FIELD = re.compile('name|description|.*_id$|protocol_port')


class Found(NamedTuple):
    """The result of a search."""

    # The objects that the requests have made, the resource's own included.
    proven: list[ApiObject]
    # The other matches, which may be someone else's.
    doubtful: list[ApiObject]


class Sender(NamedTuple):
    """What a search needs to know about the resource that sent a request.

    A follow-up builds this from stored data, since the resource may have gone.
    """

    # The context in which to ask Heat's database which resources hold an ID.
    context: RequestContext
    # Returns whether the template of the resource's stack contains an ID.
    is_named: Callable[[str], bool]
    # Returns a server's requested networks, in the form that nova.is_on takes.
    networks: Callable[[], ApiObject | None]
    # For how long after its loss the request could still take effect.
    late_seconds: float
    # The IDs of the objects that the resource has.
    in_use: Collection[str] = ()
    # The database IDs of the resource and of the resource that it replaces.
    row_ids: Collection[int] = ()


def allow_for_slow_service(loss: errors.OutcomeUnknown) -> None:
    """Give a lost request longer to take effect, if it may still be running.

    That is the case after a timeout or a gateway's error, which raise
    OutcomeUnknown itself and none of its subclasses.
    """
    if type(loss) is errors.OutcomeUnknown:
        action_context.current().late_seconds = _SLOW_SECONDS


def candidates(api: Cloud, kind: Kind, entry: Entry) -> list[ApiObject]:
    """Return all objects with an entry's marker, name or natural key.

    They may be anyone's. Raise one of SEARCH_ERRORS if the search fails.
    """
    match = entry.match
    if _has_only_its_name(kind, entry):
        match = {'name': match['name']}
    if kind.search:
        fields = {**entry.match, 'parent': entry.parent}
        listed = kind.search(api, kind, fields)
    else:
        filters = {
            key: value
            for key, value in match.items()
            if value and _FILTER_FIELD.match(key)
        }
        listed = api.list(kind, **filters)
    return [found for found in listed if markers.matches(found, match)]


def search_journal(journal: Journal, entry: Entry, creating: bool) -> Found:
    """Run ``search`` for an entry, during an action of its resource."""
    resource = journal.resource
    sender = Sender(
        context=resource.context,
        is_named=functools.partial(is_named, resource),
        networks=resource.requested_networks,
        late_seconds=action_context.current().late_seconds,
        in_use=resource.objects_in_use(),
        # A key pair's ID is its name. Heat deletes the old key pair to free
        # that name for its replacement, but the old row still holds the ID.
        row_ids=(resource.id, resource.replaces),
    )
    api = cloud.of(resource)
    return search(api, journal.kind_of(entry), entry, sender, creating)


def search(
    api: Cloud,
    kind: Kind,
    entry: Entry,
    sender: Sender,
    creating: bool = False,
) -> Found:
    """Search for the objects of an entry's requests, and judge each.

    ``creating`` says that the create which sent the requests is still going
    on. The duplicates in ``entry.seen`` are left out of the result. Raise one
    of SEARCH_ERRORS if the search fails.
    """
    if entry.before == NOT_LISTED:
        return Found(proven=[], doubtful=[])
    matching = [
        found
        for found in candidates(api, kind, entry)
        if found['id'] not in (entry.before or ())
    ]
    own_ids = {entry.id, *sender.in_use}
    known_ids = {*own_ids, *entry.seen}
    own = [found for found in matching if found['id'] in own_ids]
    unknown = [found for found in matching if found['id'] not in known_ids]
    unheld = [
        found
        for found in unknown
        if not is_held(sender.context, found['id'], sender.row_ids)
    ]

    by_natural_key = entry.before is not None
    by_name = _has_only_its_name(kind, entry)
    if by_natural_key:
        # Another resource that holds an object with this key has made that
        # object itself, so the object is not even doubtful.
        unknown = unheld
        proven = [
            found for found in unheld if creating and _is_new(entry, found)
        ]
    else:
        proven = [
            found for found in unheld if not sender.is_named(found['id'])
        ]
    if by_name:
        # The creation time of the resource's own object is by the service's
        # clock, so it is used if it is earlier than the time by ours.
        latest = min([entry.at, *map(made_at, own)]) + sender.late_seconds
        proven = [
            found
            for found in proven
            if (creating or _was_made_in_time(entry, found, latest))
            and _agrees_with_request(api, kind, entry, sender, found)
        ]
    if (by_natural_key or by_name) and len(proven) > entry.unaccounted:
        proven = []  # at least one is someone else's, and it could be any
    return Found(
        proven=[*own, *proven],
        doubtful=[found for found in unknown if found not in proven],
    )


def _has_only_its_name(kind: Kind, entry: Entry) -> bool:
    """Return whether a request had Heat's generated name, and no marker."""
    return entry.before is None and kind.marker not in entry.match


def _was_made_in_time(entry: Entry, found: ApiObject, latest: float) -> bool:
    """Return whether an object with the generated name is early enough.

    A server group shows no time. It counts if it has no members, and its
    create was cut off, as by an engine's death, before Heat had any object.
    """
    if made_at(found) <= latest:
        return True
    was_cut_off = entry.open and not entry.id
    return was_cut_off and found.get('members') == []


def _agrees_with_request(
    api: Cloud, kind: Kind, entry: Entry, sender: Sender, found: ApiObject
) -> bool:
    """Return whether an object shows what the entry's request asked for."""
    if not markers.agrees(found, entry.match):
        return False
    if kind.key == nova.SERVER.key:
        return nova.is_on(api, found, sender.networks())
    return True


def _is_new(entry: Entry, found: ApiObject) -> bool:
    """Return whether an object with the natural key is timely and unused."""
    is_in_time = made_at(found) <= entry.at + _SLOW_SECONDS
    return is_in_time and not found.get('members')


def made_at(found: ApiObject) -> float:
    """Return when an object was made, in seconds since the epoch.

    Return the present time for an object that shows no creation time.
    """
    timestamp = found.get('created_at') or found.get('created')
    return to_epoch(timestamp) if timestamp else time.time()


@database.retried
def is_held(
    context: RequestContext, object_id: str, but_for: Collection[int] = ()
) -> bool:
    """Return whether a resource of any stack has this physical ID.

    Deleted resources do not count, nor do those whose database IDs are in
    ``but_for``.
    """
    rows = resource_objects.Resource.get_all_by_physical_resource_id(
        context, object_id
    )
    return any(
        row.id not in but_for
        and (row.action, row.status) != ('DELETE', 'COMPLETE')
        for row in rows
    )


@database.retried
def is_named(resource: Resource, object_id: str) -> bool:
    """Return whether a resource's stack or top-level stack mentions an ID.

    A user who gives an ID, as in an ``external_id``, is using that object.
    """
    stacks = [resource.stack]
    if resource.stack.owner_id:
        root_id = resource.stack.root_stack_id()
        stacks.append(Stack.load(resource.context, root_id))
    return any(object_id in template_text(stack) for stack in stacks)


def template_text(stack: Stack) -> str:
    """Return a stack's template, parameters and files as text to search."""
    return str([stack.t.t, stack.env.params, dict(stack.t.files or {})])
