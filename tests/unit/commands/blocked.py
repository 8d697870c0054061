"""A stack whose delete a volume's snapshot blocks."""

import json
import logging
import os

import fixtures
from heat.engine import notification
from oslo_config import cfg

from heat_fixes.commands import cli
from heat_fixes.kinds import blockers
from tests.cloud import templates as t
from tests.fake import watched


class BlockedStackCase(watched.WatchedCase):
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
        # The command is to use the test's options, and its open database.
        self.patchobject(cfg.ConfigOpts, '__call__')
        self.configure('database', connection=f'sqlite:///{os.devnull}')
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
