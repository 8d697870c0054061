"""Searches for what a journaled request has made, and judges what it finds.

An object that is proved to be the request's may be taken, or deleted as a
twin. Anything less is only reported, since it may be somebody's own.
"""

from __future__ import annotations

import re
import time
from typing import Any, NamedTuple

from heat.engine import stack as stacks
from heat.objects import resource as resources
from oslo_utils import timeutils

from heat_fixes.clients import cloud, database, journal
from heat_fixes.kinds import markers
from heat_fixes.kinds.kind import Shown

# How long a request that got no answer is taken to be able to arrive.
LATE_SECONDS = 60
# Even in a create, an object with its natural key that is made later than this
# is someone else's.
_NATURAL_KEY_SECONDS = 600


class Found(NamedTuple):
    proven: list[Shown]
    doubtful: list[Shown]


def candidates(book: journal.Journal, entry: journal.Entry) -> list[Shown]:
    """The objects that have an entry's marker, name or key, whoever's."""
    kind, api = book.kind_of(entry), cloud.of(book.resource)
    match = entry.match
    if _rests_on_its_name(book, entry):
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


def search(
    book: journal.Journal, entry: journal.Entry, creating: bool
) -> Found:
    """``creating`` says that the create which sent the request goes on."""
    if entry.before == ['*']:  # what was there before could not be listed
        return Found([], [])
    owner, has_key = book.resource, entry.before is not None
    found = [
        each
        for each in candidates(book, entry)
        if each['id'] not in (entry.before or ())
    ]
    known = {entry.id, *owner.objects_in_use()}
    ours = [each for each in found if each['id'] in known]
    others = [e for e in found if e['id'] not in {*known, *entry.seen}]
    free = [each for each in others if not _is_held(owner, each['id'])]
    if has_key:  # a resource that holds such an object has made it
        others = free
        proven = [e for e in free if creating and _is_new(entry, e)]
    else:
        proven = [e for e in free if not _is_in_template(owner, e['id'])]
    by_name = _rests_on_its_name(book, entry)
    if by_name:
        # Where it can be, that time is taken by the service's own clock.
        ends = min([entry.at, *map(_made_at, ours)]) + LATE_SECONDS
        proven = [
            each
            for each in proven
            if (creating or _made_at(each) <= ends or _is_spare(entry, each))
            and markers.agrees(each, entry.match)
            and owner.resembles(each)
        ]
    if (has_key or by_name) and len(proven) > entry.unaccounted:
        proven = []  # one of them is someone else's, and any may be
    return Found([*ours, *proven], [e for e in others if e not in proven])


def _rests_on_its_name(book: journal.Journal, entry: journal.Entry) -> bool:
    """Whether the request had only Heat's generated name, and no marker."""
    marker = book.kind_of(entry).marker
    return entry.before is None and marker not in entry.match


def _made_at(shown: Shown) -> float:
    """Now, for an object that does not say."""
    when = shown.get('created_at') or shown.get('created')
    return timeutils.parse_isotime(when).timestamp() if when else time.time()


def _is_spare(entry: journal.Entry, shown: Shown) -> bool:
    """A server group shows no time. It counts if empty, after a death."""
    return entry.open and not entry.id and shown.get('members') == []


def _is_new(entry: journal.Entry, shown: Shown) -> bool:
    in_time = _made_at(shown) <= entry.at + _NATURAL_KEY_SECONDS
    return in_time and not shown.get('members')


@database.retried
def _is_held(owner: Any, object_id: str) -> bool:
    """Whether another resource, of any stack, has the object."""
    rows = resources.Resource.get_all_by_physical_resource_id(
        owner.context, object_id
    )
    # A key pair's ID is its name, which Heat frees for its replacement.
    return any(
        row.id not in (owner.id, owner.replaces)
        and (row.action, row.status) != (owner.DELETE, owner.COMPLETE)
        for row in rows
    )


@database.retried
def _is_in_template(owner: Any, object_id: str) -> bool:
    """As an ``external_id`` is, before Heat has reached its resource."""
    homes = [owner.stack]
    if owner.stack.owner_id:
        root_id = owner.stack.root_stack_id()
        homes.append(stacks.Stack.load(owner.context, root_id))
    return any(
        object_id in str([home.t.t, home.env.params, dict(home.t.files or {})])
        for home in homes
    )
