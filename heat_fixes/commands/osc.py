"""Adds ``stack blockers list`` and ``stack resource retain`` to ``openstack``.

The commands need no Heat installed, and act with the caller's own rights. The
client shows each class's docstring as the command's help.

Every ``openstack`` command imports this module, so heatclient and most of the
plugin are imported only inside the functions that use them.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from osc_lib import exceptions
from osc_lib.command import command

from heat_fixes.text import printable

if TYPE_CHECKING:
    from heatclient.v1.stacks import Stack

    from heat_fixes.kinds.survey import Survey

_Table = tuple[tuple[str, ...], list[tuple[str, ...]]]


class _StackCommand(command.Lister):
    """A command that prints the rows that it has, even if it then fails."""

    # The error to raise once the rows are printed, if any.
    _error = ''

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        """Return a parser that takes a stack, and fits the table's width."""
        parser = super().get_parser(prog_name)
        parser.set_defaults(fit_width=True)
        parser.add_argument(
            'stack', metavar='<stack>', help='Name or ID of the stack'
        )
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        """Print the rows, and then raise any error."""
        status = super().run(parsed_args)
        if self._error:
            raise exceptions.CommandError(printable(self._error))
        return status

    @property
    def _clients(self) -> Any:
        return self.app.client_manager  # Plugins add its attributes.

    def _find_stack(self, name: str) -> Stack:
        """Return the stack with a name or ID, or raise ``CommandError``."""
        from heatclient import exc

        heat = self._clients.orchestration
        try:
            return heat.stacks.get(name, resolve_outputs=False)
        except exc.HTTPNotFound:
            message = f'Stack not found: {printable(name)}'
            raise exceptions.CommandError(message) from None

    def _survey(self, stack: Stack) -> Survey:
        """Return a survey of a stack's project, on the client's session."""
        from heat_fixes.commands import osc_resources
        from heat_fixes.kinds import kind, survey

        clients, project_id = self._clients, osc_resources.project_of(stack)
        endpoint_filter = {
            'interface': clients.interface or 'public',
            'region_name': clients.region_name or None,
        }
        cloud = kind.CommandCloud(
            session=clients.session,
            endpoint_options=lambda service: endpoint_filter,
            is_other_project=project_id != clients.session.get_project_id(),
        )
        return survey.Survey(cloud, project_id)


class ListBlockers(_StackCommand):
    """List the objects outside a stack that would prevent its delete.

    Each row shows one object, the resources that the object blocks, and the
    least destructive command that gets the object out of the way. Nested
    stacks are included. This command changes nothing, and does not need the
    heat_fixes plugin on the engines. It sees only the objects that you may
    see. If it cannot look into some resource, it says that the list is
    incomplete, and exits with status 1.
    """

    def take_action(self, parsed_args: argparse.Namespace) -> _Table:
        """Return the column headings, and a row for each blocker."""
        from heat_fixes.commands import osc_blockers, osc_resources

        stack = self._find_stack(parsed_args.stack)
        inventory = osc_resources.Inventory(self._clients.orchestration, stack)
        survey = self._survey(stack)
        rows = osc_blockers.rows(survey, inventory)
        is_admin = 'admin' in (self._clients.auth_ref.role_names or ())
        if gaps := list(osc_blockers.gaps(survey, inventory, is_admin)):
            self._error = f'The list is incomplete: {"; ".join(gaps)}'
        return osc_blockers.COLUMNS, _printable(rows)


class RetainResource(_StackCommand):
    """Make the next delete of a DELETE_FAILED stack skip some resources.

    The resources' objects stay in the cloud, and are recorded as "Retained".
    This command prints what it has marked. It does not delete the stack, so
    run "openstack stack delete" afterwards. You need the right to delete the
    stack. If the engines do not have the heat_fixes plugin, the command fails
    and changes nothing.
    """

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        """Return the parser for the command's arguments."""
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'resources',
            metavar='<resource>',
            nargs='*',
            help='Name of a resource to retain, or its path through the '
            'nested stacks, such as group/0/volume',
        )
        parser.add_argument(
            '--failed',
            action='store_true',
            help='Retain each resource whose delete has failed or is blocked, '
            'at any depth, and each that has to stay with those',
        )
        parser.add_argument(
            '--undo',
            action='store_true',
            help='Withdraw an earlier request to retain the resources, so '
            'that the next delete of the stack deletes them too',
        )
        # Otherwise argparse takes no resource after a flag.
        vars(parser)['parse_args'] = parser.parse_intermixed_args
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> _Table:
        """Retain or release resources, and return a row for each."""
        from heat_fixes.commands import osc_resources, osc_retain

        if not (parsed_args.resources or parsed_args.failed):
            raise exceptions.CommandError('Name a resource, or give --failed')
        heat = self._clients.orchestration
        stack = self._find_stack(parsed_args.stack)
        if stack.stack_status != 'DELETE_FAILED':
            raise exceptions.CommandError(
                f'The stack is {stack.stack_status}, not DELETE_FAILED'
            )
        marks = osc_retain.by_name(heat, stack, parsed_args.resources)
        problems: list[str] = []
        if parsed_args.failed:
            marks, problems = osc_retain.with_failed(
                osc_resources.Inventory(heat, stack),
                self._survey(stack),
                marks,
                parsed_args.undo,
            )
        rows, refusals = osc_retain.send(heat, marks, parsed_args.undo)
        self._error = '; '.join(refusals + problems)
        return osc_retain.COLUMNS, _printable(rows)


def _printable(rows: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    return [tuple(map(printable, row)) for row in rows]
