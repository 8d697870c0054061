"""A model of one volume in Nova and Cinder, behind the plugin's VolumeApi.

tests/contract.py holds it to what the real services do.
"""

import collections

from heat_fixes.clients import volumes
from heat_fixes.clients.volumes import Answer, Outcome

VOLUME = 'v'


class Model:
    def __init__(self, multiattach=False):
        self.multiattach = multiattach
        self.clock = 1000.0
        self.status = 'available'
        self.in_cinder = {}  # 'reserved' or 'attached', by server
        self.in_nova = set()
        self.servers = collections.defaultdict(
            lambda: volumes.Server('active')
        )
        self.jobs = {}  # what the compute host has in hand, by request ID
        self.results = {}
        self.deleted = set()
        self.faults = []  # for the next requests that change something
        self.guest_refusals = 0
        self.detaches = []  # for each that reached Nova, was another running?
        self.shown_snapshots = []
        self._letting_go = set()  # until the detach ends or is rolled back

    def advance(self):
        """Let the oldest job take one step."""
        for request_id, (_, job) in list(self.jobs.items())[:1]:
            if next(job, 'ended') == 'ended':
                del self.jobs[request_id]

    def finish(self):
        while self.jobs:
            self.advance()

    def _recompute(self):
        states = set(self.in_cinder.values())
        self.status = 'reserved' if states else 'available'
        if 'attached' in states:
            self.status = 'in-use'

    def _start(self, subject, job):
        request_id = f'req-{len(self.results)}'
        self.results[request_id] = 'Running'
        self.jobs[request_id] = subject, job(request_id)
        return Answer(Outcome.ACCEPTED, '', request_id)

    def _request(self, handle):
        fault = self.faults.pop(0) if self.faults else None
        if fault == 'conflict':
            return Answer(Outcome.CONFLICT, 'busy')
        if fault == 'invalid':
            return Answer(Outcome.INVALID, 'invalid')
        answer = None if fault == 'lost request' else handle()
        return Answer(Outcome.UNKNOWN, 'lost') if fault else answer

    def _server_refuses(self, server_id):
        server = self.servers[server_id]
        return server.locked or server.task or server.state != 'active'

    # The VolumeApi.

    def now(self):
        return self.clock

    def volume(self, volume_id):
        attached = {
            server_id: volumes.Attachment(server_id)
            for server_id, state in self.in_cinder.items()
            if state == 'attached'
        }
        return volumes.Volume(self.status, attached, self.multiattach)

    def reservations(self, volume_id):
        return {each: volumes.Attachment(each) for each in self.in_cinder}

    def snapshots(self, volume_id):
        return self.shown_snapshots

    def server(self, server_id):
        return self.servers[server_id]

    def is_mapped(self, server_id, volume_id):
        return server_id in self.in_nova

    def detach_result(self, server_id, request_id):
        return self.results[request_id]

    def attach(self, server_id, volume_id, device):
        def job(request_id):
            self.status = 'attaching'
            yield
            self.in_cinder[server_id] = 'attached'
            self._recompute()

        def handle():
            if self._server_refuses(server_id):
                return Answer(Outcome.CONFLICT, 'server state')
            free = ['available'] + ['in-use'] * self.multiattach
            taken = self.in_nova if not self.multiattach else ()
            if self.status not in free or taken or server_id in self.in_nova:
                return Answer(Outcome.INVALID, 'invalid volume')
            self.in_nova.add(server_id)
            self.in_cinder[server_id] = self.status = 'reserved'
            return self._start(('attach', server_id), job)

        return self._request(handle)

    def detach(self, server_id, volume_id):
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
            self._recompute()
            yield
            self.in_nova.discard(server_id)
            self._letting_go.remove(server_id)
            self.results[request_id] = 'Success'

        def handle():
            self.detaches.append(server_id in self._letting_go)
            if server_id not in self.in_nova:
                return Answer(Outcome.NOT_FOUND, 'not attached')
            if self._server_refuses(server_id):
                return Answer(Outcome.CONFLICT, 'server state')
            if self.status != 'in-use':
                return Answer(Outcome.INVALID, 'invalid volume')
            self.status = 'detaching'
            self._letting_go.add(server_id)
            return self._start(('detach', server_id), job)

        return self._request(handle)

    def is_detaching(self, server_id):
        return any(
            subject == ('detach', server_id)
            and self.results[request_id] == 'Running'
            for request_id, (subject, _) in self.jobs.items()
        )

    def is_queueing(self, server_id):
        return any(
            subject[1] == server_id for subject, _ in self.jobs.values()
        )

    def was_deleted(self, server_id):
        return server_id in self.deleted

    def delete_server(self, server_id):
        self.deleted.add(server_id)
        self.in_nova.discard(server_id)
        if self.in_cinder.pop(server_id, None):
            self._recompute()

    def delete_attachment(self, attachment_id):
        if attachment_id in self.in_nova:
            return Answer(Outcome.CONFLICT, 'Nova uses it')
        del self.in_cinder[attachment_id]
        self._recompute()
        return Answer(Outcome.ACCEPTED)

    def delete(self, volume_id):
        def job(request_id):
            yield
            self.status = volumes.GONE

        def handle():
            if self.status == volumes.GONE:
                return Answer(Outcome.NOT_FOUND, 'no volume')
            if self.status != 'available' or self.shown_snapshots:
                return Answer(Outcome.INVALID, 'invalid volume')
            self.status = 'deleting'
            return self._start(('delete', None), job)

        return self._request(handle)
