"""Reads a stack's resources, at every depth, through Heat's API.

A resource's *path* has the names from the top down, such as
``group/0/volume``.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from heatclient import exc
from heatclient.v1.client import Client
from heatclient.v1.resources import Resource
from heatclient.v1.stacks import Stack

from heat_fixes.kinds.blockers import INVENTORY
from heat_fixes.kinds.survey import REMOTE_STACK, StackResource

# How many levels of nested stacks to ask for. Heat lowers this to its own
# max_nested_stack_depth.
_NESTED_DEPTH = 100

_Json = dict[str, Any]


def project_of(stack: Stack) -> str:
    """Return a stack's project, from its URL: ``PROJECT/stacks/NAME/ID``."""
    return _links(stack)['self'].split('/')[-4]


def stack_of(resource: Resource) -> str:
    """Return the ``NAME/ID`` of the stack that a resource is directly in."""
    return '/'.join(_links(resource)['stack'].split('/')[-2:])


def _links(shown: Stack | Resource) -> dict[str, str]:
    return {link['rel']: link['href'] for link in shown.links}


def with_paths(heat: Client, stack: Stack) -> list[tuple[str, Resource]]:
    """Return a stack's resources, each after its path.

    A resource that has been replaced, and not yet deleted, shares its path
    with the replacement.
    """
    # Heat lists one resource of each name. A filter shows the others, unless
    # they have the same status.
    distinct = {
        (stack_of(each), each.resource_name, each.physical_resource_id): each
        for filters in ({'status': 'COMPLETE'}, {'status': 'FAILED'}, {})
        for each in heat.resources.list(
            stack.identifier, nested_depth=_NESTED_DEPTH, filters=filters
        )
    }
    resources = distinct.values()
    # A nested stack's ID is the physical ID of the resource that owns it.
    by_physical_id = {
        resource.physical_resource_id: resource for resource in resources
    }

    def path(resource: Resource) -> str:
        stack_id = stack_of(resource).rpartition('/')[2]
        if stack_id == stack.id or stack_id not in by_physical_id:
            return resource.resource_name
        return f'{path(by_physical_id[stack_id])}/{resource.resource_name}'

    return [(path(resource), resource) for resource in resources]


class Leaf(NamedTuple):
    """A resource that is yet to be deleted, and that has no nested stack."""

    member: StackResource
    # The resource as Heat's API shows it.
    shown: Resource
    # Whether its own top-level stack is DELETE_FAILED. That of an
    # ``OS::Heat::Stack`` is not, until the delete has reached it.
    can_be_retained: bool

    @property
    def has_failed(self) -> bool:
        """Return whether the resource's delete has failed."""
        return self.shown.resource_status == 'DELETE_FAILED'

    @property
    def is_aborted(self) -> bool:
        """Return whether its delete was only stopped, and did not time out."""
        reason = self.shown.resource_status_reason or ''
        is_stopped = reason.startswith('DELETE aborted')
        return is_stopped and 'Timed out' not in reason


class Inventory:
    """The leaves of a stack, with their real types and deletion policies.

    The resources of an ``OS::Heat::Stack`` count as nested, if this Heat has
    that stack. Otherwise the ``OS::Heat::Stack`` itself is a leaf.

    The engine's ``inventory`` guard supplies the leaves. Without that guard,
    they are worked out from what stock Heat shows.
    """

    def __init__(self, heat: Client, stack: Stack) -> None:
        self.leaves: list[Leaf] = []
        # The paths of the resources whose deletion policy cannot be read.
        self.unknown_policies: list[str] = []
        # Whether any leaf has come from stock Heat's list.
        self.lacks_guard = False
        self.stack = stack
        self._heat = heat
        self._environment = functools.cache(heat.stacks.environment)
        self._shown_stack = functools.cache(heat.stacks.get)
        self._template = functools.cache(heat.stacks.template)
        self._add(stack, prefix='', is_kept=False)

    @property
    def members(self) -> list[StackResource]:
        """Return the leaves in the form that a survey takes."""
        return [leaf.member for leaf in self.leaves]

    def _add(self, stack: Stack, prefix: str, is_kept: bool) -> None:
        """Add the leaves of a top-level stack, with a prefix to each path."""
        if stack.stack_status == 'DELETE_COMPLETE':
            return
        has_failed = stack.stack_status == 'DELETE_FAILED'
        for member, shown in self._from_guard(stack) or self._from_stock_heat(
            stack
        ):
            member = member._replace(
                path=prefix + member.path, is_kept=is_kept or member.is_kept
            )
            if remote := self._remote_stack(member):
                self._add(remote, f'{member.path}/', not member.is_to_go)
            else:
                self.leaves.append(Leaf(member, shown, has_failed))

    def _from_guard(
        self, stack: Stack
    ) -> list[tuple[StackResource, Resource]]:
        rows = self._heat.resources.list(
            stack.identifier, filters={'type': INVENTORY}
        )
        return [
            (StackResource(**getattr(row, INVENTORY)), row) for row in rows
        ]

    def _from_stock_heat(
        self, stack: Stack
    ) -> Iterator[tuple[StackResource, Resource]]:
        resources = [
            (path, resource)
            for path, resource in with_paths(self._heat, stack)
            if resource.resource_status != 'DELETE_COMPLETE'
        ]
        kept_prefixes = tuple(
            f'{path}/'
            for path, resource in resources
            if self._is_left_alone(path, resource)
        )
        for path, resource in resources:
            if 'nested' in _links(resource):
                continue
            self.lacks_guard = True
            environment = self._environment(stack_of(resource))
            mapped_type = _mapped_type(
                environment.get('resource_registry') or {},
                resource.resource_name,
                resource.resource_type,
            )
            is_kept = f'{path}/'.startswith(kept_prefixes)
            object_id = resource.physical_resource_id
            yield (
                StackResource(path, mapped_type, object_id, is_kept),
                resource,
            )

    def _remote_stack(self, member: StackResource) -> Stack | None:
        if member.type == REMOTE_STACK and member.id:
            with contextlib.suppress(exc.HTTPNotFound):  # as in another region
                return self._heat.stacks.get(member.id, resolve_outputs=False)
        return None

    def _is_left_alone(self, path: str, resource: Resource) -> bool:
        """Return whether the template has a resource's object stay."""
        stack = stack_of(resource)
        template = self._template(stack)
        definitions = template.get('resources') or template.get('Resources')
        definition = (definitions or {}).get(resource.resource_name, {})
        policy = definition.get(
            'deletion_policy', definition.get('DeletionPolicy')
        )
        if isinstance(policy, dict):
            name = policy.get('get_param', policy.get('Ref'))
            shown = self._shown_stack(stack, resolve_outputs=False)
            policy = shown.parameters.get(str(name))
            if str(policy).lower() not in ('delete', 'retain', 'snapshot'):
                self.unknown_policies.append(path)
        return 'external_id' in definition or str(policy).lower() == 'retain'


def _mapped_type(registry: _Json, resource_name: str, type_name: str) -> str:
    """Return the type to which a ``resource_registry`` maps a resource's.

    As in Heat, a mapping for the one resource comes first, and then the
    mappings of the type or of a prefix with "*", in alphabetical order.
    """
    for_resource = registry.get('resources', {}).get(resource_name, {})
    seen = set()
    while type_name not in seen:
        seen.add(type_name)
        targets = [for_resource.get(type_name)]
        for pattern, target in sorted(registry.items()):
            if pattern == type_name:
                targets.append(target)
            elif pattern.endswith('*') and type_name.startswith(pattern[:-1]):
                rest = type_name[len(pattern) - 1 :]
                targets.append(target.replace('*', rest))
        names = (each for each in targets if isinstance(each, str))
        type_name = next(names, type_name)
    return type_name
