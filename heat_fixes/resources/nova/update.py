"""A server's update in place."""

import contextlib
import copy
import re
from typing import Any

from heat.common import exception
from novaclient import exceptions as nova_errors
from oslo_utils import uuidutils

from heat_fixes import features
from heat_fixes.resources import ownership
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled

_FIRST_DISK = re.compile(r'(/dev/)?(h|s|v|xv)da\d*')


class UpdateMixin(journaled.JournaledResource):
    @overrides(features.UPDATES)
    def handle_update(
        self, json_snippet: Any, tmpl_diff: Any, prop_diff: dict[str, Any]
    ) -> list[Any]:
        steps = super().handle_update(json_snippet, tmpl_diff, prop_diff)
        rebuilds = [each for each in steps if each.handler == 'rebuild']
        if rebuilds[1:]:  # the first has the new image too
            steps.remove(rebuilds[1])
        return steps

    @overrides(features.UPDATES, since=22)
    def _update_user_data_rebuild(self, after_props: Any) -> Any:
        """Heat 22 to 27 pass the user data to Nova as the image."""
        plugin = self.client_plugin()
        image = self.client().servers.get(self.resource_id).image
        if not image or self._boots_from_a_volume():  # which Nova would erase
            feature = 'Rebuilding a server that boots from a volume'
            raise exception.NotSupported(feature=feature)
        content = after_props[self.USER_DATA]
        by_id = self.user_data_software_config() or self.user_data_raw()
        if by_id and uuidutils.is_uuid_like(content):
            content = self.get_software_config(content)
        rebuild = super()._update_image(after_props)
        if after_props[self.IMAGE] == self.properties[self.IMAGE]:
            # Its name may lead to another image by now, or to none.
            rebuild.handler_args = self.resource_id, image['id']
        rebuild.handler_kwargs['userdata'] = plugin.build_userdata(
            self.metadata_get(True) or {},
            content,
            instance_user=None,
            user_data_format=after_props[self.USER_DATA_FORMAT],
        )
        return rebuild

    def _boots_from_a_volume(self) -> bool:
        """An image can map the root to a volume, and is still shown then."""
        attached = self.client().volumes.get_server_volumes(self.resource_id)
        devices = (getattr(each, 'device', None) for each in attached)
        return any(not name or _FIRST_DISK.fullmatch(name) for name in devices)

    def is_object_idle(self) -> bool:
        shown = self.client().servers.get(self.resource_id)
        busy = getattr(shown, 'OS-EXT-STS:task_state', None)
        if shown.status == 'VERIFY_RESIZE' and not busy:
            # Nova refuses if it is at work on an earlier confirmation.
            with contextlib.suppress(nova_errors.BadRequest):
                shown.confirm_resize()
        return not busy and shown.status != 'VERIFY_RESIZE'

    @overrides(features.RESUME)
    def _update_flavor(self, after_props: Any) -> Any:
        if self.resumed:
            has = self.client().servers.get(self.resource_id).flavor
            wanted = self.client().flavors.get(after_props[self.FLAVOR])
            if wanted.id == has.get('id') or (
                wanted.name == has.get('original_name')
            ):
                return ()
        return super()._update_flavor(after_props)

    @overrides(features.RESUME)
    def _update_image(self, after_props: Any) -> Any:
        rebuild = super()._update_image(after_props)
        if self.resumed:
            has = self.client().servers.get(self.resource_id).image or {}
            rebuild.called = has.get('id') == after_props[self.IMAGE]
        return rebuild

    @overrides()
    def calculate_networks(
        self, old_nets: Any, new_nets: Any, ifaces: Any, *args: Any
    ) -> Any:
        """What the dead engine has attached counts among the old."""
        if features.is_enabled(features.UPDATES) and not self._str_network(
            new_nets
        ):
            dropped = self._dropped_ports(old_nets, new_nets)
            ifaces = [each for each in ifaces if each.port_id not in dropped]
        if self.resumed and not self._str_network(
            [*(old_nets or ()), *(new_nets or ())]
        ):
            old_nets = list(old_nets or ())
            added = list(new_nets or ())
            for each in old_nets:
                if each in added:
                    added.remove(each)
            both = copy.deepcopy([*old_nets, *added])
            self.update_networks_matching_iface_port(both, ifaces)
            attached = {each.port_id for each in ifaces}
            old_nets += [
                each
                for each in both[len(old_nets) :]
                if each[self.NETWORK_PORT] in attached
            ]
        return super().calculate_networks(old_nets, new_nets, ifaces, *args)

    def _dropped_ports(self, old_nets: Any, new_nets: Any) -> set[str]:
        """The server's ports whose resources this update deletes or replaces.

        Heat 18 to 27 let such a port stand for an entry that names only its
        network. The server then loses that network with the port's resource.
        """
        old, new = (
            {each.get(self.NETWORK_PORT) for each in nets or ()}
            for nets in (old_nets, new_nets)
        )
        return {
            x
            for x in old - new - {None}
            if ownership.will_be_deleted(self, x)
            or any(row.replaced_by for row in ownership.holders(self, x))
        }
