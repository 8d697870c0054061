"""Heat's own types: software deployments, and ``OS::Heat::Stack``."""

import contextlib
from typing import Any

from heat.common import exception
from heat.engine import resource
from heat.engine.resources.openstack.heat import (
    remote_stack,
    software_deployment,
    structured_config,
)

from heat_fixes import action_context, features
from heat_fixes.resources.overrides import overrides
from heat_fixes.text import sanitize


class _SaysWhatItAwaits(resource.Resource):
    """Heat 18 to 27 wait for a deployment without a word."""

    @overrides(features.HANGS)
    def _check_complete(self) -> Any:
        done = super()._check_complete()
        if not done:
            server = sanitize(self.properties[self.SERVER], 64)
            action_context.current().report_wait(
                f'for server {server} to run the {self.action} of deployment '
                f'{self.resource_id} and signal. If it is stopped, start it'
            )
        return done

    @overrides(features.HANGS)
    def _server_exists(self, sd: Any) -> bool:
        """Nova may go on showing a deleted server."""
        with contextlib.suppress(exception.EntityNotFound):
            server = self.client_plugin('nova').get_server(sd['server_id'])
            return server.status not in ('DELETED', 'SOFT_DELETED')
        return False


class SoftwareDeployment(
    _SaysWhatItAwaits, software_deployment.SoftwareDeployment
):
    pass


class StructuredDeployment(
    _SaysWhatItAwaits, structured_config.StructuredDeployment
):
    pass


class RemoteStack(remote_stack.RemoteStack):
    @overrides(features.UPDATES)
    def _needs_update(self, *args: Any, **kwargs: Any) -> bool:
        """Heat 18 to 27 send an update to a stack that they have deleted."""
        if self.state == (self.DELETE, self.COMPLETE):
            raise resource.UpdateReplace(self)
        return super()._needs_update(*args, **kwargs)


TYPES = {
    'OS::Heat::Stack': RemoteStack,
    'OS::Heat::SoftwareDeployment': SoftwareDeployment,
    'OS::Heat::StructuredDeployment': StructuredDeployment,
}
