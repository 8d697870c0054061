"""The one wrapper around the handler of every resource's action.

Heat runs a resource's ``handle_*`` and ``check_*_complete`` methods in the
task ``Resource.action_handler_task``. A guard that must act around that task
adds a filter here, as in a WSGI pipeline, so that the order is stated once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from heat.engine.resource import Resource

from heat_fixes.engine import patch
from heat_fixes.resources.base import Handler, PluginResource
from heat_fixes.waits import Task

# The names of the filters, from the outermost to the innermost.
_PIPELINE = (
    'retain',  # runs nothing further for a resource that a user has retained
    'resume',  # first waits for the nested stack of a resumed parent
    'worker_pool',  # frees the worker of a parent that is only waiting
    'operations',  # opens the ActionContext
    'long_waits',  # reports a wait, and repeats a DELETE that had no effect
)
_METHOD = 'action_handler_task'

# A filter is given the resource, the action and the rest of the pipeline.
Filter = Callable[[Resource, str, Handler], Task]
_filters: dict[str, Filter] = {}


class _AddFilter(NamedTuple):
    """Puts a filter into the pipeline when its guard is installed."""

    position: str
    function: Filter
    owner: object = Resource
    name: str = _METHOD

    def install(self) -> None:
        """Put the filter at its position."""
        _filters[self.position] = self.function


def with_filter(position: str, function: Filter) -> list[patch.Installable]:
    """Return the patches that put a filter at its position in the pipeline."""
    return [
        patch.Patch(Resource, _METHOD, _wrap_heats_type),
        # The plugin's types have hooks, which belong inside the pipeline too.
        patch.Patch(PluginResource, _METHOD, _run_pipeline),
        _AddFilter(position, function),
    ]


def _wrap_heats_type(
    proceed: patch.Proceed, resource: Resource, action: str
) -> Task:
    """Run the pipeline around the handler of a type that is not ours."""
    if isinstance(resource, PluginResource):  # it is in the pipeline already
        return proceed()
    return _run_pipeline(proceed, resource, action)


def _run_pipeline(
    proceed: patch.Proceed, resource: Resource, action: str
) -> Task:
    """Return the task of Heat's handler, inside the installed filters."""
    handler: Handler = proceed
    for position in reversed(_PIPELINE):
        if function := _filters.get(position):
            handler = functools.partial(function, resource, action, handler)
    return handler()
