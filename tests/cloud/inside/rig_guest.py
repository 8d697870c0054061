"""Nova's fake hypervisor, with guests that can be slow or stubborn.

Knobs of a server: attach_seconds, detach_seconds, attach_refusals and
detach_refusals.
"""

import time

import rig_knobs
from nova import exception
from nova.image import glance
from nova.virt import fake
from os_brick.initiator import utils

# As on a host with open-iscsi. Without it Nova locks on the volume's
# service_uuid, which a busy Cinder sets seconds after it reports available.
utils.ISCSI_SUPPORTS_MANUAL_SCAN = True


def _obey(action, instance):
    time.sleep(rig_knobs.read(instance.uuid).get(f'{action}_seconds', 0))
    if rig_knobs.count_down(instance.uuid, f'{action}_refusals'):
        raise exception.InternalError(f'the guest refuses to {action}')


class Driver(fake.FakeDriverWithoutFakeNodes):
    def get_host_ip_addr(self):
        return '127.0.0.1'

    def destroy(self, context, instance, network_info, *args, **kwargs):
        # Nova's keeps a deleted guest's ports, and refuses them to the next.
        for vif in network_info or ():
            self._interfaces.pop(vif['id'], None)
        super().destroy(context, instance, network_info, *args, **kwargs)

    def snapshot(self, context, instance, image_id, update_task_state):
        # Nova's uploads nothing, so that the image stays queued.
        super().snapshot(context, instance, image_id, update_task_state)
        formats = {'disk_format': 'raw', 'container_format': 'bare'}
        disk = '0' * 1024  # a stream is sent chunked, which wsgiref ignores
        glance.API().update(
            context, image_id, formats, disk, purge_props=False
        )

    def attach_volume(self, context, connection, instance, *args, **kwargs):
        _obey('attach', instance)
        super().attach_volume(context, connection, instance, *args, **kwargs)

    def detach_volume(self, context, connection, instance, *args, **kwargs):
        _obey('detach', instance)
        super().detach_volume(context, connection, instance, *args, **kwargs)
