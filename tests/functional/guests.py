"""A scenario that is run with each way of restarting an engine."""

from tests.cloud import templates as t
from tests.cloud.processes import wait_for


class WaitingGuest:
    def survives(self, restart):
        stack = self.start(t.waiting_for_a_guest(), disable_rollback=False)
        path = '/software_deployments'
        wait_for(lambda: self.me.api.get(self.heat.url, path), 'it', every=2)
        server = stack['server']
        restart()
        stack.signal('deployment', deploy_status_code=0)
        wait_for(lambda: stack.events('Resumed'), 'the resume', every=2)
        stack.signal('handle', status='SUCCESS')
        self.ends(stack, 'CREATE_COMPLETE')
        self.assertEqual(server, stack['server'])
        self.deletes_cleanly(stack)
