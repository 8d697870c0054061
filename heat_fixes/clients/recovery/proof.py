"""Searches for what a lost request has made, and judges what it finds.

An object that is proved to be the request's may be taken, or deleted as a
twin. Anything less is only reported, since it may be somebody's own.
"""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import requests
from heat.engine import stack as stacks
from heat.objects import resource as resources
from keystoneauth1 import exceptions

from heat_fixes import action_context, database, errors
from heat_fixes.clients import cloud
from heat_fixes.clients.recovery import journal
from heat_fixes.kinds import markers, nova
from heat_fixes.kinds.kind import (
    ApiObject,
    Cloud,
    IncompleteList,
    Kind,
    to_epoch,
)

SEARCH_ERRORS = (
    errors.UnreadableReply,
    exceptions.ClientException,
    IncompleteList,
    requests.HTTPError,
)
# How long a request that a gateway or we gave up on may take to show. Even in
# a create, an object with its natural key that is later is someone else's.
_SLOW_SECONDS = 600


class Found(NamedTuple):
    proven: list[ApiObject]
    doubtful: list[ApiObject]


class Maker(NamedTuple):
    """What is known of the resource that sent a request."""

    context: Any  # in which to ask which resources hold an object
    is_named: Callable[[str], bool]  # whether its stack's template has an ID
    networks: Callable[[], ApiObject | None]  # for a server; see nova.is_on
    late_seconds: float  # for how long the request could still arrive
    in_use: Collection[str] = ()  # the objects that it has
    row_ids: Collection[int] = ()  # its own, and of what it replaces


def allow_for(lost: errors.OutcomeUnknown) -> None:
    """After a timeout or a gateway's error, the service may be at work."""
    if type(lost) is errors.OutcomeUnknown:
        action_context.current().late_seconds = _SLOW_SECONDS


def candidates(
    api: Cloud, kind: Kind, entry: journal.Entry
) -> list[ApiObject]:
    """The objects that have an entry's marker, name or key, whoever's."""
    match = entry.match
    if _rests_on_its_name(kind, entry):
        match = {'name': match['name']}
    if kind.search:
        asked = {**entry.match, 'parent': entry.parent}
        found = kind.search(api, kind, asked)
    else:
        # The services may store the other fields in another spelling.
        filters = {
            key: value
            for key, value in match.items()
            if value and re.match('name|description|.*_id$|protocol_port', key)
        }
        found = api.list(kind, **filters)
    return [each for each in found if markers.matches(each, match)]


def search_journal(
    book: journal.Journal, entry: journal.Entry, creating: bool
) -> Found:
    """``search`` for an entry of a resource that is at work."""
    owner = book.resource
    maker = Maker(
        owner.context,
        functools.partial(is_named, owner),
        owner.requested_networks,
        action_context.current().late_seconds,
        owner.objects_in_use(),
        # A key pair's ID is its name, which Heat frees for its replacement.
        (owner.id, owner.replaces),
    )
    return search(cloud.of(owner), book.kind_of(entry), entry, maker, creating)


def search(
    api: Cloud,
    kind: Kind,
    entry: journal.Entry,
    maker: Maker,
    creating: bool = False,
) -> Found:
    """``creating`` says that the create which sent the request goes on."""
    if entry.before == ['*']:  # what was there before could not be listed
        return Found([], [])
    has_key = entry.before is not None
    found = [
        each
        for each in candidates(api, kind, entry)
        if each['id'] not in (entry.before or ())
    ]
    known = {entry.id, *maker.in_use}
    ours = [each for each in found if each['id'] in known]
    others = [e for e in found if e['id'] not in {*known, *entry.seen}]
    free = [
        each
        for each in others
        if not is_held(maker.context, each['id'], maker.row_ids)
    ]
    if has_key:  # a resource that holds such an object has made it
        others = free
        proven = [e for e in free if creating and _is_new(entry, e)]
    else:
        proven = [e for e in free if not maker.is_named(e['id'])]
    by_name = _rests_on_its_name(kind, entry)
    if by_name:
        # Where it can be, that time is taken by the service's own clock.
        ends = min([entry.at, *map(made_at, ours)]) + maker.late_seconds
        proven = [
            each
            for each in proven
            if (creating or made_at(each) <= ends or _is_unused(entry, each))
            and markers.agrees(each, entry.match)
            and (
                kind.key != nova.SERVER.key
                or nova.is_on(api, each, maker.networks())
            )
        ]
    if (has_key or by_name) and len(proven) > entry.unaccounted:
        proven = []  # one of them is someone else's, and any may be
    return Found([*ours, *proven], [e for e in others if e not in proven])


def _rests_on_its_name(kind: Kind, entry: journal.Entry) -> bool:
    """Whether the request had only Heat's generated name, and no marker."""
    return entry.before is None and kind.marker not in entry.match


def made_at(shown: ApiObject) -> float:
    """Now, for an object that does not say."""
    when = shown.get('created_at') or shown.get('created')
    return to_epoch(when) if when else time.time()


def _is_unused(entry: journal.Entry, shown: ApiObject) -> bool:
    """A server group shows no time. It counts if empty, after a death."""
    return entry.open and not entry.id and shown.get('members') == []


def _is_new(entry: journal.Entry, shown: ApiObject) -> bool:
    in_time = made_at(shown) <= entry.at + _SLOW_SECONDS
    return in_time and not shown.get('members')


@database.retried
def is_held(
    context: Any, object_id: str, but_for: Collection[int] = ()
) -> bool:
    """Whether a resource of any stack has an object, ``but_for`` some rows."""
    rows = resources.Resource.get_all_by_physical_resource_id(
        context, object_id
    )
    return any(
        row.id not in but_for
        and (row.action, row.status) != ('DELETE', 'COMPLETE')
        for row in rows
    )


@database.retried
def is_named(owner: Any, object_id: str) -> bool:
    """Whether a resource's stack names an ID, as in an ``external_id``."""
    homes = [owner.stack]
    if owner.stack.owner_id:
        root_id = owner.stack.root_stack_id()
        homes.append(stacks.Stack.load(owner.context, root_id))
    return any(object_id in template_text(home) for home in homes)


def template_text(home: Any) -> str:
    return str([home.t.t, home.env.params, dict(home.t.files or {})])
