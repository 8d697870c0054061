"""Software deployments, for which Heat 18 to 27 wait without a word."""

from __future__ import annotations

import contextlib
from typing import Any

from heat.common import exception
from heat.engine import resource
from heat.engine.resources.openstack.heat import (
    software_deployment,
    structured_config,
)

from heat_fixes.clients import operation
from heat_fixes.diagnosis import sanitize


class _SaysWhatItAwaits(resource.Resource):
    def _check_complete(self) -> Any:
        done = super()._check_complete()
        if not done:
            server = sanitize(self.properties[self.SERVER], 64)
            operation.current().waiting(
                f'for server {server} to run the {self.action} of deployment '
                f'{self.resource_id} and signal. If it is stopped, start it'
            )
        return done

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


TYPES = {
    'OS::Heat::SoftwareDeployment': SoftwareDeployment,
    'OS::Heat::StructuredDeployment': StructuredDeployment,
}
