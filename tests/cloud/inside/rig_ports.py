"""An ML2 driver that binds any port, since there are no agents."""

from neutron_lib.plugins.ml2 import api


class Driver(api.MechanismDriver):
    connectivity = 'l2'

    def initialize(self):
        """There is nothing to set up."""

    def bind_port(self, context):
        segment, *_ = context.segments_to_bind
        details = {'port_filter': True}
        context.set_binding(segment['id'], 'other', details, 'ACTIVE')
