"""The commands and the retain guard, in this process and on the fake."""

import argparse
import json
import logging
import types
from unittest import mock

import fixtures
from heat.common import exception
from heat.engine import notification
from heatclient import exc
from keystoneauth1 import session
from keystoneauth1.identity import v3
from osc_lib import exceptions
from oslo_config import cfg

from heat_fixes import database
from heat_fixes.commands import cli, osc, reports
from heat_fixes.engine import db
from heat_fixes.kinds import blockers
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, watched
from tests.unit import test_guards


class Blocked(watched.WatchedCase):
    def setUp(self):
        super().setUp()
        self.notify = self.patchobject(notification, 'notify')
        self.stack = self.create(
            {'all': t.group(1, 'OS::Cinder::Volume', size=1)}
        )
        self.volume = self.stack['0']
        snapshot = {'volume_id': self.volume}
        self.me.api.post('cinder', '/snapshots', snapshot=snapshot)

    def report(self, *words):
        self.patchobject(reports, '_connect')
        self.patchobject(logging, 'disable')
        out = self.useFixture(fixtures.StringStream('out')).stream
        with fixtures.MonkeyPatch('sys.stdout', out):
            self.status = cli.main(words)
        out.seek(0)
        return json.loads(out.read()) if '--json' in words else out.read()

    def mark(self, retain=True, api=None):
        hook = {'unset_hook': blockers.RETAIN_HOOKS[retain]}
        self.stack.signal('0', api, **hook)

    def sent(self, what):
        calls = [each.args for each in self.notify.call_args_list]
        return [each[3] for each in calls if each[1] == f'heat_fixes.{what}']


class Retain(Blocked):
    def test_it_is_recorded_and_outlasts_the_stack(self):
        self.fails(self.stack.delete())
        self.mark()
        self.deletes_cleanly(self.stack, {'volumes': 1, 'snapshots': 1})
        (row,) = self.report('leftovers', '--json')
        self.assertEqual([row], self.sent('leftover'))
        self.assertEqual(
            f'openstack volume delete {self.volume}', row['command']
        )
        self.assertEqual('', self.report('leftovers', '--project', 'other'))

    def test_it_can_be_dismissed(self):
        self.fails(self.stack.delete())
        self.mark()
        self.completes(self.stack.delete())
        self.report('leftovers', '--dismiss', self.volume, '--project', 'x')
        self.assertEqual(2, self.status)
        self.report('leftovers', '--dismiss', f' {self.volume} ')
        self.assertEqual(('', 0), (self.report('leftovers'), self.status))
        (row,) = self.report('leftovers', '--all', '--json')
        self.assertEqual(('closed', 0), (row['state'], self.status))
        self.report('leftovers', '--dismiss', row['id'])
        self.assertEqual(2, self.status)
        self.assertTrue(self.me.volume(self.volume))

    def test_it_can_be_undone(self):
        self.fails(self.stack.delete())
        self.mark()
        self.mark(False)
        self.fails(self.stack.delete())

    def test_only_after_a_failed_delete(self):
        self.assertRaises(exception.NotSupported, self.mark)

    def test_not_by_a_reader_or_a_guest(self):
        self.cloud.keystone.add('role', id='reader', name='reader')
        self.fails(self.stack.delete())
        cfg.CONF.set_override('enforce_new_defaults', True, 'oslo_policy')
        for role in ('reader', 'heat_stack_user'):
            api = self.me.add_user(role, roles=[role])
            self.assertRaises(exception.Forbidden, self.mark, api=api)


class Reports(Blocked):
    def test_the_innermost_resource_at_fault(self):
        self.assertEqual(('', 0), (self.report('stacks'), self.status))
        self.fails(self.stack.delete())
        (row,) = self.report('stacks', '--json')
        self.assertEqual(
            ('all/0', self.volume, 1),
            (row['resource'], row['physical_id'], self.status),
        )
        self.assertIn('it has snapshots', self.report('stacks'))
        self.assertEqual('', self.report('stacks', '--older-than', '5'))

    def test_a_stack_in_progress_and_its_engine(self):
        test_guards.never_create(self)
        stack = self.start({'p\x1b': t.pause()})
        stack.wait(5)
        self.assertEqual('', self.report('stacks'))
        (row,) = self.report('stacks', '--json', '--stuck-after', '0')
        self.assertTrue(row['live_engine'])
        self.assertNotIn('\x1b', self.report('stacks', '--stuck-after', '0'))
        self.engine.die()
        self.patrol(stack, 30)
        self.assertEqual(
            [stack.id], [e['stack_id'] for e in self.sent('resume')]
        )

    def test_the_watchdogs_verdict_is_announced(self):
        self.die_in('neutron POST')
        stack = self.ends(self.start(t.network()), 'IN_PROGRESS')
        del self.cloud.keystone.tokens[self.me.api.token]
        self.fails(stack)
        (sent,) = self.sent('watchdog')
        self.assertEqual(stack.id, sent['stack_id'])
        self.assertIn('revoked', sent['reason'])

    def test_what_only_an_event_of_1_0_0_records(self):
        stack = self.create(t.only(t.cluster(), 'interface'))
        self.fault(
            'neutron (DELETE|GET) .*/networks/', proxy.EMPTY_200, case.ALWAYS
        )
        self.completes(stack.delete())
        (recorded,) = self.report('leftovers', '--json')
        database.write(db.sql.delete(db._Point.__table__))
        (parsed,) = self.report('leftovers', '--json')
        for key in ('type', 'physical_id', 'stack_id', 'cause', 'command'):
            self.assertEqual(recorded[key], parsed[key])
        self.report('leftovers', '--dismiss', parsed['id'])
        self.assertEqual([], self.report('leftovers', '--json'))

    def test_a_row_of_1_1_0_is_listed_and_never_acted_on(self):
        volume = self.me.new_volume()
        stored = {
            'type': 'OS::Cinder::Volume',
            'physical_id': volume,
            'project': self.me.id,
            'stack_name': self.stack.name,
            'stack_id': self.stack.id,
            'resource': 'old',
            'time': '2026-01-01T00:00:00Z',
            'cause': 'Assumed gone',
            'why': 'It was unreadable.',
            'command': f'openstack volume delete {volume}',
        }
        database.write(
            db.sql.insert(db._Point.__table__).values(
                entity_id='heat_fixes_leftover_1',
                traversal_id='any',
                is_update=False,
                atomic_key=0,
                stack_id=self.stack.id,
                input_data=stored,
            )
        )
        self.fails(self.stack.delete())
        self.follow_up()
        (row,) = self.report('leftovers', '--json')
        self.assertEqual(
            stored | {'id': 'any', 'state': 'open', 'outcome': ''}, row
        )
        self.assertTrue(self.me.volume(volume))
        self.report('leftovers', '--dismiss', 'any')
        self.assertEqual([], self.report('leftovers', '--json'))


class Client(Blocked):
    def command(self, kind, *words):
        def shown(resource):
            home = resource['stack_identity']
            link = {
                'rel': 'stack',
                'href': f'/{home["stack_name"]}/{home["stack_id"]}',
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

    def test_a_nested_resources_path(self):
        self.assertEqual([('snapshot', 'all/0')], self.blockers())

    def test_what_is_retained_cannot_be_blocked(self):
        self.template = {'resources': {'0': {'deletion_policy': 'retain'}}}
        self.assertEqual([], self.blockers())

    def test_the_stacks_own_objects_are_no_rows(self):
        self.stack = self.create(t.cluster())
        self.assertEqual([], self.blockers())
        port = {'network_id': self.stack['net']}
        self.me.api.post('neutron', '/ports', port=port)
        self.assertEqual(['port'], [kind for kind, _ in self.blockers()])

    def test_more_ports_and_servers_cost_no_more_calls(self):
        def calls(count):
            server = t.server(networks=[{'subnet': t.ref('subnet')}])
            servers = {f's{n}': server for n in range(count)}
            self.stack = self.create(t.network() | servers)
            before = len(self.me.calls())
            self.assertEqual([], self.blockers())
            return len(self.me.calls()) - before

        self.assertEqual(calls(1), calls(4))

    def test_retain_can_be_undone(self):
        self.fails(self.stack.delete())
        self.command(osc.RetainResource, '--undo', 's', '0')
        sent = self.heat.resources.signal.call_args
        self.assertIn(blockers.RETAIN_HOOKS[False], str(sent))

    def test_retain_says_what_is_wrong(self):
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
