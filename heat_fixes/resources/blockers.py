"""The status reason for a delete that something is in the way of."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from oslo_log import log as logging

from heat_fixes.clients import cloud, operation
from heat_fixes.diagnosis import Blocker, Diagnosis, command, sanitize
from heat_fixes.kinds.kind import Kind

__all__ = ['Blocker', 'command', 'diagnose', 'explain']

LOG = logging.getLogger(__name__)


def diagnose(resource: Any, kind: Kind) -> Diagnosis:
    """What holds a resource's object."""
    object_id = resource.resource_id

    def find() -> Iterable[Blocker]:
        assert kind.blockers
        return kind.blockers(cloud.of(resource), object_id)

    # A router interface's ID starts with its router's.
    see = kind.see.format(object_id.partition(':')[0])
    return _look(find, command(*see.split()))


def explain(find: Callable[[], Iterable[Blocker]], see: str) -> str:
    return _look(find, see).reason()


def _look(find: Callable[[], Iterable[Blocker]], see: str) -> Diagnosis:
    """Look once, with the caller's rights, and never raise."""
    try:
        with operation.without_retries():
            return Diagnosis(tuple(find()), see)
    except Exception as error:
        LOG.warning('Could not look for blockers: %s', sanitize(error))
        return Diagnosis(None, see)
