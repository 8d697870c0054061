"""The fake's contract, on the real services."""

import time

from heat_fixes.clients import volumes
from tests import contract
from tests.cloud.processes import wait_for
from tests.functional import base


class Volumes(contract.Volumes, base.Scenario):
    def setUp(self):
        super().setUp()
        self.server, self.volume = self.me.new_server(), self.me.new_volume()
        self.me.steer(self.server, detach_seconds=10)
        self.api = contract.volume_api(self.me)

    def finish(self):
        settled = 'available', 'in-use', volumes.GONE
        wait_for(
            lambda: self.api.volume(self.volume).status in settled, 'Nova'
        )
        time.sleep(3)  # Nova's own records follow Cinder's


class Neutron(contract.Neutron, base.Scenario):
    pass


class Servers(contract.Servers, base.Scenario):
    pass


class Octavia(contract.Octavia, base.Scenario):
    pass
