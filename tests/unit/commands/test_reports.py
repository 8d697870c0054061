"""``heat-fixes stacks``, ``heat-fixes leftovers`` and the notifications."""

import fixtures

from heat_fixes import database
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.cases import never_create
from tests.unit.commands.blocked import BlockedStackCase


class StacksAndLeftoversCommands(BlockedStackCase):
    def test_stacks_names_the_innermost_resource_that_has_failed(self):
        self.assertEqual(('', 0), (self.report('stacks'), self.status))
        self.fails(self.stack.delete())
        (row,) = self.report('stacks', '--json')
        self.assertEqual(
            ('all/0', self.volume, 1),
            (row['resource'], row['physical_id'], self.status),
        )
        self.assertIn('it has snapshots', row['reason'])
        self.useFixture(fixtures.EnvironmentVariable('COLUMNS', '80'))
        table = self.report('stacks')
        self.assertIn(self.volume, table)
        self.assertLessEqual(max(map(len, table.splitlines())), 80)
        self.assertEqual('', self.report('stacks', '--older-than', '5'))

    def test_stacks_lists_a_slow_stack_and_its_resume_is_notified(self):
        never_create(self)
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

    def test_a_stack_that_the_watchdog_fails_is_notified(self):
        self.die_in('neutron POST')
        stack = self.ends(self.start(t.network()), 'IN_PROGRESS')
        del self.cloud.keystone.tokens[self.me.api.token]
        self.fails(stack)
        (sent,) = self.sent('watchdog')
        self.assertEqual(stack.id, sent['stack_id'])
        self.assertIn('revoked', sent['reason'])

    def test_leftovers_lists_what_only_an_event_of_1_0_0_records(self):
        stack = self.create(t.only(t.cluster(), 'interface'))
        self.fault(
            'neutron (DELETE|GET) .*/networks/', proxy.EMPTY_200, case.ALWAYS
        )
        self.completes(stack.delete())
        (recorded,) = self.report('leftovers', '--json')
        database.write(case.SYNC_POINTS.delete())
        (parsed,) = self.report('leftovers', '--json')
        for key in ('type', 'physical_id', 'stack_id', 'cause', 'command'):
            self.assertEqual(recorded[key], parsed[key])
        self.report('leftovers', '--dismiss', parsed['id'])
        self.assertEqual([], self.report('leftovers', '--json'))

    def test_a_leftover_of_1_1_0_is_listed_and_never_acted_on(self):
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
            case.SYNC_POINTS.insert().values(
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
