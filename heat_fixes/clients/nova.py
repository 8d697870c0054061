"""The override of Heat's nova client plugin."""

from typing import Any

import novaclient
from heat.common import exception
from heat.engine.clients.os import nova
from novaclient import api_versions
from oslo_config import cfg

from heat_fixes import errors, features
from heat_fixes.clients import microversions
from heat_fixes.text import sanitize


class NovaClientPlugin(nova.NovaClientPlugin):
    def get_max_microversion(self) -> str:
        # 2.20 is the first that detaches from a shelved server.
        version = microversions.discover(
            self, super().get_max_microversion, fallback='2.20'
        )
        if cfg.CONF.max_nova_api_microversion:
            return version
        # Heat 18 to 25 ask for Nova's newest, and novaclient then chokes on
        # what it does not know, such as 2.101's bodyless reply to an attach.
        if api_versions.APIVersion(str(version)) > novaclient.API_MAX_VERSION:
            return novaclient.API_MAX_VERSION.get_string()
        return version

    def check_action(self, server_id: str, name: str) -> None:
        """Raise if the server's last action of this name has failed.

        Nova then leaves it as it was, with no fault to show.
        """
        actions = self.client().instance_action
        try:
            listed = actions.list(server_id)
            last = next((a for a in listed if a.action == name), None)
            if not (last and last.message):
                return
            shown = actions.get(server_id, last.request_id).to_dict()
        except Exception:  # policy may hide them, and the wait can go on
            return
        failed = [e for e in shown.get('events', ()) if e['result'] == 'Error']
        # By default only an administrator is shown the details.
        why = next((e['details'] for e in failed if e.get('details')), '')
        steps = ', '.join(each['event'] for each in failed) or last.message
        if not why and 'migrate' in steps:
            why = f'{steps} failed, most often for "No valid host was found"'
        why = sanitize(why or f'{steps} failed')
        raise errors.Blocked(
            f'Nova could not {name} server {server_id}: {why}'
        )

    def check_resize(self, server_id: str, flavor: str) -> bool:
        """Heat 18 to 27 wait for good if no host can take the flavor."""
        if not features.is_enabled(features.UPDATES):
            return super().check_resize(server_id, flavor)
        try:
            done = super().check_resize(server_id, flavor)
        except exception.Error:
            self.check_action(server_id, 'resize')
            raise
        if not done:
            self.check_action(server_id, 'resize')
        return done

    def check_verify_resize(self, server_id: str) -> bool:
        """Heat 18 to 27 fail a stopped server, whose resize has succeeded."""
        try:
            return super().check_verify_resize(server_id)
        except exception.ResourceUnknownStatus as error:
            is_stopped = error.kwargs['resource_status'] == 'SHUTOFF'
            if not (is_stopped and features.is_enabled(features.UPDATES)):
                raise
        return True

    def rebuild(self, server_id: str, image_id: str, **kwargs: Any) -> bool:
        if 'userdata' not in kwargs:
            return super().rebuild(server_id, image_id, **kwargs)
        given = {key: value for key, value in kwargs.items() if value}
        given['userdata'] = kwargs['userdata'] or None  # which removes it
        self.client().servers.rebuild(server_id, image_id, **given)
        return True
