"""Commands for the ``openstack`` client. They need no Heat installed.

Every ``openstack`` command imports this, so the rest is imported on use.
"""

import argparse
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

from heat_fixes.kinds.blockers import RETAIN_HOOKS
from heat_fixes.text import printable, sanitize

_COLUMNS = 'ID', 'Type', 'Name', 'Blocks', 'Project', 'Next step'
_DEEPEST = 100  # Heat lowers it to max_nested_stack_depth


def _find_stack(heat: Any, name: str) -> Any:
    from heatclient import exc

    try:
        return heat.stacks.get(name, resolve_outputs=False)
    except exc.HTTPNotFound:
        message = f'Stack not found: {printable(name)}'
        raise exceptions.CommandError(message) from None


def _home(resource: Any) -> str:
    """The name and ID of the stack that a resource is in."""
    (href,) = (x['href'] for x in resource.links if x['rel'] == 'stack')
    return '/'.join(href.split('/')[-2:])


def _resources(heat: Any, stack: Any) -> list[tuple[str, Any]]:
    """Each with its path, such as ``group/0/volume``."""
    listed = heat.resources.list(stack.identifier, nested_depth=_DEEPEST)
    parents = {each.physical_resource_id: each for each in listed}

    def path(resource: Any) -> str:
        home = _home(resource).rpartition('/')[2]
        parent = parents.get(home) if home != stack.id else None
        above = f'{path(parent)}/' if parent else ''
        return above + resource.resource_name

    return [(path(each), each) for each in listed]


def _kept(heat: Any, resources: list[Any], kinds: Any) -> tuple[str, ...]:
    """The paths that are retained or external, each with a final slash."""
    # A template costs a call, so not those of a group's many servers.
    homes = {
        _home(each)
        for path, each in resources
        if '/' not in path
        or (
            (kind := kinds.get(each.resource_type))
            and kind.blockers
            and kind.key != 'port'
        )
    }
    defined = {
        h: heat.stacks.template(h).get('resources') or {} for h in homes
    }
    return tuple(
        f'{path}/'
        for path, each in resources
        for mine in [defined.get(_home(each), {}).get(each.resource_name, {})]
        if 'external_id' in mine
        or str(mine.get('deletion_policy')).lower() == 'retain'
    )


class ListBlockers(command.Lister):
    """List what outside a stack would stop its delete. Changes nothing."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument('stack', metavar='<stack>', help='Name or ID')
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        self._failures: list[str] = []
        status = super().run(parsed_args)
        if self._failures:
            said = '; '.join(self._failures)
            raise exceptions.CommandError(f'The list is incomplete: {said}')
        return status

    def take_action(self, parsed_args: argparse.Namespace) -> Any:
        from heat_fixes.kinds import kind, survey

        clients: Any = self.app.client_manager
        heat = clients.orchestration
        stack = _find_stack(heat, parsed_args.stack)
        resources = _resources(heat, stack)
        kept = _kept(heat, resources, survey.BY_TYPE)

        def failed(row: kind.Kind, error: Exception) -> None:
            why = sanitize(error)
            self._failures.append(f'the {row.service} service failed ({why})')

        members = [
            survey.StackResource(
                path,
                each.resource_type,
                each.physical_resource_id,
                f'{path}/'.startswith(kept),
            )
            for path, each in resources
            if each.physical_resource_id
            and each.resource_status != 'DELETE_COMPLETE'
        ]
        (link,) = (x['href'] for x in stack.links if x['rel'] == 'self')
        project_id = link.split('/')[-4]
        where = {
            'interface': clients.interface or 'public',
            'region_name': clients.region_name or None,
        }
        foreign = project_id != clients.session.get_project_id()
        cloud = kind.Cloud(clients.session, lambda service: where, foreign)
        rows = [
            (b.id, b.kind, b.name, member.path, b.project, b.next_step)
            for b, member in survey.survey(cloud, project_id, members, failed)
        ]
        return _COLUMNS, [tuple(map(printable, row)) for row in rows]


class RetainResource(command.Command):
    """Have the next delete of a DELETE_FAILED stack leave a resource alone.

    The object stays in the cloud, and is recorded as left. This has no effect
    unless the engines have the heat_fixes plugin.
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument('stack', metavar='<stack>', help='Name or ID')
        parser.add_argument(
            'resource',
            metavar='<resource>',
            help='Its name, or a path such as group/0/volume',
        )
        parser.add_argument(
            '--undo', action='store_true', help='Delete it after all'
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from heatclient import exc

        clients: Any = self.app.client_manager
        heat = clients.orchestration
        stack = _find_stack(heat, parsed_args.stack)
        if stack.stack_status != 'DELETE_FAILED':
            raise exceptions.CommandError(
                f'The stack is {stack.stack_status}, not DELETE_FAILED'
            )
        chosen = _choose(dict(_resources(heat, stack)), parsed_args.resource)
        # An engine without the plugin refuses an unknown hook, whereas it
        # would act on any other signal.
        signal = {'unset_hook': RETAIN_HOOKS[not parsed_args.undo]}
        try:
            heat.resources.signal(_home(chosen), chosen.resource_name, signal)
        except exc.HTTPException as error:
            said = sanitize(error)
            if 'Invalid hook type' in said or 'Signal resource during' in said:
                said = 'This has no effect: the engine lacks heat_fixes'
            raise exceptions.CommandError(said) from None


def _choose(resources: dict[str, Any], wanted: str) -> Any:
    if wanted in resources:
        return resources[wanted]
    paths = [path for path in resources if path.endswith(f'/{wanted}')]
    if len(paths) == 1:
        return resources[paths[0]]
    choice = f'Give one of {", ".join(paths)}' if paths else 'No such resource'
    raise exceptions.CommandError(printable(f'{wanted}: {choice}'))
