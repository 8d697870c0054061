"""The status reason for a delete that something is in the way of."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable
from typing import Any

import cachetools
from heat.engine import stack
from oslo_config import cfg
from oslo_log import log as logging

from heat_fixes import action_context, clock, errors, features, waits
from heat_fixes.clients import cloud
from heat_fixes.follow_ups import notices, record
from heat_fixes.follow_ups.record import Record
from heat_fixes.kinds import survey
from heat_fixes.kinds.blockers import Blocker, Diagnosis, listed
from heat_fixes.kinds.kind import Kind
from heat_fixes.resources import leftovers, ownership
from heat_fixes.text import command, sanitize
from heat_fixes.waits import Task

LOG = logging.getLogger(__name__)

_LEFTOVER_SECONDS = 180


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


def explained(resource: Any, delete: Callable[[], Task]) -> Task:
    """Run a delete, and say all that is in its way if it is refused.

    A leftover of the stack's own is waited for while it is being deleted.
    """
    deadline = clock.now() + _LEFTOVER_SECONDS
    while True:
        try:
            yield from delete()
            return
        except (errors.Blocked, errors.InUse) as error:
            said = str(error)
            own = _own_leftover(resource, said)
            if not (own and _is_going(own) and clock.now() < deadline):
                lead = _lead(own) if own else ''
                error.message = lead + said + _elsewhere(resource, error)
                raise
        action_context.current().report_wait(
            f'for the delete of {own.object_id}'
        )
        yield from waits.pause(5)


def _own_leftover(resource: Any, said: str) -> Record | None:
    """The object that the stack has assumed gone, if a refusal names one."""
    for each in leftovers.unfinished(resource):
        is_other = each.object_id not in ('', resource.resource_id)
        is_assumed = each.leftover.cause == record.ASSUMED_GONE
        if is_other and is_assumed and each.object_id in said:
            return each
    return None


def _is_going(own: Record) -> bool:
    plan = own.follow_up
    return bool(plan and plan.goal == record.DELETE and plan.answered_since)


def _lead(own: Record) -> str:
    return (
        f"{notices.subject(own.leftover)} is in the way. It is the stack's own "
        f'leftover, assumed gone: {notices.next_step(own)}. Then delete the '
        'stack again. '
    )


def _elsewhere(resource: Any, error: Exception) -> str:
    """What would stop the rest of the stack's delete, to add to a reason."""
    if not features.is_enabled(features.BLOCKERS):
        return ''
    said = str(error)
    refused_by = error.blockers if isinstance(error, errors.InUse) else ()
    if refused_by and all(each.is_own for each in refused_by):
        return ''  # which will pass
    held = _survey(resource)
    counted = {each.id for each in refused_by}
    more = [b for b, _ in held if b.id not in said and b.id not in counted]
    return f' Also in the way of this stack: {listed(more)}.' if more else ''


# Heat tries a refused delete six times, and many may be refused at once.
@cachetools.cached(
    cachetools.TTLCache(maxsize=64, ttl=60),
    lambda resource: resource.context.request_id,
    threading.Lock(),
)
def _survey(resource: Any) -> list[survey.Blocked]:
    with contextlib.suppress(Exception), action_context.without_retries():
        return _held_in_the_stack(resource)
    return []


def _held_in_the_stack(resource: Any) -> list[survey.Blocked]:
    root = stack.Stack.load(resource.context, resource.stack.root_stack_id())
    if root.action != root.DELETE:
        return []
    members = [
        survey.StackResource(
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
        with action_context.without_retries():
            return Diagnosis(tuple(find()), see)
    except Exception as error:
        LOG.warning('Could not look for blockers: %s', sanitize(error))
        return Diagnosis(None, see)
