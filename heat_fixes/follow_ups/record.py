"""Defines a leftover and its follow-up, as they are stored.

The database holds the names of these fields and the values of the causes,
states and goals, so none of those may change.
"""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from heat_fixes.kinds import catalog
from heat_fixes.kinds.kind import Kind

# The causes of a leftover. A leftover's event starts with its cause, and users
# search the events for these words.

# A delete took the object as gone, without a readable reply that said so.
ASSUMED_GONE = 'Assumed gone'
# The operation did not remove the object.
LEFT_BEHIND = 'Left behind'
# A user asked for the object to be left in place.
RETAINED = 'Retained'
# A create request whose reply was lost may have made the object.
POSSIBLY_LEFT = 'Possibly left'

# The states of a record.

# The engines try the follow-up in their rounds, on the stack's trust.
FOLLOWED = 'followed'
# The rounds leave the record alone. The stack's next operation can still try
# the follow-up, if there is one and it has not expired.
OPEN = 'open'
# Nothing more will be done.
CLOSED = 'closed'

# The outcome of a record that "heat-fixes leftovers --dismiss" has closed.
DISMISSED = 'An operator has dismissed it'

# The goals of a follow-up. DELETE is the only goal that deletes an object.

# Delete the object, unless the ``judge`` module finds a reason to keep it.
DELETE = 'delete'
# Close the record once the object has gone.
CONFIRM = 'confirm'
# As CONFIRM, after a decision to keep the object or a cancel of the follow-up.
# Related objects are kept with such an object.
KEEP = 'keep'
# As CONFIRM, for an object that was left in place on purpose.
WATCH = 'watch'
# Search for what an unanswered create request makes. Each object that the
# search finds gets a record of its own.
SEARCH = 'search'
# Check that the service does not undo an object which a resource adopted after
# a lost reply.
VERIFY = 'verify'
# Remove a create's marker from the object.
UNMARK = 'unmark'

# The goals whose record has the ID of one object: all but SEARCH.
ABOUT_ONE_OBJECT = DELETE, CONFIRM, KEEP, WATCH, VERIFY, UNMARK
# The goals whose object still belongs to a resource, and so is not left over.
ABOUT_A_RESOURCE = VERIFY, UNMARK

# The format of ``Leftover.time``, which is in UTC and sorts as text.
TIME_FORMAT = '%Y-%m-%dT%H:%M:%SZ'
# How long a follow-up may be tried: one day. This also bounds how long a
# deleted stack's trust is kept for follow-ups.
LIFETIME_SECONDS = 86400
# How long a service may be at work on a request that it never answered. This
# is twice what Nova allows itself for one step (its long_rpc_timeout).
REQUEST_SECONDS = 3600


def timestamp() -> str:
    """Return the current time, in the format of ``Leftover.time``."""
    return time.strftime(TIME_FORMAT, time.gmtime(time.time()))


class Leftover(NamedTuple):
    """What users and operators are told about an object that may remain."""

    # The resource's type, or the object's kind if the object is only a part of
    # the resource, such as a server's port.
    type: str
    # The object's ID. Empty if the ID is not known, as after a lost reply.
    physical_id: str
    # The project, name and ID of the top-level stack.
    project: str
    stack_name: str
    stack_id: str
    # The name of the resource that had the object.
    resource: str
    # When the leftover was recorded.
    time: str
    # One of the causes above, and a sentence with the details.
    cause: str
    why: str
    # The ``openstack`` command that removes or lists the object, if known.
    command: str


class FollowUp(NamedTuple):
    """How to find a leftover's object again, and what may be done to it.

    Times are in seconds since the epoch, by the engines' clocks.
    """

    # One of the goals above.
    goal: str
    # The type of the object's service, and the path of its collection.
    service: str
    path: str
    # When the follow-up was recorded.
    began: float
    # The roles of the operation that recorded the follow-up. A 404 under fewer
    # roles may only mean that the object is not visible.
    sight: list[str]
    # The user on whose behalf the follow-up acts, and that user's roles. The
    # stack's trust is used only if it is this user's and has no other role.
    user: str
    roles: list[str]
    # The IDs in the resource's properties, and the resource's physical ID.
    related: list[str] = []
    # The name and the metadata keys that the stack gave the object, if known.
    name: str | None = None
    metadata_keys: list[str] | None = None
    # The ID of the stack that the resource is in, which may be a nested stack.
    home_id: str = ''
    # The ID of another object whose delete is to remove this object.
    parent_id: str = ''
    # Whether no resource ever held the object, which may still be building: a
    # late copy, or the image or backup of an unfinished stack snapshot.
    is_copy: bool = False
    # For SEARCH, a stored ``late_copies.Request``. For UNMARK, the ``marker``
    # and the field as the template has ``given`` it.
    request: dict[str, Any] = {}

    # The remaining fields record the follow-up's progress.

    # When the stack's operation ended. None until then.
    ended: float | None = None
    # When the next look is due.
    due: float = 0
    # Since when the service has answered every look. None if the last look got
    # no answer, or if there has been no look.
    answered_since: float | None = None
    # When a look last got no answer.
    unanswered_at: float = 0
    # Whether a look has ever found the object.
    was_seen: bool = False
    # When a follow-up last sent the delete of a related object, which may
    # change this object. ``digest`` is this object's ``taken_back.digest`` at
    # that moment.
    disturbed_at: float | None = None
    digest: str = ''
    # For a volume attachment: whether the follow-up has sent its one detach
    # request. The request of the stack's own operation does not count.
    is_detach_sent: bool = False

    @property
    def kind(self) -> Kind:
        """Return the kind of the follow-up's object."""
        return catalog.find(self.service, self.path)


class Record(NamedTuple):
    """One stored row: a leftover, its follow-up if it has one, and a state."""

    # From ``store.new_id``. This is not the object's ID.
    id: str
    leftover: Leftover
    # None if the leftover can only be reported.
    follow_up: FollowUp | None = None
    # One of the states above, and a sentence on what last happened.
    state: str = OPEN
    outcome: str = ''
    # Whether users are told of the record. False for a precaution, where an
    # engine is watching but nothing is known to be wrong.
    is_listed: bool = True
    # How often the row had been rewritten when it was read. ``store.change``
    # uses this to detect another writer.
    version: int = 0

    @property
    def object_id(self) -> str:
        """Return the ID of the object, which is empty if it is not known."""
        return self.leftover.physical_id

    @property
    def goal(self) -> str | None:
        """Return the follow-up's goal, or None if there is no follow-up."""
        return self.follow_up.goal if self.follow_up else None

    @property
    def needs_attention(self) -> bool:
        """Return whether the record is listed and has not been closed.

        This can be true in the state FOLLOWED as well as in the state OPEN.
        """
        return self.is_listed and self.state != CLOSED

    @property
    def needs_trust(self) -> bool:
        """Return whether a deleted stack's trust must be kept for the record.

        An object that was left on purpose is no reason to keep a user's
        credentials, and a deleted stack has no resource to verify or unmark.
        """
        if self.goal == WATCH or self.goal in ABOUT_A_RESOURCE:
            return False
        return self.state == FOLLOWED

    @property
    def may_be_tried(self) -> bool:
        """Return whether there is a follow-up, neither closed nor expired."""
        if self.follow_up is None or self.state == CLOSED:
            return False
        return time.time() < self.follow_up.began + LIFETIME_SECONDS

    def with_follow_up(self, **changes: Any) -> Record:
        """Return a copy with some fields of the follow-up changed."""
        assert self.follow_up
        return self._replace(follow_up=self.follow_up._replace(**changes))

    def closed(self, outcome: str) -> Record:
        """Return a copy that is closed with an outcome."""
        return self._replace(state=CLOSED, outcome=outcome)

    def given_up(self, outcome: str) -> Record:
        """Return a copy that the rounds will leave alone.

        The copy is open and listed, for an operator to deal with. If the
        object still belongs to a resource, nothing is left over, so the copy
        is closed instead.
        """
        if self.goal in ABOUT_A_RESOURCE:
            return self.closed(outcome)
        return self._replace(state=OPEN, outcome=outcome, is_listed=True)

    def as_row(self) -> dict[str, str]:
        """Return the record as ``heat-fixes leftovers`` shows it.

        Notifications carry the same fields. An object that is only watched is
        shown as open, because no engine will remove that object.
        """
        if self.needs_trust or self.state == CLOSED:
            state = self.state
        else:
            state = OPEN
        progress = {'id': self.id, 'state': state, 'outcome': self.outcome}
        return self.leftover._asdict() | progress
