"""The creates that a resource has asked for, each written before it is sent.

An entry lasts until every request that it counts is accounted for.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from heat_fixes import action_context, features, resource_data
from heat_fixes.kinds.kind import ApiObject, Kind

# Each update can add entries, and the column's size is fixed.
_MOST_CLOSED = 20


class Entry(NamedTuple):
    kind: str
    parent: str  # the ID in the request's path
    slot: str  # the same if Heat makes the request again
    match: ApiObject
    # Objects that matched already. None if no one else's ever can.
    before: list[str] | None = None
    unmark: ApiObject | None = (
        None  # the marked fields, as they were asked for
    )
    sent: int = 0  # requests that may have made an object
    faults: int = 0  # those of them that the service has answered with a 5xx
    at: float = 0  # when the last was sent or lost, since the epoch
    id: str = ''  # of the object that Heat was given
    seen: list[str] = []  # twins, which have been deleted or reported
    open: bool = True  # until the resource's action ends

    @property
    def key(self) -> tuple[object, ...]:
        """The fields that identify the entry, and that never change."""
        return self.kind, self.parent, self.slot, self.match

    def having_seen(self, object_id: str) -> Entry:
        """Return a copy in which one more duplicate has been dealt with."""
        return self._replace(seen=[*self.seen, object_id])

    @property
    def unaccounted(self) -> int:
        return self.sent - len({self.id, *self.seen} - {''})

    @property
    def is_searchable(self) -> bool:
        """Not if its marker was refused, or what was there is not known."""
        lacks_marker = 'description' in self.match and not (
            self.unmark or self.id
        )
        return self.before != ['*'] and not (
            self.before is None and lacks_marker
        )


class Journal:
    """``kinds`` are those that the resource makes, its own object's first."""

    def __init__(self, resource: Any, kinds: Sequence[Kind]) -> None:
        self.resource = resource
        self.kinds = kinds
        self.entries = [
            Entry(**each)
            for each in json.loads(
                resource.data().get(resource_data.JOURNAL, '[]')
            )
        ]

    def kind_of(self, entry: Entry) -> Kind:
        kind = next(each for each in self.kinds if each.name == entry.kind)
        return kind.under(entry.parent)

    def opened(self, kind: Kind, parent: str, slot: str) -> Entry | None:
        wanted = kind.name, parent, slot
        return next(
            (e for e in self.entries if e.open and e[:3] == wanted), None
        )

    def put(self, entry: Entry, save: bool = True) -> Entry:
        """Add an entry, or replace the earlier state of one."""
        others = [e for e in self.entries if e.key != entry.key]
        self.entries = [*others, entry]
        if save:
            self.save()
        return entry

    def close(self) -> None:
        """Keep only what still has to be looked for, or unmarked."""
        self.entries = [
            each._replace(open=False)
            for each in self.entries
            if each.unaccounted > 0 or (each.id and each.unmark)
        ][-_MOST_CLOSED:]
        self.save()

    def save(self) -> None:
        action_context.check_fence()
        # An empty one tells a delete that a failed create has made nothing.
        owner = self.resource
        if self.entries or (
            owner.action == 'CREATE'
            and not owner.resource_id
            and features.is_enabled(features.CREATE_RECOVERY)
        ):
            text = json.dumps([each._asdict() for each in self.entries])
            self.resource.data_set(resource_data.JOURNAL, text)
        elif resource_data.JOURNAL in self.resource.data():
            self.resource.data_delete(resource_data.JOURNAL)
