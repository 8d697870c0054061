"""One volume's life in Nova and Cinder, apart from any API.

The fake services keep one for each volume, and tests/model.py is one.
"""

import uuid

from tests.fake.service import Refusal

GONE = 'gone'


class VolumeState:
    """Each ``start_`` method returns a request ID, or raises Refusal."""

    def __init__(self, multiattach=False):
        self.multiattach = multiattach
        self.status = 'available'
        self.in_cinder = {}  # 'reserved' or 'attached', by server
        self.in_nova = set()
        self.jobs = {}  # what the compute host has in hand, by request ID
        self.results = {}
        self.guest_refusals = 0
        self.detaches = []  # for each that reached Nova, was another running?
        self._letting_go = set()  # until the detach ends or is rolled back

    def advance(self):
        """Let the oldest job take one step."""
        for request_id, (_, job) in list(self.jobs.items())[:1]:
            if next(job, 'ended') == 'ended':
                del self.jobs[request_id]

    def finish(self):
        while self.jobs:
            self.advance()

    def recompute(self):
        states = set(self.in_cinder.values())
        self.status = 'reserved' if states else 'available'
        if 'attached' in states:
            self.status = 'in-use'

    def _start(self, subject, job):
        request_id = f'req-{uuid.uuid4()}'
        self.results[request_id] = 'Running'
        self.jobs[request_id] = subject, job(request_id)
        return request_id

    def start_attach(self, server_id, server_refuses, booting=False):
        def job(request_id):
            self.status = 'attaching'
            yield
            self.in_cinder[server_id] = 'attached'
            self.recompute()
            self.results[request_id] = 'Success'

        if server_refuses:
            raise Refusal(409, 'server state')
        free = ['available'] + ['in-use'] * self.multiattach
        taken = () if self.multiattach or booting else self.in_nova
        if self.status not in free or taken or server_id in self.in_nova:
            raise Refusal(400, 'invalid volume')
        self.in_nova.add(server_id)
        self.in_cinder[server_id] = self.status = 'reserved'
        return self._start(('attach', server_id), job)

    def start_detach(self, server_id, server_refuses):
        def job(request_id):
            yield
            if self.guest_refusals:
                self.guest_refusals -= 1
                self.status = 'in-use'
                self._letting_go.remove(server_id)
                yield
                self.results[request_id] = 'Error'
                return
            del self.in_cinder[server_id]
            self.recompute()
            yield
            self.in_nova.discard(server_id)
            self._letting_go.remove(server_id)
            self.results[request_id] = 'Success'

        self.detaches.append(server_id in self._letting_go)
        if server_id not in self.in_nova:
            raise Refusal(404, 'not attached')
        if server_refuses:
            raise Refusal(409, 'server state')
        if self.status != 'in-use':
            raise Refusal(400, 'invalid volume')
        self.status = 'detaching'
        self._letting_go.add(server_id)
        return self._start(('detach', server_id), job)

    def start_delete(self, has_snapshots):
        def job(request_id):
            yield
            self.status = GONE

        if self.status == GONE:
            raise Refusal(404, 'no volume')
        if self.status not in ('available', 'error') or has_snapshots:
            raise Refusal(400, 'invalid volume')
        self.status = 'deleting'
        return self._start(('delete', None), job)

    def drop_attachment(self, server_id):
        if server_id in self.in_nova:
            raise Refusal(409, 'Nova uses it')
        del self.in_cinder[server_id]
        self.recompute()

    def orphan(self, server_id, status='attached'):
        """Have Cinder alone remember an attachment."""
        self.in_cinder[server_id] = status
        self.recompute()

    def lose_server(self, server_id):
        self.in_nova.discard(server_id)
        if self.in_cinder.pop(server_id, None):
            self.recompute()
