"""Describes the objects that prevent a delete, and puts them into words.

Messages name objects by ID, never by the names that users gave them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from heat_fixes.text import sanitize

# The most blockers that one message names. The message counts the others.
_MOST_NAMED = 5
# The two hook names that "openstack stack resource retain" sends to the engine
# in a signal. The first undoes a request to retain, and the second makes one.
RETAIN_HOOKS = 'heat_fixes_release', 'heat_fixes_retain'


class Blocker(NamedTuple):
    """An object that prevents the delete of another object."""

    # The type of the object in words, such as 'port' or 'floating IP'.
    kind: str
    # The object's ID. A route has no ID, so this is the route's destination.
    id: str
    # Who owns or uses the object, in words. Messages show this in brackets.
    owner: str = ''
    # The name that a user gave the object. Messages leave the name out.
    name: str = ''
    # The ID of the object's project, if the service shows it.
    project: str = ''
    # The shell command that gets the object out of the way.
    next_step: str = ''
    # The physical IDs of the Heat resources whose delete would get the object
    # out of the way, spelt as in ``survey.own_keys``. If this is empty, only
    # the delete of ``id`` itself would.
    goes_with: tuple[str, ...] = ()
    # For a server, router or other device that blocks through one of its
    # ports: that port, as a blocker of its own.
    port: Blocker | None = None
    # Whether the object belongs to the stack that is being deleted.
    is_own: bool = False
    # The type of a service that knows more about the object, but did not
    # answer.
    unreachable_service: str = ''

    def __str__(self) -> str:
        owner = f' ({sanitize(self.owner, 150)})' if self.owner else ''
        return f'{self.kind} {sanitize(self.id, 64)}{owner}'


def listed(blockers: Sequence[Blocker]) -> str:
    """Return a phrase that names the first blockers and counts the rest."""
    phrase = ', '.join(str(blocker) for blocker in blockers[:_MOST_NAMED])
    count = len(blockers)
    if count > _MOST_NAMED:
        phrase += f' and {count - _MOST_NAMED} more ({count} in all)'
    return phrase


class Diagnosis(NamedTuple):
    """The result of a search for the blockers of one object."""

    # None if the search failed. Empty if the caller can see no blocker.
    blockers: tuple[Blocker, ...] | None
    # A command that shows the blockers, in quotes for use in a message.
    show_command: str

    def reason(self) -> str:
        """Return the sentences that report the result in a status reason."""
        if self.blockers is None:
            return (
                'What is in the way could not be looked up. See '
                f'{self.show_command}.'
            )
        if not self.blockers:
            return (
                'What is in the way is not visible to you, and may belong to '
                f'another project. An administrator can see it with '
                f'{self.show_command}.'
            )
        return (
            f'It is held by {listed(self.blockers)}. See {self.show_command}.'
        )

    def lead(self) -> str:
        """Return a short phrase with the first blocker and its next step.

        The phrase goes at the start of a status reason, because an event keeps
        only the first 255 characters.
        """
        if not self.blockers:
            return f'see {self.show_command}'
        first = self.blockers[0]
        step = f': run "{first.next_step}"' if first.next_step else ''
        return f'{first.kind} {sanitize(first.id, 64)} is in the way{step}'
