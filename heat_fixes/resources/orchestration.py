"""Heat's own types: software deployments, and ``OS::Heat::Stack``."""

from __future__ import annotations

import contextlib
from typing import Any

from heat.common import exception
from heat.engine.resource import Resource, UpdateReplace
from heat.engine.resources.openstack.heat import (
    remote_stack,
    software_deployment,
    structured_config,
)

from heat_fixes import action_context, features
from heat_fixes.resources.overrides import overrides
from heat_fixes.text import sanitize


class _DeploymentMixin(Resource):
    """Explains a deployment's wait, and ends it if the server has gone."""

    @overrides(features.HANGS)
    def _check_complete(self) -> bool | None:
        """Poll the deployment, and name its server in an event if it is slow.

        Heat 18 to 27 wait for a deployment without saying what they wait for.
        """
        is_complete = super()._check_complete()
        if not is_complete:
            server = sanitize(self.properties[self.SERVER], 64)
            action_context.current().report_wait(
                f'for server {server} to run the {self.action} of deployment '
                f'{self.resource_id} and signal. If it is stopped, start it'
            )
        return is_complete

    @overrides(features.HANGS)
    def _server_exists(self, sd: dict[str, Any]) -> bool:
        """Return whether the server of the deployment ``sd`` exists.

        Heat checks only for a 404, but Nova may go on showing a server that
        has been deleted.
        """
        with contextlib.suppress(exception.EntityNotFound):
            server = self.client_plugin('nova').get_server(sd['server_id'])
            return server.status not in ('DELETED', 'SOFT_DELETED')
        return False


class SoftwareDeployment(
    _DeploymentMixin, software_deployment.SoftwareDeployment
):
    """The plugin's ``OS::Heat::SoftwareDeployment``."""


class StructuredDeployment(
    _DeploymentMixin, structured_config.StructuredDeployment
):
    """The plugin's ``OS::Heat::StructuredDeployment``."""


class RemoteStack(remote_stack.RemoteStack):
    """The plugin's ``OS::Heat::Stack``."""

    @overrides(features.UPDATES)
    def _needs_update(self, *args: object, **kwargs: object) -> bool:
        """Have Heat replace a remote stack that a failed update has deleted.

        Heat 18 to 27 send an update to the deleted stack.
        """
        if self.state == (self.DELETE, self.COMPLETE):
            raise UpdateReplace(self)
        return super()._needs_update(*args, **kwargs)


TYPES = {
    'OS::Heat::Stack': RemoteStack,
    'OS::Heat::SoftwareDeployment': SoftwareDeployment,
    'OS::Heat::StructuredDeployment': StructuredDeployment,
}
