"""Adds ``stack blockers list`` and ``stack resource retain`` to ``openstack``.

The commands need no Heat installed, and act with the caller's own rights. The
client shows each class's docstring as the command's help.

Every ``openstack`` command imports this module, so heatclient and most of
``kinds`` are imported only inside the functions that use them.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from osc_lib import exceptions
from osc_lib.command import command

from heat_fixes.kinds.blockers import RETAIN_HOOKS
from heat_fixes.text import printable, sanitize

if TYPE_CHECKING:
    from heatclient.v1.client import Client
    from heatclient.v1.resources import Resource
    from heatclient.v1.stacks import Stack

    from heat_fixes.kinds.kind import Cloud, Kind
    from heat_fixes.kinds.survey import StackResource

_COLUMNS = 'ID', 'Type', 'Name', 'Blocks', 'Project', 'Next step'
# How many levels of nested stacks to ask for. Heat lowers this to its own
# max_nested_stack_depth.
_NESTED_DEPTH = 100


class ListBlockers(command.Lister):
    """List the objects outside a stack that would prevent its delete.

    Each row shows one object, the resource that the object blocks, and a
    command that gets the object out of the way. Nested stacks are included.
    This command changes nothing, and does not need the heat_fixes plugin on
    the engines. It sees only the objects that you may see. If a service cannot
    be asked, the command says that the list is incomplete, and exits with
    status 1.
    """

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        """Return the parser for the command's arguments."""
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'stack',
            metavar='<stack>',
            help='Name or ID of the stack whose blockers to list',
        )
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        """Print the blockers that were found, then fail if a service did."""
        self._failures: list[str] = []
        status = super().run(parsed_args)
        if self._failures:
            reasons = '; '.join(self._failures)
            raise exceptions.CommandError(f'The list is incomplete: {reasons}')
        return status

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
        """Return the column headings, and a row for each blocker."""
        from heat_fixes.kinds import survey

        clients: Any = self.app.client_manager  # Plugins add its attributes.
        heat = clients.orchestration
        stack = _find_stack(heat, parsed_args.stack)
        members = _members(heat, stack)
        project_id = _project_of(stack)
        blocked = survey.survey(
            self._cloud(project_id), project_id, members, self._note_failure
        )
        rows = []
        for blocker, member in blocked:
            cells = (
                blocker.id,
                blocker.kind,
                blocker.name,
                member.path,
                blocker.project,
                blocker.next_step,
            )
            rows.append(tuple(printable(cell) for cell in cells))
        return _COLUMNS, rows

    def _cloud(self, project_id: str) -> Cloud:
        """Return a ``Cloud`` for a project, on the client's own session."""
        from heat_fixes.kinds.kind import Cloud

        clients: Any = self.app.client_manager
        endpoint_filter = {
            'interface': clients.interface or 'public',
            'region_name': clients.region_name or None,
        }
        return Cloud(
            session=clients.session,
            endpoint_options=lambda service: endpoint_filter,
            is_other_project=project_id != clients.session.get_project_id(),
        )

    def _note_failure(self, kind: Kind, error: Exception) -> None:
        why = sanitize(error)
        self._failures.append(f'the {kind.service} service failed ({why})')


class RetainResource(command.Command):
    """Make the next delete of a DELETE_FAILED stack skip one resource.

    The resource's object stays in the cloud, and is recorded as "Retained".
    This command does not delete the stack, so run "openstack stack delete"
    afterwards. You need the right to delete the stack. If the engines do not
    have the heat_fixes plugin, the command fails and changes nothing.
    """

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        """Return the parser for the command's arguments."""
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'stack',
            metavar='<stack>',
            help='Name or ID of the stack whose delete has failed',
        )
        parser.add_argument(
            'resource',
            metavar='<resource>',
            help='Name of the resource to retain, or its path through the '
            'nested stacks, such as group/0/volume',
        )
        parser.add_argument(
            '--undo',
            action='store_true',
            help='Withdraw an earlier request to retain the resource, so that '
            'the next delete of the stack deletes the resource too',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        """Send the engine the signal that retains or releases the resource."""
        from heatclient import exc

        clients: Any = self.app.client_manager  # Plugins add its attributes.
        heat = clients.orchestration
        stack = _find_stack(heat, parsed_args.stack)
        if stack.stack_status != 'DELETE_FAILED':
            raise exceptions.CommandError(
                f'The stack is {stack.stack_status}, not DELETE_FAILED'
            )
        resources = dict(_resources_with_paths(heat, stack))
        resource = _choose(resources, parsed_args.resource)
        # The signal clears a made-up hook. An engine without the plugin
        # refuses an unknown hook, whereas it would act on any other signal.
        release_hook, retain_hook = RETAIN_HOOKS
        hook = release_hook if parsed_args.undo else retain_hook
        try:
            heat.resources.signal(
                _stack_of(resource),
                resource.resource_name,
                {'unset_hook': hook},
            )
        except exc.HTTPException as error:
            message = sanitize(error)
            if _is_from_stock_heat(message):
                message = (
                    'This has no effect: the engine lacks heat_fixes, or '
                    'its blockers feature is off'
                )
            raise exceptions.CommandError(message) from None


def _is_from_stock_heat(message: str) -> bool:
    """Return whether an error is stock Heat's refusal of the retain signal."""
    return (
        'Invalid hook type' in message or 'Signal resource during' in message
    )


def _find_stack(heat: Client, name: str) -> Stack:
    """Return the stack with a name or ID, or raise ``CommandError``."""
    from heatclient import exc

    try:
        return heat.stacks.get(name, resolve_outputs=False)
    except exc.HTTPNotFound:
        message = f'Stack not found: {printable(name)}'
        raise exceptions.CommandError(message) from None


def _link(links: list[dict[str, str]], relation: str) -> str:
    (url,) = (link['href'] for link in links if link['rel'] == relation)
    return url


def _project_of(stack: Stack) -> str:
    """Return a stack's project, from its URL: ``PROJECT/stacks/NAME/ID``."""
    return _link(stack.links, 'self').split('/')[-4]


def _stack_of(resource: Resource) -> str:
    """Return the ``NAME/ID`` of the stack that a resource is directly in."""
    return '/'.join(_link(resource.links, 'stack').split('/')[-2:])


def _resources_with_paths(
    heat: Client, stack: Stack
) -> list[tuple[str, Resource]]:
    """Return a stack's resources at every depth, each after its path.

    A path has the names from the top down, such as ``group/0/volume``.
    """
    resources = heat.resources.list(
        stack.identifier, nested_depth=_NESTED_DEPTH
    )
    # A nested stack's ID is the physical ID of the resource that owns it.
    by_physical_id = {
        resource.physical_resource_id: resource for resource in resources
    }

    def path(resource: Resource) -> str:
        stack_id = _stack_of(resource).rpartition('/')[2]
        if stack_id == stack.id or stack_id not in by_physical_id:
            return resource.resource_name
        return f'{path(by_physical_id[stack_id])}/{resource.resource_name}'

    return [(path(resource), resource) for resource in resources]


def _members(heat: Client, stack: Stack) -> list[StackResource]:
    """Return a stack's resources that have an object, for ``survey``."""
    from heat_fixes.kinds.survey import StackResource

    resources = _resources_with_paths(heat, stack)
    kept_prefixes = _kept_prefixes(heat, resources)
    return [
        StackResource(
            path=path,
            type=resource.resource_type,
            id=resource.physical_resource_id,
            is_kept=f'{path}/'.startswith(kept_prefixes),
        )
        for path, resource in resources
        if resource.physical_resource_id
        and resource.resource_status != 'DELETE_COMPLETE'
    ]


def _kept_prefixes(
    heat: Client, resources: list[tuple[str, Resource]]
) -> tuple[str, ...]:
    """Return the paths of the resources that the stack's delete leaves alone.

    Each path ends with a slash, so that it is also a prefix of the resources
    nested under it. A resource is left alone if its template gives it an
    ``external_id`` or ``deletion_policy: Retain``. Only a literal policy in a
    HOT template is recognised, not one that comes from a parameter.
    """
    stacks = {
        _stack_of(resource)
        for path, resource in resources
        if _needs_template(path, resource)
    }
    definitions = {
        stack: heat.stacks.template(stack).get('resources') or {}
        for stack in stacks
    }
    prefixes = []
    for path, resource in resources:
        in_stack = definitions.get(_stack_of(resource), {})
        definition = in_stack.get(resource.resource_name, {})
        if (
            'external_id' in definition
            or str(definition.get('deletion_policy')).lower() == 'retain'
        ):
            prefixes.append(f'{path}/')
    return tuple(prefixes)


def _needs_template(path: str, resource: Resource) -> bool:
    """Return whether to fetch the template of the stack that has a resource.

    Each template costs a call, and a group can have many nested stacks of one
    server and its ports. So a nested stack's template is fetched only for a
    resource that can be blocked, and that is not a port.
    """
    from heat_fixes.kinds.survey import BY_TYPE

    is_top_level = '/' not in path
    if is_top_level:
        return True
    kind = BY_TYPE.get(resource.resource_type)
    return bool(kind and kind.blockers and kind.key != 'port')


def _choose(resources: dict[str, Resource], wanted: str) -> Resource:
    """Return the resource that has a path, or whose path alone ends with it.

    Raise ``CommandError`` if no resource matches, or if several do.
    """
    if wanted in resources:
        return resources[wanted]
    paths = [path for path in resources if path.endswith(f'/{wanted}')]
    if len(paths) == 1:
        return resources[paths[0]]
    advice = f'Give one of {", ".join(paths)}' if paths else 'No such resource'
    raise exceptions.CommandError(printable(f'{wanted}: {advice}'))
