"""A leftover and its follow-up, as values.

The fields and the constants are stored, so they may not change.
"""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from heat_fixes.kinds import catalog
from heat_fixes.kinds.kind import Kind

# The causes. Each starts its events, which are searched for by it.
ASSUMED_GONE = 'Assumed gone'
LEFT_BEHIND = 'Left behind'
RETAINED = 'Retained'
POSSIBLY_LEFT = 'Possibly left'

# The states.
FOLLOWED = 'followed'  # an engine looks again, on the stack's trust
OPEN = 'open'  # none does
CLOSED = 'closed'
DISMISSED = 'An operator has dismissed it'  # the outcome of such a close

# The goals. Only the first deletes; a search hands it what it has proved.
DELETE = 'delete'  # delete the object, unless someone has taken it back
CONFIRM = 'confirm'  # see that it has gone
KEEP = 'keep'  # the same, for one that has been taken back
WATCH = 'watch'  # the same, for one that was left on purpose
SEARCH = 'search'  # find what an unanswered create may yet make
VERIFY = 'verify'  # see that the service does not undo an adopted object
UNMARK = 'unmark'  # take a create's marker off its object
ABOUT_ONE_OBJECT = DELETE, CONFIRM, KEEP, WATCH, VERIFY, UNMARK
# These are about an object that a resource has, and that is no leftover.
ABOUT_A_RESOURCE = VERIFY, UNMARK

TIME_FORMAT = '%Y-%m-%dT%H:%M:%SZ'
LIFETIME_SECONDS = 86400
# How long a service may be at work on a request that it never answered. Nova
# allows itself half of this for one step.
REQUEST_SECONDS = 3600


def timestamp() -> str:
    """The present moment, as a leftover's ``time`` has it."""
    return time.strftime(TIME_FORMAT, time.gmtime(time.time()))


class Leftover(NamedTuple):
    """What people and programs are shown."""

    type: str
    physical_id: str
    project: str
    stack_name: str
    stack_id: str  # of the top-level stack
    resource: str
    time: str
    cause: str
    why: str
    command: str


class FollowUp(NamedTuple):
    """Times are in seconds since the epoch."""

    goal: str
    service: str
    path: str  # of the object's collection
    began: float
    # The roles that the operation had. A 404 under fewer proves nothing.
    sight: list[str]
    # The user on whose behalf it acts, and all the roles that it may use.
    user: str
    roles: list[str]
    # The IDs in the resource's properties, and the resource's own object's.
    related: list[str] = []
    # The name and the keys of the metadata that the template gave the object.
    name: str | None = None
    metadata_keys: list[str] | None = None
    home_id: str = ''  # the stack that the resource is in
    parent_id: str = ''  # the object whose delete is to remove this one
    is_copy: bool = False  # Heat never had it, and it may still be building
    request: dict[str, Any] = {}  # for a search, or a marker's removal
    ended: float | None = None  # when the stack's operation did
    due: float = 0
    answered_since: float | None = None
    unanswered_at: float = 0
    was_seen: bool = False
    # When the delete of a related object was last asked for, which may change
    # this one; and a digest of the fields that only a user would change.
    disturbed_at: float | None = None
    digest: str = ''
    is_detach_sent: bool = False

    @property
    def kind(self) -> Kind:
        return catalog.find(self.service, self.path)


class Record(NamedTuple):
    id: str
    leftover: Leftover
    follow_up: FollowUp | None = None
    state: str = OPEN
    outcome: str = ''  # how it came to that state
    # False while nothing is known to be amiss, and an engine is watching.
    is_listed: bool = True
    version: int = 0  # counts the writes

    @property
    def object_id(self) -> str:
        return self.leftover.physical_id

    @property
    def goal(self) -> str | None:
        return self.follow_up and self.follow_up.goal

    @property
    def is_open(self) -> bool:
        """Whether it is something for an operator to know of."""
        return self.is_listed and self.state != CLOSED

    @property
    def needs_trust(self) -> bool:
        """Whether it is a reason to keep a deleted stack's trust."""
        return self.state == FOLLOWED and self.goal not in (
            WATCH,
            *ABOUT_A_RESOURCE,
        )

    @property
    def may_be_tried(self) -> bool:
        """Whether it has a follow-up that has not closed, within its day."""
        if self.follow_up is None or self.state == CLOSED:
            return False
        return time.time() < self.follow_up.began + LIFETIME_SECONDS

    def following(self, **changes: Any) -> Record:
        """A copy whose follow-up has these changes."""
        assert self.follow_up
        return self._replace(follow_up=self.follow_up._replace(**changes))

    def closed(self, outcome: str) -> Record:
        return self._replace(state=CLOSED, outcome=outcome)

    def given_up(self, outcome: str) -> Record:
        """A copy that no engine looks at. It is left to the operator."""
        if self.goal in ABOUT_A_RESOURCE:
            return self.closed(outcome)
        return self._replace(state=OPEN, outcome=outcome, is_listed=True)

    def as_row(self) -> dict[str, str]:
        """A row of ``heat-fixes leftovers``, and a notification's payload."""
        # One that is only watched is as much the operator's as any.
        state = (
            self.state if self.needs_trust or self.state == CLOSED else OPEN
        )
        more = {'id': self.id, 'state': state, 'outcome': self.outcome}
        return self.leftover._asdict() | more
