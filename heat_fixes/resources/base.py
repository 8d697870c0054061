"""The base class of the plugin's resource types."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from heat.common import exception
from heat.engine import resource

from heat_fixes import database, resource_data


class PluginResource(resource.Resource):
    """Keeps a resource's data through an outage, and ends its lifetimes."""

    resumed = False  # the handler has been begun by an engine that died

    @database.retried
    def data(self) -> dict[str, str]:
        return super().data()

    @database.retried
    def data_set(self, *args: Any, **kwargs: Any) -> None:
        super().data_set(*args, **kwargs)

    @database.retried
    def data_delete(self, key: str) -> bool:
        return super().data_delete(key)

    @contextlib.contextmanager
    def _action_recorder(
        self, action: str, *args: Any, **kwargs: Any
    ) -> Iterator[None]:
        """Heat holds the resource's lock within this."""
        self._clear_stale(action)
        try:
            with super()._action_recorder(action, *args, **kwargs):
                if action == self.UPDATE or not self.stack.convergence:
                    self._data = None  # others may have written since the load
                yield
        except BaseException as error:
            if not isinstance(error, exception.UpdateInProgress):
                resource_data.clear(self, *resource_data.FOR_ONE_ACTION)
            raise
        resource_data.clear(self, *resource_data.FOR_ONE_ACTION)

    def _persist_update_no_change(self, *args: Any, **kwargs: Any) -> None:
        self._clear_stale(self.UPDATE)
        super()._persist_update_no_change(*args, **kwargs)

    def _clear_stale(self, action: str) -> None:
        """An engine that has died, or an older one, may have left some."""
        if not (self.resumed or self.status == self.IN_PROGRESS):
            resource_data.clear(self, *resource_data.FOR_ONE_ACTION)
        if action == self.UPDATE:
            resource_data.clear(self, resource_data.FREED_BY)
