"""The ``openstack`` commands that list blockers and retain a resource."""

import argparse
import types
from unittest import mock

from heatclient import exc
from keystoneauth1 import session
from keystoneauth1.identity import v3
from osc_lib import exceptions

from heat_fixes.commands import osc
from heat_fixes.kinds import blockers
from tests.cloud import templates as t
from tests.unit.commands.blocked import BlockedStackCase


class OpenStackClientCommands(BlockedStackCase):
    def command(self, kind, *words):
        def shown(resource):
            stack = resource['stack_identity']
            link = {
                'rel': 'stack',
                'href': f'/{stack["stack_name"]}/{stack["stack_id"]}',
            }
            return types.SimpleNamespace(**resource, links=[link])

        self.heat = mock.Mock()
        self.heat.stacks.get.return_value = types.SimpleNamespace(
            id=self.stack.id,
            identifier=self.stack.id,
            stack_status=self.stack.status(),
            links=[{'rel': 'self', 'href': f'/{self.me.id}/stacks/n/i'}],
        )
        self.heat.stacks.template.return_value = self.template
        self.heat.resources.list.return_value = list(
            map(shown, self.stack.resources())
        )
        self.heat.resources.signal.side_effect = self.refusal
        login = v3.Password(
            self.cloud.urls['keystone'],
            username=self.me.name,
            password='any',
            project_id=self.me.id,
        )
        app = mock.Mock()
        app.client_manager = types.SimpleNamespace(
            orchestration=self.heat,
            session=session.Session(login),
            interface=None,
            region_name=None,
        )
        made = kind(app, argparse.Namespace())
        return made.take_action(made.get_parser('it').parse_args(words))

    template, refusal = {}, None

    def blockers(self):
        return [
            (row[1], row[3]) for row in self.command(osc.ListBlockers, 's')[1]
        ]

    def test_blockers_list_shows_the_path_of_a_nested_resource(self):
        self.assertEqual([('snapshot', 'all/0')], self.blockers())

    def test_blockers_list_skips_a_resource_with_a_retain_policy(self):
        self.template = {'resources': {'0': {'deletion_policy': 'retain'}}}
        self.assertEqual([], self.blockers())

    def test_blockers_list_shows_only_objects_from_outside_the_stack(self):
        self.stack = self.create(t.cluster())
        self.assertEqual([], self.blockers())
        port = {'network_id': self.stack['net']}
        self.me.api.post('neutron', '/ports', port=port)
        self.assertEqual(['port'], [kind for kind, _ in self.blockers()])

    def test_blockers_list_makes_no_more_calls_for_more_servers(self):
        def calls(count):
            server = t.server(networks=[{'subnet': t.ref('subnet')}])
            servers = {f's{n}': server for n in range(count)}
            self.stack = self.create(t.network() | servers)
            before = len(self.me.calls())
            self.assertEqual([], self.blockers())
            return len(self.me.calls()) - before

        self.assertEqual(calls(1), calls(4))

    def test_retain_with_undo_sends_the_release_signal(self):
        self.fails(self.stack.delete())
        self.command(osc.RetainResource, '--undo', 's', '0')
        sent = self.heat.resources.signal.call_args
        self.assertIn(blockers.RETAIN_HOOKS[False], str(sent))

    def test_retain_explains_each_way_in_which_it_is_refused(self):
        def said(name):
            arguments = osc.RetainResource, 's', name
            return str(
                self.assertRaises(
                    exceptions.CommandError, self.command, *arguments
                )
            )

        self.assertIn('not DELETE_FAILED', said('0'))
        self.fails(self.stack.delete())
        self.assertIn('No such resource', said('1'))
        self.refusal = exc.HTTPBadRequest('Signal resource during DELETE')
        self.assertIn('no effect', said('0'))
