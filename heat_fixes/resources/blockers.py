"""The status reason for a delete that something is in the way of.

Objects are named by ID, never by the names that users gave them.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable
from typing import NamedTuple

from oslo_log import log as logging

from heat_fixes import errors
from heat_fixes.clients import operation

LOG = logging.getLogger(__name__)

_NAMED = 5


class Blocker(NamedTuple):
    kind: str
    id: str
    owner: str = ''

    def __str__(self) -> str:
        owner = f' ({errors.inert(self.owner, 150)})' if self.owner else ''
        return f'{self.kind} {errors.inert(self.id, 64)}{owner}'


def command(*words: str) -> str:
    line = shlex.join(errors.inert(word, 64) for word in words)
    return f'"openstack {line}"'


def explain(find: Callable[[], Iterable[Blocker]], see: str) -> str:
    """Look once, with the caller's rights, and never raise."""
    try:
        with operation.without_retries():
            found = list(find())
    except Exception as error:
        LOG.warning('Could not look for blockers: %s', errors.inert(error))
        return f'What is in the way could not be looked up. See {see}.'
    if not found:
        return (
            'What is in the way is not visible to you, and may belong to '
            f'another project. An administrator can see it with {see}.'
        )
    named = ', '.join(map(str, found[:_NAMED]))
    if len(found) > _NAMED:
        named += f' and {len(found) - _NAMED} more ({len(found)} in all)'
    return f'It is held by {named}. See {see}.'
