"""The commands, as processes."""

import json

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base

HOSTILE = '$(id)\x1b[2J'


@base.slow
class Commands(base.Scenario):
    def openstack(self, *words, **how):
        return self.me.openstack('stack', *words, **how)

    def test_a_blocked_volume_is_listed_retained_and_recorded(self):
        files = {'inner.yaml': t.template(t.attached())}
        stack = self.create({'inner': t.resource('inner.yaml')}, files=files)
        volume = stack['volume']
        snapshot = {'volume_id': volume, 'name': HOSTILE, 'force': True}
        snapshot = self.me.api.post('cinder', '/snapshots', snapshot=snapshot)
        listed = self.openstack('blockers', 'list', stack.name, '-f', 'json')
        self.assertEqual(
            [
                {
                    'ID': snapshot['id'],
                    'Type': 'snapshot',
                    'Name': '$(id)?[2J',
                    'Blocks': 'inner/volume',
                    'Project': self.me.id,
                    'Next step': 'openstack volume snapshot delete '
                    + snapshot['id'],
                }
            ],
            json.loads(listed.stdout or 'null'),
            listed.stderr,
        )

        self.fails(stack.delete(), snapshot['id'])
        # A stack fails at once, while the rest of its resources go on.
        wait_for(
            lambda: not self.report('stacks')[0]['live_engine'],
            'the engine to let go',
        )
        (row,) = self.report('stacks')
        self.assertEqual(
            (stack.id, 'inner/volume', volume, False),
            tuple(
                row[k]
                for k in ('id', 'resource', 'physical_id', 'live_engine')
            ),
        )

        retain = 'resource', 'retain', stack.name, 'volume'
        self.me.add_user(f'{self.me.name}-reader', roles=['reader'])
        refused = self.openstack(*retain, user=f'{self.me.name}-reader')
        self.assertIn('not authorized', refused.stderr)
        retained = self.openstack(*retain)
        self.assertEqual(0, retained.returncode, retained.stderr)
        calls = len(self.me.calls('cinder'))
        self.deletes_cleanly(stack, leaving={'volumes': 1})
        self.assertEqual(calls, len(self.me.calls('cinder')))
        (row,) = self.report('leftovers')
        self.assertEqual(
            ('Retained', stack.id, f'openstack volume delete {volume}'),
            (row['cause'], row['stack_id'], row['command']),
        )

    def test_blockers_list_fails_if_a_service_cannot_be_asked(self):
        stack = self.create(t.network())
        # The client's token is one that the proxy has not seen.
        listing = f'neutron GET .*({stack["net"]}|{stack["subnet"]})'
        rule = self.cloud.proxy.inject(None, listing, proxy.page(503), 9)
        self.addCleanup(rule.end)
        done = self.openstack('blockers', 'list', stack.name)
        self.assertEqual(1, done.returncode)
        self.assertIn('incomplete: the network service', done.stderr)
