"""What is in the way of a delete, as values, and how it is put into words.

Messages name objects by ID, never by the names that users gave them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from heat_fixes.text import sanitize

_NAMED = 5
# The signals that take the mark of "retain" off a resource, and put it on.
RETAIN_HOOKS = 'heat_fixes_release', 'heat_fixes_retain'


class Blocker(NamedTuple):
    kind: str
    id: str
    owner: str = ''
    name: str = ''
    project: str = ''
    next_step: str = ''  # a command, without its quotes
    # The physical IDs, other than its own, whose delete would end it.
    goes_with: tuple[str, ...] = ()
    port: Any = None  # the Blocker for the port through which it holds on
    is_own: bool = False
    unreachable_service: str = (
        ''  # a service that knows more of it, and gave no answer
    )

    def __str__(self) -> str:
        owner = f' ({sanitize(self.owner, 150)})' if self.owner else ''
        return f'{self.kind} {sanitize(self.id, 64)}{owner}'


def listed(blockers: Sequence[Blocker]) -> str:
    named = ', '.join(map(str, blockers[:_NAMED]))
    if (count := len(blockers)) > _NAMED:
        named += f' and {count - _NAMED} more ({count} in all)'
    return named


class Diagnosis(NamedTuple):
    blockers: tuple[Blocker, ...] | None  # None if the search failed
    see: str  # a command that shows them

    def reason(self) -> str:
        found = self.blockers
        if found is None:
            return (
                f'What is in the way could not be looked up. See {self.see}.'
            )
        if not found:
            return (
                'What is in the way is not visible to you, and may belong to '
                f'another project. An administrator can see it with '
                f'{self.see}.'
            )
        return f'It is held by {listed(found)}. See {self.see}.'

    def lead(self) -> str:
        """The first blocker and the step for it, which an event must keep."""
        if not self.blockers:
            return f'see {self.see}'
        first = self.blockers[0]
        step = first.next_step and f': run "{first.next_step}"'
        return f'{first.kind} {sanitize(first.id, 64)} is in the way{step}'
