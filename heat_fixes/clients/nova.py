"""The override of Heat's client plugin for Nova."""

import novaclient
from heat.common import exception
from heat.engine.clients.os import nova
from novaclient import api_versions
from oslo_config import cfg

from heat_fixes import errors, features
from heat_fixes.clients import microversions
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.text import sanitize


class NovaClientPlugin(nova.NovaClientPlugin):
    """Heat's Nova plugin, with fixes to microversions, resize and rebuild."""

    def get_max_microversion(self) -> str:
        """Return the newest microversion that Heat may use with Nova.

        Heat 18 to 25 use Nova's newest, even if novaclient does not know it.
        novaclient then fails on such changes as the empty reply to an attach
        in 2.101. This override returns no more than novaclient knows, unless
        the operator has set ``max_nova_api_microversion``.

        A delete that cannot read Nova's version document goes on with 2.20,
        which is the first that can detach a volume from a shelved server.
        """
        version = microversions.discover(
            self, super().get_max_microversion, fallback='2.20'
        )
        if cfg.CONF.max_nova_api_microversion:
            return version
        if api_versions.APIVersion(str(version)) > novaclient.API_MAX_VERSION:
            return novaclient.API_MAX_VERSION.get_string()
        return version

    def check_action(self, server_id: str, name: str) -> None:
        """Raise Blocked if the server's latest action of this name has failed.

        ``name`` is as in Nova's list of instance actions, such as "resize".
        That list is the only sign of such a failure: Nova leaves the server as
        it was, and gives it no fault.
        """
        actions = self.client().instance_action
        try:
            listed = actions.list(server_id)  # the newest comes first
            latest = next((one for one in listed if one.action == name), None)
            if not (latest and latest.message):  # only a failure has a message
                return
            details = actions.get(server_id, latest.request_id).to_dict()
        except Exception:
            # Policy may hide the actions. The caller can go on waiting.
            return
        why = _explain_failure(details, latest.message)
        raise errors.Blocked(
            f'Nova could not {name} server {server_id}: {why}'
        )

    def check_resize(self, server_id: str, flavor: str) -> bool:
        """Return whether a resize is ready to confirm, or raise if it failed.

        Heat 18 to 27 wait without end if no host can take the new flavor.
        """
        if not features.is_enabled(features.UPDATES):
            return super().check_resize(server_id, flavor)
        try:
            is_done = super().check_resize(server_id, flavor)
        except exception.Error:
            self.check_action(server_id, 'resize')  # for a better reason
            raise
        if not is_done:
            self.check_action(server_id, 'resize')
        return is_done

    def check_verify_resize(self, server_id: str) -> bool:
        """Return whether a confirmed resize has finished.

        A stopped server is SHUTOFF again after a successful resize. Heat 18 to
        27 fail on that status, and this override accepts it.
        """
        try:
            return super().check_verify_resize(server_id)
        except exception.ResourceUnknownStatus as error:
            is_stopped = error.kwargs['resource_status'] == 'SHUTOFF'
            if not (is_stopped and features.is_enabled(features.UPDATES)):
                raise
        return True

    def rebuild(self, server_id: str, image_id: str, **kwargs: object) -> bool:
        """Ask Nova to rebuild a server, and return whether it was asked.

        Unlike Heat's method, this one accepts ``userdata``, which replaces the
        server's user data. ``resources/nova/update.py`` passes it.
        """
        if 'userdata' not in kwargs:
            return super().rebuild(server_id, image_id, **kwargs)
        arguments = {key: value for key, value in kwargs.items() if value}
        # None tells Nova to remove the user data.
        arguments['userdata'] = kwargs['userdata'] or None
        self.client().servers.rebuild(server_id, image_id, **arguments)
        return True


def _explain_failure(action: ApiObject, message: str) -> str:
    """Return why an instance action has failed, as far as Nova shows it.

    ``message`` is the action's own, and is used if no event shows an error.
    """
    events = action.get('events', ())
    failed = [event for event in events if event['result'] == 'Error']
    for event in failed:
        # By default, Nova shows the details only to an administrator.
        if event.get('details'):
            return sanitize(event['details'])
    steps = ', '.join(event['event'] for event in failed) or message
    if 'migrate' in steps:
        return sanitize(
            f'{steps} failed, most often for "No valid host was found"'
        )
    return sanitize(f'{steps} failed')
