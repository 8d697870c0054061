"""A stack whose delete a volume's snapshot blocks."""

from heat_fixes.kinds import blockers
from tests.cloud import templates as t
from tests.unit.commands.operator import OperatorCase


class BlockedStackCase(OperatorCase):
    def setUp(self):
        super().setUp()
        self.stack = self.create(
            {'all': t.group(1, 'OS::Cinder::Volume', size=1)}
        )
        self.volume = self.stack['0']
        snapshot = {'volume_id': self.volume}
        self.me.api.post('cinder', '/snapshots', snapshot=snapshot)

    def mark(self, retain=True, api=None):
        hook = {'unset_hook': blockers.RETAIN_HOOKS[retain]}
        self.stack.signal('0', api, **hook)
