"""Chooses and marks the resources for ``openstack stack resource retain``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from heatclient import exc
from heatclient.v1.client import Client
from heatclient.v1.resources import Resource
from heatclient.v1.stacks import Stack
from osc_lib import exceptions

from heat_fixes.commands import osc_resources
from heat_fixes.kinds import retention
from heat_fixes.kinds.blockers import RETAIN_HOOKS
from heat_fixes.kinds.survey import REMOTE_STACK, Survey
from heat_fixes.text import printable, sanitize

COLUMNS = 'Resource', 'Type', 'ID', 'Why'
_NAMED = 'you have named it'


class Mark(NamedTuple):
    """The resources at one path that are to be retained.

    There are several if an update has replaced the resource or a parent.
    """

    path: str
    resources: list[Resource]
    why: str


def by_name(heat: Client, stack: Stack, names: Sequence[str]) -> list[Mark]:
    """Return the marks for some names, or raise ``CommandError`` for any."""
    if not names:
        return []
    by_path: dict[str, list[Resource]] = {}
    for path, resource in osc_resources.with_paths(heat, stack):
        by_path.setdefault(path, []).append(resource)
    paths = dict.fromkeys(_choose(list(by_path), name) for name in names)
    return [Mark(path, by_path[path], _NAMED) for path in paths]


def _choose(paths: list[str], wanted: str) -> str:
    """Return the path that is a name, or that alone ends with the name."""
    if wanted in paths:
        return wanted
    found = [path for path in paths if path.endswith(f'/{wanted}')]
    if len(found) == 1:
        return found[0]
    advice = f'Give one of {", ".join(found)}' if found else 'No such resource'
    raise exceptions.CommandError(printable(f'{wanted}: {advice}'))


def with_failed(
    inventory: osc_resources.Inventory,
    survey: Survey,
    named: list[Mark],
    undo: bool,
) -> tuple[list[Mark], list[str]]:
    """Add the failed leaves, and all that must stay, to the named resources.

    Return those marks, and a phrase for each failure that they do not end.
    """
    if inventory.lacks_guard:
        # What Heat hides could take a retained object with it.
        raise exceptions.CommandError(
            'This has no effect: --failed needs heat_fixes 2.0.0 or later on '
            'the engines, with its blockers feature'
        )
    leaves = inventory.leaves
    marks = {mark.path: mark for mark in named}
    under_named = tuple(f'{path}/' for path in marks)
    members = [
        member._replace(is_kept=True)
        if member.path.startswith(under_named)
        else member
        for member in inventory.members
    ]
    first = dict.fromkeys(_failed_paths(leaves), 'its delete has failed')
    # An undo must not release what a user has retained by name.
    for member in members:
        if member.is_marked and not undo:
            first.setdefault(member.path, 'it is retained already')
    first |= dict.fromkeys(marks, _NAMED)
    problems = []
    for path, why in retention.plan(survey, members, first).items():
        at_path = [leaf for leaf in leaves if leaf.member.path == path]
        if path in marks:
            continue
        if obstacle := _why_not_retain(at_path[0]):
            problems.append(f'{path} is not retained, because {obstacle}')
        else:
            marks[path] = Mark(path, [leaf.shown for leaf in at_path], why)
    if not (marks or problems):
        problems.append(
            'No resource has failed or is blocked, so nothing is marked. '
            'Delete the stack again. Its status reason is: '
            f'{sanitize(inventory.stack.stack_status_reason)}'
        )
    return list(marks.values()), problems


def _failed_paths(leaves: list[osc_resources.Leaf]) -> list[str]:
    """Return the paths of the leaves that have made the delete fail."""
    failed = [leaf for leaf in leaves if leaf.has_failed]
    # A legacy stack aborts every delete in progress as soon as one fails.
    at_fault = [leaf for leaf in failed if not leaf.is_aborted]
    return [leaf.member.path for leaf in at_fault or failed]


def _why_not_retain(leaf: osc_resources.Leaf) -> str | None:
    """Return why a leaf that has to stay is not marked, if it is not."""
    if leaf.member.type == REMOTE_STACK:
        return (
            f'it is stack {leaf.member.id} of another region or cloud. Run '
            'this command there, or retain it by name'
        )
    if not leaf.can_be_retained:
        return 'the delete has not reached its OS::Heat::Stack'
    return None


def send(
    heat: Client, marks: list[Mark], undo: bool
) -> tuple[list[tuple[str, ...]], list[str]]:
    """Retain or release resources, up to the first that Heat refuses.

    Return a row for each resource that is done, and Heat's refusal if any.

    A resource is retained only after all that it needs, and is released before
    them. A delete after an unfinished command thus fails again, and removes
    nothing that was to stay.
    """
    rows: dict[str, list[tuple[str, ...]]] = {mark.path: [] for mark in marks}
    refusals = []
    for mark in marks if undo else reversed(marks):
        why = 'it is no longer retained' if undo else mark.why
        try:
            for resource in _signal(heat, mark, undo):
                rows[mark.path].append(
                    (
                        mark.path,
                        resource.resource_type,
                        resource.physical_resource_id,
                        why,
                    )
                )
        except exc.HTTPException as error:
            refusals.append(_explained(mark.path, sanitize(error)))
            break
    return [row for path in rows for row in rows[path]], refusals


def _signal(heat: Client, mark: Mark, undo: bool) -> Iterator[Resource]:
    """Signal each stack that has a mark's resources, and yield those done."""
    # The signal clears a made-up hook. An engine without the plugin refuses an
    # unknown hook, whereas it would act on any other signal.
    release_hook, retain_hook = RETAIN_HOOKS
    is_named = mark.why == _NAMED
    details = {
        'unset_hook': release_hook if undo else retain_hook,
        'leaves_only': not is_named,
    }
    by_stack: dict[str, list[Resource]] = {}
    for resource in mark.resources:
        by_stack.setdefault(osc_resources.stack_of(resource), []).append(
            resource
        )
    for stack, resources in by_stack.items():
        try:
            heat.resources.signal(stack, resources[0].resource_name, details)
        except exc.HTTPNotFound:  # Its delete has finished meanwhile.
            if is_named:
                raise
        else:
            yield from resources


def _explained(path: str, refusal: str) -> str:
    """Return Heat's refusal of the signal, or what stock Heat's means."""
    if 'Invalid hook type' in refusal or 'Signal resource during' in refusal:
        return (
            'This has no effect: the engine lacks heat_fixes, or its blockers '
            'feature is off'
        )
    return f'{path}: {refusal}'
