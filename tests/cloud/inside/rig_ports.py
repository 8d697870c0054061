"""An ML2 driver that binds any port, since there are no agents."""

from neutron.services.trunk.drivers import base
from neutron_lib.plugins.ml2 import api


class TrunkDriver(base.DriverBase):
    is_loaded = True


class Driver(api.MechanismDriver):
    connectivity = 'l2'

    def initialize(self):
        # Neutron's trunk plugin will not load without a driver.
        self._trunks = TrunkDriver(
            'rig', ['other'], ['vlan'], can_trunk_bound_port=True
        )

    def bind_port(self, context):
        segment, *_ = context.segments_to_bind
        details = {'port_filter': True}
        context.set_binding(segment['id'], 'other', details, 'ACTIVE')
