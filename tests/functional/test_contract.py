"""The model's contract, on the real Nova and Cinder."""

import time
import types

from cinderclient import client as cinder
from keystoneauth1 import session, token_endpoint
from novaclient import client as nova

from heat_fixes.clients import volumes
from tests import contract
from tests.cloud.processes import wait_for
from tests.functional import base


class RealServices(contract.Contract, base.Scenario):
    def setUp(self):
        super().setUp()
        self.server, self.volume = self.me.new_server(), self.me.new_volume()
        self.me.steer(self.server, detach_seconds=10)
        clients = {
            'cinder': cinder.Client('3', session=self.session('cinder')),
            'nova': nova.Client('2.90', session=self.session('nova')),
        }
        self.api = volumes.VolumeApi(types.SimpleNamespace(client=clients.get))

    def session(self, service):
        url = self.cloud.urls[service] % {'project_id': self.me.id}
        made = session.Session(token_endpoint.Token(url, self.me.api.token))
        made.session.trust_env = False
        return made

    def finish(self):
        settled = 'available', 'in-use', volumes.GONE
        wait_for(
            lambda: self.api.volume(self.volume).status in settled, 'Nova'
        )
        time.sleep(3)  # Nova's own records follow Cinder's

    def refuse_one_detach(self):
        self.me.steer(self.server, detach_refusals=1)

    def lock(self):
        self.me.act(self.server, 'lock', 'ACTIVE')
