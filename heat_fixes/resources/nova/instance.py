"""``AWS::EC2::Instance``."""

from __future__ import annotations

from typing import Any

from heat.engine.resources.aws.ec2 import instance
from neutronclient.common import exceptions as neutron_errors

from heat_fixes import features
from heat_fixes.clients import volumes
from heat_fixes.kinds import neutron, nova
from heat_fixes.resources import (
    assumed,
    reconciler,
)
from heat_fixes.resources.cinder import attach, volume_reconciler
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled


class Instance(journaled.JournaledResource, instance.Instance):
    creates = nova.SERVER, neutron.PORT
    is_parent = True

    def objects_in_use(self) -> set[str]:
        return {self.resource_id, self.data().get('port_id', '')}

    @overrides(features.HANGS)
    def handle_create(self) -> tuple[Any, list[attach.Attach]]:
        creator, wanted = super().handle_create()
        api = volumes.VolumeApi(self.stack.clients)
        attachers = [
            attach.Attach(api, each.srv_id, each.vol_id, each.device)
            for each in wanted
        ]
        for each in attachers if self.resumed else ():
            each.mark_resumed()
        return creator, attachers

    @overrides(features.HANGS)
    def _attach_volumes(
        self, attachers: list[volume_reconciler.VolumeReconciler]
    ) -> bool:
        """Heat 18 to 27 ignore a 409 here, and then wait for good."""
        return reconciler.poll_in_turn(attachers)

    @overrides(features.DELETE_CLEANUP)
    def _port_data_delete(self) -> None:
        # Heat 18 to 27 delete the port first, which Neutron 29 forbids while
        # a server has it.
        try:
            super()._port_data_delete()
        except neutron_errors.Forbidden:
            if self.action != self.DELETE:
                raise  # an update would forget the port

    @overrides(features.DELETE_CLEANUP)
    def check_delete_complete(self, server_id: str | None) -> bool:
        done = super().check_delete_complete(server_id)
        if done:
            try:
                super()._port_data_delete()
            except neutron_errors.Forbidden:
                if not assumed.leave_port_with_server(self.data()['port_id']):
                    raise
        return done


TYPES = {'AWS::EC2::Instance': Instance}
