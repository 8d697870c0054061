"""The fake's volume, behind the plugin's VolumeApi and with no HTTP.

It is for tests that try thousands of orders of events.
"""

import collections

from heat_fixes.clients import volumes
from heat_fixes.clients.answers import Answer, Outcome
from tests.fake.service import Refusal
from tests.fake.volume import VolumeState

VOLUME = 'v'
_OUTCOMES = {
    400: Outcome.INVALID,
    404: Outcome.NOT_FOUND,
    409: Outcome.CONFLICT,
}


def _answer(start, *args):
    try:
        return Answer(Outcome.ACCEPTED, '', start(*args))
    except Refusal as refusal:
        return Answer(_OUTCOMES[refusal.status], str(refusal))


class Model(VolumeState):
    def __init__(self, multiattach=False):
        super().__init__(multiattach)
        self.clock = 1000.0
        self.servers = collections.defaultdict(
            lambda: volumes.Server('active')
        )
        self.deleted = set()
        self.faults = []  # for the next requests that change something
        self.shown_snapshots = []

    def _request(self, start, *args):
        fault = self.faults.pop(0) if self.faults else None
        if fault == 'conflict':
            return Answer(Outcome.CONFLICT, 'busy')
        if fault == 'invalid':
            return Answer(Outcome.INVALID, 'invalid')
        answer = None if fault == 'lost request' else _answer(start, *args)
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

    def action_result(self, server_id, request_id):
        return self.results[request_id]

    def attach(self, server_id, volume_id, device):
        refuses = self._server_refuses(server_id)
        return self._request(self.start_attach, server_id, refuses)

    def detach(self, server_id, volume_id):
        refuses = self._server_refuses(server_id)
        return self._request(self.start_detach, server_id, refuses)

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

    def was_deleted(self, server_id, is_known_server=True):
        return server_id in self.deleted

    def delete_server(self, server_id):
        self.deleted.add(server_id)
        self.lose_server(server_id)

    def delete_attachment(self, attachment_id):
        return _answer(self.drop_attachment, attachment_id)

    def delete(self, volume_id):
        return self._request(self.start_delete, bool(self.shown_snapshots))
