"""What is in the way of a delete, as values, and how it is put into words.

Messages name objects by ID, never by the names that users gave them.
"""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

__all__ = ['Blocker', 'Diagnosis', 'command', 'sanitize']

_NAMED = 5


def sanitize(text: object, limit: int = 300) -> str:
    """One bounded line that means nothing to a terminal, a shell or HTML."""
    line = re.sub(r'[^\w .,:/=@()\[\]+-]', ' ', str(text))
    line = ' '.join(line.split())
    return line if len(line) <= limit else line[:limit] + '...'


def command(*words: str) -> str:
    line = shlex.join(sanitize(word, 64) for word in words)
    return f'"openstack {line}"'


class Blocker(NamedTuple):
    kind: str
    id: str
    owner: str = ''

    def __str__(self) -> str:
        owner = f' ({sanitize(self.owner, 150)})' if self.owner else ''
        return f'{self.kind} {sanitize(self.id, 64)}{owner}'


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
        named = ', '.join(map(str, found[:_NAMED]))
        if len(found) > _NAMED:
            named += f' and {len(found) - _NAMED} more ({len(found)} in all)'
        return f'It is held by {named}. See {self.see}.'
