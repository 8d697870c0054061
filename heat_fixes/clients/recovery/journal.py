"""A resource's journal: the stored list of the creates that it has asked for.

Each create is written to the resource's data before its request is sent. If
the reply is lost or the engine dies, any engine can then search for the object
that the request may have made. An entry is kept until every request that it
counts is accounted for, and its object's marker has been removed.

A marker is a unique value that the plugin adds to a field of the request, such
as the description, to recognize the object by. See ``kinds/markers.py``.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from heat.engine.resource import Resource

from heat_fixes import action_context, features, resource_data
from heat_fixes.kinds.kind import ApiObject, Kind

# The most entries that are kept after an action. Each update can add entries,
# and the database column has a fixed size.
_MOST_CLOSED = 20

# The value of Entry.before if the objects that existed could not be listed.
NOT_LISTED = ['*']


class Entry(NamedTuple):
    """The requests for one object. Its field names are stored in the JSON."""

    # The name of the object's Kind.
    kind: str
    # The parent's ID in the request's path, such as a member's pool, or ''.
    parent: str
    # Tells apart the objects of one kind that a resource makes. It is the same
    # if Heat makes the request again, as in a resumed create.
    slot: str
    # The fields by which to find the object: a marker, the name that Heat has
    # generated, or a natural key such as a member's address and port.
    match: ApiObject
    # For a natural key, the IDs of the objects that had the key before the
    # request, or NOT_LISTED. None for a marker or a generated name.
    before: list[str] | None = None
    # The fields that carry a marker, with the values that Heat asked for. None
    # if there is no marker to remove.
    unmark: ApiObject | None = None
    # How many requests may have made an object.
    sent: int = 0
    # How many of those the service itself has answered with a 5xx.
    faults: int = 0
    # When the latest request was sent or lost, in seconds since the epoch.
    at: float = 0
    # The ID of the object that Heat was given, if any.
    id: str = ''
    # The IDs of the duplicates that have been deleted or reported.
    seen: list[str] = []
    # True until the action that made the entry ends.
    open: bool = True

    @property
    def key(self) -> tuple[object, ...]:
        """The fields that identify the entry, and that never change."""
        return self.kind, self.parent, self.slot, self.match

    def having_seen(self, object_id: str) -> Entry:
        """Return a copy in which one more duplicate has been dealt with."""
        return self._replace(seen=[*self.seen, object_id])

    @property
    def unaccounted(self) -> int:
        """How many requests may have made an object that is not yet known."""
        known_ids = {self.id, *self.seen} - {''}
        return self.sent - len(known_ids)

    @property
    def is_searchable(self) -> bool:
        """Whether a search could tell the request's object from others.

        It could not if the service refused the marker, or if the objects that
        already had the natural key could not be listed.
        """
        if self.before is not None:
            return self.before != NOT_LISTED
        marker_was_refused = 'description' in self.match and not (
            self.unmark or self.id
        )
        return not marker_was_refused


class Journal:
    """The entries of one resource, loaded from its data.

    ``kinds`` are the kinds of object that the resource makes, with the kind of
    its own object first. A server, for example, also makes ports.
    """

    def __init__(self, resource: Resource, kinds: Sequence[Kind]) -> None:
        self.resource = resource
        self.kinds = kinds
        stored = resource.data().get(resource_data.JOURNAL, '[]')
        self.entries = [Entry(**fields) for fields in json.loads(stored)]

    def kind_of(self, entry: Entry) -> Kind:
        """Return the kind of an entry's object, under the entry's parent."""
        kind = next(kind for kind in self.kinds if kind.name == entry.kind)
        return kind.under(entry.parent)

    def open_entry(self, kind: Kind, parent: str, slot: str) -> Entry | None:
        """Return the open entry for this create, if there is one already."""
        wanted = kind.name, parent, slot
        for entry in self.entries:
            if entry.open and (entry.kind, entry.parent, entry.slot) == wanted:
                return entry
        return None

    def put(self, entry: Entry, save: bool = True) -> Entry:
        """Add an entry or replace its earlier state, and return the entry.

        If ``save`` is false, the change is stored only with the next save.
        """
        others = [other for other in self.entries if other.key != entry.key]
        self.entries = [*others, entry]
        if save:
            self.save()
        return entry

    def vacate_slot(self, object_id: str) -> None:
        """Have the next request like that for an object make another object.

        Such a request would otherwise be taken for a repeat of the first.
        """
        self.entries = [
            entry._replace(slot=object_id) if entry.id == object_id else entry
            for entry in self.entries
        ]
        self.save()

    def close(self) -> None:
        """Close all entries at the end of an action, and save the journal.

        An entry is kept only if it has an object that is still to be searched
        for, or a marker that is still to be removed.
        """
        unfinished = [
            entry._replace(open=False)
            for entry in self.entries
            if entry.unaccounted > 0 or (entry.id and entry.unmark)
        ]
        self.entries = unfinished[-_MOST_CLOSED:]
        self.save()

    def save(self) -> None:
        """Store the entries, or remove the stored journal if none is needed.

        Raise if another engine has taken the resource over.
        """
        action_context.check_fence()
        resource = self.resource
        data = dict(resource.data())
        if self.entries or self._is_needed_when_empty():
            text = json.dumps([entry._asdict() for entry in self.entries])
            resource.data_set(resource_data.JOURNAL, text)
            data[resource_data.JOURNAL] = text
        elif data.pop(resource_data.JOURNAL, None):
            resource.data_delete(resource_data.JOURNAL)
        if resource.action == resource.CREATE:
            # Heat would read all the data again, though in a create only this
            # worker needs it.
            resource._data = data

    def _is_needed_when_empty(self) -> bool:
        """Return whether the resource is a create that has no object so far.

        An empty journal tells a later delete that the create made nothing.
        With no journal at all, the delete would search for an object by name.
        """
        return (
            self.resource.action == 'CREATE'
            and not self.resource.resource_id
            and features.is_enabled(features.CREATE_RECOVERY)
        )
