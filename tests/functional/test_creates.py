"""Every create happens exactly once."""

import time

from tests import lost_creates
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base


@base.slow
class LostCreates(lost_creates.LostCreates, base.Scenario):
    def use_nova(self, version):
        self.use_own_heat({'DEFAULT.max_nova_api_microversion': version})

    # A variation, which runs only on the fake.
    test_namesakes_are_left_alone_when_requests_never_arrive = None

    @base.extra
    @base.heavy  # so that it does not meet a Neutron that others overload
    def test_copies_that_arrive_40_seconds_late_are_deleted(self):
        super().test_copies_that_arrive_40_seconds_late_are_deleted()

    def test_a_delete_removes_what_a_killed_engine_had_requested(self):
        self.use_own_heat()
        held = proxy.Fault(acted=True, delay=60)
        rule = self.fault(lost_creates.CREATES, held, base.ALWAYS)
        resources = t.named()
        leaves = 'net', 'router', 'group', 'spread', 'volume', 'balancer'
        resources = {name: resources[name] for name in leaves}
        resources['server'] = t.server(name='same')
        # A name of the template's would be only a natural key.
        del resources['spread']['properties']['name']
        stack = self.start(resources)
        wait_for(lambda: rule.hits == len(resources), 'the requests')
        time.sleep(3)
        self.heat.restart(base.with_plugin())
        self.is_wholly_deleted(stack)
