"""The type ``AWS::EC2::Instance``."""

from __future__ import annotations

from heat.engine.clients.progress import ServerCreateProgress
from heat.engine.resources.aws.ec2 import instance
from neutronclient.common import exceptions as neutron_errors

from heat_fixes import features
from heat_fixes.clients import volumes
from heat_fixes.kinds import neutron, nova
from heat_fixes.resources import assumed, reconciler
from heat_fixes.resources.cinder.attach import Attach
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled


class Instance(journaled.JournaledResource, instance.Instance):
    """The plugin's ``AWS::EC2::Instance``."""

    creates = nova.SERVER, neutron.PORT
    is_parent = True

    def objects_in_use(self) -> set[str]:
        """Return the IDs of the server, and of the port that Heat made."""
        return {self.resource_id, self.data().get('port_id', '')}

    @overrides(features.HANGS)
    def handle_create(self) -> tuple[ServerCreateProgress, list[Attach]]:
        """Ask for the server, and prepare an ``Attach`` for each volume.

        These take the place of Heat's progress objects for the volumes.
        """
        creator, attachers = super().handle_create()
        api = volumes.VolumeApi(self.stack.clients)
        attaches = [
            Attach(api, attacher.srv_id, attacher.vol_id, attacher.device)
            for attacher in attachers
        ]
        if self.resumed:
            for attach in attaches:
                attach.mark_resumed()
        return creator, attaches

    @overrides(features.HANGS)
    def _attach_volumes(self, attachers: list[Attach]) -> bool:
        """Poll the attaches in turn, and return whether all are done.

        Heat 18 to 27 ignore a 409 here, and wait until the stack's timeout.
        """
        return reconciler.poll_in_turn(attachers)

    @overrides(features.DELETE_CLEANUP)
    def _port_data_delete(self) -> None:
        """Delete the port that Heat made, or put that off in a delete.

        Heat 18 to 27 delete the port before the server, which Neutron 29
        forbids. ``check_delete_complete`` then deletes it after the server.
        """
        try:
            super()._port_data_delete()
        except neutron_errors.Forbidden:
            if self.action != self.DELETE:
                raise  # an update would go on, and forget the port

    @overrides(features.DELETE_CLEANUP)
    def check_delete_complete(self, server_id: str | None) -> bool:
        """Poll the delete, and then delete the port if it remains."""
        is_complete = super().check_delete_complete(server_id)
        if is_complete:
            try:
                super()._port_data_delete()
            except neutron_errors.Forbidden:
                if not assumed.leave_port_with_server(self.data()['port_id']):
                    raise
        return is_complete


TYPES = {'AWS::EC2::Instance': Instance}
