"""Makes the rows of ``openstack stack blockers list``."""

from __future__ import annotations

from collections.abc import Iterator

from heat_fixes.commands.osc_resources import Inventory
from heat_fixes.kinds import blockers, catalog
from heat_fixes.kinds.blockers import Blocker, Remedy
from heat_fixes.kinds.survey import Blocked, Survey
from heat_fixes.text import first_few, sanitize

COLUMNS = 'ID', 'Type', 'Name', 'Blocks', 'Project', 'Next step'


def rows(survey: Survey, inventory: Inventory) -> list[tuple[str, ...]]:
    """Return a row for each blocker, with the least destructive step first."""
    by_object: dict[tuple[str, ...], list[Blocked]] = {}
    for blocker, member in survey.blocked(inventory.members):
        blocker = _with_details(survey, blocker)
        reports = by_object.setdefault(blocker.key, [])
        reports.append(Blocked(blocker, member))
    groups = sorted(by_object.values(), key=lambda each: _remedy(each).harm)
    return list(map(_row, groups))


def _row(reports: list[Blocked]) -> tuple[str, ...]:
    """Return the row of one object, from a report for each that it blocks."""
    blocker = reports[0].blocker
    paths = sorted({report.resource.path for report in reports})
    return (
        blocker.id,
        blocker.kind,
        blocker.name or '',
        ', '.join(paths),
        blocker.project,
        ' && '.join(_remedy(reports).commands),
    )


def _remedy(reports: list[Blocked]) -> Remedy:
    """Return the commands that end all of one object's blocks.

    A port that has to go needs no change to its settings first.
    """
    by_port: dict[str, list[Remedy]] = {}
    for blocker, member in reports:
        port = blocker if blocker.kind == 'port' else blocker.port
        by_port.setdefault(port.id if port else member.id, []).append(
            blocker.remedy
        )
    needed = sorted(
        remedy
        for remedies in by_port.values()
        for remedy in remedies
        if remedy.harm == max(remedies).harm
    )
    commands = (command for remedy in needed for command in remedy.commands)
    return Remedy(needed[-1].harm, tuple(dict.fromkeys(commands)))


def _with_details(survey: Survey, blocker: Blocker) -> Blocker:
    """Return a blocker with its name and project, as far as they are shown.

    A port whose server has gone is returned in place of that server.
    """
    kind = catalog.for_entry(blocker.kind, blocker.parent_id)
    if blocker.name is not None or kind is None:
        return blocker
    try:
        found = survey.cloud.get(kind, blocker.id)
    except Exception:  # The blocker is still worth listing.
        return blocker
    if found is None:
        # Another project's server may only be hidden.
        is_orphan = (
            kind.key == 'server' and blocker.project == survey.project_id
        )
        return blocker.port if is_orphan and blocker.port else blocker
    return blocker._replace(
        name=found.get('name') or found.get('floating_ip_address', ''),
        project=blocker.project or found.get('tenant_id', ''),
    )


def gaps(
    survey: Survey, inventory: Inventory, is_admin: bool
) -> Iterator[str]:
    """Yield a phrase for each reason why ``rows`` may be incomplete."""
    for service, error in survey.failures.items():
        yield f'the {service} service failed ({sanitize(error)})'
    if unknown := [
        f'{member.path} ({member.type})'
        for member in inventory.members
        if member.is_of_unknown_type and member.is_to_go
    ]:
        yield f'this command cannot look into {first_few(unknown)}'
    if paths := inventory.unknown_policies:
        yield f'it cannot read the deletion policy of {first_few(paths)}'
    reason = inventory.stack.stack_status_reason or ''
    if inventory.lacks_guard and 'deleting backup resources' in reason:
        yield 'Heat does not show the replaced resource that has failed'
    hidden = [
        leaf.member.path
        for leaf in inventory.leaves
        if leaf.has_failed
        and blockers.NOT_VISIBLE in (leaf.shown.resource_status_reason or '')
    ]
    if hidden and not is_admin:
        yield f'only an administrator can see what blocked {first_few(hidden)}'
