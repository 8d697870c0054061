"""Runs the two ``openstack`` commands on the fake."""

import argparse
import io
import json
import types
from unittest import mock

from heat.common import exception
from heatclient import exc
from keystoneauth1 import session
from keystoneauth1.identity import v3
from osc_lib import exceptions

from heat_fixes.commands import osc
from tests.unit.commands.operator import OperatorCase


class HeatClient:
    """Answers as python-heatclient does, from a stack's engine."""

    def __init__(self, stack):
        self._stack = stack
        self.stacks = types.SimpleNamespace(
            get=self._get,
            environment=lambda name: self._call('get_environment', name),
            template=lambda name: self._call('get_template', name),
        )
        self.resources = types.SimpleNamespace(
            list=self._list, signal=self.signal
        )

    def _call(self, method, name, **arguments):
        call = self._stack.call
        try:
            identity = call('identify_stack', stack_name=name.split('/')[-1])
            return call(method, stack_identity=identity, **arguments)
        except (exception.EntityNotFound, exception.NotFound) as error:
            raise exc.HTTPNotFound(str(error)) from None
        except exception.HeatException as error:
            raise exc.HTTPBadRequest(str(error)) from None

    def _get(self, name, resolve_outputs):
        (shown,) = self._call('show_stack', name, resolve_outputs=False)
        identity = shown['stack_identity']
        return types.SimpleNamespace(
            id=identity['stack_id'],
            identifier=identity['stack_id'],
            stack_status=f'{shown["stack_action"]}_{shown["stack_status"]}',
            stack_status_reason=shown['stack_status_reason'],
            parameters=shown['parameters'],
            links=[_link('self', identity)],
        )

    def _list(self, name, **arguments):
        def as_shown(row):
            links = [_link('stack', row['resource_identity'])]
            if 'nested_stack_id' in row:
                links.append(_link('nested', row['nested_stack_id']))
            status = f'{row["resource_action"]}_{row["resource_status"]}'
            row = row | {'links': links, 'resource_status': status}
            return types.SimpleNamespace(**row)

        rows = self._call('list_stack_resources', name, **arguments)
        return list(map(as_shown, json.loads(json.dumps(rows))))

    def signal(self, name, resource_name, details):
        self._call(
            'resource_signal',
            name,
            resource_name=resource_name,
            details=details,
        )


def _link(relation, identity):
    path = '/{tenant}/stacks/{stack_name}/{stack_id}'.format(**identity)
    return {'rel': relation, 'href': path}


class TenantCase(OperatorCase):
    def openstack(self, kind, stack, *words):
        """Return the rows that are printed, and set ``error``."""
        login = v3.Password(
            self.cloud.urls['keystone'],
            username=self.me.name,
            password='any',
            project_id=self.me.id,
        )
        app = mock.Mock(stdout=io.StringIO())
        app.client_manager = types.SimpleNamespace(
            orchestration=HeatClient(stack),
            session=session.Session(login),
            auth_ref=types.SimpleNamespace(role_names=['member']),
            interface=None,
            region_name=None,
        )
        command = kind(app, argparse.Namespace())
        words = '-f', 'json', stack.name, *words
        self.error = ''
        try:
            command.run(command.get_parser('it').parse_args(words))
        except exceptions.CommandError as error:
            self.error = str(error)
        return json.loads(app.stdout.getvalue() or '[]')

    def blockers(self, stack, *columns):
        rows = self.openstack(osc.ListBlockers, stack)
        columns = columns or ('Type', 'Blocks')
        return [tuple(row[name] for name in columns) for row in rows]

    def retain(self, stack, *words):
        rows = self.openstack(osc.RetainResource, stack, *words)
        return sorted(row['Resource'] for row in rows)

    def add_port(self, network_id, **fields):
        port = {'network_id': network_id, **fields}
        return self.me.api.post('neutron', '/ports', port=port)['id']

    def add_snapshot(self, volume_id):
        snapshot = {'volume_id': volume_id, 'force': True}
        return self.me.api.post('cinder', '/snapshots', snapshot=snapshot)[
            'id'
        ]
