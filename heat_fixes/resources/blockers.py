"""Writes the status reason for a delete that a service has refused.

A blocker is an object that is in the way of a delete, such as a port on a
network. The functions in ``kinds/`` find blockers. This module tells the
stack's own from the others, and only reads from the cloud.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable

import cachetools
from heat.engine.resource import Resource
from heat.engine.stack import Stack
from oslo_log import log as logging

from heat_fixes import action_context, clock, errors, features, waits
from heat_fixes.clients import cloud
from heat_fixes.follow_ups import notices, record
from heat_fixes.follow_ups.record import Record
from heat_fixes.kinds import survey
from heat_fixes.kinds.blockers import Blocker, Diagnosis, listed
from heat_fixes.kinds.kind import Kind
from heat_fixes.resources import inventory, leftovers, ownership
from heat_fixes.text import command, sanitize
from heat_fixes.waits import Task

LOG = logging.getLogger(__name__)

# For how long a delete waits for a follow-up to delete a leftover in its way.
_LEFTOVER_SECONDS = 180
# The pause between the tries of the delete during that wait.
_PAUSE_SECONDS = 5


def diagnose(resource: Resource, kind: Kind) -> Diagnosis:
    """Find what blocks the delete of a resource's object, and never raise.

    The blocker with the least destructive remedy comes first. The stack's own
    objects come last, with ``is_own`` set.
    """
    object_id = resource.resource_id
    # A router interface's physical ID starts with its router's ID and a colon.
    words = kind.show_command.format(object_id.partition(':')[0]).split()
    return _search_once(
        lambda: _find_blockers(resource, kind, object_id), command(*words)
    )


def _find_blockers(
    resource: Resource, kind: Kind, object_id: str
) -> list[Blocker]:
    assert kind.blockers
    found = list(kind.blockers(cloud.of(resource), object_id))
    ids = {key for each in found for key in (each.id, *each.goes_with)}
    rows = ownership.holders(resource, *ids)
    own_ids = {row.physical_resource_id for row in rows}
    own_blockers = [
        blocker._replace(is_own=True)
        for blocker in found
        if own_ids.intersection(blocker.goes_with or [blocker.id])
    ]
    outside = survey.outside(found, own_ids | {object_id})
    return [*sorted(outside, key=lambda each: each.remedy.harm), *own_blockers]


def explain(find: Callable[[], Iterable[Blocker]], see: str, said: str) -> str:
    """Return sentences that name the blockers which ``find`` yields.

    ``see`` is a command with which the user can see the blockers. ``said`` is
    the rest of the message. An error in ``find`` is logged, and the sentences
    then say that the search failed.
    """
    return _search_once(find, see).reason(said)


def _search_once(find: Callable[[], Iterable[Blocker]], see: str) -> Diagnosis:
    """Search for blockers with the caller's rights, and never raise."""
    try:
        with action_context.without_retries():
            return Diagnosis(tuple(find()), see)
    except Exception as error:
        LOG.warning('Could not look for blockers: %s', sanitize(error))
        return Diagnosis(None, see)


def explained(resource: Resource, delete: Callable[[], Task]) -> Task:
    """Run a delete, and add all that blocks the stack to a refusal's message.

    The blocker may be an object that the stack has earlier assumed gone. While
    a follow-up is deleting such a leftover, the delete is tried again.
    """
    deadline = clock.now() + _LEFTOVER_SECONDS
    while True:
        try:
            yield from delete()
            return
        except (errors.Blocked, errors.InUse) as error:
            message = str(error)
            recorded = leftovers.unfinished(resource)
            leftover = _leftover_named_in(resource, message, recorded)
            if not (
                leftover
                and _is_being_deleted(leftover)
                and clock.now() < deadline
            ):
                advice = _advice_on(leftover) if leftover else ''
                others = _describe_other_blockers(resource, error, recorded)
                error.message = advice + message + others
                raise
        action_context.current().report_wait(
            f'for the delete of {leftover.object_id}'
        )
        yield from waits.pause(_PAUSE_SECONDS)


def _leftover_named_in(
    resource: Resource, message: str, recorded: list[Record]
) -> Record | None:
    """Return an object that the stack assumed gone, if a message names it."""
    for leftover in recorded:
        is_other = leftover.object_id not in ('', resource.resource_id)
        is_assumed = leftover.leftover.cause == record.ASSUMED_GONE
        if is_other and is_assumed and leftover.object_id in message:
            return leftover
    return None


def _is_being_deleted(leftover: Record) -> bool:
    """Return whether a follow-up is to delete it, and its service answers."""
    follow_up = leftover.follow_up
    return bool(
        follow_up
        and follow_up.goal == record.DELETE
        and follow_up.answered_since
    )


def _advice_on(leftover: Record) -> str:
    return (
        f"The {leftover.leftover.type} in the way is the stack's own "
        f'leftover, assumed gone: {notices.next_step(leftover)}. '
        'Then delete the stack again. '
    )


def _describe_other_blockers(
    resource: Resource, error: Exception, recorded: list[Record]
) -> str:
    """Return a sentence on what blocks the rest of the stack's delete, or ''.

    The user can then clear everything before deleting the stack again.
    """
    if not features.is_enabled(features.BLOCKERS):
        return ''
    message = str(error)
    known = error.blockers if isinstance(error, errors.InUse) else ()
    if known and all(blocker.is_own for blocker in known):
        return ''  # a refusal for the stack's own objects is only temporary
    known_ids = {blocker.id for blocker in known}
    # The stack's final reason names its recorded leftovers.
    known_ids |= {each.object_id for each in recorded}
    others = [
        blocker
        for blocker, _ in _cached_survey(resource)
        if blocker.id not in message and blocker.id not in known_ids
    ]
    if not others:
        return ''
    return f' Also in the way of this stack: {listed(others, said=message)}.'


@cachetools.cached(
    cachetools.TTLCache(maxsize=64, ttl=60),
    key=lambda resource: resource.context.request_id,
    lock=threading.Lock(),
)
def _cached_survey(resource: Resource) -> list[survey.Blocked]:
    """Survey the stack once a minute for each operation, and never raise.

    Heat tries a refused delete six times, and the deletes of many resources
    may be refused at once.
    """
    with contextlib.suppress(Exception), action_context.without_retries():
        return _survey_stack(resource)
    return []


def _survey_stack(resource: Resource) -> list[survey.Blocked]:
    """Return the blockers of all of a stack's resources, during its delete."""
    root = Stack.load(resource.context, resource.stack.root_stack_id())
    if root.action != root.DELETE:
        return []
    members = [leaf.member for leaf in inventory.leaves(root)]
    return survey.Survey(cloud.of(resource), root.tenant_id).blocked(members)
