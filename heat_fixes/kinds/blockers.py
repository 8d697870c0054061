"""Describes the objects that prevent a delete, and puts them into words.

Messages name objects by ID, never by the names that users gave them. A message
has each ID once, and preferably in a command that the user can copy. The
parameter ``said`` is the rest of the message, whose IDs are not repeated.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence
from typing import NamedTuple

from heat_fixes.text import sanitize, shell_line

# The most blockers that one message names. The message counts the others.
_MOST_NAMED = 5
# A UUID, with or without dashes. Keystone's IDs have none.
_ID = re.compile('[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}')
# The words of a status reason that say that no blocker could be seen.
NOT_VISIBLE = 'What is in the way is not visible to you'
# The two hook names that "openstack stack resource retain" sends to the engine
# in a signal. The first undoes a request to retain, and the second makes one.
RETAIN_HOOKS = 'heat_fixes_release', 'heat_fixes_retain'
# The made-up type with which the commands ask the engine for a full list of a
# stack's resources, and the field of each row that has a ``StackResource``.
INVENTORY = 'heat_fixes_inventory_1'


class Harm(enum.IntEnum):
    """What a remedy does to the blocker, from the least destructive on."""

    CHANGES = enum.auto()  # a setting, such as a port's security groups
    DETACHES = enum.auto()  # a server's port or volume, for example
    DELETES = enum.auto()


class Remedy(NamedTuple):
    """The least destructive way to get a blocker out of the way."""

    harm: Harm
    # The shell commands to run, in order.
    commands: tuple[str, ...]

    @classmethod
    def of(cls, harm: Harm, *words: str) -> Remedy:
        """Return the remedy that is one ``openstack`` command."""
        return cls(harm, (shell_line(*words),))


class Blocker(NamedTuple):
    """An object that prevents the delete of another object."""

    # The type of the object in words, such as 'port' or 'floating IP'.
    kind: str
    # The object's ID. A route has no ID, so this is the route's destination.
    id: str
    # Who owns or uses the object, as phrases with commas between them.
    # Messages show this in brackets.
    owner: str = ''
    # The name that a user gave the object, or None if it has not been read.
    # Messages leave the name out.
    name: str | None = None
    # The ID of the object's project, if the service shows it.
    project: str = ''
    remedy: Remedy = Remedy(Harm.DELETES, ())
    # The physical IDs of the Heat resources whose delete would get the object
    # out of the way, spelt as in ``survey.own_keys``. If this is empty, only
    # the delete of ``id`` itself would.
    goes_with: tuple[str, ...] = ()
    # For a server, router or other device that blocks through one of its
    # ports: that port, as a blocker of its own.
    port: Blocker | None = None
    # For a pool member or an L7 rule: the ID of the pool or the policy.
    parent_id: str = ''
    # Whether the object belongs to the stack that is being deleted.
    is_own: bool = False
    # The type of a service that knows more about the object, but did not
    # answer.
    unreachable_service: str = ''

    @property
    def key(self) -> tuple[str, ...]:
        """Return what is the same in two reports of one object."""
        # A route's ID is only its destination. Its owner has the next hop.
        return self.kind, self.id, self.owner if self.kind == 'route' else ''


def repeats(text: str, said: str) -> bool:
    """Return whether a text has an ID that has been said."""
    return any(each in said for each in _ID.findall(text))


def named(kind: str, object_id: str, said: str, article: str = 'that') -> str:
    """Return a phrase such as "port ID", or "that port" if the ID is said."""
    if repeats(object_id, said):
        return f'{article} {kind}'
    return f'{kind} {sanitize(object_id, 100)}'


def quoted(error: Exception, said: str) -> str:
    """Return a service's message in quotes, with "..." for a repeated ID."""
    seen = set(_ID.findall(said))

    def once(match: re.Match[str]) -> str:
        is_new = match[0] not in seen
        seen.add(match[0])
        return match[0] if is_new else '...'

    return f'"{_ID.sub(once, sanitize(error))}"'


def listed(blockers: Sequence[Blocker], said: str) -> str:
    """Return a phrase that names the first blockers and counts the rest."""
    # A device that blocks through two ports is still one blocker.
    distinct: dict[tuple[str, ...], Blocker] = {}
    for blocker in blockers:
        distinct.setdefault(blocker.key, blocker)
    phrases: list[str] = []
    for blocker in list(distinct.values())[:_MOST_NAMED]:
        phrases.append(_described(blocker, said + ''.join(phrases)))
    phrase, count = ', '.join(phrases), len(distinct)
    if count > _MOST_NAMED:
        phrase += f' and {count - _MOST_NAMED} more ({count} in all)'
    return phrase


def _described(blocker: Blocker, said: str) -> str:
    name = named(blocker.kind, blocker.id, said)
    owner = sanitize(blocker.owner, 150).split(', ')
    details = ', '.join(
        phrase for phrase in owner if not repeats(phrase, said + name)
    )
    return f'{name} ({details})' if details else name


class Diagnosis(NamedTuple):
    """The result of a search for the blockers of one object."""

    # None if the search failed. Empty if the caller can see no blocker.
    blockers: tuple[Blocker, ...] | None
    # A command that shows the blockers, in quotes for use in a message.
    show_command: str

    def lead(self) -> str:
        """Return a short phrase with the first blocker and its next step.

        The phrase goes at the start of a status reason, because an event keeps
        only the first 255 characters.
        """
        if not self.blockers:
            return f'see {self.show_command}'
        first = self.blockers[0]
        commands = first.remedy.commands
        step = f': run "{commands[0]}"' if commands else ''
        return f'{named(first.kind, first.id, step, "a")} is in the way{step}'

    def reason(self, said: str) -> str:
        """Return the sentences that report the result in a status reason."""
        if self.blockers is None:
            result = 'What is in the way could not be looked up.'
        elif self.blockers:
            result = f'It is held by {listed(self.blockers, said)}.'
        else:
            result = (
                f'{NOT_VISIBLE}, and may belong to another project. An '
                'administrator can see it.'
            )
        if repeats(self.show_command, said + result):
            return result
        return f'{result} See {self.show_command}.'

    def refusal(
        self, service: str, kind: str, object_id: str, error: Exception
    ) -> str:
        """Return the whole message for a delete that a service has refused."""
        lead = self.lead()
        reason = self.reason(said=lead)
        subject = named(kind, object_id, lead + reason, 'the')
        message = f'{lead}. {service} cannot delete {subject}. {reason}'
        return f'{message} {service} said {quoted(error, message)}'
