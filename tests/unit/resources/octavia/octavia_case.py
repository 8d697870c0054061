"""The base class for tests under a load balancer that is not the stack's."""

from tests.cloud import templates as t
from tests.fake import case
from tests.fake.octavia import STATUS

OUTSIDE = {'loadbalancers': 1, 'pools': 1}


class OctaviaCase(case.StackCase):
    """A balancer and a pool named 'web' are there, outside the stack."""

    def setUp(self):
        super().setUp()
        self.balancer = self.add('loadbalancer')
        self.pool = self.add_pool('web')

    def add(self, kind, **fields):
        fields[STATUS] = 'ACTIVE'
        return self.cloud.octavia.add(kind, self.me.id, **fields)

    def add_pool(self, name):
        return self.add('pool', name=name, loadbalancer_id=self.balancer['id'])

    def member(self):
        return {'member': t.member(self.pool['id'])}

    def add_duplicate(self):
        where = {'address': '192.0.2.250', 'protocol_port': 80}
        return self.add('member', pool_id=self.pool['id'], **where)

    def busy_for(self, seconds):
        self.balancer[STATUS] = 'PENDING_UPDATE'
        self.clock.after(seconds, self.balancer.update, {STATUS: 'ACTIVE'})
