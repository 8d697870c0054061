"""The status reason for a delete that something is in the way of."""

import contextlib
import threading
from collections.abc import Callable, Iterable
from typing import Any

import cachetools
from heat.engine import stack
from oslo_config import cfg
from oslo_log import log as logging

from heat_fixes.clients import cloud, operation
from heat_fixes.diagnosis import Blocker, Diagnosis, command, listed, sanitize
from heat_fixes.kinds import survey
from heat_fixes.kinds.kind import Kind
from heat_fixes.resources import ownership

LOG = logging.getLogger(__name__)


def diagnose(resource: Any, kind: Kind) -> Diagnosis:
    """What holds a resource's object, with the stack's own objects last."""
    object_id = resource.resource_id

    def find() -> Iterable[Blocker]:
        assert kind.blockers
        found = list(kind.blockers(cloud.of(resource), object_id))
        keys = {key for each in found for key in (each.id, *each.goes_with)}
        own = {
            r.physical_resource_id for r in ownership.holders(resource, *keys)
        }
        ours = [b for b in found if not own.isdisjoint(b.goes_with or [b.id])]
        return [
            *survey.outside(found, own | {object_id}),
            *(each._replace(is_own=True) for each in ours),
        ]

    # A router interface's ID starts with its router's.
    see = kind.see.format(object_id.partition(':')[0])
    return _look(find, command(*see.split()))


def explain(find: Callable[[], Iterable[Blocker]], see: str) -> str:
    return _look(find, see).reason()


def elsewhere(resource: Any, said: str) -> str:
    """What would stop the rest of the stack's delete, to add to a reason."""
    held = _survey(resource)
    counted = {each.id for each in getattr(resource, '_blockers', ())}
    more = [b for b, _ in held if b.id not in said and b.id not in counted]
    return f' Also in the way of this stack: {listed(more)}.' if more else ''


# Heat tries a refused delete six times, and many may be refused at once.
@cachetools.cached(
    cachetools.TTLCache(maxsize=64, ttl=60),
    lambda resource: resource.context.request_id,
    threading.Lock(),
)
def _survey(resource: Any) -> list[survey.Held]:
    with contextlib.suppress(Exception), operation.without_retries():
        return _held_in_the_stack(resource)
    return []


def _held_in_the_stack(resource: Any) -> list[survey.Held]:
    root = stack.Stack.load(resource.context, resource.stack.root_stack_id())
    if root.action != root.DELETE:
        return []
    members = [
        survey.Member(
            each.name,
            each.type(),
            each.resource_id,
            ownership.is_kept(each),
        )
        for each in root.iter_resources(cfg.CONF.max_nested_stack_depth)
        if each.resource_id
    ]
    api = cloud.of(resource)
    return survey.survey(api, root.tenant_id, members, lambda *failed: None)


def _look(find: Callable[[], Iterable[Blocker]], see: str) -> Diagnosis:
    """Look once, with the caller's rights, and never raise."""
    try:
        with operation.without_retries():
            return Diagnosis(tuple(find()), see)
    except Exception as error:
        LOG.warning('Could not look for blockers: %s', sanitize(error))
        return Diagnosis(None, see)
