"""Lists all that a stack's delete has yet to deal with, at every depth.

Heat's own list leaves out a replaced resource that is still to be deleted,
which a legacy stack keeps in its backup stack.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

from heat.engine import environment, resources
from heat.engine.resource import Resource
from heat.engine.stack import Stack
from heat.objects import resource as resource_objects

from heat_fixes import resource_data
from heat_fixes.kinds.survey import StackResource
from heat_fixes.resources import leftovers, ownership


class Leaf(NamedTuple):
    """A resource that has no nested stack."""

    member: StackResource
    resource: Resource
    # The stack that has the resource, or whose backup stack has it.
    stack: Stack


def undeleted(stack: Stack, name: str | None = None) -> Iterator[Resource]:
    """Yield the resources of one stack, with those that have been replaced.

    A replaced resource has the name of its replacement. With ``name``, only
    the resources of that name are yielded.
    """
    backup = None if stack.convergence else stack._backup_stack(False)
    definitions: dict[int, object] = {}  # Heat's cache of earlier templates
    for each in [stack] if backup is None else [stack, backup]:
        rows = resource_objects.Resource.get_all_active_by_stack(
            stack.context, each.id
        )
        for row in rows.values():
            if name not in (None, row.name):
                continue
            resource = each._resource_from_db_resource(row, definitions)
            if resource is not None:
                # Heat's resource has only weak references to these.
                resource._strong_references = each, definitions
                yield resource


def leaves(stack: Stack) -> list[Leaf]:
    """Return the leaves of a stack and of all its nested stacks."""
    found = list(_leaves(stack, _registered_types(), '', is_kept=False))
    # Any other ID in the properties may be the value of a hidden parameter.
    own_ids = {leaf.member.id for leaf in found}
    return [
        leaf._replace(
            member=leaf.member._replace(
                refers_to=tuple(
                    own_ids & leftovers.referenced_ids(leaf.resource)
                )
            )
        )
        for leaf in found
    ]


def _leaves(
    stack: Stack, types: dict[type, str], prefix: str, is_kept: bool
) -> Iterator[Leaf]:
    for resource in undeleted(stack):
        path = prefix + resource.name
        if not resource.has_nested():
            member = StackResource(
                path=path,
                type=types.get(type(resource)) or resource.type(),
                id=resource.resource_id or '',
                is_kept=is_kept
                or resource.t.deletion_policy() == resource.t.RETAIN,
                is_marked=resource_data.RETAIN in resource.data(),
                port_ids=_internal_port_ids(resource),
            )
            yield Leaf(member, resource, stack)
        elif (nested := resource.nested()) is not None:
            keeps_all = is_kept or ownership.is_kept(resource)
            yield from _leaves(nested, types, f'{path}/', keeps_all)


def _internal_port_ids(resource: Resource) -> tuple[str, ...]:
    ports = json.loads(resource.data().get('internal_ports') or '[]')
    return tuple(port['id'] for port in ports)


def _registered_types() -> dict[type, str]:
    """Return the name of each class's own type, which no mapping affects."""
    return {
        info.value: name
        for name, info in resources.global_env().registry._registry.items()
        if isinstance(info, environment.ClassResourceInfo)
    }
