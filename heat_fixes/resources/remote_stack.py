"""``OS::Heat::Stack``, which calls through a context of its own.

In Heat 18 to 27 that context knows nothing of its stack, and so of its trust.
"""

from __future__ import annotations

from typing import Any

from heat.engine.resources.openstack.heat import remote_stack

from heat_fixes.clients import renewal


class RemoteStack(remote_stack.RemoteStack):
    def _prepare_region_context(self) -> Any:
        context = super()._prepare_region_context()
        renewal.link(context, self.stack)
        return context


TYPES = {'OS::Heat::Stack': RemoteStack}
